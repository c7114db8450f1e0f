"""The objective of `evolve`: the holdout error of candidates that train in parallel."""

import copy
import math
import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import gaexp
from gaexp import (
    Budget,
    Candidates,
    ChainRunner,
    ChainState,
    Data,
    Executor,
    History,
    Model,
    RandomStreams,
    Scores,
)
from gaexp_tuning.search_space import Candidate, TrainerTemplate, on_inputs, select_inputs

MAX_CONCURRENT_TRAININGS = 64  # bounds the size of a checkpoint
SLICE_SECONDS = 0.1


@dataclass
class Training(gaexp.Record):
    """The training of one candidate."""

    candidate: Candidate
    max_evaluations: float
    state: ChainState | None = field(default_factory=ChainState)
    """None once the candidate has been scored."""
    evaluations: int = 0
    cost: float = np.inf
    error: float = np.nan


@dataclass(frozen=True)
class CandidateTrainer:
    """Trains candidates on `data`. It is pickled for the workers."""

    template: TrainerTemplate
    data: Data
    seed_path: tuple[int, ...]
    input_cost: float

    def create_runner(
        self, training: Training, executor: Executor = gaexp.SERIAL_EXECUTOR
    ) -> ChainRunner:
        indices = self.template.get_input_indices(training.candidate)
        data = self.data if indices is None else select_inputs(self.data, indices)
        return ChainRunner(
            self.template.build_chain(training.candidate),
            lambda *_: {"data": data, "objective": None},
            RandomStreams(self.seed_path),
            training.max_evaluations,
            executor=executor,
        )

    def build_model(self, training: Training) -> Model:
        assert training.state and training.state.result and training.state.result.model
        model = training.state.result.model
        indices = self.template.get_input_indices(training.candidate)
        return model if indices is None else Model.of(on_inputs, positions=indices, model=model)

    def advance_training(self, training: Training) -> Training:
        """Return `training` after one time slice. Where slices end never affects its result."""
        if training.state is None or self.template.get_input_indices(training.candidate) == []:
            return replace(training, state=None)
        training = replace(training, state=(state := copy.deepcopy(training.state)))
        runner = self.create_runner(training)
        try:
            progress = runner.step(state)  # untimed, because it includes rebuilding the trainer
            deadline = time.perf_counter() + SLICE_SECONDS
            while progress < 1 and time.perf_counter() < deadline:
                progress = runner.step(state)
            if progress < 1:
                return training
            training.cost, training.error = self._score_model(training)
        except gaexp.DivergenceError:
            pass  # its infinite cost ranks it last
        return replace(training, state=None, evaluations=state.evaluations)

    def _score_model(self, training: Training) -> tuple[float, float]:
        """Return the cost and the mean squared error on the holdout rows.

        The cost is a log error, so targets have equal weight and the input penalty is relative.
        """
        rows = self.data.validation
        predicted = self.build_model(training).predict(rows.x, rows.raw).values
        errors = np.square((np.nan_to_num(predicted) if self.data.classes else predicted) - rows.y)
        target_errors = errors.mean() if self.data.classes else errors.mean(axis=0)
        input_count = len(self.template.get_input_formulas(training.candidate))
        penalty = np.log1p(self.input_cost) * input_count
        return float(np.log(target_errors + 1e-300).mean() + penalty), float(errors.mean())


@dataclass
class SearchState(gaexp.Record):
    costs: dict[str, float] = field(default_factory=dict)
    """By the cache key of each scored candidate."""
    trainings: list[Training] = field(default_factory=list)
    """The current group, which is recorded in order once all its members are scored."""
    best: Training | None = None
    max_candidate_evaluations: int = 0
    is_exhausted: bool = False
    """Whether the remaining budget is needed for the refit."""


@dataclass
class HoldoutObjective:
    """An `IncrementalObjective` that trains each distinct candidate once.

    `budget` counts the optimizer's candidates, and `training_budget` their training passes.
    """

    trainer: CandidateTrainer
    state: SearchState
    budget: Budget
    training_budget: Budget
    history: History
    executor: Executor
    objective_count: int = 1
    is_noisy: bool = False

    def __post_init__(self) -> None:
        self.space = self.trainer.template.transform.space

    def advance_batch(self, candidates: Candidates) -> bool:
        state = self.state
        trainings = state.trainings or self._create_trainings(candidates)
        if not trainings:
            return True
        unfinished = [training for training in trainings if training.state]
        advanced = iter(self.executor.map(self.trainer.advance_training, unfinished))
        state.trainings = [next(advanced) if item.state else item for item in trainings]
        if not any(training.state for training in state.trainings):
            self._record_trainings()
        return False

    def evaluate(self, candidates: Candidates) -> Scores:
        self.budget.spend(len(candidates[0]))
        while not self.advance_batch(candidates):  # for a trainer that is no ask/tell optimizer
            pass
        costs = [self.state.costs.get(key, np.inf) for key, _ in self._list_rows(candidates)]
        return Scores(np.array(costs), np.zeros(len(costs)))

    def to_user_units(self, costs: Any) -> Any:
        return costs

    def _list_rows(self, candidates: Candidates) -> list[tuple[str, Candidate]]:
        """List the cache key and the values of each candidate."""
        template = self.trainer.template
        blocks = (values.tolist() for values in template.transform.decode(candidates))
        rows = map(list, zip(*blocks, strict=True))
        return [(template.compute_cache_key(row), row) for row in rows]

    def _create_trainings(self, candidates: Candidates) -> list[Training]:
        """Start as many uncached candidates as the budget allows, with one share for the refit.

        The first trains alone. After it, a share is at least twice the largest training so far.
        """
        state, remaining = self.state, self.training_budget.left
        rows = {} if state.is_exhausted else dict(self._list_rows(candidates))
        uncached = [row for key, row in rows.items() if key not in state.costs]
        group = uncached[:MAX_CONCURRENT_TRAININGS]
        if math.isfinite(remaining):
            share_count = remaining // (2 * max(1, state.max_candidate_evaluations))
            group = group[: max(1, int(share_count) - 1) if state.best else 1]
            remaining //= len(group) + 1
        return [Training(candidate, remaining) for candidate in group]

    def _record_trainings(self) -> None:
        state = self.state
        for training in state.trainings:
            self.training_budget.spend(training.evaluations)
            state.costs[self.trainer.template.compute_cache_key(training.candidate)] = training.cost
            evaluations = max(state.max_candidate_evaluations, training.evaluations)
            state.max_candidate_evaluations = evaluations
            if training.cost < (state.best.cost if state.best else np.inf):
                state.best = training
            self.history.record(len(state.costs), best=state.best.error if state.best else np.nan)
        state.trainings = []
        state.is_exhausted = self.training_budget.left < 2 * state.max_candidate_evaluations

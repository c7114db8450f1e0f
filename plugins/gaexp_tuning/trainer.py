"""The `evolve` trainer component: hyperparameter search in short, resumable steps."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated

import numpy as np
from annotated_types import Gt, Lt

import gaexp
from gaexp import (
    Budget,
    Chain,
    ChainRunner,
    ChainState,
    Data,
    Executor,
    History,
    RandomStreams,
    Refusal,
    Registry,
    Result,
    Share,
    Trainer,
)
from gaexp_tuning.objective import CandidateTrainer, HoldoutObjective, SearchState, Training
from gaexp_tuning.search_space import TrainerTemplate, has_mixed_inputs, split_holdout

MIN_TRAINING_ROWS = 4


@dataclass
class TuningState(gaexp.Record):
    optimizer_state: ChainState = field(default_factory=ChainState)
    search: SearchState = field(default_factory=SearchState)
    refit: Training | None = None
    """The best candidate's training on all training rows, which follows the search."""


@dataclass
class HyperparameterSearch:
    """Each step advances the optimizer, whose objective trains the candidates, or the refit."""

    trainer: CandidateTrainer
    """Its data is the training rows of `data`, split into training rows and holdout rows."""
    optimizer: Chain
    data: Data
    streams: RandomStreams
    budget: Budget
    history: History
    executor: Executor
    _runner: ChainRunner | None = field(default=None, init=False)
    """Runs the optimizer, then the refit. It is rebuilt after a resume."""

    def start(self) -> TuningState:
        return TuningState()

    def step(self, state: TuningState) -> float:
        if state.refit:
            return 1 if self._advance_refit(state.refit) >= 1 else 0.99
        if self._runner is None:
            create_arguments = partial(self._create_optimizer_arguments, state.search)
            streams = self.streams.spawn_child(0)
            self._runner = ChainRunner(
                self.optimizer, create_arguments, streams, executor=self.executor
            )
        progress = self._runner.step(state.optimizer_state)
        if progress >= 1 or state.search.is_exhausted:
            if state.search.best is None:
                hint = "Pick smaller learning rates, or raise evaluations"
                raise gaexp.DivergenceError(f"no candidate could be trained. {hint}")
            state.refit = Training(state.search.best.candidate, self.budget.left)
            self._runner = None
        return min(progress, 0.99)

    def result(self, state: TuningState) -> Result:
        assert state.refit is not None
        template, best = self.trainer.template, state.refit.candidate
        facts = {"chosen": str(template.build_chain(best)), "candidates": len(state.search.costs)}
        if template.input_groups:
            facts["inputs"] = f"[{', '.join(template.get_input_formulas(best))}]"
        return Result(self.trainer.build_model(state.refit), facts=facts)

    def _create_optimizer_arguments(
        self, state: SearchState, streams: RandomStreams, budget: Budget
    ) -> dict[str, object]:
        context = (budget, self.budget, self.history, self.executor)
        return {"data": None, "objective": HoldoutObjective(self.trainer, state, *context)}

    def _advance_refit(self, refit: Training) -> float:
        assert refit.state is not None
        if self._runner is None:
            self._runner = replace(self.trainer, data=self.data).create_runner(refit, self.executor)
        previous_evaluations = refit.state.evaluations
        try:
            return self._runner.step(refit.state)
        finally:
            self.budget.spend(refit.state.evaluations - previous_evaluations)


def _check_search(part: Trainer, data: Data | None, registry: Registry) -> Iterator[Refusal | str]:
    if data is None or not data.targets:
        return
    template = TrainerTemplate.from_settings(part["trainer"], part["inputs"], data)
    if not template.variables:
        hint = "Put a pick in the trainer, as in hidden = [pick(2..16)], or add inputs = true."
        yield Refusal(
            "the search space of evolve is empty", hint, at="trainer", code="invalid-pick"
        )
        return
    if part["inputs"] and has_mixed_inputs(data):
        message = "preprocessing combines the inputs, so none can be dropped on its own"
        hint = "Remove the dataset's reduce, or inputs = true."
        yield Refusal(message, hint, at="inputs", code="conflicting-settings")
    data = split_holdout(data, part["hold_out"], np.random.default_rng(0))
    train_count, holdout_count = len(data.train), len(data.validation)
    if train_count < MIN_TRAINING_ROWS:
        message = f"the search needs {MIN_TRAINING_ROWS} training rows, but gets {train_count}"
        yield Refusal(message, "Lower hold_out.", at="hold_out", code="insufficient-data")
        return
    yield from _check_chains(template, part["by"], data, registry)
    yield f"candidates train on {train_count:,} rows, with a holdout of {holdout_count:,}"


def _check_chains(
    template: TrainerTemplate, optimizer: Chain, data: Data, registry: Registry
) -> Iterator[Refusal]:
    """Validate `optimizer`, and the tuned trainer at the corners of its search space."""
    collector, budget = gaexp.DiagnosticCollector(), Budget()
    trainer = CandidateTrainer(template, data, (0,), input_cost=0)
    history = History(gaexp.LearningCurve(""), budget)
    objective = HoldoutObjective(
        trainer, SearchState(), budget, budget, history, gaexp.SERIAL_EXECUTOR
    )
    arguments: dict[str, object] = {"registry": registry, "data": None, "objective": objective}
    gaexp.check_chain(optimizer, arguments, collector)
    arguments = {"registry": registry, "data": data, "objective": None}
    for candidate in template.iter_corners():
        gaexp.check_chain(template.build_chain(candidate), arguments, collector)
    for item in collector.diagnostics:
        if item.severity == "error":
            yield Refusal(item.message, item.hint, at=item.span, code=item.code)


@gaexp.component("trainer", fills_picks=True, check=_check_search)
def evolve(
    data: Data,
    streams: RandomStreams,
    budget: Budget,
    history: History,
    executor: Executor,
    *,
    trainer: Annotated[Chain, "Any trainer, with pick(...) for each hyperparameter to tune"],
    by: Annotated[Chain, "The optimizer"] = gaexp.gax("ga { population = 16, generations = 10 }"),
    inputs: Annotated[bool, "Also search for a subset of the inputs (feature selection)"] = False,
    input_cost: Annotated[
        Share, "The fraction by which an input must reduce the squared error to be selected"
    ] = 0.01,
    hold_out: Annotated[
        float, Gt(0), Lt(1), "The fraction of training rows on which candidates are scored"
    ] = 0.25,
) -> HyperparameterSearch:
    """Tune a trainer's hyperparameters and inputs, then refit the best on all training rows.

    Candidates are scored on a holdout of the training rows, never on the validation rows that rank
    the arms. None is trained twice, and all their evaluations count toward the budget.
    """
    template = TrainerTemplate.from_settings(trainer, inputs, data)
    search_data = split_holdout(data, hold_out, streams["hold_out"])
    # The trial's root streams give the same initial weights as in any other arm.
    candidate_trainer = CandidateTrainer(template, search_data, streams.path[:-1], input_cost)
    return HyperparameterSearch(candidate_trainer, by, data, streams, budget, history, executor)

"""The `polish` trainer component: local search from the best known candidates.

Permutations are improved by 2-opt, and real variables by SciPy on finite-difference gradients.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated

import numpy as np
from annotated_types import Ge, Gt

import gaexp
from gaexp import (
    Amount,
    Array,
    Budget,
    BudgetExhaustedError,
    Evaluator,
    Floats,
    History,
    Objective,
    RandomStreams,
    Result,
    Scores,
)
from gaexp_local_search.gradient_search import ScipyObjective, run_gradient_search
from gaexp_local_search.incumbent import MAX_BATCH_VALUES, Incumbent, NeighborEvaluator

DEFAULT_EVALUATIONS_PER_START = 20_000
SAMPLES_PER_START = 10  # without a previous candidate that has a finite cost
DEFAULT_MAX_SAMPLES = 100  # while no sample has a finite cost, unless `evaluations` is set


@dataclass
class TwoOptState(gaexp.Record):
    next_move: int = 0
    moves_since_improvement: int = 0


def run_two_opt_batch(
    evaluate_neighbors: NeighborEvaluator,
    incumbent: Incumbent,
    block_index: int,
    state: TwoOptState,
) -> bool:
    """Evaluate the next segment reversals of one permutation. Return whether it is 2-optimal."""
    permutation, previous_scores = incumbent.values[block_index][0], incumbent.scores
    size = len(permutation)
    move_count, batch_size = size * (size - 1) // 2, min(size, max(1, MAX_BATCH_VALUES // size))
    untried_count = move_count - state.moves_since_improvement
    if not (count := min(batch_size, untried_count, incumbent.remaining_evaluations)):
        raise BudgetExhaustedError
    # Move m is the m-th pair in (0, 1), (0, 2), (1, 2), (0, 3), ...
    moves = (state.next_move + np.arange(count)[:, None]) % move_count
    last = ((1 + np.sqrt(1 + 8 * moves)) / 2).astype(int)
    first, indices = moves - last * (last - 1) // 2, np.arange(size)
    sources = np.where((first <= indices) & (indices <= last), first + last - indices, indices)
    evaluate_neighbors({block_index: permutation[sources]})
    state.next_move = (state.next_move + count) % move_count
    is_improved = incumbent.scores is not previous_scores
    state.moves_since_improvement = 0 if is_improved else state.moves_since_improvement + count
    return state.moves_since_improvement >= move_count


@dataclass
class LocalSearchState(gaexp.Record):
    population: Result
    """The candidates from which the starting points were selected, best first."""
    incumbents: list[Incumbent]
    finished_count: int = 0
    phase: int = 0
    """Of the current incumbent: one phase per permutation, then one for all real variables."""
    two_opt: TwoOptState = field(default_factory=TwoOptState)
    batch_count: int = field(default=0, metadata={"omit_default": True})
    """The evaluated batches of neighbors, over all starts. It is the `step` of the history."""


def _find_blocks(objective: Objective, block_type: str) -> list[int]:
    """Return no blocks for a noisy objective, whose noise would dominate small differences."""
    blocks = () if objective.is_noisy else objective.space
    return [index for index, block in enumerate(blocks) if block.type == block_type]


@dataclass
class LocalSearch:
    evaluator: Evaluator
    starts: float
    evaluations_per_start: int
    rng: np.random.Generator
    history: History

    def __post_init__(self) -> None:
        self.objective = self.evaluator.objective
        self.permutation_blocks = _find_blocks(self.objective, "permutation")
        self.real_blocks = _find_blocks(self.objective, "real")

    def start(self) -> LocalSearchState:
        population = self._create_population()
        assert population.candidates is not None and population.scores is not None
        population = Result(None, candidates := population.candidates, known := population.scores)
        # With the scores as an extra block, the selected candidates need no re-evaluation.
        columns = [*candidates, np.column_stack((known.costs, known.violations))]
        *blocks, scores = Result(candidates=columns).select_best(self.starts)
        incumbents = [
            Incumbent([x[[i]] for x in blocks], Scores(*scores[[i]].T), self.evaluations_per_start)
            for i in np.flatnonzero(np.isfinite(scores[:, 0]))
            if self.permutation_blocks or self.real_blocks
        ]
        self._record_progress(state := LocalSearchState(population, incumbents))
        return state

    def step(self, state: LocalSearchState) -> float:
        if not state.incumbents:
            return 1
        incumbent = state.incumbents[state.finished_count]
        incumbent.remaining_evaluations = self.evaluator.clamp_count(
            incumbent.remaining_evaluations
        )
        try:
            is_finished = self._advance_search(incumbent, state)
        except BudgetExhaustedError:
            is_finished = True
        if is_finished or not self.evaluator.remaining:
            state.finished_count += 1
            state.phase, state.two_opt = 0, TwoOptState()
            self._record_progress(state)
        return state.finished_count / len(state.incumbents)

    def result(self, state: LocalSearchState) -> Result:
        """Merge the incumbents into the population, best first."""
        result = state.population
        assert result.scores is not None
        if incumbents := state.incumbents:
            blocks = zip(*(item.values for item in incumbents), strict=True)
            scores = Scores.joined([item.scores for item in incumbents])
            improved = Result(None, list(map(np.concatenate, blocks)), scores)
            result = result.merge_candidates(improved, len(result.scores.costs))
        return result

    def _create_population(self) -> Result:
        """Add random samples to the previous candidates until one has a finite cost."""
        evaluator, population = self.evaluator, self.evaluator.previous or Result()
        batch_size = SAMPLES_PER_START * max(1, gaexp.count_of(self.starts, SAMPLES_PER_START))
        while (
            not (population.scores and np.isfinite(population.scores.costs).any())
            and evaluator.budget.used < (evaluator.budget.share or DEFAULT_MAX_SAMPLES)
            and (count := evaluator.clamp_count(batch_size))
        ):
            candidates = [block.draw(count, self.rng) for block in evaluator.space]
            sample = Result(None, candidates, evaluator.evaluate(candidates))
            population = population.merge_candidates(sample)
        return population

    def _advance_search(self, incumbent: Incumbent, state: LocalSearchState) -> bool:
        """Run one 2-opt batch or the SciPy phase. Return whether `incumbent` is finished."""
        permutations = self.permutation_blocks
        evaluate = partial(self._evaluate_neighbors, incumbent, state)
        if state.phase == len(permutations):
            function = ScipyObjective(self.evaluator, evaluate, incumbent, self.real_blocks)
            run_gradient_search(function)
            return True
        if run_two_opt_batch(evaluate, incumbent, permutations[state.phase], state.two_opt):
            state.phase, state.two_opt = state.phase + 1, TwoOptState()
        return state.phase == len(permutations) and not self.real_blocks

    def _evaluate_neighbors(
        self, incumbent: Incumbent, state: LocalSearchState, changes: dict[int, Array]
    ) -> tuple[Scores, Floats]:
        state.batch_count += incumbent.remaining_evaluations > 0
        output = incumbent.evaluate_neighbors(self.evaluator, changes)
        if self.history.is_due(state.batch_count):
            self._record_progress(state)
        return output

    def _record_progress(self, state: LocalSearchState) -> None:
        if state.batch_count in self.history.curve.series.get("step", ())[-1:]:
            return
        scores = self.result(state).scores
        assert scores is not None
        metrics = gaexp.progress_of(self.objective, scores)
        self.history.record(state.batch_count, **metrics)


def _check_applicability(objective: Objective | None) -> Iterator[str]:
    if objective and objective.is_noisy:
        yield "polish has no effect, because the objective is noisy"
    elif objective and not _find_blocks(objective, "real") + _find_blocks(objective, "permutation"):
        yield "polish has no effect, because there are no real or permutation variables"


@gaexp.component(
    "trainer",
    check=_check_applicability,
    tasks=("problem",),
    takes=("candidates",),
    gives=("candidates",),
    appetite=0.15,
)
def polish(
    objective: Objective,
    previous: Result | None,
    streams: RandomStreams,
    budget: Budget,
    history: History,
    *,
    starts: Annotated[
        Amount, Gt(0), "How many of the best distinct candidates to start from"
    ] = 0.1,
    effort: Annotated[
        int | None,
        Ge(1),
        f"The budget per start; {DEFAULT_EVALUATIONS_PER_START:,} unless `evaluations` is set",
    ] = None,
) -> LocalSearch:
    """Local search: SciPy on real variables and 2-opt on permutations.

    It starts from the previous stage's best candidates, or else from the problem's `initial` or a
    random sample. Integers, bits and choices are fixed. The result is never worse than the start.
    """
    evaluations_per_start = effort or budget.share or DEFAULT_EVALUATIONS_PER_START
    evaluator = Evaluator(objective, budget, previous, budget.limit, validates=False)
    return LocalSearch(evaluator, starts, evaluations_per_start, streams["init"], history)

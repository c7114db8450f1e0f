"""An iterative trainer with explicit state, so that gaexp can monitor, pause and resume it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Ge, Gt, Le

import gaexp
from gaexp import Budget, Data, Floats, History, Learner, Network, Objective, Result, Scores, Share

DEFAULT_GENERATIONS = 300


@dataclass
class Population(gaexp.Record):
    """The mutable state, which is the checkpoint."""

    points: Floats
    scores: Scores
    generation: int = 0


@dataclass
class DifferentialEvolution:
    """The immutable configuration, which is rebuilt when a trial resumes."""

    objective: Objective
    learner: Learner | None
    rng: np.random.Generator
    budget: Budget
    history: History
    population_size: int
    generation_count: int
    differential_weight: float
    crossover_rate: float

    def __post_init__(self) -> None:
        space = self.objective.space
        sizes = [block.size for block in space]
        self.low, self.high = np.repeat([(b.low, b.high) for b in space], sizes, axis=0).T
        self.block_offsets = np.cumsum(sizes)[:-1]

    def start(self) -> Population:
        count = self.budget.affordable(self.population_size)
        if self.learner:
            points = self.learner.initial(count, self.rng).astype(float)
        else:
            points = self.rng.uniform(self.low, self.high, (count, len(self.low)))
        state = Population(points, self.objective.evaluate(self._split_into_blocks(points)))
        self._record_progress(state)
        return state

    def step(self, state: Population) -> float:
        count = self.budget.affordable(self.population_size)
        trials = self._create_trial_vectors(state.points)[:count]
        new, old = self.objective.evaluate(self._split_into_blocks(trials)), state.scores
        costs, violations = old.costs[: len(trials)], old.violations[: len(trials)]
        improved = np.flatnonzero(
            (new.violations < violations) | ((new.violations == violations) & (new.costs <= costs))
        )
        state.points[improved] = trials[improved]
        old.costs[improved] = new.costs[improved]
        old.violations[improved] = new.violations[improved]
        state.generation += 1
        progress = state.generation / self.generation_count
        if self.history.is_due(state.generation) or progress >= 1 or not self.budget.left:
            self._record_progress(state)
        return progress

    def result(self, state: Population) -> Result:
        order = state.scores.order()
        points = state.points[order]
        model = self.learner.model(points[0]) if self.learner else None
        return Result(model, self._split_into_blocks(points), state.scores.take(order))

    def _create_trial_vectors(self, points: Floats) -> Floats:
        """Cross each individual with a mutant: a base vector plus a scaled difference of two."""
        size, gene_count = points.shape
        offsets = self.rng.random((size, size - 1)).argsort(axis=1)[:, :3] + 1
        base, donor_a, donor_b = points[(np.arange(size)[:, None] + offsets).T % size]
        is_mutated = self.rng.random(points.shape) < self.crossover_rate
        is_mutated[np.arange(size), self.rng.integers(gene_count, size=size)] = True
        trials = np.where(is_mutated, base + self.differential_weight * (donor_a - donor_b), points)
        return trials if self.learner else np.clip(trials, self.low, self.high)

    def _split_into_blocks(self, points: Floats) -> gaexp.Candidates:
        """Return one array per variable. Integers are optimized as reals, and rounded here."""
        blocks = zip(
            self.objective.space, np.split(points, self.block_offsets, axis=1), strict=True
        )
        return [x if block.type == "real" else np.rint(x).astype(int) for block, x in blocks]

    def _record_progress(self, state: Population) -> None:
        self.history.record(state.generation, **gaexp.progress_of(self.objective, state.scores))


def _check_variables(objective: Objective | None) -> Iterator[gaexp.Refusal]:
    for block in objective.space if objective else ():
        if block.type not in ("real", "integer"):
            yield gaexp.Refusal(
                f"differential_evolution cannot optimize the {block.type} variable {block.name}",
                "Use ga for bits, choices and permutations.",
                code="incompatible-task",
            )


@gaexp.component(
    "trainer",
    check=_check_variables,
    tasks=("regression", "classes", "problem"),
    gives=("candidates",),
)
def differential_evolution(
    data: Data | None,
    objective: Objective,
    rng: np.random.Generator,
    budget: Budget,
    history: History,
    *,
    population: Annotated[int, Ge(4), "The population size"] = 40,
    generations: Annotated[
        int | None, Ge(1), f"{DEFAULT_GENERATIONS} unless `evaluations` is set"
    ] = None,
    weight: Annotated[float, Gt(0), Le(2), "The differential weight F"] = 0.5,
    crossover_rate: Annotated[Share, "The probability that a gene comes from the mutant"] = 0.9,
    network: Annotated[Network | None, "On a dataset; by default the spec's"] = gaexp.gax("{}"),
) -> DifferentialEvolution:
    """Differential evolution (rand/1/bin), on a problem or on a network's weights."""
    learner = network(data=data, budget=budget) if data and network else None
    if generations is None:
        generations = (
            max(1, budget.share // population - 1) if budget.share else DEFAULT_GENERATIONS
        )
    settings = (population, generations, weight, crossover_rate)
    return DifferentialEvolution(learner or objective, learner, rng, budget, history, *settings)

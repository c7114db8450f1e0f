"""The GA as an ask/tell optimizer over explicit state, and its per-generation statistics."""

import math
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np

import gaexp
from gaexp import (
    Candidates,
    Evaluator,
    History,
    Integers,
    Learner,
    RandomStreams,
    Result,
    Scores,
)
from gaexp_ga.islands import migrate_individuals
from gaexp_ga.operators import Archipelago, Replacement, validate_shape
from gaexp_ga.population import (
    MergedPopulation,
    Offspring,
    Population,
    compute_crowded_rank_keys,
    concatenate_genes,
    find_duplicates,
    merge_and_rank,
)
from gaexp_ga.replacement import count_offspring
from gaexp_ga.variation import ParentSelector, Variation, is_maximized


@dataclass
class GaState(gaexp.Record):
    islands: list[Population] = field(default_factory=list)
    """Empty until the initial population has been evaluated."""
    best: Population | None = None
    """The best-so-far individual, which may not have survived. Unused with several objectives."""
    step_count: int = 0
    best_step: int = 0
    """The step that produced `best`."""
    offspring: list[Offspring] = field(default_factory=list)
    """Those of the current step, for each island."""
    island_index: int = 0
    """The next island whose survivors are to be selected."""
    stale_indices: Integers | None = None
    """The survivors on the island before `island_index` that the next batch re-evaluates."""


@dataclass(frozen=True)
class Termination:
    """The termination criteria besides the budget. The first one that is met ends the run."""

    max_generations: float
    max_stall_generations: float = math.inf
    target_value: float | None = None


@dataclass
class GeneticAlgorithm:
    """Each step asks for the offspring of all islands in one batch.

    With a noisy objective, one more batch per island re-evaluates the surviving parents, so that
    an underestimate does not persist.
    """

    evaluator: Evaluator
    population_size: int
    selector: ParentSelector
    variation: Variation
    replacement: Replacement
    island_model: Archipelago | None
    termination: Termination
    streams: RandomStreams
    history: History
    validator: Learner | None
    """The objective again, if it is a network with validation rows."""

    def __post_init__(self) -> None:
        self.genome, self.rng = self.variation.genome, self.streams["train"]
        self.objective = self.evaluator.objective
        total = int(min(self.population_size, self.evaluator.max_evaluations))
        count = self.island_model.number if self.island_model else 1
        # The sizes are as equal as possible, in descending order, and never 0.
        self.island_sizes = [(total + i) // count for i in reversed(range(count))][:total]
        self.offspring_counts = [count_offspring(self.replacement, n) for n in self.island_sizes]
        self.uses_duplicates = "is_copy" in self.replacement.component.injected_parameters
        self.steps_per_generation = 1
        if self.replacement.tags["is_stepwise"]:
            self.steps_per_generation = max(1, self.island_sizes[0] // self.offspring_counts[0])
        self.is_single_objective = self.objective.objective_count == 1
        maximizes = self.is_single_objective and is_maximized(self.objective.to_user_units)
        self.sign = -1 if maximizes else 1

    def create_state(self) -> GaState:
        return GaState()

    def ask(self, state: GaState) -> Candidates:
        if state.stale_indices is not None:
            island = state.islands[state.island_index - 1]
            return self.genome.decode(island.take(state.stale_indices).genes)
        groups = self._create_offspring(state) if state.islands else self._sample_islands()
        state.offspring, state.island_index = groups, 0
        return self.genome.decode(concatenate_genes([group.genes for group in groups]))

    def tell(self, state: GaState, candidates: Candidates, scores: Scores) -> float | None:
        if state.stale_indices is not None:
            self._update_stale_scores(state, state.stale_indices, scores)
        else:
            _assign_scores(state.offspring, scores)
            if not state.islands:
                return self._initialize_islands(state)
            state.step_count += 1
        generation, substep = divmod(state.step_count, self.steps_per_generation)
        while state.island_index < len(state.offspring):
            self._select_survivors(state, ends_generation=not substep)
            if state.stale_indices is not None:
                return None
        state.offspring = []
        progress, model = self._compute_progress(state), self.island_model
        if model and not substep and progress < 1 and generation % model.interval == 0:
            state.islands = migrate_individuals(state.islands, model, self.streams["migration"])
        if progress >= 1 or (not substep and self.history.is_due(generation)):
            self._record_statistics(state)
        return progress

    def create_result(self, state: GaState) -> Result:
        """The final population, best first, with the best-so-far individual if it was lost."""
        final, best = (
            merge_and_rank(*state.islands).select_best(self.population_size),
            _get_best(state),
        )
        if _is_better(best.scores, final.scores):
            final = merge_and_rank(best, final).select_best(len(final))
        has_target = self.termination.target_value is not None
        facts = {"reached": self._has_reached_target(state)} if has_target else {}
        if (previous := self.evaluator.previous) and _is_better(previous.scores, final.scores):
            return replace(previous, facts=facts)  # the encoding could not represent it exactly
        candidates = self.genome.decode(final.genes)
        model = getattr(self.objective, "model", None)
        return Result(model and model(candidates[0][0]), candidates, final.scores, facts=facts)

    def _sample_islands(self) -> list[Offspring]:
        """Sample each island, and distribute the starting points over them, round-robin."""
        rng, initial = self.streams["init"], self.evaluator.initial
        groups = [self.variation.sample_individuals(size, rng) for size in self.island_sizes]
        for index, (group, size) in enumerate(zip(groups, self.island_sizes, strict=True)):
            if initial and len(initial[0]) > index:
                seeds = [values[index :: len(groups)][:size] for values in initial]
                self.genome.seed_genes(group.genes, seeds)
        return groups

    def _initialize_islands(self, state: GaState) -> float:
        state.islands, state.offspring = [merge_and_rank(group) for group in state.offspring], []
        state.best = state.islands[0].take(np.zeros(1, int))
        for island in state.islands:
            self._update_best(state, island)
        self._record_statistics(state)
        return self._compute_progress(state)

    def _create_offspring(self, state: GaState) -> list[Offspring]:
        remaining, groups = self.evaluator.remaining, []
        for island, max_count in zip(state.islands, self.offspring_counts, strict=True):
            if (count := int(min(max_count, remaining))) < 1:
                break
            indices = self.selector.select(island, count + count % 2, self.rng)
            groups.append(self.variation.create_offspring(island, indices, count, self.rng))
            remaining -= count
        return groups

    def _select_survivors(self, state: GaState, ends_generation: bool) -> None:
        island_index, offspring = state.island_index, state.offspring[state.island_index]
        parents, size = state.islands[island_index], self.island_sizes[island_index]
        merged = MergedPopulation(parents, offspring)
        self._update_best(state, merged)
        output = self.replacement(
            standing=merged.rank_keys,
            size=size,
            mates=offspring.parent_indices,
            distance=lambda left, right: self.genome.compute_distances(merged.genes, left, right),
            is_copy=self.uses_duplicates and find_duplicates(parents.genes, offspring.genes),
            rng=self.rng,
        )
        indices = validate_shape(self.replacement, output, (size,))
        state.islands[island_index], state.island_index = merged.take(indices), island_index + 1
        if self.objective.is_noisy and ends_generation:
            stale_indices = np.flatnonzero(indices < size)
            if count := self.evaluator.clamp_count(len(stale_indices)):
                state.stale_indices = stale_indices[:count]

    def _update_stale_scores(self, state: GaState, indices: Integers, scores: Scores) -> None:
        island, state.stale_indices = state.islands[state.island_index - 1], None
        island.scores.costs[indices] = scores.costs
        island.scores.violations[indices] = scores.violations
        island.rank_keys = compute_crowded_rank_keys(island.scores)
        self._update_best(state, island)

    def _update_best(self, state: GaState, population: Population | MergedPopulation) -> None:
        if self.is_single_objective:
            index = int(population.rank_keys.argmin())
            if _get_sort_key(population.scores, index) < _get_sort_key(_get_best(state).scores):
                state.best, state.best_step = population.take(np.array([index])), state.step_count

    def _has_reached_target(self, state: GaState) -> bool:
        target = self.termination.target_value
        if target is None or (best := _get_best(state).scores).violations[0] > 0:
            return False
        return bool(self.sign * self.objective.to_user_units(best.costs[0]) <= self.sign * target)

    def _compute_progress(self, state: GaState) -> float:
        termination, steps = self.termination, self.steps_per_generation
        max_steps = termination.max_generations * steps
        if (
            state.step_count >= max_steps
            or state.step_count - state.best_step >= termination.max_stall_generations * steps
            or (termination.target_value is not None and self._has_reached_target(state))
        ):
            return 1
        return state.step_count / max_steps if self.evaluator.remaining else 1

    def _record_statistics(self, state: GaState) -> None:
        scores = Scores.joined([island.scores for island in state.islands])
        best_scores = _get_best(state).scores if self.is_single_objective else scores
        statistics = gaexp.progress_of(self.objective, best_scores)
        statistics["mean"] = self._compute_mean(scores)
        statistics["diversity"] = self._compute_diversity(state.islands)
        if validator := self.validator:
            (weights,) = self.genome.decode(_get_best(state).genes)
            statistics["validation"] = validator.to_user_units(validator.validate(weights)[0])
        self.history.record(math.ceil(state.step_count / self.steps_per_generation), **statistics)

    def _compute_mean(self, scores: Scores) -> float:
        """Average the first objective over the feasible individuals with finite costs."""
        costs = scores.costs
        is_finite = np.isfinite(costs) if costs.ndim == 1 else np.isfinite(costs).all(axis=1)
        costs = costs[is_finite & (scores.violations == 0)]
        if not len(costs):
            return np.nan
        return float(np.ravel(self.objective.to_user_units((costs / len(costs)).sum(axis=0)))[0])

    def _compute_diversity(self, islands: list[Population]) -> float:
        """Average the distance between individuals i and i + n / 2 of all n."""
        genes = concatenate_genes([island.genes for island in islands])
        half = len(genes[0]) // 2
        distances = self.genome.compute_distances(genes, np.arange(half), np.arange(half) + half)
        return float(distances.sum()) / max(1, half)


def _assign_scores(groups: list[Offspring], scores: Scores) -> None:
    if len(groups) == 1:
        groups[0].scores = scores
        return
    counts = [len(group.genes[0]) for group in groups]
    for group, count, stop in zip(groups, counts, accumulate(counts), strict=True):
        group.scores = scores.take(slice(stop - count, stop))


def _get_best(state: GaState) -> Population:
    assert state.best is not None
    return state.best


def _get_sort_key(scores: Scores, index: int = 0) -> tuple[float, float]:
    """Return (violation, cost), which unlike a rank key is comparable across populations."""
    cost = scores.costs.item(index)
    return (math.inf, math.inf) if math.isnan(cost) else (scores.violations.item(index), cost)


def _is_better(scores: Scores | None, baseline: Scores) -> bool:
    """Compare the first individuals. Always False with several objectives."""
    if scores is None or scores.costs.ndim > 1:
        return False
    return _get_sort_key(scores) < _get_sort_key(baseline)

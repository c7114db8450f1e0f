"""Mating: fitness assignment, parent selection, and variation of the parents into offspring."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gaexp import Array, Floats, Integers, Scores
from gaexp_ga.genome import Chromosome, Genome
from gaexp_ga.operators import Reordering, Scaling, Selection, validate_permutations, validate_shape
from gaexp_ga.population import Offspring, Population

MAX_COST = 1e150  # larger costs could overflow in a scaling's sums and squares


@dataclass
class ParentSelector:
    """Selects parents. If `selection` is None, every individual mates once."""

    selection: Selection | None
    scalings: Sequence[Scaling]
    to_user_units: Callable[[Any], Any]

    def select(self, population: Population, count: int, rng: np.random.Generator) -> Integers:
        """Return `count` indices into `population`, in random order."""
        if (selection := self.selection) is None:
            return np.resize(rng.permutation(len(population)), count)
        uses_fitness = "fitness" in selection.component.injected_parameters
        fitness = self.compute_fitness(population) if uses_fitness else None
        output = selection(standing=population.rank_keys, fitness=fitness, count=count, rng=rng)
        indices = validate_shape(selection, output, (count,))
        return indices if selection.tags["is_shuffled"] else rng.permutation(indices)

    def compute_fitness(self, population: Population) -> Floats:
        """A cost of NaN or infinity has fitness 0. If all scale to 0, the others are equal."""
        scores, to_user_units = population.scores, self.to_user_units
        if scores.costs.ndim == 1:
            costs = _compute_penalized_costs(scores)
        else:  # the rank key serves as a scalar cost
            costs = np.where(np.isnan(scores.costs).any(axis=1), np.nan, population.rank_keys)
            to_user_units = np.positive
        is_valid = costs < np.inf
        if not is_valid.any():
            return np.ones(len(costs))
        costs = np.clip(costs[is_valid], -MAX_COST, MAX_COST)
        scaled = costs.max() - costs
        for scaling in self.scalings:
            maximizes = is_maximized(to_user_units)
            output = scaling(fitness=scaled, values=to_user_units(costs), maximizes=maximizes)
            scaled = np.fmax(validate_shape(scaling, output, scaled.shape), 0)
        fitness, maximum = np.zeros(len(is_valid)), scaled.max()
        fitness[is_valid] = scaled / maximum if 0 < maximum < np.inf else scaled == maximum
        return fitness


def is_maximized(to_user_units: Callable[[Any], Any]) -> bool:
    """Whether a lower cost is a higher value in the user's units."""
    return bool(to_user_units(0.0) > to_user_units(1.0))


def _compute_penalized_costs(scores: Scores) -> Floats:
    """Deb (2000): an infeasible individual's cost is the worst feasible cost plus its violation."""
    costs, violations = scores.costs, scores.violations
    if not np.count_nonzero(violations):
        return costs
    feasible = costs[(violations == 0) & np.isfinite(costs)]
    return np.where(violations == 0, costs, (feasible.max() if len(feasible) else 0) + violations)


@dataclass
class Variation:
    """Applies crossover, mutation and reordering."""

    genome: Genome
    crossover_rate: float
    mutation_rate: float
    reordering: Reordering | None = None
    reordering_rate: float = 0.0
    reorders_loci: bool = True
    """If False, a reordering permutes only the values, which makes it a large mutation."""

    def sample_individuals(self, count: int, rng: np.random.Generator) -> Offspring:
        chromosomes = self.genome.chromosomes
        linked = chromosomes if self.reordering and self.reorders_loci else []
        return Offspring(
            [chromosome.sample(count, rng) for chromosome in chromosomes],
            [np.tile(np.arange(chromosome.length), (count, 1)) for chromosome in linked],
        )

    def create_offspring(
        self, parents: Population, parent_indices: Integers, count: int, rng: np.random.Generator
    ) -> Offspring:
        """Pair the two halves of `parent_indices`. An odd `count` discards the last offspring."""
        pair_count = len(parent_indices) // 2
        # The pairs are in random order, so crossing a binomial prefix equals one trial per pair.
        cross_count = rng.binomial(pair_count, self.crossover_rate)
        first, second = slice(cross_count), slice(pair_count, pair_count + cross_count)
        offspring = Offspring([], [], parent_indices=parent_indices)
        for index, chromosome in enumerate(self.genome.chromosomes):
            rows = _swap_parents(parent_indices, cross_count, rng) if index else parent_indices
            genes = parents.genes[index].take(rows, 0)
            loci = parents.linkage[index].take(rows, 0) if parents.linkage else None
            if cross_count:
                chromosome.cross(genes[first], genes[second], rng, loci)
            offspring.genes.append(genes := genes[:count])
            chromosome.mutate(genes, self.mutation_rate, rng)
            if loci is not None:
                loci[second] = loci[first]  # both offspring inherit the first parent's order
                offspring.linkage.append(loci := loci[:count])
            if self.reordering and chromosome.type != "permutation" and chromosome.length > 1:
                self._reorder_genes(self.reordering, chromosome, genes, loci, rng)
        return offspring

    def _reorder_genes(
        self,
        reordering: Reordering,
        chromosome: Chromosome,
        genes: Array,
        loci: Integers | None,
        rng: np.random.Generator,
    ) -> None:
        rows = np.flatnonzero(rng.random(len(genes)) < self.reordering_rate)
        if not len(rows):
            return
        old = np.tile(np.arange(chromosome.length), (len(rows), 1)) if loci is None else loci[rows]
        new = validate_permutations(reordering, reordering(values=old, rng=rng), old.shape)
        if loci is None:
            genes[rows] = chromosome.round_and_clip(np.take_along_axis(genes[rows], new, 1))
        else:
            loci[rows] = new


def _swap_parents(parent_indices: Integers, cross_count: int, rng: np.random.Generator) -> Integers:
    """Swap each crossed pair with probability 1/2, so that one-gene chromosomes also recombine."""
    sides = parent_indices.reshape(2, -1).copy()
    swapped = np.flatnonzero(rng.random(cross_count) < 0.5)
    sides[:, swapped] = sides[::-1, swapped]
    return sides.ravel()

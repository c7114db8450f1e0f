"""Populations: ranking by cost and crowding distance, merging, and duplicate detection."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np

import gaexp
from gaexp import Array, Booleans, Floats, Integers, Scores


@dataclass
class Population(gaexp.Record):
    genes: list[Array]
    """One (individuals, genes) array per chromosome. A gene's column is its locus."""
    linkage: list[Integers]
    """With a reordering, one array per chromosome: the order of the loci in each individual."""
    scores: Scores
    rank_keys: Floats
    """Lower is better. Survivors keep the keys that they had in the merged population."""

    def __len__(self) -> int:
        return len(self.rank_keys)

    def take(self, indices: Integers) -> Population:
        return Population(
            [genes.take(indices, 0) for genes in self.genes],
            [loci.take(indices, 0) for loci in self.linkage],
            self.scores.take(indices),
            self.rank_keys.take(indices),
        )

    def select_best(self, count: int) -> Population:
        return self.take(self.rank_keys.argsort(kind="stable")[:count])


@dataclass
class Offspring(gaexp.Record):
    """Individuals that are not ranked yet."""

    genes: list[Array]
    linkage: list[Integers]
    scores: Scores | None = None
    parent_indices: Integers | None = None
    """None in the initial population."""


class MergedPopulation:
    """Parents followed by their offspring, ranked together. Only survivors' genes are copied."""

    def __init__(self, parents: Population, offspring: Offspring) -> None:
        assert offspring.scores is not None
        self.parents, self.offspring = parents, offspring
        self.scores = Scores.joined((parents.scores, offspring.scores))
        self.rank_keys = compute_crowded_rank_keys(self.scores)

    @cached_property
    def genes(self) -> list[Array]:
        return concatenate_genes([self.parents.genes, self.offspring.genes])

    def take(self, indices: Integers) -> Population:
        parents, offspring = self.parents, self.offspring
        scores = self.scores.take(indices)  # first, because the kernel has no bounds check
        return Population(
            list(map(_gather_rows, parents.genes, offspring.genes, repeat(indices))),
            list(map(_gather_rows, parents.linkage, offspring.linkage, repeat(indices))),
            scores,
            self.rank_keys[indices],
        )


@gaexp.kernel
def _gather_rows(first: Array, second: Array, indices: Integers) -> Array:
    """Return `np.concatenate((first, second))[indices]` without the intermediate array."""
    result = np.empty((len(indices), first.shape[1]), first.dtype)
    for i in range(len(indices)):
        row = indices[i] + (indices[i] < 0) * (len(first) + len(second))
        source = first[row] if row < len(first) else second[row - len(first)]
        for locus in range(len(source)):
            result[i, locus] = source[locus]
    return result


def concatenate_genes(groups: Sequence[Sequence[Array]]) -> list[Array]:
    """Concatenate the individuals of all `groups`, for each chromosome."""
    if len(groups) == 1:
        return list(groups[0])
    return [np.concatenate(arrays) for arrays in zip(*groups, strict=True)]


def merge_and_rank(*groups: Population | Offspring) -> Population:
    """Concatenate `groups` in order, and recompute the rank keys over all individuals."""
    scores = Scores.joined([group.scores for group in groups if group.scores])
    return Population(
        concatenate_genes([group.genes for group in groups]),
        concatenate_genes([group.linkage for group in groups]),
        scores,
        compute_crowded_rank_keys(scores),
    )


def compute_crowded_rank_keys(scores: Scores) -> Floats:
    """With several objectives, rank by front and then by descending crowding distance (Deb)."""
    keys, costs = scores.compute_rank_keys(), scores.costs
    if costs.ndim == 1:
        return keys
    distances = _compute_crowding(costs, keys.astype(np.int64), costs.argsort(0, kind="stable"))
    return keys + 1 / (2 + distances)


@gaexp.kernel
def _compute_crowding(costs: Floats, fronts: Integers, orders: Integers) -> Floats:
    """Sum, over the objectives, the gap between each individual's two neighbors in its front.

    A gap is a fraction of the front's extent, and infinite at its ends. `orders` sorts `costs`.
    """
    distances = np.zeros(len(costs))
    below, above = np.empty(len(costs), np.int64), np.empty(len(costs), np.int64)
    for objective in range(costs.shape[1]):
        values = costs[:, objective]
        first, last = np.full(len(costs), -1), np.full(len(costs), -1)  # indexed by front
        for index in orders[:, objective]:
            front = fronts[index]
            below[index], above[index] = last[front], -1
            if last[front] < 0:
                first[front] = index
            else:
                above[last[front]] = index
            last[front] = index
        for index, front in enumerate(fronts):
            extent = values[last[front]] - values[first[front]]
            if below[index] < 0 or above[index] < 0:
                distances[index] = np.inf
            elif 0 < extent < np.inf:
                distances[index] += (values[above[index]] - values[below[index]]) / extent
    return distances


def find_duplicates(parents: Sequence[Array], offspring: Sequence[Array]) -> Booleans:
    """Mark each individual whose genes have the same 64-bit hash as those at a lower index."""
    hashes = np.zeros(len(parents[0]) + len(offspring[0]), np.uint64)
    for group_hashes, group in ((hashes, parents), (hashes[len(parents[0]) :], offspring)):
        for genes in group:
            _update_hashes(group_hashes, genes.view(f"u{genes.itemsize}"))
    return _mark_repeats(hashes)


@gaexp.kernel(inline=True, allocates=False)
def _hash_word(word: np.uint64) -> np.uint64:
    """Apply SplitMix64's finalizer, after which each output bit depends on all input bits."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@gaexp.kernel(allocates=False)
def _update_hashes(hashes: Integers, words: Integers) -> None:
    for row in range(len(words)):
        total = _hash_word(hashes[row])
        # A sum vectorizes. Each term is salted with its locus, so that order matters.
        for i in range(words.shape[1]):
            total += _hash_word(words[row, i] + np.uint64(i + 1) * np.uint64(0x9E3779B97F4A7C15))
        hashes[row] = total


@gaexp.kernel
def _mark_repeats(hashes: Integers) -> Booleans:
    seen, is_repeat = set(hashes[:0]), np.empty(len(hashes), np.bool_)
    for row, value in enumerate(hashes):
        is_repeat[row] = value in seen
        seen.add(value)
    return is_repeat

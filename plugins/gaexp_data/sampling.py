"""Stratified random orders and folds of rows.

`units` is None, or has a code for each row. Rows with one code stay together.
"""

import heapq

import numpy as np

from gaexp import Integers


def count_units(row_count: int, units: Integers | None) -> int:
    return row_count if units is None else int(units.max()) + 1


def sort_by_unit(row_count: int, units: Integers | None) -> Integers:
    return np.arange(row_count) if units is None else np.argsort(units, kind="stable")


def find_unit_starts(units: Integers) -> Integers:
    """Return the index of the first row of each run of equal `units`."""
    return np.flatnonzero(np.diff(units, prepend=-1))


def permute_stratified(
    strata: Integers, units: Integers | None, rng: np.random.Generator
) -> Integers:
    """Return a random permutation in which every slice preserves the proportions of `strata`."""
    if units is not None:
        units = np.unique(units, return_inverse=True)[1]
        strata = _compute_unit_strata(strata, units)
    indices, sizes = _shuffle_within_strata(strata, rng), np.bincount(strata)
    labels = strata[indices]
    ranks = np.arange(len(strata)) - (np.cumsum(sizes) - sizes)[labels]
    keys = (ranks + rng.random(len(sizes))[labels]) / sizes[labels]  # evenly spaced over [0, 1)
    if units is not None:
        return np.argsort(indices[keys.argsort()].argsort()[units], kind="stable")
    # Training gets a row of every class. Units are exempt: one alone in its stratum is common.
    return indices[np.argsort(np.where(ranks == 0, 0, keys), kind="stable")]


def assign_folds(
    strata: Integers, units: Integers | None, fold_count: int, rng: np.random.Generator
) -> list[Integers]:
    """Return the sorted rows of each fold. Folds are stratified, and of nearly equal size."""
    if units is None:
        indices = _shuffle_within_strata(strata, rng)
        return [np.sort(indices[fold::fold_count]) for fold in range(fold_count)]
    order = _shuffle_within_strata(_compute_unit_strata(strata, units), rng)
    heap, assigned = [(0, fold) for fold in range(fold_count)], []
    for size in np.bincount(units)[order].tolist():  # each unit joins the smallest fold
        row_count, fold = heap[0]
        heapq.heapreplace(heap, (row_count + size, fold))
        assigned.append(fold)
    row_folds = np.array(assigned)[order.argsort()][units]
    return np.split(np.argsort(row_folds, kind="stable"), np.cumsum(np.bincount(row_folds))[:-1])


def _compute_unit_strata(strata: Integers, units: Integers) -> Integers:
    """Return the most frequent stratum of each unit."""
    stratum_count = strata.max() + 1
    pairs, counts = np.unique_counts(units * stratum_count + strata)
    pairs = pairs[np.lexsort((-counts, pairs // stratum_count))]
    return np.asarray(pairs[find_unit_starts(pairs // stratum_count)] % stratum_count)


def _shuffle_within_strata(strata: Integers, rng: np.random.Generator) -> Integers:
    """Return the row indices grouped by stratum, in random order within each."""
    shuffled = rng.permutation(len(strata))
    small_strata = strata.astype(np.min_scalar_type(strata.max()))  # enables NumPy's radix sort
    return shuffled[np.argsort(small_strata[shuffled], kind="stable")]

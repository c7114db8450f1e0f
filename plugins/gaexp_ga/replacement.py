"""Replacement operators: survival selection among parents and offspring."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from annotated_types import Ge, Gt, Le

import gaexp
from gaexp import Amount, Booleans, Floats, Integers
from gaexp_ga.sampling import sample_distinct

type Distance = Callable[[Integers, Integers], Floats]
type OffspringAmount = Annotated[Amount, Gt(0), "The offspring per step, as a count or a fraction"]


def count_offspring(replacement: gaexp.Part, size: int) -> int:
    """Return the offspring count per step for a population of `size`."""
    count = replacement.tags["brood"]
    return int(count(size, **replacement.keyword_arguments)) if count else size


def _resolve_count(amount: float, size: int) -> int:
    return max(1, gaexp.count_of(amount, size))


def _count_step_offspring(size: int, children: float, **_: object) -> int:
    return _resolve_count(children, size)


def _select_best(rank_keys: Floats, count: int) -> Integers:
    """Return the indices of the `count` best, unordered. In a tie, the higher index wins."""
    if not 0 < count < len(rank_keys):
        return np.arange(len(rank_keys))[:count]
    partitioned = rank_keys.copy()
    partitioned.partition(count - 1)  # much faster than sorting
    return _select_up_to(rank_keys, partitioned[count - 1], count)


@gaexp.kernel
def _select_up_to(rank_keys: Floats, threshold: float, count: int) -> Integers:
    """Return `count` indices: all keys below `threshold`, then the last ones equal to it.

    Each index is written unconditionally, because a branch would often be mispredicted.
    """
    selected, length = np.empty(count + 1, np.int64), 0
    for index in range(len(rank_keys)):
        selected[length] = index
        length += rank_keys[index] < threshold
    index = len(rank_keys)
    while length < count and index:
        index -= 1
        selected[length] = index
        length += rank_keys[index] == threshold
    return selected[:length]


@gaexp.component("replacement")
def generational(standing: Floats, size: int) -> Integers:
    """The offspring replace the parents. With fewer offspring, the best parents survive."""
    elite = _select_best(standing[:size], 2 * size - len(standing))
    return np.concatenate((elite, np.arange(size, len(standing))))


@gaexp.component("replacement", brood=lambda size, keep: size - _resolve_count(keep, size))
def elitist(
    standing: Floats,
    size: int,
    *,
    keep: Annotated[Amount, Gt(0), "The elite size, as a count or a fraction"] = 1,
) -> Integers:
    """Elitism: the best `keep` parents survive unchanged, and offspring replace the others."""
    return generational(standing, size)


@gaexp.component("replacement")
def plus(standing: Floats, size: int) -> Integers:
    """(mu + lambda) survival: the best of parents and offspring. Offspring win ties."""
    return _select_best(standing, size)


@gaexp.component("replacement")
def plus_distinct(standing: Floats, size: int, is_copy: Booleans) -> Integers:
    """Like `plus`, but duplicates rank last, which prevents takeover by one individual."""
    (unique,) = (~is_copy).nonzero()
    survivors = unique[_select_best(standing[unique], size)]
    if not (missing_count := size - len(survivors)):
        return survivors
    (duplicates,) = is_copy.nonzero()
    best_duplicates = duplicates[_select_best(standing[duplicates], missing_count)]
    return np.concatenate((survivors, best_duplicates))


@gaexp.component("replacement")
def nsga2(standing: Floats, size: int) -> Integers:
    """Deb's NSGA-II survival: by non-dominated front, then by crowding distance."""
    return plus(standing, size)  # multi-objective rank keys already encode that order


@gaexp.component("replacement", is_stepwise=True, brood=_count_step_offspring)
def steady_state(
    standing: Floats,
    size: int,
    *,
    children: OffspringAmount = 2,
    only_better: Annotated[bool, "Whether offspring must be as good as what they replace"] = False,
) -> Integers:
    """In each step, a few offspring replace the worst individuals, and can reproduce at once."""
    return plus(standing, size) if only_better else generational(standing, size)


@gaexp.component("replacement", is_stepwise=True, brood=_count_step_offspring)
def crowding(
    standing: Floats,
    size: int,
    distance: Distance,
    rng: np.random.Generator,
    *,
    factor: Annotated[int, Ge(1), Le(1000), "The individuals sampled per offspring"] = 3,
    children: OffspringAmount = 0.1,
) -> Integers:
    """De Jong's crowding: each offspring replaces the nearest of a sample, whatever its fitness."""
    offspring = np.arange(size, len(standing))
    sample = sample_distinct(rng.random((len(offspring), min(factor, size))), size)
    distances = distance(offspring.repeat(sample.shape[1]), sample.ravel()).reshape(sample.shape)
    survivors = np.arange(size)
    survivors[sample[np.arange(len(sample)), distances.argmin(axis=1)]] = offspring
    return survivors


@gaexp.component("replacement", pairs_everyone=True)
def deterministic_crowding(
    standing: Floats, size: int, mates: Integers, distance: Distance
) -> Integers:
    """Mahfoud's crowding: pair all at random; an offspring replaces its nearer parent if better."""
    offspring = np.arange(size, len(standing))
    indices = np.arange(len(offspring))
    siblings = (indices + len(mates) // 2) % len(mates)
    swap_gain = np.zeros(len(mates))  # with an odd count, the last offspring has no sibling
    swap_gain[indices] = distance(offspring, mates[indices]) - distance(offspring, mates[siblings])
    is_swapped = swap_gain[indices] + swap_gain[siblings] > 0
    parents = np.where(is_swapped, mates[siblings], mates[indices])
    survivors, is_better = np.arange(size), standing[offspring] < standing[parents]
    # With an odd `size` one parent mates twice, so its better offspring must be written last.
    winners = np.flatnonzero(is_better)[(-standing[offspring[is_better]]).argsort(kind="stable")]
    survivors[parents[winners]] = offspring[winners]
    return survivors

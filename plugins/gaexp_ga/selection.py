"""Parent selection, and fitness scaling for fitness-proportionate selection."""

from typing import Annotated

import numpy as np
from annotated_types import Ge, Gt, Le

import gaexp
from gaexp import Amount, Floats, Integers

INTEGER_TOLERANCE = 1e-9  # an expected count within this of an integer is that integer


def _sample_wheel(weights: Floats, pointers: Floats) -> Integers:
    """Return the index at each of `pointers`, in [0, 1). A weight of 0 is never selected."""
    cumulative = weights.cumsum()
    indices = cumulative.searchsorted(pointers * cumulative[-1], side="right")
    last = cumulative.searchsorted(cumulative[-1])  # rounding can move a pointer to the very end
    return np.asarray(np.minimum(indices, last))


def _split_expected_counts(fitness: Floats, count: int) -> tuple[Integers, Floats]:
    """Return the integer and the fractional part of each individual's expected copy count."""
    expected = fitness * (count / fitness.sum())
    copy_counts = (expected + INTEGER_TOLERANCE).astype(np.int64)
    fractions = expected - copy_counts
    fractions[fractions < INTEGER_TOLERANCE] = 0
    return copy_counts, fractions


def _expand_counts(copy_counts: Integers) -> Integers:
    return np.arange(len(copy_counts)).repeat(copy_counts)


@gaexp.component("selection", is_shuffled=True)
def roulette(fitness: Floats, count: int, rng: np.random.Generator) -> Integers:
    """Roulette wheel: sample each parent independently, in proportion to its fitness."""
    return _sample_wheel(fitness, rng.random(count))


@gaexp.component("selection")
def universal(fitness: Floats, count: int, rng: np.random.Generator) -> Integers:
    """Baker's stochastic universal sampling (SUS): one spin with evenly spaced pointers."""
    return _sample_wheel(fitness, (rng.random() + np.arange(count)) / count)


@gaexp.component("selection")
def deterministic(fitness: Floats, count: int) -> Integers:
    """Deterministic sampling: floor the expected counts, and round up the largest fractions."""
    copy_counts, fractions = _split_expected_counts(fitness, count)
    copy_counts[(-fractions).argsort(kind="stable")[: count - copy_counts.sum()]] += 1
    return _expand_counts(copy_counts)


@gaexp.component("selection")
def remainder(
    fitness: Floats,
    count: int,
    rng: np.random.Generator,
    *,
    replace: Annotated[bool, "Whether the fractions are sampled with replacement"] = True,
) -> Integers:
    """Stochastic remainder: floor the expected counts, and sample the rest by the fractions."""
    copy_counts, fractions = _split_expected_counts(fitness, count)
    remaining = count - int(copy_counts.sum())
    if not remaining:
        return _expand_counts(copy_counts)
    if replace:
        return np.concatenate((_expand_counts(copy_counts), roulette(fractions, remaining, rng)))
    # With repeated passes of Bernoulli trials, the pass of the first success is geometric.
    eligible = rng.permutation(np.flatnonzero(fractions))
    first_success = rng.geometric(fractions[eligible])
    copy_counts[eligible[first_success.argsort(kind="stable")[:remaining]]] += 1
    return _expand_counts(copy_counts)


def _assign_by_rank(rank_keys: Floats, weights: Floats) -> Floats:
    """Assign `weights[0]` to the best individual, and so on. Ties get the mean of their weights."""
    _, dense_ranks, tie_counts = np.unique(rank_keys, return_inverse=True, return_counts=True)
    totals = np.add.reduceat(weights, tie_counts.cumsum() - tie_counts)
    return np.asarray(totals / tie_counts)[dense_ranks]


@gaexp.component("selection")
def ranking(
    standing: Floats,
    count: int,
    rng: np.random.Generator,
    *,
    max_: Annotated[float, Ge(1), Le(2), "The best individual's expected copy count"] = 1.5,
) -> Integers:
    """Baker's linear ranking: expected copy counts decrease linearly from `max` to 2 - `max`."""
    weights = np.linspace(max_, 2 - max_, len(standing))
    return universal(_assign_by_rank(standing, weights), count, rng)


@gaexp.component("selection")
def truncation(
    standing: Floats,
    count: int,
    rng: np.random.Generator,
    *,
    keep: Annotated[Amount, Gt(0), "The count or fraction of individuals that reproduce"] = 0.5,
) -> Integers:
    """Truncation selection: select only the best `keep` individuals, equally often."""
    is_eligible = np.arange(len(standing)) < max(1, gaexp.count_of(keep, len(standing)))
    return universal(_assign_by_rank(standing, is_eligible.astype(float)), count, rng)


@gaexp.kernel
def _run_tournaments(rank_keys: Floats, uniforms: Floats) -> Integers:
    """Return each row's winner. Unsigned indices and `min` make the compiled loop branchless."""
    winners = np.empty(len(uniforms), np.int64)
    for row in range(len(uniforms)):
        winner = np.uint64(int(uniforms[row, 0] * len(rank_keys)))
        best_key = rank_keys[winner]
        for draw in range(1, uniforms.shape[1]):
            competitor = np.uint64(int(uniforms[row, draw] * len(rank_keys)))
            winner = competitor if rank_keys[competitor] < best_key else winner
            best_key = min(best_key, rank_keys[competitor])
        winners[row] = winner
    return winners


@gaexp.component("selection", is_shuffled=True)
def tournament(
    standing: Floats,
    count: int,
    rng: np.random.Generator,
    *,
    size: Annotated[int, Ge(1), Le(1000), "The number of individuals per tournament"] = 2,
) -> Integers:
    """Tournament selection: the best of `size` individuals, sampled with replacement."""
    return _run_tournaments(standing, rng.random((count, size)))


@gaexp.component("scaling")
def window(
    values: Floats,
    maximizes: bool,
    *,
    cmax: Annotated[
        float | None, "The objective value of fitness 0; by default the generation's worst"
    ] = None,
) -> Floats:
    """Windowing: fitness is the improvement on `cmax`. With 0, a maximized value is the fitness."""
    if maximizes:
        return values - (values.min() if cmax is None else cmax)
    return (values.max() if cmax is None else cmax) - values


@gaexp.component("scaling")
def linear(
    fitness: Floats,
    *,
    multiple: Annotated[float, Gt(1), "The best individual's expected copy count"] = 2,
) -> Floats:
    """Keep the mean fitness, and scale the best to `multiple` times it or until the worst is 0."""
    minimum, mean, maximum = fitness.min(), fitness.mean(), fitness.max()
    if not minimum < mean < maximum:
        return fitness
    slope = min((multiple - 1) * mean / (maximum - mean), mean / (mean - minimum))
    return np.asarray(mean + slope * (fitness - mean))


@gaexp.component("scaling")
def sigma(
    fitness: Floats, *, c: Annotated[float, Gt(0), "Standard deviations below the mean"] = 2
) -> Floats:
    """Sigma truncation: fitness is 0 at `c` standard deviations below the mean."""
    return np.asarray(fitness - (fitness.mean() - c * fitness.std()))


@gaexp.component("scaling")
def power(
    fitness: Floats, *, k: Annotated[float, Gt(0), "Above 1 raises the selection pressure"] = 2
) -> Floats:
    """Power-law scaling: raise fitness to the power `k`."""
    return np.asarray((fitness / (fitness.max() or 1)) ** k)

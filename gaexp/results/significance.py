"""Two-sided significance tests on arrays of paired differences.

Importing `scipy.stats` takes longer than a small run, so the statistics are computed here and only
their distributions come from `scipy.special`. The unit tests compare them with `scipy.stats`.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import batched

import numpy as np
lazy from scipy.special import bdtr, chdtrc, stdtr, stdtrit

from gaexp.typing import Floats

ALPHA = 0.05
ZERO_VARIANCE_TOLERANCE = 1e-12
MAX_EXACT_PAIRS = 50
"""Above this sample size, the signed-rank test uses the normal approximation."""
MAX_HODGES_LEHMANN_PAIRS = 500
"""The estimate uses only the first pairs, because its cost is quadratic in their count."""
WALSH_AVERAGES_PER_BATCH = 1_000_000
INFINITY_SURROGATE = 1e300
"""Replaces an infinite difference, so that two of opposite sign average to 0."""


@dataclass(frozen=True)
class Estimate:
    difference: float
    interval: tuple[float, float] | None
    """The 95% confidence interval, not adjusted for multiple comparisons."""
    p: float
    statistic_sign: float
    """Has the sign of the test statistic, even where many ties make `difference` 0."""


def run_corrected_t_test(
    differences: Floats, test_train_ratio: float, group_count: float = math.inf
) -> Estimate:
    """Nadeau and Bengio (2003): inflate the variance, because resampled splits overlap.

    `differences` has one value per fold and repeat. `test_train_ratio` is a ratio of row counts.
    The variance is estimated from a sample of splits of a sample of `group_count` groups, so the
    reciprocals of their degrees of freedom add.
    """
    split_count = len(differences)
    variance = differences.var(ddof=1) * (1 / split_count + test_train_ratio)
    degrees_of_freedom = 1 / (1 / (split_count - 1) + 1 / (group_count - 1))
    return _run_t_test(float(differences.mean()), float(variance), degrees_of_freedom)


def run_two_source_t_test(
    by_repeat: Floats, by_unit: Floats, is_time_series: bool = False
) -> Estimate:
    """Test on a fixed test set, where variance comes from the seeds and from the sample of rows.

    `by_unit` is the difference in each row or block of rows, averaged over seeds. The two variances
    add, with Welch's degrees of freedom. In a time series, short adjacent blocks are correlated, so
    a positive lag-1 autocovariance is added (Newey and West, 1987).
    """
    sizes = np.array([len(by_repeat), len(by_unit)])
    variances = np.array([by_repeat.var(ddof=1), by_unit.var(ddof=1)]) / sizes
    if is_time_series:
        centered = by_unit - by_unit.mean()
        variances[1] += max(centered[1:] @ centered[:-1], 0) / (sizes[1] * (sizes[1] - 1))
    total = float(variances.sum())
    welch_df = 1 / np.sum((variances / total) ** 2 / (sizes - 1)) if total else len(by_unit) - 1
    return _run_t_test(float(by_repeat.mean()), total, float(welch_df))


def _run_t_test(difference: float, variance: float, degrees_of_freedom: float) -> Estimate:
    standard_error, sign = math.sqrt(variance), float(np.sign(difference))
    if standard_error <= ZERO_VARIANCE_TOLERANCE * abs(difference):
        # Discrete scores such as accuracy can have zero sample variance: use the sign test.
        return Estimate(difference, None, 0.5**degrees_of_freedom if difference else 1.0, sign)
    margin = standard_error * float(stdtrit(degrees_of_freedom, 1 - ALPHA / 2))
    p = 2 * float(stdtr(degrees_of_freedom, -abs(difference) / standard_error))
    return Estimate(difference, (difference - margin, difference + margin), p, sign)


def run_wilcoxon_tests(
    samples: Sequence[Floats], tolerances: Sequence[Floats] | None = None
) -> list[Estimate]:
    """Run the signed-rank test, with the Hodges-Lehmann estimate, on each of `samples`.

    Zero differences are excluded from the test. An infinite difference has the highest rank.
    `tolerances` holds the rounding error of each difference, within which magnitudes are tied.
    """
    sizes = np.array([len(sample) for sample in samples])
    estimates: dict[int, Estimate] = {}
    for size in set(sizes.tolist()):  # vectorized, because 300 arms give 45,000 samples
        batch_size = WALSH_AVERAGES_PER_BATCH // min(size, MAX_HODGES_LEHMANN_PAIRS) ** 2
        for indices in batched(np.flatnonzero(sizes == size).tolist(), batch_size, strict=False):
            differences = np.array([samples[index] for index in indices])
            errors = np.array([tolerances[index] for index in indices]) if tolerances else None
            estimates.update(zip(indices, _run_wilcoxon_batch(differences, errors), strict=True))
    return [estimates[index] for index in range(len(samples))]


def _run_wilcoxon_batch(differences: Floats, tolerances: Floats | None) -> Iterator[Estimate]:
    """Yield an estimate for each row of `differences`."""
    differences = differences.clip(-INFINITY_SURROGATE, INFINITY_SURROGATE)
    zero_counts = np.sum(differences == 0, axis=1, keepdims=True)
    ranks = compute_ranks(np.abs(differences), tolerances) - zero_counts
    signed_ranks = np.sign(differences) * ranks
    columns = (
        *_estimate_hodges_lehmann(differences[:, :MAX_HODGES_LEHMANN_PAIRS]),
        np.sort(2 * np.abs(signed_ranks), axis=1).astype(int),
        signed_ranks.sum(axis=1),
    )
    rows = zip(*(column.tolist() for column in columns), strict=True)
    for difference, low, high, doubled_ranks, rank_sum in rows:
        p = _compute_wilcoxon_p(tuple(filter(None, doubled_ranks)), rank_sum)
        yield Estimate(difference, (low, high), p, rank_sum)


def _compute_wilcoxon_p(doubled_ranks: tuple[int, ...], rank_sum: float) -> float:
    """The ranks are doubled, so that the average ranks of ties are integers too."""
    if len(doubled_ranks) > MAX_EXACT_PAIRS:
        return math.erfc(math.sqrt(2) * abs(rank_sum) / math.hypot(*doubled_ranks))
    statistic = round(sum(doubled_ranks) / 2 - abs(rank_sum))
    return min(2 * float(_compute_rank_sum_cdf(doubled_ranks)[statistic]), 1.0)


def _estimate_hodges_lehmann(differences: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each row's median Walsh average, and the bounds of its confidence interval."""
    halves, pair_count = differences / 2, differences.shape[1]
    first, second = np.tril_indices(pair_count)
    averages = np.sort(halves[:, first] + halves[:, second], axis=1)
    cdf = _compute_rank_sum_cdf(tuple(range(1, pair_count + 1)))
    tail_count = int(np.searchsorted(cdf, ALPHA / 2, "right")) - 1
    middle = (len(first) - 1) // 2
    quantiles = averages[:, [middle, -1 - middle, tail_count, -1 - tail_count]].T
    is_infinite = np.abs(quantiles) > INFINITY_SURROGATE / 4
    below, above, low, high = np.where(is_infinite, np.copysign(np.inf, quantiles), quantiles)
    with np.errstate(invalid="ignore"):  # the mean of -inf and inf is NaN
        return (below + above) / 2, low, high


@lru_cache(maxsize=1024)
def _compute_rank_sum_cdf(ranks: tuple[int, ...]) -> Floats:
    """Return the null distribution function of the sum of positive ranks, indexed by that sum."""
    pmf, size = np.zeros(sum(ranks) + 1), 1
    pmf[0] = 0.5 ** len(ranks)
    for rank in ranks:
        pmf[rank : rank + size] += pmf[:size]
        size += rank
    return pmf.cumsum()


def compute_ranks(values: Floats, tolerances: Floats | None = None) -> Floats:
    """Rank within each row, from 1 for the lowest value. Ties get their average rank.

    Adjacent positive values also tie if they differ by no more than the `tolerances` of either.
    """
    order = values.argsort(axis=1)
    ordered, size = np.take_along_axis(values, order, axis=1), values.shape[1]
    lower, upper = ordered[:, :-1], ordered[:, 1:]
    if tolerances is not None:
        errors = np.take_along_axis(tolerances, order, axis=1)
        lower = np.where(lower > 0, lower + np.maximum(errors[:, :-1], errors[:, 1:]), lower)
    is_edge = np.pad(upper > lower, ((0, 0), (1, 1)), constant_values=True)
    ordinals = np.arange(1, size + 1)
    first = np.maximum.accumulate(np.where(is_edge[:, :-1], ordinals, 1), axis=1)
    last = np.minimum.accumulate(np.where(is_edge[:, 1:], ordinals, size)[:, ::-1], axis=1)[:, ::-1]
    ranks = np.empty(values.shape)
    np.put_along_axis(ranks, order, (first + last) / 2, axis=1)
    return ranks


def adjust_holm(p_values: Sequence[float]) -> list[float]:
    """Apply Holm's step-down adjustment, which controls the family-wise error rate."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(scaled).clip(max=1)
    return adjusted.tolist()


def run_friedman_test(ranks: Floats) -> float:
    """Return the p value for equal mean ranks, from `ranks` of shape (tasks, arms)."""
    arm_count = ranks.shape[1]
    centered = ranks - (arm_count + 1) / 2
    if not centered.any():
        return 1.0
    if arm_count == 2:  # the test reduces to the exact sign test
        wins = np.sum(centered < 0, axis=0)
        return min(2 * float(bdtr(wins.min(), wins.sum(), 0.5)), 1.0)
    statistic = (arm_count - 1) * np.sum(centered.sum(axis=0) ** 2) / np.sum(centered**2)
    return float(chdtrc(arm_count - 1, statistic))

"""The test for fixed test rows, where variance comes from the sample of rows and from the seeds.

A t test on differences has no power if one unit dominates, as a flood does: t tends to 1 however
large the differences are. A paired permutation test, which flips their signs, is unaffected.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
lazy from scipy.special import ndtr, ndtri, stdtrit

from gaexp.results.sampling_units import UnitType
from gaexp.results.significance import ALPHA, Estimate, run_two_source_t_test
from gaexp.typing import Floats

MIN_PERMUTATION_UNITS = 8
"""With fewer, the smallest possible p value exceeds `TAIL_P`, so the t test is used."""
TAIL_P = 0.01
"""Below this, 2^units permutations resolve p too coarsely for Holm's adjustment."""
DRAW_COUNT = 2**13


@dataclass(frozen=True)
class PairedUnits:
    """The values of two arms, with shape (repeats, units). Their means are the arms' scores."""

    a: Floats
    b: Floats
    sizes: Floats
    """The row count of each unit, relative to the mean."""
    is_loss: bool
    """Whether the values are losses, up to a common sign, so that their ratio is meaningful."""

    def compute_variance(self) -> float:
        """Return the cluster-robust variance of the mean difference."""
        differences = (self.a - self.b).mean(axis=0)
        return float(np.var(differences - differences.mean() * self.sizes, ddof=1)) / len(
            self.sizes
        )

    def compute_autocorrelation(self) -> float:
        """Return the lag-1 autocorrelation of the differences, for losses of the relative ones."""
        a, b = self.a.mean(axis=0), self.b.mean(axis=0)
        differences = a - b
        if self.is_loss:
            np.divide(differences, a + b, out=differences, where=differences != 0)
        centered = differences - differences.mean()
        return float(centered[1:] @ centered[:-1] / (centered @ centered)) if centered.any() else 0


def run_permutation_test(samples: Mapping[UnitType, PairedUnits]) -> Estimate:
    """Test over each type of unit in `samples`, and return the least significant result.

    With both groups and time blocks, the two variances add (two-way clustering).
    """
    variances = [sample.compute_variance() for sample in samples.values()]
    inflation = sum(variances) / max(variances) if any(variances) else 1.0
    estimates = (
        _test_units(s, unit_type == "block", inflation) for unit_type, s in samples.items()
    )
    return max(estimates, key=lambda estimate: estimate.p)


def _test_units(sample: PairedUnits, is_time_series: bool, inflation: float) -> Estimate:
    """`inflation` is a factor on the variance."""
    t_test = _run_ratio_t_test(sample, is_time_series, inflation)
    if len(sample.sizes) < MIN_PERMUTATION_UNITS:
        return t_test
    if is_time_series:
        inflation *= 1 + 2 * max(sample.compute_autocorrelation(), 0)
    estimate = run_sign_flip_test(sample.a - sample.b, inflation)
    if estimate.p > _inflate_p(TAIL_P, inflation):
        return estimate
    # The smaller of two p values is doubled (Bonferroni), so the result is still a valid one.
    return replace(estimate, p=min(max(estimate.p, TAIL_P), 2 * estimate.p, 2 * t_test.p))


def _inflate_p(p: float, inflation: float) -> float:
    """Return the two-sided `p` of a normal statistic whose variance is `inflation` times larger."""
    return 2 * float(ndtr(ndtri(p / 2) / math.sqrt(inflation)))


def run_sign_flip_test(differences: Floats, inflation: float = 1.0) -> Estimate:
    """Permutation test of a zero mean of `differences`, of shape (repeats, units).

    Flipping a subset of the units makes the sum more extreme exactly if the subset's mean has the
    opposite sign. So p and the interval are tail fractions and quantiles of the subset means
    (Hartigan, 1969). Each mean is perturbed by its t-distributed error over the repeats.
    """
    difference, repeat_count = float(differences.mean()), len(differences)
    subset_weights = _create_subset_weights(differences.shape[1])
    by_unit = differences.mean(axis=0)
    variances = _compute_seed_variances(differences - by_unit, subset_weights)
    errors = _create_t_draws(repeat_count - 1).reshape(-1, len(variances)) * np.sqrt(variances)
    draws = (by_unit @ subset_weights + np.array([errors, -errors]))[..., 1:]
    # Subset 0 is empty. It stands for the observed signs, which count in both tails.
    observed_count, ordered = draws[..., 0].size, np.sort(draws, axis=None)
    total_count = observed_count + len(ordered)
    sign, tolerance = float(np.sign(difference)), np.finfo(float).eps * np.abs(by_unit).sum()

    def compute_p(values: Floats) -> float:
        tail_count = observed_count + np.count_nonzero(sign * values <= tolerance)
        return min(2 * float(tail_count) / total_count, 1.0)

    def find_bounds(alpha: float) -> Floats:
        tail_count = max(math.ceil(alpha / 2 * total_count) - observed_count, 1)
        return np.asarray(ordered[[tail_count - 1, -tail_count]])

    def stretch_draws(values: Floats) -> Floats:
        return values + (math.sqrt(inflation) - 1) * (values - difference)

    # For normal draws, stretching them equals moving the quantile. Stretching overcorrects skewed
    # draws, and moving the quantile overcorrects heavy tails, so the smaller correction applies.
    p = min(compute_p(stretch_draws(ordered)), _inflate_p(compute_p(ordered), inflation))
    lows, highs = zip(
        stretch_draws(find_bounds(ALPHA)).tolist(),
        find_bounds(_inflate_p(ALPHA, 1 / inflation)).tolist(),
        strict=True,
    )
    return Estimate(difference, (max(lows), min(highs)), p, sign)


def _compute_seed_variances(residuals: Floats, subset_weights: Floats) -> Floats:
    """Return the variance of each subset mean that comes from the effect of a seed on all units.

    Only covariances count, because flipping signs already allows for a unit's independent noise.
    """
    repeat_count = len(residuals)
    # The R factor has the same covariance as the repeats, and no more rows than there are units.
    factor = np.linalg.qr(residuals, "r") / math.sqrt(repeat_count * (repeat_count - 1))
    totals = np.square(factor @ subset_weights).sum(axis=0)
    inverse_sizes = subset_weights.max(axis=0)
    diagonals = np.square(factor).sum(axis=0) @ subset_weights * inverse_sizes
    covariances = np.maximum(totals - diagonals, 0)
    return np.asarray(
        np.divide(covariances, 1 - inverse_sizes, out=totals, where=inverse_sizes < 1)
    )


@cache
def _create_subset_weights(unit_count: int) -> Floats:
    """Return shape (units, subsets), for the means of all subsets or of a fixed random sample."""
    if 2**unit_count <= DRAW_COUNT:
        masks = np.arange(2**unit_count) >> np.arange(unit_count)[:, None] & 1
    else:
        masks = np.random.default_rng(0).integers(2, size=(unit_count, DRAW_COUNT))
        masks[:, 0] = 0
        masks[0, 1:] |= ~masks[:, 1:].any(axis=0)
    return np.asarray(masks / np.maximum(masks.sum(axis=0), 1))


@cache
def _create_t_draws(degrees_of_freedom: int) -> Floats:
    """Return evenly spaced quantiles of |t|, in a fixed random order."""
    levels = np.random.default_rng(0).permutation(DRAW_COUNT) + 0.5
    return np.asarray(stdtrit(degrees_of_freedom, 0.5 + levels / (2 * DRAW_COUNT)))


def _run_ratio_t_test(sample: PairedUnits, is_time_series: bool, inflation: float) -> Estimate:
    """Jackknife the log ratio of the mean losses, which varies far less than their difference.

    The difference itself is tested if the values are not losses, or a ratio is undefined.
    """
    a, b, unit_count = sample.a, sample.b, len(sample.sizes)
    difference = float((a - b).mean())
    without_a, without_b = (x.mean(axis=0).sum() - x.mean(axis=0) for x in (a, b))
    if sample.is_loss and np.all(without_a * without_b > 0) and a.mean() != b.mean():
        log_ratio = math.log(a.mean() / b.mean())
        slope = difference / log_ratio
        by_repeat = a.mean(axis=1) / a.mean() - b.mean(axis=1) / b.mean() + log_ratio
        by_unit = (1 - unit_count) * np.log(without_a / without_b)
    else:
        slope, by_repeat = 1.0, (a - b).mean(axis=1)
        by_unit = (a - b).mean(axis=0) - difference * sample.sizes
    by_unit = by_unit * slope * math.sqrt(inflation)
    return run_two_source_t_test(by_repeat * slope, by_unit, is_time_series)

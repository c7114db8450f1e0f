"""Prediction intervals and scenarios from a model's residuals on held-out rows."""

import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np
lazy from scipy.special import stdtrit

from gaexp.exceptions import Refusal
from gaexp.preprocessing.groups import compute_intraclass_correlation
from gaexp.serialization.records import Record
from gaexp.typing import Floats, Integers

DEFAULT_INTERVAL_LEVEL = 0.9
MIN_RESIDUAL_ROWS = 5
MIN_RESIDUAL_GROUPS = 3  # fewer say too little about the variance between groups
MAX_RESIDUAL_ROWS = 2000  # stored in a model
MAX_SCENARIOS = 250  # resolves probabilities to 0.4 percentage points at a low cost per row
GROWTH_GRID = np.array([0, 0.125, 0.25, 0.5, 1, 2, 4, 8, 16])
"""Candidate increases of the error scale between the lowest and the mean prediction."""
MIN_ROWS_FOR_GROWTH = 30
MIN_LOG_LIKELIHOOD_GAIN = 2.0  # homoscedastic errors exceed it about 1 time in 40
DENOMINATORS = (1, 2, 4, 10)  # grades are multiples of 1, 1/2, 1/4 or 1/10


@dataclass(frozen=True)
class Residuals(Record, stored_name="gaexp.Residuals"):
    """Held-out errors, each divided by the error scale at its prediction.

    The scale is 1 up to the prediction `origin`, and increases by `growth` per unit above it.
    Every field has an entry for each target.
    """

    errors: Floats
    """Observed minus predicted. Rows stay intact, because the targets' errors are correlated."""
    origin: Floats
    growth: Floats
    denominators: tuple[int, ...] = field(metadata={"stored_name": "divisions"})
    """n if a target takes only multiples of 1 / n, otherwise 0."""
    effective_count: float | None = field(default=None, metadata={"omit_default": True})
    """For grouped rows, the number of independent errors that are as informative as `errors`."""

    def compute_interval(
        self, predicted: Floats, level: float = DEFAULT_INTERVAL_LEVEL
    ) -> tuple[Floats, Floats]:
        """Return bounds that contain the observed value with probability `level`."""
        if not 0 < level < 1:
            message = f"a prediction interval cannot cover {level * 100:g}% of the values"
            hint = "Give a level above 0% and below 100%, such as 90% or 0.9."
            raise Refusal(message, hint, code="invalid-argument")
        low, high = _compute_error_quantiles(self.errors, (1 - level) / 2, self.effective_count)
        scales = _compute_scales(predicted, self.origin, self.growth)
        return predicted + low * scales, predicted + high * scales

    def generate_scenarios(self, predicted: Floats) -> list[Floats]:
        """Return equally likely values of each target, with shape (rows, scenarios)."""
        errors = _subsample_rows(self.errors, MAX_SCENARIOS)
        scales = _compute_scales(predicted, self.origin, self.growth)
        scenarios = []
        for target, denominator in enumerate(self.denominators):
            values = np.multiply.outer(scales[:, target], errors[:, target])
            values += predicted[:, target, None]
            # Without rounding, "grade >= 10" would miss values from 9.5 that are recorded as 10.
            scenarios.append(np.rint(values * denominator) / denominator if denominator else values)
        return scenarios


def fit_residuals(
    observed: Floats, predicted: Floats, groups: Integers | None = None
) -> Residuals | None:
    """Fit on held-out rows. With their `groups`, the intervals are for a row of a new group.

    Return None if there are fewer than `MIN_RESIDUAL_ROWS` rows or `MIN_RESIDUAL_GROUPS` groups.
    """
    if groups is not None:
        groups = np.unique(groups, return_inverse=True)[1]
    if len(observed) < MIN_RESIDUAL_ROWS:
        return None
    if groups is not None and groups.max() + 1 < MIN_RESIDUAL_GROUPS:
        return None
    errors, origin = observed - predicted, predicted.min(axis=0)
    count = None if groups is None else _estimate_effective_count(errors, groups)
    estimate_growth = partial(_estimate_growth, effective_count=count or len(errors))
    growth = np.array(
        [*map(estimate_growth, np.abs(errors).T, (predicted - origin).T, strict=True)]
    )
    errors /= _compute_scales(predicted, origin, growth)
    sample = _subsample_rows(_sort_rows(errors), MAX_RESIDUAL_ROWS)
    return Residuals(sample, origin, growth, tuple(map(_find_denominator, observed.T)), count)


def _estimate_effective_count(errors: Floats, groups: Integers) -> float:
    """Divide the row count by Kish's design effect, for the errors or for their magnitudes."""
    sizes, columns = np.bincount(groups), np.hstack([errors, np.abs(errors)]).T
    correlation = max(compute_intraclass_correlation(c[:, None], groups)[0] for c in columns)
    return float(len(errors) / (1 + (sizes @ sizes / len(errors) - 1) * correlation))


def _compute_scales(predicted: Floats, origin: Floats, growth: Floats) -> Floats:
    return 1 + growth * np.maximum(predicted - origin, 0)


def _estimate_growth(abs_errors: Floats, distances: Floats, effective_count: float) -> float:
    """Return the maximum-likelihood slope of a Laplace scale over `distances`, if significant."""
    if effective_count < MIN_ROWS_FOR_GROWTH or not (distances.any() and abs_errors.any()):
        return 0.0
    slopes = GROWTH_GRID / distances.mean()
    scales = 1 + np.multiply.outer(slopes, distances)
    nll = np.log(scales).sum(axis=1) + len(abs_errors) * np.log((abs_errors / scales).sum(axis=1))
    gain = (nll[0] - nll.min()) * (effective_count / len(abs_errors))
    return float(slopes[nll.argmin()]) if gain > MIN_LOG_LIKELIHOOD_GAIN else 0.0


def _find_denominator(values: Floats) -> int:
    multiples = np.multiply.outer(DENOMINATORS, values)
    is_integer = np.abs(multiples - np.rint(multiples)).max(axis=1) < 1e-9
    return DENOMINATORS[is_integer.argmax()] if is_integer.any() else 0


def _sort_rows(rows: Floats) -> Floats:
    """Order `rows` as the leaves of a k-d tree, so that a subsample is even in every direction."""
    row_count, column_count = rows.shape
    rows = rows[np.argsort(rows[:, 0])]
    for depth in range(1, MAX_RESIDUAL_ROWS.bit_length() if column_count > 1 else 0):
        nodes = (np.arange(row_count) << depth) // row_count
        rows = rows[np.lexsort((rows[:, depth % column_count], nodes))]
    return rows


def _subsample_rows(rows: Floats, max_count: int) -> Floats:
    """Take the middle of `max_count` equal bins, which keeps the distribution of sorted `rows`."""
    if len(rows) <= max_count:
        return rows
    return rows.take((2 * np.arange(max_count) + 1) * len(rows) // (2 * max_count), axis=0)


def _compute_error_quantiles(
    errors: Floats, tail: float, effective_count: float | None
) -> tuple[Floats, Floats]:
    """Return the bounds that a new error falls below, and above, each with probability `tail`.

    A new error is equally likely to fall in each of the n + 1 gaps around n independent errors.
    Beyond the extremes, the bounds come from Student's prediction interval.
    """
    count, sorted_errors = min(effective_count or math.inf, len(errors)), np.sort(errors, axis=0)
    rank = (count + 1) * tail - 1
    if rank > -1e-9:
        rows_per_error = len(errors) / count
        index, fraction = divmod(max(rank, 0) * rows_per_error + (rows_per_error - 1) / 2, 1)
        low, high = (
            (1 - fraction) * side[int(index)] + fraction * side[int(index) + 1]
            for side in (sorted_errors, sorted_errors[::-1])
        )
        return low, high
    degrees = max(count - 1, 1)
    margin = -stdtrit(degrees, tail) * errors.std(axis=0) * math.sqrt((count + 1) / degrees)
    mean = errors.mean(axis=0)
    return np.minimum(mean - margin, sorted_errors[0]), np.maximum(mean + margin, sorted_errors[-1])

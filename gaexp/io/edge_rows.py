"""Testing whether the first or last rows of a table are statistics, possible points or weights.

Each test estimates how often a data row would pass it, from the frequencies in the data rows.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from gaexp.expressions.operators import is_missing
from gaexp.io.aggregates import (
    MAX_COINCIDENCE_PROBABILITY,
    CandidateRow,
    get_precision,
    select_numeric,
)
from gaexp.typing import Array, Booleans, Floats

MAX_STATISTIC_ROWS, MIN_GRADEBOOK_ROWS = 8, 8
MAX_GRADING_PROBABILITY = 1e-3  # a match is only an error, and never skips a row
MIN_UNLABELED_COLUMNS = 3  # two scores are often 40 and 60, or 100 and 100
ROUND_DIVISORS = (100, 50, 10, 5, 1)
_POINTS_WORD = re.compile(r"\b(points|pts|marks|punkte|total|max(imum)?)\b", re.I)
_STATISTICS: dict[str, Callable[[Floats], float]] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
    "standard deviation": partial(np.std, ddof=1),
    "population standard deviation": np.std,
}


def find_trailing_statistics(columns: Sequence[Array]) -> dict[int, str]:
    """Map the index of each last row that is a statistic of the data rows to its name."""
    row_count = len(columns[0])
    for end in range(max(row_count - MAX_STATISTIC_ROWS, MIN_GRADEBOOK_ROWS), row_count):
        indices: dict[str, int] = {}
        probability, is_conclusive = 1.0, False
        for index in range(end, row_count):
            row = [(values[:end], values[index]) for values in columns]
            numeric = select_numeric(row)
            names = _iter_matching_statistics(numeric) if numeric and _has_unique_label(row) else ()
            if name := next((name for name in names if name not in indices), None):
                indices[name] = index
                # Zeros are no evidence: an absent student has the minimum of every column.
                masks = [_mask_close(v, cell) | (cell == 0) for v, cell in numeric]
                duplicate_fraction = np.all(masks, axis=0).mean()
                is_conclusive = len(indices) > 1 or not (
                    duplicate_fraction or _may_be_extreme_data(numeric)
                )
                probability *= max(_multiply_frequencies(masks), duplicate_fraction)
            elif not indices:
                break
            probability *= len(_STATISTICS)  # any of them could have matched
        if is_conclusive and probability < MAX_COINCIDENCE_PROBABILITY:
            return {index: name for name, index in indices.items()}
    return {}


def is_points_row(row: CandidateRow) -> bool:
    """Whether `row` has improbably round numbers that no data row exceeds, and none equals."""
    numeric = select_numeric(row)
    if len(numeric) < 2 or any(cell <= 0 or cell % 1 or np.any(v > cell) for v, cell in numeric):
        return False
    if np.all([v == cell for v, cell in numeric], axis=0).any() or not _has_unique_label(row):
        return False
    if not any(isinstance(cell, str) and _POINTS_WORD.search(cell) for _, cell in row):
        # The top of a ranking, or a perfect score on a scale whose end others reach too.
        tie_count = sum(bool(np.any(values == cell)) for values, cell in numeric)
        is_one_scale = _is_one_scale(numeric)
        is_sorted = any(_is_sorted(values) for values, _ in numeric)
        max_tie_count = 0 if is_sorted or is_one_scale else len(numeric) // 2
        is_plausible = is_one_scale and (is_sorted or len(numeric) < MIN_UNLABELED_COLUMNS)
        if is_plausible or tie_count > max_tie_count:
            return False
    probability = 1.0
    for values, cell in numeric:
        divisor = next(divisor for divisor in ROUND_DIVISORS if cell % divisor == 0)
        probability *= max(np.mean(np.round(values) % divisor == 0), 1 / divisor)
    if not any(_is_sorted(values) for values, _ in numeric):
        probability /= len(numeric[0][0])
    return probability < MAX_GRADING_PROBABILITY


def is_weights_row(row: CandidateRow) -> bool:
    """Whether `row` has round percentages or fractions of a whole, and the data rows do not."""
    numeric = select_numeric(row)
    if len(numeric) < MIN_UNLABELED_COLUMNS or any(cell <= 0 for _, cell in numeric):
        return False
    total = sum(cell for _, cell in numeric)
    if total == 100 and all(cell % 5 == 0 for _, cell in numeric):
        masks = [np.round(values) % 5 == 0 for values, _ in numeric]
    elif np.isclose(total, 1):
        masks = [values < 1 for values, _ in numeric]
    else:
        return False
    has_same_total = np.isclose(np.nansum([v for v, _ in numeric], axis=0), total, rtol=0.02)
    if has_same_total.mean() > 0.5 or not _has_unique_label(row):  # compositional data
        return False
    return _multiply_frequencies([has_same_total, *masks]) < MAX_GRADING_PROBABILITY


def _may_be_extreme_data(numeric: CandidateRow) -> bool:
    """Whether sorting or the end of a scale explains a row that ties with each column's extreme."""
    return any(_is_sorted(v) for v, _ in numeric) or _is_one_scale(numeric)


def _is_one_scale(numeric: CandidateRow) -> bool:
    cells = [abs(cell) for _, cell in numeric]
    return bool(max(cells) <= 1.5 * min(cells))


def _iter_matching_statistics(numeric: CandidateRow) -> Iterator[str]:
    for name, compute in _STATISTICS.items():
        finite = ((values[np.isfinite(values)], cell) for values, cell in numeric)
        if all(len(v) > 1 and _mask_close(np.array(compute(v)), cell) for v, cell in finite):
            yield name


def _mask_close(values: Floats, cell: float) -> Booleans:
    """Mask the `values` that round to `cell`."""
    return np.asarray(np.abs(values - cell) <= 0.501 * get_precision(cell))


def _multiply_frequencies(masks: Sequence[Booleans]) -> float:
    return float(np.prod([max(mask.mean(), 1 / len(mask)) for mask in masks]))


def _has_unique_label(row: CandidateRow) -> bool:
    """Whether `row` has a string that no data row has, or lacks a cell that all of them have."""
    return any(
        cell not in values
        if isinstance(cell, str)
        else is_missing(np.array([cell], values.dtype))[0] and not is_missing(values).any()
        for values, cell in row
    )


def _is_sorted(values: Floats) -> bool:
    steps = np.diff(values[np.isfinite(values)])
    return bool(np.all(steps <= 0) or np.all(steps >= 0))

"""Testing whether a row contains the sums or means of other rows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gaexp.expressions.operators import is_missing
from gaexp.typing import Array, Floats

MAX_SUMMARY_ROWS, MIN_DATA_ROWS = 3, 3
MIN_SUM_TERMS = 8  # fewer numbers may add up to another by coincidence
MAX_COINCIDENCE_PROBABILITY = 1e-4
MEAN_TOLERANCE = 0.1  # in standard deviations; also about the fraction of rows that are within it
BLOCK_SEARCH_SIZES = (64, 1024, 16_384)

type CandidateRow = list[tuple[Array, Any]]
"""For each column, the values of the data rows and the cell of a possible summary row."""


def count_matching_digits(row: CandidateRow, is_sum: bool) -> float:
    """Measure how well a row that is labeled as a total (`is_sum`) or as a mean is one.

    Returns about the number of digits that a data row would match only by chance, or 0 for a
    mismatch. The terms may be few, and rounded after they were added.
    """
    numeric = select_numeric(row)
    sum_digits, mean_digits, constant_count = [], [], 0
    for values, cell in numeric:
        if len(finite := values[np.isfinite(values)]) < 2:
            continue
        precision, total = get_precision(cell), finite.sum()
        tolerance = max(min(precision * len(finite) ** 0.5, 1e-3 * abs(cell)), 1e-9 * abs(cell))
        if _count_terms(finite) > 1 and abs(total - cell) <= tolerance:
            sum_digits.append(np.log10(max(abs(cell) / max(tolerance, precision), 1)))
        elif np.all(finite == cell):
            constant_count += 1
        elif abs(total / len(finite) - cell) <= 0.501 * precision:
            mean_digits.append(np.log10(max(finite.std() / precision, 1)))
    match_count = len(sum_digits) + len(mean_digits) + constant_count
    if is_sum:  # a total of rates is a weighted mean, which matches neither
        is_match = bool(sum_digits) and 2 * match_count >= len(numeric)
    else:
        is_match = match_count == len(numeric)
    return float(sum(sum_digits) + sum(mean_digits)) if is_match else 0.0


def count_trailing_summaries(columns: Sequence[Array]) -> int:
    """Count the last rows that contain the sums or means of the others, under any label."""
    row_count = len(columns[0])
    for end in range(max(row_count - MAX_SUMMARY_ROWS, MIN_DATA_ROWS), row_count):
        rows = ([(c[:end], c[index]) for c in columns] for index in range(end, row_count))
        if all(count_summed_columns(row) or is_mean_row(row) for row in rows):
            return row_count - end
    return 0


def iter_total_positions(columns: Sequence[Array]) -> Iterator[int]:
    """Yield the index of each number that is half of the sum of its column."""
    for values in columns:
        if values.dtype == float:
            half = np.nansum(values) / 2
            low, high = sorted([half * (1 - 1e-9), half * (1 + 1e-9)])
            yield from np.flatnonzero((values > low) & (values < high))[:1].tolist()


def find_subtotals(columns: Sequence[Floats], start: int) -> list[int]:
    """Return the rows that each sum the block above them, if such blocks fill half of the table."""
    indices = list(_iter_block_sums(columns, start))
    if len(indices) < 2 or 2 * indices[-1] < len(columns[0]):
        return []
    term_count = sum(_count_terms(column[start : indices[-1]]) for column in columns)
    return indices if term_count >= 2 * MIN_SUM_TERMS else []


def _iter_block_sums(columns: Sequence[Floats], start: int) -> Iterator[int]:
    while True:
        for size in BLOCK_SEARCH_SIZES:
            block = np.array([column[start : start + size] for column in columns])
            terms = np.nan_to_num(block, nan=0, posinf=0, neginf=0)
            is_sum = np.isclose(terms.cumsum(axis=1)[:, :-1], block[:, 1:], rtol=1e-9, atol=0)
            is_sum &= np.abs(block[:, 1:]) > np.maximum.accumulate(np.abs(terms), axis=1)[:, :-1]
            cell_counts = np.maximum(np.isfinite(block[:, 1:]).sum(axis=0), 1)
            if len(offsets := np.flatnonzero(2 * is_sum.sum(axis=0) >= cell_counts)):
                break
        else:
            return
        yield start + int(offsets[0]) + 1
        start += int(offsets[0]) + 2


def select_numeric(row: CandidateRow) -> CandidateRow:
    return [(values, cell) for values, cell in row if values.dtype == float and np.isfinite(cell)]


def count_summed_columns(row: CandidateRow) -> int:
    """Return the number of columns that `row` sums, or 0 if that could be a coincidence."""
    numeric = select_numeric(row)
    summed_columns = [values for values, cell in numeric if _is_sum(values, cell)]
    term_count = sum(map(_count_terms, summed_columns))
    is_sum_row = 2 * len(summed_columns) >= len(numeric) and term_count >= MIN_SUM_TERMS
    return len(summed_columns) * is_sum_row


def is_mean_row(row: CandidateRow) -> bool:
    """Whether `row` equals the column means, and a data row is too unlikely to do so."""
    numeric, match_probabilities = select_numeric(row), []
    if not 0 < len(numeric) < len(row):  # an all-numeric row may be the center point of a design
        return False
    for values, cell in numeric:
        if not len(finite := values[np.isfinite(values)]):
            return False
        precision, distance = get_precision(cell), abs(finite.mean() - cell)
        if distance <= 0.501 * precision or _is_sum(values, cell):
            match_probabilities.append(min(1, precision / finite.std()))
        elif not distance <= MEAN_TOLERANCE * finite.std():
            return False
    # A mean is inexact if a cell was edited later. That counts once, as columns may be correlated.
    is_exact = len(match_probabilities) == len(numeric)
    probability = np.prod(match_probabilities) if is_exact else MEAN_TOLERANCE
    return bool(probability * _estimate_label_probability(row) < MAX_COINCIDENCE_PROBABILITY)


def _estimate_label_probability(row: CandidateRow) -> float:
    """Estimate how often a data row has missing values and strings that no other row has."""
    probability = 1.0
    for values, cell in row:
        if is_missing(np.array([cell], values.dtype))[0] and not is_missing(values).any():
            probability /= len(values)
        elif isinstance(cell, str) and cell not in (labels := set(values)):
            probability *= len(labels) / len(values)
    return probability


def _is_sum(terms: Array, total: float) -> bool:
    exceeds_terms = abs(total) > np.fmax.reduce(np.abs(terms), initial=0)
    return bool(exceeds_terms and np.isclose(np.nansum(terms), total, rtol=1e-9, atol=0))


def _count_terms(values: Floats) -> int:
    return int(np.count_nonzero(np.abs(values) > 0))


def get_precision(cell: float) -> float:
    """Return the value of the last digit of `cell`."""
    decimal_count = len(np.format_float_positional(cell).partition(".")[2])
    return float(max(10.0**-decimal_count, 1e-9 * abs(cell)))

"""Detection of identifier columns, which reveal a row's position in the file and nothing else."""

import re

import numpy as np

from gaexp import Array

MIN_ROWS = 10
MIN_DISTINCT_SHARE = 0.95  # allows for a few rows that were entered twice
MIN_NAMED_LEVELS = 20
MIN_EXPECTED_TIES = 10  # independent values then have no tie with a probability of exp(-10)
MIN_DENSE_ROWS = 40  # fewer may be the levels of a designed experiment, each used once
DENSITY_RADII = (1, 10)
MIN_SERIAL_ROWS, MAX_SERIAL_GAP = 30, 20  # fewer or sparser values may be a sorted measurement
NAME_PATTERN = re.compile(r"(?i:(?:^|[\W_])(?:id|uid|uuid))$|[a-z](?:Id|ID)$|(?i:^id[\W_])")


def has_identifier_name(name: str) -> bool:
    return bool(NAME_PATTERN.search(name))


def describe_identifier(name: str, values: Array, is_timed: bool) -> str | None:
    """Return what kind of identifier the non-missing `values` are, or None."""
    if len(values) < MIN_ROWS:
        return None
    if values.dtype == object:
        is_distinct = len(set(values)) >= MIN_DISTINCT_SHARE * len(values)
        return "different text in each row" if is_distinct else None
    if not np.isfinite(values).all() or np.any(values[:MIN_ROWS] % 1) or np.any(values % 1):
        return None
    steps = np.diff(values)
    if np.all(steps == 1):
        return "a row counter"
    gaps = np.diff(np.sort(values))
    tie_count = np.count_nonzero(gaps == 0)
    if has_identifier_name(name) and len(values) - tie_count >= min(MIN_NAMED_LEVELS, len(values)):
        return "an identifier"
    # In a time series, a column that only grows is usually a measurement, such as a population.
    if is_timed or tie_count > (1 - MIN_DISTINCT_SHARE) * len(values):
        return None
    # A measurement whose values were this dense would repeat some: the birthday problem.
    median_gap = np.median(gaps)
    expected_ties = _estimate_tie_count(np.unique(values)) if len(values) >= MIN_DENSE_ROWS else 0
    is_dense = median_gap == 1 or expected_ties >= MIN_EXPECTED_TIES * (1 + tie_count)
    is_narrow = median_gap <= MAX_SERIAL_GAP or np.ptp(values) < values.min()
    is_sorted = np.all(steps >= 0) or np.all(steps <= 0)
    is_serial = is_sorted and is_narrow and not tie_count and len(values) >= MIN_SERIAL_ROWS
    has_evidence = is_sorted or expected_ties >= MIN_EXPECTED_TIES
    return "an identifier" if is_serial or (is_dense and has_evidence) else None


def _estimate_tie_count(levels: Array) -> float:
    """Return -log P(no tie) for independent integers as dense as the sorted, distinct `levels`.

    The birthday bound over the whole range holds for any distribution. The number of close pairs
    also covers values that form several blocks, such as one for each site.
    """
    indices = np.arange(len(levels))
    estimates = [-np.log1p(-indices / (np.ptp(levels) + 1)).sum()]
    for radius in DENSITY_RADII:
        pair_count = (indices - np.searchsorted(levels, levels - radius)).sum()
        estimates.append(pair_count / (2 * radius))
    return float(max(estimates))

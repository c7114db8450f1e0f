"""Integer codes for the rows that belong together: by the dataset's `group`, or as exact copies."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import count

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from gaexp.exceptions import Refusal
from gaexp.expressions.nodes import Formula, Vector
from gaexp.expressions.scope import Scope
from gaexp.protocols.sources import Table
from gaexp.typing import Array, Floats, Integers

MAX_SAMPLE_ROWS = 20_000  # bounds the cost of a statistic on a large table
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
MIN_DISTINCT_ROWS = 20
MAX_DISCRETE_LEVELS = 20
MIN_POSSIBLE_ROWS_PER_ROW = 10
MIN_EXCESS_OF_COPIES = 20
COPY_SIGNIFICANCE = 1e-3
TIME_OF_DAY_PATTERN = re.compile(r"\d\d?[:.]\d\d.*")


def factorize_values(values: Array) -> Integers:
    """Return a code from 0 for each distinct value, and -1 for a missing value."""
    if values.dtype == object:
        codes = defaultdict[str | None, int](count().__next__, {None: -1})
        return np.fromiter(map(codes.__getitem__, values), int, len(values))
    return np.where(np.isnan(values), -1, np.unique(values, return_inverse=True)[1])


def evaluate_groups(table: Table, group: Formula) -> Integers:
    """Return the group code of each row, or -1. A list of formulas is a composite key."""
    codes, scope = None, Scope(table.columns, len(table))
    for item in group.items if isinstance(group, Vector) else [group]:
        if (values := item(scope)).ndim != 1:
            hint = "Use a column, or a list of columns."
            message = "group needs one value for each row"
            raise Refusal(message, hint, at=item.span, code="invalid-type")
        item_codes = factorize_values(values)
        if codes is not None:
            pairs = codes * float(len(table)) + item_codes
            item_codes = factorize_values(np.where((codes < 0) | (item_codes < 0), np.nan, pairs))
        codes = item_codes
    assert codes is not None
    return codes


def renumber_codes(codes: Integers) -> Integers:
    """Return consecutive codes from 0, in the order of first occurrence."""
    first_rows = np.full(codes.max() + 1, len(codes))
    np.minimum.at(first_rows, codes, np.arange(len(codes)))
    return first_rows.argsort().argsort()[codes]


def merge_groups(first: Integers, second: Integers) -> Integers:
    """Return the finest grouping that divides no group of `first` or of `second`."""
    offset = first.max() + 1
    shape = (offset + second.max() + 1,) * 2
    graph = coo_array((np.ones(len(first), bool), (first, offset + second)), shape)
    return renumber_codes(connected_components(graph, directed=False)[1][first])


def sample_indices(row_count: int, max_count: int = MAX_SAMPLE_ROWS) -> Integers:
    """Return at most `max_count` sorted row indices, which depend only on the arguments."""
    if row_count <= max_count:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(0).choice(row_count, max_count, replace=False))


def compute_intraclass_correlation(values: Floats, groups: Integers) -> tuple[float, float]:
    """Return ICC(1), at least 0, and the F statistic of a one-way ANOVA, pooled over columns.

    `groups` are consecutive codes from 0.
    """
    sizes, centered = np.bincount(groups), values - values.mean(axis=0)
    row_count, group_count, total = len(groups), len(sizes), np.square(centered).sum()
    if not (1 < group_count < row_count and total):
        return 0.0, 0.0
    explained = sum(np.bincount(groups, column) ** 2 @ (1 / sizes) for column in centered.T)
    within = max(total - explained, total * 1e-12) / (row_count - group_count)
    f_statistic = float(explained / (group_count - 1) / within)
    mean_size = (row_count - sizes @ sizes / row_count) / (group_count - 1)
    excess = max(f_statistic - 1, 0.0)
    return float(excess / (excess + mean_size)), f_statistic


def find_copies(columns: Sequence[Array]) -> Integers | None:
    """Return one code for each distinct row of the numeric `columns`.

    Return None if no row repeats, or if the columns have so few values that rows repeat by chance.
    """
    hashes = reduce(np.add, _iter_hashes(columns))  # a collision only keeps two more rows together
    if np.diff(np.sort(hashes)).all():
        return None
    _, codes, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    indices = sample_indices(len(hashes))
    sample = [values[indices] for values in columns]
    if _repeats_by_chance(sample, sizes) or _has_more_near_misses(sample):
        return None
    return renumber_codes(codes)


def _iter_hashes(columns: Sequence[Array]) -> Iterator[Array]:
    """Yield a hash of each value of each column. Their sum is a hash of the row."""
    for index, values in enumerate(columns):
        hashes = (values + 0.0).view(np.uint64) + np.uint64(index)  # + 0.0 turns -0.0 into 0.0
        for _ in range(3):
            hashes ^= hashes >> np.uint64(32)
            hashes *= HASH_MULTIPLIER
        yield hashes


def _count_pairs(sizes: Integers) -> int:
    return int(sizes @ (sizes - 1)) // 2


def _has_more_near_misses(columns: Sequence[Array]) -> bool:
    """Whether more pairs of rows differ in exactly one discrete column than in none.

    That holds for chance repeats even if columns are correlated, and not for copied rows.
    """
    column_hashes = list(_iter_hashes(columns))
    hashes = reduce(np.add, column_hashes)
    equal_count = _count_pairs(np.unique_counts(hashes).counts)
    discrete = (own for own in column_hashes if len(np.unique(own)) <= MAX_DISCRETE_LEVELS)
    counts = (_count_pairs(np.unique_counts(hashes - own).counts) for own in discrete)
    return sum(count - equal_count for count in counts) > equal_count


def _repeats_by_chance(sample: Sequence[Array], sizes: Integers) -> bool:
    """Compare the number of equal pairs of rows with its expectation for independent columns.

    The count is then about Poisson. Correlated columns raise it, hence `MIN_EXCESS_OF_COPIES`.
    """
    row_count, pair_count = int(sizes.sum()), _count_pairs(sizes)
    counts = (np.unique_counts(values).counts / len(values) for values in sample)
    log_probability = sum(math.log(frequencies @ frequencies) for frequencies in counts)
    log_expected = math.log(math.comb(row_count, 2)) + log_probability
    log_tail_bound = pair_count * log_expected - math.lgamma(pair_count + 1)
    return (
        len(sizes) < MIN_DISTINCT_ROWS
        or -log_probability < math.log(MIN_POSSIBLE_ROWS_PER_ROW * row_count)
        or math.log(pair_count / MIN_EXCESS_OF_COPIES) < log_expected
        or log_tail_bound > math.log(COPY_SIGNIFICANCE)
    )


def iter_key_columns(table: Table, indices: Integers) -> Iterator[tuple[str, Integers]]:
    """Yield each column of strings or integers, with its codes in the rows at `indices`."""
    for name, column in table.columns.items():
        values = column[indices]
        is_key = values.dtype == object or (
            values.dtype == float and not np.any(np.floor(values) < values)
        )
        if is_key and name not in table.parse_errors:
            yield name, factorize_values(values)


def find_series_column(table: Table, indices: Integers, times: Array) -> str | None:
    """Return the column with the fewest values that tells apart the rows with equal `times`.

    `times` are those of the rows at `indices`. Most of them must repeat, as in a long table.
    """
    rows = np.argsort(times, kind="stable")[:MAX_SAMPLE_ROWS]
    time_codes, level_counts = factorize_values(times[rows]), {}
    if np.mean(np.bincount(time_codes)[time_codes] > 1) < 0.5:
        return None
    for name, codes in iter_key_columns(table, indices[rows]):
        value = table.columns[name][indices[0]]
        if isinstance(value, str) and TIME_OF_DAY_PATTERN.fullmatch(value):
            continue  # it completes the time
        is_key = len(np.unique(time_codes * len(rows) + codes)) == len(rows)
        # With several rows per time, a large table may have one row per series in `rows`.
        if is_key and codes.min() >= 0 and (codes.max() < len(rows) / 2 or not time_codes.any()):
            level_counts[name] = codes.max()
    return min(level_counts, key=level_counts.__getitem__, default=None)

"""Detection of dependent rows that a spec treats as independent, or as one series.

Each detector needs both a significant test and a large effect, because on many rows a harmless
dependence is significant too. Its statistics use at most `MAX_SAMPLE_ROWS` rows.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import fdtrc

from gaexp.exceptions import DiagnosticCollector, Refusal
from gaexp.expressions.nodes import Column
from gaexp.io.dates import parse_integer_dates
from gaexp.preprocessing.columns import FeatureColumn, compute_correlation, compute_ranks
from gaexp.preprocessing.feature_spec import FeatureSpec, find_column_names, find_windowed_columns
from gaexp.preprocessing.feature_table import FeatureTable
from gaexp.preprocessing.groups import (
    MAX_SAMPLE_ROWS,
    compute_intraclass_correlation,
    factorize_values,
    find_series_column,
    iter_key_columns,
    sample_indices,
)
from gaexp.preprocessing.subject_keys import SubjectKey, iter_subject_keys
from gaexp.protocols.sources import DatasetSpec
from gaexp.typing import Array, Floats, Integers

CRITICAL_Z = 3.72  # one-sided, for a false-alarm rate of 1e-4 for each column
MAX_F_TEST_P = 1e-5  # lower than that rate, because the F test is liberal for discrete targets
MIN_CORRELATION = 0.3
MIN_SUBJECTS = 10
MIN_ONE_HOT_SUBJECTS = 20
MAX_NEIGHBOR_ROWS, MIN_NEIGHBOR_ROWS_PER_SUBJECT = 600, 5
MAX_NEIGHBOR_LOSS_RATIO = 0.5
MAX_MEASUREMENT_CORRELATION = 0.5
MIN_STABLE_CORRELATION, MIN_CONSTANT_CORRELATION = 0.8, 0.999
MIN_SERIES_JUMP_RATIO = 3
MIN_REGULAR_SHARE = 0.8
SHUFFLING_DESIGNS = ("resampled", "single_rows")


@dataclass(frozen=True)
class Autocorrelation:
    date_column: str
    coefficient: float
    series_column: str | None
    """The column that tells apart the rows of one date, in a long table."""
    has_duplicate_dates: bool


def check_dependence(spec: DatasetSpec, feature_spec: FeatureSpec, features: FeatureTable) -> None:
    """Raise if the data shows a `group` or a `time` that `spec` neither sets nor rules out."""
    # A source that declares its inputs has no other columns, and a random one no dependence.
    if spec.group or spec.table.inputs or spec.table.sample_key:
        return
    checks_groups = "group" not in spec.declared_none
    if spec.time and checks_groups and (name := find_interleaved_series(features, feature_spec)):
        raise Refusal(
            f"consecutive rows alternate between the series of different values of {name}, so "
            "windows such as lag would read another series",
            f"Add group = {Column(name)} to keep each window within one series. If the rows are "
            "one series, write group = none.",
            at="time",
            code="data-leakage",
        )
    if spec.time or not spec.split or spec.split.tags["design"] not in SHUFFLING_DESIGNS:
        return
    diagnostics = DiagnosticCollector()
    subject = find_subject_key(features, feature_spec) if checks_groups else None
    if "time" not in spec.declared_none and (found := find_autocorrelation(features)):
        diagnostics.add_exception(
            _build_autocorrelation_error(found, checks_groups and not subject)
        )
    if subject:
        formula = subject.format_formula(str(Column(subject.column)))
        diagnostics.add_error(
            f"rows with the same {formula} have similar targets, and a model can recognize them, "
            f"so the split {spec.split.name} would test on subjects that training has seen",
            None,
            f"Add group = {formula} to test on unseen subjects. If the rows are "
            "independent, or predictions are for these same subjects, write group = none.",
            code="data-leakage",
        )
    diagnostics.raise_errors()


def _build_autocorrelation_error(found: Autocorrelation, may_lack_group: bool) -> Refusal:
    settings = f"time = {Column(found.date_column)}"
    if found.series_column:
        settings += f" and group = {Column(found.series_column)}"
    elif found.has_duplicate_dates and may_lack_group:
        settings += " and, because dates repeat, group = none"
    return Refusal(
        f"the target is autocorrelated along {found.date_column} (r = {found.coefficient:.2f}), "
        "so a shuffled split would train on the neighbors of each test row",
        f"Add {settings} to test on the latest rows. If the order of the rows is irrelevant, "
        "write time = none.",
        code="data-leakage",
    )


def _get_distinct_rows(features: FeatureTable) -> Integers:
    """Exact copies already stay in one partition, so only the first of each counts."""
    if features.groups is None:
        return np.arange(len(features))
    return np.unique(features.groups, return_index=True)[1]


def _rank_targets(features: FeatureTable, rows: Integers) -> Floats:
    """Ranks keep the false-alarm rate for heavy-tailed targets."""
    y = features.y[rows]
    return y if features.classes else np.column_stack([compute_ranks(values) for values in y.T])


def find_autocorrelation(features: FeatureTable) -> Autocorrelation | None:
    """Find a date column along which the lag-1 autocorrelation of a target is large."""
    if not features.targets:
        return None
    distinct = _get_distinct_rows(features)
    for name, dates in _iter_date_columns(features):
        rows = distinct[~np.isnat(dates[distinct])]
        if len(rows) < CRITICAL_Z**2:
            continue
        # The shuffle breaks ties, because the file may be sorted by the target.
        rows = np.random.default_rng(0).permutation(rows)
        rows = rows[np.argsort(dates[rows].view(np.int64))]
        series, series_column = np.zeros(len(rows), int), None
        if has_duplicates := bool(np.any(dates[rows[1:]] == dates[rows[:-1]])):
            indices = features.table_indices[rows]
            if series_column := find_series_column(features.table, indices, dates[rows]):
                series = factorize_values(features.table.columns[series_column][indices])
                order = np.argsort(series, kind="stable")
                rows, series = rows[order], series[order]
        if (coefficient := _compute_autocorrelation(features, rows, series)) >= MIN_CORRELATION:
            return Autocorrelation(name, coefficient, series_column, has_duplicates)
    return None


def _iter_date_columns(features: FeatureTable) -> Iterator[tuple[str, Array]]:
    for name, column in features.table.columns.items():
        if column.dtype == float and parse_integer_dates(column[:100]).dtype.kind == "M":
            column = parse_integer_dates(column)
        if column.dtype.kind == "M":
            yield name, column[features.table_indices]


def _compute_autocorrelation(features: FeatureTable, rows: Integers, series: Integers) -> float:
    """Return the coefficient for consecutive `rows` within `series`, or 0 if not significant."""
    starts = np.flatnonzero(series[1:] == series[:-1])
    if not len(starts := starts[sample_indices(len(starts))]):
        return 0.0
    ranks, codes = _rank_targets(features, rows[np.r_[starts, starts + 1]]), series[starts] + 1
    sizes = np.bincount(codes)[codes]
    # Without its mean, a series that merely differs from the others has no autocorrelation.
    earlier, later = (
        np.array([column - np.bincount(codes, column)[codes] / sizes for column in side.T])
        for side in np.split(ranks, 2)
    )
    products, squares = earlier * later, (earlier**2 + later**2) / 2
    if features.classes:
        products, squares = products.sum(axis=0)[None], squares.sum(axis=0)[None]
    # The products' own spread is the standard error, so two adjacent rare values do not suffice.
    is_significant = products.sum(axis=1) > CRITICAL_Z * np.linalg.norm(products, axis=1)
    return float(
        np.max(products[is_significant].sum(1) / squares[is_significant].sum(1), initial=0)
    )


def find_subject_key(features: FeatureTable, spec: FeatureSpec) -> SubjectKey | None:
    """Find a key of subjects that a model can recognize, and that have their own targets."""
    if not features.targets:
        return None
    table, distinct = features.table, _get_distinct_rows(features)
    rows = distinct[sample_indices(len(distinct))]
    y, excluded = _rank_targets(features, rows), find_column_names(spec.targets, table)
    candidates = []
    for key, codes in iter_subject_keys(table, features.table_indices[rows]):
        is_repeated = (codes >= 0) & (np.bincount(codes + 1)[codes + 1] > 1)
        levels, subjects = np.unique(codes[is_repeated], return_inverse=True)
        # A sample holds fewer rows of each subject than the table does.
        is_mostly_repeated = is_repeated.mean() >= 0.5 * len(rows) / len(distinct)
        if key.column in excluded or len(levels) < MIN_SUBJECTS or not is_mostly_repeated:
            continue
        if (correlation := _estimate_subject_effect(y[is_repeated], subjects)) >= MIN_CORRELATION:
            candidates.append(((round(correlation, 2), len(levels)), key, is_repeated, subjects))
    for _, key, mask, subjects in sorted(candidates, key=lambda item: item[0], reverse=True):
        if _is_memorizable(features, key.column, rows[mask], subjects, y[mask]):
            return key
    return None


def _estimate_subject_effect(y: Floats, subjects: Integers) -> float:
    """Return the intraclass correlation of `y`, or 0 if it is not significant.

    The most extreme subject is left out, because two rows of a rare class may meet by chance.
    """
    squares = sum(np.bincount(subjects, column) ** 2 for column in (y - y.mean(axis=0)).T)
    is_included = subjects != np.argmax(squares / np.bincount(subjects))
    levels, codes = np.unique(subjects[is_included], return_inverse=True)
    correlation, f_statistic = compute_intraclass_correlation(y[is_included], codes)
    p_value = fdtrc(len(levels) - 1, len(codes) - len(levels), f_statistic)
    return correlation if p_value < MAX_F_TEST_P else 0.0


def _is_memorizable(
    features: FeatureTable, name: str, rows: Integers, subjects: Integers, y: Floats
) -> bool:
    """Whether a row's nearest neighbor is mostly of its own subject, and then predicts its target
    far better than the nearest row of another subject does.

    A model can ignore the inputs that vary within a subject, so the others are also tried alone.
    """
    # An ordinary category has few levels with many rows each.
    has_many_levels = subjects.max() + 1 >= max(MIN_ONE_HOT_SUBJECTS, math.sqrt(len(rows)))
    sample = _sample_subjects(subjects)
    rows, subjects, y = rows[sample], subjects[sample], y[sample]
    own = [c for c in features.inputs if name in find_column_names(c.formula, features.table)]
    others = [c.take(rows) for c in features.inputs if all(c is not column for column in own)]
    is_one_hot = any(column.is_categorical for column in own)
    # An ordinary category may have a numeric code, or inputs that cluster, such as coordinates.
    min_count, min_correlation = (
        (1, MIN_STABLE_CORRELATION) if has_many_levels else (2, MIN_CONSTANT_CORRELATION)
    )
    stable = [c for c in others if _compute_stability(c, subjects) >= min_correlation]
    tries_stable = min_count <= len(stable) < len(others)
    for columns in (others, stable) if tries_stable else (others,):
        same, other, own_share = _find_neighbors(columns, subjects)
        if own_share < 0.5 and not (is_one_hot and has_many_levels):
            continue
        if own and not is_one_hot:  # similar rows have similar measurements, but unrelated IDs
            ranks = compute_ranks(subjects.astype(float))  # codes are in the order of the values
            if compute_correlation(ranks, ranks[other]) > MAX_MEASUREMENT_CORRELATION:
                return False
        same_loss, other_loss = (np.square(y - y[nearest]).sum() for nearest in (same, other))
        if same_loss < MAX_NEIGHBOR_LOSS_RATIO * other_loss:
            return True
    return False


def _compute_stability(column: FeatureColumn, subjects: Integers) -> float:
    """Return the intraclass correlation of `column`: 1 if it varies only between `subjects`."""
    if not (is_valid := ~column.is_missing).any():
        return 0.0
    values, codes = column.values[is_valid], np.unique(subjects[is_valid], return_inverse=True)[1]
    encoded = values[:, None] == np.unique(values) if column.is_categorical else values[:, None]
    return compute_intraclass_correlation(encoded.astype(float), codes)[0]


def _find_neighbors(
    columns: list[FeatureColumn], subjects: Integers
) -> tuple[Integers, Integers, float]:
    """Return each row's nearest row of the same subject and of another subject, and the share of
    rows for which the first is nearer."""
    distances = _compute_distances(columns, len(subjects))
    # The jitter breaks ties at random, and not in the order of the file.
    distances += 1e-6 * np.random.default_rng(0).random(distances.shape)
    np.fill_diagonal(distances, np.inf)
    is_same = subjects[:, None] == subjects
    same = np.where(is_same, distances, np.inf).argmin(axis=1)
    other = np.where(is_same, np.inf, distances).argmin(axis=1)
    return same, other, float(np.mean(distances.argmin(axis=1) == same))


def _sample_subjects(subjects: Integers) -> Integers:
    """Return at most `MAX_NEIGHBOR_ROWS` indices, with 2 or more for each sampled subject."""
    rng, sizes = np.random.default_rng(0), np.bincount(subjects)
    order = rng.permutation(len(subjects))
    order = order[np.argsort(subjects[order], kind="stable")]
    if len(order) <= MAX_NEIGHBOR_ROWS:
        return order
    max_size = max(MIN_NEIGHBOR_ROWS_PER_SUBJECT, MAX_NEIGHBOR_ROWS // len(sizes))
    chosen = rng.permutation(len(sizes))
    chosen = chosen[np.cumsum(sizes[chosen].clip(max=max_size)) <= MAX_NEIGHBOR_ROWS]
    ranks = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[subjects[order]]
    return order[(ranks < max_size) & np.isin(subjects[order], chosen)]


def _compute_distances(columns: list[FeatureColumn], row_count: int) -> Floats:
    """Return squared distances between standardized rows. A category mismatch counts 2."""
    mismatches, numeric = np.zeros((row_count, row_count), np.uint16), [np.zeros(row_count)]
    for column in columns:
        if column.is_categorical:
            codes = column.values.astype(np.int16)  # several times faster to compare
            mismatches += codes[:, None] != codes
        elif len(valid := column.values[~column.is_missing]) and np.ptp(valid):
            numeric.append(np.nan_to_num((column.values - valid.mean()) / valid.std()))
    x = np.column_stack(numeric)
    norms = np.square(x).sum(axis=1)
    return np.asarray(2.0 * mismatches + norms[:, None] + norms - 2 * x @ x.T)


def find_interleaved_series(features: FeatureTable, spec: FeatureSpec) -> str | None:
    """Find a column that alternates over time, such that a windowed column is far closer to the
    last row with the same value than to the row just before."""
    table, timeline = features.table, features.sorted_rows.timeline
    windowed = find_windowed_columns(spec, table)
    if timeline is None or not windowed:
        return None
    rows, times = timeline.order[:MAX_SAMPLE_ROWS], timeline.times[:MAX_SAMPLE_ROWS]
    quantities = [table.columns[n][rows] for n in windowed if table.columns[n].dtype == float]
    filters = find_column_names(spec.where, table)
    for name, codes in iter_key_columns(table, rows):
        order = np.argsort(codes, kind="stable")
        is_pair = (codes[order[1:]] == codes[order[:-1]]) & (np.diff(order) > 1)
        later, earlier = order[1:][is_pair], order[:-1][is_pair]
        if name in windowed or len(later) <= len(rows) / 3:
            continue
        # A weather type also alternates, but at random, and a season with the calendar.
        is_regular = np.bincount(later - earlier).max() >= MIN_REGULAR_SHARE * len(later)
        is_filter = name in filters and table.columns[name].dtype == object
        has_jumps = (_has_jumps(values, later, earlier) for values in quantities)
        if (is_regular or is_filter) and any(has_jumps) and not _follows_calendar(codes, times):
            return name
    return None


def _has_jumps(values: Floats, later: Integers, earlier: Integers) -> bool:
    """A sign test of whether `later` rows are closer to `earlier` than to their predecessors."""
    with np.errstate(invalid="ignore", over="ignore"):
        changes = np.abs(values[later] - values[np.stack([earlier, later - 1])])
    within, across = changes[:, np.isfinite(changes).all(axis=0)]
    signs = np.sign(across - within)
    is_significant = signs.sum() > CRITICAL_Z * math.sqrt(np.count_nonzero(signs))
    return bool(is_significant and np.median(across) > MIN_SERIES_JUMP_RATIO * np.median(within))


def _follows_calendar(codes: Integers, times: Array) -> bool:
    """Whether `codes` are a function of the month, or of the time within a month or a week."""
    if times.dtype.kind != "M":
        return False
    months, hours = times.astype("M8[M]"), times.astype("M8[h]")
    fields = months.astype(int) % 12, hours.astype(int) % (7 * 24), (hours - months).astype(int)
    for field in fields:
        level_count = len(np.unique(field))
        is_function = len(np.unique(field * (len(codes) + 1) + codes)) == level_count
        if is_function and level_count <= len(codes) / 2:
            return True
    return False

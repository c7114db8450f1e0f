"""Detection of inputs that copy a target: exactly, in other units, or as a code of its class."""

from itertools import product

import numpy as np

from gaexp.exceptions import DiagnosticCollector
from gaexp.expressions.nodes import Call, Column
from gaexp.preprocessing.columns import FeatureColumn, compute_correlation, compute_ranks
from gaexp.preprocessing.groups import factorize_values, sample_indices
from gaexp.typing import Floats, Integers

MIN_ROWS_FOR_COPY_CHECK = 20  # with fewer rows, an input may equal the target by coincidence
MIN_SQUARED_CORRELATION = 0.999
MAX_MISMATCH_SHARE = 0.05
MIN_MINORITY_ROWS = 5
MAX_CODE_LEVELS = 1000
MIN_ROWS_PER_LEVEL = 5


def check_target_copies(
    inputs: list[FeatureColumn], targets: list[FeatureColumn], diagnostics: DiagnosticCollector
) -> None:
    """Report each input that equals a target."""
    for column, target in product(inputs, targets):
        if _is_target_copy(column, target):
            message = f"the input {column.feature.name} is the target {target.feature.name} itself"
            hint = "A model would only copy it. Remove it from the inputs."
            diagnostics.add_error(message, column.span, hint, code="data-leakage")


def _is_target_copy(column: FeatureColumn, target: FeatureColumn) -> bool:
    if column.formula == target.formula:
        return True
    # A target such as category(y) differs from y in its values, but only re-encodes it.
    is_reencoded = target.is_categorical and not target.feature.offset
    arguments = target.formula.arguments if isinstance(target.formula, Call) else ()
    if is_reencoded and arguments == (column.formula,):
        return True
    is_same_type = column.is_categorical == target.is_categorical
    if len(column.values) < MIN_ROWS_FOR_COPY_CHECK or not is_same_type:
        return False
    values = column.get_category_indices(target.strings) if column.is_categorical else column.values
    return values[0] == target.values[0] and np.array_equal(values, target.values)


def check_near_copies(
    inputs: list[FeatureColumn],
    targets: list[FeatureColumn],
    steps: Integers | None,
    diagnostics: DiagnosticCollector,
) -> None:
    """Report each of `inputs`, which a column set selected, that nearly copies a target."""
    for column, target in product(inputs, targets):
        if is_near_copy(column, target, steps) and not _is_target_copy(column, target):
            name = Column(column.feature.name)
            message = f"the input {name} is nearly a copy of the target {target.feature.name}"
            hint = f"Exclude it with inputs = all(except = [{name}]). If it is known at "
            hint += f"prediction time, keep it by listing it: inputs = [all, {name}]."
            diagnostics.add_error(message, column.span, hint, code="data-leakage")


def is_near_copy(column: FeatureColumn, target: FeatureColumn, steps: Integers | None) -> bool:
    """`steps` are the time steps of the rows, if they form time series."""
    rows = sample_indices(len(column.values))
    if len(rows) < MIN_ROWS_FOR_COPY_CHECK:
        return False
    is_discrete = target.is_categorical or not np.any(target.values[rows] % 1 > 0)
    if is_discrete and _is_recoding(_get_codes(column, rows), _get_codes(target, rows)):
        return True
    if column.is_categorical or target.is_categorical:
        return False
    x, y = column.values, target.values
    if not _is_rescaling(x[rows], y[rows]):
        return False
    if steps is None:
        return True
    order = np.argsort(steps)  # any two trends correlate, but their changes do not
    earlier, later = order[rows[1:] - 1], order[rows[1:]]
    return _is_rescaling(x[later] - x[earlier], y[later] - y[earlier])


def _get_codes(column: FeatureColumn, rows: Integers) -> Integers:
    values = column.values[rows]
    return values - 1 if column.is_categorical else factorize_values(values)


def _is_recoding(codes: Integers, target_codes: Integers) -> bool:
    """Whether the levels correspond one to one. A missing value is ignored, or is a level."""
    if max(codes.max(), target_codes.max()) >= min(
        MAX_CODE_LEVELS, len(codes) / MIN_ROWS_PER_LEVEL
    ):
        return False
    counts = np.zeros((codes.max() + 2, target_codes.max() + 2), int)
    np.add.at(counts, (codes + 1, target_codes + 1), 1)
    return any(
        _is_determined(table) and _is_determined(table.T)
        for table in (counts[:, 1:], counts[1:, 1:])
        if table.sum() >= MIN_ROWS_FOR_COPY_CHECK
    )


def _is_determined(counts: Integers) -> bool:
    """Whether the row of a contingency table nearly determines the column, by Goodman and
    Kruskal's lambda."""
    minority_count = counts.sum() - counts.sum(axis=0).max()
    mismatch_count = counts.sum() - counts.max(axis=1).sum()
    is_informative = minority_count >= MIN_MINORITY_ROWS
    return bool(is_informative and mismatch_count <= MAX_MISMATCH_SHARE * minority_count)


def _is_rescaling(x: Floats, y: Floats) -> bool:
    """Whether `x` is nearly a monotonic function of `y`, or equals it in nearly all rows."""
    is_complete = np.isfinite(x) & np.isfinite(y)
    x, y = x[is_complete], y[is_complete]
    if len(y) < MIN_ROWS_FOR_COPY_CHECK:
        return False
    # Columns that are mostly zero would otherwise agree, and so would two with one outlier.
    minority_count = len(y) - np.unique_counts(y).counts.max()
    if minority_count < MIN_MINORITY_ROWS:
        return False
    if np.count_nonzero(x != y) <= MAX_MISMATCH_SHARE * minority_count:
        return True
    rank_correlation = compute_correlation(compute_ranks(x), compute_ranks(y))
    is_linear = (
        abs(rank_correlation) > 0.9 and compute_correlation(x, y) ** 2 > MIN_SQUARED_CORRELATION
    )
    return is_linear or rank_correlation**2 > MIN_SQUARED_CORRELATION

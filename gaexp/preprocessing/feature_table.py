"""The usable rows of a table: sorted, windowed and filtered, but not yet split or scaled."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaexp.exceptions import DiagnosticCollector, Refusal
from gaexp.expressions.nodes import Column, Formula
from gaexp.preprocessing.columns import (
    FeatureColumn,
    check_targets,
    encode_targets,
    find_complete_rows,
)
from gaexp.preprocessing.feature_spec import FeatureSpec, SortedRows, evaluate_features
from gaexp.preprocessing.groups import evaluate_groups, find_copies, merge_groups, renumber_codes
from gaexp.preprocessing.target_copies import check_near_copies, check_target_copies
from gaexp.protocols.data import Feature
from gaexp.protocols.sources import Table
from gaexp.typing import Array, Booleans, Floats, Integers
from gaexp.utils.limits import MAX_CATEGORY_LEVELS, MAX_MAGNITUDE


@dataclass(frozen=True)
class FeatureTable:
    table: Table
    sorted_rows: SortedRows
    sorted_indices: Integers
    """The indices of the usable rows in `sorted_rows`, in chronological order if timed."""
    table_indices: Integers
    """The indices of the same rows in `table`."""
    inputs: list[FeatureColumn]
    targets: tuple[Feature, ...]
    y: Floats
    classes: tuple[str, ...]
    dropped_counts: dict[str, int]
    """The number of dropped rows, by reason."""
    groups: Integers | None = None
    """A code from 0 for each row, if rows belong together by `group` or as exact copies."""
    holds_out_groups: bool = False
    """Whether each group stays in one partition. If not, the groups are split by time."""

    def __len__(self) -> int:
        return len(self.sorted_indices)

    @property
    def is_time_series(self) -> bool:
        return self.sorted_rows.timeline is not None

    @cached_property
    def times(self) -> Array | None:
        timeline = self.sorted_rows.timeline
        return timeline.times[self.sorted_indices] if timeline else None

    @cached_property
    def units(self) -> Integers | None:
        """Codes of the rows that a split must not separate: a group, or the rows of one time."""
        if self.holds_out_groups:
            return self.groups
        if (times := self.times) is None or (is_later := times[1:] != times[:-1]).all():
            return None
        return np.cumsum(np.append(0, is_later))

    def evaluate(self, formula: Formula) -> Array:
        return formula(self.sorted_rows.scope)[self.sorted_indices]


def build_feature_table(
    table: Table, spec: FeatureSpec, imputes_missing: bool, splits_by_group: bool = False
) -> FeatureTable:
    """Evaluate `spec` on `table`. Rows with a missing input are dropped unless imputed.

    If `splits_by_group`, whole groups are held out even if `spec` has a time.
    """
    diagnostics, rows = DiagnosticCollector(), spec.sort_rows(table)
    row_count = rows.scope.row_count
    inputs = evaluate_features(spec.named_inputs, rows.scope, diagnostics)
    targets = evaluate_features(spec.targets, rows.scope, diagnostics)
    with diagnostics.collect_errors():
        is_selected = spec.evaluate_where(rows.scope)
    diagnostics.raise_errors()
    groups = rows.timeline.groups if rows.timeline else None
    if spec.group and groups is None:
        groups = evaluate_groups(table, spec.group)
    masks = {
        "outside where": is_selected,
        "without a group": np.ones(row_count, bool) if groups is None else groups >= 0,
        "without a target": find_complete_rows(targets, row_count),
        "with a missing input": find_complete_rows([] if imputes_missing else inputs, row_count),
    }
    indices, dropped = _filter_rows(table, spec, row_count, masks)
    if is_long_table := rows.timeline and spec.group:
        indices = indices[np.argsort(rows.timeline.times[indices], kind="stable")]
    if is_long_table or len(indices) < row_count:
        inputs = [column.take(indices) for column in inputs]
        targets = [column.take(indices) for column in targets]
    table_indices = rows.order[indices]
    for column in (*inputs, *targets):
        with diagnostics.collect_errors(column.span):
            _validate_limits(column, table, table_indices)
    check_targets(targets, diagnostics)
    # A source that declares its inputs may intend them to equal the targets, as in an autoencoder.
    if not table.inputs:
        check_target_copies(inputs, targets, diagnostics)
    # A sole input, as in a calibration curve, is no oversight, and neither is a sampled variable.
    if len(inputs) > 1 and not (table.inputs or table.sample_key):
        formulas = {*map(Column, spec.selected_columns)}
        selected = [c for c in inputs if isinstance(c.formula, Column) and c.formula in formulas]
        steps = rows.timeline.time_index.steps[indices] if rows.timeline else None
        check_near_copies(selected, targets, steps, diagnostics)
    diagnostics.raise_errors()
    y, classes = encode_targets(targets, len(indices))
    features = tuple(target.feature for target in targets)
    groups = None if groups is None else renumber_codes(groups[indices])
    # Rows with different times are no copies, and the rows of a random source are independent.
    if not (spec.time or spec.has_independent_rows or table.sample_key):
        copies = find_copies([column.values for column in (*inputs, *targets)])
        if copies is not None:
            groups = copies if groups is None else merge_groups(groups, copies)
    holds_out_groups = groups is not None and (splits_by_group or not spec.time)
    arguments = inputs, features, y, classes, dropped, groups, holds_out_groups
    return FeatureTable(table, rows, indices, table_indices, *arguments)


def _filter_rows(
    table: Table, spec: FeatureSpec, row_count: int, masks: dict[str, Booleans]
) -> tuple[Integers, dict[str, int]]:
    """Return the indices of the rows that pass all `masks`, and how many each rejected first."""
    is_usable = np.ones(row_count, bool)
    counts = {f"without a time{' or a group' if spec.group else ''}": len(table) - row_count}
    for reason, mask in masks.items():
        counts[reason] = int(np.count_nonzero(is_usable & ~mask))
        is_usable &= mask
    counts = {reason: count for reason, count in counts.items() if count}
    if not is_usable.any():
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts.items())
        message = f"no row of {table.name} is usable"
        raise Refusal(message, f"Dropped: {reasons}.", code="insufficient-data")
    return np.flatnonzero(is_usable), counts


def _validate_limits(column: FeatureColumn, table: Table, table_indices: Integers) -> None:
    name, values = column.feature.name, column.values
    if column.is_categorical:
        if (count := len(column.categories)) > MAX_CATEGORY_LEVELS:
            message = f"{name} has {count:,} categories, over the limit of {MAX_CATEGORY_LEVELS:,}"
            raise Refusal(message, "Remove it, or group its values.", code="limit-exceeded")
    elif (is_too_large := np.abs(values) > MAX_MAGNITUDE).any():
        row = is_too_large.argmax()
        raise Refusal(
            f"{name} is {values[row]:g} in line {table.line_numbers[table_indices[row]]} of "
            f"{table.name}, beyond the limit of {MAX_MAGNITUDE:g}",
            "Use larger units or a logarithm. If it is a missing-value code, write "
            f"missing = {values[row]} in file(...).",
            code="limit-exceeded",
        )

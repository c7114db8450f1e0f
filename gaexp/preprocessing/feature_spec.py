"""The formulas that turn a table's columns into features: their validation and evaluation."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property

import numpy as np

from gaexp.diagnostics import Diagnostic
from gaexp.exceptions import DiagnosticCollector, Refusal
from gaexp.expressions.nodes import (
    Call,
    Column,
    Constant,
    Formula,
    Operation,
    UnaryOperation,
    Vector,
)
from gaexp.expressions.operators import convert_boolean_strings
from gaexp.expressions.scope import Scope, normalize_name
from gaexp.preprocessing.columns import FeatureColumn, sort_categories
from gaexp.preprocessing.timeline import SamplingInterval, Timeline, build_timeline
from gaexp.protocols.data import Feature
from gaexp.protocols.sources import DatasetSpec, Table
from gaexp.serialization.records import Record, get_children, walk_values
from gaexp.typing import Array, Booleans, Integers
from gaexp.utils.formatting import format_suggestion


@dataclass(frozen=True)
class ReorderedColumns(Mapping[str, Array]):
    """A view of `columns` at `row_indices`. A column is copied only when a formula reads it."""

    columns: Mapping[str, Array]
    row_indices: Integers

    def __getitem__(self, name: str) -> Array:
        return self.columns[name][self.row_indices]

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)


@dataclass(frozen=True)
class SortedRows:
    """A table's rows. If the dataset has a `time`, they are sorted by group, then by time."""

    order: Integers
    scope: Scope
    timeline: Timeline | None


@dataclass(frozen=True)
class FeatureSpec(Record, stored_name="gaexp.Recipe"):
    """The formulas of a dataset. A saved model evaluates them again on new tables."""

    inputs: tuple[Formula, ...]
    targets: tuple[tuple[str, Formula], ...]
    """Pairs of a user-defined name, which may be empty, and a formula."""
    time: Formula | None = None
    where: Formula | None = None
    sampling_interval: SamplingInterval | None = field(
        default=None, metadata={"stored_name": "step"}
    )
    """That of the training table; None until it has been inferred."""
    group: Formula | None = field(default=None, metadata={"omit_default": True})
    has_independent_rows: bool = field(default=False, metadata={"omit_default": True})
    """Whether the spec declares `group = none`."""
    selected_columns: tuple[str, ...] = field(default=(), compare=False)
    """The inputs that a column set such as `all` selected, and that the spec does not list."""

    @property
    def named_inputs(self) -> list[tuple[str, Formula]]:
        return [("", formula) for formula in self.inputs]

    @cached_property
    def is_windowed(self) -> bool:
        """Whether any formula reads a row other than the current one."""
        return any(_get_time_offsets(node) for node in walk_values(self))

    def evaluate_where(self, scope: Scope) -> Booleans:
        """Return a mask of the rows in which `where` is true."""
        if self.where is None:
            return np.ones(scope.row_count, bool)
        values = convert_boolean_strings(self.where(scope))
        is_numeric = values.dtype == float and values.ndim == 1
        if not (is_numeric and np.isin(values[~np.isnan(values)], (0, 1)).all()):
            hint = "Write a comparison, as in Q > 60."
            raise Refusal("where needs a condition", hint, at=self.where.span, code="invalid-type")
        return np.asarray(values == 1)

    def sort_rows(self, table: Table) -> SortedRows:
        if self.time is None:
            return SortedRows(np.arange(len(table)), Scope(table.columns, len(table)), None)
        interval, is_independent = self.sampling_interval, self.has_independent_rows
        timeline = build_timeline(
            table, self.time, self.is_windowed, interval, self.group, is_independent
        )
        columns = ReorderedColumns(table.columns, timeline.order)
        scope = Scope(columns, len(timeline.order), time_index=timeline.time_index)
        return SortedRows(timeline.order, scope, timeline)


def build_feature_spec(spec: DatasetSpec, notes: list[str]) -> FeatureSpec:
    """Expand the column sets of `spec`. They append the columns that they omit to `notes`."""
    if isinstance(spec.targets, Mapping):
        targets = tuple(spec.targets.items())
    else:
        targets = tuple(("", formula) for formula in spec.targets)
    scope = Scope(spec.table.columns, 0)
    roles = {
        "the group": spec.group,
        "the target": targets,
        "the time": spec.time,
        "the split's marker": spec.split,
    }
    column_roles = {
        scope.resolve_name(column.name): role
        for role, formulas in roles.items()
        for column, offset in _iter_column_references(formulas)
        if offset <= 0
    }
    inputs: list[Formula] = []
    listed = {scope.resolve_name(item.name) for item in spec.inputs if isinstance(item, Column)}
    selected: list[str] = []
    for item in spec.inputs:
        if isinstance(item, Formula):
            inputs.append(item)
        else:
            names = item(
                table=spec.table,
                taken=column_roles,
                notes=notes,
                is_timed=spec.time is not None,
                target_columns=find_column_names(targets, spec.table),
            )
            selected += (names := [name for name in names if name not in listed])
            inputs += [Column(name, span=item.get_span()) for name in names]
    if not inputs:
        hint = "List some: inputs = [a, b]"
        raise Refusal("the dataset has no inputs", hint, at="inputs", code="missing-setting")
    diagnostics = DiagnosticCollector()
    check_columns(inputs, scope, diagnostics, spec.table.parse_errors)
    _check_target_leakage(inputs, [formula for _, formula in targets], scope, diagnostics)
    diagnostics.raise_errors()
    return FeatureSpec(
        tuple(inputs),
        targets,
        spec.time,
        spec.where,
        group=spec.group,
        has_independent_rows="group" in spec.declared_none,
        selected_columns=tuple(selected),
    )


def find_column_names(formulas: object, table: Table) -> list[str]:
    """Return the columns of `table` that any formula nested in `formulas` reads."""
    scope = Scope(table.columns, 0)
    names = (scope.resolve_name(column.name) for column, _ in _iter_column_references(formulas))
    return [name for name in dict.fromkeys(names) if name is not None]


def find_windowed_columns(spec: FeatureSpec, table: Table) -> list[str]:
    """Return the columns that a time function such as lag reads."""
    return find_column_names([node for node in walk_values(spec) if _get_time_offsets(node)], table)


def _get_time_offsets(node: object) -> list[int]:
    """Return the latest time step that each output of a time function reads of its argument."""
    if isinstance(node, Call) and (get_offsets := node.function.tags["offsets"]):
        return list(get_offsets(**node.function.keyword_arguments))
    return []


def _iter_column_references(node: object, offset: int = 0) -> Iterator[tuple[Column, int]]:
    """Yield each column nested in `node`, with the latest time step at which it is read."""
    if isinstance(node, Column):
        yield node, offset
        return
    offset += max(_get_time_offsets(node), default=0)
    for child in get_children(node):
        yield from _iter_column_references(child, offset)


def evaluate_features(
    formulas: Iterable[tuple[str, Formula]], scope: Scope, diagnostics: DiagnosticCollector
) -> list[FeatureColumn]:
    """`formulas` are pairs of a user-defined name, which may be empty, and a formula."""
    columns = []
    for name, formula in formulas:
        with diagnostics.collect_errors(formula.span):
            for feature, values in _evaluate_formula(formula, scope, name):
                if values.dtype.kind == "M":
                    hint = "Use it as the dataset's time."
                    raise Refusal(f"{feature.name} is a date", hint, code="invalid-type")
                columns.append(FeatureColumn.from_values(feature, values, formula))
    return columns


def _evaluate_formula(formula: Formula, scope: Scope, name: str) -> list[tuple[Feature, Array]]:
    """Return one feature, with its values, for each output of `formula`."""
    if isinstance(formula, Vector) and not name:
        return [*_evaluate_formula(item, scope, "") for item in formula.items]
    values = formula(scope)
    outputs = [values] if values.ndim == 1 else list(values.T)
    return list(zip(_create_features(formula, scope, name, len(outputs)), outputs, strict=True))


def _create_features(formula: Formula, scope: Scope, name: str, count: int) -> list[Feature]:
    """Return the features of a formula that has `count` outputs."""
    column, call_offsets = _get_column_name(formula, scope), _get_time_offsets(formula)
    names = [name or column or str(formula)]
    if count > 1:
        names = [f"{names[0]}[{index}]" for index in range(count)]
    offsets = _get_output_offsets(formula)
    quantity = str(_strip_time_functions(formula, scope)) if count in (1, len(offsets)) else ""
    if len(offsets) != count:
        offsets = [_get_horizon(formula)] * count
    if isinstance(formula, Call) and len(call_offsets) == count:  # one output for each time step
        operand = formula.arguments[0]
        if format_label := formula.function.tags["label"]:
            column = _get_column_name(operand, scope)
            if count > 1 or not name:
                names = [format_label(name or column or f"({operand})", n) for n in call_offsets]
    pairs = zip(names, offsets, strict=False)
    return [Feature(label, column, offset, label, quantity) for label, offset in pairs]


def _get_output_offsets(formula: Formula) -> list[int]:
    """Return the time step of each output, also inside a function, as in log(lag(Q, 0..2))."""
    if isinstance(formula, Call) and (offsets := _get_time_offsets(formula)):
        return [offset + _get_horizon(formula.arguments[0]) for offset in offsets]
    operand = _find_sole_operand(formula)
    return _get_output_offsets(operand) if operand else [_get_horizon(formula)]


def _find_sole_operand(formula: Formula) -> Formula | None:
    """Return the operand of a call or operator if no other reads a column, as in max(Q, 0)."""
    operands = [
        operand for operand in _get_operands(formula) if any(_iter_column_references(operand))
    ]
    return operands[0] if len(operands) == 1 else None


def _get_operands(formula: Formula) -> tuple[Formula, ...]:
    match formula:
        case Call(arguments=operands) | Operation(operands=operands):
            return operands
        case UnaryOperation():
            return (formula.operand,)
    return ()


def _get_horizon(formula: Formula) -> int:
    return max((offset for _, offset in _iter_column_references(formula)), default=0)


def _get_column_name(formula: Formula, scope: Scope) -> str | None:
    return scope.resolve_name(formula.name) if isinstance(formula, Column) else None


def _strip_time_functions(formula: Formula, scope: Scope) -> Formula:
    """Simplify `formula` for a constant series: log(peak_ahead(q, 3)) becomes log(Q)."""
    if operand := _find_sole_operand(formula):
        stripped = _strip_time_functions(operand, scope)
        operands = tuple(stripped if item is operand else item for item in _get_operands(formula))
        match formula:
            case Call() if formula.function.tags["keeps_level"]:
                return stripped
            case Call():
                return replace(formula, arguments=operands)
            case Operation():
                return replace(formula, operands=operands)
            case UnaryOperation():
                return replace(formula, operand=stripped)
    column = _get_column_name(formula, scope)
    return Column(column) if column else formula


def check_formulas(spec: DatasetSpec, diagnostics: DiagnosticCollector) -> None:
    """Report unknown columns, and future values that are read anywhere except in a target."""
    causal = [spec.inputs, spec.time, spec.group, spec.where, spec.split]
    scope = Scope(spec.table.columns, 0)
    check_columns([causal, spec.targets], scope, diagnostics, spec.table.parse_errors)
    if not diagnostics.has_errors:
        check_string_comparisons([causal, spec.targets], scope, diagnostics)
    for node in walk_values(causal):
        if max(_get_time_offsets(node), default=0) > 0:
            message = f"{node} reads future values, which only a target may do"
            hint = "They are unknown at the time of the forecast (data leakage). Use lag."
            diagnostics.add_error(message, node.span, hint, code="data-leakage")


def check_columns(
    formulas: object,
    scope: Scope,
    diagnostics: DiagnosticCollector,
    parse_errors: Mapping[str, Diagnostic] = frozendict(),
) -> None:
    """Report each name in `formulas` that is missing from `scope` or is in `parse_errors`."""
    for node in walk_values(formulas):
        if isinstance(node, Column):
            with diagnostics.collect_errors(node.span):
                if (name := scope.resolve_name(node.name)) and (error := parse_errors.get(name)):
                    raise Refusal(error.message, error.hint, code=error.code)


def check_string_comparisons(
    formulas: object, scope: Scope, diagnostics: DiagnosticCollector
) -> None:
    """Report each string that is compared with a column or variable that never contains it."""
    for node in walk_values(formulas):
        match node:
            case Operation(
                symbols=(("==" | "!=") as symbol,),
                operands=(Column() as column, Constant(value=str(text)))
                | (Constant(value=str(text)), Column() as column),
            ) if (values := scope[column.name]).dtype == object and text not in values:
                categories = sort_categories(values.ravel())
                candidates = map(normalize_name, categories)
                # Excluding an absent value is harmless, unless it is a typo of an existing one.
                if symbol == "==" or get_close_matches(normalize_name(text), candidates, 1, 0.85):
                    message = f'{column} is never "{text}"'
                    hint = format_suggestion(text, categories, "Its values are")
                    diagnostics.add_error(message, node.span, hint, code="invalid-value")


def _check_target_leakage(
    inputs: list[Formula], targets: list[Formula], scope: Scope, diagnostics: DiagnosticCollector
) -> None:
    """Report each input that reads a target column in the current row, as a window can."""
    target_names = {_get_column_name(target, scope) for target in targets}
    for formula in inputs:
        references = _iter_column_references(formula)
        names = {scope.resolve_name(column.name) for column, offset in references if offset == 0}
        for name in filter(None, names & target_names):
            relation = "is" if isinstance(formula, Column) else "contains"
            message = f"the input {formula} {relation} the target {name} itself"
            hint = "A model would only copy it. Remove it, or to forecast, make the target "
            hint += f"ahead({Column(name)}, 1)."
            diagnostics.add_error(message, formula.span, hint, code="data-leakage")

"""The settings of `dataset NAME {...}`, and the selection of input columns."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Annotated, Literal

import numpy as np

import gaexp
from gaexp import Array, DatasetSpec, Formula, Refusal, Splitter, Table, TableSource
from gaexp_data import splits
from gaexp_data.category_codes import validate_category_codes
from gaexp_data.identifiers import describe_identifier, has_identifier_name


@gaexp.component("dataset", default=True, omit_defaults=("group",))
def dataset(
    read: Callable[[TableSource], Table],
    explicit_settings: Collection[str] = (),
    *,
    source: Annotated[TableSource, "The file or generator of the rows"],
    time: Annotated[
        Formula | None,
        "The time index; sorts the rows for lag and ahead. none declares that order is irrelevant",
    ] = None,
    inputs: Annotated[
        list[gaexp.ColumnSelector | Formula], "The features that a model may use"
    ] = gaexp.gax("all"),
    target: Annotated[
        list[Formula] | dict[str, Formula] | None, "What to predict; text means classification"
    ] = None,
    where: Annotated[Formula | None, "A filter: keeps the rows in which it is true"] = None,
    split: Annotated[
        Splitter, "The train, validation and test split, unless the source defines one"
    ] = gaexp.gax("none", when={"time": "in_order", "target": "random"}),
    missing: Annotated[
        Literal["fill", "drop"],
        "For missing inputs: impute the training median or mode (fill), or drop the row",
    ] = gaexp.gax("fill", when={"time": "drop"}),
    scale: Annotated[gaexp.Scaler, "The input scaler, fitted on the training rows"] = gaexp.gax(
        "standardize"
    ),
    reduce: Annotated[
        gaexp.DimensionReducer | None, "Dimensionality reduction, applied after scaling"
    ] = None,
    outcomes: Annotated[
        dict[str, Formula] | None, "Named formulas of the targets, whose probabilities to predict"
    ] = None,
    group: Annotated[
        Formula | None,
        "Rows with one value stay in one partition, or with time form one series. none declares "
        "that rows are independent",
    ] = None,
) -> DatasetSpec:
    """A table, and how to derive inputs and targets from it."""
    table = read(source)
    validate_category_codes(_find_category_columns([inputs, target], group), table, source, read)
    # A setting without a span is a default, which the source's split or scaling overrides.
    uses_source_split = table.fold is not None and split.get_span() is None
    if table.targets and split.get_span() is None and time is None:
        split = Splitter.of(splits.random)
    scaling = [] if table.is_scaled and scale.get_span() is None else [scale]
    unset = [name for name, value in {"group": group, "time": time}.items() if value is None]
    return DatasetSpec(
        source=source,
        table=table,
        inputs=inputs,
        targets=target or [gaexp.Column(name) for name in table.targets],
        split=None if uses_source_split else split,
        scaling=[*scaling, reduce] if reduce else scaling,
        imputes_missing=missing == "fill",
        time=time,
        where=where,
        derived_outputs=outcomes or {},
        group=group,
        declared_none=[name for name in unset if name in explicit_settings],
    )


def _find_category_columns(formulas: object, group: Formula | None) -> list[gaexp.Column]:
    """Return the columns that are `group` itself, or the argument of `category` in `formulas`."""
    operands = [group]
    for node in gaexp.walk_values(formulas):
        if isinstance(node, gaexp.Call) and node.function.name == "category":
            operands += node.arguments
    return [operand for operand in operands if isinstance(operand, gaexp.Column)]


@gaexp.component("column set")
def all_(
    table: Table,
    taken: Mapping[str, str],
    notes: list[str],
    is_timed: bool = False,
    target_columns: Collection[str] = (),
    *,
    except_: Annotated[Sequence[str], "The columns to exclude"] = (),
) -> list[str]:
    """Every column except the target, the time, the group, dates and identifiers."""
    excluded = {gaexp.match_name(name, table.columns): name for name in except_}
    if None in excluded:
        hint = gaexp.format_suggestion(excluded[None], table.columns, "The columns are")
        message = f'unknown column "{excluded[None]}"'
        raise Refusal(message, hint, at="except", code="unknown-column")
    names = [name for name in table.inputs or table.columns if name not in excluded]
    reasons = {name: taken.get(name) for name in names}
    for name in reasons.keys() - taken.keys() - {*target_columns}:
        reasons[name] = _find_exclusion_reason(table, name, is_timed)
    free = [name for name in names if name not in taken]
    if len(free) == 1 and _is_abscissa(table, free[0]):
        reasons[free[0]] = None
    notes += [f"{name} is not an input: it is {text}" for name, text in reasons.items() if text]
    return [name for name, reason in reasons.items() if not reason]


def _is_abscissa(table: Table, name: str) -> bool:
    """Whether the only candidate input may be the x of a curve, even if it counts the rows."""
    values = table.columns[name]
    return values.dtype == float and not (has_identifier_name(name) or np.isnan(values).all())


def _find_exclusion_reason(table: Table, name: str, is_timed: bool) -> str | None:
    if table.inputs:  # the source declares its inputs
        return None
    values, column_type = table.columns[name], table.table_format.column_types.get(name)
    is_missing = gaexp.is_missing(values)
    valid = values[~is_missing] if is_missing.any() else values
    if not len(valid):
        return "empty"
    if values.dtype.kind == "M" or column_type == "date":
        return "a date"
    # A numeric column with an unparseable cell stays selected, so that its error is reported.
    has_parse_error = name in table.parse_errors and column_type == "number"
    if has_parse_error or not (reason := describe_identifier(name, valid, is_timed)):
        return None
    blank_count = len(values) - len(valid)
    return (
        f"{reason}, except for {gaexp.format_count(blank_count, 'blank')}"
        if blank_count
        else reason
    )


@gaexp.component("function", takes_text=True)
def category(values: Array) -> Array:
    """Treat numbers as categories: one-hot encoded as an input, class labels as a target."""
    if values.dtype == object:
        return values
    levels, codes = np.unique(values, return_inverse=True)
    labels = [None if np.isnan(level) else str(level).removesuffix(".0") for level in levels]
    return np.array(labels, dtype=object)[codes.ravel()].reshape(values.shape)


@gaexp.component("function", takes_text=True)
def fill_down(values: Array) -> Array:
    """Repeat each value in the blanks below it, as in merged cells: group = fill_down(patient)."""
    if values.ndim != 1:
        raise Refusal("fill_down takes a column", "For example: fill_down(id)", code="invalid-type")
    return gaexp.fill_down(values)


@gaexp.component("function", takes_text=True)
def strip_suffix(values: Array) -> Array:
    """Text up to its last separator, so "P07" for "P07-V2": group = strip_suffix(sample)."""
    if values.ndim != 1 or values.dtype != object:
        hint = "For example: strip_suffix(sample)"
        raise Refusal("strip_suffix takes a column of text", hint, code="invalid-type")
    return gaexp.strip_suffix(values)

"""Parsing a column of numbers, and reporting mixed units, sentinels and ambiguous separators."""

from dataclasses import replace

import numpy as np

from gaexp.diagnostics import Diagnostic
from gaexp.io.cells import (
    format_cell,
    quote_cell,
)
from gaexp.io.durations import HOURS, parse_duration
from gaexp.io.factorized_column import (
    ColumnParseError,
    FactorizedColumn,
    ParsedColumn,
    TableContext,
)
from gaexp.io.numbers import (
    count_decimal_separators,
    find_unit,
    parse_number,
    select_decimal_separator,
)
from gaexp.io.sentinels import find_sentinel, format_code
from gaexp.typing import Floats, Integers
from gaexp.utils.formatting import format_count


def parse_number_column(column: FactorizedColumn, indices: Integers) -> ParsedColumn:
    """Parse the `uniques` at `indices` as numbers."""
    numbers = np.full(len(column.uniques), np.nan)
    numbers[list(column.typed_numbers)] = list(column.typed_numbers.values())
    string_indices = np.setdiff1d(indices, list(column.typed_numbers), assume_unique=True)
    strings = column.uniques[string_indices]
    expects_hours = column.has_durations or column.options.get_trained_unit(column.name) == HOURS
    separator = _resolve_decimal_separator(column, string_indices)
    numbers[string_indices] = [parse_number(cell, separator) for cell in strings]
    if expects_hours:
        unparsed = string_indices[np.isnan(numbers[string_indices])]
        numbers[unparsed] = [parse_duration(cell) for cell in column.uniques[unparsed]]
    column.validate_parsed(indices, numbers, "number", column.text_hint)
    parsed = replace_na_numbers(column.name, numbers[column.codes], column.context)
    has_value = np.zeros(len(numbers), bool)
    has_value[column.codes[~np.isnan(parsed.values)]] = True
    unit = HOURS if expects_hours else _resolve_unit(column, np.flatnonzero(has_value), numbers)
    thousands = "," if separator == "." else "."
    has_thousands = any(thousands in cell for cell in strings[has_value[string_indices]])
    return replace(parsed, has_thousands_separator=has_thousands, unit=unit)


def _resolve_unit(column: FactorizedColumn, indices: Integers, numbers: Floats) -> str:
    """Return the percent or currency sign of the `uniques` at `indices`, if they agree on one."""
    if not find_unit("".join(column.uniques[indices])):
        return ""
    units = {index: find_unit(column.uniques[index]) for index in indices}
    first, unit = next((index, unit) for index, unit in units.items() if unit)
    for index, other_unit in units.items():
        # A missing currency sign changes no value, and neither does a missing percent sign on 0.
        if other_unit != unit and (other_unit or (unit == "%" and numbers[index])):
            raise ColumnParseError(
                "number",
                f"{column.describe_cell(index)} in column {column.name}, but line "
                f"{column.find_line_number(first)} has {quote_cell(column.uniques[first])}",
                "Write a percent sign in every cell or in none: 80% is 0.8."
                if "%" in (unit, other_unit)
                else "Convert the amounts to one currency.",
                code="ambiguous-value",
            )
    return unit


def _resolve_decimal_separator(column: FactorizedColumn, indices: Integers) -> str:
    options, context, uniques = column.options, column.context, column.uniques
    if options.decimal and not options.like:
        return options.decimal
    counts = count_decimal_separators(uniques[indices])
    column_separator = select_decimal_separator(counts)
    if column_separator and counts[column_separator] > counts[".,"]:
        return column_separator
    if (separator := context.decimal_separator or column_separator) or not counts[".,"]:
        return separator or "."
    trained = options.like.decimal if options.like else ""
    had_thousands = options.has_thousands_separator(column.name)
    if trained and had_thousands and context.delimiter != ",":
        return trained
    # The training table's separator resolves a cell that contains it, but does not show that the
    # other character is a thousands separator.
    ambiguous = (i for i in indices if count_decimal_separators([uniques[i]])[".,"])
    index = next((i for i in ambiguous if not trained or trained not in uniques[i]), None)
    if index is None or (trained == "." and had_thousands):
        return trained
    # Only locales whose delimiter is the semicolon use the point as a thousands separator.
    if "." in uniques[index] and context.delimiter != ";":
        return "."
    alternatives = " or ".join(f"{parse_number(uniques[index], s):.10g}" for s in ".,")
    raise ColumnParseError(
        "number",
        f"{column.describe_cell(index)} in column {column.name}, which could be {alternatives}",
        column.format_setting_hint('decimal = "." or decimal = ","')
        or "Remove the thousands separator, or add a decimal digit: 1234 or 1.2340.",
        code="ambiguous-value",
    )


def replace_na_numbers(name: str, values: Floats, context: TableContext) -> ParsedColumn:
    """Replace the numeric `na_values` with NaN, and report an undeclared sentinel.

    At prediction time, `InputSchema` detects sentinels, since it has the training range.
    """
    options = context.options
    if na_values := options.na_values or ():
        parsed = [parse_number(format_cell(value).replace(",", "."), ".") for value in na_values]
        numbers = np.array([number for number in parsed if number is not None])
        with np.errstate(over="ignore", invalid="ignore"):  # a source of float32 has rounded -999.9
            rounded = numbers[(numbers % 1 != 0) | (np.abs(numbers) > 1e15)].astype(np.float32)
        values = np.where(np.isin(values, [*numbers, *rounded.tolist()]), np.nan, values)
    is_checked = context.has_source and not options.like
    if not is_checked or (na_number := find_sentinel(values, options.valid_numbers)) is None:
        return ParsedColumn(values, "number")
    code, rows = format_code(na_number), np.flatnonzero(values == na_number)
    declared = [quote_cell(v) if isinstance(v, str) else format_code(float(v)) for v in na_values]
    missing, real = (
        f"[{', '.join([*others, code])}]" if others else code
        for others in (declared, [format_code(float(v)) for v in options.valid_numbers])
    )
    others = f" (and {format_count(len(rows) - 1, 'more row')})" * (len(rows) > 1)
    error = Diagnostic(
        f"{context.describe_row(context.line_numbers[rows[0]])} has {code} in column {name}"
        f"{others}, which looks like a missing-value code",
        hint=f"If it is one, add missing = {missing} to file(...); if not, real = {real}.",
        code="ambiguous-value",
    )
    return ParsedColumn(values, "number", parse_error=error)

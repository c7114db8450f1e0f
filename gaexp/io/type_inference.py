"""Inferring whether a column contains numbers, dates or text, and parsing it.

A column that is ambiguous or has unparseable cells gets a parse error, which is reported only if
a spec uses the column.
"""

import re
import sys
from decimal import Decimal

import numpy as np

from gaexp.expressions.scope import normalize_name
from gaexp.io.cells import (
    NUMERIC_NA_PATTERN,
    quote_cell,
)
from gaexp.io.date_column import parse_date_column
from gaexp.io.durations import HOURS, convert_to_hours
from gaexp.io.factorized_column import (
    BOOLEANS,
    ColumnParseError,
    FactorizedColumn,
    ParsedColumn,
    TableContext,
    is_majority,
)
from gaexp.io.number_column import parse_number_column, replace_na_numbers
from gaexp.io.numbers import (
    can_parse_number,
    has_affixed_numbers,
)
from gaexp.typing import Array, Integers
from gaexp.utils import limits

SAMPLE_SIZE = 200
MAX_AFFIXED_CATEGORIES = 12  # a few values like "<30" or "36 months" are categories, not numbers
CATEGORY_LIKE_NA_VALUES = ("NA", "null", "NULL")
MIN_CATEGORY_SHARE, MIN_CATEGORY_COUNT = 0.1, 3
_UPPERCASE_CODE = re.compile("[A-Z]{1,5}")


def parse_column(
    name: str, cells: Array, required_type: str, date_order: str, context: TableContext
) -> ParsedColumn:
    """Parse `cells`. `required_type` and `date_order` are as in `TableFormat`, or "" to infer."""
    kind = cells.dtype.kind
    if kind == "M" and required_type in ("", "date"):
        return ParsedColumn(cells, "date")
    if kind == "m":
        if required_type in ("", "number"):
            return ParsedColumn(convert_to_hours(cells), "number", unit=HOURS)
        cells = cells.astype("m8[us]").astype(object)
    if kind == "f" and required_type in ("", "number") and not context.options.date_format:
        return replace_na_numbers(name, cells, context)
    column = FactorizedColumn(name, cells, context)
    try:
        return _parse_uniques(column, required_type, date_order)
    except ColumnParseError as error:
        strings = column.to_strings(column.all_na_values)
        return ParsedColumn(strings, error.column_type, parse_error=error.diagnostic)


def _parse_uniques(column: FactorizedColumn, required_type: str, date_order: str) -> ParsedColumn:
    if required_type == "verbatim":
        return ParsedColumn(column.to_strings(column.user_na_values), required_type)
    is_boolean = column.match(BOOLEANS.keys())
    column.uniques[is_boolean] = [BOOLEANS[cell] for cell in column.uniques[is_boolean]]
    if required_type != "text":
        indices = np.flatnonzero(~column.match(column.all_na_values))
        sample_with_na = column.uniques[indices[:: len(indices) // SAMPLE_SIZE + 1]]
        sample = [cell for cell in sample_with_na if not NUMERIC_NA_PATTERN.fullmatch(cell)]
        if required_type != "number" and (
            dates := parse_date_column(column, indices, sample, date_order, bool(required_type))
        ):
            return dates
        if required_type or column.has_durations or _is_numeric(column, sample, sample_with_na):
            if not required_type and _has_long_codes(column, indices):
                return ParsedColumn(column.to_strings(column.all_na_values), "text")
            return parse_number_column(column, indices)
        if cell := _find_ambiguous_na(column, indices):
            if not column.context.has_source:  # a DataFrame has None for a missing value
                return _parse_uniques(column, "verbatim", "")
            raise ColumnParseError(
                "text",
                f"{column.describe_cell(int(column.match({cell}).argmax()))} in column "
                f"{column.name}, which could be a category or a missing value",
                f'If it is missing, add missing = "{cell}" to file(...). {column.text_hint}',
                code="ambiguous-value",
            )
        _merge_no_break_spaces(column, indices)
        _validate_category_spellings(column, indices)
    return ParsedColumn(column.to_strings(column.all_na_values), "text")


def _has_long_codes(column: FactorizedColumn, indices: Integers) -> bool:
    """Whether the cells are integers with more digits than a float has, and not all distinct.

    Distinct ones may be timestamps in nanoseconds, and so may those that end in zeros.
    """
    cells = column.uniques[indices]
    if not all(cell.isascii() and cell.isdigit() for cell in cells):
        return False
    long_cells = [cell for cell in cells if len(cell) > sys.float_info.dig]
    if all(cell.endswith("000") or float(cell) == Decimal(cell) for cell in long_cells):
        return False
    return len(set(map(float, cells))) < int(np.isin(column.codes, indices).sum())


def _find_ambiguous_na(column: FactorizedColumn, indices: Integers) -> str | None:
    """Return a missing-value code of a text column that may be a category.

    It may if it is as frequent as one, unless the table also uses it among numbers. And among
    categories such as EU or ZA, NA may mean North America or Namibia.
    """
    categories = column.uniques[indices]
    for cell in CATEGORY_LIKE_NA_VALUES:
        if cell in column.user_na_values or not (mask := column.match({cell})).any():
            continue
        is_among_codes = cell == "NA" and all(map(_UPPERCASE_CODE.fullmatch, categories))
        if is_among_codes and any(len(category) > 1 for category in categories):
            return cell
        min_count = max(MIN_CATEGORY_COUNT, MIN_CATEGORY_SHARE * len(column.codes))
        if mask[column.codes].sum() >= min_count and not column.context.has_numeric_na(cell):
            return cell
    return None


def _merge_no_break_spaces(column: FactorizedColumn, indices: Integers) -> None:
    """Merge categories that differ only in no-break spaces, which the user cannot see."""
    if len(indices) <= limits.MAX_CATEGORY_LEVELS:
        categories = set(column.uniques[indices])
        for index in indices:
            if (cell := column.uniques[index].replace("\u00a0", " ")) in categories:
                column.uniques[index] = cell


def _validate_category_spellings(column: FactorizedColumn, indices: Integers) -> None:
    """Raise if a category has two spellings, which would be encoded as two categories."""
    if len(indices) > limits.MAX_CATEGORY_LEVELS or not column.context.has_source:
        return
    first_indices: dict[str, int] = {}
    for index in indices:
        cell = column.uniques[index]
        first = first_indices.setdefault(normalize_name(cell).rstrip("."), index)
        if column.uniques[first] != cell:
            raise ColumnParseError(
                "text",
                f"{column.describe_cell(index)} in column {column.name}, and line "
                f"{column.find_line_number(first)} has {quote_cell(column.uniques[first])}",
                f"If they are one category, use one spelling. {column.text_hint}",
                code="ambiguous-value",
            )


def _is_numeric(column: FactorizedColumn, sample: list[str], sample_with_na: Array) -> bool:
    if not sample:  # only missing-value codes, but several such as "-" and "*" are categories
        return len(sample_with_na) <= 1
    if len(sample) > MAX_AFFIXED_CATEGORIES and has_affixed_numbers(sample):
        return True
    rows = column.uniques[column.codes[:: len(column.codes) // SAMPLE_SIZE + 1]]
    row_sample = [cell for cell in rows if not NUMERIC_NA_PATTERN.fullmatch(cell)] or sample
    return any(
        is_majority([can_parse_number(cell, separator) for cell in cells])
        for cells in (sample, row_sample)
        for separator in ".,"
    )

"""The cells of a column during type inference, and the result of parsing them."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
lazy import pandas as pd

from gaexp.diagnostics import Diagnostic
from gaexp.expressions.nodes import Column
from gaexp.io.cells import (
    DEFAULT_NA_VALUES,
    NUMERIC_NA_PATTERN,
    format_cell,
    is_number,
    is_number_or_date,
    quote_cell,
)
from gaexp.io.durations import HOUR
from gaexp.io.numbers import find_accounting_magnitude
from gaexp.io.options import ReadOptions
from gaexp.typing import Array, Booleans, Integers
from gaexp.utils.factorize import factorize

BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
"""Spreadsheets, pandas and R each write booleans in a different letter case."""


@dataclass(frozen=True)
class ParsedColumn:
    values: Array
    type: str
    """As in `TableFormat.column_types`."""
    date_order: str = ""
    parse_error: Diagnostic | None = None
    has_thousands_separator: bool = False
    unit: str = ""
    """As in `TableFormat.units`."""


@dataclass(frozen=True)
class TableContext:
    """The properties of a table that apply to all its columns."""

    name: str
    line_numbers: Integers
    options: ReadOptions
    decimal_separator: str
    """The separator that the cells of the table require, or ""."""
    delimiter: str
    is_file: bool
    has_source: bool
    """Whether a spec can give settings for the table. If not, plausibility checks are skipped."""
    has_numeric_na: Callable[[str], bool]
    """Whether a cell occurs among numbers or dates, which shows that it means "missing"."""

    def describe_row(self, line_number: int) -> str:
        return f"{'line' if self.is_file else 'row'} {line_number} of {self.name}"


class ColumnParseError(Exception):
    """A column is ambiguous or has unparseable cells. `column_type` is its most likely type."""

    def __init__(self, column_type: str, message: str, hint: str, *, code: str) -> None:
        super().__init__(message)
        self.column_type, self.diagnostic = column_type, Diagnostic(message, hint=hint, code=code)


def _factorize(cells: Array) -> tuple[Integers, list[Any]]:
    """Return the index of each cell among the distinct ones, or -1 if it is missing, and those."""
    if not isinstance(cells, np.ndarray) or cells.dtype != object:
        indices, uniques = pd.factorize(cells)
        return indices, uniques.tolist()
    codes, distinct = factorize(cells)  # text files need no pandas
    return codes - 1, distinct[1:]


class FactorizedColumn:
    """A column as its `uniques`, each parsed once, and the index of each row in them (`codes`)."""

    def __init__(self, name: str, cells: Array, context: TableContext) -> None:
        self.name, self.context, self.options = name, context, context.options
        codes, uniques = _factorize(cells)
        strings: Iterable[str] = uniques
        self.typed_numbers: dict[int, float] = {}
        """The cells that are numbers, by index. The decimal separator does not apply to them."""
        self.has_durations = False
        if set(map(type, uniques)) != {str}:
            for index, cell in enumerate(uniques):
                if isinstance(cell, timedelta):
                    self.typed_numbers[index], self.has_durations = cell / HOUR, True
                elif isinstance(cell, float | Decimal):
                    self.typed_numbers[index] = float(cell)
            strings = map(format_cell, uniques)
        normalized = map(partial(unicodedata.normalize, "NFC"), map(str.strip, strings))
        self.uniques = np.array([*normalized, ""], dtype=object)  # the code -1 selects the ""
        self.codes: Integers = codes
        self.user_na_values = {"", *(format_cell(v).strip() for v in self.options.na_values or ())}
        self.all_na_values = DEFAULT_NA_VALUES | self.user_na_values
        is_special = map((self.all_na_values | {*BOOLEANS}).__contains__, self.uniques)
        self._special_indices = np.flatnonzero(np.fromiter(is_special, bool, len(self.uniques)))
        self._accepts_settings = context.has_source and not self.options.like

    def match(self, strings: Set[str]) -> Booleans:
        """Mask the `uniques` that are in `strings`, a subset of `all_na_values` and `BOOLEANS`."""
        mask, indices = np.zeros(len(self.uniques), bool), self._special_indices
        mask[indices] = [cell in strings for cell in self.uniques[indices]]
        return mask

    def to_strings(self, na_values: Set[str]) -> Array:
        return np.where(self.match(na_values), np.array(None), self.uniques)[self.codes]

    def find_line_number(self, index: int) -> int:
        return int(self.context.line_numbers[np.argmax(self.codes == index)])

    def describe_cell(self, index: int) -> str:
        row = self.context.describe_row(self.find_line_number(index))
        return f"{row} has {quote_cell(self.uniques[index])}"

    def format_setting_hint(self, setting: str) -> str:
        return f"Specify the format: add {setting} to file(...)." if self._accepts_settings else ""

    @property
    def text_hint(self) -> str:
        if self._accepts_settings:
            return f"To read the column as text, add text = [{Column(self.name)}] to file(...)."
        return "" if self.options.like else 'To read the column as text, use astype("category").'

    def validate_parsed(
        self, indices: Integers, values: Array, column_type: str, alternative_hint: str
    ) -> None:
        """Raise if any of `values[indices]` is NaN although its cell is no missing-value code."""
        unparsed = indices[np.isnan(values[indices])]
        invalid = [i for i in unparsed if not NUMERIC_NA_PATTERN.fullmatch(self.uniques[i])]
        if not invalid:
            return
        message = f"{self.describe_cell(invalid[0])} among the {column_type}s of column {self.name}"
        if other_count := np.count_nonzero(np.isin(self.codes, invalid)) - 1:
            message += f" (and {other_count:,} more that cannot be parsed)"
        cell, hint = self.uniques[invalid[0]], f"Correct it. {alternative_hint}"
        if column_type == "number" and is_number(cell):
            hint = "Correct it: its decimal separator differs from that of the other numbers."
        elif column_type == "number" and (magnitude := find_accounting_magnitude(cell)):
            hint = f"Correct it: a negative number is written as -{magnitude}. {alternative_hint}"
        elif column_type == "date" and is_number(cell):
            hint = f"Correct it: if a spreadsheet wrote it, format it as a date. {alternative_hint}"
        elif self._accepts_settings and not is_number_or_date(cell):
            setting = f"missing = {quote_cell(cell)}"
            hint = f"Correct it, or add {setting} to file(...). {alternative_hint}"
        raise ColumnParseError(column_type, message, hint.strip(), code="unparseable-value")


def is_majority(mask: Sequence[bool] | Booleans) -> bool:
    return 2 * int(np.count_nonzero(mask)) >= len(mask)

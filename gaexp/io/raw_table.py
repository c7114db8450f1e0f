"""Converting the cells that a reader extracted to a `Table`, with notes on how it was read."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from gaexp.exceptions import Refusal
from gaexp.expressions.operators import is_missing
from gaexp.expressions.scope import match_name, normalize_name
from gaexp.io.cells import (
    DEFAULT_NA_VALUES,
    format_cell,
    is_number_or_date,
    normalize_column_name,
    quote_cell,
)
from gaexp.io.dates import format_time, has_time_of_day
from gaexp.io.durations import HOURS
from gaexp.io.factorized_column import ParsedColumn, TableContext
from gaexp.io.numbers import infer_decimal_separator
from gaexp.io.options import ReadOptions
from gaexp.io.type_inference import parse_column
from gaexp.protocols.sources import Table, TableFormat
from gaexp.typing import Array, Integers
from gaexp.utils.formatting import format_count, format_suggestion
from gaexp.utils.limits import MAX_EXACT_INTEGER

SEPARATOR_SAMPLE_ROWS = 1000
MAX_LISTED_RANGES, MAX_LISTED_CATEGORIES, MAX_LISTED_COLUMNS = 10, 4, 200
NON_ROW_REASONS = ("empty", "above the header", "above the data")
DATE_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


@dataclass(frozen=True)
class RawTable:
    """The header and the data rows of a file or DataFrame, before type inference."""

    name: str
    header: Sequence[str]
    columns: Sequence[Array]
    """Floats or datetime64[ms] if the reader has parsed a column, otherwise objects."""
    line_numbers: Integers
    read_raw_cells: Callable[[], Sequence[Array]]
    """Returns the columns without any parsing."""
    format_notes: Sequence[str] = ()
    """Phrases that describe the delimiter, the sheet and the header."""
    skipped_lines: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The numbers of the lines that are not data rows, by reason."""
    delimiter: str = ""
    decimal_separator: str = ""
    """The separator with which the reader parsed `columns`."""
    categorical_indices: Sequence[int] = ()
    """The columns that the format declares as categorical."""
    is_file: bool = True
    has_source: bool = True

    def drop_rows(self, indices: Sequence[int], reason: str) -> RawTable:
        """Move the rows at `indices` to `skipped_lines`."""
        if not len(indices):
            return self
        remaining = np.delete(np.arange(len(self.line_numbers)), indices)
        skipped = [*self.line_numbers[list(indices)].tolist(), *self.skipped_lines.get(reason, ())]
        return replace(
            self,
            columns=[column[remaining] for column in self.columns],
            line_numbers=self.line_numbers[remaining],
            read_raw_cells=lambda: [cells[remaining] for cells in self.read_raw_cells()],
            skipped_lines={**self.skipped_lines, reason: sorted(skipped)},
        )


def build_table(raw: RawTable, options: ReadOptions) -> Table:
    """Parse the columns of `raw`. Those with neither a name nor a value are dropped."""
    names = make_column_names(raw.header)
    separator = raw.decimal_separator or infer_decimal_separator(map(_sample_strings, raw.columns))
    context = TableContext(
        raw.name,
        raw.line_numbers,
        options,
        separator,
        raw.delimiter,
        raw.is_file,
        raw.has_source,
        cache(partial(_has_numeric_na, raw)),
    )
    required_types = get_required_types(names, options)
    for index in raw.categorical_indices:
        required_types[names[index]] = required_types[names[index]] or "verbatim"
    trained_orders = options.like.date_orders if options.like else {}
    date_orders = {normalize_name(name): order for name, order in trained_orders.items()}
    parsed: dict[str, ParsedColumn] = {}
    unused = find_unused_columns(raw.header, options)
    for name, header_cell, cells in zip(names, raw.header, raw.columns, strict=True):
        if name in unused:
            continue
        date_order = date_orders.get(normalize_name(name), "")
        if required_types[name] != "number" and _exceeds_float_precision(cells):
            cells = _read_integer_cells(raw, names.index(name))
        column = parse_column(name, cells, required_types[name], date_order, context)
        if normalize_column_name(header_cell) or not is_missing(column.values).all():
            parsed[name] = column
    raw_cells = None
    if options.like and raw.is_file:
        pairs = zip(names, raw.read_raw_cells(), strict=True)
        raw_cells = {name: cells for name, cells in pairs if name in parsed or name in unused}
    format_notes = [*raw.format_notes, *["decimal commas"] * (separator == ",")]
    return Table(
        raw.name,
        {name: column.values for name, column in parsed.items()},
        raw.line_numbers,
        notes=[
            *([f"read with {', '.join(format_notes)}"] if format_notes else []),
            *_describe_skipped(raw.skipped_lines, len(names) - len(parsed) - len(unused)),
            *([] if options.like else _describe_columns(parsed)),
        ],
        parse_errors={name: c.parse_error for name, c in parsed.items() if c.parse_error},
        table_format=TableFormat(
            raw.delimiter,
            separator or options.decimal or "",
            options.na_values,
            {name: column.type for name, column in parsed.items()},
            {name: column.date_order for name, column in parsed.items() if column.date_order},
            options.date_format or "",
            options.valid_numbers,
            tuple(name for name, column in parsed.items() if column.has_thousands_separator),
            options.century_start,
            {name: column.unit for name, column in parsed.items() if column.unit},
            tuple(name for name, column in parsed.items() if has_time_of_day(column.values)),
        ),
        raw_cells=raw_cells,
        skipped_rows={
            reason: numbers
            for reason, numbers in raw.skipped_lines.items()
            if len(numbers) and reason not in NON_ROW_REASONS
        },
    )


def _exceeds_float_precision(cells: Array) -> bool:
    if cells.dtype != float:
        return False
    largest = np.fmax.reduce(cells, initial=0)
    return bool(largest >= MAX_EXACT_INTEGER and not np.any(np.floor(cells) < cells))


def _read_integer_cells(raw: RawTable, index: int) -> Array:
    """Return a column of large integers with the digits that its floats have lost."""
    cells = np.asarray(raw.read_raw_cells()[index]).astype(object)
    return np.where(np.isnan(raw.columns[index]), np.array(None), cells)


def _has_numeric_na(raw: RawTable, na_value: str) -> bool:
    """Whether `na_value` occurs in a column that starts with a number or a date."""
    for parsed, unparsed in zip(raw.columns, raw.read_raw_cells(), strict=True):
        if parsed.dtype == float:
            is_na = np.isnan(parsed)
            if is_na.any() and na_value in np.asarray(unparsed, object)[is_na].astype(str):
                return True
        elif parsed.dtype.kind == "O":
            cells = (format_cell(cell).strip() for cell in parsed[:SEPARATOR_SAMPLE_ROWS])
            first = next((cell for cell in cells if cell not in DEFAULT_NA_VALUES), "")
            if is_number_or_date(first) and na_value in map(str, parsed):
                return True
    return False


def make_column_names(header: Sequence[str]) -> list[str]:
    """Name unnamed columns by position, and suffix every duplicate, so that none is ambiguous."""
    names = [normalize_column_name(cell) or f"column{n}" for n, cell in enumerate(header, 1)]
    counts, suffixes = Counter(names), Counter[str]()
    for index, name in enumerate(list(names)):
        while counts[name] > 1 and names[index] in counts:
            suffixes[name] += 1
            names[index] = f"{name}_{suffixes[name]}"
    return names


def find_unused_columns(header: Sequence[str], options: ReadOptions) -> set[str]:
    """Return the named columns that a model does not read, and so need no parsing."""
    names = make_column_names(header)
    required = {match_name(n, names) for n in options.like.required_columns} if options.like else ()
    if not required or None in required:  # an error will list all columns
        return set()
    return {n for n, cell in zip(names, header, strict=True) if cell.strip() and n not in required}


def get_required_types(names: Sequence[str], options: ReadOptions) -> dict[str, str]:
    """Map each column to the type that `options.like` or `options.text` requires, or to ""."""
    if options.like:
        exact = options.like.column_types
        normalized = {normalize_name(name): column_type for name, column_type in exact.items()}
        return {name: exact.get(name) or normalized.get(normalize_name(name), "") for name in names}
    types = dict.fromkeys(names, "")
    for name in options.text:
        if (match := match_name(name, names)) is None:
            hint = format_suggestion(name, names, "The columns are")
            raise Refusal(f'unknown column "{name}"', hint, at="text", code="unknown-column")
        types[match] = "verbatim"
    return types


def _sample_strings(cells: Array) -> Iterator[str]:
    head = cells[:SEPARATOR_SAMPLE_ROWS] if cells.dtype.kind == "O" else ()
    return (cell.strip() for cell in head if isinstance(cell, str))


def format_line_numbers(numbers: Sequence[int]) -> str:
    """Format as "line 2" or "4 lines (1-3, 9)"."""
    if len(numbers) == 1:
        return f"line {numbers[0]}"
    gaps = np.flatnonzero(np.diff(numbers) != 1)[:MAX_LISTED_RANGES]
    runs = np.split(np.asarray(numbers), gaps + 1)
    ranges = [f"{r[0]}-{r[-1]}" if len(r) > 1 else str(r[0]) for r in runs[:MAX_LISTED_RANGES]]
    return f"{len(numbers):,} lines ({', '.join(ranges)}{', ...' * (len(runs) > len(ranges))})"


def _describe_skipped(skipped: Mapping[str, Sequence[int]], empty_column_count: int) -> list[str]:
    reasons = sorted((numbers[0], reason) for reason, numbers in skipped.items() if len(numbers))
    notes = [f"skipped {format_line_numbers(skipped[reason])}: {reason}" for _, reason in reasons]
    if empty_column_count:
        notes.append(f"skipped {format_count(empty_column_count, 'empty column')} without a name")
    return notes


def _describe_columns(columns: Mapping[str, ParsedColumn]) -> list[str]:
    names = list(columns)[:MAX_LISTED_COLUMNS]
    width = min(30, max(map(len, names), default=0))
    notes = [f"  {name:{width}}  {_describe_column(columns[name])}" for name in names]
    if len(columns) > len(names):
        notes.append(f"  and {len(columns) - len(names):,} more")
    return [f"{format_count(len(columns), 'column')}:", *notes]


def _describe_column(column: ParsedColumn) -> str:
    if column.parse_error:
        return f"cannot be used: {column.parse_error.message}"
    values = column.values[~is_missing(column.values)]
    if not len(values):
        return "empty"
    if values.dtype == object:
        categories = list(dict.fromkeys(values))
        examples = ", ".join(map(quote_cell, categories[:MAX_LISTED_CATEGORIES]))
        ellipsis = ", ..." if len(categories) > MAX_LISTED_CATEGORIES else ""
        summary = f"text, {format_count(len(categories), 'value')}: {examples}{ellipsis}"
    else:
        order = f" ({DATE_ORDER_NAMES[column.date_order]})" if column.date_order else ""
        low, high = format_time(values.min()), format_time(values.max())
        summary = (
            f"{HOURS if column.unit == HOURS else f'{column.type}s'}{order} from {low} to {high}"
        )
    missing_count = len(column.values) - len(values)
    return f"{summary}; {missing_count:,} missing" if missing_count else summary

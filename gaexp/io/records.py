"""Splitting the lines of delimited text into records, and the records into columns.

Polars parses the cells. It accepts only RFC 4180 quoting, so the few records with any other use of
quotes are first split by the csv module and quoted again.
"""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
lazy from _csv import Reader

import numpy as np

from gaexp.io.line_buffer import LineBuffer
from gaexp.typing import Array, Integers
from gaexp.utils.threads import map_in_threads
lazy from gaexp.io.engine import pl

WHITESPACE = " "
NO_DELIMITER = "\x1f"  # for a table with one column
MAX_CELL_LENGTH = 2**31 - 1
CARDINALITY_SAMPLE_SIZE = 1000


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    has_quoting: bool = True

    def create_reader(self, lines: Iterable[str], strict: bool = False) -> Reader:
        """Return a reader of `lines`, which have no line terminators."""
        csv.field_size_limit(MAX_CELL_LENGTH)  # process-wide, and 128 kB by default
        return csv.reader(
            (f"{line}\n" for line in lines),
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.has_quoting else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )

    def split_record(self, lines: Sequence[str]) -> list[str]:
        return [cell.strip() for cell in next(self.create_reader(self.normalize_lines(lines)))]

    def normalize_lines(self, lines: Sequence[str]) -> Sequence[str]:
        """If the delimiter is whitespace, strip `lines` and replace their tabs with spaces."""
        if self.delimiter != WHITESPACE:
            return lines
        return list(map(str.strip, map(str.replace, lines, repeat("\t"), repeat(" "))))


class UnclosedQuoteError(Exception):
    def __init__(self, line_index: int) -> None:
        super().__init__(line_index)
        self.line_index = line_index


@dataclass(frozen=True)
class Records:
    lines: LineBuffer
    """The input lines with RFC 4180 quoting, and single spaces if the delimiter is whitespace."""
    starts: Integers
    """The index of each record's first line."""
    line_counts: Integers
    widths: Integers
    """The number of cells of each record."""

    def get_lines(self, index: int) -> list[str]:
        start = self.starts[index]
        return self.lines.get_range(start, start + self.line_counts[index])


def scan_records(lines: LineBuffer, dialect: Dialect, is_ignored: Array) -> Records:
    """Find the records of `lines`. None starts in a line that the mask `is_ignored` selects."""
    is_start = ~is_ignored
    line_counts = np.ones(len(lines), int)
    has_quotes = dialect.has_quoting and b'"' in lines.content
    if not has_quotes and dialect.delimiter != WHITESPACE:
        widths = lines.count_per_line(dialect.delimiter) + 1
    else:
        strings = dialect.normalize_lines(list(lines))
        series, widths, irregular = _scan_regular_lines(
            pl.Series(strings, dtype=pl.String), dialect
        )
        replacements: dict[int, str] = {}
        for start in irregular.tolist():
            if is_start[start]:
                cells = _split_irregular_record(strings, start, dialect)
                quoted = (f'"{cell.replace('"', '""')}"' if cell else "" for cell in cells)
                record = dialect.delimiter.join(quoted).split("\n")
                replacements |= enumerate(record, start)
                widths[start], line_counts[start] = len(cells), len(record)
                is_start[start + 1 : start + len(record)] = False
        if replacements or dialect.delimiter == WHITESPACE:
            series = series.scatter(list(replacements), list(replacements.values()))
            lines = LineBuffer("\n".join([*series.to_list(), ""]))
    starts = np.flatnonzero(is_start)
    return Records(lines, starts, line_counts[starts], widths[starts])


def _scan_regular_lines(lines: pl.Series, dialect: Dialect) -> tuple[pl.Series, Integers, Integers]:
    """Return the normalized lines, their widths, and the indices of those that need the csv module.

    The others are whole records in which quotes only enclose cells.
    """
    delimiter, irregular = rf"\x{ord(dialect.delimiter):02x}", np.empty(0, int)
    unquoted = lines
    if dialect.delimiter == WHITESPACE:
        has_quote = lines.str.contains('"', literal=True) & dialect.has_quoting
        unquoted = lines = lines.zip_with(has_quote, lines.str.replace_all("  +", " "))
    if dialect.has_quoting:
        cell = (
            f'(?:"(?:[^"]|"")*"|[^"{delimiter}]{"+" if dialect.delimiter == WHITESPACE else "*"})'
        )
        is_regular = lines.str.contains(f"^(?:{cell}(?:{delimiter}{cell})*)?$")
        irregular = np.flatnonzero(~is_regular.to_numpy())
        if lines.str.contains(f'(?:^|{delimiter})"(?:[^"]|"")*{delimiter}').any():
            unquoted = lines.str.replace_all('"[^"]*"', "")
    counts = unquoted.str.count_matches(dialect.delimiter, literal=True)
    return lines, counts.to_numpy().astype(int) + 1, irregular


def _split_irregular_record(lines: Sequence[str], start: int, dialect: Dialect) -> list[str]:
    # With an empty line appended, an unclosed quote always spans several lines.
    reader = dialect.create_reader(chain(map(lines.__getitem__, range(start, len(lines))), [""]))
    cells = next(reader)
    if reader.line_num > 1:  # non-strict parsing would merge rows silently
        try:
            next(dialect.create_reader(lines[start : start + reader.line_num], strict=True))
        except csv.Error:
            raise UnclosedQuoteError(start) from None
    return cells


def split_columns(records: Records, mask: Array, dialect: Dialect, width: int) -> list[pl.Series]:
    """Return `width` columns of strings for the records in `mask`. An absent cell is null."""
    edges = np.zeros(len(records.lines) + 1, np.int8)
    edges[records.starts[mask]] += 1
    edges[(records.starts + records.line_counts)[mask]] -= 1
    is_selected = edges[:-1].cumsum(dtype=np.int8).view(bool)
    # Polars takes the width, a byte-order mark and a compression signature from the first line.
    first_line = dialect.delimiter.join("é" * width)
    frame = pl.read_csv(
        records.lines.join_selected(first_line, is_selected),
        has_header=False,
        separator=dialect.delimiter,
        quote_char='"' if dialect.has_quoting else None,
        schema={str(index): pl.String for index in range(width)},
        truncate_ragged_lines=True,
    )
    return frame.slice(1).get_columns()


def parse_plain_numbers(
    columns: Sequence[pl.Series], decimal_separator: str, na_values: Sequence[str]
) -> list[Array | None]:
    """Return floats for each column that has only `na_values` and plain numbers, otherwise None.

    If `decimal_separator` is "", only numbers without a fraction count as plain.
    """

    def parse_cells(cells: pl.Series) -> pl.Series:
        if decimal_separator != ".":
            cells = cells.str.replace(".", "?", literal=True)
        if decimal_separator == ",":
            cells = cells.str.replace(",", ".", literal=True)
        return cells.cast(pl.Float64, strict=False)

    def parse_column(cells: pl.Series) -> Array | None:
        numbers = parse_cells(cells)
        if numbers.null_count() > cells.null_count():
            failed = cells.filter(numbers.is_null()).str.strip_chars()
            if len(failed := failed.filter(~failed.is_in(na_values))):
                if parse_cells(failed).has_nulls():
                    return None
                numbers = parse_cells(cells.str.strip_chars())  # they were only padded
        return numbers.to_numpy(writable=True)

    return map_in_threads(parse_column, columns, sum(map(len, columns)))


def convert_strings(cells: pl.Series) -> Array:
    """Return an object array. In a column of categories, equal cells share one string."""
    cells = cells.fill_null("")
    if len(cells) < CARDINALITY_SAMPLE_SIZE or (
        2 * cells.head(CARDINALITY_SAMPLE_SIZE).n_unique() > CARDINALITY_SAMPLE_SIZE
    ):
        return cells.to_numpy(writable=True)
    categories = cells.unique()
    codes = cells.cast(pl.Enum(categories)).to_physical().to_numpy()
    return categories.to_numpy().take(codes)

"""Detecting the header and the first data row in the first lines of a file or sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise, takewhile
from statistics import median_low

import numpy as np

from gaexp.exceptions import Refusal
from gaexp.expressions.scope import normalize_name
from gaexp.io.cells import NUMERIC_NA_PATTERN, is_number_or_date, is_text, normalize_column_name
from gaexp.io.durations import parse_duration
from gaexp.io.options import ReadOptions
from gaexp.io.raw_table import get_required_types, make_column_names
from gaexp.typing import Booleans, Integers
from gaexp.utils.formatting import format_count

SAMPLE_LINE_COUNT = 500
TYPICAL_ROW_COUNT = 30
MAX_METADATA_LINES = 50  # of a block that has numbers of its own
EXCLUDED, FOOTNOTE = "in exclude_rows", "a footnote"
LINE_NUMBER_HINT = "Line numbers start at 1 and include empty lines."
RDB_FORMAT_CODE = re.compile(r"[0-9]+[sdn]")  # below the header of a USGS RDB file


@dataclass(frozen=True)
class Line:
    number: int
    cells: Sequence[str]
    """Without leading and trailing whitespace."""
    line_break_count: int = 0
    """The number of line breaks inside quoted cells."""

    @cached_property
    def nonempty_count(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def trimmed_width(self) -> int:
        """The number of cells up to the last non-empty one."""
        return max((index + 1 for index, cell in enumerate(self.cells) if cell), default=0)


@dataclass(frozen=True)
class Layout:
    header: Sequence[str]
    header_line: int | None
    """None if the setting `header` lists the column names."""
    unit_lines: Sequence[int]
    """The lines between the header and the data."""
    first_data_line: int
    width: int
    """The number of cells in a typical row."""
    optional_cells_index: int = 0
    """The index of the text columns, such as remarks, that follow the last numbers; or 0."""
    has_surplus_names: bool = False
    """Whether the names beyond `width` have only occasional text, or no cells at all."""

    @cached_property
    def name_count(self) -> int:
        """The number of columns up to the last that has a name."""
        return Line(0, self.header).trimmed_width

    @property
    def padded_header(self) -> list[str]:
        return [*self.header, *[""] * (self.width - len(self.header))]

    @property
    def skipped_lines(self) -> dict[str, Sequence[int]]:
        preamble = range(1, self.header_line or self.first_data_line)
        return {
            f"above the {'header' if self.header_line else 'data'}": preamble,
            "units or other text below the header": self.unit_lines,
        }

    def describe_header(self) -> str:
        line = self.header_line
        return f"the header in line {line}" if line else "the column names of the spec"


class LayoutSniffer:
    """Infers a `Layout` from the first non-empty lines, of which the last are typical data rows."""

    def __init__(self, lines: Sequence[Line], table_name: str, options: ReadOptions) -> None:
        self.table_name, self.options, self.lines_with_comments = table_name, options, lines
        self.lines = [line for line in lines if not is_comment(line.cells[0])]
        if not self.lines:
            message, hint = f"{table_name} contains no table", "It is empty or has only comments."
            raise Refusal(message, hint, at="path", code="invalid-layout")
        start = options.first_row or (options.header if isinstance(options.header, int) else 0)
        self.body = [line for line in self.lines if line.number >= start]
        """The lines without those that the settings place above the table."""
        if not self.body and options.first_row:
            message = f"{table_name} has no rows from line {start} on"
            raise Refusal(message, LINE_NUMBER_HINT, at="first_row", code="invalid-layout")
        self.body = self.body or self.lines
        tail = self.body[len(self.body) // 2 :][-TYPICAL_ROW_COUNT:]
        width_counts = Counter(len(line.cells) for line in tail)
        widths = [width for width in width_counts if width > 1] or [1]  # one cell is a footnote
        self.width = max(widths, key=lambda width: (width_counts[width], width))
        self.typical_rows = [line for line in tail if len(line.cells) == self.width]
        self.columns = list(zip(*(line.cells for line in self.typical_rows), strict=True))
        self.numeric_indices = [i for i, cells in enumerate(self.columns) if _is_numeric(cells)]
        """The columns of numbers or dates."""
        self.median_nonempty_count = median_low(line.nonempty_count for line in self.typical_rows)

    def infer_layout(self) -> Layout:
        header = self._find_header_by_names() or self._find_header_by_number()
        if not header and (names := self.options.column_names):
            return self._create_layout(names, None, (), self._find_headerless_start(names))
        header = header or self._infer_header()
        following = [line for line in self.lines if line.number > header.number]
        if first_row := self.options.first_row:
            if first_row <= header.number + header.line_break_count:
                message = f"first_row = {first_row} is not below the header of {self.table_name}"
                raise Refusal(message, LINE_NUMBER_HINT, at="first_row", code="invalid-layout")
            units = [line for line in following if line.number < first_row]
        else:
            units = list(takewhile(lambda line: self._is_unit_line(line, header), following[:-1]))
            last = [header, *units][-1]
            first_row = last.number + last.line_break_count + 1
        return self._create_layout(
            header.cells, header.number, [u.number for u in units], first_row
        )

    def matches_columns(self, cells: Sequence[str]) -> bool:
        """Whether `cells` have the width of a row, and no text in a column of numbers."""
        if not self.width <= len(cells) <= self._max_width:
            return False
        return self._has_numbers(Line(0, cells)) if self.numeric_indices else self.width > 1

    def _create_layout(
        self, header: Sequence[str], header_line: int | None, units: Sequence[int], first_row: int
    ) -> Layout:
        index = max(self.numeric_indices, default=-1) + 1
        rows = [line for line in self.lines if line.number >= first_row and any(line.cells[index:])]
        rows = list(islice(filter(self._has_numbers, rows), TYPICAL_ROW_COUNT))
        last_cells = [*row.cells[index:] for row in rows]
        is_optional = any(map(is_text, last_cells)) and not _is_numeric(last_cells)
        has_surplus_names = not _is_numeric([*row.cells[self.width :] for row in rows])
        return Layout(
            header,
            header_line,
            units,
            first_row,
            self.width,
            index * is_optional,
            has_surplus_names,
        )

    def _find_header_by_names(self) -> Line | None:
        """Find the line with the names of the training table, or of the setting `header`."""
        like = self.options.like
        known = set(map(normalize_name, like.column_types if like else self.options.column_names))
        if not known:
            return None
        end = self.options.first_row or self.lines[-1].number + 1
        lines = [line for line in self.lines if line.number < end]
        lines[MAX_METADATA_LINES:] = filter(_lacks_numbers, lines[MAX_METADATA_LINES:])
        best = max(lines, key=lambda line: len(known & _normalize_names(line)), default=Line(0, ()))
        names = _normalize_names(best)
        match_count = len(known & names)
        is_header = match_count == len(names) or (like and 2 * match_count > best.nonempty_count)
        return best if match_count and is_header else None

    def _find_header_by_number(self) -> Line | None:
        if not isinstance(number := self.options.header, int):
            return None
        for line in self.lines_with_comments:
            if line.number == number:
                return _strip_comment_prefix(line)
        message = f"line {number} of {self.table_name} contains no column names"
        raise Refusal(message, LINE_NUMBER_HINT, at="header", code="invalid-layout")

    def _infer_header(self) -> Line:
        """Select the line above the data that has the most distinct text cells."""
        start = self._find_last_table_start()
        rows = (line for line in self.lines if line.number >= start and self._is_data_row(line))
        first_row = self.body[0] if self.options.first_row else next(rows, None)
        if first_row and not self.options.first_row and _is_year_header(first_row):
            return first_row
        end = first_row.number if first_row else self.lines[-1].number + 1
        preamble = [line for line in self.lines_with_comments if start <= line.number < end]
        non_comments = [line for line in preamble if not is_comment(line.cells[0])]
        candidates = list(filter(self._can_be_header, non_comments))
        if not candidates:  # numpy.savetxt, for example, writes the header as a comment
            last_line = map(_strip_comment_prefix, preamble[-1:])
            candidates = list(filter(self._can_be_header, last_line))
        if not candidates:
            raise self._create_no_header_error(first_row or self.lines[0], non_comments)
        if first_row:  # an empty line separates the table from export metadata
            numbers = {line.number for line in preamble}
            block_starts = [line.number for line in candidates if line.number - 1 not in numbers]
            candidates.sort(key=lambda line: line.number < max(block_starts, default=0))
            return max(candidates, key=lambda line: len(set(filter(is_text, line.cells))))
        full = (line for line in candidates if line.nonempty_count >= self.median_nonempty_count)
        return next(full, candidates[0])

    def _find_last_table_start(self) -> int:
        """Return the line number of a header that follows a smaller table, or else 0."""
        end = self.options.first_row or self.lines[len(self.lines) // 2].number + 1
        head = [line for line in self.lines if line.number < end and line.nonempty_count > 1]
        head = head[-MAX_METADATA_LINES:] if self.options.first_row else head[:MAX_METADATA_LINES]
        for previous, line in reversed(list(pairwise(head[1:]))):
            cells = self._get_numeric_cells(line)
            has_gap = line.number > previous.number + previous.line_break_count + 1
            if (
                any(map(is_number_or_date, previous.cells))
                and (previous.trimmed_width != line.trimmed_width or (has_gap and len(cells) > 1))
                and cells
                and all(map(is_text, cells))
                and self._can_be_header(line)
                and len(_normalize_names(line)) == line.nonempty_count >= self.median_nonempty_count
                and all(line.cells != above.cells for above in head if above.number < line.number)
                and not any(
                    cell in column[1:]
                    for cell, column in zip(line.cells, self.columns, strict=False)
                )
            ):
                return line.number
        return 0

    def _is_data_row(self, line: Line) -> bool:
        if line.nonempty_count < self.median_nonempty_count or len(line.cells) < self.width:
            return False
        return self._has_numbers(line)

    def _has_numbers(self, line: Line) -> bool:
        """Whether `line` has numbers or dates, and no text, in the columns of those."""
        cells = self._get_numeric_cells(line)
        return any(map(is_number_or_date, cells)) and not any(map(is_text, cells))

    def _can_be_header(self, line: Line) -> bool:
        return (
            2 * line.nonempty_count >= self.median_nonempty_count + (self.median_nonempty_count > 2)
            and len(line.cells) >= median_low(row.trimmed_width for row in self.typical_rows)
            and line.trimmed_width <= self._max_width + 1
            and (not self.numeric_indices or any(map(is_text, self._get_numeric_cells(line))))
            and _mask_digits(line) not in self._row_patterns
        )

    @cached_property
    def _max_width(self) -> int:
        """The width of the rows that have all optional cells."""
        rows = (line for line in self.body[len(self.body) // 2 :] if len(line.cells) > self.width)
        return max([self.width, *(line.trimmed_width for line in rows if self._has_numbers(line))])

    @cached_property
    def _row_patterns(self) -> set[tuple[str, ...]]:
        """Split at the wrong delimiter, a row has text cells, but so have the rows below it."""
        rows = self.typical_rows[1:]
        return {_mask_digits(row) for row in rows if any(map(is_number_or_date, row.cells))}

    def _is_unit_line(self, line: Line, header: Line) -> bool:
        """Whether `line` annotates the numeric columns, and is no data row with invalid cells."""
        cells = self._get_numeric_cells(line)
        if not 1 < len(line.cells) <= self.width or any(map(_has_numeric_prefix, cells)):
            return False
        if cells and all(map(RDB_FORMAT_CODE.fullmatch, line.cells)):
            return True
        if self.options.like:  # a few new rows do not show which columns have categories
            types = get_required_types(make_column_names(header.cells), self.options).values()
            pairs = zip(line.cells, types, strict=False)
            cells = [cell for cell, type_ in pairs if type_ in ("number", "date") and is_text(cell)]
            cells = [cell for cell in cells if parse_duration(cell) is None]
        na_values = self.options.na_values or ()
        units = {cell for cell in cells if is_text(cell) and cell not in na_values}
        labels = {
            index: cell
            for index, cell in enumerate(line.cells)
            if index not in self.numeric_indices and is_text(cell.strip("#[]()"))
        }
        if labels:  # "Ann,absent,absent" is a data row
            is_repeated = any(cell in self.columns[index][1:] for index, cell in labels.items())
            return len(units) > 1 and not is_repeated
        return bool(units) or set(cells) - {""} == {"-"}

    def _get_numeric_cells(self, line: Line) -> list[str]:
        return [line.cells[index] for index in self.numeric_indices if index < len(line.cells)]

    def _find_headerless_start(self, names: Sequence[str]) -> int:
        """Return the line number of the first data row."""
        widths = [row.trimmed_width for row in filter(self._has_numbers, self.body)]
        max_width = len(names) if self.options.pad_rows else max([self.width, *widths])
        if not max(line.trimmed_width for line in self.typical_rows) <= len(names) <= max_width:
            row = f"line {self.typical_rows[0].number} of {self.table_name}"
            name_count, width = format_count(len(names), "name"), format_count(self.width, "cell")
            hint = "List one name per column, or set delimiter."
            if len(names) > self.width:
                hint += " If rows may omit their last cells, add pad_rows = true."
            message = f"header has {name_count}, but {row} has {width}"
            raise Refusal(message, hint, at="header", code="invalid-layout")
        if self.options.first_row:
            return self.options.first_row
        start = len(list(takewhile(self._is_preamble, self.lines[:-1])))
        # Metadata has numbers too, but few of its lines pass for rows, and they do not end it.
        metadata_count = start
        for index in range(start, min(len(self.lines) - 1, MAX_METADATA_LINES)):
            line = self.lines[index]
            has_key = 0 in self.numeric_indices and is_text(line.cells[0])
            if has_key or self._is_preamble(line):
                metadata_count += 1
                if 3 * metadata_count > 2 * (index + 1) and metadata_count > 1:
                    start = index + 1
        return self.lines[start].number

    def _is_preamble(self, line: Line) -> bool:
        """Whether `line` is a title or a header with other names, and not a data row."""
        cells = self._get_numeric_cells(line)
        if any(map(is_number_or_date, cells)):
            return False
        is_title = line.nonempty_count == 1 < self.width and any(map(is_text, line.cells))
        return is_title or len(line.cells) < self.width or sum(map(is_text, cells)) > 1

    def _create_no_header_error(self, first_row: Line, preamble: Sequence[Line]) -> Refusal:
        message = f"{self.table_name} has no header above the data in line {first_row.number}"
        if preamble and (width := len(preamble[-1].cells)) not in (1, self.width):
            cells = format_count(width, "cell")
            message += f"; line {preamble[-1].number} has {cells} and the rows {self.width}"
        hint = (
            f"List {format_count(self.width, 'column name')} in file(...), as in header = [a, b]. "
            f"If that line is the header, set header = {first_row.number}; if a later one is, "
            "its line number."
        )
        return Refusal(message, hint, at="path", code="invalid-layout")


def mask_excluded_lines(line_numbers: Integers, table_name: str, options: ReadOptions) -> Booleans:
    """Mask the ascending `line_numbers` that are in `options.exclude_rows`."""
    last_line = int(line_numbers[-1]) if len(line_numbers) else 0
    if (number := max(options.exclude_rows, default=0)) > last_line:
        message = f"exclude_rows has {number}, but {table_name} ends at line {last_line}"
        raise Refusal(message, LINE_NUMBER_HINT, at="exclude_rows", code="invalid-layout")
    return np.isin(line_numbers, options.exclude_rows)


def is_comment(first_cell: str) -> bool:
    """A "#" or "#1" may be a cell of the table, so it does not count here."""
    return first_cell.startswith(("# ", "#\t", "##"))


def _strip_comment_prefix(line: Line) -> Line:
    first_cell = line.cells[0].lstrip("# \t") or line.cells[0]
    return replace(line, cells=[first_cell, *line.cells[1:]])


def _is_year_header(line: Line) -> bool:
    """Whether the numbers of `line` are three or more consecutive years, as in wide format."""
    values = list(filter(is_number_or_date, line.cells))
    if len(values) < 3 or not re.fullmatch("(1[89]|20)[0-9]{2}", values[0]):
        return False
    return values == [str(int(values[0]) + offset) for offset in range(len(values))]


def _lacks_numbers(line: Line) -> bool:
    return not any(cell[-1:].isdigit() and not is_text(cell) for cell in line.cells)


def _mask_digits(line: Line) -> tuple[str, ...]:
    return tuple(re.sub("[0-9]+", "0", cell) for cell in line.cells)


def _is_numeric(cells: Sequence[str]) -> bool:
    non_missing = [cell for cell in cells if not NUMERIC_NA_PATTERN.fullmatch(cell)]
    return bool(non_missing) and 2 * sum(map(is_number_or_date, non_missing)) >= len(non_missing)


def _has_numeric_prefix(cell: str) -> bool:
    return is_number_or_date(cell.lstrip("<>~= ").partition(" ")[0]) or is_number_or_date(cell)


def _normalize_names(line: Line) -> set[str]:
    return {normalize_name(normalize_column_name(cell)) for cell in line.cells if cell}

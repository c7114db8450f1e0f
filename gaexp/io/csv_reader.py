"""Reading delimited text: selecting the records that are data rows, and validating them."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import cast

import numpy as np

from gaexp.exceptions import Refusal
from gaexp.io.cells import DEFAULT_NA_VALUES, is_number, is_number_or_date, is_text
from gaexp.io.delimiters import TextFormat, describe_delimiter, detect_format
from gaexp.io.layout import EXCLUDED, FOOTNOTE, Line, mask_excluded_lines
from gaexp.io.line_buffer import LineBuffer
from gaexp.io.numbers import infer_decimal_separator
from gaexp.io.options import ReadOptions
from gaexp.io.raw_table import (
    RawTable,
    find_unused_columns,
    format_line_numbers,
    get_required_types,
    make_column_names,
)
from gaexp.io.records import (
    NO_DELIMITER,
    WHITESPACE,
    Dialect,
    Records,
    UnclosedQuoteError,
    convert_strings,
    parse_plain_numbers,
    scan_records,
    split_columns,
)
from gaexp.typing import Array, Booleans, Integers
from gaexp.utils import limits
from gaexp.utils.formatting import format_count
lazy from gaexp.io.engine import pl

BLANK_CHARACTERS = ' \t"\xa0\x1a'
BYTES_PER_CELL = 32
QUOTE_HINT = (
    "If quotes are ordinary characters in this file, add quoting = false to file(...). "
    'Otherwise quote the whole cell, and double each quote inside it: "5"" pipe".'
)


def read_csv(text: str, name: str, options: ReadOptions) -> RawTable:
    """Extract the header and the data rows of `text`. `name` identifies the file in messages."""
    if (offset := text.find("\0")) >= 0:
        raise Refusal(
            f"line {text.count('\n', 0, offset) + 1} of {name} contains a NUL character, "
            "so the file is corrupt or not a text table",
            'Save it as CSV. For UTF-16 without a byte-order mark, set encoding = "utf-16le".',
            at="path",
            code="invalid-file-format",
        )
    lines = LineBuffer(text)
    return CsvReader(lines, detect_format(lines, name, options), name, options).read_table()


class CsvReader:
    """Classifies the records with array operations, and decodes only the irregular ones."""

    def __init__(
        self, lines: LineBuffer, text_format: TextFormat, name: str, options: ReadOptions
    ) -> None:
        self.name, self.options = name, options
        self.dialect, self.layout = text_format.dialect, text_format.layout
        self.sniffer, self.delimiter = text_format.sniffer, text_format.dialect.delimiter
        self.records = self._scan_records(lines)
        self.line_numbers = self.records.starts + 1
        self.is_multiline = self.records.line_counts > 1
        if options.quoting is None:
            for index in np.flatnonzero(self.is_multiline).tolist():
                self._validate_multiline_record(lines, index)

    def read_table(self) -> RawTable:
        layout, skipped = self.layout, self._mask_skipped_records()
        is_data = ~np.logical_or.reduce(list(skipped.values()))
        line_numbers, widths = self.line_numbers[is_data], self.records.widths[is_data]
        self._validate_widths(np.flatnonzero(is_data))
        header = layout.padded_header
        byte_count = len(line_numbers) * len(header) * BYTES_PER_CELL
        limits.require_memory(byte_count, self.name, "Use fewer rows or columns.", at="path")
        notes = [describe_delimiter(self.delimiter)] * (self.delimiter != NO_DELIMITER)
        notes.append(layout.describe_header())
        if self.is_multiline.any():
            multiline = format_line_numbers(self.line_numbers[self.is_multiline].tolist())
            notes.append(f"line breaks inside quotes in {multiline}")
        skipped_lines = {key: self.line_numbers[mask].tolist() for key, mask in skipped.items()}
        max_width = int(widths.max()) if len(widths) and not self._pads_rows else len(header)
        if max_width < layout.name_count:  # in case another column is the one without cells
            notes.append(f"no cells for {', '.join(header[max_width : layout.name_count])}")
            header = header[:max_width]
        elif not self._pads_rows and len(short := line_numbers[widths < layout.name_count]):
            notes.append(f"no last cell in {format_line_numbers(short.tolist())}")
        strings = split_columns(self.records, is_data, self.dialect, len(header))
        for cells in strings[len(layout.header) :]:  # columns without a header cell must be empty
            if len(rows := (cells.str.strip_chars() != "").arg_true()):
                raise self._create_width_error(line_numbers[rows[0]], layout.width)
        columns, separator = self._parse_columns(header, strings)
        return RawTable(
            self.name,
            header,
            columns,
            line_numbers,
            lambda: [cast(Array, cells.fill_null("")) for cells in strings],
            notes,
            layout.skipped_lines | skipped_lines | {EXCLUDED: sorted({*self.options.exclude_rows})},
            "" if self.delimiter == NO_DELIMITER else self.delimiter,
            separator,
        )

    @property
    def _pads_rows(self) -> bool:
        return self.options.pad_rows or self.delimiter == "\t"  # editors trim trailing tabs

    def _scan_records(self, lines: LineBuffer) -> Records:
        is_ignored = mask_excluded_lines(np.arange(1, len(lines) + 1), self.name, self.options)
        is_ignored[: self.layout.first_data_line - 1] = True
        try:
            return scan_records(lines, self.dialect, is_ignored)
        except UnclosedQuoteError as error:
            message = f"line {error.line_index + 1} of {self.name} has an unclosed quote"
            raise Refusal(message, QUOTE_HINT, at="path", code="invalid-layout") from None

    def _validate_multiline_record(self, lines: LineBuffer, index: int) -> None:
        """Raise if the lines inside a quoted cell are rows, between two unrelated quotes."""
        first = self.line_numbers[index]
        last = first + self.records.line_counts[index] - 1
        literal = Dialect(self.delimiter, has_quoting=False)
        is_row = [
            self.sniffer.matches_columns(literal.split_record([line.replace('"', "")]))
            for line in lines.get_range(first - 1, min(last, first + len(self.sniffer.lines) + 9))
        ]
        if 2 * sum(is_row) > len(is_row):
            raise Refusal(
                f"line {first} of {self.name} opens a quote that line {last} closes, "
                "but each of those lines could be a row",
                f"{QUOTE_HINT} If they are one row, add quoting = true.",
                at="path",
                code="invalid-layout",
            )

    def _mask_skipped_records(self) -> dict[str, Booleans]:
        lines, starts, widths = self.records.lines, self.records.starts, self.records.widths
        blanks = self.delimiter + BLANK_CHARACTERS
        is_empty = lines.match_first_byte(f"{blanks}\n")[starts] & ~self.is_multiline
        is_empty[is_empty] = lines.contains_only(blanks, starts[is_empty])
        is_comment = lines.match_first_byte("#")[starts]
        for index in np.flatnonzero(is_comment & (widths == self.layout.width)).tolist():
            could_be_data = self.options.like and self.sniffer.matches_columns(self._split(index))
            is_comment[index] = lines[starts[index]].startswith(("##", "# ")) and not could_be_data
        is_footnote = np.zeros(len(starts), bool)
        has_footnotes = self.layout.width > 1 and not self.options.pad_rows
        for index in np.flatnonzero(~is_empty & ~is_comment)[::-1] if has_footnotes else ():
            if widths[index] > 1 or is_number_or_date(self._split(index)[0]):
                break
            is_footnote[index] = True  # one text cell below the last row
        return {"empty": is_empty, "comments": is_comment, FOOTNOTE: is_footnote}

    def _split(self, index: int) -> list[str]:
        return self.dialect.split_record(self.records.get_lines(index)) or [""]

    def _validate_widths(self, indices: Integers) -> None:
        """A short row is valid only if it is evident which cells it omits."""
        layout, widths = self.layout, self.records.widths[indices]
        is_invalid = (widths < layout.name_count) & (not self._pads_rows)
        if self.delimiter != WHITESPACE and layout.has_surplus_names:
            is_invalid &= widths != layout.width
        for row in np.flatnonzero(is_invalid & (widths == layout.optional_cells_index)):
            # If an earlier cell were the omitted one, text would follow in the last position.
            last_cell = self.records.lines[self.records.starts[indices[row]]]
            last_cell = last_cell.rpartition(self.delimiter)[2].strip(BLANK_CHARACTERS)
            is_invalid[row] = not last_cell[-1:].isdigit() and is_text(last_cell)
        for row in np.flatnonzero((widths > layout.name_count) & (widths != layout.width)):
            is_invalid[row] = Line(0, self._split(indices[row])).trimmed_width > layout.name_count
        if is_invalid.any():
            row = is_invalid.argmax()
            raise self._create_width_error(self.line_numbers[indices[row]], widths[row])

    def _create_width_error(self, line_number: int, width: int) -> Refusal:
        name_count = self.layout.name_count
        hint = (
            "If rows may omit their last cells, add pad_rows = true to file(...). "
            if width < name_count
            else "Quote the cells that contain the delimiter, or set delimiter in file(...). "
        )
        hint += f"If the line is not data, add exclude_rows = [{line_number}]"
        if line_number < self.layout.first_data_line + len(self.sniffer.lines) // 2:
            hint += "; if the table starts below it, set header or first_row to a line number"
        return Refusal(
            f"line {line_number} of {self.name} has {format_count(int(width), 'cell')} "
            f"for {format_count(name_count, 'column name')}",
            f"{hint}.",
            at="path",
            code="invalid-layout",
        )

    def _parse_columns(
        self, header: Sequence[str], strings: Sequence[pl.Series]
    ) -> tuple[list[Array], str]:
        """Return the columns, as floats where possible, and the decimal separator."""
        options, sniffer = self.options, self.sniffer
        rows = [line.cells for line in sniffer.lines if line.number >= self.layout.first_data_line]
        samples = [
            cells[1:] for cells in zip_longest(self.layout.padded_header, *rows, fillvalue="")
        ]
        separator = (not options.like and options.decimal) or infer_decimal_separator(
            samples[index] for index in sniffer.numeric_indices
        )
        required_types = get_required_types(make_column_names(header), options)
        unused = find_unused_columns(header, options)
        na_values = [
            *DEFAULT_NA_VALUES,
            *(v for v in options.na_values or () if isinstance(v, str)),
        ]
        numeric_indices = [
            index
            for index, (column_name, required_type) in enumerate(required_types.items())
            if required_type in ("", "number")
            and column_name not in unused
            and not options.date_format
            and not options.has_thousands_separator(column_name)
            and _can_be_numeric(samples[index], na_values)
        ]
        # Between semicolons, 1.234 may be 1234 unless the decimal separator is known.
        plain_separator = separator or ("" if self.delimiter == ";" else ".")
        candidates = [strings[index] for index in numeric_indices]
        numbers = parse_plain_numbers(candidates, plain_separator, na_values)
        parsed = dict(zip(numeric_indices, numbers, strict=True))
        placeholder = np.broadcast_to(np.array(None), len(strings[0]))
        parsed |= {i: placeholder for i, name in enumerate(required_types) if name in unused}
        return [
            convert_strings(cells) if (values := parsed.get(index)) is None else values
            for index, cells in enumerate(strings)
        ], separator


def _can_be_numeric(sample: Sequence[str], na_values: Sequence[str]) -> bool:
    """A column that starts with text is not worth the attempt."""
    first_cell = next((cell for cell in sample if cell not in na_values), None)
    return first_cell is None or is_number(first_cell)

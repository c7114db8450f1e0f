"""Detecting the delimiter of a text table from its first lines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gaexp.exceptions import Refusal
from gaexp.io.cells import is_number, is_number_or_date, quote_cell
from gaexp.io.layout import SAMPLE_LINE_COUNT, Layout, LayoutSniffer, Line
from gaexp.io.line_buffer import LineBuffer
from gaexp.io.options import ReadOptions
from gaexp.io.records import NO_DELIMITER, WHITESPACE, Dialect

DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}


@dataclass(frozen=True)
class TextFormat:
    dialect: Dialect
    sniffer: LayoutSniffer
    """Holds the first lines, split with `dialect`."""
    layout: Layout


def detect_format(lines: LineBuffer, name: str, options: ReadOptions) -> TextFormat:
    """Select the delimiter with which the most lines, from the header on, have a valid width."""
    comment_count = int(np.append(lines.match_first_byte("#\n"), False).argmin())
    header_line = options.header if isinstance(options.header, int) else 0
    skip_count = max(comment_count, header_line, options.first_row or 0)
    head = lines.get_range(0, skip_count + SAMPLE_LINE_COUNT)
    text = "\n".join(head[comment_count:])

    def create_sniffer(delimiter: str) -> LayoutSniffer:
        dialect = Dialect(delimiter, options.quoting is not False)
        sample = list(_split_sample(head, dialect, options.exclude_rows))
        return LayoutSniffer(sample, name, options)

    def create_format(delimiter: str, sniffer: LayoutSniffer) -> TextFormat:
        dialect = Dialect(delimiter, options.quoting is not False)
        return TextFormat(dialect, sniffer, sniffer.infer_layout())

    explicit = options.delimiter and options.delimiter.replace("\\t", "\t")
    if explicit and (explicit in text or not options.like):
        return create_format(explicit, create_sniffer(explicit))
    candidates: list[TextFormat] = []
    errors: list[Refusal] = []
    for delimiter in [*(char for char in DELIMITERS if char in text), WHITESPACE]:
        try:
            sniffer = create_sniffer(delimiter)
            if _is_delimiter(delimiter, sniffer) and not _is_decimal_comma(delimiter, sniffer):
                candidates.append(create_format(delimiter, sniffer))
        except Refusal as error:
            errors.append(error)
    if candidates:
        return max(candidates, key=lambda candidate: _score_format(candidate, "\t" in text))
    sniffer = create_sniffer(NO_DELIMITER)
    try:
        if sniffer.numeric_indices or not errors:  # "1,5" may be one number, but "a,5" is two cells
            return create_format(NO_DELIMITER, sniffer)
    except Refusal as error:
        errors.append(error)
    raise errors[0]


def describe_delimiter(delimiter: str) -> str:
    name = {**DELIMITERS, WHITESPACE: "spaces"}.get(delimiter, quote_cell(delimiter))
    return f"{name} as delimiters"


def _is_delimiter(delimiter: str, sniffer: LayoutSniffer) -> bool:
    if delimiter == WHITESPACE:  # any text contains spaces, so they must give a regular table
        cells = [*line.cells for line in sniffer.typical_rows]
        if any(cell[-1:] in DELIMITERS or cell[:1] in DELIMITERS for cell in cells):
            return False
        is_regular = all(len(line.cells) == sniffer.width for line in sniffer.lines)
        if not sniffer.numeric_indices and (not is_regular or set("".join(cells)) & {*DELIMITERS}):
            return False
    tail = sniffer.body[len(sniffer.body) // 2 :]
    return 2 * sum(len(line.cells) > 1 for line in tail) >= len(tail)


def _is_decimal_comma(delimiter: str, sniffer: LayoutSniffer) -> bool:
    """Whether the table is one column of the training table, with commas inside its numbers."""
    if delimiter != "," or not sniffer.options.like or sniffer.infer_layout().name_count > 1:
        return False
    rows = sniffer.typical_rows
    return all(is_number_or_date(",".join(line.cells)) and line.cells[-1] for line in rows)


def _score_format(text_format: TextFormat, has_tabs: bool) -> tuple[float, bool, bool, int]:
    """Prefer valid widths, then one number per cell, then tabs to spaces, then an early header."""
    sniffer, layout = text_format.sniffer, text_format.layout
    is_whitespace = text_format.dialect.delimiter == WHITESPACE
    first_line = layout.header_line or layout.first_data_line
    valid_widths = {layout.width}
    if not is_whitespace or layout.optional_cells_index:
        valid_widths |= {max(layout.width, layout.name_count), layout.optional_cells_index}
    is_valid = [
        len(line.cells) in valid_widths for line in sniffer.lines if line.number >= first_line
    ]
    has_joined_numbers = any(all(map(_is_number_list, cells)) for cells in sniffer.columns)
    consistency = sum(is_valid) / max(len(is_valid), 1)
    return consistency, not has_joined_numbers, not (is_whitespace and has_tabs), -first_line


def _is_number_list(cell: str) -> bool:
    return not is_number(cell) and all(map(is_number, re.split(r"[\s;|]+", cell)))


def _split_sample(head: list[str], dialect: Dialect, excluded: Sequence[int]) -> Iterator[Line]:
    excluded_numbers = set(excluded)
    head = ["" if number in excluded_numbers else line for number, line in enumerate(head, 1)]
    reader, line_number = dialect.create_reader(dialect.normalize_lines(head)), 1
    for record in reader:
        cells = list(map(str.strip, record))
        if dialect.delimiter == WHITESPACE and cells[:1] == ["#"]:
            cells[:2] = [f"# {''.join(cells[1:2])}"]
        if any(cells):
            yield Line(line_number, cells, reader.line_num - line_number)
        line_number = reader.line_num + 1

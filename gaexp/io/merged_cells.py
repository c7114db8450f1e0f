"""The merged cells of a workbook, whose value is stored only in the top left cell."""

import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import IO
lazy from xml.etree import ElementTree

from gaexp.io.cells import is_number_or_date, is_text
from gaexp.io.layout import Line
from gaexp.typing import Array, Booleans

type CellRange = tuple[tuple[int, int], tuple[int, int]]
"""The zero-based (row, column) of the first and of the last cell."""

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def fill_merged_cells(cells: Array, ranges: Sequence[CellRange], is_data: Booleans) -> None:
    """Copy the value of each of `ranges` that starts in a data row to its other cells.

    A range in a row without other cells is a heading or a note, and stays one cell.
    """
    for (top, left), (bottom, right) in ranges:
        if top < len(cells) and left < cells.shape[1] and is_data[top]:
            is_heading = (cells[top] != "").sum() == 1
            stop = left + 1 if is_heading else right + 1
            cells[top : bottom + 1, left:stop][is_data[top : bottom + 1]] = cells[top, left]


def join_header_lines(
    upper: Line, lower: Line, ranges: Sequence[CellRange], numeric_indices: Sequence[int]
) -> Line | None:
    """Return the column names if merged cells in `upper` group the names in `lower`, else None.

    If a name is not unique, each name in its group gets the group's name as a prefix.
    """
    if any(map(is_number_or_date, lower.cells)):
        return None
    groups: dict[int, str] = {}
    spans_both_lines = False
    for (top, left), (bottom, right) in ranges:
        if top + 1 == upper.number and left < len(upper.cells):
            names = lower.cells[left : right + 1]
            if bottom > top:
                spans_both_lines = True
            elif len(set(filter(is_text, names))) == len(names) > 1:
                groups |= dict.fromkeys(range(left, left + len(names)), upper.cells[left])
    is_title = upper.nonempty_count == 1
    is_data = not spans_both_lines and not any(is_text(lower.cells[i]) for i in numeric_indices)
    if not groups or is_title or is_data:
        return None
    names = [
        below if index in groups else above or below
        for index, (above, below) in enumerate(zip(upper.cells, lower.cells, strict=True))
    ]
    counts = Counter(names)
    repeated = {groups[index] for index in groups if counts[names[index]] > 1}
    return Line(
        lower.number,
        [
            f"{groups[i]} {name}" if groups.get(i) in repeated else name
            for i, name in enumerate(names)
        ],
    )


def read_ods_merged_ranges(archive: zipfile.ZipFile, sheet_name: str) -> list[CellRange]:
    """Read the ranges of an ods file, for which calamine has no support."""
    with archive.open("content.xml") as content:
        return list(_iter_ods_ranges(content, sheet_name))


def _iter_ods_ranges(content: IO[bytes], sheet_name: str) -> Iterator[CellRange]:
    is_selected, row = False, 0
    for event, element in ElementTree.iterparse(content, ("start", "end")):
        if (event, element.tag) == ("start", f"{_TABLE}table"):
            is_selected, row = element.get(f"{_TABLE}name") == sheet_name, 0
        elif (event, element.tag) == ("end", f"{_TABLE}table-row"):
            column = 0
            for cell in element if is_selected else ():
                height, width = (
                    _get_count(cell, f"{axis}-spanned") for axis in ("rows", "columns")
                )
                if height * width > 1:
                    yield (row, column), (row + height - 1, column + width - 1)
                column += _get_count(cell, "columns-repeated")
            row += _get_count(element, "rows-repeated")
            element.clear()


def _get_count(element: ElementTree.Element, name: str) -> int:
    return int(element.get(f"{_TABLE}number-{name}", 1))

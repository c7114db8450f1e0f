"""A virtualized table, whose drawing cost is independent of its row count, and its filter input.

Textual's `DataTable` measures every cell, which is too slow for a table of 100,000 rows that is
replaced several times a second.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Input

COLUMN_GAP, MIN_TEXT_WIDTH = 2, 6


@dataclass(frozen=True)
class Column[Row]:
    header: str
    format_cell: Callable[[Row], str | Text]
    width: int
    """The minimum for a numeric column, since a truncated number would mislead."""
    sort_key: Callable[[Row], float | str] | None = None
    """NaN sorts last. None makes the column unsortable."""
    is_text: bool = False
    """Text is left-aligned and shrinks in a narrow table. Numbers are right-aligned."""
    is_optional: bool = False
    """Whether it is omitted when the columns do not fit."""


class SortOrder(NamedTuple):
    header: str
    is_descending: bool = False


@dataclass
class TableMessage(Message):
    table: Widget

    @property
    def control(self) -> Widget:
        return self.table


class Table[Row](ScrollView, can_focus=True):
    COMPONENT_CLASSES = {"table--header", "table--cursor"}  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move_cursor(-1)", "Previous row", show=False),
        Binding("down,j", "move_cursor(1)", "Next row", show=False),
        Binding("pageup", "move_page(-1)", "Previous page", show=False),
        Binding("pagedown", "move_page(1)", "Next page", show=False),
        Binding("home,g", "set_cursor(0)", "First row", show=False),
        Binding("end,G", "set_cursor(-1)", "Last row", show=False),
        Binding("enter", "select_row", "Open the row", show=False),
        Binding("s", "sort_next", "Sort", False, tooltip="Sort by the next column"),
        Binding("S", "reverse_sort", "Reverse", False, tooltip="Reverse the order of the rows"),
    ]

    class CursorMoved(TableMessage):
        """The user moved the cursor to a row."""

    class RowSelected(TableMessage):
        """The user pressed Enter or double-clicked."""

    def __init__(self, get_key: Callable[[Row], Hashable], *, id: str) -> None:  # noqa: A002
        """`get_key` identifies a row, so that the cursor stays on it when the rows change."""
        super().__init__(id=id, classes="panel")
        self._get_key = get_key
        self._columns: Sequence[Column[Row]] = ()
        self._unsorted_rows: Sequence[Row] = ()
        self._row_order: SortOrder | None = None
        self._column_layout: list[tuple[Column[Row], int]] = []
        self._cursor_index = 0
        self.rows: Sequence[Row] = ()
        self.selected_key: Hashable = None
        """The key of the row that the user moved to. While None, the cursor stays at the top."""

    @property
    def current_row(self) -> Row | None:
        return self.rows[self._cursor_index] if self.rows else None

    def set_content(self, columns: Sequence[Column[Row]], rows: Sequence[Row]) -> None:
        self._columns, self._unsorted_rows = columns, rows
        self.rows = self._sort_rows(rows)
        matches = (i for i, row in enumerate(self.rows) if self._get_key(row) == self.selected_key)
        self._cursor_index = 0 if self.selected_key is None else next(matches, 0)
        self.virtual_size = Size(0, len(rows) + 1)
        self.refresh()

    def _sort_rows(self, rows: Sequence[Row]) -> Sequence[Row]:
        sort_keys = {column.header: column.sort_key for column in self._columns}
        if not self._row_order or not (sort_key := sort_keys.get(self._row_order.header)):
            return rows
        valid_rows = [row for row in rows if not _is_nan(sort_key(row))]
        nan_rows = [row for row in rows if _is_nan(sort_key(row))]
        return sorted(valid_rows, key=sort_key, reverse=self._row_order.is_descending) + nan_rows

    def _compute_layout(self) -> list[tuple[Column[Row], int]]:
        """Return the columns that fit, each with its width."""
        layout = [(column, self._measure_column(column)) for column in self._columns]
        total_width = sum(width + COLUMN_GAP for _, width in layout)
        excess = total_width - self.scrollable_content_region.width
        for column, width in layout[::-1]:
            if column.is_optional and excess > 0:
                layout.remove((column, width))
                excess -= width + COLUMN_GAP
        widest = max((c for c, _ in layout if c.is_text), key=lambda c: c.width, default=None)
        return [
            (column, max(MIN_TEXT_WIDTH, width - max(0, excess)) if column is widest else width)
            for column, width in layout
        ]

    def _measure_column(self, column: Column[Row]) -> int:
        if column.is_text:
            return column.width
        top = self.scroll_offset.y
        visible_rows = self.rows[top : top + self.size.height]
        return max([column.width, *(len(column.format_cell(row)) for row in visible_rows)])

    def render_lines(self, crop: Region) -> list[Strip]:
        self._column_layout = self._compute_layout()
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        index, style = y - 1 + self.scroll_offset.y, self.rich_style
        if y and index >= len(self.rows):
            return Strip.blank(self.size.width, style)
        line = Text(" ", end="")
        for column, width in self._column_layout:
            content = column.format_cell(self.rows[index]) if y else self._format_header(column)
            cell = Text.assemble(content)
            if column.is_text and cell.cell_len > width:  # names in a sweep differ at the end
                cell = Text.assemble(cell[: width // 3], "…", cell[width // 3 + 1 - width :])
            cell.align("left" if column.is_text else "right", width)
            line.append(cell).append(" " * COLUMN_GAP)
        if y == 0 or index == self._cursor_index:
            style += self.get_component_rich_style("table--cursor" if y else "table--header")
        strip = Strip(line.render(self.app.console)).adjust_cell_length(self.size.width, Style())
        return strip.apply_style(style)

    def _format_header(self, column: Column[Row]) -> Text:
        order = self._row_order
        arrow = "▲▼"[order.is_descending] if order and order.header == column.header else ""
        return Text(column.header + arrow, Style.from_meta({"header": column.header}))

    def on_click(self, event: events.Click) -> None:
        if header := event.style.meta.get("header"):
            self._set_row_order(SortOrder(header, self._row_order == SortOrder(header)))
        elif (offset := event.get_content_offset(self)) and offset.y:
            index = offset.y - 1 + self.scroll_offset.y
            if index < len(self.rows):
                self.action_set_cursor(index)
                if event.chain > 1:
                    self.action_select_row()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("sort_next", "reverse_sort") or any(c.sort_key for c in self._columns)

    def action_set_cursor(self, index: int) -> None:
        if self.rows:
            index = self._cursor_index = index % len(self.rows)
            self.selected_key = self._get_key(self.rows[index])
            self.scroll_to_region(Region(0, index, 1, 2), animate=False, immediate=True)
            self.refresh()
            self.post_message(self.CursorMoved(self))

    def action_move_cursor(self, step: int) -> None:
        self.action_set_cursor(max(0, min(self._cursor_index + step, len(self.rows) - 1)))

    def action_move_page(self, step: int) -> None:
        self.action_move_cursor(step * (self.size.height - 1))

    def action_select_row(self) -> None:
        if self.rows:
            self.post_message(self.RowSelected(self))

    def action_sort_next(self) -> None:
        """After the last sortable column, restore the original order."""
        cycle = [None, *(c.header for c, _ in self._compute_layout() if c.sort_key), None]
        header = self._row_order and self._row_order.header
        next_header = cycle[cycle.index(header) + 1] if header in cycle else None
        self._set_row_order(SortOrder(next_header) if next_header else None)

    def action_reverse_sort(self) -> None:
        first_header = next(column.header for column in self._columns if column.sort_key)
        header, is_descending = self._row_order or SortOrder(first_header)
        self._set_row_order(SortOrder(header, not is_descending))

    def _set_row_order(self, sort_order: SortOrder | None) -> None:
        self._row_order = sort_order
        self.set_content(self._columns, self._unsorted_rows)
        self.action_set_cursor(0)


def _is_nan(value: float | str) -> bool:
    return isinstance(value, float) and math.isnan(value)


class FilterInput(Input):
    """Search terms for the rows of `table`. It is hidden while it is empty and not being edited."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "clear_filter", "Clear the filter"),
        Binding("enter,down", "apply_filter", "Apply the filter"),
    ]

    def __init__(self, table: Widget) -> None:
        super().__init__(placeholder="Search terms", compact=True)
        self._table = table
        self.display = self.cursor_blink = False

    def match(self, *fields: str) -> bool:
        """Return whether every search term occurs in `fields`, ignoring case."""
        text = " ".join(fields).casefold()
        return all(term in text for term in self.value.casefold().split())

    def open(self) -> None:
        self.display = True
        self.focus()

    def action_apply_filter(self) -> None:
        self._table.focus()
        self.display = bool(self.value)

    def action_clear_filter(self) -> None:
        self.value = ""
        self.action_apply_filter()

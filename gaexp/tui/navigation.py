"""The header with the tabs, and the sidebar with the project's specs."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from rich.console import Group
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Static

from gaexp.tui.widgets.bars import TabBar
from gaexp.tui.widgets.panels import set_title
from gaexp.tui.widgets.table import Column, Table
lazy from gaexp.tui.runs.snapshot import RunSnapshot, format_status_badge

TABS = {
    "editor": ("f2", "Write"),
    "monitor": ("f3", "Watch"),
    "compare": ("f4", "Compare"),
    "catalog": ("f5", "Catalogue"),
}
"""The key and label of each tab, by the id of its pane."""


class Header(Horizontal):
    def __init__(self) -> None:
        super().__init__()
        self.tab_bar = TabBar()
        self.tab_bar.labels = {pane_id: " ".join(tab) for pane_id, tab in TABS.items()}
        self._status = Static(id="spec-status")
        self._status_text = Text()

    def compose(self) -> ComposeResult:
        yield from (Static("gaexp", id="brand"), self.tab_bar, self._status)

    def update_status(self, path: Path, snapshot: RunSnapshot | None) -> None:
        text = Text(f"{path.name}  ", justify="right", no_wrap=True, overflow="ellipsis")
        text.append(format_status_badge(snapshot) if snapshot else "")
        if text != self._status_text:
            self._status_text = text
            self._status.update(Group(text), layout=False)


class SpecRow(NamedTuple):
    path: Path
    name: Text
    status: Text


SIDEBAR_COLUMNS: list[Column[SpecRow]] = [
    Column("spec", lambda row: row.name, width=24, is_text=True),
    Column("state", lambda row: row.status, width=13, is_text=True),
]


class Sidebar(Table[SpecRow]):
    def __init__(self) -> None:
        super().__init__(lambda row: row.path, id="specs")
        set_title(self, "Specs", "^n new")

    def update_specs(
        self,
        paths: Iterable[Path],
        snapshots: Mapping[Path, RunSnapshot],
        unsaved_paths: Collection[Path],
    ) -> None:
        rows = [
            SpecRow(
                path,
                Text.assemble(path.stem, (" •" if path in unsaved_paths else "", "warning")),
                format_status_badge(snapshots[path]) if path in snapshots else Text(),
            )
            for path in sorted(paths, key=lambda path: path.name.casefold())
        ]
        if rows != self.rows or (self.current_row and self.current_row.path != self.selected_key):
            self.set_content(SIDEBAR_COLUMNS, rows)

    def build_options(self) -> dict[str, Text]:
        """Return the rows as options of a `SelectDialog`, keyed by file name."""
        width = max(row.name.cell_len for row in self.rows) + 2
        return {
            path.name: Text.assemble(name, " " * (width - name.cell_len), status)
            for path, name, status in self.rows
        }

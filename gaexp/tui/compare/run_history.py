"""The dialog that lists a spec's runs, each with its diff against the previous run."""

import difflib
from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen

from gaexp.results.formatting import format_timestamp
from gaexp.store.database import RunRecord
from gaexp.store.records import Plan
from gaexp.tui.widgets.panels import TextPanel, set_title
from gaexp.tui.widgets.table import Column, Table

DIFF_STYLES = {"+": "success", "-": "error"}


class RunHistoryDialog(ModalScreen[RunRecord | None]):
    """Returns the selected one of `runs`, which are ordered from newest to oldest."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Close")]

    def __init__(self, runs: Sequence[RunRecord]) -> None:
        super().__init__()
        self._runs = runs
        self._previous_plans = {run.number: previous.plan for run, previous in pairwise(runs)}
        self._table: Table[RunRecord] = Table(lambda run: run.number, id="runs")
        self._diff_panel = TextPanel("Changes", id="changes")

    def compose(self) -> ComposeResult:
        yield Vertical(self._table, self._diff_panel)

    def on_mount(self) -> None:
        columns: list[Column[RunRecord]] = [
            Column("run", lambda run: str(run.number), 4),
            Column("started", lambda run: format_timestamp(run.start_time), 16, is_text=True),
            Column(
                "trials", lambda run: f"{run.plan.repeats * len(_list_arm_keys(run.plan)):,}", 7
            ),
            Column("changed", self._summarize_diff, 200, is_text=True),
        ]
        self._table.set_content(columns, self._runs)
        set_title(self._table, "Runs", "enter shows its results · esc closes")
        self.on_table_cursor_moved()

    def on_table_cursor_moved(self) -> None:
        if run := self._table.current_row:
            self._diff_panel.set_content(*self._format_diff(run))
            set_title(self._diff_panel, f"Changes before run {run.number}")

    def on_table_row_selected(self) -> None:
        self.dismiss(self._table.current_row)

    def _format_diff(self, run: RunRecord) -> list[Text]:
        old, new = self._previous_plans.get(run.number), run.plan
        if old is None:
            return [Text("The first run.", "muted")]
        diff = difflib.unified_diff(_list_spec_lines(old), _list_spec_lines(new), n=1, lineterm="")
        if lines := list(diff)[3:]:  # without the file headers and the first hunk header
            return [
                Text("…", "muted") if line[0] == "@" else Text(line, DIFF_STYLES.get(line[0], ""))
                for line in lines
            ]
        if old.config_hash != new.config_hash:
            return [Text("The same spec, but its data or a file that it uses changed.", "warning")]
        if _list_arm_keys(old) != _list_arm_keys(new):
            return [Text("The same spec and data, but gaexp or a plugin changed.", "warning")]
        return [Text("Nothing changed.", "muted")]

    def _summarize_diff(self, run: RunRecord) -> Text:
        """Return the first added line, or else the first removed line."""
        lines = self._format_diff(run)
        edits = (line for sign in "+-" for line in lines if line.plain.startswith(sign))
        summary = next(edits, lines[0])
        return Text(" ".join(summary.plain.split()), summary.style)


def _list_spec_lines(plan: Plan) -> list[str]:
    return [*plan.spec_text.splitlines(), *(f"--set {override}" for override in plan.overrides)]


def _list_arm_keys(plan: Plan) -> list[str]:
    return [arm.key for task in plan.tasks for arm in task.arms]

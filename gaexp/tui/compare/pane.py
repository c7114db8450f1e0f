"""The Compare tab's pane: a task's conclusions, and its tables of arms and trials."""

import asyncio
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import ClassVar, NamedTuple

from rich.cells import cell_len
from rich.text import Text
from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.widgets import Input

from gaexp.components.registry import Registry
from gaexp.exceptions import SpecError
from gaexp.results import tables
from gaexp.results.formatting import format_integer, format_seconds, format_timestamp
from gaexp.results.leaderboard import ArmSummary, Leaderboard
from gaexp.results.results import Results
from gaexp.results.tables import ResultRow, ResultTable
from gaexp.results.trial_summaries import generate_notes, group_failures
from gaexp.store.database import RunRecord, Store
from gaexp.store.records import Plan, TrialResult
from gaexp.tui.compare.export import export_model, export_report
from gaexp.tui.compare.run_history import RunHistoryDialog
from gaexp.tui.compare.trial_details import TrialPanels
from gaexp.tui.formatting import (
    ROLE_STYLES,
    format_trial_state,
    get_display_state,
    shorten_arm_name,
)
from gaexp.tui.job_runner import LatestJobRunner
from gaexp.tui.project import SpecConfig
from gaexp.tui.runs.snapshot import RunSnapshot
from gaexp.tui.task_pane import TaskPane
from gaexp.tui.widgets.panels import TextPanel, set_title
from gaexp.tui.widgets.table import Column, FilterInput, Table

REQUIRED_COLUMN_COUNT = 3
"""A narrow table omits the columns after these, starting with the last."""
NUMBER_PATTERN = re.compile(r"-?(\d+\.?\d*(e-?\d+)?|inf)")


@dataclass(frozen=True)
class TaskSummary:
    run: RunRecord
    results: Results
    leaderboard: Leaderboard
    conclusions: Sequence[Text]
    tables: Sequence[ResultTable]


def summarize_task(
    run: RunRecord,
    store: Store,
    get_registry: Callable[[], Registry],
    task_index: int,
    cached_results: Results | None,
) -> TaskSummary | SpecError:
    """Call it in a thread: significance tests that are not in `cached_results` read the store."""
    try:
        results = cached_results or Results(run.plan, store, get_registry())
        leaderboard = results.tasks[task_index].leaderboard
        result_tables = [
            tables.build_scores_table(results.tasks[task_index]),
            *tables.build_task_specific_tables(leaderboard),
            tables.build_metrics_table(leaderboard),
        ]
        if results.ranking:
            result_tables.append(tables.build_ranking_table(results.ranking))
        conclusions = list(_format_conclusions(results, leaderboard))
        return TaskSummary(run, results, leaderboard, conclusions, result_tables)
    except SpecError as error:
        return error


def _format_conclusions(results: Results, leaderboard: Leaderboard) -> Iterator[Text]:
    for conclusion in results.conclusions:
        if conclusion.task in (None, leaderboard.task.name):
            yield Text.assemble((conclusion.headline, "bold"), " ", " ".join(conclusion.findings))
            yield from (Text.assemble(("! ", "warning"), caveat) for caveat in conclusion.caveats)
        if conclusion.task == leaderboard.task.name:
            for failure in group_failures(leaderboard):
                yield Text.assemble(("✗ ", "error"), str(failure))
            yield from (Text(note, "muted") for note in generate_notes(leaderboard))


def build_arm_columns(table: ResultTable) -> list[Column[ResultRow]]:
    def build_column(index: int, header: str) -> Column[ResultRow]:
        is_text = index in table.text_columns

        def format_cell(row: ResultRow) -> Text:
            cell = row.cells[index]
            return Text(cell if index else shorten_arm_name(cell), ROLE_STYLES[row.role])

        return Column(
            header,
            format_cell,
            max(cell_len(header) + 1, *(format_cell(row).cell_len for row in table.rows)),
            lambda row: row.cells[index] if is_text else _parse_number(row.cells[index]),
            is_text,
            is_optional=index >= REQUIRED_COLUMN_COUNT and header != "p",
        )

    return [build_column(index, header) for index, header in enumerate(table.column_names)]


def _parse_number(cell: str) -> float:
    """Return the first number in a formatted `cell`, or NaN."""
    match = NUMBER_PATTERN.search(cell.replace(",", ""))
    return float(match[0]) if match else math.nan


class TrialRow(NamedTuple):
    repeat: int
    result: TrialResult


def build_trial_columns(leaderboard: Leaderboard) -> list[Column[TrialRow]]:
    def build_metric_column(metric: str, is_optional: bool = False) -> Column[TrialRow]:
        def get_score(row: TrialRow) -> float:
            return row.result.metrics.get(metric, math.nan)

        def format_cell(row: TrialRow) -> str:
            return leaderboard.format_score(get_score(row))

        width = max(len(metric) + 1, 9)
        return Column(metric, format_cell, width, get_score, is_optional=is_optional)

    columns: list[Column[TrialRow]] = [
        Column("#", lambda row: str(row.repeat), 4, lambda row: row.repeat),
        Column(
            "state",
            lambda row: format_trial_state(row.result),
            13,
            lambda row: get_display_state(row.result),
            is_text=True,
        ),
        build_metric_column(leaderboard.comparison_metric),
    ]
    if (metric := leaderboard.validation_metric) and metric != leaderboard.comparison_metric:
        columns.append(build_metric_column(metric, is_optional=True))
    get_count, get_time = attrgetter("result.evaluations"), attrgetter("result.seconds")
    return [
        *columns,
        Column("evals", lambda row: format_integer(get_count(row)), 9, get_count, is_optional=True),
        Column("seconds", lambda row: format_seconds(get_time(row)), 8, get_time, is_optional=True),
    ]


class ComparePane(TaskPane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("w", "write_report", "Report", tooltip="Write the report of these results"),
        Binding("e", "export_model", "Export", tooltip="Export the model of the selected arm"),
        Binding("h", "show_history", "Runs", tooltip="List earlier runs and their spec changes"),
        Binding("slash", "filter", "Filter", False, tooltip="Filter the arms by name"),
        Binding("m", "next_table", "Next table", False, tooltip="Show the next table of arms"),
        Binding("escape", "focus_arms", "Back", tooltip="Return from the trials to the arms"),
    ]

    def __init__(self, get_registry: Callable[[], Registry]) -> None:
        super().__init__(id="compare")
        self._get_registry = get_registry
        self._spec: SpecConfig | None = None
        self._earlier_run: RunRecord | None = None
        """The displayed run, if it is not the latest."""
        self._summary: TaskSummary | None = None
        self._is_stale = True
        self._table_index = 0
        self._summary_runner = LatestJobRunner(self, self._show_summary)
        self._arms: Table[ResultRow] = Table(lambda row: row.cells[0], id="arms")
        self._trials: Table[TrialRow] = Table(lambda row: row.repeat, id="trials")
        self._filter = FilterInput(self._arms)
        self._conclusions = TextPanel("Verdict", id="conclusions")
        self._panels = TrialPanels(self._conclusions)

    def compose(self) -> ComposeResult:
        tables = Container(self._arms, self._trials, id="tables")
        yield from (self.placeholder, self._filter, tables, self._panels)

    @property
    def run(self) -> RunRecord | None:
        return self._earlier_run or self.snapshot.run

    @property
    def plan(self) -> Plan | None:
        return self.run.plan if self.run else None

    @property
    def _selected_arm(self) -> ArmSummary | None:
        row = self._arms.current_row
        return self._summary.leaderboard.find_row(row.cells[0]) if self._summary and row else None

    def focus_content(self) -> None:
        (self._trials if self.has_class("-trials-focused") else self._arms).focus()

    def show_run(self, spec: SpecConfig, snapshot: RunSnapshot) -> None:
        """While the run is active, the results stay as they were when the tab was opened."""
        previous, self.snapshot = self.snapshot, snapshot
        if spec != self._spec or previous.run is not snapshot.run:
            self._spec, self._earlier_run, self._summary = spec, None, None
            self._arms.selected_key = self._trials.selected_key = None
            self.remove_class("-trials-focused")
            self._panels.select_panel(self._conclusions)
            self._is_stale = True
        if self._is_stale or (snapshot is not previous and not snapshot.is_active):
            self._is_stale = True
            self.update_content()

    def on_hide(self) -> None:
        self._is_stale = True

    def update_content(self) -> None:
        run, store = self.run, self.snapshot.store
        if run is None or store is None:
            self.show_placeholder(self.snapshot.error or "No results yet. Ctrl+R runs this spec.")
            return
        if self._summary is None:
            self.show_placeholder("Comparing…")
        cached_results = self._summary.results if self._summary and not self._is_stale else None
        self._is_stale = False
        self._summary_runner.submit(
            partial(summarize_task, run, store, self._get_registry, self.task_index, cached_results)
        )

    def _show_summary(self, summary: TaskSummary | SpecError) -> None:
        if isinstance(summary, SpecError):
            self.show_placeholder(str(summary))
        elif summary.run is self.run:
            self._summary = summary
            self.show_panels()
            self._update_arms()

    @on(Input.Changed)
    def _update_arms(self) -> None:
        if (summary := self._summary) is None:
            return
        table, run = summary.tables[self._table_index % len(summary.tables)], summary.run
        rows = [row for row in table.rows if self._filter.match(row.cells[0])]
        self._arms.set_content(build_arm_columns(table), rows)
        set_title(self._arms, table.title + self.title_suffix, "s sort · / filter · m next table")
        note = Text(table.note, "muted")
        self._conclusions.set_content(*self._get_warnings(), *summary.conclusions, note)
        title = ": ".join(filter(None, ["Verdict", run.plan.title]))
        set_title(self._conclusions, title, f"run {run.number}, {format_timestamp(run.start_time)}")
        self._update_trials()

    def _get_warnings(self) -> list[Text]:
        if self._earlier_run:
            return [Text("These are the results of an earlier run. H lists all runs.", "warning")]
        if self.snapshot.is_active:
            return [Text("Provisional: the run is still in progress.", "warning")]
        if self.snapshot.is_outdated:
            return [Text("The spec has changed since this run. Ctrl+R runs it again.", "warning")]
        return []

    @on(Table.CursorMoved, "#arms")
    def _update_trials(self) -> None:
        if self._summary:
            row = self._selected_arm
            trials = [TrialRow(*pair) for pair in enumerate(row.trial_results if row else ())]
            self._trials.set_content(build_trial_columns(self._summary.leaderboard), trials)
            title = f"Trials of {shorten_arm_name(row.arm.name)}" if row else "Trials"
            set_title(self._trials, title)
            self._update_details()

    @on(Table.CursorMoved, "#trials")
    def _update_details(self) -> None:
        arm, row = self._selected_arm, self._trials.current_row
        if self._summary and arm and row:
            store = self._summary.results.store
            self._panels.show_trial(arm.get_trial(row.repeat), row.result, store, self.log_axes)

    @on(Table.RowSelected, "#arms")
    def _show_trials(self) -> None:
        self.add_class("-trials-focused")
        self._panels.select_first_trial_panel()
        self._trials.focus()

    def action_focus_arms(self) -> None:
        self.remove_class("-trials-focused")
        self._panels.select_panel(self._conclusions)
        self._arms.focus()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "export_model":
            return bool(self._summary and self._summary.leaderboard.task.type != "problem")
        if action == "focus_arms":
            return self.has_class("-trials-focused")
        return super().check_action(action, parameters)

    def action_filter(self) -> None:
        self.action_focus_arms()
        self._filter.open()

    def action_next_table(self) -> None:
        self._table_index += 1
        self._update_arms()

    @work
    async def action_write_report(self) -> None:
        if self._spec and self._summary:
            await export_report(self.app, self._spec, self._summary.results)

    @work
    async def action_export_model(self) -> None:
        if self._spec and self._summary and self._selected_arm:
            await export_model(self.app, self._spec, self._summary.results, self._selected_arm)

    @work
    async def action_show_history(self) -> None:
        if (store := self.snapshot.store) is None:
            return
        try:
            runs = await asyncio.to_thread(lambda: list(store.iter_runs()))
        except SpecError as error:
            self.show_placeholder(str(error))
            return
        if run := await self.app.push_screen_wait(RunHistoryDialog(runs)):
            self._earlier_run, self._is_stale = None if run is runs[0] else run, True
            self.update_content()

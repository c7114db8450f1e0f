"""The Watch tab's pane, and the view model that it builds from each snapshot in a thread."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message

from gaexp.exceptions import SpecError
from gaexp.protocols.training import LearningCurve
from gaexp.results.leaderboard import ArmSummary, Leaderboard, build_leaderboard
from gaexp.results.trial_summaries import (
    DIVERSITY_SERIES,
    EVALUATIONS_SERIES,
    group_failures,
    list_score_series,
)
from gaexp.store.records import Plan, TrialResult
from gaexp.tui.charts.heatmap import Heatmap
from gaexp.tui.charts.learning_curves import (
    extract_score_series,
    extract_series,
    get_last_image,
    iter_stage_markers,
)
from gaexp.tui.charts.plot import Plot, Series
from gaexp.tui.formatting import get_display_state, shorten_arm_name
from gaexp.tui.job_runner import LatestJobRunner
from gaexp.tui.monitor.leaderboard import TrialGrid, build_leaderboard_columns
from gaexp.tui.runs.snapshot import RunSnapshot, draw_progress_bar
from gaexp.tui.task_pane import TaskPane
from gaexp.tui.themes import SERIES_COLOR_COUNT
from gaexp.tui.widgets.dialogs import request_confirmation
from gaexp.tui.widgets.panels import ChartPanel, PanelSwitcher, TextPanel, set_title
from gaexp.tui.widgets.table import Column, Table

MAX_LISTED_FAILURES = 20
MIN_STATE_CELLS = 10


@dataclass(frozen=True)
class PlottedTrial:
    """The one trial whose learning curves represent an arm."""

    key: str
    repeat: int
    result: TrialResult
    curves: Sequence[LearningCurve]

    @property
    def has_history(self) -> bool:
        return bool(list_score_series(self.curves)) or any(curve.images for curve in self.curves)


@dataclass(frozen=True)
class ViewModel:
    snapshot: RunSnapshot
    leaderboard: Leaderboard
    color_indices: Mapping[str, int]
    """By arm name, for the selected arm and the best arms: `SERIES_COLOR_COUNT` at most."""
    trials: Mapping[str, PlottedTrial]
    """By arm name, for the arms in `color_indices` that have started."""
    failures: Sequence[Text]


class OverviewPlot(NamedTuple):
    series: list[Series]
    x_label: str
    title: str
    subtitle: str
    arm_names: set[str]


def build_view_model(
    snapshot: RunSnapshot, task_index: int, selected_arm: str, previous: ViewModel | None
) -> ViewModel:
    """Curves and failures that have not changed since `previous` are reused."""
    assert snapshot.run is not None
    plan = snapshot.run.plan
    leaderboard = build_leaderboard(plan, plan.tasks[task_index], snapshot.trial_results)
    rows = sorted(leaderboard.rows, key=lambda r: (r.arm.name != selected_arm, r.arm.is_baseline))
    plotted_rows = {row.arm.name: row for row in rows[:SERIES_COLOR_COUNT]}
    names = [arm.name for arm in leaderboard.task.arms if arm.name in plotted_rows]
    cache = {trial.key: trial for trial in previous.trials.values()} if previous else {}
    trials = {n: trial for n in names if (trial := _load_trial(plotted_rows[n], snapshot, cache))}
    is_same_run = previous and previous.snapshot.run is snapshot.run
    if previous and is_same_run and previous.snapshot.failure_count == snapshot.failure_count:
        failures = previous.failures
    else:
        failures = _format_failures(plan, snapshot) if snapshot.failure_count else ()
    color_indices = {name: index for index, name in enumerate(names)}
    return ViewModel(snapshot, leaderboard, color_indices, trials, failures)


def _load_trial(
    row: ArmSummary, snapshot: RunSnapshot, cache: Mapping[str, PlottedTrial]
) -> PlottedTrial | None:
    repeat = _select_repeat(row)
    if repeat is None or snapshot.store is None:
        return None
    key, result = row.get_trial(repeat).key, row.trial_results[repeat]
    if key in cache and cache[key].result is result:
        return cache[key]
    with suppress(SpecError):  # `RunTracker` reports an unreadable store
        return PlottedTrial(key, repeat, result, snapshot.store.load_artifact(key, "curves") or [])
    return None


def _select_repeat(row: ArmSummary) -> int | None:
    """Return a repeat that is in progress, or else the one with the median score."""
    for repeat, result in enumerate(row.trial_results):
        if result.state == "pending" and result.progress:
            return repeat
    ranked = sorted(row.costs, key=row.costs.__getitem__)
    done = (repeat for repeat, result in enumerate(row.trial_results) if result.state == "done")
    return ranked[(len(ranked) - 1) // 2] if ranked else next(done, None)


def _format_failures(plan: Plan, snapshot: RunSnapshot) -> list[Text]:
    """Return a line per group of failures, followed by the first traceback."""
    lines = [
        Text.assemble(("✗ ", "error"), f"{task.name}: " if plan.tasks[1:] else "", str(failure))
        for task in plan.tasks
        for failure in group_failures(build_leaderboard(plan, task, snapshot.trial_results))
    ]
    tracebacks = filter(None, (result.traceback for result in snapshot.trial_results.values()))
    return [*lines[:MAX_LISTED_FAILURES], Text(next(tracebacks, ""), "muted")]


def build_overview(model: ViewModel, top_arm: str) -> OverviewPlot:
    """Plot a curve per arm, with `top_arm` drawn last. Without curves, plot the trial scores."""
    curves = (*trial.curves for trial in model.trials.values())
    series_names = list_score_series(curves, model.leaderboard.task.metric)
    if not series_names:
        return _plot_sorted_scores(model)
    lines: list[Series] = []
    markers: list[Series] = []
    arm_names, name = set(), series_names[0]
    for arm_name, trial in sorted(model.trials.items(), key=lambda item: item[0] == top_arm):
        if name in list_score_series(trial.curves):
            lines += extract_series(trial.curves, name, model.color_indices[arm_name])
            markers += iter_stage_markers(trial.curves, model.color_indices[arm_name])
            arm_names.add(arm_name)
    subtitle = "each arm's running or median repeat"
    return OverviewPlot(lines + markers, EVALUATIONS_SERIES, f"Curves: {name}", subtitle, arm_names)


def _plot_sorted_scores(model: ViewModel) -> OverviewPlot:
    series = [
        Series(np.arange(1.0, len(row.scores) + 1), np.sort(row.scores), color_index, marker="•")
        for row in reversed(model.leaderboard.rows)
        if (color_index := model.color_indices.get(row.arm.name)) is not None
    ]
    title = f"Scores: {model.leaderboard.comparison_metric}"
    return OverviewPlot(series, "repeats, by score", title, "", set(model.color_indices))


type PaneContent = tuple[ViewModel, OverviewPlot, list[Column[ArmSummary]]]


@dataclass
class ArmCancelled(Message):
    arm_name: str


class MonitorPane(TaskPane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("x", "cancel_arm", "Drop arm", tooltip="Cancel the arm's unfinished trials")
    ]

    def __init__(self) -> None:
        super().__init__(id="monitor")
        self._view_model: ViewModel | None = None
        self._max_state_cells = MIN_STATE_CELLS
        self._content_runner = LatestJobRunner(self, self._show_content)
        self._status = ChartPanel("", id="status")
        self._status.can_focus = False
        self._table: Table[ArmSummary] = Table(lambda row: row.arm.name, id="leaderboard")
        self._failures = TextPanel("Failures", id="failures")
        self._curves = ChartPanel("Curves", id="curves")
        self._history = ChartPanel("Arm", id="arm-history")
        self._diversity = ChartPanel("Diversity", id="diversity")
        self._map = ChartPanel("Map", id="live-map")
        self._trial_grid = ChartPanel("Trials", id="trial-grid")
        charts = (self._curves, self._history, self._diversity, self._map, self._trial_grid)
        self._panels = PanelSwitcher(self._failures, *charts, id="monitor-panels")

    def compose(self) -> ComposeResult:
        yield from (self._status, self.placeholder, self._table, self._panels)

    def focus_content(self) -> None:
        self._table.focus()

    def show_run(self, snapshot: RunSnapshot) -> None:
        previous, self.snapshot = self.snapshot, snapshot
        if previous.store is not snapshot.store:
            self._table.selected_key = None
        if (previous.run, previous.is_active) != (snapshot.run, snapshot.is_active):
            self.refresh_bindings()
        self.update_content()

    def update_content(self) -> None:
        snapshot = self.snapshot
        self._status.set_chart(partial(draw_progress_bar, snapshot))
        if self.plan is None:
            message = "" if snapshot.is_active else "Nothing has run yet. Ctrl+R runs this spec."
            self.show_placeholder(snapshot.error or message)
        else:
            selected_arm = str(self._table.selected_key or "")
            job = partial(self._build_content, snapshot, self.task_index, selected_arm)
            self._content_runner.submit(job)

    def on_resize(self) -> None:
        self._max_state_cells = max(MIN_STATE_CELLS, self.size.width // 5)
        self.update_content()

    def on_table_cursor_moved(self) -> None:
        self.update_content()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "cancel_arm":
            return self.snapshot.is_active
        return super().check_action(action, parameters)

    @work
    async def action_cancel_arm(self) -> None:
        if row := self._table.current_row:
            message = (
                f"Cancel the unfinished trials of {row.arm.name}, on every task?\n"
                "Its finished trials are kept, and the next run computes the others."
            )
            if await request_confirmation(self.app, "Drop an arm", message):
                self.post_message(ArmCancelled(row.arm.name))

    def _build_content(self, snapshot: RunSnapshot, task_index: int, arm_name: str) -> PaneContent:
        """Runs in a worker thread. `arm_name` is the selected arm, or empty."""
        model = build_view_model(snapshot, task_index, arm_name, self._view_model)
        overview = build_overview(model, arm_name or model.leaderboard.rows[0].arm.name)
        colors = {name: model.color_indices[name] for name in overview.arm_names}
        columns = build_leaderboard_columns(model.leaderboard, colors, self._max_state_cells)
        return model, overview, columns

    def _show_content(self, content: PaneContent) -> None:
        model, overview, columns = content
        snapshot, leaderboard = model.snapshot, model.leaderboard
        if snapshot.run is None or snapshot.run is not self.snapshot.run:
            return
        self._view_model = model
        self.show_panels()
        self._table.set_content(columns, leaderboard.rows)
        plot = self._build_plot(overview.series, overview.x_label)
        self._curves.set_chart(plot, overview.title, overview.subtitle)
        metric = f"{leaderboard.comparison_metric}, {leaderboard.direction_label}"
        title = f"{leaderboard.task.name}{self.title_suffix}: {metric}"
        set_title(self._table, title, "" if snapshot.phase == "finished" else "provisional")
        self._failures.set_content(*model.failures)
        self._panels.set_available(self._failures, bool(model.failures))
        self._trial_grid.set_chart(TrialGrid(list(snapshot.trial_results.values())), "All trials")
        needs_grid = len(self.tasks) > 1 or snapshot.run.plan.repeats > self._max_state_cells
        self._panels.set_available(self._trial_grid, needs_grid)
        self._plot_selected_arm(model)

    def _plot_selected_arm(self, model: ViewModel) -> None:
        """If the selected arm has no history yet, plot the best arm that has one."""
        rows = [self._table.current_row, *model.leaderboard.rows]
        plottable = {name for name, trial in model.trials.items() if trial.has_history}
        arm_name = next((row.arm.name for row in rows if row and row.arm.name in plottable), "")
        trial, label = model.trials.get(arm_name), shorten_arm_name(arm_name)
        curves = trial.curves if trial else ()
        scores, image = extract_score_series(curves), get_last_image(curves)
        diversity = extract_series(curves, DIVERSITY_SERIES, model.color_indices.get(arm_name))
        self._panels.set_available(self._history, bool(scores))
        self._panels.set_available(self._diversity, bool(diversity))
        self._panels.set_available(self._map, image is not None)
        if trial:
            subtitle = f"repeat {trial.repeat}, {get_display_state(trial.result)}"
            self._history.set_chart(self._build_plot(scores), label, subtitle)
            self._diversity.set_chart(self._build_plot(diversity), f"Diversity of {label}")
        if image:
            name, values = image
            self._map.set_chart(Heatmap(values), f"{name} of {label}")

    def _build_plot(self, series: list[Series], x_label: str = EVALUATIONS_SERIES) -> Plot:
        return Plot(series, x_label, self.log_axes)

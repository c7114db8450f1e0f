"""The panels that show one trial: its result plot, learning curves, settings and metrics."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeGuard

import numpy as np
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from gaexp.exceptions import SpecError
from gaexp.io.dates import format_time
from gaexp.protocols.training import LearningCurve
from gaexp.results import formatting
from gaexp.results.trial_summaries import EVALUATIONS_SERIES, compute_confusion_matrix
from gaexp.store.database import Store
from gaexp.store.records import PlannedTask, PlannedTrial, TrialResult
from gaexp.tasks.base import TestPredictions
from gaexp.tui.charts.heatmap import ConfusionMatrix, Heatmap
from gaexp.tui.charts.learning_curves import extract_score_series, get_last_image
from gaexp.tui.charts.plot import DOT_MARKER, Plot, Series
from gaexp.tui.formatting import format_trial_state, highlight_gax, shorten_arm_name
from gaexp.tui.job_runner import LatestJobRunner
from gaexp.tui.widgets.panels import ChartPanel, Painter, PanelSwitcher, TextPanel, set_title
from gaexp.typing import Array, Floats

PARTITIONS = ("train", "validation", "test")
UNLISTED_METADATA_KEYS = ("front", "first_traceback")
MAX_MARKER_COUNT = 150
"""A scatter plot with more points uses braille dots."""


class ResultPlot(NamedTuple):
    painter: Painter
    title: str


def build_result_plot(
    task: PlannedTask, result: TrialResult, predictions: TestPredictions | None
) -> ResultPlot | None:
    if front := result.facts.get("front"):
        return _plot_pareto_front(front["objectives"], np.array(front["values"]))
    if result.solution:
        return plot_solution(result.solution, task.metadata)
    if predictions is None or task.type == "unsupervised":
        return None
    if task.type == "classes":
        counts, predicted_labels = compute_confusion_matrix(predictions, task.metadata["classes"])
        matrix = ConfusionMatrix(counts, task.metadata["classes"], predicted_labels)
        return ResultPlot(matrix, "Confusion matrix of the test rows")
    plot_predictions = _plot_forecast if "time" in predictions.extras else _plot_regression
    return plot_predictions(predictions, task.metadata["targets"][0])


def plot_solution(
    solution: Mapping[str, object], task_metadata: Mapping[str, object]
) -> ResultPlot | None:
    """Plot the longest numeric vector in `solution`, if there is one.

    A permutation of 1..n is plotted as a closed tour if `task_metadata` has a list of n points.
    """
    vectors = {name: value for name, value in solution.items() if _is_vector(value)}
    if not vectors:
        return None
    name = max(vectors, key=lambda name: len(vectors[name]))
    values, title = np.array(vectors[name]), f"Solution: {name}"
    indices = np.arange(len(values))
    if len(values) and np.array_equal(np.sort(values), indices + 1):
        for label, points in task_metadata.items():
            if _is_point_list(points) and len(points) == len(values):
                order = np.append(values, values[0]).astype(int) - 1
                x, y = np.array([point[:2] for point in points])[order].T
                return ResultPlot(Plot([Series(x, y, 0), _build_scatter(x, y, 1, label)]), title)

    def format_indices(ticks: list[float]) -> list[str]:
        return [f"{tick:.0f}" if float(tick).is_integer() else "" for tick in ticks]

    plot = Plot([_build_scatter(indices, values, 0)], "index", format_x_ticks=format_indices)
    return ResultPlot(plot, title)


def _is_vector(value: object) -> TypeGuard[list[float]]:
    return isinstance(value, list) and all(isinstance(item, int | float) for item in value)


def _is_point_list(value: object) -> TypeGuard[list[list[float]]]:
    return isinstance(value, list) and all(_is_vector(item) and len(item) >= 2 for item in value)


def _build_scatter(x: Array, y: Array, color_index: int, label: str = "") -> Series:
    return Series(x, y, color_index, label, "•" if len(x) <= MAX_MARKER_COUNT else DOT_MARKER)


def _plot_pareto_front(names: list[str], values: Floats) -> ResultPlot:
    plot = Plot([_build_scatter(values[:, 0], values[:, 1], 0)], names[0])
    return ResultPlot(plot, f"Pareto front: {names[1]} against {names[0]}")


def _plot_forecast(predictions: TestPredictions, target: str) -> ResultPlot:
    order = predictions.select_series()
    times, indices = predictions.extras["time"][order], np.arange(len(order), dtype=float)

    def format_times(ticks: list[float]) -> list[str]:
        return [format_time(times[round(t)]) if 0 <= t <= indices[-1] else "" for t in ticks]

    series = [
        Series(indices, predictions.observed[order, 0], 0, "observed"),
        Series(indices, predictions.predicted[order, 0], 1, "forecast"),
    ]
    title = f"{target}: forecast and observed, test rows"
    if len(order) < len(predictions.observed):
        title += " of the group with the highest value"
    return ResultPlot(Plot(series, format_x_ticks=format_times), title)


def _plot_regression(predictions: TestPredictions, target: str) -> ResultPlot:
    observed, predicted = predictions.observed[:, 0], predictions.predicted[:, 0]
    limits = np.array([observed.min(), observed.max()])
    identity_line = Series(limits, limits, None, "y = x")
    plot = Plot([identity_line, _build_scatter(observed, predicted, 0, "test row")], "observed")
    return ResultPlot(plot, f"{target}: predicted against observed")


@dataclass(frozen=True)
class TrialDetails:
    trial: PlannedTrial
    description: Sequence[RenderableType]
    curves: Sequence[LearningCurve] = ()
    result_plot: ResultPlot | None = None


class TrialPanels(PanelSwitcher):
    def __init__(self, conclusions_panel: TextPanel) -> None:
        """`conclusions_panel` is included because it is one of the tabs in a small terminal."""
        self._plot = ChartPanel("Plot", id="result-plot")
        self._map = ChartPanel("Map", id="map")
        self._history = ChartPanel("History", id="history")
        self._settings = TextPanel("Settings", id="settings")
        self._trial_panels = (self._plot, self._map, self._history, self._settings)
        super().__init__(conclusions_panel, *self._trial_panels, id="compare-panels")
        self._log_axes: Collection[str] = ()
        self._details_loader = LatestJobRunner(self, self._show_details)

    def show_trial(
        self, trial: PlannedTrial, result: TrialResult, store: Store, log_axes: Collection[str]
    ) -> None:
        self._log_axes = log_axes
        self._details_loader.submit(partial(_load_details, trial, result, store))

    def select_first_trial_panel(self) -> None:
        self.select_panel(next(p for p in self._trial_panels if not p.has_class("-empty")))

    def _show_details(self, details: TrialDetails) -> None:
        subtitle = f"{shorten_arm_name(details.trial.arm.name)}, repeat {details.trial.repeat}"
        series, image = extract_score_series(details.curves), get_last_image(details.curves)
        self.set_available(self._plot, details.result_plot is not None)
        self.set_available(self._map, image is not None)
        self.set_available(self._history, bool(series))
        if details.result_plot:
            self._plot.set_chart(*details.result_plot, subtitle)
        if image:
            name, values = image
            self._map.set_chart(Heatmap(values), name)
        history_plot = Plot(series, EVALUATIONS_SERIES, self._log_axes)
        self._history.set_chart(history_plot, "History", subtitle)
        self._settings.set_content(*details.description)
        set_title(self._settings, "Settings", subtitle)


def _load_details(trial: PlannedTrial, result: TrialResult, store: Store) -> TrialDetails:
    try:
        curves = store.load_artifact(trial.key, "curves")
        predictions = store.load_artifact(trial.key, "test_rows")
    except SpecError as error:
        return TrialDetails(trial, [Text(str(error), "error")])
    result_plot = build_result_plot(trial.task, result, predictions)
    return TrialDetails(trial, list(_describe_trial(trial, result)), curves or (), result_plot)


def _describe_trial(trial: PlannedTrial, result: TrialResult) -> Iterator[RenderableType]:
    evaluations = formatting.format_integer(result.evaluations)
    cost = f"  {evaluations} evaluations, {formatting.format_seconds(result.seconds)} s"
    yield Text.assemble(format_trial_state(result), (cost, "muted"))
    if result.error:
        yield Text(result.error_summary, "error")
    if result.traceback:
        yield Text(result.traceback, "muted")
    yield highlight_gax(trial.arm.trainer_text)
    metadata = {k: v for k, v in result.facts.items() if k not in UNLISTED_METADATA_KEYS}
    for heading, values in (("Solution", result.solution), ("Metadata", metadata)):
        if values:
            yield Text(f"\n{heading}", "heading")
            for name, value in values.items():
                text = highlight_gax(formatting.format_json_value(value, formatting.MAX_FULL_ITEMS))
                yield Text.assemble((name, "gax.setting"), (" = ", "muted"), text)
    if traceback := result.facts.get("first_traceback", ""):
        yield Text(traceback, "muted")
    if result.metrics:
        yield from (Text(), _build_metrics_table(result.metrics))


def _build_metrics_table(metrics: dict[str, float]) -> Table:
    """Return a table with a row per metric and a column per partition."""
    rows: dict[str, dict[str, str]] = {}
    for qualified_name, value in metrics.items():
        partition, _, name = qualified_name.partition(".")
        header, name = (partition, name) if partition in PARTITIONS else ("value", qualified_name)
        rows.setdefault(name, {})[header] = formatting.format_number(value)
    headers = [h for h in (*PARTITIONS, "value") if any(h in row for row in rows.values())]
    table = Table(box=None, pad_edge=False, header_style="muted")
    table.add_column("Metrics", header_style="heading")
    for header in headers:
        table.add_column(header, justify="right")
    for name, row in rows.items():
        table.add_row(Text(name), *(row.get(header, "") for header in headers))
    return table

"""Figures of the search: convergence against evaluations, and Pareto fronts."""

from functools import partial
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gaexp.protocols.training import LearningCurve
from gaexp.report.figures import style
from gaexp.report.figures.plot_data import TaskPlotData
from gaexp.results.leaderboard import ArmSummary, get_cost_sign
from gaexp.results.significance import INFINITY_SURROGATE
from gaexp.results.trial_summaries import BEST_SERIES, EVALUATIONS_SERIES, list_score_series

type History = list[LearningCurve]
"""The learning curve of each stage of one trial."""

GRID_SIZE = 150
MAX_REPEATS = 100
MAX_OBJECTIVES = 4
MAX_LINEAR_BUDGET_RATIO = 4  # above it, a linear axis compresses the smallest budget

create_stage_markers = partial(Line2D, marker="D", ms=5.5, mfc="white", mew=1.3, ls="", zorder=5)


def plot_convergence(canvas: Figure, data: TaskPlotData) -> str | None:
    loaded = [_load_histories(data, row) for row in data.highlighted]
    series = _select_series(data, [*history for histories in loaded for history in histories])
    by_arm = {i: valid for i, arm in enumerate(loaded) if (valid := _filter_histories(arm, series))}
    if not by_arm:
        return None
    budgets = [max(h[-1].series[EVALUATIONS_SERIES][-1] for h in arm) for arm in by_arm.values()]
    is_problem = data.task.type == "problem"
    is_linear = is_problem and max(budgets) <= MAX_LINEAR_BUDGET_RATIO * min(budgets)
    axes = canvas.subplots()
    axes.set_xscale("linear" if is_linear else "log")
    worst = (get_cost_sign(data.task) if is_problem else 1) * INFINITY_SURROGATE
    lines = {i: _draw_quartile_band(axes, arm, series, i, worst) for i, arm in by_arm.items()}
    lines = {index: line for index, line in lines.items() if np.isfinite(line.get_ydata()).any()}
    if not lines:
        return None
    if worst > 0:  # a log scale would flatten the end of a rising curve, where the arms differ
        medians = np.concatenate([line.get_ydata() for line in lines.values()])
        style.select_scale(axes, "y", medians, ratio=4)
    best_label = "best objective so far" if is_problem else "lowest error so far"
    axes.set(xlabel="evaluations", ylabel=best_label if series == BEST_SERIES else series)
    legend: style.LegendEntries = {line: data.highlighted[i].arm.name for i, line in lines.items()}
    if any(len(history) > 1 for histories in by_arm.values() for history in histories):
        legend[create_stage_markers([], [], color=style.TEXT_COLOR)] = "next stage starts"
    style.add_legend(canvas, legend)
    return _format_caption(data, is_training_loss=series == BEST_SERIES and not is_problem)


def _format_caption(data: TaskPlotData, is_training_loss: bool) -> str:
    count = data.leaderboard.repeat_count
    repeats = f"the first {MAX_REPEATS} repeats" if count > MAX_REPEATS else "the repeats"
    caption = f"Median and interquartile band over {repeats}" if count > 1 else "The one repeat"
    caption += ", in the first fold." if data.task.metadata.get("folds", 1) > 1 else "."
    if is_training_loss:
        caption += " The error is the loss that each trainer minimizes, never the test error."
    return caption + data.describe_omitted_arms()


def _load_histories(data: TaskPlotData, row: ArmSummary) -> list[History]:
    return [data.results.load_curves(row.get_trial(r)) for r in row.done_repeats[:MAX_REPEATS]]


def _select_series(data: TaskPlotData, curves: list[LearningCurve]) -> str:
    """With several objectives, the series `best` is only the first, so use the task's metric."""
    if data.task.metadata.get("objectives", 1) > 1:
        return data.task.metric or ""
    return next(iter(list_score_series(curves, data.task.metric)), "")


def _filter_histories(histories: list[History], series: str) -> list[History]:
    """Keep the stages that recorded `series`, and the trials where those span several points."""
    histories = [[curve for curve in history if series in curve.series] for history in histories]
    return [
        h
        for h in histories
        if h and h[-1].series[EVALUATIONS_SERIES][-1] > max(h[0].series[EVALUATIONS_SERIES][0], 1)
    ]


def _draw_quartile_band(
    axes: Axes, histories: list[History], series: str, style_index: int, worst: float
) -> Line2D:
    """Return the median line. Stopped trials keep their last value; infeasible ones are `worst`."""
    xs, ys = (
        [np.concatenate([curve.series[name] for curve in history]) for history in histories]
        for name in (EVALUATIONS_SERIES, series)
    )
    start = max(1, *(x[0] for x in xs))
    stop = max(start, *(x[-1] for x in xs))
    stage_ends = [[curve.series[EVALUATIONS_SERIES][-1] for curve in h[:-1]] for h in histories]
    boundaries = np.median([ends for ends in stage_ends if len(ends) == len(stage_ends[0])], axis=0)
    spacing = np.geomspace if axes.get_xscale() == "log" else np.linspace
    scale = axes.xaxis.get_transform().transform
    grid = np.union1d(spacing(start, stop, GRID_SIZE), boundaries)
    values = np.array([np.interp(scale(grid), scale(x), y) for x, y in zip(xs, ys, strict=True)])
    quartiles = np.percentile(np.where(np.isfinite(values), values, worst), [25, 50, 75], axis=0)
    low, median, high = np.where(np.abs(quartiles) < INFINITY_SURROGATE / 100, quartiles, np.nan)
    color = style.PALETTE[style_index]
    axes.fill_between(grid, low, high, color=color, alpha=0.15, lw=0)
    axes.add_line(
        create_stage_markers(boundaries, np.interp(boundaries, grid, median), color=color)
    )
    return axes.plot(grid, median, style.LINE_STYLES[style_index], color=color, lw=1.5)[0]


def plot_pareto_fronts(canvas: Figure, data: TaskPlotData) -> str | None:
    fronts = {
        index: row.best_result.facts["front"]
        for index, row in enumerate(data.highlighted)
        if row.done_count and "front" in row.best_result.facts
    }
    if not fronts:
        return None
    names = next(iter(fronts.values()))["objectives"][:MAX_OBJECTIVES]
    pairs, handles = list(combinations(range(len(names)), 2)), {}
    grid = style.create_subplots(canvas, len(pairs), 2.2 if pairs[1:] else 3.4)
    for axes, (first, second) in zip(grid, pairs, strict=True):
        for i, front in fronts.items():
            x, y = np.array(front["values"], float).T[[first, second]]
            handles[i] = style.draw_points(axes, x, y, style.PALETTE[i], style.MARKERS[i])
        axes.set_xlabel(style.wrap_label(names[first], 30))
        axes.set_ylabel(style.wrap_label(names[second], 30))
    style.add_legend(
        canvas, {handle: data.highlighted[i].arm.name for i, handle in handles.items()}
    )
    return "The non-dominated solutions of each arm's best repeat." + data.describe_omitted_arms()

"""Figures of the scores: their distribution, the effect of sweeps, and ranks across tasks."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gaexp.report.figures import style
from gaexp.report.figures.plot_data import TaskPlotData
from gaexp.results.formatting import format_json_value, format_number
from gaexp.results.leaderboard import ArmSummary
from gaexp.results.results import Results
from gaexp.typing import Floats

type ScoresByValue = dict[Any, list[float]]
"""The scores for each value of a sweep axis."""

MAX_ARMS, MAX_SUBPLOTS, MAX_TICKS = 24, 12, 12
MIN_BOX_SCORES = 4


def plot_score_boxes(canvas: Figure, data: TaskPlotData) -> str | None:
    leaderboard = data.leaderboard
    scored = [row for row in leaderboard.rows if row.scores and np.isfinite(row.scores).all()]
    rows = [row for index, row in enumerate(scored) if index < MAX_ARMS or row.arm.is_baseline]
    if not rows:
        return None
    axes, outliers = canvas.subplots(), _find_outlying_baselines(rows)
    visible_scores = np.concatenate([row.scores for row in rows if row not in outliers])
    for y, row in enumerate(rows):
        if row in outliers:
            _draw_off_scale_label(axes, y, row.median, is_low=row.median < visible_scores.min())
        else:
            _draw_box(axes, y, row.scores, data.get_color(row))
    style.select_scale(axes, "x", visible_scores)
    style.set_row_labels(canvas, axes, [row.arm.name for row in rows])
    axes.set_xlabel(f"{leaderboard.comparison_metric} ({leaderboard.direction_label})")
    caption = "Each dot is a repeat. A box spans the quartiles, and the black line is the median."
    if any(row.failed_count or row.infeasible_count for row in leaderboard.rows):
        caption += " Trials that failed or ended infeasible are not drawn."
    if len(rows) < len(scored):
        caption += style.describe_omitted_arms(MAX_ARMS, len(scored))
    return caption


def _find_outlying_baselines(rows: list[ArmSummary]) -> list[ArmSummary]:
    """Return the baselines, other than the best, that would compress all the other boxes."""
    baselines = [row for row in rows if row.arm.is_baseline][1:]
    scores = np.concatenate([row.scores for row in rows if row not in baselines])
    span = np.ptp(scores)
    low, high = scores.min() - span, scores.max() + span
    return [row for row in baselines if span and not low <= row.median <= high]


def _draw_off_scale_label(axes: Axes, y: int, value: float, is_low: bool) -> None:
    text = f"← {format_number(value)}" if is_low else f"{format_number(value)} →"
    x, side = (0.01, "left") if is_low else (0.99, "right")
    axes.text(x, y, text, transform=axes.get_yaxis_transform(), ha=side, va="center", size=8)


def _draw_box(axes: Axes, y: int, scores: list[float], color: str) -> None:
    low, median, high = np.percentile(scores, [25, 50, 75])
    if len(scores) >= MIN_BOX_SCORES:
        axes.plot([min(scores), max(scores)], [y] * 2, color=color, lw=0.7)
        corners = ([low, high, high, low], y + np.array([-0.3, -0.3, 0.3, 0.3]))
        axes.fill(*corners, facecolor=(color, 0.2), edgecolor=color, lw=0.8)
    jitter = np.linspace(-0.18, 0.18, len(scores)) if np.ptp(scores) else np.zeros(len(scores))
    style.draw_points(axes, np.array(scores), y + jitter, color, ms=3)
    axes.plot([median] * 2, [y - 0.3, y + 0.3], color=style.TEXT_COLOR, lw=1.4)


def plot_arm_sweeps(canvas: Figure, data: TaskPlotData) -> str | None:
    sweeps: dict[tuple[str, str], ScoresByValue] = defaultdict(lambda: defaultdict(list))
    for row in sorted(data.leaderboard.rows, key=lambda row: data.task.arms.index(row.arm)):
        for axis, value in row.arm.sweep_point.items() if row.scores else ():
            sweeps[row.arm.trainer, axis][value] += row.scores
    if not (visible := list(sweeps.items())[:MAX_SUBPLOTS]):
        return None
    grid = style.create_subplots(canvas, len(visible), 2.7, max_columns=2, sharey=True)
    for axes, ((trainer, axis), scores) in zip(grid, visible, strict=True):
        _draw_sweep_effect(axes, scores, list(scores), 0)
        axes.set(title=style.wrap_label(trainer, 40), xlabel=axis)
    style.select_scale(grid[0], "y", np.hstack([_compute_quartiles(s) for _, s in visible]))
    for axes in grid[::2]:
        axes.set_ylabel(data.leaderboard.comparison_metric)
    return (
        "Median and quartiles for each value, pooled over the repeats and the trainer's other "
        f"axes; {data.leaderboard.direction_label}.{_describe_omitted_sweeps(len(sweeps))}"
    )


def plot_task_sweeps(canvas: Figure, results: Results) -> str | None:
    sweeps: dict[tuple[str, str, str], dict[str, ScoresByValue]] = defaultdict(dict)
    for leaderboard in (task.leaderboard for task in results.tasks):
        for axis, value in leaderboard.task.sweep_point.items():
            by_arm = sweeps[leaderboard.task.label, axis, leaderboard.comparison_metric]
            for row in (row for row in leaderboard.rows if row.scores):
                by_arm.setdefault(row.arm.name, defaultdict(list))[value] += row.scores
    scored = [(key, by_arm) for key, by_arm in sweeps.items() if by_arm]
    if not (visible := scored[:MAX_SUBPLOTS]):
        return None
    highlighted = TaskPlotData(results, results.tasks[0].leaderboard).highlighted
    handles: dict[str, Artist] = {}
    grid = style.create_subplots(canvas, len(visible), 2.8 if len(visible) < 3 else 1.9)
    for axes, ((label, axis, metric), by_arm) in zip(grid, visible, strict=True):
        values = list(dict.fromkeys(value for scores in by_arm.values() for value in scores))
        for index, name in enumerate(row.arm.name for row in highlighted):
            if name in by_arm:
                handles[name] = _draw_sweep_effect(axes, by_arm[name], values, index)
        style.select_scale(axes, "y", np.hstack([_compute_quartiles(s) for s in by_arm.values()]))
        axes.set(title=style.wrap_label(label, 26), xlabel=axis, ylabel=metric)
    if not handles:
        return None
    style.add_legend(canvas, {handle: name for name, handle in handles.items()})
    caption = "Each arm's median and quartiles for each value, pooled over the task's other axes."
    return caption + _describe_omitted_sweeps(len(scored))


def _describe_omitted_sweeps(count: int) -> str:
    return f" Only {MAX_SUBPLOTS} of {count} sweeps are drawn." if count > MAX_SUBPLOTS else ""


def _compute_quartiles(scores: ScoresByValue) -> Floats:
    """Return an array of shape (3, len(scores))."""
    return np.transpose([np.percentile(group, [25, 50, 75]) for group in scores.values()])


def _draw_sweep_effect(
    axes: Axes, scores: ScoresByValue, axis_values: list[Any], style_index: int
) -> Artist:
    """Numeric `axis_values` are sorted and connected by a line; categorical ones are not."""
    is_numeric = all(type(value) in (int, float) for value in axis_values)
    values = sorted(axis_values) if is_numeric else axis_values
    scores = {value: scores[value] for value in values if value in scores}
    x = [values.index(value) for value in scores]
    low, median, high = _compute_quartiles(scores)
    color, line_format = style.PALETTE[style_index], style.MARKERS[style_index] + "-" * is_numeric
    axes.vlines(x, low, high, colors=color, lw=1.2)
    (handle,) = axes.plot(x, median, line_format, color=color, ms=4.5, lw=1)
    ticks = range(0, len(values), math.ceil(len(values) / MAX_TICKS))
    labels = [format_json_value(values[tick]) for tick in ticks]
    is_crowded = len(labels) * max(map(len, labels)) > 36
    rotation: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}
    labels = [style.wrap_label(label, 24) for label in labels]
    axes.set_xticks(ticks, labels, **(rotation if is_crowded else {}))
    axes.set_xlim(-0.5, len(values) - 0.5)
    axes.grid(False, axis="x")
    return handle


def plot_critical_difference(canvas: Figure, results: Results) -> str | None:
    """The arm names are in one column, where long ones fit, each with a line to its mean rank."""
    ranking = results.ranking
    if ranking is None or ranking.p is None:
        return None
    arms, critical = ranking.arms[:MAX_ARMS], ranking.critical_difference
    ranks = [arm.mean_rank for arm in arms]
    cliques = find_cliques(ranks, critical or len(ranking.arms))
    axes, top = canvas.subplots(), -1 - 0.45 * len(cliques)
    for y, arm in enumerate(arms):
        color = style.GRAY if arm.is_baseline else style.PALETTE[0]
        axes.plot([0, arm.mean_rank, arm.mean_rank], [y, y, top], color=color, lw=0.8)
        axes.plot(arm.mean_rank, y, "o", color=color, ms=5)
    for level, clique in enumerate(cliques, 1):
        x = [ranks[index] for index in clique]
        axes.plot(x, [top + 0.45 * level] * 2, color=style.TEXT_COLOR, lw=3.5)
    labels = [f"{arm.name} ({arm.mean_rank:.2f})" for arm in arms]
    style.set_row_labels(canvas, axes, labels, extra_rows=-0.6 - top)
    axes.set(xlim=(0.8, max(ranks) + 0.3), xlabel="mean rank (1 is best)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.xaxis.set(label_position="top", ticks_position="top")
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)
    axes.tick_params(left=False)
    axes.grid(False)
    caption = "A black bar joins arms whose mean ranks do not differ significantly. "
    if critical:
        caption += f"The critical difference is {critical:.2f}, by Holm's procedure at 5%."
    else:
        caption += "The Friedman test is not significant."
    return caption + style.describe_omitted_arms(len(arms), len(ranking.arms))


def find_cliques(ranks: list[float], critical_difference: float) -> list[tuple[int, int]]:
    """Return the first and last index of each maximal run of sorted `ranks` that do not differ."""
    cliques: list[tuple[int, int]] = []
    for first, rank in enumerate(ranks):
        last = sum(other - rank <= critical_difference for other in ranks) - 1
        if last > first and (not cliques or last > cliques[-1][1]):
            cliques.append((first, last))
    return cliques

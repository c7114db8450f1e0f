"""The objective against each variable, over the evaluated points of a problem that calls Python."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gaexp.protocols.execution import EvaluatedPoints
from gaexp.report.figures import style
from gaexp.report.figures.plot_data import TaskPlotData
from gaexp.results.evaluations import split_objectives, split_variables
from gaexp.typing import Array, Floats
from gaexp.utils.formatting import format_count

MAX_VARIABLES = 12
MAX_POINTS_PER_ARM = 5000
LOG_AXIS_RATIO = 1000
OUTLIER_FACTOR = 2  # times the distance from the best value to the upper quartile
FAILURE_COLOR = "#c00000"


def plot_evaluations(canvas: Figure, data: TaskPlotData) -> str | None:
    rows = enumerate(data.highlighted if data.task.function_keys else ())
    keys = {index: row.get_trial(row.best_repeat).key for index, row in rows if row.done_count}
    loaded = {
        i: points for i, key in keys.items() if (points := data.results.store.load_points(key))
    }
    if not loaded:
        return None
    points = EvaluatedPoints.concatenate(list(loaded.values()))
    arm_indices = np.repeat(list(loaded), list(map(len, loaded.values())))
    step = -(-max(map(len, loaded.values())) // MAX_POINTS_PER_ARM)
    is_drawn = np.arange(len(points)) % step == 0
    label, y = next(iter(split_objectives(points, data.task).items()))
    is_failed, is_feasible = np.isnan(y), points.violations == 0
    variables = split_variables(points)
    grid = style.create_subplots(canvas, min(len(variables), MAX_VARIABLES), 2.2, sharey=True)
    handles = {}
    for axes, (name, values) in zip(grid, variables.items(), strict=False):
        x = _convert_to_coordinates(axes, values)
        for index in loaded:
            mask = is_drawn & is_feasible & (arm_indices == index)
            handles[data.highlighted[index].arm.name] = style.draw_points(
                axes,
                x[mask],
                y[mask],
                style.PALETTE[index],
                style.MARKERS[index],
                ms=2.5,
                alpha=0.6,
            )
        if (mask := is_drawn & ~is_feasible & ~is_failed).any():
            handles["infeasible points"] = style.draw_points(
                axes, x[mask], y[mask], style.GRAY, ms=2, alpha=0.3, zorder=1
            )
        if (mask := is_drawn & is_failed).any():
            options = {"transform": axes.get_xaxis_transform(), "clip_on": False, "mew": 0.7}
            handles["failed calls"] = style.draw_points(
                axes, x[mask], np.ones(mask.sum()), FAILURE_COLOR, "|", ms=6, **options
            )
        # A variable that was sampled on a log scale has most values far below its maximum.
        if values.dtype.kind == "f" and np.percentile(x, 75) < x.max() / 4:
            style.select_scale(axes, "x", x, LOG_AXIS_RATIO)
        axes.set_xlabel(style.wrap_label(name, 30))
    style.select_scale(grid[0], "y", y[is_drawn])
    maximizes = data.task.metadata["maximized"][0]
    outlier_count = _exclude_outliers(grid[0], y[is_drawn & ~is_failed], maximizes)
    canvas.supylabel(style.wrap_label(label, 40), fontsize="medium")
    style.add_legend(canvas, {handle: name for name, handle in handles.items()})
    caption = "The points that each arm's best repeat evaluated."
    if is_failed.any():
        caption += " Failed calls have no value, and are marked at the top."
    if outlier_count:
        caption += f" The axis omits the worst {format_count(outlier_count, 'point')}."
    if step > 1:
        caption += f" One point in {step:,} is drawn."
    if len(variables) > MAX_VARIABLES:
        caption += f" Only the first {MAX_VARIABLES} of {len(variables):,} variables are drawn."
    return caption + data.describe_omitted_arms()


def _exclude_outliers(axes: Axes, y: Floats, maximizes: bool) -> int:
    """Limit a linear y axis on which poor points would hide the optimum. Return their count."""
    sign = -1 if maximizes else 1
    if axes.get_yscale() != "linear" or not len(costs := sign * y[np.isfinite(y)]):
        return 0
    best = float(costs.min())
    span = OUTLIER_FACTOR * (float(np.percentile(costs, 75)) - best)
    if not 0 < span < np.ptp(costs) / OUTLIER_FACTOR:
        return 0
    low, high = sorted([sign * (best - span / 20), sign * (best + span)])
    axes.set_ylim(low, high)
    return int(np.count_nonzero(costs > best + span))


def _convert_to_coordinates(axes: Axes, values: Array) -> Floats:
    """Strings get consecutive coordinates, and label the ticks of `axes`."""
    if values.dtype != object or not any(isinstance(value, str) for value in values):
        return values.astype(float)
    labels, indices = np.unique(values.astype(str), return_inverse=True)
    axes.set_xticks(range(len(labels)), [style.wrap_label(label, 12) for label in labels])
    axes.set_xlim(-0.5, len(labels) - 0.5)
    return indices.astype(float)

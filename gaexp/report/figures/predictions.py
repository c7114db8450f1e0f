"""Figures of the best trainer's model: its test predictions, and the function that it fitted."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gaexp.protocols.data import REJECTED, Data, Prediction
from gaexp.report.figures import style
from gaexp.report.figures.plot_data import TaskPlotData
from gaexp.report.figures.style import GRAY, PALETTE, TEXT_COLOR, LegendEntries, wrap_label
from gaexp.results.formatting import format_number, join_names
from gaexp.results.trial_summaries import compute_confusion_matrix
from gaexp.tasks.base import TestPredictions
from gaexp.typing import Array, Floats

type PredictFunction = Callable[[Floats], Prediction]

MAX_INPUTS, MAX_TARGETS, MAX_CLASSES, MAX_ANNOTATED_CLASSES = 4, 3, 40, 15
MAX_OVERLAY_POINTS = 300  # more would hide the surface
ZOOM_ROW_COUNT = 60  # centered on the highest observed value
GAP_RATIO = 3  # a time step above this multiple of the smallest one breaks the line
CURVE_RESOLUTION, SURFACE_RESOLUTION, REGION_RESOLUTION = 400, 60, 250


def _get_test_set(data: TaskPlotData, task_type: str) -> TestPredictions | None:
    return (
        data.best_trials[0].test_set if data.best_trials and data.task.type == task_type else None
    )


def plot_forecast(canvas: Figure, data: TaskPlotData) -> str | None:
    test_set = _get_test_set(data, "regression")
    if test_set is None or "time" not in test_set.extras:
        return None
    trial, targets = data.best_trials[0], data.task.metadata["targets"][:MAX_TARGETS]
    order = test_set.select_series()
    views = [(target, order) for target in range(len(targets))]
    if has_zoom := len(targets) == 1 and len(order) > 3 * ZOOM_ROW_COUNT:
        peak = test_set.observed[order, 0].argmax()
        start = np.clip(peak - ZOOM_ROW_COUNT // 2, 0, len(order) - ZOOM_ROW_COUNT)
        views.append((0, order[start : start + ZOOM_ROW_COUNT]))
    grid = style.create_subplots(canvas, len(views), 2.1 if views[1:] else 3, max_columns=1)
    for axes, (target, indices) in zip(grid, views, strict=True):
        legend = _draw_time_series(axes, test_set, target, indices, data.get_color(trial.row))
        axes.set_ylabel(wrap_label(targets[target], 30))
    grid[-1].set_xlabel("time at which the forecast is made")
    style.add_legend(canvas, legend)
    series = ""
    if len(order) < len(test_set.observed):
        series = f" of the {data.task.metadata['group']} with the highest value"
    zoom = " Below, the rows around the peak." if has_zoom else ""
    return f"The test rows{series}, by {trial}.{zoom}"


def _draw_time_series(
    axes: Axes, test_set: TestPredictions, target: int, indices: Array, color: str
) -> LegendEntries:
    """Draw lines for a regularly sampled series, and markers for irregular events."""
    extras, time = test_set.extras, test_set.extras["time"][indices]
    observed, predicted = test_set.observed[indices, target], test_set.predicted[indices, target]
    interval = [extras[bound][indices, target] for bound in ("low", "high") if bound in extras]
    steps = np.diff(time).astype(float)
    is_gap = np.append(steps > GAP_RATIO * steps.min(initial=np.inf), False)
    rasterized = len(time) > style.MAX_VECTOR_POINTS
    if is_regular := len(time) > 1 and is_gap.mean() < 0.1:
        breaks = np.flatnonzero(is_gap) + 1
        time = np.insert(time, breaks, time[breaks])
        observed, predicted, *interval = (
            np.insert(values, breaks, np.nan) for values in (observed, predicted, *interval)
        )
    plot = partial(axes.plot, time, lw=1, ms=4, rasterized=rasterized)
    legend: LegendEntries = {
        plot(observed, "-" if is_regular else "x", color=TEXT_COLOR)[0]: "observed",
        plot(predicted, "-" if is_regular else "o", color=color)[0]: "forecast",
    }
    if interval and np.isfinite(interval).any():
        draw, lw = (axes.fill_between, 0) if is_regular else (axes.vlines, 2.5)
        band = draw(
            time, *interval, color=color, alpha=0.25, lw=lw, rasterized=rasterized, zorder=1
        )
        legend[band] = "90% prediction interval"
    return legend


def plot_predicted_vs_observed(canvas: Figure, data: TaskPlotData) -> str | None:
    if _get_test_set(data, "regression") is None:
        return None
    best, *others = data.best_trials
    targets = data.task.metadata["targets"][:MAX_TARGETS]
    views = [(best, target) for target in range(len(targets))]
    if len(targets) == 1:
        views += [(trial, 0) for trial in others if trial.row.arm.is_baseline][:1]
    grid = style.create_subplots(canvas, len(views), 3.2 if len(views) < 3 else 2.5)
    for axes, (trial, target) in zip(grid, views, strict=True):
        assert trial.test_set is not None
        y_true, y_pred = trial.test_set.observed[:, target], trial.test_set.predicted[:, target]
        limits = [min(y_true.min(), y_pred.min()), max(y_true.max(), y_pred.max())]
        axes.plot(limits, limits, color=GRAY, lw=0.8)
        style.draw_points(axes, y_true, y_pred, data.get_color(trial.row), alpha=0.55)
        axes.set_title(wrap_label(trial.row.arm.name, 76 // max(len(views), 2)))
        axes.set_xlabel(wrap_label(f"observed {targets[target]}", 30))
        axes.set_ylabel(wrap_label(f"predicted {targets[target]}", 30))
        axes.set_box_aspect(1)
    baseline = ", beside the first baseline" if len(views) > len(targets) else ""
    return f"The test rows, by {best}{baseline}. A perfect prediction lies on the line."


def plot_confusion_matrix(canvas: Figure, data: TaskPlotData) -> str | None:
    test_set, classes = _get_test_set(data, "classes"), data.task.metadata.get("classes", [])
    if test_set is None or len(classes) > MAX_CLASSES:
        return None
    counts, labels = compute_confusion_matrix(test_set, classes)
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes = canvas.subplots()
    image = axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    canvas.colorbar(image, label="fraction of the observed class", shrink=0.85)
    if len(classes) <= MAX_ANNOTATED_CLASSES:
        for (row, column), count in np.ndenumerate(counts):
            color = "white" if fractions[row, column] > 0.55 else TEXT_COLOR
            axes.text(column, row, str(count), ha="center", va="center", color=color, size=8)
    is_crowded = len(labels) * max(map(len, labels)) > 32
    tick_labels = [wrap_label(label, 20) for label in labels]
    axes.set_xticks(range(len(labels)), tick_labels, rotation=90 if is_crowded else 0)
    axes.set_yticks(range(len(classes)), tick_labels[: len(classes)])
    axes.set(xlabel="predicted class", ylabel="observed class")
    axes.grid(False)
    canvas.set_layout_engine("compressed")
    canvas.set_figheight(min(2.2 + 0.25 * len(classes) + 0.6 * is_crowded, 6))
    return f"Counts of test rows, by {data.best_trials[0]}."


def plot_fitted_model(canvas: Figure, plot_data: TaskPlotData) -> str | None:
    """Draw a curve, a surface or decision regions, if there are few inputs and all are numeric."""
    task = plot_data.task
    is_supervised = task.type in ("regression", "classes")
    if not is_supervised or task.metadata["is_timed"] or not plot_data.best_trials:
        return None
    trial = plot_data.best_trials[0]
    pipeline, data = trial.pipeline, trial.data
    if pipeline is None or data is None or len(data.inputs) > MAX_INPUTS:
        return None
    has_one_hot_inputs = any(feature.group not in ("", feature.name) for feature in data.inputs)
    if has_one_hot_inputs or not np.ptp(data.train.raw[:, :2], axis=0).all():
        return None
    if data.classes and (len(data.inputs) != 2 or len(data.classes) > len(PALETTE)):
        return None

    def predict(raw: Floats) -> Prediction:
        return pipeline.model.predict(pipeline.preprocessor.scale_inputs(raw), raw)

    draw = _draw_regions if data.classes else _draw_surface if data.inputs[1:] else _draw_curve
    fold = ", last fold" if task.metadata["folds"] > 1 else ""
    return f"By {trial}{fold}. {draw(canvas, data, predict)}".strip()


def _draw_curve(canvas: Figure, data: Data, predict: PredictFunction) -> str:
    axes, train = canvas.subplots(), data.train
    x = np.linspace(train.raw.min(), train.raw.max(), CURVE_RESOLUTION)[:, None]
    legend: LegendEntries = {
        style.draw_points(axes, train.raw[:, 0], train.y[:, 0], GRAY, alpha=0.6): "training rows",
        axes.plot(x, predict(x).values[:, 0], lw=1.8)[0]: "fitted",
    }
    if data.oracle:
        legend[axes.plot(x, data.oracle(x), "--", color=TEXT_COLOR, lw=1)[0]] = "without noise"
    axes.set(xlabel=data.inputs[0].name, ylabel=data.targets[0].name)
    style.add_legend(canvas, legend)
    return ""


def _build_mesh(raw: Floats, resolution: int, margin: float = 0) -> tuple[Floats, Floats, Floats]:
    """Return a meshgrid over the first two inputs, and its rows with other inputs at the median."""
    low, high = raw.min(axis=0), raw.max(axis=0)
    ticks = np.linspace(low - margin * (high - low), high + margin * (high - low), resolution)
    x, y = np.meshgrid(ticks[:, 0], ticks[:, 1])
    rows = np.tile(np.median(raw, axis=0), (x.size, 1))
    rows[:, 0], rows[:, 1] = x.ravel(), y.ravel()
    return x, y, rows


def _draw_surface(canvas: Figure, data: Data, predict: PredictFunction) -> str:
    x, y, rows = _build_mesh(data.train.raw, SURFACE_RESOLUTION)
    surfaces = {"fitted": predict(rows).values[:, 0].reshape(x.shape)}
    if data.oracle:
        surfaces["without noise"] = data.oracle(rows).reshape(x.shape)
    values = np.array(list(surfaces.values()))
    levels = MaxNLocator(14).tick_values(np.nanmin(values), np.nanmax(values))
    grid = style.create_subplots(canvas, len(surfaces), 3 if data.oracle else 3.8)
    for axes, (title, z) in zip(grid, surfaces.items(), strict=True):
        contours = axes.contourf(x, y, z, levels)
        axes.set(title=title, xlabel=data.inputs[0].name, ylabel=data.inputs[1].name)
    canvas.colorbar(contours, ax=grid, label=wrap_label(data.targets[0].name, 40))
    if fixed_inputs := list(zip(data.inputs[2:], rows[0, 2:], strict=True)):
        settings = [f"{feature.name} = {format_number(value)}" for feature, value in fixed_inputs]
        return f"A slice at {join_names(settings)}, the training median."
    if len(data.train) > MAX_OVERLAY_POINTS:
        return ""
    grid[0].plot(*data.train.raw.T, "o", ms=2.5, mfc="white", mec=TEXT_COLOR, mew=0.4)
    return "Dots are the training rows."


def _draw_regions(canvas: Figure, data: Data, predict: PredictFunction) -> str:
    x, y, rows = _build_mesh(data.train.raw, REGION_RESOLUTION, margin=0.05)
    y_pred = np.ma.masked_equal(predict(rows).labels.reshape(x.shape), REJECTED)
    axes, class_count = canvas.subplots(), len(data.classes)
    extent = (float(x.min()), float(x.max()), float(y.min()), float(y.max()))
    image = axes.imshow(
        y_pred, extent=extent, origin="lower", aspect="auto", interpolation="nearest"
    )
    image.set(
        cmap=ListedColormap(PALETTE[:class_count]), clim=(-0.5, class_count - 0.5), alpha=0.18
    )
    legend: LegendEntries = {}
    for label, name in enumerate(data.classes):
        x, y = data.train.raw[data.train.labels == label].T
        legend[style.draw_points(axes, x, y, PALETTE[label], style.MARKERS[label], ms=4.5)] = name
    axes.set(xlabel=data.inputs[0].name, ylabel=data.inputs[1].name)
    axes.grid(False)
    style.add_legend(canvas, legend)
    rejected = " Rows in the white area are rejected." if np.ma.is_masked(y_pred) else ""
    return f"Markers are the training rows, and shading shows the decision regions.{rejected}"

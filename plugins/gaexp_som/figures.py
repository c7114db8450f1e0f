"""Report figures of a map: its U-matrix, hit map and component planes."""

import textwrap

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import PolyCollection
lazy from matplotlib.figure import Figure

import gaexp
from gaexp import Array, Model, Pipeline

MAX_PLANES, PLANES_PER_ROW = 18, 3
MAX_LABELED_SIDE = 12  # in units; on a larger map the labels would overlap
SQUARE = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
HEXAGON = np.array([(np.sin(angle), np.cos(angle)) for angle in np.arange(6) * np.pi / 3]) / 3**0.5


@gaexp.component("figure", title="U-matrix and hits", model="kohonen_map")
def map_overview(canvas: Figure, model: Model) -> str:
    """Each unit's mean distance to its neighbors, its hit count, and its cluster."""
    left, right = canvas.subplots(1, 2)
    _draw_heatmap(left, model, model["u_matrix"], "viridis", "mean distance to neighbors")
    _draw_heatmap(right, model, model["hits"], "Blues", "hits (training rows)")
    _draw_labels(right, model, model["hits"])
    canvas.set_figheight(1 + 2.9 * _compute_aspect_ratio(model))
    caption = (
        f"Each cell is a unit of the {model['lattice']} lattice, with up to {model['adjacent']} "
        "neighbors. Bright ridges in the U-matrix (left) separate groups of similar rows."
    )
    if model["clusters"] is not None and _draw_labels(left, model, model["clusters"]):
        caption += " Its numbers are the units' clusters."
    return caption


@gaexp.component("figure", title="Component planes", model="kohonen_map")
def component_planes(canvas: Figure, model: Model, pipeline: Pipeline) -> str:
    """A heatmap of each input over the map."""
    inputs = pipeline.preprocessor.inputs
    count = min(len(inputs), MAX_PLANES)
    column_count = 2 if count in (1, 2, 4) else PLANES_PER_ROW
    row_count = -(-count // column_count)
    for index, feature in enumerate(inputs[:count]):
        axes = canvas.add_subplot(row_count, column_count, index + 1)
        _draw_heatmap(axes, model, model["planes"][..., index], "viridis", feature.name)
    canvas.set_figheight(row_count * (0.85 + 5.6 / column_count * _compute_aspect_ratio(model)))
    caption = "The unscaled mean of each input over the training rows that a unit matches best."
    if count < len(inputs):
        caption += f" Only the first {count} of {len(inputs)} inputs are drawn."
    return caption


def _compute_aspect_ratio(model: Model) -> float:
    """Return the lattice's height over its width, clipped to fit a page."""
    width, height = np.ptp(model["positions"].reshape(-1, 2), axis=0) + 1
    return float(np.clip(height / width, 0.3, 1.2))


def _draw_heatmap(axes: Axes, model: Model, values: Array, cmap: str, title: str) -> None:
    corners = HEXAGON if model["lattice"] == "hexagonal" else SQUARE
    polygons = model["positions"].reshape(-1, 1, 2) + corners
    cells = PolyCollection(polygons, array=values.ravel(), cmap=cmap, edgecolors="#d9dee4", lw=0.3)
    axes.add_collection(cells)
    axes.autoscale(tight=True)
    axes.set(aspect="equal", title=textwrap.fill(title, 28))
    axes.invert_yaxis()  # unit 0 is at the top left
    axes.set_axis_off()
    axes.figure.colorbar(cells, ax=axes, location="bottom", shrink=0.8, aspect=25, pad=0.03)


def _draw_labels(axes: Axes, model: Model, values: Array) -> bool:
    """Label each unit with its value. Returns False if the map is too large for labels."""
    if max(values.shape) > MAX_LABELED_SIDE:
        return False
    bbox = {"boxstyle": "round,pad=0.12", "fc": "white", "lw": 0, "alpha": 0.8}
    font_size = 8 if max(values.shape) < 8 else 6
    for (x, y), value in zip(model["positions"].reshape(-1, 2), values.flat, strict=True):
        axes.text(x, y, str(value), ha="center", va="center", size=font_size, bbox=bbox)
    return True

"""The style and the drawing helpers that all figures use."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatter, LogLocator, NullLocator

from gaexp.typing import Array, Floats

type LegendEntries = dict[Artist, str]

PAGE_WIDTH = 6.3  # inches: the text width of an A4 page
# Okabe and Ito's colors, then two of Paul Tol's. All are colorblind-safe.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#882255")
LINE_STYLES = ("-", "--", "-.", ":") * 2  # distinguish lines in grayscale, and where they overlap
MARKERS = "os^DvPX*"
TEXT_COLOR, GRAY = "#1c2530", "#7a838d"
MAX_VECTOR_POINTS = 2000  # more points are rasterized, to keep the file small
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")

RC_PARAMS: dict[str, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": GRAY,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.labelcolor": TEXT_COLOR,
    "axes.prop_cycle": f"cycler(color={list(PALETTE)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # automatic title positioning is slow
    "date.converter": "concise",
    "figure.constrained_layout.hspace": 0.08,
    "figure.figsize": (PAGE_WIDTH, 3.2),
    "font.size": 9,
    "grid.color": "#e8ebee",
    "image.cmap": "viridis",
    "legend.fontsize": 8,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers reject Type 3 fonts
    "savefig.dpi": 200,
    "svg.fonttype": "none",  # the browser then finds a font for any script
    "svg.hashsalt": "gaexp",
    "text.color": TEXT_COLOR,
    "text.parse_math": False,
    "xtick.color": GRAY,
    "xtick.labelcolor": TEXT_COLOR,
    "xtick.labelsize": 8,
    "ytick.color": GRAY,
    "ytick.labelcolor": TEXT_COLOR,
    "ytick.labelsize": 8,
}


def select_scale(axes: Axes, axis: Literal["x", "y"], values: Floats, ratio: float = 20) -> None:
    """After plotting, use a log scale if `values` span `ratio`, or symlog if they include 0."""
    values = values[np.isfinite(values)]
    positive = values[values > 0]
    if not len(positive) or values.min() < 0 or positive.max() < ratio * positive.min():
        return
    set_scale = axes.set_xscale if axis == "x" else axes.set_yscale
    if len(positive) == len(values):
        set_scale("log")
    else:
        low, high = np.floor(np.log10([positive.min(), positive.max()]))
        set_scale("symlog", linthresh=10**low, linscale=max((high - low) / 8, 0.5))
        axes.autoscale_view()
        axes.set(**{f"{axis}lim": (-0.3 * 10**low, None)})
        getattr(axes, f"{axis}axis").get_major_locator().set_params(numticks=8)


def draw_points(axes: Axes, x: Array, y: Array, color: str, marker: str = "o", **kw: Any) -> Line2D:
    kw = {"ms": 3.5, "mew": 0, "alpha": 0.8, "rasterized": len(x) > MAX_VECTOR_POINTS} | kw
    return axes.plot(x, y, marker, color=color, **kw)[0]


def set_row_labels(canvas: Figure, axes: Axes, names: Sequence[str], extra_rows: float = 0) -> None:
    """Label the rows from the top, and set the height of `canvas` to fit them."""
    labels = [wrap_label(name, 36) for name in names]
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6 - extra_rows)
    axes.grid(False, axis="y")
    line_count = max(label.count("\n") for label in labels) + 1
    canvas.set_figheight(0.7 + (len(labels) + extra_rows) * max(0.28, 0.16 * line_count + 0.04))


def format_log_axes(canvas: Figure) -> None:
    """Replace the default log tick labels, which need mathtext: it is disabled for users' text."""
    for axis in (*(axes.xaxis, axes.yaxis) for axes in canvas.axes):
        if "log" not in axis.get_scale():
            continue
        low, high = sorted(np.abs(axis.get_view_interval()))
        axis.set_minor_locator(NullLocator())
        if isinstance(axis.get_major_formatter(), LogFormatter):
            is_fixed_point = low > 1e-4 and high < 1e6
            axis.set_major_formatter("{x:,g}" if is_fixed_point else _format_power_of_ten)
        if isinstance(locator := axis.get_major_locator(), LogLocator):
            locator.set_params(numticks=8, subs=(1, 2, 5) if high < 100 * low else (1,))


def _format_power_of_ten(value: float, _tick_index: float) -> str:
    if value == 0:
        return "0"
    mantissa, exponent = f"{value:.0e}".split("e")
    factor = "" if mantissa == "1" else f"{mantissa}\N{MULTIPLICATION SIGN}"
    return f"{factor}10{str(int(exponent)).translate(SUPERSCRIPTS)}"


def add_legend(canvas: Figure, entries: LegendEntries) -> None:
    """Add a legend below the axes, in as many columns as fit, and enlarge `canvas` for it."""
    column_count = int(np.clip(92 // (max(map(len, entries.values())) + 7), 1, len(entries)))
    labels = [wrap_label(label, 85) for label in entries.values()]
    canvas.legend(list(entries), labels, loc="outside lower center", ncols=column_count)
    canvas.set_figheight(canvas.get_figheight() + 0.19 * math.ceil(len(entries) / column_count))


def describe_omitted_arms(drawn_count: int, arm_count: int) -> str:
    return f" Only the first {drawn_count} arms are drawn." if drawn_count < arm_count else ""


def wrap_label(label: str, width: int) -> str:
    """Wrap `label` at `width` characters, between its sweep axes if possible."""
    lines = [""]
    for segment in label.replace(",", ",\n").split("\n"):
        if lines[-1] and len(lines[-1] + segment) > width:
            lines.append("")
        lines[-1] += segment
    return "\n".join(textwrap.fill(line, width) for line in lines)


def create_subplots(
    canvas: Figure, count: int, height: float, max_columns: int = 3, sharey: bool = False
) -> list[Axes]:
    """Create a grid of `count` axes, each `height` inches high."""
    row_count = math.ceil(count / max_columns)
    column_count = math.ceil(count / row_count)
    grid = list(canvas.subplots(row_count, column_count, squeeze=False, sharey=sharey).flat)
    for unused in grid[count:]:
        unused.remove()
    canvas.set_figheight(row_count * height)
    return grid[:count]

"""Line and scatter plots, with linear or logarithmic axes."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from rich.text import Text
from textual.geometry import Size

from gaexp.tui.charts.canvas import BrailleCanvas
from gaexp.tui.themes import Palette
from gaexp.typing import Floats

LINE_MARKER, DOT_MARKER = "━", "∙"
CELLS_PER_TICK = Size(12, 3)
MAX_MAGNITUDE = 1e150  # keeps the range of a diverging curve finite


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    is_log: bool

    @classmethod
    def from_values(cls, values: Floats, prefer_log: bool = False) -> Self:
        """Logarithmic if `prefer_log` and no value is negative. Zeros are then clipped to `low`."""
        values = values[np.isfinite(values)].clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
        is_log = prefer_log and bool((values >= 0).all() and values.any())
        values = values[values > 0] if is_log else values
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
        if math.isclose(low, high, abs_tol=0 if is_log else 1 / MAX_MAGNITUDE):
            margin = abs(low) / 2 if is_log or abs(low) > 1 / MAX_MAGNITUDE else 1
            low, high = low - margin, high + margin
        return cls(low, high, is_log)

    def normalize(self, values: Floats) -> Floats:
        """Map `values` to the range from 0 at `low` to 1 at `high`."""
        values, limits = values.clip(self.low, self.high), np.array([self.low, self.high])
        values, (low, high) = (np.log(values), np.log(limits)) if self.is_log else (values, limits)
        return np.asarray((values - low) / (high - low))

    def compute_ticks(self, max_count: int) -> list[float]:
        if self.is_log and self.high / 10 >= self.low:
            return self._compute_log_ticks(max_count)
        unit = 10.0 ** math.floor(math.log10((self.high - self.low) / max_count))
        for step in (unit, 2 * unit, 5 * unit, 10 * unit, 20 * unit):
            multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
            if len(multiples) <= max_count:
                break
        return [n * step for n in multiples] if multiples[1:] else [self.low, self.high]

    def _compute_log_ticks(self, max_count: int) -> list[float]:
        powers = range(math.floor(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
        for factors in ((1, 2, 5), (1, 3), (1,)):
            candidates = (factor * 10.0**power for power in powers for factor in factors)
            ticks = [tick for tick in candidates if self.low <= tick <= self.high]
            if len(ticks) <= max_count:
                break
        return ticks[:: math.ceil(len(ticks) / max_count) or 1]


def format_ticks(ticks: list[float]) -> list[str]:
    """Use the fewest significant digits that make the labels distinct."""
    for digits in range(3, 16):
        labels = [_format_tick(tick, digits) for tick in ticks]
        if len(set(labels)) == len(labels):
            break
    return labels


def _format_tick(value: float, digits: int) -> str:
    for unit, suffix in ((1e6, "M"), (1e3, "k")):
        if unit <= abs(value) < 1e9:
            return f"{value / unit:.{digits}g}{suffix}"
    return f"{value:.{digits}g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


@dataclass(frozen=True)
class Series:
    x: Floats
    y: Floats
    color_index: int | None
    """An index into `Palette.series`, or None for gray."""
    label: str = ""
    marker: str = LINE_MARKER
    """`LINE_MARKER`, `DOT_MARKER`, or a character to put at each point."""

    def get_finite_points(self) -> tuple[Floats, Floats]:
        x, y = np.asarray(self.x, float), np.asarray(self.y, float)
        is_finite = np.isfinite(x) & np.isfinite(y)
        return x[is_finite], y[is_finite]

    def get_color(self, palette: Palette) -> str:
        return palette.muted if self.color_index is None else palette.series[self.color_index]


@dataclass(frozen=True)
class Plot:
    """A `Painter`. Later series are drawn over earlier ones."""

    series: Sequence[Series]
    x_label: str = ""
    log_axes: Collection[str] = ()
    """Which of "x" and "y" are logarithmic, if their values allow it."""
    format_x_ticks: Callable[[list[float]], list[str]] = format_ticks

    def __call__(self, size: Size, palette: Palette) -> list[Text]:
        points = [series.get_finite_points() for series in self.series]
        if not any(len(x) for x, _ in points):
            return _draw_message("No data yet", size, palette)
        all_x, all_y = map(np.concatenate, zip(*points, strict=True))
        x_axis = Axis.from_values(all_x, "x" in self.log_axes)
        y_axis = Axis.from_values(all_y, "y" in self.log_axes)
        height = size.height - 3
        y_ticks = y_axis.compute_ticks(max(2, min(4, height // 2), height // CELLS_PER_TICK.height))
        y_labels = format_ticks(y_ticks)
        margin = max(map(len, y_labels), default=0) + 1
        if height < 1 or size.width < margin + CELLS_PER_TICK.width:
            return _draw_message("Too small", size, palette)
        canvas = BrailleCanvas(size.width - margin, height)
        for series, (x, y) in zip(self.series, points, strict=True):
            x, y, color = x_axis.normalize(x), y_axis.normalize(y), series.get_color(palette)
            if series.marker == LINE_MARKER and len(x) > 1:
                canvas.draw_line(x, y, color)
            elif series.marker == DOT_MARKER:
                canvas.draw_dots(x, y, color)
            else:
                canvas.draw_markers(x, y, series.marker, color)
        tick_rows = map(canvas.to_row, y_axis.normalize(np.array(y_ticks)))
        labels_by_row = dict(zip(tick_rows, y_labels, strict=True))
        lines = [
            Text.assemble(
                (labels_by_row.get(row, "").rjust(margin - 1), palette.muted),
                ("┤" if row in labels_by_row else "│", palette.faint),
                line,
            )
            for row, line in enumerate(canvas.render_lines())
        ]
        lines += self._draw_x_axis(x_axis, canvas, margin, palette)
        return [*lines, self._draw_legend(x_axis, y_axis, size.width, palette)]

    def _draw_x_axis(
        self, axis: Axis, canvas: BrailleCanvas, margin: int, palette: Palette
    ) -> list[Text]:
        ticks = axis.compute_ticks(max(3, canvas.width // CELLS_PER_TICK.width + 1))
        line, labels = ["─"] * canvas.width, ""
        columns = map(canvas.to_column, axis.normalize(np.array(ticks)))
        for column, label in zip(columns, self.format_x_ticks(ticks), strict=True):
            start = min(margin + column - len(label) // 2, margin + canvas.width - len(label))
            if label and (start > len(labels) or not labels):
                line[column], labels = "┬", labels.ljust(start) + label
        return [Text("└".rjust(margin) + "".join(line), palette.faint), Text(labels, palette.muted)]

    def _draw_legend(self, x_axis: Axis, y_axis: Axis, width: int, palette: Palette) -> Text:
        series_by_label = {series.label: series for series in self.series if series.label}
        legend = Text("  ").join(
            Text.assemble((series.marker, series.get_color(palette)), f" {label}")
            for label, series in series_by_label.items()
        )
        axes = {"x": x_axis, "y": y_axis}
        log_note = ", ".join(f"log {name}" for name, axis in axes.items() if axis.is_log)
        caption = Text(" · ".join(filter(None, [self.x_label, log_note])), palette.muted)
        if legend.cell_len + caption.cell_len >= width:
            caption.plain = log_note
        legend.truncate(max(0, width - caption.cell_len - 1), overflow="ellipsis", pad=True)
        return Text.assemble(legend, " ", caption)


def _draw_message(message: str, size: Size, palette: Palette) -> list[Text]:
    return [Text()] * ((size.height - 1) // 2) + [Text(message.center(size.width), palette.muted)]

"""Heatmaps and confusion matrices."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rich.text import Text
from textual.color import Color, Gradient
from textual.geometry import Size

from gaexp.tui.charts.canvas import apply_styles
from gaexp.tui.charts.plot import Axis, format_ticks
from gaexp.tui.themes import Palette
from gaexp.typing import Floats, Integers

VIRIDIS = Gradient.from_colors("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")
COLORMAP = [VIRIDIS.get_color(fraction).hex for fraction in np.linspace(0, 1, 16).tolist()]
MAX_CELL_WIDTH, MAX_LABEL_WIDTH = 12, 16


@dataclass(frozen=True)
class Heatmap:
    """A `Painter`. A terminal cell shows two square pixels, one above the other. NaN is blank."""

    values: Floats

    def __call__(self, size: Size, palette: Palette) -> list[Text]:
        values = np.atleast_2d(np.asarray(self.values, float))
        axis, colors = Axis.from_values(values.ravel()), [*COLORMAP, palette.background]
        levels = (axis.normalize(values) * (len(COLORMAP) - 1)).round()
        color_indices = np.nan_to_num(levels, nan=len(COLORMAP)).astype(int)
        pixels = _resize_image(color_indices, 2 * max(1, size.height - 1), size.width)
        if len(pixels) % 2:
            pixels = np.pad(pixels, ((0, 1), (0, 0)), constant_values=len(COLORMAP))
        styles = [f"{upper} on {lower}" for upper in colors for lower in colors]
        style_indices = pixels[::2] * len(colors) + pixels[1::2]
        lines = [apply_styles("▀" * len(row), row, styles) for row in style_indices]
        low, high = format_ticks([axis.low, axis.high])
        colorbar = Text.assemble(f"{low} ", *(("■", color) for color in COLORMAP[::2]), f" {high}")
        colorbar.stylize_before(palette.muted)
        return _pad_to_center([*lines, colorbar], size)


@dataclass(frozen=True)
class ConfusionMatrix:
    """A `Painter` of `counts`, with a row per observed class and a column per predicted class."""

    counts: Integers
    row_labels: Sequence[str]
    column_labels: Sequence[str]

    def __call__(self, size: Size, palette: Palette) -> list[Text]:
        margin = min(max(map(len, [*self.row_labels, "observed"])), MAX_LABEL_WIDTH) + 1
        width = min((size.width - margin) // len(self.column_labels), MAX_CELL_WIDTH)
        if width <= len(str(self.counts.max())) or len(self.row_labels) + 2 > size.height:
            return Heatmap(self.counts.astype(float))(size, palette)
        padding = min((size.height - 2) // len(self.row_labels) - 1, 2) // 2
        headers = [_format_cell(label, width, palette.text) for label in self.column_labels]
        title = _format_cell("predicted", width * len(headers), palette.muted)
        lines = [
            Text.assemble(" " * margin, title),
            Text.assemble(_format_cell("observed", margin, palette.muted), *headers),
        ]
        for index, (label, row) in enumerate(zip(self.row_labels, self.counts, strict=True)):
            fractions = enumerate(row / (row.sum() or 1))
            styles = [_get_cell_style(value, i == index, palette) for i, value in fractions]
            blank = Text.assemble(" " * margin, *((" " * width, style) for style in styles))
            cells = [_format_cell(str(n), width, s) for n, s in zip(row, styles, strict=True)]
            line = Text.assemble(_format_cell(label, margin, palette.text), *cells)
            lines += [*[blank] * padding, line, *[blank] * padding]
        return _pad_to_center(lines, size)


def _resize_image(image: Integers, height: int, width: int) -> Integers:
    """Enlarge `image` by an integer factor, which keeps pixel sizes equal, or subsample it."""
    factor = min(height / image.shape[0], width / image.shape[1])
    factor = int(factor) or factor
    rows, columns = ((np.arange(max(1, int(n * factor))) / factor).astype(int) for n in image.shape)
    return np.asarray(image[np.ix_(rows, columns)])


def _get_cell_style(fraction: float, is_correct: bool, palette: Palette) -> str:
    color = Color.parse(palette.primary if is_correct else palette.warning)
    background = Color.parse(palette.background).blend(color, 0.06 + fraction / 2)
    return f"{palette.text} on {background.hex}"


def _format_cell(text: str, width: int, style: str) -> Text:
    cell = Text(text, style)
    cell.truncate(width - 1, overflow="ellipsis")
    cell.align("center", width)
    return cell


def _pad_to_center(lines: list[Text], size: Size) -> list[Text]:
    padded = [Text.assemble(" " * ((size.width - line.cell_len) // 2), line) for line in lines]
    return [Text()] * ((size.height - len(lines)) // 2) + padded

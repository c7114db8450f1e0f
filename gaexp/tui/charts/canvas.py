"""A canvas of braille characters, each two dots wide and four dots high."""

from collections.abc import Sequence

import numpy as np
from rich.text import Span, Text

from gaexp.typing import Floats, Integers

BRAILLE_BASE = 0x2800
DOT_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]], np.uint32)


class BrailleCanvas:
    """`x` and `y` run from 0 to 1, from the bottom left. A cell has the color last drawn in it."""

    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = width, height
        self._dot_bits = np.zeros((height, width), np.uint32)
        self._markers = np.full((height, width), ord(" "), np.uint32)
        self._color_indices = np.zeros((height, width), int)
        self._colors = [""]

    def to_column(self, x: float) -> int:
        return round(x * (2 * self.width - 1)) // 2

    def to_row(self, y: float) -> int:
        return round((1 - y) * (4 * self.height - 1)) // 4

    def draw_dots(self, x: Floats, y: Floats, color: str) -> None:
        columns, rows = self._to_dot_indices(x, y)
        cells = (rows // 4, columns // 2)
        np.bitwise_or.at(self._dot_bits, cells, DOT_BITS[rows % 4, columns % 2])
        self._color_indices[cells] = self._add_color(color)

    def draw_line(self, x: Floats, y: Floats, color: str) -> None:
        columns, rows = self._to_dot_indices(x, y)
        segment_lengths = np.maximum(np.abs(np.diff(columns)), np.abs(np.diff(rows))).clip(1)
        distances = np.concatenate([[0], segment_lengths.cumsum()])
        steps = np.arange(distances[-1] + 1)
        self.draw_dots(np.interp(steps, distances, x), np.interp(steps, distances, y), color)

    def draw_markers(self, x: Floats, y: Floats, marker: str, color: str) -> None:
        """Put the character `marker` at each point, over any dots."""
        columns, rows = self._to_dot_indices(x, y)
        cells = (rows // 4, columns // 2)
        self._markers[cells], self._color_indices[cells] = ord(marker), self._add_color(color)

    def render_lines(self) -> list[Text]:
        has_dots = (self._dot_bits > 0) & (self._markers == ord(" "))
        code_points = np.where(has_dots, BRAILLE_BASE + self._dot_bits, self._markers)
        return [
            apply_styles("".join(map(chr, row.tolist())), color_indices, self._colors)
            for row, color_indices in zip(code_points, self._color_indices, strict=True)
        ]

    def _to_dot_indices(self, x: Floats, y: Floats) -> tuple[Integers, Integers]:
        columns, rows = x * (2 * self.width - 1), (1 - y) * (4 * self.height - 1)
        return columns.round().astype(int), rows.round().astype(int)

    def _add_color(self, color: str) -> int:
        self._colors.append(color)
        return len(self._colors) - 1


def apply_styles(line: str, indices: Integers, styles: Sequence[str]) -> Text:
    """Give `line[i]` the style `styles[indices[i]]`."""
    starts = np.flatnonzero(np.diff(indices, prepend=-1)).tolist()
    ranges = zip(starts, [*starts[1:], len(indices)], strict=True)
    return Text(line, spans=[Span(start, end, styles[indices[start]]) for start, end in ranges])

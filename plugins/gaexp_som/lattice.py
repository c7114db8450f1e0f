"""The topology of a map. Its units are indexed in row-major order, from 0."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaexp import Booleans, Floats, Integers


@dataclass(frozen=True)
class Lattice:
    """A grid of units. On a hexagonal lattice, odd rows are shifted right by half a unit.

    A function of the offset between the units a and b is one lookup in a table of all offsets:
    ``table[offset_indices[a] - offset_indices[b] + len(table) // 2]``.
    """

    row_count: int
    column_count: int
    neighbor_count: int = 8
    """Of an inner unit: 8 or 4 on a rectangular lattice, 6 on a hexagonal one."""

    @property
    def unit_count(self) -> int:
        return self.row_count * self.column_count

    @property
    def is_hexagonal(self) -> bool:
        return self.neighbor_count == 6

    @cached_property
    def positions(self) -> Floats:
        """Each unit's (x, y). The nearest units are 1 apart."""
        row, x = self._coordinates
        return np.column_stack([x / self._x_resolution, row * np.sqrt(self._squared_row_height)])

    @cached_property
    def offset_indices(self) -> Integers:
        row, x = self._coordinates
        return row * (2 * self.column_count * self._x_resolution - 1) + x

    @cached_property
    def offset_distances(self) -> Floats:
        """The table of each offset's length."""
        width = self.column_count * self._x_resolution
        dy, dx = np.ogrid[1 - self.row_count : self.row_count, 1 - width : width]
        squares: Floats = (dx / self._x_resolution) ** 2 + self._squared_row_height * dy**2
        return np.sqrt(squares).ravel()

    def get_distances(self, a: Integers, b: Integers) -> Floats:
        offsets = self.offset_indices[a] - self.offset_indices[b]
        return self.offset_distances[offsets + len(self.offset_distances) // 2]

    def is_adjacent(self, a: Integers, b: Integers) -> Booleans:
        distances = self.get_distances(a, b)
        return (distances > 0) & (distances <= (1.5 if self.neighbor_count == 8 else 1))

    @cached_property
    def adjacent_pairs(self) -> tuple[Integers, Integers]:
        """Each unordered pair of adjacent units."""
        grid = np.arange(self.unit_count).reshape(self.row_count, self.column_count)
        a = np.concatenate([grid[:, :-1], grid[:-1], grid[:-1, :-1], grid[:-1, 1:]], axis=None)
        b = np.concatenate([grid[:, 1:], grid[1:], grid[1:, 1:], grid[1:, :-1]], axis=None)
        is_adjacent = self.is_adjacent(a, b)
        return a[is_adjacent], b[is_adjacent]

    def compute_u_matrix(self, codebook: Floats) -> Floats:
        """Return each unit's mean distance to the adjacent units, in the input space."""
        a, b = self.adjacent_pairs
        distances = np.linalg.norm(codebook[a] - codebook[b], axis=1)
        endpoints = np.concatenate([a, b])
        sums = np.bincount(endpoints, np.tile(distances, 2), self.unit_count)
        counts = np.bincount(endpoints, minlength=self.unit_count)
        with np.errstate(invalid="ignore"):  # a single unit has no neighbor
            return (sums / counts).reshape(self.row_count, -1)

    @property
    def _x_resolution(self) -> int:
        """Coordinate steps per column. Half steps keep hexagonal offsets integral."""
        return 2 if self.is_hexagonal else 1

    @property
    def _squared_row_height(self) -> float:
        return 0.75 if self.is_hexagonal else 1.0

    @property
    def _coordinates(self) -> tuple[Integers, Integers]:
        row, column = np.divmod(np.arange(self.unit_count), self.column_count)
        return row, column * self._x_resolution + row % self._x_resolution

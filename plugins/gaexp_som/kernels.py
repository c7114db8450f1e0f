"""Compiled loops over a map's units: the BMU search, and the online and batch updates.

`weights` has the shape (inputs, units), so that every inner loop runs along the units and is
vectorized. The kernels compute in the precision of their arrays. See `Lattice` for `offsets`.
"""

from typing import Any

import numpy as np

import gaexp
from gaexp import Floats, Integers


@gaexp.kernel(fast="fuse", inline=True, allocates=False)
def _write_squared_distances(weights: Floats, row: Floats, squares: Floats) -> None:
    squares[:] = 0
    unrolled_end = len(row) - len(row) % 4
    for i in range(0, unrolled_end, 4):  # unrolling saves most loads and stores of `squares`
        w0, w1, w2, w3 = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        x0, x1, x2, x3 = row[i], row[i + 1], row[i + 2], row[i + 3]
        for unit in range(len(squares)):
            a, b, c, d = w0[unit] - x0, w1[unit] - x1, w2[unit] - x2, w3[unit] - x3
            squares[unit] = squares[unit] + a * a + b * b + c * c + d * d
    for i in range(unrolled_end, len(row)):
        plane, value = weights[i], row[i]
        for unit in range(len(squares)):
            squares[unit] += (plane[unit] - value) * (plane[unit] - value)


@gaexp.kernel(inline=True, allocates=False)
def _find_argmin(bits: Integers) -> Any:
    """Return the first argmin of non-negative floats, whose integer views have the same order.

    The compiler vectorizes an integer minimum, but neither a float minimum nor an argmin.
    """
    minimum = bits[0]
    for unit in range(len(bits)):
        minimum = min(minimum, bits[unit])
    index = length = np.int32(len(bits))
    for unit in range(len(bits)):
        index = min(index, np.int32(unit) if bits[unit] == minimum else length)
    return index


@gaexp.kernel(fast="fuse", inline=True, allocates=False)
def _gather_neighborhood(table: Floats, offsets: Integers, bmu: int, scale: Any, h: Floats) -> None:
    """Write each unit's neighborhood weight around `bmu`, times `scale`, to `h`."""
    shift = len(table) // 2 - offsets[bmu]
    for unit in range(len(h)):
        h[unit] = scale * table[np.uint64(offsets[unit] + shift)]


@gaexp.kernel(fast="fuse", allocates=False)
def _rank_units(
    weights: Floats, x: Floats, squares: Floats, bits: Integers, bmus: Integers, distances: Floats
) -> None:
    for row in range(len(x)):
        _write_squared_distances(weights, x[row], squares)
        for rank in range(bmus.shape[1]):
            unit = bmus[row, rank] = _find_argmin(bits)
            if rank == 0:
                distances[row] = np.sqrt(squares[unit])
            squares[unit] = np.inf


def find_best_matching_units(weights: Floats, x: Floats, count: int = 1) -> tuple[Integers, Floats]:
    """Return each row's `count` nearest units (ties: lower index first), and its BMU distance."""
    if len(weights) != x.shape[1] or not weights.size:  # the kernels check no bounds
        raise ValueError(f"weights of shape {weights.shape} do not match {x.shape[1]} inputs")
    weights = np.ascontiguousarray(weights)
    squares = np.empty(weights.shape[1], weights.dtype)
    bmus, distances = np.empty((len(x), count), np.int64), np.empty(len(x))
    x = np.ascontiguousarray(x, weights.dtype).view()
    x.flags.writeable = False  # like a dataset's rows, so that one compiled signature serves both
    _rank_units(weights, x, squares, squares.view(f"i{squares.itemsize}"), bmus, distances)
    return bmus, distances


@gaexp.kernel(fast="fuse")
def train_online(
    weights: Floats, x: Floats, rates: Floats, tables: Floats, levels: Integers, offsets: Integers
) -> Floats:
    """Apply w += learning rate * h * (x - w) for each row, in float32. Returns the BMU distances.

    `tables[levels[row]]` is the neighborhood function h by lattice offset, at that row's radius.
    """
    unit_count = weights.shape[1]
    squares, step_sizes = np.empty(unit_count, np.float32), np.empty(unit_count, np.float32)
    bits, distances = squares.view(np.int32), np.empty(len(x))
    for row in range(len(x)):
        _write_squared_distances(weights, x[row], squares)
        bmu = _find_argmin(bits)
        distances[row] = np.sqrt(squares[bmu])
        _gather_neighborhood(tables[levels[row]], offsets, bmu, rates[row], step_sizes)
        for i in range(len(weights)):
            plane, value = weights[i], x[row, i]
            for unit in range(unit_count):
                plane[unit] += step_sizes[unit] * (value - plane[unit])
    return distances


@gaexp.kernel
def sum_by_unit(values: Floats, bmus: Integers, unit_count: int) -> Floats:
    """Sum the rows of `values` by their BMU, to the shape (units, columns)."""
    sums = np.zeros((unit_count, values.shape[1]))
    for row in range(len(values)):
        for column in range(values.shape[1]):
            sums[bmus[row], column] += values[row, column]
    return sums


@gaexp.kernel(fast="fuse")
def train_batch(
    weights: Floats, row_sums: Floats, hits: Integers, table: Floats, offsets: Integers
) -> None:
    """Set w = sum(h x) / sum(h) over all rows. A unit with sum(h) = 0 keeps its weights."""
    input_count, unit_count = weights.shape
    numerators, denominators = np.zeros((input_count, unit_count)), np.zeros(unit_count)
    h = np.empty(unit_count)
    for bmu in range(unit_count):
        if hits[bmu]:
            _gather_neighborhood(table, offsets, bmu, 1.0, h)
            for unit in range(unit_count):
                denominators[unit] += h[unit] * hits[bmu]
            for i in range(input_count):
                plane, row_sum = numerators[i], row_sums[bmu, i]
                for unit in range(unit_count):
                    plane[unit] += h[unit] * row_sum
    for i in range(input_count):
        for unit in range(unit_count):
            if denominators[unit] > 0:
                weights[i, unit] = numerators[i, unit] / denominators[unit]

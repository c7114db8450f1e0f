"""Allocation of the layer buffers and row tiles on which the kernels in `passes` operate."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from gaexp import Floats, Kernel
from gaexp_mlp import passes
from gaexp_mlp.passes import TILE_ROWS, NetworkBuffers, Tiles
from gaexp_mlp.vector_math import pad_length

CACHE_LINE_BYTES = 64
MAX_INPUT = 1e30  # an outlier must saturate the units, not overflow to inf and then NaN


def allocate_aligned(shape: int | tuple[int, ...], dtype: Any) -> Floats:
    """Return zeros that start on a cache line, so that no vector load straddles two lines."""
    size = (math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE_BYTES
    return memory[start : start + size].view(dtype).reshape(shape)  # type: ignore[no-any-return]


def create_buffers(
    sizes: Sequence[int],
    forwards: Sequence[Kernel[..., None]],
    backwards: Sequence[Kernel[..., None]] = (),
    loss: Kernel[..., None] | None = None,
    dtype: Any = np.float32,
) -> NetworkBuffers:
    """Compile the kernels and allocate. A loss needs `loss`, and a gradient also `backwards`."""
    values = allocate_aligned(sum(size + 1 for size in sizes[1:]) * TILE_ROWS, dtype)
    layers, loss_sum = np.zeros(len(forwards), passes.LAYER_DTYPE), np.zeros(1)
    weight_offset, offset = 0, TILE_ROWS
    for index, (input_count, unit_count) in enumerate(pairwise(sizes)):
        forward = forwards[index].get_address(values, 0, 0)
        backward = backwards[index].get_address(values, values, 0, 0) if backwards else 0
        layers[index] = (input_count + 1, unit_count, weight_offset, offset, forward, backward)
        values[offset - TILE_ROWS : offset] = 1
        weight_offset += (input_count + 1) * unit_count
        offset += (unit_count + 1) * TILE_ROWS
    buffers = NetworkBuffers(layers, 0, 0, values, allocate_aligned(len(values), dtype), loss_sum)
    if loss is None:
        return buffers
    tiles = Tiles(values, values, 0)
    return buffers._replace(
        loss_address=loss.get_address(values, values, values, 0, 0, 0, dtype(0), loss_sum),
        accumulate_address=passes.accumulate_tile.get_address(buffers, values, tiles, 0, values),
    )


def prepend_bias_column(x: Floats, dtype: Any) -> Floats:
    """Return `x`, clipped to `MAX_INPUT`, after a column of ones."""
    augmented = np.empty((len(x), x.shape[1] + 1), dtype)
    augmented[:, 0] = 1
    np.clip(x, -MAX_INPUT, MAX_INPUT, out=augmented[:, 1:], casting="same_kind")
    return augmented


def allocate_tiles(row_count: int, x: Floats, y: Floats) -> Tiles:
    """Allocate tiles for `row_count` rows with the columns and dtypes of `x` and `y`."""
    length = pad_length.function(row_count)
    x_tiles, y_tiles = (allocate_aligned(length * array.shape[1], array.dtype) for array in (x, y))
    return Tiles(x_tiles, y_tiles, row_count)


def build_tiles(x: Floats, y: Floats) -> Tiles:
    """Pack all rows into tiles. `x` must include the bias column."""
    tiles, row_indices = allocate_tiles(len(x), x, y), np.arange(len(x))
    passes.pack_tiles(x, row_indices, tiles.x)
    passes.pack_tiles(y, row_indices, tiles.y)
    return tiles

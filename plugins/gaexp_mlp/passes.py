"""The forward and backward pass, over a tile of rows.

Weights are ordered by layer, then by unit: the bias, then the incoming weights. A tile is
feature-major, with `stride` values for each feature, after a feature of ones for the biases, so
SIMD vectors run along the rows. In a one-row tile, whose stride is 1, they run along the features.
"""

from typing import Any, NamedTuple

import numpy as np

import gaexp
from gaexp import Array, Floats, Integers, call_at
from gaexp_mlp.matmul import add_dot_products, compute_dot_products, multiply, multiply_narrow
from gaexp_mlp.vector_math import PADDING_MULTIPLE, pad_length

TILE_ROWS = 320  # a few layers fit in the L1 cache; a power of two would cause cache aliasing

_0: Any = np.int64(0)
_1: Any = np.int64(1)
"""Passed instead of literals, for each of which Numba would compile the callee again."""

_LAYER_FIELDS = ("fan_in", "unit_count", "weight_offset", "offset", "forward", "backward")
LAYER_DTYPE = np.dtype([(name, np.int64) for name in _LAYER_FIELDS])
"""`fan_in` includes the bias. `offset` indexes `values` and `deltas`. Kernels are addresses."""


class NetworkBuffers(NamedTuple):
    """A network's layer records, kernel addresses and scratch arrays."""

    layers: Array
    loss_address: int
    accumulate_address: int
    """Of `accumulate_tile`, which a call by name would compile into each caller."""
    values: Floats
    """Each layer's outputs, preceded by `TILE_ROWS` ones."""
    deltas: Floats
    loss_sum: Floats
    """One float64, to which the loss kernel adds."""


class Tiles(NamedTuple):
    """Rows in tiles of `TILE_ROWS`. The stride of the last tile is its padded row count."""

    x: Floats
    y: Floats
    row_count: int


@gaexp.kernel(inline=True, allocates=False)
def forward(net: NetworkBuffers, weights: Floats, x: Floats, stride: int) -> None:
    """Fill `net.values` from the tile at the start of `x`."""
    inputs, start = x, _0
    for layer in net.layers:
        fan_in, count = layer.fan_in, layer.unit_count
        matrix = (weights, layer.weight_offset, fan_in)
        pre_activations = (net.values, layer.offset, stride)
        if stride == 1:
            compute_dot_products((inputs, start, _0), matrix, pre_activations, count, fan_in)
        else:
            multiply((*matrix, _1), (inputs, start, stride), pre_activations, count, stride, fan_in)
        call_at(layer.forward, (net.values[layer.offset :], count, stride))
        inputs, start = net.values, layer.offset - stride


@gaexp.kernel(inline=True, allocates=False)
def apply_loss(net: NetworkBuffers, y: Floats, stride: int, row_count: int, scale: float) -> None:
    """Add the tile's loss to `net.loss_sum`, and set the output deltas, multiplied by `scale`."""
    offset, count = net.layers[-1].offset, net.layers[-1].unit_count
    outputs, deltas, factor = net.values[offset:], net.deltas[offset:], net.deltas.dtype.type(scale)
    call_at(net.loss_address, (outputs, y, deltas, count, stride, row_count, factor, net.loss_sum))
    if row_count < stride:
        for unit in range(count):
            deltas[unit * stride + row_count : (unit + 1) * stride] = 0


@gaexp.kernel(inline=True, allocates=False)
def backward(
    net: NetworkBuffers, weights: Floats, x: Floats, stride: int, gradient: Floats
) -> None:
    """Backpropagate the output deltas. Adds to `gradient`, or overwrites it if `stride` is 1."""
    for index in range(len(net.layers) - 1, -1, -1):
        layer, input_offset = net.layers[index], net.layers[index - 1].offset
        fan_in, count, offset = layer.fan_in, layer.unit_count, layer.offset
        call_at(layer.backward, (net.values[offset:], net.deltas[offset:], count, stride))
        deltas, input_deltas = (net.deltas, offset, stride), (net.deltas, input_offset, stride)
        inputs = (net.values, input_offset - stride, stride) if index else (x, _0, stride)
        start, layer_gradient = layer.weight_offset + 1, (gradient, layer.weight_offset, fan_in)
        if index and stride == 1:
            matrix = (weights, start, fan_in)
            multiply_narrow((*deltas, _1), matrix, input_deltas, _1, _0, fan_in - 1, count)
        elif index:
            multiply((weights, start, _1, fan_in), deltas, input_deltas, fan_in - 1, stride, count)
        if stride == 1:
            multiply_narrow((*deltas, _1), inputs, layer_gradient, count, _0, fan_in, _1)
        else:
            add_dot_products(deltas, inputs, layer_gradient, count, fan_in, stride)


@gaexp.kernel(allocates=False)
def accumulate_tile(
    net: NetworkBuffers, weights: Floats, tiles: Tiles, start: int, gradient: Floats
) -> None:
    """Add the loss of the tile at row `start`, and its gradient unless `gradient` is empty."""
    row_count = min(TILE_ROWS, tiles.row_count - start)
    x, y = tiles.x[start * net.layers[0].fan_in :], tiles.y[start * net.layers[-1].unit_count :]
    stride = pad_length(row_count)
    forward(net, weights, x, stride)
    apply_loss(net, y, stride, row_count, 1 / tiles.row_count)
    if len(gradient):
        backward(net, weights, x, stride, gradient)


@gaexp.kernel(allocates=False)
def compute_mean_loss(
    net: NetworkBuffers, weights: Floats, tiles: Tiles, gradient: Floats
) -> float:
    """Return the mean loss over the rows, and write its gradient unless `gradient` is empty."""
    net.loss_sum[0], gradient[:] = 0, 0
    for start in range(0, tiles.row_count, TILE_ROWS):
        call_at(net.accumulate_address, (net, weights, tiles, start, gradient))
    return net.loss_sum[0] / tiles.row_count  # type: ignore[no-any-return]


@gaexp.kernel(allocates=False)
def compute_population_losses(
    net: NetworkBuffers, population: Floats, tiles: Tiles, losses: Floats
) -> None:
    """Write each individual's mean loss. Tiles are the outer loop, so each stays in the cache."""
    losses[:] = 0
    for start in range(0, tiles.row_count, TILE_ROWS):
        for index in range(len(population)):
            net.loss_sum[0], weights = losses[index], population[index]
            call_at(net.accumulate_address, (net, weights, tiles, start, weights[:0]))
            losses[index] = net.loss_sum[0]
    for index in range(len(population)):
        losses[index] /= tiles.row_count


@gaexp.kernel(inline=True, allocates=False)
def compute_row_loss(
    net: NetworkBuffers, weights: Floats, x: Floats, y: Floats, gradient: Floats
) -> float:
    """Return the loss of one row, and write its `gradient`. `x` starts with the bias input 1."""
    net.loss_sum[0] = 0
    forward(net, weights, x, _1)
    apply_loss(net, y, _1, _1, 1.0)
    backward(net, weights, x, _1, gradient)
    return net.loss_sum[0]  # type: ignore[no-any-return]


@gaexp.kernel(allocates=False)
def write_jacobian(
    net: NetworkBuffers, weights: Floats, x: Floats, outputs: Floats, jacobian: Floats
) -> None:
    """Fill `outputs` and `jacobian` for each row of `x`, which includes the bias column."""
    last = net.layers[-1]
    for row in range(len(x)):
        forward(net, weights, x[row], _1)
        for unit in range(last.unit_count):
            outputs[row, unit] = net.values[last.offset + unit]
            for i in range(last.unit_count):
                net.deltas[last.offset + i] = i == unit
            backward(net, weights, x[row], _1, jacobian[row, unit])


@gaexp.kernel(allocates=False)
def pack_tiles(array: Floats, row_indices: Integers, tiled: Floats) -> None:
    """Write the rows `row_indices` of `array` to `tiled` in the tile layout, padded with zeros."""
    feature_count = array.shape[1]
    for tile_start in range(0, len(row_indices), TILE_ROWS):
        row_count = min(TILE_ROWS, len(row_indices) - tile_start)
        stride, tile = pad_length(row_count), tiled[tile_start * feature_count :]
        # A group of rows at a time: their cache misses overlap, and each write fills a cache line.
        for start in range(0, row_count, PADDING_MULTIPLE):
            stop = min(start + PADDING_MULTIPLE, row_count)
            group = row_indices[tile_start + start : tile_start + stop]
            for feature in range(feature_count):
                offset = feature * stride + start
                for row in range(len(group)):
                    tile[np.uint64(offset + row)] = array[np.uint64(group[row]), feature]
                for row in range(len(group), PADDING_MULTIPLE):
                    tile[np.uint64(offset + row)] = 0


@gaexp.kernel(allocates=False)
def write_outputs(net: NetworkBuffers, weights: Floats, tiles: Tiles, outputs: Floats) -> None:
    """Fill `outputs`, of shape (rows, output units)."""
    for start in range(0, tiles.row_count, TILE_ROWS):
        row_count = min(TILE_ROWS, tiles.row_count - start)
        stride, values = pad_length(row_count), net.values[net.layers[-1].offset :]
        forward(net, weights, tiles.x[start * net.layers[0].fan_in :], stride)
        for unit in range(outputs.shape[1]):
            for row in range(row_count):
                outputs[start + row, unit] = values[unit * stride + row]

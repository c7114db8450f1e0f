"""The matrix products against NumPy. They write raw memory, so the padding must be unchanged."""

from itertools import product

import numpy as np
import pytest

import gaexp
from gaexp_mlp.matmul import (
    BLOCK_HEIGHT,
    BLOCK_WIDTH,
    LANES,
    add_dot_products,
    compute_dot_products,
    multiply,
)

MARGIN = BLOCK_WIDTH + 3
HEIGHTS = range(1, 2 * BLOCK_HEIGHT + 3)
WIDTHS = sorted(
    {
        *range(1, LANES + 7),
        BLOCK_WIDTH - 1,
        BLOCK_WIDTH,
        BLOCK_WIDTH + 1,
        2 * BLOCK_WIDTH + LANES + 1,
    }
)

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def embed_matrix(values, dtype, padding=np.nan):
    """Embed `values` in a flat array, with `padding` initial, after and between its rows."""
    rows, columns = values.shape
    padded = np.full((rows + 2, columns + MARGIN), padding, dtype)
    padded[1:-1, :columns] = values
    return padded.ravel(), padded.shape[1], padded.shape[1]


def draw_integers(*shapes):
    """Draw small integers, whose products and sums are exact."""
    rng = np.random.default_rng(shapes[0])
    return [rng.integers(-9, 10, shape) for shape in shapes]


@gaexp.kernel
def call_compute_dot_products(a, b, c, columns, depth):
    compute_dot_products(a, b, c, columns, depth)


@pytest.mark.parametrize("is_transposed", [False, True])
def test_multiply_matches_numpy_for_any_shape(dtype, is_transposed):
    for rows, columns, depth in product(HEIGHTS, WIDTHS, (1, 7)):
        a, b = draw_integers((rows, depth), (depth, columns))
        flat, start, stride = embed_matrix(a.T if is_transposed else a, dtype)
        left = (flat, start, 1, stride) if is_transposed else (flat, start, stride, 1)
        c = embed_matrix(np.ones((rows, columns)), dtype, 0.5)
        multiply(left, embed_matrix(b, dtype), c, rows, columns, depth)
        assert np.array_equal(c[0], embed_matrix(a @ b, dtype, 0.5)[0]), (rows, columns, depth)


def test_add_dot_products_accumulates_for_any_shape(dtype):
    for rows, columns, depth in product(HEIGHTS, range(1, 11), (LANES, 3 * LANES)):
        a, b, initial = draw_integers((rows, depth), (columns, depth), (rows, columns))
        c = embed_matrix(initial, dtype, 0.5)
        add_dot_products(embed_matrix(a, dtype), embed_matrix(b, dtype), c, rows, columns, depth)
        expected = embed_matrix(initial + a @ b.T, dtype, 0.5)[0]
        assert np.array_equal(c[0], expected), (rows, columns, depth)


def test_compute_dot_products_writes_nothing_beyond_last_vector(dtype):
    for columns, depth in product(WIDTHS, WIDTHS):
        a, b = draw_integers((1, depth), (columns, depth))
        c = np.full(columns + MARGIN, 0.5, dtype)
        call_compute_dot_products(
            embed_matrix(a, dtype), embed_matrix(b, dtype), (c, 1, 0), columns, depth
        )
        assert np.array_equal(c[1 : 1 + columns], b @ a[0]), (columns, depth)
        assert {c[0], *c[1 + columns + -columns % LANES :]} == {0.5}
        assert np.isfinite(c).all()

"""The axis-by-axis operations, against the full kernel matrix that they avoid."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from gaexp_rbf.cross_validation import compute_validation_errors
from gaexp_rbf.grid import Grid, HdhGridSolver, RidgeGridSolver

shapes = st.lists(st.integers(2, 5), min_size=1, max_size=4)


def make_grid(shape):
    return Grid.from_bounds(np.full(len(shape), -1.0), np.arange(1.0, len(shape) + 1), shape)


def build_full_kernel(grid, x, width):
    return np.exp(-cdist(x / grid.step, grid.compute_nodes() / grid.step, "sqeuclidean") / width**2)


@given(shapes, st.floats(0.5, 6))
def test_ridge_solver_and_grid_model_match_full_kernel(shape, width):
    grid, rng = make_grid(shape), np.random.default_rng(0)
    z, x = rng.normal(size=(grid.size, 2)), rng.normal(size=(7, len(shape)))
    weights, _ = RidgeGridSolver().solve(z.reshape(*shape, 2), width, 0.01)
    expected = np.linalg.solve(
        build_full_kernel(grid, grid.compute_nodes(), width) + 0.01 * np.eye(grid.size), z
    )
    assert weights.reshape(-1, 2) == pytest.approx(expected, abs=1e-6)
    outputs = grid.create_model(width, weights, np.array([1.0, 2.0])).predict(x).values
    assert outputs == pytest.approx(build_full_kernel(grid, x, width) @ expected + [1, 2], abs=1e-6)


@given(shapes, st.floats(0.01, 0.999))
def test_hdh_solver_contracts_by_q_and_meets_tolerance(shape, q):
    grid, method = make_grid(shape), HdhGridSolver(q=q, tolerance=1e-3)
    (width,) = method.widths(shape)
    matrix = build_full_kernel(grid, grid.compute_nodes(), width)
    z = np.random.default_rng(0).normal(size=(grid.size, 1))
    weights, _ = method.solve(z.reshape(*shape, 1), width, 0.0)
    assert np.linalg.norm(np.eye(grid.size) - matrix, 1) <= q
    assert np.abs(weights.reshape(-1, 1) - np.linalg.solve(matrix, z)).sum() <= 1e-3


@pytest.mark.parametrize(
    ("input_count", "expected"), [(1, 0.726027), (2, 0.601543), (3, 0.556856), (5, 0.514364)]
)
def test_hdh_solver_uses_published_widths(input_count, expected):
    assert HdhGridSolver().widths([4] * input_count) == pytest.approx([expected], abs=1e-6)


def test_hdh_solver_stops_at_rounding_error():
    z = 1e15 * np.random.default_rng(0).normal(size=(9, 9, 1))
    assert HdhGridSolver().solve(z, 0.6, 0.0)[1]["iterations"] < 60


@given(shapes, st.floats(0.5, 8))
def test_compute_validation_errors_matches_fitted_networks(shape, width):
    grid, rng, ridges = make_grid(shape), np.random.default_rng(0), [1e-3, 1.0]
    values = rng.normal(size=(grid.size, 2, 3, 2))  # two folds, three variants, two targets
    holdouts = [(rng.uniform(-1, 1, (50, len(shape))), rng.normal(size=(50, 2))) for _ in range(2)]
    expected = np.zeros((2, 3))
    for ridge, variant, fold in np.ndindex(2, 3, 2):
        node_values, (x, y) = values[:, fold, variant], holdouts[fold]
        z = (node_values - node_values.mean(axis=0)).reshape(*shape, 2)
        network = grid.create_model(
            width, RidgeGridSolver().solve(z, width, ridges[ridge])[0], node_values.mean(axis=0)
        )
        expected[ridge, variant] += np.mean((network.predict(x).values - y) ** 2) / 2
    assert compute_validation_errors(grid, values, width, ridges, holdouts) == pytest.approx(
        expected, 1e-3
    )

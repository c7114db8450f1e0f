import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from gaexp_rbf import local_regression
from gaexp_rbf.local_regression import NearestNeighbors, fit_local_polynomials


def estimate_at(node, x, y, degree=1, noise_gain=np.inf):
    x, y = np.array(x, float).reshape(len(y), -1), np.array(y, float)[:, None]
    all_rows = np.arange(len(x))[None]
    nodes = np.array([node], float)
    return fit_local_polynomials(x, y, nodes, all_rows, [len(x)], [degree], noise_gain).item()


def test_local_linear_fit_matches_worked_example():
    assert estimate_at([0.5], [0, 1, 2], [0, 1, 4]) == pytest.approx(2 / 3)
    assert estimate_at([1.5], [0, 1, 2], [0, 1, 4]) == pytest.approx(2 / 3 + 2)


@given(st.integers(1, 4), st.integers(0, 1000))
def test_fit_local_polynomials_matches_lstsq(input_count, seed):
    rng = np.random.default_rng(seed)
    x, y, nodes = rng.random((90, input_count)), rng.random((90, 2)), rng.random((2, input_count))
    nearest, folds = NearestNeighbors(x).query(nodes, 80), np.arange(90) % 3
    values = fit_local_polynomials(x, y, nodes, nearest, [50, 80], [0, 1, 2], np.inf, folds)
    for node, fold, variant, degree in np.ndindex(values.shape[:-1]):
        rows = [row for row in nearest[node, : (50, 80)[variant]] if folds[row] != fold]
        offsets = list((x[rows] - nodes[node]).T)
        products = [a * b for i, a in enumerate(offsets) for b in offsets[i:]]
        terms = [
            np.ones(len(rows)),
            *(offsets if degree else []),
            *(products if degree > 1 else []),
        ]
        expected = np.linalg.lstsq(np.column_stack(terms), y[rows])[0][0]
        assert values[node, fold, variant, degree] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_local_linear_fit_reproduces_affine_function_at_any_scale(scale):
    x = np.array([[0, 0], [1, 0.2], [0.3, 1]])
    assert estimate_at([2 * scale, 3 * scale], x * scale, 5 + x @ [2, -1]) == pytest.approx(6)


@pytest.mark.parametrize("x", [[[0, 0], [0.1, 0.3], [0.2, 0.6], [0.7, 2.1]], [[1, 1]] * 4])
def test_local_fit_returns_mean_of_collinear_or_identical_neighbors(x):
    assert estimate_at([0.5, 0.2], x, [1, 2, 3, 6], degree=2) == pytest.approx(3)


def test_local_fit_lowers_degree_far_outside_neighbors():
    x, y = [0, 1, 2], [0, 1, 4]
    values = [estimate_at([node], x, y, degree=2, noise_gain=4) for node in (1.5, 3, 30)]
    assert values == pytest.approx([1.5**2, 5 / 3 + 2 * 2, 5 / 3])


@given(st.integers(1, 60), st.integers(1, 6))
def test_nearest_neighbors_breaks_ties_by_row_index(count, levels):
    rng = np.random.default_rng(count)
    x, points = rng.integers(0, levels, (60, 2)), rng.integers(0, levels, (9, 2))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local_regression, "MAX_NEIGHBORS_PER_QUERY", 100)
        actual = NearestNeighbors(x).query(points, count)
    assert (actual == cdist(points, x).argsort(axis=1, kind="stable")[:, :count]).all()

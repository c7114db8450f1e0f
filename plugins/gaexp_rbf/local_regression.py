"""Local polynomial regression on the k nearest neighbors of each grid node."""

import math
from collections.abc import Sequence

import numpy as np

import gaexp
from gaexp import Floats, Integers

MAX_NEIGHBORS_PER_QUERY = 2**20
COLLINEARITY_TOLERANCE = 1e-10  # the minimum fraction of a term that earlier terms do not explain


class NearestNeighbors:
    def __init__(self, x: Floats) -> None:
        with gaexp.pause_timer():
            from scipy.spatial import KDTree

        self.row_count, self.tree = len(x), KDTree(x, leafsize=32, balanced_tree=False)

    def query(self, points: Floats, k: int) -> Integers:
        """Return the indices of each point's `k` nearest rows, by distance and then by index."""
        return self._resolve_ties(points, k, k + 1)

    def _resolve_ties(self, points: Floats, k: int, query_size: int) -> Integers:
        """The tree breaks ties arbitrarily, so `query_size` grows until it includes all of them."""
        if len(points) * query_size > MAX_NEIGHBORS_PER_QUERY and len(points) > 1:
            halves = np.array_split(points, 2)
            return np.vstack([self._resolve_ties(half, k, query_size) for half in halves])
        distances, indices = map(np.asarray, self.tree.query(points, query_size))
        tied = np.flatnonzero((distances[:, 1:] == distances[:, :-1]).any(axis=1))
        order = np.lexsort((indices[tied], distances[tied]))
        indices[tied] = np.take_along_axis(indices[tied], order, axis=1)
        nearest = np.ascontiguousarray(indices[:, :k])
        is_unresolved = distances[:, k - 1] == distances[:, -1]
        if is_unresolved.any() and query_size <= self.row_count:
            larger_size = min(2 * query_size, self.row_count + 1)
            nearest[is_unresolved] = self._resolve_ties(points[is_unresolved], k, larger_size)
        return nearest


def count_terms(input_count: int, degree: int) -> int:
    return math.comb(input_count + degree, degree)


def fit_local_polynomials(
    x: Floats,
    y: Floats,
    nodes: Floats,
    nearest: Integers,
    neighbor_counts: Sequence[int],
    degrees: Sequence[int],
    noise_gain: float,
    folds: Integers | None = None,
) -> Floats:
    """Evaluate at each node the polynomials fitted to its first `neighbor_counts` `nearest` rows.

    A polynomial falls back to the next lower degree if the rows do not determine it, or if the
    variance of its value would exceed `noise_gain` times the noise variance. With `folds`, there is
    one fit without each fold. The result has shape (nodes, folds, counts, degrees, targets).
    """
    fold_count = 1 if folds is None else int(folds.max()) + 1
    term_counts = np.array([count_terms(x.shape[1], degree) for degree in range(max(degrees) + 1)])
    counts, folds = np.array(neighbor_counts), np.empty(0, np.int64) if folds is None else folds
    values = np.zeros((len(nodes), fold_count, len(counts), len(term_counts), y.shape[1]))
    _fit_nodes(x, y, nodes, nearest, counts, term_counts, noise_gain, folds, values)
    return values[:, :, :, list(degrees)]


@gaexp.kernel(fast="fuse")
def _fit_nodes(
    x: Floats,
    y: Floats,
    nodes: Floats,
    nearest: Integers,
    neighbor_counts: Integers,
    term_counts: Integers,
    noise_gain: float,
    folds: Integers,
    values: Floats,
) -> None:
    """Normal equations are additive over rows, so all fits at a node share one pass over them."""
    fold_count, size = values.shape[1], term_counts[-1]
    row = np.empty(size + y.shape[1])
    fold_sums, system = np.empty((fold_count, size, len(row))), np.empty((size, len(row)))
    u = np.empty(size)
    for node in range(len(nodes)):
        fold_sums[:], start = 0, 0
        for variant, stop in enumerate(neighbor_counts):
            for neighbor in nearest[node, start:stop]:
                _write_design_row(x[neighbor], y[neighbor], nodes[node], row)
                _add_outer_product(row, fold_sums[folds[neighbor] if len(folds) else 0])
            start = stop
            for fold in range(fold_count):
                _sum_folds(fold_sums, fold if len(folds) else -1, system)
                _solve_intercepts(system, term_counts, noise_gain, u, values[node, fold, variant])


@gaexp.kernel(inline=True, allocates=False)
def _write_design_row(point: Floats, targets: Floats, node: Floats, row: Floats) -> None:
    """Write 1, the offsets from `node` and their products, as far as they fit, then `targets`."""
    input_count, size = len(node), len(row) - len(targets)
    row[0] = 1
    for i in range(min(input_count, size - 1)):
        row[1 + i] = point[i] - node[i]
    index = 1 + input_count
    for i in range(input_count if size > index else 0):
        for j in range(i + 1):
            row[index] = row[1 + i] * row[1 + j]
            index += 1
    for target in range(len(targets)):
        row[size + target] = targets[target]


@gaexp.kernel(inline=True, allocates=False)
def _get_first_column(row: int) -> np.uint64:
    """Only the upper triangle is read. An unsigned multiple of 8 lets the loops vectorize."""
    return np.uint64(row - row % 8)


@gaexp.kernel(fast="fuse", inline=True, allocates=False)
def _add_outer_product(row: Floats, sums: Floats) -> None:
    for i in range(len(sums)):
        sum_row, factor = sums[i], row[i]
        for j in range(_get_first_column(i), np.uint64(len(row))):
            sum_row[j] += factor * row[j]


@gaexp.kernel(inline=True, allocates=False)
def _sum_folds(fold_sums: Floats, excluded_fold: int, system: Floats) -> None:
    system[:] = 0
    for fold in range(len(fold_sums)):
        if fold != excluded_fold:
            for i in range(system.shape[0]):
                for j in range(_get_first_column(i), np.uint64(system.shape[1])):
                    system[i, j] += fold_sums[fold, i, j]


@gaexp.kernel(fast="fuse", allocates=False)
def _solve_intercepts(
    system: Floats, term_counts: Integers, noise_gain: float, u: Floats, values: Floats
) -> None:
    """Write the intercept of each degree's fit to `values`, from the normal equations [Z'Z | Z'y].

    Cholesky factorization turns `system` into [L' | v] with L v = Z'y. With L u = (1, 0, ...), the
    fit to the first p terms has the intercept sum(u[:p] v[:p]), whose variance is sum(u[:p]^2).
    """
    size, variance, degree = len(system), 0.0, 0
    for i in range(size):
        row = system[i]
        diagonal, u[i] = row[i], 1.0 if i == 0 else 0.0
        for k in range(i):
            factor = system[k, i]
            u[i] -= factor * u[k]
            for j in range(_get_first_column(i), np.uint64(len(row))):
                row[j] -= factor * system[k, j]
        if not row[i] > COLLINEARITY_TOLERANCE * diagonal:
            return
        scale = 1 / np.sqrt(row[i])
        for j in range(i, len(row)):
            row[j] *= scale
        u[i] *= scale
        variance += u[i] ** 2
        if variance > noise_gain:
            return
        if i + 1 == term_counts[degree]:
            for target in range(values.shape[1]):
                value = 0.0
                for term in range(i + 1):
                    value += u[term] * system[term, size + target]
                values[degree:, target] = value
            degree += 1

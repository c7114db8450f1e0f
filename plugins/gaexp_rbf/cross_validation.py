"""Selecting the hyperparameters of `rbf_knn` by 5-fold cross-validation on the training rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from gaexp import Floats, Integers, Record
from gaexp_rbf.gaussians import CHUNK_SIZE
from gaexp_rbf.grid import (
    EIGENVALUE_TOLERANCE,
    Grid,
    GridMethod,
    add_ridge,
    apply_kronecker,
    decompose_axis_kernels,
)
from gaexp_rbf.local_regression import (
    MAX_NEIGHBORS_PER_QUERY,
    NearestNeighbors,
    count_terms,
    fit_local_polynomials,
)
from gaexp_rbf.scaling import standardize_columns

FOLD_COUNT = 5
NEIGHBOR_FACTORS = (1, 2, 4, 8)
MAX_FITS_PER_NODE = FOLD_COUNT * len(NEIGHBOR_FACTORS) * 3  # with three degrees
MAX_TUNING_ROWS, MAX_SCORED_ROWS = 20_000, 5_000
MAX_TUNING_NODES, MAX_TUNING_NODES_PER_AXIS, MIN_NODES_PER_AXIS = 60_000, 512, 3
INITIAL_ROWS_PER_NODE, MAX_NODES_PER_ROW = 10, 4
REFINEMENT_FACTOR = 3  # the ratio of the node counts of consecutive grids
MAX_USES_PER_ROW = 6  # as a neighbor; beyond it, more neighbors cost more than they gain
IMPROVEMENT_RATIO, UNDERFIT_ERROR = 0.99, 0.5
MIN_FILTER_FACTOR = 1e-3

type Shape = tuple[int, ...]


@dataclass(frozen=True)
class GridParameters(Record):
    shape: Shape
    neighbor_count: int
    degree: int
    width: float
    ridge: float
    error: float = math.inf
    """The cross-validated mean squared error, as a fraction of the target variance."""


@dataclass(frozen=True)
class Candidates:
    """The candidate values of each hyperparameter on a grid of one shape."""

    shape: Shape
    neighbor_counts: Sequence[int]
    degrees: Sequence[int]
    widths: Sequence[float]
    ridges: Sequence[float]

    def __len__(self) -> int:
        return len(self.neighbor_counts) * len(self.degrees) * len(self.widths) * len(self.ridges)

    @property
    def default(self) -> GridParameters:
        """The values to use without cross-validation. The least smoothing is rarely the best."""
        neighbor_count, width = self.neighbor_counts[:2][-1], self.widths[:2][-1]
        return GridParameters(self.shape, neighbor_count, self.degrees[0], width, self.ridges[0])


@dataclass(frozen=True)
class GridProblem:
    """The training rows, and the hyperparameters that the user set."""

    x: Floats
    y: Floats
    method: GridMethod
    shape: Shape | None
    neighbor_count: int | None
    oracle: Callable[[Floats], Floats] | None
    """The true function, which replaces local regression at the nodes."""

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        return self.x.min(axis=0), self.x.max(axis=0)

    def create_grid(self, shape: Shape) -> Grid:
        return Grid.from_bounds(*self.bounds, shape)


class GridTuner:
    """Cross-validates on successively finer grids, with fewer rows and nodes on a large problem."""

    def __init__(
        self,
        problem: GridProblem,
        is_time_series: bool,
        rng: np.random.Generator,
        groups: Integers | None = None,
    ) -> None:
        self.problem, self.method = problem, problem.method
        row_count = min(len(problem.x), MAX_TUNING_ROWS)
        sample = np.sort(rng.choice(len(problem.x), row_count, replace=False))
        self.x, self.sample_fraction = problem.x[sample], row_count / len(problem.x)
        y = problem.oracle(self.x) if problem.oracle else problem.y[sample]
        self.y, self.mean, self.std = standardize_columns(y)  # weights all targets equally
        # A time series is autocorrelated, so its folds are contiguous blocks.
        order = np.arange(row_count) if is_time_series else rng.permutation(row_count)
        self.folds: Integers = order * FOLD_COUNT // row_count
        if groups is not None:
            levels, codes = np.unique(groups[sample], return_inverse=True)
            if len(levels) > 1:
                self.folds = rng.permutation(len(levels))[codes] % FOLD_COUNT

    def get_initial_shape(self) -> Shape:
        row_count, input_count = self.x.shape
        if (shape := self.problem.shape) is None:
            nodes_per_axis = round((row_count / INITIAL_ROWS_PER_NODE) ** (1 / input_count))
            return self._make_shape(max(MIN_NODES_PER_AXIS, nodes_per_axis))
        while not _is_tunable(shape) and max(shape) > 2:
            shape = tuple(max(2, count * 9 // 10) for count in shape)
        return shape

    def list_candidates(self, shape: Shape) -> Candidates:
        problem, (row_count, input_count) = self.problem, self.x.shape
        degrees = [1] if problem.oracle else self.method.degrees(input_count)
        if problem.oracle or problem.neighbor_count:
            scaled_count = round((problem.neighbor_count or 0) * self.sample_fraction)
            counts = [max(input_count + 1, scaled_count)]
        else:
            term_count = count_terms(input_count, max(degrees))
            min_count = max(1.5 * term_count, 2 * row_count / math.prod(shape))
            counts = [round(min_count * factor) for factor in NEIGHBOR_FACTORS]
        counts = sorted({min(count, row_count) for count in counts})
        return Candidates(shape, counts, degrees, self.method.widths(shape), self.method.ridges)

    def should_tune(self, candidates: Candidates) -> bool:
        return _is_tunable(candidates.shape) and (len(candidates) > 1 or self.problem.shape is None)

    def select_best(self, candidates: Candidates) -> GridParameters:
        grid = self.problem.create_grid(candidates.shape)
        values = self._estimate_node_values(grid, candidates)
        widths, ridges, counts = candidates.widths, candidates.ridges, candidates.neighbor_counts
        errors = np.array(
            [compute_validation_errors(grid, values, w, ridges, self._holdouts) for w in widths]
        ).reshape(len(widths), len(ridges), len(counts), -1)
        width, ridge, count, degree = map(int, np.unravel_index(errors.argmin(), errors.shape))
        best = counts[count], candidates.degrees[degree], widths[width], ridges[ridge]
        return GridParameters(candidates.shape, *best, float(errors.min()))

    def propose_next_shape(self, latest: GridParameters, best: GridParameters) -> Shape | None:
        """Refine the grid if `latest` improved on `best` with little smoothing, or underfits."""
        candidates, (row_count, input_count) = self.list_candidates(latest.shape), self.x.shape
        has_little_smoothing = (
            latest.neighbor_count in candidates.neighbor_counts[:2]
            or latest.width in candidates.widths[:2]
        )
        is_improving = has_little_smoothing and latest.error < IMPROVEMENT_RATIO * best.error
        if self.problem.shape or not (is_improving or latest.error > UNDERFIT_ERROR):
            return None
        axis_factor = REFINEMENT_FACTOR ** (1 / input_count)
        shape = self._make_shape(math.ceil(max(latest.shape) * axis_factor))
        is_useful = shape != latest.shape and math.prod(shape) <= MAX_NODES_PER_ROW * row_count
        return shape if is_useful and _is_tunable(shape) else None

    def scale_to_full_size(self, tuned: GridParameters) -> GridParameters:
        """Adapt `tuned` to all rows and to the user's grid, with the same smoothing distances."""
        problem, (row_count, input_count) = self.problem, self.problem.x.shape
        # The asymptotically optimal rates of local regression in the number of rows.
        axis_factor = self.sample_fraction ** (-1 / (4 + input_count))
        neighbor_factor = self.sample_fraction ** (-4 / (4 + input_count))
        shape = problem.shape or self._make_shape(round(max(tuned.shape) * axis_factor))
        max_count = max(tuned.neighbor_count, MAX_USES_PER_ROW * row_count // math.prod(shape))
        count = min(round(tuned.neighbor_count * neighbor_factor), max_count, row_count)
        count, width, ridge = problem.neighbor_count or count, tuned.width, tuned.ridge
        if len(widths := self.method.widths(shape)) == 1:
            width = widths[0]
        elif problem.shape:
            width = width * (max(shape) - 1) / (max(tuned.shape) - 1)
        if problem.shape and len(self.method.ridges) > 1:
            ridge = ridge * math.prod(shape) / math.prod(tuned.shape)
        return replace(tuned, shape=shape, neighbor_count=count, width=width, ridge=ridge)

    def _make_shape(self, nodes_per_axis: int) -> Shape:
        return tuple(min(nodes_per_axis, max_count) for max_count in self._max_shape)

    @cached_property
    def _max_shape(self) -> list[int]:
        """An axis has at most as many nodes as its input has distinct values."""
        return [min(max(2, len(np.unique(x))), MAX_TUNING_NODES_PER_AXIS) for x in self.x.T]

    @cached_property
    def _holdouts(self) -> list[tuple[Floats, Floats]]:
        stride, fold_count = math.ceil(len(self.x) / MAX_SCORED_ROWS), self.folds.max() + 1
        indices = [np.flatnonzero(self.folds == fold)[::stride] for fold in range(fold_count)]
        return [(self.x[rows], self.y[rows]) for rows in indices]

    @cached_property
    def _neighbors(self) -> NearestNeighbors:
        return NearestNeighbors(self.x)

    def _estimate_node_values(self, grid: Grid, candidates: Candidates) -> Floats:
        """Return out-of-fold values with shape (nodes, folds, counts * degrees, targets)."""
        nodes, fold_count, target_count = grid.compute_nodes(), len(self._holdouts), self.y.shape[1]
        if self.problem.oracle:
            values = (self.problem.oracle(nodes) - self.mean) / self.std
            return np.broadcast_to(values[:, None, None], (len(nodes), fold_count, 1, target_count))
        k = candidates.neighbor_counts[-1]
        options = candidates.neighbor_counts, candidates.degrees, self.method.noise_gain, self.folds
        fits = [
            fit_local_polynomials(self.x, self.y, chunk, self._neighbors.query(chunk, k), *options)
            for chunk in np.array_split(nodes, 1 + len(nodes) * k // MAX_NEIGHBORS_PER_QUERY)
        ]
        return np.concatenate(fits).reshape(len(nodes), fold_count, -1, target_count)


def _is_tunable(shape: Shape) -> bool:
    return math.prod(shape) <= MAX_TUNING_NODES and max(shape) <= MAX_TUNING_NODES_PER_AXIS


def compute_validation_errors(
    grid: Grid,
    values: Floats,
    width: float,
    ridges: Sequence[float],
    holdouts: Sequence[tuple[Floats, Floats]],
) -> Floats:
    """Return the mean squared error for each of `ridges` and each variant of the node `values`.

    `values` has shape (nodes, folds, variants, targets), and `holdouts` has each fold's inputs and
    targets. In the eigenbasis of the kernel, a ridge multiplies each component by a filter factor.
    Components whose factor is negligible for all ridges are dropped; float32 suffices for the rest.
    """
    eigenvalues, eigenvectors = decompose_axis_kernels(grid.shape, width)
    spectrum = reduce(np.multiply.outer, eigenvalues)
    filters = spectrum[..., None] / add_ridge(spectrum[..., None], np.array(ridges))
    is_significant = spectrum > EIGENVALUE_TOLERANCE * spectrum.max()
    selected = np.nonzero((filters.max(axis=-1) > MIN_FILTER_FACTOR) & is_significant)
    biases = values.mean(axis=0)
    z = (values - biases).reshape(*grid.shape, *biases.shape)
    coefficients = apply_kronecker([v.T for v in eigenvectors], z)[selected].astype(np.float32)
    filters = filters[selected].astype(np.float32)
    # Eigenvalues ascend along each axis, so all components before these offsets are dropped.
    offsets = [int(i.min(initial=n - 1)) for i, n in zip(selected, grid.shape, strict=True)]
    extensions = [  # Nystrom extension: from the Gaussians at a point to the eigenvectors there
        (vectors.T / add_ridge(axis_spectrum, 0.0)[:, None])[offset:]
        for axis_spectrum, vectors, offset in zip(eigenvalues, eigenvectors, offsets, strict=True)
    ]

    squared_errors = np.zeros((len(ridges), values.shape[2]))
    chunk_rows = max(64, CHUNK_SIZE // len(filters))
    for fold, (x, y) in enumerate(holdouts):
        weights = filters[:, :, None, None] * coefficients[:, None, fold]
        weights = weights.reshape(len(filters), -1)
        for start in range(0, len(x), chunk_rows):
            chunk = slice(start, start + chunk_rows)
            basis = np.ones((len(filters), len(x[chunk])), np.float32)
            for axis, extension in enumerate(extensions):
                factors = extension @ grid.evaluate_axis(x[chunk], axis, width)
                basis *= factors.astype(np.float32)[selected[axis] - offsets[axis]]
            errors = (weights.T @ basis).reshape(*squared_errors.shape, y.shape[1], -1)
            errors -= (y[chunk].T - biases[fold, :, :, None]).astype(np.float32)
            squared_errors += np.einsum("rvtn,rvtn->rv", errors, errors)
    return np.asarray(squared_errors / sum(y.size for _, y in holdouts))

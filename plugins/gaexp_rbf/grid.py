"""A regular grid of Gaussians, and the solvers for their weights.

The Gaussians are separable, so every operation works axis by axis, without the full kernel matrix.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Annotated, Any, Protocol

import numpy as np
from annotated_types import Ge, Le

import gaexp
from gaexp import Floats, Model, Part
from gaexp_rbf.gaussians import CHUNK_SIZE, compute_gaussian
from gaexp_rbf.hdh import ContractionFactor, Tolerance, solve_fixed_point

# Candidate widths are in grid steps, and reach the grid's extent or at least MIN_WIDTH_RANGE.
MIN_WIDTH, WIDTH_RATIO, MIN_WIDTH_RANGE = 1.5, 1.5, 8
DEFAULT_RIDGES = (1e-3, 1e-2, 1e-1, 1.0, 1e-4, 1e-6, 1e-8)
MAX_QUADRATIC_INPUTS = 8  # with more inputs, a quadratic fit at each node is too expensive
EIGENVALUE_TOLERANCE = 1e-14  # relative to the largest eigenvalue


@dataclass(frozen=True)
class Grid:
    low: Floats
    step: Floats
    shape: tuple[int, ...]

    @classmethod
    def from_bounds(cls, low: Floats, high: Floats, shape: Sequence[int]) -> Grid:
        return cls(low, (high - low) / (np.array(shape) - 1), tuple(shape))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def compute_nodes(self, start: int = 0, stop: int | None = None) -> Floats:
        """Return the coordinates of the nodes `start` to `stop`, in C order."""
        indices = np.arange(*slice(start, stop).indices(self.size))
        return self.low + self.step * np.column_stack(np.unravel_index(indices, self.shape))

    def evaluate_axis(self, x: Floats, axis: int, width: float) -> Floats:
        """Evaluate the one-dimensional Gaussians of `axis`, with shape (axis nodes, rows)."""
        steps = (x[:, axis] - self.low[axis]) / self.step[axis]
        return compute_gaussian(((steps - np.arange(self.shape[axis])[:, None]) / width) ** 2)

    def create_model(self, width: float, weights: Floats, bias: Floats) -> Model:
        return Model.of(
            gaussian_grid, low=self.low, step=self.step, width=width, weights=weights, bias=bias
        )


@gaexp.component("model")
def gaussian_grid(
    x: Floats, *, low: Floats, step: Floats, width: float, weights: Floats, bias: Floats
) -> Floats:
    """bias + sum of weight exp(-d^2 / width^2), where d is the distance to a node in grid steps.

    `weights` has one axis for each input, and a last axis for the targets.
    """
    grid, outputs = Grid(low, step, weights.shape[:-1]), np.empty((len(x), len(bias)))
    chunk_rows = max(16, CHUNK_SIZE // max(weights.size // len(weights), *grid.shape))
    for start in range(0, len(x), chunk_rows):
        chunk = x[start : start + chunk_rows]
        sums = weights.reshape(len(weights), -1).T @ grid.evaluate_axis(chunk, 0, width)
        for axis, node_count in enumerate(grid.shape[1:], 1):
            factors = grid.evaluate_axis(chunk, axis, width)
            sums = np.einsum("nkr,nr->kr", sums.reshape(node_count, -1, len(chunk)), factors)
        outputs[start : start + chunk_rows] = sums.T + bias
    return outputs


def build_axis_kernel(node_count: int, width: float) -> Floats:
    """Return K[i, j] = exp(-(i - j)^2 / width^2), a Kronecker factor of the grid's kernel."""
    nodes = np.arange(node_count)
    return compute_gaussian(((nodes - nodes[:, None]) / width) ** 2)


def decompose_axis_kernels(shape: Sequence[int], width: float) -> tuple[list[Floats], list[Floats]]:
    """Return the eigenvalues and the eigenvectors of each axis's kernel matrix."""
    spectra = {count: np.linalg.eigh(build_axis_kernel(count, width)) for count in set(shape)}
    return [spectra[count][0].clip(0) for count in shape], [spectra[count][1] for count in shape]


def apply_kronecker(matrices: Sequence[Floats], values: Floats) -> Floats:
    """Multiply `values`, which has a leading axis per matrix, by their Kronecker product."""
    for axis, matrix in enumerate(matrices):
        leading, trailing = values.shape[:axis], values.shape[axis + 1 :]
        product = matrix @ values.reshape(math.prod(leading), values.shape[axis], -1)
        values = product.reshape(*leading, -1, *trailing)
    return values


def add_ridge(eigenvalues: Floats, ridge: float | Floats) -> Floats:
    """Return `eigenvalues + ridge`, clipped to stay above the eigenvalues' rounding error."""
    return (eigenvalues + ridge).clip(EIGENVALUE_TOLERANCE * float(eigenvalues.max()))


class GridMethod(Protocol):
    """A solver and its candidate hyperparameters, among which cross-validation selects.

    The first degree and the first ridge are used if the budget is too small for that.
    """

    noise_gain: float
    """The maximum variance of a local regression estimate, relative to the noise variance."""
    ridges: Sequence[float]

    def degrees(self, input_count: int, /) -> Sequence[int]:
        """The candidate degrees of the local polynomials."""

    def widths(self, shape: Sequence[int], /) -> Sequence[float]:
        """The candidate bandwidths of the Gaussians, in grid steps."""

    def solve(self, z: Floats, width: float, ridge: float) -> tuple[Floats, dict[str, Any]]:
        """Return the weights w with (Phi + ridge I) w = z, and metadata for the trial."""


class GridFit(Part[GridMethod]):
    """Fits Gaussians to values on a grid. It returns a `GridMethod`."""

    kind = "grid fit"


@gaexp.component("grid fit", name="smooth")
class RidgeGridSolver:
    """Wide Gaussians with ridge regularization, solved exactly, axis by axis.

    Omitted settings are selected by cross-validation on the training rows.
    """

    noise_gain = 4.0  # a higher gain means that the node is far outside its neighbors

    def __init__(
        self,
        *,
        width: Annotated[float | None, Ge(0.1), "The Gaussians' bandwidth, in grid steps"] = None,
        ridge: Annotated[float | None, Ge(0), "The L2 penalty; 0 interpolates the nodes"] = None,
        degree: Annotated[int | None, Ge(0), Le(2), "The degree of the local polynomials"] = None,
    ) -> None:
        self.width, self.degree = width, degree
        self.ridges: Sequence[float] = DEFAULT_RIDGES if ridge is None else [ridge]

    def degrees(self, input_count: int) -> Sequence[int]:
        if self.degree is not None:
            return [self.degree]
        return (2, 1, 0) if input_count <= MAX_QUADRATIC_INPUTS else (1, 0)

    def widths(self, shape: Sequence[int]) -> Sequence[float]:
        if self.width is not None:
            return [self.width]
        count = 1 + math.ceil(math.log(max(*shape, MIN_WIDTH_RANGE) / MIN_WIDTH, WIDTH_RATIO))
        return [MIN_WIDTH * WIDTH_RATIO**power for power in range(count)]

    def solve(self, z: Floats, width: float, ridge: float) -> tuple[Floats, dict[str, Any]]:
        eigenvalues, eigenvectors = decompose_axis_kernels(z.shape[:-1], width)
        coefficients = apply_kronecker([vectors.T for vectors in eigenvectors], z)
        coefficients /= add_ridge(reduce(np.multiply.outer, eigenvalues), ridge)[..., None]
        return apply_kronecker(eigenvectors, coefficients), {"ridge": ridge}


@gaexp.component("grid fit", name="hdh")
class HdhGridSolver:
    """The published one-phase HDH iteration. It is biased between nodes, so `smooth` is better.

    The iteration converges because its Gaussians are narrow, so the surface decays toward its mean
    between the nodes: in three dimensions, a cell's center keeps only 57% of its value. A finer
    grid does not help, as the Gaussians shrink with it. The local regression is linear.
    """

    noise_gain = math.inf
    ridges: Sequence[float] = (0.0,)

    def __init__(self, *, q: ContractionFactor = 0.9, tolerance: Tolerance = 1e-6) -> None:
        self.q, self.tolerance = q, tolerance

    def degrees(self, input_count: int) -> Sequence[int]:
        return [1]

    def widths(self, shape: Sequence[int]) -> Sequence[float]:
        return [math.log(6 / math.expm1(math.log1p(self.q) / len(shape))) ** -0.5]

    def solve(self, z: Floats, width: float, ridge: float) -> tuple[Floats, dict[str, Any]]:
        kernels = [build_axis_kernel(node_count, width) for node_count in z.shape[:-1]]
        return solve_fixed_point(partial(apply_kronecker, kernels), z, self.q, self.tolerance)

"""The iteration of Huan, Hien and Huynh (HDH), and their two-phase method (2007) for `rbf`."""

from collections.abc import Callable, Iterator
from typing import Annotated

import numpy as np
from annotated_types import Ge, Gt, Le, Lt

import gaexp
from gaexp import Budget, Data, Floats, Model, Refusal, Result
from gaexp_rbf.gaussians import (
    compute_gaussian,
    compute_squared_distances,
    gaussian_sum,
    split_into_chunks,
)

MAX_ITERATIONS = 10_000
MAX_ROWS = 5_000  # the two-phase method stores the full kernel matrix

ContractionFactor = Annotated[
    float, Gt(0), Lt(1), "The maximum overlap of a Gaussian with all others; more is wider, slower"
]
Tolerance = Annotated[float, Gt(0), "The bound on the weights' L1 error at which to stop"]


def solve_fixed_point(
    apply_kernel: Callable[[Floats], Floats],
    z: Floats,
    q: float,
    tolerance: float,
    max_iterations: int = MAX_ITERATIONS,
) -> tuple[Floats, dict[str, int]]:
    """Solve Phi w = z by w <- z + (I - Phi) w, where `apply_kernel` multiplies by Phi.

    The 1-norm of I - Phi is at most `q`, so q / (1 - q) times the last update bounds the error.
    Returns the weights and the trial's metadata, which has the number of "iterations".
    """
    weights, previous_norm = z, np.inf
    for iteration in range(1, max_iterations + 1):
        update = z - apply_kernel(weights)
        weights, norm = weights + update, np.abs(update).sum()
        # Updates shrink to the rounding error, which exceeds `tolerance` if the values are large.
        if q / (1 - q) * norm <= tolerance or norm >= previous_norm:
            return weights, {"iterations": iteration}
        previous_norm = norm
    return weights, {"iterations": max_iterations, "converged": False}


def _check_row_count(data: Data | None) -> Iterator[Refusal]:
    if data and len(data.train) > MAX_ROWS:
        yield Refusal(
            f"hdh compares all pairs of rows, and {len(data.train):,} training rows exceed its "
            f"limit of {MAX_ROWS:,}",
            "Use fit = smooth, or the trainer rbf_knn.",
            code="limit-exceeded",
        )


@gaexp.component("scattered fit", check=_check_row_count)
def hdh(
    data: Data,
    budget: Budget,
    *,
    q: ContractionFactor = 0.9,
    alpha: Annotated[float, Ge(0.1), Le(0.99), "Each width is an integer power of this"] = 0.9,
    tolerance: Tolerance = 1e-6,
) -> Result:
    """The published two-phase HDH method. It interpolates the noise, and is biased between rows.

    Each row gets the widest Gaussian that overlaps the others by at most `q`, and a fixed-point
    iteration then interpolates every row. Duplicate rows are merged, with their mean target.
    """
    centers, groups, counts = np.unique(
        data.train.x, axis=0, return_inverse=True, return_counts=True
    )
    y = np.column_stack([np.bincount(groups, target) / counts for target in data.train.y.T])
    chunks = split_into_chunks(centers, len(centers))
    widths = np.concatenate([_select_widths(chunk, centers, q, alpha) for chunk in chunks])
    widths = widths[:, None].repeat(centers.shape[1], axis=1)
    kernel = np.empty((len(centers), len(centers)))
    for chunk, kernel_rows in zip(chunks, split_into_chunks(kernel, len(centers)), strict=True):
        kernel_rows[:] = compute_gaussian(compute_squared_distances(chunk, centers, widths))
    bias, max_iterations = y.mean(axis=0), budget.affordable(MAX_ITERATIONS)
    weights, metadata = solve_fixed_point(kernel.dot, y - bias, q, tolerance, max_iterations)
    budget.spend(metadata["iterations"])
    model = Model.of(gaussian_sum, centres=centers, widths=widths, weights=weights, bias=bias)
    return Result(model, facts={"centres": len(centers), **metadata})


def _select_widths(chunk: Floats, centers: Floats, q: float, alpha: float) -> Floats:
    """Find the largest power of `alpha` with which a Gaussian sums to <= `q` at other centers."""
    if len(centers) == 1:
        return np.ones(len(chunk))
    squares = compute_squared_distances(chunk, centers, np.ones(1))
    squares[np.arange(len(chunk)), squares.argmin(axis=1)] = np.inf  # the distance to itself
    # At this width the nearest center alone contributes q, so the search only decreases from it.
    upper_bounds = np.sqrt(squares.min(axis=1).clip(np.finfo(float).tiny) / -np.log(q))
    powers, pending = np.floor(np.log(upper_bounds) / np.log(alpha)), np.arange(len(chunk))
    for _ in range(MAX_ITERATIONS):
        values = compute_gaussian(squares[pending] / alpha ** (2 * powers[pending, None]))
        pending = pending[values.sum(axis=1) > q]
        powers[pending] += 1
        if not len(pending):
            break
    return np.asarray(alpha**powers)

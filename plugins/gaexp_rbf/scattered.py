"""The trainer `rbf`: kernel ridge regression with Gaussians centered on training rows.

The network is the posterior mean of a Gaussian process, so its length scales, amplitudes and ridge
are found by gradient-based maximization of the marginal likelihood.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Ge, Gt, Le
lazy from scipy import linalg, optimize

import gaexp
from gaexp import Budget, Data, Floats, IterativeTrainer, Model, Part, Record, Result
from gaexp_rbf.gaussians import compute_gaussian, compute_squared_distances, gaussian_sum
from gaexp_rbf.scaling import standardize_columns

SCALES = np.array([1 / 3, 1.0, 3.0])
"""The relative widths of the Gaussians at each center. One width is too smooth for most data."""
LOG_LENGTH_BOUNDS, LOG_AMPLITUDE_BOUNDS, MAX_LOG_RIDGE = (-5.0, 6.0), (-12.0, 8.0), 2.0
TUNING_TOLERANCE, MAX_TUNING_ROWS, MAX_TUNING_EVALUATIONS = 1e-4, 400, 50
MAX_CENTERS = 5_000
MULTIPLICATIONS_PER_STEP, MAX_ROWS_PER_STEP = 2**32, 2048
JITTER = 1e-11  # keeps the kernel matrix positive definite despite rounding errors


@dataclass(frozen=True)
class Prior:
    """The prior on the kernel's hyperparameters."""

    log_length_std: float
    """The standard deviation of one input's log length scale about the mean of all."""
    min_log_ridge: float


REGRESSION_PRIOR = Prior(1.0, -16.0)
CLASSIFICATION_PRIOR = Prior(0.3, math.log(0.2))
"""One-hot targets appear noise-free, so the likelihood alone would interpolate every row."""


@dataclass(frozen=True)
class GaussianKernel(Record):
    """The sum over `SCALES` of amplitude exp(-|offset / (scale length_scales)|^2), and a ridge."""

    length_scales: Floats
    amplitudes: Floats
    ridge: float

    @classmethod
    def from_logs(cls, log_parameters: Floats) -> GaussianKernel:
        length_scales, amplitudes, ridge = np.split(np.exp(log_parameters), [-1 - len(SCALES), -1])
        return cls(length_scales, amplitudes, ridge.item())

    def compute_terms(self, x: Floats, centers: Floats) -> list[Floats]:
        """Return one kernel matrix of shape (rows, centers) for each of `SCALES`."""
        squares = compute_squared_distances(x, centers, self.length_scales)
        pairs = zip(self.amplitudes, SCALES, strict=True)
        return [amplitude * compute_gaussian(squares / scale**2) for amplitude, scale in pairs]

    def compute_matrix(self, x: Floats, centers: Floats) -> Floats:
        return reduce(np.add, self.compute_terms(x, centers))


def tune_kernel(
    x: Floats, z: Floats, prior: Prior, max_evaluations: int
) -> tuple[GaussianKernel, int]:
    """Return the MAP kernel for the standardized targets `z`, and the number of evaluations."""
    with gaexp.pause_timer():  # imports scipy.optimize
        minimize = optimize.minimize
    input_count, (standardized_x, _, x_std) = x.shape[1], standardize_columns(x)
    initial = np.log([*[np.sqrt(input_count)] * input_count, 0.1, 0.3, 0.5, 0.1])
    initial[-1] = max(initial[-1], prior.min_log_ridge)
    evaluated: list[tuple[float, Floats]] = []

    def compute_loss(log_parameters: Floats) -> tuple[float, Floats]:
        if len(evaluated) == max_evaluations:
            raise gaexp.BudgetExhaustedError
        loss, gradient = compute_negative_log_posterior(log_parameters, standardized_x, z, prior)
        evaluated.append((loss, log_parameters.copy()))
        return loss, gradient

    ridge_bounds = (prior.min_log_ridge, MAX_LOG_RIDGE)
    bounds = [LOG_LENGTH_BOUNDS] * input_count + [LOG_AMPLITUDE_BOUNDS] * len(SCALES)
    bounds.append(ridge_bounds)
    with suppress(gaexp.BudgetExhaustedError):
        minimize(
            compute_loss, initial, jac=True, method="L-BFGS-B", bounds=bounds, tol=TUNING_TOLERANCE
        )
    _, best = min(evaluated, key=lambda pair: pair[0], default=(math.inf, initial))
    kernel = GaussianKernel.from_logs(best)
    return replace(kernel, length_scales=kernel.length_scales * x_std), len(evaluated)


def compute_negative_log_posterior(
    log_parameters: Floats, x: Floats, z: Floats, prior: Prior
) -> tuple[float, Floats]:
    """Return the loss per element of `z`, up to a constant, and its gradient.

    `log_parameters` has the logarithms of the length scales, the amplitudes and the ridge.
    """
    kernel, (row_count, target_count) = GaussianKernel.from_logs(log_parameters), z.shape
    terms = kernel.compute_terms(x, x)
    cholesky = linalg.cho_factor(sum(terms) + kernel.ridge * np.eye(row_count), check_finite=False)
    inverse = linalg.cho_solve(cholesky, np.eye(row_count), check_finite=False)
    weights = inverse @ z
    deviations = log_parameters[: x.shape[1]] - log_parameters[: x.shape[1]].mean()
    variance = prior.log_length_std**2
    loss = (
        np.vdot(z, weights) / 2
        + target_count * np.log(cholesky[0].diagonal()).sum()
        + deviations @ deviations / (2 * variance)
    )
    # Each d_* is the derivative of the loss, here with respect to each entry of the kernel matrix.
    d_matrix = (target_count * inverse - weights @ weights.T) / 2
    d_pairs = d_matrix * sum(2 * term / s**2 for term, s in zip(terms, SCALES, strict=True))
    u = x / kernel.length_scales
    # The sum over i and j of d_pairs[i, j] (u[i] - u[j])^2, vectorized over the inputs.
    d_lengths = 2 * (d_pairs.sum(axis=0) @ u**2 - np.sum(u * (d_pairs @ u), axis=0))
    d_amplitudes = [np.vdot(d_matrix, term) for term in terms]
    gradient = [*d_lengths + deviations / variance, *d_amplitudes, kernel.ridge * d_matrix.trace()]
    return float(loss) / z.size, np.array(gradient) / z.size


@dataclass
class KernelRidgeState(Record):
    kernel: GaussianKernel
    centers: Floats
    cholesky: Floats
    """L with L L' = the kernel matrix of `centers`. In its basis, the penalty is ridge * I."""
    normal_matrix: Floats
    normal_rhs: Floats
    """The normal equations of the first `processed_count` rows."""
    processed_count: int = 0


@gaexp.component("scattered fit", name="smooth")
class KernelRidgeTrainer:
    """Gaussians of three widths on each center, fitted to all rows with ridge regularization.

    The width for each input and the ridge maximize the marginal likelihood of the training rows.
    An irrelevant input gets a large width, and so is ignored (automatic relevance determination).
    """

    def __init__(
        self,
        data: Data,
        rng: np.random.Generator,
        budget: Budget,
        *,
        centres: Annotated[
            int, Ge(1), Le(MAX_CENTERS), "The maximum number of centers, sampled from the rows"
        ] = 1000,
        ridge: Annotated[
            float | None, Gt(0), "The L2 penalty: noise variance as a fraction of target variance"
        ] = None,
    ) -> None:
        with gaexp.pause_timer():  # imports scipy.linalg
            self.solve_triangular = linalg.solve_triangular
        self.x, self.rng, self.budget = data.train.x, rng, budget
        self.max_centers, self.ridge = centres, ridge
        self.z, self.mean, self.std = standardize_columns(data.train.y)
        self.prior = CLASSIFICATION_PRIOR if data.classes else REGRESSION_PRIOR

    def start(self) -> KernelRidgeState:
        shuffled = self.rng.permutation(len(self.x))
        x, z = self.x[shuffled[:MAX_TUNING_ROWS]], self.z[shuffled[:MAX_TUNING_ROWS]]
        max_evaluations = self.budget.affordable(MAX_TUNING_EVALUATIONS + 1) - 1
        kernel, evaluation_count = tune_kernel(x, z, self.prior, max_evaluations)
        self.budget.spend(evaluation_count)
        kernel = replace(kernel, ridge=self.ridge or kernel.ridge)
        unique_indices = np.unique(self.x[shuffled], axis=0, return_index=True)[1]
        centers = self.x[np.sort(shuffled[np.sort(unique_indices)[: self.max_centers]])]
        identity = np.eye(len(centers))
        jitter = JITTER * kernel.amplitudes.sum() * identity
        cholesky = np.linalg.cholesky(kernel.compute_matrix(centers, centers) + jitter)
        rhs = np.zeros((len(centers), self.z.shape[1]))
        return KernelRidgeState(kernel, centers, cholesky, 0 * identity, rhs)

    def step(self, state: KernelRidgeState) -> float:
        chunk_rows = min(MULTIPLICATIONS_PER_STEP // len(state.centers) ** 2, MAX_ROWS_PER_STEP)
        chunk = slice(state.processed_count, min(state.processed_count + chunk_rows, len(self.x)))
        kernel_rows = state.kernel.compute_matrix(self.x[chunk], state.centers)
        features = self.solve_triangular(state.cholesky, kernel_rows.T, lower=True)
        state.normal_matrix += features @ features.T
        state.normal_rhs += features @ self.z[chunk]
        state.processed_count = chunk.stop
        if chunk.stop == len(self.x):
            self.budget.spend(1)
        return chunk.stop / len(self.x)

    def result(self, state: KernelRidgeState) -> Result:
        kernel, centers = state.kernel, state.centers
        penalized = state.normal_matrix + kernel.ridge * np.eye(len(centers))
        solution = np.linalg.solve(penalized, state.normal_rhs)
        weights = self.solve_triangular(state.cholesky.T, solution) * self.std
        model = Model.of(
            gaussian_sum,
            centres=np.tile(centers, (len(SCALES), 1)),
            widths=np.outer(SCALES, kernel.length_scales).repeat(len(centers), axis=0),
            weights=np.vstack([amplitude * weights for amplitude in kernel.amplitudes]),
            bias=self.mean,
        )
        return Result(model, facts={"centres": len(centers), "ridge": kernel.ridge})


class ScatteredFit(Part[IterativeTrainer[Any] | Result]):
    """Fits Gaussians that are centered on training rows. It returns the same as a trainer."""

    kind = "scattered fit"
    supplies: ClassVar = {
        "data": "the training data",
        "rng": "the trainer's random generator",
        "budget": "the evaluation budget",
    }


@gaexp.component("trainer", uses_validation=False)
def rbf(
    data: Data,
    rng: np.random.Generator,
    budget: Budget,
    *,
    fit: Annotated[ScatteredFit, "The method that finds widths and weights"] = gaexp.gax("smooth"),
) -> IterativeTrainer[Any] | Result:
    """A radial basis function network whose centers are training rows.

    It needs no grid, so it suits many inputs or few rows. For many noisy rows with few inputs,
    `rbf_knn` is much faster.
    """
    return fit(data=data, rng=rng, budget=budget)

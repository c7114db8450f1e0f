"""Benchmarks: continuous, multi-objective (ZDT: Zitzler, Deb and Thiele 2000) and binary."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import numpy as np
from annotated_types import Ge

import gaexp
from gaexp import Block, Floats, Problem, Refusal, Scope
from gaexp_problems.common_settings import declare_problem
from gaexp_problems.custom import Count

type Dimensions = Annotated[Count, "The number of variables"]
type AtLeastTwoDimensions = Annotated[Dimensions, Ge(2)]
type BitCount = Annotated[Count, "The number of bits"]
type Shift = Annotated[bool, "Moves the optimum to a fixed point off the center and the diagonal"]

ZDT_REFERENCE = (1.1, 1.1)
INVERSE_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
MAX_SHIFT = 0.8  # as a fraction of the distance from the center to a bound
SCHWEFEL_OPTIMUM, SCHWEFEL_OFFSET = 420.968746359982, 418.9828872724338
# The Taylor series of sin(pi t) / t in t^2, exact to float64 rounding for |t| <= 1/2.
SINE_COEFFICIENTS = tuple(
    (-1) ** n * math.pi ** (2 * n + 1) / math.factorial(2 * n + 1) for n in reversed(range(11))
)


def _build_problem(
    evaluate: Callable[[Floats], Floats],
    dimensions: int,
    bound: float,
    shift: bool,
    optimum: float = 0.0,
    wraps: bool = False,
) -> Problem:
    """Minimize `evaluate` on [-bound, bound]. Set `wraps` if it has lower values outside that."""
    shifted_optimum = (
        MAX_SHIFT * bound * (2 * (np.arange(1, dimensions + 1) * INVERSE_GOLDEN_RATIO % 1) - 1)
    )
    offsets = optimum - shifted_optimum

    def compute_cost(scope: Scope) -> Floats:
        if not shift:
            return evaluate(scope["x"])
        x = scope["x"] + offsets
        return evaluate((x + bound) % (2 * bound) - bound if wraps else x)

    return Problem((Block("real", dimensions, -bound, bound, "x"),), [compute_cost])


def _sum_squares(x: Floats) -> Floats:
    return np.asarray(np.vecdot(x, x))


def _get_indices(x: Floats) -> Floats:
    """Return each variable's 1-based index, the i of the formulas."""
    return np.arange(1.0, x.shape[1] + 1)


@gaexp.kernel(inline=True, allocates=False, fast="fuse")
def _compute_squared_sine(x: float) -> float:
    """Compute sin(pi x)^2 by a polynomial, which vectorizes, unlike the C library's sine."""
    t, series = x - np.rint(x), 0.0
    for coefficient in SINE_COEFFICIENTS:
        series = series * (t * t) + coefficient
    return float(series * t) ** 2


@gaexp.kernel(fast=True)
def _sum_rows(terms: Floats) -> Floats:
    """A separate kernel, so that fast-math reorders only these sums and not the series."""
    sums = np.zeros(len(terms))
    for row in range(len(terms)):
        for column in range(terms.shape[1]):
            sums[row] += terms[row, column]
    return sums


@gaexp.kernel(fast="fuse")
def _evaluate_rastrigin(x: Floats) -> Floats:
    """10 - 10 cos(2 pi x) is computed as 20 sin(pi x)^2, to avoid cancellation near 0."""
    terms, flat = np.empty(x.size), x.ravel()
    for i in range(len(flat)):
        terms[i] = flat[i] ** 2 + 20 * _compute_squared_sine(flat[i])
    return _sum_rows(terms.reshape(x.shape))


@declare_problem()
def sphere(*, dimensions: Dimensions = 3, shift: Shift = False) -> Problem:
    """De Jong's F1: smooth and convex. The global minimum is 0."""
    return _build_problem(_sum_squares, dimensions, 5.12, shift)


@declare_problem()
def rosenbrock(*, dimensions: AtLeastTwoDimensions = 2, shift: Shift = False) -> Problem:
    """De Jong's F2: a narrow curved valley. The global minimum is 0."""

    def evaluate(x: Floats) -> Floats:
        return 100 * _sum_squares(x[:, 1:] - x[:, :-1] ** 2) + _sum_squares(1 - x[:, :-1])

    return _build_problem(evaluate, dimensions, 2.048, shift, optimum=1)


@declare_problem()
def step(*, dimensions: Dimensions = 5, shift: Shift = False) -> Problem:
    """De Jong's F3: piecewise constant, plus 6 per variable so that the global minimum is 0."""

    def evaluate(x: Floats) -> Floats:
        return np.asarray((np.floor(x) + 6).sum(axis=1))

    return _build_problem(evaluate, dimensions, 5.12, shift, optimum=-5.06, wraps=True)


@declare_problem()
def quartic(*, dimensions: Dimensions = 30, shift: Shift = False) -> Problem:
    """De Jong's F4: a quartic plus standard normal noise. `best` is noiseless, with minimum 0."""
    problem = _build_problem(lambda x: np.square(x * x) @ _get_indices(x), dimensions, 1.28, shift)
    (noiseless,) = problem.minimize

    def compute_noisy(scope: Scope) -> Floats:
        rng: np.random.Generator = scope.get_injected_argument("rng", "quartic")
        return noiseless(scope) + rng.standard_normal(scope.row_count)

    return replace(problem, minimize=[compute_noisy], is_noisy=True, noiseless_objective=noiseless)


@declare_problem()
def foxholes(*, shift: Shift = False) -> Problem:
    """De Jong's F5 (Shekel): 25 narrow minima on a plateau. The global minimum is 0.998004."""

    def evaluate(x: Floats) -> Floats:
        x_terms, y_terms = (x.T[:, :, None] - np.arange(-32, 33, 16)) ** 6
        denominators = np.arange(1, 26).reshape(5, 5) + y_terms[:, :, None] + x_terms[:, None, :]
        return np.asarray(1 / (0.002 + (1 / denominators).sum(axis=(1, 2))))

    return _build_problem(evaluate, 2, 65.536, shift, optimum=-32)


@declare_problem()
def rastrigin(*, dimensions: Dimensions = 10, shift: Shift = False) -> Problem:
    """A quadratic with a regular grid of local minima. The global minimum is 0."""
    return _build_problem(_evaluate_rastrigin, dimensions, 5.12, shift)


@declare_problem()
def ackley(*, dimensions: Dimensions = 10, shift: Shift = False) -> Problem:
    """Nearly flat and multimodal, with one deep basin. The global minimum is 0."""

    def evaluate(x: Floats) -> Floats:
        basin = -20 * np.expm1(-0.2 * np.sqrt(_sum_squares(x) / dimensions))
        return np.asarray(basin + (math.e - np.exp(np.cos(2 * math.pi * x).mean(axis=1))))

    return _build_problem(evaluate, dimensions, 32.768, shift)


@declare_problem()
def griewank(*, dimensions: Dimensions = 10, shift: Shift = False) -> Problem:
    """A wide quadratic with a non-separable oscillation. The global minimum is 0."""

    def evaluate(x: Floats) -> Floats:
        return np.asarray(
            _sum_squares(x) / 4000 + 1 - np.cos(x / np.sqrt(_get_indices(x))).prod(axis=1)
        )

    return _build_problem(evaluate, dimensions, 600, shift)


@declare_problem()
def schwefel(*, dimensions: Dimensions = 10, shift: Shift = False) -> Problem:
    """Deceptive: the second-best basin is far from the best. The global minimum is 0."""

    def evaluate(x: Floats) -> Floats:
        return np.asarray((SCHWEFEL_OFFSET - x * np.sin(np.sqrt(np.abs(x)))).sum(axis=1))

    return _build_problem(evaluate, dimensions, 500, shift, SCHWEFEL_OPTIMUM, wraps=True)


@declare_problem()
def levy(*, dimensions: Dimensions = 10, shift: Shift = False) -> Problem:
    """Multimodal, with oscillations that grow away from the optimum. The global minimum is 0."""

    def evaluate(x: Floats) -> Floats:
        w = 1 + (x - 1) / 4
        inner, last = w[:, :-1], w[:, -1]
        terms = (inner - 1) ** 2 * (1 + 10 * np.sin(math.pi * inner + 1) ** 2)
        end = (last - 1) ** 2 * (1 + np.sin(2 * math.pi * last) ** 2)
        return np.asarray(np.sin(math.pi * w[:, 0]) ** 2 + terms.sum(axis=1) + end)

    return _build_problem(evaluate, dimensions, 10, shift, optimum=1)


@declare_problem()
def zakharov(*, dimensions: Dimensions = 10, shift: Shift = False) -> Problem:
    """Unimodal, with a steep valley that is not axis-aligned. The global minimum is 0."""

    def evaluate(x: Floats) -> Floats:
        weighted_square = (x @ _get_indices(x) / 2) ** 2
        return _sum_squares(x) + weighted_square + weighted_square**2

    problem = _build_problem(evaluate, dimensions, 5, shift)
    return replace(problem, space=(replace(problem.space[0], high=10),))


def _build_zdt(dimensions: int, h: Callable[[Floats, Floats], Floats]) -> Problem:
    """f1 is the first variable and f2 = g h(f1, f1 / g), where g is 1 on the Pareto front."""

    def compute_f2(scope: Scope) -> Floats:
        x = scope["x"]
        g = 1 + 9 / (dimensions - 1) * x[:, 1:].sum(axis=1)
        return np.asarray(g * h(x[:, 0], x[:, 0] / g))

    space = (Block("real", dimensions, 0, 1, "x"),)
    return Problem(space, [lambda scope: scope["x"][:, 0], compute_f2], reference=ZDT_REFERENCE)


@declare_problem()
def zdt1(*, dimensions: AtLeastTwoDimensions = 30) -> Problem:
    """Two objectives with a convex Pareto front."""
    return _build_zdt(dimensions, lambda f1, ratio: 1 - np.sqrt(ratio))


@declare_problem()
def zdt2(*, dimensions: AtLeastTwoDimensions = 30) -> Problem:
    """Two objectives with a concave Pareto front."""
    return _build_zdt(dimensions, lambda f1, ratio: 1 - ratio**2)


@declare_problem()
def zdt3(*, dimensions: AtLeastTwoDimensions = 30) -> Problem:
    """Two objectives with a Pareto front of five disconnected segments."""
    return _build_zdt(
        dimensions, lambda f1, ratio: 1 - np.sqrt(ratio) - ratio * np.sin(10 * np.pi * f1)
    )


@declare_problem()
def onemax(*, size: BitCount = 100) -> Problem:
    """Maximize the number of ones."""
    return Problem((Block("bits", size, 0, 1, "x"),), maximize=[lambda scope: scope["x"].sum(1)])


@declare_problem()
def trap(
    *, size: BitCount = 40, order: Annotated[int, Ge(2), "The number of bits per trap"] = 4
) -> Problem:
    """Concatenated deceptive traps. The global maximum is `size`.

    A trap of all ones scores `order`. Any other with u ones scores `order` - 1 - u.
    """
    if size % order:
        message = f"size = {size} is not divisible by order = {order}"
        hint = f"Make size a multiple of {order}."
        raise Refusal(message, hint, at="size", code="conflicting-settings")

    def compute_score(scope: Scope) -> Floats:
        ones = scope["x"].reshape(scope.row_count, -1, order).sum(axis=2)
        return np.asarray(np.where(ones == order, order, order - 1 - ones).sum(axis=1))

    return Problem((Block("bits", size, 0, 1, "x"),), maximize=[compute_score])

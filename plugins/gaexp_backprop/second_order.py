"""Second-order optimizers: L-BFGS and Levenberg-Marquardt."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

import numpy as np
from annotated_types import Ge, Gt, Le

import gaexp
from gaexp import Data, Floats, Trainer
from gaexp_backprop.optimizer import LossSurface, OptimizerState, Point, ProbingRule, find_design

WOLFE_C1, WOLFE_C2, MAX_LINE_SEARCH_STEPS = 1e-4, 0.9, 20
MIN_DAMPING, MAX_DAMPING = 1e-12, 1e10
SLOW_WEIGHT_COUNT = 2_000
MATRIX_COUNT = 3  # in memory: the Hessian, a Jacobian chunk, and its product or the solver's copy


@gaexp.component("rule", probes=True)
def lbfgs(
    size: int, *, pairs: Annotated[int, Ge(1), Le(1000), "The history size, in past steps"] = 10
) -> ProbingRule:
    """Limited-memory BFGS: a quasi-Newton method with a line search (Liu and Nocedal 1989)."""
    gaexp.require_memory(2 * 8 * pairs * size, "lbfgs", "Reduce pairs, or use adam.")

    def take_step(surface: LossSurface, current: Point, state: OptimizerState) -> Point | None:
        history = state.setdefault("history", [])
        trial = _search_line(surface, current, _compute_direction(current.gradient, history))
        if trial is None:
            state["history"] = []
            return current if history else None  # retry with steepest descent before stopping
        s, y = trial.weights - current.weights, trial.gradient - current.gradient
        if (curvature := float(s @ y)) > 1e-10 * (y @ y):
            state["history"] = [*history, (s, y, curvature)][-pairs:]
        return trial

    return ProbingRule(take_step)


def _compute_direction(gradient: Floats, history: list[tuple[Floats, Floats, float]]) -> Floats:
    """The two-loop recursion. `history` has (weight change s, gradient change y, s @ y)."""
    if not history:
        return -gradient / max(float(np.linalg.norm(gradient)), 1)
    direction, alphas = -gradient, []
    for s, y, curvature in reversed(history):
        alphas.append(s @ direction / curvature)
        direction -= alphas[-1] * y
    _, y, curvature = history[-1]
    direction *= curvature / (y @ y)
    for s, y, curvature in history:
        direction += (alphas.pop() - y @ direction / curvature) * s
    return direction


def _search_line(surface: LossSurface, current: Point, direction: Floats) -> Point | None:
    """Bisect for the weak Wolfe conditions. Falls back to a sufficient decrease, then to None."""
    derivative = current.gradient @ direction
    if not derivative < 0:
        return None
    low, step_size, high, fallback = 0.0, 1.0, math.inf, None
    for _ in range(MAX_LINE_SEARCH_STEPS):
        trial = surface.at(current.weights + step_size * direction)
        if not trial.cost < current.cost + WOLFE_C1 * step_size * derivative:
            high = step_size
        elif trial.gradient @ direction < WOLFE_C2 * derivative:
            low, fallback = step_size, trial
        else:
            return trial
        step_size = 2 * step_size if high == math.inf else (low + high) / 2
    return fallback


def _check_weight_count(trainer: Trainer, data: Data | None) -> Iterator[str]:
    if (design := find_design(trainer, data)) and (size := design.weight_count) > SLOW_WEIGHT_COUNT:
        yield f"levenberg_marquardt solves {size:,} equations in each epoch; lbfgs is faster"


@gaexp.component("rule", probes=True, check=_check_weight_count)
def levenberg_marquardt(
    size: int,
    *,
    damping: Annotated[float, Gt(0), "The initial term added to the Hessian's diagonal"] = 1.0,
    factor: Annotated[
        float, Ge(1.1), "Divides the damping after an accepted step, and otherwise multiplies it"
    ] = 4.0,
) -> ProbingRule:
    """Gauss-Newton steps, damped until they lower the loss (Hagan and Menhaj 1994).

    It needs very few epochs, but the cost of each is quadratic in the number of weights.
    """
    subject = f"levenberg_marquardt on {size:,} weights"
    gaexp.require_memory(8 * MATRIX_COUNT * size**2, subject, "Use lbfgs, or smaller layers.")

    def take_step(surface: LossSurface, current: Point, state: OptimizerState) -> Point | None:
        hessian, trial_damping = surface.curvature(current.weights), state.get("damping", damping)
        diagonal = hessian.diagonal().copy()
        while trial_damping <= max(MAX_DAMPING, damping):
            np.fill_diagonal(hessian, diagonal + trial_damping)
            with suppress(np.linalg.LinAlgError):  # singular: retry with more damping
                trial = surface.at(current.weights - np.linalg.solve(hessian, current.gradient))
                if trial.cost < current.cost:
                    state["damping"] = max(trial_damping / factor, MIN_DAMPING)
                    return trial
            trial_damping *= factor
        return None

    return ProbingRule(take_step)

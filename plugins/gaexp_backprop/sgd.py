"""Gradient descent with one learning rate for all weights."""

import math
from collections import namedtuple
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from annotated_types import Ge, Gt

import gaexp
from gaexp import Data, Floats, Trainer
from gaexp_backprop.optimizer import (
    LearningRate,
    LocalRule,
    LossSurface,
    MaxLearningRate,
    Momentum,
    OptimizerState,
    Point,
    ProbingRule,
    Rule,
    compute_batch_factor,
    estimate_safe_rate,
    find_design,
    flush_denormal,
    update_kernel,
)

MAX_MOMENTUM_RATE_FACTOR = 1.5  # times `safe_rate`
MIN_STEP_SIZE = 1e-10

MomentumState = namedtuple("MomentumState", "velocity")
MomentumConfig = namedtuple("MomentumConfig", "learning_rate momentum")
DarkenMoodyConfig = namedtuple("DarkenMoodyConfig", "learning_rate momentum search_steps")
SchmidhuberConfig = namedtuple("SchmidhuberConfig", "target_loss max_learning_rate")


@gaexp.kernel(fast="fuse", inline=True, allocates=False)
def _apply_momentum(
    weights: Floats, gradient: Floats, velocity: Floats, learning_rate: float, momentum: float
) -> None:
    for i in range(len(weights)):
        update = flush_denormal(momentum * velocity[i] - learning_rate * gradient[i])
        velocity[i] = update
        weights[i] += update


@update_kernel
def _update_momentum(
    weights: Floats,
    gradient: Floats,
    loss: float,
    step: int,
    state: MomentumState,
    config: MomentumConfig,
) -> None:
    _apply_momentum(weights, gradient, state.velocity, config.learning_rate, config.momentum)


@gaexp.component("rule")
def momentum(
    batch: int, data: Data, safe_rate: float, *, rate: LearningRate = None, momentum: Momentum = 0.9
) -> LocalRule:
    """Gradient descent (SGD) with momentum (Rumelhart, Hinton and Williams 1986)."""
    rate = rate or safe_rate * compute_batch_factor(batch, data)
    return LocalRule(_update_momentum, MomentumConfig(rate, momentum), MomentumState(velocity=0))


def _compute_eaton_olivier_rate(data: Data, group_count: int | None) -> float:
    """Convert 1.5 / sqrt(sum of squared group sizes) from the summed to the mean gradient."""
    if group_count or not data.classes:
        return 1.5 * math.sqrt(group_count or 1)
    return float(1.5 * len(data.train) / np.linalg.norm(data.train.y.sum(axis=0)))


def _check_rate_limit(part: Rule, trainer: Trainer, data: Data | None) -> Iterator[str]:
    if data and part["max_rate"] is None and (design := find_design(trainer, data)):
        rate = _compute_eaton_olivier_rate(data, part["groups"])
        max_rate = MAX_MOMENTUM_RATE_FACTOR * estimate_safe_rate(design, data)
        if rate > max_rate:
            yield (
                f"eaton_olivier's learning rate of {rate:.3g} could make this network diverge, so "
                f"it is limited to {max_rate:.2g}; set max_rate to raise the limit"
            )


@gaexp.component("rule", full_batch_only=True, check=_check_rate_limit)
def eaton_olivier(
    data: Data,
    safe_rate: float,
    *,
    groups: Annotated[
        int | None, Ge(1), "The number of equal groups of rows; by default the classes, or 1"
    ] = None,
    momentum: Momentum = 0.9,
    max_rate: MaxLearningRate = None,
) -> LocalRule:
    """Momentum, with a learning rate computed from the class sizes (Eaton and Olivier 1992).

    The formula is meant for small sigmoid networks. On others `max_rate` keeps it stable.
    """
    max_rate = max_rate or MAX_MOMENTUM_RATE_FACTOR * safe_rate
    rate = min(_compute_eaton_olivier_rate(data, groups), max_rate)
    return LocalRule(_update_momentum, MomentumConfig(rate, momentum), MomentumState(velocity=0))


@update_kernel
def _update_darken_moody(
    weights: Floats,
    gradient: Floats,
    loss: float,
    step: int,
    state: MomentumState,
    config: DarkenMoodyConfig,
) -> None:
    rate = config.learning_rate * config.search_steps / (config.search_steps + np.float32(step))
    _apply_momentum(weights, gradient, state.velocity, rate, config.momentum)


@gaexp.component("rule")
def darken_moody(
    batch: int,
    data: Data,
    safe_rate: float,
    *,
    rate: LearningRate = None,
    search: Annotated[
        float | None,
        Gt(0),
        "The updates after which the learning rate is halved; by default 10 epochs, at least 1000",
    ] = None,
    momentum: Momentum = 0.0,
) -> LocalRule:
    """Search-then-converge: after t updates the learning rate is rate / (1 + t / search).

    Darken and Moody (1990).
    """
    rate = rate or 2 * safe_rate * (1 - momentum) * math.sqrt(compute_batch_factor(batch, data))
    search = search or max(1000, 10 * math.ceil(len(data.train) / batch))
    config = DarkenMoodyConfig(rate, momentum, search)
    return LocalRule(_update_darken_moody, config, MomentumState(velocity=0))


@gaexp.kernel(fast=True, inline=True, allocates=False)  # fast=True vectorizes the sum
def _update_schmidhuber(
    weights: Floats, gradient: Floats, loss: float, step: int, _: Floats, config: SchmidhuberConfig
) -> None:
    excess_loss, squared_norm = np.float32(loss) - config.target_loss, np.float32(0)
    for i in range(len(weights)):
        squared_norm += gradient[i] * gradient[i]
    if excess_loss > 0 and squared_norm > 0:
        learning_rate = min(excess_loss / squared_norm, config.max_learning_rate)
        for i in range(len(weights)):
            weights[i] -= learning_rate * gradient[i]


@gaexp.component("rule")
def schmidhuber(
    safe_rate: float,
    *,
    offset: Annotated[float, Ge(0), "The target loss of a batch"] = 0.0,
    max_rate: MaxLearningRate = None,
) -> LocalRule:
    """Step to where the loss's tangent reaches `offset`: a Polyak step (Schmidhuber 1989)."""
    return LocalRule(_update_schmidhuber, SchmidhuberConfig(offset, max_rate or 2 * safe_rate))


@gaexp.component("rule", probes=True)
def salomon(
    *,
    step: Annotated[float, Gt(0), "The initial step size"] = 0.1,
    factor: Annotated[float, Gt(1), "Multiplies and divides the step size of the two trials"] = 1.7,
) -> ProbingRule:
    """Try a longer and a shorter steepest-descent step, and accept the better (Salomon 1990)."""

    def take_step(surface: LossSurface, current: Point, state: OptimizerState) -> Point | None:
        step_size, gradient_norm = state.get("step_size", step), np.linalg.norm(current.gradient)
        if step_size < MIN_STEP_SIZE or not gradient_norm:
            return None
        best, state["step_size"] = current, step_size / factor**2
        for trial_size in (step_size * factor, step_size / factor):
            trial = surface.at(current.weights - trial_size / gradient_norm * current.gradient)
            if trial.cost < best.cost:
                best, state["step_size"] = trial, trial_size
        return best

    return ProbingRule(take_step)

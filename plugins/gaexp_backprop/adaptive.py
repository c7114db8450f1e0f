"""Adaptive optimizers, with a learning rate or step size for each weight."""

import math
from collections import namedtuple
from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Gt

import gaexp
from gaexp import Data, Floats, Refusal
from gaexp_backprop.optimizer import (
    DecayRate,
    DecreaseFactor,
    IncreaseFactor,
    InitialLearningRate,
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
    flush_denormal,
    update_kernel,
)
from gaexp_mlp import ONE, ZERO, formula

SuperSabState = namedtuple("SuperSabState", "learning_rates velocity previous_gradient")
SuperSabConfig = namedtuple("SuperSabConfig", "increase decrease momentum max_learning_rate")


@update_kernel
def _update_supersab(
    weights: Floats,
    gradient: Floats,
    loss: float,
    step: int,
    state: SuperSabState,
    config: SuperSabConfig,
) -> None:
    rates, previous = state.learning_rates, state.previous_gradient
    for i in range(len(weights)):  # storing outside the branches avoids slow masked stores
        derivative, rate, velocity = gradient[i], rates[i], state.velocity[i]
        product = derivative * previous[i]
        if product < 0:
            update, rate, velocity, derivative = -velocity, rate * config.decrease, ZERO, ZERO
        else:
            if product > 0:
                rate = min(rate * config.increase, config.max_learning_rate)
            update = velocity = flush_denormal(config.momentum * velocity - rate * derivative)
        weights[i] += update
        rates[i], state.velocity[i], previous[i] = rate, velocity, derivative


@gaexp.component("rule", full_batch_only=True)
def supersab(
    safe_rate: float,
    *,
    rate: InitialLearningRate = None,
    up: IncreaseFactor = 1.05,
    down: DecreaseFactor = 0.5,
    momentum: Momentum = 0.9,
    max_rate: MaxLearningRate = None,
) -> LocalRule:
    """Momentum with per-weight learning rates, which reverts an overshoot (Tollenaere 1990)."""
    rate = rate or safe_rate
    config = SuperSabConfig(up, down, momentum, max_rate or 1000 * rate)
    return LocalRule(_update_supersab, config, SuperSabState(rate, velocity=0, previous_gradient=0))


DeltaBarDeltaState = namedtuple("DeltaBarDeltaState", "learning_rates mean_gradient")
DeltaBarDeltaConfig = namedtuple("DeltaBarDeltaConfig", "increment decrease decay")


@update_kernel
def _update_delta_bar_delta(
    weights: Floats,
    gradient: Floats,
    loss: float,
    step: int,
    state: DeltaBarDeltaState,
    config: DeltaBarDeltaConfig,
) -> None:
    rates, mean = state.learning_rates, state.mean_gradient
    for i in range(len(weights)):
        product = gradient[i] * mean[i]
        if product > 0:
            rates[i] += config.increment
        elif product < 0:
            rates[i] *= config.decrease
        weights[i] -= rates[i] * gradient[i]
        mean[i] = flush_denormal((ONE - config.decay) * gradient[i] + config.decay * mean[i])


@gaexp.component("rule", full_batch_only=True)
def delta_bar_delta(
    safe_rate: float,
    *,
    rate: InitialLearningRate = None,
    gain: Annotated[float | None, Gt(0), "The rate's increment; by default rate / 4"] = None,
    down: DecreaseFactor = 0.5,
    smoothing: Annotated[DecayRate, "The decay rate of the gradient's moving average"] = 0.7,
) -> LocalRule:
    """Raise a weight's learning rate while its gradient has its average's sign (Jacobs 1988)."""
    rate = rate or safe_rate
    config = DeltaBarDeltaConfig(gain or rate / 4, down, smoothing)
    return LocalRule(_update_delta_bar_delta, config, DeltaBarDeltaState(rate, mean_gradient=0))


RpropState = namedtuple("RpropState", "step_sizes previous_signs")
RpropConfig = namedtuple("RpropConfig", "increase decrease min_step max_step backtracks reverses")


@update_kernel
def _update_rprop(
    weights: Floats,
    gradient: Floats,
    loss: float,
    step: int,
    state: RpropState,
    config: RpropConfig,
) -> None:
    for i in range(len(weights)):
        weight, step_size, previous_sign = weights[i], state.step_sizes[i], state.previous_signs[i]
        sign = np.sign(gradient[i])
        if sign * previous_sign > 0:
            step_size = min(step_size * config.increase, config.max_step)
        elif sign * previous_sign < 0:
            weight += config.backtracks * previous_sign * step_size
            step_size = max(step_size * config.decrease, config.min_step)
            sign *= config.reverses
        weights[i] = weight - sign * step_size
        state.step_sizes[i], state.previous_signs[i] = step_size, sign


def _check_step_bounds(part: Rule) -> Iterator[Refusal]:
    if part["min_step"] > part["max_step"]:
        message = f"min_step = {part['min_step']:g} exceeds max_step = {part['max_step']:g}"
        yield Refusal(message, "Swap them.", at="min_step", code="conflicting-settings")


@gaexp.component("rule", full_batch_only=True, check=_check_step_bounds)
def rprop(
    size: int,
    rng: np.random.Generator,
    *,
    step: Annotated[
        float | tuple[float, float], Gt(0), "The initial step size, or a range to sample it from"
    ] = 0.1,
    up: IncreaseFactor = 1.2,
    down: DecreaseFactor = 0.5,
    min_step: Annotated[float, Ge(0), "The minimum step size"] = 1e-6,
    max_step: Annotated[float, Gt(0), "The maximum step size"] = 50,
    on_flip: Annotated[
        Literal["wait", "undo", "turn"], "The variant at a sign change: iRprop-, Rprop+ or Rprop-"
    ] = "wait",
) -> LocalRule:
    """Resilient backpropagation: per-weight step sizes, and only the gradient's sign.

    Riedmiller and Braun (1993). By default it is iRprop- of Igel and Huesken (2000).
    """
    sizes = step if isinstance(step, int | float) else rng.uniform(min(step), max(step), size)
    config = RpropConfig(up, down, min_step, max_step, on_flip == "undo", on_flip == "turn")
    return LocalRule(_update_rprop, config, RpropState(np.minimum(sizes, max_step), 0))


QuickpropState = namedtuple("QuickpropState", "updates previous_gradient")
QuickpropConfig = namedtuple("QuickpropConfig", "learning_rate max_growth max_step")


@update_kernel
def _update_quickprop(
    weights: Floats,
    gradient: Floats,
    loss: float,
    step: int,
    state: QuickpropState,
    config: QuickpropConfig,
) -> None:
    growth, max_step, previous = config.max_growth, config.max_step, state.previous_gradient
    for i in range(len(weights)):
        derivative, last_update = gradient[i], state.updates[i]
        direction = np.sign(last_update)
        update = -config.learning_rate * derivative if derivative * direction <= 0 else ZERO
        if -direction * derivative > growth / (ONE + growth) * -direction * previous[i]:
            update += growth * last_update  # the parabola's vertex is too far, or behind
        elif previous[i] != derivative:
            update += last_update * derivative / (previous[i] - derivative)
        update = flush_denormal(min(max(update, -max_step), max_step))
        state.updates[i], previous[i] = update, derivative
        weights[i] += update


@gaexp.component("rule", full_batch_only=True)
def quickprop(
    safe_rate: float,
    *,
    rate: LearningRate = None,
    growth: Annotated[float, Gt(0), "The maximum ratio of an update to the previous one"] = 1.75,
    max_step: Annotated[float, Gt(0), "The maximum size of an update"] = 1.0,
) -> LocalRule:
    """Move each weight to the vertex of the parabola of its last two gradients (Fahlman 1988)."""
    config = QuickpropConfig(rate or safe_rate, growth, max_step)
    return LocalRule(_update_quickprop, config, QuickpropState(updates=0, previous_gradient=0))


AdamState = namedtuple("AdamState", "first_moment second_moment")
AdamConfig = namedtuple("AdamConfig", "learning_rate beta1 beta2 epsilon")


@formula
def _scale_square(value: float, factor: float) -> float:
    """A `formula` is never fused into a multiply-add, so this fixes how the sum is rounded."""
    return factor * value * value


@update_kernel
def _update_adam(
    weights: Floats, gradient: Floats, loss: float, step: int, state: AdamState, config: AdamConfig
) -> None:
    m, v, beta1, beta2 = state.first_moment, state.second_moment, config.beta1, config.beta2
    # The bias correction is applied to the learning rate and epsilon, not to each weight's moments.
    correction = math.sqrt(1 - np.float64(beta2) ** (step + 1))
    rate = np.float32(config.learning_rate * correction / (1 - np.float64(beta1) ** (step + 1)))
    epsilon = np.float32(config.epsilon * correction)
    for i in range(len(weights)):
        m[i] = flush_denormal(beta1 * m[i] + (ONE - beta1) * gradient[i])
        v[i] = flush_denormal(beta2 * v[i] + _scale_square(gradient[i], ONE - beta2))
        weights[i] -= rate * m[i] / (np.sqrt(v[i]) + epsilon)


@gaexp.component("rule")
def adam(
    batch: int,
    data: Data,
    safe_rate: float,
    *,
    rate: LearningRate = None,
    beta1: Annotated[DecayRate, "The decay rate of the gradient's first moment"] = 0.9,
    beta2: Annotated[DecayRate, "The decay rate of the gradient's second moment"] = 0.999,
    epsilon: Annotated[float, Gt(0), "Added to the square root of the second moment"] = 1e-8,
) -> LocalRule:
    """Adaptive moment estimation, with updates of up to about `rate` (Kingma and Ba 2015)."""
    # All weights move by about `rate` at once, which changes the loss by rate^2 / safe_rate.
    rate = rate or max(0.001, 0.1 * math.sqrt(safe_rate * compute_batch_factor(batch, data)))
    return LocalRule(_update_adam, AdamConfig(rate, beta1, beta2, epsilon), AdamState(0, 0))


@gaexp.component("rule", probes=True)
def silva_almeida(
    safe_rate: float,
    *,
    rate: InitialLearningRate = None,
    up: IncreaseFactor = 1.2,
    down: DecreaseFactor = 0.7,
    momentum: Momentum = 0.5,
    max_rate: MaxLearningRate = None,
) -> ProbingRule:
    """Momentum with per-weight learning rates and backtracking (Silva and Almeida 1990)."""
    initial_rate = rate or safe_rate
    rate_limit = max_rate or 1e6 * initial_rate

    def take_step(surface: LossSurface, current: Point, state: OptimizerState) -> Point:
        rates = state.get("learning_rates", initial_rate)
        velocity = current.gradient + momentum * state.get("velocity", 0)
        trial = surface.at(current.weights - rates * velocity)
        product = current.gradient * trial.gradient
        factors = np.where(product < 0, down, 1.0)
        if trial.cost <= current.cost:
            factors[product > 0] = up
            rates = np.minimum(rates * factors, rate_limit)
            state.update(learning_rates=rates, velocity=velocity, was_rejected=False)
            return trial
        if state.get("was_rejected") or not (product < 0).any():  # no sign change explains it
            factors[:] = down
        state.update(learning_rates=rates * factors, velocity=0, was_rejected=True)
        return current

    return ProbingRule(take_step)

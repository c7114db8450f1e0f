"""Activation functions of a pre-activation z. Each derivative is a function of the output y."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, TypedDict

import numpy as np

import gaexp
from gaexp import Floats, Kernel
from gaexp_mlp.losses import BINARY_CROSS_ENTROPY, CATEGORICAL_CROSS_ENTROPY, Loss
from gaexp_mlp.vector_math import ONE, ZERO, compute_exp_ratio, exp, formula, pad_length

type ScalarFunction = Callable[[Any], Any]


@dataclass(frozen=True)
class Units:
    """An activation's kernels over a layer's buffer, which holds `stride` values for each unit."""

    forward: Kernel[..., None]
    """(values, unit_count, stride): replaces pre-activations with outputs."""
    backward: Kernel[..., None] | None
    """(outputs, deltas, unit_count, stride): replaces the loss's derivatives by the outputs with
    those by the pre-activations. None if the activation is not differentiable."""
    low: float = -math.inf
    high: float = math.inf
    steepest: float = 1.0
    """The maximum derivative, which determines the default learning rates."""
    cross_entropy: Loss | None = None
    """The matching cross-entropy loss, if the outputs are probabilities."""


class ActivationTags(TypedDict):
    output_only: bool
    """Whether it is valid only in the output layer of a classifier."""


class Activation(gaexp.Part[Units]):
    """The activation function of a layer. It returns its kernels as `Units`."""

    kind = "activation"
    supplies: ClassVar = {}
    traits: ClassVar = ActivationTags(output_only=False)
    tags: ActivationTags


def elementwise(value: ScalarFunction, slope: ScalarFunction | None, **fields: Any) -> Units:
    """Build `Units` from the activation `value(z)` and its derivative `slope(y)` at the output y.

    `fields` are further fields of `Units`, such as the output bounds `low` and `high`.
    """
    return Units(_build_forward(value), slope and scaling_by(slope), **fields)


@cache
def _build_forward(function: ScalarFunction) -> Kernel[..., None]:
    @gaexp.kernel(allocates=False)
    def forward(values: Floats, unit_count: int, stride: int) -> None:
        for i in range(pad_length(unit_count * stride)):
            values[i] = function(values[i])

    return forward


@cache
def scaling_by(slope: ScalarFunction) -> Kernel[..., None]:
    """Build a `Units.backward` that multiplies each delta by the derivative `slope(output)`."""

    @gaexp.kernel(allocates=False)
    def backward(outputs: Floats, deltas: Floats, unit_count: int, stride: int) -> None:
        for i in range(pad_length(unit_count * stride)):
            deltas[i] *= slope(outputs[i])

    return backward


@gaexp.kernel(inline=True, allocates=False, fast="fuse")
def _compute_sigmoid(z: Any) -> Any:
    numerator, denominator = compute_exp_ratio(z, ONE)
    return numerator / (numerator + denominator)


@formula
def _compute_sigmoid_derivative(y: Any) -> Any:
    return y * (ONE - y)


@gaexp.component("activation")
def sigmoid() -> Units:
    """The logistic function 1 / (1 + exp(-z)), from 0 to 1."""
    units = elementwise(_compute_sigmoid, _compute_sigmoid_derivative, low=0, high=1)
    return replace(units, steepest=0.25, cross_entropy=BINARY_CROSS_ENTROPY)


@gaexp.kernel(inline=True, allocates=False, fast="fuse")
def _compute_tanh(z: Any) -> Any:
    numerator, denominator = compute_exp_ratio(z, ONE + ONE)
    return (numerator - denominator) / (numerator + denominator)


@formula
def _compute_tanh_derivative(y: Any) -> Any:
    return ONE - y * y


@gaexp.component("activation")
def tanh() -> Units:
    """The hyperbolic tangent, from -1 to 1."""
    return elementwise(_compute_tanh, _compute_tanh_derivative, low=-1, high=1)


@gaexp.kernel(allocates=False)
def _skip_forward(values: Floats, unit_count: int, stride: int) -> None:
    """Leave `values` unchanged: the identity function."""


@gaexp.kernel(allocates=False)
def skip_backward(outputs: Floats, deltas: Floats, unit_count: int, stride: int) -> None:
    """Leave `deltas` unchanged: a derivative of 1."""


@gaexp.component("activation")
def linear() -> Units:
    """The identity function: the output is the pre-activation z."""
    return Units(_skip_forward, skip_backward)


@formula
def _compute_relu(z: Any) -> Any:
    return ZERO if z < ZERO else z


@formula
def _compute_step(z: Any) -> Any:
    return ONE if z > ZERO else ZERO


@gaexp.component("activation")
def relu() -> Units:
    """The rectified linear unit max(0, z)."""
    return elementwise(_compute_relu, _compute_step, low=0)


@gaexp.component("activation")
def step() -> Units:
    """1 if z > 0, else 0. It is not differentiable, so only a search such as a GA can train it."""
    return elementwise(_compute_step, None, low=0, high=1)


@formula
def _compute_softsign(z: Any) -> Any:
    return z / (ONE + abs(z))


@formula
def _compute_softsign_derivative(y: Any) -> Any:
    return (ONE - abs(y)) * (ONE - abs(y))


@gaexp.component("activation")
def softsign() -> Units:
    """z / (1 + |z|), from -1 to 1. It saturates more slowly than tanh."""
    return elementwise(_compute_softsign, _compute_softsign_derivative, low=-1, high=1)


@formula
def _compute_ramp(z: Any) -> Any:
    return ONE if z > ONE else _compute_relu(z)


@formula
def _compute_ramp_derivative(y: Any) -> Any:
    return _compute_step(y) if y < ONE else ZERO


@gaexp.component("activation")
def ramp() -> Units:
    """z, clipped to the range 0 to 1."""
    return elementwise(_compute_ramp, _compute_ramp_derivative, low=0, high=1)


@gaexp.kernel
def _apply_softmax(values: Floats, unit_count: int, stride: int) -> None:
    by_unit = values[: unit_count * stride].reshape(unit_count, stride)
    maxima, sums = np.empty(stride, values.dtype), np.empty(stride, values.dtype)
    for row in range(stride):
        maxima[row], sums[row] = by_unit[0, row], 0
    for unit in range(1, unit_count):
        for row in range(stride):
            maxima[row] = max(maxima[row], by_unit[unit, row])
    for unit in range(unit_count):
        for row in range(stride):
            by_unit[unit, row] = exp(by_unit[unit, row] - maxima[row])
            sums[row] += by_unit[unit, row]
    for unit in range(unit_count):
        for row in range(stride):
            by_unit[unit, row] /= sums[row]


@gaexp.kernel(allocates=False)
def _apply_softmax_jacobian(outputs: Floats, deltas: Floats, unit_count: int, stride: int) -> None:
    for row in range(stride):
        mean_delta = outputs.dtype.type(0)
        for i in range(row, unit_count * stride, stride):
            mean_delta += outputs[i] * deltas[i]
        for i in range(row, unit_count * stride, stride):
            deltas[i] = outputs[i] * (deltas[i] - mean_delta)


@gaexp.component("activation", output_only=True)
def softmax() -> Units:
    """exp(z) over its sum across the layer: a probability for each class. Output layer only."""
    units = Units(_apply_softmax, _apply_softmax_jacobian, low=0, high=1)
    return replace(units, steepest=0.5, cross_entropy=CATEGORICAL_CROSS_ENTROPY)


def check_activation_contract(case: gaexp.testing.Case) -> None:
    units, step_size = case.part(), 2.0**-8
    z = np.linspace(-2.9, 3.3, 64, dtype=np.float32)  # avoids kinks such as 0 and 1
    outputs, above, below = z.copy(), z + step_size, z - step_size
    for values in (outputs, above, below):
        units.forward(values, 1, len(z))
    is_in_range = np.all((units.low <= outputs) & (outputs <= units.high))
    gaexp.testing.require(is_in_range, "its outputs must lie between `low` and `high`")
    if units.backward:
        derivatives = np.ones_like(z)
        units.backward(outputs, derivatives, 1, len(z))
        gaexp.testing.require(
            np.allclose(derivatives, (above - below) / (2 * step_size), rtol=1e-2, atol=1e-3),
            "its derivative, as a function of its output, must match finite differences",
        )


CONTRACTS = {Activation: check_activation_contract}

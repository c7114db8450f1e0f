"""The kind `saturation`: modified derivatives against the vanishing gradient of sigmoid units."""

from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Ge, Le

import gaexp
from gaexp import Data, Kernel, Refusal, Registry, Share, Trainer
from gaexp_backprop.optimizer import Rule, find_design, format_rule_names
from gaexp_mlp import Design, formula, scaling_by
from gaexp_mlp.activations import sigmoid
from gaexp_mlp.vector_math import HALF, ONE


class Saturation(gaexp.Part[list[Kernel[..., None]]]):
    """Modifies the derivatives in the backward pass. It returns a `backward` for each layer."""

    kind = "saturation"
    supplies: ClassVar = {
        "design": "the network's architecture",
        "backwards": "each layer's `backward` kernel for the true gradient",
    }


def _find_sigmoid_layers(design: Design) -> list[int]:
    """Return their indices, without the output layer's if cross-entropy cancels its derivative."""
    layers = design.activations[:-1] if design.loss_name == "cross_entropy" else design.activations
    return [index for index, layer in enumerate(layers) if layer.component.target is sigmoid]


def _check_settings(part: Saturation, trainer: Trainer, registry: Registry) -> Iterator[Refusal]:
    if part["power"] % 2:
        hint = "An odd power would reverse the derivative's sign below an output of 0.5."
        message = f"power must be even, not {part['power']}"
        yield Refusal(message, hint, at="power", code="invalid-value")
    if isinstance(rule := trainer.settings.get("rule"), Rule) and rule.tags["probes"]:
        message = f"esp modifies the gradient, and {rule.name} needs the true one"
        hint = format_rule_names(lambda other: not other.tags["probes"], "work with esp", registry)
        yield Refusal(message, hint, code="incompatible-component")


def _check_layers(trainer: Trainer, data: Data | None) -> Iterator[Refusal | str]:
    if design := find_design(trainer, data):
        indices = _find_sigmoid_layers(design)
        if not indices:
            message = "esp needs sigmoid units that can saturate, and this network has none"
            hint = "Give the network output = sigmoid and loss = squared, or remove esp."
            yield Refusal(message, hint, code="incompatible-component")
        elif len(design.activations) - 1 not in indices:
            yield "esp acts only on the hidden units here, since the outputs do not saturate"


@cache
def _build_esp_backward(scale: float, power: int) -> Kernel[..., None]:
    coefficient = np.float32(scale)

    @formula
    def compute_derivative(y: Any) -> Any:
        term = coefficient
        for _ in range(power):
            term *= y - HALF
        return y * (ONE - y) + term

    return scaling_by(compute_derivative)


@gaexp.component("saturation", check=[_check_settings, _check_layers])
def esp(
    design: Design,
    backwards: list[Kernel[..., None]],
    *,
    scale: Annotated[float, Ge(0), "The added term's coefficient; 0 is plain backprop"] = 4.0,
    power: Annotated[int, Ge(2), Le(16), "The added term's exponent; an even number"] = 2,
    hidden: Annotated[Share, "The fraction of the term that is added in hidden layers"] = 0.01,
) -> list[Kernel[..., None]]:
    """Error saturation prevention: add scale * (output - 0.5)^power to the sigmoid's derivative.

    After Lee, Chen and Huang (2001). A unit that is saturated at the wrong extreme still learns.
    """
    modified = list(backwards)
    for index in _find_sigmoid_layers(design):
        is_output = index == len(backwards) - 1
        modified[index] = _build_esp_backward(scale if is_output else scale * hidden, power)
    return modified

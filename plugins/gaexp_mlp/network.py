"""The component `mlp`: its settings and their validation."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

import gaexp
from gaexp import Budget, Data, Learner, Network, Refusal
from gaexp_mlp.activations import Activation
from gaexp_mlp.architecture import Init, LossName, design_in, resolve_design

MAX_UNITS, MAX_WEIGHTS = 100_000, 50_000_000
MAX_MEAN_INPUT = 10  # a larger mean absolute value saturates units at initialization


def _check_activation(part: Network) -> Iterator[Refusal]:
    if part["activation"].tags["output_only"]:
        name = part["activation"].name
        message, hint = f"{name} is for the output layer only", f"Write output = {name}."
        yield Refusal(message, hint, at="activation", code="incompatible-component")


def _check_architecture(part: Network, data: Data | None) -> Iterator[Refusal | str]:
    if data is None or not data.targets:
        return
    design = design_in(part, data)
    output, units = design.activations[-1], design.units[-1]
    if (count := design.weight_count) > MAX_WEIGHTS:
        message = f"the network has {count:,} weights, over the limit of {MAX_WEIGHTS:,}"
        yield Refusal(message, "Use smaller layers.", at="hidden", code="limit-exceeded")
    if not data.classes and output.tags["output_only"]:
        message = f"output = {output.name} needs a classification task"
        yield Refusal(message, "For regression, use linear.", at="output", code="incompatible-task")
    elif design.loss_name == "cross_entropy" and not (data.classes and units.cross_entropy):
        message = "loss = cross_entropy needs outputs that are class probabilities"
        hint = "Use loss = squared, or a classification task with output = softmax or sigmoid."
        yield Refusal(message, hint, at="loss", code="conflicting-settings")
    elif not data.classes and np.isfinite([units.low, units.high]).any():
        yield f"{output.name} outputs are bounded, so it cannot extrapolate beyond its targets"


def _check_input_scale(data: Data | None) -> Iterator[str]:
    if data and data.train.x.size:
        mean = abs(data.train.x).mean(axis=0).max()
        if mean > MAX_MEAN_INPUT:
            yield f"networks train poorly on inputs as large as {mean:.3g}; use scale = standardize"


@gaexp.component(
    "network",
    default=True,
    check=[_check_activation, _check_architecture, _check_input_scale],
    size=lambda part, data: design_in(part, data).weight_count,
)
def mlp(
    data: Data,
    budget: Budget,
    *,
    hidden: Annotated[
        list[int], Ge(0), Le(MAX_UNITS), "The hidden layer sizes; a layer of size 0 is omitted"
    ] = gaexp.gax("[8]"),
    activation: Annotated[Activation, "The activation of the hidden layers"] = gaexp.gax("tanh"),
    output: Annotated[
        Activation | None,
        "The output activation; by default linear for regression, and for classification softmax, "
        "or sigmoid with the squared loss",
    ] = None,
    init: Annotated[Init, "The weight initializer for gradient descent"] = gaexp.gax("glorot"),
    loss: Annotated[
        LossName | None, "The loss; by default cross_entropy with softmax outputs, else squared"
    ] = None,
) -> Learner:
    """A multilayer perceptron of any depth, computed in float32.

    Regression targets are standardized, or scaled into the middle 80% of a bounded output's range.
    """
    with gaexp.pause_timer():
        from gaexp_mlp.learner import Perceptron

    return Perceptron(resolve_design(data, hidden, activation, output, loss), init, data, budget)

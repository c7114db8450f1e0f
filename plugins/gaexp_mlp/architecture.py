"""A network's architecture, the layout and initialization of its weights, and its stored model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Annotated, ClassVar, Literal

import numpy as np
from annotated_types import Gt

import gaexp
from gaexp import Data, Floats, Network
from gaexp_mlp.activations import Activation, Units, linear, sigmoid, softmax
from gaexp_mlp.losses import SQUARED, Loss
lazy from gaexp_mlp import layers, passes

type LossName = Literal["squared", "cross_entropy"]


@dataclass(frozen=True)
class Design:
    """The architecture: a network's settings, with the data-dependent defaults resolved."""

    sizes: list[int]
    """The input count, then each layer's unit count."""
    activations: list[Activation]
    loss_name: LossName

    @cached_property
    def units(self) -> list[Units]:
        return [activation() for activation in self.activations]

    @property
    def loss(self) -> Loss:
        loss = SQUARED if self.loss_name == "squared" else self.units[-1].cross_entropy
        if loss is None:
            raise ValueError(f"the activation {self.activations[-1].name} has no cross-entropy")
        return loss

    @property
    def weight_count(self) -> int:
        return count_weights(self.sizes)


def resolve_design(
    data: Data,
    hidden: Sequence[int],
    activation: Activation,
    output: Activation | None,
    loss: LossName | None,
) -> Design:
    hidden = [unit_count for unit_count in hidden if unit_count]
    if output is None:
        classifier_output = sigmoid if loss == "squared" else softmax
        output = Activation.of(classifier_output if data.classes else linear)
    if loss is None:
        loss = "cross_entropy" if data.classes and output.tags["output_only"] else "squared"
    sizes = [data.train.x.shape[1], *hidden, data.train.y.shape[1]]
    return Design(sizes, [*[activation] * len(hidden), output], loss)


def design_in(network: Network, data: Data) -> Design:
    """Return the architecture of the `mlp` part `network` on `data`, without compiling anything."""
    settings = (network[name] for name in ("hidden", "activation", "output", "loss"))
    return resolve_design(data, *settings)


def count_weights(sizes: Sequence[int]) -> int:
    """Count the weights and biases."""
    return sum((input_count + 1) * unit_count for input_count, unit_count in pairwise(sizes))


def matrices(sizes: Sequence[int], weights: Floats) -> list[tuple[Floats, Floats]]:
    """Split `weights` into (matrix, biases) views: a layer computes x @ matrix + biases."""
    ends = [count_weights(sizes[:end]) for end in range(2, len(sizes))]
    chunks = zip(np.split(weights, ends), sizes[1:], strict=True)
    blocks = [chunk.reshape(unit_count, -1) for chunk, unit_count in chunks]
    return [(block[:, 1:].T, block[:, 0]) for block in blocks]


class Init(gaexp.Part[Floats]):
    """Draws a layer's initial weights: a row for each unit, with its bias first."""

    kind = "init"
    supplies: ClassVar = {"shape": "(units, 1 + inputs)", "rng": "the random generator"}


@gaexp.component("init")
def uniform(
    shape: tuple[int, int],
    rng: np.random.Generator,
    *,
    limit: Annotated[float, Gt(0), "The maximum absolute value"] = 0.5,
) -> Floats:
    """Draw every weight and bias uniformly between -limit and limit."""
    return rng.uniform(-limit, limit, shape)


@gaexp.component("init")
def glorot(shape: tuple[int, int], rng: np.random.Generator) -> Floats:
    """Xavier uniform: the limit is sqrt(6 / (inputs + units)) (Glorot and Bengio 2010)."""
    return uniform(shape, rng, limit=np.sqrt(6 / (sum(shape) - 1)))


def check_init_contract(case: gaexp.testing.Case) -> None:
    weights = case.call(shape=(3, 5))
    is_valid = np.shape(weights) == (3, 5) and np.isfinite(weights).all()
    gaexp.testing.require(is_valid, "it must return finite weights of the given `shape`")


CONTRACTS = {Init: check_init_contract}


@gaexp.component("model")
def perceptron(
    x: Floats,
    *,
    sizes: list[int],
    activations: list[Activation],
    weights: Floats,
    centre: Floats,
    spread: Floats,
) -> Floats:
    """A trained network. It predicts its outputs times the scale `spread`, plus `centre`."""
    # The kernels check no bounds, and these settings may come from a corrupt file.
    has_layers = min(sizes) >= 1 and len(activations) == len(sizes) - 1 >= 1
    has_weights = weights.shape == (count_weights(sizes),) and weights.dtype in (np.float32, float)
    if not (has_layers and has_weights and x.shape[1] == sizes[0]):
        raise ValueError(
            f"sizes={sizes} does not match {x.shape[1]} inputs, {len(activations)} activations "
            f"and {weights.dtype} weights of shape {weights.shape}"
        )
    dtype, forwards = weights.dtype.type, [activation().forward for activation in activations]
    buffers = layers.create_buffers(sizes, forwards, dtype=dtype)
    tiles = layers.build_tiles(layers.prepend_bias_column(x, dtype), np.empty((len(x), 0), dtype))
    outputs = np.empty((len(x), sizes[-1]))
    passes.write_outputs(buffers, weights.copy(), tiles, outputs)
    return outputs * spread + centre

"""A network bound to data: an objective function of the weights, with derivatives."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from gaexp import Block, Budget, Candidates, Data, DataSplit, Floats, Kernel, Model, Scores
from gaexp_mlp import layers, passes
from gaexp_mlp.activations import Units, skip_backward
from gaexp_mlp.architecture import Design, Init, perceptron
from gaexp_mlp.losses import EPSILON
from gaexp_mlp.passes import NetworkBuffers, Tiles

TARGET_RANGE_FRACTION = 0.8  # a bounded activation reaches its bounds only with infinite weights
JACOBIAN_CHUNK_SIZE = 1_000_000  # elements


class Perceptron:
    """The training objective: the loss, summed over the scaled outputs and averaged over rows."""

    objective_count = 1
    is_noisy = False

    def __init__(
        self, design: Design, init: Init, data: Data, budget: Budget, dtype: Any = np.float32
    ) -> None:
        self.design, self.init, self.data, self.budget = design, init, data, budget
        self.dtype, self.weight_count = dtype, design.weight_count
        block = Block("real", self.weight_count, -np.inf, np.inf, "weights")
        self.space: tuple[Block, ...] = (block,)
        self.target_offset, self.target_scale = _fit_target_scaling(data, design.units[-1])

    def prepare_arrays(self, split: DataSplit) -> tuple[Floats, Floats]:
        """Return the inputs of `split` with the bias column, and its scaled targets."""
        y = (split.y - self.target_offset) / self.target_scale
        return layers.prepend_bias_column(split.x, self.dtype), y.astype(self.dtype, order="C")

    @cached_property
    def train_tiles(self) -> Tiles:
        return layers.build_tiles(*self.prepare_arrays(self.data.train))

    @cached_property
    def validation_tiles(self) -> Tiles:
        return layers.build_tiles(*self.prepare_arrays(self.data.validation))

    def create_buffers(self, backwards: Sequence[Kernel[..., None]] = ()) -> NetworkBuffers:
        """Create buffers for `passes`. Gradients need each layer's kernel in `backwards`."""
        forwards, loss = [units.forward for units in self.design.units], self.design.loss.kernel
        return layers.create_buffers(self.design.sizes, forwards, backwards, loss, self.dtype)

    @cached_property
    def backward_kernels(self) -> list[Kernel[..., None]]:
        """Each layer's `backward` for the gradient of the loss."""
        *hidden, output = self._get_activation_backwards()
        return [*hidden, skip_backward if self.design.loss.is_fused else output]

    @cached_property
    def forward_buffers(self) -> NetworkBuffers:
        return self.create_buffers()

    @cached_property
    def _gradient_buffers(self) -> NetworkBuffers:
        return self.create_buffers(self.backward_kernels)

    @cached_property
    def _jacobian_buffers(self) -> NetworkBuffers:
        return self.create_buffers(self._get_activation_backwards())

    def _get_activation_backwards(self) -> list[Kernel[..., None]]:
        backwards = [units.backward for units in self.design.units if units.backward]
        if len(backwards) < len(self.design.units):
            raise ValueError("an activation of this network is not differentiable")
        return backwards

    def initial(self, count: int, rng: np.random.Generator) -> Floats:
        # One network at a time, so that the first network does not depend on `count`.
        shapes = [(units, inputs + 1) for inputs, units in pairwise(self.design.sizes)]
        blocks = [self.init(shape=shape, rng=rng).ravel() for _ in range(count) for shape in shapes]
        return np.concatenate(blocks).reshape(count, self.weight_count)

    def evaluate(self, candidates: Candidates) -> Scores:
        self.budget.spend(len(candidates[0]))
        losses = self._compute_losses(candidates[0], self.train_tiles)
        return Scores(losses, np.zeros(len(losses)))

    def validate(self, weights: Floats) -> Floats:
        return self._compute_losses(weights, self.validation_tiles)

    def gradient(self, weights: Floats) -> tuple[float, Floats]:
        """Return the training loss and its gradient. Costs one evaluation."""
        self.budget.spend(1)
        weights, gradient = weights.astype(self.dtype), np.empty(self.weight_count, self.dtype)
        loss = passes.compute_mean_loss(self._gradient_buffers, weights, self.train_tiles, gradient)
        return loss, gradient

    def jacobian(self, weights: Floats, x: Floats) -> tuple[Floats, Floats]:
        """Return the outputs for `x`, and their derivatives, of shape (rows, outputs, weights)."""
        outputs = np.empty((len(x), self.design.sizes[-1]), self.dtype)
        jacobian = np.empty((*outputs.shape, self.weight_count), self.dtype)
        weights, x = weights.astype(self.dtype), layers.prepend_bias_column(x, self.dtype)
        passes.write_jacobian(self._jacobian_buffers, weights, x, outputs, jacobian)
        return outputs, jacobian

    def curvature(self, weights: Floats) -> Floats:
        """Return the Gauss-Newton approximation of the loss's Hessian. Costs one evaluation.

        It is the mean over rows of J'J, with each output weighted by 1 / `Loss.variance`.
        """
        self.budget.spend(1)
        x, size = self.data.train.x, self.weight_count
        hessian = np.zeros((size, size))
        chunk_rows = max(1, max(JACOBIAN_CHUNK_SIZE // size, size) // self.design.sizes[-1])
        for start in range(0, len(x), chunk_rows):
            outputs, jacobian = self.jacobian(weights, x[start : start + chunk_rows])
            jacobian /= np.sqrt(self.design.loss.variance(outputs) + EPSILON)[:, :, None]
            flattened = jacobian.reshape(-1, size)
            hessian += flattened.T @ flattened
        hessian /= len(x)
        return hessian

    def to_user_units(self, costs: Any) -> Any:
        """Convert a squared loss to the MSE in the data's units. Cross-entropy is unchanged.

        Several targets have equal weight in the loss, so the factor uses their mean squared scale.
        """
        return costs if self.design.loss_name == "cross_entropy" else costs * self._mse_factor

    @cached_property
    def _mse_factor(self) -> float:
        return float(2 / self.design.sizes[-1] * np.mean(np.square(self.target_scale)))

    def model(self, weights: Floats) -> Model:
        return Model.of(
            perceptron,
            sizes=self.design.sizes,
            activations=self.design.activations,
            weights=weights.astype(self.dtype),
            centre=self.target_offset,
            spread=self.target_scale,
        )

    def _compute_losses(self, population: Floats, tiles: Tiles) -> Floats:
        population, losses = np.array(population, self.dtype, order="C"), np.empty(len(population))
        passes.compute_population_losses(self.forward_buffers, population, tiles, losses)
        return losses


def _fit_target_scaling(data: Data, output: Units) -> tuple[Floats, Floats]:
    """Return (offset, scale), such that target = network output * scale + offset."""
    y, is_bounded = data.train.y, np.isfinite(output.low)
    low = output.low if is_bounded else 0
    width = output.high - low if is_bounded and np.isfinite(output.high) else 1
    if data.classes:
        scale = np.full(y.shape[1], 1 / width)
        return -low * scale, scale
    ranges = np.ptp(y, axis=0)
    if not is_bounded:
        return y.mean(axis=0), np.where(ranges > 0, y.std(axis=0), 1)
    scale = np.where(ranges > 0, ranges / (TARGET_RANGE_FRACTION * width), 1)
    return y.min(axis=0) + ranges / 2 - scale * (low + width / 2), scale

"""Loss functions, as kernels over one tile of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import gaexp
from gaexp import Floats, Kernel
from gaexp_mlp.vector_math import HALF, ONE, ZERO, formula, log

EPSILON = np.float32(1e-30)


@dataclass(frozen=True)
class Loss:
    kernel: Kernel[..., None]
    """Adds a tile's loss to `loss_sum[0]`, and writes its derivatives times `scale` to `deltas`.

    The arrays hold `stride` values for each unit, of which the first `row_count` are valid.
    """
    variance: Callable[[Floats], Floats]
    """For each output, the reciprocal of the loss's expected second derivative by it."""
    is_fused: bool = False
    """Whether it includes the activation's derivative, so its deltas are by the pre-activations."""


def _build_loss_kernel(elementwise_loss: Callable[[Any, Any], Any]) -> Kernel[..., None]:
    """Return a `Loss.kernel` that sums `elementwise_loss`, with output - target as each delta.

    That is the squared loss's derivative by the output, and cross-entropy's by the pre-activation.
    """

    @gaexp.kernel(fast=True, allocates=False)
    def accumulate_loss(
        outputs: Floats,
        targets: Floats,
        deltas: Floats,
        unit_count: int,
        stride: int,
        row_count: int,
        scale: float,
        loss_sum: Floats,
    ) -> None:
        loss, is_contiguous = outputs.dtype.type(0), row_count == stride
        run_count, length = (1, unit_count * stride) if is_contiguous else (unit_count, row_count)
        for run in range(run_count):
            for i in range(np.uint64(run * stride), np.uint64(run * stride + length)):
                output, target = outputs[i], targets[i]
                deltas[i] = (output - target) * scale
                loss += elementwise_loss(output, target)
        loss_sum[0] += loss

    return accumulate_loss


@formula
def _compute_squared_loss(output: Any, target: Any) -> Any:
    return HALF * (output - target) * (output - target)


@formula
def _compute_binary_loss(output: Any, target: Any) -> Any:
    return -log(EPSILON + (output if target > ZERO else ONE - output))


@formula
def _compute_categorical_loss(output: Any, target: Any) -> Any:
    return -target * log(EPSILON + output)


SQUARED = Loss(_build_loss_kernel(_compute_squared_loss), np.ones_like)
BINARY_CROSS_ENTROPY = Loss(
    _build_loss_kernel(_compute_binary_loss),
    lambda p: p * (1 - p),
    is_fused=True,
)
CATEGORICAL_CROSS_ENTROPY = Loss(
    _build_loss_kernel(_compute_categorical_loss), lambda p: p, is_fused=True
)

"""Early stopping, divergence detection and selection of the best weights, for every optimizer.

A monitor is one `MONITOR_DTYPE` record with the stopping criteria and the losses so far. Kernels
receive it as `monitors`, an array of length 1, so that they can modify it.
"""

import math
from dataclasses import dataclass

import numpy as np

import gaexp
from gaexp import Array, Floats

# A monitor's `status` is an index into this tuple, whose strings are stored as `stopped_by`.
STOP_REASONS = (
    *("running", "epochs", "stop_at", "patience", "overfit"),
    *("progress", "minimum", "evaluations", "diverged"),
)
RUNNING, MAX_EPOCHS, TARGET_REACHED, NO_IMPROVEMENT, OVERFITTING = range(5)
NO_PROGRESS, CONVERGED, BUDGET_EXHAUSTED, DIVERGED = range(5, 9)

DIVERGENCE_FACTOR = 1e8  # times max(initial loss, 1); losses on scaled targets start near 1
STRIP_LENGTH = 5  # the epochs between two of Prechelt's tests

_COUNTERS = ("status", "epoch", "best_epoch", "max_epochs", "patience")
_LOSSES = ("training", "initial_training", "validation", "initial_validation", "best_validation")
_STRIP_LOSSES = ("strip_sum", "strip_min", "best_strip_validation")
_THRESHOLDS = ("target_loss", "overfit", "progress")
MONITOR_DTYPE = np.dtype(
    [(name, np.int64) for name in _COUNTERS]
    + [(name, np.float64) for name in _LOSSES + _STRIP_LOSSES + _THRESHOLDS]
)


@dataclass(frozen=True)
class StoppingCriteria:
    """The stopping settings of `backprop`. `target_loss` is `stop_at` in the units of the loss."""

    max_epochs: int
    patience: int | None = None
    target_loss: float | None = None
    overfit: float | None = None
    progress: float | None = None

    def create_monitor(self, validation_loss: float) -> Array:
        """`validation_loss` is that of the initial weights, or NaN without validation rows."""
        monitors = np.zeros(1, MONITOR_DTYPE)
        monitors["max_epochs"], monitors["patience"] = self.max_epochs, self.patience or 0
        for name in _THRESHOLDS:  # NaN disables a criterion, since every comparison is false
            monitors[name] = math.nan if getattr(self, name) is None else getattr(self, name)
        for name in ("validation", "initial_validation", "best_validation"):
            monitors[name] = validation_loss
        return monitors


@gaexp.kernel(inline=True, allocates=False)
def _has_diverged(loss: float, initial_loss: float) -> bool:
    return not loss < DIVERGENCE_FACTOR * max(initial_loss, 1.0)


@gaexp.kernel(inline=True, allocates=False)
def update_training_loss(monitors: Array, loss: float) -> None:
    """Count an epoch whose training loss is `loss`."""
    monitor = monitors[0]
    if monitor.epoch == 0:
        monitor.initial_training = loss
    if monitor.epoch % STRIP_LENGTH == 0:
        monitor.strip_sum, monitor.strip_min = 0, loss
    monitor.epoch, monitor.training = monitor.epoch + 1, loss
    monitor.strip_sum, monitor.strip_min = monitor.strip_sum + loss, min(monitor.strip_min, loss)
    if _has_diverged(loss, monitor.initial_training):
        monitor.status = DIVERGED
    elif loss <= monitor.target_loss:
        monitor.status = TARGET_REACHED


@gaexp.kernel(inline=True, allocates=False)
def update_validation_loss(monitors: Array, loss: float, weights: Floats, best: Floats) -> None:
    """End the epoch. Copy `weights` to `best` if `loss` is the lowest, or none was finite yet."""
    monitor, initial_loss = monitors[0], monitors[0].initial_validation
    monitor.validation = loss
    if loss < monitor.best_validation or not np.isfinite(monitor.best_validation):
        monitor.best_validation, monitor.best_epoch = loss, monitor.epoch
        for i in range(len(weights)):
            best[i] = weights[i]
    elif np.isfinite(initial_loss) and _has_diverged(loss, initial_loss):
        monitor.status = DIVERGED
    if monitor.status == RUNNING:
        monitor.status = _check_criteria(monitors)


@gaexp.kernel(inline=True, allocates=False)
def _check_criteria(monitors: Array) -> int:
    monitor = monitors[0]
    if 0 < monitor.patience <= monitor.epoch - monitor.best_epoch:
        return NO_IMPROVEMENT
    if monitor.epoch % STRIP_LENGTH == 0:
        # Only the ends of strips are compared: single epochs are too noisy, especially early ones.
        if monitor.epoch == STRIP_LENGTH or monitor.validation < monitor.best_strip_validation:
            monitor.best_strip_validation = monitor.validation
        if monitor.validation > monitor.best_strip_validation * (1 + monitor.overfit):
            return OVERFITTING
        if monitor.strip_sum / STRIP_LENGTH < monitor.strip_min * (1 + monitor.progress):
            return NO_PROGRESS
    return MAX_EPOCHS if monitor.epoch == monitor.max_epochs else RUNNING

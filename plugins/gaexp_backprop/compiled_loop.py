"""The epochs of a `LocalRule`, in a compiled loop.

The loop calls every update by its address, with the state and hyperparameters as float32 arrays,
so that it is compiled once for all optimizers.
"""

import operator
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import ArrayLike

import gaexp
from gaexp import Array, Floats, Integers, Kernel, call_at
from gaexp_backprop.early_stopping import RUNNING, update_training_loss, update_validation_loss
from gaexp_backprop.optimizer import LocalRule
from gaexp_backprop.training_loop import WORK_PER_STEP, RestartState
from gaexp_mlp.layers import allocate_aligned, allocate_tiles
from gaexp_mlp.learner import Perceptron
from gaexp_mlp.passes import NetworkBuffers, Tiles, compute_mean_loss, compute_row_loss, pack_tiles

MAX_EPOCHS_PER_STEP, MAX_DRAWS_PER_STEP = 4096, 1_000_000


class UpdateCall(NamedTuple):
    """The address of an optimizer's update kernel, and its arguments."""

    address: int
    config: Floats
    gradient: Floats
    weight_decay: np.float32
    weights: Floats
    state: Floats


class Batches(NamedTuple):
    """The training rows: all in `tiles`, or in `x` and `y` with `tiles` as the minibatch buffer."""

    tiles: Tiles
    x: Floats
    y: Floats
    permutation: Integers


class CompiledEpochRunner:
    def __init__(
        self,
        optimizer: LocalRule,
        learner: Perceptron,
        backwards: Sequence[Kernel[..., None]],
        batch_size: int,
        weight_decay: float,
        rng: np.random.Generator,
    ) -> None:
        self.optimizer, self.learner, self.rng = optimizer, learner, rng
        self.net, config = learner.create_buffers(backwards), _to_float32(optimizer.settings)
        gradient = allocate_aligned(learner.weight_count, np.float32)
        update = build_array_update(optimizer)
        address = update.get_address(gradient, gradient, 0.0, 0, gradient[None], config)
        self.fixed_arguments = (address, config, gradient, np.float32(_to_float32(weight_decay)))

        row_count = len(learner.data.train)
        shuffled_count = 0 if batch_size == row_count else row_count
        x, y = learner.prepare_arrays(learner.data.train.take(slice(shuffled_count)))
        tiles = allocate_tiles(batch_size, x, y) if shuffled_count else learner.train_tiles
        self.batches = Batches(tiles, x, y, np.zeros(shuffled_count, np.int64))
        run_shuffled = _run_online_epoch if batch_size == 1 else _run_minibatch_epoch
        self.loop = _build_loop(run_shuffled if shuffled_count else _run_full_batch_epoch)
        work_limit = WORK_PER_STEP // (learner.weight_count * row_count)
        draw_limit = MAX_DRAWS_PER_STEP // max(shuffled_count, 1)
        self.epochs_per_step = max(1, min(work_limit, draw_limit, MAX_EPOCHS_PER_STEP))

    def init_state(self) -> Floats:
        shape = (len(self.optimizer.memory), self.learner.weight_count)
        state = allocate_aligned(shape, np.float32)
        for row, initial_value in zip(state, self.optimizer.memory, strict=True):
            row[:] = _to_float32(initial_value)
        return state

    def run_epochs(self, restart: RestartState) -> Floats:
        learner, monitors, best = self.learner, restart.monitors, restart.best_weights
        remaining = monitors[0]["max_epochs"] - monitors[0]["epoch"]
        remaining = min(remaining, restart.max_evaluations - restart.evaluation_count)
        log = np.empty((int(min(self.epochs_per_step, remaining)), 3))
        draws = self.rng.random((len(log), len(self.batches.permutation)))
        call = UpdateCall(*self.fixed_arguments, restart.weights, restart.optimizer_state)
        validation = (learner.forward_buffers, learner.validation_tiles)
        count = self.loop(self.net, call, self.batches, draws, *validation, monitors, best, log)
        log[:, 2] = learner.budget.used + 1 + np.arange(len(log))
        learner.budget.spend(count)
        restart.evaluation_count += count
        return log[:count]


def _to_float32(values: ArrayLike) -> Floats:
    with np.errstate(over="ignore"):  # a huge learning rate becomes inf, and the trial diverges
        return np.array(values, np.float32)


def build_array_update(optimizer: LocalRule) -> Kernel[..., None]:
    """Return `optimizer.update` as a kernel that takes its state and hyperparameters as arrays."""
    arguments: tuple[Any, ...] = (optimizer.memory, optimizer.settings)
    # A template holds its own field names, which thereby enter the key of the kernel cache.
    templates = [a._make(a._fields) if hasattr(a, "_fields") else None for a in arguments]
    return _wrap_update(optimizer.update, *templates) if any(templates) else optimizer.update


@cache
def _wrap_update(update: Kernel[..., None], state_template: Any, config_template: Any) -> Any:
    def call_update(
        weights: Floats, gradient: Floats, loss: float, step: int, rows: Floats, values: Floats
    ) -> None:
        state, config = _bind_fields(state_template, rows), _bind_fields(config_template, values)
        update(weights, gradient, loss, step, state, config)

    return gaexp.kernel(allocates=False)(call_update)


def _resolve_bind_fields(typing_context: Any, template: Any, array: Any) -> Any:
    """The compiled form of `optimizer.bind_fields`. It copies no rows."""
    if not isinstance(template, types.BaseNamedTuple):
        return array(template, array), lambda context, builder, signature, values: values[1]
    item_type = array.dtype if array.ndim == 1 else array.copy(ndim=1)
    tuple_type = types.NamedUniTuple(item_type, len(template), template.instance_class)

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        get_item = context.get_function(operator.getitem, item_type(array, types.intp))
        indices = (context.get_constant(types.intp, index) for index in range(len(template)))
        items = [get_item(builder, (values[1], index)) for index in indices]
        return context.make_tuple(builder, tuple_type, items)

    return tuple_type(template, array), generate_code


_bind_fields = intrinsic(_resolve_bind_fields)


@cache
def _build_loop(run_epoch: Kernel[..., None]) -> Kernel[..., int]:
    """Build one loop for each batching mode, so that only the mode in use is compiled."""

    @gaexp.kernel(allocates=False)
    def run_loop(
        net: NetworkBuffers,
        call: UpdateCall,
        batches: Batches,
        draws: Floats,
        validation_net: NetworkBuffers,
        validation: Tiles,
        monitors: Array,
        best_weights: Floats,
        log: Floats,
    ) -> int:
        monitor, no_gradient = monitors[0], call.gradient[:0]
        for index in range(len(log)):
            _fill_permutation(batches.permutation, draws[index])
            run_epoch(net, call, batches, monitors)
            log[index, 0], log[index, 1] = monitor.training, monitor.validation
            loss = np.nan
            if validation.row_count:
                loss = compute_mean_loss(validation_net, call.weights, validation, no_gradient)
            update_validation_loss(monitors, loss, call.weights, best_weights)
            if monitor.status != RUNNING:
                return index + 1
        return len(log)

    return run_loop


@gaexp.kernel(inline=True, allocates=False)
def _fill_permutation(permutation: Integers, draws: Floats) -> None:
    """The inside-out Fisher-Yates shuffle, from `draws` that are uniform in [0, 1)."""
    for i in range(len(permutation)):
        j = int(draws[i] * (i + 1))
        permutation[i] = permutation[j]
        permutation[j] = i


@gaexp.kernel(inline=True, allocates=False)
def _apply_update(call: UpdateCall, loss: float, step: int) -> None:
    if call.weight_decay:
        for i in range(len(call.weights)):
            call.gradient[i] += call.weight_decay * call.weights[i]
    call_at(call.address, (call.weights, call.gradient, loss, step, call.state, call.config))


@gaexp.kernel(allocates=False)
def _run_full_batch_epoch(
    net: NetworkBuffers, call: UpdateCall, batches: Batches, monitors: Array
) -> None:
    loss = compute_mean_loss(net, call.weights, batches.tiles, call.gradient)
    update_training_loss(monitors, loss)
    if monitors[0].status == RUNNING:  # weights that reached the target loss are not updated
        _apply_update(call, loss, monitors[0].epoch - 1)


@gaexp.kernel(allocates=False)
def _run_minibatch_epoch(
    net: NetworkBuffers, call: UpdateCall, batches: Batches, monitors: Array
) -> None:
    """The epoch's training loss is the mean of its batches' losses, weighted by their sizes."""
    tiles, row_count = batches.tiles, len(batches.permutation)
    batch_count, loss_sum = -(-row_count // tiles.row_count), 0.0
    for i in range(batch_count):
        # Sizes differ by at most 1. A tiny last batch would end each epoch with a noisy update.
        start, stop = i * row_count // batch_count, (i + 1) * row_count // batch_count
        rows = batches.permutation[start:stop]
        pack_tiles(batches.x, rows, tiles.x)
        pack_tiles(batches.y, rows, tiles.y)
        batch = Tiles(tiles.x, tiles.y, len(rows))
        loss = compute_mean_loss(net, call.weights, batch, call.gradient)
        _apply_update(call, loss, monitors[0].epoch * batch_count + i)
        loss_sum += loss * len(rows)
    update_training_loss(monitors, loss_sum / row_count)


@gaexp.kernel(allocates=False)
def _run_online_epoch(
    net: NetworkBuffers, call: UpdateCall, batches: Batches, monitors: Array
) -> None:
    loss_sum, step = 0.0, monitors[0].epoch * len(batches.permutation)
    for row in batches.permutation:
        loss = compute_row_loss(net, call.weights, batches.x[row], batches.y[row], call.gradient)
        _apply_update(call, loss, step)
        loss_sum, step = loss_sum + loss, step + 1
    update_training_loss(monitors, loss_sum / len(batches.permutation))

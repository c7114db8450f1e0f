"""The peers' training of a sigmoid network: compiled, batched and in float32."""

import ctypes
import warnings
from itertools import pairwise
from typing import Any

import numpy as np

from benchmarks.datasets import NetworkTask
from benchmarks.timing import Measurement, Runner, time_call

FANN_INCREMENTAL, FANN_RPROP = 0, 2
FANN_SIGMOID, FANN_LINEAR_ERROR = 3, 0
SGD_LEARNING_RATE, MOMENTUM, ADAM_LEARNING_RATE = 0.02, 0.9, 0.01


def _init_layers(task: NetworkTask, seed: int) -> list[tuple[Any, Any]]:
    rng = np.random.default_rng(seed)
    return [
        (
            rng.uniform(-1, 1, (n, m)).astype(np.float32) * (6 / (n + m)) ** 0.5,
            np.zeros(m, np.float32),
        )
        for n, m in pairwise(task.layer_sizes)
    ]


def _compute_loss(layers: Any, x: Any, y: Any) -> Any:
    """Half the summed squared error, averaged over rows. Rows run along the last axis."""
    import jax

    for weights, biases in layers:
        x = jax.nn.sigmoid(weights.T @ x + biases[:, None])
    return 0.5 * ((x - y) ** 2).sum(axis=0).mean()


def _prepare_jax(task: NetworkTask, train: Any) -> Runner:
    import jax

    x, y = (jax.device_put(array.T.copy()) for array in task.arrays)
    compiled = jax.jit(train)

    def run(seed: int) -> Measurement:
        layers, key = jax.device_put(_init_layers(task, seed)), jax.random.key(seed)
        return time_call(
            lambda: jax.block_until_ready(compiled(layers, key, x, y)),
            lambda trained: 2 * _compute_loss(trained, x, y) / task.layer_sizes[-1],
        )

    return run


def _apply_update(optimizer: Any, state: Any, x: Any, y: Any) -> Any:
    import jax
    import optax

    layers, optimizer_state = state
    updates, optimizer_state = optimizer.update(
        jax.grad(_compute_loss)(layers, x, y), optimizer_state
    )
    return optax.apply_updates(layers, updates), optimizer_state


def prepare_jax_rprop(task: NetworkTask, epochs: int) -> Runner:
    import jax
    import optax

    optimizer = optax.rprop(0.1)

    def train(layers: Any, key: Any, x: Any, y: Any) -> Any:
        start = (layers, optimizer.init(layers))
        end = jax.lax.fori_loop(
            0, epochs, lambda _, state: _apply_update(optimizer, state, x, y), start
        )
        return end[0]

    return _prepare_jax(task, train)


def prepare_jax_sgd(task: NetworkTask, epochs: int) -> Runner:
    import optax

    return _prepare_minibatches(task, optax.sgd(SGD_LEARNING_RATE, MOMENTUM), epochs, 1)


def prepare_jax_adam(task: NetworkTask, epochs: int, batch_size: int) -> Runner:
    import optax

    return _prepare_minibatches(task, optax.adam(ADAM_LEARNING_RATE), epochs, batch_size)


def _prepare_minibatches(task: NetworkTask, optimizer: Any, epochs: int, batch_size: int) -> Runner:
    """The batches keep one order, so that JAX spends no time on shuffling."""
    import jax

    def train(layers: Any, key: Any, x: Any, y: Any) -> Any:
        batches = [table.reshape(len(table), -1, batch_size).swapaxes(0, 1) for table in (x, y)]

        def run_epoch(_: Any, state: Any) -> Any:
            return jax.lax.scan(
                lambda s, rows: (_apply_update(optimizer, s, *rows), None), state, batches
            )[0]

        return jax.lax.fori_loop(0, epochs, run_epoch, (layers, optimizer.init(layers)))[0]

    return _prepare_jax(task, train)


def prepare_evosax_ga(task: NetworkTask, population_size: int, generations: int) -> Runner:
    import jax
    import optax
    from evosax.algorithms import SimpleGA

    ga = SimpleGA(population_size, _init_layers(task, 0), std_schedule=optax.constant_schedule(0.1))
    parameters = ga.default_params.replace(crossover_rate=0.5)
    compute_losses = jax.vmap(_compute_loss, (0, None, None))

    def train(layers: Any, key: Any, x: Any, y: Any) -> Any:
        initial_population = jax.tree.map(
            lambda w: jax.random.uniform(key, (population_size, *w.shape), minval=-3, maxval=3),
            layers,
        )

        def run_generation(state: Any, key: Any) -> Any:
            population, state = ga.ask(key, state, parameters)
            return ga.tell(key, population, compute_losses(population, x, y), state, parameters)[
                0
            ], None

        state = ga.init(
            key, initial_population, compute_losses(initial_population, x, y), parameters
        )
        return ga.get_best_solution(
            jax.lax.scan(run_generation, state, jax.random.split(key, generations))[0]
        )

    return _prepare_jax(task, train)


def prepare_pygad_ga(task: NetworkTask, population_size: int, generations: int) -> Runner:
    import pygad

    x, y = (array.T.copy() for array in task.arrays)
    ends = np.cumsum([(n + 1) * m for n, m in pairwise(task.layer_sizes)])

    def compute_fitness(_: Any, population: Any, __: Any) -> Any:
        values, genes = x, np.split(np.asarray(population, np.float32), ends[:-1], axis=1)
        for layer, units in zip(genes, task.layer_sizes[1:], strict=True):
            matrices = layer.reshape(len(layer), units, -1)
            values = 1 / (1 + np.exp(-(matrices[:, :, 1:] @ values + matrices[:, :, :1])))
        return -((values - y) ** 2).mean(axis=(1, 2)).astype(float)

    def run(seed: int) -> Measurement:
        ga = pygad.GA(
            generations, population_size // 2, compute_fitness,
            fitness_batch_size=population_size, sol_per_pop=population_size,
            num_genes=int(ends[-1]), init_range_low=-3, init_range_high=3, crossover_type="uniform",
            parent_selection_type="tournament", mutation_num_genes=1, random_seed=seed,
            suppress_warnings=True,
        )  # fmt: skip
        with np.errstate(over="ignore"):
            return time_call(ga.run, lambda _: -max(ga.best_solutions_fitness))

    return run


def prepare_sklearn_adam(task: NetworkTask, epochs: int, batch_size: int) -> Runner:
    """Its loss is fixed: cross-entropy for classes, and squared error for numbers."""
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    x, y = task.arrays
    y = y if task.has_classes else y[:, 0]

    def run(seed: int) -> Measurement:
        model = (MLPClassifier if task.has_classes else MLPRegressor)(
            hidden_layer_sizes=task.layer_sizes[1:-1], activation="logistic", batch_size=batch_size,
            learning_rate_init=ADAM_LEARNING_RATE, max_iter=epochs, n_iter_no_change=epochs,
            shuffle=batch_size < task.row_count, random_state=seed,
        )  # fmt: skip
        predict = model.predict_proba if task.has_classes else model.predict
        with warnings.catch_warnings(action="ignore"):
            return time_call(lambda: model.fit(x, y), lambda _: np.mean((predict(x) - y) ** 2))

    return run


def prepare_fann(task: NetworkTask, epochs: int, algorithm: int) -> Runner:
    """Debian's libfann2, through ctypes."""
    library, c_float = ctypes.CDLL("libfloatfann.so.2"), ctypes.c_float
    library.fann_create_standard_array.restype = library.fann_create_train.restype = ctypes.c_void_p
    library.fann_test_data.restype = c_float
    rows = ctypes.c_void_p(
        library.fann_create_train(task.row_count, task.layer_sizes[0], task.layer_sizes[-1])
    )
    fields = ctypes.cast(rows, ctypes.POINTER(_FannTrainData)).contents
    for table, array in zip((fields.inputs, fields.outputs), task.arrays, strict=True):
        ctypes.memmove(table[0], array.ctypes.data, array.nbytes)

    def run(seed: int) -> Measurement:
        layer_sizes = (ctypes.c_uint * len(task.layer_sizes))(*task.layer_sizes)
        net = ctypes.c_void_p(library.fann_create_standard_array(len(layer_sizes), layer_sizes))
        library.fann_set_activation_function_hidden(net, FANN_SIGMOID)
        library.fann_set_activation_function_output(net, FANN_SIGMOID)
        library.fann_set_train_error_function(net, FANN_LINEAR_ERROR)
        library.fann_set_training_algorithm(net, algorithm)
        library.fann_set_learning_rate(net, c_float(SGD_LEARNING_RATE))
        library.fann_set_learning_momentum(net, c_float(MOMENTUM))
        return time_call(
            lambda: [library.fann_train_epoch(net, rows) for _ in range(epochs)],
            lambda _: library.fann_test_data(net, rows),
        )

    return run


class _FannTrainData(ctypes.Structure):
    """struct fann_train_data."""

    _fields_ = (
        ("error", ctypes.c_int),
        ("log", ctypes.c_void_p),
        ("message", ctypes.c_char_p),
        ("counts", ctypes.c_uint * 3),
        ("inputs", ctypes.POINTER(ctypes.c_void_p)),
        ("outputs", ctypes.POINTER(ctypes.c_void_p)),
    )

"""Training sigmoid networks by a GA, by Rprop and by per-pattern SGD, on many shapes."""

from functools import partial

from benchmarks.datasets import NetworkTask
from benchmarks.harness import Benchmark, RunnerFactories, prepare_spec
from benchmarks.peers import networks as peers
from benchmarks.timing import Runner

DEFAULT_TASK = NetworkTask((21, 10, 3), 3772)
LARGE_TASK = NetworkTask((100, 128, 64, 10), 50_000)
OTHER_SHAPES = {
    "tiny": NetworkTask((4, 3, 1), 100),
    "tenfold": NetworkTask((21, 10, 3), 37_720),
    "1-input": NetworkTask((1, 10, 1), 3772),
    "500-inputs": NetworkTask((500, 10, 3), 2000),
    "37-rows": NetworkTask((21, 10, 3), 37),
    "3-layers": NetworkTask((21, 20, 15, 7, 3), 3772),
}
POPULATION, GENERATIONS, EPOCHS, PATTERN_EPOCHS = 100, 50, 500, 100
GA_TRAINER = f"""ga {{
    population = {POPULATION}, generations = {GENERATIONS}, weights = real(-3, 3)
    selection = tournament(3), crossover = blend, mutation = gaussian, replacement = plus
}}"""


def prepare_trainer(task: NetworkTask, trainer: str) -> Runner:
    spec = f"""
    dataset rows {{ source = file("passed.csv"), target = label, split = none, scale = none }}
    network {{ hidden = {list(task.layer_sizes[1:-1])}, activation = sigmoid, output = sigmoid }}
    trainer timed = {trainer}
    """
    return prepare_spec(spec, "train.mse", rows=task.to_frame())


def create_benchmark(
    name: str, title: str, task: NetworkTask, trainer: str, peer_factories: RunnerFactories
) -> Benchmark:
    return Benchmark(
        name,
        f"{title}; a {'-'.join(map(str, task.layer_sizes))} network, {task.row_count:,} rows",
        "training mse",
        {"gaexp": partial(prepare_trainer, task, trainer)},
        peer_factories,
        round_count=7 if task.row_count < 10_000 else 3,
        slow_peers=frozenset({"PyGAD", "scikit-learn (Adam)"}),
    )


def create_ga_benchmark(name: str, task: NetworkTask) -> Benchmark:
    peer_factories = {
        "evosax on JAX": partial(peers.prepare_evosax_ga, task, POPULATION, GENERATIONS),
        "PyGAD": partial(peers.prepare_pygad_ga, task, POPULATION, GENERATIONS),
    }
    title = f"GA, population {POPULATION}, {GENERATIONS} generations"
    return create_benchmark(name, title, task, GA_TRAINER, peer_factories)


def create_rprop_benchmark(name: str, task: NetworkTask) -> Benchmark:
    peer_factories = {
        "JAX with optax": partial(peers.prepare_jax_rprop, task, EPOCHS),
        "FANN": partial(peers.prepare_fann, task, EPOCHS, peers.FANN_RPROP),
        "scikit-learn (Adam)": partial(peers.prepare_sklearn_adam, task, EPOCHS, task.row_count),
    }
    trainer = f"backprop {{ rule = rprop, epochs = {EPOCHS} }}"
    return create_benchmark(name, f"Rprop, {EPOCHS} epochs", task, trainer, peer_factories)


def create_sgd_benchmark(name: str, task: NetworkTask) -> Benchmark:
    peer_factories = {
        "FANN": partial(peers.prepare_fann, task, PATTERN_EPOCHS, peers.FANN_INCREMENTAL),
        "JAX with optax": partial(peers.prepare_jax_sgd, task, PATTERN_EPOCHS),
    }
    rule = f"momentum({peers.SGD_LEARNING_RATE}, {peers.MOMENTUM})"
    trainer = f"backprop {{ rule = {rule}, batch = 1, epochs = {PATTERN_EPOCHS} }}"
    title = f"Per-pattern momentum, {PATTERN_EPOCHS} epochs"
    return create_benchmark(name, title, task, trainer, peer_factories)


METHODS = {
    "ga": create_ga_benchmark,
    "rprop": create_rprop_benchmark,
    "patterns": create_sgd_benchmark,
}
WORKLOADS = [
    *(create(f"network-{name}", DEFAULT_TASK) for name, create in METHODS.items()),
    create_benchmark(
        "network-large",
        "Adam in batches of 200, 10 epochs",
        LARGE_TASK,
        f"backprop {{ rule = adam({peers.ADAM_LEARNING_RATE}), batch = 200, epochs = 10 }}",
        {
            "JAX with optax": partial(peers.prepare_jax_adam, LARGE_TASK, 10, 200),
            "scikit-learn (Adam)": partial(peers.prepare_sklearn_adam, LARGE_TASK, 10, 200),
        },
    ),
    *(
        create(f"shapes-{name}-{shape}", task)
        for name, create in METHODS.items()
        for shape, task in OTHER_SHAPES.items()
    ),
]

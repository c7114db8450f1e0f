"""Self-organizing maps, and RBF networks on a noisy surface."""

import time
from functools import partial

import pandas as pd

import gaexp
from benchmarks import datasets
from benchmarks.harness import Benchmark, prepare_spec
from benchmarks.peers import models as peers
from benchmarks.timing import Measurement, Runner, time_call

# All three maps have Gaussian neighborhoods and one schedule: the learning rate decays to 0, and
# the radius to 1.
MAP_SPEC = f"""
dataset rows {{ source = file("passed.csv"), scale = none }}
trainer timed = som {{
  size = [{peers.MAP_SIZE}, {peers.MAP_SIZE}], epochs = {peers.MAP_EPOCHS}
  rate = {peers.MAP_LEARNING_RATE}, radius = [{peers.MAP_RADIUS}, 1]
}}
"""
SURFACE_SPEC = """
dataset rows { source = file("passed.csv"), target = value, split = none }
trainer timed = rbf_knn
"""
SCIPY_PEERS = {
    "SciPy, thin plate": partial(peers.prepare_scipy_rbf, smoothing=3),
    "SciPy, tuned Gaussian": partial(
        peers.prepare_scipy_rbf, kernel="gaussian", epsilon=0.3, smoothing=1e-3
    ),
}


def prepare_map() -> Runner:
    frame = pd.DataFrame(datasets.generate_clusters()).add_prefix("x")
    return prepare_spec(MAP_SPEC, "train.quantization_error", rows=frame)


def prepare_rbf(row_count: int) -> Runner:
    """Measures training, with all its tuning, plus prediction."""

    def run(seed: int) -> Measurement:
        x, y, x_test = datasets.sample_surface(row_count, seed)
        frame = pd.DataFrame(x).add_prefix("x").assign(value=y)
        start_time = time.perf_counter()
        results = gaexp.run(SURFACE_SPEC, data={"rows": frame}, workers=1)
        run_seconds, pipeline = time.perf_counter() - start_time, results.model("timed")
        predict_seconds, mse, _ = time_call(
            lambda: pipeline.model.predict(pipeline.preprocessor.scale_inputs(x_test)).values,
            partial(datasets.compute_surface_mse, x_test),
        )
        train_seconds = results.to_json()["trials"][0]["seconds"]
        return Measurement(train_seconds + predict_seconds, mse, run_seconds + predict_seconds)

    return run


WORKLOADS = [
    Benchmark(
        "map-online",
        "Map of 20 x 20 units on 10,000 rows of 16 inputs, 10 online epochs",
        "quantization error",
        {"gaexp": prepare_map},
        {"R kohonen": peers.prepare_kohonen, "MiniSom": peers.prepare_minisom},
        slow_peers=frozenset({"R kohonen", "MiniSom"}),
    ),
    Benchmark(
        "rbf-surface",
        "RBF network: fit 5000 noisy rows of 3 inputs, predict 5000",
        "mse against the noiseless surface",
        {"gaexp": partial(prepare_rbf, 5000)},
        SCIPY_PEERS,
        slow_peers=frozenset(SCIPY_PEERS),
    ),
    Benchmark(
        "rbf-million",
        "RBF network: fit a million noisy rows of 3 inputs, predict 5000",
        "mse against the noiseless surface",
        {"gaexp": partial(prepare_rbf, 1_000_000)},
        round_count=1,
    ),
]

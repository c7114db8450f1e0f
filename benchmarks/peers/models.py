"""The peers' self-organizing maps, RBF interpolation, prediction and CSV reading."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.timing import Measurement, Runner, time_call

MAP_SIZE, MAP_EPOCHS, MAP_LEARNING_RATE, MAP_RADIUS = 20, 10, 0.5, 10
KOHONEN_SCRIPT = f"""
library(kohonen)
arguments <- commandArgs(TRUE)
x <- as.matrix(read.table(arguments[1]))
set.seed(as.integer(arguments[2]))
grid <- somgrid({MAP_SIZE}, {MAP_SIZE}, "rectangular", "gaussian")
timing <- system.time(map <- som(
  x, grid, rlen = {MAP_EPOCHS}, alpha = c({MAP_LEARNING_RATE}, 0), radius = c({MAP_RADIUS}, 1),
  keep.data = FALSE
))
cat(timing[["elapsed"]], t(map$codes[[1]]))
"""


def prepare_minisom() -> Runner:
    from minisom import MiniSom

    rows = datasets.generate_clusters()

    def train_map(seed: int) -> Any:
        som = MiniSom(
            *(MAP_SIZE, MAP_SIZE, rows.shape[1], MAP_RADIUS, MAP_LEARNING_RATE),
            decay_function="linear_decay_to_zero",
            sigma_decay_function="linear_decay_to_one",
            random_seed=seed,
        )
        som.random_weights_init(rows)
        som.train(rows, MAP_EPOCHS * len(rows), random_order=True)
        return som.get_weights()

    return lambda seed: time_call(partial(train_map, seed), datasets.compute_quantization_error)


def prepare_kohonen() -> Runner:
    """R times its own training, so that its start-up and reading the rows do not count."""
    command = ["Rscript", "-e", "library(kohonen)"]
    if not shutil.which("Rscript") or subprocess.run(command, capture_output=True).returncode:
        raise OSError("it needs Rscript on PATH, with the package kohonen")

    def run(seed: int) -> Measurement:
        with tempfile.TemporaryDirectory() as directory:
            script, table = Path(directory, "map.R"), Path(directory, "rows.txt")
            script.write_text(KOHONEN_SCRIPT)
            np.savetxt(table, datasets.generate_clusters())
            stdout = subprocess.check_output(["Rscript", script, table, str(seed)], text=True)
        values = np.array(stdout.split(), float)
        return Measurement(float(values[0]), datasets.compute_quantization_error(values[1:]))

    return run


def prepare_scipy_rbf(**parameters: Any) -> Runner:
    """With `parameters` that are known to be good, so that no time goes into tuning."""
    from scipy.interpolate import RBFInterpolator

    def run(seed: int) -> Measurement:
        x, y, x_test = datasets.sample_surface(5000, seed)
        score = partial(datasets.compute_surface_mse, x_test)
        return time_call(lambda: RBFInterpolator(x, y, **parameters)(x_test), score)

    return run


def fit_sklearn_pipeline() -> Any:
    from sklearn.compose import make_column_transformer
    from sklearn.neural_network import MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    encoders = (StandardScaler(), datasets.NUMERIC_INPUTS), (OneHotEncoder(), ["kind"])
    network = MLPRegressor(hidden_layer_sizes=[8], activation="tanh", max_iter=500, random_state=0)
    frame = datasets.generate_mixed_table()
    return make_pipeline(make_column_transformer(*encoders), network).fit(frame, frame.y)


def prepare_sklearn_predict(row_count: int) -> Runner:
    predict = partial(fit_sklearn_pipeline().predict, datasets.generate_mixed_table(row_count))
    return lambda seed: time_call(predict, datasets.compute_mixed_table_rmse)


def prepare_pandas_read(path: Path, **options: Any) -> Runner:
    read = partial(pd.read_csv, path, parse_dates=["time"], **options)
    return lambda seed: time_call(read, lambda frame: frame["x0"].mean())


def prepare_polars_read(
    path: Path, sep: str = ",", decimal: str = ".", date_format: str = "%Y-%m-%d %H:%M:%S"
) -> Runner:
    import polars as pl

    def read() -> Any:
        # Quoted numbers make a missing one "", which is not null by default.
        frame = pl.read_csv(path, separator=sep, decimal_comma=decimal == ",", null_values="")
        return frame.with_columns(pl.col("time").str.to_datetime(date_format))

    return lambda seed: time_call(read, lambda frame: frame["x0"].mean())

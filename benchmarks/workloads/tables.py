"""Reading CSV files, and predicting with a saved 9-8-1 network from Python and from CSV to CSV.

When it predicts, gaexp also validates the rows and computes 90% intervals.
"""

import csv
import math
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gaexp
from benchmarks.datasets import compute_mixed_table_rmse, generate_mixed_table
from benchmarks.harness import Benchmark
from benchmarks.peers import models as peers
from benchmarks.processes import get_temporary_path, run_module
from benchmarks.timing import Measurement, Runner, time_call

CSV_DIALECTS: dict[str, dict[str, Any]] = {
    "clean": {},
    "quoted": {"quoting": csv.QUOTE_NONNUMERIC},
    "german": {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"},
}
SPEC = 'dataset rows { source = file("passed.csv"), target = y }\ntrainer net = backprop'
PEER_SCRIPT = "benchmarks.peers.predict_script"
POLARS_SCRIPT = "benchmarks.peers.polars_script"
PREDICT_ROW_COUNTS = (37, 10_000, 1_000_000)


def create_read_benchmark(name: str, row_count: int, column_count: int, dialect: str) -> Benchmark:
    path = get_temporary_path(f"{name}.csv")

    def prepare_read() -> Runner:
        """Writes a time, a category and numbers, of which 1% are missing. Peers read it too."""
        rng = np.random.default_rng(0)
        values = rng.normal(100, 30, (row_count, column_count - 2)).round(4)
        values[rng.random(values.shape) < 0.01] = np.nan
        frame = pd.DataFrame(values).add_prefix("x")
        frame.insert(0, "time", pd.date_range("2000", periods=row_count, freq="10min"))
        frame.insert(1, "site", rng.choice(["north", "south", "east", "west"], row_count))
        frame.to_csv(path, index=False, **CSV_DIALECTS[dialect])
        read = partial(gaexp.read_table, path)
        return lambda seed: time_call(read, lambda table: np.nanmean(table.columns["x0"]))

    options = CSV_DIALECTS[dialect] if dialect == "german" else {}
    return Benchmark(
        f"reading-{name}",
        f"Reading {row_count:,} rows of {column_count} columns, {dialect}",
        "mean of a column",
        {"gaexp": prepare_read},
        {
            "pandas, given the dialect": partial(peers.prepare_pandas_read, path, **options),
            "Polars, given the dialect": partial(peers.prepare_polars_read, path, **options),
        },
        round_count=3,
    )


@cache
def train_network() -> gaexp.Results:
    return gaexp.run(SPEC, data={"rows": generate_mixed_table()}, workers=1)


def prepare_predict(row_count: int) -> Runner:
    model, rows = train_network().model("net"), generate_mixed_table(row_count)
    predict = partial(model.predict, rows)
    return lambda seed: time_call(lambda: predict()["predicted"], compute_mixed_table_rmse)


def prepare_predict_command(row_count: int) -> Runner:
    gaexp.export(train_network(), model_path := get_temporary_path("net.gaxm"), "net")
    return _prepare_command("gaexp", "predict", model_path, _write_input(row_count), "-o")


def prepare_predict_script(row_count: int) -> Runner:
    run_module(PEER_SCRIPT, model_path := get_temporary_path("net.pickle"))
    return _prepare_command(PEER_SCRIPT, model_path, _write_input(row_count))


def prepare_polars_script(row_count: int) -> Runner:
    """A lower bound for any script, since it predicts nothing."""
    paths = _write_input(row_count), get_temporary_path("copy.csv")
    return lambda seed: Measurement(run_module(POLARS_SCRIPT, *paths).seconds, math.nan)


def _write_input(row_count: int) -> Path:
    """Nine columns: an identifier, the seven inputs and the target."""
    rows = generate_mixed_table(row_count).rename(index="r{}".format)
    rows.to_csv(path := get_temporary_path("rows.csv"), index_label="id")
    return path


def _prepare_command(module: str, *arguments: object) -> Runner:
    def run(seed: int) -> Measurement:
        output_path = get_temporary_path("predicted.csv")
        output_path.unlink(missing_ok=True)
        seconds = run_module(module, *arguments, output_path).seconds
        return Measurement(seconds, compute_mixed_table_rmse(pd.read_csv(output_path)["predicted"]))

    return run


WORKLOADS = [
    create_read_benchmark("tiny", 37, 10, "clean"),
    create_read_benchmark("usual", 5000, 10, "clean"),
    create_read_benchmark("wide", 2000, 500, "clean"),
    create_read_benchmark("million", 1_000_000, 10, "clean"),
    create_read_benchmark("quoted", 1_000_000, 10, "quoted"),
    create_read_benchmark("german", 1_000_000, 10, "german"),
    *(
        Benchmark(
            f"predict-frame-{row_count}",
            f"Predicting for a DataFrame, {row_count:,} rows",
            "rmse",
            {"gaexp": partial(prepare_predict, row_count)},
            {"scikit-learn": partial(peers.prepare_sklearn_predict, row_count)},
            round_count=3,
        )
        for row_count in PREDICT_ROW_COUNTS
    ),
    *(
        Benchmark(
            f"predict-file-{row_count}",
            f"Predicting from CSV to CSV as a whole command, {row_count:,} rows",
            "rmse",
            {
                "gaexp": partial(prepare_predict_command, row_count),
                "scikit-learn": partial(prepare_predict_script, row_count),
                "Polars, only reading and writing": partial(prepare_polars_script, row_count),
            },
            round_count=3,
        )
        for row_count in PREDICT_ROW_COUNTS
    ),
]

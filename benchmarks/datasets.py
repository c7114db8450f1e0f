"""Seeded synthetic inputs, which gaexp and the peers' interpreter generate alike."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

type Matrix = NDArray[Any]

CLUSTER_ROW_COUNT, CLUSTER_INPUT_COUNT = 10_000, 16
SURFACE_TEST_ROW_COUNT = 5000
NUMERIC_INPUTS = list("abcdef")


@dataclass(frozen=True)
class NetworkTask:
    """Layer sizes, and rows whose targets come from a random network plus noise.

    The targets are classes or, for a single output, numbers from 0.1 to 0.9.
    """

    layer_sizes: tuple[int, ...]
    row_count: int

    @cached_property
    def arrays(self) -> tuple[Matrix, Matrix]:
        rng = np.random.default_rng(0)
        input_count, *_, output_count = self.layer_sizes
        x = rng.normal(size=(self.row_count, input_count)).astype(np.float32)
        hidden = np.tanh(x @ rng.normal(0, 0.4, (input_count, 8)))
        scores = hidden @ rng.normal(size=(8, output_count))
        scores += rng.normal(0, 0.3, scores.shape)
        if not self.has_classes:
            return x, (0.1 + 0.8 * (scores - scores.min()) / np.ptp(scores)).astype(np.float32)
        return x, np.eye(output_count, dtype=np.float32)[scores.argmax(axis=1)]

    @property
    def has_classes(self) -> bool:
        return self.layer_sizes[-1] > 1

    def to_frame(self) -> pd.DataFrame:
        x, y = self.arrays
        labels = [f"c{index}" for index in y.argmax(axis=1)] if self.has_classes else y[:, 0]
        return pd.DataFrame(x).add_prefix("x").assign(label=labels)


def generate_cities(count: int) -> Matrix:
    return np.random.default_rng(0).integers(1000, size=(count, 2))


def write_tsplib_file(path: Path, city_count: int) -> None:
    header = f"TYPE: TSP\nDIMENSION: {city_count}\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION"
    rows = np.c_[1 : city_count + 1, generate_cities(city_count)]
    np.savetxt(path, rows, "%d", header=header, comments="")


@cache
def generate_clusters() -> Matrix:
    """Ten overlapping Gaussian clusters."""
    rng = np.random.default_rng(0)
    centers = rng.normal(0, 2, (10, CLUSTER_INPUT_COUNT))
    rows: Matrix = centers[rng.integers(10, size=CLUSTER_ROW_COUNT)]
    return rows + rng.normal(size=rows.shape)


def compute_quantization_error(codebook: Matrix) -> float:
    distances = cdist(generate_clusters(), codebook.reshape(-1, CLUSTER_INPUT_COUNT))
    return float(distances.min(axis=1).mean())


def evaluate_surface(x: Matrix) -> Matrix:
    """The function of specs/surface.gax."""
    return np.asarray(x[:, 0] ** 2 * x[:, 1] + np.sin(x[:, 1] + x[:, 2] + 1) + 4)


def sample_surface(row_count: int, seed: int) -> tuple[Matrix, Matrix, Matrix]:
    """Training inputs, their values with noise of variance 0.25, and test inputs."""
    rng = np.random.default_rng(seed)
    x, x_test = rng.uniform(0, 3, (row_count, 3)), rng.uniform(0, 3, (SURFACE_TEST_ROW_COUNT, 3))
    return x, evaluate_surface(x) + rng.normal(0, 0.5, row_count), x_test


def compute_surface_mse(x_test: Matrix, predicted: Matrix) -> float:
    return float(np.mean((predicted.ravel() - evaluate_surface(x_test)) ** 2))


@cache
def generate_mixed_table(row_count: int = 5000) -> pd.DataFrame:
    """Six numeric inputs, a category `kind` and the target `y`. By default the training rows."""
    rng = np.random.default_rng(row_count)
    values = rng.uniform(-1, 1, (row_count, len(NUMERIC_INPUTS))).round(3)
    frame = pd.DataFrame(values, columns=NUMERIC_INPUTS)
    frame["kind"] = rng.choice(["north", "south", "west"], row_count)
    signal = np.sin(2 * frame.a) + frame.b * frame.c + (frame.kind == "north")
    return frame.assign(y=(signal + rng.normal(0, 0.1, row_count)).round(3))


def compute_mixed_table_rmse(predicted: Any) -> float:
    return float(np.sqrt(np.mean(np.square(predicted - generate_mixed_table(len(predicted)).y))))

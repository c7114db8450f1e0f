"""What both scripted versions of specs/flood.gax share: the data, the baselines and the report."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

DATA_PATH = Path(__file__).parents[2] / "specs" / "data" / "fulda_climate.csv"
REPEATS, HIDDEN, EPOCHS, POPULATION, GENERATIONS, STARTS = 10, 8, 500, 50, 100, 5
INPUTS = 6
WEIGHTS = (INPUTS + 1) * HIDDEN + HIDDEN + 1


class DataSplit(NamedTuple):
    x: Any
    y: Any


def load_splits() -> list[DataSplit]:
    """Training, validation and test rows in order of time, standardized on the training rows."""
    table = pd.read_csv(DATA_PATH, skiprows=[1])
    lagged = [table[name].shift(lag) for name in ("Q", "Prec") for lag in range(3)]
    rows = pd.concat([*lagged, table["Q"].shift(-1)], axis=1).dropna().to_numpy(np.float32)
    split_indices = [int(0.7 * len(rows)), int(0.85 * len(rows))]
    rows = (rows - rows[: split_indices[0]].mean(axis=0)) / rows[: split_indices[0]].std(axis=0)
    return [DataSplit(split[:, :-1], split[:, -1]) for split in np.split(rows, split_indices)]


def unpack_weights(weights: Any) -> tuple[Any, Any, Any, Any]:
    """The hidden weights and biases, then the output's, of one network or a population."""
    offset = INPUTS * HIDDEN
    hidden = weights[..., :offset].reshape(*weights.shape[:-1], HIDDEN, INPUTS)
    biases, output = (
        weights[..., offset : offset + HIDDEN, None],
        weights[..., None, offset + HIDDEN : -1],
    )
    return hidden, biases, output, weights[..., -1:]


def forward(weights: Any, x: Any, tanh: Any = np.tanh) -> Any:
    hidden, biases, output, bias = unpack_weights(weights)
    return (output @ tanh(hidden @ x.T + biases))[..., 0, :] + bias


def print_scores(train: DataSplit, test: DataSplit, arms: dict[str, Any]) -> None:
    """Print each arm's median test NSE, with the hybrid's last. `arms` holds predictions."""
    coefficients = np.linalg.lstsq(train.x, train.y)[0]
    baselines = {"persistence": test.x[:, 0], "linear": test.x @ coefficients}
    for name, predicted in (baselines | arms).items():
        errors = np.mean((np.asarray(predicted) - test.y) ** 2, axis=-1)
        print(name, np.median(1 - errors / test.y.var()))

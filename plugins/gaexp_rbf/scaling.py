"""Standardizing columns, and inverting the scaling of a dataset's inputs."""

from collections.abc import Sequence

import numpy as np

from gaexp import Floats, Model, Refusal


def standardize_columns(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the z-scores, means and standard deviations. A constant column's deviation is 1."""
    mean, std = values.mean(axis=0), np.where(np.ptp(values, axis=0), values.std(axis=0), 1)
    return (values - mean) / std, mean, std


def compose_affine(
    scalers: Sequence[Model], input_count: int, purpose: str, error_code: str
) -> tuple[Floats, Floats]:
    """Return `factor` and `origin` with x = (raw - origin) * factor. A constant has factor 0."""
    factor, origin = np.ones(input_count), np.zeros(input_count)
    for scaler in scalers:
        if scaler.name != "affine":
            hint = "Use scale = standardize, minmax or none, and no reduce."
            raise Refusal(f"{purpose} requires linearly scaled inputs", hint, code=error_code)
        scaler_origin = scaler["centre"] - divide_or_zero(scaler["offset"], scaler["factor"])
        origin, factor = origin + divide_or_zero(scaler_origin, factor), factor * scaler["factor"]
    return factor, origin


def divide_or_zero(values: Floats, factor: Floats) -> Floats:
    return values / np.where(factor == 0, np.inf, factor)

"""Input scalers, and dimensionality reduction by PCA."""

from typing import Annotated

import numpy as np
from annotated_types import Gt

import gaexp
from gaexp import Amount, Floats, Model, Refusal

MAX_QUANTILES = 4096  # keeps a model small; the error of the empirical CDF is then under 1 / 4096
MIN_VARIANCE_RATIO = 1e-12  # of a principal component to the first


@gaexp.component("model")
def affine(x: Floats, *, centre: Floats, factor: Floats, offset: float = 0.0) -> Floats:
    """(x - centre) * factor + offset, for each input."""
    scaled = np.subtract(x, centre, dtype=float)
    scaled *= factor
    if offset:
        scaled += offset
    return scaled


@gaexp.component("scale")
def standardize(x: Floats) -> Model:
    """Scale each input to mean 0 and standard deviation 1 (z-score). A constant input becomes 0."""
    mean = x.mean(axis=0)
    centered = x - mean
    std = np.sqrt(np.einsum("ij,ij->j", centered, centered) / max(len(x) - 1, 1))
    std[(x == x[0]).all(axis=0)] = 0  # instead of the rounding error of the mean
    return Model.of(affine, centre=mean, factor=_compute_reciprocals(std))


@gaexp.component("scale")
def minmax(
    x: Floats,
    *,
    low: Annotated[float, "The scaled value of the training minimum"] = 0,
    high: Annotated[float, "The scaled value of the training maximum"] = 1,
) -> Model:
    """Map each input's training range linearly to [low, high]; a constant input to the midpoint."""
    if low >= high:
        message = f"the range from low = {low:g} to high = {high:g} is empty"
        raise Refusal(message, "Make low less than high.", code="invalid-value")
    minimum = x.min(axis=0)
    ranges = x.max(axis=0) - minimum
    factor = (high - low) * _compute_reciprocals(ranges)
    return Model.of(affine, centre=minimum + ranges / 2, factor=factor, offset=(low + high) / 2)


def _compute_reciprocals(scales: Floats) -> Floats:
    """Return 1 / `scales`, but 0 for a constant input."""
    return np.divide(1, scales, out=np.zeros(len(scales)), where=scales > np.finfo(float).tiny)


@gaexp.component("scale")
def none() -> None:
    """No scaling."""


@gaexp.component("model")
def squashed(x: Floats, *, centre: Floats, factor: Floats) -> Floats:
    """The logistic function of (x - centre) * factor, for each input."""
    return np.asarray((1 + np.tanh(affine(x, centre=centre, factor=factor) / 2)) / 2)


@gaexp.component("scale")
def squash(x: Floats) -> Model:
    """Standardize, then apply the logistic function, which limits the effect of outliers."""
    scaler = standardize(x)
    return Model.of(squashed, centre=scaler["centre"], factor=scaler["factor"])


@gaexp.component("model")
def interpolated(x: Floats, *, knots: list[Floats], shares: list[Floats]) -> Floats:
    """For each input, piecewise-linear interpolation from `knots` to `shares`, constant outside."""
    return np.column_stack([np.interp(*column) for column in zip(x.T, knots, shares, strict=True)])


@gaexp.component("scale")
def equalize(x: Floats) -> Model:
    """A quantile transform: each value's rank among the training rows, scaled to (0, 1)."""
    knots, probabilities = [], []
    for column in x.T:
        values, counts = np.unique(column, return_counts=True)
        cdf = (np.cumsum(counts) - counts / 2) / len(column)
        if len(values) > MAX_QUANTILES:
            upper = np.searchsorted(cdf, np.linspace(cdf[0], cdf[-1], MAX_QUANTILES))
            indices = np.union1d(upper, (upper - 1).clip(0))
            values, cdf = values[indices], cdf[indices]
        knots.append(values)
        probabilities.append(cdf)
    return Model.of(interpolated, knots=knots, shares=probabilities)


@gaexp.component("model")
def projection(x: Floats, *, centre: Floats, axes: Floats) -> Floats:
    """(x - centre) projected onto each column of `axes`."""
    return (x - centre) @ axes


@gaexp.component("reduction")
def pca(
    x: Floats,
    *,
    keep: Annotated[
        Amount, Gt(0), "The number of components, or the fraction of variance to explain"
    ] = 1.0,
    whiten: Annotated[bool, "Scale each component to variance 1"] = False,
) -> Model:
    """Principal component analysis: uncorrelated linear combinations, by descending variance."""
    mean = x.mean(axis=0)
    # The R factor has the same right singular vectors as the rows, and is much smaller.
    _, singular_values, axes = np.linalg.svd(np.linalg.qr(x - mean, "r"), full_matrices=False)
    variances = singular_values**2 / max(len(x) - 1, 1)
    if not variances[0]:
        message = "every input is constant, so there are no principal components"
        raise Refusal(message, "Check the inputs.", code="incompatible-task")
    explained = np.cumsum(variances) / variances.sum()
    count = keep if isinstance(keep, int) else int(np.searchsorted(explained, keep - 1e-12)) + 1
    count = min(count, int(np.count_nonzero(variances >= MIN_VARIANCE_RATIO * variances[0])))
    axes = axes[:count].T
    # The sign of an axis is arbitrary, so its entry of largest magnitude is made positive.
    axes *= np.sign(axes[np.abs(axes).round(12).argmax(axis=0), np.arange(count)])
    axes = axes / np.sqrt(variances[:count]) if whiten else axes
    return Model.of(projection, centre=mean, axes=axes)

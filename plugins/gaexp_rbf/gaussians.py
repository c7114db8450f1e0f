"""Gaussian basis functions at arbitrary centers."""

import numpy as np

import gaexp
from gaexp import Floats

CHUNK_SIZE = 2**18  # values; fits in the CPU cache
MIN_EXPONENT = -100.0  # smaller exponents only produce slow subnormal numbers


def compute_gaussian(squared_distances: Floats) -> Floats:
    """Return exp(-squared_distances)."""
    return np.asarray(np.exp(np.maximum(-squared_distances, MIN_EXPONENT)))


def compute_squared_distances(x: Floats, centers: Floats, widths: Floats) -> Floats:
    """Return |(x - center) / width|^2 with shape (rows, centers). `widths` may differ by input."""
    if x.shape[1] != centers.shape[1]:  # the kernel has no bounds checks
        raise ValueError(f"the network has {centers.shape[1]} inputs, but x has {x.shape[1]}")
    arrays = x, centers.T, np.broadcast_to(1 / widths, centers.shape).T
    return _sum_scaled_squares(*(np.array(array, float, order="C") for array in arrays))


@gaexp.kernel(fast="fuse")
def _sum_scaled_squares(x: Floats, centers: Floats, inverse_widths: Floats) -> Floats:
    squares = np.zeros((len(x), centers.shape[1]))
    for row in range(len(x)):
        sums = squares[row]
        for i in range(len(centers)):
            value, coordinates, scales = x[row, i], centers[i], inverse_widths[i]
            for center in range(len(sums)):
                sums[center] += ((value - coordinates[center]) * scales[center]) ** 2
    return squares


def split_into_chunks(x: Floats, center_count: int) -> list[Floats]:
    """Split the rows of `x` so that each chunk has about `CHUNK_SIZE` distances to the centers."""
    chunk_rows = max(64, CHUNK_SIZE // max(1, center_count))
    return np.array_split(x, 1 + len(x) // chunk_rows)


@gaexp.component("model")
def gaussian_sum(
    x: Floats, *, centres: Floats, widths: Floats, weights: Floats, bias: Floats
) -> Floats:
    """bias + sum of weight exp(-|(x - centre) / width|^2), with one width per center and input."""
    sums = [
        compute_gaussian(compute_squared_distances(chunk, centres, widths)) @ weights
        for chunk in split_into_chunks(x, len(centres))
    ]
    return np.asarray(np.vstack(sums) + bias)

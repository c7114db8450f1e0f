"""Sampling indices without replacement, for several operators."""

import numpy as np

import gaexp
from gaexp import Floats, Integers


@gaexp.kernel
def sample_distinct(uniforms: Floats, total: int) -> Integers:
    """Map each row of `uniforms` to as many distinct indices below `total` (Floyd's algorithm).

    Every set is equally likely, but not every order of a set.
    """
    row_count, count = uniforms.shape
    indices, is_used = np.empty((row_count, count), np.int64), np.zeros(total, np.bool_)
    for row in range(row_count):
        for i in range(count):
            last = total - count + i
            index = int(uniforms[row, i] * (last + 1))
            indices[row, i] = last if is_used[index] else index
            is_used[indices[row, i]] = True
        for i in range(count):
            is_used[indices[row, i]] = False
    return indices


def sample_sorted(row_count: int, count: int, total: int, rng: np.random.Generator) -> Integers:
    """Sample `row_count` rows of `count` distinct, ascending indices below `total`."""
    indices = sample_distinct(rng.random((row_count, count)), total)
    indices.sort(axis=1)
    return indices


def sample_segments(row_count: int, length: int, rng: np.random.Generator) -> Integers:
    """Sample `row_count` (start, stop) slices of at least 2 of `length` genes."""
    segments = sample_sorted(row_count, 2, length, rng)
    segments[:, 1] += 1
    return segments

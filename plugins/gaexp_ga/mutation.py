"""Mutation operators, for single genes and for permutations, and reordering operators."""

from typing import Annotated

import numpy as np
from annotated_types import Ge, Gt

import gaexp
from gaexp import Array, Floats, Integers
from gaexp_ga.operators import NUMERIC_TYPES, PERMUTATION_TYPES
from gaexp_ga.sampling import sample_segments, sample_sorted


@gaexp.component("mutation", accepts=("bits",))
def flip(values: Integers) -> Integers:
    """Bit-flip mutation: invert each selected bit."""
    return 1 - values


@gaexp.component("mutation", accepts=(*NUMERIC_TYPES, "choice"))
def reset(
    values: Array, low: Floats, high: Floats, is_whole: Array, rng: np.random.Generator
) -> Floats:
    """Resample each selected gene uniformly. An integer or a choice gets a different value."""
    samples = low + rng.random(len(values)) * (high - low)
    integers = np.floor(samples)
    return np.where(is_whole, integers + (integers >= values), samples)


@gaexp.component("mutation")
def gaussian(
    values: Floats,
    low: Floats,
    high: Floats,
    rng: np.random.Generator,
    *,
    sigma: Annotated[float, Gt(0), "The standard deviation, as a fraction of the range"] = 0.1,
) -> Floats:
    """Add Gaussian noise to each selected gene."""
    return values + rng.normal(0, sigma, len(values)) * (high - low)


@gaexp.component("mutation")
def multiscale(
    values: Floats,
    low: Floats,
    high: Floats,
    rng: np.random.Generator,
    *,
    decades: Annotated[float, Gt(0), "The minimum step size is range / 10^decades"] = 4,
) -> Floats:
    """Add a step of log-uniform size, which serves both exploration and exploitation."""
    exponents = rng.uniform(-decades, decades, len(values))
    return np.asarray(values + np.copysign(high - low, exponents) * 0.1 ** np.abs(exponents))


@gaexp.kernel
def _mutate_polynomial(
    values: Floats, low: Floats, high: Floats, uniforms: Floats, exponent: float
) -> Floats:
    mutated = np.empty(len(values))
    for i, u in enumerate(uniforms):
        delta = 1 - (2 * min(u, 1 - u)) ** exponent
        mutated[i] = values[i] + (high[i] - low[i]) * (-delta if u < 0.5 else delta)
    return mutated


@gaexp.component("mutation")
def polynomial(
    values: Floats,
    low: Floats,
    high: Floats,
    rng: np.random.Generator,
    *,
    eta: Annotated[float, Ge(0), "The distribution index; larger gives smaller steps"] = 20,
) -> Floats:
    """Polynomial mutation (Deb and Goyal 1996): mostly small steps, and occasionally large ones."""
    return _mutate_polynomial(values, low, high, rng.random(len(values)), 1 / (eta + 1))


@gaexp.component("mutation", accepts=PERMUTATION_TYPES)
def swap(values: Integers, rng: np.random.Generator) -> Integers:
    """Swap two random items."""
    indices = sample_sorted(len(values), 2, values.shape[1], rng)
    rows, swapped = np.arange(len(values))[:, None], values.copy()
    swapped[rows, indices] = values[rows, indices[:, ::-1]]
    return swapped


@gaexp.component("mutation", accepts=PERMUTATION_TYPES)
def reverse(values: Integers, rng: np.random.Generator) -> Integers:
    """Inversion mutation: reverse a random segment, which changes only two edges of a tour."""
    return inversion(values, rng)


@gaexp.kernel
def _shuffle_segments(values: Integers, segments: Integers, uniforms: Floats) -> Integers:
    shuffled = values.copy()
    for row, items in enumerate(shuffled):
        for i in range(segments[row, 0], segments[row, 1]):
            j = i + int(uniforms[row, i] * (segments[row, 1] - i))
            items[i], items[j] = items[j], items[i]
    return shuffled


@gaexp.component("mutation", accepts=PERMUTATION_TYPES)
def scramble(values: Integers, rng: np.random.Generator) -> Integers:
    """Shuffle a random segment."""
    segments = sample_segments(len(values), values.shape[1], rng)
    return _shuffle_segments(values, segments, rng.random(values.shape))


@gaexp.kernel
def reverse_segments(values: Array, segments: Integers) -> Array:
    result = values.copy()
    for row in range(len(values)):
        start, stop = segments[row, 0], segments[row, 1]
        for index in range(start, stop):
            result[row, index] = values[row, start + stop - 1 - index]
    return result


@gaexp.component("reordering")
def inversion(values: Array, rng: np.random.Generator) -> Array:
    """Holland's inversion: reverse the loci between two cut points."""
    return reverse_segments(values, sample_segments(len(values), values.shape[1], rng))


def swap_outer_segments(values: Array, cuts: Integers) -> Array:
    start, stop = cuts.T[:, :, None]
    indices, tail = np.arange(values.shape[1]), values.shape[1] - stop
    inner_shift = np.where(indices < tail + stop - start, start - tail, start - tail - stop)
    return np.take_along_axis(values, indices + np.where(indices < tail, stop, inner_shift), 1)


@gaexp.component("reordering")
def outer_swap(values: Array, rng: np.random.Generator) -> Array:
    """Swap the segments before and after two cut points, without reversing them."""
    gap_count = values.shape[1] - 1
    cuts = 1 + sample_sorted(len(values), min(2, gap_count), gap_count, rng)
    return swap_outer_segments(values, cuts[:, [0, -1]])

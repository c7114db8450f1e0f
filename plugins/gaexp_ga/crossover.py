"""Crossover operators: for any vector of genes, for numeric genes and for permutations."""

from typing import Annotated

import numpy as np
from annotated_types import Ge

import gaexp
from gaexp import Array, Floats, Integers
from gaexp_ga.operators import NUMERIC_TYPES, PERMUTATION_TYPES
from gaexp_ga.sampling import sample_segments, sample_sorted

type OffspringPair = tuple[Integers, Integers]
type Extension = Annotated[
    float, Ge(0), "The extension beyond each parent, as a fraction of their distance"
]


def _draw_raw_bits(count: int, dtype: type[np.unsignedinteger], rng: np.random.Generator) -> Array:
    """Draw `count` integers from the bit generator, which is far cheaper than as many floats."""
    per_draw = 8 // np.dtype(dtype).itemsize
    return rng.bit_generator.random_raw(count // per_draw + 1).view(dtype)[:count]


@gaexp.kernel
def cross_at_cuts(first: Array, second: Array, cuts: Integers) -> Array:
    """Return offspring that switch parents at each of their pair's ascending `cuts`."""
    offspring = np.empty((2, *first.shape), first.dtype)
    for pair in range(len(first)):
        start = 0
        for segment in range(cuts.shape[1] + 1):
            stop = cuts[pair, segment] if segment < cuts.shape[1] else first.shape[1]
            side = segment % 2
            child_a, child_b = offspring[side, pair, start:], offspring[1 - side, pair, start:]
            parent_a, parent_b = first[pair, start:], second[pair, start:]
            for locus in range(stop - start):
                child_a[locus], child_b[locus] = parent_a[locus], parent_b[locus]
            start = stop
    return offspring


@gaexp.component("crossover", only_exchanges=True)
def one_point(first: Array, second: Array, rng: np.random.Generator) -> Array:
    """One-point crossover: exchange the genes after one random cut point."""
    return k_point(first, second, rng, points=1)


@gaexp.component("crossover", only_exchanges=True, fewest_genes=lambda points: points + 1)
def k_point(
    first: Array,
    second: Array,
    rng: np.random.Generator,
    *,
    points: Annotated[int, Ge(1), "The number of cut points"] = 2,
) -> Array:
    """Two-point or k-point crossover: exchange every second segment between distinct cut points."""
    gap_count = first.shape[1] - 1
    cuts = 1 + sample_sorted(len(first), min(points, gap_count), gap_count, rng)
    return cross_at_cuts(first, second, cuts)


@gaexp.kernel
def cross_by_mask(first: Array, second: Array, mask: Array) -> Array:
    """Return offspring that exchange the parents' genes where `mask` is 0."""
    offspring = np.empty((2, *first.shape), first.dtype)
    parents_a, parents_b, flags = first.ravel(), second.ravel(), mask.ravel()
    offspring_a, offspring_b = offspring[0].ravel(), offspring[1].ravel()
    for i in range(len(parents_a)):
        a, b = parents_a[i], parents_b[i]
        offspring_a[i], offspring_b[i] = (a if flags[i] else b), (b if flags[i] else a)
    return offspring


@gaexp.component("crossover", only_exchanges=True)
def uniform(first: Array, second: Array, rng: np.random.Generator) -> Array:
    """Uniform crossover: exchange each gene with probability 1/2."""
    random_bytes = _draw_raw_bits(first.size // 8 + 1, np.uint8, rng)
    return cross_by_mask(first, second, np.unpackbits(random_bytes, count=first.size))


@gaexp.component("crossover", accepts=NUMERIC_TYPES)
def arithmetic(first: Floats, second: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Two weighted means of the parents, with one random weight for all genes."""
    offset = rng.random((len(first), 1)) * (second - first)
    return first + offset, second - offset


@gaexp.component("crossover", accepts=NUMERIC_TYPES)
def line(
    first: Floats, second: Floats, rng: np.random.Generator, *, reach: Extension = 1
) -> Floats:
    """Line recombination: offspring on the line through the parents, for non-separable problems."""
    return first + rng.uniform(-reach, 1 + reach, (2, len(first), 1)) * (second - first)


@gaexp.kernel(fast="fuse")
def _cross_blend(first: Floats, second: Floats, random_bits: Integers, alpha: float) -> Floats:
    offspring, parents_a, parents_b = np.empty((2, *first.shape)), first.ravel(), second.ravel()
    for side in range(2):
        genes, side_bits = offspring[side].ravel(), random_bits[side * len(parents_a) :]
        for i in range(len(parents_a)):
            weight = side_bits[i] * ((1 + 2 * alpha) * 2.0**-32) - alpha
            genes[i] = parents_a[i] + weight * (parents_b[i] - parents_a[i])
    return offspring


@gaexp.component("crossover", accepts=NUMERIC_TYPES)
def blend(
    first: Floats, second: Floats, rng: np.random.Generator, *, alpha: Extension = 0.5
) -> Floats:
    """BLX-alpha: sample each offspring gene uniformly from the parents' extended interval."""
    return _cross_blend(first, second, _draw_raw_bits(2 * first.size, np.uint32, rng), float(alpha))


@gaexp.kernel
def _convert_to_uniforms(random_bits: Integers) -> Floats:
    """Map the upper 24 bits of each 32-bit integer to a uniform variate in (0, 1]."""
    uniforms = np.empty(len(random_bits), np.float32)
    for i in range(len(random_bits)):
        uniforms[i] = np.float32(np.int32((random_bits[i] >> 8) + 1)) * np.float32(2.0**-24)
    return uniforms


@gaexp.kernel
def _cross_sbx(first: Floats, second: Floats, random_bits: Integers, betas: Floats) -> Floats:
    """Bits 0, 1 and 2 decide whether a gene is crossed, expands, and goes to the other child."""
    offspring, parents_a, parents_b = np.empty((2, *first.shape)), first.ravel(), second.ravel()
    offspring_a, offspring_b = offspring[0].ravel(), offspring[1].ravel()
    for i in range(len(parents_a)):
        a, b, bits = parents_a[i], parents_b[i], random_bits[i]
        beta = np.float32(1) / betas[i] if bits & 2 else betas[i]
        offset = (b - a) / 2 * (1 + (beta if bits & 4 else -beta)) if bits & 1 else 0.0
        offspring_a[i], offspring_b[i] = a + offset, b - offset
    return offspring


@gaexp.component("crossover", accepts=NUMERIC_TYPES)
def sbx(
    first: Floats,
    second: Floats,
    rng: np.random.Generator,
    *,
    eta: Annotated[float, Ge(0), "The distribution index; larger stays nearer to the parents"] = 2,
) -> Floats:
    """Simulated binary crossover (Deb and Agrawal 1995), on each gene with probability 1/2."""
    random_bits = _draw_raw_bits(first.size, np.uint32, rng)
    # The spread factor u^(1 / (eta + 1)) by log and exp, which NumPy vectorizes, unlike power.
    betas = np.log(_convert_to_uniforms(random_bits))
    betas *= 1 / (eta + 1)
    return _cross_sbx(first, second, random_bits, np.exp(betas, out=betas))


@gaexp.kernel(inline=True, allocates=False)
def _write_inverse(permutation: Integers, index_of: Integers) -> None:
    for index in range(len(permutation)):
        index_of[permutation[index]] = index


@gaexp.kernel
def cross_ox(first: Integers, second: Integers, segments: Integers) -> Integers:
    """Return the OX offspring that inherit `segments` from `first`."""
    length = first.shape[1]
    offspring, index_of = first.copy(), np.empty(length, np.int64)
    for row in range(len(first)):
        start, stop = segments[row, 0], segments[row, 1]
        _write_inverse(first[row], index_of)
        target = stop
        for source in range(stop, stop + length):
            item = second[row, source - length if source >= length else source]
            if not start <= index_of[item] < stop:
                offspring[row, target - length if target >= length else target] = item
                target += 1
    return offspring


@gaexp.component("crossover", accepts=PERMUTATION_TYPES)
def order(first: Integers, second: Integers, rng: np.random.Generator) -> OffspringPair:
    """Order crossover (OX): copy a segment of one parent, and continue in the other's order."""
    segments = sample_segments(len(first), first.shape[1], rng)
    return cross_ox(first, second, segments), cross_ox(second, first, segments)


@gaexp.kernel
def cross_pmx(first: Integers, second: Integers, segments: Integers) -> Integers:
    """Swap the items of `first`'s `segments` into `second`, which follows PMX's mapping chains."""
    offspring, index_of = second.copy(), np.empty(first.shape[1], np.int64)
    for row in range(len(first)):
        child = offspring[row]
        _write_inverse(child, index_of)
        for index in range(segments[row, 0], segments[row, 1]):
            item, displaced = first[row, index], child[index]
            child[index_of[item]], index_of[displaced] = displaced, index_of[item]
            child[index], index_of[item] = item, index
    return offspring


@gaexp.component("crossover", accepts=PERMUTATION_TYPES)
def pmx(first: Integers, second: Integers, rng: np.random.Generator) -> OffspringPair:
    """Partially mapped crossover: one parent's segment, and the other's positions if possible."""
    segments = sample_segments(len(first), first.shape[1], rng)
    return cross_pmx(first, second, segments), cross_pmx(second, first, segments)


@gaexp.kernel
def _cross_cycles(first: Integers, second: Integers) -> OffspringPair:
    offspring_a, offspring_b = first.copy(), second.copy()
    index_of = np.empty(first.shape[1], np.int64)
    for row in range(len(first)):
        _write_inverse(first[row], index_of)
        is_visited, exchanges = first[row] == second[row], False
        for start in range(len(index_of)):
            if is_visited[start]:
                continue
            i = start
            while not is_visited[i]:
                is_visited[i] = True
                if exchanges:
                    offspring_a[row, i], offspring_b[row, i] = second[row, i], first[row, i]
                i = index_of[second[row, i]]
            exchanges = not exchanges
    return offspring_a, offspring_b


@gaexp.component("crossover", accepts=PERMUTATION_TYPES)
def cycle(first: Integers, second: Integers) -> OffspringPair:
    """Cycle crossover (CX): exchange every second cycle, so each item keeps a parent's position."""
    return _cross_cycles(first, second)


@gaexp.kernel(allocates=False)
def _add_edges(tour: Integers, neighbors: Integers, degrees: Integers, is_shared: Integers) -> None:
    """Add `tour` to the adjacency lists. `is_shared` marks the edges that were already there."""
    for index in range(len(tour)):
        for item, neighbor in ((tour[index], tour[index - 1]), (tour[index - 1], tour[index])):
            slot = 0
            while slot < degrees[item] and neighbors[item, slot] != neighbor:
                slot += 1
            neighbors[item, slot], is_shared[item, slot] = neighbor, slot < degrees[item]
            degrees[item] = max(degrees[item], slot + 1)


@gaexp.kernel
def _cross_edges(first: Integers, second: Integers, uniforms: Floats) -> Integers:
    length, offspring = first.shape[1], np.empty_like(first)
    neighbors, is_shared = np.empty((length, 4), np.int64), np.empty((length, 4), np.int64)
    for row in range(len(first)):
        degrees = np.zeros(length, np.int64)
        _add_edges(first[row], neighbors, degrees, is_shared)
        _add_edges(second[row], neighbors, degrees, is_shared)
        # child[step:] holds the unvisited items, so that sampling one takes constant time.
        child, index_of, unvisited_degrees = offspring[row], np.arange(length), degrees.copy()
        child[:], item = index_of, first[row, 0]
        for step in range(length):
            if item < 0:
                item = child[step + int(uniforms[row, step] * (length - step))]
            displaced = child[step]
            child[index_of[item]], index_of[displaced] = displaced, index_of[item]
            child[step], index_of[item] = item, step
            next_item, best_key, tie_breaker = -1, np.inf, uniforms[row, step - 1]
            for slot in range(degrees[item]):
                neighbor = neighbors[item, slot]
                unvisited_degrees[neighbor] -= 1
                tie_breaker = tie_breaker * 64 % 1  # shift to the next 6 random bits
                key = unvisited_degrees[neighbor] - 4 * is_shared[item, slot] + tie_breaker
                if index_of[neighbor] > step and key < best_key:
                    next_item, best_key = neighbor, key
            item = next_item
    return offspring


@gaexp.component("crossover", accepts=PERMUTATION_TYPES)
def edge(first: Integers, second: Integers, rng: np.random.Generator) -> OffspringPair:
    """Edge recombination (ERX): follow a shared edge, else one to the neighbor of least degree."""
    uniforms_a, uniforms_b = rng.random((2, *first.shape))
    return _cross_edges(first, second, uniforms_a), _cross_edges(second, first, uniforms_b)

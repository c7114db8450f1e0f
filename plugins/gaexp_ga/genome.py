"""The genome: how a search space maps to chromosomes, and how operators are applied to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

import gaexp
from gaexp import Array, Block, Candidates, Floats, Integers
from gaexp_ga.crossover import edge, k_point, line, pmx, sbx, uniform
from gaexp_ga.mutation import flip, multiscale, reset, reverse, swap
from gaexp_ga.operators import (
    NUMERIC_TYPES,
    Code,
    Crossover,
    Encoding,
    Mutation,
    validate_permutations,
    validate_shape,
)
from gaexp_ga.sampling import sample_distinct

type OperatorSetting[T] = T | list[T] | Literal["auto"] | None
"""An operator setting's value. The operators that accept a gene type are applied equally often."""

_NUMERIC_CROSSOVERS = (Crossover.of(sbx, eta=15), Crossover.of(line))
_DISCRETE_CROSSOVERS = (Crossover.of(uniform), Crossover.of(k_point))
DEFAULT_CROSSOVERS = {
    "real": _NUMERIC_CROSSOVERS,
    "integer": _NUMERIC_CROSSOVERS,
    "choice": _DISCRETE_CROSSOVERS,
    "bits": _DISCRETE_CROSSOVERS,
    # `edge` preserves adjacency and `pmx` position; the objective may depend on either.
    "permutation": (Crossover.of(edge), Crossover.of(pmx)),
}
DEFAULT_MUTATIONS = {
    "real": (Mutation.of(multiscale),),
    "integer": (Mutation.of(multiscale),),
    "choice": (Mutation.of(reset),),
    "bits": (Mutation.of(flip),),
    "permutation": (Mutation.of(reverse), Mutation.of(swap)),
}


def list_operators[T: gaexp.Part](setting: OperatorSetting[T]) -> list[T]:
    """List the operators that `setting` names explicitly."""
    if setting is None or isinstance(setting, str):
        return []
    return setting if isinstance(setting, list) else [setting]


def _select_operators[T: gaexp.Part](
    setting: OperatorSetting[T], genes: Block, defaults: Mapping[str, tuple[T, ...]]
) -> tuple[T, ...]:
    compatible = tuple(op for op in list_operators(setting) if genes.type in op.tags["accepts"])
    return () if setting is None else compatible or defaults[genes.type]


@dataclass(frozen=True)
class GeneLocation:
    """The chromosome and the loci that encode one variable."""

    variable: Block
    code: Code
    chromosome_index: int
    loci: slice


class Genome:
    """Variables with the same gene type and operators share a chromosome, in declaration order.

    A cut point can thus fall anywhere in a binary GA's one bit string. Each permutation is a
    separate chromosome.
    """

    def __init__(
        self,
        space: Sequence[Block],
        encoding: Encoding,
        crossovers: OperatorSetting[Crossover],
        mutations: OperatorSetting[Mutation],
    ) -> None:
        groups: dict[tuple[object, tuple[Crossover, ...], tuple[Mutation, ...]], list[Block]] = {}
        self.locations: list[GeneLocation] = []
        for index, variable in enumerate(space):
            is_encoded = variable.type in encoding.tags["accepts"]
            code = encoding(block=variable) if is_encoded else Code(variable)
            genes = code.genes
            key = (
                {"integer": "real", "permutation": index}.get(genes.type, genes.type),
                _select_operators(crossovers, genes, DEFAULT_CROSSOVERS),
                _select_operators(mutations, genes, DEFAULT_MUTATIONS),
            )
            start = sum(block.size for block in groups.setdefault(key, []))
            groups[key].append(genes)
            loci = slice(start, start + genes.size)
            self.locations.append(GeneLocation(variable, code, list(groups).index(key), loci))
        self.chromosomes = [Chromosome(blocks, *key[1:]) for key, blocks in groups.items()]
        self.length = sum(chromosome.length for chromosome in self.chromosomes)

    def decode(self, genes: Sequence[Array]) -> Candidates:
        candidates = []
        for location in self.locations:
            values = genes[location.chromosome_index][:, location.loci]
            if location.code.decode:
                values = location.code.decode(np.ascontiguousarray(values))
            dtype = float if location.variable.type == "real" else int
            candidates.append(np.ascontiguousarray(values, dtype))
        return candidates

    def seed_genes(self, genes: Sequence[Array], candidates: Candidates) -> None:
        """Overwrite the first individuals of `genes` with the nearest encoding of `candidates`."""
        for location, values in zip(self.locations, candidates, strict=True):
            variable, code = location.variable, location.code
            values = np.clip(values, variable.low, variable.high)
            if variable.type != "real":
                values = np.rint(values)
            if code.encode or not code.decode:
                encoded = code.encode(values) if code.encode else values
                genes[location.chromosome_index][: len(encoded), location.loci] = encoded

    def compute_distances(self, genes: Sequence[Array], left: Integers, right: Integers) -> Floats:
        """Compare the individuals `left[i]` and `right[i]`. Random ones are about 1 apart."""
        total = np.zeros(len(left))
        # `take` checks bounds and resolves negative indices, which the kernel does not.
        left, right = (np.arange(len(genes[0])).take(indices) for indices in (left, right))
        for chromosome, values in zip(self.chromosomes, genes, strict=True):
            # Numeric genes use the Manhattan distance, and all others the Hamming distance.
            cap = np.inf if chromosome.type in NUMERIC_TYPES else 1.0
            _add_distances(values, left, right, chromosome.distance_weights, cap, total)
        return total / self.length


@dataclass
class Chromosome:
    """The concatenated genes of `blocks`. Its methods work on (individuals, length) arrays."""

    blocks: Sequence[Block]
    crossovers: Sequence[Crossover] = ()
    mutations: Sequence[Mutation] = ()

    def __post_init__(self) -> None:
        self.type = self.blocks[0].type
        self.length = sum(block.size for block in self.blocks)
        self.dtype = np.dtype(
            float if self.type in NUMERIC_TYPES else "i1" if self.type == "bits" else int
        )

    @cached_property
    def domains(self) -> Floats:
        """Shape (3, length): each gene's lower bound, upper bound, and whether it is an integer."""
        rows = [(block.low, block.high, block.type != "real") for block in self.blocks]
        return np.array(rows, float).T.repeat([block.size for block in self.blocks], axis=1)

    @cached_property
    def bounds(self) -> dict[str, Floats]:
        return {"low": self.domains[0], "high": self.domains[1]}

    @cached_property
    def distance_weights(self) -> Floats:
        """For each gene, the reciprocal of the mean difference between two random individuals."""
        low, high, is_integer = self.domains
        width = np.maximum(high - low, is_integer)
        if self.type in NUMERIC_TYPES:
            return np.asarray(3 / np.where(is_integer, width * (width + 2) / (width + 1), width))
        return np.asarray((width + 1) / width)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        samples = [block.draw(count, rng) for block in self.blocks]
        return np.concatenate(samples, axis=1, dtype=self.dtype)

    def round_and_clip(self, values: Array) -> Array:
        genes = np.empty(values.shape, self.dtype)
        _write_repaired(values, genes, self.domains)
        return genes

    def cross(
        self, first: Array, second: Array, rng: np.random.Generator, loci: Integers | None = None
    ) -> None:
        """Overwrite each pair of parents with its offspring. `loci` is each pair's gene order."""
        start = 0
        for index, crossover in enumerate(self.crossovers):
            # The pairs are in random order, so each crossover can take a contiguous slice.
            remaining, count = len(self.crossovers) - index, len(first) - start
            stop = start + (count if remaining == 1 else rng.binomial(count, 1 / remaining))
            pairs = slice(start, stop)
            if (start := stop) == pairs.start:
                continue
            if loci is None or self.type == "permutation":
                self._cross_pairs(crossover, first[pairs], second[pairs], rng)
            else:
                self._cross_reordered(crossover, first[pairs], second[pairs], loci[pairs], rng)

    def mutate(self, genes: Array, rate: float, rng: np.random.Generator) -> None:
        """Mutate `genes` in place. Only mutated loci are sampled, so a low `rate` is cheap."""
        for mutation in self.mutations:
            probability = rate / len(self.mutations)
            if self.type == "permutation":
                move_counts = rng.binomial(self.length, probability, len(genes))
                self._mutate_permutations(mutation, genes, move_counts, rng)
            elif count := rng.binomial(genes.size, probability):
                self._mutate_genes(mutation, genes, count, rng)

    def _cross_pairs(
        self, crossover: Crossover, first: Array, second: Array, rng: np.random.Generator
    ) -> None:
        output = crossover(first=first, second=second, rng=rng, **self.bounds)
        # Stacking a tuple copies its arrays, which matters if they alias the parents.
        offspring = validate_shape(crossover, output, (2, *first.shape))
        if self.type == "permutation":
            first[:], second[:] = (validate_permutations(crossover, x, x.shape) for x in offspring)
        elif crossover.tags["only_exchanges"]:
            first[:], second[:] = offspring
        else:
            _write_repaired(offspring[0], first, self.domains)
            _write_repaired(offspring[1], second, self.domains)

    def _cross_reordered(
        self,
        crossover: Crossover,
        first: Array,
        second: Array,
        loci: Integers,
        rng: np.random.Generator,
    ) -> None:
        parents_a, parents_b = (np.take_along_axis(genes, loci, 1) for genes in (first, second))
        bounds = {name: bound[loci] for name, bound in self.bounds.items()}
        output = crossover(first=parents_a, second=parents_b, rng=rng, **bounds)
        by_locus = np.empty((2, *first.shape))
        offspring = validate_shape(crossover, output, by_locus.shape)
        np.put_along_axis(by_locus, loci[None], offspring, 2)
        first[:], second[:] = map(self.round_and_clip, by_locus)

    def _mutate_genes(
        self, mutation: Mutation, genes: Array, count: int, rng: np.random.Generator
    ) -> None:
        indices, values, domains = _sample_genes(genes, rng.random((1, count)), self.domains)
        is_whole = domains[2] > 0 if "is_whole" in mutation.component.injected_parameters else None
        new = mutation(values=values, low=domains[0], high=domains[1], is_whole=is_whole, rng=rng)
        _write_mutated(validate_shape(mutation, new, values.shape), genes, indices, domains)

    def _mutate_permutations(
        self, mutation: Mutation, genes: Integers, move_counts: Integers, rng: np.random.Generator
    ) -> None:
        """Apply `move_counts[i]` moves to individual i: one per gene selected for mutation."""
        for move in range(move_counts.max()):
            values = genes[rows := np.flatnonzero(move_counts > move)]
            output = mutation(values=values, is_whole=True, rng=rng, **self.bounds)
            genes[rows] = validate_permutations(mutation, output, values.shape)


@gaexp.kernel(inline=True, allocates=False)
def _clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


@gaexp.kernel(allocates=False)
def _write_repaired(values: Array, out: Array, domains: Floats) -> None:
    """Write `values` to `out`, with integer genes rounded and all genes clipped to their bounds."""
    low, high, is_integer, has_nan = domains[0], domains[1], domains[2], False
    for row in range(len(out)):
        for i in range(len(low)):
            value = float(values[row, i])
            has_nan |= np.isnan(value)
            out[row, i] = _clip(np.rint(value) if is_integer[i] else value, low[i], high[i])
    if has_nan:
        raise ValueError("a crossover returned NaN; check for division by zero on equal parents")


@gaexp.kernel
def _sample_genes(
    genes: Array, uniforms: Floats, domains: Floats
) -> tuple[Integers, Array, Floats]:
    """Sample one distinct gene per uniform. Return their flat indices, values and domains."""
    indices, flat = sample_distinct(uniforms, genes.size)[0], genes.ravel()
    values, out = np.empty(len(indices), genes.dtype), np.empty((3, len(indices)))
    for i, index in enumerate(indices):
        values[i], locus = flat[index], index % genes.shape[1]
        out[0, i], out[1, i], out[2, i] = domains[0, locus], domains[1, locus], domains[2, locus]
    return indices, values, out


@gaexp.kernel
def _write_mutated(values: Array, genes: Array, indices: Integers, domains: Floats) -> None:
    """An integer changes by at least 1, since rounding would undo most steps in a small range."""
    flat = genes.ravel()
    for i, index in enumerate(indices):
        value = float(values[i])
        if np.isnan(value):
            raise ValueError("a mutation returned NaN")
        if domains[2, i]:
            step = value - flat[index]
            value = flat[index] + np.sign(step) * max(1.0, np.rint(abs(step)))
        flat[index] = _clip(value, domains[0, i], domains[1, i])


@gaexp.kernel(allocates=False, fast=True)
def _add_distances(
    genes: Array, left: Integers, right: Integers, weights: Floats, cap: float, out: Floats
) -> None:
    for pair in range(len(out)):
        a, b, total = genes[left[pair]], genes[right[pair]], 0.0
        for locus in range(len(weights)):
            total += weights[locus] * min(abs(float(a[locus]) - float(b[locus])), cap)
        out[pair] += total

"""Contract checks for each GA operator kind. Only `gaexp.testing` imports this module."""

from collections.abc import Iterator

import numpy as np

from gaexp import Array, Block
from gaexp.testing import Case, require
from gaexp_ga import operators
from gaexp_ga.genome import Chromosome
from gaexp_ga.replacement import count_offspring

POPULATION_SIZE, GENE_COUNT = 12, 9
BLOCKS = (
    Block("real", GENE_COUNT, -2, 3),
    Block("integer", GENE_COUNT, 24, 96),
    Block("choice", GENE_COUNT, 0, 2, labels=("a", "b", "c")),
    Block("bits", GENE_COUNT, 0, 1),
    Block("permutation", GENE_COUNT, 0, GENE_COUNT - 1),
)


def _iter_samples(case: Case) -> Iterator[tuple[Block, Array, Array]]:
    """Yield each block that the operator accepts, with two random populations."""
    rng = np.random.default_rng(0)
    for block in BLOCKS:
        if block.type in case.part.tags["accepts"]:
            sample = Chromosome([block]).sample
            yield block, sample(POPULATION_SIZE, rng), sample(POPULATION_SIZE, rng)


def _build_bounds(block: Block, length: int) -> dict[str, Array]:
    return {"low": np.full(length, float(block.low)), "high": np.full(length, float(block.high))}


def _check_genes(block: Block, genes: Array, shape: tuple[int, ...]) -> None:
    require(np.shape(genes) == shape, f"it must return shape {shape}, not {np.shape(genes)}")
    require(np.isfinite(genes).all(), "it must return finite numbers")
    if block.type == "permutation":
        require(np.all(np.sort(genes) == np.arange(GENE_COUNT)), "each row must be a permutation")


def _check_indices(indices: Array, count: int, total: int) -> None:
    indices = np.asarray(indices)
    require(indices.shape == (count,), f"it must return {count} indices")
    is_valid = indices.dtype.kind in "iu" and np.isin(indices, np.arange(total)).all()
    require(is_valid, f"indices must be integers from 0 to {total - 1}")


def check_crossover(case: Case) -> None:
    for block, first, second in _iter_samples(case):
        second[0] = first[0]  # equal parents are common in a converged population
        offspring = case.call(first=first, second=second, **_build_bounds(block, GENE_COUNT))
        require(len(offspring) == 2, "it must return two offspring arrays")
        for genes in offspring:
            _check_genes(block, genes, first.shape)
            if case.part.tags["only_exchanges"] and block.type != "permutation":
                is_inherited = np.all((genes == first) | (genes == second))
                require(is_inherited, "with only_exchanges, each gene must be a parent's")


def check_mutation(case: Case) -> None:
    for block, genes, _ in _iter_samples(case):
        values = genes if block.type == "permutation" else genes.ravel()
        length = values.shape[-1]
        is_integer = np.full(length, block.type != "real")
        mutated = case.call(values=values, is_whole=is_integer, **_build_bounds(block, length))
        _check_genes(block, mutated, values.shape)
        require(not np.array_equal(mutated, values), "it must change some genes")


def check_reordering(case: Case) -> None:
    loci = BLOCKS[-1].draw(POPULATION_SIZE, np.random.default_rng(0))
    _check_genes(BLOCKS[-1], case.call(values=loci), loci.shape)


def check_encoding(case: Case) -> None:
    for block, _, _ in _iter_samples(case):
        code = case.call(block=block)
        genes = code.genes.draw(POPULATION_SIZE, np.random.default_rng(0))
        values = code.decode(genes) if code.decode else genes
        _check_genes(block, values, (POPULATION_SIZE, GENE_COUNT))
        is_within_bounds = np.all((block.low <= values) & (values <= block.high))
        require(is_within_bounds, "decoded values must be within the variable's bounds")
        if code.decode and code.encode:
            round_trip = code.decode(code.encode(values))
            require(np.allclose(round_trip, values), "decode(encode(values)) must equal values")


def check_scaling(case: Case) -> None:
    for values in (np.linspace(0.1, 0.9, POPULATION_SIZE), np.full(POPULATION_SIZE, 0.5)):
        fitness = np.asarray(case.call(fitness=values - values[0], values=values, maximizes=True))
        require(fitness.shape == values.shape, "it must return one fitness per individual")
        require(np.isfinite(fitness).all(), "fitness must be finite, even if all values are equal")
        require(np.all(np.diff(fitness) >= 0), "a better individual must not get a lower fitness")


def check_selection(case: Case) -> None:
    rank_keys, count = np.arange(float(POPULATION_SIZE)), 101
    indices = case.call(standing=rank_keys, fitness=POPULATION_SIZE - rank_keys, count=count)
    _check_indices(indices, count, POPULATION_SIZE)
    is_reversed = np.mean(indices) > 0.6 * POPULATION_SIZE
    require(not is_reversed, "it favours the worse individuals: prefer low standing, high fitness")


def check_replacement(case: Case) -> None:
    count = count_offspring(case.part, POPULATION_SIZE)
    rank_keys = np.random.default_rng(0).random(POPULATION_SIZE + count)
    survivors = case.call(
        standing=rank_keys,
        size=POPULATION_SIZE,
        mates=np.arange(count + count % 2) % POPULATION_SIZE,
        distance=lambda left, right: np.abs(rank_keys[left] - rank_keys[right]),
        is_copy=np.zeros(len(rank_keys), bool),
    )
    _check_indices(survivors, POPULATION_SIZE, len(rank_keys))


def check_topology(case: Case) -> None:
    require(np.shape(case.call(count=4)) == (4, 4), "it must return a (count, count) array")


CONTRACTS = {
    operators.Crossover: check_crossover,
    operators.Encoding: check_encoding,
    operators.Mutation: check_mutation,
    operators.Reordering: check_reordering,
    operators.Replacement: check_replacement,
    operators.Scaling: check_scaling,
    operators.Selection: check_selection,
    operators.Topology: check_topology,
}

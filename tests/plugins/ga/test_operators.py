"""Properties of every registered operator."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import gaexp
from gaexp import Block
from gaexp_ga import Crossover, Mutation, Reordering, Replacement, Scaling, Selection
from gaexp_ga.genome import Chromosome
from gaexp_ga.replacement import count_offspring

REGISTRY = gaexp.load_registry()
seeds, lengths, counts = st.integers(0, 2**32), st.integers(1, 12), st.integers(1, 9)
fitnesses = st.lists(st.sampled_from([0.0, 0.25, 1.0]) | st.floats(1e-9, 1), min_size=2, max_size=9)


def list_operators(kind):
    return [kind.of(component.target) for component in REGISTRY.list_components(kind.kind)]


def list_operator_gene_types(kind):
    return [
        (operator, genes) for operator in list_operators(kind) for genes in operator.tags["accepts"]
    ]


def create_block(genes, length):
    if genes == "permutation":
        return Block(genes, length + 1, 0, length)
    bounds = {"real": (-0.5, 4), "integer": (24, 30), "choice": (0, 2), "bits": (0, 1)}
    return Block(genes, length, *bounds[genes])


def assert_valid(block, genes):
    assert ((block.low <= genes) & (genes <= block.high)).all()
    assert block.type == "real" or (genes % 1 == 0).all()
    assert block.type != "permutation" or (np.sort(genes) == np.arange(block.size)).all()


def call_and_assert_pure(operator, seed, **arguments):
    """Return the output, after asserting that it is reproducible and the inputs are unchanged."""
    before = {name: np.copy(v) for name, v in arguments.items() if isinstance(v, np.ndarray)}
    output, repeated = (operator(**arguments, rng=np.random.default_rng(seed)) for _ in range(2))
    assert_array_equal(output, repeated)
    for name, value in before.items():
        assert_array_equal(arguments[name], value)
    return np.asarray(output)


@pytest.mark.parametrize(("crossover", "genes"), list_operator_gene_types(Crossover), ids=str)
@given(seed=seeds, length=lengths, pairs=counts)
def test_crossover_is_pure_and_gives_valid_genes(crossover, genes, seed, length, pairs):
    block, rng = create_block(genes, length), np.random.default_rng(seed)
    chromosome = Chromosome([block], [crossover])
    first, second = chromosome.sample(pairs, rng), chromosome.sample(pairs, rng)
    low, high, _ = chromosome.domains
    offspring = call_and_assert_pure(
        crossover, seed, first=first, second=second, low=low, high=high
    )
    if crossover.tags["only_exchanges"]:
        assert_array_equal(np.sort(offspring, axis=0), np.sort([first, second], axis=0))
    chromosome.cross(first, second, rng)
    assert_valid(block, np.concatenate([first, second]))


@pytest.mark.parametrize(("mutation", "genes"), list_operator_gene_types(Mutation), ids=str)
@given(seed=seeds, length=lengths, count=counts, rate=st.sampled_from([0.1, 1]))
def test_mutation_is_pure_and_gives_valid_genes(mutation, genes, seed, length, count, rate):
    block, rng = create_block(genes, length), np.random.default_rng(seed)
    chromosome = Chromosome([block], [], [mutation])
    population = chromosome.sample(count, rng)
    low, high, is_integer = chromosome.domains
    values = population if genes == "permutation" else population[0]
    call_and_assert_pure(mutation, seed, values=values, low=low, high=high, is_whole=is_integer > 0)
    chromosome.mutate(population, rate, rng)
    assert_valid(block, population)


@pytest.mark.parametrize("reordering", list_operators(Reordering), ids=str)
@given(seed=seeds, length=lengths, count=counts)
def test_reordering_is_pure_and_changes_every_row(reordering, seed, length, count):
    block = create_block("permutation", length)
    loci = block.draw(count, np.random.default_rng(seed))
    reordered = call_and_assert_pure(reordering, seed, values=loci)
    assert_valid(block, reordered)
    assert (reordered != loci).any(axis=1).all()


@pytest.mark.parametrize("selection", list_operators(Selection), ids=str)
@given(seed=seeds, fitness=fitnesses.filter(any), count=counts)
def test_selection_is_pure_and_returns_valid_indices(selection, seed, fitness, count):
    fitness = np.array(fitness)
    indices = call_and_assert_pure(selection, seed, fitness=fitness, standing=-fitness, count=count)
    assert indices.shape == (count,)
    assert set(indices) <= set(range(len(fitness)))
    assert "fitness" not in selection.component.injected_parameters or fitness[indices].all()


@pytest.mark.parametrize("scaling", list_operators(Scaling), ids=str)
@given(fitness=fitnesses)
def test_scaling_is_pure_and_monotonic(scaling, fitness):
    fitness = np.sort(fitness)
    scaled = call_and_assert_pure(scaling, 0, fitness=fitness, values=-fitness, maximizes=False)
    assert np.isfinite(scaled).all()
    assert (np.diff(scaled) >= 0).all()


@pytest.mark.parametrize("replacement", list_operators(Replacement), ids=str)
@given(seed=seeds, size=st.integers(2, 12), max_count=st.integers(1, 12))
def test_replacement_is_pure_and_returns_distinct_indices(replacement, seed, size, max_count):
    rng, offspring_count = (
        np.random.default_rng(seed),
        min(max_count, count_offspring(replacement, size)),
    )
    genes = rng.random(size + offspring_count)
    survivors = call_and_assert_pure(
        replacement,
        seed,
        standing=rng.choice([0, 1, 2, np.inf], size + offspring_count),
        size=size,
        mates=np.resize(rng.permutation(size), offspring_count + offspring_count % 2),
        distance=lambda left, right: np.abs(genes[left] - genes[right]),
        is_copy=genes < 0.3,
    )
    assert len(survivors) == len(set(survivors) & set(range(size + offspring_count))) == size

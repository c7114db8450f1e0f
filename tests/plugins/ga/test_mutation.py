"""Mutation and reordering, against worked examples and theoretical distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gaexp import Block
from gaexp_ga import Mutation, mutation
from gaexp_ga.genome import Chromosome
from tests.plugins.ga.gene_strings import format_genes, parse_genes


@pytest.mark.parametrize(
    ("mutate", "cdf"),
    [
        (mutation.gaussian, stats.halfnorm(scale=0.1).cdf),
        (mutation.polynomial, stats.beta(1, 21).cdf),
        (mutation.multiscale, stats.loguniform(1e-4, 1).cdf),
    ],
)
def test_mutation_step_size_follows_its_distribution(mutate, cdf, rng):
    zeros = np.zeros(10_000)
    steps = mutate(zeros, zeros - 2, zeros + 3, rng) / 5
    assert stats.kstest(np.abs(steps), cdf).pvalue > 0.001
    assert (steps > 0).mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("rate", [0, 0.01, 0.5, 1])
def test_chromosome_mutates_each_gene_at_rate(rate, rng):
    genes = np.zeros((20_000, 5), np.int8)
    Chromosome([Block("bits", 5, 0, 1)], [], [Mutation.of(mutation.flip)]).mutate(genes, rate, rng)
    assert_allclose(genes.mean(axis=0), rate, atol=4 * np.sqrt(rate * (1 - rate) / len(genes)))


def test_reset_samples_other_options_uniformly(rng):
    genes = np.ones((9000, 1), int)
    Chromosome([Block("choice", 1, 0, 3)], [], [Mutation.of(mutation.reset)]).mutate(genes, 1, rng)
    assert_allclose(np.bincount(genes.ravel()), [3000, 0, 3000, 3000], rtol=0.05)


def test_chromosome_mutates_integer_by_at_least_one(rng):
    genes, operator = np.ones((1000, 1)), Mutation.of(mutation.gaussian, sigma=1e-6)
    Chromosome([Block("integer", 1, 0, 3)], [], [operator]).mutate(genes, 1, rng)
    assert set(genes.ravel()) == {0, 2}


def test_reorderings_match_worked_examples():
    loci, values, cuts = parse_genes("12345678"), parse_genes("10010001"), np.array([[2, 6]])
    assert format_genes(mutation.reverse_segments(loci, cuts)) == "12654378"
    assert format_genes(mutation.reverse_segments(values, cuts)) == "10001001"
    assert format_genes(mutation.swap_outer_segments(loci, cuts)) == "78345612"
    assert format_genes(mutation.swap_outer_segments(values, cuts)) == "01010010"
    assert format_genes(mutation.swap_outer_segments(loci, np.array([[1, 3]]))) == "45678231"

"""Crossover, against worked examples and theoretical distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gaexp import Block
from gaexp_ga import crossover
from gaexp_ga.sampling import sample_sorted
from tests.plugins.ga.gene_strings import format_genes, parse_genes


@pytest.mark.parametrize(
    ("cuts", "offspring"), [([3], "1110000000011111"), ([2, 5], "1100011100111000")]
)
def test_cross_at_cuts_switches_parent_at_each_cut(cuts, offspring):
    crossed = crossover.cross_at_cuts(
        parse_genes("11111111"), parse_genes("00000000"), np.array([cuts])
    )
    assert format_genes(crossed) == offspring


def test_cross_by_mask_matches_worked_example():
    offspring = crossover.cross_by_mask(
        parse_genes("11001100"), parse_genes("10101010"), parse_genes("11110000")
    )
    assert format_genes(offspring) == "1100101010101100"


def test_sample_sorted_is_uniform_over_sets_of_cut_points(rng):
    sets, counts = np.unique(sample_sorted(20_000, 3, 6, rng), axis=0, return_counts=True)
    assert len(sets) == 20
    assert stats.chisquare(counts).pvalue > 0.001


def test_one_point_cuts_uniformly_at_interior_points(rng):
    ones = np.ones((10_000, 6), np.int8)
    counts = np.bincount(crossover.one_point(ones, 0 * ones, rng)[0].sum(axis=1), minlength=7)
    assert counts[0] == counts[6] == 0
    assert stats.chisquare(counts[1:6]).pvalue > 0.001


@pytest.mark.parametrize("eta", [0, 2, 15])
def test_sbx_spread_follows_published_distribution(eta, rng):
    ones = np.ones((200, 100))
    left, right = crossover.sbx(-ones, ones, rng, eta=eta)
    spread = np.abs(left[left != -1])

    def compute_cdf(beta):
        return np.where(beta <= 1, beta ** (eta + 1) / 2, 1 - beta ** -(eta + 1) / 2)

    assert_allclose(left + right, 0, atol=1e-9)
    assert len(spread) / ones.size == pytest.approx(0.5, abs=0.015)
    assert (left > 0).mean() == pytest.approx(0.25, abs=0.015)
    assert stats.kstest(spread, compute_cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("cross", "low", "high", "is_collinear"),
    [
        (crossover.blend, -0.5, 1.5, False),
        (crossover.arithmetic, 0, 1, True),
        (crossover.line, -1, 2, True),
    ],
)
def test_numeric_crossover_is_uniform_around_parents(cross, low, high, is_collinear, rng):
    child = cross(np.zeros((5000, 2)), np.ones((5000, 2)), rng)[0]
    assert stats.kstest(child[:, 0], stats.uniform(low, high - low).cdf).pvalue > 0.001
    assert (child[:, 0] == child[:, 1]).all() == is_collinear


def test_permutation_crossovers_match_worked_examples():
    first, second, segments = (
        parse_genes("123456789") - 1,
        parse_genes("937826514") - 1,
        np.array([[3, 7]]),
    )
    assert format_genes(crossover.cross_ox(first, second, segments) + 1) == "382456719"
    assert format_genes(crossover.cross_pmx(first, second, segments) + 1) == "932456718"
    assert format_genes(np.array(crossover.cycle(first, second)) + 1) == "137426589923856714"


def test_edge_recombination_preserves_nearly_all_edges():
    def get_edges(tour):
        return {frozenset(pair) for pair in zip(tour, np.roll(tour, 1), strict=True)}

    rng = np.random.default_rng(0)
    first, second = (Block("permutation", 40, 0, 39).draw(50, rng) for _ in range(2))
    families = zip(crossover.edge(first, second, rng)[0], first, second, strict=True)
    assert np.mean([len(get_edges(c) - get_edges(a) - get_edges(b)) for c, a, b in families]) < 3
    same_tour = np.roll(first, 7, axis=1)[:, ::-1].copy()
    assert get_edges(crossover.edge(first, same_tour, rng)[0][0]) == get_edges(first[0])

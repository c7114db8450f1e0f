"""Survival selection, against worked examples and a reference that sorts."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gaexp import Scores
from gaexp_ga import replacement
from gaexp_ga.population import compute_crowded_rank_keys
from gaexp_ga.replacement import plus, plus_distinct
from tests.plugins.ga.gene_strings import parse_genes

individuals = st.tuples(st.sampled_from([-np.inf, -0.0, 0.0, 1.0, 2.5, np.inf]), st.booleans())


@given(st.lists(individuals, min_size=1, max_size=40), st.data())
def test_plus_selects_best_and_breaks_ties_by_higher_index(candidates, data):
    standing, is_copy = map(np.array, zip(*candidates, strict=True))
    size = data.draw(st.integers(1, len(candidates)))
    indices = sorted(range(len(candidates)), key=lambda index: (standing[index], -index))
    assert sorted(plus(standing, size)) == sorted(indices[:size])
    indices.sort(key=is_copy.__getitem__)
    assert sorted(plus_distinct(standing, size, is_copy)) == sorted(indices[:size])


def test_replacements_match_worked_examples():
    standing = np.array([3.0, 1, 2, 9, 0])  # three parents, two offspring
    assert set(replacement.elitist(standing, 3)) == {1, 3, 4}
    assert set(replacement.steady_state(standing, 3)) == {1, 3, 4}
    assert set(replacement.steady_state(standing, 3, only_better=True)) == {1, 2, 4}
    assert set(replacement.generational(np.arange(6.0), 3)) == {3, 4, 5}
    is_copy = np.array([False, False, False, False, True])
    assert set(replacement.plus_distinct(standing, 3, is_copy)) == {0, 1, 2}


def create_hamming_distance(*bit_strings):
    genes = np.concatenate([parse_genes(digits) for digits in bit_strings])
    return lambda left, right: (genes[left] != genes[right]).sum(axis=1).astype(float)


def test_crowding_replaces_nearest_regardless_of_fitness():
    distance, standing = (
        create_hamming_distance("0000", "1100", "0111", "1110"),
        np.array([2.0, 0, 1, 9]),
    )
    survivors = replacement.crowding(standing, 3, distance, np.random.default_rng(0), factor=3)
    assert survivors.tolist() == [0, 3, 2]


@pytest.mark.parametrize(
    ("offspring", "survivors"), [(("0001", "1110"), [2, 1]), (("1110", "0001"), [0, 2])]
)
def test_deterministic_crowding_matches_offspring_to_nearer_parent(offspring, survivors):
    distance, standing = (
        create_hamming_distance("0000", "1111", *offspring),
        np.array([5.0, 5, 1, 9]),
    )
    indices = replacement.deterministic_crowding(standing, 2, np.array([0, 1]), distance)
    assert indices.tolist() == survivors


def test_nsga2_selects_by_front_then_crowding_distance():
    costs = np.array([[0, 10], [1, 6], [2, 5], [6, 1], [10, 0], [7, 7]], float)
    standing = compute_crowded_rank_keys(Scores(costs, np.zeros(6)))
    # The crowding distances are infinite, 0.7, 1, 1.3, infinite. The last is dominated.
    assert_allclose(standing, [0, 1 / 2.7, 1 / 3, 1 / 3.3, 0, 1])
    assert set(replacement.nsga2(standing, 3)) == {0, 3, 4}

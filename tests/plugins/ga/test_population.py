"""Merged populations and duplicate detection, against plain concatenation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gaexp import Scores
from gaexp_ga.population import MergedPopulation, Offspring, find_duplicates, merge_and_rank


def create_offspring(count, rng):
    genes = [rng.integers(2, size=(count, 2)) / 2, rng.integers(2, size=(count, 1), dtype="i1")]
    linkage = [rng.random(array.shape).argsort(axis=1) for array in genes]
    return Offspring(genes, linkage, Scores(rng.random(count), np.zeros(count)))


@pytest.mark.parametrize("dtype", ["i1", "i4", "i8", "u1", "u8"])
@given(st.integers(1, 9), st.integers(1, 20), st.integers(0, 2**32))
def test_merged_population_take_matches_concatenation(dtype, parent_count, offspring_count, seed):
    rng, total = np.random.default_rng(seed), parent_count + offspring_count
    old, new = (
        merge_and_rank(create_offspring(parent_count, rng)),
        create_offspring(offspring_count, rng),
    )
    rows = rng.integers(0 if "u" in dtype else -total, total, parent_count)
    actual, expected = (
        MergedPopulation(old, new).take(rows.astype(dtype)),
        merge_and_rank(old, new).take(rows),
    )
    for actual_array, expected_array in zip(
        [*actual.genes, *actual.linkage, actual.scores.costs, actual.rank_keys],
        [*expected.genes, *expected.linkage, expected.scores.costs, expected.rank_keys],
        strict=True,
    ):
        assert_array_equal(actual_array, expected_array, strict=True)


@pytest.mark.parametrize("rows", [[0, 5], [-6, 0], [0.0, 1.0]])
def test_merged_population_take_rejects_invalid_index(rows):
    rng = np.random.default_rng(0)
    with pytest.raises(IndexError):
        MergedPopulation(merge_and_rank(create_offspring(2, rng)), create_offspring(3, rng)).take(
            np.array(rows)
        )


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 2**32))
def test_find_duplicates_marks_repeated_genes(parent_count, offspring_count, seed):
    rng = np.random.default_rng(seed)
    old, new = create_offspring(parent_count, rng), create_offspring(offspring_count, rng)
    rows = np.hstack(merge_and_rank(old, new).genes).tolist()
    expected = [row in rows[:index] for index, row in enumerate(rows)]
    assert find_duplicates(old.genes, new.genes).tolist() == expected

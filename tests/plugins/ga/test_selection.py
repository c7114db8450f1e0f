"""Selection and scaling, against worked examples and theoretical distributions."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gaexp import Scores
from gaexp_ga import Scaling, Selection, selection
from gaexp_ga.population import Offspring, merge_and_rank
from gaexp_ga.variation import ParentSelector

FITNESS = np.array([169.0, 576, 64, 361])  # Goldberg's example
EXPECTED = [0.577778, 1.969231, 0.218803, 1.234188]


def create_population(costs, violations=None):
    costs = np.array(costs, float)
    violations = np.zeros(len(costs)) if violations is None else np.array(violations, float)
    return merge_and_rank(Offspring([np.zeros((len(costs), 1))], [], Scores(costs, violations)))


def sample_copy_counts(select, rng, repeat_count=10_000, **settings):
    operator = Selection.of(select, **settings)
    samples = [
        operator(fitness=FITNESS, standing=-FITNESS, count=4, rng=rng) for _ in range(repeat_count)
    ]
    return np.array([np.bincount(indices, minlength=4) for indices in samples])


def create_stub_rng(draws):
    """Create a generator whose `random` returns `draws`."""
    return SimpleNamespace(random=lambda *size: np.array(draws))


@pytest.mark.parametrize(
    ("select", "settings", "expected_means"),
    [
        (selection.roulette, {}, EXPECTED),
        (selection.universal, {}, EXPECTED),
        (selection.remainder, {}, EXPECTED),
        (selection.remainder, {"replace": False}, [0.653667, 1.900628, 0.2147, 1.231005]),
        (selection.ranking, {"max": 1.6}, [0.8, 1.6, 0.4, 1.2]),
        (selection.tournament, {}, np.array([3, 7, 1, 5]) / 4),
        (selection.tournament, {"size": 3}, np.array([7, 37, 1, 19]) / 16),
        (selection.truncation, {"keep": 3}, [4 / 3, 4 / 3, 0, 4 / 3]),
    ],
)
def test_selection_gives_expected_mean_copy_counts(select, settings, expected_means, rng):
    counts = sample_copy_counts(select, rng, **settings)
    errors = counts.std(axis=0) / np.sqrt(len(counts))
    assert (np.abs(counts.mean(axis=0) - expected_means) <= 4 * errors + 1e-6).all()


@pytest.mark.parametrize(
    ("select", "settings"), [(selection.universal, {}), (selection.remainder, {"replace": False})]
)
def test_selection_rounds_expected_counts_up_or_down(select, settings, rng):
    assert (np.abs(sample_copy_counts(select, rng, 500, **settings) - EXPECTED) < 1).all()


def test_ranking_averages_tied_ranks(rng):
    indices = selection.ranking(np.array([5.0, 1, 1, 9, 7]), 5000, rng)
    assert_allclose(np.bincount(indices), [1000, 1375, 1375, 500, 750], atol=1)


def test_roulette_and_universal_match_worked_example():
    assert selection.roulette(FITNESS, 4, create_stub_rng([0.1, 0.5, 0.65, 0.9])).tolist() == [
        0,
        1,
        2,
        3,
    ]
    assert selection.universal(FITNESS, 4, create_stub_rng(0.5)).tolist() == [0, 1, 1, 3]


def test_roulette_and_universal_never_select_zero_fitness():
    fitness, almost_one = np.array([0.0, 1, 0, 1, 0]), np.nextafter(1, 0)
    assert selection.roulette(fitness, 3, create_stub_rng([0, 0.5, almost_one])).tolist() == [
        1,
        3,
        3,
    ]
    assert selection.universal(fitness, 4, create_stub_rng(almost_one))[-1] == 3


def test_deterministic_matches_worked_example():
    assert selection.deterministic(FITNESS, 4).tolist() == [0, 1, 1, 3]


def test_remainder_selects_equal_individuals_once_despite_rounding():
    for size in range(2, 60):
        indices = selection.remainder(np.full(size, 0.1), size, np.random.default_rng(0))
        assert indices.tolist() == list(range(size))


def test_window_measures_fitness_from_cmax():
    costs = np.array([3.0, 1, 4, 2])
    assert selection.window(costs, maximizes=False).tolist() == [1, 3, 0, 2]
    assert selection.window(costs, maximizes=False, cmax=10).tolist() == [7, 9, 6, 8]
    assert selection.window(costs, maximizes=True, cmax=0).tolist() == [3, 1, 4, 2]


@pytest.mark.parametrize(
    ("fitness", "scaled"),
    [
        ([4, 4, 5, 7], [2.5, 2.5, 5, 10]),
        ([1, 9, 10, 12], [0, 9.142857, 10.285714, 12.571429]),
        ([3, 3, 3], [3, 3, 3]),
    ],
)
def test_linear_scaling_matches_worked_example(fitness, scaled):
    assert_allclose(selection.linear(np.array(fitness, float)), scaled, atol=1e-6)


def test_sigma_truncation_matches_worked_example():
    scaled = selection.sigma(np.array([1.0, 9, 10, 12]), c=1)
    assert_allclose(np.maximum(scaled, 0), [0, 5.1833, 6.1833, 8.1833], atol=1e-6)


def test_power_scaling_does_not_overflow():
    scaled = selection.power(np.array([1e200, 2e200, 3e200]), k=2)
    assert_allclose(scaled / scaled.sum(), np.array([1, 4, 9]) / 14)


@pytest.mark.parametrize("select", [selection.roulette, selection.universal])
def test_parent_selector_favors_low_costs(select, rng):
    parent_indices = ParentSelector(Selection.of(select), [], np.positive).select(
        create_population([1, 2, 3, 10]), 100_000, rng
    )
    assert_allclose(
        np.bincount(parent_indices, minlength=4) / 100_000, np.array([9, 8, 7, 0]) / 24, atol=0.01
    )


@pytest.mark.parametrize(
    ("costs", "violations", "fitness"),
    [
        ([1, np.nan, 3, np.inf], None, [1, 0, 0, 0]),
        ([2, np.nan, 2], None, [1, 0, 1]),
        ([np.nan, np.nan], None, [1, 1]),
        ([-np.inf, 1, 1e308], None, [1, 0.5, 0]),
        ([1, 3, -50, -90], [0, 0, 1, 2], [1, 0.5, 0.25, 0]),
    ],
)
def test_compute_fitness_handles_non_finite_and_infeasible_costs(costs, violations, fitness):
    assert_allclose(
        ParentSelector(None, [], np.positive).compute_fitness(create_population(costs, violations)),
        fitness,
    )


def test_compute_fitness_is_proportional_to_maximized_value_with_cmax_zero():
    selector = ParentSelector(None, [Scaling.of(selection.window, cmax=0)], np.negative)
    fitness = selector.compute_fitness(create_population(-FITNESS))
    assert_allclose(4 * fitness / fitness.sum(), EXPECTED, atol=1e-6)

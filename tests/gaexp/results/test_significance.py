import itertools

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats

from benchmarks import false_positives
from gaexp.results.permutation import run_sign_flip_test
from gaexp.results.significance import (
    adjust_holm,
    compute_ranks,
    run_corrected_t_test,
    run_friedman_test,
    run_two_source_t_test,
    run_wilcoxon_tests,
)

# Hollander and Wolfe's depression scores: first visit minus second.
DEPRESSION = np.array([0.952, -0.147, 1.022, 0.43, 0.62, 0.59, 0.49, -0.08, 0.01])


def test_wilcoxon_matches_textbook_example():
    (estimate,) = run_wilcoxon_tests([DEPRESSION])
    assert estimate.p == pytest.approx(20 / 512)
    assert estimate.difference == pytest.approx(0.46)
    assert estimate.interval == pytest.approx((0.01, 0.786))


@given(st.lists(st.integers(1, 10_000), min_size=6, max_size=10, unique=True), st.randoms())
def test_wilcoxon_p_matches_exhaustive_sign_permutation(magnitudes, random):
    differences = np.array([size * random.choice([-1.0, 1.0]) for size in magnitudes])
    ranks = stats.rankdata(magnitudes)
    sums = np.array(list(itertools.product([-1, 1], repeat=len(magnitudes)))) @ ranks
    (estimate,) = run_wilcoxon_tests([differences])
    assert estimate.p == pytest.approx(np.mean(np.abs(sums) >= abs(np.sign(differences) @ ranks)))
    assert (estimate.p < 0.05) == (estimate.interval[0] * estimate.interval[1] > 0)


def test_wilcoxon_returns_estimate_per_sample():
    rng = np.random.default_rng(0)
    samples = [rng.normal(0.3, 1, 60), np.zeros(8), DEPRESSION, np.array([0, 0, 1, 2, 3, 4.0])]
    expected = [stats.wilcoxon(samples[0]).pvalue, 1, 20 / 512, 2 / 16]
    assert [estimate.p for estimate in run_wilcoxon_tests(samples)] == pytest.approx(expected)


@given(st.lists(st.integers(-4, 6), min_size=6, max_size=11).filter(any))
@example([-1, 1, 1, 2, 2, 2, 2])
def test_wilcoxon_p_is_exact_with_ties_and_zeros(values):
    nonzero = np.array([value for value in values if value])
    ranks = stats.rankdata(np.abs(nonzero))
    sums = np.array(list(itertools.product([-1, 1], repeat=len(ranks)))) @ ranks
    expected = np.mean(np.abs(sums) >= abs(np.sign(nonzero) @ ranks))
    assert run_wilcoxon_tests([np.array(values, float)])[0].p == pytest.approx(expected)


def test_wilcoxon_normal_approximation_matches_scipy_with_ties():
    values = np.random.default_rng(0).integers(-9, 12, 90).astype(float)
    expected = stats.wilcoxon(values, method="approx").pvalue
    assert run_wilcoxon_tests([values])[0].p == pytest.approx(expected)


@pytest.mark.parametrize("inflation", [1, 1.5])
@pytest.mark.parametrize("unit_count", [8, 10, 50])
def test_sign_flip_interval_excludes_zero_exactly_if_significant(unit_count, inflation):
    rng = np.random.default_rng(0)
    for _ in range(30):
        differences = rng.normal(2 / unit_count**0.5, 1, unit_count) + rng.normal(0, 0.1, (4, 1))
        estimate = run_sign_flip_test(differences, inflation)
        assert (estimate.p < 0.05) == (estimate.interval[0] * estimate.interval[1] > 0)
        assert run_sign_flip_test(-differences, inflation).p == estimate.p


def test_sign_flip_is_the_t_test_over_repeats_if_units_do_not_vary():
    estimate = run_sign_flip_test(np.tile(DEPRESSION[:, None], 50))
    expected = stats.ttest_1samp(DEPRESSION, 0)
    assert estimate.p == pytest.approx(expected.pvalue, abs=5e-4)
    assert estimate.interval == pytest.approx(expected.confidence_interval(), abs=0.005)


def test_wilcoxon_preserves_order_across_batches():
    samples = list(np.random.default_rng(0).normal(size=(9, 600)))
    assert run_wilcoxon_tests(samples) == [run_wilcoxon_tests([sample])[0] for sample in samples]


@given(st.lists(st.sampled_from([-1, 0, 0.5, 2, np.inf]), min_size=1, max_size=9))
def test_compute_ranks_matches_scipy(values):
    rows = np.array([values, values[::-1]], float)
    assert compute_ranks(rows).tolist() == stats.rankdata(rows, axis=1).tolist()


def test_wilcoxon_gives_infinite_difference_highest_rank():
    finite, infinite = run_wilcoxon_tests(
        [np.array([1, 2, 3, 4, 5, 6, -magnitude]) for magnitude in (99, np.inf)]
    )
    assert (infinite.p, infinite.difference) == (finite.p, finite.difference)
    assert infinite.interval[0] == -np.inf


def test_corrected_t_is_student_t_with_inflated_variance():
    uncorrected = stats.ttest_1samp(DEPRESSION, 0)
    assert run_corrected_t_test(DEPRESSION, 0).interval == pytest.approx(
        uncorrected.confidence_interval()
    )
    t = uncorrected.statistic / np.sqrt(1 + 9 * 0.25)
    assert run_corrected_t_test(DEPRESSION, 0.25).p == pytest.approx(2 * stats.t.sf(t, 8))


def test_two_source_t_matches_welch_test():
    by_row = np.random.default_rng(1).normal(0, 2, 40)
    welch = stats.ttest_ind(DEPRESSION, by_row - by_row.mean(), equal_var=False)
    estimate = run_two_source_t_test(DEPRESSION, by_row)
    assert estimate.p == pytest.approx(welch.pvalue)
    assert estimate.interval == pytest.approx(welch.confidence_interval())


def test_two_source_t_widens_only_for_positive_autocovariance():
    drifting, alternating = np.repeat([1.0, -1.0], 5), np.tile([1.0, -1.0], 5)
    uncorrected = run_two_source_t_test(DEPRESSION, drifting).p
    assert run_two_source_t_test(DEPRESSION, alternating, is_time_series=True).p == uncorrected
    assert run_two_source_t_test(DEPRESSION, drifting, is_time_series=True).p > uncorrected


@pytest.mark.parametrize(("split_count", "p"), [(2, 0.5), (10, 2 / 1024)])
def test_corrected_t_falls_back_to_sign_test_at_zero_variance(split_count, p):
    assert run_corrected_t_test(np.full(split_count, 1 / 45), 0.2).p == p
    assert run_corrected_t_test(np.zeros(split_count), 0.2).p == 1


def test_adjust_holm_is_monotonic_and_preserves_order():
    assert adjust_holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx(
        [0.04, 0.09, 0.09, 0.025, 0.9]
    )
    assert adjust_holm([]) == []


def test_friedman_handles_two_arms_and_all_ties():
    assert run_friedman_test(np.tile([1.0, 2, 3], (6, 1))) == pytest.approx(np.exp(-6))  # chi² = 12
    assert run_friedman_test(np.array([[1, 2]] * 6 + [[1.5, 1.5]])) == pytest.approx(2 / 64)
    assert run_friedman_test(np.full((6, 3), 2.0)) == 1


@pytest.mark.parametrize(
    "name",
    ["problem", "20 tasks", "random", "kfold, 20 groups", "fixed, 60 groups", "time, a flood"],
)
def test_significance_tests_control_false_positives_and_have_power(name):
    design, simulation_count = false_positives.DESIGNS[name], 200
    max_rate = (
        stats.binom.ppf(0.99, simulation_count, 0.06) / simulation_count
    )  # a true rate of 6% stays below this
    assert false_positives.estimate_rejection_rate(design, simulation_count, False) <= max_rate
    assert false_positives.estimate_rejection_rate(design, 30, True) >= 0.6

from functools import partial

import numpy as np
import pytest
from scipy import stats

import gaexp
from gaexp.store.records import TrialResult
from tests.gaexp.result_factories import (
    FAILED,
    make_dataset_results,
    make_prediction_results,
    make_problem_results,
    make_trial_result,
)

RNG = np.random.default_rng(0)
OBSERVED = RNG.normal(size=60)
PREDICTED = {
    "a": OBSERVED + RNG.normal(0, 0.5, 60) + RNG.normal(0, 0.2, (5, 60)),
    "b": OBSERVED + RNG.normal(0, 0.9, 60) + RNG.normal(0, 0.2, (5, 60)),
}
SCORES = np.arange(10.0)
SHORT_SCORES = SCORES[:8]


def get_comparison(results):
    (comparison,) = results.tasks[0].comparisons
    return comparison.orient_from("a")


def compute_permutation_p(differences):
    """The exact two-sided p value of the mean, over all sign flips."""
    options = {"permutation_type": "samples", "n_resamples": np.inf}
    return stats.permutation_test((differences,), np.mean, **options).pvalue


def compute_mse(predicted, rows=slice(None)):
    return np.mean((predicted - OBSERVED)[..., rows] ** 2, axis=-1)


def compute_rmse(predicted, rows=slice(None)):
    return np.sqrt(compute_mse(predicted, rows))


def compare_errors(errors, metric="mse", **options):
    """Compare arms with the given errors of shape (repeats, rows), which may omit the repeats."""
    errors = {arm: np.broadcast_to(values, (5, 60)) for arm, values in errors.items()}
    component = gaexp.load_registry().get_component("metric", metric)
    predicted = {arm: OBSERVED + values for arm, values in errors.items()}
    score = partial(component.target, OBSERVED)
    return get_comparison(make_prediction_results(OBSERVED, predicted, score, metric, **options))


def make_scored_trials(validation, test):
    return [make_trial_result(validation_rmse=validation, test_rmse=score) for score in test]


def test_comparisons_use_validation_leader_even_if_worse_on_test():
    noise = RNG.normal(0, 0.01, (3, 10))
    arms = {
        "b": make_scored_trials(2, 1 + noise[0]),
        "a": make_scored_trials(1, 2 + noise[1]),
        "linear": make_scored_trials(3, 3 + noise[2]),
    }
    comparisons = make_dataset_results(arms).tasks[0].comparisons
    assert [(c.a, c.b, c.better) for c in comparisons] == [("a", "b", "b"), ("a", "linear", "a")]
    differences = 1 + noise[1] - noise[0]
    t = differences.mean() / np.sqrt(differences.var(ddof=1) * (1 / 10 + 15 / 70))
    assert comparisons[0].p == pytest.approx(2 * stats.t.sf(t, 9))
    assert comparisons[0].difference == pytest.approx(differences.mean())


def test_corrected_t_uses_one_difference_per_fold():
    folds = np.arange(60) % 4
    comparison = get_comparison(
        make_prediction_results(OBSERVED, PREDICTED, compute_rmse, "rmse", "resampled", folds)
    )
    by_fold = [
        compute_rmse(PREDICTED["a"], folds == f) - compute_rmse(PREDICTED["b"], folds == f)
        for f in range(4)
    ]
    t = np.mean(by_fold) / np.sqrt(np.var(by_fold, ddof=1) * (1 / 20 + 15 / 70))
    assert (comparison.test, comparison.p) == (
        "corrected_t",
        pytest.approx(2 * stats.t.sf(abs(t), 19)),
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"is_timed": True},
        {"groups": np.arange(60) // 6},
        {"groups": np.arange(60) // 20},
        {"groups": np.arange(60) % 5, "is_timed": True},
        {"design": "resampled"},
        {"design": "resampled", "folds": np.arange(60) % 4},
    ],
)
def test_metrics_with_the_same_order_get_the_same_p_value(options):
    errors = {arm: values - OBSERVED for arm, values in PREDICTED.items()}
    expected = compare_errors(errors, "rmse", **options)
    for metric in ("mse", "r2", "nse"):
        comparison = compare_errors(errors, metric, **options)
        assert (comparison.p, comparison.better) == (pytest.approx(expected.p), expected.better)
        low, high = comparison.interval
        assert low < comparison.difference < high
        assert (comparison.difference < 0) == (metric == "mse")


@pytest.mark.parametrize("options", [{}, {"is_timed": True}, {"groups": np.arange(60) // 6}])
@pytest.mark.parametrize("flood_ratio", [1.2, 4])
def test_one_flood_does_not_hide_a_consistent_difference(options, flood_ratio):
    errors = np.random.default_rng(3).normal(1, 0.1, (2, 5, 60)) * [[[1]], [[4]]]
    errors[:, :, 30] = np.array([[1], [flood_ratio]]) * [1000, 1010, 990, 1020, 980]
    comparison = compare_errors(dict(zip("ab", errors, strict=True)), "rmse", **options)
    assert comparison.p <= 0.01
    assert (comparison.better, comparison.interval[1] < 0) == ("a", True)


def test_arm_that_wins_most_blocks_but_loses_overall_is_not_better():
    errors = {"a": np.where(np.arange(60) == 30, 100, 1.0), "b": np.full(60, 2.0)}
    comparison = compare_errors(errors, is_timed=True)
    assert (comparison.difference > 0, comparison.better) == (True, None)


def test_rows_of_one_group_count_as_one_unit():
    by_group = np.array([0.1, 0.3, 0.2, 1.2, 0.4, 0.5, 1.3, 0.6, 0.9, 1.1])
    errors = {"a": np.repeat(by_group, 6), "b": np.ones(60)}
    assert compare_errors(errors).better == "a"
    grouped = compare_errors(errors, groups=np.arange(60) // 6)
    assert (grouped.test, grouped.better) == ("group_permutation", None)
    assert grouped.p == pytest.approx(compute_permutation_p(by_group**2 - 1))


def test_series_count_as_units_besides_time_blocks():
    groups = np.arange(60) % 6
    errors = {"a": np.array([0.1, 0.2, 1.2, 0.5, 1.3, 0.6])[groups], "b": np.ones(60)}
    assert compare_errors(errors, is_timed=True).better == "a"
    assert compare_errors(errors, is_timed=True, groups=groups).better is None


def test_corrected_t_has_at_most_one_degree_of_freedom_per_group():
    groups, by_group = np.arange(60) // 15, np.array([0.1, 0.9, 0.5, 0.7])
    errors = {"a": by_group[groups], "b": np.ones(60)}
    comparison = compare_errors(errors, "rmse", design="resampled", folds=groups, groups=groups)
    differences = np.tile(1 - by_group, 5)
    t = differences.mean() / np.sqrt(differences.var(ddof=1) * (1 / 20 + 15 / 70))
    assert comparison.p == pytest.approx(2 * stats.t.sf(t, 1 / (1 / 19 + 1 / 3)))


def test_row_permutation_interval_matches_bootstrap():
    errors = {arm: values - OBSERVED for arm, values in PREDICTED.items()}
    by_row = np.mean(errors["a"] ** 2 - errors["b"] ** 2, axis=0)
    margin = 2 * stats.bootstrap((by_row,), np.mean, rng=1).standard_error
    mse, r2, rmse = (compare_errors(errors, metric).interval for metric in ("mse", "r2", "rmse"))
    assert mse == pytest.approx((by_row.mean() - margin, by_row.mean() + margin), abs=0.05)
    assert r2[::-1] == pytest.approx(-np.array(mse) / OBSERVED.var())
    rmse_sum = np.mean(compute_rmse(PREDICTED["a"]) + compute_rmse(PREDICTED["b"]))
    assert rmse == pytest.approx(np.array(mse) / rmse_sum, rel=0.01)  # a² - b² = (a - b)(a + b)


def test_row_permutation_tests_accuracy_on_per_row_errors():
    labels, eye = RNG.integers(2, size=60), np.eye(2)
    is_correct = {"a": RNG.random((4, 60)) < 0.9, "b": RNG.random((4, 60)) < 0.6}
    predicted = {arm: eye[np.where(mask, labels, 1 - labels)] for arm, mask in is_correct.items()}
    results = make_prediction_results(
        eye[labels], predicted, lambda p: np.mean(p.argmax(1) == labels), "accuracy"
    )
    gains = np.mean(is_correct["a"].astype(float) - is_correct["b"], axis=0)
    comparison = get_comparison(results)
    assert (comparison.test, comparison.better) == ("row_permutation", "a")
    expected = stats.ttest_1samp(gains, 0).confidence_interval()
    assert comparison.interval == pytest.approx(tuple(expected), abs=0.05)


def test_block_permutation_uses_ten_time_blocks():
    by_block = np.array([0.3, 1.0, 0.2, 0.9, 0.4, 1.1, 0.1, 0.8, 0.3, 0.7])  # anticorrelated
    errors = {"a": np.repeat(by_block, 6), "b": np.full(60, 0.5)}
    comparison = compare_errors(errors, is_timed=True)
    assert comparison.test == "block_permutation"
    assert comparison.p == pytest.approx(compute_permutation_p(by_block**2 - 0.25))
    errors["a"] = np.sort(errors["a"])  # the same blocks, now positively correlated
    assert compare_errors(errors, is_timed=True).p > comparison.p


def test_block_permutation_skips_metric_that_depends_on_one_row():
    def compute_peak_error(predicted):
        return abs(predicted - OBSERVED)[OBSERVED.argmax()]

    comparison = get_comparison(
        make_prediction_results(
            OBSERVED, PREDICTED, compute_peak_error, "peak_error", is_timed=True
        )
    )
    assert comparison.p is None
    assert "too few test rows" in comparison.reason


@pytest.mark.parametrize(
    ("design", "repeat_count", "reason"),
    [
        ("single_rows", 10, "leave-one-out"),
        ("untested", 10, "no test rows"),
        ("resampled", 1, "needs 2 repeats"),
        ("fixed", 2, "needs 3 repeats"),
        ("independent", 5, "needs 6 repeats"),
    ],
)
def test_comparison_gives_reason_when_no_test_applies(design, repeat_count, reason):
    arms = {
        "a": make_scored_trials(1, SCORES[:repeat_count]),
        "b": make_scored_trials(2, SCORES[:repeat_count] + 3),
    }
    comparison = get_comparison(make_dataset_results(arms, design))
    assert (comparison.difference, comparison.p, comparison.p_adjusted, comparison.test) == (
        -3,
        None,
        None,
        None,
    )
    assert reason in comparison.reason


def test_comparisons_form_one_family_of_all_pairs_without_reference():
    results = make_problem_results({"a": SCORES, "b": SCORES * 2 + 1, "c": SCORES * 3 + 2})
    all_pairs, against_c = results.tasks[0].comparisons, results.against("c").tasks[0].comparisons
    assert [c.p_adjusted for c in all_pairs] == pytest.approx([3 * 2 / 1024] * 3)
    assert [(c.a, c.b, c.better) for c in against_c] == [("a", "c", "a"), ("b", "c", "b")]
    assert [c.p_adjusted for c in against_c] == pytest.approx([2 * 2 / 1024] * 2)


def test_comparison_difference_is_a_minus_b_when_maximizing():
    comparison = get_comparison(make_problem_results({"a": SCORES, "b": SCORES + 2}, maximize=True))
    assert (comparison.difference, comparison.better) == (-2, "b")


@pytest.mark.parametrize(
    "last_result", [FAILED, TrialResult("diverged"), make_trial_result(best=-99, violation=0.1)]
)
def test_wilcoxon_ranks_failed_and_infeasible_trials_last(last_result):
    results = make_problem_results({"a": [*[last_result] * 9, -5], "b": SCORES})
    assert results.tasks[0].leaderboard.leader.arm.name == "b"
    assert get_comparison(results).better == "b"


def test_leaderboard_sorts_arm_with_one_failure_last():
    leaderboard = (
        make_problem_results({"a": [*SCORES[:9], FAILED], "b": SCORES + 50}).tasks[0].leaderboard
    )
    assert [row.arm.name for row in leaderboard.rows] == ["b", "a"]


def test_wilcoxon_excludes_unfinished_trials():
    comparison = get_comparison(
        make_problem_results({"a": [*SCORES[:7], *[TrialResult()] * 3], "b": SCORES + 1})
    )
    assert (comparison.p, comparison.better) == (pytest.approx(2 / 128), "a")


def test_ranking_matches_scipy_regardless_of_task_scale():
    medians = np.random.default_rng(2).normal([0, 1, 1.5, 4], 1, (14, 4)).round()
    scales = 10.0 ** np.arange(14)[:, None]
    ranking = make_problem_results(
        *({a: [m] for a, m in zip("abcd", row, strict=True)} for row in medians * scales)
    ).ranking
    ranks = dict(zip("abcd", stats.rankdata(medians, axis=1).mean(axis=0), strict=True))
    assert {arm.name: arm.mean_rank for arm in ranking.arms} == pytest.approx(ranks)
    assert ranking.p == pytest.approx(stats.friedmanchisquare(*medians.T).pvalue)
    z = (ranks["d"] - ranks["a"]) / np.sqrt(4 * 5 / (6 * 14))
    assert ranking.arms[-1].p_adjusted == pytest.approx(6 * 2 * stats.norm.sf(z))
    for arm in ranking.arms[1:]:
        assert (arm.p_adjusted < 0.05) == (arm.mean_rank - ranks["a"] > ranking.critical_difference)


def test_ranking_counts_only_significant_differences_as_wins_and_losses():
    similar = SHORT_SCORES + np.tile([0.1, -0.1], 4)
    b_scores = [SHORT_SCORES + 1, SHORT_SCORES + 1, similar, SHORT_SCORES - 1]
    results = make_problem_results(*({"a": SHORT_SCORES, "b": scores} for scores in b_scores))
    b = results.ranking.arms[1]
    assert (b.wins, b.ties, b.losses) == (1, 1, 2)
    assert results.ranking.p is None
    assert "A test across tasks needs 6" in results.verdict
    a = results.against("b").ranking.arms[0]
    assert (a.wins, a.ties, a.losses) == (2, 1, 1)


def test_ranking_excludes_arm_with_any_failure_from_leading():
    tasks = [{"a": SHORT_SCORES, "b": SHORT_SCORES + 9}] * 5 + [
        {"a": [*SHORT_SCORES[1:], FAILED], "b": SHORT_SCORES + 9}
    ]
    results = make_problem_results(*tasks)
    assert results.ranking.reference == "b"
    assert results.conclusions[-1].headline.startswith(
        "Of the arms that never failed, b has the best"
    )
    assert "keep a from leading" in results.verdict


@pytest.mark.parametrize(
    ("offset", "precision", "is_tie"),
    [(1e-12, None, True), (1e-7, None, False), (1e-7, 1e-6, True), (1e-5, 1e-6, False)],
)
def test_negligible_difference_is_a_tie_in_tests_ranks_and_wins(offset, precision, is_tie):
    arms = {"a": 100 + SCORES, "b": 100 + SCORES + offset}
    results = make_problem_results(*[arms] * 6, precision=precision)
    b = results.ranking.arms[1]
    assert (b.mean_rank, b.ties, b.losses) == ((1.5, 6, 0) if is_tie else (2, 0, 6))
    assert (results.ranking.p == 1) == is_tie
    assert ("tie for the lead" in results.conclusions[0].headline) == is_tie


def test_wilcoxon_ties_magnitudes_that_differ_by_rounding():
    scores = np.array([0.1, 0.2, 0.7, 0.3, 0.4, 0.5, 0.6])
    arms = {"a": scores, "b": scores + 0.1 * np.array([-1, 1, 1, 2, 2, 2, 2])}
    assert get_comparison(make_problem_results(arms)).p == pytest.approx(0.0625)


def test_exact_fits_tie_although_their_rounding_errors_differ():
    arms = {
        name: [make_trial_result(train_rmse=rmse, test_rmse=rmse * k) for k in 1 + SCORES / 100]
        for name, rmse in {"a": 1e-16, "linear": 4e-16, "constant": 1}.items()
    }
    comparisons = make_dataset_results(arms).tasks[0].comparisons
    assert [c.better for c in comparisons] == [None, "a", "linear"]


def test_leaderboard_never_orders_arms_by_test_score():
    arms = {name: make_scored_trials(np.nan, SCORES / 10 + k) for name, k in [("a", 5), ("b", 1)]}
    results = make_dataset_results(arms)
    leaderboard = results.tasks[0].leaderboard
    assert (leaderboard.leader, [row.arm.name for row in leaderboard.rows]) == (None, ["a", "b"])
    assert "b is significantly better than every other arm" in results.verdict

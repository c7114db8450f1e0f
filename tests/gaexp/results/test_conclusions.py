import numpy as np
import pytest

from gaexp.store.records import TrialResult
from tests.gaexp.result_factories import (
    FAILED,
    make_dataset_results,
    make_problem_results,
    make_trial_result,
)

SCORES = np.arange(1.0, 11)
NOISE = np.tile([0.5, -0.5], 5)


def test_verdict_names_leader_difference_and_baselines():
    arms = {"a": SCORES, "b": SCORES + 2, "linear": SCORES + NOISE + 0.1, "constant": SCORES + 9}
    assert make_problem_results(arms).verdict == (
        "a leads, with a median best of 5.500. By the Hodges-Lehmann estimate it is 2.00 ahead of "
        "b: significantly better (95% confidence interval 2.00 to 2.00, adjusted p = 0.012). It is "
        "significantly better than the baseline constant. It does not differ significantly from "
        "the baseline linear."
    )


def test_verdict_marks_leading_baseline():
    verdict = make_problem_results({"a": SCORES + 1, "linear": SCORES}).verdict
    assert verdict.startswith("linear, a baseline, leads")


def test_verdict_reports_leader_that_is_worse_on_test():
    arms = {
        name: [
            make_trial_result(validation_rmse=validation, test_rmse=test + noise / 10)
            for noise in NOISE * sign
        ]
        for name, validation, test, sign in [("a", 1, 5, 1), ("b", 2, 3, -1), ("linear", 3, 2, -1)]
    }
    verdict = make_dataset_results(arms).verdict
    assert "a leads on validation" in verdict
    assert "2.00 behind b: significantly worse" in verdict
    assert "significantly worse than the baseline linear" in verdict


def test_verdict_never_calls_identical_arms_equal():
    verdict = make_problem_results({"a": SCORES, "b": SCORES}).verdict
    assert "a and b tie for the lead" in verdict
    assert "no significant difference" in verdict
    assert "equal" not in verdict


@pytest.mark.parametrize(("evaluations", "is_reported"), [(200, False), (201, True)])
def test_verdict_reports_budgets_more_than_twofold_apart(evaluations, is_reported):
    verdict = make_problem_results(
        {"a": [make_trial_result(evaluations, best=1)], "b": [make_trial_result(100, best=2)]}
    ).verdict
    assert (f"a used {evaluations} evaluations and b 100" in verdict) == is_reported


@pytest.mark.parametrize(
    ("arms", "expected"),
    [
        ({"a": [TrialResult()], "b": [TrialResult()]}, "No trial has finished yet"),
        ({"a": [FAILED], "b": [FAILED]}, "each has trials that failed"),
        (
            {"a": [make_trial_result(best=1, violation=2)]},
            "none ended with a feasible solution",
        ),
        ({"a": [1, FAILED], "b": [2, 3]}, "1 trial failed or diverged, so a cannot be named best"),
        ({"a": [1, TrialResult()], "b": [2, 3]}, "1 of 4 trials"),
        ({"a": [1], "b": [2]}, "of 1.000. It is 1.00 ahead of b."),
        ({"a": [1], "b": [2]}, "None of this is tested for significance: a test needs 6 repeats"),
        ({"a": SCORES[:6], "b": SCORES[1:7], "c": SCORES[2:8]}, "that takes at least 7"),
    ],
)
def test_verdict_states_its_limitations(arms, expected):
    assert expected in make_problem_results(arms).verdict


def test_verdict_reports_data_leakage():
    assert (
        "leakage"
        in make_dataset_results({"a": [make_trial_result(test_rmse=1)]}, leaks=True).verdict
    )


def test_verdict_expected_evaluations_include_unsuccessful_trials():
    trials = [(100, True), (300, True), (1000, False)]
    results = make_problem_results(
        {
            "a": [
                make_trial_result(evaluations, {"reached": reached}, best=1)
                for evaluations, reached in trials
            ]
        }
    )
    assert "reaches stop_at in 2 of 3 trials, at an expected 700 evaluations" in results.verdict

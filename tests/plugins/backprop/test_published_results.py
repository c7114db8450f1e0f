"""The example specs, and Prechelt's results on Proben1."""

import pytest

import gaexp
from benchmarks.proben1 import PUBLISHED, run_published_protocol, run_trials


@pytest.mark.parametrize("name", PUBLISHED)
def test_proben1_median_error_is_within_one_standard_deviation(name, reference_data_directory):
    trials = run_published_protocol(reference_data_directory / "proben1", name, repeats=15)
    published = PUBLISHED[name]
    assert trials["error_rate"].median() <= published.max_error_rate
    assert (
        trials["squared_error"].median()
        <= published.squared_error.mean + published.squared_error.deviation
    )


def test_adam_default_learning_rate_beats_majority_class_on_thyroid1(reference_data_directory):
    trainers = """
    network { hidden = [10], activation = sigmoid, output = sigmoid }
    trainer adam = backprop(rule = adam)"""
    trials = run_trials(
        reference_data_directory / "proben1" / "thyroid1.dt", trainers, 3, "standardize"
    )
    assert trials.query("arm == 'adam'")["error_rate"].median() < 3  # the majority class: 7.28


def test_esp_solves_xor_from_saturated_starts(specs_directory, tmp_path):
    trials = gaexp.run(specs_directory / "xor.gax", store=tmp_path, workers=1).trials
    solved = (trials["train.mse"] < 0.0051).groupby(trials["arm"]).sum()
    assert solved["plain"] < 45
    assert solved["unsaturated"] > 70


def test_exams_spec_predicts_grades_and_pass_rate(specs_directory, tmp_path):
    trials = gaexp.run(specs_directory / "exams.gax", store=tmp_path, workers=1).trials
    errors = trials.groupby("arm")["test.rmse"].mean().drop("constant")
    assert len(errors) == 11
    assert (errors < 1.03 * errors["linear"]).all()
    rates = trials.groupby("arm")[["test.rate.passes", "test.real_rate.passes"]].mean()
    assert (abs(rates["test.rate.passes"] - rates["test.real_rate.passes"]) < 0.03).all()

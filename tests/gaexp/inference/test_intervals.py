import numpy as np
import pytest
from scipy import stats

import gaexp
from gaexp.inference.intervals import MAX_RESIDUAL_ROWS, fit_residuals


def to_column(values):
    return np.array(values, float)[:, None]


def compute_coverage(residuals, predicted, observed, level=0.9):
    low, high = residuals.compute_interval(predicted, level)
    return np.mean((low <= observed) & (observed <= high))


def test_interval_of_19_residuals_spans_their_extremes():
    residuals = fit_residuals(to_column(range(-9, 10)), to_column([0] * 19))
    assert np.hstack(residuals.compute_interval(to_column([100]))).ravel() == pytest.approx(
        [91, 109]
    )
    assert np.hstack(residuals.compute_interval(to_column([100]), 0.5)).ravel() == pytest.approx(
        [95, 105]
    )


def test_interval_of_few_residuals_is_students_prediction_interval():
    errors = np.array([-1.0, 0.2, 0.5, 0.9, 2.0, 0.1])
    expected = stats.t.interval(0.9, 5, errors.mean(), errors.std(ddof=1) * np.sqrt(7 / 6))
    bounds = fit_residuals(to_column(errors), to_column([0] * 6)).compute_interval(to_column([0]))
    assert np.ravel(bounds) == pytest.approx(expected)


def test_fit_residuals_returns_none_below_five_rows():
    assert fit_residuals(to_column([1, 2, 3, 4]), to_column([0] * 4)) is None


@pytest.mark.parametrize("row_count", [6, 12, 25, 150])
@pytest.mark.parametrize("errors", ["normal", "exponential"])
def test_interval_has_nominal_mean_coverage_for_any_row_count(row_count, errors):
    rng = np.random.default_rng(row_count)

    def sample_coverage():
        predicted = rng.random((row_count + 200, 1))
        observed = predicted + getattr(rng, errors)(size=predicted.shape)
        residuals = fit_residuals(observed[:row_count], predicted[:row_count])
        return compute_coverage(residuals, predicted[row_count:], observed[row_count:])

    assert 0.875 <= np.mean([sample_coverage() for _ in range(300)]) <= 0.935


def test_interval_widens_only_for_heteroscedastic_errors():
    rng = np.random.default_rng(0)
    predicted = np.repeat(rng.uniform(1, 20, (10_000, 1)), 2, axis=1)
    observed = predicted + rng.normal(size=predicted.shape) * predicted ** [1, 0]
    residuals = fit_residuals(observed[:5000], predicted[:5000])
    assert residuals.growth[1] == 0
    assert len(residuals.errors) == MAX_RESIDUAL_ROWS
    for mask in (predicted[:, 0] < 5, predicted[:, 0] > 15):
        assert compute_coverage(residuals, predicted[mask], observed[mask]) == pytest.approx(
            0.9, abs=0.03
        )


def test_interval_of_exact_model_has_zero_width():
    exact = to_column(range(40))
    low, high = fit_residuals(exact, exact).compute_interval(exact)
    assert low.tolist() == high.tolist() == exact.tolist()


@pytest.mark.parametrize("level", [0, 1, 90, -0.5, np.nan])
def test_compute_interval_rejects_level_outside_unit_interval(level):
    with pytest.raises(gaexp.Refusal) as raised:
        fit_residuals(to_column(range(9)), to_column([0] * 9)).compute_interval(
            to_column([0]), level
        )
    assert raised.value.code == "invalid-argument"


def test_interval_covers_fulda_test_rows_and_floods(specs_directory, tmp_path):
    results = gaexp.run(specs_directory / "flood.gax", set=["repeats=1"], store=tmp_path, workers=1)
    for trial in results.plan.iter_trials():
        if trial.arm.name != "constant":
            assert 0.85 <= results.trial_results[trial.key].metrics["test.coverage"] <= 0.95
            test = results.store.load_artifact(trial.key, "test_rows")
            is_covered = (test.extras["low"] <= test.observed) & (
                test.observed <= test.extras["high"]
            )
            assert is_covered[test.predicted > np.quantile(test.predicted, 0.8)].mean() > 0.8


def test_scenarios_keep_joint_distribution_of_correlated_errors():
    rng, deviations = np.random.default_rng(0), []
    for _ in range(20):
        errors = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 900)
        residuals = fit_residuals(errors, np.zeros_like(errors))
        first, second = residuals.generate_scenarios(np.zeros((1, 2)))
        deviations.append(np.mean(first > second) - np.mean(errors[:, 0] > errors[:, 1]))
    assert np.std(deviations) < 0.015  # 0.027 for a random sample of 250

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist

import gaexp
from gaexp_rbf import scattered
from gaexp_rbf.scattered import CLASSIFICATION_PRIOR, compute_negative_log_posterior

RNG = np.random.default_rng(0)
X, X_TEST = RNG.random((200, 12)), RNG.random((500, 12))


def evaluate_target(x):
    """Ten of the twelve inputs are irrelevant."""
    return np.sin(5 * x[:, 0]) + 4 * x[:, 1] ** 2


Y = evaluate_target(X) + RNG.normal(0, 0.1, len(X))


def compute_rmse(model):
    return np.sqrt(np.mean((model.predict(X_TEST).values.ravel() - evaluate_target(X_TEST)) ** 2))


def test_two_phase_hdh_matches_worked_example(fit_arrays):
    model = fit_arrays("rbf { fit = hdh }", [0, 1, 3], [0, 1, 9]).model
    assert model["widths"].ravel() == pytest.approx([1.881676, 1.524158, 2.581175], abs=1e-6)
    assert model["weights"].ravel() == pytest.approx([-2.297538, -4.223177, 6.602344], abs=1e-6)
    assert model.predict(np.array([[2.0]])).values.item() == pytest.approx(5.527163, abs=1e-6)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_two_phase_hdh_selects_widest_gaussians_and_interpolates(fit_arrays, scale):
    x = scale * X[:, :3]
    model = fit_arrays("rbf { fit = hdh(q = 0.7) }", x, Y).model
    squares = (cdist(model["centres"], model["centres"]) / model["widths"][:, 0]) ** 2
    assert (np.exp(-squares).sum(axis=0) - 1 <= 0.7).all()
    assert (np.exp(-squares * 0.9**2).sum(axis=0) - 1 > 0.7).all()
    assert model.predict(x).values.ravel() == pytest.approx(Y, abs=1e-5)


def test_two_phase_hdh_averages_duplicates(fit_arrays):
    model = fit_arrays("rbf { fit = hdh }", [0, 1, 1, 3], [0, 0.5, 1.5, 9]).model
    assert model.predict(np.array([[2.0]])).values.item() == pytest.approx(5.527163, abs=1e-6)


@pytest.mark.parametrize("fit", ["smooth", "hdh"])
@pytest.mark.parametrize("y", [[4], [3, 5]])
def test_rbf_predicts_constant_for_single_point(fit_arrays, fit, y):
    model = fit_arrays(f"rbf {{ fit = {fit} }}", [1] * len(y), y).model
    assert model.predict(np.array([[1.0], [9.0]])).values == pytest.approx(4)


def test_two_phase_hdh_reports_no_convergence_within_budget(fit_arrays):
    trained = fit_arrays("rbf { fit = hdh }", X, Y, limit=3)
    assert (trained.evaluations, trained.facts["converged"]) == (3, False)


def test_two_phase_hdh_rejects_too_many_rows(get_array_spec_error):
    x = RNG.random(5001)
    error = get_array_spec_error("rbf { fit = hdh }", x, x**2)
    assert error.code == "limit-exceeded"
    assert "5,000" in error.message


def test_negative_log_posterior_gradient_matches_finite_differences():
    x, z, log_parameters = (
        X[:30, :3],
        X_TEST[:30, :2],
        np.random.default_rng(1).normal(-0.5, 0.5, 7),
    )
    expected = approx_fprime(
        log_parameters,
        lambda point: compute_negative_log_posterior(point, x, z, CLASSIFICATION_PRIOR)[0],
        1e-7,
    )
    assert compute_negative_log_posterior(log_parameters, x, z, CLASSIFICATION_PRIOR)[
        1
    ] == pytest.approx(expected, abs=1e-6)


def test_rbf_ignores_irrelevant_inputs(fit_arrays):
    model = fit_arrays("rbf", X, Y).model
    assert model["widths"][0, :2].max() < model["widths"][0, 2:].min() / 3
    assert compute_rmse(model) < 0.07


def test_rbf_does_not_overfit_overlapping_classes(fit_arrays):
    """The Bayes decision boundary is linear, and only rows near it are mislabeled."""
    x, x_test = np.random.default_rng(2).normal(size=(2, 300, 4))
    noise = np.random.default_rng(3).normal(0, 0.3, len(x))
    labels = np.where(x.sum(axis=1) + noise > 2.5, "rare", "common")
    trained = fit_arrays("rbf", x, labels)
    assert trained.facts["ridge"] > 0.199
    assert np.mean(trained.model.predict(x_test).labels == (x_test.sum(axis=1) > 2.5)) > 0.96


def test_rbf_with_all_rows_as_centers_equals_kernel_ridge_regression(fit_arrays):
    model = fit_arrays("rbf { fit = smooth(ridge = 0.05) }", X, Y).model
    weights, term_widths = model["weights"].reshape(3, -1), model["widths"][:: len(X)]
    # (K + ridge) a = y makes each row's residual the ridge times its coefficient.
    coefficients = (Y - model.predict(X).values.ravel()) / 0.05
    amplitudes = weights @ coefficients / (coefficients @ coefficients)
    matrix = sum(
        amplitude * np.exp(-cdist(X / widths, X / widths, "sqeuclidean"))
        for amplitude, widths in zip(amplitudes, term_widths, strict=True)
    )
    expected = np.linalg.solve(matrix + 0.05 * np.eye(len(X)), Y - Y.mean())
    assert coefficients == pytest.approx(expected, abs=1e-4)


def test_rbf_with_few_centers_trains_on_all_rows(fit_arrays):
    trained = fit_arrays("rbf { fit = smooth(centres = 40) }", X, Y)
    assert trained.facts["centres"] == 40
    assert compute_rmse(trained.model) < 0.1


def test_rbf_handles_duplicates_constant_inputs_and_multiple_targets(fit_arrays):
    x = np.tile(X[:60, :3] * [1, 1, 0], (2, 1))
    y = np.column_stack([evaluate_target(x), 1e6 * x[:, 0]])
    trained = fit_arrays("rbf", x, y + np.repeat([[0.05, 0], [-0.05, 0]], 60, axis=0))
    assert trained.facts["centres"] == 60
    assert (np.abs(trained.model.predict(x).values - y).max(axis=0) < [0.05, 1e4]).all()


@pytest.mark.parametrize("limit", [1, 2, 6])
def test_rbf_tuning_respects_budget(fit_arrays, limit):
    trained = fit_arrays("rbf", X, Y, limit=limit)
    assert trained.evaluations == limit
    assert compute_rmse(trained.model) < evaluate_target(X_TEST).std() * 0.7


def test_rbf_resumes_bit_identically_after_every_step(fit_arrays, monkeypatch):
    monkeypatch.setattr(scattered, "MULTIPLICATIONS_PER_STEP", 50 * len(X) ** 2)
    uninterrupted, resumed = (fit_arrays("rbf", X, Y, interrupted=i) for i in (False, True))
    assert resumed.steps == 4
    assert resumed.packed == uninterrupted.packed


def test_rainfall_spec_beats_thin_plate_spline(specs_directory, tmp_path):
    trials = gaexp.run(specs_directory / "rainfall.gax", store=tmp_path, workers=1).trials
    assert trials.set_index("arm").loc["scattered", "test.rmse"] < 63.5

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import RBFInterpolator
from threadpoolctl import threadpool_limits

import gaexp
from gaexp_rbf import cross_validation, knn

RNG = np.random.default_rng(0)
X, X_TEST = RNG.random((500, 2)), RNG.random((1000, 2))


def evaluate_wave(x):
    return 3 * np.sin(2 * np.pi * x[:, 0]) * np.cos(np.pi * x[:, 1])


Y = evaluate_wave(X) + RNG.normal(0, 0.5, len(X))


def compute_rmse(model, x, y_true):
    return np.sqrt(np.mean((model.predict(x).values.ravel() - y_true) ** 2))


def compute_spline_rmse():
    """Return the test RMSE of SciPy's thin-plate spline with the best smoothing."""
    splines = [RBFInterpolator(X, Y, smoothing=smoothing) for smoothing in (0.01, 0.03, 0.1, 0.3)]
    return min(
        np.sqrt(np.mean((spline(X_TEST) - evaluate_wave(X_TEST)) ** 2)) for spline in splines
    )


def test_rbf_knn_hdh_matches_worked_example(fit_arrays):
    trained = fit_arrays("rbf_knn { grid = 3, neighbours = 2, fit = hdh }", [0, 1, 2], [0, 1, 4])
    model = trained.model
    assert trained.facts["iterations"] == 11
    assert model["weights"].ravel() == pytest.approx([-1.547501, -0.802720, 2.454525], abs=1e-6)
    outputs = model.predict(np.array([[0.5], [1.5], [10]])).values.ravel()
    assert outputs == pytest.approx([0.238416, 2.672970, 5 / 3], abs=1e-6)


@pytest.mark.parametrize("fit", ["smooth", "hdh"])
def test_rbf_knn_fits_constant_target(fit_arrays, fit):
    model = fit_arrays(f"rbf_knn {{ fit = {fit} }}", X, np.full(len(X), 7.0)).model
    assert model.predict(X_TEST).values == pytest.approx(7)


def test_rbf_knn_default_beats_spline_and_hdh(fit_arrays):
    smooth = fit_arrays("rbf_knn", X, Y).model
    published = fit_arrays("rbf_knn { grid = 21, neighbours = 30, fit = hdh }", X, Y).model
    assert compute_rmse(smooth, X_TEST, evaluate_wave(X_TEST)) < compute_spline_rmse()
    assert compute_rmse(published, X_TEST, evaluate_wave(X_TEST)) == pytest.approx(0.366, abs=0.06)


def test_rbf_knn_refines_grid_for_high_frequency_target(fit_arrays):
    x = np.random.default_rng(1).random(400)
    trained = fit_arrays("rbf_knn", x, np.sin(130 * x))
    assert trained.facts["grid"][0] > 100
    assert compute_rmse(trained.model, X_TEST[:, :1], np.sin(130 * X_TEST[:, 0])) < 0.15


def test_rbf_knn_fits_targets_of_different_scales(fit_arrays):
    model = fit_arrays("rbf_knn", X, np.column_stack([Y, 1e6 * X[:, 0]])).model
    errors = model.predict(X_TEST).values - np.column_stack(
        [evaluate_wave(X_TEST), 1e6 * X_TEST[:, 0]]
    )
    assert (np.sqrt(np.mean(errors**2, axis=0)) < [compute_spline_rmse(), 1e4]).all()


def test_rbf_knn_uses_quadratics_with_seven_inputs(fit_arrays):
    x, x_test = np.random.default_rng(1).random((2, 150, 7))
    model = fit_arrays("rbf_knn", x, 8 * (x[:, 0] - 0.5) ** 2 + x[:, 1]).model
    assert (
        compute_rmse(model, x_test, 8 * (x_test[:, 0] - 0.5) ** 2 + x_test[:, 1]) < 0.25
    )  # linear: 0.6


def test_rbf_knn_classifies_by_highest_score(fit_arrays):
    model = fit_arrays("rbf_knn", X, np.where(evaluate_wave(X) > 0, "up", "down")).model
    assert np.mean(model.predict(X_TEST).labels == (evaluate_wave(X_TEST) > 0)) > 0.93


@pytest.mark.parametrize(
    "x",
    [
        np.round(X * 7) / 7,
        np.column_stack([X[:, 0], np.round(X[:, 1] * 5) / 5]),
        np.column_stack([X[:, 0], X[:, 0]]),
        np.column_stack([X[:, 0], X[:, 0] + 0.05 * X[:, 1]]),
    ],
    ids=["duplicates", "survey lines", "one line", "empty corners"],
)
def test_rbf_knn_denoises_degenerate_designs(fit_arrays, x):
    model = fit_arrays("rbf_knn", x, evaluate_wave(x) + Y - evaluate_wave(X)).model
    assert compute_rmse(model, x, evaluate_wave(x)) < 0.25


@pytest.mark.parametrize("row_count", [3, 4, 7])
def test_rbf_knn_stays_bounded_with_few_rows(fit_arrays, row_count):
    outputs = fit_arrays("rbf_knn", X[:row_count], Y[:row_count]).model.predict(X_TEST).values
    assert np.abs(outputs).max() < 10


def test_rbf_knn_keeps_explicit_settings(fit_arrays):
    fit = "smooth(width = 3, ridge = 0.02, degree = 1)"
    trained = fit_arrays(f"rbf_knn {{ grid = [9, 5], neighbours = 25, fit = {fit} }}", X, Y)
    assert trained.facts == {
        "grid": [9, 5],
        "neighbours": 25,
        "degree": 1,
        "width": 3,
        "ridge": 0.02,
    }
    assert trained.evaluations == 1


@pytest.mark.parametrize(
    ("limit", "value", "trainer"),
    [("MAX_TUNING_ROWS", 250, "rbf_knn"), ("MAX_TUNING_NODES", 150, "rbf_knn { grid = 40 }")],
)
def test_rbf_knn_scales_tuned_parameters_to_full_size(
    fit_arrays, monkeypatch, limit, value, trainer
):
    monkeypatch.setattr(cross_validation, limit, value)
    assert compute_rmse(fit_arrays(trainer, X, Y).model, X_TEST, evaluate_wave(X_TEST)) < 0.2


@pytest.mark.parametrize("limit", [1, 100, 500])
def test_rbf_knn_tuning_respects_budget(fit_arrays, limit):
    trained = fit_arrays("rbf_knn", X, Y, limit=limit)
    assert 1 <= trained.evaluations <= limit
    assert compute_rmse(trained.model, X_TEST, evaluate_wave(X_TEST)) < 0.5


def test_rbf_knn_resumes_bit_identically_after_every_step(fit_arrays, monkeypatch):
    monkeypatch.setattr(knn, "NEIGHBORS_PER_STEP", 2000)
    uninterrupted, resumed = (
        fit_arrays("rbf_knn", X, evaluate_wave(X), interrupted=i) for i in (False, True)
    )
    assert resumed.steps > 3
    assert resumed.packed == uninterrupted.packed


@pytest.mark.parametrize("trainer", ["rbf_knn", "rbf", "rbf { fit = hdh }"])
def test_rbf_trainers_are_independent_of_test_rows_and_threads(trainer):
    spec = f"""
    dataset rows {{ source = file("rows.csv"), target = y, split = in_order(0, 20%) }}
    trainer t = {trainer}
    """
    frame = pd.DataFrame({"a": X[:200, 0], "b": X[:200, 1], "y": Y[:200]})
    inflated = frame.mul(np.where(frame.index < 160, 1, 1000), axis=0)
    baseline = gaexp.run(spec, data={"rows": frame}, workers=1).model("t").model
    with threadpool_limits(2):
        perturbed = gaexp.run(spec, data={"rows": inflated}, workers=1).model("t").model
    assert gaexp.compute_fingerprint(baseline) == gaexp.compute_fingerprint(perturbed)


@pytest.mark.parametrize(
    ("settings", "x", "code", "details", "hint"),
    [
        ("grid = 4000", X, "limit-exceeded", "16,000,000 nodes", "rbf"),
        ("grid = 5000", X[:, 0], "limit-exceeded", "5,000 nodes", "coarser"),
        ("", RNG.random((500, 9)), "limit-exceeded", "19,683 nodes", "rbf"),
        ("grid = 9", RNG.random((500, 400)), "limit-exceeded", "10^382 nodes", "rbf"),
        ("grid = [3, 4, 5]", X, "invalid-value", "3 axes", "one for each"),
        ("neighbours = 2", X, "invalid-value", "3 to 500", "linear fit"),
        ("neighbours = 501", X, "invalid-value", "3 to 500", "linear fit"),
        ("", X[:2], "insufficient-data", "2 training rows", "rbf"),
        ("", X * [1, 0], "incompatible-task", "x1", "inputs"),
        ("oracle = true", X, "incompatible-task", "oracle", "sample"),
    ],
)
def test_rbf_knn_check_rejects_invalid_settings(
    get_array_spec_error, settings, x, code, details, hint
):
    error = get_array_spec_error(f"rbf_knn {{ {settings} }}", x, Y[: len(x)])
    assert error.code == code
    assert details in error.message
    assert hint in error.hint


ORACLE = """
dataset rows {{
  source = sample {{ variables {{ x = real(10, 20), y = real(0, 1) }}, value = x * sqrt(y) }}
  scale = {}
}}
trainer t = rbf_knn {{ grid = 4, fit = hdh, oracle = true }}
"""


@pytest.mark.parametrize("scale", ["standardize", "minmax(-1, 3)", "none"])
def test_rbf_knn_oracle_interpolates_true_values(scale):
    pipeline = gaexp.run(ORACLE.format(scale), workers=1).model("t")
    model, probes = pipeline.model, np.array([[10.0, 0.0], [20.0, 1.0]])
    node = model["low"] + model["step"] * [1, 2]
    low, high = pipeline.preprocessor.scale_inputs(probes)
    x, y = probes[0] + (node - low) / (high - low) * [10, 1]
    assert model.predict(node[None]).values.item() == pytest.approx(x * np.sqrt(y), abs=1e-5)


def test_rbf_knn_oracle_requires_linear_scaling(get_spec_errors):
    (error,) = get_spec_errors(ORACLE.format("equalize"))
    assert error.code == "incompatible-task"
    assert "scale = standardize" in error.hint


def test_surface_spec_error_is_far_below_noise(specs_directory, tmp_path):
    trials = gaexp.run(specs_directory / "surface.gax", store=tmp_path, workers=1).trials
    automatic = trials.query("arm == 'automatic'")
    assert (trials["state"] == "done").all()
    assert automatic["test.mse"].max() < 0.008
    assert automatic["train.mse"].mean() == pytest.approx(0.25, abs=0.01)  # at the noisy points


def test_dimensions_spec_hdh_error_grows_with_dimension(specs_directory, tmp_path):
    trials = gaexp.run(
        specs_directory / "dimensions.gax", set=["repeats=1"], store=tmp_path, workers=1
    ).trials
    errors = trials.pivot_table("test.rmse", "task", "arm")
    assert errors["net[fit=hdh,oracle=true]"].is_monotonic_increasing
    assert (errors["net[fit=smooth,oracle=true]"] < errors["net[fit=hdh,oracle=true]"] / 3).all()

import numpy as np
import pytest

import gaexp
from gaexp_som.counterpropagation import clusters, outstar
from gaexp_som.lattice import Lattice
from gaexp_som.model import build_map_model

ANGLES = np.random.default_rng(0).uniform(0, 2 * np.pi, 400)
INNER = np.arange(400) % 2 == 0
RINGS = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]) * np.where(INNER, 1, 3)[:, None]
RING_NAMES = np.where(INNER, "inner", "outer")


def fit_output_layer(layer, weights, bmus, y, classes=(), **settings):
    """Fit `layer` on a one-dimensional map, whose training rows equal their BMUs."""
    codebook = np.array(weights, float)[:, None]
    rows = gaexp.DataSplit(codebook[bmus], codebook[bmus], np.array(y, float))
    map_model = build_map_model(codebook, Lattice(1, len(weights)), rows, None).replace(spread=0.5)
    data = gaexp.Data(rows, rows.take(slice(0)), (), (), classes)
    return layer(map_model, *np.unique(bmus, return_inverse=True), data, **settings)


@pytest.mark.parametrize(("row_count", "expected"), [(1, 0.5), (2, 0.75), (3, 0.375)])
def test_outstar_rule_matches_worked_example(row_count, expected):
    model = fit_output_layer(
        outstar, [0], [0] * row_count, [[1], [1], [0]][:row_count], rate=0.5, epochs=1
    )
    assert model["outputs"].item() == expected


@pytest.mark.parametrize("settings", [{}, {"rate": 0.1}])
def test_outstar_predicts_mean_target_and_ignores_units_without_hits(settings):
    y = [[1, 10], [2, 20], [6, 60], [8, 80]]
    model = fit_output_layer(outstar, [0, 5, 9], [0, 0, 0, 2], y, **settings)
    prediction = model.predict(np.array([[4.0], [5.0]]))
    assert prediction.values == pytest.approx(np.array([[3, 30], [8, 80]]), rel=0.01)
    assert prediction.extras["unit"].tolist() == [1, 1]


@pytest.mark.parametrize(("threshold", "expected_label"), [(0.5, 0), (0.8, gaexp.REJECTED)])
def test_cluster_averages_match_worked_example(threshold, expected_label):
    # At x = 0 the outputs are these, divided by that of the nearest unit that has a class.
    outputs = np.array([0.9, 0.5, 0.2, 0.95])
    bmus, labels = [0] * 3 + [1] * 3 + [2] * 4, [0] * 5 + [1] * 5
    weights, y = np.sqrt(-np.log(outputs)), np.eye(2)[labels]
    model = fit_output_layer(clusters, weights, bmus, y, ("a", "b"), threshold=threshold)
    prediction = model.predict(np.zeros((1, 1)))
    assert model["members"].sum(axis=0).tolist() == [2, 1]
    assert 0.9 * prediction.extras["activity.a"] == pytest.approx(0.7)
    assert 0.9 * prediction.extras["activity.b"] == pytest.approx(0.2)
    assert prediction.labels.tolist() == [expected_label]


@pytest.mark.parametrize(
    "second_stage", ["counterpropagation", "counterpropagation { output = clusters }", "backprop"]
)
def test_output_layer_separates_concentric_rings(fit_arrays, second_stage):
    model = fit_arrays(f"som then {second_stage}", RINGS[:300], RING_NAMES[:300]).model
    assert np.mean(model.predict(RINGS[300:]).labels == ~INNER[300:]) >= 0.97


@pytest.mark.parametrize("second_stage", ["counterpropagation", "backprop"])
def test_output_layer_fits_curve(fit_arrays, second_stage):
    x = np.linspace(0, 6, 300)
    model = fit_arrays(f"som {{ size = [1, 30] }} then {second_stage}", x, 100 + np.sin(x)).model
    assert model.predict(x[:, None]).values.ravel() == pytest.approx(100 + np.sin(x), abs=0.2)


def test_som_reserves_one_evaluation_for_output_layer(fit_arrays):
    trained = fit_arrays("som then counterpropagation", RINGS, RING_NAMES, limit=20)
    assert (trained.facts["map epochs"], trained.evaluations) == (19, 20)


def test_clusters_rejects_numeric_target(get_array_spec_error):
    trainer = "som then counterpropagation { output = clusters }"
    error = get_array_spec_error(trainer, RINGS, ANGLES)
    assert error.code == "incompatible-task"
    assert "outstar" in error.hint


def test_counterpropagation_requires_map(get_array_spec_error):
    assert "som" in get_array_spec_error("counterpropagation", RINGS, RING_NAMES).hint


def test_seismic_spec_classifies_most_events(specs_directory, tmp_path):
    trials = gaexp.run(specs_directory / "seismic.gax", store=tmp_path, workers=1).trials
    assert trials.groupby("arm")["test.accuracy"].median()[["outstar", "averaged"]].min() >= 13 / 16


def test_counterpropagation_defaults_classify_quarry_blasts(reference_data_directory):
    spec = f"""
    repeats = 3
    dataset events {{
      source = file("{reference_data_directory / "eqdata2.csv"}")
      inputs = [c, sp], target = category(y), split = kfold(10)
    }}
    trainer net = som then counterpropagation
    """
    trials = gaexp.run(spec, workers=1).trials.query("arm == 'net'")
    assert trials["test.accuracy"].min() >= 0.94

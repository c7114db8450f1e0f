"""The predictions, arrays and metrics of a trained map, and the validation of `som`."""

import numpy as np
import pytest

import gaexp
from gaexp_som.lattice import Lattice
from gaexp_som.model import build_map_model, quantization_error, topographic_error

CENTERS = np.array([[0, 0], [10, 0], [0, 10]])
LABELS = np.repeat([0, 1, 2], [150, 100, 50])
BLOBS = CENTERS[LABELS] + np.random.default_rng(0).normal(size=(300, 2))


def build_and_predict(weights, lattice, values):
    x = np.array(values, float)[:, None]
    model = build_map_model(
        np.array(weights, float)[:, None], lattice, gaexp.DataSplit(x, x, x[:, :0]), None
    )
    return model, model.predict(x).extras


def test_map_metrics_match_worked_example():
    model, extras = build_and_predict([0, 1, 0.4], Lattice(1, 3), [0.1, 0.9])
    assert quantization_error(extras["distance"]) == pytest.approx(0.1)
    assert topographic_error(extras["_torn"]) == 0.5
    assert model["u_matrix"].ravel() == pytest.approx([1, 0.8, 0.6])
    assert model["hits"].tolist() == [[1, 1, 0]]


@pytest.mark.parametrize(("adjacent", "error"), [(8, 0), (4, 1)])
def test_diagonals_setting_determines_adjacency(fit_arrays, adjacent, error):
    _, extras = build_and_predict([0, 10, 20, 1], Lattice(2, 2, adjacent), [0.4])
    assert topographic_error(extras["_torn"]) == error
    trained = fit_arrays(f"som {{ diagonals = {str(adjacent == 8).lower()} }}", BLOBS)
    assert trained.facts["adjacent units"] == trained.model["adjacent"] == adjacent


def test_topographic_error_is_omitted_for_single_unit(build_array_spec):
    spec, data = build_array_spec("som { size = [1, 1], batch = true }", BLOBS)
    (trial,) = gaexp.run(spec, data=data).to_json()["trials"]
    mean_distance = np.linalg.norm(BLOBS - BLOBS.mean(axis=0), axis=1).mean()
    assert trial["metrics"] == {"train.quantization_error": pytest.approx(mean_distance)}


@pytest.mark.parametrize("lattice", ["rectangular", "hexagonal"])
def test_clusters_separate_blobs_and_are_numbered_by_size(fit_arrays, lattice):
    model = fit_arrays(f"som {{ lattice = {lattice}, clusters = 3 }}", BLOBS).model
    assert (model.predict(BLOBS).extras["cluster"] == LABELS).all()


def test_component_planes_are_in_unscaled_units(fit_arrays):
    x = BLOBS * [1000, 0.01]
    model = fit_arrays("som", x, dataset="scale = equalize").model
    planes, hits = model["planes"], model["hits"]
    assert (hits == 0).any()
    assert ((planes >= x.min(axis=0)) & (planes <= x.max(axis=0))).all()
    assert np.tensordot(hits, planes) / len(x) == pytest.approx(x.mean(axis=0))


@pytest.mark.parametrize("settings", ["", "batch = true", "init = pca, clusters = 2"])
def test_som_has_zero_error_on_identical_rows(fit_arrays, settings):
    x = np.full((5, 2), 7.0)
    extras = fit_arrays(f"som {{ {settings} }}", x).model.predict(x).extras
    assert extras["distance"].tolist() == extras["cluster"].tolist() == [0] * 5


def test_kohonen_map_rejects_wrong_input_count(fit_arrays):
    with pytest.raises(ValueError, match="3 inputs"):
        fit_arrays("som", BLOBS).model.predict(np.zeros((1, 3)))


@pytest.mark.parametrize(
    ("settings", "code", "named_value", "location"),
    [
        ("size = [100_000, 100_000]", "limit-exceeded", "10,000,000", "[100_000, 100_000]"),
        ("size = [2, 2], clusters = 5", "invalid-value", "4 units", "5"),
        ("size = [30, 30], clusters = 400", "invalid-value", "300 rows", "400"),
        ("size = [0, 3]", "invalid-value", "size", "0"),
    ],
)
def test_som_rejects_invalid_size_at_its_setting(
    get_array_spec_error, settings, code, named_value, location
):
    error = get_array_spec_error(f"som {{ {settings} }}", BLOBS)
    assert error.code == code
    assert named_value in error.message
    assert location in error.span.text


def test_som_on_supervised_task_suggests_second_stage(get_array_spec_error):
    assert "then counterpropagation" in get_array_spec_error("som", BLOBS, LABELS).hint


def test_students_spec_maps_table_without_target(specs_directory, tmp_path):
    trials = gaexp.run(
        specs_directory / "students.gax", set=["repeats=1"], store=tmp_path, workers=1
    ).trials
    # A single unit would be 1.9 from the four standardized grades of the average student.
    assert (trials["train.quantization_error"] < 1).all()
    assert (trials["train.topographic_error"] < 0.15).all()

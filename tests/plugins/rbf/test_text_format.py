import numpy as np
import pytest

import gaexp
from gaexp_rbf import read_network
from gaexp_rbf.text_format import rbf_text

RNG = np.random.default_rng(0)
X = RNG.random((80, 2)) * [1000, 0.1] + [5000, -3]
Y = np.column_stack([np.sin(X[:, 0] / 200), 100 * X[:, 1]])
GRID_ROWS = np.array([[a, b] for a in (5000, 5300, 5600) for b in (-3, -2.95, -2.9)])
NETWORK_TEXT = "1.5\n0 0\n2\n3\n1 5\n1\n-1\n"


@pytest.fixture
def export_network(build_array_spec, write_file):
    def export(trainer, x, y, dataset="scale = standardize"):
        spec, data = build_array_spec(trainer, x, y, dataset)
        pipeline = gaexp.run(spec, data=data, workers=1).model("t")
        return pipeline, write_file("net.txt", rbf_text(pipeline))

    return export


@pytest.mark.parametrize("scale", ["standardize", "minmax(-1, 3)", "none"])
@pytest.mark.parametrize(
    ("trainer", "x", "y"),
    [
        ("rbf_knn", X, Y),
        ("rbf_knn { grid = [4, 7], fit = hdh }", X, Y[:, 0]),
        ("rbf", X, Y),
        ("rbf", X * [1, 0], Y[:, 0]),
        ("rbf { fit = hdh }", X, Y[:, 0]),
        ("rbf { fit = hdh }", GRID_ROWS, Y[:9, 0]),
        ("rbf { fit = hdh }", GRID_ROWS[::3, :1], Y[:3, 0]),
    ],
)
def test_rbf_text_round_trip_preserves_predictions(export_network, trainer, x, y, scale):
    pipeline, path = export_network(trainer, x, y, f"scale = {scale}")
    raw = (x + x[::-1] * 2) / 3 + 0.01
    expected = pipeline.model.predict(pipeline.preprocessor.scale_inputs(raw)).values
    assert read_network(path).predict(raw).values == pytest.approx(expected, abs=1e-6)


def test_rbf_text_writes_unscaled_centers_and_widths_in_grid_steps(export_network):
    _, path = export_network(
        "rbf_knn { grid = 3, neighbours = 2, fit = hdh }", [10, 20, 30], [0, 1, 4]
    )
    expected = [5 / 3, 10, 0.726027, -1.547501, 20, 0.726027, -0.802720, 30, 0.726027, 2.454525]
    assert np.loadtxt(path) == pytest.approx(expected, abs=1e-6)


def test_read_network_uses_euclidean_widths_for_scattered_centers(write_file):
    outputs = (
        read_network(write_file("net.txt", NETWORK_TEXT)).predict(np.array([[1.0, 4.0]])).values
    )
    assert outputs.item() == pytest.approx(1.5 + 3 * np.exp(-17 / 4) - np.exp(-1))


@pytest.mark.parametrize(("euclidean", "expected"), [(False, np.exp(-1 / 25)), (True, np.exp(-4))])
def test_read_network_euclidean_flag_overrides_grid_steps(write_file, euclidean, expected):
    network = read_network(write_file("net.txt", "0\n0\n1\n1\n10\n1\n0\n"), euclidean=euclidean)
    assert network.predict(np.array([[2.0]])).values.item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "0 lines of numbers"),
        (NETWORK_TEXT + "7\n", "8 lines of numbers"),
        (NETWORK_TEXT.replace("1 5", "\n1"), "line 6: a center needs 2 numbers, not 1"),
        (NETWORK_TEXT.replace("1.5", "1,5"), 'line 1: "1,5" is not a valid bias'),
        (NETWORK_TEXT.replace("\n2\n", "\n0\n"), "line 3: a width must be positive"),
        (NETWORK_TEXT.replace("-1", "nan"), "line 7: a weight must be finite"),
    ],
)
def test_read_network_reports_invalid_file_with_line_number(write_file, text, message):
    with pytest.raises(gaexp.Refusal, match=message) as raised:
        read_network(write_file("net.txt", text))
    assert raised.value.code == "invalid-file-format"


@pytest.mark.parametrize(
    ("trainer", "dataset", "message"),
    [
        ("linear", "scale = none", "RBF network"),
        ("rbf", "scale = squash", "linearly scaled"),
        ("rbf", "reduce = pca", "linearly scaled"),
    ],
)
def test_rbf_text_rejects_unsupported_models(export_network, trainer, dataset, message):
    with pytest.raises(gaexp.Refusal, match=message) as raised:
        export_network(trainer, X, Y, dataset)
    assert raised.value.code == "unsupported-export"


def test_rbf_file_predicts_like_exported_network(export_network):
    trained, path = export_network("rbf_knn", X, Y)
    loaded, _ = export_network(f'rbf_file("{path}")', X, Y, "scale = equalize")
    expected = trained.model.predict(trained.preprocessor.scale_inputs(X)).values
    assert loaded.model.predict(loaded.preprocessor.scale_inputs(X), X).values == pytest.approx(
        expected
    )


def test_rbf_file_rejects_mismatched_dataset(get_array_spec_error, write_file):
    error = get_array_spec_error(f'rbf_file("{write_file("net.txt", NETWORK_TEXT)}")', X, Y)
    assert error.code == "incompatible-task"
    assert "1 output" in error.message
    assert error.message.endswith("2 inputs and 2 outputs")

"""Exported models match `predict`: in onnx's reference evaluator, and in onnxruntime if present."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx.reference import ReferenceEvaluator

import gaexp
import gaexp_mlp
from gaexp_onnx.converters import ACTIVATION_CONVERTERS, MODEL_CONVERTERS

try:
    import onnxruntime
except ImportError:  # it has no wheel for Python 3.15
    onnxruntime = None

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # inputs outside the training range


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=200), rng.exponential(100, 200).round()
    kind = rng.choice(["p", "q"], 200)
    y = 20 + a + np.log1p(b) + (kind == "p") + rng.normal(0, 0.1, 200)
    grade = np.array(["low", "mid", "top"])[np.digitize(y, [24, 25])]
    return pd.DataFrame({"a": a, "b": b, "kind": kind, "y": y, "z": 50 * y - b, "grade": grade})


@pytest.fixture
def export_model(frame, tmp_path):
    def export(settings, trainer, frame=frame, **options):
        spec = f'dataset d {{ source = file("d.csv"), {settings} }}\ntrainer t = {trainer}\n'
        results = gaexp.run(spec, data={"d": frame}, workers=1, **options)
        model = gaexp.export(results, tmp_path / "m.onnx", "t")
        onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
        return model, onnx.load(tmp_path / "m.onnx")

    return export


def get_metadata(proto, key):
    return {entry.key: entry.value for entry in proto.metadata_props}[key]


def assert_outputs_close(proto, columns, expected, dtype=np.float32, **tolerances):
    """Run `proto` in each runtime, on the `columns` that its metadata names."""
    feed = {"inputs": columns[json.loads(get_metadata(proto, "inputs"))].to_numpy(dtype)}
    runtimes = [ReferenceEvaluator(proto)]
    if onnxruntime:
        runtimes.append(onnxruntime.InferenceSession(proto.SerializeToString()))
    for runtime in runtimes:
        (actual,) = runtime.run(None, feed)
        assert actual.dtype == dtype
        np.testing.assert_allclose(actual, expected, **tolerances)


def assert_matches_predict(model, proto, frame, prefix="predicted", atol=0):
    unseen = frame.assign(a=1.5 * frame.a, b=frame.b.mask(frame.index == 7) + 0.5)
    encoded = pd.get_dummies(unseen, columns=["kind"], prefix_sep="=")
    expected = model.predict(unseen).filter(like=prefix)
    assert_outputs_close(proto, encoded, expected, rtol=1e-5, atol=atol)


@pytest.mark.parametrize(
    "scale",
    ["standardize", "minmax(-1, 2)", "squash", "equalize", "none", "squash, reduce = pca(2)"],
)
def test_onnx_matches_predict_for_each_scaler(export_model, frame, scale):
    settings = f"inputs = [a, b, kind], target = [y, z], scale = {scale}"
    assert_matches_predict(*export_model(settings, "backprop { epochs = 20 }"), frame)


@pytest.mark.parametrize("activation", sorted(ACTIVATION_CONVERTERS.keys() - {"softmax"}))
def test_onnx_matches_predict_for_each_activation(export_model, frame, activation):
    network = f"network {{ hidden = [5, 3], activation = {activation}, output = sigmoid }}"
    trainer = f"ga {{ generations = 2, {network} }}"
    assert_matches_predict(*export_model("inputs = [a, b, kind], target = y", trainer), frame)


def test_activation_converters_cover_every_builtin_activation(registry):
    assert sorted(ACTIVATION_CONVERTERS) == registry.list_names("activation")


def test_model_converters_are_keyed_by_registered_model_names(registry):
    assert MODEL_CONVERTERS.keys() <= set(registry.list_names("model"))


@pytest.mark.parametrize(
    "trainer",
    [
        "linear",
        "constant",
        "rbf",
        "rbf_knn { grid = [4, 5] }",
        "som then counterpropagation",
        "som then backprop { epochs = 20 }",
    ],
)
def test_onnx_matches_predict_for_other_models(export_model, frame, trainer):
    assert_matches_predict(*export_model("inputs = [a, b], target = [y, z]", trainer), frame)


def test_onnx_takes_all_inputs_after_feature_selection(export_model, frame):
    trainer = "evolve(linear, inputs = true, by = ga { population = 8, generations = 3 })"
    model, proto = export_model("inputs = [kind, a, b], target = y", trainer)
    assert model.model.name == "on_inputs"
    assert_matches_predict(model, proto, frame)


@pytest.mark.parametrize("trainer", ["linear", "backprop { epochs = 20 }"])
def test_onnx_outputs_class_scores(export_model, frame, trainer):
    model, proto = export_model("inputs = [a, b, kind], target = grade", trainer)
    assert_matches_predict(model, proto, frame, "score", atol=1e-6)
    assert get_metadata(proto, "outputs") == '["low", "mid", "top"]'


@pytest.mark.parametrize("trainer", ["persistence", "backprop"])
def test_onnx_takes_precomputed_lags(export_model, specs_directory, trainer):
    river = pd.read_csv(specs_directory / "data/fulda_climate.csv", comment="#")
    settings = "time = date, inputs = [lag(Q, 0..1), Prec], target = ahead(Q, 1)"
    model, proto = export_model(settings, trainer, river)
    lagged = river.assign(**{"Q-1": river.Q.shift()})[1:]
    expected = model.predict(river)[["predicted"]][1:]
    assert_outputs_close(proto, lagged, expected, rtol=1e-5)


def test_onnx_uses_float64_for_inputs_that_need_it(export_model, frame):
    shifted = frame.assign(a=frame.a + 5e6)
    model, proto = export_model("inputs = [a, b], target = y", "linear", shifted)
    assert_outputs_close(proto, shifted, model.predict(shifted)[["predicted"]], np.float64)


@gaexp.component("activation")
def custom():
    return gaexp_mlp.activations.tanh()


@gaexp.component("model")
def cubed(x):
    return x**3


@gaexp.component("scale")
def cube():
    return gaexp.Model.of(cubed)


@pytest.mark.parametrize(
    ("settings", "trainer", "name"),
    [
        ("target = y, scale = cube", "linear", "cubed"),
        ("target = y", "backprop { epochs = 1, network { activation = custom } }", "custom"),
        ("split = none", "som", "kohonen_map"),
    ],
)
def test_onnx_rejects_component_without_converter(export_model, tmp_path, settings, trainer, name):
    with pytest.raises(gaexp.SpecError, match=f'"{name}"') as raised:
        export_model(f"inputs = [a, b], {settings}", trainer, plugins=[custom, cubed, cube])
    assert [error.code for error in raised.value.diagnostics] == ["unsupported-export"]
    assert not list(tmp_path.iterdir())


def test_onnx_reports_missing_onnx_package():
    code = """import sys
sys.modules["onnx"] = None
import gaexp, gaexp_onnx
try:
    gaexp_onnx.exporter.onnx(None)
except gaexp.Refusal as error:
    print(error.code)"""
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True) == "missing-dependency\n"
    )

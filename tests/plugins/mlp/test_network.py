"""The component `mlp`, as a spec uses it."""

import numpy as np
import pandas as pd
import pytest

import gaexp

ALGEBRAIC = '''
import numpy as np

import gaexp
from gaexp_mlp import ONE, elementwise, formula


@formula
def value(z):
    return z / np.sqrt(ONE + z * z)


@formula
def slope(y):
    return (ONE - y * y) * np.sqrt(ONE - y * y)


@gaexp.component("activation")
def algebraic():
    """z / sqrt(1 + z^2)."""
    return elementwise(value, slope, low=-1, high=1)
'''


@pytest.fixture(scope="module")
def data():
    x = np.random.default_rng(0).uniform(-1, 1, 200)
    return {
        "d": pd.DataFrame({"x": x, "y": 100 * x * x, "side": np.where(abs(x) > 0.5, "out", "in")})
    }


def build_spec(network, target="y", trainer="backprop"):
    return f"""dataset d {{ source = file("d.csv"), inputs = [x], target = {target} }}
    network {{ {network} }}
    trainer t = {trainer}"""


@pytest.mark.parametrize(
    ("network", "code", "named_value"),
    [
        ("activation = softmax", "incompatible-component", "softmax"),
        ("output = softmax", "incompatible-task", "softmax"),
        ("loss = cross_entropy", "conflicting-settings", "cross_entropy"),
        ("hidden = [100_000, 100_000]", "limit-exceeded", "50,000,000"),
    ],
)
def test_mlp_rejects_invalid_settings(network, code, named_value, data, get_spec_errors):
    (error,) = get_spec_errors(build_spec(network), data=data)
    assert error.code == code
    assert named_value in error.message
    assert error.span.line == 2


def test_mlp_with_step_activation_is_trained_by_ga(data):
    text = build_spec("hidden = [4], activation = step", "side", "ga { generations = 40 }")
    assert gaexp.run(text, data=data, workers=1).trials["train.accuracy"][0] > 0.95


@pytest.mark.parametrize(
    "network",
    [
        "",
        "loss = squared",
        "output = sigmoid, loss = cross_entropy",
        "output = tanh",
        "output = linear",
    ],
)
def test_mlp_classifies_with_each_output_activation(network, data):
    trial = gaexp.run(build_spec(network, "side"), data=data, workers=1).trials.iloc[0]
    assert trial["test.accuracy"] > 0.9
    assert trial["test.mse"] < 0.05  # scores are from 0 to 1, for any activation's range


def test_plugin_activation_trains_and_predicts(data, write_file):
    plugins = [write_file("algebraic.py", ALGEBRAIC)]
    results = gaexp.run(build_spec("activation = algebraic"), data=data, plugins=plugins, workers=1)
    predicted = results.model("t").predict(pd.DataFrame({"x": [0.5]}))["predicted"]
    assert predicted.item() == pytest.approx(25, abs=2)


def test_mlp_notes_large_unscaled_inputs(data):
    def get_notes(scale):
        text = build_spec("", f"y, scale = {scale}")
        large = {"d": data["d"].assign(x=data["d"]["x"] + 500)}
        return gaexp.check(text, data=large).task_groups[0].arms[0].notes

    assert "500" in get_notes("none")[0]
    assert not get_notes("standardize")

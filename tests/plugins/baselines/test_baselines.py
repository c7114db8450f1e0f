import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import gaexp

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(90, 2)), columns=["a", "b"]).assign(t=range(90))
FRAME["kind"] = pd.cut(FRAME["a"] + RNG.normal(size=90), [-9, -1, 0, 9], labels=list("xyz")).astype(
    str
)


def run_dataset(settings, trainer="constant"):
    return gaexp.run(
        f'dataset d {{ source = file("d"), {settings} }}\ntrainer mine = {trainer}',
        data={"d": FRAME},
    )


@pytest.mark.parametrize(
    ("settings", "arms"),
    [
        ("inputs = [a], target = b", ["mine", "linear"]),
        ("time = t, inputs = [a], target = ahead(b, 1)", ["mine", "linear"]),
        ("time = t, inputs = [lag(b, 2)], target = b", ["mine", "persistence", "linear"]),
    ],
)
def test_applicable_baselines_are_added_once(settings, arms):
    assert run_dataset(settings).trials["arm"].tolist() == arms


def test_persistence_copies_latest_value():
    trials = run_dataset(
        "time = t, inputs = [lag(t, [3, 1])], target = ahead(t, 1..2)", "persistence"
    ).trials
    assert trials.loc[0, ["test.mae.t+1", "test.mae.t+2"]].tolist() == [2, 3]


def test_linear_matches_scikit_learn_lda():
    trials = run_dataset("inputs = [a, b, a * 2], target = kind, split = none").trials
    expected = (
        LinearDiscriminantAnalysis()
        .fit(FRAME[["a", "b"]], FRAME["kind"])
        .score(FRAME[["a", "b"]], FRAME["kind"])
    )
    majority_fraction = FRAME["kind"].value_counts(normalize=True).max()
    assert trials["train.accuracy"].tolist() == pytest.approx([majority_fraction, expected])


def test_linear_discriminant_separates_explosions_from_earthquakes(specs_directory):
    source = f'source = file("{(specs_directory / "data/eqexp_magnitudes.csv").as_posix()}")'
    dataset = (
        f'dataset d {{ {source}, where = type != "unknown", target = type, split = leave_one_out }}'
    )
    assert gaexp.run(f"{dataset}\ntrainer fit = linear").trials["test.accuracy"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("inputs", "target", "expected_input"),
    [
        ("a, lag(b, [2, 0, 1])", "peak_ahead(B, 3)", "b"),
        ("rolling_mean(b, 5), lag(b, 1)", "ahead(rolling_mean(b, 3), 3)", "b-1"),
        ("a, rolling_mean(b, 3)", "ahead(rolling_mean(b, 3), 3)", "rolling_mean(b, 3)"),
        ("b, rolling_sum(b, 3)", "ahead(rolling_sum(b, 3), 3)", "rolling_sum(b, 3)"),
        ("b, lag(exp(b), 0..1)", "exp(peak_ahead(b, 2))", "(exp(b))"),
        ("exp(lag(b, [2, 0, 1]))", "exp(ahead(b, 1))", "exp(lag(b, [2, 0, 1]))[1]"),
        ("log(lag(b, 0..1) + 9)", "ahead(log(b + 9), 1)", "log(lag(b, [0, 1]) + 9)[0]"),
        ("max(-lag(b, 0..1), 0)", "max(-ahead(b, 1), 0)", "max(-lag(b, [0, 1]), 0)[0]"),
        ("lag(b, 0..1) * 2", "ahead(b, 1) * 3", None),
        ("a, a + b", "ahead(a + b, 1)", "a + b"),
        ("b", "ahead(rolling_sum(b, 3), 3)", None),
        ("b", "exp(ahead(b, 1))", None),
        ("b - lag(b, 1)", "b - ahead(b, 1)", None),
        ("lag([a, b], 1)", "ahead([a, b], 1)", None),
        ("category(round(b))", "ahead(round(b), 1)", None),
    ],
)
def test_persistence_selects_input_with_same_quantity(inputs, target, expected_input):
    results = run_dataset(f"time = t, inputs = [{inputs}], target = {target}")
    assert ("persistence" in results.trials["arm"].tolist()) == bool(expected_input)
    if expected_input:
        pipeline = results.model("persistence")
        (index,) = pipeline.model["positions"]
        assert pipeline.preprocessor.inputs[index].name == expected_input


def test_linear_blockwise_solution_matches_lstsq_with_collinear_inputs():
    x = RNG.normal(size=(5000, 3))
    x, y = np.column_stack([x, x[:, 0] - x[:, 1]]), x @ [1, 2, 3] + RNG.normal(size=5000) + 7
    spec = 'dataset d { source = file("d"), target = y, split = none, scale = none }\n'
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
    model = gaexp.run(f"{spec}trainer t = linear", data={"d": frame}).model("t").model
    *coefficients, intercept = np.linalg.lstsq(np.column_stack([x, np.ones(5000)]), y)[0]
    assert model["coefficients"].ravel() == pytest.approx(coefficients)
    assert model["intercepts"] == pytest.approx([intercept])


@pytest.mark.parametrize("target", ["b", "kind"])
@pytest.mark.parametrize("scale", ["standardize", "minmax", "equalize", "none"])
@pytest.mark.parametrize("formula", ["(a + 0.3) - a", "(a + 0.3) - a - 0.3"])
def test_input_that_is_constant_up_to_rounding_has_no_effect(formula, scale, target):
    settings = f"target = {target}, scale = {scale}"
    expected, actual = (
        run_dataset(f"inputs = [{inputs}], {settings}", "linear").trials["test.mse"].tolist()
        for inputs in ("a", f"a, {formula}")
    )
    assert actual == pytest.approx(expected)

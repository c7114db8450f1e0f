"""The trainer: convergence, early stopping, budgets, divergence and resuming."""

import subprocess
import sys

import numpy as np
import pytest

import gaexp
from gaexp import ChainRunner, Data, DataSplit, Feature, RandomStreams
from gaexp.serialization.codec import deserialize, serialize
from gaexp_backprop import early_stopping
from gaexp_backprop.training_loop import BackpropState

MINIBATCH_RULES = "momentum, darken_moody, schmidhuber, adam"
PROBING = "salomon, silva_almeida, lbfgs, levenberg_marquardt"
RULES = f"{MINIBATCH_RULES}, eaton_olivier, supersab, delta_bar_delta, rprop, quickprop, {PROBING}"
SIGMOIDS = "network { hidden = [6], activation = sigmoid, output = sigmoid }"


def test_rule_list_covers_every_builtin_optimizer(registry):
    builtin_names = [
        c.name
        for c in registry.list_components("rule")
        if c.target.__module__.startswith("gaexp_backprop")
    ]
    assert sorted(builtin_names) == sorted(RULES.split(", "))


@pytest.mark.parametrize(("target", "metric"), [("y", "train.r2"), ("kind", "train.accuracy")])
@pytest.mark.parametrize(
    "trainer", [f"rule = sweep({RULES})", f"rule = sweep({MINIBATCH_RULES}), batch = sweep(1, 16)"]
)
def test_optimizer_defaults_fit_50_rows(trainer, target, metric, run_trainer):
    trials, _ = run_trainer(f"backprop {{ {trainer} }}", rows=50, target=target, split="none")
    assert (trials[metric] > 0.85).all(), trials[["arm", metric]]


@pytest.mark.parametrize(
    "trainer",
    [
        f"rule = sweep({RULES}), stop_at = 1500",
        f"rule = sweep({MINIBATCH_RULES}), batch = 1, epochs = 3",
    ],
)
def test_optimizer_defaults_fit_50_000_rows(trainer, run_trainer):
    trials, _ = run_trainer(f"backprop {{ {trainer} }}", rows=50_000, split="none")
    assert (trials["train.r2"] > 0.84).all(), trials[["arm", "train.r2"]]  # linear: 0.25


@pytest.mark.parametrize(
    "network",
    [SIGMOIDS, "network { hidden = [12, 6], activation = relu }", "network { hidden = [] }"],
)
def test_optimizer_defaults_suit_other_architectures(network, run_trainer):
    trials, history = run_trainer(
        f"backprop {{ rule = sweep({RULES}) }}", top_level=network, split="none"
    )
    errors = history.groupby("arm")["train"]
    assert (trials["state"] == "done").all()
    assert (errors.last() < 0.9 * errors.first()).all()


def test_backprop_fits_targets_of_different_scales(run_trainer):
    trials, _ = run_trainer(
        "backprop { rule = sweep(rprop, levenberg_marquardt) }",
        target="[y, abs(y) / 1e6]",
        rows=300,
    )
    assert (trials["train.r2"] > 0.9).all()


@pytest.mark.parametrize("rule", ["rprop", "adam(0.1), batch = 7", "momentum, batch = 1", "lbfgs"])
def test_backprop_restores_weights_of_best_validation_epoch(rule, run_trainer):
    trials, history = run_trainer(
        f"backprop {{ rule = {rule}, epochs = 60, patience = 2 }}", rows=30
    )
    trial, errors = trials.iloc[0], history["validation"].dropna()
    best = errors.argmin()
    assert trial["facts"] == {"epochs": best + 2, "best_epoch": best, "stopped_by": "patience"}
    assert trial["validation.mse"] == pytest.approx(errors[best], rel=1e-5)


@pytest.mark.parametrize("rule", ["rprop", "lbfgs", "levenberg_marquardt"])
def test_stop_at_is_in_data_units(rule, run_trainer):
    trials, history = run_trainer(f"backprop {{ rule = {rule}, stop_at = 500 }}", split="none")
    previous, last = history["train"].dropna().iloc[-2:]
    assert last <= 500 < previous
    assert trials["train.mse"].item() == pytest.approx(last, rel=1e-4)
    assert trials["facts"].item()["stopped_by"] == "stop_at"


def run_monitor(training, validation, **criteria):
    monitors, weights = (
        early_stopping.StoppingCriteria(100, **criteria).create_monitor(10),
        np.zeros(1, np.float32),
    )
    for training_loss, validation_loss in zip(training, validation, strict=True):
        early_stopping.update_training_loss(monitors, float(training_loss))
        early_stopping.update_validation_loss(monitors, float(validation_loss), weights, weights)
        if monitors[0]["status"] != early_stopping.RUNNING:
            break
    return early_stopping.STOP_REASONS[monitors[0]["status"]], monitors[0]["epoch"]


def test_overfit_and_progress_are_checked_every_fifth_epoch():
    decreasing = 1 / np.arange(1, 21)
    validation = [5, 5, 5, 1, 2] + [9, 9, 9, 9, 2.09] + [2.11] * 10
    assert run_monitor(decreasing, validation, overfit=0.05) == ("overfit", 15)
    training = [5, 4, 3, 2, 1] + [1.006, 1, 1, 1, 1] + [1.004, 1, 1, 1, 1] + [1] * 5
    assert run_monitor(training, decreasing, progress=0.001) == ("progress", 15)


@pytest.mark.parametrize(
    "rule", ["momentum", "momentum(0.001), batch = 1", "rprop", "lbfgs", "levenberg_marquardt"]
)
def test_weight_decay_gives_ridge_regression(rule, run_trainer, build_frame):
    table = build_frame(200)
    x, y = (
        (v - v.mean(axis=0)) / v.std(axis=0) for v in (table.iloc[:, :4].values, table["y"].values)
    )
    weights = np.linalg.solve(x.T @ x / 200 + 0.5 * np.eye(4), x.T @ y / 200)
    trainer = f"backprop {{ rule = {rule}, weight_decay = 0.5, network {{ hidden = [] }} }}"
    trials, _ = run_trainer(trainer, rows=table, split="none")
    expected = 1 - np.mean((x @ weights - y) ** 2)
    assert trials["train.r2"].item() == pytest.approx(
        expected, abs=0.03 if "batch" in rule else 1e-3
    )


def test_backprop_returns_best_restart(run_trainer):
    trials, history = run_trainer("backprop { starts = 4, epochs = 12 }")
    history = history.dropna(subset="start")
    initial_losses = history.groupby("start")["train"].first()
    assert (initial_losses.nunique(), trials["evaluations"].item()) == (4, 48)
    assert trials["validation.mse"].item() <= history["validation"].min() * (1 + 1e-5)
    assert history["best"].tolist() == history["train"].cummin().tolist()


@pytest.mark.parametrize("budget", [1, 2, 3, 7, 61])
def test_backprop_uses_exactly_its_budget(budget, run_trainer):
    trainer = (
        f"backprop {{ rule = sweep({RULES}), starts = sweep(1, 3), epochs = sweep(none, 1000) }}"
    )
    trials, history = run_trainer(trainer, top_level=f"evaluations = {budget}")
    assert (trials["state"] == "done").all()
    assert (trials["evaluations"] == budget).all()
    assert history["evaluations"].max() <= budget


@pytest.mark.parametrize("split", ["none", "in_order(20%, 20%)"])
def test_divergence_reports_epoch_and_fails_only_its_trial(split, run_trainer):
    trainer = """backprop {
      rule = sweep(momentum(1e6), momentum), batch = sweep(full, 1, 8), patience = sweep(none, 1)
    }"""
    trials, _ = run_trainer(trainer, split=split)
    is_unstable = trials["arm"].str.contains("1e|1000000")
    assert is_unstable.sum() == 6
    assert (trials["state"] == np.where(is_unstable, "diverged", "done")).all()
    assert trials["error"][is_unstable].str.contains(r"in epoch \d\. Try a smaller rate").all()


def test_large_initial_loss_is_not_divergence(build_frame, build_spec):
    text = build_spec("backprop { network { hidden = [] } }", split="none, scale = none")
    trials = gaexp.run(
        text, data={"d": build_frame(50).assign(a=lambda t: t["a"] * 1e6)}, workers=1
    ).trials
    assert trials["state"][0] == "done"


@pytest.mark.parametrize(
    "overrides", [{"b": 7.0}, {"y": 3.0}, {"a": 1, "b": 1, "near_a": 1, "skewed": 1}]
)
def test_backprop_is_finite_with_constant_columns_and_one_validation_row(
    overrides, run_trainer, build_frame
):
    trainer = f"backprop {{ rule = sweep({RULES}), epochs = 100 }}"
    trials, _ = run_trainer(
        trainer, rows=build_frame(30).assign(**overrides), split="in_order(1, 5)"
    )
    assert np.isfinite(trials[["train.mse", "validation.mse", "test.mse"]]).all(axis=None)


def test_validation_outlier_does_not_stop_training(run_trainer, build_frame):
    table = build_frame(100)
    table.loc[70, "y"] = 1e25
    trials, _ = run_trainer("backprop", rows=table)
    assert trials["train.r2"].item() > 0.9


@pytest.mark.parametrize("trainer", ["ga { generations = 5 }", "backprop { epochs = 9 }"])
def test_backprop_starts_from_weights_of_previous_stage(trainer, run_trainer):
    first_stage, _ = run_trainer(trainer)
    _, history = run_trainer(f"{trainer} then backprop {{ rule = lbfgs, epochs = 1 }}")
    last = history.query("arm == 't'")["train"].iloc[-1]
    assert last == pytest.approx(first_stage["train.mse"].item(), rel=1e-5)


def test_backprop_trains_on_som_features(run_trainer):
    trials, _ = run_trainer("som { size = [4, 4] } then backprop { starts = 2 }", rows=300)
    assert trials["train.r2"].item() > 0.3


def build_small_data():
    x = np.random.default_rng(0).normal(size=(40, 3))
    rows = DataSplit(x, x, np.sin(x[:, :1]))
    return Data(rows.take(slice(30)), rows.take(slice(30, None)), (), (Feature("y"),))


@pytest.mark.parametrize(
    "rule",
    [*RULES.split(", "), "rprop([0.01, 0.1])", "adam, batch = 1", "darken_moody, batch = 7"],
)
def test_backprop_resumed_after_every_step_is_bit_identical(
    rule, build_spec, build_frame, registry, monkeypatch
):
    for module in ("compiled_loop", "training_loop"):
        monkeypatch.setattr(f"gaexp_backprop.{module}.WORK_PER_STEP", 4000)  # a few epochs at most
    text = build_spec(
        f"backprop {{ rule = {rule}, epochs = 14, starts = 2, weight_decay = 0.001 }}"
    )
    chain = gaexp.check(text, data={"d": build_frame(30)}).task_groups[0].arms[0].chain
    injected = {"data": build_small_data(), "objective": None}

    def create_runner():
        return ChainRunner(
            chain, lambda streams, budget: injected, RandomStreams((0,)), max_evaluations=45
        )

    runner = create_runner()
    uninterrupted, resumed, steps = runner.start(), runner.start(), 0
    while runner.step(uninterrupted) < 1:
        pass
    while create_runner().step(resumed) < 1:
        resumed, steps = deserialize(serialize(resumed), registry), steps + 1
    assert steps >= 8
    assert serialize(resumed) == serialize(uninterrupted)


def test_plugin_import_does_not_import_numba():
    code = """import sys, gaexp_backprop
assert "numba" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_checkpoint_deserializes_in_new_process(tmp_path):
    (tmp_path / "checkpoint").write_bytes(serialize(BackpropState(epoch_count=3)))
    code = """import pathlib, gaexp
from gaexp.serialization.codec import deserialize
blob = pathlib.Path("checkpoint").read_bytes()
state = deserialize(blob, gaexp.load_registry(), allow_import=True)
assert state.epoch_count == 3"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)

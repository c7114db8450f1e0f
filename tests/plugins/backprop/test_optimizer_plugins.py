"""Third-party optimizers: the supported interfaces, and the validation of invalid ones."""

import subprocess
import sys
from collections import namedtuple

import numpy as np
import pytest

import gaexp
from gaexp_backprop import LocalRule, ProbingRule, update_kernel


@gaexp.component("rule", probes=True)
def endless():
    """Evaluate the loss in an infinite loop."""

    def step(surface, current, memory):
        while True:
            try:
                surface.at(current.weights)
            except Exception:
                continue

    return ProbingRule(step)


@update_kernel
def update_by_sign(weights, gradient, error, step, memory, settings):
    for i in range(len(weights)):
        weights[i] -= settings[0] * np.sign(gradient[i])


@gaexp.component("rule")
def manhattan(*, step: float = 0.01):
    """Sign descent with a fixed step size."""
    return LocalRule(update_by_sign, [step])


def test_plugin_optimizers_train_within_budget(run_trainer):
    trainer = "backprop { rule = sweep(endless, manhattan) }"
    trials, _ = run_trainer(trainer, top_level="evaluations = 300", plugins=[endless, manhattan])
    endless_trial, manhattan_trial = trials.to_dict("records")
    assert (endless_trial["state"], endless_trial["evaluations"]) == ("done", 300)
    assert manhattan_trial["train.r2"] > 0.8


def update_arrays(weights, gradient, error, step, memory, settings):
    weights -= settings[0] * gradient + memory[0]


def declare_rule(optimizer):
    return gaexp.component("rule", name="custom")(lambda: optimizer)


def test_update_kernel_supports_array_expressions(run_trainer):
    custom = declare_rule(LocalRule(update_kernel(update_arrays), [0.1], [0]))
    trials, _ = run_trainer("backprop(rule = sweep(custom, momentum(0.1, 0)))", plugins=[custom])
    assert trials["train.mse"][0] == pytest.approx(trials["train.mse"][1], rel=1e-5)


State = namedtuple("State", "velocity")
Config = namedtuple("Config", "learning_rate momentum")
ReversedConfig = namedtuple("ReversedConfig", "momentum learning_rate")


@update_kernel
def update_named(weights, gradient, loss, step, state, config):
    for i in range(len(weights)):
        state.velocity[i] = config.momentum * state.velocity[i] - config.learning_rate * gradient[i]
        weights[i] += state.velocity[i]


@update_kernel
def update_indexed(weights, gradient, loss, step, memory, settings):
    for i in range(memory.shape[1]):
        memory[0, i] = settings[1] * memory[0, i] - settings[0] * gradient[i]
        weights[i] += memory[0][i]


@update_kernel
def update_mixed(weights, gradient, loss, step, memory, config):
    for i in range(len(weights)):
        memory[0, i] = config.momentum * memory[0, i] - config.learning_rate * gradient[i]
        weights[i] += memory[0, i]


@pytest.mark.parametrize(
    "optimizer",
    [
        LocalRule(update_named, Config(0.1, 0.5), State(velocity=0)),
        LocalRule(update_named, ReversedConfig(0.5, 0.1), State(velocity=0)),
        LocalRule(update_indexed, [0.1, 0.5], [0]),
        LocalRule(update_mixed, Config(0.1, 0.5), [0]),
    ],
    ids=["named", "reordered", "indexed", "mixed"],
)
def test_local_rule_with_named_or_indexed_state_matches_momentum(optimizer, run_trainer):
    trainer = "backprop(rule = sweep(custom, momentum(0.1, 0.5)), epochs = 50)"
    trials, _ = run_trainer(trainer, plugins=[declare_rule(optimizer)])
    assert trials["train.mse"][0] == pytest.approx(trials["train.mse"][1], rel=1e-6)


@pytest.mark.parametrize(
    ("optimizer", "hint"),
    [
        (None, "returns a LocalRule"),
        (ProbingRule(lambda surface, current, memory: current), "probes=True"),
        (LocalRule(update_arrays, [0.1], [0]), "@update_kernel"),
        (LocalRule(update_kernel(lambda weights, gradient: None)), "must take (weights, gradient"),
        (LocalRule(update_kernel(update_arrays), [0.1]), "`settings`"),
        (LocalRule(update_kernel(update_arrays), [], [0]), "`memory`"),
        (LocalRule(update_named, Config(0.1, 0.9), Config(0, 0)), "`memory`"),
    ],
)
def test_check_rejects_invalid_optimizer_at_its_name(
    optimizer, hint, build_spec, build_frame, get_spec_errors
):
    text = build_spec("backprop(rule = custom)")
    (error,) = get_spec_errors(text, data={"d": build_frame(30)}, plugins=[declare_rule(optimizer)])
    assert error.code == "invalid-plugin-output"
    assert hint in error.hint
    assert error.span.start == text.index("custom")


@update_kernel
def update_via_kernel(weights, gradient, error, step, memory, settings):
    update_by_sign(weights, gradient, error, step, memory, settings[1:] * settings[0])


def test_trial_dry_runs_update_that_calls_kernels(run_trainer):
    trials, _ = run_trainer(
        "backprop(rule = custom)", plugins=[declare_rule(LocalRule(update_via_kernel))]
    )
    assert 'the rule "custom" fails in its update' in trials["error"].item()


def test_optimizer_exception_fails_only_its_own_trials(run_trainer):
    custom = gaexp.component("rule", name="custom")(lambda: 1 / 0)
    trials, _ = run_trainer("backprop(rule = sweep(custom, rprop))", plugins=[custom])
    assert trials["state"].tolist() == ["failed", "done"]


def test_check_notes_exception_raised_by_optimizer(build_spec, build_frame):
    custom = gaexp.component("rule", name="custom")(lambda: 1 / 0)
    text = build_spec("backprop(rule = custom)")
    experiment = gaexp.check(text, data={"d": build_frame(30)}, plugins=[custom])
    (note,) = experiment.task_groups[0].arms[0].notes
    assert '"custom"' in note
    assert "ZeroDivisionError: division by zero" in note


def test_check_of_builtin_optimizers_does_not_import_numba():
    code = """import sys, gaexp
rules = ", ".join(rule.name for rule in gaexp.load_registry().list_components("rule"))
dataset = "dataset d { source = sample { variables { x = real(0, 1) }, value = x } }"
gaexp.check(f"{dataset}\\ntrainer t = backprop(rule = sweep({rules}))")
assert "numba" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)

"""Log scales, bounds per element and initial points, as every optimizer receives them."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import gaexp
from tests.plugins.search_helpers import (
    FunctionSpy,
    assert_resumes_exactly,
    run_trials,
    train_first_arm,
)

EXAMPLE_TRAINER = Path(__file__).parents[3] / "plugins/example/gaexp_example/trainer.py"
OPTIMIZERS = ["ga", "ga(encoding = gray)", "random_search", "polish", "differential_evolution"]
VARIABLES = (
    "k = real(1e-6, 10, log = true), x = real([0, 7, 7], [1, 9, 9]), n = integer(0, [1, 50])"
)
NEEDLE = """problem p {
  variables { x = real(0, 1, size = 2), n = integer(0, 99) }
  minimize = where(x[0] == 0.123 and n == 7, 0, 1)
  initial = [{ x = 0.5, n = 1 }, { x = [0.123, 0.9], n = 7 }]
}
"""


@pytest.mark.parametrize("trainer", OPTIMIZERS)
def test_optimizer_respects_log_scale_and_element_bounds(trainer):
    spy = FunctionSpy(lambda k, x, n: (np.log10(k) + 5) ** 2 + x.sum() / 100)
    problem = f"problem p {{ variables {{ {VARIABLES} }}, minimize = f(k, x, n) }}"
    spec = f"evaluations = 600\n{problem}\ntrainer t = {trainer}"
    plugins = [*spy.plugins, EXAMPLE_TRAINER]
    experiment, run = gaexp.check(spec, plugins=plugins), train_first_arm(spec, plugins=plugins)
    points = np.array([np.hstack(call) for call in spy.calls])
    assert (points >= [1e-6, 0, 7, 7, 0, 0]).all() and (points <= [10, 1, 9, 9, 1, 50]).all()
    solution = experiment.task_groups[0].task.score_result(0, run.result, {}).solution
    assert solution["k"] == pytest.approx(1e-5, rel=0.3)
    assert (len(solution["x"]), len(solution["n"])) == (3, 2)


def test_random_search_samples_log_scale_uniformly():
    spy = FunctionSpy(lambda k: k)
    problem = "problem p { variables { k = real(1e-6, 10, log = true) }, minimize = f(k) }"
    train_first_arm(f"{problem}\ntrainer t = random_search(samples = 500)", plugins=spy.plugins)
    assert stats.kstest(np.ravel(spy.calls), stats.loguniform(1e-6, 10).cdf).pvalue > 0.01


@pytest.mark.parametrize("trainer", [*OPTIMIZERS, "random_search then ga then polish"])
@pytest.mark.parametrize("budget", [4, 60])
def test_no_optimizer_loses_best_initial_point(trainer, budget):
    spec = f"evaluations = {budget}\n{NEEDLE}trainer t = {trainer}"
    run = train_first_arm(spec, plugins=[EXAMPLE_TRAINER])
    assert run.result.scores.costs[0] == 0
    assert run.state.evaluations <= budget


def test_budget_of_one_evaluates_initial_point_with_labels():
    spec = """evaluations = 1
    problem p {
      variables { m = choice(["a", "b"]), o = permutation([5, 7, 9]), k = real(1, 1e3, log = true) }
      minimize = k
      initial = { m = "b", o = [9, 5, 7], k = 100 }
    }
    trainer t = ga"""
    (trial,) = run_trials(spec)
    assert (trial["evaluations"], trial["solution"]) == (1, {"m": "b", "o": [9, 5, 7], "k": 100})


def test_ga_has_initial_points_in_first_population_and_resumes():
    spec = f"{NEEDLE}trainer t = ga(population = 4, generations = 3)"
    assert train_first_arm(spec).series["mean"][0] == 0.75
    assert_resumes_exactly(spec)


@pytest.mark.parametrize(
    ("variable", "initial", "code", "location"),
    [
        ("real(0, 1, log = true)", "none", "invalid-value", "0"),
        ("real([0, 1], [5, 6, 7])", "none", "invalid-value", "real"),
        ("real([0, 1], 5, size = 3)", "none", "invalid-value", "real"),
        ("real([], 5)", "none", "invalid-value", "real"),
        ("integer([0, 6], 5)", "none", "invalid-value", "integer"),
        ("real([0, 2], [1, 3])", "{ x = [2, 2] }", "invalid-value", "{"),
        ("real(0, 1, size = 2)", "{ x = [0, 0, 0] }", "invalid-value", "{"),
        ("integer(0, 5)", "{ x = 1.5 }", "invalid-value", "{"),
        ("real(0, 5)", '{ x = "1" }', "invalid-value", "{"),
        ("choice([1, 2])", "{ x = 3 }", "invalid-value", "{"),
        ("permutation(3)", "{ x = [0, 1, 1] }", "invalid-value", "{"),
        ("real(0, 1)", "{ x = 0, y = 0 }", "unknown-name", "{"),
        ("real(0, 1), y = bits", "{ x = 0 }", "missing-setting", "{"),
    ],
)
def test_check_rejects_invalid_variable_or_initial_point(
    variable, initial, code, location, get_spec_errors
):
    problem = f"problem p {{ variables {{ x = {variable} }}, minimize = 1, initial = {initial} }}"
    (error,) = get_spec_errors(f"{problem}\ntrainer t = ga")
    assert error.code == code
    assert problem[error.span.start :].startswith(initial if location == "{" else location)

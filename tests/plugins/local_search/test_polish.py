import itertools

import numpy as np
import pytest

import gaexp
from tests.plugins.search_helpers import (
    FunctionSpy,
    assert_resumes_exactly,
    build_objective,
    run_trials,
    train_first_arm,
)

RANDOM_THEN_POLISH = "trainer t = random_search { samples = 50 } then polish { starts = 2 }"
MIXED = """problem p {
  variables { n = integer(1, 50), x = real(0, 9), a = permutation(7), b = permutation(5) }
  minimize = n + (x - 2)^2 + sum(abs(a[1:] - a[:-1])) + sum(abs(b[1:] - b[:-1]))
}
"""


@pytest.mark.parametrize("problem", ["sphere(20, true)", "rosenbrock(2)", "zakharov(5, true)"])
def test_polish_converges_on_smooth_problem(problem):
    assert (
        train_first_arm(f"problem p = {problem}\n{RANDOM_THEN_POLISH}").result.scores.costs[0]
        < 1e-8
    )


@pytest.mark.parametrize("scale", ["1e-9", "1", "1e9"])
def test_polish_ends_inside_active_constraint_at_any_scale(scale):
    spec = f"""repeats = 5
    problem p {{
      variables {{ x = real(-2, 2), y = real(-2, 2) }}
      maximize = {scale} * (x + y)
      subject_to = [{scale} * (x^2 + y^2) <= {scale}]
    }}
    """
    for trial in run_trials(spec + RANDOM_THEN_POLISH):
        assert trial["metrics"]["violation"] == 0
        assert trial["metrics"]["best"] == pytest.approx(float(scale) * np.sqrt(2), 1e-6)


def test_polish_satisfies_equality_that_previous_stage_missed():
    problem = """problem p {
      variables { x = real(0, 9, size = 3) }
      minimize = sum(x^2)
      subject_to = [sum(x) == 3]
      tolerance = 1e-6
    }
    """
    (trial,) = run_trials(problem + RANDOM_THEN_POLISH)
    assert trial["facts"]["feasible"]
    assert trial["solution"]["x"] == pytest.approx([1, 1, 1], abs=1e-4)


def test_polish_fixes_integers_and_makes_permutations_two_optimal():
    before = train_first_arm(MIXED + "trainer t = random_search { samples = 1 }").result
    after = train_first_arm(MIXED + "trainer t = random_search { samples = 1 } then polish").result
    n, x, a, b = after.candidates
    assert n == before.candidates[0]
    assert x.item() == pytest.approx(2, abs=1e-5)
    for start, stop in itertools.combinations(range(8), 2):
        neighbor = a.copy()
        neighbor[0, start:stop] = a[0, start:stop][::-1]
        assert build_objective(MIXED).evaluate([n, x, neighbor, b]).costs >= after.scores.costs
    assert np.abs(np.diff(b)).sum() == 4


@pytest.mark.parametrize("constraint", ["", ", subject_to = f(x)[1] <= 0.2"])
def test_polish_returns_best_call_of_discontinuous_or_failing_function(constraint):
    def compute_discontinuous(x):
        return [np.floor(9 * x[0]) - x[1], x[0] * x[1]] if x[1] < 0.7 else 1 / 0

    spy = FunctionSpy(compute_discontinuous)
    problem = f"problem p {{ variables {{ x = real(0, 1, 2) }}, minimize = f(x)[0]{constraint} }}\n"
    run = train_first_arm(problem + RANDOM_THEN_POLISH, plugins=spy.plugins)
    scored = [compute_discontinuous(x) for (x,) in spy.calls if x[1] < 0.7]
    assert run.result.scores.costs[0] == min(c for c, g in scored if g <= 0.2 or not constraint)
    assert run.result.scores.costs[0] < run.series["best"][-1]
    assert run.state.evaluations == len(spy.calls)
    assert 0 <= np.min(spy.calls) <= np.max(spy.calls) <= 1


@pytest.mark.parametrize("budget", [2, 3, 17, 60, 300])
def test_polish_chain_stays_within_budget(budget):
    run = train_first_arm(
        f"evaluations = {budget}\n{MIXED}trainer t = ga {{ population = 8 }} then polish"
    )
    assert run.series["evaluations"][-1] < run.state.evaluations <= budget


def test_effort_limits_evaluations_per_start():
    trainer = "trainer t = random_search { samples = 9 } then polish { starts = 3, effort = 10 }"
    assert train_first_arm(MIXED + trainer).state.evaluations == 39


@pytest.mark.parametrize("problem", ["onemax", "quartic"])
def test_polish_notes_when_it_has_no_effect(problem):
    spec = f"problem p = {problem}\n{RANDOM_THEN_POLISH}"
    assert "no effect" in gaexp.check(spec).task_groups[0].arms[0].notes[0]
    assert train_first_arm(spec).state.evaluations == 50


def test_polish_supports_any_objective():
    class SphereObjective:
        space, objective_count, is_noisy = (gaexp.Block("real", 2, -1, 1),), 1, False

        def evaluate(self, candidates):
            budgets[-1].spend(len(candidates[0]))
            return gaexp.Scores(np.square(candidates[0]).sum(axis=1), np.zeros(len(candidates[0])))

        def to_user_units(self, costs):
            return costs

    def create_arguments(streams, budget):
        budgets.append(budget)
        return {"data": None, "objective": SphereObjective()}

    budgets, chain = [], gaexp.check(MIXED + RANDOM_THEN_POLISH).task_groups[0].arms[0].chain
    runner = gaexp.ChainRunner(chain, create_arguments, gaexp.RandomStreams((0,)))
    state = runner.start()
    while runner.step(state) < 1:
        pass
    assert runner.result(state).scores.costs[0] < 1e-12


def test_polish_resumes_exactly():
    assert_resumes_exactly(MIXED + RANDOM_THEN_POLISH.replace("50", "450"))


def round_to_six_digits(value):
    return float(f"{value:.6g}")


@pytest.mark.parametrize("round_input", [float, round_to_six_digits])
def test_polish_converges_on_simulator_that_prints_six_digits(round_input):
    def simulate(x):
        offsets = np.array([round_input(value) for value in x]) - [1, 2, 3]
        return round_to_six_digits(100 + offsets**2 @ [1, 10, 3] + offsets[0] * offsets[1])

    problem = "problem p { variables { x = real(0, 9, 3) }, minimize = f(x), initial = { x = 7 } }"
    run = train_first_arm(f"{problem}\ntrainer t = polish", plugins=FunctionSpy(simulate).plugins)
    assert run.result.scores.costs[0] == 100
    assert run.state.evaluations < 1000


def test_polish_follows_rounded_constraint_with_exact_objective():
    spy = FunctionSpy(lambda x: round_to_six_digits(x @ x))
    problem = """problem p {
      variables { x = real(-2, 2, 2) }, maximize = sum(x), subject_to = [f(x) <= 1]
      initial = { x = [-0.5, 0.3] }
    }"""
    scores = train_first_arm(f"{problem}\ntrainer t = polish", plugins=spy.plugins).result.scores
    assert (scores.costs[0], scores.violations[0]) == (pytest.approx(-np.sqrt(2), 1e-4), 0)


@pytest.mark.parametrize("trainer", ["polish", "polish(starts = 3)", "polish then ga"])
def test_polish_can_be_first_stage(trainer):
    spec = f"evaluations = 2000\nproblem p = sphere(4, true)\ntrainer t = {trainer}"
    assert train_first_arm(spec).result.scores.costs[0] < 1e-10
    assert_resumes_exactly(spec)


def test_polish_evaluates_each_point_with_its_differences_in_one_batch():
    batch_sizes = []

    @gaexp.component("function")
    def sum_squares(x):
        batch_sizes.append(len(x))
        return np.square(x - 1).sum(axis=1)

    spec = """evaluations = 56
    problem p { variables { x = real(0, 9, 24) }, minimize = sum_squares(x), initial = { x = 7 } }
    trainer t = polish"""
    train_first_arm(spec, plugins=[sum_squares])
    assert batch_sizes[1:] == [1, 5, 24, 25, 1]  # after `check`: the initial point, and the probe


CALIBRATION = """problem p {
  variables { k = real(1e-4, 10, log = true), x = real([0, 100], [5, 200]) }
  minimize = f(k, x)
  initial = { k = 0.3, x = [1, 120] }
}
"""


def simulate_calibration(k, x):
    """The minimum is 1, and the cost of the initial point is 12.9."""
    return round_to_six_digits(
        1 + np.log(k / 0.03) ** 2 + (x[0] - 3) ** 2 + ((x[1] - 168) / 30) ** 2
    )


def train_calibration(trainer, evaluations, simulate=simulate_calibration):
    spy = FunctionSpy(simulate)
    spec = f"evaluations = {evaluations}\n{CALIBRATION}trainer t = {trainer}"
    return train_first_arm(spec, plugins=spy.plugins), spy.calls


def test_polish_records_progress_within_start():
    run, calls = train_calibration("polish", 120)
    best_costs = np.minimum.accumulate([simulate_calibration(*call) for call in calls])
    evaluations = run.series["evaluations"]
    assert run.series["best"].tolist() == best_costs[evaluations - 1].tolist()
    assert 0 < np.diff(evaluations).min() <= np.diff(evaluations).max() <= 7
    assert evaluations[-1] == len(calls)


@pytest.mark.parametrize("failure_count", [1, 25])
def test_polish_samples_until_start_has_finite_cost(failure_count):
    call_indices = itertools.count()

    def simulate(k, x):
        return 1 / 0 if next(call_indices) < failure_count else simulate_calibration(k, x)

    run, _ = train_calibration("polish", 100, simulate)
    assert run.facts["failed_calls"] == failure_count
    assert run.result.scores.costs[0] < 1.01


def test_polish_limits_samples_if_every_call_fails():
    spy = FunctionSpy(lambda k, x: np.nan)
    run = train_first_arm(CALIBRATION + "trainer t = polish", plugins=spy.plugins)
    assert run.state.evaluations == 101


def test_polish_improves_with_small_share():
    run, _ = train_calibration("polish then ga", 120)
    assert run.series["evaluations"][-1] == 16
    assert run.series["best"][-1] < run.series["best"][0] / 2


@pytest.mark.parametrize("trainer", ["polish", "ga", "ga then polish", "polish then ga"])
def test_initial_point_is_evaluated_once(trainer):
    _, calls = train_calibration(trainer, 120)
    points = np.array([[k, *x] for k, x in calls])
    is_initial = np.isclose(points, [0.3, 1, 120], rtol=1e-13, atol=0).all(axis=1)
    first_stage_count = 16  # a later generation may contain an unmodified copy of a parent
    assert np.flatnonzero(is_initial[:first_stage_count]).tolist() == [0]

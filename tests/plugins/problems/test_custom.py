"""`problem NAME {...}`: validation, constraints and Python functions."""

import numpy as np
import pytest

import gaexp
from tests.plugins.search_helpers import FunctionSpy, build_objective, run_trials

VARIABLES = 'variables { x = real(0, 9), v = real(0, 9, size = 3), kind = choice(["a", "b"]) }'


@pytest.mark.parametrize(
    ("settings", "code", "detail"),
    [
        ("minimize = v^2", "invalid-formula", "3 values"),
        ("minimize = kind", "invalid-formula", "one number"),
        ("minimize = sum(v + v[1:])", "invalid-formula", "size"),
        ("minimize = f(v + v[1:])", "invalid-formula", "size"),
        ("minimize = f(x) + v[3]", "invalid-value", "3 elements"),
        ("minimize = v[floor(x / 3)]", "invalid-value", "3 elements"),
        ("minimize = y", "unknown-name", '"y"'),
        ("minimize = x, subject_to = [x - 1]", "invalid-formula", "comparison"),
        ("minimize = x, subject_to = [kind < 1]", "invalid-type", "number"),
        ("minimize = x, reference = [1]", "conflicting-settings", "1 objective"),
        ("minimize = [x, -x], reference = [1]", "conflicting-settings", "2 objectives"),
    ],
)
def test_problem_reports_formula_error_without_calling_python(
    get_spec_errors, settings, code, detail
):
    spy = FunctionSpy(lambda x: 0)
    spec = f"problem p {{\n{VARIABLES}\n{settings}\n}}\ntrainer t = ga"
    (error,) = get_spec_errors(spec, plugins=spy.plugins)
    assert detail in error.message
    assert (error.code, error.span.line, spy.calls) == (code, 3, [])


@pytest.mark.parametrize(
    ("variable", "code", "detail"),
    [
        ("real(2, 1)", "invalid-value", "low = 2"),
        ("integer(3, 3)", "invalid-value", "3"),
        ("real(-1e308, 1e308)", "limit-exceeded", "1e+308"),
        ("choice([])", "invalid-value", "options"),
        ('choice([1, "a"])', "invalid-type", "options"),
        ("permutation(1)", "invalid-value", "2 items"),
    ],
)
def test_variable_rejects_invalid_domain(get_spec_errors, variable, code, detail):
    (error,) = get_spec_errors(
        f"problem p {{ variables {{ x = {variable} }}, minimize = 1 }}\ntrainer t = ga"
    )
    assert error.code == code
    assert detail in error.message


def test_problem_requires_objective(get_spec_errors):
    (error,) = get_spec_errors(f"problem p {{ {VARIABLES} }}\ntrainer t = ga")
    assert error.code == "missing-setting"


@pytest.mark.parametrize(
    ("constraint", "violation"),
    [
        ("x <= 5", 0),
        ("x <= 3", 2),
        ("x < 5", 1e-12),
        ("x > 6", 1),
        ("6 <= x <= 4", 2),
        ("x == 5.00005", 0),
        ("x == 7", 1.9999),
        ("x != 5", 1),
        ("v <= 1", 3),
        ("v[1:] >= v[:-1] + x", 8),
        ('kind == "b"', 1),
        ('kind == "b" or x <= 4.5', 0.5),
        ("v >= 3 or x <= 3.5", 2.5),
        ("x >= 6 and x >= 7", 3),
        ("x >= 9 or (x >= 6 and x >= 7)", 2),
        ("x - 5 or x > 8", 1),
        ("not x > 1", 1),
        ("2 < 1", 1),
    ],
)
def test_constraint_violation_matches_expected_amount(constraint, violation):
    objective = build_objective(
        f"problem p {{ {VARIABLES}, minimize = x, subject_to = [{constraint}] }}"
    )
    scores = objective.evaluate([np.array([[5.0]]), np.array([[1.0, 2, 3]]), np.array([[0]])])
    assert scores.violations.tolist() == [pytest.approx(violation, rel=1e-9, abs=0)]


def test_infeasible_problem_returns_least_violating_solution():
    problem = "problem p { variables { x = real(0, 1) }, minimize = x, subject_to = [x >= 2] }"
    (trial,) = run_trials(f"{problem}\ntrainer t = ga {{ generations = 20 }}")
    assert trial["facts"]["feasible"] is False
    assert (trial["solution"]["x"], trial["metrics"]["violation"]) == pytest.approx((1, 1))


def test_python_function_is_called_once_for_objective_and_constraint():
    spy = FunctionSpy(lambda x, kind: x)
    problem = f"problem p {{ {VARIABLES}, minimize = f(x, kind), subject_to = [f(x, kind) >= 2] }}"
    (trial,) = run_trials(f"{problem}\ntrainer t = ga {{ generations = 9 }}", plugins=spy.plugins)
    assert trial["evaluations"] == 1000
    assert 500 < len(spy.calls) == len(set(spy.calls)) <= 1000
    assert 2 <= trial["metrics"]["best"] < 2.05


def test_failed_calls_rank_last_and_are_counted():
    spy = FunctionSpy(lambda x: x if x > 3 else 1 / 0)
    spec = f"problem p {{ {VARIABLES}, minimize = f(x) }}\ntrainer t = ga {{ generations = 9 }}"
    results = gaexp.run(spec, plugins=spy.plugins, workers=1)
    (trial,) = results.to_json()["trials"]
    assert trial["metrics"]["best"] > 3
    assert trial["facts"]["failed_calls"] == (results.evaluations["x"] <= 3).sum() > 0
    assert "ZeroDivisionError" in trial["facts"]["first_traceback"]


@pytest.mark.parametrize(
    ("compute", "error"),
    [
        (lambda x: np.nan, "no candidate could be scored"),
        (lambda x: 1 / 0, "ZeroDivisionError"),
        (lambda x: [x, x], "an objective must be one number"),
    ],
)
def test_trial_fails_if_objective_never_returns_number(compute, error):
    spec = f"""problem p {{ {VARIABLES}, minimize = f(x) }}
    trainer t = ga {{ generations = 2 }} then polish"""
    (trial,) = gaexp.run(spec, plugins=FunctionSpy(compute).plugins, workers=1).to_json()["trials"]
    assert trial["state"] == "failed"
    assert error in trial["error"]


def test_numeric_labels_evaluate_to_their_values():
    problem = """problem p {
      variables { d = choice([0.5, 8, 2]), o = permutation([7, 3]) }, maximize = d + o[0]
    }"""
    (trial,) = run_trials(f"{problem}\ntrainer t = random_search {{ samples = 50 }}")
    assert (trial["metrics"], trial["solution"]) == ({"best": 15}, {"d": 8, "o": [7, 3]})


@pytest.mark.parametrize("is_timeout", [False, True])
def test_error_of_trial_without_scored_candidate_has_no_traceback(is_timeout):
    experiment = gaexp.check("problem p = sphere(1)\ntrainer t = random_search\n")
    result = gaexp.Result(None, [np.zeros((1, 1))], gaexp.Scores(np.full(1, np.nan), np.ones(1)))
    facts = {
        "first_traceback": "Traceback (most recent call last):\n  File 'f.py'\nOSError: mesh\n"
    }
    if is_timeout:
        facts = {"first_traceback": "the call exceeded its timeout of 0.5 s", "timed_out_calls": 3}
    with pytest.raises(gaexp.Refusal) as error:
        experiment.task_groups[0].task.score_result(0, result, facts)
    message = str(error.value)
    assert error.value.code == "all-calls-failed"
    assert ("timeout of 0.5 s" if is_timeout else "OSError: mesh") in message
    assert ("--call-timeout" in message) == is_timeout
    assert "Traceback" not in message

"""Validation of a trainer's solution, and the target value."""

import numpy as np
import pytest

import gaexp
from tests.plugins.search_helpers import FunctionSpy, run_trials


@pytest.mark.parametrize(
    ("variable", "values", "expected"),
    [
        ("real(0, 1, size = 2)", [0.5, -0.1], None),
        ("real(0, 1, size = 2)", [0.5, np.nan], None),
        ("real(0, 1, size = 2)", [0.5], None),
        ("real(0, 0.3, size = 2)", [0, 0.1 * 3], [0, 0.3]),
        ("integer(0, 9, size = 2)", [4.5, 1], None),
        ("integer(0, 9, size = 2)", [4.0, 9], [4, 9]),
        ("bits(2)", [0, 2], None),
        ("choice([5, 7], size = 2)", [0, -1], None),
        ("permutation(3)", [0, 0, 1], None),
        ("permutation(3)", [2, 0, 1], [2, 0, 1]),
    ],
)
def test_solution_outside_its_domain_fails_the_trial(variable, values, expected):
    @gaexp.component("trainer", tasks=("problem",))
    def fixed():
        scores = gaexp.Scores(np.zeros(1), np.zeros(1))
        return gaexp.Result(candidates=[np.array([values])], scores=scores)

    spec = f"problem p {{ variables {{ x = {variable} }}, minimize = sum(x) }}\ntrainer t = fixed"
    (trial,) = gaexp.run(spec, plugins=[fixed], workers=1).to_json()["trials"]
    if expected is None:
        assert trial["state"] == "failed"
        assert "solution" in trial["error"]
    else:
        assert trial["solution"] == {"x": expected}


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
@pytest.mark.parametrize("trainer", ["random_search", "ga { population = 4 } then polish"])
def test_evaluations_to_target_is_the_index_of_the_first_success(direction, sign, trainer):
    spy = FunctionSpy(lambda x: sign * x**2)
    spec = f"""evaluations = 300
    problem p {{
      variables {{ x = real(-1, 1) }}, {direction} = f(x), target_value = {sign * 0.001}
    }}
    trainer t = {trainer}"""
    (trial,) = run_trials(spec, plugins=spy.plugins)
    expected = next(index for index, (x,) in enumerate(spy.calls, 1) if x**2 <= 0.001)
    assert trial["facts"]["reached"]
    # A repeated candidate costs an evaluation but no call.
    assert expected <= trial["facts"]["evaluations_to_target"] < trial["evaluations"]
    assert trainer != "random_search" or trial["facts"]["evaluations_to_target"] == expected


def test_target_value_overrides_stop_at():
    spec = "problem p = sphere(target_value = -1)\ntrainer t = ga { stop_at = 1 }"
    (trial,) = run_trials(spec)
    assert trial["facts"] == {"target_value": -1, "reached": False}


def test_target_value_requires_one_objective(get_spec_errors):
    (error,) = get_spec_errors("problem p = zdt1(target_value = 1)\ntrainer t = ga")
    assert (error.code, error.span.text) == ("conflicting-settings", "1")

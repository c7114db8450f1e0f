"""The GA on multi-objective problems."""

import numpy as np
import pytest

import gaexp
from tests.plugins.search_helpers import (
    FunctionSpy,
    compute_median,
    run_trials,
    train_first_arm,
)


def compute_true_hypervolume(number):
    """Integrate the exact Pareto front numerically, up to the reference point (1.1, 1.1)."""
    x = np.linspace(0, 1, 100_001)
    y = [1 - np.sqrt(x), 1 - x**2, 1 - np.sqrt(x) - x * np.sin(10 * np.pi * x)][number - 1]
    heights = 1.1 - np.minimum.accumulate(y)
    return heights.mean() + 0.1 * heights[-1]


@pytest.mark.parametrize("number", [1, 2, 3])
def test_ga_finds_zdt_pareto_fronts(number):
    trials = run_trials(
        f"repeats = 3\nproblem p = zdt{number}\ntrainer t = ga {{ generations = 250 }}"
    )
    assert 0.985 < compute_median(trials, "hypervolume") / compute_true_hypervolume(number) < 1


def test_pareto_front_is_feasible_and_in_user_units():
    spec = """problem p {
      variables { x = real(-5, 5) }
      minimize { cost = x^2 }
      maximize { gain = x }
      subject_to = [x <= 2]
      reference = [4, 0]
    }
    trainer t = ga { generations = 40, islands = sweep(1, 2) }"""
    for trial in run_trials(spec):
        front = trial["facts"]["front"]
        x = np.array([solution["x"] for solution in front["solutions"]])
        assert front["objectives"] == ["cost", "gain"]
        assert front["values"] == np.column_stack([x**2, x]).tolist()
        assert -0.05 < x[0] < 0.05 < 1.95 < x[-1] <= 2
        assert (np.diff(x) > 0).all()
        assert trial["metrics"]["hypervolume"] == pytest.approx(16 / 3, 0.02)


def test_history_records_hypervolume():
    series = train_first_arm("problem p = zdt1(5)\ntrainer t = ga { generations = 50 }").series
    volumes = series["hypervolume"]
    assert volumes[0] < 0.5 < 0.85 < volumes[-1]


def test_reference_point_is_estimated_and_reported():
    spec = "problem p { variables { x = real(0, 1) }, minimize = [x, 10 - 10 * x] }\ntrainer t = ga"
    (group,) = gaexp.check(spec).task_groups
    assert group.metric.name == "hypervolume"
    assert group.task.get_metadata(0)["reference"] == pytest.approx([1.1, 11], 0.01)
    assert "reference point x = 1.1," in group.task.describe(0)[-1]


def test_python_function_is_called_once_for_all_objectives():
    spy = FunctionSpy(lambda x: [x, 1 - x] if x < 0.9 else 1 / 0)
    spec = """problem p { variables { x = real(0, 1) }, minimize = [f(x)[0], f(x)[1]] }
    trainer t = ga { population = 10, generations = 5, selection = roulette }"""
    results = gaexp.run(spec, plugins=spy.plugins, workers=1)
    (trial,), points = results.to_json()["trials"], results.evaluations["x"]
    assert len(points) == 60
    assert sorted(x for (x,) in spy.calls) == sorted(set(points))
    assert max(solution["x"] for solution in trial["facts"]["front"]["solutions"]) < 0.9
    assert "hypervolume" not in trial["metrics"]

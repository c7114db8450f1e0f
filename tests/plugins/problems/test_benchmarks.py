import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from gaexp_problems.benchmarks import INVERSE_GOLDEN_RATIO, MAX_SHIFT
from tests.plugins.search_helpers import build_objective, run_trials


def evaluate_point(problem, *x):
    objective = build_objective(f"problem p = {problem}")
    return objective.to_user_units(objective.evaluate([np.array([x], float)]).costs)[0]


@pytest.mark.parametrize(
    ("problem", "x", "expected"),
    [
        ("sphere", (1, 2, -3), 14),
        ("rosenbrock(3)", (0.5, -1, 2), optimize.rosen([0.5, -1, 2])),
        ("step(2)", (0.5, -1.5), 10),
        ("foxholes", (-32, -32), 0.998004),
        ("foxholes", (-16, -32), 1.992031),
        ("ackley(2)", (1, 1), 20 - 20 * np.exp(-0.2)),
        ("griewank(2)", (np.pi, np.pi * 2**0.5), 3 * np.pi**2 / 4000),
        ("schwefel(2)", (0, 0), 837.965775),
        ("levy(2)", (-3, 5), 2 + 10 * np.sin(1) ** 2),
        ("zakharov(2)", (2, 1), 25),
        ("onemax(4)", (1, 0, 1, 1), 3),
        ("trap(12)", (1, 1, 1, 1, 0, 0, 0, 0, 1, 1, 0, 1), 7),
        ("zdt1(2)", (0.4, 1), (0.4, 8)),
        ("zdt2(2)", (0.5, 1), (0.5, 9.975)),
        ("zdt3(2)", (0.25, 0), (0.25, 0.25)),
    ],
)
def test_benchmark_matches_known_evaluate_point(problem, x, expected):
    assert_allclose(evaluate_point(problem, *x), expected, atol=1e-6)


def test_rastrigin_matches_textbook_formula():
    x = np.random.default_rng(0).uniform(-10, 10, (1000, 3))
    costs = build_objective("problem p = rastrigin(3)").evaluate([x]).costs
    assert_allclose(costs, 30 + (x**2 - 10 * np.cos(2 * np.pi * x)).sum(axis=1), rtol=1e-13)


@pytest.mark.parametrize(
    "name",
    [
        "sphere",
        "rosenbrock",
        "step",
        "foxholes",
        "rastrigin",
        "ackley",
        "griewank",
        "schwefel",
        "levy",
        "zakharov",
    ],
)
def test_shift_moves_optimum_and_preserves_its_value(name):
    objective = build_objective(f"problem p = {name}(shift = true)")
    (block,) = objective.space
    optimum = (
        MAX_SHIFT * block.low * (1 - 2 * (np.arange(1, block.size + 1) * INVERSE_GOLDEN_RATIO % 1))
    )
    samples = block.draw(2000, np.random.default_rng(0))
    minimum, center_cost, *sample_costs = objective.evaluate(
        [np.vstack([optimum, 0 * optimum, samples])]
    ).costs
    assert minimum == pytest.approx(0.998004 if name == "foxholes" else 0, abs=1e-6)
    assert center_cost > minimum + 0.1
    assert min(sample_costs) >= minimum - 1e-6


def test_quartic_is_noisy_but_reports_noiseless_best():
    costs = build_objective("problem p = quartic(2)").evaluate([np.ones((5000, 2))]).costs
    assert (costs.mean(), costs.std()) == pytest.approx((3, 1), abs=0.05)
    (trial,) = run_trials("problem p = quartic(2)\ntrainer t = random_search { samples = 500 }")
    x = trial["solution"]["x"]
    assert trial["metrics"]["best"] == pytest.approx(x[0] ** 4 + 2 * x[1] ** 4)

"""The GA end to end: its results, evaluation counts, termination and history."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gaexp
from tests.plugins.search_helpers import (
    FunctionSpy,
    assert_resumes_exactly,
    build_objective,
    compute_median,
    run_trials,
    train_first_arm,
)

SPHERE = "problem p = sphere(dimensions = 4, shift = true)\n"
PYTHON_PROBLEM = "problem p { variables { x = real(0, 1) }, minimize = f(x) }\n"
MIXED = """problem p {
  variables {
    n = integer(24, 96), x = real(0, 1, size = 3), kind = choice(["oak", "ash", "elm"])
    on = bits(6), order = permutation(["a", "b", "c", "d"])
  }
  maximize = n + sum(x) + (kind == "elm") + sum(on) + (order[0] == "d")
  subject_to = [n < 90]
}
"""
NETWORK = """dataset d {
  source = sample { variables { x = real(-2, 2) }, value = 100 * sin(x), rows = 60 }
  split = random
}
network { hidden = [3] }
"""
REPLACEMENTS = gaexp.load_registry().list_names("replacement")


@pytest.mark.parametrize(
    ("problem", "threshold"),
    [
        ("= sphere(10, shift = true)", 1e-4),
        ("= schwefel(10)", 1),
        ("= zakharov(10, shift = true)", 0.1),
        ("= onemax(200)", 200),
        ("{ variables { k = integer(-50, 50, size = 10) }, minimize = sum(abs(k - (1..10))) }", 0),
        ("{ variables { p = permutation(15) }, minimize = sum(abs(p - (0..14))) }", 0),
        ("{ variables { c = choice([5, 1, 9, 3], size = 30) }, maximize = sum(c == 3) }", 30),
    ],
)
def test_ga_defaults_solve_each_variable_type(problem, threshold):
    median = compute_median(run_trials(f"repeats = 3\nproblem p {problem}\ntrainer t = ga {{}}"))
    assert median >= threshold if threshold >= 30 else median <= threshold


def test_ga_solves_rastrigin_in_thirty_dimensions():
    spec = """repeats = 15
    problem p = rastrigin(30)
    trainer t = ga {
      generations = 500, selection = tournament(3), crossover = sbx, mutation = polynomial
      replacement = plus
    }"""
    assert compute_median(run_trials(spec)) < 0.02


def test_solution_uses_variable_names_and_labels():
    solution = run_trials(MIXED + "trainer t = ga { generations = 60 }")[0]["solution"]
    assert (solution["n"], solution["kind"], solution["on"]) == (89, "elm", [1] * 6)
    assert solution["x"] == pytest.approx([1, 1, 1], abs=1e-3)
    assert (solution["order"][0], sorted(solution["order"])) == ("d", list("abcd"))


def test_binary_ga_cuts_one_bit_string_across_variables():
    spy = FunctionSpy(lambda a, b: a + b)
    train_first_arm(
        """problem p {
          variables { a = integer(0, 1023), b = integer(0, 1023) }, maximize = f(a, b)
        }
        trainer t = ga {
          encoding = binary, population = 20, generations = 1, selection = roulette
          scaling = window(cmax = 0), crossover = one_point, crossover_rate = 1, mutation_rate = 0
          replacement = generational
        }""",
        plugins=spy.plugins,
    )
    strings = [f"{a:010b}{b:010b}" for a, b in spy.calls]
    parents, offspring = strings[:20], strings[20:]
    possible = {a[:cut] + b[cut:] for a in parents for b in parents for cut in range(1, 20)}
    assert len(offspring) == 20
    assert set(offspring) <= possible
    assert not set(offspring) <= set(parents)


def test_ga_recombines_single_gene_chromosomes():
    spy = FunctionSpy(lambda x, c: 0)
    problem = "problem p { variables { x = real(0, 1), c = choice(1..999) }, minimize = f(x, c) }"
    trainer = "ga { population = 20, generations = 1, crossover = one_point, mutation = none }"
    train_first_arm(f"{problem}\ntrainer t = {trainer}", plugins=spy.plugins)
    assert not set(spy.calls[20:]) <= set(spy.calls[:20])


@pytest.mark.parametrize("reordering", ["inversion", "outer_swap"])
@pytest.mark.parametrize("reorders", ["genes", "values"])
def test_reordering_preserves_loci_unless_it_reorders_values(reordering, reorders):
    spy = FunctionSpy(lambda x: 0)
    train_first_arm(
        f"""problem p {{ variables {{ x = real(0, 1, size = 6) }}, minimize = f(x) }}
        trainer t = ga {{
          population = 10, generations = 10, crossover = one_point, mutation = none
          reordering = {reordering}, reordering_rate = 50%, reorders = {reorders}
        }}""",
        plugins=spy.plugins,
    )
    evaluated = np.array(spy.calls)[:, 0]
    preserves_loci = all(set(column) == set(column[:10]) for column in evaluated.T)
    assert set(evaluated.ravel()) == set(evaluated[:10].ravel())
    assert preserves_loci == (reorders == "genes")


@pytest.mark.parametrize("settings", ["mutation_rate = 1", "encoding = binary(bits = 5)"])
def test_ga_evaluates_only_within_bounds(settings):
    spy = FunctionSpy(lambda a, b, c: a + b + c)
    train_first_arm(
        f"""problem p {{
          variables {{ a = real(1, 30), b = integer(1, 20), c = real(1e-4, 4) }}
          maximize = f(a, b, c)
        }}
        trainer t = ga {{ population = 20, {settings} }}""",
        plugins=spy.plugins,
    )
    assert (np.min(spy.calls, axis=0) >= [1, 1, 1e-4]).all()
    assert np.max(spy.calls, axis=0).tolist() == [30, 20, 4]


def test_mutation_preserves_types_and_reaches_both_bounds():
    spy = FunctionSpy(lambda n, x, kind: 0)
    train_first_arm(
        """problem p {
          variables { n = integer(24, 96), x = real(0, 1), kind = choice(["a", "b", "c"]) }
          minimize = f(n, x, kind)
        }
        trainer t = ga { population = 50, mutation_rate = 1, replacement = generational }""",
        plugins=spy.plugins,
    )
    n, x, kind = zip(*spy.calls[50:], strict=True)
    assert ({type(value) for value in n}, min(n), max(n)) == ({int}, 24, 96)
    assert 0 <= min(x) < max(x) <= 1
    assert set(kind) == {"a", "b", "c"}


@pytest.mark.parametrize("crossover", ["order", "pmx", "cycle", "edge"])
@pytest.mark.parametrize("mutation", ["swap", "reverse", "scramble"])
def test_permutation_operators_never_repeat_an_item(crossover, mutation):
    spy = FunctionSpy(lambda tour: np.abs(np.diff(tour)).sum())
    trainer = (
        f"ga {{ population = 21, generations = 9, crossover = {crossover}, mutation = {mutation} }}"
    )
    problem = "problem p { variables { tour = permutation(32) }, minimize = f(tour) }"
    train_first_arm(f"{problem}\ntrainer t = {trainer}", plugins=spy.plugins)
    assert (np.sort(spy.calls) == np.arange(32)).all()


@pytest.mark.parametrize(("goal", "best"), [("minimize", 1), ("maximize", 3)])
def test_ga_ranks_nan_last(goal, best):
    for values in set(itertools.permutations([np.nan, 3, 1, np.nan])):
        spy = FunctionSpy(lambda x, iterator=iter(values): next(iterator))  # noqa: B008
        spec = (
            PYTHON_PROBLEM.replace("minimize", goal)
            + "trainer t = ga { population = 4, generations = 0 }"
        )
        run = train_first_arm(spec, plugins=spy.plugins)
        assert run.series["best"].tolist() == [best]
        assert run.series["mean"].tolist() == [2]
        assert np.isnan(run.result.scores.costs).tolist() == [False, False, True, True]
        assert run.facts["failed_calls"] == 2


@pytest.mark.parametrize("replacement", REPLACEMENTS)
def test_ga_returns_best_so_far_individual(replacement):
    spy = FunctionSpy(lambda x: np.sin(1000 * x) if x < 0.8 else np.nan)
    settings = (
        f"population = 9, mutation_rate = 1, selection = roulette, replacement = {replacement}"
    )
    run = train_first_arm(
        PYTHON_PROBLEM + f"trainer t = ga {{ generations = 20, {settings} }}", plugins=spy.plugins
    )
    minimum = min(np.sin(1000 * x) for (x,) in spy.calls if x < 0.8)
    assert run.series["best"][-1] == run.result.scores.costs[0] == minimum
    assert np.sin(1000 * run.result.candidates[0][0, 0]) == minimum
    assert (np.diff(run.series["best"]) <= 0).all()
    assert (len(run.result.candidates[0]), run.state.evaluations) == (9, len(spy.calls))


def test_ga_does_not_reevaluate_survivors():
    spy = FunctionSpy(lambda x: x)
    trainer = (
        "trainer t = ga { population = 20, generations = 10, replacement = elitist(keep = 2) }"
    )
    (trial,) = run_trials(PYTHON_PROBLEM + trainer, plugins=spy.plugins)
    assert trial["evaluations"] == 200
    assert len(spy.calls) == len(set(spy.calls))  # a repeated point is answered from the store


def test_ga_reevaluates_survivors_of_noisy_objective():
    spy = FunctionSpy(lambda x: x, noisy=True)
    trainer = (
        "trainer t = ga { population = 20, generations = 10, replacement = elitist(keep = 2) }"
    )
    assert train_first_arm(PYTHON_PROBLEM + trainer, plugins=spy.plugins).state.evaluations == 220
    assert len(spy.calls) == 220


def test_steady_state_generation_has_population_size_offspring():
    run = train_first_arm(
        SPHERE + "trainer t = ga { population = 10, generations = 3, replacement = steady_state }"
    )
    assert run.series["step"].tolist() == [0, 1, 2, 3]
    assert run.series["evaluations"].tolist() == [10, 20, 30, 40]


@pytest.mark.parametrize("replacement", REPLACEMENTS)
@pytest.mark.parametrize("budget", [1, 2, 11, 12, 58])
def test_ga_consumes_budget_exactly(replacement, budget):
    for problem, island_setting in [
        (SPHERE, ""),
        ("problem p = quartic(2)\n", ", islands { number = 3, interval = 1 }"),
    ]:
        trainer = (
            f"trainer t = ga {{ population = 11, replacement = {replacement}{island_setting} }}"
        )
        run = train_first_arm(f"evaluations = {budget}\n{problem}{trainer}")
        assert run.state.evaluations == run.series["evaluations"][-1] == budget


def test_budget_overrides_only_default_generations():
    spec = f"evaluations = 1000\n{SPHERE}trainer t = ga {{ population = 4, generations = %s }}"
    assert train_first_arm(spec % "none").series["step"][-1] == 249
    assert train_first_arm(spec % 9).state.evaluations == 40


@pytest.mark.parametrize(
    ("problem", "target", "sign"), [(SPHERE, 0.01, 1), ("problem p = onemax(40)\n", 38, -1)]
)
def test_stop_at_terminates_in_generation_that_reaches_target(problem, target, sign):
    run = train_first_arm(problem + f"trainer t = ga {{ stop_at = {target} }}")
    before, last = sign * run.series["best"][-2:]
    assert last <= sign * target < before
    assert run.result.facts == {"reached": True}


def test_stop_at_ignores_infeasible_values():
    problem = "problem p { variables { x = real(0, 1) }, minimize = x, subject_to = x > 2 }\n"
    run = train_first_arm(problem + "trainer t = ga { stop_at = 5, generations = 3 }")
    assert (run.result.facts, run.state.evaluations) == ({"reached": False}, 400)


def test_stall_terminates_without_improvement():
    run = train_first_arm("problem p = onemax(30)\ntrainer t = ga { stall = 7 }")
    assert run.series["step"][-1] == run.series["best"].argmax() + 7


@pytest.mark.parametrize(
    "variable", ["real(0, 9, 20)", "integer(0, 2, 20)", "bits(20)", "permutation(20)"]
)
def test_diversity_decreases_from_about_one(variable):
    problem = f"problem p {{ variables {{ x = {variable} }}, minimize = sum(x * (1..20)) }}\n"
    diversity = train_first_arm(problem + "trainer t = ga { replacement = plus }").series[
        "diversity"
    ]
    assert diversity[0] == pytest.approx(1, abs=0.1)
    assert diversity[-1] < 0.1


def test_deterministic_crowding_maintains_two_equal_optima():
    problem = "problem p { variables { x = real(-2, 2) }, minimize = (x^2 - 1)^2 }\n"
    (x,) = train_first_arm(
        problem + "trainer t = ga { replacement = deterministic_crowding }"
    ).result.candidates
    assert min(np.isclose(x, 1, atol=0.01).sum(), np.isclose(x, -1, atol=0.01).sum()) > 25


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        (MIXED, "islands { number = 2, interval = 2, topology = random }"),
        (MIXED, "encoding = gray, reordering = inversion, replacement = crowding"),
        ("problem p = quartic(3)", "stall = 4, selection = remainder"),
        ("problem p = zdt1(3)", ""),
        (NETWORK, ""),
    ],
    ids=["islands", "reordering", "noise", "objectives", "network"],
)
def test_ga_resumes_exactly(task, settings):
    trainer = f"ga {{ population = 9, generations = 6\n{settings} }}"
    assert_resumes_exactly(f"{task}\ntrainer t = {trainer} then ga {{ generations = 2 }}")


@pytest.mark.parametrize("encoding", ["real", "binary(bits = 12)", "gray(precision = 2)"])
def test_ga_trains_network_weights(encoding):
    settings = f"encoding = {encoding}, weights = real(-2, 2), population = 40, generations = 60"
    run = train_first_arm(NETWORK + f"trainer t = ga {{ {settings} }}")
    assert np.abs(run.result.candidates[0]).max() <= 2
    assert run.series["best"][-1] < 200  # the target's variance is 6000
    assert run.series["validation"][-1] < 400


def test_stop_at_and_history_use_data_units_on_network():
    results = gaexp.run(NETWORK + "trainer t = ga { stop_at = 150 }", workers=1)
    trial, history = results.to_json()["trials"][0], results.history.query("arm == 't'")
    assert trial["facts"]["reached"]
    assert trial["metrics"]["train.mse"] <= 150 < history["best"].iloc[-2]
    assert history["validation"].iloc[-1] == pytest.approx(trial["metrics"]["validation.mse"], 1e-4)


@pytest.mark.parametrize("encoding", ["real", "gray(bits = 30)", "binary(bits = 2)"])
def test_ga_seeds_from_previous_stage_and_never_ends_worse(encoding):
    first = "ga { generations = 30 }"
    run = train_first_arm(
        SPHERE
        + f"trainer t = {first} then ga {{ generations = 0, encoding = {encoding}, islands = 3 }}"
    )
    reached, inherited = run.series["best"][-1], run.state.curves[1].series["best"][0]
    assert run.result.scores.costs[0] <= reached
    assert (inherited == pytest.approx(reached, 0.01)) == ("2" not in encoding)
    assert_array_equal(
        build_objective(SPHERE).evaluate(run.result.candidates).costs, run.result.scores.costs
    )


@gaexp.component("mutation")
def cauchy(values, low, high, rng, *, scale: float = 0.05):
    """Add heavy-tailed noise to each selected gene."""
    return values + scale * (high - low) * rng.standard_cauchy(values.shape)


def test_plugin_mutation_is_rounded_and_clipped():
    spec = MIXED + "trainer t = ga { generations = 60, crossover = none, mutation = cauchy }"
    solution = run_trials(spec, plugins=[cauchy])[0]["solution"]
    assert (solution["n"], max(solution["x"])) == (89, 1)


@gaexp.component("crossover", accepts=("permutation",))
def invalid_permutation(first, second):
    """Recombines two permutations as if they were plain vectors."""
    return np.maximum(first, second), first


@gaexp.component("selection")
def short_output(count):
    """Selects one parent too few."""
    return np.zeros(count - 1, int)


@pytest.mark.parametrize(
    ("setting", "pattern"),
    [
        (
            "crossover = invalid_permutation",
            'the crossover "invalid_permutation" returned a row that is not a permutation',
        ),
        (
            "selection = short_output",
            r'the selection "short_output" returned shape \(99,\), expected \(100,\)',
        ),
    ],
)
def test_invalid_operator_output_error_names_operator(setting, pattern):
    with pytest.raises(ValueError, match=pattern):
        train_first_arm(
            MIXED + f"trainer t = ga {{ {setting} }}", plugins=[invalid_permutation, short_output]
        )

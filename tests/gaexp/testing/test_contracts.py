import importlib
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest

import gaexp
import gaexp_mlp

ROOT = Path(__file__).parents[3]
BUILTIN_PLUGINS = [
    module
    for point in distribution("gaexp").entry_points.select(group="gaexp")
    if (module := importlib.import_module(point.module)).__name__.startswith("gaexp_")
]
SETTINGS = {
    "bits": "4",
    "choice": '["a", "b"]',
    "evolve": "backprop(epochs = pick(2..5)), by = ga(population = 4, generations = 2)",
    "file": gaexp.format_gax(str(ROOT / "specs" / "data" / "satgpa.csv")),
    "integer": "1, 5",
    "marked": "test = x",
    "permutation": "5",
    "problem": "variables { x = real(0, 1) }, minimize = x",
    "sample": "variables { x = real(0, 1) }, value = x",
}
TRAINERS = {"esp": "backprop(saturation = esp, network { output = sigmoid })"}
FILE_READERS = {"fann", "points", "proben1", "rbf_file", "tsp"}  # tested in their plugins


def iter_builtin_cases():
    for case in gaexp.testing.cases(*BUILTIN_PLUGINS, settings=SETTINGS, trainers=TRAINERS):
        if str(case) == "variable real":  # the encoding of that name takes no settings
            yield gaexp.testing.cases(case.component.target, settings={"real": "0, 1"})[0]
        elif case.component.name not in FILE_READERS:
            yield case


@pytest.mark.parametrize("case", list(iter_builtin_cases()), ids=str)
def test_builtin_component_satisfies_contract(case):
    case.run()


@gaexp.component("mutation")
def modifies_input(values, rng):
    values += rng.random(values.shape)
    return values


@gaexp.component("mutation")
def unseeded(values):
    return values + np.random.default_rng().random(values.shape)


@gaexp.component("crossover", accepts=("permutation",))
def duplicates_items(first, second):
    return np.maximum(first, second), second


@gaexp.component("selection")
def worst(standing, count):
    return np.full(count, standing.argmax())


@gaexp.component("metric")
def wrong_direction(observed, predicted):
    return -np.abs(observed - predicted).mean()


@gaexp.component("function")
def centered(values):
    return values - values.mean(axis=0)


@gaexp.component("split")
def overlapping(rows):
    return [gaexp.Fold(np.arange(rows), np.arange(0), np.arange(5))]


@gaexp_mlp.formula
def compute_double(z):
    return z + z


@gaexp.component("activation")
def wrong_derivative():
    return gaexp_mlp.elementwise(compute_double, compute_double)


@gaexp.component("trainer", tasks=("problem",))
class StateOutsideCheckpoint:
    def __init__(self, objective, rng):
        self.objective, self.rng, self.sample_count = objective, rng, 1

    def start(self):
        return {"steps": 0}

    def step(self, state):
        state["steps"] += 1
        self.sample_count += 1
        return state["steps"] / 3

    def result(self, state):
        candidates = [block.draw(self.sample_count, self.rng) for block in self.objective.space]
        return gaexp.Result(None, candidates, self.objective.evaluate(candidates))


@gaexp.component("trainer", tasks=("problem",))
def unsorted(objective, rng):
    candidates = [block.draw(50, rng) for block in objective.space]
    return gaexp.Result(None, candidates, objective.evaluate(candidates))


@pytest.mark.parametrize(
    ("component", "message"),
    [
        (modifies_input, 'must not modify "values"'),
        (unseeded, "same seed"),
        (duplicates_items, "must be a permutation"),
        (worst, "favours the worse"),
        (wrong_direction, "higher_is_better is wrong"),
        (centered, "independent of the other rows"),
        (overlapping, "must be disjoint"),
        (wrong_derivative, "finite differences"),
        (StateOutsideCheckpoint, "keep all mutable values in the state"),
        (unsorted, "best candidate must come first"),
    ],
)
def test_case_run_names_violated_requirement(component, message):
    (case,) = gaexp.testing.cases(component)
    with pytest.raises(AssertionError, match=message):
        case.run()


def test_cases_uses_contract_of_plugin_kind(write_file):
    plugin = """import gaexp
class Schedule(gaexp.Part):
    kind = "schedule"
@gaexp.component("schedule")
def negative(*, level: int): return -level
CONTRACTS = {Schedule: lambda case: gaexp.testing.require(case.call() > 0, "must be positive")}
"""
    (case,) = gaexp.testing.cases(
        write_file("schedule.py", plugin), settings={"negative": "level = 2"}
    )
    with pytest.raises(AssertionError, match="must be positive"):
        case.run()

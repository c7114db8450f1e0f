from dataclasses import replace

import pytest

import gaexp
from gaexp.execution.planning import build_plan
from tests.plugins.search_helpers import train_first_arm


@pytest.mark.parametrize(
    ("evaluations", "settings", "expected"),
    [
        (300, "", 17),
        (300, "population = 100", 100),
        (300, "generations = 9", 30),
        (300, "islands = 8", 32),
        (300, "replacement = elitist(keep = 40)", 41),
        (12_000, "", 100),
        ("none", "generations = 1", 100),
    ],
)
def test_default_population_follows_budget(evaluations, settings, expected):
    spec = f"evaluations = {evaluations}\nproblem p = sphere\ntrainer t = ga {{ {settings} }}"
    assert train_first_arm(spec).series["evaluations"][0] == expected


def test_default_population_matches_100_only_in_format_1_runs():
    default, explicit, other = (
        build_plan(gaexp.check(f"evaluations = 300\nproblem p = sphere\ntrainer t = {trainer}"))
        for trainer in ("ga", "ga(population = 100)", "ga(population = 50)")
    )
    assert not default.has_same_config(explicit)
    assert default.has_same_config(replace(explicit, code_hashes={}))
    assert not other.has_same_config(replace(explicit, code_hashes={}))

"""The example problems give the results that the docs quote."""

import pytest

import gaexp
from tests.plugins.search_helpers import compute_median


@pytest.fixture
def run_spec(specs_directory, tmp_path):
    def run_and_group_trials(name, *overrides):
        results = gaexp.run(specs_directory / name, store=tmp_path, workers=1, set=overrides)
        assert not results.has_failures
        arms = {}
        for trial in results.to_json()["trials"]:
            arms.setdefault((trial["task"], trial["arm"]), []).append(trial)
        return arms

    return run_and_group_trials


def test_vessel_reaches_best_known_cost(run_spec):
    (trials,) = run_spec("vessel.gax").values()
    assert [trial["metrics"]["violation"] for trial in trials] == [0] * 10
    assert min(trial["metrics"]["best"] for trial in trials) == pytest.approx(6059.714, abs=0.01)


def test_selection_operators_all_make_progress(run_spec):
    arms = run_spec("selection.gax", "repeats=1")
    assert len(arms) == 16
    for (task, _), trials in arms.items():
        assert compute_median(trials) < {"bowl": 0.01, "ripples": 25}[task]


def test_tour_settings_reach_5_percent_of_berlin52_optimum(run_spec, reference_data_directory):
    path = (reference_data_directory / "tsplib/berlin52.tsp").as_posix()
    trials = run_spec("tour.gax", f'gauges.path="{path}"', "repeats=5")["gauges", "edges"]
    assert {trial["evaluations"] for trial in trials} == {200_000}
    assert 7542 <= compute_median(trials) <= 1.05 * 7542


def test_tour_edge_crossover_beats_position_crossover(run_spec):
    arms = run_spec("tour.gax", "repeats=1", "evaluations=50_000")
    assert compute_median(arms["gauges", "edges"]) < compute_median(arms["gauges", "places"])


def test_islands_improve_traps_but_not_bowl(run_spec):
    arms = {
        key: compute_median(trials) for key, trials in run_spec("islands.gax", "repeats=3").items()
    }
    assert arms["bowl", "whole"] < arms["bowl", "divided[topology=ring]"]
    assert arms["traps", "whole"] < arms["traps", "divided[topology=ring]"]


def test_nsga2_beats_random_search_on_truss(run_spec):
    arms = {
        arm: compute_median(trials, "hypervolume")
        for (_, arm), trials in run_spec("truss.gax").items()
    }
    assert arms["nsga"] > arms["blind"]

"""Small experiments whose conclusions are known, run from the specs in `cases`."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gaexp
from gaexp.results.tables import build_task_specific_tables


@pytest.fixture
def run_case(tmp_path):
    def run(name, *overrides):
        directory = shutil.copytree(Path(__file__).parent / "cases" / name, tmp_path / name)
        return gaexp.run(directory / "case.gax", set=list(overrides), workers=1)

    return run


def test_no_arm_leads_without_validation_rows(run_case):
    results = run_case("selection-on-test-rows", "bp.epochs=20")
    (task,) = results.tasks
    assert task.leaderboard.leader is None
    assert [row.arm for row in task.leaderboard.rows] == task.task.arms
    assert results.verdict.startswith("No arm can be named best")


def test_input_that_is_constant_up_to_rounding_is_not_scaled_up(run_case):
    trials = run_case("constant-up-to-rounding").trials.set_index("arm")
    assert trials.loc["fit", "test.rmse"] == pytest.approx(0.1102, abs=1e-4)


def test_chain_succeeds_if_any_stage_reaches_the_target(run_case):
    rosenbrock, sphere = (task.leaderboard for task in run_case("success-rate-of-chain").tasks)
    assert rosenbrock.find_row("hybrid").success_count == 6
    assert rosenbrock.find_row("hybrid").expected_evaluations <= 5000
    plain, hybrid = sphere.find_row("plain"), sphere.find_row("hybrid")
    assert hybrid.expected_evaluations == plain.expected_evaluations  # `polish` runs afterwards


def test_rounding_error_is_not_a_significant_win(run_case):
    results = run_case("negligible-difference")
    (comparison,) = results.tasks[0].comparisons
    assert (comparison.difference, comparison.better) == (0, None)
    assert "tie for the lead" in results.verdict


def test_expected_evaluations_are_not_ranked_across_targets(run_case):
    results = run_case("different-targets-ranked")
    tables = build_task_specific_tables(results.tasks[0].leaderboard)
    assert [len(table.rows) for table in tables] == [1, 1]
    assert "fewest" not in results.verdict


def test_target_value_gives_all_arms_one_success_table(run_case):
    results = run_case("different-targets-ranked", "s.target_value=0.01")
    (table,) = build_task_specific_tables(results.tasks[0].leaderboard)
    assert (table.rows[0].cells[:2], len(table.rows)) == (["g[stop_at=0.0001]", "6/6 (100%)"], 3)


def test_limit_that_is_met_exactly_is_feasible(run_case):
    assert set(run_case("limit-met-exactly").trials["best"]) == {3}


def run_linear_data(noise, trainer="linear"):
    x, errors = np.random.default_rng(0).normal(size=(2, 80))
    frame = pd.DataFrame({"x": x, "y": 2 * x + noise * errors})
    spec = f'dataset d {{ source = file("d"), inputs = [x], target = y }}\ntrainer t = {trainer}'
    return gaexp.run(spec, data={"d": frame}, workers=1)


@pytest.mark.parametrize("trainer", ["linear", "constant"])
@pytest.mark.parametrize(("noise", "is_stated"), [(0.05, True), (0.5, False)])
def test_verdict_states_near_perfect_linear_fit(trainer, noise, is_stated):
    assert ("fits almost perfectly" in run_linear_data(noise, trainer).verdict) == is_stated


def test_later_stage_reaches_stop_at_on_a_dataset():
    chain = "ga { population = 4, generations = 1, stop_at = 0.02 } then backprop"
    row = run_linear_data(0.1, chain).tasks[0].leaderboard.find_row("t")
    assert row.success_count == 1
    assert 8 < row.expected_evaluations < row.median_evaluations

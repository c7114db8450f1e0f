import json

import numpy as np
import pytest

import gaexp
from tests.gaexp.result_factories import FAILED, make_problem_results

SPEC = """
title = "<b>Bowls</b>"
repeats = 6
problem bowl { variables { x = real(-1, 1) }, minimize = x^2 }
trainer g = ga { population = sweep(4, 30), generations = 3 }
"""


@pytest.fixture(scope="module")
def results():
    return gaexp.run(SPEC, workers=1)


def test_trials_has_column_per_axis_metric_and_variable(results):
    trials = results.trials
    assert trials["cell.population"].tolist() == [4] * 6 + [30] * 6
    assert trials["best"].tolist() == pytest.approx((trials["solution.x"] ** 2).tolist())


def test_history_ends_at_each_trial_score(results):
    final_scores = results.history.groupby(["arm", "repeat"], sort=False)["best"].last()
    assert final_scores.tolist() == pytest.approx(results.trials["best"].tolist())


def test_comparisons_frame_matches_json(results):
    (row,), (entry,) = results.comparisons.to_dict("records"), results.to_json()["comparisons"]
    assert [row["low"], row["high"]] == entry["interval"]
    assert all(row[key] == entry[key] for key in ("task", "metric", "a", "b", "p", "test"))


def test_empty_frames_keep_their_columns():
    results = make_problem_results({"a": [1.0]})
    assert {"a", "b", "low", "p_adjusted"} <= set(results.comparisons)
    assert {"arm", "evaluations"} <= set(results.history)


def test_to_json_is_strict_when_arm_always_fails():
    results = make_problem_results(*[{"a": np.arange(6.0), "b": [FAILED] * 6}] * 2)
    output = json.loads(json.dumps(results.to_json(), allow_nan=False))
    assert output["comparisons"][0]["difference"] is None
    assert output["comparisons"][0]["better"] == "a"
    assert [arm["mean_rank"] for arm in output["ranking"]["arms"]] == [1, 2]


def test_repr_html_escapes_title_and_shows_table(results):
    page = results._repr_html_()
    assert "&lt;b&gt;Bowls" in page
    assert "<td>g[population=30]</td>" in page
    assert repr(results) == results.verdict


def test_against_suggests_closest_arm_name(results):
    assert results.against("g[population = 4]").reference == "g[population=4]"
    with pytest.raises(gaexp.Refusal, match=r"g\[population=30\]") as raised:
        results.against("g[population=300]")
    assert raised.value.code == "unknown-name"

"""The main use case, end to end, on the Fulda data."""

import shutil

import numpy as np
import pandas as pd
import pytest

import gaexp
from gaexp.store.records import PlannedTrial

SHORT = ["repeats=2", "bp.epochs=30", "search.generations=5"]


@pytest.fixture
def flood(specs_directory, tmp_path):
    (tmp_path / "data").mkdir()
    shutil.copy(specs_directory / "data/fulda_climate.csv", tmp_path / "data")
    return shutil.copy(specs_directory / "flood.gax", tmp_path)


def read_blobs(results, name):
    return [results.store.read_blob(trial.key, name) for trial in results.plan.iter_trials()]


def test_flood_baselines_and_hybrid_reach_known_scores(flood):
    medians = gaexp.run(flood).trials.groupby("arm")["test.nse"].median()
    assert medians["persistence"] == pytest.approx(0.884, abs=5e-4)
    assert medians["linear"] == pytest.approx(0.930, abs=5e-4)
    assert medians["ga_bp"] >= 0.93


def test_run_computes_only_changed_trials(flood, tmp_path):
    assert gaexp.run(flood, set=SHORT).computed_count == 12
    assert gaexp.run(flood, set=[*SHORT, 'title="Other"', "metric=mae"]).computed_count == 0
    # This changes the arms search and ga_bp.
    assert gaexp.run(flood, set=[*SHORT, "search.population=20"]).computed_count == 4
    assert gaexp.run(flood, set=[*SHORT, "repeats=3"]).computed_count == 6
    assert gaexp.run(flood, set=SHORT, fresh=True).computed_count == 12
    table = tmp_path / "data/fulda_climate.csv"
    table.write_bytes(table.read_bytes().replace(b",0.6,110", b",0.6,111"))
    assert gaexp.run(flood, set=SHORT).computed_count == 12


def test_pipeline_is_independent_of_test_rows(flood, specs_directory):
    frame = pd.read_csv(specs_directory / "data/fulda_climate.csv", comment="#")
    inflated = frame.copy()
    inflated.loc[len(frame) - 549 :, ["Q", "Prec"]] *= 1000  # 548 test rows and the last day
    original, perturbed = (
        gaexp.run(flood, set=SHORT, data={"fulda": f}) for f in (frame, inflated)
    )
    assert read_blobs(original, "pipeline") == read_blobs(perturbed, "pipeline")
    assert (perturbed.trials["test.rmse"] > 100 * original.trials["test.rmse"]).all()


def test_backprop_starts_from_best_weights_of_ga(flood):
    results = gaexp.run(flood, set=SHORT)
    (task,) = results.plan.tasks
    search, hybrid = task.arms[1:3]
    ga, backprop = results.load_curves(PlannedTrial(task, hybrid, 0))
    assert backprop.series["train"][0] == pytest.approx(ga.series["best"][-1], rel=1e-5)
    rescored = results.trial_results[PlannedTrial(task, search, 0).key].metrics["train.mse"]
    assert rescored == pytest.approx(ga.series["best"][-1], rel=1e-4)


def test_model_predictions_reproduce_test_score(flood, specs_directory):
    results = gaexp.run(flood, set=SHORT)
    frame = pd.read_csv(specs_directory / "data/fulda_climate.csv", comment="#")
    predicted = results.model("ga_bp").predict(frame)["predicted"]
    errors = (predicted - frame["Q"].shift(-1)).dropna().iloc[-548:]
    best = results.trials.query("arm == 'ga_bp'").nlargest(1, "validation.nse")
    assert np.sqrt((errors**2).mean()) == pytest.approx(best["test.rmse"].item(), rel=1e-6)

"""A store written by the first release. Never regenerate it: every later release must open it."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import gaexp
from gaexp.store.database import Store

FORMAT_1_DIRECTORY = Path(__file__).parent / "format_1"
TEST_RMSE = [5.828231, 6.223869, 5.678058]


def test_store_reads_format_1_and_accepts_new_runs(tmp_path, registry):
    shutil.copy(FORMAT_1_DIRECTORY / "results.sqlite", tmp_path)
    store = Store(tmp_path)
    (run,) = store.iter_runs()
    results = gaexp.Results(run.plan, store, registry)
    assert results.trials["test.rmse"][:3].tolist() == pytest.approx(TEST_RMSE)
    assert results.history["step"].tolist() == [0, 1, 2] * 3
    assert results.comparisons["p"][0] == pytest.approx(0.010218, abs=1e-6)
    rows = pd.DataFrame({"rain": [2.7, 1.1], "gate": "shut"})
    predicted = results.model("bp").predict(rows)["predicted"]
    assert predicted.tolist() == pytest.approx([25.148061, 23.442329], rel=1e-5)

    gaexp.run(FORMAT_1_DIRECTORY / "river.gax", store=tmp_path, set=["bp.epochs=4"])
    assert store.get_trial_results().keys() > results.trial_results.keys()


def test_show_finds_format_1_results_by_config_hash(tmp_path):
    shutil.copy(FORMAT_1_DIRECTORY / "results.sqlite", tmp_path)
    trials = gaexp.show(FORMAT_1_DIRECTORY / "river.gax", store=tmp_path).trials
    assert trials["state"].eq("done").all()
    assert trials["test.rmse"][:3].tolist() == pytest.approx(TEST_RMSE)
    edited = gaexp.show(
        FORMAT_1_DIRECTORY / "river.gax", store=tmp_path, set=["bp.epochs=4"]
    ).trials
    assert edited.query("arm == 'bp'")["state"].eq("pending").all()

"""Stale results are pending, and every recorded run stays reachable."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import gaexp
from gaexp.cli import create_app
from gaexp.execution import planning, refit
from gaexp.store.database import FORMAT, Store

FORMAT_1_DIRECTORY = Path(__file__).parent / "format_1"
PROBLEM_SPEC = """
repeats = 1
evaluations = 3
problem p { variables { x = real(0, 1) }, minimize = simulate(x) }
trainer r = random_search
"""
DATASET_SPEC = """
repeats = 2
dataset d { source = file("d.csv"), inputs = [x], target = y, split = kfold(3) }
trainer t = linear
"""
PLUGIN = """
import functools, subprocess, sys
from pathlib import Path

import gaexp

PATH = Path(__file__).with_name("offset.txt")
{}

@gaexp.function{}
def simulate(x):
    return {}
"""
READING_PLUGINS = {
    "call": PLUGIN.format("", "", "float(PATH.read_text())"),
    "import": PLUGIN.format("OFFSET = float(PATH.read_text())", "", "OFFSET"),
    "declared": PLUGIN.format(
        "COMMAND = [sys.executable, '-SIc', f'print(open({str(PATH)!r}).read())']",
        "(depends_on=['offset.txt'])",
        "float(subprocess.check_output(COMMAND))",
    ),
}


@pytest.fixture(autouse=True)
def isolate_process_state(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


@pytest.fixture
def upgrade_gaexp(monkeypatch):
    """A function that changes the hash of the core, and with it every trial key."""
    return lambda: monkeypatch.setattr(planning, "compute_package_hash", lambda package: "new")


@pytest.fixture
def dataset_spec(write_file):
    x, noise = np.random.default_rng(0).normal(size=(2, 60))
    write_file("d.csv", pd.DataFrame({"x": x, "y": x + noise}).to_csv(index=False))
    return write_file("s.gax", DATASET_SPEC)


def invoke_cli(line):
    return CliRunner().invoke(create_app(), line.split(), catch_exceptions=False)


def get_error_code(function, *arguments, **options):
    with pytest.raises(gaexp.SpecError) as raised:
        function(*arguments, **options)
    return raised.value.diagnostics[0].code


def get_best(results):
    (trial,) = results.to_json()["trials"]
    return trial["metrics"]["best"] if trial["state"] == "done" else trial["state"]


def interrupt_run(spec):
    def raise_interrupt(status):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gaexp.run(spec, workers=1, progress_callback=raise_interrupt)


def load_function(path):
    """As an object, it runs in this process, which is faster than starting a worker."""
    return gaexp.load_registry([path]).get_component("function", "simulate").target


def test_edited_plugin_is_pending_and_its_run_stays_reachable(write_file, upgrade_gaexp):
    spec, plugin = write_file("s.gax", PROBLEM_SPEC), write_file("m.py", PLUGIN.format("", "", 1))
    gaexp.run(spec, plugins=[plugin], workers=1)
    upgrade_gaexp()
    assert get_best(gaexp.show(spec, plugins=[plugin])) == 1
    plugin.write_text(PLUGIN.format("", "", 2))
    results = gaexp.show(spec, plugins=[plugin])
    assert get_best(results) == "pending"
    assert "m.py" in results.stale_reason
    assert get_error_code(gaexp.write_report, results, "r.html") == "stale-results"
    plugin.unlink()
    assert get_best(gaexp.show(spec, run=1)) == 1


@pytest.mark.parametrize("kind", READING_PLUGINS)
def test_file_that_function_reads_belongs_to_key(write_file, kind):
    spec, plugin = write_file("s.gax", PROBLEM_SPEC), write_file("m.py", READING_PLUGINS[kind])

    def run_with_offset(offset):
        write_file("offset.txt", str(offset))
        results = gaexp.run(spec, plugins=[load_function(plugin)], workers=1)
        return get_best(results), results.computed_count

    assert [run_with_offset(1), run_with_offset(1)] == [(1, 1), (1, 0)]
    write_file("offset.txt", "2")
    pending = gaexp.show(spec, plugins=[load_function(plugin)])
    assert get_best(pending) == "pending"
    assert "offset.txt" in pending.stale_reason
    assert [run_with_offset(2), run_with_offset(2), run_with_offset(1)] == [(2, 1), (2, 0), (1, 0)]
    assert [get_best(gaexp.show(spec, run=number)) for number in (1, 3)] == [1, 2]


def test_file_read_in_worker_is_verified_in_copied_project(write_file, tmp_path):
    spec = write_file("a/s.gax", PROBLEM_SPEC)
    write_file("a/offset.txt", "1")
    gaexp.run(spec, plugins=[write_file("a/m.py", READING_PLUGINS["call"])], workers=1)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert get_best(gaexp.show("b/s.gax", plugins=["b/m.py"])) == 1
    write_file("b/offset.txt", "2")
    assert get_best(gaexp.show("b/s.gax", plugins=["b/m.py"])) == "pending"
    assert get_best(gaexp.show("a/s.gax", plugins=["a/m.py"])) == 1


def test_file_that_input_formula_reads_belongs_to_key(dataset_spec, write_file):
    plugin = write_file("m.py", PLUGIN.format("", "", "x ** float(PATH.read_text())"))
    dataset_spec.write_text(DATASET_SPEC.replace("[x]", "[simulate(x)]"))
    scores = []
    for exponent in "121":
        write_file("offset.txt", exponent)
        results = gaexp.run(dataset_spec, plugins=[load_function(plugin)], workers=1)
        scores.append(results.trials["test.rmse"][0])
    assert scores[0] == scores[2] < scores[1]
    assert results.computed_count == 0


def test_missing_declared_file_is_rejected(write_file):
    plugin = write_file("m.py", READING_PLUGINS["declared"])
    assert get_error_code(gaexp.run, PROBLEM_SPEC, plugins=[plugin]) == "unreadable-file"


def test_edited_helper_module_is_imported_again(write_file):
    plugin = write_file("m.py", PLUGIN.format("from edited_helper import OFFSET", "", "OFFSET"))
    for offset in (1, 2):
        write_file("edited_helper.py", f"OFFSET = {offset}")
        assert load_function(plugin)(0) == offset


def test_module_that_script_function_imports_belongs_to_key(write_file, tmp_path):
    sys.path.append(str(tmp_path))
    helper, keys = write_file("script_helper.py", "def compute(x): return 1"), []
    script = "from script_helper import compute\ndef simulate(x): return compute(x)"
    exec(script, namespace := {"__name__": "__main__"})
    function = gaexp.function(namespace["simulate"])
    for offset in (1, 1, 2):
        helper.write_text(f"def compute(x): return {offset}")
        keys.append(planning.build_plan(gaexp.check(PROBLEM_SPEC, plugins=[function])).arm_keys)
    assert keys[0] == keys[1] != keys[2]


def test_interrupted_run_after_upgrade_hides_no_result(dataset_spec, upgrade_gaexp):
    expected = gaexp.run(dataset_spec, workers=1).to_json()
    upgrade_gaexp()
    interrupt_run(dataset_spec)
    assert "Dropped" not in invoke_cli("gc s.gax --keep 1 --yes").stdout
    displayed = gaexp.show(dataset_spec).to_json()
    assert (displayed["trials"], displayed["code"], displayed["run"]) == (
        expected["trials"],
        expected["code"],
        1,
    )
    assert expected["code"]["gaexp"][:8] in invoke_cli("show s.gax").stdout
    invoke_cli("report s.gax -o report.html")
    assert Path("report.html").read_text().count(expected["code"]["gaexp"][:8]) == 2


def test_show_applies_metric_and_repeats_to_run_before_upgrade(dataset_spec, upgrade_gaexp):
    overrides = ["metric=mae", "repeats=1"]
    gaexp.run(dataset_spec, workers=1)
    expected = gaexp.show(dataset_spec, set=overrides)
    upgrade_gaexp()
    results = gaexp.show(dataset_spec, set=overrides)
    assert results.tasks[0].leaderboard.comparison_metric == "test.mae"
    assert results.verdict == expected.verdict


def test_results_report_library_versions_that_computed_them(dataset_spec, monkeypatch):
    monkeypatch.setattr(planning, "_get_environment", lambda: {"gaexp": "1", "numpy": "1"})
    gaexp.run(dataset_spec, workers=1)
    monkeypatch.setattr(planning, "_get_environment", lambda: {"gaexp": "1", "numpy": "2"})
    assert gaexp.run(dataset_spec, workers=1).plan.environment["numpy"] == "1"
    assert gaexp.show(dataset_spec).plan.environment["numpy"] == "1"
    assert gaexp.run(dataset_spec, set="repeats=3").plan.environment["numpy"] == "1 and 2"


def test_refitted_model_is_stored_and_outlives_upgrade(dataset_spec, upgrade_gaexp, monkeypatch):
    frame, results = pd.read_csv("d.csv"), gaexp.run(dataset_spec, workers=1)
    gaexp.export(results, "first.gaxm", "t")
    monkeypatch.setattr(refit, "fit_arm", None)
    gaexp.export(gaexp.show(dataset_spec), "second.gaxm", "t")
    assert Path("first.gaxm").read_bytes() == Path("second.gaxm").read_bytes()
    upgrade_gaexp()
    predicted = gaexp.show(dataset_spec).model("t").predict(frame)["predicted"]
    assert predicted.tolist() == pytest.approx(np.polyval(np.polyfit(frame.x, frame.y, 1), frame.x))


def test_model_is_not_refitted_by_other_code(dataset_spec, upgrade_gaexp):
    results = gaexp.run(dataset_spec, workers=1)
    rows = results.store.load_artifact(next(results.plan.iter_trials()).key, "test_rows")
    upgrade_gaexp()
    model, is_last_fold = gaexp.show(dataset_spec).model("t"), rows.fold_indices == 2
    predicted = model.predict(pd.read_csv("d.csv"))["predicted"][rows.line_numbers - 2]
    assert predicted[is_last_fold].tolist() == pytest.approx(rows.predicted[is_last_fold, 0])
    assert "not refitted" in model.about[1]


def test_predict_says_that_data_changed(dataset_spec, write_file):
    gaexp.run(dataset_spec, workers=1)
    write_file("d.csv", f"{Path('d.csv').read_text()}1.5,2.5\n")
    with pytest.raises(gaexp.Refusal, match="the data") as raised:
        invoke_cli("predict s.gax d.csv")
    assert raised.value.code == "stale-results"


@pytest.mark.parametrize("invalid_file", ["d.csv", "s.gax"])
def test_recorded_run_needs_no_valid_spec_or_data(dataset_spec, write_file, invalid_file):
    expected = gaexp.run(dataset_spec, workers=1).to_json()["trials"]
    write_file("new.csv", "x\n0.5\n")
    write_file(invalid_file, "{")
    with pytest.raises(gaexp.SpecError, match="--run 1"):
        invoke_cli("show s.gax")
    (run,) = json.loads(invoke_cli("runs s.gax --json").stdout)["runs"]
    assert (run["number"], run["state_counts"]) == (1, {"done": len(expected)})
    assert json.loads(invoke_cli("show s.gax --run 1 --json").stdout)["trials"] == expected
    invoke_cli("report s.gax --run 1 -o trials.csv")
    assert len(pd.read_csv("trials.csv")) == len(expected)
    assert run["code"] in invoke_cli("export s.gax --run 1 -o m.gaxm").stdout
    predictions = invoke_cli("predict s.gax new.csv --run 1").stdout
    assert predictions == invoke_cli("predict m.gaxm new.csv").stdout


@pytest.mark.parametrize(
    ("options", "code"), [("--run 2", "no-results"), ("--run 1 --set seed=1", "invalid-argument")]
)
def test_show_rejects_invalid_run(dataset_spec, options, code):
    gaexp.run(dataset_spec, workers=1)
    assert get_error_code(invoke_cli, f"show s.gax {options}") == code


def test_run_validates_against_before_it_starts(dataset_spec, tmp_path):
    assert get_error_code(invoke_cli, "run s.gax --against typo") == "unknown-name"
    assert not (tmp_path / ".gaexp").exists()


@pytest.mark.parametrize("other_name", ["other.gax", "other/s.gax"])
def test_gc_keeps_runs_of_other_specs_in_shared_store(write_file, other_name):
    text = "repeats = 1\nevaluations = 3\nproblem p = sphere\ntrainer r = random_search"
    for name, seed in [(other_name, 1), ("s.gax", 2), ("s.gax", 3)]:
        gaexp.run(write_file(name, f"seed = {seed}\n{text}"), store="shared", workers=1)
    invoke_cli("gc s.gax --store shared --keep 1 --yes")
    runs = gaexp.list_runs("s.gax", store="shared")
    assert [(run.number, run.state_counts) for run in runs] == [(1, {"done": 1}), (3, {"done": 1})]
    assert len(Store(Path("shared")).get_trial_results()) == 2


def test_format_1_store_is_migrated_only_by_a_run(tmp_path):
    spec, path = FORMAT_1_DIRECTORY / "river.gax", tmp_path / "results.sqlite"
    shutil.copy(FORMAT_1_DIRECTORY / "results.sqlite", path)
    original, results = path.read_bytes(), gaexp.show(spec, store=tmp_path, run=1)
    gaexp.show(spec, store=tmp_path).model("bp")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == original
    gaexp.run(spec, store=tmp_path, set="repeats=1", workers=1)
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA user_version").fetchall() == [(FORMAT,)]
    assert gaexp.show(spec, store=tmp_path, run=1).verdict == results.verdict


def test_format_1_run_is_pending_once_its_plugin_is_modified(
    write_file, upgrade_gaexp, monkeypatch
):
    spec, plugin = write_file("s.gax", PROBLEM_SPEC), write_file("m.py", PLUGIN.format("", "", 1))
    with monkeypatch.context() as patch:
        patch.setattr(planning._CodeHasher, "get_code_hashes", lambda self: {})
        gaexp.run(spec, plugins=[load_function(plugin)], workers=1)
    upgrade_gaexp()
    assert get_best(gaexp.show(spec, plugins=[plugin])) == 1
    plugin.write_text(PLUGIN.format("", "", 2))
    assert get_best(gaexp.show(spec, plugins=[plugin])) == "pending"

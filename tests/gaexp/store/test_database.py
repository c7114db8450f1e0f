import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

import gaexp
from gaexp.execution import planning
from gaexp.store import locking
from gaexp.store.database import FORMAT, Store

SPEC = """
repeats = 2
problem p = sphere(dimensions = 2)
trainer g = ga { population = 6, generations = 3 }
"""


@pytest.fixture
def spec(write_file):
    return write_file("s.gax", SPEC)


def set_newer_format(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute(f"PRAGMA user_version = {FORMAT + 1}")


def write_foreign_database(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE birds (name)")


@pytest.mark.parametrize(
    ("corrupt", "code"),
    [
        (set_newer_format, "unsupported-format-version"),
        (write_foreign_database, "store-unusable"),
        (lambda path: path.write_bytes(b"not a database" * 50), "store-unusable"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "store-unusable"),
        (
            lambda path: path.write_bytes(path.read_bytes()[:-4096] + b"\xff" * 4096),
            "store-unusable",
        ),
    ],
)
def test_store_rejects_unusable_file_without_modifying_it(spec, corrupt, code):
    path = gaexp.run(spec).store.path
    corrupt(path)
    before = path.read_bytes()
    with pytest.raises(gaexp.Refusal) as raised:
        gaexp.run(spec)
    assert raised.value.code == code
    assert path.read_bytes() == before


def test_show_reports_unstored_trials_as_pending(spec):
    with pytest.raises(gaexp.Refusal) as raised:
        gaexp.show(spec)
    assert raised.value.code == "no-results"
    gaexp.run(spec)
    states = gaexp.show(spec, set=["repeats=3"]).trials["state"]
    assert states.tolist() == ["done", "done", "pending"]


def test_show_finds_results_after_upgrade_but_run_recomputes(spec, monkeypatch):
    before = gaexp.run(spec).to_json()["trials"]
    monkeypatch.setattr(planning, "compute_package_hash", lambda package: "upgraded")
    assert gaexp.show(spec).to_json()["trials"] == before
    assert gaexp.run(spec).computed_count == 2


def test_show_finds_results_after_new_baseline(write_file, specs_directory):
    @gaexp.component("trainer", is_baseline=True)
    def new_baseline(data):
        raise NotImplementedError

    path = (specs_directory / "data/satgpa.csv").as_posix()
    dataset = f'dataset d {{ source = file("{path}"), target = sex }}\n'
    spec = write_file("b.gax", dataset + "trainer t = linear")
    before = gaexp.run(spec, workers=1).to_json()["trials"]
    assert gaexp.show(spec, plugins=[new_baseline]).to_json()["trials"] == before
    write_file("b.gax", dataset + "trainer t = linear\ntrainer u = backprop")
    assert "pending" in gaexp.show(spec).trials["state"].tolist()


def test_gc_lists_before_deleting_and_keeps_referenced_trials(spec, run_cli):
    gaexp.run(spec, set=["g.population=8"])
    store = gaexp.run(spec).store
    assert "Nothing to drop" in run_cli("gc", spec, "--yes").stdout
    assert "2 trials to drop" in run_cli("gc", spec, "--keep", 1).stdout
    assert len(store.get_trial_results()) == 4
    assert "Dropped" in run_cli("gc", spec, "--keep", 1, "--yes").stdout
    assert (len(store.get_trial_results()), len(list(store.iter_runs()))) == (2, 1)
    assert gaexp.run(spec).computed_count == 0


def test_store_readers_do_not_affect_a_run(spec, tmp_path):
    directory, overrides = tmp_path / "monitored", ["repeats=300"]

    def poll_store():
        count = 0
        while not run.done():
            with suppress(gaexp.Refusal):
                is_locked = bool(locking.get_lock_owner(directory))
                count += is_locked + len(Store(directory).get_trial_results())
        return count

    with ThreadPoolExecutor() as threads:
        run = threads.submit(gaexp.run, spec, set=overrides, store=directory, workers=2)
        monitors = [threads.submit(poll_store) for _ in "ab"]
    assert all(monitor.result() for monitor in monitors)
    expected = gaexp.run(spec, set=overrides).trials["best"].tolist()
    assert run.result().trials["best"].tolist() == expected

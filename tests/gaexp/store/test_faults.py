"""Each fault of the database gets the advice that resolves it."""

import sqlite3
from contextlib import closing

import pytest

import gaexp
from gaexp.execution.trial_queue import TrialQueue
from gaexp.store import database
from gaexp.store.records import TrialResult, TrialUpdate

SPEC = "problem p = sphere\nevaluations = 5\ntrainer t = random_search"


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "BUSY_TIMEOUT_SECONDS", 0.01)
    gaexp.run(SPEC, store=tmp_path, workers=1)
    return database.Store(tmp_path, "write")


@pytest.fixture
def queue(store):
    """The queue of a fresh run, on a store whose rows are limited to 100 kB instead of 1 GB."""
    store._connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 100_000)
    return TrialQueue(store.begin_run(next(store.iter_runs()).plan, is_fresh=True), store, {})


def test_locked_database_is_reported_as_locked(store):
    with closing(sqlite3.connect(store.path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(gaexp.Refusal) as raised:
            store.get_trial_results()
    assert (raised.value.code, raised.value.hint[:15]) == ("store-locked", "Another program")
    assert store.get_trial_results()


@pytest.mark.parametrize(
    ("pragma", "advice"),
    [("max_page_count = 1", "Free some space"), ("query_only = 1", "Check the permissions")],
)
def test_failed_write_gets_matching_advice(store, pragma, advice):
    store._connection.execute(f"PRAGMA {pragma}")
    with pytest.raises(gaexp.Refusal) as raised:
        store.save_updates([TrialUpdate("k:0", TrialResult(), {"checkpoint": bytes(10**6)})])
    assert raised.value.code == "store-unusable"
    assert raised.value.hint.startswith(advice)


def test_trial_continues_without_storing_oversized_checkpoint(queue):
    (job,) = queue.fill_batch([], 1)
    update = TrialUpdate(job.key, TrialResult("pending", 0.5), {"checkpoint": bytes(100_001)})
    with pytest.warns(RuntimeWarning, match="checkpoint exceeds"):
        queue.record_updates([update])
    assert queue.store.read_blob(job.key, "checkpoint") is None
    assert queue.progress == {job.key: 0.5}
    assert queue.requeue_jobs([job], [update])[0].checkpoint == bytes(100_001)


def test_oversized_result_fails_only_its_trial(queue):
    (job,) = queue.fill_batch([], 1)
    queue.record_updates([TrialUpdate(job.key, TrialResult("done"), {"pipeline": bytes(100_001)})])
    result = queue.store.get_trial_results()[job.key]
    assert result.state == "failed"
    assert "limit-exceeded" in result.error

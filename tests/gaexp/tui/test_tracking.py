"""`RunTracker` on stores that the tests write directly."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

import gaexp
from gaexp.execution.planning import build_plan
from gaexp.store import locking
from gaexp.store.database import Store
from gaexp.store.records import TrialResult, TrialUpdate
from gaexp.tui.project import SpecConfig
from gaexp.tui.runs.snapshot import format_status_badge, format_trial_counts
from gaexp.tui.runs.tracking import RunTracker

DONE = TrialResult("done", 1.0)


@pytest.fixture
def tracked(write_file, tmp_path):
    path = write_file("bowl.gax", "repeats = 4\nproblem bowl = sphere\ntrainer search = ga\n")
    plan, store = build_plan(gaexp.check(path)), Store(tmp_path, "write")
    keys = [trial.key for trial in plan.iter_trials()]

    def save_results(*results):
        store.save_updates(map(TrialUpdate, keys, results, strict=False))

    tracker = RunTracker(SpecConfig(path, store=tmp_path))
    return SimpleNamespace(
        path=path, plan=plan, store=store, save_results=save_results, tracker=tracker
    )


def test_tracker_counts_partial_progress_and_estimates_remaining_time(
    tracked, tmp_path, monkeypatch
):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr("gaexp.execution.throughput.time", clock)
    with locking.acquire_lock(tmp_path):
        tracked.store.begin_run(tracked.plan)
        for now, results in ((0, []), (500, [DONE]), (530, [DONE, TrialResult(progress=0.5)])):  # noqa: B007
            tracked.save_results(*results)
            snapshot = tracked.tracker.poll()
    assert format_status_badge(snapshot).plain == "● running 37%"
    assert (
        format_trial_counts(snapshot).plain == "1/4 done · 2:30 left"
    )  # 2.5 trials at a minute each
    assert format_status_badge(tracked.tracker.poll()).plain == "‖ paused 37%"


def test_tracker_counts_retried_failure_as_pending(tracked, tmp_path):
    run = tracked.store.begin_run(tracked.plan)
    tracked.save_results(DONE, DONE, DONE, TrialResult("failed", 1.0, error="no"))
    tracked.store.end_run(run)
    assert format_status_badge(tracked.tracker.poll()).plain == "✗ 1 failed"
    with locking.acquire_lock(tmp_path):
        tracked.store.begin_run(tracked.plan)
        assert tracked.tracker.poll().state_counts == {"done": 3, "pending": 1}


def test_tracker_ignores_stored_results_in_fresh_run(tracked, tmp_path):
    tracked.save_results(*[DONE] * 4)
    with locking.acquire_lock(tmp_path):
        tracked.store.begin_run(tracked.plan, is_fresh=True)
        assert tracked.tracker.poll().state_counts == {"pending": 4}
        tracked.save_results(DONE)
    assert format_status_badge(tracked.tracker.poll()).plain == "‖ paused 25%"


def test_tracker_detects_spec_edit_and_deleted_store(tracked):
    tracked.store.begin_run(replace(tracked.plan, spec_text="# older\n"))
    assert format_status_badge(tracked.tracker.poll()).plain == "‖ paused 0%"
    tracked.save_results(*[DONE] * 4)
    assert format_status_badge(tracked.tracker.poll()).plain == "○ changed"
    assert tracked.tracker.poll() is tracked.tracker.poll()
    tracked.store.path.unlink()
    assert tracked.tracker.poll().phase == "not run"


def test_tracker_reports_why_run_failed_to_start(tracked, wait_until):
    tracked.path.write_text("trainer search = gaa\n")
    tracked.tracker.start_run(fresh=False)
    error = wait_until(lambda: tracked.tracker.poll().error)
    assert all(text in error for text in ("bowl.gax:1:1", '"gaa"', "[unknown-component]"))


def test_tracker_delivers_pause_sent_during_startup(gated_spec, wait_until):
    tracker = RunTracker(SpecConfig(gated_spec.path, plugins=tuple(gated_spec.plugins)))
    tracker.start_run(fresh=False)
    tracker.send_command("pause")
    wait_until(lambda: tracker.poll().phase == "paused")
    assert locking.get_lock_owner(gated_spec.store) is None

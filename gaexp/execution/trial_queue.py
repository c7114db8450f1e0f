"""The queue of a run's unfinished trials, which stores their updates."""

import math
import warnings
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from gaexp.exceptions import Refusal
from gaexp.execution.trial import Job
from gaexp.store.database import RunRecord, Store
from gaexp.store.records import PENDING, PlannedTask, PlannedTrial, TrialResult, TrialUpdate


class TrialQueue:
    """`call_timeouts` are the seconds that a call may take, by function key."""

    def __init__(self, run: RunRecord, store: Store, call_timeouts: Mapping[str, float]) -> None:
        self.store, self.call_timeouts = store, call_timeouts
        _, stored = store.get_changes(after=run.revision if run.is_fresh else 0)
        # Sorted by repeat, so that a partial run already compares all arms.
        trials = sorted(run.plan.iter_trials(), key=lambda trial: trial.repeat)
        for trial in trials:
            # A call that timed out may finish now. Those that did finish are stored.
            previous_timeout = stored.get(trial.key, PENDING).facts.get("call_timeout", math.inf)
            if previous_timeout < self._get_call_timeout(trial.task) < math.inf:
                del stored[trial.key]
        self.trials = {t.key: t for t in trials if not stored.get(t.key, PENDING).is_final}
        self.waiting = deque[Job]()
        for key, (task, arm, repeat) in self.trials.items():
            checkpoint = store.read_blob(key, "checkpoint") if key in stored else None
            job = Job(key, task.name, arm.name, arm.budget, run.plan.seed, repeat, checkpoint)
            self.waiting.append(replace(job, plugin_hash=arm.plugin_hash))
        self.resumed_count = sum(job.checkpoint is not None for job in self.waiting)
        self.progress = dict.fromkeys(self.trials, 0.0)
        """By key, for the unfinished trials only."""
        self.retry_keys: set[str] = set()
        """The trials of a lost worker. Each is alone in its next batch."""
        self.completed_trials: list[tuple[PlannedTrial, TrialResult]] = []

    def fill_batch(self, jobs: list[Job], size: int) -> list[Job]:
        """Return the unfinished `jobs`, followed by waiting ones up to `size` in total."""
        jobs = [job for job in jobs if job.key in self.progress]
        while self.waiting and len(jobs) < size:
            if jobs and {jobs[0].key, self.waiting[0].key} & self.retry_keys:
                break
            if (job := self.waiting.popleft()).key in self.progress:
                jobs.append(job)
        return jobs

    def requeue_jobs(self, jobs: Sequence[Job], updates: Sequence[TrialUpdate] = ()) -> list[Job]:
        """Requeue the `jobs` that have no update, and return the one that was suspended, if any."""
        self.waiting.extendleft(reversed(jobs[len(updates) :]))
        self.retry_keys -= {update.key for update in updates}
        return [
            replace(job, checkpoint=update.artifacts["checkpoint"])
            for job, update in zip(jobs, updates, strict=False)
            if update.result.state == "pending"
        ]

    def handle_worker_failure(self, jobs: Sequence[Job], error: str) -> None:
        """Retry `jobs`, as the failure may be transient. One that fails again, alone, is failed."""
        if len(jobs) == 1 and jobs[0].key in self.retry_keys:
            self.record_updates([TrialUpdate(jobs[0].key, TrialResult("failed", 1.0, error=error))])
        else:
            self.retry_keys.update(job.key for job in jobs)
            self.requeue_jobs(jobs)

    def cancel_trials(self, arm: str) -> None:
        """Cancel the unfinished trials of `arm`, or all if it is empty. Checkpoints are kept."""
        updates = []
        for key, progress in self.progress.items():
            if arm in ("", self.trials[key].arm.name):
                result = TrialResult("cancelled", progress)
                blob = self.store.read_blob(key, "checkpoint")
                updates.append(TrialUpdate(key, result, {"checkpoint": blob} if blob else {}))
        self.record_updates(updates)

    def record_updates(self, updates: Iterable[TrialUpdate]) -> None:
        """Store the `updates` of unfinished trials, and emit their warnings."""
        updates = [self._limit_size(update) for update in updates if update.key in self.progress]
        for update in updates:
            task, result = self.trials[update.key].task, update.result
            if "timed_out_calls" in result.facts:
                # 0 if they timed out in an earlier run, whose timeout is unknown here.
                timeout = self._get_call_timeout(task)
                result.facts["call_timeout"] = timeout if timeout < math.inf else 0.0
            if result.state == "failed":  # its retry must not get the same failures from the store
                for function_key in task.function_keys:
                    self.store.calls.delete_failures(function_key)
        if updates:
            self.store.save_updates(updates)
        for update in updates:
            trial = self.trials[update.key]
            self.progress[update.key] = update.result.progress
            if update.result.state != "pending":
                del self.progress[update.key]
                self.completed_trials.append((trial, update.result))
            if update.warning:
                warnings.warn(f"{trial}: {update.warning}", RuntimeWarning, stacklevel=1)

    def _limit_size(self, update: TrialUpdate) -> TrialUpdate:
        """A running trial needs no stored checkpoint, because `requeue_jobs` passes it on."""
        if self.store.can_store(update):
            return update
        if update.result.state == "pending":
            warning = "its checkpoint exceeds the store's limit of 1 GB, so an interrupted run "
            return replace(update, artifacts={}, warning=f"{warning}restarts this trial")
        message = "the model and predictions of this trial exceed the store's limit of 1 GB"
        error = Refusal(message, "Use a smaller model or fewer test rows.", code="limit-exceeded")
        return TrialUpdate(update.key, TrialResult("failed", 1.0, error=str(error)))

    def _get_call_timeout(self, task: PlannedTask) -> float:
        return min((self.call_timeouts[key] for key in task.function_keys), default=math.inf)

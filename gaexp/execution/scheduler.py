"""The options of a run, and the scheduler that dispatches batches to a pool."""

import math
import os
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

lazy import loky

from gaexp.components.component import Component, Part, is_valid_timeout
from gaexp.exceptions import Refusal
from gaexp.execution.call_broker import BrokerClient, CallBroker
from gaexp.execution.call_cache import CallCache
from gaexp.execution.input_monitor import InputMonitor
from gaexp.execution.planning import (
    find_components,
    find_python_functions,
    iter_declared_files,
    list_source_files,
)
from gaexp.execution.pools import LocalPool, Pool, Slot
from gaexp.execution.thread_limit import limit_threads
from gaexp.execution.trial import Job, WorkBatch, WorkerContext
from gaexp.execution.trial_queue import TrialQueue
from gaexp.execution.workers import create_start_error
from gaexp.experiment.experiment import Experiment
from gaexp.jit.kernel import get_last_compile_time
from gaexp.serialization.code_hash import get_package_name
from gaexp.store.database import Store
from gaexp.store.locking import read_commands
from gaexp.store.records import Plan, PlannedTrial, TrialResult, TrialUpdate
from gaexp.utils.file_tracking import get_import_digests
from gaexp.utils.limits import DEFAULT_STEP_TIMEOUT_SECONDS
lazy from gaexp.execution.dask_pool import DaskPool

POLL_INTERVAL_SECONDS = 0.1
SLICE_SECONDS, MAX_SLICE_SECONDS = 0.25, 4  # the time slice of a batch
CHECKPOINT_BYTES_PER_SECOND = 10_000_000  # larger checkpoints get longer time slices
CANCEL_GRACE_SECONDS = 2  # for a batch with a cancelled trial to end before it is killed
MAX_BATCH_SIZE = 512


@dataclass(frozen=True)
class RunStatus:
    """A snapshot of a run's progress."""

    trial_count: int
    """The trials that this run must compute."""
    resumed_count: int
    """Those of them that resume from a checkpoint."""
    finished_count: int
    progress: float
    """In trials, including the completed fractions of running ones."""
    worker_count: int
    seconds_since_compile: float | None
    """Since a kernel last started to compile; None if none has in this run."""
    completed_trials: list[tuple[PlannedTrial, TrialResult]]
    """The trials that ended since the previous status. Each is reported once it is stored."""
    call_count: int = 0
    """The stored calls of the run's Python objectives, including those of earlier runs."""


type ProgressCallback = Callable[[RunStatus], None]


class RunPaused(KeyboardInterrupt):
    """The run received a pause command. As after Ctrl-C, the next run resumes it."""


@dataclass(frozen=True)
class RunOptions:
    """The execution options of a run. Only `call_timeout` can change a result."""

    workers: int | None = None
    cluster: Any = None
    timeout: float = DEFAULT_STEP_TIMEOUT_SECONDS
    fresh: bool = False
    call_timeout: float | None = None

    def __post_init__(self) -> None:
        if self.call_timeout is not None and not is_valid_timeout(self.call_timeout):
            message = f"the call timeout must be a positive number, not {self.call_timeout!r}"
            raise Refusal(message, code="invalid-argument")
        if self.workers is not None and self.workers < 1:
            message = f"workers must be at least 1, not {self.workers}"
            raise Refusal(message, code="invalid-argument")
        if self.workers is not None and self.cluster is not None:
            hint = "Give either workers or a cluster."
            raise Refusal("a cluster has its own workers", hint, code="invalid-argument")

    def run_plan(
        self, experiment: Experiment, plan: Plan, store: Store, callback: ProgressCallback | None
    ) -> set[str]:
        """Run the trials of `plan` that have no final result in `store`, and return their keys."""
        run = store.begin_run(plan, self.fresh)
        groups, functions = experiment.task_groups, dict[str, Part]()
        for task, group in zip(plan.tasks, groups, strict=True):
            parts = find_python_functions(group.task)
            functions |= dict(zip(task.function_keys, parts, strict=True))
        timeouts = {
            key: self.call_timeout or function.tags["timeout"] or math.inf
            for key, function in functions.items()
        }
        queue = TrialQueue(run, store, timeouts)
        if queue.trials:
            tasks = {group.name: group.task for group in groups}
            chains = {(group.name, arm.name): arm.chain for group in groups for arm in group.arms}
            directory = experiment.source.directory.resolve()
            context = WorkerContext(experiment.registry, tasks, chains, directory, functions)
            components = find_components([[t.identity for t in tasks.values()], [*chains.values()]])
            monitor = _monitor_declared_files(components, plan, directory, store)
            pool = self._create_pool(context, components)
            broker = self._create_broker(pool, context, queue)
            scheduler = Scheduler(queue, pool, broker, context, self.timeout, monitor)
            with limit_threads():
                scheduler.run(callback)
        store.end_run(run)
        return set(queue.trials)

    def _create_broker(self, pool: Pool, context: WorkerContext, queue: TrialQueue) -> CallBroker:
        table, timeouts = queue.store.calls, queue.call_timeouts
        keys = {*trial.task.function_keys for trial in queue.trials.values()}
        caches = {key: CallCache(key, timeouts[key], context.directory) for key in keys}
        for cache in caches.values():
            cache.load_calls(table)
        has_thread = isinstance(pool, LocalPool) and pool.allows_thread
        in_process = {
            k: context.functions[k] for k in keys if has_thread and timeouts[k] == math.inf
        }
        return CallBroker(pool, caches, table, in_process)

    def _create_pool(self, context: WorkerContext, components: list[Component]) -> Pool:
        if self.cluster is not None:
            return DaskPool(context, self.cluster, {get_package_name(c.target) for c in components})
        registry, is_serial = context.registry, self.workers == 1
        is_trusted = all(registry.is_trusted(c, trust_objects=is_serial) for c in components)
        imported_files = get_import_digests(list_source_files(components, registry))
        return LocalPool(context, self.workers or loky.cpu_count(), is_trusted, imported_files)


def _monitor_declared_files(
    components: list[Component], plan: Plan, directory: Path, store: Store
) -> InputMonitor:
    """`directory` is the spec's. A declared directory may contain the store or Python's cache."""
    declared = {*map(os.path.normpath, iter_declared_files(c)) for c in components}
    digests = {os.path.normpath(directory / p): digest for p, digest in plan.file_digests.items()}
    store_directory = store.directory.resolve() if store.directory else None
    return InputMonitor(
        {
            path: digests[path]
            for path in sorted(declared & digests.keys())
            if Path(path).suffix != ".pyc" and Path(path).resolve().parent != store_directory
        }
    )


@dataclass
class _WorkerState:
    """A slot and its current batch."""

    slot: Slot
    client: BrokerClient
    future: Future[Any] | None
    jobs: list[Job] = field(default_factory=list)
    batch_size: int = 1
    submit_time: float = 0.0


@dataclass
class Scheduler:
    """Runs the trials of `queue` on `pool` until all have ended or the run is paused."""

    queue: TrialQueue
    pool: Pool
    broker: CallBroker
    context: WorkerContext
    timeout: float
    """The seconds after which a step is considered hung. A request for calls restarts them."""
    monitor: InputMonitor
    workers: list[_WorkerState] = field(default_factory=list)
    handled_command_count: int = 0

    def run(self, callback: ProgressCallback | None) -> None:
        start_time, queue, broker, workers = time.time(), self.queue, self.broker, self.workers
        try:
            while queue.progress:
                slots = self.pool.create_slots([w.slot for w in workers], len(queue.progress))
                workers += [_WorkerState(slot, BrokerClient(broker), slot.ready) for slot in slots]
                broker.update_workers()
                self._dispatch_batches()
                if callback:
                    callback(self._create_status(start_time))
                futures = [worker.future for worker in workers if worker.future]
                wait([*futures, broker.wakeup], POLL_INTERVAL_SECONDS, FIRST_COMPLETED)
                updates = [*self._collect_updates(worker) for worker in list(workers)]
                self._dispatch_batches()  # first, so that no slot waits for the disk
                broker.save_calls(self.monitor.reject_changes)  # which also covers `updates`
                queue.record_updates(updates)
                self._handle_commands()
        finally:
            broker.close()
            for worker in list(workers):
                self._remove_worker(worker)
            self.pool.close()
            broker.save_calls(self.monitor.reject_changes)
            if callback and queue.completed_trials:  # the last ones, also of an interrupted run
                callback(self._create_status(start_time))

    def _dispatch_batches(self) -> None:
        queue = self.queue
        for worker in [worker for worker in self.workers if worker.future is None]:
            if worker.slot.is_retired:
                self._remove_worker(worker)
                queue.requeue_jobs(worker.jobs)
                continue
            balanced_size = -(-len(queue.waiting) // (2 * len(self.workers)))
            worker.jobs = queue.fill_batch(worker.jobs, min(worker.batch_size, balanced_size))
            if worker.jobs:
                save_seconds = len(worker.jobs[0].checkpoint or b"") / CHECKPOINT_BYTES_PER_SECOND
                seconds = min(SLICE_SECONDS + save_seconds, MAX_SLICE_SECONDS)
                # In a retry, the broker makes all calls, since one may have ended the worker.
                is_retry = worker.jobs[0].key in queue.retry_keys
                fast_functions = frozenset() if is_retry else self.broker.get_fast_functions()
                has_idle_workers = self.pool.size > len(queue.progress)
                batch = WorkBatch(worker.jobs, seconds, fast_functions, has_idle_workers)
                worker.future = worker.slot.submit(batch, worker.client)
                worker.submit_time = time.monotonic()

    def _collect_updates(self, worker: _WorkerState) -> list[TrialUpdate]:
        if worker.future is None:
            return []
        if not worker.future.done():
            self._enforce_timeouts(worker)
            return []
        if error := worker.future.exception():
            self._handle_lost_worker(worker, error)
            return []
        updates: list[TrialUpdate] = worker.future.result() or []
        # A suspended trial stays with its worker, where it is already built.
        worker.jobs, worker.future = self.queue.requeue_jobs(worker.jobs, updates), None
        worker.batch_size = min(4 * len(updates) + 1, MAX_BATCH_SIZE)
        return updates

    def _enforce_timeouts(self, worker: _WorkerState) -> None:
        """Kill `worker` if it hangs, or if it keeps running a cancelled trial."""
        queue, jobs = self.queue, worker.jobs
        elapsed = time.monotonic() - worker.submit_time if jobs else 0
        step_seconds = min(elapsed, time.monotonic() - worker.client.resume_time)
        if step_seconds > self.timeout + SLICE_SECONDS:
            if len(jobs) == 1:  # the hung trial is known, so it needs no retry
                queue.retry_keys.add(jobs[0].key)
            self._remove_worker(worker)
            message = f"one step of {self._describe_components(jobs[0])} took over "
            message += f"{self.timeout:g} seconds. If it is only slow, raise --timeout"
            queue.handle_worker_failure(jobs, message)
        elif elapsed > CANCEL_GRACE_SECONDS and any(job.key not in queue.progress for job in jobs):
            self._remove_worker(worker)
            queue.requeue_jobs(jobs)

    def _handle_lost_worker(self, worker: _WorkerState, error: BaseException) -> None:
        self._remove_worker(worker)
        if worker.jobs:
            message = f"the worker died twice in {self._describe_components(worker.jobs[0])}"
            self.queue.handle_worker_failure(worker.jobs, f"{message}\n{error}")
        elif not isinstance(error, ConnectionError):
            raise create_start_error(error)

    def _remove_worker(self, worker: _WorkerState) -> None:
        self.workers.remove(worker)
        worker.client.is_closed = True
        worker.slot.kill()

    def _describe_components(self, job: Job) -> str:
        """Name the third-party components of `job`, or else its trainer."""
        registry, chain = self.context.registry, self.context.chains[job.task, job.arm]
        components = find_components([chain, self.context.tasks[job.task].identity])
        untrusted = [c for c in components if not registry.is_trusted(c, trust_objects=False)]
        names = [f'the {c.kind} "{c.name}" of {registry.providers[c]}' for c in untrusted]
        return " or ".join(names) or str(chain)

    def _handle_commands(self) -> None:
        for command, arm in read_commands(self.queue.store.directory)[self.handled_command_count :]:
            self.handled_command_count += 1
            if command == "pause":
                raise RunPaused
            self.queue.cancel_trials(arm)

    def _create_status(self, start_time: float) -> RunStatus:
        queue, compile_time = self.queue, get_last_compile_time()
        finished_count = len(queue.trials) - len(queue.progress)
        fractions = [queue.progress.get(w.jobs[0].key, 0) for w in self.workers if w.jobs]
        completed_trials, queue.completed_trials = queue.completed_trials, []
        return RunStatus(
            len(queue.trials),
            queue.resumed_count,
            finished_count,
            finished_count + sum(fractions),
            self.pool.size,
            time.time() - compile_time if compile_time >= start_time else None,
            completed_trials,
            sum(len(cache.results) for cache in self.broker.caches.values()),
        )

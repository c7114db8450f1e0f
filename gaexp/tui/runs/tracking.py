"""Starts `gaexp run` processes, and polls the stores for progress, whoever started the run."""

import asyncio
import os
import subprocess
import sys
import time
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from threading import Lock

from textual.message import Message
from textual.message_pump import MessagePump

from gaexp.exceptions import Refusal, SpecError
from gaexp.execution.throughput import COMPILING_MESSAGE, ThroughputEstimator
from gaexp.language.document import read_source
from gaexp.store import locking
from gaexp.store.database import FILE_NAME, RunRecord, Store, get_default_store_directory
from gaexp.store.records import PENDING, TrialResult
from gaexp.tui.project import Project, SpecConfig
from gaexp.tui.runs.snapshot import RunPhase, RunSnapshot

LOG_FILE_NAME, LOG_TAIL_LINES = "run.log", 40
RUN_ENVIRONMENT = {
    "PYTHONIOENCODING": "utf-8",
    "PYTHONSAFEPATH": "1",  # a "random.py" in the working directory must not be imported
}
NORMAL_EXIT_CODES = (0, 130)  # finished, paused
MIN_POLL_SECONDS, MAX_POLL_SECONDS = 0.2, 1.5
MAX_CPU_FRACTION = 0.1
"""The poll interval grows so that polling and redrawing use at most this fraction of one core."""
DIRECTORY_POLL_SECONDS = 1.0
"""The interval for listing the directory and for polling the specs that are not displayed."""


class RunProcess:
    """A detached `gaexp run` process, which outlives the app and its terminal."""

    def __init__(self, arguments: list[str], store_directory: Path) -> None:
        self._log_path = store_directory / LOG_FILE_NAME
        try:
            store_directory.mkdir(parents=True, exist_ok=True)
            with self._log_path.open("wb") as log:
                self._process = subprocess.Popen(
                    [sys.executable, "-m", "gaexp", "run", *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=os.environ | RUN_ENVIRONMENT,
                    start_new_session=True,
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
        except OSError as error:
            message = f'cannot run in "{store_directory}": {error.strerror}'
            hint = "Pass a writable directory with --store."
            raise Refusal(message, hint, code="unwritable-file") from None

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def read_log_tail(self) -> str:
        with suppress(OSError):
            lines = self._log_path.read_text(errors="replace").splitlines()
            return "\n".join(lines[-LOG_TAIL_LINES:])
        return ""


class IncrementalStoreReader:
    """Holds the trial results of a store's latest run, and reads only the rows that changed."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._reset(inode=None)

    def _reset(self, inode: int | None) -> None:
        self._inode, self._revision, self._was_locked = inode, 0, False
        self.store: Store | None = None
        self.run: RunRecord | None = None
        self.trial_results: dict[str, TrialResult] = {}
        """Replaced on a change, never mutated."""

    @property
    def run_number(self) -> int:
        return self.run.number if self.run else 0

    def read_changes(self, is_locked: bool) -> None:
        """`is_locked` is whether a run held the store's lock just before this call."""
        path = self._directory / FILE_NAME
        inode = path.stat().st_ino if path.exists() else None
        if inode != self._inode:
            self._reset(inode)
        if inode is None:
            return
        self.store = self.store or Store(self._directory)
        newer_run = next(self.store.iter_runs(after=self.run_number), None)
        if newer_run or (self.run and is_locked != self._was_locked):
            self._read_run(self.store, newer_run or next(self.store.iter_runs()), is_locked)
        self._revision, changes = self.store.get_changes(self._revision)
        if updates := {key: changes[key] for key in changes if key in self.trial_results}:
            self.trial_results = self.trial_results | updates

    def _read_run(self, store: Store, run: RunRecord, is_locked: bool) -> None:
        """Trials that an unfinished `run` will recompute count as pending."""
        stored: dict[str, TrialResult] = {}
        revision = run.revision
        if run.end_time or not run.is_fresh:
            latest_revision, stored = store.get_changes()
            if is_locked and not run.end_time:
                stored = {k: r for k, r in stored.items() if r.is_final or r.state == "pending"}
            else:
                revision = latest_revision
        self.run, self._revision, self._was_locked = run, revision, is_locked
        self.trial_results = {t.key: stored.get(t.key, PENDING) for t in run.plan.iter_trials()}


class RunTracker:
    """Controls the runs of one spec. Call `start_run` and `poll` in threads: they do disk I/O."""

    def __init__(self, spec: SpecConfig) -> None:
        self._spec, self._directory = spec, spec.store or get_default_store_directory(spec.path)
        self._reader = IncrementalStoreReader(self._directory)
        self._process: RunProcess | None = None
        self._previous_run_number = 0
        """The number of the latest run at the time when `_process` was started."""
        self._pending_commands: deque[tuple[locking.RunCommand, str]] = deque()
        self._estimator: ThroughputEstimator | None = None
        self._lock = Lock()
        self._snapshot = RunSnapshot()

    def start_run(self, fresh: bool) -> None:
        """Start or resume a run. One that was started with `--fresh` is resumed with it."""
        snapshot = self.poll()
        if snapshot.run and snapshot.is_resumable:
            fresh |= snapshot.run.is_fresh
        if not snapshot.is_active:
            with self._lock:
                arguments = [*self._spec.cli_arguments, *(["--fresh"] if fresh else [])]
                self._process = RunProcess(arguments, self._directory)
                self._previous_run_number = self._reader.run_number

    def send_command(self, command: locking.RunCommand, arm_name: str = "") -> None:
        """Queue `command` for the next poll at which the run is no longer starting."""
        self._pending_commands.append((command, arm_name))

    def poll(self) -> RunSnapshot:
        """Return the current snapshot, which is the previous object if nothing has changed."""
        with self._lock:
            # Liveness is checked before reading, so that a run's last writes are never missed.
            exit_code = self._process.exit_code if self._process else None
            is_locked = False
            try:
                is_locked = locking.get_lock_owner(self._directory) is not None
                self._reader.read_changes(is_locked)
                snapshot = self._build_snapshot(is_locked, exit_code)
                self._flush_commands(snapshot.phase)
            except (SpecError, OSError) as error:
                # A run that has just created its store may not have written the schema yet.
                if is_locked or (self._process and exit_code is None):
                    return self._snapshot
                snapshot = RunSnapshot(error=str(error))
            if snapshot != self._snapshot:
                self._snapshot = snapshot
            return self._snapshot

    def _build_snapshot(self, is_locked: bool, exit_code: int | None) -> RunSnapshot:
        snapshot, process = self._build_inactive_snapshot(), self._process
        has_started = self._reader.run_number != self._previous_run_number
        if process and exit_code is None and not has_started:
            return replace(snapshot, phase="starting")
        if is_locked:
            log_tail = process.read_log_tail() if process and not snapshot.progress else ""
            return replace(
                snapshot,
                phase="running",
                remaining_seconds=self._estimate_remaining_seconds(snapshot.progress),
                startup_message=COMPILING_MESSAGE if COMPILING_MESSAGE in log_tail else "",
            )
        self._estimator = None
        if process and exit_code is None and snapshot.phase == "paused":
            return self._snapshot  # only the exit code distinguishes a pause from a crash
        if process and exit_code is not None:
            is_incomplete = not has_started or snapshot.phase == "paused"
            if exit_code not in NORMAL_EXIT_CODES and is_incomplete:
                error = f"The run exited with code {exit_code}.\n\n{process.read_log_tail()}"
                return replace(snapshot, error=error)
            self._process = None
        return snapshot

    def _build_inactive_snapshot(self) -> RunSnapshot:
        """Return the snapshot that the store implies if no run is active."""
        run, results = self._reader.run, self._reader.trial_results
        if run is None:
            return RunSnapshot()
        counts, progress = self._snapshot.state_counts, self._snapshot.progress
        if results is not self._snapshot.trial_results:
            counts = Counter(result.state for result in results.values())
            partial_progress = sum(r.progress for r in results.values() if r.state == "pending")
            progress = 1 - (counts["pending"] - partial_progress) / (len(results) or 1)
        phase: RunPhase = (
            "paused" if counts["pending"] else "cancelled" if counts["cancelled"] else "finished"
        )
        current_spec = (self._get_spec_text(), list(self._spec.overrides))
        is_outdated = (run.plan.spec_text, run.plan.overrides) != current_spec
        store = self._reader.store
        return RunSnapshot(phase, run, store, results, counts, progress, is_outdated=is_outdated)

    def _get_spec_text(self) -> str | None:
        with suppress(OSError, SpecError):
            return _read_spec_text(self._spec.path, self._spec.path.stat().st_mtime_ns)
        return None

    def _estimate_remaining_seconds(self, progress: float) -> int | None:
        """Throughput is measured from the first observed progress, to exclude start-up time."""
        previous = self._snapshot
        if self._estimator is None and previous.phase == "running" and progress > previous.progress:
            self._estimator = ThroughputEstimator(progress)
        return self._estimator.estimate_remaining_seconds(progress, 1) if self._estimator else None

    def _flush_commands(self, phase: RunPhase) -> None:
        while self._pending_commands and phase != "starting":
            command, arm_name = self._pending_commands.popleft()
            if phase == "running":
                locking.send_command(self._directory, command, arm_name)


@lru_cache(maxsize=256)
def _read_spec_text(path: Path, mtime_ns: int) -> str:
    """`mtime_ns` is only part of the cache key."""
    return read_source(path).text


@dataclass
class RunChanged(Message):
    path: Path
    snapshot: RunSnapshot


@dataclass
class SpecsListed(Message):
    paths: list[Path]


class ProjectPoller:
    """Polls every spec of `project`, and posts `RunChanged` and `SpecsListed` to `listener`."""

    def __init__(self, project: Project, listener: MessagePump) -> None:
        self._project, self._listener = project, listener
        self._trackers: dict[Path, RunTracker] = {}
        self._posted_snapshots: dict[Path, RunSnapshot] = {}
        self._current_path: Path | None = None
        self._wakeup, self._poll_lock = asyncio.Event(), asyncio.Lock()

    def _get_tracker(self, path: Path) -> RunTracker:
        if path not in self._trackers:
            self._trackers[path] = RunTracker(self._project.get_spec_config(path))
        return self._trackers[path]

    def set_current_spec(self, path: Path | None) -> None:
        """Poll `path` now, and from now on at the shortest interval."""
        self._current_path = path
        self._wakeup.set()

    async def start_run(self, path: Path, fresh: bool) -> None:
        await asyncio.to_thread(self._get_tracker(path).start_run, fresh)
        await self._poll_spec(path)
        self._wakeup.set()

    def send_command(self, path: Path, command: locking.RunCommand, arm_name: str) -> None:
        self._get_tracker(path).send_command(command, arm_name)
        self._wakeup.set()

    async def poll_forever(self) -> None:
        next_scan_time, cpu_time = 0.0, time.process_time()
        while True:
            self._wakeup.clear()
            if self._current_path:
                await self._poll_spec(self._current_path)
            if time.monotonic() >= next_scan_time:
                paths = await asyncio.to_thread(self._project.list_specs)
                self._listener.post_message(SpecsListed(paths))
                for path in paths:
                    await self._poll_spec(path)
                next_scan_time = time.monotonic() + DIRECTORY_POLL_SECONDS
            cpu_seconds, cpu_time = time.process_time() - cpu_time, time.process_time()
            interval = min(max(MIN_POLL_SECONDS, cpu_seconds / MAX_CPU_FRACTION), MAX_POLL_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wakeup.wait(), interval)

    async def _poll_spec(self, path: Path) -> None:
        async with self._poll_lock:  # snapshots must be posted in the order in which they were read
            snapshot = await asyncio.to_thread(self._get_tracker(path).poll)
        if snapshot is not self._posted_snapshots.get(path):
            self._posted_snapshots[path] = snapshot
            self._listener.post_message(RunChanged(path, snapshot))

"""The interface of worker pools, and the local pool of one thread and worker processes."""

import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

from gaexp.execution.call_broker import BrokerClient, CallPool
from gaexp.execution.input_monitor import InputMonitor
from gaexp.execution.trial import WorkBatch, WorkerContext
from gaexp.execution.worker_process import Channel, WorkerProcess, run_in_thread
from gaexp.execution.workers import LocalWorker, Worker, pickle_state
from gaexp.store.records import TrialUpdate
from gaexp.utils.file_tracking import compute_file_digest

WORKER_START_DELAY_SECONDS = 0.2  # a plan that the thread finishes sooner starts no process
THREAD_RETIREMENT_SECONDS = 3  # then a process replaces the thread, which delays dispatching


class Slot(Protocol):
    """Runs one batch at a time."""

    ready: Future[Any]
    is_retired: bool
    """Whether it accepts no more batches."""

    def submit(self, batch: WorkBatch, client: BrokerClient) -> Future[list[TrialUpdate]]:
        """If the future raises, the slot is lost."""

    def kill(self) -> None:
        """Release the slot, and terminate its batch if possible."""


class Pool(CallPool, Protocol):
    size: int
    """The current maximum number of slots."""

    def create_slots(self, slots: Sequence[Slot], requested_count: int) -> list[Slot]:
        """Return new slots to bring `slots` closer to `requested_count`. Called at every poll."""

    def close(self) -> None: ...


class LocalPool:
    """Worker processes, preceded by a thread if no third-party plugin could crash this process."""

    chunk_seconds = 0.05

    def __init__(
        self,
        context: WorkerContext,
        size: int,
        allows_thread: bool,
        imported_files: Iterable[str] = (),
    ) -> None:
        """`imported_files` are those that a new worker reads when it imports the plugins."""
        self.import_monitor = InputMonitor({p: compute_file_digest(p) for p in imported_files})
        self.context, self.size, self.allows_thread = context, size, allows_thread
        self.start_time = time.monotonic()

    @cached_property
    def pickled_context(self) -> bytes:
        return pickle_state(self.context)

    @cached_property
    def pickled_functions(self) -> bytes:
        return pickle_state(dict(self.context.functions))

    def create_slots(self, slots: Sequence[Slot], requested_count: int) -> list[Slot]:
        age, count = time.monotonic() - self.start_time, min(self.size, requested_count)
        if self.allows_thread and not slots:
            return [ThreadSlot(self.context)]
        if self.allows_thread and age < WORKER_START_DELAY_SECONDS:
            return []
        # With count <= 2, computing in the thread is cheaper than spawning one more process.
        if count > 2 and age > THREAD_RETIREMENT_SECONDS:
            processes: list[Slot] = [slot for slot in slots if isinstance(slot, ProcessSlot)]
            if sum(slot.ready.done() for slot in processes) >= count:
                for slot in slots:
                    slot.is_retired = slot not in processes
            slots = processes
        return [
            ProcessSlot(self._create_worker(self.pickled_context)) for _ in range(len(slots), count)
        ]

    def list_cores(self) -> range:
        return range(self.size)

    def create_call_worker(self, core: int) -> Worker:
        return self._create_worker(self.pickled_functions)

    def _create_worker(self, pickled_state: bytes) -> Worker:
        return LocalWorker(self.context.registry.plugin_files, pickled_state, self.import_monitor)

    def close(self) -> None:
        """The slots own all resources."""


class ThreadSlot:
    is_retired = False

    def __init__(self, context: WorkerContext) -> None:
        self.context = replace(context)  # so that its suspended trial is not pickled for processes
        self.ready: Future[Any] = Future()
        self.ready.set_result(None)

    def submit(self, batch: WorkBatch, client: BrokerClient) -> Future[list[TrialUpdate]]:
        return run_in_thread(self.context.run_batch, batch, client.request)

    def kill(self) -> None:
        """A thread cannot be killed. It ends with its batch."""


class ProcessSlot:
    is_retired = False

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.ready: Future[Any] = run_in_thread(worker.start)

    def submit(self, batch: WorkBatch, client: BrokerClient) -> Future[list[TrialUpdate]]:
        return run_in_thread(self._relay_requests, batch, client)

    def kill(self) -> None:
        self.worker.kill()

    def _relay_requests(self, batch: WorkBatch, client: BrokerClient) -> list[TrialUpdate]:
        """A trial's requests are return values too, so a Dask task never waits for another."""
        reply = self.worker.apply(WorkerProcess.exchange, (_run_batch, batch))
        while not isinstance(reply, list):
            reply = self.worker.apply(WorkerProcess.exchange, client.request(reply))
        return reply


def _run_batch(channel: Channel, batch: WorkBatch) -> list[TrialUpdate]:
    context: WorkerContext = channel.state
    return context.run_batch(batch, channel.request)

"""The broker, which runs the calls and mapped items of all trials on the workers of a pool.

It is in the scheduler's process, so that it sees every call: none is made twice, even by two
trials at once, and each is stored when it finishes. Only the scheduler's thread uses the store.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import Any, Protocol

from gaexp.components.component import Part
from gaexp.execution.call_cache import CallCache
from gaexp.execution.call_worker import (
    FinishedCall,
    collect_calls,
    measure_call,
    run_calls,
    run_item,
)
from gaexp.execution.trial_executor import CallRequest, CallResponse, MapRequest, MapResponse
from gaexp.execution.worker_process import ProcessExitError, WorkerProcess, run_in_thread
from gaexp.execution.workers import Worker, create_start_error
from gaexp.expressions.calls import Arguments
from gaexp.store.call_table import CallTable

SAVE_AT_ONCE_SECONDS = 0.005  # faster calls are stored together, at the scheduler's next poll


class CallPool(Protocol):
    chunk_seconds: float
    """The expected duration of the calls that a worker takes at once, to hide the latency."""

    def list_cores(self) -> Sequence[Hashable]:
        """Return an identifier for each call that can currently run at the same time."""

    def create_call_worker(self, core: Any) -> Worker:
        """Return a worker whose state is the run's functions, by key."""


class RequestCancelled(BaseException):
    """The batch that made a request was killed. The trial loop does not catch it."""


@dataclass(eq=False)
class BrokerClient:
    """The connection of one slot to the broker."""

    broker: CallBroker
    is_closed: bool = False
    resume_time: float = 0.0
    """When its last request for calls was answered. Infinite while it waits for one."""

    def request(self, request: CallRequest | MapRequest) -> CallResponse | MapResponse:
        if isinstance(request, MapRequest):
            return self.broker.map_items(request, self)
        self.resume_time = math.inf
        try:
            return self.broker.call_function(request, self)
        finally:
            self.resume_time = time.monotonic()


@dataclass(eq=False)
class _Work:
    clients: list[BrokerClient]
    future: Future[Any] = field(default_factory=Future, kw_only=True)

    @property
    def is_abandoned(self) -> bool:
        return all(client.is_closed for client in self.clients)


@dataclass(eq=False)
class _Call(_Work):
    cache: CallCache
    key: bytes
    trial_key: str
    arguments: Arguments
    was_killed: bool = False

    def has_same_function(self, other: _Work) -> bool:
        return isinstance(other, _Call) and other.cache is self.cache


@dataclass(eq=False)
class _Item(_Work):
    pickled_function: bytes
    pickled_item: bytes


@dataclass(eq=False)
class _Runner:
    """The state of the thread that supervises the worker of one core."""

    core: Hashable
    worker: Worker | None = None
    is_ready: bool = False
    chunk: list[Any] = field(default_factory=list)
    """The unfinished work that it has taken: calls of one function, or one item."""
    pickled_function: bytes | None = None
    """The mapped function that the worker has."""


class CallBroker:
    """`in_process_functions` are called in the thread that requests them, for debugging."""

    def __init__(
        self,
        pool: CallPool,
        caches: Mapping[str, CallCache],
        table: CallTable,
        in_process_functions: Mapping[str, Part],
    ) -> None:
        self.pool, self.caches, self.table = pool, caches, table
        self.in_process_functions = in_process_functions
        self.wakeup = Future[None]()
        """Done once a finished call should be stored."""
        self._condition = threading.Condition()  # guards the caches and all of the following
        self._queue = deque[_Work]()
        self._unfinished_calls: dict[tuple[str, bytes], _Call] = {}
        self._runners: dict[Hashable, tuple[_Runner, Future[None]]] = {}
        self._needs_workers = bool(caches.keys() - in_process_functions.keys())
        self._is_closed = False

    def call_function(self, request: CallRequest, client: BrokerClient) -> CallResponse:
        cache, futures = self.caches[request.function_key], []
        with self._condition:
            cache.request_count += 1
            if request.slow_call:
                cache.restart_warm_up()
                key, slow_call = request.slow_call
                self._add_result(cache, key, request.trial_key, slow_call)
        if function := self.in_process_functions.get(request.function_key):
            self._call_in_process(function, request, client)
        with self._condition:
            if self._is_closed:
                raise RequestCancelled
            for key, arguments in request.rows.items():
                if key in cache.results:
                    continue
                if call := self._unfinished_calls.get((cache.function_key, key)):
                    call.clients.append(client)
                else:
                    call = _Call([client], cache, key, request.trial_key, arguments)
                    self._unfinished_calls[cache.function_key, key] = call
                    self._queue.append(call)
                futures.append(call.future)
            self._condition.notify(len(futures))
        for future in reversed(futures):  # the last usually finishes last, which saves wake-ups
            future.result()
        with self._condition:
            return CallResponse([cache.results[k] for k in request.rows], dict(cache.file_digests))

    def _call_in_process(self, function: Part, request: CallRequest, client: BrokerClient) -> None:
        cache = self.caches[request.function_key]
        for key, arguments in request.rows.items():
            if client.is_closed:
                raise RequestCancelled
            if key not in cache.results:
                call = measure_call(request.function_key, function, arguments)
                with self._condition:
                    self._add_result(cache, key, request.trial_key, call)

    def map_items(self, request: MapRequest, client: BrokerClient) -> MapResponse:
        """The first request starts the workers, and requests are declined until two are ready."""
        with self._condition:
            self._needs_workers = True
            if sum(runner.is_ready for runner, _ in self._runners.values()) < 2:
                return None
            items = [_Item([client], request.pickled_function, i) for i in request.pickled_items]
            self._queue += items
            self._condition.notify(len(items))
        return [item.future.result() for item in items]

    def get_fast_functions(self) -> frozenset[str]:
        with self._condition:
            return frozenset(key for key, cache in self.caches.items() if cache.is_fast)

    def update_workers(self) -> None:
        """Start a runner for each new core, and kill the workers whose work nobody waits for."""
        with self._condition:
            for core, (runner, future) in list(self._runners.items()):
                if future.done():
                    del self._runners[core]
                    if (error := future.exception()) and not isinstance(error, ConnectionError):
                        raise create_start_error(error)
                elif runner.worker and runner.chunk and all(w.is_abandoned for w in runner.chunk):
                    self._detach_worker(runner)
            for core in self.pool.list_cores() if self._needs_workers else ():
                if core not in self._runners:
                    runner = _Runner(core)
                    self._runners[core] = runner, run_in_thread(self._supervise_worker, runner)

    def save_calls(self, validate_inputs: Callable[[], None]) -> None:
        """`validate_inputs` runs after the calls have finished, and raises to discard them."""
        with self._condition:
            self.wakeup = Future()
            caches = [cache for cache in self.caches.values() if cache.unsaved_calls]
            unsaved = [(c.function_key, c.unsaved_calls, dict(c.file_digests)) for c in caches]
            for cache in caches:
                cache.unsaved_calls = []
        validate_inputs()
        for function_key, calls, digests in unsaved:
            self.table.save_calls(function_key, calls, digests)

    def close(self) -> None:
        with self._condition:
            self._is_closed = True
            for runner, _ in self._runners.values():
                self._detach_worker(runner)
            while self._queue:
                self._queue.pop().future.set_exception(RequestCancelled())
            self._condition.notify_all()

    def _detach_worker(self, runner: _Runner) -> None:
        """Kill the worker. Its thread then discards what it receives, such as a false crash."""
        worker, runner.worker, runner.is_ready = runner.worker, None, False
        self._queue.extendleft(reversed(runner.chunk))
        runner.chunk, runner.pickled_function = [], None
        self._condition.notify_all()
        if worker:
            worker.kill()

    def _supervise_worker(self, runner: _Runner) -> None:
        """Run work until the broker closes or the core leaves, replacing each lost worker."""
        while True:
            with self._condition:
                if self._is_closed:
                    return
                worker = runner.worker = self.pool.create_call_worker(runner.core)
            try:
                worker.start()
                while chunk := self._take_chunk(runner):
                    if isinstance(chunk[0], _Item):
                        self._run_item(runner, worker, chunk[0])
                    else:
                        self._run_calls(runner, worker, chunk)
            finally:
                with self._condition:
                    self._detach_worker(runner)

    def _take_chunk(self, runner: _Runner) -> list[Any]:
        """Wait for work. Return none if the runner has lost its worker."""
        queue = self._queue
        with self._condition:
            while runner.worker and not runner.chunk:
                runner.is_ready = True
                if not queue:
                    self._condition.wait()
                elif queue[0].is_abandoned:
                    if isinstance(work := queue.popleft(), _Call):
                        del self._unfinished_calls[work.cache.function_key, work.key]
                    work.future.set_exception(RequestCancelled())
                elif isinstance(first := queue[0], _Call):
                    head = islice(queue, self._compute_chunk_size(first.cache))
                    runner.chunk = [*takewhile(first.has_same_function, head)]
                else:
                    runner.chunk = [first]
            for _ in runner.chunk:
                queue.popleft()
            return runner.chunk.copy()

    def _compute_chunk_size(self, cache: CallCache) -> int:
        expected_count = self.pool.chunk_seconds * cache.call_count / max(cache.seconds, 1e-9)
        equal_share = len(self._queue) / len(self._runners)
        # `call_count` is a limit too, because the first calls may be fast only because they fail.
        return max(1, int(min(expected_count, equal_share, cache.call_count)))

    def _run_calls(self, runner: _Runner, worker: Worker, calls: list[_Call]) -> None:
        cache = calls[0].cache
        message: object = (run_calls, cache.function_key, [call.arguments for call in calls])
        while count := len(runner.chunk):
            progress, message = worker.apply(collect_calls, message, count, cache.timeout), None
            with self._condition:
                if runner.worker is None:
                    return
                finished = progress.calls
                last = runner.chunk[len(finished) - 1]
                # The system may have killed it, for lack of memory or to shut down: retry once.
                if progress.is_external and not last.was_killed:
                    finished, last.was_killed = finished[:-1], True
                for call, result in zip(runner.chunk, finished, strict=False):
                    self._add_result(cache, call.key, call.trial_key, result)
                    del self._unfinished_calls[cache.function_key, call.key]
                    call.future.set_result(None)
                del runner.chunk[: len(finished)]
                if progress.has_exited:
                    self._detach_worker(runner)

    def _add_result(self, cache: CallCache, key: bytes, trial_key: str, call: FinishedCall) -> None:
        cache.add_call(key, trial_key, call)
        if call.seconds >= SAVE_AT_ONCE_SECONDS and not self.wakeup.done():
            self.wakeup.set_result(None)

    def _run_item(self, runner: _Runner, worker: Worker, item: _Item) -> None:
        """An item that fails gives None. Its trial then computes it, and gets any exception."""
        is_known = runner.pickled_function is item.pickled_function
        runner.pickled_function, output = item.pickled_function, None
        message = (run_item, None if is_known else item.pickled_function, item.pickled_item)
        with suppress(ProcessExitError, RuntimeError, ConnectionError):
            output = worker.apply(WorkerProcess.exchange, message)
        with self._condition:
            if runner.worker:
                runner.chunk = []
                item.future.set_result(output)
                if output is None:
                    self._detach_worker(runner)

"""A worker pool on Dask's distributed scheduler. It needs no shared file system.

User code runs in child processes of the Dask workers, so that a crash or a hang affects no other
task. Tasks only relay messages, and each is pinned to the worker that owns the process.
"""

import pickle
import sys
import threading
import time
import uuid
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import ExitStack, suppress
from importlib.metadata import version
from typing import Any
from weakref import WeakSet

import cloudpickle
lazy import distributed

from gaexp.components.loader import get_installed_packages
from gaexp.exceptions import Refusal
from gaexp.execution.pools import ProcessSlot, Slot
from gaexp.execution.trial import WorkerContext
from gaexp.execution.worker_process import WorkerProcess, load_state, run_in_thread
from gaexp.execution.workers import pickle_state
from gaexp.serialization.code_hash import compute_package_hash, find_dependencies, get_package_name

CONNECT_TIMEOUT_SECONDS, WORKER_POLL_SECONDS, RELEASE_POLL_SECONDS = 15, 1, 0.1
COMPARED_LIBRARIES = ("numpy", "numba")


class DaskPool:
    """One slot for each thread of each worker. Workers may join and leave during a run."""

    chunk_seconds = 5.0

    def __init__(self, context: WorkerContext, cluster: Any, packages: Iterable[str]) -> None:
        """`cluster` is a client or an address, and `packages` define the components in use."""
        required = {*find_dependencies(package) for package in packages} | {"gaexp"}
        installed = get_installed_packages()
        self.code_hashes = {name: compute_package_hash(name) for name in required & installed}
        self.versions = _get_library_versions()
        registered = {get_package_name(c.target) for c in context.registry.providers}
        with ExitStack() as stack:
            for name in (required | registered) - installed:
                if module := sys.modules.get(name):
                    cloudpickle.register_pickle_by_value(module)
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
            states = pickle_state(context), pickle_state(dict(context.functions))
        self.owns_client = isinstance(cluster, str)
        self.client = _connect_client(cluster) if self.owns_client else cluster
        # Unlike scattered data, a task can be recomputed by the scheduler after a worker is lost.
        with warnings.catch_warnings(action="ignore"):
            self.context_task, self.functions_task = (
                self.client.submit(bytes, state, pure=False) for state in states
            )
        self.thread_counts, self.size, self.poll_time = Counter[str](), 0, 0.0
        self._workers, self._lock = WeakSet[DaskWorker](), threading.Lock()

    def create_slots(self, slots: Sequence[Slot], requested_count: int) -> list[Slot]:
        if time.monotonic() - self.poll_time < WORKER_POLL_SECONDS:
            return []
        try:
            threads = self.thread_counts = Counter[str](self.client.nthreads())
        except Exception as error:  # Dask raises many types for a lost connection
            message = f"the connection to the Dask scheduler was lost: {error}"
            hint = "Restart the scheduler. The same command then resumes."
            raise Refusal(message, hint, code="cluster-error") from None
        self.size, self.poll_time = threads.total(), time.monotonic()
        with self._lock:
            workers = [worker for worker in self._workers if not worker.killed.done()]
        for worker in workers:
            if worker.address not in threads:
                worker.kill()
        busy = Counter(worker.address for worker in workers if worker.runs_trials)
        idle = list((threads - busy).elements())[: max(0, requested_count - len(slots))]
        return [ProcessSlot(self._create_worker(address, runs_trials=True)) for address in idle]

    def list_cores(self) -> list[tuple[str, int]]:
        return [(address, i) for address, count in self.thread_counts.items() for i in range(count)]

    def create_call_worker(self, core: tuple[str, int]) -> DaskWorker:
        return self._create_worker(core[0], runs_trials=False)

    def close(self) -> None:
        self.context_task.release()
        self.functions_task.release()
        if self.owns_client:
            self.client.close()

    def _create_worker(self, address: str, runs_trials: bool) -> DaskWorker:
        with self._lock:
            self._workers.add(worker := DaskWorker(self, address, runs_trials))
        return worker


class DaskWorker:
    """A `WorkerProcess` on the Dask worker at `address`.

    It lives as long as the task that started it is referenced, so it also ends with the client.
    """

    def __init__(self, pool: DaskPool, address: str, runs_trials: bool) -> None:
        self.pool, self.address, self.runs_trials = pool, address, runs_trials
        self.process_id, self.killed = uuid.uuid4().hex, Future[None]()
        self._tasks: list[Any] = []
        self._lock = threading.Lock()

    def start(self) -> None:
        pool = self.pool
        state = pool.context_task if self.runs_trials else pool.functions_task
        arguments = (self.process_id, state, pool.code_hashes, pool.versions)
        self._run_task(_start_process, *arguments, key=_get_start_key(self.process_id))

    def apply[T](self, function: Callable[..., T], *arguments: Any) -> T:
        # As bytes, because Dask would traverse the arguments.
        payload = pickle.dumps((function, arguments))
        try:
            result: T = self._run_task(_relay_call, self.process_id, payload, not self.runs_trials)
        finally:
            with self._lock:
                for task in self._tasks[1:]:
                    task.release()
                del self._tasks[1:]
        return result

    def kill(self) -> None:
        with self._lock:
            with suppress(InvalidStateError):
                self.killed.set_result(None)
            while self._tasks:
                self._tasks.pop().release()

    def _run_task(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        lost = ConnectionError(f"the worker {self.address} has left")
        with self._lock:
            if self.killed.done():
                raise lost
            task = self.pool.client.submit(
                _catch_error, function, *arguments, pure=False, workers=[self.address], **options
            )
            self._tasks.append(task)
        # A pinned task waits for ever once its worker has left.
        future = run_in_thread(task.result)
        wait([future, self.killed], return_when=FIRST_COMPLETED)
        if self.killed.done() or future.exception():
            raise lost from future.exception() if future.done() else None
        pickled_result, error = future.result()
        if error:
            raise error
        return pickle.loads(pickled_result)


def _connect_client(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except ImportError:
        hint = "Install gaexp with its extra: pip install '.[cluster]'"
        raise Refusal("--cluster needs Dask", hint, code="missing-dependency") from None
    except (OSError, ValueError) as error:
        message = f'cannot connect to a Dask scheduler at "{address}": {error}'
        hint = "Start one with `dask scheduler`, and give the address that it prints."
        raise Refusal(message, hint, code="cluster-error") from None


def _get_library_versions() -> dict[str, str]:
    return {name: version(name) for name in COMPARED_LIBRARIES}


def _get_start_key(process_id: str) -> str:
    return f"gaexp-process-{process_id}"


# The state and functions below belong to a Dask worker.
_processes: dict[str, WorkerProcess] = {}


def _catch_error(function: Callable[..., Any], *arguments: Any) -> tuple[bytes, Exception | None]:
    """Return an exception as a value, to tell it from one that Dask raises for a lost worker."""
    try:
        return pickle.dumps(function(*arguments)), None
    except Exception as error:
        return b"", error


def _start_process(
    process_id: str, pickled_state: bytes, code_hashes: dict[str, str], versions: dict[str, str]
) -> None:
    worker = distributed.get_worker()
    _validate_environment(worker.address, code_hashes, versions)
    process = _processes[process_id] = WorkerProcess()
    run_in_thread(_kill_when_released, worker, process_id)
    process.exchange((load_state, (), pickled_state))


def _kill_when_released(worker: Any, process_id: str) -> None:
    key = _get_start_key(process_id)
    while (task := worker.state.tasks.get(key)) and task.state in ("executing", "memory"):
        time.sleep(RELEASE_POLL_SECONDS)
    _processes.pop(process_id).kill()


def _validate_environment(
    address: str, code_hashes: dict[str, str], versions: dict[str, str]
) -> None:
    for name, actual in _get_library_versions().items():
        if actual != versions[name]:
            message = f"the worker {address} has {name} {actual}, and this run has {versions[name]}"
            hint = "Results can depend on it. Install one version everywhere, and restart workers."
            raise Refusal(message, hint, code="cluster-error")
    if names := [name for name in code_hashes if compute_package_hash(name) != code_hashes[name]]:
        message = f"the worker {address} has different code in {', '.join(sorted(names))}"
        hint = "Install the same gaexp and plugins everywhere, and restart the workers."
        raise Refusal(message, hint, code="cluster-error")


def _relay_call(process_id: str, payload: bytes, secedes: bool) -> Any:
    if (process := _processes.get(process_id)) is None:
        raise ConnectionError("the worker has restarted")
    if secedes:  # so that a trial's next step is not queued behind a slow call
        distributed.secede()
    function, arguments = pickle.loads(payload)
    return function(process, *arguments)

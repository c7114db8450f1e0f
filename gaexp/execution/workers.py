"""The handle of a worker process, which is a child of this process or of a Dask worker."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import cloudpickle

from gaexp.exceptions import Refusal
from gaexp.execution.input_monitor import InputMonitor
from gaexp.execution.worker_process import WorkerProcess, load_state


class Worker(Protocol):
    """Its methods raise `ConnectionError` if it was killed before it started, or left a cluster."""

    def start(self) -> None:
        """Start the process, and wait until it has loaded its state."""

    def apply[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Return `function(process, *arguments)`, computed in the parent of the `WorkerProcess`."""

    def kill(self) -> None:
        """Kill the process and its descendants. Any thread may call it, at any time."""


class LocalWorker:
    def __init__(
        self, plugin_files: Sequence[Path], pickled_state: bytes, import_monitor: InputMonitor
    ) -> None:
        self._import_monitor = import_monitor
        self._load_message = (load_state, plugin_files, pickled_state)
        self._process: WorkerProcess | None = None
        self._lock, self._is_killed = threading.Lock(), False

    def start(self) -> None:
        with self._lock:
            if self._is_killed:
                raise ConnectionError("the worker was killed")
            self._process = WorkerProcess()
        self._process.exchange(self._load_message)
        self._import_monitor.reject_changes()

    def apply[T](self, function: Callable[..., T], *arguments: Any) -> T:
        return function(self._process, *arguments)

    def kill(self) -> None:
        with self._lock:
            self._is_killed = True
            if self._process:
                self._process.kill()


def pickle_state(state: object) -> bytes:
    try:
        return bytes(cloudpickle.dumps(state))
    except Exception as error:  # an object's __reduce__ can raise anything
        raise Refusal(
            f"a plugin cannot be pickled for the workers: {error}",
            "Open files, connections and libraries inside its functions, or install it as a "
            "package. From Python, workers=1 pickles nothing unless calls have a timeout.",
            code="worker-error",
        ) from None


def create_start_error(error: BaseException) -> Refusal:
    if isinstance(error, Refusal):
        return error
    hint = "It needs the same Python packages as this process."
    return Refusal(f"a worker could not start: {error}", hint, code="worker-error")

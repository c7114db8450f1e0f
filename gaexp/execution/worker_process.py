"""A child process that runs functions on request, and that is killed with all its descendants.

An executor from a library does not fit: a worker keeps its state, sends messages in the middle of
a task, and may be started by a daemonic Dask worker.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from gaexp.components.loader import import_file
from gaexp.control_characters import mask_warnings
lazy from gaexp.execution.process_session import kill_session

THREAD_LIMITS = dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"), "1")
BOOTSTRAP = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as m; m.serve_requests()"
# A separate process, because a worker that hangs in native code cannot run a Python thread.
WATCHDOG_COMMAND = ("/bin/sh", "-c", 'read line; "$0" -P "$1" "$2" || kill -s KILL -- "-$2"')
WATCHDOG_SCRIPT = Path(__file__).with_name("process_session.py")
EXIT_POLL_SECONDS = 0.2


class ProcessExitError(Exception):
    """A worker process has ended. A negative `status` is the signal that ended it."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status

    def __str__(self) -> str:
        if self.status >= 0:
            return f"the process exited with status {self.status}"
        return f"the process was ended by signal {-self.status} ({signal.strsignal(-self.status)})"


class _RemoteError(NamedTuple):
    message: str


class WorkerProcess:
    """The parent's end. One thread at a time exchanges messages, and any thread may `kill`."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-c", BOOTSTRAP, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | THREAD_LIMITS,
            start_new_session=True,  # which also gets no Ctrl-C from the terminal
        )
        self._watchdog, self._is_killed = None, False
        if os.name == "posix":
            # It kills the session when its stdin closes, however this process ends.
            self._watchdog = subprocess.Popen(
                [*WATCHDOG_COMMAND, sys.executable, WATCHDOG_SCRIPT, str(self._process.pid)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,
            )
        self.last_message_time = time.monotonic()
        self._messages = queue.SimpleQueue[Any]()
        self._kill_lock = threading.Lock()
        threading.Thread(target=self._read_messages, daemon=True).start()

    def send(self, message: object) -> None:
        """Send `(function, *arguments)`, or the response to a `Channel.request`."""
        assert self._process.stdin
        self.last_message_time = time.monotonic()
        with suppress(OSError, ValueError):  # `receive` reports that the process has ended
            _write_message(self._process.stdin, message)

    def receive(self, timeout: float = float("inf")) -> Any:
        """Return the next message. Raises `TimeoutError` after `timeout` seconds."""
        deadline, status = time.monotonic() + timeout, None
        while True:
            seconds = min(max(deadline - time.monotonic(), 0), EXIT_POLL_SECONDS)
            try:
                message = self._messages.get(timeout=seconds)
            except queue.Empty:
                if time.monotonic() >= deadline:
                    raise TimeoutError from None
                if status is not None:  # a forked child keeps the pipe open
                    raise ProcessExitError(status) from None
                status = self._process.poll()
                continue
            if isinstance(message, _RemoteError):
                raise RuntimeError(message.message)
            if isinstance(message, ProcessExitError):
                raise message
            return message

    def exchange(self, message: object) -> Any:
        self.send(message)
        return self.receive()

    def kill(self) -> None:
        """Kill the process and its descendants. It is idempotent."""
        with self._kill_lock:
            if self._is_killed:
                return
            kill_session(self._process.pid)
            self._is_killed = True
            if self._watchdog:
                self._watchdog.kill()
                self._watchdog.communicate()
            self._process.wait()
            assert self._process.stdin
            with suppress(OSError):
                self._process.stdin.close()

    def _read_messages(self) -> None:
        assert self._process.stdout
        try:
            with self._process.stdout as pipe:
                while True:
                    message = pickle.load(pipe)
                    self.last_message_time = time.monotonic()
                    self._messages.put(message)
        except EOFError, pickle.UnpicklingError:  # the second if it died within a message
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(EXIT_POLL_SECONDS)
            self.kill()  # at once, because the PID of an empty session may be reused
            self._messages.put(ProcessExitError(self._process.wait()))
        except Exception as error:  # unpickling can raise anything
            self._messages.put(_RemoteError(f"cannot unpickle a worker's message: {error}"))


class Channel:
    """The child's end. It is the first argument of each function that the parent sends."""

    def __init__(self) -> None:
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)  # a plugin's output must not mix with the messages
        self.state: Any = None
        """The value that `load_state` received."""

    def send(self, message: object) -> None:
        try:
            _write_message(self._output, message)
        except BrokenPipeError:
            os._exit(1)

    def receive(self) -> Any:
        try:
            return pickle.load(self._input)
        except EOFError, pickle.UnpicklingError:
            os._exit(1)

    def request(self, message: object) -> Any:
        self.send(message)
        return self.receive()


def serve_requests() -> None:
    """The main function of a worker process."""
    channel = Channel()
    del sys.argv[1:]
    mask_warnings()
    while True:
        try:
            function, *arguments = channel.receive()
            result = function(channel, *arguments)
        except Exception as error:
            result = _RemoteError(f"{type(error).__name__}: {error}")
        channel.send(result)


def load_state(channel: Channel, plugin_files: Sequence[Path], pickled_state: bytes) -> None:
    for path in plugin_files:
        import_file(path)
    channel.state = pickle.loads(pickled_state)


def _write_message(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def run_in_thread[T](function: Callable[..., T], *arguments: Any) -> Future[T]:
    """Use a daemon thread, so that Ctrl-C does not wait for a kernel to finish compiling."""
    future = Future[T]()

    def run_function() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run_function, daemon=True).start()
    return future

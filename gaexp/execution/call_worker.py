"""Execution of calls and mapped items in a worker process, and its supervision by the parent."""

import pickle
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import cloudpickle

from gaexp.components.component import Part
from gaexp.execution.thread_limit import limit_threads
from gaexp.execution.worker_process import Channel, ProcessExitError, WorkerProcess
from gaexp.expressions.calls import Arguments, CallFailure, CallResult, try_call
from gaexp.utils.file_tracking import FileDigests, track_reads

REPORT_DELAY_SECONDS = 0.01  # the longest that a finished call waits for the others of its chunk
TIMEOUT_GRACE_SECONDS = 0.05
EXTERNAL_SIGNALS = ("SIGKILL", "SIGTERM", "SIGHUP", "SIGINT")


class FinishedCall(NamedTuple):
    result: CallResult
    seconds: float
    file_digests: FileDigests


class ChunkProgress(NamedTuple):
    """The next calls of a chunk that have finished."""

    calls: list[FinishedCall]
    has_exited: bool = False
    """Whether the last of `calls` ended the process."""
    is_external: bool = False
    """Whether it ended by a signal that another process usually sends."""


def measure_call(function_key: str, function: Part, arguments: Arguments) -> FinishedCall:
    with track_reads(function_key) as digests:
        start_time = time.perf_counter()
        result = try_call(function, arguments)
        seconds = time.perf_counter() - start_time
    return FinishedCall(result, seconds, digests)


def run_calls(channel: Channel, function_key: str, rows: Sequence[Arguments]) -> FinishedCall:
    """Send each result at once, so that a later hang or crash loses none."""
    function = channel.state[function_key]
    for arguments in rows[:-1]:
        channel.send(measure_call(function_key, function, arguments))
    return measure_call(function_key, function, rows[-1])


def collect_calls(
    process: WorkerProcess, message: object, count: int, timeout: float
) -> ChunkProgress:
    """Send `message` unless it is None, then wait for at least one of the `count` next results."""
    if message is not None:
        process.send(message)
    calls: list[FinishedCall] = []
    timed_out = FinishedCall(
        CallFailure("timeout", f"the call exceeded its timeout of {timeout:g} s"), timeout, {}
    )
    try:
        try:
            calls.append(process.receive(process.last_message_time + timeout - time.monotonic()))
        except TimeoutError:  # if this process was suspended, the result may not be read yet
            calls.append(process.receive(TIMEOUT_GRACE_SECONDS))
        deadline = time.monotonic() + REPORT_DELAY_SECONDS
        with suppress(TimeoutError):
            while len(calls) < count:
                calls.append(process.receive(deadline - time.monotonic()))
    except TimeoutError:
        process.kill()
        return ChunkProgress([timed_out], has_exited=True)
    except ProcessExitError as error:
        process.kill()
        crashed = FinishedCall(CallFailure("crash", f"the call crashed: {error}"), 0.0, {})
        is_external = any(getattr(signal, name, None) == -error.status for name in EXTERNAL_SIGNALS)
        return ChunkProgress([*calls, crashed], True, is_external)
    # A call may have overrun while no thread was waiting for it.
    return ChunkProgress([timed_out if call.seconds > timeout else call for call in calls])


def run_item(
    channel: Channel, pickled_function: bytes | None, pickled_item: bytes
) -> tuple[bytes, FileDigests]:
    """Apply a mapped function, which is None if it is that of the previous item."""
    if pickled_function is not None:
        channel.state[run_item] = pickle.loads(pickled_function)
    with limit_threads(), track_reads() as digests:
        output = channel.state[run_item](pickle.loads(pickled_item))
    return cloudpickle.dumps(output), digests

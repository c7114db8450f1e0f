"""The finished calls of one Python function in a run, including those from the store."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from gaexp.execution.call_worker import FinishedCall
from gaexp.expressions.calls import CallFailure, CallResult
from gaexp.store.call_table import CallTable, StoredCall
from gaexp.utils.file_tracking import (
    FileDigests,
    find_changed_files,
    make_paths_relative,
    merge_digests,
)

# A function that is this fast over the warm-up runs in its trial's process from then on, because
# sending a call to a worker and storing it would take longer than the call.
FAST_CALL_SECONDS = 0.0002
WARM_UP_CALLS = 5000
CALLS_PER_REQUEST = 20  # the overhead of one request, in calls of the warm-up


@dataclass
class CallCache:
    function_key: str
    timeout: float
    directory: Path
    """The spec's directory, to which the paths of `file_digests` are relative."""
    results: dict[bytes, CallResult] = field(default_factory=dict)
    file_digests: FileDigests = field(default_factory=dict)
    unsaved_calls: list[StoredCall] = field(default_factory=list)
    call_count: int = 0
    request_count: int = 0
    seconds: float = 0.0
    has_crashed: bool = False
    _last_digests: FileDigests = field(default_factory=dict)

    @property
    def is_fast(self) -> bool:
        """A timeout or a crash requires a process that can be lost without the trial."""
        return (
            self.timeout == math.inf
            and not self.has_crashed
            and self.call_count + CALLS_PER_REQUEST * self.request_count >= WARM_UP_CALLS
            and self.seconds < FAST_CALL_SECONDS * self.call_count
        )

    def load_calls(self, table: CallTable) -> None:
        digests = table.get_file_digests(self.function_key)
        if find_changed_files(digests, self.directory):
            table.delete_calls([self.function_key])
            return
        self.file_digests = digests
        self.results = {call.key: call.result for call in self._filter_valid(table)}

    def _filter_valid(self, table: CallTable) -> Iterable[StoredCall]:
        calls = table.load_calls(self.function_key)
        has_succeeded = any(not isinstance(call.result, CallFailure) for call in calls)
        for call in calls:
            if not isinstance(call.result, CallFailure):
                yield call
            elif call.result.kind == "timeout":
                if not call.seconds < self.timeout < math.inf:  # else the timeout was raised
                    yield call
            elif has_succeeded:  # else the cause is probably the environment, and may be fixed
                yield call

    def add_call(self, key: bytes, trial_key: str, call: FinishedCall) -> None:
        """`trial_key` is empty unless the function is noisy."""
        self.results[key] = result = call.result
        self.unsaved_calls.append(StoredCall(key, trial_key, result, call.seconds))
        self.call_count += 1
        self.seconds += call.seconds
        self.has_crashed |= isinstance(result, CallFailure) and result.kind == "crash"
        if call.file_digests != self._last_digests:
            self._last_digests = call.file_digests
            merge_digests(self.file_digests, make_paths_relative(call.file_digests, self.directory))

    def restart_warm_up(self) -> None:
        self.call_count, self.request_count, self.seconds = 0, 0, 0.0

"""The executor of a trial, which sends its calls and mapped items to the run's broker."""

import hashlib
import marshal
import pickle
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from gaexp.components.component import Part
from gaexp.execution.call_worker import FinishedCall
from gaexp.expressions.calls import Arguments, CallResult, call_serially, try_call
from gaexp.protocols.execution import EvaluatedPoints
from gaexp.serialization.codec import serialize
from gaexp.serialization.records import Record
from gaexp.utils.file_tracking import FileDigests, merge_digests, report_reads

SLOW_CALL_SECONDS = 0.05  # after such a call, a fast function goes back to the broker
MAX_CACHE_BYTES = 50_000_000
CACHE_ENTRY_BYTES = 120  # the overhead of a dict entry, its key and a float


class CallRequest(NamedTuple):
    function_key: str
    trial_key: str
    """Empty unless the function is noisy, whose calls belong to one trial."""
    rows: dict[bytes, Arguments]
    """By the key of the call."""
    slow_call: tuple[bytes, FinishedCall] | None = None
    """A call that the trial made itself, because the function had been fast."""


class CallResponse(NamedTuple):
    results: list[CallResult]
    file_digests: FileDigests


class MapRequest(NamedTuple):
    pickled_function: bytes
    pickled_items: list[bytes]


type MapResponse = list[tuple[bytes, FileDigests] | None] | None
"""The pickled output of each item and the files that it read, or None if no worker is ready."""


@dataclass(frozen=True)
class BrokerAccess:
    """How the trials of one batch use the broker."""

    request: Callable[[Any], Any]
    fast_functions: frozenset[str] = frozenset()
    """The keys of the functions that a trial calls itself."""
    has_idle_workers: bool = False


@dataclass
class LocalFunction:
    """A function of the run, with the recent results that this process has seen."""

    key: str
    part: Part
    results: dict[bytes, CallResult] = field(default_factory=dict)
    byte_count: int = 0
    file_digests: FileDigests = field(default_factory=dict)


@dataclass
class ExecutorState(Record):
    noisy_call_count: int = 0
    point_count: int = 0
    """The evaluated points that previous updates have carried."""


@dataclass
class TrialExecutor:
    """Without `access`, everything is computed in the calling thread."""

    trial_key: str
    state: ExecutorState
    functions: Sequence[LocalFunction] = ()
    access: BrokerAccess | None = None
    points: list[EvaluatedPoints] = field(default_factory=list)

    def map[Item, Output](
        self, function: Callable[[Item], Output], items: Sequence[Item]
    ) -> list[Output]:
        request = None
        if self.access and self.access.has_idle_workers and len(items) > 1:
            with suppress(Exception):  # unpicklable work is computed here, with the same result
                request = MapRequest(cloudpickle.dumps(function), [*map(cloudpickle.dumps, items)])
        outputs: list[Output] = []
        response: MapResponse = None
        while response is None and len(outputs) < len(items):
            if self.access and request and len(items) - len(outputs) > 1:
                remaining = request.pickled_items[len(outputs) :]
                response = self.access.request(request._replace(pickled_items=remaining))
            for result in response or [None]:
                if result:
                    report_reads(result[1])
                outputs.append(pickle.loads(result[0]) if result else function(items[len(outputs)]))
        return outputs

    def call_function(self, function: Part, rows: Sequence[Arguments]) -> list[CallResult]:
        local = next((f for f in self.functions if f.part == function), None)
        if local is None or self.access is None or not rows:
            return call_serially(function, rows)
        keys = _encode_rows(rows)
        if is_noisy := function.tags["noisy"]:  # a call is identified by its position in the trial
            first = self.state.noisy_call_count
            keys = [f"{self.trial_key} {first + i}".encode() + key for i, key in enumerate(keys)]
            self.state.noisy_call_count += len(rows)
        if is_noisy or local.byte_count > MAX_CACHE_BYTES:
            local.results, local.byte_count = {}, 0
        results = local.results
        if missing := {key: row for key, row in zip(keys, rows, strict=True) if key not in results}:
            count = len(missing)
            self._compute_results(self.access, local, missing, self.trial_key if is_noisy else "")
            entry_bytes = CACHE_ENTRY_BYTES + len(keys[0]) + getattr(results[keys[0]], "nbytes", 0)
            local.byte_count += count * entry_bytes
        if local.file_digests:
            report_reads(local.file_digests)
        return [results[key] for key in keys]

    def _compute_results(
        self, access: BrokerAccess, local: LocalFunction, rows: dict[bytes, Arguments], scope: str
    ) -> None:
        slow_call = None
        if local.key in access.fast_functions:
            if (slow_call := _call_until_slow(local, rows)) is None:
                return
            rows = {key: row for key, row in rows.items() if key not in local.results}
            self.access = replace(access, fast_functions=access.fast_functions - {local.key})
        hashed_rows = {_hash_key(key): row for key, row in rows.items()}
        response = access.request(CallRequest(local.key, scope, hashed_rows, slow_call))
        local.results.update(zip(rows, response.results, strict=True))
        merge_digests(local.file_digests, response.file_digests)

    def record_points(self, points: EvaluatedPoints) -> None:
        self.points.append(points)

    def take_points(self) -> tuple[int, bytes] | None:
        """Remove the recorded points, and return them serialized, after the index of the first."""
        if not self.points:
            return None
        start, points = self.state.point_count, EvaluatedPoints.concatenate(self.points)
        self.state.point_count, self.points = start + len(points), []
        return start, serialize(points)


def _call_until_slow(
    local: LocalFunction, rows: Mapping[bytes, Arguments]
) -> tuple[bytes, FinishedCall] | None:
    """Call the function in this thread, and stop at the first slow call, which is returned."""
    part, results, end_time = local.part, local.results, time.perf_counter()
    for key, arguments in rows.items():
        results[key] = try_call(part, arguments)
        start_time, end_time = end_time, time.perf_counter()
        if end_time - start_time > SLOW_CALL_SECONDS:
            return _hash_key(key), FinishedCall(results[key], end_time - start_time, {})
    return None


def _encode_rows(rows: Sequence[Arguments]) -> list[bytes]:
    """Return bytes that are equal exactly for identical arguments."""
    # marshal writes the bytes of an array without its type, and version 2 has no back-references.
    types = [a.dtype.char if isinstance(a, np.ndarray) else "-" for a in rows[0]]
    if "O" in types:
        rows = [tuple(a.tolist() if isinstance(a, np.ndarray) else a for a in row) for row in rows]
    prefix = "".join(types).encode()
    return [prefix + marshal.dumps(row, 2) for row in rows]


def _hash_key(key: bytes) -> bytes:
    return hashlib.blake2b(key, digest_size=16).digest()

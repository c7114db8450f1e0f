"""The stored calls of Python functions, which are a cache: deleting one loses no result."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gaexp.components.registry import Registry
from gaexp.expressions.calls import CallFailure, CallResult
from gaexp.serialization.codec import deserialize, serialize
from gaexp.utils.file_tracking import FileDigests, merge_digests

CALL_TABLES = frozendict(
    # `value` is a number (NULL for NaN), a serialized array, or the message of a failure.
    calls="function_key TEXT, key BLOB, trial_key TEXT, seconds REAL, failure TEXT, "
    "value, PRIMARY KEY (trial_key, function_key, key)",
    call_file_digests="function_key TEXT, path TEXT, digest TEXT, "
    "PRIMARY KEY (function_key, path, digest)",
)


class StoredCall(NamedTuple):
    key: bytes
    trial_key: str
    """Empty unless the function is noisy."""
    result: CallResult
    seconds: float


@dataclass(frozen=True)
class CallTable:
    """Requires a store that was opened for writing."""

    query: Callable[..., list[Any]]
    begin_transaction: Callable[[], AbstractContextManager[sqlite3.Connection]]

    def save_calls(
        self, function_key: str, calls: Sequence[StoredCall], digests: FileDigests
    ) -> None:
        """Store `calls` with the `digests` of the files that the function read."""
        rows = [
            (function_key, c.key, c.trial_key, c.seconds, *_encode_result(c.result)) for c in calls
        ]
        with self.begin_transaction() as db:
            db.executemany("REPLACE INTO calls VALUES (?, ?, ?, ?, ?, ?)", rows)
            statement = "INSERT OR IGNORE INTO call_file_digests VALUES (?, ?, ?)"
            db.executemany(statement, [(function_key, *item) for item in digests.items()])

    def load_calls(self, function_key: str) -> list[StoredCall]:
        query = "SELECT key, trial_key, seconds, failure, value FROM calls WHERE function_key = ?"
        calls = []
        for key, trial_key, seconds, failure, value in self.query(query, function_key):
            try:
                calls.append(StoredCall(key, trial_key, _decode_result(failure, value), seconds))
            except ValueError:  # a corrupt call is repeated
                continue
        return calls

    def get_file_digests(self, function_key: str) -> FileDigests:
        digests: FileDigests = {}
        query = "SELECT path, digest FROM call_file_digests WHERE function_key = ?"
        for path, digest in self.query(query, function_key):
            merge_digests(digests, {path: digest})
        return digests

    def list_function_keys(self) -> set[str]:
        return {key for (key,) in self.query("SELECT DISTINCT function_key FROM calls")}

    def delete_calls(self, function_keys: Iterable[str]) -> None:
        keys = [(key,) for key in function_keys]
        with self.begin_transaction() as db:
            for table in CALL_TABLES:
                db.executemany(f"DELETE FROM {table} WHERE function_key = ?", keys)

    def delete_failures(self, function_key: str) -> None:
        with self.begin_transaction() as db:
            statement = "DELETE FROM calls WHERE function_key = ? AND failure NOT NULL"
            db.execute(statement, [function_key])


def _encode_result(result: CallResult) -> tuple[str | None, object]:
    if isinstance(result, CallFailure):
        return result.kind, result.message.encode(errors="backslashreplace").decode()
    return None, serialize(result) if isinstance(result, np.ndarray) else result


def _decode_result(failure: Any, value: Any) -> CallResult:
    if failure:
        return CallFailure(failure, value)
    if isinstance(value, bytes):
        return np.asarray(deserialize(value, Registry()), float)
    return np.nan if value is None else float(value)

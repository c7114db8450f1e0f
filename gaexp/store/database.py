"""The SQLite database of one spec. Only the owner of the lock writes; any process may read."""

import json
import sqlite3
import threading
import time
import weakref
from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from gaexp.components.registry import Registry
from gaexp.exceptions import Refusal
from gaexp.protocols.execution import EvaluatedPoints
from gaexp.serialization.codec import deserialize, serialize
from gaexp.serialization.records import from_stored_dict, to_stored_dict
from gaexp.store.call_table import CALL_TABLES, CallTable
from gaexp.store.records import ArtifactName, Plan, TrialResult, TrialUpdate, get_arm_key
from gaexp.utils.file_tracking import FileDigests, merge_digests

FORMAT = 2
APPLICATION_ID = int.from_bytes(b"gaxs")
FILE_NAME = "results.sqlite"
BUSY_TIMEOUT_SECONDS = 60
OTHER_STORE_HINT = "choose another directory with --store"
CORRUPT_HINT = f"The file is unchanged. Restore a backup, delete it, or {OTHER_STORE_HINT}."
ACCESS_HINT = f"Check the permissions of the file and its directory, or {OTHER_STORE_HINT}."
ERROR_HINTS = {
    sqlite3.SQLITE_BUSY: "Another program, such as a database browser or a backup, has locked it. "
    f"Close that, and repeat the command. If the file system has no locks, {OTHER_STORE_HINT}.",
    sqlite3.SQLITE_FULL: "Free some space on its disk: the same command then resumes.",
    sqlite3.SQLITE_IOERR: "Check the disk, its quota and its mount: the same command then resumes.",
    sqlite3.SQLITE_TOOBIG: "The store is intact. It holds no value over 1 GB: use a smaller model.",
    sqlite3.SQLITE_READONLY: ACCESS_HINT,
    sqlite3.SQLITE_CANTOPEN: ACCESS_HINT,
    sqlite3.SQLITE_PERM: ACCESS_HINT,
}
"""By primary result code. Any other error means that the content is invalid."""
ROW_OVERHEAD_BYTES = 1_000  # a trial's key, and SQLite's header
ARTIFACT_COLUMNS = get_args(ArtifactName.__value__)

# A trial has one row for its final result (is_settled) and another for a running, failed or
# cancelled attempt, so that an attempt never overwrites a result. Each write increments `revision`.
SCHEMA = f"""
BEGIN;
CREATE TABLE runs (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    started REAL NOT NULL,
    ended REAL,
    revision INTEGER NOT NULL,
    is_fresh INTEGER NOT NULL,
    plan BLOB NOT NULL
);
CREATE TABLE trials (
    revision INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL,
    is_settled INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    curves BLOB,
    test_rows BLOB,
    pipeline BLOB,
    checkpoint BLOB,
    UNIQUE (key, is_settled)
);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = 1;
COMMIT;
"""
# A new store is created in format 1, and then migrated like an old one.
FORMAT_2_TABLES = {
    # The files that user code read while it computed the trials of an arm.
    "file_digests": "arm_key TEXT, path TEXT, digest TEXT, PRIMARY KEY (arm_key, path, digest)",
    # The model of a trial's arm, refitted on all rows.
    "refitted_models": "key TEXT PRIMARY KEY, pipeline BLOB NOT NULL",
    # The evaluated points of a trial's final result or attempt, from the index `start` on.
    "points": "key TEXT, is_settled INTEGER, start INTEGER, points BLOB, "
    "PRIMARY KEY (key, is_settled, start)",
    **CALL_TABLES,
}


@dataclass(frozen=True)
class RunRecord:
    number: int
    start_time: float
    end_time: float | None
    """None while the run is active, and if it was interrupted."""
    revision: int
    """The store's latest revision at the start. A resumed fresh run keeps the original one."""
    is_fresh: bool
    plan: Plan


def get_default_store_directory(spec_path: Path) -> Path:
    return spec_path.parent / ".gaexp" / spec_path.stem


def _encode_result(result: TrialResult) -> str:
    return json.dumps(to_stored_dict(result))


class Store:
    """If `directory` is None, the database is in memory."""

    def __init__(self, directory: Path | None, mode: Literal["read", "write"] = "read") -> None:
        self.directory, self.path = directory, directory / FILE_NAME if directory else None
        self._lock = threading.Lock()  # threads that share a connection share its statements
        message = f'there are no results in "{directory}" yet'
        no_results = Refusal(message, "Compute them with: gaexp run SPEC", code="no-results")
        if mode == "read" and not (self.path and self.path.exists()):
            raise no_results
        with self._translate_errors():
            # This uses the rollback journal, because WAL does not work on network file systems.
            self._connection = sqlite3.connect(
                self.path or ":memory:", timeout=BUSY_TIMEOUT_SECONDS, check_same_thread=False
            )
            weakref.finalize(self, self._connection.close)
            if not self._query("SELECT 1 FROM sqlite_master"):
                if mode == "read":
                    raise no_results
                self._connection.executescript(SCHEMA)
            self._validate_format()
            if mode == "write" and (status := self._query("PRAGMA quick_check(1)")[0][0]) != "ok":
                raise ValueError(f"it is corrupt ({status.splitlines()[-1]})")
            if mode == "write":
                self._migrate()

    @property
    def calls(self) -> CallTable:
        return CallTable(self._query, self._begin_transaction)

    def _migrate(self) -> None:
        """Upgrade the file to `FORMAT` atomically. Only writers do, so readers need no access."""
        missing = {name: c for name, c in FORMAT_2_TABLES.items() if not self._has_table(name)}
        if missing:
            with self._begin_transaction() as db:
                db.execute("BEGIN")  # sqlite3 opens no transaction for DDL statements
                for name, columns in missing.items():
                    db.execute(f"CREATE TABLE {name} ({columns})")
                db.execute(f"PRAGMA user_version = {FORMAT}")

    def _has_table(self, name: str) -> bool:
        """A reader must check this before it queries one of `FORMAT_2_TABLES`."""
        return bool(self._query("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def _validate_format(self) -> None:
        (row,) = self._query("SELECT * FROM pragma_application_id, pragma_user_version")
        application_id, version = row
        if application_id != APPLICATION_ID:
            hint = f"Move the file, or {OTHER_STORE_HINT}."
            raise Refusal(f'"{self.path}" is not a gaexp store', hint, code="store-unusable")
        if version > FORMAT:
            message = f'"{self.path}" has format {version}, and this gaexp reads up to {FORMAT}'
            hint = f"Upgrade gaexp, or {OTHER_STORE_HINT}."
            raise Refusal(message, hint, code="unsupported-format-version")

    def begin_run(self, plan: Plan, is_fresh: bool = False) -> RunRecord:
        """Record a run. A fresh run resumes the previous run if that was fresh and interrupted."""
        previous = next(self.iter_runs(), None)
        revision = self._query("SELECT coalesce(max(revision), 0) FROM trials")[0][0]
        if is_fresh and previous and previous.is_fresh and previous.end_time is None:
            revision = previous.revision
            self.calls.delete_calls(plan.function_keys - previous.plan.function_keys)
        elif is_fresh:
            self.calls.delete_calls(plan.function_keys)
        values = (time.time(), None, revision, is_fresh)
        with self._begin_transaction() as db:
            if not is_fresh:  # the results that a fresh run did not replace become valid again
                final_keys = "SELECT key FROM trials WHERE is_settled"
                db.execute(f"DELETE FROM trials WHERE NOT is_settled AND key IN ({final_keys})")
            statement = "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?)"
            cursor = db.execute(statement, (*values, serialize(plan)))
        return RunRecord(cursor.lastrowid or 0, *values, plan)

    def end_run(self, run: RunRecord) -> None:
        with self._begin_transaction() as db:
            db.execute("UPDATE runs SET ended = ? WHERE number = ?", (time.time(), run.number))

    def iter_runs(self, after: int = 0) -> Iterator[RunRecord]:
        """Yield the runs with a number above `after`, the latest first."""
        numbers = self._query("SELECT number FROM runs WHERE number > ? ORDER BY 1 DESC", after)
        yield from filter(None, (self.get_run(number) for (number,) in numbers))

    def get_run(self, number: int) -> RunRecord | None:
        query = "SELECT * FROM runs WHERE number = ?"
        for _, start, end, revision, is_fresh, plan in self._query(query, number):
            return RunRecord(number, start, end, revision, bool(is_fresh), self._decode(plan))
        return None

    def find_computing_runs(self, keys: Container[str]) -> list[RunRecord]:
        """Return the runs that computed the final results of the trials `keys`, oldest first."""
        starts = self._query("SELECT revision, number FROM runs ORDER BY 1, 2")
        rows = self._query("SELECT revision, key FROM trials WHERE is_settled")
        indices = {bisect_left(starts, (revision,)) for revision, key in rows if key in keys}
        return list(filter(None, (self.get_run(starts[i - 1][1]) for i in sorted(indices - {0}))))

    def can_store(self, update: TrialUpdate) -> bool:
        """Whether `update` is within SQLite's limit on the size of a row, by default 1 GB."""
        size = sum(map(len, [_encode_result(update.result), *update.artifacts.values()]))
        return size + ROW_OVERHEAD_BYTES <= self._connection.getlimit(sqlite3.SQLITE_LIMIT_LENGTH)

    def save_updates(self, updates: Iterable[TrialUpdate]) -> None:
        """Save `updates` atomically. A final result deletes the row of the trial's attempt."""
        updates = list(updates)
        digests = {(get_arm_key(u.key), *item) for u in updates for item in u.file_digests.items()}
        rows = [
            (
                update.key,
                update.result.is_final,
                _encode_result(update.result),
                *map(update.artifacts.get, ARTIFACT_COLUMNS),
            )
            for update in updates
        ]
        with self._begin_transaction() as db:
            db.executemany("REPLACE INTO trials VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", rows)
            db.executemany("INSERT OR IGNORE INTO file_digests VALUES (?, ?, ?)", digests)
            final_keys = [(key,) for key, is_final, *_ in rows if is_final]
            db.executemany("DELETE FROM trials WHERE key = ? AND is_settled = 0", final_keys)
            db.executemany("DELETE FROM refitted_models WHERE key = ?", final_keys)
            # Only the trial itself can reuse the calls of a noisy function.
            db.executemany("DELETE FROM calls WHERE trial_key = ?", final_keys)
            points = [(update.key, *update.points) for update in updates if update.points]
            statement = "DELETE FROM points WHERE key = ? AND is_settled = 0 AND start >= ?"
            db.executemany(statement, [row[:2] for row in points])  # if the attempt restarted
            db.executemany("INSERT INTO points VALUES (?, 0, ?, ?)", points)
            db.executemany("DELETE FROM points WHERE key = ? AND is_settled = 1", final_keys)
            db.executemany("UPDATE points SET is_settled = 1 WHERE key = ?", final_keys)

    def load_points(self, key: str) -> EvaluatedPoints | None:
        """Return the evaluated points of a trial's final result, or else of its attempt."""
        latest = "SELECT max(is_settled) FROM points WHERE key = ?1"
        query = (
            f"SELECT points FROM points WHERE key = ?1 AND is_settled = ({latest}) ORDER BY start"
        )
        rows = self._query(query, key) if self._has_table("points") else []
        return (
            EvaluatedPoints.concatenate([self._decode(blob) for (blob,) in rows]) if rows else None
        )

    def get_changes(self, after: int = 0) -> tuple[int, dict[str, TrialResult]]:
        """Return the latest revision, and the results that changed since the revision `after`.

        A final result stays valid while it is recomputed, unless that attempt fails.
        """
        query = "SELECT revision, key, outcome FROM trials WHERE revision > ? ORDER BY 1"
        rows = self._query(query, after)
        results: dict[str, TrialResult] = {}
        with self._translate_errors():
            for _, key, text in rows:
                result = from_stored_dict(TrialResult, json.loads(text))
                if key not in results or result.state == "failed":
                    results[key] = result
        return rows[-1][0] if rows else after, results

    def get_trial_results(self) -> dict[str, TrialResult]:
        return self.get_changes()[1]

    def read_blob(self, key: str, name: ArtifactName) -> bytes | None:
        """Read a serialized artifact of a trial's final result, or else of its attempt."""
        assert name in ARTIFACT_COLUMNS
        query = f"SELECT {name} FROM trials WHERE key = ? AND {name} NOT NULL"
        rows = self._query(f"{query} ORDER BY is_settled DESC", key)
        return rows[0][0] if rows else None

    def load_artifact(self, key: str, name: ArtifactName, registry: Registry | None = None) -> Any:
        """Deserialize the result of `read_blob`. Only a pipeline needs `registry`."""
        blob = self.read_blob(key, name)
        return blob and self._decode(blob, registry)

    def get_file_digests(self) -> dict[str, FileDigests]:
        """Return, by arm key, the files that user code read. Paths are relative to the spec."""
        digests: dict[str, FileDigests] = {}
        if self._has_table("file_digests"):
            for arm_key, path, digest in self._query("SELECT * FROM file_digests ORDER BY rowid"):
                merge_digests(digests.setdefault(arm_key, {}), {path: digest})
        return digests

    def load_refitted_model(self, key: str, registry: Registry) -> Any:
        """Return the pipeline that `save_refitted_model` stored for the trial `key`, or None."""
        query = "SELECT pipeline FROM refitted_models WHERE key = ?"
        rows = self._query(query, key) if self._has_table("refitted_models") else []
        return self._decode(rows[0][0], registry) if rows else None

    def save_refitted_model(self, key: str, pipeline: object) -> None:
        self._migrate()
        with self._begin_transaction() as db:
            db.execute("REPLACE INTO refitted_models VALUES (?, ?)", (key, serialize(pipeline)))

    def get_trial_sizes(self) -> dict[str, int]:
        """Return the size in bytes of each stored trial."""
        size = " + ".join(f"total(length({column}))" for column in ("outcome", *ARTIFACT_COLUMNS))
        if self._has_table("points"):
            size += " + (SELECT total(length(points)) FROM points WHERE key = trials.key)"
        return dict(self._query(f"SELECT key, CAST({size} AS INTEGER) FROM trials GROUP BY key"))

    def delete_records(self, runs: Iterable[RunRecord], keys: Iterable[str]) -> None:
        """Delete `runs` and the trials with `keys`, and reclaim their disk space."""
        self._migrate()
        with self._begin_transaction() as db:
            db.executemany("DELETE FROM runs WHERE number = ?", [(run.number,) for run in runs])
            db.executemany("DELETE FROM trials WHERE key = ?", [(key,) for key in keys])
            db.execute("DELETE FROM refitted_models WHERE key NOT IN (SELECT key FROM trials)")
            arm_keys = "SELECT substr(key, 1, instr(key, ':') - 1) FROM trials"
            db.execute(f"DELETE FROM file_digests WHERE arm_key NOT IN ({arm_keys})")
            db.execute("DELETE FROM points WHERE key NOT IN (SELECT key FROM trials)")
        live_keys = {*run.plan.function_keys for run in self.iter_runs()}
        self.calls.delete_calls(self.calls.list_function_keys() - live_keys)
        self._query("VACUUM")

    def _decode(self, blob: bytes, registry: Registry | None = None) -> Any:
        with self._translate_errors():
            return deserialize(blob, registry or Registry())

    def _query(self, statement: str, *parameters: object) -> list[Any]:
        """Fetch all rows at once, so that a reader does not keep the file locked."""
        with self._translate_errors(), self._lock:
            return self._connection.execute(statement, parameters).fetchall()

    @contextmanager
    def _begin_transaction(self) -> Iterator[sqlite3.Connection]:
        with self._translate_errors(), self._connection:
            yield self._connection

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OverflowError, ValueError, TypeError) as error:
            # The low byte of an extended result code is the primary one.
            result_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if isinstance(error, OverflowError):  # Python rejects a value over 2 GB itself
                result_code = sqlite3.SQLITE_TOOBIG
            message = f'cannot use the store "{self.path}": {error}'
            code = "store-locked" if result_code == sqlite3.SQLITE_BUSY else "store-unusable"
            raise Refusal(message, ERROR_HINTS.get(result_code, CORRUPT_HINT), code=code) from error

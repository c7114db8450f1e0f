"""Tracks the files that user code reads, with an audit hook, so that an edit invalidates results.

`import gaexp` installs the hook, because a module may read its data before it declares anything.
"""

# pathlib is too slow for an audit hook, and `resolve` would follow symlinks.
# ruff: noqa: PTH100, PTH112, PTH113, PTH116, PTH118, PTH120, PTH121, PTH123

import os
import stat
import sys
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from threading import get_ident, main_thread
from types import CodeType, FrameType
lazy import hashlib
lazy import json
lazy import re
lazy import shutil
lazy import tempfile
lazy from typing import IO, Any

type FileDigests = dict[str, str]
"""The digest of each file's content, by path."""
type _Signature = tuple[int, int, int, int] | None
"""The inode, size, modification time and change time of a file. None if it does not exist."""
type _Reads = dict[str, _Signature]

MISSING = "missing"
MODIFIED = "modified"
"""The digest of a file that changed while it was in use. It matches no content."""
OUTPUT = "output"
"""The digest of a file that a subprocess wrote. It matches any content, and overrides others."""

_CORE_DIRECTORY = os.path.dirname(os.path.dirname(__file__))
_LIBRARY_PREFIXES = (
    *(os.path.join(path, "") for path in (os.path.dirname(os.__file__), _CORE_DIRECTORY)),
    os.path.join(os.path.dirname(_CORE_DIRECTORY), "plugins", "gaexp_"),  # an editable install
    *("/proc/", "/sys/", "/dev/"),
)
_IGNORED_READERS = (
    *("importlib._bootstrap", "_frozen_importlib", "linecache", "numba."),
    *("gaexp.jit.", "gaexp.serialization.", __name__),
)
"""The modules that read code or caches on behalf of their caller, and not data."""
_COMMAND_EVENTS = frozenset(
    {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn"}
)
_EVENTS = _COMMAND_EVENTS | {"open", "exec", "sqlite3.connect", "os.fork"}
_SYSTEM_DIRECTORIES = ("/bin", "/usr/bin", "/sbin", "/usr/sbin")
"""Programs that PATH resolves to these directories count as libraries."""
_CLOCK_REALTIME_COARSE = 5  # Linux stamps files with this clock, which lags by up to 10 ms

_active_trackers: list[_Tracker] = []
_import_reads: dict[str, _Reads] = {}
"""By the path of a user module: its own source, and the files that it read while imported."""
_previous_reads: dict[str, _Reads] = {}
"""By the `code_hash` of `track_reads`."""
_output_paths: set[str] = set()
_digest_cache: dict[tuple[str, _Signature], str] = {}


def install_hook() -> None:
    sys.addaudithook(_handle_event)


@contextmanager
def track_reads(
    code_hash: str | None = None, packages: Collection[str] | None = None
) -> Iterator[FileDigests]:
    """Yield a dict that, once the block has ended, holds the input files that it read.

    Files that the block or its subprocesses wrote are not inputs. Code may cache what
    it read, so the reads of this process's earlier blocks with the same `code_hash` are included.
    `packages` restricts tracking to the reads that code from these packages makes.
    """
    tracker, digests = _Tracker(sys._getframe(2), packages), dict[str, str]()
    _active_trackers.append(tracker)
    try:
        yield digests
    finally:
        _active_trackers.remove(tracker)
        inputs, outputs = tracker.classify_files()
        previous = _previous_reads.setdefault(code_hash, {}) if code_hash else {}
        previous |= {path: signature for path, signature in inputs.items() if signature}
        digests |= _compute_digests(previous | inputs)
        digests |= dict.fromkeys(outputs | (digests.keys() & _output_paths), OUTPUT)
        merge_digests(digests, tracker.reported_digests)


def report_reads(digests: Mapping[str, str]) -> None:
    """Add to the enclosing `track_reads` the `digests` of reads made elsewhere on its behalf."""
    for tracker in _find_trackers():
        merge_digests(tracker.reported_digests, digests)


def merge_digests(digests: FileDigests, other: Mapping[str, str]) -> None:
    """Update `digests` with `other`. A file that has two different digests gets `MODIFIED`."""
    for path, digest in other.items():
        previous = digests.setdefault(path, digest)
        if previous != digest:
            digests[path] = OUTPUT if OUTPUT in (previous, digest) else MODIFIED


def get_import_digests(module_paths: Iterable[str | os.PathLike[str]]) -> FileDigests:
    """Return the digests, as of their import, of these modules and of the files that they read."""
    digests: FileDigests = {}
    for path in module_paths:
        merge_digests(digests, _compute_digests(_import_reads.get(os.path.abspath(path), {})))
    return digests


def make_paths_relative(
    digests: Mapping[str, str], directory: str | os.PathLike[str]
) -> FileDigests:
    """Stored paths are relative to the spec's `directory`, so that a project can be moved."""
    relative_digests = {}
    for path, digest in digests.items():
        with suppress(ValueError):  # on Windows, a path on another drive stays absolute
            path = os.path.relpath(os.path.join(directory, path), directory)
        relative_digests[path] = digest
    return relative_digests


def find_changed_files(
    digests: Mapping[str, str], directory: str | os.PathLike[str] = ""
) -> list[str]:
    """Return the paths, absolute or relative to `directory`, that no longer have their digests."""
    return [
        path
        for path, digest in digests.items()
        if digest != OUTPUT
        and digest != compute_file_digest(os.path.normpath(os.path.join(directory, path)))
    ]


def compute_file_digest(path: str) -> str:
    """Return `MISSING` if `path` is not a readable regular file."""
    return _compute_digests({path: get_signature(path)})[path]


def is_library_path(path: str) -> bool:
    """Return whether the absolute `path` belongs to Python, gaexp or an installed library."""
    return path.startswith(_LIBRARY_PREFIXES) or "site-packages" in path or "dist-packages" in path


class _ForkLog:
    """Passes to the parent the files on the command lines of forked children, as of `os.exec*`."""

    def __init__(self) -> None:
        self.file: IO[bytes] = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self.status = os.fstat(self.file.fileno())

    def append(self, path: str, signature: _Signature) -> None:
        # A child may have closed the descriptor, and reused its number.
        if os.path.samestat(os.fstat(self.file.fileno()), self.status):
            self.file.write(f"{json.dumps([path, signature])}\n".encode())

    def read_and_close(self) -> _Reads:
        with self.file:
            self.file.seek(0)
            entries = map(json.loads, reversed(self.file.read().split(b"\n")[:-1]))
            return {path: tuple(signature) for path, signature in entries}


class _Tracker:
    """The file accesses within one `track_reads` block."""

    def __init__(self, frame: FrameType, packages: Collection[str] | None) -> None:
        self.frame, self.packages, self.thread = frame, packages, get_ident()
        self.start_time, self.start_tick = time.time_ns(), _get_file_system_time()
        self.reads: _Reads = {}
        self.possible_outputs: _Reads = {}
        """Missing files and the arguments of subprocesses. They are inputs unless they change."""
        self.written_paths: set[str] = set()
        self.reported_digests: FileDigests = {}
        self.fork_log: _ForkLog | None = None

    def add_read(self, path: str, is_argument: bool) -> None:
        signature = get_signature(path)
        if is_argument:  # the subprocess may write its output within the first clock tick
            self.start_time = self.start_tick
        if signature is None and (is_argument or os.path.lexists(path)):
            return
        if is_argument and self.fork_log:
            self.fork_log.append(path, signature)
        if signature is None or is_argument:
            self.possible_outputs.setdefault(path, signature)
        elif not self.start_time <= signature[3] <= time.time_ns():  # else the block wrote it
            self.reads.setdefault(path, signature)

    def classify_files(self) -> tuple[_Reads, set[str]]:
        """Return the inputs, and the outputs that another block could mistake for inputs."""
        inputs, outputs = dict(self.reads), set[str]()
        if self.fork_log:
            self.possible_outputs = self.fork_log.read_and_close() | self.possible_outputs
        for path, signature in self.possible_outputs.items():
            if (current := get_signature(path)) == signature:
                if os.path.isdir(os.path.dirname(path)):  # else it was in a temporary directory
                    inputs.setdefault(path, signature)
            elif current and path not in inputs:
                outputs.add(path)
        _output_paths.update(outputs, filter(os.path.exists, self.written_paths))
        paths = inputs.keys() - self.written_paths - _output_paths
        return {path: inputs[path] for path in paths}, outputs

    def matches_caller(self, frame: FrameType | None) -> bool:
        if self.packages is None:
            return True
        while frame and frame is not self.frame:
            if _get_module_name(frame).partition(".")[0] in self.packages:
                return True
            frame = frame.f_back
        return False


def _handle_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS:  # this runs for every audit event of the process
        return
    name = getattr(arguments[0], "co_filename", arguments[0]) if arguments else None
    if event not in _COMMAND_EVENTS and type(name) is str and is_library_path(name):
        return  # a fast path for the imports at start-up
    with suppress(OSError, ValueError, TypeError):  # the audited call reports an invalid path
        if event == "exec":
            _handle_exec(arguments[0])
        elif event == "os.fork":
            for tracker in _find_trackers():
                tracker.fork_log = tracker.fork_log or _ForkLog()
                tracker.start_time = tracker.start_tick
        elif event in _COMMAND_EVENTS:
            for path in _find_command_paths(event, arguments):
                _handle_access(path, sys._getframe(1), is_write=False, is_argument=True)
        elif not isinstance(arguments[0], int) and not is_library_path(
            path := os.path.abspath(os.fsdecode(arguments[0]))
        ):
            # A file that is opened with "r+" keeps its content, and is usually an input.
            flags = arguments[2] if event == "open" else 0
            _handle_access(path, sys._getframe(1), bool(flags & (os.O_WRONLY | os.O_CREAT)))


def _handle_exec(code: object) -> None:
    if not isinstance(code, CodeType) or code.co_name != "<module>" or code.co_filename[:1] == "<":
        return
    if not is_library_path(path := os.path.abspath(code.co_filename)):
        _import_reads[path] = {path: get_signature(path)}
        for tracker in _find_trackers():
            tracker.add_read(path, is_argument=False)


def _find_command_paths(event: str, arguments: tuple[Any, ...]) -> set[str]:
    """Reads within a subprocess raise no event, but its command line names many of them."""
    directory = environment = None
    if event == "subprocess.Popen":
        program, command, directory, environment = arguments
    elif event == "os.system":
        program = command = arguments[0]
    else:
        program, command, environment = arguments[-3:]
    command = [command] if isinstance(command, str | bytes | os.PathLike) else command
    words = {os.fsdecode(word) for word in (program, *command) if word}
    for word in words.copy():  # it may be a shell command, or an option with a value
        words.update(word.replace("=", " ").split(), re.split(r"""[\s=;&|<>()'"`]+""", word))
        words.update(text for _, text in re.findall(r"""(['"])(.*?)\1""", word))
    directory = os.fsdecode(directory or "")
    paths = {os.path.join(directory, word) for word in words}
    # Any word may be a program, as in `timeout 60 model`. posix_spawnp uses the parent's PATH.
    for entries in {tuple(os.get_exec_path(environment)), tuple(os.get_exec_path())}:
        search_path = os.pathsep.join(os.path.join(directory, entry) for entry in entries)
        programs = (shutil.which(w, path=search_path) for w in words if w and os.sep not in w)
        paths.update(p for p in programs if p and os.path.dirname(p) not in _SYSTEM_DIRECTORIES)
    return {path for path in map(os.path.abspath, paths) if not _is_system_path(path)}


def _is_system_path(path: str) -> bool:
    """The shell and the Python interpreter count as libraries."""
    if is_library_path(path) or path == "/bin/sh":
        return True
    return os.path.isfile(path) and os.path.samefile(path, sys.executable)


def _handle_access(path: str, caller: FrameType, is_write: bool, is_argument: bool = False) -> None:
    frame: FrameType | None = caller
    module_path = None  # of the innermost module that is being imported
    trackers = _find_trackers()
    while frame and module_path is None and all(frame is not t.frame for t in trackers):
        name, code = _get_module_name(frame), frame.f_code
        if name.startswith(_IGNORED_READERS):
            return
        if code.co_name == "<module>" and name != "__main__" and code.co_filename[:1] != "<":
            module_path = os.path.abspath(code.co_filename)
        frame = frame.f_back
    if module_path and is_library_path(module_path):
        return
    for tracker in trackers:
        if is_write:
            tracker.written_paths.add(path)
        elif tracker.matches_caller(caller):
            tracker.add_read(path, is_argument)
    if module_path and not trackers:
        if is_write:
            _output_paths.add(path)
        elif path not in _output_paths and (signature := get_signature(path)):
            _import_reads.setdefault(module_path, {})[path] = signature


def _find_trackers() -> list[_Tracker]:
    """A thread without a tracker of its own was probably started by the tracked code."""
    thread, trackers = get_ident(), _active_trackers.copy()
    own_trackers = [tracker for tracker in trackers if tracker.thread == thread]
    return own_trackers if own_trackers or thread == main_thread().ident else trackers


def _get_module_name(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _get_file_system_time() -> int:
    if sys.platform == "linux":
        return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)
    return time.time_ns()


def get_signature(path: str) -> _Signature:
    try:
        status = os.stat(path)
    except OSError, ValueError:
        return None
    change_time = max(status.st_ctime_ns, status.st_mtime_ns) if os.name == "nt" else None
    signature = status.st_ino, status.st_size, status.st_mtime_ns, change_time or status.st_ctime_ns
    return signature if stat.S_ISREG(status.st_mode) else None


def _compute_digests(reads: _Reads) -> FileDigests:
    return {path: _compute_digest(path, signature) for path, signature in reads.items()}


def _compute_digest(path: str, signature: _Signature) -> str:
    """Return the digest that `path` had when it had `signature`."""
    if signature is None:
        return MISSING
    if digest := _digest_cache.get((path, signature)):
        return digest
    start_time = _get_file_system_time()
    try:
        with open(path, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError:
        digest = MISSING
    if get_signature(path) != signature:
        return MODIFIED
    if signature[3] < start_time:  # else an edit within the same clock tick keeps the signature
        _digest_cache[path, signature] = digest
    return digest

"""The write lock of a store, and the commands that other processes send to its owner."""

import errno
import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from gaexp.exceptions import Refusal

LOCK_FILE, OWNER_FILE, COMMAND_FILE = "lock", "holder", "commands"
SOFT_LOCK_FILE = "soft-lock"
UNSUPPORTED_LOCK_ERRORS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
LOCK_TIMEOUT_SECONDS = 0.5  # `get_lock_owner` holds the lock briefly to test it
PROBE_TIMEOUT_SECONDS = 0.03  # long enough for another `get_lock_owner` to release it

type RunCommand = Literal["pause", "cancel"]


@contextmanager
def acquire_lock(directory: Path | None) -> Iterator[None]:
    """Hold the write lock. It does not outlive the process, however that ends."""
    with ExitStack() as stack:
        if directory is not None:
            with _translate_errors(directory):
                directory.mkdir(parents=True, exist_ok=True)
                stack.callback(_acquire_file_lock(directory, LOCK_TIMEOUT_SECONDS).release)
                (directory / COMMAND_FILE).write_bytes(b"")
                (directory / OWNER_FILE).write_text(f"process {os.getpid()} on {platform.node()}")
        yield


def _acquire_file_lock(directory: Path, timeout: float) -> BaseFileLock:
    """Use `flock`, or on a file system without it, a file that contains the owner's process ID."""
    lock: BaseFileLock = FileLock(directory / LOCK_FILE, fallback_to_soft=False)
    try:
        lock.acquire(timeout)
    except OSError as error:
        if error.errno not in UNSUPPORTED_LOCK_ERRORS:
            raise
        lock = SoftFileLock(directory / SOFT_LOCK_FILE)
        lock.acquire(timeout)
    return lock


@contextmanager
def _translate_errors(directory: Path) -> Iterator[None]:
    try:
        yield
    except Timeout:
        owner = get_lock_owner(directory) or "another run"
        message = f'the store "{directory}" is in use by {owner}'
        hint = (
            "Wait for it, monitor it with `gaexp SPEC`, or choose another directory with --store."
        )
        if (path := directory / SOFT_LOCK_FILE).exists():
            hint += f'\nIf that process was killed on another host, delete "{path}".'
        raise Refusal(message, hint, code="store-locked") from None
    except OSError as error:
        message = f'cannot write to "{directory}": {error.strerror}'
        hint = "Choose a writable directory with --store."
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            hint = "Free some space, or choose a directory on another disk with --store."
        raise Refusal(message, hint, code="unwritable-file") from None


def get_lock_owner(directory: Path) -> str | None:
    """Describe the process that holds the lock of the store in `directory`, if any."""
    if not (directory / OWNER_FILE).exists():
        return None
    try:
        _acquire_file_lock(directory, PROBE_TIMEOUT_SECONDS).release()
    except Timeout:
        return (directory / OWNER_FILE).read_text() or "another run"
    except OSError:  # a read-only directory, in which no run can be active
        pass
    return None


def send_command(directory: Path, command: RunCommand, arm: str = "") -> None:
    """Pause the run, or cancel the unfinished trials of `arm` (by default, of all arms)."""
    with (directory / COMMAND_FILE).open("a") as file:
        file.write(f"{command} {arm}\n")


def read_commands(directory: Path | None) -> list[tuple[str, str]]:
    """Return each (command, arm) that has been sent to the current run."""
    lines = (directory / COMMAND_FILE).read_text().split("\n")[:-1] if directory else []
    return [line.partition(" ")[::2] for line in lines]

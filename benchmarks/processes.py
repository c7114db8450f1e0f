"""Subprocesses: whole commands, the peers' interpreter, and the cores that they inherit."""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, NamedTuple

from benchmarks.timing import Runner

ROOT = Path(__file__).parents[1]
SPECS_DIRECTORY = ROOT / "specs"
PEER_PYTHON = os.environ.get("GAEXP_PEER_PYTHON") or str(ROOT / ".venv-peers" / "bin" / "python")
"""Peers have their own interpreter, since some have no build for gaexp's version of Python."""
AVAILABLE_CORES = sorted(os.sched_getaffinity(0))


def limit_cores(core_count: int) -> None:
    os.sched_setaffinity(0, AVAILABLE_CORES[:core_count])


@contextmanager
def use_two_cores() -> Iterator[None]:
    """For whole commands, as on a small laptop."""
    limit_cores(2)
    try:
        yield
    finally:
        limit_cores(1)


class CommandResult(NamedTuple):
    seconds: float
    peak_megabytes: float
    """The largest resident set of any one process."""
    stdout: str


def run_module(module: str, *arguments: object, **environment: object) -> CommandResult:
    """Time `python -m module arguments` on two cores, start-up included."""
    python = sys.executable if module == "gaexp" else PEER_PYTHON
    command = [python, "-m", module, *map(str, arguments)]
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    with use_two_cores(), TemporaryFile("w+") as stdout, TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        process = subprocess.Popen(command, stdout=stdout, stderr=stderr, env=variables, cwd=ROOT)
        _, status, usage = os.wait4(process.pid, 0)  # only wait4 reports one child's memory
        seconds = time.perf_counter() - start_time
        process.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0), stderr.seek(0)
        if process.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{stderr.read()}")
        return CommandResult(seconds, usage.ru_maxrss / 1000, stdout.read())


@contextmanager
def start_peer(prepare: Callable[[], Runner]) -> Iterator[Runner]:
    """A runner that `prepare` creates in the peers' interpreter. Errors there are raised here."""
    command = [PEER_PYTHON, "-m", "benchmarks.peers"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT) as peer:

        def send_request(request: object) -> Any:
            assert peer.stdin and peer.stdout
            pickle.dump(request, peer.stdin)
            peer.stdin.flush()
            if isinstance(response := pickle.load(peer.stdout), Exception):
                raise response
            return response

        send_request(prepare)
        yield send_request


@cache
def _create_temporary_directory() -> TemporaryDirectory[str]:
    return TemporaryDirectory()  # removed at exit


def get_temporary_path(name: str) -> Path:
    """A path for a file or directory that lasts until the benchmarks end."""
    return Path(_create_temporary_directory().name, name)

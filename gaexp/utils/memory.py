"""The memory that this process may allocate: the machine's, or less under ulimit or a cgroup."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
lazy import ctypes
lazy import resource

lazy import psutil

from gaexp.exceptions import Refusal

CGROUP_MEMBERSHIP_FILE, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
CGROUP_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""By controller. The hierarchy of cgroup v2 has no controller name."""
ALLOCATION_FAILURE_MESSAGES = ("failed to map segment", "can't start new thread")
"""How the dynamic loader and `threading` report that the address space is exhausted."""
# The address space that NumPy, Polars and Numba map: to read a table, and in a whole small run.
LIBRARY_ADDRESS_SPACE, MIN_ADDRESS_SPACE = 500 * 10**6, 750 * 10**6
ADDRESS_SPACE_PER_THREAD = 10**9
M_ARENA_MAX = -8  # from glibc's malloc.h


class MemoryLimit(NamedTuple):
    byte_count: int
    description: str

    def __str__(self) -> str:
        return f"{self.description} {format_bytes(self.byte_count)}"


def find_memory_limit() -> MemoryLimit:
    physical = MemoryLimit(psutil.virtual_memory().total, "this machine has")
    return min([physical, *_iter_resource_limits(), *_iter_cgroup_limits()])


def adapt_to_address_space_limit() -> None:
    """Under `ulimit -v`, keep native libraries from exhausting it: they abort instead of raising.

    Call it before they are loaded. Worker processes inherit the settings.
    """
    if sys.platform != "linux":
        return
    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) == resource.RLIM_INFINITY:
        return
    if limit < MIN_ADDRESS_SPACE:
        message = f"gaexp's libraries need about {format_bytes(MIN_ADDRESS_SPACE)} of address space"
        message += f", and ulimit -v allows {format_bytes(limit)}"
        raise Refusal(message, "Raise the limit.", code="out-of-memory")
    thread_count = min(max(limit // ADDRESS_SPACE_PER_THREAD, 1), os.process_cpu_count() or 1)
    os.environ.setdefault("POLARS_MAX_THREADS", str(thread_count))
    os.environ["MALLOC_ARENA_MAX"] = "1"  # glibc reserves 64 MB for each thread's arena
    with suppress(AttributeError):  # not glibc
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def describe_memory_error(error: BaseException) -> Refusal | None:
    """Return an out-of-memory error if `error`, or one that led to it, is a failed allocation."""
    cause: BaseException | None = error
    while cause and not _is_allocation_failure(cause):
        cause = cause.__context__
    if cause is None:
        return None
    message = f"out of memory: {cause}" if str(cause) else "out of memory"
    hint = "Use less data, smaller models or fewer workers, or raise the limit (ulimit -v, cgroup)."
    return Refusal(message, hint, code="out-of-memory")


def _is_allocation_failure(error: BaseException) -> bool:
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return True
    is_system_error = isinstance(error, ImportError | OSError | RuntimeError)
    return is_system_error and any(text in str(error) for text in ALLOCATION_FAILURE_MESSAGES)


def format_bytes(byte_count: float) -> str:
    if byte_count < 1e9:
        return f"{byte_count / 1e6:.0f} MB"
    return f"{byte_count / 1e9:,.{1 if byte_count < 1e11 else 0}f} GB"


def _iter_resource_limits() -> Iterator[MemoryLimit]:
    """Libraries and thread stacks count against these limits, so subtract what is mapped."""
    if not hasattr(psutil, "RLIMIT_AS"):
        return
    process = psutil.Process()
    usage = process.memory_info()
    mapped = max(usage.vms, LIBRARY_ADDRESS_SPACE)
    resources = (psutil.RLIMIT_AS, mapped, "-v"), (psutil.RLIMIT_DATA, usage.data, "-d")
    for resource_id, used_bytes, option in resources:
        if (soft_limit := process.rlimit(resource_id)[0]) != psutil.RLIM_INFINITY:
            yield MemoryLimit(max(soft_limit - used_bytes, 0), f"ulimit {option} leaves")


def _iter_cgroup_limits() -> Iterator[MemoryLimit]:
    """The limits of all ancestors apply. In a container, only the root's directory may exist."""
    try:
        lines = CGROUP_MEMBERSHIP_FILE.read_text().splitlines()
    except OSError:
        return
    for _, controllers, name in (line.split(":", 2) for line in lines):
        group = Path(name.lstrip("/"))
        for controller in CGROUP_LIMIT_FILES.keys() & controllers.split(","):
            for directory in (group, *group.parents):
                path = CGROUP_ROOT / controller / directory / CGROUP_LIMIT_FILES[controller]
                with suppress(OSError, ValueError):  # "max" is no limit
                    yield MemoryLimit(int(path.read_text()), "the cgroup's limit is")

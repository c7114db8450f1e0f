"""Numba kernels that compile on first use, with a disk cache that is keyed by a code hash."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial, update_wrapper
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
lazy from filelock import FileLock

from gaexp.serialization.code_hash import compute_code_hash
from gaexp.serialization.codec import compute_fingerprint
from gaexp.utils.cache_directory import get_cache_directory
lazy from gaexp.jit import numba_internals

type FastMathMode = bool | Literal["fuse"]

FAST_MATH = {False: (), "fuse": ("contract",), True: ("contract", "reassoc", "arcp", "nsz")}
"""LLVM flags that vectorize sums and fuse multiply-adds, without those that break NaN tests."""


class Kernel[**P, R]:
    """A function that Numba compiles on its first call. Other kernels can call it."""

    def __init__(
        self, function: Callable[P, R], flags: tuple[str, ...], inline: bool, allocates: bool
    ) -> None:
        update_wrapper(self, function)
        self.function, self._options = function, (flags, inline, allocates)
        self._addresses: dict[object, int] = {}

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    else:  # Python calls the value of the property directly, without an extra stack frame
        __call__ = property(attrgetter("dispatcher"))

    @cached_property
    def dispatcher(self) -> Any:
        """The Numba dispatcher."""
        with pause_timer():
            if self.function.__closure__:
                # Compiled code is linked by name, so each closure of a function needs its own.
                self.function.__qualname__ = f"{self.function.__name__}_{self._cache_key}"
            dispatcher = numba_internals.create_dispatcher(self.function, *self._options)
            lock_path = self._configure_disk_cache(dispatcher)
        numba_internals.wrap_compilation(dispatcher, partial(_lock_compilation, lock_path))
        return dispatcher

    def get_address(self, *examples: object) -> int:
        """Return the function pointer for `call_at`, compiled for the types of `examples`."""
        key = tuple(map(_get_type_key, examples))
        if key not in self._addresses:
            with pause_timer():
                self._addresses[key] = numba_internals.compile_to_address(self.dispatcher, examples)
        return self._addresses[key]

    @property
    def _numba_type_(self) -> Any:
        """Numba reads this attribute when compiled code calls the kernel."""
        return numba_internals.get_dispatcher_type(self.dispatcher)

    @cached_property
    def _cache_key(self) -> str:
        """A hash of the kernel's definition, the code that it can call, and its closure."""
        function, code = self.function, self.function.__code__
        definition = function.__module__, function.__name__, code.co_qualname, code.co_firstlineno
        values = [cell.cell_contents for cell in function.__closure__ or ()]
        closure = [value._cache_key if isinstance(value, Kernel) else value for value in values]
        return compute_fingerprint((definition, compute_code_hash(function), closure, FAST_MATH))

    def _configure_disk_cache(self, dispatcher: Any) -> Path | None:
        """Cache in the directory named by `_cache_key`, and return the path of its lock file."""
        if self.function.__module__ == "__main__":
            return None
        directory = get_cache_directory() / "kernels" / self._cache_key
        try:
            directory.mkdir(parents=True, exist_ok=True)
            (directory / "lock").touch()
            numba_internals.configure_disk_cache(dispatcher, directory)
        except OSError, RuntimeError:  # no writable cache: every process compiles
            return None
        return directory / "lock"

    def __reduce__(self) -> str | tuple[Any, ...]:
        module, name = self.function.__module__, self.function.__name__
        if module != "__main__" and getattr(sys.modules.get(module), name, None) is self:
            return name
        declaration = {key: value for key, value in vars(self).items() if key.startswith("__gaexp")}
        return Kernel, (self.function, *self._options), declaration


@contextmanager
def _lock_compilation(lock_path: Path | None) -> Iterator[None]:
    """Let one process compile while the others wait to load. Without a lock, each compiles."""
    with pause_timer(), ExitStack() as stack:
        if lock_path:
            # A soft lock would outlive a killed process on another host, and block forever.
            with suppress(OSError):
                stack.enter_context(FileLock(lock_path, fallback_to_soft=False))
        yield


def _get_type_key(value: object) -> object:
    """Return a key that distinguishes the same types as `numba.typeof`, but is much faster."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        return value.dtype, value.ndim, flags.c_contiguous, flags.f_contiguous, flags.writeable
    if isinstance(value, tuple):
        return type(value), *map(_get_type_key, value)
    return type(value)


@overload
def kernel[**P, R](function: Callable[P, R], /) -> Kernel[P, R]: ...
@overload
def kernel[**P, R](
    *, fast: FastMathMode = False, inline: bool = False, allocates: bool = True
) -> Callable[[Callable[P, R]], Kernel[P, R]]: ...
def kernel(
    function: Any = None,
    /,
    *,
    fast: FastMathMode = False,
    inline: bool = False,
    allocates: bool = True,
) -> Any:
    """Compile a numeric function with Numba on its first call, and cache it on disk.

    `fast=True` lets the compiler reorder and vectorize sums, but keeps NaN semantics;
    `fast="fuse"` only allows fused multiply-adds. `inline` inlines the kernel into its callers.
    `allocates=False` disables reference counting in a kernel that creates no arrays.
    """
    decorator = partial(Kernel, flags=FAST_MATH[fast], inline=inline, allocates=allocates)
    return decorator if function is None else decorator(function)


class SetupTimer(threading.local):
    """The seconds spent on imports, compilation and cache loading, which are not training time."""

    seconds = 0.0


setup_timer = SetupTimer()


@contextmanager
def pause_timer() -> Iterator[None]:
    """Exclude the block, such as the import of a library, from the `seconds` of a trial."""
    previous_seconds, start_time = setup_timer.seconds, time.perf_counter()
    try:
        yield
    finally:  # an assignment, so that nested blocks count once
        setup_timer.seconds = previous_seconds + time.perf_counter() - start_time


def get_last_compile_time() -> float:
    """Return the Unix time at which any process of this user last started to compile a kernel."""
    try:
        return (get_cache_directory() / "compiling").stat().st_mtime
    except OSError:
        return 0.0

"""All use of Numba's undocumented API. Importing this module imports Numba."""

from annotationlib import Format, get_annotations
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, cgutils, event
from numba.extending import intrinsic

from gaexp.utils.cache_directory import get_cache_directory


def create_dispatcher(
    function: Callable[..., Any], fast_math_flags: Collection[str], inline: bool, allocates: bool
) -> Any:
    # Numba inspects the signature, which would raise for a TYPE_CHECKING name in an annotation.
    function.__annotations__ = get_annotations(function, format=Format.FORWARDREF)
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": allocates}
    return numba.njit(function, fastmath=set(fast_math_flags), forceinline=inline, **options)


class _VerifiedCacheFile:
    """Stores each entry with its key, and treats an entry with another key as a cache miss.

    Numba writes the index before the numbered data file. So after a failed or concurrent write,
    the index can refer to the machine code of another signature.
    """

    def __init__(self, file: Any) -> None:
        self._file, self.flush = file, file.flush

    def save(self, key: object, data: object) -> None:
        self._file.save(key, (key, data))

    def load(self, key: object) -> object:
        stored_key, data = self._file.load(key) or (None, None)
        return data if stored_key == key else None


class _FaultTolerantCache(caching.FunctionCache):  # type: ignore[misc]
    """A cache in which an unreadable or unwritable file costs only a compilation."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file: Any = _VerifiedCacheFile(self._cache_file)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except Exception:  # unpickling a corrupt file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):  # it also reads the index, which `flush` may have left corrupt
            super().save_overload(signature, result)


def configure_disk_cache(dispatcher: Any, directory: Path) -> None:
    """Cache the compiled code in `directory`. Raises RuntimeError if it is unusable."""
    previous_directory, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(directory)
    try:
        dispatcher._cache = _FaultTolerantCache(dispatcher.py_func)
    finally:
        numba.config.CACHE_DIR = previous_directory


def wrap_compilation(dispatcher: Any, context: Callable[[], AbstractContextManager[None]]) -> None:
    """Make `dispatcher` compile, or load from its cache, inside `context()`."""
    compile_signature = dispatcher.compile

    def compile_in_context(signature: Any) -> Any:
        with context():
            return compile_signature(signature)

    dispatcher.compile = compile_in_context


def get_dispatcher_type(dispatcher: Any) -> Any:
    return dispatcher._numba_type_


def compile_to_address(dispatcher: Any, example_arguments: tuple[object, ...]) -> int:
    """Compile for the types of `example_arguments`, and return the function pointer."""
    argument_types = tuple(map(numba.typeof, example_arguments))
    dispatcher.compile(numba.void(*argument_types))
    overload = dispatcher.overloads[argument_types]
    return int(overload.library.get_pointer_to_function(overload.fndesc.llvm_func_name))


def _call_at(typing_context: Any, address: Any, arguments: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, types = context.call_conv, tuple(arguments)
        function_type = convention.get_function_type(numba.none, types)
        callee = builder.inttoptr(values[0], function_type.as_pointer())
        unpacked = cgutils.unpack_tuple(builder, values[1], len(types))
        status, _ = convention.call_function(builder, callee, numba.none, types, unpacked)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return numba.none(numba.int64, arguments), generate_code


call_at: Callable[[Any, tuple[Any, ...]], None] = intrinsic(_call_at)
"""In a kernel, ``call_at(address, (a, b))`` calls the kernel at `Kernel.get_address(a, b)`.

A cached loop can thus call a plugin's kernel without being recompiled for it. The arguments must
have exactly the types of the examples, and the callee must return None.
"""


class _CompileListener(event.Listener):  # type: ignore[misc]
    """Updates the timestamp that `get_last_compile_time` reads."""

    def on_start(self, event: object) -> None:
        with suppress(OSError):
            (get_cache_directory() / "compiling").touch()

    def on_end(self, event: object) -> None:
        pass


event.register("numba:compile", _CompileListener())

"""Hashes of the source code of components, so that an edit invalidates results and kernels."""

import ast
import dis
import hashlib
import io
import math
import re
import sys
import sysconfig
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any
lazy import uuid

lazy import cloudpickle

from gaexp.components.loader import get_builtin_packages, get_installed_packages

CORE_DIRECTORY = Path(__file__).parents[1]
STDLIB_DIRECTORY = Path(sysconfig.get_path("stdlib"))
COMPUTING_PACKAGES = (
    "components",
    "serialization",
    "jit",
    "expressions",
    "protocols",
    "preprocessing",
    "inference",
    "tasks",
    "execution",
)
"""The core packages whose code can change a result for the same settings and data."""

_initial_hashes: dict[object, str] = {}


def compute_code_hash(target: Callable[..., Any]) -> str:
    """Hash the package or file that defines `target`, and its dependencies.

    A `target` from a notebook or script is pickled, with all the globals that it uses. The
    modules that it imports from are hashed too.
    """
    if _has_source_files(target):
        return compute_package_hash(get_package_name(target))
    return compute_plugin_hash(target)


def compute_plugin_hash(target: Callable[..., Any]) -> str:
    """Hash the code of `target` without the built-in plugins, so that an upgrade preserves it."""
    is_pickled = not _has_source_files(target) or _is_local(target)
    pickle_hash = compute_pickle_hash(target) if is_pickled else ""
    digest = hashlib.sha256(f"{pickle_hash}{_hash_files(list_plugin_files(target))}".encode())
    return digest.hexdigest()[:32]


def list_plugin_files(target: Callable[..., Any]) -> list[Path]:
    """Return the source files that `target` depends on, except those of gaexp and libraries."""
    roots = {get_package_name(target)}
    if not _has_source_files(target):
        roots = set(filter(_should_hash, _find_referenced_packages(target)))
    packages = {*find_dependencies(root) for root in roots} - get_builtin_packages()
    return sorted([*_list_source_files(package) for package in packages])


def get_modified_time(target: Callable[..., Any]) -> float:
    """Return when the code of `target` last changed, or inf if it has no source file."""
    if not _has_source_files(target):
        return math.inf
    return max((file.stat().st_mtime for file in list_plugin_files(target)), default=0.0)


def compute_object_hash(target: Callable[..., Any]) -> str:
    """Hash a plugin that was passed as an object, which may differ from its source files.

    It may be a closure. Or its file may have been edited without a reload: it then runs the old
    code, whose results must not be stored under the hash of the new code.
    """
    current = compute_code_hash(target)
    initial = _initial_hashes.setdefault(target, current) if _has_source_files(target) else current
    closure_hash = compute_pickle_hash(target) if _is_local(target) else ""
    return current + closure_hash + ("" if initial == current else initial)


def compute_package_hash(package: str) -> str:
    """Hash `package` and its dependencies. Only built-in packages are cached in the process."""
    is_builtin = package in get_builtin_packages()
    return _hash_builtin_package(package) if is_builtin else _hash_dependencies(package)


def compute_pickle_hash(target: object) -> str:
    """Hash the pickle of `target`. An unpicklable one gets a random hash, which never matches."""
    try:
        return hashlib.sha256(cloudpickle.dumps(target)).hexdigest()[:32]
    except Exception:
        return uuid.uuid4().hex


def get_package_name(target: Callable[..., Any]) -> str:
    return target.__module__.partition(".")[0]


def find_dependencies(package: str) -> list[str]:
    """Return `package`, and the plugins and user modules that it imports transitively."""
    packages = [package]
    for name in packages:
        packages += filter(_should_hash, sorted(_find_imported_packages(name) - {*packages}))
    return packages


def _is_local(target: Callable[..., Any]) -> bool:
    return "<locals>" in getattr(target, "__qualname__", "")


def _find_referenced_packages(target: object) -> set[str]:
    """Return the packages that the pickle of `target` refers to, or that its code imports."""
    modules: set[str] = set()

    class RecordingPickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, CodeType):
                instructions = dis.get_instructions(value)
                modules.update(i.argval for i in instructions if i.opname == "IMPORT_NAME")
            elif isinstance(value, ModuleType):
                modules.add(value.__name__)
            elif callable(value):
                modules.add(str(getattr(value, "__module__", "")))
            return super().reducer_override(value)

    with suppress(Exception):  # `compute_pickle_hash` gives such a target a random hash
        RecordingPickler(io.BytesIO()).dump(target)
    return {name.partition(".")[0] for name in modules if name}


def _find_imported_packages(package: str) -> set[str]:
    if package == "gaexp":  # the core imports no plugin
        return set()
    contents = (file.read_bytes() for file in _list_source_files(package))
    if package not in get_builtin_packages():
        return {*_parse_imports(content) for content in contents}
    # Parsing would slow down every run. A built-in plugin can depend only on other built-in
    # plugins, so any mention of one counts as an import.
    names = {*re.findall(rb"gaexp_\w+", content) for content in contents}
    return set(map(bytes.decode, names)) & get_builtin_packages()


@lru_cache(maxsize=1024)
def _parse_imports(content: bytes) -> frozenset[str]:
    """Return the top-level packages of all absolute imports, including lazy and nested ones."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(content)))
    except SyntaxError:  # the file cannot run, or is an extension module
        return frozenset()
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [n.module for n in nodes if isinstance(n, ast.ImportFrom) and n.module and not n.level]
    return frozenset(name.partition(".")[0] for name in names)


def _should_hash(package: str) -> bool:
    """Plugins and user modules are hashed. For libraries, a run records the versions instead."""
    if package in get_installed_packages():
        return package != "gaexp"
    return package not in sys.stdlib_module_names and any(
        not path.is_relative_to(STDLIB_DIRECTORY)
        and not {"site-packages", "dist-packages"} & {*path.parts}
        for path in _find_package_paths(package)
    )


def _has_source_files(target: Callable[..., Any]) -> bool:
    package = get_package_name(target)
    return package in get_builtin_packages() or bool(_list_source_files(package))


def _find_package_paths(package: str) -> list[Path]:
    """Return the directories or the file of `package`, without importing it."""
    try:
        spec = None if package == "__main__" else find_spec(package)
    except ImportError, ValueError:
        return []
    if spec and spec.submodule_search_locations:
        return list(map(Path, spec.submodule_search_locations))
    return [Path(spec.origin)] if spec and spec.origin and spec.has_location else []


def _list_source_files(package: str) -> list[Path]:
    paths = _find_package_paths(package)
    return [*(path.rglob("*.py") if path.is_dir() else [path]) for path in paths]


@cache
def _hash_builtin_package(package: str) -> str:
    if package != "gaexp":
        return _hash_dependencies(package)
    files = {name: list((CORE_DIRECTORY / name).rglob("*.py")) for name in COMPUTING_PACKAGES}
    if missing := [name for name in files if not files[name]]:
        raise FileNotFoundError(f"COMPUTING_PACKAGES lists {missing}, not in {CORE_DIRECTORY}")
    return _hash_files(*files[name] for name in files)


def _hash_dependencies(package: str) -> str:
    return _hash_files(*_list_source_files(name) for name in find_dependencies(package))


def _hash_files(files: Iterable[Path]) -> str:
    """Hash the contents of `files`, independent of their paths, order and line endings."""
    digests = (hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).digest() for file in files)
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:32]

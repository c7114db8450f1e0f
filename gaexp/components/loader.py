"""Loading plugins from entry points, files and Python objects into a registry."""

import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib import import_module, machinery, metadata, util
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn, TypeGuard, cast

from gaexp.components.component import Part, get_declared_component
from gaexp.components.hooks import PROJECT_NAME, format_plugin_error
from gaexp.components.registry import Registry
from gaexp.exceptions import DiagnosticCollector, Refusal
from gaexp.utils.file_tracking import find_changed_files, get_import_digests, is_library_path

type Plugin = str | PathLike[str] | ModuleType | Callable[..., Any]
"""A Python file, a module, a declared component, a kind or a hook implementation."""
type ProvidedItem = tuple[str, object]
"""The name of a provider, and one of its components or kinds."""

FILE_MODULE_PREFIX = "gaexp_file_"
DECLARATION_PATTERN = re.compile(rb"\bcomponent\(|(?:@|\bgaexp\.)function\b|\n +kind = [\"']")
"""Matches source code that declares a component or a kind."""


@cache
def get_entry_points() -> list[metadata.EntryPoint]:
    """Return the entry points of all installed plugins, including the built-in ones."""
    return sorted(metadata.entry_points(group=PROJECT_NAME), key=lambda point: point.value)


def is_builtin(point: metadata.EntryPoint) -> bool:
    return _is_gaexp_distribution(point.dist)


@cache  # reading `name` parses the whole metadata file
def _is_gaexp_distribution(distribution: metadata.Distribution | None) -> bool:
    return distribution is not None and distribution.name == "gaexp"


def get_installed_packages() -> set[str]:
    """Return the top-level packages of gaexp and of all installed plugins."""
    return {point.module.partition(".")[0] for point in get_entry_points()}


@cache
def get_builtin_packages() -> set[str]:
    """Return the top-level packages of gaexp and of its built-in plugins."""
    return {point.module.partition(".")[0] for point in get_entry_points() if is_builtin(point)}


def get_plugin_name(plugin: Plugin) -> str:
    """Return the name of `plugin` in `Registry.providers`."""
    return getattr(plugin, "__name__", str(plugin))


def load_registry(plugins: Iterable[Plugin] = ()) -> Registry:
    """Return a registry of all installed plugins and of `plugins`.

    An error in an installed plugin becomes a warning. An error in one of `plugins` is raised.
    """
    registry = _load_builtin_registry().copy()
    # Third-party plugins are scanned on each call, because a notebook may have reloaded them.
    points = [point for point in get_entry_points() if not is_builtin(point)]
    items = [*_load_entry_points(points, registry), *_load_explicit_plugins(plugins, registry)]
    _register_items(items, registry)
    return registry


@cache
def _load_builtin_registry() -> Registry:
    registry = Registry()
    _register_items(_load_entry_points(filter(is_builtin, get_entry_points()), registry), registry)
    return registry


def _register_items(items: Iterable[ProvidedItem], registry: Registry) -> None:
    collector = DiagnosticCollector()
    for provider, item in sorted(items, key=_get_registration_order):
        try:
            if _is_kind(item):
                registry.add_kind(item, provider)
            elif component := get_declared_component(item):
                registry.add_component(component, provider)
        except Refusal as error:
            if registry.origins[provider] in ("file", "object"):
                collector.add_exception(error)
            else:
                message = f'the plugin "{provider}" is partially loaded: {error.message}'
                registry.add_warning(message, error.hint, code=error.code)
    collector.raise_errors()


def _get_registration_order(provided: ProvidedItem) -> tuple[bool, bool]:
    """Sort kinds before components, and a defining plugin before one that imports the item."""
    provider, item = provided
    return not _is_kind(item), not f"{item.__module__}.".startswith(f"{provider}.")


def _load_entry_points(
    points: Iterable[metadata.EntryPoint], registry: Registry
) -> Iterator[ProvidedItem]:
    for point in points:
        try:
            items = _collect_items(point.load(), point.value, registry)
        except (Exception, SystemExit) as error:  # third-party code can raise anything
            message = f'the plugin "{point.value}" failed to load and is skipped'
            hint = f"{format_plugin_error(error)}\nFix, upgrade or uninstall it."
            registry.add_warning(message, hint, code="plugin-load-failed")
            continue
        registry.origins[point.value] = "builtin" if is_builtin(point) else "installed"
        yield from items


def _load_explicit_plugins(plugins: Iterable[Plugin], registry: Registry) -> Iterator[ProvidedItem]:
    is_single = isinstance(plugins, str) or not isinstance(plugins, Iterable)
    for plugin in [cast(Plugin, plugins)] if is_single else plugins:
        name = get_plugin_name(plugin)
        path = Path(plugin).resolve() if isinstance(plugin, str | PathLike) else None
        if path in registry.plugin_files:
            continue
        if path and not path.is_file():
            hint = "Give the path of a Python file. Installed plugins are loaded automatically."
            raise Refusal(f'the plugin file "{name}" does not exist', hint, code="unreadable-file")
        registry.plugin_files += [path] if path else []
        registry.origins.setdefault(name, "file" if path else "object")
        try:
            loaded = import_file(path) if path else plugin
            items = _collect_items(loaded, name, registry)
        except (Exception, SystemExit) as error:
            message = f'cannot load the plugin "{name}"'
            raise Refusal(message, format_plugin_error(error), code="plugin-load-failed") from None
        if not items and not registry.hooks.has_lifecycle_hooks(loaded):
            hint = 'Decorate a function with @gaexp.component("KIND") or @gaexp.function.'
            raise Refusal(f'the plugin "{name}" declares nothing', hint, code="plugin-load-failed")
        yield from items


def _collect_items(plugin: object, provider: str, registry: Registry) -> list[ProvidedItem]:
    """Register the hooks of `plugin`, and return its components and kinds."""
    with registry.hooks.register_plugin(plugin, provider) as hooks:
        if hasattr(hooks, "gaexp_components"):
            items = [*items for items in registry.hooks.call_plugin(hooks, "gaexp_components")]
        elif isinstance(plugin, ModuleType):
            items = [*vars(module).copy().values() for module in _list_plugin_modules(plugin)]
        else:
            items = [plugin]
    return [(provider, item) for item in items if _is_kind(item) or get_declared_component(item)]


def _is_kind(item: object) -> TypeGuard[type[Part]]:
    return isinstance(item, type) and issubclass(item, Part) and "kind" in vars(item)


def _list_plugin_modules(plugin: ModuleType) -> list[ModuleType]:
    """Return `plugin` and its imported submodules.

    A lazily imported submodule is imported only if its source declares something, so that modules
    with heavy dependencies do not slow down every command.
    """
    prefix, visited = f"{plugin.__name__}.", set[str]()
    while names := {name for name in sys.lazy_modules.copy() if name.startswith(prefix)} - visited:
        visited |= names
        for name in sorted(names - sys.modules.keys()):
            if _has_declarations(plugin, name.removeprefix(prefix)):
                import_module(name)
    modules = sys.modules.copy()  # another thread may be importing
    return [plugin, *(modules[name] for name in sorted(modules) if name.startswith(prefix))]


def _has_declarations(package: ModuleType, submodule_name: str) -> bool:
    """Search the source of a submodule or subpackage without importing it."""
    paths = [Path(root, *submodule_name.split(".")) for root in getattr(package, "__path__", ())]
    files = [*(path.with_suffix(".py"), *path.rglob("*.py")) for path in paths]
    return any(file.is_file() and DECLARATION_PATTERN.search(file.read_bytes()) for file in files)


class _UncachedLoader(machinery.SourceFileLoader):
    """Bypasses the bytecode cache, which misses a same-length edit within the same second.

    The old code would then run, and its results be stored under the hash of the new code.
    """

    def path_stats(self, path: str) -> NoReturn:
        raise OSError  # the documented way to disable the cache


def _unload_outdated_modules(directory: Path) -> None:
    """If a user module in `directory` has changed since its import, unload all of them.

    Otherwise a long-lived process would run the old code, and store its results under the new hash.
    """
    paths = {
        name: path
        for name, module in sys.modules.copy().items()
        if type(module) is ModuleType and isinstance(path := vars(module).get("__file__"), str)
        if path.startswith(f"{directory}{os.sep}") and not is_library_path(path)
        if not name.startswith((FILE_MODULE_PREFIX, "__main__"))
    }
    if find_changed_files(get_import_digests(paths.values())):
        for name in paths:
            sys.modules.pop(name, None)


def import_file(path: Path) -> ModuleType:
    """Execute the file `path` as a module that can import the modules in its directory."""
    path = path.resolve()
    name, directory = f"{FILE_MODULE_PREFIX}{zlib.crc32(bytes(path)):08x}", str(path.parent)
    spec = util.spec_from_file_location(name, path)
    if spec is None:
        raise ImportError(f"{path.name} is not a Python file")
    if directory not in sys.path:
        sys.path.append(directory)
    sys.path_importer_cache[directory] = machinery.FileFinder(
        directory,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (_UncachedLoader, machinery.SOURCE_SUFFIXES),
    )
    _unload_outdated_modules(path.parent)
    module = sys.modules[name] = util.module_from_spec(spec)
    _UncachedLoader(name, str(path)).exec_module(module)
    return module

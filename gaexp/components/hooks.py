"""The pluggy hooks that plugins can implement, and the manager that calls them."""

import inspect
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import sep
from pathlib import Path
from types import ModuleType
from typing import Any, cast
lazy import traceback

import pluggy

PROJECT_NAME = "gaexp"

hookspec = pluggy.HookspecMarker(PROJECT_NAME)
hookimpl = pluggy.HookimplMarker(PROJECT_NAME)


class HookSpecs:
    """The lifecycle hooks are called in the process that calls `gaexp.run`, never in workers."""

    @hookspec
    def gaexp_components(self) -> Iterable[object]:  # type: ignore[empty-body]
        """Return the plugin's components and kinds. By default, all that its modules declare."""

    @hookspec
    def gaexp_run_start(self, experiment: Any) -> None:
        """Called with the `Experiment` before the first trial."""

    @hookspec
    def gaexp_trial_end(self, trial: dict[str, Any]) -> None:
        """Called with the JSON row of each trial that ends in this run, once it is stored."""

    @hookspec
    def gaexp_run_end(self, results: Any) -> None:
        """Called with the `Results`, unless the run was interrupted."""


class PluginHooks:
    """The hook implementations of a module, function or object, as attributes.

    pluggy reads every attribute of what it registers, which would trigger a module's lazy imports.
    """

    def __init__(self, plugin: object, provider: str) -> None:
        self.provider = provider
        self._keep_alive = [plugin]  # it is registered under its `id`
        if isinstance(plugin, ModuleType):
            members = vars(plugin).copy()
        elif inspect.isroutine(plugin):
            members = {plugin.__name__: plugin}
        else:
            members = {
                name: getattr(plugin, name) for name in dir(plugin) if name.startswith("gaexp_")
            }
        for name, member in members.items():
            if inspect.isroutine(member) and hasattr(member, f"{PROJECT_NAME}_impl"):
                setattr(self, name, member)


class HookManager(pluggy.PluginManager):
    """Calls each plugin separately, so that an exception in one does not skip the others."""

    def __init__(self) -> None:
        super().__init__(PROJECT_NAME)
        self.add_hookspecs(HookSpecs)

    @contextmanager
    def register_plugin(self, plugin: object, provider: str) -> Iterator[PluginHooks]:
        """Register the hooks of `plugin`, once. If they or the block raise, unregister them."""
        key = str(id(plugin))
        try:
            if not self.has_plugin(key):
                self.register(PluginHooks(plugin, provider), key)
                self.check_pending()
            yield cast(PluginHooks, self.get_plugin(key))
        except BaseException:
            self.unregister(name=key)
            raise

    def has_lifecycle_hooks(self, plugin: object) -> bool:
        callers = self.get_hookcallers(self.get_plugin(str(id(plugin)))) or []
        return any(caller.name != "gaexp_components" for caller in callers)

    def call_plugin(self, hooks: PluginHooks, hook_name: str, **arguments: object) -> list[Any]:
        """Call `hook_name` in one plugin only, and return the results that are not None."""
        caller = self.subset_hook_caller(hook_name, self.get_plugins() - {hooks})
        return list(caller(**arguments))

    def notify_plugins(self, hook_name: str, **arguments: object) -> None:
        """Call `hook_name` in all plugins. An exception becomes a `UserWarning`."""
        implementations = reversed(getattr(self.hook, hook_name).get_hookimpls())
        for hooks in dict.fromkeys(implementation.plugin for implementation in implementations):
            try:
                self.call_plugin(hooks, hook_name, **arguments)
            except (Exception, SystemExit) as error:
                message = f'the hook {hook_name} of the plugin "{hooks.provider}" failed'
                warnings.warn(f"{message}: {format_plugin_error(error)}", stacklevel=2)


def format_plugin_error(error: BaseException) -> str:
    """Format `error` with its innermost traceback frame outside gaexp and the import system."""
    excluded_prefixes = (f"{Path(__file__).parents[1]}{sep}", "<frozen")
    frames = traceback.extract_tb(error.__traceback__)
    frames_outside = [frame for frame in frames if not frame.filename.startswith(excluded_prefixes)]
    location = "".join(f" ({frame.filename}, line {frame.lineno})" for frame in frames_outside[-1:])
    return f"{type(error).__name__}: {error}{location}"

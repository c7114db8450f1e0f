"""The registry of kinds and components, and the validation of declarations that enter it."""

import inspect
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from gaexp.components.component import (
    REQUIRED,
    Component,
    GaxDefault,
    Part,
    Setting,
    get_signature,
)
from gaexp.components.hooks import HookManager
from gaexp.components.parameter_types import get_parameter_type, is_valid_value
from gaexp.diagnostics import Diagnostic, Source, Span
from gaexp.exceptions import Refusal
from gaexp.utils.formatting import add_article, format_suggestion

RESERVED_NAMES = ("then", "and", "or", "not", "true", "false", "sweep", "pick")
CHECK_PARAMETERS = ("part", "trainer", "previous", "data", "objective", "registry")

type PluginOrigin = Literal["builtin", "installed", "file", "object"]


@dataclass
class Registry:
    """The kinds, components and hooks of some plugins. Each run builds its own registry."""

    kinds: dict[str, type[Part]] = field(default_factory=dict)
    providers: dict[Component, str] = field(default_factory=dict)
    """The name of the plugin that provides each component."""
    plugin_files: list[Path] = field(default_factory=list)
    """The imported plugin files, which workers must import too."""
    origins: dict[str, PluginOrigin] = field(default_factory=dict)
    """By provider."""
    warnings: list[Diagnostic] = field(default_factory=list)
    _components: dict[str, dict[str, tuple[Component, ...]]] = field(default_factory=dict)
    """By kind and name. More than one entry is a name conflict."""

    @cached_property
    def hooks(self) -> HookManager:
        return HookManager()

    def __getstate__(self) -> dict[str, Any]:
        """Omit the hooks: workers call none, and they may hold unpicklable objects."""
        return {name: value for name, value in vars(self).items() if name != "hooks"}

    def copy(self) -> Registry:
        """Return a registry that can be extended without changing this one."""
        registry = Registry(
            dict(self.kinds),
            dict(self.providers),
            list(self.plugin_files),
            dict(self.origins),
            list(self.warnings),
            {kind: dict(by_name) for kind, by_name in self._components.items()},
        )
        for name, hooks in self.hooks.list_name_plugin():
            if self.hooks.get_hookcallers(hooks):
                registry.hooks.register(hooks, name)
        return registry

    def add_component(self, component: Component, provider: str) -> None:
        """Register `component`. Raises `Refusal` if its declaration is invalid."""
        if component in self.providers:
            return
        validate_declaration(component, self.kinds)
        self.providers[component] = provider
        by_name = self._components.setdefault(component.kind, {})
        matches = by_name[component.name] = (*by_name.get(component.name, ()), component)
        if len(matches) > 1:
            self.add_warning(*self._describe_conflict(matches), code="name-conflict")

    def add_kind(self, kind: type[Part], provider: str) -> None:
        existing = self.kinds.setdefault(kind.kind, kind)
        if existing is not kind:
            message = (
                f'the kind "{kind.kind}" is defined by both {existing.__module__} and {provider}'
            )
            hint = "Rename one of them, or import the class of the first."
            raise Refusal(message, hint, code="name-conflict")

    def add_warning(self, message: str, hint: str, *, code: str) -> None:
        self.warnings.append(Diagnostic(message, None, hint, "warning", code=code))

    def has_component(self, kind: str, name: str) -> bool:
        return name in self._components.get(kind, {})

    def get_component(self, kind: str, name: str) -> Component:
        """Return the component. Raises `Refusal` if `name` is unknown or has a conflict."""
        if not self.has_component(kind, name):
            other_kinds = " or ".join(add_article(item.kind) for item in self.find_by_name(name))
            hint = f'"{name}" is {other_kinds}. ' if other_kinds else ""
            hint += format_suggestion(name, self.list_names(kind))
            hint += " A plugin can add more (--plugin FILE)."
            raise Refusal(f'unknown {kind} "{name}"', hint, code="unknown-component")
        matches = self._components[kind][name]
        if len(matches) > 1:
            raise Refusal(*self._describe_conflict(matches), code="name-conflict")
        return matches[0]

    def get_default(self, kind: str) -> Component | None:
        return next((item for item in self.list_components(kind) if item.is_default), None)

    def list_names(self, kind: str) -> list[str]:
        return sorted(self._components.get(kind, {}))

    def list_components(self, kind: str) -> list[Component]:
        """Return the components of `kind` in declaration order."""
        return [matches[0] for matches in self._components.get(kind, {}).values()]

    def list_spec_visible(self) -> list[Component]:
        """Return all components that specs can name."""
        return [*self.list_components(kind) for kind in self._list_spec_visible_kinds()]

    def find_by_name(self, name: str) -> list[Component]:
        """Return the components called `name`, of all kinds that specs can name."""
        return [*self._components[kind].get(name, ()) for kind in self._list_spec_visible_kinds()]

    def is_trusted(self, component: Component, trust_objects: bool) -> bool:
        """Return whether `component` may run in the main process, where a crash ends the run."""
        origin = self.origins[self.providers[component]]
        return origin == "builtin" or (trust_objects and origin == "object")

    def _list_spec_visible_kinds(self) -> list[str]:
        return [kind for kind in self._components if self.kinds[kind].is_spec_visible]

    def _describe_conflict(self, matches: tuple[Component, ...]) -> tuple[str, str]:
        providers = " and ".join(self.providers[component] for component in matches)
        message = f'{matches[0].kind} "{matches[0].name}" is provided by both {providers}'
        return message, "Rename one of them, or remove one of the plugins."


def validate_declaration(component: Component, kinds: Mapping[str, type[Part]]) -> None:
    """Raise one `Refusal` that lists all errors, located in the plugin's file if it has one."""
    kind = kinds.get(component.kind)
    if kind is None:
        hint = format_suggestion(component.kind, sorted(kinds), max_listed=100)
        errors = [f'Unknown kind "{component.kind}". {hint}']
    else:
        validators = _validate_decorator, _validate_signature, _validate_methods
        errors = [*validate(component, kind) for validate in validators]
    if errors:
        message = f'invalid declaration of the {component.kind} "{component.name}"'
        span = _find_declaration_span(component)
        raise Refusal(message, "\n".join(errors), at=span, code="invalid-declaration")


def _validate_decorator(component: Component, kind: type[Part]) -> Iterator[str]:
    is_valid_name = component.name.isidentifier() and component.name not in RESERVED_NAMES
    if kind.is_spec_visible and not is_valid_name:
        yield 'The name must be an identifier that is not reserved. Set one with name="...".'
    for trait, value in component.traits.items():
        yield from _validate_trait(trait, value, kind)
    for check in component.checks:
        if not callable(check):
            yield "`check` must be a function, or a list of functions."
            continue
        for name in get_signature(check).parameters.keys() - CHECK_PARAMETERS:
            hint = format_suggestion(name, CHECK_PARAMETERS, "A check may take")
            yield f'The parameter "{name}" of `check` cannot be injected. {hint}'


def _validate_trait(trait: str, value: object, kind: type[Part]) -> Iterator[str]:
    if trait not in kind.traits:
        keywords = [*kind.traits, "name", "check", "default"]
        hint = format_suggestion(trait, keywords, "The decorator takes")
        yield f'Unknown trait "{trait}". {hint}'
        return
    items = value if isinstance(value, Collection) and not isinstance(value, str) else [value]
    if isinstance(kind.traits[trait], tuple) and items is not value:
        yield f"`{trait}` must be a tuple: write {trait}=({value!r},)."
    elif choices := kind.trait_words.get(trait):
        for item in (item for item in items if item not in choices):
            yield f'Invalid value "{item}" for `{trait}`. {format_suggestion(str(item), choices)}'


def _validate_methods(component: Component, kind: type[Part]) -> Iterator[str]:
    """Check `kind.methods` on a class, or on the return annotation of a function."""
    target = component.target
    cls = target if isinstance(target, type) else component.signature.return_annotation
    missing = [name for name in kind.methods if not hasattr(cls, name)]
    if isinstance(cls, type) and 0 < len(missing) < len(kind.methods):
        yield f"{cls.__name__} lacks {' and '.join(missing)}. It needs {', '.join(kind.methods)}."


def _validate_signature(component: Component, kind: type[Part]) -> Iterator[str]:
    if kind.supplies is not None:
        for parameter in component.parameters:
            yield from _validate_parameter(parameter, kind.supplies)
    try:
        for setting in component.settings.values():
            if kind.is_spec_visible:
                yield from _validate_setting(setting)
    except (NameError, AttributeError, ImportError, SyntaxError, TypeError) as error:
        yield f"The annotation of a setting cannot be evaluated: {error}. Import it at run time."


def _validate_parameter(parameter: inspect.Parameter, injectable: Collection[str]) -> Iterator[str]:
    name = parameter.name
    if parameter.kind is parameter.KEYWORD_ONLY:
        if name in injectable and parameter.default is REQUIRED:
            yield f'"{name}" is injected and is not a setting, so put it before the "*".'
    elif parameter.kind is not parameter.POSITIONAL_OR_KEYWORD:
        yield f'All arguments are passed by keyword, so make "{parameter}" a regular parameter.'
    elif name not in injectable:
        hint = format_suggestion(name, injectable, "It may take")
        yield f'"{name}" cannot be injected. If it is a setting, put it after a "*". {hint}'.strip()


def _validate_setting(setting: Setting) -> Iterator[str]:
    try:
        parameter_type = get_parameter_type(setting)
    except TypeError as error:
        yield f'The setting "{setting.name}" has an unsupported type: {error}.'
        return
    default = setting.default
    is_literal = default is not REQUIRED and not isinstance(default, GaxDefault)
    if is_literal and not is_valid_value(parameter_type, default):
        fix = 'use gaexp.gax("...") for .gax text' if isinstance(default, str) else "the default"
        message = f'The default {default!r} of "{setting.name}" is not {parameter_type}.'
        yield f"{message} Change the annotation, or {fix}."


def _find_declaration_span(component: Component) -> Span | None:
    with suppress(OSError, TypeError):  # defined interactively, or in an extension module
        lines, line_index = inspect.findsource(inspect.unwrap(component.target))
        path = Path(inspect.getfile(inspect.unwrap(component.target)))
        start = sum(map(len, lines[:line_index]))
        source = Source(str(path), "".join(lines), path.parent)
        return Span(source, start, start + len(lines[line_index].rstrip()))
    return None

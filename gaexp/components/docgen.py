"""What there is to say about a component, for `list`, `describe`, help and the reference."""

import inspect
from typing import Any

from gaexp.components.component import REQUIRED, Component, GaxDefault, Part, Setting, format_gax
from gaexp.components.parameter_types import get_parameter_type
from gaexp.components.registry import Registry

REFERENCE_HEADER = """# Reference

Every component, by kind. `gaexp describe NAME` prints the same, for plugins too.
This page is written by `gaexp list --markdown > docs/reference.md`."""


def list_spec_visible_kinds(registry: Registry) -> list[str]:
    """The kinds that a spec can name a component of."""
    return sorted({component.kind for component in registry.list_spec_visible()})


def describe_component(component: Component, registry: Registry) -> dict[str, Any]:
    """A component as JSON values."""
    return {
        "kind": component.kind,
        "name": component.name,
        "provider": registry.providers[component],
        "summary": component.summary,
        "doc": component.doc,
        "arguments": _arguments_of(component, registry),
        "settings": [
            {
                "name": s.name,
                "takes": str(get_parameter_type(s)),
                "default": _default_text(s),
                "help": s.help,
            }
            for s in component.settings.values()
        ],
    }


def describe_kind(kind: type[Part], registry: Registry) -> dict[str, Any]:
    """What the writer of a plugin needs to know about a kind, as JSON values."""
    return {
        "name": kind.kind,
        "class": f"{kind.__module__.partition('.')[0]}.{kind.__name__}",
        "doc": inspect.getdoc(kind) or "",
        "supplies": dict(kind.supplies or {}),
        "traits": {name: repr(default) for name, default in kind.traits.items()},
        "trait_words": {name: list(words) for name, words in kind.trait_words.items()},
        "components": registry.list_names(kind.kind),
    }


def _arguments_of(component: Component, registry: Registry) -> list[str]:
    """What a spec passes before the settings. Only a function in formulas takes any."""
    supplied = getattr(registry.kinds[component.kind], "INJECTED_PARAMETERS", None)
    if supplied is None:
        return []
    leading = (p for p in component.parameters if p.kind is not p.KEYWORD_ONLY)
    return [
        p.name + "..." * (p.kind is p.VAR_POSITIONAL) for p in leading if p.name not in supplied
    ]


def format_title(described: dict[str, Any]) -> str:
    """An entry's name, with a function's arguments."""
    name: str = described["name"]
    inside = [*described["arguments"], *(setting["name"] for setting in described["settings"])]
    return f"{name}({', '.join(inside)})" if described["arguments"] else name


def _default_text(setting: Setting) -> str | None:
    """The default as .gax text; None if the setting is required."""
    default = setting.default
    if isinstance(default, GaxDefault):
        conditional = (f"{text} with {key}" for key, text in default.when.items())
        return "; ".join([*conditional, default.text])
    if default is REQUIRED:
        return None
    return default if isinstance(default, str) and default.isidentifier() else format_gax(default)


def format_setting_help(setting: Setting) -> str:
    """One line of Markdown."""
    default = _default_text(setting)
    heading = f"`{setting.name}` (required)" if default is None else f"`{setting.name} = {default}`"
    return f"{heading}: {f'{setting.help}. ' if setting.help else ''}Takes {get_parameter_type(setting)}."


def format_component_help(component: Component) -> str:
    """Markdown that also reads well as plain text."""
    return f"`{component.name}` ({component.kind})\n\n{_body(component)}"


def format_reference(registry: Registry, kinds: list[str]) -> str:
    """A page of Markdown on all the components of some kinds."""
    links = ", ".join(f"[{kind}](#kind-{kind.replace(' ', '-')})" for kind in kinds)
    sections = [REFERENCE_HEADER, f"Kinds: {links}."]
    for kind in kinds:
        sections.append(f"## Kind: {kind}")
        for component in sorted(
            registry.list_components(kind), key=lambda component: component.name
        ):
            sections += [
                f"### `{format_title(describe_component(component, registry))}`",
                _body(component),
            ]
    return "\n\n".join(sections) + "\n"


def _body(component: Component) -> str:
    settings = "\n".join(
        f"- {format_setting_help(setting)}" for setting in component.settings.values()
    )
    return f"{component.doc}\n\n{settings}".strip()

"""The commands that document components: `list` and `describe`."""

import textwrap
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import gaexp
from gaexp.cli import options
from gaexp.cli.streams import print_stderr, print_stdout, write_stdout
from gaexp.exceptions import Refusal
from gaexp.utils.formatting import format_suggestion
lazy from gaexp.components import docgen

LINE_WIDTH = 80


def _complete_kind(incomplete: str) -> list[str]:
    kinds = docgen.list_spec_visible_kinds(_load_registry(None))
    return [kind for kind in kinds if kind.startswith(incomplete)]


def _complete_name(incomplete: str) -> list[str]:
    return [name for name in _list_names(_load_registry(None)) if name.startswith(incomplete)]


def list_components(
    kind: Annotated[
        str | None, Argument(help="List only this kind.", autocompletion=_complete_kind)
    ] = None,
    plugins: options.Plugins = None,
    as_json: options.Json = False,
    as_markdown: Annotated[
        bool, Option("--markdown", help="Print a reference page, with all settings.")
    ] = False,
) -> None:
    """List the components that a spec can use."""
    registry = _load_registry(plugins)
    kinds = docgen.list_spec_visible_kinds(registry)
    if kind is not None and kind not in registry.kinds:
        hint = format_suggestion(kind, kinds, max_listed=len(kinds))
        raise Refusal(f'there is no kind called "{kind}"', hint, code="unknown-name")
    kinds = [kind] if kind else kinds
    if as_json:
        components = [*registry.list_components(name) for name in kinds]
        entries = [docgen.describe_component(component, registry) for component in components]
        options.print_json({"format": 1, "components": entries})
    elif as_markdown:
        write_stdout(docgen.format_reference(registry, kinds).encode())
    else:
        for name in kinds:
            print_stdout(name)
            for component in registry.list_components(name):
                print_stdout(_wrap_text(component.summary, f"  {component.name:<23} "))


def describe_name(
    name: Annotated[str, Argument(help="A component or a kind.", autocompletion=_complete_name)],
    plugins: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Describe a component's settings, or a kind's plugin interface."""
    registry = _load_registry(plugins)
    entries = [docgen.describe_component(item, registry) for item in registry.find_by_name(name)]
    kinds = [docgen.describe_kind(registry.kinds[name], registry)] if name in registry.kinds else []
    if not entries and not kinds:
        hint = format_suggestion(
            name, _list_names(registry), '"gaexp list" shows all', max_listed=0
        )
        message = f'there is no component or kind called "{name}"'
        raise Refusal(message, hint, code="unknown-component")
    if as_json:
        options.print_json({"format": 1, "components": entries, "kinds": kinds})
    else:
        print_stdout("\n\n".join([*map(_format_component, entries), *map(_format_kind, kinds)]))


def _format_component(entry: dict[str, Any]) -> str:
    title = f"{docgen.format_title(entry)} ({entry['kind']}, from {entry['provider']})"
    blocks = [title, *_format_docstring(entry["doc"])]
    for setting in entry["settings"]:
        default = " (required)" if setting["default"] is None else f" = {setting['default']}"
        help_text = f"{setting['help']}. " if setting["help"] else ""
        description = _wrap_text(f"{help_text}Takes {setting['takes']}.", " " * 6)
        blocks.append(f"  {setting['name']}{default}\n{description}")
    return "\n\n".join(blocks)


def _format_kind(kind: dict[str, Any]) -> str:
    blocks = [f"{kind['name']} (a kind, {kind['class']})", *_format_docstring(kind["doc"])]
    if kind["supplies"]:
        lines = [_wrap_text(text, f"    {name:<11} ") for name, text in kind["supplies"].items()]
        blocks.append("\n".join(["  Arguments injected by parameter name:", *lines]))
    if kind["traits"]:
        lines = ["  Traits (tags) that a declaration can set, with their defaults:"]
        for name, default in kind["traits"].items():
            lines.append(f"    {name} = {default}")
            if choices := kind["trait_words"].get(name):
                lines.append(_wrap_text(f"Choose from: {', '.join(choices)}.", " " * 6))
        blocks.append("\n".join(lines))
    return "\n\n".join([*blocks, _wrap_text(", ".join(kind["components"]), "  Components: ")])


def _format_docstring(docstring: str | None) -> list[str]:
    """Rewrap each paragraph, except preformatted ones such as lists and tables."""
    return [
        textwrap.indent(text, "  ") if "  " in text or "\n-" in text else _wrap_text(text, "  ")
        for text in (docstring.split("\n\n") if docstring else [])
    ]


def _wrap_text(text: str, prefix: str) -> str:
    indent = " " * len(prefix)
    wrapped = textwrap.fill(text, LINE_WIDTH, initial_indent=prefix, subsequent_indent=indent)
    return wrapped or prefix.rstrip()


def _list_names(registry: gaexp.Registry) -> list[str]:
    return sorted({*registry.kinds, *(item.name for item in registry.list_spec_visible())})


def _load_registry(plugins: list[Path] | None) -> gaexp.Registry:
    registry = gaexp.load_registry(plugins or ())
    for warning in registry.warnings:
        print_stderr(warning)
    return registry

"""Collects a spec's definitions and top-level settings, including `use` imports and `--set`."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

from annotated_types import Ge

from gaexp.components.component import Component, Setting
from gaexp.components.registry import Registry
from gaexp.diagnostics import Source, Span
from gaexp.exceptions import DiagnosticCollector, Refusal, SpecError
from gaexp.language import ast
from gaexp.language.lexer import KEYWORDS, normalize_name
from gaexp.language.parser import parse_source
from gaexp.protocols.data import Metric
from gaexp.protocols.training import SpecKind
from gaexp.utils.file_utils import read_text
from gaexp.utils.formatting import find_closest_name, format_suggestion
from gaexp.utils.limits import MAX_SPEC_BYTES


def _declare_top_level(
    *,
    title: Annotated[str, "The title of the output and the report"] = "",
    seed: Annotated[int, Ge(0), "The random seed; each repeat derives its own from it"] = 0,
    repeats: Annotated[int, Ge(1), "The number of independent runs of each arm on each task"] = 1,
    metric: Annotated[Metric | None, "The metric to compare on; by default the task's"] = None,
    evaluations: Annotated[
        int | None, Ge(1), "The evaluation budget of every trial; lifts default iteration limits"
    ] = None,
) -> None:
    """The settings at the top level of a spec."""


TOP_LEVEL = Component(SpecKind.kind, "a spec", _declare_top_level)


def get_top_level_settings(registry: Registry) -> dict[str, Setting]:
    """Return the settings of `TOP_LEVEL`, and one for each kind that trainers share."""
    shared = {
        name: Setting(name, name, Annotated[kind, "The default for all trainers"], None)
        for name, kind in registry.kinds.items()
        if kind.is_shared
    }
    return TOP_LEVEL.settings | shared


@dataclass
class Document:
    source: Source
    definitions: dict[str, ast.Definition] = field(default_factory=dict)
    settings: dict[str, ast.Argument] = field(default_factory=dict)
    imports: dict[ast.Use, Source] = field(default_factory=dict)
    has_invalid_statement: bool = False
    """If true, a missing task or trainer is not reported: it may be that statement."""
    has_missing_import: bool = False
    """If true, unknown names are not reported: they may be lets of that file."""

    def get_definitions(self, *keywords: str) -> list[ast.Definition]:
        return [node for node in self.definitions.values() if node.keyword.name in keywords]

    def get_names(self, keyword: str) -> list[str]:
        return [definition.name.name for definition in self.get_definitions(keyword)]

    def reserve_name(self, name: ast.Name) -> None:
        """Define the name of an invalid statement, so that references cause no further errors."""
        keyword, value = ast.Name(name.span, "let"), ast.ErrorNode(name.span)
        self.definitions.setdefault(name.name, ast.Definition(name.span, keyword, name, value))
        self.has_invalid_statement = True


def read_source(path: Path) -> Source:
    return Source(str(path), read_text(path, max_bytes=MAX_SPEC_BYTES), path.absolute().parent)


def resolve_path(span: Span, text: str) -> Path:
    """Resolve the path `text`, with either separator, relative to the spec that contains it."""
    path = Path(text.replace("\\", "/"))
    return span.source.directory / (path.expanduser() if text.startswith("~/") else path)


def load_document(source: Source, collector: DiagnosticCollector) -> Document:
    """The document is incomplete if `collector` becomes full."""
    document, sources = Document(source), [source]
    sources_by_path = {source.path.resolve(): source}

    def import_source(path: Path) -> Source:
        if (key := _resolve_symlinks(path)) not in sources_by_path:
            sources.append(sources_by_path.setdefault(key, read_source(path)))
        return sources_by_path[key]

    with suppress(SpecError):
        for current in sources:
            for node in parse_source(current, collector):
                is_let = isinstance(node, ast.Definition) and node.keyword.name == "let"
                with collector.collect_errors(node.span):
                    if isinstance(node, ast.Use):
                        _add_import(document, node, import_source)
                    elif current is source or is_let:
                        _add_statement(document, node)
    return document


def _resolve_symlinks(path: Path) -> Path:
    try:
        return path.resolve()
    except ValueError:  # a NUL character, which `read_source` reports
        return path


def build_duplicate_setting_error(key: ast.Name, first: ast.Node) -> Refusal:
    hint = f"It is first set on line {first.span.line}. Remove one of them."
    return Refusal(f'"{key.name}" is set twice', hint, at=key.span, code="duplicate-definition")


def _add_import(document: Document, node: ast.Use, read: Callable[[Path], Source]) -> None:
    key = node.keyword
    if key.name != "use":
        hint = f'Write {key.name} = "...", or use "file.gax" to import another file\'s lets.'
        raise Refusal(f'"=" is missing after "{key.name}"', hint, at=key.span, code="syntax-error")
    try:
        document.imports[node] = read(resolve_path(node.span, node.path))
    except Refusal:
        document.has_missing_import = True
        raise


def _add_statement(document: Document, node: ast.Node) -> None:
    match node:
        case ast.Definition():
            _add_definition(document, node)
        case ast.Argument(key=ast.Name() as key) if key.name in KEYWORDS:
            document.has_invalid_statement = True
            hint = f'Write "{key.name} NAME {"{ ... }" if node.merges else "= ..."}".'
            raise Refusal(f"this {key.name} has no name", hint, at=key.span, code="syntax-error")
        case ast.Argument(key=ast.Name() as key):
            if first := document.settings.get(key.name):
                raise build_duplicate_setting_error(key, first)
            document.settings[key.name] = node
        case _:
            document.has_invalid_statement = True


def _add_definition(document: Document, node: ast.Definition) -> None:
    name, keyword = node.name.name, node.keyword.name
    if keyword not in KEYWORDS:
        document.reserve_name(node.name)
        hint = format_suggestion(keyword, KEYWORDS, "A definition starts with")
        if not find_closest_name(keyword, KEYWORDS):
            hint += f' To name a value, write "let {name} = ...".'
        message = f'unknown keyword "{keyword}"'
        raise Refusal(message, hint, at=node.keyword.span, code="syntax-error")
    if first := document.definitions.get(name):
        document.has_invalid_statement = True
        message = f'"{name}" is defined twice'
        hint = f"It is also defined at {first.name.span}. Rename one of them."
        raise Refusal(message, hint, at=node.name.span, code="duplicate-definition")
    document.definitions[name] = node


def apply_override(
    document: Document, text: str, top_level: Collection[str], collector: DiagnosticCollector
) -> None:
    """Apply one `--set PATH=VALUE`. `top_level` has the names of the top-level settings."""
    path, equals, _ = text.partition("=")
    source = Source("--set", text, Path.cwd())
    span = Span(source, 0, len(path))
    values = parse_source(source, collector, value_offset=len(path + equals))
    if len(values) != 1:
        hint = "Write it as in: --set bp.epochs=100"
        raise Refusal("--set needs a path and one value", hint, at=span, code="invalid-argument")
    root, *keys = (normalize_name(key.strip()) for key in path.split("."))
    value = values[0]
    for depth, key in enumerate(reversed(keys)):
        argument = ast.Argument(span, ast.Name(span, key), value, merges=depth > 0)
        value = ast.Call(span, None, (argument,))
    target = document.definitions.get(root) or document.settings.get(root)
    if target and keys and isinstance(value, ast.Call):
        value = replace(value, head=target.value)
    if isinstance(target, ast.Definition):
        document.definitions[root] = replace(target, value=value)
    elif root in top_level:
        document.settings[root] = ast.Argument(span, ast.Name(span, root), value)
    elif not document.has_invalid_statement and not document.has_missing_import:
        hint = format_suggestion(root, [*document.definitions, *top_level], "A path starts with")
        raise Refusal(f'the spec does not define "{root}"', hint, at=span, code="unknown-name")

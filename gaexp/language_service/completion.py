"""Code completion: the keywords, settings, components, lets and columns valid at an offset."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from gaexp.components.docgen import format_component_help, format_setting_help
from gaexp.components.parameter_types import LiteralType, ScalarType, get_parameter_type
from gaexp.components.registry import Registry
from gaexp.diagnostics import Source
from gaexp.language import ast
from gaexp.language.lexer import ATOM_TYPES, CLOSING_BRACKET_TYPES, KEYWORDS, quote_name
from gaexp.language.name_resolution import NodeContext, iter_leaf_types
from gaexp.language_service.cursor_context import CursorContext

type Role = Literal["keyword", "setting", "component", "label", "column", "literal"]
type Candidate = tuple[str, Role, str, str]
"""The `text`, `role`, `detail` and `documentation` of a completion."""


@dataclass(frozen=True)
class Completion:
    """`text` replaces the characters from `start` up to `end`."""

    text: str
    start: int
    end: int
    role: Role
    detail: str
    documentation: str
    """Markdown that is also readable as plain text."""

    @property
    def label(self) -> str:
        return self.text.removesuffix(" = ").strip()


def get_completions(source: Source, offset: int, registry: Registry) -> list[Completion]:
    """Return the candidates that start with the prefix before `offset`, most specific first."""
    cursor = CursorContext(source, offset, registry)
    if cursor.is_in_text or (len(cursor.tokens) == 1 and cursor.tokens[0] in KEYWORDS):
        return []
    span = cursor.span
    prefix = source.text[span.start : offset].strip("`").casefold()
    candidates: dict[str, Candidate] = {}
    for candidate in _iter_candidates(cursor):
        candidates.setdefault(candidate[0], candidate)
    return [
        Completion(text, span.start, span.end, role, detail, documentation)
        for text, role, detail, documentation in candidates.values()
        if text.strip("`").casefold().startswith(prefix)
        and (role == "column" or not span.text.startswith("`"))
    ]


def _iter_candidates(cursor: CursorContext) -> Iterator[Candidate]:
    frame = cursor.frame
    if not cursor.tokens:
        yield from ((f"{keyword} ", "keyword", "", "") for keyword in (*KEYWORDS, "use"))
    if frame.accepts_key:
        suffix = "" if cursor.text_after.startswith(("=", "{")) else " = "
        for name, setting in frame.settings.items():
            if name not in frame.assigned_keys:
                detail = str(get_parameter_type(setting))
                yield name + suffix, "setting", detail, format_setting_help(setting)
    if not frame.accepts_value:
        return
    if cursor.tokens[-1].type not in ATOM_TYPES | CLOSING_BRACKET_TYPES:
        yield from _iter_values(cursor)
    elif frame.expected is None or "trainer" in cursor.kinds:
        yield "then ", "keyword", "continue with another trainer", ""


def _iter_values(cursor: CursorContext) -> Iterator[Candidate]:
    expected = cursor.frame.expected
    if cursor.accepts_column:
        if (table := cursor.read_table()) is not None:
            yield from ((quote_name(column), "column", "column", "") for column in table.columns)
        yield from ((str(key), "column", "defined above", "") for key in cursor.entry_keys)
    for name, definition in cursor.document.definitions.items():
        if name != cursor.label and _matches_cursor(cursor, definition):
            yield name, "label", definition.keyword.name, ""
    for leaf in iter_leaf_types(expected) if expected else ():
        booleans = ("true", "false") if leaf == ScalarType(bool) else ()
        for literal in leaf.values if isinstance(leaf, LiteralType) else booleans:
            yield literal, "literal", "", ""
    for kind in cursor.kinds:
        for component in sorted(cursor.registry.list_components(kind), key=lambda c: c.name):
            yield component.name, "component", component.summary, format_component_help(component)
    yield "sweep", "keyword", "try each of several values", ""


def _matches_cursor(cursor: CursorContext, definition: ast.Definition) -> bool:
    if (expected := cursor.frame.expected) is None:
        return True
    root = ast.get_root_head(definition.value)
    # The name resolver accepts any bare name as a formula, since it may be a column.
    if isinstance(root, ast.Name) and cursor.registry.find_by_name(root.name):
        return bool(cursor.find_components(definition.name.name))
    return cursor.names.find_definition(NodeContext(definition.name, ""), expected) is not None

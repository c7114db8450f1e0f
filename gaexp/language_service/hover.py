"""Hover documentation and go-to-definition for the identifier at an offset."""

from dataclasses import dataclass

from gaexp.components.docgen import format_component_help, format_setting_help
from gaexp.components.registry import Registry
from gaexp.diagnostics import Source, Span
from gaexp.expressions.operators import is_missing
from gaexp.language import ast
from gaexp.language.lexer import get_span, normalize_name
from gaexp.language_service.cursor_context import CursorContext
from gaexp.utils.formatting import format_count

KEYWORD_HELP = {
    "let": "`let NAME = value` names a value, for use anywhere in the spec.",
    "use": '`use "common.gax"` imports the lets of another file.',
    "dataset": "`dataset NAME {...}` defines a task: a table to train and test on.",
    "problem": "`problem NAME {...}` defines a task: an objective to minimize or maximize.",
    "trainer": "`trainer NAME = ...` runs on every task, and is compared with the other trainers.",
    "then": "`A then B`: B continues from A's result, with A's network.",
    "sweep": "`sweep(a, b)` or `sweep(2..5)` runs each value. Several sweeps form a grid.",
    "pick": "`pick(a, b)` or `pick(2..20)` is a hyperparameter that the enclosing trainer tunes.",
}
DTYPE_DESCRIPTIONS = {"f": "numbers", "M": "dates", "O": "strings"}


@dataclass(frozen=True)
class Hover:
    span: Span
    text: str
    """Markdown that is also readable as plain text."""


def get_hover(source: Source, offset: int, registry: Registry) -> Hover | None:
    cursor = CursorContext(source, offset, registry)
    text = _get_documentation(cursor) if cursor.name and not cursor.is_in_text else None
    return Hover(cursor.span, text) if text else None


def find_definition(source: Source, offset: int, registry: Registry) -> Span | None:
    """Locate the definition of the let, label or entry at `offset`, or the file of a `use`."""
    cursor = CursorContext(source, offset, registry)
    for use, imported in cursor.document.imports.items():
        if use.span.source is source and use.span.start <= offset <= use.span.end:
            return Span(imported, 0, 0)
    if cursor.is_in_text or _is_key(cursor):
        return None
    if definition := _get_definition(cursor):
        return definition.name.span
    keys = (key for key in cursor.entry_keys if normalize_name(key) == cursor.name)
    return next((get_span(source, key) for key in keys), None)


def _get_documentation(cursor: CursorContext) -> str | None:
    if _is_key(cursor) and cursor.name in cursor.frame.settings:
        return format_setting_help(cursor.frame.settings[cursor.name])
    if definition := _get_definition(cursor):
        return f"```gax\n{definition.span.text}\n```"
    is_called = cursor.text_after.startswith("(")
    if cursor.accepts_formula and not is_called and (description := _describe_column(cursor)):
        return description
    if cursor.frame.accepts_value and (components := cursor.find_components(cursor.name)):
        return "\n\n".join(map(format_component_help, components))
    return KEYWORD_HELP.get(cursor.name)


def _is_key(cursor: CursorContext) -> bool:
    frame, text_after = cursor.frame, cursor.text_after
    is_assigned = text_after.startswith(("=", "{")) and not text_after.startswith("==")
    is_setting = is_assigned and cursor.name in frame.settings
    return frame.accepts_key and (not frame.accepts_value or is_setting)


def _get_definition(cursor: CursorContext) -> ast.Definition | None:
    """A name inside its own definition refers to a component, as in `trainer ga = ga`."""
    if cursor.span.text.startswith("`") or cursor.name == cursor.label:
        return None
    return cursor.document.definitions.get(cursor.name)


def _describe_column(cursor: CursorContext) -> str | None:
    table = cursor.read_table()
    if table is None or (column := table.columns.get(cursor.name)) is None:
        return None
    values, kind = column[~is_missing(column)], column.dtype.kind
    summary = f"{DTYPE_DESCRIPTIONS[kind]} in {format_count(len(values), 'row')} of {len(table):,}"
    if kind == "f" and len(values):
        summary += f", from {values.min():g} to {values.max():g}"
    return f"A column of `{table.name}`: {summary}."

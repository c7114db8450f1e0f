"""Builds the errors for invalid values, unknown components and unknown settings, with hints."""

from pathlib import Path

from gaexp.components import parameter_types as types
from gaexp.components.component import Component
from gaexp.components.parameter_types import ComponentType, ParameterType, get_parameter_type
from gaexp.components.registry import Registry
from gaexp.exceptions import Refusal
from gaexp.language import ast
from gaexp.language.document import Document, get_top_level_settings
from gaexp.language.name_resolution import (
    NameResolver,
    NodeContext,
    iter_leaf_types,
    list_kind_names,
)
from gaexp.utils.formatting import find_closest_name, format_suggestion

MAX_VALUE_LENGTH = 60
MAX_LISTED_COMPONENTS = 4


def build_type_error(
    names: NameResolver, context: NodeContext, expected: ParameterType, code: str = "invalid-type"
) -> Refusal:
    text = " ".join(context.span.text.split())
    text = text if len(text) <= MAX_VALUE_LENGTH else f"{text[:MAX_VALUE_LENGTH]}..."
    hint = _get_type_hint(names, context.node, expected)
    if context.reference_span:
        hint += f" This value is assigned to {context.key} on line {context.reference_span.line}."
    return Refusal(f"{context.key} cannot be {text}", hint, at=context.span, code=code)


def _get_type_hint(names: NameResolver, node: ast.Node, expected: ParameterType) -> str:
    leaves, text, hint = list(iter_leaf_types(expected)), node.span.text, f"Expected {expected}."
    literals = [*leaf.values for leaf in leaves if isinstance(leaf, types.LiteralType)]
    numbers = [leaf for leaf in leaves if isinstance(leaf, types.NumberType)]
    components = [*names.registry.list_components(kind) for kind in list_kind_names(expected)]
    candidates = sorted({*literals, *(component.name for component in components)})
    match node:
        case ast.Range() | ast.List() if not _accepts_list(expected):
            return f"{hint} To try each value, write sweep({text.strip('[]')[:MAX_VALUE_LENGTH]})."
        case ast.Literal(value=str(value)):
            if value in candidates or (numbers and value[:1].isdigit()):
                return f"Write it without quotes: {value}"
            if readers := [component.name for component in components if _takes_path(component)]:
                return f"Add a reader: {readers[0]}({text}). {format_suggestion('', readers)}"
        case ast.Literal(value=int() | float() as number) if 1 < number <= 100:
            if any(leaf.is_fraction for leaf in numbers):
                return f"{hint} Write a percentage with its sign: {text}%"
    if components:
        return format_suggestion(text.strip('"'), candidates)
    booleans = ["true", "false"] if types.ScalarType(bool) in leaves else []
    lets = names.document.get_names("let")
    closest = find_closest_name(text, {*literals, *booleans, *lets} - {text})
    return f'Did you mean "{closest}"? {hint}' if closest else hint


def _accepts_list(expected: ParameterType) -> bool:
    return any(isinstance(option, types.ListType) for option in types.get_union_options(expected))


def _takes_path(component: Component) -> bool:
    first = next(iter(component.settings.values()), None)
    return first is not None and get_parameter_type(first) == types.ScalarType(Path)


def build_unknown_component_error(
    document: Document, node: ast.Name, expected: ComponentType, error: Refusal
) -> Refusal:
    """Extend the hint of the registry's `error` with the spec's own definitions."""
    hint = error.hint
    if node.name in ast.CHOICE_FORMS:
        hint = f"Write {node.name}(a, b) as the whole value of a setting, or as an item of a list."
    elif definition := document.definitions.get(node.name):
        span = definition.span
        is_recursive = span.source is node.span.source and span.start <= node.span.start < span.end
        reason = "cannot refer to itself" if is_recursive else f"is not {expected}"
        hint = f'The {definition.keyword.name} "{node.name}" {reason}. {hint}'
    elif closest := find_closest_name(node.name, document.definitions):
        hint = f'The spec defines "{closest}". {hint}'
    return Refusal(error.message, hint, at=node.span, code=error.code)


def build_unknown_setting_error(key: ast.Name, component: Component, registry: Registry) -> Refusal:
    accepted = format_suggestion(key.name, component.settings, "It accepts")
    location = _get_location_hint(key.name, component, registry)
    hint = f"{location} {accepted or 'It takes no settings.'}".strip()
    message = f'{component.name} has no setting "{key.name}"'
    return Refusal(message, hint, at=key.span, code="unknown-setting")


def build_unknown_top_level_error(key: ast.Name, registry: Registry) -> Refusal:
    accepted = format_suggestion(key.name, get_top_level_settings(registry), "The top level takes")
    keyword_hint = f'To name a value, put "let" or "trainer" before "{key.name}".'
    message = f'unknown top-level setting "{key.name}"'
    hint = f"{_get_owner_hint(key.name, registry) or keyword_hint} {accepted}"
    return Refusal(message, hint, at=key.span, code="unknown-setting")


def _get_location_hint(key: str, component: Component, registry: Registry) -> str:
    """Say where the setting `key` belongs, since `component` does not have it."""
    top_level = get_top_level_settings(registry)
    for setting in sorted(component.settings.values(), key=lambda s: s.name not in top_level):
        leaves = iter_leaf_types(get_parameter_type(setting))
        kinds = [leaf.kind.kind for leaf in leaves if isinstance(leaf, ComponentType)]
        for nested in (*registry.list_components(kind) for kind in kinds):
            if key in nested.settings:
                return f"It belongs one level deeper: {setting.name} = {nested.name}({key} = ...)."
    if key in top_level:
        return "It belongs at the top level, outside all braces."
    return _get_owner_hint(key, registry)


def _get_owner_hint(key: str, registry: Registry) -> str:
    owners = sorted({c.name for c in registry.list_spec_visible() if key in c.settings})
    if not owners or len(owners) > MAX_LISTED_COMPONENTS:
        return ""
    return f"It belongs in the settings of {' or '.join(owners)}."

"""Binds arguments to a component's settings, following copies, overrides and merges."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from gaexp.components.component import Component, Part
from gaexp.components.parameter_types import ComponentType, MappingType
from gaexp.diagnostics import Span
from gaexp.exceptions import Refusal
from gaexp.language import ast, semantic_errors
from gaexp.language.document import build_duplicate_setting_error
from gaexp.language.expansion import Expander
from gaexp.language.name_resolution import AlreadyReportedError, NodeContext, get_visible_span
from gaexp.language.semantic_errors import build_type_error, build_unknown_setting_error
from gaexp.language.syntax_errors import get_comma_hint
from gaexp.utils.formatting import format_count, format_suggestion

type KeyedArguments = Iterator[tuple[ast.Name, ast.Argument]]


@dataclass
class BoundArguments:
    """A component's arguments, still unresolved, so that an overridden sweep is never reached."""

    component: Component
    span: Span | None
    arguments: dict[str, NodeContext] = field(default_factory=dict)
    has_errors: bool = False


def bind_component(
    expander: Expander, context: NodeContext, kind: type[Part], default: NodeContext | None = None
) -> BoundArguments:
    """Find the component and bind its arguments. A bare `{...}` configures `default`."""
    context = expander.expand_node(context, ComponentType(kind))
    node, registry = context.node, expander.registry
    if isinstance(node, ast.Name):
        return BoundArguments(get_component(expander, node, kind), get_visible_span(node.span))
    if isinstance(node, ast.Then) and kind.kind == "trainer":
        hint = "Write the chain again with the setting on its stage, or set it on that stage's let."
        span = context.reference_span or node.span
        raise Refusal("a chain cannot be overridden", hint, at=span, code="invalid-chain")
    if not isinstance(node, ast.Call) or ast.get_callee_name(node) == "pick":
        raise build_type_error(expander.names, context, ComponentType(kind))
    if base := _get_base(context, node):
        bound = bind_component(expander, base, kind, default)
    elif default:
        bound = bind_component(expander, default, kind)
    elif component := registry.get_default(kind.kind):
        bound = BoundArguments(component, None)
    else:
        names = registry.list_names(kind.kind)
        hint = format_suggestion("", names, 'Put "= NAME" before the "{", with one of')
        raise Refusal(f"this block names no {kind.kind}", hint, at=node.span, code="invalid-type")
    bound.span = bound.span or get_visible_span(node.span)
    return bind_arguments(expander, bound, context)


def get_component(expander: Expander, node: ast.Name, kind: type[Part]) -> Component:
    try:
        return expander.registry.get_component(kind.kind, node.name)
    except Refusal as error:
        raise semantic_errors.build_unknown_component_error(
            expander.document, node, ComponentType(kind), error
        ) from None


def bind_arguments(expander: Expander, bound: BoundArguments, call: NodeContext) -> BoundArguments:
    """Add the arguments of `call` to `bound`, and return it."""
    error_count = expander.error_count
    _add_arguments(expander, bound.arguments, call, _iter_settings(expander, bound.component, call))
    bound.has_errors |= expander.error_count > error_count
    return bound


def bind_entries(
    expander: Expander, context: NodeContext, expected: MappingType
) -> dict[str, NodeContext]:
    """Bind the entries of a mapping. A block that merges into a non-block replaces it."""
    context = expander.expand_node(context, expected)
    if not isinstance(context.node, ast.Call) or not expander.names.is_block(context):
        return {}
    base = _get_base(context, context.node)
    entries = bind_entries(expander, base, expected) if base else {}
    _add_arguments(expander, entries, context, _iter_entries(expander, context.node))
    return entries


def _get_base(context: NodeContext, call: ast.Call) -> NodeContext | None:
    """Return the value to which `call` adds its arguments."""
    return context.enter_child(call.head) if call.head else context.merge_base


def _add_arguments(
    expander: Expander, bound: dict[str, NodeContext], call: NodeContext, arguments: KeyedArguments
) -> None:
    seen_keys: dict[str, ast.Name] = {}
    for key, argument in arguments:
        with expander.recover_from_errors(key.span):
            if key.name in seen_keys:
                raise build_duplicate_setting_error(key, seen_keys[key.name])
            seen_keys[key.name] = key
            merge_base = bound.get(key.name) if argument.merges else None
            bound[key.name] = call.enter_setting(key.name, argument.value, merge_base)


def _iter_entries(expander: Expander, call: ast.Call) -> KeyedArguments:
    for argument in call.arguments:
        if argument.key:
            yield argument.key, argument
            continue
        with expander.recover_from_errors(argument.span):
            if isinstance(argument.value, ast.ErrorNode):
                raise AlreadyReportedError
            raise Refusal("this entry has no name", "Write NAME = value.", code="syntax-error")


def _iter_settings(expander: Expander, component: Component, call: NodeContext) -> KeyedArguments:
    """Yield the arguments that are settings of `component`, and report the others."""
    assert isinstance(call.node, ast.Call)
    arguments = [_detect_merge(expander, component, argument) for argument in call.node.arguments]
    for index, argument in enumerate(arguments):
        pair = arguments[index : index + 2]
        if len(pair) == 2 and argument.key and not pair[1].key and _get_number_hint(*pair):
            continue  # the first half of a number such as 0,5; the second half is reported
        valid_key = None
        with expander.recover_from_errors(argument.span):
            key = argument.key or _get_positional_key(component, arguments, index)
            if key.name not in component.settings:
                raise build_unknown_setting_error(key, component, expander.registry)
            valid_key = key
        if valid_key:
            yield valid_key, argument


def _get_number_hint(left: ast.Argument, right: ast.Argument) -> str | None:
    """Return a hint if the two arguments may be one number with a comma in it."""
    is_adjacent = left.span.end + 1 == right.span.start
    return get_comma_hint(left.value.span.text, right.span.text) if is_adjacent else None


def _detect_merge(expander: Expander, component: Component, argument: ast.Argument) -> ast.Argument:
    """Inside parentheses, the grammar parses the merge `key {...}` as a positional value."""
    value = argument.value
    if argument.key or not isinstance(value, ast.Call) or not value.span.text.endswith("}"):
        return argument
    key = value.head
    if not isinstance(key, ast.Name) or key.name in expander.document.definitions:
        return argument
    merge = replace(argument, key=key, value=replace(value, head=None), merges=True)
    return merge if key.name in component.settings else argument


def _get_positional_key(
    component: Component, arguments: list[ast.Argument], index: int
) -> ast.Name:
    value, keys = arguments[index].value, list(component.settings)
    if isinstance(value, ast.ErrorNode):
        raise AlreadyReportedError
    previous = arguments[index - 1] if index else None
    if index < len(keys) and not (previous and previous.key):
        return ast.Name(value.span, keys[index])
    hint = format_suggestion("", keys, "Name it, or remove it. The settings are") or "Remove it."
    hint = (previous and _get_number_hint(previous, arguments[index])) or hint
    if previous and previous.key:
        raise Refusal("a positional value cannot follow a named one", hint, code="syntax-error")
    message = f"{component.name} takes at most {format_count(len(keys), 'value')}"
    raise Refusal(message, hint, code="unknown-setting")

"""Resolves syntax nodes into values of the type that each setting expects."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from gaexp.components import parameter_types as types
from gaexp.components.component import REQUIRED, Component, GaxDefault, Part, PartOrigin, Setting
from gaexp.components.parameter_types import ComponentType, ParameterType, get_union_options
from gaexp.diagnostics import Source
from gaexp.exceptions import DiagnosticCollector, Refusal
from gaexp.expressions.scope import CONSTANTS
from gaexp.language import ast
from gaexp.language.argument_binding import BoundArguments, bind_component, bind_entries
from gaexp.language.document import resolve_path
from gaexp.language.expansion import Expander, SweepCursor
from gaexp.language.formulas import FormulaBuilder
from gaexp.language.name_resolution import (
    CHAIN,
    DEFAULT_SOURCE_NAME,
    FORMULA,
    AlreadyReportedError,
    NameResolver,
    NodeContext,
    get_kind_name,
    get_visible_span,
)
from gaexp.language.parser import parse_source
from gaexp.language.semantic_errors import build_type_error
from gaexp.protocols.search import Variable
from gaexp.protocols.training import Chain, Hyperparameter, Trainer
from gaexp.utils.formatting import format_suggestion

VARIABLE = ComponentType(Variable)


class ValueResolver:
    """Resolves one definition at one sweep point."""

    def __init__(
        self,
        names: NameResolver,
        collector: DiagnosticCollector,
        cursor: SweepCursor,
        shared_settings: Mapping[str, NodeContext] | None,
        default_cache: dict[object, Any],
    ) -> None:
        """`shared_settings` are the top-level defaults of trainers, or None on a problem.

        `default_cache` holds resolved defaults, and is shared by all resolvers of one spec.
        """
        self.names, self.shared_settings, self.default_cache = names, shared_settings, default_cache
        self.expander = Expander(
            names, collector, cursor, lambda c: self.formulas.evaluate_range(c)
        )
        self.formulas: FormulaBuilder = FormulaBuilder(self.expander, self.resolve_component)
        self.allows_picks = False
        self.variable_names: list[str] = []
        """Includes variables with errors. Empty unless all names could be parsed."""
        self._shared_lookup_count = 0
        self._pick_indices: dict[ast.Node, int] = {}

    def resolve_value(
        self, context: NodeContext, expected: ParameterType, default: NodeContext | None = None
    ) -> Any:
        """Resolve the node as the type `expected`. A bare `{...}` configures `default`."""
        context = self.expander.expand_node(context, expected)
        if ast.get_callee_name(context.node) == "pick":
            return self._resolve_pick(context, expected, default)
        member = self._select_union_member(context, expected)
        match member, context.node:
            case ComponentType(kind=kind), _:
                return self.resolve_component(bind_component(self.expander, context, kind, default))
            case _ if member == CHAIN:
                return self._resolve_chain(context, default)
            case _ if member == FORMULA:
                return self.formulas.build_formula(context)
            case types.NumberType(), _:
                return self.formulas.evaluate_number(context, expected)
            case types.ListType(), _:
                return self._resolve_list(context, member, expected)
            case types.MappingType(), _:
                return self._resolve_mapping(context, member)
            case types.LiteralType(values=values), ast.Name(name=value) | ast.Literal(value=value):
                return values[str(value)]
            case _, ast.Literal(value=str(text)) if member == types.ScalarType(Path):
                return resolve_path(context.span, text)
            case _, ast.Name(name=value) | ast.Literal(value=value):
                return value
        raise build_type_error(self.names, context, expected)

    def resolve_component(
        self, bound: BoundArguments, inherited: Mapping[str, Any] | None = None
    ) -> Part:
        """An invalid setting takes its default and sets `origin.has_errors`, so checks continue."""
        component, expander = bound.component, self.expander
        initial_error_count, allowed_picks = expander.error_count, self.allows_picks
        self.allows_picks |= _is_tuner(component)
        settings, spans, declared_none = dict(inherited or {}), {}, set[str]()
        for name in [name for name in component.settings if name not in settings]:
            setting, error_count = component.settings[name], expander.error_count
            default = self._get_default(setting, bound, declared_none)
            if argument := bound.arguments.get(name):
                expected = types.get_parameter_type(setting)
                with expander.recover_from_errors(argument.span):
                    settings[name] = self.resolve_value(argument, expected, default)
                    if settings[name] is None:
                        declared_none.add(name)
                if expander.error_count == error_count and get_visible_span(argument.span):
                    spans[name] = argument.span
            if name not in settings:
                with expander.recover_from_errors(bound.span):
                    settings[name] = self._resolve_omitted(setting, bound, default)
        self.allows_picks = allowed_picks
        if len(settings) < len(component.settings):
            raise AlreadyReportedError
        has_errors = bound.has_errors or expander.error_count > initial_error_count
        ordered = {name: settings[name] for name in component.settings}
        kind = self.names.registry.kinds[component.kind]
        return kind(component, ordered, PartOrigin(bound.span, spans, has_errors))

    def _select_union_member(self, context: NodeContext, expected: ParameterType) -> ParameterType:
        options = get_union_options(expected)
        # Literals and components first: a formula or a string would match any bare name.
        specific_types = types.LiteralType, ComponentType
        for option in sorted(options, key=lambda option: not isinstance(option, specific_types)):
            if self._has_type(context, option):
                return option
        kinds = [option for option in options if get_kind_name(option)]
        if kinds and isinstance(context.node, ast.Name | ast.Call | ast.Then):
            return kinds[0]  # an unknown component: the lookup in its kind gives the best error
        raise build_type_error(self.names, context, expected)

    def _has_type(self, context: NodeContext, expected: ParameterType) -> bool:
        node = context.node
        match expected, node:
            case types.LiteralType(), ast.Name(name=key, is_column=False) | ast.Literal(value=key):
                return str(key) in expected.values
            case types.LiteralType(), _:
                return False
            case _ if get_kind_name(expected):
                return not isinstance(node, ast.List) and self.names.matches_type(context, expected)
            case types.MappingType(), _:
                return self.names.is_block(context)
            case types.ListType(), ast.List() | ast.Range():
                return True
            case types.ListType(item_type=item_type, length=length), _:
                options = get_union_options(item_type)
                return not length and any(self._has_type(context, option) for option in options)
            case types.ScalarType(type=scalar), ast.Literal() if scalar in (bool, str, Path):
                return isinstance(node.value, bool if scalar is bool else str)
            case types.ScalarType(type=scalar), _ if scalar in (bool, str, Path):
                return scalar is str and isinstance(node, ast.Name)
            case types.NumberType(), ast.Name(name=name):
                return name in CONSTANTS
            case types.NumberType(), ast.List() | ast.Range() | ast.Literal(value=str() | bool()):
                return False
        return not isinstance(node, ast.Then) and not self.names.is_block(context)

    def _get_default(
        self, setting: Setting, bound: BoundArguments, declared_none: set[str]
    ) -> NodeContext | None:
        """Return the shared top-level value of `setting`, or else its default if that is .gax."""
        if _is_shared(setting):
            self._shared_lookup_count += 1
            if self.shared_settings is None:
                return None
            if setting.name in self.shared_settings:
                return self.shared_settings[setting.name]
        default = setting.default
        if not isinstance(default, GaxDefault):
            return None
        keys = bound.arguments.keys() - declared_none
        texts = (text for key, text in default.when.items() if key in keys)
        return NodeContext(_parse_default(next(texts, default.text)), setting.name, (setting.name,))

    def _resolve_omitted(
        self, setting: Setting, bound: BoundArguments, default: NodeContext | None
    ) -> Any:
        if default:
            return self._resolve_default(setting, default)
        if setting.default is not REQUIRED:
            return None if isinstance(setting.default, GaxDefault) else setting.default
        if bound.has_errors or setting.name in bound.arguments:
            raise AlreadyReportedError
        message = f'{bound.component.name} requires the setting "{setting.name}"'
        hint = f'Add "{setting.name} = ...", which takes {types.get_parameter_type(setting)}.'
        raise Refusal(message, hint, code="missing-setting")

    def _resolve_default(self, setting: Setting, default: NodeContext) -> Any:
        """Cache the value, unless it has errors or depends on the spec's shared settings."""
        key, counts = (
            (setting, default.node),
            (self._shared_lookup_count, self.expander.error_count),
        )
        if key in self.default_cache:
            return self.default_cache[key]
        value = self.resolve_value(default, types.get_parameter_type(setting))
        is_cacheable = counts == (self._shared_lookup_count, self.expander.error_count)
        if is_cacheable and not get_visible_span(default.span):
            self.default_cache[key] = value
        return value

    def _resolve_list(
        self, context: NodeContext, list_type: types.ListType, expected: ParameterType
    ) -> list[Any] | tuple[Any, ...]:
        """A single value counts as a list of one, and a range as its integers."""
        node, items, values = context.node, [], []
        children = map(context.enter_child, node.items) if isinstance(node, ast.List) else [context]
        for child in children:
            integers = self.expander.resolve_range(child) or ()
            self.expander.count_values(child, len(integers))
            items += [child.enter_child(ast.Literal(child.span, n)) for n in integers] or [child]
        if list_type.length and len(items) != list_type.length:
            raise build_type_error(self.names, context, expected)
        for item in items:
            with self.expander.recover_from_errors(item.span):
                values.append(self.resolve_value(item, list_type.item_type))
        if list_type.length and len(values) < list_type.length:
            raise AlreadyReportedError
        return tuple(values) if list_type.length else values

    def _resolve_mapping(self, context: NodeContext, expected: types.MappingType) -> dict[str, Any]:
        error_count, values = self.expander.error_count, {}
        entries = bind_entries(self.expander, context, expected)
        if expected.value_type == VARIABLE and self.expander.error_count == error_count:
            self.variable_names += entries
        for name, entry in entries.items():
            with self.expander.recover_from_errors(entry.span):
                values[name] = self.resolve_value(entry, expected.value_type)
        return values

    def _resolve_chain(self, context: NodeContext, default: NodeContext | None) -> Chain:
        """Each stage inherits the shared settings, such as the network, of the previous one."""
        stages: list[Any] = []
        stage_contexts = list(self._flatten_chain(context))
        first_arguments: dict[str, NodeContext | None] = {}
        for stage in stage_contexts:
            with self.expander.recover_from_errors(stage.span):
                bound, inherited = bind_component(self.expander, stage, Trainer, default), {}
                for key in (s.name for s in bound.component.settings.values() if _is_shared(s)):
                    if stages and key in stages[-1].settings:
                        inherited[key] = stages[-1][key]
                        self._warn_if_ignored(bound.arguments.get(key), first_arguments[key], stage)
                    else:
                        first_arguments[key] = bound.arguments.get(key)
                stages.append(self.resolve_component(bound, inherited))
        if len(stages) < len(stage_contexts):
            raise AlreadyReportedError
        return Chain(tuple(stages))

    def _flatten_chain(self, context: NodeContext) -> Iterator[NodeContext]:
        context = self.expander.expand_node(context, CHAIN)
        if isinstance(context.node, ast.Then):
            for stage in context.node.stages:
                yield from self._flatten_chain(context.enter_child(stage))
        else:
            yield context

    def _warn_if_ignored(
        self, argument: NodeContext | None, inherited: NodeContext | None, stage: NodeContext
    ) -> None:
        if argument and (inherited is None or argument.span.text != inherited.span.text):
            message = f'after "then", this stage inherits the {argument.key} of the previous stage'
            hint = f"To use this {argument.key}, set it on the first stage."
            span = stage.reference_span or stage.span
            self.expander.collector.add_warning(message, span, hint, code="unused-setting")

    def _resolve_pick(
        self, context: NodeContext, expected: ParameterType, default: NodeContext | None
    ) -> Hyperparameter:
        span, members = context.span, get_union_options(expected)
        if not self.allows_picks:
            trainers = self.names.registry.list_components(Trainer.kind)
            tuners = [trainer.name for trainer in trainers if _is_tuner(trainer)]
            hint = f"To try each value, use sweep. {format_suggestion('', tuners, 'Or put it in')}"
            message = "pick is valid only inside a trainer that tunes hyperparameters"
            raise Refusal(message, hint, at=span, code="invalid-pick")
        name = context.path[-1]
        index = self._pick_indices.setdefault(context.node, len(self._pick_indices))
        options = [context.enter_child(option) for option in self.expander.get_options(context)]
        is_numeric = any(isinstance(member, types.NumberType) for member in members)
        if not (is_numeric and len(options) == 1 and self.names.matches_type(options[0], VARIABLE)):
            values = tuple(self.resolve_value(option, expected, default) for option in options)
            return Hyperparameter(name, index, values, span=span)
        variable = self.resolve_value(options[0], VARIABLE)
        if not isinstance(variable, Variable) or variable.origin.has_errors:
            raise AlreadyReportedError
        block = variable.create_block(name)
        for bound in (block.low, block.high):  # the setting must accept the variable's whole range
            literal = ast.Literal(span, float(bound) if block.type == "real" else int(bound))
            self.resolve_value(context.enter_child(literal), expected)
        if block.type == "real" and all(getattr(member, "is_integer", True) for member in members):
            raise build_type_error(self.names, context, expected)
        return Hyperparameter(name, index, variable=variable, span=span)


def _is_tuner(component: Component) -> bool:
    return component.kind == Trainer.kind and Trainer(component, {}).tags["fills_picks"]


@cache
def _is_shared(setting: Setting) -> bool:
    options = get_union_options(types.get_parameter_type(setting))
    kinds = (option.kind for option in options if isinstance(option, ComponentType))
    return any(kind.is_shared and kind.kind == setting.name for kind in kinds)


@cache
def _parse_default(text: str) -> ast.Node:
    collector = DiagnosticCollector()
    nodes = parse_source(Source(DEFAULT_SOURCE_NAME, text, Path()), collector, value_offset=0)
    collector.raise_errors()
    return nodes[0]

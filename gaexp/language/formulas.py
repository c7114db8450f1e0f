"""Builds formulas from syntax nodes, folds constants, and evaluates numeric settings."""

import math
from collections.abc import Callable
from dataclasses import replace

from gaexp.components.component import Component, Part
from gaexp.components.parameter_types import NumberType, ParameterType, get_union_options
from gaexp.diagnostics import Span
from gaexp.exceptions import Refusal
from gaexp.expressions import nodes
from gaexp.expressions.nodes import Formula, Function
from gaexp.expressions.scope import CONSTANTS, Scope
from gaexp.language import ast
from gaexp.language.argument_binding import BoundArguments, bind_arguments, get_component
from gaexp.language.expansion import Expander
from gaexp.language.name_resolution import FORMULA, AlreadyReportedError, NodeContext
from gaexp.language.semantic_errors import build_type_error
from gaexp.utils.formatting import format_count, format_suggestion
from gaexp.utils.limits import MAX_EXACT_INTEGER, MAX_RANGE_LENGTH

INTEGER = NumberType(is_integer=True)


class FormulaBuilder:
    """Builds the formulas of one expansion. `resolve_component` resolves a function's settings."""

    def __init__(self, expander: Expander, resolve_component: Callable[[BoundArguments], Part]):
        self.expander, self._resolve_component = expander, resolve_component

    def build_formula(self, context: NodeContext) -> Formula:
        context = self.expander.expand_node(context, FORMULA)
        node, span = context.node, context.span
        match node:
            case ast.Literal(value=value):
                return _build_constant(int(value) if isinstance(value, bool) else value, span)
            case ast.Name(name=name):
                return nodes.Column(name, span=span)
            case ast.Unary(symbol="+"):
                return self.build_formula(context.enter_child(node.operand))
            case ast.Unary(symbol=symbol):
                operand = self.build_formula(context.enter_child(node.operand))
                return _fold_constants(nodes.UnaryOperation(symbol, operand, span=span), (operand,))
            case ast.Operation(symbols=symbols):
                operands = self._build_operands(context, *node.operands)
                return _fold_constants(nodes.Operation(symbols, operands, span=span), operands)
            case ast.List(items=items) if items:
                return nodes.Vector(self._build_operands(context, *items), span=span)
            case ast.Range():
                integers = self.evaluate_range(context)
                self.expander.count_values(context, len(integers))
                return nodes.Vector(tuple(_build_constant(n, span) for n in integers), span=span)
            case ast.Index(vector=vector, index=index):
                return nodes.Index(*self._build_operands(context, vector, index), span=span)
            case ast.Slice():
                start = self._evaluate_bound(context, node.start) if node.start else None
                stop = self._evaluate_bound(context, node.stop) if node.stop else None
                operand = self.build_formula(context.enter_child(node.vector))
                return nodes.Slice(operand, start, stop, span=span)
            case ast.Call(head=ast.Name() as head):
                return self._build_call(context, node, get_component(self.expander, head, Function))
        raise build_type_error(self.expander.names, context, FORMULA)

    def evaluate_number(self, context: NodeContext, expected: ParameterType) -> int | float:
        """If `expected` accepts both, an integer stays int, and a decimal or percentage float."""
        value = self._evaluate_constant(self.build_formula(context))
        if isinstance(value, str):
            raise build_type_error(self.expander.names, context, expected)
        _check_finite(value, context.span)
        options = [t for t in get_union_options(expected) if isinstance(t, NumberType)]
        option = next((t for t in options if t.is_integer == isinstance(value, int)), options[0])
        if option.is_within_bounds(value):
            if not option.is_integer:
                return float(value)
            if _is_exact_integer(value):
                return int(value)
            if abs(value) > MAX_EXACT_INTEGER:
                message = f"this value is too large for {context.key}"
                hint = f"Expected an integer up to {MAX_EXACT_INTEGER:_}."
                raise Refusal(message, hint, at=context.span, code="invalid-value")
        raise build_type_error(self.expander.names, context, expected, "invalid-value")

    def evaluate_range(self, context: NodeContext) -> range:
        node = context.node
        assert isinstance(node, ast.Range)
        first, last = (self._evaluate_bound(context, bound) for bound in (node.first, node.last))
        if last < first:
            hint = f"Write the lower bound first: {last}..{first}."
            raise Refusal("this range is empty", hint, at=node.span, code="invalid-value")
        if last - first >= MAX_RANGE_LENGTH:
            message = f"this range exceeds the limit of {MAX_RANGE_LENGTH:,} values"
            hint = "Use a shorter range, or list the values."
            raise Refusal(message, hint, at=node.span, code="limit-exceeded")
        return range(first, last + 1)

    def _evaluate_bound(self, context: NodeContext, node: ast.Node) -> int:
        bound = replace(context.enter_child(node), key="a range bound")
        return int(self.evaluate_number(bound, INTEGER))

    def _evaluate_constant(self, formula: Formula) -> int | float | str:
        if isinstance(formula, nodes.Constant):
            return formula.value
        for node in formula.iter_nodes():
            if isinstance(node, nodes.Column) and node.name not in CONSTANTS:
                lets = self.expander.document.get_names("let")
                hint = format_suggestion(node.name, lets, "The lets are")
                hint = hint or f"Define it: let {node} = ..."
                raise Refusal(
                    f'unknown name "{node.name}"', hint, at=node.span, code="unknown-name"
                )
        return _evaluate_scalar(formula)

    def _build_operands(self, context: NodeContext, *children: ast.Node) -> tuple[Formula, ...]:
        operands = []
        for child in children:
            with self.expander.recover_from_errors(child.span):
                operands.append(self.build_formula(context.enter_child(child)))
        if len(operands) < len(children):
            raise AlreadyReportedError
        return tuple(operands)

    def _build_call(self, context: NodeContext, call: ast.Call, component: Component) -> Formula:
        count = _count_operands(component, call)
        operands = self._build_operands(context, *(item.value for item in call.arguments[:count]))
        settings = replace(context, node=replace(call, arguments=call.arguments[count:]))
        bound = bind_arguments(self.expander, BoundArguments(component, call.span), settings)
        function = self._resolve_component(bound)
        assert isinstance(function, Function)
        return nodes.Call(function, operands, span=call.span)


def _count_operands(component: Component, call: ast.Call) -> int:
    """Count the leading arguments of `call` that are formulas. The rest are settings."""
    parameters = [p for p in component.parameters if p.name not in Function.INJECTED_PARAMETERS]
    arrays = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    is_variadic = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    min_count = max(sum(p.default is p.empty for p in arrays), int(is_variadic))
    count = next((n for n, item in enumerate(call.arguments) if item.key), len(call.arguments))
    if count < min_count or (count > len(arrays) + len(component.settings) and not is_variadic):
        message = f"{component.name} cannot take {format_count(count, 'positional value')}"
        hint = f"Write it as {component.name}({', '.join(p.name for p in parameters)})."
        raise Refusal(message, hint, at=call.span, code="invalid-formula")
    return count if is_variadic else min(count, len(arrays))


def _is_exact_integer(value: float) -> bool:
    return abs(value) <= MAX_EXACT_INTEGER and value == int(value)


def _check_finite(value: float | str, span: Span | None) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        hint = "Check for a division by zero, a root of a negative number or an overflow."
        raise Refusal("this value is not a finite number", hint, at=span, code="invalid-value")


def _build_constant(value: float | str, span: Span | None) -> nodes.Constant:
    _check_finite(value, span)
    return nodes.Constant(value, span=span)


def _fold_constants(formula: Formula, operands: tuple[Formula, ...]) -> Formula:
    """Replace arithmetic on numeric constants by its result. Integers stay integers."""
    is_numeric = all(isinstance(getattr(node, "value", None), int | float) for node in operands)
    if formula.is_condition or not is_numeric:
        return formula
    return _build_constant(_evaluate_scalar(formula), formula.span)


def _evaluate_scalar(formula: Formula) -> int | float:
    values = formula(Scope({}, 1, name_kind="let"))
    if values.shape != (1,) or values.dtype != float:
        hint = "Expected a single number."
        raise Refusal("this value is not a scalar", hint, at=formula.span, code="invalid-type")
    value = float(values[0])
    # floor(0.1 * n) is a count, while 2 * 0.5 is a fraction.
    has_floats = not isinstance(formula, nodes.Call) and any(
        isinstance(getattr(node, "value", 0), float) for node in formula.iter_nodes()
    )
    return int(value) if _is_exact_integer(value) and not has_floats else value

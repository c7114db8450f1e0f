"""Expands lets and sweeps. A definition is resolved once for each sweep point that it has."""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import accumulate, count
from typing import Any

from gaexp.components.component import format_gax
from gaexp.components.parameter_types import ParameterType
from gaexp.diagnostics import Diagnostic, Span
from gaexp.exceptions import DiagnosticCollector, Refusal, SpecError
from gaexp.language import ast
from gaexp.language.lexer import ATOM_TYPES, LINE_END, RESERVED_TYPES, tokenize
from gaexp.language.name_resolution import (
    FORMULA,
    AlreadyReportedError,
    LimitExceededError,
    NameResolver,
    NodeContext,
)
from gaexp.utils.limits import MAX_TRIALS, MAX_VALUES_PER_DEFINITION


class OptionSequence:
    """The options of a sweep or a pick. The integers of a range become nodes on demand."""

    def __init__(self, arguments: Sequence[tuple[ast.Node, range | None]]) -> None:
        self.arguments = arguments
        self.offsets = [0, *accumulate(len(integers or [node]) for node, integers in arguments)]

    def __len__(self) -> int:
        return self.offsets[-1]

    def __getitem__(self, index: int) -> ast.Node:
        argument = bisect(self.offsets, index) - 1
        node, values = self.arguments[argument]
        return ast.Literal(node.span, values[index - self.offsets[argument]]) if values else node

    def __iter__(self) -> Iterator[ast.Node]:
        return (self[index] for index in range(len(self)))


@dataclass(frozen=True)
class Choice:
    """The selected option of one sweep axis."""

    index: int
    option_count: int
    path: tuple[str, ...]
    option: ast.Node


type Choices = Mapping[ast.Node, Choice]
"""Keyed by the sweep's syntax node, which all copies and lets share."""


@dataclass
class SweepCursor:
    """Selects the option indices in `prefix` for the first axes reached, and 0 for the rest."""

    prefix: Sequence[int] = ()
    choices: dict[ast.Node, Choice] = field(default_factory=dict)
    outer_axes: set[ast.Node | None] = field(default_factory=set)
    """The axes whose selected option contains another axis."""
    options_cache: dict[ast.Node, OptionSequence] = field(default_factory=dict)
    """The options that depend on no other axis. All points of a definition share it."""
    choice_count: int = 0
    """The number of calls of `choose_option`."""

    @property
    def independent_axes(self) -> dict[ast.Node, int]:
        """See `SweepPoint.independent_axes`."""
        return {k: v.option_count for k, v in self.choices.items() if k not in self.outer_axes}

    def choose_option(self, sweep: NodeContext, options: OptionSequence) -> ast.Node:
        self.outer_axes.add(sweep.axis)
        self.choice_count += 1
        if sweep.node not in self.choices:
            axis_index = len(self.choices)
            index = self.prefix[axis_index] if axis_index < len(self.prefix) else 0
            self.choices[sweep.node] = Choice(index, len(options), sweep.path, options[index])
        return self.choices[sweep.node].option


@dataclass(frozen=True)
class SweepPoint[Value]:
    """A definition's value for one choice on each axis that it reaches."""

    choices: Choices
    resolved: Value
    independent_axes: Mapping[ast.Node, int]
    """The sizes of the axes whose choice does not affect which other axes are reached. Their
    product is a lower bound on the number of points, so an excess is found without expansion."""


class SweepIndex[Value]:
    """The sweep points of one definition, indexed by axis and option for joins with others."""

    def __init__(self, points: Iterable[SweepPoint[Value]]) -> None:
        self.points = list(points)
        axes = {*point.choices for point in self.points}
        self._indices = {axis: defaultdict[int | None, list[int]](list) for axis in axes}
        for index, point in enumerate(self.points):
            for axis, by_option in self._indices.items():
                option_index = point.choices[axis].index if axis in point.choices else None
                by_option[option_index].append(index)

    def find_consistent(self, choices: Choices) -> list[SweepPoint[Value]]:
        """Return the points that agree with `choices` on every common axis."""
        matches = [
            {*self._indices[axis][choice.index], *self._indices[axis][None]}
            for axis, choice in choices.items()
            if axis in self._indices
        ]
        if not matches:
            return self.points
        return [self.points[index] for index in sorted(set.intersection(*matches))]


def expand_sweeps[Value](resolve: Callable[[SweepCursor], Value]) -> Iterator[SweepPoint[Value]]:
    """Yield every sweep point, the last axis varying fastest, up to `MAX_TRIALS`."""
    prefix: list[int] = []
    options_cache: dict[ast.Node, OptionSequence] = {}
    for point_count in count(1):
        cursor = SweepCursor(prefix, options_cache=options_cache)
        value, choices = resolve(cursor), cursor.choices
        sizes = cursor.independent_axes
        if max(point_count, math.prod(sizes.values())) > MAX_TRIALS:
            raise build_trial_limit_error(next(reversed(choices)).span)
        yield SweepPoint(choices, value, sizes)
        remaining = list(choices.values())
        while remaining and remaining[-1].index + 1 == remaining[-1].option_count:
            remaining.pop()
        if not remaining:
            return
        prefix = [*(choice.index for choice in remaining[:-1]), remaining[-1].index + 1]


def build_trial_limit_error(span: Span | None) -> LimitExceededError:
    hint = "Sweeps multiply with each other and with the repeats. Use fewer of either."
    return LimitExceededError(f"the spec exceeds the limit of {MAX_TRIALS:,} trials", span, hint)


def build_duplicate_value_error(label: ast.Name) -> Diagnostic:
    message = f"a sweep of {label.name} has a duplicate value"
    return Diagnostic(message, label.span, "Remove the duplicate.", code="invalid-sweep")


class Expander:
    """Expands one definition at one sweep point. Recovers from errors, to report all at once."""

    def __init__(
        self,
        names: NameResolver,
        collector: DiagnosticCollector,
        cursor: SweepCursor,
        evaluate_range: Callable[[NodeContext], range],
    ) -> None:
        """`evaluate_range` is a callback because the bounds of a range are formulas."""
        self.names, self.registry, self.document = names, names.registry, names.document
        self.collector, self.cursor, self._evaluate_range = collector, cursor, evaluate_range
        self.referenced_names: set[str] = set()
        self.error_count = self.value_count = 0

    @contextmanager
    def recover_from_errors(self, span: Span | None) -> Iterator[None]:
        """Count and report an error in the block, and continue. `span` is its default span."""
        try:
            yield
        except AlreadyReportedError:
            self.error_count += 1
        except SpecError as error:
            self.error_count += 1
            self.collector.add_exception(error, span)

    def expand_node(self, context: NodeContext, expected: ParameterType) -> NodeContext:
        """Substitute lets, labels and the selected sweep options until the node is none of them."""
        while True:
            node = context.node
            self.count_values(context, 1)
            if isinstance(node, ast.ErrorNode):
                raise AlreadyReportedError
            if ast.get_callee_name(node) == "sweep":
                option = self.cursor.choose_option(context, self.get_options(context))
                context = replace(context.enter_child(option), axis=node)
            elif definition := self.names.find_definition(context, expected):
                if (name := definition.name.name) in context.stack:
                    raise self._build_cycle_error(context.stack[context.stack.index(name) :])
                self.referenced_names.add(name)
                context = context.enter_definition(definition)
            else:
                return context

    def get_options(self, context: NodeContext) -> OptionSequence:
        node = context.node
        assert isinstance(node, ast.Call)
        if node in self.cursor.options_cache:
            return self.cursor.options_cache[node]
        if not node.arguments or any(argument.key for argument in node.arguments):
            form = ast.get_callee_name(node)
            hint = f"Write {form}(a, b) or {form}(2..5)."
            code = "invalid-sweep" if form == "sweep" else "invalid-pick"
            raise Refusal(f"{form} takes positional values", hint, at=node.span, code=code)
        options = (context.enter_child(argument.value) for argument in node.arguments)
        choice_count = self.cursor.choice_count
        sequence = OptionSequence([(option.node, self.resolve_range(option)) for option in options])
        if self.cursor.choice_count == choice_count:
            self.cursor.options_cache[node] = sequence
        return sequence

    def resolve_range(self, context: NodeContext) -> range | None:
        """Evaluate a range, or a let that is one. Return None for any other node."""
        node, visited = context.node, set(context.stack)
        while isinstance(node, ast.Name) and not node.is_column and node.name not in visited:
            visited.add(node.name)
            definition = self.document.definitions.get(node.name)
            node = definition.value if definition and definition.keyword.name == "let" else node
        if not isinstance(node, ast.Range):
            return None
        context = self.expand_node(context, FORMULA)
        return self._evaluate_range(context) if context.node is node else None

    def count_values(self, context: NodeContext, increment: int) -> None:
        self.value_count += increment
        if self.value_count > MAX_VALUES_PER_DEFINITION:
            message = f"this definition expands to more than {MAX_VALUES_PER_DEFINITION:,} values"
            hint = "Use shorter ranges, or fewer lets that repeat other lets."
            raise LimitExceededError(message, context.reference_span or context.span, hint)

    def _build_cycle_error(self, cycle: tuple[str, ...]) -> Refusal:
        """Start at the cycle's first definition, so that every entry point gives the same error."""
        first = next(node.name for name, node in self.document.definitions.items() if name in cycle)
        index = cycle.index(first.name)
        hint = f"Break the cycle: {' -> '.join([*cycle[index:], *cycle[:index], first.name])}."
        message = f'the definition of "{first.name}" is circular'
        return Refusal(message, hint, at=first.span, code="circular-reference")


def get_axis_values(choices: Choices) -> dict[str, Any]:
    """Map the shortest unique path suffix of each axis to its value, in source order.

    The values are JSON: a number, a boolean, or the option's .gax text.
    """
    ordered = [choices[axis] for axis in sorted(choices, key=lambda axis: axis.span.start)]
    ordered = [choice for choice in ordered if ast.get_callee_name(choice.option) != "sweep"]
    values: dict[str, Any] = {}
    for choice in ordered:
        other_paths = [other.path for other in ordered if other.path != choice.path]
        lengths = range(1, len(choice.path) + 1)
        unique = (n for n in lengths if all(path[-n:] != choice.path[-n:] for path in other_paths))
        suffix = ".".join(choice.path[-next(unique, len(choice.path)) :])
        # One setting may have several sweeps, as in hidden = [sweep(...), sweep(...)].
        names = (f"{suffix}{n}" if n > 1 else suffix for n in count(1))
        values[next(name for name in names if name not in values)] = _encode_option(choice.option)
    return values


def format_label(name: str, axis_values: Mapping[str, Any]) -> str:
    """Format the name of a task or an arm, such as ``bp[rule=rprop]``."""
    pairs = (f"{k}={format_gax(v) if isinstance(v, bool) else v}" for k, v in axis_values.items())
    return f"{name}[{','.join(pairs)}]" if axis_values else name


def _encode_option(option: ast.Node) -> bool | int | float | str:
    match option:
        case ast.Literal(value=value):
            return value
        case ast.Unary(symbol="-", operand=ast.Literal(value=int() | float() as number)):
            return -number
        case ast.Call(head=ast.Name(name=name), arguments=arguments):
            # A nested sweep is named as a separate axis.
            texts = [_minify_text(argument.span.text) for argument in arguments]
            fixed = [text for text in texts if "sweep(" not in text]
            return f"{name}({','.join(fixed)})" if fixed else name
    return _minify_text(option.span.text)


@lru_cache(1024)
def _minify_text(source_text: str) -> str:
    """Put `source_text` on one line, without comments, and with spaces only around keywords."""
    text = ""
    for token in tokenize(source_text):
        if token.type == LINE_END:
            text += "," if text.count("{") > text.count("}") else ""
        elif token.type != "COMMENT":
            text += f" {token} " if token.type in RESERVED_TYPES - ATOM_TYPES else token
    while (shorter := text.replace(",,", ",").replace("{,", "{").replace(",}", "}")) != text:
        text = shorter
    return text.strip()

"""The nodes of formulas: expression trees that are evaluated on whole arrays."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import ClassVar, TypedDict

import numpy as np

from gaexp.components.component import Part, format_gax
from gaexp.diagnostics import Span
from gaexp.exceptions import Refusal
from gaexp.expressions import operators
from gaexp.expressions.scope import Scope
from gaexp.serialization.records import Record, walk_values
from gaexp.typing import Array
from gaexp.utils.formatting import format_count


class FunctionTags(TypedDict):
    one_at_a_time: bool
    """Elementwise: it takes the Python values of one row or candidate."""
    noisy: bool
    timeout: float | None
    """The seconds after which an elementwise call in a problem is killed."""
    takes_text: bool
    """Whether it also accepts strings and dates."""
    keeps_shapes: bool
    """Whether to pass scalars and vectors without aligning them for broadcasting."""
    gives_position: bool
    """Whether it returns the index of an argument or element."""
    offsets: Callable[..., Sequence[int]] | None
    """Maps its settings to the latest time offset that each output reads."""
    label: Callable[..., str] | None
    """Maps (argument, offset) to the name of an output that is a pure time shift."""
    keeps_level: bool
    """Whether it returns a constant series unchanged, as a lag or a moving average does."""


class Function(Part[Array]):
    """A function in formulas. Its positional parameters receive the arguments as arrays."""

    kind = "function"
    traits: ClassVar = FunctionTags(
        one_at_a_time=False,
        noisy=False,
        timeout=None,
        takes_text=False,
        keeps_shapes=False,
        gives_position=False,
        offsets=None,
        label=None,
        keeps_level=False,
    )
    tags: FunctionTags
    INJECTED_PARAMETERS: ClassVar = ("clock", "rng")  # `clock` is the `TimeIndex`


@dataclass(frozen=True)
class Formula(Record):
    """An expression node. Call it with a `Scope` to get one value per row or candidate."""

    type_description: ClassVar[str] = "a formula"
    span: Span | None = field(default=None, compare=False, kw_only=True)

    def __call__(self, scope: Scope) -> Array:
        with np.errstate(all="ignore"):
            values = self.evaluate(scope)
        if values.shape[:1] == (scope.row_count,):
            return values
        return np.broadcast_to(values, (scope.row_count, *values.shape[1:]))

    def evaluate(self, scope: Scope) -> Array:
        """Compute the value. If it is constant, its row axis is absent or has length 1."""
        try:
            return self._compute(scope)
        except Refusal as error:
            error.at = error.at if isinstance(error.at, Span) else self.span
            raise

    def _compute(self, scope: Scope) -> Array:
        raise NotImplementedError

    @property
    def is_condition(self) -> bool:
        return False

    def iter_nodes(self) -> Iterator[Formula]:
        return (node for node in walk_values(self) if isinstance(node, Formula))

    def iter_functions(self) -> Iterator[Function]:
        return (node.function for node in self.iter_nodes() if isinstance(node, Call))


@dataclass(frozen=True)
class Constant(Formula, stored_name="gaexp.Constant"):
    value: float | str

    def _compute(self, scope: Scope) -> Array:
        return np.array(self.value, dtype=object if isinstance(self.value, str) else float)

    def __str__(self) -> str:
        return format_gax(self.value)


@dataclass(frozen=True)
class Column(Formula, stored_name="gaexp.Column"):
    """A reference to a table column, a problem variable, or the constant `pi` or `e`."""

    name: str

    def _compute(self, scope: Scope) -> Array:
        return scope[self.name]

    def __str__(self) -> str:
        return self.name if self.name.isidentifier() else f"`{self.name}`"


@dataclass(frozen=True)
class UnaryOperation(Formula, stored_name="gaexp.Unary"):
    symbol: str
    operand: Formula

    def _compute(self, scope: Scope) -> Array:
        values = operators.require_numeric(self.operand.evaluate(scope), f'"{self.symbol}"')
        return np.asarray(-values if self.symbol == "-" else 1 - np.abs(np.sign(values)))

    @property
    def is_condition(self) -> bool:
        return self.symbol == "not"

    def __str__(self) -> str:
        return f"{self.symbol}{' ' * self.is_condition}{_format_operand(self.operand)}"


@dataclass(frozen=True)
class Operation(Formula, stored_name="gaexp.Operation"):
    """Operands joined by left-associative binary operators of equal precedence."""

    symbols: tuple[str, ...]
    operands: tuple[Formula, ...]

    def _compute(self, scope: Scope) -> Array:
        values, symbols = [operand.evaluate(scope) for operand in self.operands], self.symbols
        if symbols[0] in operators.COMPARISON_OPERATORS:  # a < b < c means a < b and b < c
            pairs = zip(symbols, pairwise(values), strict=True)
            values = [operators.apply_operator(symbol, *pair) for symbol, pair in pairs]
            symbols = ("and",) * (len(values) - 1)
        result = values[0]
        for symbol, value in zip(symbols, values[1:], strict=True):
            result = operators.apply_operator(symbol, result, value)
            if symbol in ("+", "-") and scope.name_kind == "column":
                result = operators.remove_cancellation_error(result, value)
        return result

    @property
    def is_condition(self) -> bool:
        return self.symbols[0] not in operators.ARITHMETIC_OPERATORS

    def __str__(self) -> str:
        first, *rest = map(_format_operand, self.operands)
        return first + "".join(f" {s} {o}" for s, o in zip(self.symbols, rest, strict=True))


@dataclass(frozen=True)
class Vector(Formula, stored_name="gaexp.Vector"):
    items: tuple[Formula, ...]

    def _compute(self, scope: Scope) -> Array:
        values = [item.evaluate(scope) for item in self.items]
        if len({value.dtype.kind for value in values}) != 1:
            message = "the items of a list in a formula must have the same type"
            raise Refusal(message, "Use only numbers.", code="invalid-type")
        blocks = [value if value.ndim == 2 else value.reshape(-1, 1) for value in values]
        row_count = max(map(len, blocks))
        return np.hstack([np.broadcast_to(block, (row_count, block.shape[1])) for block in blocks])

    def __str__(self) -> str:
        return format_gax(self.items)


@dataclass(frozen=True)
class Index(Formula, stored_name="gaexp.Index"):
    """One element of a vector. `index` may differ between rows."""

    vector: Formula
    index: Formula = field(metadata={"stored_name": "position"})

    def _compute(self, scope: Scope) -> Array:
        values = _evaluate_vector(self.vector, scope)
        indices = operators.require_numeric(self.index.evaluate(scope), "an index")
        size = values.shape[1]
        if not np.all((indices == np.round(indices)) & (-size <= indices) & (indices < size)):
            message = f"invalid index for {self.vector}, which has {format_count(size, 'element')}"
            hint = f"Indices are integers from 0 to {size - 1}."
            raise Refusal(message, hint, code="invalid-value")
        if indices.ndim == 0:
            return values[:, int(indices)]
        elements = np.take_along_axis(values, indices.astype(int).reshape(len(indices), -1), 1)
        return elements if indices.ndim == 2 else elements[:, 0]

    def __str__(self) -> str:
        return f"{_format_operand(self.vector)}[{self.index}]"


@dataclass(frozen=True)
class Slice(Formula, stored_name="gaexp.Slice"):
    vector: Formula
    start: int | None
    stop: int | None

    def _compute(self, scope: Scope) -> Array:
        return _evaluate_vector(self.vector, scope)[:, self.start : self.stop]

    def __str__(self) -> str:
        ends = ["" if end is None else str(end) for end in (self.start, self.stop)]
        return f"{_format_operand(self.vector)}[{':'.join(ends)}]"


@dataclass(frozen=True)
class Call(Formula, stored_name="gaexp.Call"):
    function: Function
    arguments: tuple[Formula, ...]

    def _compute(self, scope: Scope) -> Array:
        if self.function.tags["one_at_a_time"]:
            # Cached, so that an objective and a constraint share one call.
            if self not in scope.call_cache:
                arguments = [scope.to_python_values(str(a), a(scope)) for a in self.arguments]
                scope.call_cache[self] = scope.call_elementwise(self.function, arguments)
            return scope.call_cache[self]
        values = [argument.evaluate(scope) for argument in self.arguments]
        if not self.function.tags["takes_text"]:
            values = [operators.require_numeric(value, self.function.name) for value in values]
        injected = {
            name: scope.get_injected_argument(name, self.function.name)
            for name in self.function.component.injected_parameters
            if name in Function.INJECTED_PARAMETERS
        }
        if injected:  # such a function works along the row axis, so constants need one too
            values = [np.broadcast_to(v, (scope.row_count, *v.shape[1:])) for v in values]
        if not self.function.tags["keeps_shapes"]:
            values = list(operators.align_operands(values))
        target, settings = self.function.component.target, self.function.keyword_arguments
        result = np.asarray(target(*values, **injected, **settings))
        return result.astype(float) if result.dtype.kind in "biu" else result

    def __str__(self) -> str:
        values = self.function.settings.values()
        settings = [format_gax(v[0] if isinstance(v, list) and len(v) == 1 else v) for v in values]
        return f"{self.function.name}({', '.join([*map(str, self.arguments), *settings])})"


def _evaluate_vector(formula: Formula, scope: Scope) -> Array:
    values = formula.evaluate(scope)
    if values.ndim != 2:
        hint = "Index a list, or a variable that has a `size`. For previous rows, use lag."
        raise Refusal(f"cannot index {formula}, which is a scalar", hint, code="invalid-type")
    return values


def _format_operand(formula: Formula) -> str:
    return f"({formula})" if isinstance(formula, Operation | UnaryOperation) else str(formula)

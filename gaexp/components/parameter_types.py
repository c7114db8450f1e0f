"""The types of settings, parsed from annotations. `str()` of a type describes it in messages."""

import numbers
import operator
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from annotated_types import Ge, Le

from gaexp.components.component import Part, Setting, resolve_alias
from gaexp.utils.formatting import add_article

type Share = Annotated[float, Ge(0), Le(1)]
"""A fraction or a probability."""
type Amount = Annotated[int, Ge(0)] | Share
"""A count if it is an integer, and a fraction of a total if it is a decimal or a percentage."""

BOUNDS: dict[str, tuple[str, Callable[[float, float], bool]]] = {
    "gt": ("greater than", operator.gt),
    "ge": ("at least", operator.ge),
    "lt": ("less than", operator.lt),
    "le": ("at most", operator.le),
}


def count_of(amount: float, total: int) -> int:
    """Convert an `Amount` to a count. A fraction of `total` is rounded half up."""
    return amount if isinstance(amount, int) else int(amount * total + 0.5 + 1e-9)


@dataclass(frozen=True)
class NumberType:
    is_integer: bool
    bounds: tuple[tuple[str, float], ...] = ()

    @property
    def is_fraction(self) -> bool:
        return not self.is_integer and any(bound in self.bounds for bound in (("le", 1), ("lt", 1)))

    def is_within_bounds(self, value: float) -> bool:
        return all(BOUNDS[name][1](value, bound) for name, bound in self.bounds)

    def __str__(self) -> str:
        noun = "an integer" if self.is_integer else "a number"
        bounds = " and ".join(f"{BOUNDS[name][0]} {bound:_}" for name, bound in self.bounds)
        return f"{noun} ({bounds})" if bounds else noun


@dataclass(frozen=True)
class LiteralType:
    """An enumeration. `values` maps each identifier to its Python value."""

    values: Mapping[str, Any]

    def __str__(self) -> str:
        return " or ".join(self.values)


@dataclass(frozen=True)
class ScalarType:
    """`str`, `bool`, `Path`, or a class that has a `type_description`."""

    type: type

    def __str__(self) -> str:
        descriptions = {str: "a string", bool: "true or false", Path: "a path in quotes"}
        return descriptions.get(self.type) or str(self.type.type_description)  # type: ignore[attr-defined]


@dataclass(frozen=True)
class ComponentType:
    kind: type[Part]

    def __str__(self) -> str:
        return add_article(self.kind.kind)


@dataclass(frozen=True)
class ListType:
    item_type: ParameterType
    length: int | None = None

    def __str__(self) -> str:
        return f"a list{f' of {self.length}' if self.length else ''}, each {self.item_type}"


@dataclass(frozen=True)
class MappingType:
    value_type: ParameterType

    def __str__(self) -> str:
        return f"named entries, each {self.value_type}"


@dataclass(frozen=True)
class UnionType:
    options: tuple[ParameterType, ...]

    def __str__(self) -> str:
        return ", or ".join(map(str, self.options))


type ParameterType = (
    NumberType | LiteralType | ScalarType | ComponentType | ListType | MappingType | UnionType
)


def get_union_options(parameter_type: ParameterType) -> tuple[ParameterType, ...]:
    return parameter_type.options if isinstance(parameter_type, UnionType) else (parameter_type,)


def is_valid_value(parameter_type: ParameterType, value: object) -> bool:
    """Return whether a spec could produce the Python object `value` for `parameter_type`."""
    match parameter_type:
        case UnionType(options):
            return any(is_valid_value(option, value) for option in options)
        case NumberType(is_integer) if isinstance(value, numbers.Real):
            has_valid_type = float(value).is_integer() or not is_integer
            return has_valid_type and parameter_type.is_within_bounds(float(value))
        case LiteralType(values):
            return value in values.values()
        case ListType(item_type) if isinstance(value, list | tuple):
            return all(is_valid_value(item_type, item) for item in value)
        case MappingType(value_type) if isinstance(value, Mapping):
            return all(is_valid_value(value_type, item) for item in value.values())
        case ScalarType(expected_class) | ComponentType(expected_class):
            return isinstance(value, expected_class)
    return False


@cache
def get_parameter_type(setting: Setting) -> ParameterType:
    """Return the type of `setting`. Raises TypeError if specs do not support its annotation."""
    try:
        return _parse_annotation(setting.annotation, {})
    except RecursionError:
        raise TypeError("a type alias must not be recursive") from None


def _parse_annotation(annotation: Any, bounds: dict[str, float]) -> ParameterType:
    """`bounds` come from enclosing `Annotated` types, and apply to all numbers inside."""
    annotation = resolve_alias(annotation)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        # A `ForwardRef` is an undefined name. Evaluating it raises, so that no bound is ignored.
        items = [i.evaluate() if isinstance(i, typing.ForwardRef) else i for i in arguments[1:]]
        inner_bounds = {
            name: bound
            for metadata in items
            for name in BOUNDS
            if (bound := getattr(metadata, name, None)) is not None
        }
        return _parse_annotation(arguments[0], bounds | inner_bounds)
    if origin is typing.Union:
        options = (_parse_annotation(argument, bounds) for argument in arguments)
        return UnionType(tuple(*get_union_options(option) for option in options))
    if origin is Literal:
        return LiteralType({str(value): value for value in arguments})
    if origin in (list, Sequence) and arguments:
        return ListType(_parse_annotation(arguments[0], bounds))
    if origin is tuple and arguments and ... not in arguments:
        item_types = [_parse_annotation(argument, bounds) for argument in arguments]
        if any(item_type != item_types[0] for item_type in item_types):
            raise TypeError("give all items of a tuple one type, or make each a setting")
        return ListType(item_types[0], len(arguments))
    if origin in (dict, Mapping):
        return MappingType(_parse_annotation(arguments[1], bounds))
    if annotation is types.NoneType or annotation is None:
        return LiteralType({"none": None})
    if annotation in (int, float):
        return NumberType(annotation is int, tuple((n, bounds[n]) for n in BOUNDS if n in bounds))
    if isinstance(annotation, type) and issubclass(annotation, Part):
        return ComponentType(annotation)
    if annotation in (str, bool, Path) or hasattr(annotation, "type_description"):
        return ScalarType(annotation)
    raise TypeError(
        "annotate it as int, float, bool, str, Path, a Literal, a kind, a Formula, "
        "or a list, dict or union of these"
    )

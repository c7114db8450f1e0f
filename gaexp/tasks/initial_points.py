"""The conversion of a problem's `initial` points, in the user's terms, to arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gaexp.components.component import format_gax
from gaexp.exceptions import Refusal
from gaexp.protocols.search import Block
from gaexp.typing import Array
from gaexp.utils.formatting import format_count, format_suggestion


def parse_initial_points(
    variables: Sequence[Block], points: Sequence[Mapping[str, Any]]
) -> list[Array]:
    """Return one array of shape (points, size) for each variable, or raise a `Refusal`."""
    names = [variable.name for variable in variables]
    for point in points:
        if unknown := [name for name in point if name not in names]:
            hint = format_suggestion(unknown[0], names, "The variables are")
            message = f'initial sets the unknown variable "{unknown[0]}"'
            raise Refusal(message, hint, at="initial", code="unknown-name")
        if missing := [name for name in names if name not in point]:
            message, hint = f"initial has no value for {', '.join(missing)}", "Set every variable."
            raise Refusal(message, hint, at="initial", code="missing-setting")
    return [np.array([_parse_value(v, point[v.name]) for point in points]) for v in variables]


def _parse_value(variable: Block, value: Any) -> Array:
    """A single value applies to every element of a vector."""

    def create_error(expected: str) -> Refusal:
        message = f"initial has {variable.name} = {format_gax(value)}, expected {expected}"
        return Refusal(message, at="initial", code="invalid-value")

    items = list(value) if isinstance(value, list | tuple) else [value] * variable.size
    if len(items) != variable.size:
        raise create_error(format_count(variable.size, "value"))
    if variable.labels:
        if any(item not in variable.labels for item in items):
            raise create_error(f"values from {format_gax(variable.labels)}")
        items = [variable.labels.index(item) for item in items]
    if any(isinstance(item, str) for item in items):
        raise create_error(variable.describe())
    try:
        values: Array = variable.validate_values(np.array([items], float), "initial")[0]
    except Refusal:
        raise create_error(variable.describe()) from None
    return values

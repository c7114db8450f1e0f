"""Vectorized operators of formulas.

Axis 0 is the row or candidate, and axis 1, if present, the vector element. Numbers are floats with
NaN for missing values; strings are object arrays with None; a condition is 1, 0 or NaN.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gaexp.exceptions import Refusal
from gaexp.typing import Array, Booleans

ARITHMETIC_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
}
COMPARISON_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
RELATIVE_TOLERANCE, MAX_ABSOLUTE_TOLERANCE = 1e-12, 1e-4
TYPE_NAMES = {"f": "a number", "O": "a string", "M": "a date"}
BOOLEAN_VALUES = {"false": 0.0, "true": 1.0, None: np.nan}  # tables store booleans as strings


def is_missing(values: Array) -> Booleans:
    missing = np.equal(values, None) if values.dtype == object else np.isnan(values)  # type: ignore[call-overload]
    return np.asarray(missing)


def align_operands(operands: Sequence[Array]) -> Sequence[Array]:
    """Add an axis to scalar `operands`, so that they broadcast against vector operands."""
    sizes = {operand.shape[1] for operand in operands if operand.ndim == 2}
    if not sizes:
        return operands
    if len(sizes - {1}) > 1:
        message = f"cannot combine vectors of sizes {' and '.join(map(str, sorted(sizes)))}"
        hint = "Use slices of equal size, such as x[1:] and x[:-1]."
        raise Refusal(message, hint, code="invalid-formula")
    return [operand[:, None] if operand.ndim == 1 else operand for operand in operands]


def convert_boolean_strings(values: Array) -> Array:
    """Convert `values` to a condition if they are all "true", "false" or missing."""
    if values.dtype != object or not BOOLEAN_VALUES.keys() >= set(values.flat):
        return values
    converted = np.fromiter(map(BOOLEAN_VALUES.get, values.flat), float, values.size)
    return converted.reshape(values.shape)


def require_numeric(values: Array, operation: str) -> Array:
    """Return `values` as floats. For strings or dates, raise a `Refusal` naming `operation`."""
    if values.dtype.kind != "f" and (values := convert_boolean_strings(values)).dtype.kind != "f":
        message = f"{operation} requires numbers, but got {TYPE_NAMES[values.dtype.kind]}"
        hint = 'Compare strings with ==, as in type == "a". `gaexp check` shows the column types.'
        raise Refusal(message, hint, code="invalid-type")
    return values


def apply_operator(symbol: str, left: Array, right: Array) -> Array:
    left, right = align_operands([left, right])
    if symbol in COMPARISON_OPERATORS:
        return _compare_values(symbol, left, right)
    left, right = require_numeric(left, f'"{symbol}"'), require_numeric(right, f'"{symbol}"')
    if symbol in ARITHMETIC_OPERATORS:
        return np.asarray(ARITHMETIC_OPERATORS[symbol](left, right))
    # Three-valued logic: one operand can decide `and` or `or` even if the other is missing.
    dominant = float(symbol == "or")
    is_decided = (np.abs(np.sign(left)) == dominant) | (np.abs(np.sign(right)) == dominant)
    return np.where(is_decided, dominant, np.where(np.isnan(left + right), np.nan, 1 - dominant))


def _compare_values(symbol: str, left: Array, right: Array) -> Array:
    kinds = {left.dtype.kind, right.dtype.kind}
    if kinds == {"f", "O"}:
        left, right = convert_boolean_strings(left), convert_boolean_strings(right)
    elif kinds == {"M", "O"}:
        try:
            left, right = (a.astype("M8[us]") if a.dtype == object else a for a in (left, right))
        except ValueError:
            message, hint = "this string is not a date", 'Write it as "2020-12-31".'
            raise Refusal(message, hint, code="invalid-value") from None
    if left.dtype.kind != right.dtype.kind:
        message = (
            f"cannot compare {TYPE_NAMES[left.dtype.kind]} with {TYPE_NAMES[right.dtype.kind]}"
        )
        hint = 'Quote strings and dates ("a", "2020-12-31"), but not numbers.'
        raise Refusal(message, hint, code="invalid-type")
    if left.dtype == object and symbol not in ("==", "!="):
        raise Refusal(
            f'cannot compare strings with "{symbol}"', "Use == or !=.", code="invalid-type"
        )
    if left.dtype == float:
        result = _compare_floats(symbol, left, right)
    else:
        result = COMPARISON_OPERATORS[symbol](left, right)
    return np.where(is_missing(left) | is_missing(right), np.nan, result)


def compute_rounding_tolerance(magnitude: Any) -> Any:
    """Return the largest difference that counts as rounding error in numbers of `magnitude`."""
    return np.minimum(RELATIVE_TOLERANCE * np.abs(magnitude), MAX_ABSOLUTE_TOLERANCE)


def remove_cancellation_error(total: Array, term: Array) -> Array:
    """Return 0 where `total` is only the rounding error of adding or subtracting `term`.

    A later step cannot tell such noise, as in 0.1 + 0.2 - 0.3, from an input in very small units.
    """
    total, term = align_operands([total, require_numeric(term, "a sum")])
    return np.where(np.abs(total) <= compute_rounding_tolerance(term), 0.0, total)


def _compare_floats(symbol: str, left: Array, right: Array) -> Any:
    """Treat numbers that differ only by rounding error as equal: 7.1 + 7.3 + 7.4 >= 21.8."""
    tolerance = compute_rounding_tolerance(right)
    if symbol in ("==", "!="):
        return ((right - tolerance <= left) & (left <= right + tolerance)) == (symbol == "==")
    threshold = right - tolerance if symbol in ("<", ">=") else right + tolerance
    return COMPARISON_OPERATORS[symbol](left, threshold)

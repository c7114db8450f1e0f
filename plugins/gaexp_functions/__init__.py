"""The mathematical functions of formulas. Each operates on one row or one candidate."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

import gaexp
from gaexp import Array, Floats, Refusal


def _register_ufunc(name: str, ufunc: Callable[[Floats], Floats], docstring: str) -> None:
    def apply_ufunc(x: Floats) -> Floats:
        return ufunc(x)

    apply_ufunc.__name__ = apply_ufunc.__qualname__ = f"{name}_"
    apply_ufunc.__doc__ = docstring
    globals()[apply_ufunc.__name__] = gaexp.component("function")(apply_ufunc)


_register_ufunc("sin", np.sin, "The sine of an angle in radians.")
_register_ufunc("cos", np.cos, "The cosine of an angle in radians.")
_register_ufunc("tan", np.tan, "The tangent of an angle in radians.")
_register_ufunc("asin", np.arcsin, "The inverse sine, in radians.")
_register_ufunc("acos", np.arccos, "The inverse cosine, in radians.")
_register_ufunc("atan", np.arctan, "The inverse tangent, in radians.")
_register_ufunc("tanh", np.tanh, "The hyperbolic tangent.")
_register_ufunc("exp", np.exp, "e to the power of x.")
_register_ufunc("log", np.log, "The natural logarithm.")
_register_ufunc("log10", np.log10, "The logarithm to base 10.")
_register_ufunc("log2", np.log2, "The logarithm to base 2.")
_register_ufunc("sqrt", np.sqrt, "The square root.")
_register_ufunc("abs", np.abs, "The absolute value.")
_register_ufunc("sign", np.sign, "-1, 0 or 1.")
_register_ufunc("floor", np.floor, "The largest integer that is at most x.")
_register_ufunc("ceil", np.ceil, "The smallest integer that is at least x.")


@gaexp.component("function")
def round_(x: Floats, *, digits: Annotated[int, Ge(-15), Le(15), "Decimal digits"] = 0) -> Floats:
    """Round to `digits` decimal digits, with halves away from zero, as in a spreadsheet."""
    scale = 10.0**digits
    return np.copysign(np.floor(np.abs(x) * scale + 0.5), x) / scale


@gaexp.component("function")
def mod(x: Floats, divisor: Floats) -> Floats:
    """The remainder of a division, with the divisor's sign."""
    return np.mod(x, divisor)


@gaexp.component("function", takes_text=True)
def where(condition: Floats, yes: Array, no: Array) -> Array:
    """`yes` where `condition` is true, `no` where it is false, and missing where it is missing."""
    if condition.dtype != float or yes.dtype != no.dtype:
        message = "where takes a condition and two values of the same type"
        raise Refusal(message, "For example: where(Q > 60, 1, 0)", code="invalid-type")
    selected = np.where(condition != 0, yes, no)
    return np.where(np.isnan(condition), np.array(None, selected.dtype), selected)


@gaexp.component("function", takes_text=True)
def filled(values: Array, blank: Array) -> Array:
    """Impute missing `values` with `blank`: filled(passed, "no"), filled(rain, 0)."""
    if values.dtype != blank.dtype:
        message = "filled takes two values of the same type"
        raise Refusal(message, "Quote strings, but not numbers.", code="invalid-type")
    return np.where(gaexp.is_missing(values), blank, values)


def _stack_elements(name: str, values: tuple[Floats, ...]) -> Floats:
    """Return a (rows, elements) matrix from one vector argument or several scalar ones."""
    if len(values) > 1:
        return np.stack(np.broadcast_arrays(*values), axis=-1)
    if values[0].ndim != 2:
        raise Refusal(
            f"{name} aggregates within one row, but its argument has one value per row",
            f"Give it a list, as in {name}([a, b]), or a variable with a size. Over a whole column "
            "it would leak the test rows; over earlier rows, use rolling_sum or rolling_mean.",
            code="invalid-formula",
        )
    if not values[0].shape[1]:
        message = f"the argument of {name} has no elements"
        raise Refusal(message, "Check the bounds of the slice.", code="invalid-formula")
    return values[0]


@gaexp.component("function")
def sum_(*values: Floats) -> Floats:
    """The sum of a vector's elements, or of several values."""
    return np.asarray(_stack_elements("sum", values).sum(axis=-1))


@gaexp.component("function")
def prod(*values: Floats) -> Floats:
    """The product of a vector's elements, or of several values."""
    return np.asarray(_stack_elements("prod", values).prod(axis=-1))


@gaexp.component("function")
def mean(*values: Floats) -> Floats:
    """The mean of a vector's elements, or of several values."""
    return np.asarray(_stack_elements("mean", values).mean(axis=-1))


@gaexp.component("function")
def min_(*values: Floats) -> Floats:
    """The minimum of a vector's elements, or of several values."""
    return np.asarray(_stack_elements("min", values).min(axis=-1))


@gaexp.component("function")
def max_(*values: Floats) -> Floats:
    """The maximum of a vector's elements, or of several values."""
    return np.asarray(_stack_elements("max", values).max(axis=-1))


@gaexp.component("function", gives_position=True)
def argmax(*values: Floats) -> Floats:
    """The zero-based index of the largest element."""
    elements = _stack_elements("argmax", values)
    return np.where(np.isnan(elements).any(axis=-1), np.nan, elements.argmax(axis=-1))


@gaexp.component("function", gives_position=True)
def argmin(*values: Floats) -> Floats:
    """The zero-based index of the smallest element."""
    return argmax(-_stack_elements("argmin", values))

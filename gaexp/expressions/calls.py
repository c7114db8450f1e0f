"""Calls of an elementwise Python function, each of which gives a value or a failure."""

import traceback
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from gaexp.components.component import Part
from gaexp.typing import Floats


class CallFailure(NamedTuple):
    """A call that raised an exception, exceeded its timeout or ended its process."""

    kind: Literal["error", "timeout", "crash"]
    message: str
    """The traceback, for an exception."""


type Arguments = tuple[Any, ...]
"""The positional arguments of one call: numbers, strings and arrays."""
type CallResult = float | Floats | CallFailure
type FunctionCaller = Callable[[Part, Sequence[Arguments]], list[CallResult]]


def try_call(function: Part, arguments: Arguments) -> CallResult:
    try:
        value = function.component.target(*arguments, **function.keyword_arguments)
        if isinstance(value, float):
            return float(value)
        values = np.array(value, float)
        return values if values.ndim else float(values)
    except (Exception, SystemExit) as error:  # user code can raise anything
        user_frames = error.__traceback__ and error.__traceback__.tb_next
        lines = traceback.format_exception(type(error), error, user_frames)
        return CallFailure("error", "".join(lines))


def call_serially(function: Part, rows: Sequence[Arguments]) -> list[CallResult]:
    """Call `function` in this thread for each of `rows`, without a cache or a timeout."""
    return [try_call(function, arguments) for arguments in rows]

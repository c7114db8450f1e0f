"""The scope in which formulas are evaluated: named arrays, a time index and a generator."""

import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import Any

import numpy as np

from gaexp.components.component import Part
from gaexp.exceptions import Refusal
from gaexp.expressions.calls import CallFailure, FunctionCaller, call_serially
from gaexp.typing import Array, Floats, Integers
from gaexp.utils.formatting import format_suggestion

CONSTANTS = {"pi": math.pi, "e": math.e}


@dataclass(frozen=True)
class TimeIndex:
    """The time of each row in sampling intervals, ascending. A skipped step is a gap."""

    steps: Integers

    def shift(self, values: Array, steps: int) -> Array:
        """Return `values` from `steps` later (earlier if negative), missing in a gap."""
        target_steps = self.steps + steps
        indices = np.searchsorted(self.steps, target_steps).clip(max=len(target_steps) - 1)
        shifted: Array = values[indices]
        shifted[self.steps[indices] != target_steps] = None
        return shifted

    def reduce_windows(self, values: Floats, length: int, combine: np.ufunc) -> Floats:
        """Reduce each trailing window of `length` rows with `combine`. NaN across a gap."""
        combined = np.full(values.shape, np.nan)
        if length <= len(values):
            windows = _reduce_by_halving(values, length, combine)
            durations = self.steps[length - 1 :] - self.steps[: len(windows)]
            combined[length - 1 :] = windows
            combined[length - 1 :][durations != length - 1] = np.nan
        return combined


def _reduce_by_halving(values: Floats, length: int, combine: np.ufunc) -> Floats:
    """Combine each window from its two halves. Unlike a cumulative sum, this makes the result for
    a window independent of the rows outside it, and it is still fast for any `length`."""
    if length == 1:
        return values
    half = length // 2
    halves = _reduce_by_halving(values, half, combine)
    windows: Floats = combine(halves[:-half], halves[half:])
    return combine(windows[:-1], values[length - 1 :]) if length % 2 else windows


def match_name(name: str, known_names: Iterable[str]) -> str | None:
    """Find `name` in `known_names`, exactly or else after `normalize_name`."""
    names = list(known_names)
    if name in names:
        return name
    matches = [known for known in names if normalize_name(known) == normalize_name(name)]
    if len(matches) > 1:
        message = f'"{name}" is ambiguous: it matches {" and ".join(f"`{m}`" for m in matches)}'
        raise Refusal(message, "Write the name exactly.", code="ambiguous-name")
    return matches[0] if matches else None


def normalize_name(name: str) -> str:
    """Remove differences in case, surrounding whitespace and Unicode normalization form."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


@dataclass
class Scope:
    """The columns of some rows, or the variables of some candidates."""

    values: Mapping[str, Array]
    row_count: int
    name_kind: str = "column"
    time_index: TimeIndex | None = None
    rng: np.random.Generator | None = None
    integer_names: frozenset[str] = frozenset()
    """The names that an elementwise function receives as integers."""
    call_function: FunctionCaller = call_serially
    call_cache: dict[object, Array] = field(default_factory=dict)
    failures: list[tuple[int, CallFailure]] = field(default_factory=list)
    """The row of each failed call of an elementwise function, and its failure."""

    def resolve_name(self, name: str) -> str | None:
        """Return the key in `values` that `name` refers to, or None for a constant."""
        if name in self.values:
            return name
        is_column = self.name_kind == "column"
        key = match_name(name, self.values) if is_column else None
        if key is None and name not in CONSTANTS:
            hint = format_suggestion(name, self.values, f"The {self.name_kind}s are")
            hint = hint or "Define it with let."
            code = "unknown-column" if is_column else "unknown-name"
            raise Refusal(f'unknown {self.name_kind} "{name}"', hint, code=code)
        return key

    def __getitem__(self, name: str) -> Array:
        key = self.resolve_name(name)
        return np.array(CONSTANTS[name]) if key is None else self.values[key]

    def get_injected_argument(self, name: str, function_name: str) -> Any:
        """Return `time_index` for the parameter "clock", and `rng` for "rng"."""
        if (argument := self.time_index if name == "clock" else self.rng) is not None:
            return argument
        if name == "clock":
            hint = "Use it in a dataset that names its time column, as in: time = date"
            raise Refusal(f"{function_name} requires a time column", hint, code="invalid-formula")
        hint = "Use it in a problem or a sample."
        raise Refusal(f"{function_name} requires a random generator", hint, code="invalid-formula")

    def to_python_values(self, name: str, values: Array) -> list[Any]:
        """Convert `values` to one number, string or array per row, for an elementwise call."""
        if name in self.integer_names:
            values = values.astype(int)
        return values.tolist() if values.ndim == 1 else list(values.copy())

    def call_elementwise(self, function: Part, arguments: Sequence[list[Any]]) -> Floats:
        """Call `function` once per row. A call that fails gives NaN."""
        annotations = chain((p.annotation for p in function.component.parameters), repeat(None))
        arguments = [
            list(map(_convert_integral_float, argument)) if annotation in (int, "int") else argument
            for argument, annotation in zip(arguments, annotations, strict=False)
        ]
        rows = list(zip(*arguments, strict=True)) if arguments else [()] * self.row_count
        results = self.call_function(function, rows)
        if set(map(type, results)) == {float}:
            return np.array(results)
        shape = max((r.shape for r in results if isinstance(r, np.ndarray)), default=())
        values = np.full((self.row_count, *shape), np.nan)
        for row, result in enumerate(results):
            if isinstance(result, CallFailure):
                self.failures.append((row, result))
            else:
                values[row] = result
        return values


def _convert_integral_float(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value

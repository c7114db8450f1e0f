"""User-defined problems: the decision variable types, and the settings of `problem NAME {...}`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

from annotated_types import Ge, Le

import gaexp
from gaexp import Block, Formula, Function, Problem, Refusal, Variable
from gaexp_problems.common_settings import declare_problem

MAX_SIZE = 1_000_000

type Count = Annotated[int, Ge(1), Le(MAX_SIZE)]
type Size = Annotated[Count | None, "Makes it a vector of this length"]
type Bound = float | Sequence[float]
type Labels = list[int | float | str]
type Objectives = list[Formula] | dict[str, Formula] | None


@gaexp.component("variable", omit_defaults=("log",))
def real(
    *,
    low: Annotated[float | list[float], "The lower bound, or a list with one for each element"],
    high: Annotated[float | list[float], "The upper bound, or a list with one for each element"],
    size: Size = None,
    log: Annotated[bool, "Search on a logarithmic scale; the bounds must be positive"] = False,
) -> Block:
    """A real number between two bounds."""
    block = _create_bounded_block("real", low, high, size)
    if log and block.low <= 0:
        message = f"log = true needs positive bounds, and low is {block.low:g}"
        hint = "Give the smallest value that matters, as in real(1e-6, 1, log = true)."
        raise Refusal(message, hint, at="low", code="invalid-value")
    return replace(block, is_log=log)


@gaexp.component("variable")
def integer(
    *,
    low: Annotated[int | list[int], "The lower bound, or a list with one for each element"],
    high: Annotated[int | list[int], "The upper bound, or a list with one for each element"],
    size: Size = None,
) -> Block:
    """An integer between two inclusive bounds."""
    return _create_bounded_block("integer", low, high, size)


@gaexp.component("variable")
def bits(*, size: Size = None) -> Block:
    """A bit vector, or a single bit."""
    return Block("bits", size or 1, 0, 1, is_vector=size is not None)


@gaexp.component("variable")
def choice(
    *, options: Annotated[Labels, "Numbers or strings, treated as unordered"], size: Size = None
) -> Block:
    """A categorical variable: one of `options`."""
    labels = _validate_labels(options, "options")
    return Block("choice", size or 1, 0, len(labels) - 1, labels=labels, is_vector=size is not None)


@gaexp.component("variable")
def permutation(
    *, size: Annotated[Count | Labels, "The number of items, indexed from 0, or a list of items"]
) -> Block:
    """A permutation of items."""
    labels = () if isinstance(size, int) else _validate_labels(size, "size")
    if (count := size if isinstance(size, int) else len(size)) < 2:
        message = "a permutation needs at least 2 items"
        raise Refusal(message, "Give 2 or more.", at="size", code="invalid-value")
    return Block("permutation", count, 0, count - 1, labels=labels)


def _create_bounded_block(
    block_type: Literal["real", "integer"], low: Bound, high: Bound, size: int | None
) -> Block:
    """A list of bounds makes the variable a vector, and a single bound applies to all elements."""
    if not isinstance(low, Sequence) and not isinstance(high, Sequence):
        _validate_bounds(low, high)
        return Block(block_type, size or 1, low, high, is_vector=size is not None)
    settings = {"low": low, "high": high}
    lengths = {name: len(x) for name, x in settings.items() if isinstance(x, Sequence)}
    lengths |= {"size": size} if size else {}
    if not (count := min(lengths.values())) or count != max(lengths.values()):
        actual = " and ".join(f"{length} from {name}" for name, length in lengths.items())
        message = f"the bounds need one positive element count, but give {actual}"
        raise Refusal(message, "Give one bound for each element.", code="invalid-value")
    lows, highs = (x if isinstance(x, Sequence) else [x] * count for x in (low, high))
    bounds = tuple(zip(lows, highs, strict=True))
    for pair in bounds:
        _validate_bounds(*pair)
    element_bounds = bounds if len(set(bounds)) > 1 else ()
    return Block(block_type, count, min(lows), max(highs), element_bounds=element_bounds)


def _validate_bounds(low: float, high: float) -> None:
    if low == high:
        hint = "For a constant, write: let NAME = VALUE"
        raise Refusal(f"low and high are both {low:g}", hint, code="invalid-value")
    if low > high:
        message = f"the range is empty: low = {low:g} exceeds high = {high:g}"
        raise Refusal(message, "Put the smaller bound first.", code="invalid-value")
    if math.isinf(4 * (high - low)):  # operators overshoot the bounds before clipping
        message = f"the range from {low:g} to {high:g} would overflow"
        raise Refusal(message, "Narrow it.", code="limit-exceeded")


def _validate_labels(labels: Labels, setting: str) -> tuple[float | str, ...]:
    if not labels:
        hint = 'List the values, as in ["steel", "oak"].'
        raise Refusal(f"{setting} is an empty list", hint, at=setting, code="invalid-value")
    if len({isinstance(label, str) for label in labels}) > 1:
        message, hint = f"{setting} mixes numbers and strings", "Quote all values, or none."
        raise Refusal(message, hint, at=setting, code="invalid-type")
    return tuple(labels)


@declare_problem(default=True)
def problem(
    *,
    variables: Annotated[dict[str, Variable], "The decision variables"],
    minimize: Annotated[Objectives, "An objective formula, or several as a list or by name"] = None,
    maximize: Annotated[Objectives, "Like `minimize`, but higher is better"] = None,
    subject_to: Annotated[list[Formula] | None, "The constraints, as comparisons"] = None,
    tolerance: Annotated[float, Ge(0), "The absolute tolerance of equality constraints"] = 1e-4,
    reference: Annotated[
        list[float] | None,
        "The hypervolume's reference point: each objective's worst value, minimized ones first",
    ] = None,
) -> Problem:
    """A problem defined by formulas over its decision variables."""
    minimized, maximized = _list_objectives(minimize), _list_objectives(maximize)
    objectives, constraints = [*minimized, *maximized], subject_to or []
    if not variables:
        hint = "Declare some, as in: variables { x = real(0, 1) }"
        raise Refusal("the problem has no variables", hint, at="variables", code="invalid-value")
    if not objectives:
        hint = "Add minimize = ... or maximize = ..."
        raise Refusal("the problem has no objective", hint, code="missing-setting")
    if reference is not None and (len(objectives) == 1 or len(reference) != len(objectives)):
        message = (
            f"the reference point has {gaexp.format_count(len(reference), 'value')}, "
            f"and the problem has {gaexp.format_count(len(objectives), 'objective')}"
        )
        hint = "It applies only to multi-objective problems, and needs one value per objective."
        raise Refusal(message, hint, at="reference", code="conflicting-settings")
    collector, space = gaexp.DiagnosticCollector(), []
    for constraint in constraints:
        if not constraint.is_condition:
            message = "a constraint must be a comparison"
            hint = f"Compare it with a bound, as in: {constraint} <= 0"
            collector.add_error(message, constraint.span, hint, code="invalid-formula")
    for name, variable in variables.items():
        with collector.collect_errors():
            space.append(variable.create_block(name))
    collector.raise_errors()
    functions = (f for f in gaexp.walk_values([objectives, constraints]) if isinstance(f, Function))
    return Problem(
        tuple(space),
        [formula for _, formula in minimized],
        [formula for _, formula in maximized],
        constraints,
        tolerance,
        [name for name, _ in objectives],
        reference,
        is_noisy=any(
            f.tags["noisy"] or "rng" in f.component.injected_parameters for f in functions
        ),
    )


def _list_objectives(objectives: Objectives) -> list[tuple[str, Formula]]:
    """List (name, formula) pairs. The default name is the formula's text."""
    if isinstance(objectives, dict):
        return list(objectives.items())
    return [(str(formula), formula) for formula in objectives or ()]

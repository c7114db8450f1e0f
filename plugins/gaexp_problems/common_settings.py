"""The settings that every problem has: `target_value`, `precision` and `initial`."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Annotated, Any

from annotated_types import Ge

import gaexp
from gaexp import Problem

type Point = dict[str, int | float | str | list[int | float | str]]

COMMON_SETTINGS = frozendict(
    target_value=Annotated[
        float | None, "A trial succeeds if its solution is at least this good, for every arm"
    ],
    precision=Annotated[
        Annotated[float, Ge(0)] | None, "Scores that differ by less than this are ties"
    ],
    initial=Annotated[
        list[Point] | None, "A starting point for every optimizer, or a list of them"
    ],
)

type ProblemFactory = Callable[..., Problem]


def declare_problem(
    *, omit_defaults: tuple[str, ...] = (), **options: Any
) -> Callable[[ProblemFactory], ProblemFactory]:
    """Like `gaexp.component("problem", **options)`, with `COMMON_SETTINGS` as further settings."""

    def add_settings(create_problem: ProblemFactory) -> ProblemFactory:
        @wraps(create_problem)
        def create_with_settings(**arguments: Any) -> Problem:
            values = {name: arguments.pop(name, None) for name in COMMON_SETTINGS}
            overrides = {name: value for name, value in values.items() if value is not None}
            return replace(create_problem(**arguments), **overrides)

        signature = inspect.signature(create_problem)
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint)
            for name, hint in COMMON_SETTINGS.items()
        ]
        signature = signature.replace(parameters=[*signature.parameters.values(), *added])
        vars(create_with_settings)["__signature__"] = signature
        omitted = (*omit_defaults, *COMMON_SETTINGS)
        return gaexp.component("problem", omit_defaults=omitted, **options)(create_with_settings)

    return add_settings

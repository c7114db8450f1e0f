"""Resolves a spec's definitions at each sweep point, and joins tasks, trainers and budgets."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import product, tee
from pathlib import Path
from typing import Any

from gaexp.components.component import Part
from gaexp.components.parameter_types import ComponentType, ParameterType
from gaexp.components.registry import Registry
from gaexp.diagnostics import Source, Span
from gaexp.exceptions import DiagnosticCollector, SpecError
from gaexp.language import ast, expansion, semantic_errors
from gaexp.language.argument_binding import BoundArguments, bind_arguments
from gaexp.language.document import TOP_LEVEL, apply_override, get_top_level_settings, load_document
from gaexp.language.expansion import Choices, SweepIndex, build_trial_limit_error
from gaexp.language.name_resolution import (
    LimitExceededError,
    NameResolver,
    NodeContext,
    get_definition_type,
)
from gaexp.language.resolver import ValueResolver
from gaexp.protocols.training import Chain
from gaexp.utils.limits import MAX_TRIALS, MAX_VALUES_PER_SPEC


@dataclass(frozen=True)
class ResolvedValue:
    value: Any
    """None if an error leaves nothing to check."""
    referenced_names: frozenset[str]
    """The lets and labels to which it refers."""
    variable_names: Sequence[str]
    """The variables of a problem, including those with errors."""


type ResolvedPoint = expansion.SweepPoint[ResolvedValue]


class SpecResolver:
    """Loads one spec with its `overrides`, and resolves it on demand. Errors go to `collector`."""

    def __init__(self, source: Source, registry: Registry, overrides: Sequence[str] = ()) -> None:
        self.registry, self.collector = registry, DiagnosticCollector()
        self.document = document = load_document(source, self.collector)
        self.names = NameResolver(document, registry)
        self.referenced_names: set[str] = set()
        self._points: dict[tuple[ast.Definition, bool], Iterator[ResolvedPoint]] = {}
        self._default_cache: dict[object, Any] = {}
        self._value_count = 0
        top_level = get_top_level_settings(registry)
        with suppress(SpecError):  # the collector is full, and `check_spec` reports that
            self._reject_unknown_settings(top_level)
            for text in overrides:
                with self.collector.collect_errors():
                    apply_override(document, text, top_level, self.collector)
        self.shared_settings = {
            key: NodeContext(setting.value, key, (key,))
            for key, setting in document.settings.items()
            if key in top_level and key not in TOP_LEVEL.settings
        }

    def _reject_unknown_settings(self, top_level: Collection[str]) -> None:
        for key in [key for key in self.document.settings if key not in top_level]:
            name = self.document.settings.pop(key).key
            assert name is not None
            error = semantic_errors.build_unknown_top_level_error(name, self.registry)
            self.collector.add_exception(error)
            self.document.reserve_name(name)

    def expand_top_level(self) -> Iterator[ResolvedPoint]:
        """Yield the top-level settings once for each swept value of `evaluations`."""
        span = Span(self.document.source, 0, 0)
        arguments = {k: v for k, v in self.document.settings.items() if k in TOP_LEVEL.settings}
        call = NodeContext(ast.Call(span, None, tuple(arguments.values())), "")

        def resolve_settings(resolver: ValueResolver) -> object:
            bound = bind_arguments(resolver.expander, BoundArguments(TOP_LEVEL, span), call)
            return resolver.resolve_component(bound)

        first = None
        for point in self._expand_sweeps(resolve_settings, span, self.collector):
            first = first or point.resolved.value
            for key, argument in arguments.items():
                if key != "evaluations" and point.resolved.value[key] != first[key]:
                    message = f"{key} cannot be swept"
                    hint = f'Set one value, or run the spec for each with "--set {key}=...".'
                    self.collector.add_error(
                        message, argument.value.span, hint, code="invalid-sweep"
                    )
            yield point

    def expand_definition(
        self, definition: ast.Definition, on_dataset: bool = True
    ) -> Iterator[ResolvedPoint]:
        """Yield the sweep points of a task or trainer. Each is resolved lazily, and only once.

        Shared settings apply only `on_dataset`, so their sweeps do not multiply a problem's arms.
        """
        key = definition, on_dataset
        if key not in self._points:
            expected = get_definition_type(definition.keyword.name, self.registry)
            assert expected is not None  # `definition` is not a let
            context = NodeContext.from_definition(definition)
            self._points[key] = self.expand_value(context, expected, on_dataset)
        self._points[key], points = tee(self._points[key])
        return points

    def expand_value(
        self, context: NodeContext, expected: ParameterType, on_dataset: bool = True
    ) -> Iterator[ResolvedPoint]:
        def resolve_value(resolver: ValueResolver) -> object:
            return resolver.resolve_value(context, expected)

        return self._expand_sweeps(resolve_value, context.span, self.collector, on_dataset)

    def expand_unused_value(
        self, context: NodeContext, expected: ParameterType, collector: DiagnosticCollector
    ) -> Iterator[ResolvedPoint]:
        """Like `expand_value`, but allow picks, since the enclosing trainer is unknown."""

        def resolve_value(resolver: ValueResolver) -> object:
            resolver.allows_picks = True
            return resolver.resolve_value(context, expected)

        return self._expand_sweeps(resolve_value, context.span, collector)

    def _expand_sweeps(
        self,
        resolve: Callable[[ValueResolver], object],
        span: Span,
        collector: DiagnosticCollector,
        on_dataset: bool = True,
    ) -> Iterator[ResolvedPoint]:
        def resolve_point(cursor: expansion.SweepCursor) -> ResolvedValue:
            shared = self.shared_settings if on_dataset else None
            resolver = ValueResolver(self.names, collector, cursor, shared, self._default_cache)
            value, referenced_names = None, resolver.expander.referenced_names
            with resolver.expander.recover_from_errors(span):
                value = resolve(resolver)
            self.referenced_names |= referenced_names
            if not cursor.prefix:
                self._count_values(resolver.expander.value_count, cursor, span)
            return ResolvedValue(value, frozenset(referenced_names), resolver.variable_names)

        return expansion.expand_sweeps(resolve_point)

    def _count_values(self, count: int, cursor: expansion.SweepCursor, span: Span) -> None:
        """Extrapolate from the `count` values of a definition's first sweep point to all."""
        if (point_count := math.prod(cursor.independent_axes.values())) > MAX_TRIALS:
            return  # the limit on trials gives the clearer error
        self._value_count += count * point_count
        if self._value_count > MAX_VALUES_PER_SPEC:
            message = f"the spec expands to more than {MAX_VALUES_PER_SPEC:,} values"
            hint = "Each sweep point repeats its definition. Use shorter sweeps, lists or formulas."
            raise LimitExceededError(message, span, hint)


def parse_component[Kind: Part](text: str, kind: type[Kind], registry: Registry) -> Kind:
    """Resolve .gax text such as ``tournament(size = 3)``. Raises `SpecError`."""
    resolver = SpecResolver(Source("<settings>", f"let _ = {text}", Path.cwd()), registry)
    context = NodeContext.from_definition(resolver.document.definitions["_"])
    points = list(resolver.expand_value(context, ComponentType(kind)))
    resolver.collector.raise_errors()
    part: Kind = points[0].resolved.value
    return part


@dataclass(frozen=True)
class ArmConfig:
    """A trainer with one choice on each of its axes that the task does not share."""

    trainer: ast.Definition
    choices: Choices
    chain: Chain
    settings: Part
    """The top-level settings at these choices."""


@dataclass(frozen=True)
class TaskConfig:
    """One sweep point of a task, and the arms that run on it."""

    task: ast.Definition
    point: ResolvedPoint
    arms: list[ArmConfig]


def build_task_configs(resolver: SpecResolver, settings: Part) -> list[TaskConfig]:
    """Join each sweep point of each task with the consistent points of trainers and budgets."""
    remaining_arms = MAX_TRIALS // settings["repeats"]
    if not remaining_arms:
        raise build_trial_limit_error(settings.get_span("repeats"))
    tasks = resolver.document.get_definitions("dataset", "problem")
    trainers = resolver.document.get_definitions("trainer")
    _check_min_arm_count(resolver, tasks, trainers, remaining_arms)
    budgets = SweepIndex(resolver.expand_top_level())

    @cache
    def index_trainer(trainer: ast.Definition, on_dataset: bool) -> SweepIndex[ResolvedValue]:
        points = resolver.expand_definition(trainer, on_dataset)
        return SweepIndex(point for point in points if point.resolved.value)

    def iter_arms(task: ast.Definition, task_choices: Choices) -> Iterator[ArmConfig]:
        for trainer in trainers:
            index = index_trainer(trainer, task.keyword.name == "dataset")
            for point in index.find_consistent(task_choices):
                for budget in budgets.find_consistent({**task_choices, **point.choices}):
                    merged = {**point.choices, **budget.choices}
                    choices = {axis: merged[axis] for axis in merged if axis not in task_choices}
                    yield ArmConfig(trainer, choices, point.resolved.value, budget.resolved.value)

    configs = []
    for task in tasks:
        for point in resolver.expand_definition(task):
            configs.append(TaskConfig(task, point, []))
            for arm in iter_arms(task, point.choices):
                configs[-1].arms.append(arm)
                if (remaining_arms := remaining_arms - 1) < 0:
                    raise build_trial_limit_error(arm.trainer.name.span)
    return configs


def _check_min_arm_count(
    resolver: SpecResolver, tasks: list[ast.Definition], trainers: list[ast.Definition], limit: int
) -> None:
    """Fail early: the first sweep point of each definition gives a lower bound on the arms."""
    budget_axes, arm_count = next(resolver.expand_top_level()).independent_axes, 0
    for task, trainer in product(tasks, trainers):
        task_point = next(resolver.expand_definition(task))
        trainer_point = next(resolver.expand_definition(trainer, task.keyword.name == "dataset"))
        sizes = {**budget_axes, **task_point.independent_axes, **trainer_point.independent_axes}
        if (arm_count := arm_count + math.prod(sizes.values())) > limit:
            largest_axis = max(sizes, key=sizes.__getitem__, default=trainer.name)
            raise build_trial_limit_error(largest_axis.span)

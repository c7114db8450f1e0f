"""Checks a spec against the registry and its data, and builds the experiment."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import Any

from gaexp.components.component import Part
from gaexp.components.parameter_types import ComponentType, ParameterType
from gaexp.components.registry import Registry
from gaexp.diagnostics import Source, Span
from gaexp.exceptions import DiagnosticCollector, SpecError
from gaexp.experiment.compatibility import check_chain, list_trainers
from gaexp.experiment.experiment import Arm, Experiment, TaskGroup
from gaexp.experiment.spec_resolver import ArmConfig, SpecResolver, TaskConfig, build_task_configs
from gaexp.experiment.task_factory import TableCache, build_task
from gaexp.expressions.nodes import Function
from gaexp.io.readers import table_from_frame
from gaexp.language import ast, expansion
from gaexp.language.expansion import build_duplicate_value_error, format_label, get_axis_values
from gaexp.language.name_resolution import CHAIN, FORMULA, LimitExceededError, NodeContext
from gaexp.protocols.sources import Table, TableSource
from gaexp.protocols.training import Budget, Chain, RandomStreams, Trainer
from gaexp.serialization.code_hash import get_package_name
from gaexp.tasks.dataset import DatasetRepeat
from gaexp.utils.file_tracking import FileDigests, merge_digests, track_reads
from gaexp.utils.formatting import format_suggestion
from gaexp.utils.limits import MAX_TRIALS

MAX_UNUSED_POINTS = 50
"""The number of sweep points at which an unused value is checked."""


def check_spec(
    source: Source,
    registry: Registry,
    overrides: Sequence[str] = (),
    data: Mapping[str, Any] | None = None,
    table_cache: TableCache | None = None,
) -> Experiment:
    """Raise `SpecError` with every independent error. `data` maps dataset labels to DataFrames."""
    resolver = SpecResolver(source, registry, overrides)
    collector = resolver.collector
    collector.add(*registry.warnings)
    if resolver.document.has_missing_import or collector.is_full:
        collector.raise_errors()
    try:
        checker = SpecChecker(resolver, data or {}, table_cache or TableCache())
        groups = checker.build_task_groups()
        checker.check_required_definitions()
        checker.check_unused_definitions()
    except LimitExceededError as error:
        collector.add(error.diagnostic)
        raise SpecError(collector.diagnostics) from None
    collector.raise_errors()
    title, seed, repeats = (checker.settings[key] for key in ("title", "seed", "repeats"))
    warnings = collector.diagnostics
    return Experiment(source, tuple(overrides), registry, title, seed, repeats, groups, warnings)


class SpecChecker:
    """Builds each task and checks its arms. Errors go to the collector of `resolver`."""

    def __init__(self, resolver: SpecResolver, data: Mapping[str, Any], table_cache: TableCache):
        self.resolver, self.data, self.table_cache = resolver, data, table_cache
        self.collector, self.document = resolver.collector, resolver.document
        self.registry = resolver.registry
        self.settings: Part = next(resolver.expand_top_level()).resolved.value

    def build_task_groups(self) -> list[TaskGroup]:
        configs = build_task_configs(self.resolver, self.settings)
        groups: dict[str, TaskGroup] = {}
        packages, digests = self._list_plugin_packages(), dict[str, str]()
        for config in configs:
            tracking: AbstractContextManager[FileDigests]
            tracking = track_reads(packages=packages) if packages else nullcontext({})
            with tracking as new_digests:
                group = self._build_task_group(config)
            merge_digests(digests, new_digests)  # a later task may use what a plugin has cached
            if group:
                if group.name in groups:
                    self.collector.add(build_duplicate_value_error(config.task.name))
                groups[group.name] = replace(group, file_digests=dict(digests))
        if not groups:
            self._check_trainers_without_task()
        elif len(groups) == len(configs):
            self._check_metric(list(groups.values()))
        arm_count = sum(len(group.arms) for group in groups.values())  # including the baselines
        if arm_count * self.settings["repeats"] > MAX_TRIALS:
            raise expansion.build_trial_limit_error(self.settings.get_span("repeats"))
        return list(groups.values())

    def _list_plugin_packages(self) -> set[str]:
        components = (c for c in self.registry.providers if not self.registry.is_trusted(c, False))
        return {get_package_name(component.target) for component in components}

    def _build_task_group(self, config: TaskConfig) -> TaskGroup | None:
        """Return None if the task has errors."""
        label = config.task.name.name
        try:
            read_table = cache(partial(self._read_table, label))
            if (task := build_task(config.point.resolved, self.resolver, read_table)) is None:
                return None
            repeat = task.create_repeat(self.settings["seed"], 0)
            injected = repeat.get_injected_arguments(0, RandomStreams((0,)), Budget(), {})
        except SpecError as error:
            self.collector.add_exception(error, config.task.name.span)
            return None
        context = {**injected, "registry": self.registry}
        arms = [self._build_arm(arm, repeat.fold_count, context) for arm in config.arms]
        name_counts = Counter(arm.name for arm in arms)
        for arm, arm_config in zip(arms, config.arms, strict=True):
            if name_counts[arm.name] > 1:
                self.collector.add(build_duplicate_value_error(arm_config.trainer.name))
        arms = [*arms, *self._iter_baselines(arms, context)]
        metric, axes = self.settings["metric"], get_axis_values(config.point.choices)
        if metric not in task.metrics:
            metric = next((m for m in task.metrics if task.type in m.tags["default_for"]), None)
        if metric and isinstance(repeat, DatasetRepeat):
            with self.collector.collect_errors(self.settings.get_span("metric")):
                repeat.check_metric(metric)
        return TaskGroup(format_label(label, axes), label, axes, task, metric, arms)

    def _read_table(self, label: str, source: TableSource) -> Table:
        """Read `source`, unless the caller passed data for the dataset `label`."""
        if label not in self.data:
            return self.table_cache.read_table(source, self.settings["seed"])
        if isinstance(data := self.data[label], Table):
            return data
        read_frame = partial(table_from_frame, data, f'the data passed for "{label}"')
        applies_settings = "read_passed" in source.component.injected_parameters
        return source(read_passed=read_frame) if applies_settings else read_frame()

    def _build_arm(self, config: ArmConfig, fold_count: int, context: Mapping[str, Any]) -> Arm:
        label, chain, axes = config.trainer.name.name, config.chain, get_axis_values(config.choices)
        evaluations, minimum = config.settings["evaluations"], fold_count * len(chain.stages)
        if evaluations is not None and evaluations < minimum:
            message = f"evaluations = {evaluations} is less than one for each fold and stage"
            span, hint = config.settings.get_span("evaluations"), f"Raise it well above {minimum}."
            self.collector.add_error(message, span, hint, code="invalid-value")
        notes = tuple(check_chain(chain, context, self.collector))
        is_baseline = all(stage.tags["is_baseline"] for stage in chain.stages)
        return Arm(format_label(label, axes), label, axes, chain, evaluations, is_baseline, notes)

    def _iter_baselines(self, arms: list[Arm], context: Mapping[str, Any]) -> Iterator[Arm]:
        """Yield the baselines that support the task and are not among `arms`."""
        for trainer in list_trainers(self.registry):
            if trainer.tags["is_baseline"]:
                chain = Chain((Trainer.of(trainer.component.target),))
                check_chain(chain, context, collector := DiagnosticCollector())
                if not collector.has_errors and all(arm.chain != chain for arm in arms):
                    is_name_used = any(arm.trainer == trainer.name for arm in arms)
                    name = f"{trainer.name} (baseline)" if is_name_used else trainer.name
                    yield Arm(name, name, {}, chain, None, is_baseline=True)

    def _check_trainers_without_task(self) -> None:
        on_dataset = not self.document.get_definitions("problem")
        for trainer in self.document.get_definitions("trainer"):
            for point in self.resolver.expand_definition(trainer, on_dataset):
                if chain := point.resolved.value:
                    check_chain(chain, {"registry": self.registry}, self.collector)

    def _check_metric(self, groups: list[TaskGroup]) -> None:
        metric, span = self.settings["metric"], self.settings.get_span("metric")
        if metric and all(group.metric != metric for group in groups):
            message = f"the metric {metric.name} applies to no task of this spec"
            hint = format_suggestion("", [m.name for group in groups for m in group.task.metrics])
            self.collector.add_error(message, span, hint, code="incompatible-task")

    def check_required_definitions(self) -> None:
        document, span = self.document, Span(self.document.source, 0, 0)
        if document.has_invalid_statement:
            return
        report_missing = partial(self.collector.add_error, code="missing-definition")
        if not document.get_definitions("dataset", "problem"):
            hint = 'Add one: dataset NAME { source = file("data.csv"), target = COLUMN }'
            report_missing("the spec has no dataset and no problem", span, hint)
        if not document.get_definitions("trainer"):
            names = self.registry.list_names(Trainer.kind)
            hint = format_suggestion("", names, 'Add "trainer NAME = ..." with one of')
            report_missing("the spec has no trainer", span, hint)
        datasets = document.get_names("dataset")
        for label in self.data.keys() - datasets:
            message = f'data was passed for "{label}", but the spec has no such dataset'
            hint = format_suggestion(label, datasets, "Its datasets are") or "Add that dataset."
            self.collector.add_error(message, None, hint, code="unknown-name")

    def check_unused_definitions(self) -> None:
        """Check the shared settings, such as the network, and the lets that nothing refers to."""
        for key, context in self.resolver.shared_settings.items():
            self._check_unused_value(context, [ComponentType(self.registry.kinds[key])])
        # In reverse, since later lets tend to refer to earlier ones.
        for let in reversed(self.document.get_definitions("let")):
            is_referenced = let.name.name in self.resolver.referenced_names
            if not is_referenced and let.span.source is self.document.source:
                self._check_unused_let(NodeContext.from_definition(let))

    def _check_unused_let(self, context: NodeContext) -> None:
        """A let has no expected type until it is used, so try every type that it may have."""
        names, name = self.resolver.names, ast.get_callee_name(context.node)
        if isinstance(context.node, ast.List) or names.is_block(context):
            return
        if name and name not in ast.CHOICE_FORMS and names.is_unknown(name):
            candidates = [component.name for component in self.registry.list_spec_visible()]
            message = f'unknown component "{name}"'
            hint = format_suggestion(name, candidates, '"gaexp list" shows all', max_listed=0)
            self.collector.add_error(message, context.span, hint, code="unknown-component")
            return
        kinds = [kind for kind in self.registry.kinds.values() if kind not in (Trainer, Function)]
        types: list[ParameterType] = [
            CHAIN,
            *(ComponentType(k) for k in kinds if k.is_spec_visible),
        ]
        matches = [expected for expected in types if names.matches_type(context, expected)]
        self._check_unused_value(context, [*matches, FORMULA])

    def _check_unused_value(self, context: NodeContext, types: list[ParameterType]) -> None:
        """Unless the value is valid as one of `types`, report its errors as the first type."""
        collectors = []
        for expected in types:
            collectors.append(collector := DiagnosticCollector())
            points = self.resolver.expand_unused_value(context, expected, collector)
            list(islice(points, MAX_UNUSED_POINTS))
            if not collector.has_errors:
                return
        self.collector.add(*collectors[0].diagnostics)

"""Checks that a trainer's stages are compatible with each other and with the task."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from gaexp.components.component import CheckFunction, Part, get_signature
from gaexp.components.registry import Registry
from gaexp.exceptions import DiagnosticCollector, Refusal
from gaexp.protocols.data import TaskType
from gaexp.protocols.training import Chain, Hyperparameter, Trainer
from gaexp.serialization.records import get_children, walk_values
from gaexp.utils.formatting import format_suggestion

TASK_DESCRIPTIONS = {
    "regression": "a regression dataset",
    "classes": "a classification dataset",
    "unsupervised": "a dataset without a target",
    "problem": "an optimization problem",
}


def check_chain(
    chain: Chain, context: Mapping[str, Any], collector: DiagnosticCollector
) -> list[str]:
    """Add the errors of `chain` to `collector`, and return its informational notes.

    `context` has the `registry`, and `data` and `objective` if there is a task. A component's
    check may also take its own `part`, the enclosing `trainer`, and the `previous` stage.
    """
    notes: list[str] = []
    for previous, stage in zip((None, *chain.stages), chain.stages, strict=False):
        with collector.collect_errors(stage.get_span()):
            _check_predecessor(previous, stage, context["registry"])
            if "data" in context:
                _check_task(stage, stage is chain.stages[-1], context)
            stage_has_picks = _has_picks(stage)
            for part in (part for part in _iter_parts(stage) if part.component.checks):
                is_tuner = isinstance(part, Trainer) and part.tags["fills_picks"]
                if not stage_has_picks or is_tuner or not _has_picks(part):
                    arguments = {**context, "trainer": stage, "previous": previous, "part": part}
                    notes += _run_checks(part, arguments, collector)
    return list(dict.fromkeys(notes))


def list_trainers(registry: Registry) -> list[Trainer]:
    """List every registered trainer without settings, to read its tags."""
    return [Trainer(component, {}) for component in registry.list_components(Trainer.kind)]


def _has_picks(part: Part) -> bool:
    return any(isinstance(value, Hyperparameter) for value in walk_values(part))


def _iter_parts(value: object) -> Iterator[Part]:
    """Skip nested trainers: the enclosing trainer provides their task, so it checks them."""
    if isinstance(value, Part):
        yield value
    for child in get_children(value):
        if not isinstance(child, Chain | Hyperparameter):
            yield from _iter_parts(child)


def _run_checks(
    part: Part, arguments: Mapping[str, Any], collector: DiagnosticCollector
) -> list[str]:
    notes = []
    for check in part.component.checks:
        names = _get_parameter_names(check)
        if not arguments.keys() >= set(names):
            continue  # the check needs a task, and no task is valid
        results = check(**{name: arguments[name] for name in names}) or ()
        for result in [results] if isinstance(results, Refusal | str) else results:
            if isinstance(result, str):
                notes.append(result)
            # An invalid setting was replaced by its default, so an error about it would mislead.
            elif not part.origin.has_errors or result.at in part.origin.setting_spans:
                collector.add_exception(part.attach_span(result), arguments["trainer"].get_span())
    return notes


@cache
def _get_parameter_names(check: CheckFunction) -> tuple[str, ...]:
    return tuple(get_signature(check).parameters)


def _check_predecessor(previous: Trainer | None, stage: Trainer, registry: Registry) -> None:
    is_valid = _can_follow(stage, previous) if previous else not stage.tags["needs_previous"]
    if is_valid:
        return
    names = [trainer.name for trainer in list_trainers(registry) if _can_follow(stage, trainer)]
    hint = format_suggestion("", names, 'Put one of these before "then"')
    reason = f"cannot continue from {previous.name}" if previous else "requires a previous stage"
    raise Refusal(f"{stage.name} {reason}", hint or "Put it first, or alone.", code="invalid-chain")


def _check_task(stage: Trainer, is_last: bool, context: Mapping[str, Any]) -> None:
    data, objective = context["data"], context["objective"]
    task_type: TaskType = data.type if data else "problem"
    # Any stage but the last may be unsupervised, whatever the target is.
    task_types = {task_type} if is_last or not data else {task_type, "unsupervised"}
    is_multi_objective = objective is not None and objective.objective_count > 1

    def supports_task(trainer: Trainer) -> bool:
        supports_objectives = not is_multi_objective or trainer.tags["several_objectives"]
        return supports_objectives and not task_types.isdisjoint(trainer.tags["tasks"])

    if supports_task(stage):
        return
    compatible = {t.name: t for t in list_trainers(context["registry"]) if supports_task(t)}
    task = "a multi-objective problem" if is_multi_objective else TASK_DESCRIPTIONS[task_type]
    hint = "Every trainer runs on every task. " + format_suggestion("", sorted(compatible))
    successors = sorted(name for name, trainer in compatible.items() if _can_follow(trainer, stage))
    if data and successors and "unsupervised" in stage.tags["tasks"]:
        options = " or ".join(f'"then {name}"' for name in successors)
        hint = f"It is unsupervised. Remove the target, or add {options}."
    raise Refusal(f"{stage.name} does not support {task}", hint, code="incompatible-task")


def _can_follow(stage: Trainer, previous: Trainer) -> bool:
    return not set(previous.tags["gives"]).isdisjoint(stage.tags["takes"])

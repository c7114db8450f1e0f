"""Selection and computation of the metrics that apply to a task."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gaexp.components.component import REQUIRED
from gaexp.components.registry import Registry
from gaexp.protocols.data import Feature, Metric, Prediction, TaskType
from gaexp.typing import Floats


def select_metrics(registry: Registry, task_type: TaskType, has_time: bool = False) -> list[Metric]:
    """Return the registered metrics for `task_type`, with their default settings."""
    components = registry.list_components(Metric.kind)
    usable = [c for c in components if all(s.default is not REQUIRED for s in c.settings.values())]
    return [
        metric
        for metric in (Metric.of(component.target) for component in usable)
        if task_type in metric.tags["tasks"] and (has_time or not metric.tags["needs_time"])
    ]


def filter_metrics(metrics: Sequence[Metric], arguments: Mapping[str, Any]) -> list[Metric]:
    """Return the `metrics` whose injected parameters are all in `arguments`."""
    return [m for m in metrics if arguments.keys() >= set(m.component.injected_parameters)]


def compute_metrics(metrics: Sequence[Metric], arguments: Mapping[str, Any]) -> dict[str, float]:
    """Omit each metric that needs more than `arguments` or that returns None."""
    with np.errstate(all="ignore"):
        values = {metric.name: metric(**arguments) for metric in filter_metrics(metrics, arguments)}
    return {name: float(value) for name, value in values.items() if value is not None}


def build_metric_arguments(
    observed: Floats, prediction: Prediction, task_type: TaskType
) -> list[dict[str, Any]]:
    """Return the injected arguments of metrics: a dict per regression target, otherwise one."""
    arguments = {"observed": observed, "predicted": prediction.values, **prediction.extras}
    if task_type == "classes":
        return [arguments | {"labels": observed.argmax(axis=1), "answers": prediction.labels}]
    if task_type != "regression":
        return [arguments]
    return [
        {name: v[:, index] if v.shape == observed.shape else v for name, v in arguments.items()}
        for index in range(observed.shape[1])
    ]


def score_rows(
    metrics: Sequence[Metric],
    observed: Floats,
    prediction: Prediction,
    targets: Sequence[Feature],
    task_type: TaskType,
) -> dict[str, float]:
    """With several regression `targets`, return the mean, and each score as "metric.target"."""
    arguments_by_target = build_metric_arguments(observed, prediction, task_type)
    by_target = [compute_metrics(metrics, arguments) for arguments in arguments_by_target]
    if len(by_target) == 1:
        return by_target[0]
    common = [name for name in by_target[0] if all(name in scores for scores in by_target)]
    means = {name: float(np.mean([scores[name] for scores in by_target])) for name in common}
    return means | {
        f"{name}.{target.name}": value
        for target, scores in zip(targets, by_target, strict=True)
        for name, value in scores.items()
    }

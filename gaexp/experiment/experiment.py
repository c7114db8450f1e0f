"""The result of checking a spec: task groups and their arms."""

from dataclasses import dataclass, field
from typing import Any

from gaexp.components.registry import Registry
from gaexp.diagnostics import Diagnostic, Source
from gaexp.protocols.data import Metric
from gaexp.protocols.training import Chain
from gaexp.tasks.base import Task
from gaexp.utils.formatting import format_count


@dataclass(frozen=True)
class Arm:
    """A trainer at one sweep point."""

    name: str
    trainer: str
    sweep_point: dict[str, Any]
    chain: Chain
    evaluations: int | None
    is_baseline: bool = False
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class TaskGroup:
    """A dataset or problem at one sweep point, and the arms that run on it."""

    name: str
    label: str
    sweep_point: dict[str, Any]
    task: Task
    metric: Metric | None
    arms: list[Arm]
    file_digests: dict[str, str] = field(default_factory=dict)
    """The files that plugins read while the task was built, by absolute path."""

    @property
    def notes(self) -> list[str]:
        """The informational notes from the arms' checks, deduplicated for each trainer."""
        notes = (f"{arm.trainer}: {note}" for arm in self.arms for note in arm.notes)
        return list(dict.fromkeys(notes))


@dataclass(frozen=True, repr=False)
class Experiment:
    """A valid spec, resolved into everything that a run needs."""

    source: Source
    overrides: tuple[str, ...]
    registry: Registry
    title: str
    seed: int
    repeats: int
    task_groups: list[TaskGroup]
    warnings: list[Diagnostic] = field(default_factory=list)

    @property
    def trial_count(self) -> int:
        return self.repeats * sum(len(group.arms) for group in self.task_groups)

    @property
    def summary(self) -> str:
        """For example, "6 trials: 1 task, 3 repeats of each arm"."""
        tasks = format_count(len(self.task_groups), "task")
        repeats = format_count(self.repeats, "repeat")
        return f"{format_count(self.trial_count, 'trial')}: {tasks}, {repeats} of each arm"

    def __repr__(self) -> str:
        return f"<Experiment {self.source.name}: {self.trial_count:,} trials>"

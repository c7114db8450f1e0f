"""Plans and trial results as plain data, which can be shown without the spec or its plugins."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from gaexp.protocols.data import TaskMetadata, TaskType
from gaexp.protocols.sources import SplitDesign
from gaexp.serialization.codec import compute_fingerprint
from gaexp.serialization.records import Record

type TrialStatus = Literal["pending", "done", "failed", "diverged", "cancelled"]
type ArtifactName = Literal["curves", "test_rows", "pipeline", "checkpoint"]
"""The large outputs of a trial, which are stored as blobs and loaded on demand."""
ERROR_STATES = ("failed", "diverged")
CORE_NAME = "gaexp"
_OMIT_DEFAULT = frozendict(omit_default=True)


@dataclass(frozen=True, eq=False)
class PlannedArm(Record, stored_name="gaexp.PlannedArm"):
    name: str
    trainer: str
    sweep_point: dict[str, Any] = field(metadata={"stored_name": "cell"})
    trainer_text: str = field(metadata={"stored_name": "text"})
    """The trainer as .gax text."""
    budget: int | None
    is_baseline: bool
    key: str
    """With the repeat index, it determines a trial's result."""
    config_hash: str = field(default="", compare=False)
    """A hash of the settings and data, without the code. Only `Plan.config_hash` stores it."""
    format_1_config_hash: str = field(default="", compare=False)
    """`config_hash` with the defaults that trainers had when stores had format 1."""
    plugin_hash: str = field(default="", compare=False)
    """A hash of the code of user and third-party plugins in its trials. Empty if there is none."""


@dataclass(frozen=True, eq=False)
class PlannedTask(Record, stored_name="gaexp.PlannedTask"):
    name: str
    label: str
    sweep_point: dict[str, Any] = field(metadata={"stored_name": "cell"})
    type: TaskType
    design: SplitDesign
    metric: str | None
    """The metric on which arms are compared, without a prefix such as "test."."""
    higher_is_better: dict[str, bool]
    """By metric."""
    description: list[str]
    metadata: TaskMetadata = field(metadata={"stored_name": "outline"})
    arms: list[PlannedArm]
    function_keys: tuple[str, ...] = field(default=(), metadata=_OMIT_DEFAULT)
    """For each Python function that a problem calls, the key under which its calls are stored."""


class PlannedTrial(NamedTuple):
    task: PlannedTask
    arm: PlannedArm
    repeat: int

    @property
    def key(self) -> str:
        return f"{self.arm.key}:{self.repeat}"

    def __str__(self) -> str:
        return f"{self.arm.name} on {self.task.name}, repeat {self.repeat}"


def get_arm_key(trial_key: str) -> str:
    return trial_key.partition(":")[0]


@dataclass(frozen=True, eq=False)
class Plan(Record, stored_name="gaexp.Plan"):
    title: str
    spec_name: str
    spec_text: str
    overrides: list[str]
    seed: int
    repeats: int
    tasks: list[PlannedTask]
    config_hash: str = field(metadata={"stored_name": "question"})
    """A hash of the settings and data only. Unlike the trial keys, it survives an upgrade."""
    environment: dict[str, str]
    """Library versions and the processor."""
    code_hashes: dict[str, str] = field(default_factory=dict, metadata=_OMIT_DEFAULT)
    """Of "gaexp" with its built-in plugins, and of each other plugin. Empty in a format 1 store."""
    file_digests: dict[str, str] = field(default_factory=dict, metadata=_OMIT_DEFAULT)
    """The files that plugins declared, or read before training, by path relative to the spec."""
    spec_path: str = field(default="", metadata=_OMIT_DEFAULT)
    """Relative to the store, to tell apart specs that share one. Empty for the default store."""
    plugin_modified_time: float = field(default=0.0, compare=False)
    """The latest modification time of the plugins' files; inf if one has no source file."""

    def iter_trials(self) -> Iterator[PlannedTrial]:
        for task in self.tasks:
            for arm in task.arms:
                for repeat in range(self.repeats):
                    yield PlannedTrial(task, arm, repeat)

    @property
    def plugin_hashes(self) -> dict[str, str]:
        return {name: value for name, value in self.code_hashes.items() if name != CORE_NAME}

    @property
    def code_description(self) -> str:
        """For example, "gaexp 0.3.0 (code 1a2b3c4d), model.py (code 5e6f7a8b)"."""
        labels = {CORE_NAME: f"gaexp {self.environment['gaexp']}"}
        items = (f"{labels.get(n, n)} (code {value[:8]})" for n, value in self.code_hashes.items())
        return ", ".join(items) or labels[CORE_NAME]

    @property
    def function_keys(self) -> set[str]:
        return {*task.function_keys for task in self.tasks}

    @property
    def arm_keys(self) -> set[str]:
        return {arm.key for task in self.tasks for arm in task.arms}

    def has_same_config(self, stored: Plan) -> bool:
        """Baselines that `stored` lacks are ignored, because an upgrade may add one.

        The number of repeats is ignored too, as it changes no trial.
        """
        stored_names = {(task.name, arm.name) for task in stored.tasks for arm in task.arms}
        arms = (
            (
                task,
                arm if stored.code_hashes else replace(arm, config_hash=arm.format_1_config_hash),
            )
            for task in self.tasks
            for arm in task.arms
            if not arm.is_baseline or (task.name, arm.name) in stored_names
        )
        return compute_config_hash(arms, stored.repeats) == stored.config_hash


def compute_config_hash(arms: Iterable[tuple[PlannedTask, PlannedArm]], repeats: int) -> str:
    arm_hashes = [(task.name, arm.name, arm.config_hash) for task, arm in arms]
    return compute_fingerprint((arm_hashes, repeats))


@dataclass(frozen=True)
class TrialResult:
    """A pending trial with positive `progress` is running, or was when its run stopped."""

    state: TrialStatus = "pending"
    progress: float = 0.0
    seconds: float = 0.0
    evaluations: int = 0
    metrics: dict[str, float] = field(default_factory=dict)
    solution: dict[str, Any] | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    error: str = ""
    """Why the trial failed or diverged: one line, followed by any traceback."""

    @property
    def is_final(self) -> bool:
        """Whether a rerun would give the same result. A failure may be transient."""
        return self.state in ("done", "diverged")

    @property
    def has_error(self) -> bool:
        return self.state in ERROR_STATES

    @property
    def error_summary(self) -> str:
        return self.error.partition("\n")[0]

    @property
    def traceback(self) -> str:
        return self.error.partition("\n")[2]


PENDING = TrialResult()


@dataclass(frozen=True)
class TrialUpdate:
    """The latest result and serialized artifacts of one trial."""

    key: str
    result: TrialResult
    artifacts: dict[ArtifactName, bytes] = field(default_factory=dict)
    warning: str = ""
    """A message for the scheduler to emit. It is not stored."""
    file_digests: dict[str, str] = field(default_factory=dict)
    """The files that user code read, by their paths relative to the spec's directory."""
    points: tuple[int, bytes] | None = None
    """The `EvaluatedPoints` since the previous update, after the index of the first."""

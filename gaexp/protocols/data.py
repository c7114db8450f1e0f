"""Training data, task metadata, models, predictions and metrics."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Literal, TypedDict, get_args

import numpy as np

from gaexp.components.component import Part
from gaexp.serialization.records import Record
from gaexp.typing import Array, Floats, Integers

type TaskType = Literal["regression", "classes", "unsupervised", "problem"]

SUPERVISED_TASK_TYPES: tuple[TaskType, ...] = ("regression", "classes")
REJECTED = -1
"""The label of a row that a classifier rejects."""


class DerivedOutputMetadata(TypedDict):
    name: str
    formula: str
    kind: Literal["number", "event"]


class RowCounts(TypedDict):
    """The rows of a dataset: each that was `read` is `skipped`, `dropped` or `used`."""

    read: int
    used: int
    imputed: int
    """The used rows in which an input was imputed."""
    dropped: dict[str, int]
    """By reason."""
    skipped: dict[str, list[int]]
    """The line numbers of the rows that the reader found not to be data, by reason."""


class TaskMetadata(TypedDict, total=False):
    """The properties of a task that comparisons and reports use. The keys are stored names.

    A dataset has the keys up to `rows`. A problem has the others, and its `Problem.details`.
    """

    is_timed: bool
    leaks: bool
    """Whether the split may train on rows that are later than its test rows."""
    group: str
    """The dataset's `group`, if it has one."""
    holds_out_groups: bool
    """Whether rows are grouped, also as exact copies, and training sees no group of a test row."""
    independent: list[str]
    """Those of the settings "group" and "time" that the spec declares to be `none`."""
    targets: list[str]
    classes: list[str]
    chance: float | None
    """The fraction of rows in the majority class."""
    outcomes: list[DerivedOutputMetadata]
    row_counts: RowCounts
    folds: int
    rows: dict[str, int]
    """The mean row count of each partition."""
    objectives: int
    objective_names: list[str]
    maximizes: bool
    maximized: list[bool]
    """For each objective."""
    constraints: int
    reference: list[float] | None
    """The reference point of the hypervolume."""
    target_value: float | None
    precision: float | None


def format_independence(settings: Sequence[str]) -> str:
    """Describe `TaskMetadata.independent`."""
    declarations = ", ".join(f"{name} = none" for name in settings)
    return f"the spec declares that the rows are independent ({declarations})"


@dataclass(frozen=True)
class Feature(Record, stored_name="gaexp.Feature"):
    """The metadata of one input or target."""

    name: str
    column: str | None = None
    """The source column, if the feature is that column or a time shift of it."""
    offset: int = 0
    """The latest time offset that it reads: -2 for lag(Q, 2), 1 for ahead(Q, 1)."""
    group: str = ""
    """Shared by the one-hot inputs of a categorical column. Otherwise equal to `name`."""
    quantity: str = field(default="", compare=False)
    """The measured quantity at any time offset: "Q" for lag(Q, 2), peak_ahead(Q, 3) and Q. Empty
    if it is not a scalar. Trainers can read it, but saved models do not store it."""


@dataclass(frozen=True, eq=False)
class DataSplit:
    """The training or validation rows, as float64 arrays without missing values."""

    x: Floats
    """The inputs, scaled and reduced: (rows, inputs)."""
    raw: Floats
    """The unscaled inputs, which `Data.inputs` describes."""
    y: Floats
    """The unscaled targets, or one-hot encoded classes: (rows, outputs)."""
    groups: Integers | None = None
    """The code of each row's group, if rows belong together by `group` or as exact copies."""

    def __len__(self) -> int:
        return len(self.x)

    @cached_property
    def labels(self) -> Integers:
        """The class of each row, as an index into `Data.classes`."""
        return np.asarray(self.y.argmax(axis=1))

    def take(self, indices: Array | slice) -> DataSplit:
        groups = None if self.groups is None else self.groups[indices]
        return DataSplit(self.x[indices], self.raw[indices], self.y[indices], groups)


@dataclass(frozen=True, eq=False)
class Data:
    """The data that a trainer receives. It never includes test rows. Do not modify the arrays."""

    train: DataSplit
    validation: DataSplit
    """May be empty."""
    inputs: tuple[Feature, ...]
    targets: tuple[Feature, ...]
    classes: tuple[str, ...] = ()
    is_time_series: bool = False
    """If true, the rows are in chronological order."""
    scaling: tuple[Model, ...] = ()
    """The fitted transforms that turn `raw` into `x`."""
    oracle: Callable[[Floats], Floats] | None = None
    """Maps unscaled inputs to noiseless targets, if the source provides that function."""
    holds_out_groups: bool = False
    """If true, the test rows are of unseen groups, so an inner split must keep groups whole."""

    @property
    def type(self) -> TaskType:
        return infer_task_type(self.targets, self.classes)


def infer_task_type(targets: tuple[Feature, ...], classes: tuple[str, ...]) -> TaskType:
    return "classes" if classes else "regression" if targets else "unsupervised"


@dataclass(frozen=True)
class Prediction:
    """The output of a model."""

    values: Floats
    """Unscaled targets, or a score for each class (all NaN to reject the row)."""
    extras: Mapping[str, Array] = field(default_factory=dict)
    """Additional outputs per row. They are injected into metrics by name, and `predict` writes
    those whose name does not start with an underscore."""

    @property
    def labels(self) -> Integers:
        """The index of the class with the highest score, or `REJECTED`."""
        best = self.values.argmax(axis=1)  # the first NaN, if there is one
        return np.where(np.isnan(self.values[np.arange(len(best)), best]), REJECTED, best)


class Model(Part[Array | Prediction]):
    """A fitted model: a prediction function whose settings are the fitted parameters.

    Create one with ``Model.of(function, weights=...)``. It returns an array of shape
    (rows, outputs) or a `Prediction`.
    """

    kind = "model"
    is_spec_visible = False
    supplies: ClassVar = {"x": "the preprocessed inputs", "raw": "the unscaled inputs"}

    def predict(self, x: Floats, raw: Floats | None = None) -> Prediction:
        output = self(x=x, raw=x if raw is None else raw)
        return output if isinstance(output, Prediction) else Prediction(np.asarray(output, float))


class MetricTags(TypedDict):
    tasks: tuple[TaskType, ...]
    higher_is_better: bool | None
    """None takes the direction from the problem."""
    needs_time: bool
    default_for: tuple[TaskType, ...]
    """The task types for which it is the default metric of comparisons."""
    row_loss: Callable[..., Floats] | None
    """The per-row loss, if on the same rows the metric is a monotonic function of its mean."""


class Metric(Part[float]):
    """An evaluation metric. It is computed wherever all its parameters can be injected.

    For one numeric target: `observed` and `predicted`. For classification: `labels` (true) and
    `answers` (predicted labels), `observed` (one-hot) and `predicted` (scores). Also a model's
    extras, and `low` and `high` of the 90% prediction interval. For a problem: `values` (of the
    objective, with the user's sign) or, if multi-objective, `front` and any `reference` (as costs);
    also `violations` and `scores` of the solution or Pareto front, and the `problem`. With one
    objective, `solution` maps each variable's name to its value.
    """

    kind = "metric"
    traits: ClassVar = MetricTags(
        tasks=("regression",),
        higher_is_better=False,
        needs_time=False,
        default_for=(),
        row_loss=None,
    )
    tags: MetricTags
    trait_words: ClassVar = dict.fromkeys(("tasks", "default_for"), get_args(TaskType.__value__))

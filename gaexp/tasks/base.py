"""The interface that the trial loop requires of a dataset or a problem."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from gaexp.inference.pipeline import Pipeline
from gaexp.protocols.data import Metric, TaskMetadata, TaskType
from gaexp.protocols.execution import SERIAL_EXECUTOR, Executor
from gaexp.protocols.sources import SplitDesign
from gaexp.protocols.training import Budget, RandomStreams, Result
from gaexp.serialization.records import Record
from gaexp.typing import Array, Floats, Integers


@dataclass(frozen=True)
class TestPredictions(Record, stored_name="gaexp.TestRows"):
    """The predictions for the test rows, pooled over folds."""

    __test__ = False  # pytest must not collect it

    line_numbers: Integers = field(metadata={"stored_name": "lines"})
    fold_indices: Integers = field(metadata={"stored_name": "folds"})
    observed: Floats
    predicted: Floats
    extras: dict[str, Array]
    """The model's extras; `time` for a time series; `group`, an integer code, for grouped rows;
    the 90% prediction interval as `low` and `high`; and `outcome.NAME` and `real.NAME` for each
    derived output. NaN where undefined."""

    def select_series(self) -> Integers:
        """Return row indices in time order. Of several series, take the one with the peak."""
        order = np.argsort(self.extras["time"], kind="stable")
        if (groups := self.extras.get("group")) is None:
            return order
        return order.compress(groups[order] == groups[self.observed[:, 0].argmax()])


@dataclass
class FoldResult(Record):
    """The scored result of one fold, or of all folds of a trial."""

    metrics: dict[str, float]
    solution: dict[str, Any] | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    test_rows: TestPredictions | None = None
    pipeline: Pipeline | None = None


class Repeat(Protocol):
    """A task with the sample and split of one repeat, which are the same for every arm."""

    @property
    def fold_count(self) -> int: ...

    def get_injected_arguments(
        self,
        fold: int,
        streams: RandomStreams,
        budget: Budget,
        facts: dict[str, Any],
        executor: Executor = SERIAL_EXECUTOR,
    ) -> dict[str, Any]:
        """Return a trainer's `data` and `objective`. The objective may record in `facts`."""

    def score_result(self, fold: int, result: Result, facts: dict[str, Any]) -> FoldResult: ...

    def aggregate_folds(self, fold_results: Sequence[FoldResult]) -> FoldResult: ...


class Task(Protocol):
    type: TaskType
    design: SplitDesign
    metrics: Sequence[Metric]
    identity: object
    """Everything that determines the task's results. It is hashed into each trial's key."""

    def create_repeat(self, seed: int, index: int) -> Repeat: ...

    def describe(self, seed: int) -> list[str]:
        """Return sentences on how the task was read and preprocessed."""

    def get_metadata(self, seed: int) -> TaskMetadata:
        """Return the JSON values that comparisons and reports need without the task itself."""

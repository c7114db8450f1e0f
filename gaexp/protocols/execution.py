"""The executor, through which trainers and objectives use the workers of a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gaexp.components.component import Part
from gaexp.expressions.calls import Arguments, CallResult, call_serially
from gaexp.serialization.records import Record
from gaexp.typing import Array, Floats

POINT_STATUSES = ("ok", "error", "timeout", "crash")


@dataclass(frozen=True)
class EvaluatedPoints(Record, stored_name="gaexp.EvaluatedPoints"):
    """Consecutive evaluations of a problem that calls Python, in the user's units."""

    variables: dict[str, Array]
    objectives: Floats
    violations: Floats
    statuses: Array
    """Indices into `POINT_STATUSES`."""

    def __len__(self) -> int:
        return len(self.statuses)

    @staticmethod
    def concatenate(parts: Sequence[EvaluatedPoints]) -> EvaluatedPoints:
        return EvaluatedPoints(
            {n: np.concatenate([p.variables[n] for p in parts]) for n in parts[0].variables},
            np.concatenate([part.objectives for part in parts]),
            np.concatenate([part.violations for part in parts]),
            np.concatenate([part.statuses for part in parts]),
        )


class Executor(Protocol):
    """Runs independent work of one trial. The number of workers never changes a result."""

    def map[Item, Output](
        self, function: Callable[[Item], Output], items: Sequence[Item]
    ) -> list[Output]:
        """Return `[function(item) for item in items]`, computed on the run's idle workers.

        `function` must be pure, because it may receive a pickled copy of an item or the item
        itself. The first exception, in the order of `items`, propagates.
        """

    def call_function(self, function: Part, rows: Sequence[Arguments]) -> list[CallResult]:
        """Return the result of a `@gaexp.function` for each of `rows`.

        In a run, the calls are spread over the workers, stored, and limited by their timeout.
        """

    def record_points(self, points: EvaluatedPoints) -> None:
        """Append `points` to the trial's rows of `Results.evaluations`."""


class SerialExecutor:
    """Computes everything in the calling thread. It is the executor outside a run."""

    def map[Item, Output](
        self, function: Callable[[Item], Output], items: Sequence[Item]
    ) -> list[Output]:
        return [function(item) for item in items]

    def call_function(self, function: Part, rows: Sequence[Arguments]) -> list[CallResult]:
        return call_serially(function, rows)

    def record_points(self, points: EvaluatedPoints) -> None:
        """There is no store outside a run."""


SERIAL_EXECUTOR = SerialExecutor()

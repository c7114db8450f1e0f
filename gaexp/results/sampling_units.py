"""A trial's test score, split into a value for each fold, row, group or time block."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from gaexp.components.component import get_signature
from gaexp.protocols.data import Metric, Prediction, TaskType
from gaexp.tasks.base import TestPredictions
from gaexp.tasks.scoring import build_metric_arguments, compute_metrics
from gaexp.typing import Array, Floats, Integers

type UnitType = Literal["fold", "row", "group", "block"]

TIME_BLOCK_COUNT = 10
MAX_UNIT_COUNT = 50
"""More rows or groups are merged into this many units, which costs little power."""
MIN_SERIES_COUNT = 4
"""Fewer series are treated as fixed: so small a sample gives a test no power."""


def assign_units(test_set: TestPredictions, is_timed: bool) -> dict[UnitType, Integers]:
    """Return each row's unit index, for each type of unit that is sampled independently."""
    groups = test_set.extras.get("group")
    if groups is not None:
        groups = _compute_dense_ranks(groups) % MAX_UNIT_COUNT
    if not is_timed:
        rows = np.arange(len(test_set.observed)) % MAX_UNIT_COUNT
        return {"row": rows} if groups is None else {"group": groups}
    time_ranks = _compute_dense_ranks(test_set.extras["time"])
    time_count = int(time_ranks.max()) + 1
    blocks = time_ranks * min(TIME_BLOCK_COUNT, time_count) // time_count
    if groups is None or groups.max() + 1 < MIN_SERIES_COUNT:
        return {"block": blocks}
    if time_count < MIN_SERIES_COUNT:
        return {"group": groups}
    return {"block": blocks, "group": groups}


def _compute_dense_ranks(values: Array) -> Integers:
    return np.unique(values, return_inverse=True)[1]


@dataclass(frozen=True)
class UnitScores:
    """The scores of one arm. Axis 0 is the repeat, NaN if unfinished, and the last the target."""

    totals: Floats
    """The task's metric on all test rows."""
    by_unit: Mapping[UnitType, Floats]
    """Axis 1 is the unit."""
    unit_sizes: Mapping[UnitType, Floats]
    """The row count of each unit, relative to the mean."""
    group_count: float
    """The number of groups in the test rows of all repeats; inf if rows are not grouped."""


@dataclass(frozen=True)
class UnitScorer:
    metric: Metric
    task_type: TaskType
    fold_metric: Metric | None
    """The metric that scores the folds of a resampled split. None for fixed test rows."""
    is_timed: bool

    def score_repeats(
        self, test_sets: Iterable[tuple[int, TestPredictions]], repeat_count: int
    ) -> UnitScores:
        """`test_sets` are pairs of a repeat and its predictions, of which there is at least one."""
        totals, by_unit, groups = {}, {}, set()
        units: dict[UnitType, Integers] = {}
        line_numbers = np.empty(0, int)
        for repeat, test_set in test_sets:
            if not np.array_equal(line_numbers, test_set.line_numbers):
                line_numbers = test_set.line_numbers
                groups.update(np.unique(test_set.extras.get("group", ())).tolist())
                units = {} if self.fold_metric else assign_units(test_set, self.is_timed)
            if self.fold_metric:
                units = {"fold": test_set.fold_indices}
            totals[repeat] = self._score_subset(self.metric, test_set, slice(None))
            by_unit[repeat] = self._score_units(test_set, units)
        sizes = {unit_type: np.bincount(indices) for unit_type, indices in units.items()}
        return UnitScores(
            _stack_repeats(totals, repeat_count),
            {
                unit_type: _stack_repeats(
                    {r: v[unit_type] for r, v in by_unit.items()}, repeat_count
                )
                for unit_type in by_unit[repeat]
            },
            {unit_type: counts / counts.mean() for unit_type, counts in sizes.items()},
            len(groups) or math.inf,
        )

    def _score_units(
        self, test_set: TestPredictions, units: dict[UnitType, Integers]
    ) -> dict[UnitType, Floats]:
        if self.fold_metric:
            masks = (units["fold"] == fold for fold in np.unique(units["fold"]))
            scores = [self._score_subset(self.fold_metric, test_set, mask) for mask in masks]
            return {"fold": np.array(scores)}
        if (row_loss := self.metric.tags["row_loss"]) is None:
            return {
                unit_type: self._compute_pseudovalues(test_set, indices)
                for unit_type, indices in units.items()
            }
        arguments_by_target = self._build_arguments(test_set, slice(None))
        losses = [
            row_loss(
                **{name: arguments[name] for name in self._loss_parameters if name in arguments}
            )
            for arguments in arguments_by_target
        ]
        # The sums are scaled so that their mean is the mean loss of the rows.
        return {
            unit_type: np.column_stack([np.bincount(indices, loss) for loss in losses])
            * ((indices.max() + 1) / len(indices))
            for unit_type, indices in units.items()
        }

    @cached_property
    def _loss_parameters(self) -> list[str]:
        row_loss = self.metric.tags["row_loss"]
        return list(get_signature(row_loss).parameters) if row_loss else []

    def _compute_pseudovalues(self, test_set: TestPredictions, indices: Integers) -> Floats:
        """Return jackknife pseudovalues, shifted so that their mean is the score."""
        total = self._score_subset(self.metric, test_set, slice(None))
        if (count := int(indices.max()) + 1) < 2:
            return total[None]
        masks = (indices != index for index in range(count))
        scores = np.array([self._score_subset(self.metric, test_set, mask) for mask in masks])
        return np.asarray(total + (count - 1) * (scores.mean(axis=0) - scores))

    def _score_subset(
        self, metric: Metric, test_set: TestPredictions, mask: Array | slice
    ) -> Floats:
        """Return a score for each target."""
        by_target = (compute_metrics([metric], a) for a in self._build_arguments(test_set, mask))
        return np.array([scores.get(metric.name, math.nan) for scores in by_target])

    def _build_arguments(
        self, test_set: TestPredictions, mask: Array | slice
    ) -> list[dict[str, Any]]:
        extras = {name: values[mask] for name, values in test_set.extras.items()}
        prediction = Prediction(test_set.predicted[mask], extras)
        return build_metric_arguments(test_set.observed[mask], prediction, self.task_type)


def _stack_repeats(by_repeat: dict[int, Floats], repeat_count: int) -> Floats:
    values = np.array(list(by_repeat.values()))
    stacked = np.full((repeat_count, *values.shape[1:]), np.nan)
    stacked[list(by_repeat)] = values
    return stacked

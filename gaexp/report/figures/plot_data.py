"""The data of one task's figures: which arms and trials they show, and in which colors."""

from dataclasses import dataclass
from functools import cached_property

from gaexp.inference.pipeline import Pipeline
from gaexp.protocols.data import Data
from gaexp.protocols.training import Budget, RandomStreams
from gaexp.report.figures import style
from gaexp.results.leaderboard import ArmSummary, Leaderboard
from gaexp.results.model_selection import select_repeat
from gaexp.results.results import Results
from gaexp.store.records import PlannedTask
from gaexp.tasks.base import TestPredictions


@dataclass(frozen=True)
class BestTrial:
    """The artifacts of the repeat of `row` that `select_repeat` selects."""

    results: Results
    leaderboard: Leaderboard
    row: ArmSummary

    @cached_property
    def test_set(self) -> TestPredictions | None:
        test_set: TestPredictions | None = self.results.store.load_artifact(self._key, "test_rows")
        return test_set

    @cached_property
    def pipeline(self) -> Pipeline | None:
        store, registry = self.results.store, self.results.registry
        pipeline: Pipeline | None = store.load_artifact(self._key, "pipeline", registry)
        return pipeline

    @cached_property
    def data(self) -> Data | None:
        """The rows of the last fold, whose model is the stored one. None without an experiment."""
        for group in self.results.experiment.task_groups if self.results.experiment else ():
            if group.name == self.row.task.name:
                repeat = group.task.create_repeat(self.results.plan.seed, self._selection[0])
                fold, streams = repeat.fold_count - 1, RandomStreams((0,))
                data: Data = repeat.get_injected_arguments(fold, streams, Budget(), {})["data"]
                return data
        return None

    @cached_property
    def _selection(self) -> tuple[int, str]:
        return select_repeat(self.leaderboard, self.row, self.results.registry)

    @property
    def _key(self) -> str:
        return self.row.get_trial(self._selection[0]).key

    def __str__(self) -> str:
        return f"{self.row.arm.name} in {self._selection[1]}"


@dataclass(frozen=True)
class TaskPlotData:
    results: Results
    leaderboard: Leaderboard

    @property
    def task(self) -> PlannedTask:
        return self.leaderboard.task

    @cached_property
    def highlighted(self) -> list[ArmSummary]:
        """The best arms, one per palette color, excluding a dataset's baselines.

        They are in spec order, so that an arm has the same color in every task.
        """
        is_problem = self.task.type == "problem"
        rows = [row for row in self.leaderboard.rows if is_problem or not row.arm.is_baseline]
        return sorted(rows[: len(style.PALETTE)], key=lambda row: self.task.arms.index(row.arm))

    def get_color(self, row: ArmSummary) -> str:
        return style.PALETTE[self.highlighted.index(row)] if row in self.highlighted else style.GRAY

    @cached_property
    def best_trials(self) -> list[BestTrial]:
        """The best trial of each trainer's best arm: best first, and baselines last."""
        by_trainer: dict[str, ArmSummary] = {}
        for row in sorted(self.leaderboard.rows, key=lambda row: row.arm.is_baseline):
            if row.done_count:
                by_trainer.setdefault(row.arm.trainer, row)
        return [BestTrial(self.results, self.leaderboard, row) for row in by_trainer.values()]

    def describe_omitted_arms(self) -> str:
        """Return the caption suffix of a figure that shows only the `highlighted` arms."""
        arm_count = sum(not row.arm.is_baseline for row in self.leaderboard.rows)
        return style.describe_omitted_arms(len(self.highlighted), arm_count)

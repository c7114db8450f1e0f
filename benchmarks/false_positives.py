"""The false-positive rate and the power of the significance test of each design.

    python -m benchmarks.false_positives [RUNS [PATTERN]]

Each run draws new data, fits two linear models on it, and passes the trials to the code that
`gaexp show` uses. The target depends on three inputs. Both models read the first and one of the
other two, so neither is better, yet they differ on any one sample. Seeds add noise to the weights.
Power is estimated from a quarter of RUNS. PATTERN is a regular expression that selects designs.
"""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.random import Generator

import gaexp
from gaexp import Floats, Integers, Registry
from gaexp.protocols.data import TaskMetadata
from gaexp.results.comparison import TaskResults, rank_across_tasks
from gaexp.results.leaderboard import build_leaderboard
from gaexp.results.significance import ALPHA
from gaexp.store.database import Store
from gaexp.store.records import Plan, PlannedArm, PlannedTask, TrialResult
from gaexp.tasks.base import TestPredictions

ROW_COUNT, TEST_FRACTION, FOLD_COUNT = 300, 0.3, 5
TARGET_MEAN = 10  # kge is undefined for a mean of 0
AUTOCORRELATION = 0.7
SHARED_VARIANCE = 0.5
"""The fraction of a row's variance that is common to its group, and to its time."""
FLOOD_FACTOR, FLOOD_LENGTH = 20, 5
ALTERNATIVE_WEIGHT = 0.3
"""With a true difference, the weight of the worse model's own input, instead of 1."""
ALTERNATIVE_SHIFT = 2.0
"""With a true difference on a problem, the increase in the other arms' log cost."""

type Splitter = Callable[[int, Generator], list[tuple[Integers, Integers]]]
"""Maps a count of rows, groups or times to the training and test indices of each fold."""
type Design = Callable[[Generator, bool], bool]
"""Simulates one experiment, with or without a true difference, and returns whether it finds one."""


class MemoryStore(Store):
    def __init__(self) -> None:
        self.test_sets: dict[str, TestPredictions] = {}

    def load_artifact(self, key: str, *_: Any) -> TestPredictions:
        return self.test_sets[key]


def split_random(count: int, rng: Generator) -> list[tuple[Integers, Integers]]:
    indices, test_count = rng.permutation(count), round(TEST_FRACTION * count)
    return [(indices[test_count:], indices[:test_count])]


def split_kfold(count: int, rng: Generator) -> list[tuple[Integers, Integers]]:
    folds = rng.permutation(count) % FOLD_COUNT
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(FOLD_COUNT)]


def split_in_order(count: int, _: Generator) -> list[tuple[Integers, Integers]]:
    train_count = count - round(TEST_FRACTION * count)
    return [(np.arange(train_count), np.arange(train_count, count))]


def split_rolling(count: int, _: Generator) -> list[tuple[Integers, Integers]]:
    return [(np.arange(test[0]), test) for test in np.split(np.arange(count), FOLD_COUNT)[1:]]


@dataclass(frozen=True)
class DatasetDesign:
    split: Splitter
    metric: str = "rmse"
    repeats: int = 10
    seed_noise: float = 0.1
    is_timed: bool = False
    group_count: int = 0
    """With `is_timed`, each group is a series of `ROW_COUNT` rows. Otherwise they share those."""
    splits_groups: bool = True
    has_flood: bool = False
    """Whether a few consecutive rows near the end are `FLOOD_FACTOR` times as large."""
    has_heavy_tails: bool = False
    """Whether each row is scaled by a log-normal factor."""

    def __call__(self, rng: Generator, has_difference: bool) -> bool:
        x, extras = self._draw_rows(rng)
        y = x @ [1, 1, ALTERNATIVE_WEIGHT if has_difference else 1, 0.5]
        scales = self._draw_scales(extras["time"], rng)
        holds_out_groups = bool(self.group_count) and self.splits_groups
        split_keys = extras["group" if holds_out_groups else "time"]
        metric = gaexp.Metric.of(_load_registry().get_component("metric", self.metric).target)
        is_resampled = self.split in (split_random, split_kfold)
        store, trial_results = MemoryStore(), {}
        for repeat in range(self.repeats):
            if is_resampled or not repeat:
                folds = [
                    [np.flatnonzero(np.isin(split_keys, keys, kind="table")) for keys in fold]
                    for fold in self.split(int(split_keys.max()) + 1, rng)
                ]
                models = [_fit_models(x[:, inputs], y, folds) for inputs in ([0, 1], [0, 2])]
                rows = np.concatenate([test for _, test in folds])
                fold_indices = np.repeat(np.arange(len(folds)), [len(test) for _, test in folds])
                observed = TARGET_MEAN + scales[rows] * y[rows]
                test_extras = {name: values[rows] for name, values in extras.items()}
            for arm, fold_models in enumerate(models):
                predicted = np.concatenate(
                    [inputs @ rng.normal(w, self.seed_noise) for inputs, w in fold_models]
                )
                predicted = TARGET_MEAN + scales[rows] * predicted
                store.test_sets[f"{arm}:{repeat}"] = TestPredictions(
                    rows, fold_indices, observed[:, None], predicted[:, None], test_extras
                )
                scores = {f"test.{self.metric}": metric(observed=observed, predicted=predicted)}
                trial_results[f"{arm}:{repeat}"] = TrialResult("done", metrics=scores)
        metadata: TaskMetadata = {
            "rows": {"train": len(folds[0][0]), "validation": 0, "test": len(folds[0][1])},
            "folds": len(folds),
            "is_timed": self.is_timed,
            "leaks": False,
            "holds_out_groups": holds_out_groups,
        }
        if self.group_count:
            metadata["group"] = "group"
        task = replace(
            _create_task(arm_count=2),
            type="regression",
            design="resampled" if is_resampled else "fixed",
            metric=self.metric,
            higher_is_better={self.metric: bool(metric.tags["higher_is_better"])},
            metadata=metadata,
        )
        results = _build_results(task, trial_results, self.repeats, store)
        return _has_significant_result(results, has_difference)

    def _draw_rows(self, rng: Generator) -> tuple[Floats, dict[str, Integers]]:
        """Return three inputs and the noise of each row, and the rows' times and groups."""
        series_count = max(self.group_count, 1) if self.is_timed else 1
        x: Floats = rng.standard_normal((series_count, ROW_COUNT, 4))
        if series_count > 1:
            x = _mix_normals(x, rng.standard_normal((ROW_COUNT, 4)))
        if self.is_timed:
            x = _create_autoregression_matrix() @ x
        x, times = x.reshape(-1, 4), np.tile(np.arange(ROW_COUNT), series_count)
        extras: dict[str, Integers] = {"time": times}
        if self.group_count:
            groups = extras["group"] = np.arange(len(x)) * self.group_count // len(x)
            x = _mix_normals(x, rng.standard_normal((self.group_count, 4))[groups])
        return x, extras

    def _draw_scales(self, times: Integers, rng: Generator) -> Floats:
        """Return each row's scale. Models fit the unscaled rows, as weighted least squares does."""
        scales = rng.lognormal(size=len(times)) if self.has_heavy_tails else np.ones(len(times))
        if self.has_flood:
            start = ROW_COUNT - rng.integers(FLOOD_LENGTH, round(TEST_FRACTION * ROW_COUNT))
            is_flood = (start <= times) & (times < start + FLOOD_LENGTH)
            scales[is_flood] *= FLOOD_FACTOR
        return scales


def _mix_normals(own: Floats, shared: Floats) -> Floats:
    return np.asarray((1 - SHARED_VARIANCE) ** 0.5 * own + SHARED_VARIANCE**0.5 * shared)


@cache
def _create_autoregression_matrix() -> Floats:
    """Return the matrix that turns white noise into a stationary AR(1) series of variance 1."""
    times = np.arange(ROW_COUNT)
    return np.linalg.cholesky(AUTOCORRELATION ** np.abs(times[:, None] - times))


def _fit_models(
    x: Floats, y: Floats, folds: Sequence[Sequence[Integers]]
) -> list[tuple[Floats, Floats]]:
    """Return each fold's test inputs and least-squares weights."""
    return [
        (x[test], np.linalg.solve(x[train].T @ x[train], x[train].T @ y[train]))
        for train, test in folds
    ]


@dataclass(frozen=True)
class ProblemDesign:
    arm_count: int = 2
    task_count: int = 1
    repeats: int = 10
    is_discrete: bool = False
    """Whether costs are rounded up to integers, which makes ties frequent."""

    def __call__(self, rng: Generator, has_difference: bool) -> bool:
        tasks = [self._simulate_task(rng, has_difference) for _ in range(self.task_count)]
        if (ranking := rank_across_tasks(tasks)) is None:
            return _has_significant_result(tasks[0], has_difference)
        is_significant = any(arm.p_adjusted and arm.p_adjusted < ALPHA for arm in ranking.arms)
        return is_significant and (not has_difference or ranking.reference == "0")

    def _simulate_task(self, rng: Generator, has_difference: bool) -> TaskResults:
        """Costs are log-normal. With several tasks, each adds a random effect to each arm."""
        effects = rng.standard_normal((self.arm_count, 1)) * (self.task_count > 1)
        log_costs = rng.standard_normal((self.arm_count, self.repeats)) + effects
        log_costs[1:] += ALTERNATIVE_SHIFT * has_difference
        costs = np.ceil(np.exp(log_costs)) if self.is_discrete else np.exp(log_costs)
        trial_results = {
            f"{arm}:{repeat}": TrialResult("done", metrics={"best": float(cost)})
            for (arm, repeat), cost in np.ndenumerate(costs)
        }
        task = _create_task(self.arm_count)
        return _build_results(task, trial_results, self.repeats, MemoryStore())


@cache
def _load_registry() -> Registry:
    return gaexp.load_registry()


@cache
def _create_task(arm_count: int) -> PlannedTask:
    arms = [
        PlannedArm(name, name, {}, "", None, False, name) for name in map(str, range(arm_count))
    ]
    return PlannedTask("", "", {}, "problem", "independent", "best", {}, [], {}, arms)


def _build_results(
    task: PlannedTask, trial_results: dict[str, TrialResult], repeats: int, store: Store
) -> TaskResults:
    plan = Plan("", "", "", [], 0, repeats, [task], "", {})
    return TaskResults(build_leaderboard(plan, task, trial_results), store, _load_registry())


def _has_significant_result(results: TaskResults, has_difference: bool) -> bool:
    """A true difference counts only if the better arm wins."""
    winners = {comparison.better for comparison in results.comparisons} - {None}
    return "0" in winners if has_difference else bool(winners)


FIXED = DatasetDesign(split_in_order, repeats=5)
TIMED = replace(FIXED, is_timed=True)
RANDOM, KFOLD = DatasetDesign(split_random), DatasetDesign(split_kfold, repeats=2)
DESIGNS: dict[str, Design] = {
    "problem": ProblemDesign(),
    "problem, integer costs": ProblemDesign(is_discrete=True),
    "problem, 6 arms, 30 repeats": ProblemDesign(arm_count=6, repeats=30),
    "20 tasks": ProblemDesign(task_count=20, repeats=1),
    "20 tasks, 6 arms": ProblemDesign(arm_count=6, task_count=20, repeats=1),
    "random": RANDOM,
    "random, heavy tails": replace(RANDOM, has_heavy_tails=True),
    "random, 20 groups": replace(RANDOM, group_count=20),
    "kfold": KFOLD,
    "kfold, heavy tails": replace(KFOLD, has_heavy_tails=True),
    "kfold, 20 groups": replace(KFOLD, group_count=20),
    "group_kfold, 5 groups, 10 repeats": replace(KFOLD, group_count=5, repeats=10),
    "group_kfold, 10 series": replace(KFOLD, group_count=10, repeats=3, is_timed=True),
    "fixed": FIXED,
    "fixed, 3 repeats, seeds matter most": replace(FIXED, repeats=3, seed_noise=0.7),
    "fixed, heavy tails": replace(FIXED, has_heavy_tails=True),
    "fixed, 60 groups": replace(FIXED, group_count=60),
    "fixed, 20 groups": replace(FIXED, group_count=20),
    "time": TIMED,
    "time, deterministic arms": replace(TIMED, repeats=3, seed_noise=0),
    "time, kge": replace(TIMED, metric="kge", repeats=3),
    "time, a flood": replace(TIMED, has_flood=True),
    "time, heavy tails": replace(TIMED, has_heavy_tails=True),
    "time, rolling": replace(TIMED, split=split_rolling),
    "time, 4 series": replace(TIMED, group_count=4, splits_groups=False),
    "time, 20 series": replace(TIMED, group_count=20, splits_groups=False),
    "time, 20 series, a flood": replace(TIMED, group_count=20, splits_groups=False, has_flood=True),
}


def estimate_rejection_rate(design: Design, run_count: int, has_difference: bool) -> float:
    rng = np.random.default_rng(0)
    return sum(design(rng, has_difference) for _ in range(run_count)) / run_count


def main(run_count: str = "2000", pattern: str = "") -> None:
    print("| Design | False-positive rate | Power |\n|---|--:|--:|")
    for name, design in DESIGNS.items():
        if re.search(pattern, name):
            false_positive_rate = estimate_rejection_rate(design, int(run_count), False)
            power = estimate_rejection_rate(design, int(run_count) // 4, True)
            print(f"| {name} | {false_positive_rate:.1%} | {power:.0%} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

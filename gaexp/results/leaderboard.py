"""Summary statistics of each arm. They load no artifacts, so a live view can recompute them."""

import math
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaexp.expressions.operators import compute_rounding_tolerance
from gaexp.results.formatting import format_aligned
from gaexp.store.records import PENDING, Plan, PlannedArm, PlannedTask, PlannedTrial, TrialResult
from gaexp.typing import Floats


@dataclass(frozen=True, eq=False)
class ArmSummary:
    """The statistics of one arm on one task, over its repeats. Undefined statistics are NaN."""

    task: PlannedTask
    arm: PlannedArm
    trial_results: list[TrialResult]
    """Indexed by repeat."""
    validation_metric: str | None
    """The qualified name of the validation metric, if any arm has a value for it."""

    @cached_property
    def done_repeats(self) -> list[int]:
        return [index for index, result in enumerate(self.trial_results) if result.state == "done"]

    @cached_property
    def done_results(self) -> list[TrialResult]:
        return [self.trial_results[repeat] for repeat in self.done_repeats]

    @property
    def done_count(self) -> int:
        return len(self.done_repeats)

    @cached_property
    def failed_count(self) -> int:
        """The number of trials that failed or diverged."""
        return sum(result.has_error for result in self.trial_results)

    @property
    def unfinished_count(self) -> int:
        return len(self.trial_results) - self.done_count - self.failed_count

    @cached_property
    def feasible_results(self) -> list[TrialResult]:
        return [result for result in self.done_results if not is_infeasible(result)]

    @property
    def infeasible_count(self) -> int:
        return self.done_count - len(self.feasible_results)

    @property
    def is_eligible(self) -> bool:
        """Whether the arm can be the leader."""
        return bool(self.scores) and not self.failed_count

    def get_metric_values(self, metric: str | None) -> list[float]:
        """Return `metric` for each done and feasible trial in which it is defined."""
        if metric is None:
            return []
        values = (result.metrics.get(metric, math.nan) for result in self.feasible_results)
        return [value for value in values if not math.isnan(value)]

    @cached_property
    def scores(self) -> list[float]:
        return self.get_metric_values(get_comparison_metric(self.task))

    @cached_property
    def costs(self) -> dict[int, float]:
        """The score of each repeat, signed so that lower is better; inf if failed or infeasible."""
        metric, sign = get_comparison_metric(self.task) or "", get_cost_sign(self.task)
        costs = {
            repeat: math.inf
            if result.has_error or is_infeasible(result)
            else sign * result.metrics.get(metric, math.nan)
            for repeat, result in enumerate(self.trial_results)
        }
        return {repeat: cost for repeat, cost in costs.items() if not math.isnan(cost)}

    @cached_property
    def median(self) -> float:
        return compute_median(self.scores)

    @property
    def mean(self) -> float:
        return compute_mean(self.scores)

    @cached_property
    def iqr(self) -> float:
        if len(self.scores) < 2:
            return math.nan
        low, _, high = statistics.quantiles(self.scores, method="inclusive")
        return high - low

    @cached_property
    def mean_validation_score(self) -> float:
        return compute_mean(self.get_metric_values(self.validation_metric))

    @cached_property
    def median_evaluations(self) -> float:
        return compute_median(result.evaluations for result in self.done_results)

    @cached_property
    def median_seconds(self) -> float:
        return compute_median(result.seconds for result in self.done_results)

    @cached_property
    def target_value(self) -> float | None:
        """The problem's `target_value`, or else the arm's `stop_at`, if its trials record one."""
        values = (r.facts["target_value"] for r in self.trial_results if "target_value" in r.facts)
        return next(values, None)

    @cached_property
    def success_count(self) -> int | None:
        """The number of trials that reached their target value, or None if they have none."""
        reached = [r.facts["reached"] for r in self.done_results if "reached" in r.facts]
        return sum(map(bool, reached)) if reached else None

    @property
    def expected_evaluations(self) -> float:
        """The expected running time (ERT): evaluations until success or the end, per success."""
        if self.success_count is None:
            return math.nan
        finished = (r for r in self.trial_results if r.state == "done" or r.has_error)
        total: int = sum(r.facts.get("evaluations_to_target", r.evaluations) for r in finished)
        return total / self.success_count if self.success_count else math.inf

    @cached_property
    def best_repeat(self) -> int:
        """The best of `done_repeats` by the selection metric, which is never a test score."""
        metric, sign = get_selection_metric(self.task) or "", get_cost_sign(self.task)

        def get_sort_key(repeat: int) -> tuple[float, bool, float]:
            result = self.trial_results[repeat]
            cost = sign * result.metrics.get(metric, math.nan)
            return get_violation(result), math.isnan(cost), cost

        return min(self.done_repeats, key=get_sort_key)

    @property
    def best_result(self) -> TrialResult:
        return self.trial_results[self.best_repeat]

    def get_trial(self, repeat: int) -> PlannedTrial:
        return PlannedTrial(self.task, self.arm, repeat)


@dataclass(frozen=True)
class Leaderboard:
    task: PlannedTask
    rows: list[ArmSummary]
    """Best first if `is_ranked`, and otherwise in the spec's order. Ineligible arms are last."""

    @property
    def repeat_count(self) -> int:
        return len(self.rows[0].trial_results)

    @property
    def has_finished_trials(self) -> bool:
        return any(row.done_count or row.failed_count for row in self.rows)

    @property
    def has_infeasible_trials(self) -> bool:
        return any(row.infeasible_count for row in self.rows)

    @property
    def comparison_metric(self) -> str:
        """The qualified name of the metric that arms are compared on, such as "test.nse"."""
        return get_comparison_metric(self.task) or "score"

    @property
    def validation_metric(self) -> str | None:
        """The qualified name of the validation metric, if any arm has a value for it."""
        return self.rows[0].validation_metric

    @property
    def is_ranked(self) -> bool:
        """False if only test scores could rank the arms: the best of those is biased upward."""
        has_test_rows = get_partition_metric(self.task, "test") is not None
        return bool(self.validation_metric) or not has_test_rows or len(self.rows) == 1

    @property
    def higher_is_better(self) -> bool:
        return get_cost_sign(self.task) < 0

    @property
    def direction_label(self) -> str:
        return f"{'higher' if self.higher_is_better else 'lower'} is better"

    @cached_property
    def first_eligible(self) -> ArmSummary | None:
        return next((row for row in self.rows if row.is_eligible), None)

    @property
    def leader(self) -> ArmSummary | None:
        return self.first_eligible if self.is_ranked else None

    @cached_property
    def precision(self) -> float:
        """Scores that differ by less than this are ties, whatever their magnitude.

        An exact fit's error is rounding noise at the scale of the target, which baselines show.
        """
        if self.task.type == "problem":
            return self.task.metadata.get("precision") or 0.0
        metric = get_partition_metric(self.task, "train")
        scores = [*row.get_metric_values(metric) for row in self.rows if row.arm.is_baseline]
        return float(compute_rounding_tolerance(max(map(abs, scores), default=0)))

    def subtract_scores(self, a: Floats | float, b: Floats | float) -> Floats:
        """Return `a` - `b`, or 0 for a tie: two infinities, rounding error or under `precision`."""
        with np.errstate(invalid="ignore"):
            differences = np.subtract(a, b)
        is_tie = np.equal(a, b) | (np.abs(differences) < self.precision)
        is_tie |= np.abs(differences) <= estimate_rounding_error(a, b)
        return np.where(is_tie, 0.0, differences)

    def format_score(self, score: float) -> str:
        """Format `score` with the decimal places of the first median, to align a column."""
        first = self.first_eligible
        return format_aligned(score, first.median if first else math.nan)

    def group_by_target(self) -> dict[float | None, list[ArmSummary]]:
        """Group the arms that have a success rate by target value, None if it is not recorded."""
        groups: dict[float | None, list[ArmSummary]] = {}
        for row in self.rows:
            if row.success_count is not None:
                groups.setdefault(row.target_value, []).append(row)
        return groups

    def format_target(self, value: float | None) -> str:
        name = "stop_at" if self.task.metadata.get("target_value") is None else "target_value"
        return name if value is None else f"{name} = {value:.12g}"

    def find_row(self, arm_name: str) -> ArmSummary | None:
        return next((row for row in self.rows if row.arm.name == arm_name), None)


def build_leaderboard(
    plan: Plan, task: PlannedTask, trial_results: Mapping[str, TrialResult]
) -> Leaderboard:
    """Summarize and sort the arms of `task`. A trial absent from `trial_results` is pending."""
    results_by_arm = {}
    for arm in task.arms:
        keys = (PlannedTrial(task, arm, repeat).key for repeat in range(plan.repeats))
        results_by_arm[arm] = [trial_results.get(key, PENDING) for key in keys]
    metric = _find_validation_metric(task, [*results for results in results_by_arm.values()])
    rows = [ArmSummary(task, arm, results, metric) for arm, results in results_by_arm.items()]
    if not Leaderboard(task, rows).is_ranked:
        return Leaderboard(task, sorted(rows, key=lambda row: not row.is_eligible))
    return Leaderboard(task, sorted(rows, key=_get_sort_key))


def _find_validation_metric(task: PlannedTask, results: list[TrialResult]) -> str | None:
    """Prefer the task's metric, which can be undefined, as r2 is for constant targets."""
    if not get_partition_metric(task, "validation"):
        return None
    names = (f"validation.{metric}" for metric in (task.metric, *task.higher_is_better))
    defined = (n for n in names if any(not math.isnan(r.metrics.get(n, math.nan)) for r in results))
    return next(defined, None)


def _get_sort_key(row: ArmSummary) -> tuple[float, ...]:
    """With a validation metric, test scores are not used, not even to break ties."""
    if row.validation_metric:
        sign = get_cost_sign(row.task, row.validation_metric.removeprefix("validation."))
        score_key = [sign * row.mean_validation_score]
    else:
        costs = list(row.costs.values())
        score_key = [compute_median(costs), row.infeasible_count, compute_mean(costs)]
    key = [not row.is_eligible, *score_key, row.median_evaluations]
    return tuple(math.inf if math.isnan(value) else value for value in key)


def matches_arm_name(arm: PlannedArm, name: str) -> bool:
    """Compare ignoring spaces, so that users can write sweep values as in a spec."""
    return arm.name.replace(" ", "") == name.replace(" ", "")


def get_partition_metric(task: PlannedTask, partition: str) -> str | None:
    """Return a qualified name such as "test.nse", or None if `task` has no such `partition`."""
    has_partition = task.type != "problem" and task.metadata["rows"][partition]
    return f"{partition}.{task.metric}" if task.metric and has_partition else None


def get_comparison_metric(task: PlannedTask) -> str | None:
    return get_partition_metric(task, "test") or get_selection_metric(task)


def get_selection_metric(task: PlannedTask) -> str | None:
    """Return the metric that selects an arm's best repeat."""
    if task.type == "problem":
        return task.metric
    return get_partition_metric(task, "validation") or get_partition_metric(task, "train")


def get_cost_sign(task: PlannedTask, metric: str | None = None) -> int:
    """Return the factor that converts a score to a cost, for which lower is better."""
    return -1 if task.higher_is_better.get(metric or task.metric or "") else 1


def get_violation(result: TrialResult) -> float:
    return result.metrics.get("violation", 0.0)


def is_infeasible(result: TrialResult) -> bool:
    return get_violation(result) > 0


def estimate_rounding_error(a: Floats | float, b: Floats | float) -> Floats:
    """Return the rounding error of the difference of the scores `a` and `b`."""
    return np.asarray(compute_rounding_tolerance(np.minimum(np.abs(a), np.abs(b))))


def compute_median(values: Iterable[float]) -> float:
    return float(statistics.median(list(values) or [math.nan]))


def compute_mean(values: list[float]) -> float:
    return sum(values) / len(values) if values else math.nan

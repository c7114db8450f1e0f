"""Comparison of arms: within a task by the test that fits its design, and across tasks by rank."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from statistics import NormalDist
from typing import Literal

import numpy as np

from gaexp.components.registry import Registry
from gaexp.protocols.data import Metric
from gaexp.results import significance
from gaexp.results.leaderboard import (
    ArmSummary,
    Leaderboard,
    compute_median,
    estimate_rounding_error,
    get_cost_sign,
    get_partition_metric,
)
from gaexp.results.permutation import PairedUnits, run_permutation_test
from gaexp.results.sampling_units import UnitScorer, UnitScores, UnitType
from gaexp.results.significance import ALPHA, Estimate
from gaexp.store.database import Store
from gaexp.store.records import PlannedTask
from gaexp.tasks.scoring import select_metrics
from gaexp.typing import Floats

type SignificanceTest = Literal[
    "wilcoxon", "corrected_t", "row_permutation", "group_permutation", "block_permutation"
]
type ArmPair = tuple[ArmSummary, ArmSummary]

TEST_NAMES: dict[SignificanceTest, str] = {
    "wilcoxon": "Wilcoxon signed-rank test",
    "corrected_t": "corrected resampled t test",
    "row_permutation": "permutation test over test rows and seeds",
    "group_permutation": "permutation test over groups and seeds",
    "block_permutation": "permutation test over time blocks and seeds",
}
MIN_REPEATS = dict.fromkeys(TEST_NAMES, 3) | {"wilcoxon": 6, "corrected_t": 2}
MIN_FRIEDMAN_TASKS = 6


@dataclass(frozen=True)
class Comparison:
    task: str
    metric: str
    a: str
    b: str
    difference: float
    """The score of arm `a` minus that of arm `b`."""
    interval: tuple[float, float] | None = None
    p: float | None = None
    p_adjusted: float | None = None
    test: SignificanceTest | None = None
    better: str | None = None
    """The significantly better arm, if there is one."""
    reason: str | None = None
    """Why `test` is None."""

    def orient_from(self, arm_name: str) -> Comparison:
        """Return the same comparison with `arm_name` as `a`."""
        if arm_name == self.a:
            return self
        interval = self.interval and (-self.interval[1], -self.interval[0])
        return replace(self, a=self.b, b=self.a, difference=-self.difference, interval=interval)


def _select_test(task: PlannedTask) -> SignificanceTest | None:
    if task.type != "problem" and not get_partition_metric(task, "test"):
        return None
    metadata = task.metadata
    match task.design:
        case "independent":
            return "wilcoxon"
        case "resampled":
            # Folds of whole series share one period, so their scores are not independent.
            is_by_series = metadata["is_timed"] and "group" in metadata and not metadata["leaks"]
            return "block_permutation" if is_by_series and metadata["folds"] > 1 else "corrected_t"
        case "fixed" if metadata["is_timed"]:
            return "block_permutation"
        case "fixed":
            return "group_permutation" if "group" in metadata else "row_permutation"
    return None


@dataclass
class TaskResults:
    """A task's leaderboard with its comparisons, which are computed lazily."""

    leaderboard: Leaderboard
    store: Store
    registry: Registry
    reference_name: str | None = None

    def __post_init__(self) -> None:
        self.task, self.test = self.leaderboard.task, _select_test(self.leaderboard.task)
        self.explicit_reference = self.leaderboard.find_row(self.reference_name or "")
        self.reference = self.explicit_reference or self.leaderboard.first_eligible
        """The arm that the tables and the conclusion compare the others with."""
        self._unit_score_cache: dict[str, UnitScores] = {}

    @property
    def compares_all_pairs(self) -> bool:
        """Only a reference that was selected without the tested scores justifies fewer pairs."""
        is_selected_on_validation = self.leaderboard.leader and self.leaderboard.validation_metric
        return not (self.explicit_reference or is_selected_on_validation)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        rows, reference = self.leaderboard.rows, self.reference
        if self.compares_all_pairs or reference is None:
            return self._compare_pairs(list(combinations(rows, 2)))
        pairs = [(row, reference) for row in rows if row is not reference]
        return self._compare_pairs(pairs if self.explicit_reference else [(b, a) for a, b in pairs])

    @property
    def applied_test(self) -> SignificanceTest | None:
        """Equals `test`, or None if no pair had enough data for it."""
        return next((c.test for c in self.comparisons if c.test), None)

    def compare_against(self, reference: ArmSummary) -> dict[str, Comparison]:
        """Map the name of each other arm to its comparison, as `a`, with `reference`."""
        name, rows = reference.arm.name, self.leaderboard.rows
        if self.compares_all_pairs or reference is self.reference:
            family = [c for c in self.comparisons if name in (c.a, c.b)]
        else:
            family = self._compare_pairs([(row, reference) for row in rows if row is not reference])
        oriented = [c.orient_from(c.b if c.a == name else c.a) for c in family]
        return {comparison.a: comparison for comparison in oriented}

    def _compare_pairs(self, pairs: Sequence[ArmPair]) -> list[Comparison]:
        """Compare `pairs` as one family, whose p values are adjusted together."""
        with np.errstate(all="ignore"):  # squared errors of a poor model can overflow
            estimates = self._run_tests(pairs)
        p_values = [estimate.p for estimate in estimates if isinstance(estimate, Estimate)]
        adjusted = iter(significance.adjust_holm(p_values))
        comparisons, metric, sign = [], self.leaderboard.comparison_metric, get_cost_sign(self.task)
        for (a, b), estimate in zip(pairs, estimates, strict=True):
            names = (self.task.name, metric, a.arm.name, b.arm.name)
            if isinstance(estimate, str):
                difference = float(self.leaderboard.subtract_scores(a.mean, b.mean))
                comparisons.append(Comparison(*names, difference, reason=estimate))
                continue
            p_adjusted = next(adjusted)
            winner = a if estimate.statistic_sign * sign < 0 else b
            better = winner.arm.name if p_adjusted < ALPHA else None
            statistics = (estimate.difference, estimate.interval, estimate.p, p_adjusted)
            comparisons.append(Comparison(*names, *statistics, self.test, better))
        return comparisons

    def _run_tests(self, pairs: Sequence[ArmPair]) -> list[Estimate | str]:
        """Return for each pair its estimate, or the reason why it cannot be tested."""
        if self.test is None:
            if self.task.design == "single_rows":
                return ["no test allows for the overlap of leave-one-out's folds"] * len(pairs)
            return ["there are no test rows"] * len(pairs)
        if self.test != "wilcoxon":
            return [self._test_mean_difference(self.test, a, b) for a, b in pairs]
        scores = [self._get_paired_scores(a, b) for a, b in pairs]
        testable = [pair for pair in scores if len(pair[0]) >= MIN_REPEATS[self.test]]
        estimates = iter(
            significance.run_wilcoxon_tests(
                [self.leaderboard.subtract_scores(*pair) for pair in testable],
                [estimate_rounding_error(*pair) for pair in testable],
            )
        )
        return [_check_sample_size(self.test, len(a)) or next(estimates) for a, _ in scores]

    def _get_paired_scores(self, a: ArmSummary, b: ArmSummary) -> Floats:
        """Return shape (2, repeats that both arms finished). A failure is infinitely bad."""
        repeats = [repeat for repeat in a.costs if repeat in b.costs]
        costs = [[row.costs[repeat] for repeat in repeats] for row in (a, b)]
        return np.multiply(get_cost_sign(self.task), costs, dtype=float)

    def _test_mean_difference(
        self, test: SignificanceTest, a: ArmSummary, b: ArmSummary
    ) -> Estimate | str:
        repeats = [r for r, cost in a.costs.items() if math.isfinite(cost + b.costs.get(r, np.inf))]
        fold_count = self.task.metadata["folds"] if test == "corrected_t" else 1
        if reason := _check_sample_size(test, len(repeats) * fold_count):
            return reason
        scores = np.array([[row.costs[r] for r in repeats] for row in (a, b)])
        scores *= get_cost_sign(self.task)
        by_repeat = self.leaderboard.subtract_scores(*scores)
        if not by_repeat.any() and np.any(scores[0] != scores[1]):
            return Estimate(0.0, None, 1.0, 0.0)  # the units would differ by rounding error only
        is_holdout = test == "corrected_t" and fold_count == 1
        has_units = self.task.metadata.get("holds_out_groups") or not is_holdout
        if not self.registry.has_component(Metric.kind, self.task.metric or ""):
            if has_units:
                return f"the plugin that defines the metric {self.task.metric} is not loaded"
            return self._run_corrected_t_test(by_repeat)
        if not has_units and self._scorer.fold_metric == self._scorer.metric:
            return self._run_corrected_t_test(by_repeat)
        units_a, units_b = self._get_unit_scores(a), self._get_unit_scores(b)
        samples = self._pair_units(units_a, units_b, repeats)
        if test == "corrected_t":
            differences = (samples["fold"].a - samples["fold"].b).ravel()
            estimate = self._run_corrected_t_test(differences, units_a.group_count)
            if is_holdout and isinstance(estimate, Estimate):
                return replace(estimate, difference=float(by_repeat.mean()))
            return estimate
        for sample in samples.values():
            by_unit = (sample.a - sample.b).mean(axis=0)
            if not np.isfinite(by_unit.var()) or _depends_on_one_unit(by_unit, sample.is_loss):
                noun = "groups" if test == "group_permutation" else "test rows"
                return f"the difference in {self.task.metric} depends on too few {noun}"
        return replace(run_permutation_test(samples), difference=float(by_repeat.mean()))

    def _run_corrected_t_test(
        self, differences: Floats, group_count: float = math.inf
    ) -> Estimate | str:
        if not np.isfinite(differences.var()):
            return f"{self.task.metric} is not defined on every fold"
        if group_count < 2:
            return "the test rows belong to one group"
        sizes = self.task.metadata["rows"]
        ratio = sizes["test"] / sizes["train"]
        return significance.run_corrected_t_test(differences, ratio, group_count)

    def _pair_units(
        self, a: UnitScores, b: UnitScores, repeats: list[int]
    ) -> dict[UnitType, PairedUnits]:
        """Convert each target's values linearly to the metric's units, and average over targets.

        The tests are scale-invariant, so metrics that share a `row_loss` get the same p value.
        """
        metric, fold_metric = self._scorer.metric, self._scorer.fold_metric
        is_loss = fold_metric is None and metric.tags["row_loss"] is not None
        samples = {}
        for unit_type in a.by_unit:
            values_a, values_b = a.by_unit[unit_type][repeats], b.by_unit[unit_type][repeats]
            slopes = np.ones(values_a.shape[2])
            if is_loss or fold_metric not in (None, metric):
                score_changes = np.abs(a.totals - b.totals)[repeats].sum(axis=0)
                loss_changes = np.abs((values_a - values_b).mean(axis=1)).sum(axis=0)
                np.divide(score_changes, loss_changes, out=slopes, where=score_changes > 0)
                slopes *= get_cost_sign(self.task)
            weights, sizes = slopes / len(slopes), a.unit_sizes[unit_type]
            if not is_loss:
                sizes = np.ones(len(sizes))
            samples[unit_type] = PairedUnits(values_a @ weights, values_b @ weights, sizes, is_loss)
        return samples

    @cached_property
    def _scorer(self) -> UnitScorer:
        metric = Metric.of(self.registry.get_component(Metric.kind, self.task.metric or "").target)
        fold_metric = self._find_equivalent_metric(metric) if self.test == "corrected_t" else None
        return UnitScorer(metric, self.task.type, fold_metric, self.task.metadata["is_timed"])

    def _find_equivalent_metric(self, metric: Metric) -> Metric:
        """Return the task's default metric if it has the `row_loss` of `metric`, else `metric`."""
        for other in select_metrics(self.registry, self.task.type):
            is_default = self.task.type in other.tags["default_for"]
            has_same_loss = other.tags["row_loss"] is metric.tags["row_loss"] is not None
            if is_default and has_same_loss and not other.tags["higher_is_better"]:
                return other
        return metric

    def _get_unit_scores(self, row: ArmSummary) -> UnitScores:
        if row.arm.name not in self._unit_score_cache:
            test_sets = (
                (repeat, self.store.load_artifact(row.get_trial(repeat).key, "test_rows"))
                for repeat, cost in row.costs.items()
                if math.isfinite(cost)
            )
            scores = self._scorer.score_repeats(test_sets, len(row.trial_results))
            self._unit_score_cache[row.arm.name] = scores
        return self._unit_score_cache[row.arm.name]


def _check_sample_size(test: SignificanceTest, sample_size: int) -> str | None:
    """Return why `test` cannot run on `sample_size` differences, or None if it can."""
    if sample_size >= MIN_REPEATS[test]:
        return None
    return f"a test needs {MIN_REPEATS[test]} repeats that both arms have finished"


def _depends_on_one_unit(by_unit: Floats, is_loss: bool) -> bool:
    """Whether there is one unit, or all pseudovalues but one are equal, as for a peak's error."""
    return len(by_unit) < 2 or (not is_loss and np.sum(by_unit != np.median(by_unit)) == 1)


@dataclass(frozen=True)
class RankedArm:
    name: str = field(metadata={"stored_name": "arm"})
    is_baseline: bool
    mean_rank: float
    p_adjusted: float | None
    """For the difference between `mean_rank` and that of the reference arm."""
    wins: int
    ties: int
    losses: int
    """Task counts against the reference arm. A tie is a difference that is not significant."""


@dataclass(frozen=True)
class Ranking:
    task_count: int = field(metadata={"stored_name": "tasks"})
    arms: list[RankedArm]
    """The arms that have results on every task, best first."""
    reference: str
    p: float | None
    """From the Friedman test; None with fewer than `MIN_FRIEDMAN_TASKS` tasks."""
    critical_difference: float | None
    """Mean ranks further apart differ significantly; None unless `p` is significant."""


def rank_across_tasks(
    tasks: Sequence[TaskResults], reference_name: str | None = None
) -> Ranking | None:
    """Compare mean ranks (Demšar, 2006). Return None without 2 tasks and 2 arms common to all."""
    by_task = [{row.arm.name: row for row in task.leaderboard.rows if row.costs} for task in tasks]
    names = [name for name in by_task[0] if all(name in rows for rows in by_task)]
    if len(tasks) < 2 or len(names) < 2:
        return None
    # Failed and infeasible trials have infinite cost, so they rank last.
    medians = [[compute_median(rows[name].costs.values()) for name in names] for rows in by_task]
    ranks = np.array(list(map(_rank_costs, tasks, np.array(medians), strict=True)))
    named_ranks = zip(names, ranks.mean(axis=0).tolist(), strict=True)
    mean_ranks = dict(sorted(named_ranks, key=lambda item: item[1]))
    eligible = (name for name in mean_ranks if not any(rows[name].failed_count for rows in by_task))
    reference = reference_name if reference_name in mean_ranks else next(eligible, None)
    if reference is None:
        return None
    p = significance.run_friedman_test(ranks) if len(tasks) >= MIN_FRIEDMAN_TASKS else None
    adjusted, critical = ({}, None) if p is None else _run_post_hoc_tests(mean_ranks, len(tasks), p)
    families = [t.compare_against(rows[reference]) for t, rows in zip(tasks, by_task, strict=True)]
    arms = []
    for name, mean_rank in mean_ranks.items():
        winners = Counter(family[name].better for family in families if name != reference)
        p_adjusted = adjusted.get(frozenset((name, reference)))
        counts = (winners[name], winners[None], winners[reference])
        is_baseline = by_task[0][name].arm.is_baseline
        arms.append(RankedArm(name, is_baseline, mean_rank, p_adjusted, *counts))
    return Ranking(len(tasks), arms, reference, p, critical)


def _rank_costs(results: TaskResults, costs: Floats) -> Floats:
    """Rank from 1 by pairwise comparison, in which a tie counts as half a loss."""
    differences = results.leaderboard.subtract_scores(costs[:, None], costs)
    return np.asarray((len(costs) + 1 + np.sign(differences).sum(axis=1)) / 2)


def _run_post_hoc_tests(
    mean_ranks: dict[str, float], task_count: int, friedman_p: float
) -> tuple[dict[frozenset[str], float], float | None]:
    """Return each pair's Holm-adjusted p, at least `friedman_p`, and the critical difference."""
    standard_error = math.sqrt(len(mean_ranks) * (len(mean_ranks) + 1) / (6 * task_count))
    pairs, normal = list(combinations(mean_ranks, 2)), NormalDist(0, standard_error)
    distances = [abs(mean_ranks[a] - mean_ranks[b]) for a, b in pairs]
    p_values = significance.adjust_holm([2 * normal.cdf(-distance) for distance in distances])
    by_pair = {frozenset(pair): max(p, friedman_p) for pair, p in zip(pairs, p_values, strict=True)}
    if friedman_p >= ALPHA:
        return by_pair, None
    nonsignificant_count = max(sum(p >= ALPHA for p in p_values), 1)
    return by_pair, normal.inv_cdf(1 - ALPHA / 2 / nonsignificant_count)

"""The text of the verdict: which arm leads, by how much, and whether that is significant."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gaexp.results.comparison import MIN_FRIEDMAN_TASKS, Comparison, Ranking, TaskResults
from gaexp.results.formatting import (
    format_baseline_names,
    format_integer,
    format_number,
    format_p_clause,
    format_percent,
    join_names,
)
from gaexp.results.leaderboard import ArmSummary, Leaderboard, compute_mean
from gaexp.results.significance import ALPHA
from gaexp.utils.formatting import format_count

MAX_BUDGET_RATIO = 2
NORMALIZED_METRICS = frozendict(regression="r2", classes="accuracy")
"""By task type, a metric that is 1 for a perfect fit."""
MAX_NEAR_PERFECT_ERROR = 0.01
"""As a fraction of the error of a constant prediction."""


@dataclass(frozen=True)
class Conclusion:
    """One verdict, as the output and the docs call it."""

    task: str | None
    """None for the conclusion across tasks."""
    headline: str
    findings: list[str]
    caveats: list[str] = field(metadata={"stored_name": "cautions"})

    def __str__(self) -> str:
        return " ".join([self.headline, *self.findings, *self.caveats])


def build_task_conclusion(results: TaskResults) -> Conclusion:
    leaderboard, reference = results.leaderboard, results.reference
    findings = list(_generate_findings(results, reference)) if reference and reference.costs else []
    findings += _describe_dominant_arm(results)
    findings += _describe_fastest_arm(leaderboard)
    caveats = list(_generate_caveats(results))
    return Conclusion(results.task.name, _format_headline(leaderboard), findings, caveats)


def _format_headline(leaderboard: Leaderboard) -> str:
    if not leaderboard.has_finished_trials:
        return "No trial has finished yet."
    if (leader := leaderboard.leader) is None:
        return f"No arm can be named best: {_describe_missing_leader(leaderboard)}."
    name = leader.arm.name + (", a baseline," if leader.arm.is_baseline else "")
    statistic = "a median" if leader.done_count > 1 else "a"
    score = f"{statistic} {leaderboard.comparison_metric} of {format_number(leader.median)}"
    if len(leaderboard.rows) == 1:
        return f"{name} has {score}."
    if leaderboard.validation_metric:
        return f"{name} leads on validation, and has {score}."
    if len(tied_names := _find_tied_leaders(leaderboard)) > 1:
        return f"{join_names(tied_names)} tie for the lead, with {score}."
    return f"{name} leads, with {score}."


def _describe_missing_leader(leaderboard: Leaderboard) -> str:
    if all(row.failed_count for row in leaderboard.rows):
        return "each has trials that failed or diverged"
    if leaderboard.has_infeasible_trials:
        return "none ended with a feasible solution"
    if leaderboard.task.metric is None:
        return "this task has no metric to compare on"
    if leaderboard.first_eligible:
        return "there are no validation scores, and selecting by test score would reward luck"
    return f"none that ran without failing has a {leaderboard.comparison_metric}"


def _find_tied_leaders(leaderboard: Leaderboard) -> list[str]:
    if leaderboard.validation_metric or (leader := leaderboard.leader) is None:
        return []
    return [
        row.arm.name
        for row in leaderboard.rows
        if row.is_eligible
        and row.infeasible_count == leader.infeasible_count
        and not leaderboard.subtract_scores(row.median, leader.median)
    ]


def _describe_dominant_arm(results: TaskResults) -> Iterator[str]:
    """Without a leader, name an arm that wins all its pairs, which were adjusted together."""
    rows = results.leaderboard.rows
    if not results.leaderboard.is_ranked and results.compares_all_pairs:
        win_counts = Counter(comparison.better for comparison in results.comparisons)
        for row in rows:
            if row.is_eligible and win_counts[row.arm.name] == len(rows) - 1:
                yield f"{row.arm.name} is significantly better than every other arm."


def _generate_findings(results: TaskResults, reference: ArmSummary) -> Iterator[str]:
    name, comparisons = reference.arm.name, results.compare_against(reference)
    is_rank_test = results.test == "wilcoxon"  # it can also rank an arm that always fails
    rows = [row for row in results.leaderboard.rows if row.scores or (is_rank_test and row.costs)]
    arms = sorted((r.arm for r in rows if r is not reference), key=lambda arm: arm.is_baseline)
    if not arms:
        return
    baselines = {arm.name for arm in arms if arm.is_baseline}
    runner_up, *others = (comparisons[arm.name] for arm in arms)
    if results.explicit_reference or len(_find_tied_leaders(results.leaderboard)) > 1:
        yield f"The others are compared with {name}."
    elif not results.leaderboard.is_ranked:
        yield f"The others are compared with {name}, the first arm."
    is_baseline = runner_up.a in baselines
    yield _describe_difference(runner_up.orient_from(name), results.leaderboard, is_baseline)
    yield from _describe_significance(name, {c.a: c.better for c in others if c.test}, baselines)
    for untested in (c for c in others if c.a in baselines and not c.test):
        if math.isfinite(difference := untested.difference):
            margin = (
                f"{format_number(abs(difference), 3)} {'higher' if difference > 0 else 'lower'}"
            )
            yield f"The baseline {untested.a} scores {margin if difference else 'the same'}."
    if reasons := [c.reason for c in (runner_up, *others) if c.reason]:
        scope = "None" if len(reasons) == len(arms) else "Not all"
        yield f"{scope} of this is tested for significance: {reasons[0]}."


def _describe_difference(
    comparison: Comparison, leaderboard: Leaderboard, is_baseline: bool
) -> str:
    """Describe the reference arm, `comparison.a`, against the next arm."""
    other = format_baseline_names([comparison.b]) if is_baseline else comparison.b
    difference = comparison.difference
    if not math.isfinite(difference):
        sentence = f"Too few trials have a score to estimate its difference from {other}"
    elif difference == 0:
        sentence = f"It ties with {other}"
    else:
        side = "ahead of" if (difference > 0) == leaderboard.higher_is_better else "behind"
        estimator = (
            "Hodges-Lehmann estimate" if comparison.test == "wilcoxon" else "mean difference"
        )
        subject = "It" if leaderboard.repeat_count == 1 else f"By the {estimator} it"
        sentence = f"{subject} is {format_number(abs(difference), 3)} {side} {other}"
    if comparison.p_adjusted is None:
        return f"{sentence}."
    details = format_p_clause(comparison.p_adjusted)
    if comparison.p_adjusted != comparison.p:
        details = f"adjusted {details}"
    if comparison.interval and all(map(math.isfinite, comparison.interval)):
        sign = math.copysign(1, difference)  # the sentence gives abs(difference)
        bounds = sorted(sign * bound for bound in comparison.interval)
        low, high = (format_number(bound, 3) for bound in bounds)
        details = f"95% confidence interval {low} to {high}, {details}"
    if comparison.better is None:
        return f"{sentence}: no significant difference ({details})."
    side = "better" if comparison.better == comparison.a else "worse"
    return f"{sentence}: significantly {side} ({details})."


def _describe_significance(
    name: str, winners: dict[str, str | None], baselines: set[str], subject: str = "It"
) -> Iterator[str]:
    """`winners` maps each other arm to the significantly better of it and `name`, or to None."""
    groups = {
        "is significantly better than": [arm for arm, winner in winners.items() if winner == name],
        "does not differ significantly from": [arm for arm in winners if winners[arm] is None],
        "is significantly worse than": [arm for arm, winner in winners.items() if winner == arm],
    }
    for relation, arms in groups.items():
        trainers = [arm for arm in arms if arm not in baselines]
        phrases = [join_names(trainers)] if trainers else []
        # Baselines get their own phrase, so that they are never truncated to "5 others".
        if baseline_names := [arm for arm in arms if arm in baselines]:
            phrases.append(format_baseline_names(baseline_names))
        if phrases:
            yield f"{subject} {relation} {(', and ' if trainers[1:] else ' and ').join(phrases)}."


def _describe_fastest_arm(leaderboard: Leaderboard) -> Iterator[str]:
    """Expected evaluations are comparable only between arms with the same target value."""
    for target_value, rows in leaderboard.group_by_target().items():
        successful = [row for row in rows if row.success_count and row.is_eligible]
        if not successful:
            continue
        row = min(successful, key=lambda row: row.expected_evaluations)
        successes = f"{row.success_count} of {format_count(row.done_count, 'trial')}"
        cost = f"an expected {format_integer(row.expected_evaluations)} evaluations"
        others = [other.expected_evaluations for other in successful if other is not row]
        is_minimum = target_value is not None and others and min(others) > row.expected_evaluations
        target = leaderboard.format_target(target_value)
        suffix = ", the fewest" if is_minimum else ""
        yield f"{row.arm.name} reaches {target} in {successes}, at {cost}{suffix}."


def _generate_caveats(results: TaskResults) -> Iterator[str]:
    leaderboard, task, rows = results.leaderboard, results.task, results.leaderboard.rows
    if unfinished_count := sum(row.unfinished_count for row in rows):
        planned = format_count(leaderboard.repeat_count * len(rows), "trial")
        yield f"{unfinished_count:,} of {planned} have not finished, so this may change."
    if failed_names := [row.arm.name for row in rows if row.failed_count]:
        failed = format_count(sum(row.failed_count for row in rows), "trial")
        yield f"{failed} failed or diverged, so {join_names(failed_names)} cannot be named best."
    if infeasible_count := sum(row.infeasible_count for row in rows):
        yield f"{format_count(infeasible_count, 'trial')} ended infeasible, and so ranked last."
    if task.metadata.get("leaks"):
        yield "The split shuffles a time series (leak = true), so leakage inflates the test scores."
    if leaderboard.comparison_metric.startswith("train."):
        yield "The scores come from the training rows, and do not measure generalization."
    if task.design == "single_rows" and (majority_fraction := task.metadata.get("chance")):
        accuracy = format_percent(majority_fraction)
        yield f"The majority class has {accuracy} of the rows; leave-one-out can score it lower."
    yield from _describe_near_perfect_fit(leaderboard)
    yield from _describe_unequal_budgets(leaderboard)
    yield from _describe_insufficient_repeats(results)


def _describe_unequal_budgets(leaderboard: Leaderboard) -> Iterator[str]:
    is_problem = leaderboard.task.type == "problem"  # a dataset's baselines are cheap by design
    rows = [row for row in leaderboard.rows if is_problem or not row.arm.is_baseline]
    rows = sorted((r for r in rows if r.median_evaluations > 0), key=lambda r: r.median_evaluations)
    if rows and rows[-1].median_evaluations > MAX_BUDGET_RATIO * rows[0].median_evaluations:
        low, high = (format_integer(row.median_evaluations) for row in (rows[0], rows[-1]))
        has_limit = any(row.arm.budget or row.success_count is not None for row in rows)
        hint = "" if has_limit else " To equalize them, set evaluations = N at the top level."
        yield (
            f"Budgets differ: {rows[-1].arm.name} used {high} evaluations "
            f"and {rows[0].arm.name} {low}.{hint}"
        )


def _describe_insufficient_repeats(results: TaskResults) -> Iterator[str]:
    """The minimum Wilcoxon p is 2 / 2^repeats, which Holm multiplies by the number of tests."""
    test_count = sum(comparison.test == "wilcoxon" for comparison in results.comparisons)
    if not (results.reference and test_count):
        return
    min_repeats = math.floor(math.log2(2 * test_count / ALPHA)) + 1
    if (repeat_count := results.leaderboard.repeat_count) < min_repeats:
        yield (
            f"With {repeat_count} repeats, none of {test_count:,} comparisons can be significant: "
            f"that takes at least {min_repeats}, or fewer comparisons (--against ARM)."
        )


def _describe_near_perfect_fit(leaderboard: Leaderboard) -> Iterator[str]:
    """A simple model that is almost never wrong suggests an input that contains the target."""
    metric = NORMALIZED_METRICS.get(leaderboard.task.type, "")
    name = leaderboard.comparison_metric.removesuffix(leaderboard.task.metric or "") + metric
    baselines = (row for row in leaderboard.rows if row.arm.is_baseline)
    scores = {row.arm.name: compute_mean(row.get_metric_values(name)) for row in baselines}
    threshold = 1 - MAX_NEAR_PERFECT_ERROR * (1 - (leaderboard.task.metadata.get("chance") or 0))
    if names := [arm for arm, score in scores.items() if score >= threshold]:
        best = max(names, key=scores.__getitem__)
        yield (
            f"The baseline {best} fits almost perfectly (mean {name} {scores[best]:.4f}). Check "
            "that no input is computed from the target, or known only after it (data leakage)."
        )


def build_overall_conclusion(ranking: Ranking, tasks: Sequence[TaskResults]) -> Conclusion:
    rows = [*results.leaderboard.rows for results in tasks]
    caveats = []
    if failed_names := sorted({row.arm.name for row in rows if row.failed_count}):
        caveats.append(f"Failed or diverged trials keep {join_names(failed_names)} from leading.")
    if unfinished := sum(row.unfinished_count for row in rows):
        caveats.append(f"With {format_count(unfinished, 'trial')} not finished, this may change.")
    if names := [results.task.name for results in tasks if results.task.metadata.get("leaks")]:
        caveats.append(f"Leakage inflates the test scores on {join_names(names)} (leak = true).")
    if names := [t.task.name for t in tasks if any(_describe_unequal_budgets(t.leaderboard))]:
        caveats.append(f"Budgets differ more than twofold on {join_names(names)}.")
    headline = _format_ranking_headline(ranking, failed_names)
    return Conclusion(None, headline, list(_generate_ranking_findings(ranking)), caveats)


def _format_ranking_headline(ranking: Ranking, failed_names: list[str]) -> str:
    eligible = [arm for arm in ranking.arms if arm.name not in failed_names]
    if not eligible:
        return f"No arm ran on all {ranking.task_count} tasks without a failure."
    best_rank = eligible[0].mean_rank
    leaders = [arm.name for arm in eligible if arm.mean_rank == best_rank]
    scope = "Of the arms that never failed, " if best_rank > ranking.arms[0].mean_rank else ""
    return (
        f"{scope}{join_names(leaders)} {'tie for' if leaders[1:] else 'has'} the best mean rank "
        f"over {ranking.task_count} tasks, {best_rank:.2f} among {len(ranking.arms)} arms."
    )


def _generate_ranking_findings(ranking: Ranking) -> Iterator[str]:
    name = ranking.reference
    reference_rank = next(arm.mean_rank for arm in ranking.arms if arm.name == name)
    others = [arm for arm in ranking.arms if arm.name != name]
    runner_up = others[0]
    subject = "it" if reference_rank < runner_up.mean_rank else name
    yield (
        f"Task by task against {runner_up.name} ({runner_up.mean_rank:.2f}), "
        f"{subject} has {format_count(runner_up.losses, 'significant win')} and "
        f"{format_count(runner_up.wins, 'significant loss', 'significant losses')}."
    )
    if ranking.p is None:
        yield f"A test across tasks needs {MIN_FRIEDMAN_TASKS} of them."
        return
    predicate = "differ" if ranking.p < ALPHA else "do not differ"
    yield f"The ranks {predicate} significantly (Friedman test, {format_p_clause(ranking.p)})."
    if ranking.p < ALPHA:
        winners: dict[str, str | None] = {}
        for arm in others:
            better = name if arm.mean_rank > reference_rank else arm.name
            winners[arm.name] = better if (arm.p_adjusted or 0) < ALPHA else None
        baselines = {arm.name for arm in others if arm.is_baseline}
        yield from _describe_significance(name, winners, baselines, f"By rank, {subject}")

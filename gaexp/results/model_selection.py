"""Selection of the model to export, never by a test score or by the easiest split."""

import math
from dataclasses import replace

from gaexp.components.registry import Registry
from gaexp.exceptions import Refusal
from gaexp.execution.refit import Refitter
from gaexp.inference.intervals import fit_residuals
from gaexp.inference.pipeline import Pipeline
from gaexp.results.comparison import TaskResults
from gaexp.results.formatting import format_number
from gaexp.results.leaderboard import (
    ArmSummary,
    Leaderboard,
    compute_mean,
    get_partition_metric,
    get_selection_metric,
    matches_arm_name,
)
from gaexp.tasks.scoring import select_metrics
from gaexp.utils.formatting import format_count, format_suggestion


def find_dataset(tasks: list[TaskResults], name: str | None) -> TaskResults:
    """Return the one dataset whose full name or label is `name`. None matches every dataset."""
    datasets = [results for results in tasks if results.task.type != "problem"]
    if not datasets:
        hint = "A problem has solutions, which `gaexp show` prints."
        raise Refusal(
            "this spec has no dataset, so it has no model", hint, code="incompatible-task"
        )
    matches = [d for d in datasets if name in (None, d.task.name, d.task.label)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        hint = format_suggestion("", [results.task.name for results in matches])
        raise Refusal("several datasets match: select one with --task", hint, code="ambiguous-name")
    hint = format_suggestion(name or "", [results.task.name for results in datasets])
    raise Refusal(f'there is no dataset called "{name}"', hint, code="unknown-name")


def select_model(
    results: TaskResults, name: str | None, refitter: Refitter, stale_reason: str = ""
) -> Pipeline:
    """Return a model of the best arm, with `about` describing the selection.

    `name` restricts the choice to one arm, or to all the sweep points of one trainer.
    `stale_reason` is why trials that were computed before are now pending.
    """
    leaderboard, task = results.leaderboard, results.task
    candidates = _find_candidates(leaderboard, name, stale_reason)
    best = candidates[0]
    has_folds = task.metadata["folds"] > 1
    needs_refit = has_folds or task.design == "resampled"
    repeat, description = select_repeat(leaderboard, best, results.registry)
    repeat = best.done_repeats[0] if needs_refit else repeat
    trial, origin = best.get_trial(repeat), f"the model of {description}"
    if needs_refit and (refitted := refitter.get_model(trial)):
        pipeline, origin = refitted, refitted.about[0]
    else:
        pipeline = results.store.load_artifact(trial.key, "pipeline", results.registry)
        if needs_refit:
            fold = "the last fold of " if has_folds else ""
            origin = f"the model of {fold}repeat {repeat}, not refitted on all rows, as the code"
            origin += " or data that scored it has changed"
    if task.type == "regression" and (has_folds or not pipeline.residuals):
        # With folds, or without validation rows, test residuals calibrate the prediction intervals.
        test_set = results.store.load_artifact(trial.key, "test_rows")
        groups = (
            test_set.extras["group"] if test_set and task.metadata.get("holds_out_groups") else None
        )
        residuals = test_set and fit_residuals(test_set.observed, test_set.predicted, groups)
        pipeline = replace(pipeline, residuals=residuals)
    selection = _describe_selection(leaderboard, candidates)
    return replace(pipeline, about=(selection, origin, _describe_test_score(best)))


def _has_fixed_split(leaderboard: Leaderboard) -> bool:
    """Return whether all repeats have the same training and validation rows.

    Fixed test rows do not imply this. But baselines are deterministic, so their scores reveal it.
    """
    baselines = (row.done_results for row in leaderboard.rows if row.arm.is_baseline)
    return leaderboard.task.design not in ("resampled", "independent") and all(
        len({repr(result.metrics) for result in results}) <= 1 for results in baselines
    )


def select_repeat(leaderboard: Leaderboard, row: ArmSummary, registry: Registry) -> tuple[int, str]:
    """Return the best repeat of `row` on validation or else training rows, and a description.

    If the repeats have different rows, return the first: the best score marks the easiest split.
    """
    task, preferred, first = row.task, get_selection_metric(row.task), row.done_repeats[0]
    if preferred is None or row.done_count == 1:
        return first, f"repeat {first}"
    if task.type == "problem":
        return row.best_repeat, f"repeat {row.best_repeat}, its best"
    if not _has_fixed_split(leaderboard):
        return first, f"repeat {first}, the first of {row.done_count:,} with different rows"
    metrics, partition = select_metrics(registry, task.type), preferred.partition(".")[0]
    defaults = (f"{partition}.{m.name}" for m in metrics if task.type in m.tags["default_for"])
    metric = next(filter(row.get_metric_values, [preferred, *defaults]), None)
    note = "" if metric == preferred else f", as {preferred} is undefined"
    if metric is None:
        return first, f"repeat {first}, the first{note}"
    values = {r: row.trial_results[r].metrics.get(metric, math.nan) for r in row.done_repeats}
    select = max if task.higher_is_better.get(metric.split(".")[1]) else min
    repeat = select((r for r in values if not math.isnan(values[r])), key=values.__getitem__)
    return repeat, f"repeat {repeat}, the best of {row.done_count:,} by {metric}{note}"


def _find_candidates(
    leaderboard: Leaderboard, name: str | None, stale_reason: str
) -> list[ArmSummary]:
    """Return the selectable arms, best first. An arm with failed trials must be the only match."""
    rows = leaderboard.rows
    if name is not None:
        rows = [row for row in rows if row.arm.trainer == name or matches_arm_name(row.arm, name)]
        if not rows:
            hint = format_suggestion(name, [*(a.trainer, a.name) for a in leaderboard.task.arms])
            raise Refusal(f'there is no trainer called "{name}"', hint, code="unknown-name")
    if stale_reason and (pending := [r for r in rows if not r.done_count and not r.failed_count]):
        message = f"{pending[0].arm.name} on {leaderboard.task.name} has no model: {stale_reason}"
        hint = "Compute it with `gaexp run SPEC`, or use the model of an earlier run with --run N."
        raise Refusal(message, hint, code="stale-results")
    if candidates := [r for r in rows if r.done_count and (len(rows) == 1 or not r.failed_count)]:
        return candidates
    message = f"there is no model of {name or 'any trainer'} on {leaderboard.task.name} to select"
    hint = "The trials have not run, or some failed. `gaexp show` prints their states."
    raise Refusal(message, hint, code="no-results")


def _describe_selection(leaderboard: Leaderboard, candidates: list[ArmSummary]) -> str:
    text = f"{candidates[0].arm.name} on {leaderboard.task.name}"
    if len(candidates) == 1:
        return text
    arms = f"{len(candidates):,} arms"
    if leaderboard.validation_metric:
        return f"{text}, the best of {arms} by mean {leaderboard.validation_metric}"
    if get_partition_metric(leaderboard.task, "test"):
        return f"{text}, the first of {arms}, as no validation score ranks them (see --trainer)"
    return f"{text}, the best of {arms} by median {leaderboard.comparison_metric}"


def _describe_test_score(row: ArmSummary) -> str:
    metric = get_partition_metric(row.task, "test")
    if not (scores := row.get_metric_values(metric)):
        return "the arm has no test score"
    subset = f"{len(scores):,} of " if len(scores) < len(row.trial_results) else ""
    repeats = subset + format_count(len(row.trial_results), "repeat")
    return f"the arm's mean {metric} is {format_number(compute_mean(scores))}, over {repeats}"

"""Trial details beyond the scores: failures, solutions, metadata, series and confusion matrices."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gaexp.io.raw_table import format_line_numbers
from gaexp.protocols.data import REJECTED, Prediction, RowCounts
from gaexp.protocols.training import LearningCurve
from gaexp.results.formatting import MAX_BRIEF_ITEMS, MAX_FULL_ITEMS, format_json_value, join_names
from gaexp.results.leaderboard import Leaderboard, get_violation
from gaexp.tasks.base import TestPredictions
from gaexp.typing import Integers
from gaexp.utils.formatting import format_count

SEPARATELY_REPORTED_KEYS = (
    *("failed_calls", "feasible", "first_traceback", "front"),
    *("timed_out_calls", "crashed_calls", "call_timeout"),
    *("reached", "target_value", "evaluations_to_target"),
)
EVALUATIONS_SERIES, DIVERSITY_SERIES, BEST_SERIES = "evaluations", "diversity", "best"
NON_SCORE_SERIES = (EVALUATIONS_SERIES, "step", "start", DIVERSITY_SERIES)


@dataclass(frozen=True)
class FailureGroup:
    """The trials of one arm that diverged, or that failed with the same error summary."""

    arm: str
    state: str
    repeats: list[int]
    error_summary: str

    def __str__(self) -> str:
        noun = "repeats" if len(self.repeats) > 1 else "repeat"
        repeats = f"{noun} {join_names(list(map(str, self.repeats)))}"
        return f"{self.arm} {self.state} in {repeats}: {self.error_summary}"


def group_failures(leaderboard: Leaderboard) -> Iterator[FailureGroup]:
    for row in leaderboard.rows:
        groups = defaultdict(list)
        for repeat, result in enumerate(row.trial_results):
            if result.has_error:
                # Divergence messages differ by epoch, so the first represents them all.
                summary = result.error_summary if result.state == "failed" else ""
                groups[result.state, summary].append(repeat)
        for (state, _), repeats in groups.items():
            summary = row.trial_results[repeats[0]].error_summary
            yield FailureGroup(row.arm.name, state, repeats, summary)


def generate_notes(leaderboard: Leaderboard, is_brief: bool = True) -> Iterator[str]:
    if row_counts := leaderboard.task.metadata.get("row_counts"):
        yield format_row_counts(row_counts)
    yield from _describe_best_solution(leaderboard, MAX_BRIEF_ITEMS if is_brief else MAX_FULL_ITEMS)
    yield from _describe_trainer_metadata(leaderboard, is_brief)
    yield from _describe_failed_calls(leaderboard)


def format_row_counts(counts: RowCounts) -> str:
    reasons = [f"{count:,} {reason}" for reason, count in counts["dropped"].items()]
    reasons += [f"{format_line_numbers(lines)}: {key}" for key, lines in counts["skipped"].items()]
    details = f" ({'; '.join(reasons)})" if reasons else ""
    return (
        f"Rows: {counts['read']:,} read, {counts['read'] - counts['used']:,} dropped{details}, "
        f"{counts['used']:,} used, {counts['imputed']:,} with imputed inputs."
    )


def _describe_best_solution(leaderboard: Leaderboard, max_items: int) -> Iterator[str]:
    rows = [row for row in leaderboard.rows if row.done_count]
    if leaderboard.task.type != "problem" or not rows:
        return
    row = min(rows, key=lambda r: (get_violation(r.best_result), r.costs.get(r.best_repeat, 0)))
    result, metric = row.best_result, leaderboard.comparison_metric
    trial = f"{row.arm.name}, repeat {row.best_repeat}"
    score = f"{metric} = {format_json_value(result.metrics.get(metric))}"
    values = format_json_value(result.solution, max_items)
    if violation := get_violation(result):
        yield f"No solution is feasible. The least violation ({trial}) is {violation:.4g}: {values}"
    elif "front" in result.facts:
        yield f"Best Pareto front ({trial}): {score}. All its points are in gaexp show --json."
    else:
        yield f"Best solution ({trial}): {score} at {values}"


def _describe_trainer_metadata(leaderboard: Leaderboard, is_brief: bool) -> Iterator[str]:
    """Describe each arm's best repeat. If `is_brief`, only the best arm and those that tuned."""
    rows = [row for row in leaderboard.rows if row.done_count and not row.arm.is_baseline]
    for row in rows:
        entries = row.best_result.facts.items()
        metadata = {key: value for key, value in entries if key not in SEPARATELY_REPORTED_KEYS}
        if metadata and (not is_brief or row is rows[0] or "chosen" in metadata):
            repeat = f", in its best repeat ({row.best_repeat})" if row.done_count > 1 else ""
            yield f"{row.arm.name}{repeat}: {format_json_value(metadata)}"


def _describe_failed_calls(leaderboard: Leaderboard) -> Iterator[str]:
    for row in leaderboard.rows:
        if call_count := sum(result.facts.get("failed_calls", 0) for result in row.trial_results):
            tracebacks = (result.facts.get("first_traceback", "") for result in row.trial_results)
            last_line = next(filter(None, tracebacks), "").strip().rpartition("\n")[2]
            first_error = f" First error: {last_line}" if last_line else ""
            counts = {
                cause: sum(result.facts.get(key, 0) for result in row.trial_results)
                for cause, key in (("timed out", "timed_out_calls"), ("crashed", "crashed_calls"))
            }
            counts["raised or returned NaN"] = call_count - sum(counts.values())
            causes = ", ".join(f"{count:,} {cause}" for cause, count in counts.items() if count)
            yield (
                f"{row.arm.name}: {format_count(call_count, 'call')} of the objective failed and "
                f"ranked last ({causes}).{first_error}"
            )


def list_score_series(curves: Iterable[LearningCurve], metric: str | None = None) -> list[str]:
    """Return the score series of `curves` with 2 points or more, the most informative first."""
    curves = [curve for curve in curves if len(curve.series.get(EVALUATIONS_SERIES, ())) > 1]
    names = [name for curve in curves for name in curve.series if name not in NON_SCORE_SERIES]
    preferred = [name for name in (metric, "hypervolume", BEST_SERIES) if name and name in names]
    return list(dict.fromkeys(preferred + names))


def compute_confusion_matrix(
    test_set: TestPredictions, classes: Sequence[str]
) -> tuple[Integers, list[str]]:
    """Return counts of shape (observed classes, predicted classes), and the column labels."""
    y_pred = Prediction(test_set.predicted).labels
    labels = [*classes, "rejected"] if (y_pred == REJECTED).any() else list(classes)
    counts = np.zeros((len(classes), len(labels)), int)
    np.add.at(counts, (test_set.observed.argmax(axis=1), y_pred), 1)  # REJECTED: the last column
    return counts, labels

"""Result tables with plain-text cells, which each front end renders."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import Literal

from gaexp.results import formatting
from gaexp.results.comparison import TEST_NAMES, Comparison, Ranking, SignificanceTest, TaskResults
from gaexp.results.formatting import MISSING_CELL, format_aligned, format_number, format_p_value
from gaexp.results.leaderboard import ArmSummary, Leaderboard, compute_mean, compute_median

type RowRole = Literal["leader", "baseline", "failed", "plain"]
type CellFormatter = Callable[[ArmSummary], str]

MAX_ARM_COLUMNS = 8
MAX_COLUMN_NAME_LENGTH = 16
MARKER_LEGEND = "(+) significantly better, (-) significantly worse"


@dataclass(frozen=True)
class ResultRow:
    cells: list[str]
    """The first cell is the row's name."""
    role: RowRole = "plain"


@dataclass(frozen=True)
class ResultTable:
    title: str
    column_names: list[str]
    rows: list[ResultRow]
    note: str = ""
    text_columns: Sequence[int] = (0,)
    """The indices of the columns that are not numeric."""
    wraps_last_column: bool = False


@dataclass(frozen=True)
class StatisticColumn:
    """A `CellFormatter` that also exposes the numeric value, for sorting."""

    get_value: Callable[[ArmSummary], float]
    format_value: Callable[[float], str]

    def __call__(self, row: ArmSummary) -> str:
        return self.format_value(self.get_value(row))


COST_COLUMNS = {
    "evals": StatisticColumn(lambda row: row.median_evaluations, formatting.format_integer),
    "seconds": StatisticColumn(lambda row: row.median_seconds, formatting.format_seconds),
}


def build_score_columns(leaderboard: Leaderboard) -> dict[str, StatisticColumn]:
    """Return the columns, by name, that the live and the final leaderboard have in common."""
    return {
        "valid.": StatisticColumn(lambda row: row.mean_validation_score, leaderboard.format_score),
        "median": StatisticColumn(lambda row: row.median, leaderboard.format_score),
        "IQR": StatisticColumn(lambda row: row.iqr, leaderboard.format_score),
    }


def format_done_count(row: ArmSummary) -> str:
    return f"{row.done_count}/{len(row.trial_results)}"


def get_row_role(row: ArmSummary, leader: ArmSummary | None = None) -> RowRole:
    if row.failed_count:
        return "failed"
    if row is leader:
        return "leader"
    return "baseline" if row.arm.is_baseline else "plain"


def _build_arm_table(
    leaderboard: Leaderboard, title: str, columns: Mapping[str, CellFormatter], note: str
) -> ResultTable:
    """Build a table with a row for each arm, omitting `columns` that are empty for every arm."""
    cells = {name: list(map(formatter, leaderboard.rows)) for name, formatter in columns.items()}
    cells = {name: column for name, column in cells.items() if set(column) - {MISSING_CELL, ""}}
    rows = [
        ResultRow([row.arm.name, *row_cells], get_row_role(row, leaderboard.leader))
        for row, *row_cells in zip(leaderboard.rows, *cells.values(), strict=True)
    ]
    return ResultTable(f"{leaderboard.task.name}: {title}", ["arm", *cells], rows, note)


def build_scores_table(results: TaskResults) -> ResultTable:
    """Build the main table. Its column names are short, to fit a terminal and a printed page."""
    leaderboard = results.leaderboard
    comparisons = results.compare_against(results.reference) if results.reference else {}
    columns: dict[str, CellFormatter] = {
        **build_score_columns(leaderboard),
        "p": lambda row: _format_p_cell(comparisons.get(row.arm.name)),
        **COST_COLUMNS,
    }
    if leaderboard.has_infeasible_trials:
        columns["feasible"] = lambda row: f"{len(row.feasible_results)}/{row.done_count}"
    columns["done"] = format_done_count
    title = f"{leaderboard.comparison_metric}, {leaderboard.direction_label}"
    return _build_arm_table(leaderboard, title, columns, " ".join(_generate_score_notes(results)))


def _generate_score_notes(results: TaskResults) -> Iterator[str]:
    leaderboard, metric = results.leaderboard, results.leaderboard.comparison_metric
    if not any(row.scores for row in leaderboard.rows):
        return
    if leaderboard.repeat_count == 1:
        yield "Each arm ran once, so random variation is not averaged out."
    else:
        repeats = "feasible repeats" if leaderboard.has_infeasible_trials else "repeats"
        yield f"Median and interquartile range of {metric} over the {repeats}."
    if leaderboard.validation_metric:
        yield f"Ordered by valid., the mean {leaderboard.validation_metric}."
    elif not leaderboard.is_ranked:
        yield "In the spec's order, since there are no validation scores to rank by."
    if results.reference and results.applied_test:
        family = " over all pairs" if results.compares_all_pairs else ""
        yield (
            f"p: against {results.reference.arm.name}, by the {TEST_NAMES[results.applied_test]}, "
            f"Holm-adjusted{family}; {MARKER_LEGEND}."
        )


def _format_p_cell(comparison: Comparison | None) -> str:
    return _format_marker(comparison) + format_p_value(comparison.p_adjusted) if comparison else ""


def _format_marker(comparison: Comparison | None) -> str:
    if comparison is None or comparison.better is None:
        return ""
    return "(+) " if comparison.better == comparison.a else "(-) "


def build_comparison_tables(results: TaskResults) -> Iterator[ResultTable]:
    """Yield each arm against the reference, then all pairs, if they were tested and they fit."""
    if results.applied_test and results.reference:
        yield _build_differences_table(results, results.reference, results.applied_test)
        if results.compares_all_pairs and 2 < len(results.leaderboard.rows) <= MAX_ARM_COLUMNS:
            yield _build_pairwise_table(results)


def _build_differences_table(
    results: TaskResults, reference: ArmSummary, test: SignificanceTest
) -> ResultTable:
    leaderboard, comparisons = results.leaderboard, results.compare_against(reference)
    rows = []
    for row in (row for row in leaderboard.rows if row is not reference):
        comparison = comparisons[row.arm.name]
        findings = {comparison.a: "better", comparison.b: "worse", None: "not significant"}
        cells = [
            row.arm.name,
            leaderboard.format_score(comparison.difference),
            " to ".join(map(leaderboard.format_score, comparison.interval or ())) or MISSING_CELL,
            *map(format_p_value, (comparison.p, comparison.p_adjusted)),
            findings[comparison.better] if comparison.test else "not tested",
        ]
        rows.append(ResultRow(cells, get_row_role(row)))
    estimator = "Hodges-Lehmann estimate" if test == "wilcoxon" else "mean"
    note = (
        f"By the {TEST_NAMES[test]}. The difference is the {estimator} over paired repeats. "
        "Confidence intervals (CI) are not adjusted for multiple comparisons."
    )
    for reason in dict.fromkeys(c.reason for c in comparisons.values() if c.reason):
        note += f" Not tested: {reason}."
    column_names = ["arm", "difference", "95% CI", "p", "Holm p", "finding"]
    title = f"{leaderboard.comparison_metric} of each arm minus that of {reference.arm.name}"
    return ResultTable(f"{results.task.name}: {title}", column_names, rows, note, (0, 5))


def _build_pairwise_table(results: TaskResults) -> ResultTable:
    columns = [results.compare_against(row) for row in results.leaderboard.rows[:-1]]
    rows = []
    for index, row in enumerate(results.leaderboard.rows):
        label = f"{ascii_uppercase[index]}:\N{NO-BREAK SPACE}{row.arm.name}"
        cells = [_format_p_cell(column[row.arm.name]) for column in columns[:index]]
        rows.append(ResultRow([label, *cells, *[""] * (len(columns) - index)], get_row_role(row)))
    note = f"Holm-adjusted p of the row's arm against the column's: {MARKER_LEGEND}."
    column_names = ["arm", *ascii_uppercase[: len(columns)]]
    return ResultTable(f"{results.task.name}: all pairs", column_names, rows, note)


def build_metrics_table(leaderboard: Leaderboard) -> ResultTable:
    """Build a table of every metric on the partition of `leaderboard.comparison_metric`."""
    prefix = leaderboard.comparison_metric.removesuffix(leaderboard.task.metric or "")
    metrics = [*row.done_results[0].metrics for row in leaderboard.rows if row.done_count]

    def build_column(metric: str) -> CellFormatter:
        best = compute_median(leaderboard.rows[0].get_metric_values(metric))
        return lambda row: format_aligned(compute_median(row.get_metric_values(metric)), best)

    names = [
        name.removeprefix(prefix) for name in dict.fromkeys(metrics) if name.startswith(prefix)
    ]
    # Statistics of derived outputs have no direction, and get separate tables.
    names = [name for name in names if name.split(".")[0] in leaderboard.task.higher_is_better]
    columns = {name: build_column(prefix + name) for name in names}
    title = f"every {prefix.replace('.', ' ')}metric"
    return _build_arm_table(leaderboard, title, columns, "Medians over the repeats.")


def build_task_specific_tables(leaderboard: Leaderboard) -> Iterator[ResultTable]:
    """Yield a table for each target value and for each derived output, if the task has any."""
    for target_value, rows in leaderboard.group_by_target().items():
        yield _build_success_table(leaderboard, target_value, rows)
    yield from _build_derived_output_tables(leaderboard)


def _build_success_table(
    leaderboard: Leaderboard, target_value: float | None, rows: list[ArmSummary]
) -> ResultTable:
    def format_success_rate(row: ArmSummary) -> str:
        assert row.success_count is not None
        finished_count = row.done_count + row.failed_count
        return f"{row.success_count}/{finished_count} ({row.success_count / finished_count:.0%})"

    columns: dict[str, CellFormatter] = {
        "reached": format_success_rate,
        "expected evaluations": lambda row: formatting.format_integer(row.expected_evaluations),
    }
    note = (
        "Expected evaluations: the total over all trials, each up to its success, divided by the "
        "number of successes."
    )
    if target_value is not None:
        rows = sorted(rows, key=lambda row: row.expected_evaluations)
    title = f"reaching {leaderboard.format_target(target_value)}"
    return _build_arm_table(replace(leaderboard, rows=rows), title, columns, note)


def _build_derived_output_tables(leaderboard: Leaderboard) -> Iterator[ResultTable]:
    """Yield predicted and observed statistics for each of a dataset's `outcomes`."""

    def build_mean_column(metric: str, format_value: Callable[[float], str]) -> CellFormatter:
        return lambda row: format_value(compute_mean(row.get_metric_values(metric)))

    def format_mean_count(value: float) -> str:
        decimals = 1 if leaderboard.repeat_count > 1 else 0
        return MISSING_CELL if math.isnan(value) else f"{value:,.{decimals}f}"

    statistics: dict[str, dict[str, tuple[str, Callable[[float], str]]]] = {
        "event": {
            "predicted": ("rate", formatting.format_percent),
            "observed": ("real_rate", formatting.format_percent),
            "hits": ("hits", format_mean_count),
            "misses": ("misses", format_mean_count),
            "false alarms": ("false_alarms", format_mean_count),
        },
        "number": {"predicted": ("mean", format_number), "observed": ("real_mean", format_number)},
    }
    note = "On the test rows; means over the repeats."
    for output in leaderboard.task.metadata.get("outcomes", []):
        columns = {
            name: build_mean_column(f"test.{statistic}.{output['name']}", format_value)
            for name, (statistic, format_value) in statistics[output["kind"]].items()
        }
        title = f"{output['name']} ({output['formula']})"
        if (table := _build_arm_table(leaderboard, title, columns, note)).column_names[1:]:
            yield table


def build_ranking_table(ranking: Ranking) -> ResultTable:
    has_p_values, rows = ranking.p is not None, []
    for arm in ranking.arms:
        cells = [format_p_value(arm.p_adjusted)] if has_p_values else []
        cells += map(str, (arm.wins, arm.ties, arm.losses))
        role: RowRole = "baseline" if arm.is_baseline else "plain"
        if arm.name == ranking.reference:
            cells, role = [""] * len(cells), "leader"
        rows.append(ResultRow([arm.name, f"{arm.mean_rank:.2f}", *cells], role))
    column_names = ["arm", "mean rank", *(["p"] if has_p_values else []), "wins", "ties", "losses"]
    note = (
        "Rank 1 is best. Wins and losses: tasks on which the arm is significantly better or worse "
        f"than {ranking.reference}."
    )
    if has_p_values:
        note += " p: for the difference in mean rank, Holm-adjusted over all pairs."
    return ResultTable(f"Across {ranking.task_count} tasks", column_names, rows, note)


def build_medians_table(ranking: Ranking, tasks: Sequence[TaskResults]) -> ResultTable:
    """Build a table with a row per task and a column per arm, as in papers on optimizers."""
    others = [arm.name for arm in ranking.arms if arm.name != ranking.reference]
    names, rows = [ranking.reference, *others][:MAX_ARM_COLUMNS], []
    for results in tasks:
        summaries = {row.arm.name: row for row in results.leaderboard.rows}
        comparisons = results.compare_against(summaries[ranking.reference])
        # The marker follows the number, because a leading "(-)" would read as its sign.
        cells = [
            f"{format_number(summaries[name].median, 3)} {_format_marker(comparisons.get(name))}"
            for name in names
        ]
        rows.append(ResultRow([results.task.name, *map(str.strip, cells)]))
    labels, note = names, f"{MARKER_LEGEND} than {ranking.reference} on that task."
    if max(map(len, names)) > MAX_COLUMN_NAME_LENGTH:
        labels = list(ascii_uppercase[: len(names)])
        note += "".join(f" {label}: {name}." for label, name in zip(labels, names, strict=True))
    if len(names) < len(ranking.arms):
        note += f" Only the best {len(names)} arms are listed."
    return ResultTable("Medians on each task", ["task", *labels], rows, note)

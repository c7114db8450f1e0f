"""The sections of a report, including method paragraphs that a paper can adapt."""

from collections.abc import Iterator

from gaexp.protocols.data import format_independence
from gaexp.report.document import Block, BulletList, CodeBlock, Paragraph, Section
from gaexp.report.figures.plotter import Plotter
from gaexp.results import tables
from gaexp.results.comparison import SignificanceTest, TaskResults
from gaexp.results.formatting import format_baseline_names, join_names
from gaexp.results.permutation import MIN_PERMUTATION_UNITS, TAIL_P
from gaexp.results.results import Results
from gaexp.results.sampling_units import MIN_SERIES_COUNT, TIME_BLOCK_COUNT
from gaexp.results.significance import ALPHA
from gaexp.results.trial_summaries import generate_notes, group_failures
from gaexp.store.records import Plan, PlannedTask
from gaexp.utils.formatting import format_count

MAX_NAMES = 12
PERMUTATION_TEMPLATE = (
    "All repeats share the same test rows, so differences were tested with a paired permutation"
    " test over {}, which also allows for the variation between repeats. A jackknife t test refined"
    f" p values below {TAIL_P}, and was used alone for fewer than {MIN_PERMUTATION_UNITS} units."
)
TEST_DESCRIPTIONS: dict[SignificanceTest, str] = {
    "wilcoxon": (
        "Differences were tested with the Wilcoxon signed-rank test, paired by repeat, and sized by"
        " the Hodges-Lehmann estimate. Trials that failed or ended infeasible ranked last."
    ),
    "corrected_t": (
        "Differences were tested with the corrected resampled t test of Nadeau and Bengio (2003),"
        " which allows for the overlap between splits."
    ),
    "row_permutation": PERMUTATION_TEMPLATE.format("test rows"),
    "group_permutation": PERMUTATION_TEMPLATE.format("groups"),
    "block_permutation": PERMUTATION_TEMPLATE.format(
        f"{TIME_BLOCK_COUNT} consecutive blocks of the test period, and over series if there are"
        f" {MIN_SERIES_COUNT} or more"
    ),
}


def build_document(results: Results, image_format: str, file_stem: str) -> Section:
    plan, plotter = results.plan, Plotter(results, image_format, file_stem)
    conclusions = results.conclusions[-1:] if results.is_suite else results.conclusions
    sections = [Section("Verdict", sorted(conclusions, key=lambda c: c.task is not None))]
    if blocks := list(_generate_overall_blocks(results, plotter)):
        sections.append(Section("Across tasks", blocks))
    for task_results, conclusion in zip(results.tasks, results.conclusions, strict=False):
        blocks = [conclusion] if results.is_suite else []
        blocks += _generate_task_blocks(task_results, plotter)
        sections.append(Section(task_results.task.name, blocks, is_collapsed=results.is_suite))
    method = map(Paragraph, _describe_method(results))
    sections += [Section("Method", [*method, _build_arms_table(plan)]), _build_provenance(plan)]
    summary = Paragraph(" ".join([_summarize_plan(results), *results.notices]))
    return Section(plan.title or plan.spec_name, [summary, *sections])


def _summarize_plan(results: Results) -> str:
    plan = results.plan
    arm_names = {arm.name for task in plan.tasks for arm in task.arms}
    states = [results.trial_results[trial.key].state for trial in plan.iter_trials()]
    return (
        f"{plan.spec_name}: {format_count(len(plan.tasks), 'task')}, "
        f"{format_count(len(arm_names), 'arm')}, {format_count(plan.repeats, 'repeat')}. "
        f"{states.count('done'):,} of {format_count(len(states), 'trial')} done."
    )


def _generate_overall_blocks(results: Results, plotter: Plotter) -> Iterator[Block]:
    if results.ranking:
        yield tables.build_ranking_table(results.ranking)
        yield tables.build_medians_table(results.ranking, results.tasks)
    yield from plotter.plot_across_tasks()


def _generate_task_blocks(results: TaskResults, plotter: Plotter) -> Iterator[Block]:
    leaderboard = results.leaderboard
    yield tables.build_scores_table(results)
    yield from tables.build_task_specific_tables(leaderboard)
    brief_notes = list(generate_notes(leaderboard))
    if items := [*map(str, group_failures(leaderboard)), *brief_notes]:
        yield BulletList(items)
    yield from tables.build_comparison_tables(results)
    yield from plotter.plot_task(results)
    if (metrics_table := tables.build_metrics_table(leaderboard)).column_names[2:]:
        yield metrics_table
    if (full_notes := list(generate_notes(leaderboard, is_brief=False))) != brief_notes:
        yield Section("Solutions and trainer metadata in full", [BulletList(full_notes)])
    title = "The problem" if results.task.type == "problem" else "How the data was read"
    yield Section(title, [CodeBlock("\n".join(results.task.description))])


def _build_arms_table(plan: Plan) -> tables.ResultTable:
    arms = {(arm.name, arm.trainer_text): arm for task in plan.tasks for arm in task.arms}
    rows = [
        tables.ResultRow(list(cells), "baseline" if arm.is_baseline else "plain")
        for cells, arm in arms.items()
    ]
    column_names, note = ["arm", "trainer"], "Settings that are not shown have their defaults."
    return tables.ResultTable("The arms", column_names, rows, note, (0, 1), wraps_last_column=True)


def _build_provenance(plan: Plan) -> Section:
    versions = ", ".join(f"{name} {version}" for name, version in plan.environment.items())
    items = [
        f"Seed {plan.seed}. All randomness derives from it and the repeat index, counted from 0.",
        f"Made by {plan.code_description}.",
        f"Versions: {versions}.",
        *(f"Overridden with --set: {override}" for override in plan.overrides),
    ]
    spec = CodeBlock(plan.spec_text.rstrip(), "gax")
    return Section("Reproducibility", [BulletList(items), spec])


def _describe_method(results: Results) -> Iterator[str]:
    """Yield paragraphs that state only what this experiment did."""
    yield " ".join(_describe_design(results.plan))
    procedures: dict[str, list[str]] = {}
    for task_results in results.tasks:
        text = " ".join(_describe_procedure(task_results))
        procedures.setdefault(text, []).append(task_results.task.name)
    for text, names in procedures.items():
        yield text if len(procedures) == 1 else f"For {join_names(names, MAX_NAMES)}: {text}"
    if results.is_suite:
        yield (
            "Across tasks, the arms were ranked by their medians and compared by the Friedman test,"
            " followed by Holm-adjusted comparisons of all mean ranks (Demšar, 2006)."
        )


def _describe_design(plan: Plan) -> Iterator[str]:
    arms = {arm.name: arm for task in plan.tasks for arm in task.arms}
    trainers = [name for name, arm in arms.items() if not arm.is_baseline]
    phrases = [join_names(trainers, MAX_NAMES)] if trainers else []
    if baselines := [name for name, arm in arms.items() if arm.is_baseline]:
        phrases.append(format_baseline_names(baselines, MAX_NAMES))
    tasks = join_names([task.name for task in plan.tasks], MAX_NAMES)
    repeats = "once" if plan.repeats == 1 else f"{plan.repeats:,} times"
    yield f"We ran {', with '.join(phrases)}, on {tasks}, using gaexp {plan.environment['gaexp']}."
    yield f"Each arm ran {repeats} on each task, from the seed {plan.seed}."
    if budgets := sorted({arm.budget for arm in arms.values() if arm.budget}):
        limits = join_names([f"{budget:,}" for budget in budgets], MAX_NAMES, "or")
        yield f"A trial had a budget of {limits} evaluations, over all its stages."
    else:
        yield "Each arm ran to its own termination criteria, so budgets need not be equal."


def _describe_procedure(results: TaskResults) -> Iterator[str]:
    leaderboard = results.leaderboard
    if results.task.type == "problem":
        yield "One evaluation is one call of the objective."
    else:
        yield from _describe_split(results.task)
        yield "One evaluation is one pass of one model over the training rows."
    yield f"Arms were scored by {leaderboard.comparison_metric} ({leaderboard.direction_label})."
    if len(leaderboard.rows) < 2:
        return
    if not results.applied_test:
        yield f"No significance test was run: {results.comparisons[0].reason}."
        return
    if results.explicit_reference:
        yield f"Every other arm was compared with {results.explicit_reference.arm.name}."
    elif results.compares_all_pairs:
        yield "All pairs of arms were compared."
    else:
        metric = leaderboard.validation_metric
        yield f"The arm with the best mean {metric} was compared with each of the others."
    yield TEST_DESCRIPTIONS[results.applied_test]
    yield f"The p values are two-sided, Holm-adjusted within a task, and significant below {ALPHA}."


def _describe_split(task: PlannedTask) -> Iterator[str]:
    nouns = {"train": "training row", "validation": "validation row", "test": "test row"}
    counts = task.metadata["rows"]
    sizes = join_names([format_count(counts[key], nouns[key]) for key in nouns if counts[key]])
    if (fold_count := task.metadata["folds"]) > 1:
        yield f"The data was split into {fold_count:,} folds, with on average {sizes}."
        yield "The test predictions of all folds were pooled."
    else:
        yield f"The data had {sizes}."
    if task.design in ("resampled", "independent"):
        subject = "split was" if task.design == "resampled" else "rows were"
        yield f"The {subject} resampled for each repeat, identically for all arms."
    yield "Any scaling, imputation and encoding of inputs was fitted on the training rows only."
    group, holds_out_groups = task.metadata.get("group"), task.metadata.get("holds_out_groups")
    if group and holds_out_groups:
        yield f"Rows with the same {group} stayed in one partition."
    elif group:
        yield f"Each {group} was its own series, and all were split at the same times."
    elif holds_out_groups:
        yield "Exact copies of a row were treated as one group."
    if settings := task.metadata.get("independent"):
        yield f"{format_independence(settings).capitalize()}."
    if task.metadata["leaks"]:
        yield "The split shuffled a time series, so data leakage inflates the test scores."

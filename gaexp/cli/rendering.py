"""Terminal output: a run's progress on stderr, and the tables and conclusions on stdout."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text
lazy from rich.progress import BarColumn, Progress, TextColumn

from gaexp.control_characters import mask_control_characters
from gaexp.execution.scheduler import ProgressCallback, RunStatus
from gaexp.execution.throughput import COMPILING_MESSAGE, ThroughputEstimator
from gaexp.results import tables
from gaexp.results.conclusions import Conclusion
from gaexp.results.formatting import format_duration
from gaexp.results.results import Results
from gaexp.results.trial_summaries import generate_notes, group_failures
from gaexp.utils.formatting import format_count

type StyledLine = tuple[str, str]

LOG_INTERVAL_SECONDS = 5
COMPILE_WINDOW_SECONDS = 0.5  # progress this soon after a compilation started is not extrapolated
MAX_ROWS, TRUNCATED_ROW_COUNT = 30, 15
MAX_NOTES = 8
MAX_TEXT_WIDTH = 100
ROLE_STYLES = {"leader": "bold", "baseline": "dim", "failed": "red", "plain": ""}
SPACE_PLACEHOLDER = "\N{WORD JOINER}"  # replaces the spaces at which text must not wrap


@contextmanager
def display_progress() -> Iterator[ProgressCallback]:
    """Show a progress bar if stderr is a terminal, and otherwise log plain lines."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = (BarColumn(), TextColumn("{task.description}"))
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    with nullcontext() if bar.disable else bar:
        yield _ProgressDisplay(bar)


class _ProgressDisplay:
    def __init__(self, bar: Progress) -> None:
        self.bar, self.task_id = bar, bar.add_task("")
        self.printed_keys: set[str] = set()
        self.last_log_time = 0.0
        self.throughput = ThroughputEstimator(0)

    def __call__(self, status: RunStatus) -> None:
        self._print_events(status)
        progress, total, elapsed = status.progress, status.trial_count, status.seconds_since_compile
        if not progress or (elapsed is not None and elapsed < COMPILE_WINDOW_SECONDS):
            self.throughput = ThroughputEstimator(progress)
        text = f"{status.finished_count:,}/{total:,} trials"
        if status.call_count:
            text += f", {format_count(status.call_count, 'call')} stored"
        if (remaining := self.throughput.estimate_remaining_seconds(progress, total)) is not None:
            text += f", {format_duration(remaining)} left"
        self.bar.update(self.task_id, total=total, completed=progress, description=text)
        now = time.monotonic()
        is_due = now - self.last_log_time >= LOG_INTERVAL_SECONDS or status.finished_count == total
        if self.bar.disable and total and is_due:
            self.last_log_time = now
            self.bar.console.print(text)

    def _print_events(self, status: RunStatus) -> None:
        if status.seconds_since_compile is not None:
            self._print_once(COMPILING_MESSAGE)
        if resumed_count := status.resumed_count:
            self._print_once(f"Resuming {format_count(resumed_count, 'trial')} from a checkpoint.")
        if not status.worker_count:
            self._print_once("Waiting for the cluster's first worker.")
        for trial, result in status.completed_trials:
            if result.error:
                self._print(f"{trial} {result.state}: {result.error_summary}")
                self._print_once(result.traceback)
            if traceback := result.facts.get("first_traceback"):
                message = f"A call failed on {trial.task.name}, and such candidates rank last"
                self._print_once(f"{message}:\n{traceback}", key=message)

    def _print_once(self, text: str, key: str = "") -> None:
        if text and (key or text) not in self.printed_keys:
            self.printed_keys.add(key or text)
            self._print(text)

    def _print(self, text: str) -> None:
        self.bar.console.print(mask_control_characters(text))


def print_results(results: Results, show_all: bool = False, console: Console | None = None) -> None:
    """Print the tables and conclusions. The name of an arm or task is never split across lines."""
    printer = _ResultsPrinter(console or Console(), results, show_all)
    printer.print_paragraph(results.plan.title, "bold")
    printer.print_notes(results.notices, "yellow")
    for task in results.tasks:
        printer.print_table(tables.build_scores_table(task))
        for table in tables.build_task_specific_tables(task.leaderboard):
            printer.print_table(table)
        printer.print_notes(list(generate_notes(task.leaderboard, is_brief=not show_all)))
        printer.print_notes(list(map(str, group_failures(task.leaderboard))), "red")
    if results.ranking:
        printer.print_table(tables.build_ranking_table(results.ranking))
    for conclusion in results.conclusions:
        if conclusion.task is None or show_all or not results.is_suite:
            printer.print_conclusion(conclusion)


class _ResultsPrinter:
    def __init__(self, console: Console, results: Results, show_all: bool) -> None:
        self.console, self.show_all = console, show_all
        tasks = results.plan.tasks
        names = {task.name for task in tasks} | {arm.name for task in tasks for arm in task.arms}
        self.names_with_spaces = [name for name in names if " " in name]
        self.printed_table_notes: set[str] = set()

    def print_notes(self, notes: list[str], style: str = "") -> None:
        visible = notes if self.show_all else notes[:MAX_NOTES]
        if visible:
            self.console.line()
        for note in visible:
            self.print_paragraph(note, style, hanging_indent="  ")
        self._print_omitted_count(len(notes) - len(visible))

    def print_conclusion(self, conclusion: Conclusion) -> None:
        self.console.line()
        title = f"Verdict on {conclusion.task}" if conclusion.task else "Verdict"
        self.print_paragraph(title, "bold underline")
        self.print_paragraph(conclusion.headline, "bold")
        self.print_paragraph(" ".join(conclusion.findings))
        for caveat in conclusion.caveats:
            self.print_paragraph(f"Note: {caveat}", "yellow", hanging_indent="  ")

    def print_table(self, table: tables.ResultTable) -> None:
        rows = table.rows
        if len(rows) > MAX_ROWS and not self.show_all:
            baselines = [row for row in rows[TRUNCATED_ROW_COUNT:] if row.role == "baseline"]
            rows = rows[:TRUNCATED_ROW_COUNT] + baselines
        self.console.line()
        self.print_paragraph(table.title, "bold")
        self._print_lines(_format_table(table.column_names, rows, self.console.width))
        self._print_omitted_count(len(table.rows) - len(rows))
        if table.note not in self.printed_table_notes:
            self.printed_table_notes.add(table.note)
            self.print_paragraph(table.note, "dim")

    def print_paragraph(self, text: str, style: str = "", hanging_indent: str = "") -> None:
        for name in self.names_with_spaces:
            text = text.replace(name, name.replace(" ", SPACE_PLACEHOLDER))
        text = re.sub(r"(?<=\S) ([=<]) (?=\S)", rf"{SPACE_PLACEHOLDER}\1{SPACE_PLACEHOLDER}", text)
        lines = _wrap_words(text.split(), min(self.console.width, MAX_TEXT_WIDTH), hanging_indent)
        self._print_lines((line, style) for line in lines)

    def _print_omitted_count(self, count: int) -> None:
        if count:
            self.print_paragraph(f"... and {count:,} more; gaexp show --all prints them", "dim")

    def _print_lines(self, lines: Iterable[StyledLine]) -> None:
        for line, style in lines:
            self.console.print(Text(mask_control_characters(line), style), soft_wrap=True)


def _wrap_words(words: list[str], width: int, hanging_indent: str) -> list[str]:
    """Unlike `textwrap`, measure `width` in terminal cells, so that wide characters count twice."""
    lines: list[str] = []
    for word in (word.replace(SPACE_PLACEHOLDER, " ") for word in words):
        if lines and cell_len(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(hanging_indent + word if lines else word)
    return lines


def _format_table(
    header: list[str], rows: list[tables.ResultRow], width: int
) -> Iterator[StyledLine]:
    """Fit the table to `width`. A name that is too long for its column gets a separate line."""
    header, *cell_rows = (list(map(_format_cell, r)) for r in (header, *(r.cells for r in rows)))
    columns = zip(header, *cell_rows, strict=True)
    max_name_width, *widths = (max(map(cell_len, column)) for column in columns)
    compact_width, padded_width = (sum(widths) + gap * len(widths) for gap in (1, 2))
    names_fit_if_compact = max_name_width + compact_width <= width < max_name_width + padded_width
    is_compact = names_fit_if_compact or len(header[0]) + padded_width > width
    gap, values_width = (1, compact_width) if is_compact else (2, padded_width)
    name_width = max(min(max_name_width, width - values_width), len(header[0]))

    def format_row(cells: list[str], style: str) -> Iterator[StyledLine]:
        name, *values = cells
        if cell_len(name) > name_width:
            yield name, style
            name = ""
        aligned = (" " * (gap + w - cell_len(v)) + v for v, w in zip(values, widths, strict=True))
        yield (name + " " * (name_width - cell_len(name)) + "".join(aligned)).rstrip(), style

    yield from format_row(header, "italic")
    yield "-" * (name_width + values_width), "dim"
    for row, cells in zip(rows, cell_rows, strict=True):
        yield from format_row(cells, ROLE_STYLES[row.role])


def _format_cell(text: str) -> str:
    """Return `text` on one line, as it is printed, so that its width can be measured."""
    return re.sub(r"[\t\r\n]", " ", mask_control_characters(text))

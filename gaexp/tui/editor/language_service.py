"""Checks, completes and previews an editor's text. These calls are slow: use worker threads."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from gaexp.components.loader import load_registry
from gaexp.components.registry import Registry
from gaexp.diagnostics import Diagnostic, Source
from gaexp.exceptions import SpecError
from gaexp.experiment.experiment import Experiment, TaskGroup
from gaexp.expressions.operators import is_missing
from gaexp.io.dates import format_time
from gaexp.language_service.completion import Completion, get_completions
from gaexp.language_service.diagnostics import check_document
from gaexp.language_service.formatter import format_source
from gaexp.language_service.hover import get_hover
from gaexp.protocols.sources import Table
from gaexp.tasks.dataset import DatasetTask
from gaexp.tui.formatting import highlight_gax, render_markdown
from gaexp.tui.project import SpecConfig
from gaexp.typing import Array
from gaexp.utils.formatting import format_count

MAX_PREVIEW_TASKS, MAX_PREVIEW_ARMS = 4, 12
MAX_PREVIEW_ROWS, MAX_PREVIEW_COLUMNS, MAX_CELL_WIDTH = 5, 20, 18


@dataclass(frozen=True)
class CheckResult:
    source: Source
    diagnostics: Sequence[Diagnostic]
    summary: str
    preview: Sequence[RenderableType] = ()

    @property
    def is_valid(self) -> bool:
        return all(diagnostic.severity != "error" for diagnostic in self.diagnostics)

    @property
    def local_diagnostics(self) -> list[Diagnostic]:
        """The diagnostics whose span is in `source`."""
        return [d for d in self.diagnostics if d.span and d.span.source is self.source]


@dataclass(frozen=True)
class CursorInfo:
    """Completions and hover help for one offset in `text`."""

    text: str
    completions: Sequence[Completion] = ()
    hover_markdown: str = ""


class LanguageService:
    """It catches any exception from a plugin, since a crash would lose the user's unsaved text."""

    highlight_line = staticmethod(highlight_gax)
    render_markdown = staticmethod(render_markdown)
    format_source = staticmethod(format_source)

    def __init__(self, plugin_paths: Sequence[Path]) -> None:
        self._plugin_paths = plugin_paths
        self._registry: Registry | None = None
        self._plugin_mtimes: list[float] = []
        self._lock = Lock()

    def get_registry(self) -> Registry:
        """Return the registry, which is reloaded if a plugin file has been modified."""
        with self._lock:
            mtimes = [path.stat().st_mtime for path in self._plugin_paths if os.path.lexists(path)]
            if self._registry is None or mtimes != self._plugin_mtimes:
                self._registry, self._plugin_mtimes = load_registry(self._plugin_paths), mtimes
            return self._registry

    def check_text(self, spec: SpecConfig, text: str) -> CheckResult:
        source = spec.create_source(text)
        try:
            experiment = check_document(source, self.get_registry(), spec.overrides)
            summary = f"✓ {format_count(experiment.trial_count, 'trial')}"
            return CheckResult(source, experiment.warnings, summary, [*_render_preview(experiment)])
        except SpecError as error:
            diagnostics = sorted(error.diagnostics, key=lambda d: d.severity != "error")
        except Exception as error:
            message = f"checking failed with {type(error).__name__}: {error}"
            diagnostics = [Diagnostic(message, code="internal-error")]
        error_count = sum(diagnostic.severity == "error" for diagnostic in diagnostics)
        return CheckResult(source, diagnostics, f"✗ {format_count(error_count, 'error')}")

    def get_cursor_info(
        self, spec: SpecConfig, text: str, offset: int, include_completions: bool
    ) -> CursorInfo:
        source = spec.create_source(text)
        try:
            registry = self.get_registry()
            completions = get_completions(source, offset, registry) if include_completions else ()
            hover = get_hover(source, offset, registry)
        except Exception:  # `check_text` reports the same exception
            return CursorInfo(text)
        return CursorInfo(text, completions, hover.text if hover else "")


def _render_preview(experiment: Experiment) -> Iterator[RenderableType]:
    """Describe a valid spec: its trial count, its arms, and how its data was read."""
    summary = Text(experiment.summary)
    summary.stylize("bold", 0, experiment.summary.index(":"))
    yield summary
    yield from (Text(f"--set {override}", "warning") for override in experiment.overrides)
    for group in experiment.task_groups[:MAX_PREVIEW_TASKS]:
        yield from _render_task(group, experiment.seed)
    if omitted_groups := experiment.task_groups[MAX_PREVIEW_TASKS:]:
        yield Text(f"\nand {format_count(len(omitted_groups), 'more task')}", "muted")


def _render_task(group: TaskGroup, seed: int) -> Iterator[RenderableType]:
    task, arms = group.task, group.arms
    names = Text(", ").join(
        Text(arm.name, "muted" if arm.is_baseline else "") for arm in arms[:MAX_PREVIEW_ARMS]
    )
    if omitted_arms := arms[MAX_PREVIEW_ARMS:]:
        names.append(f" and {len(omitted_arms):,} more")
    yield Text.assemble("\n", (group.name, "heading"), (f" {task.type}", "muted"))
    yield Text.assemble((f"{format_count(len(arms), 'arm')}: ", "muted"), names)
    if isinstance(task, DatasetTask):
        yield Padding(_render_first_rows(task.feature_table.table), (1, 0))
    for sentence in [*task.describe(seed), *group.notes]:
        text = Text(sentence)
        text.stylize("muted", 0, sentence.find(": ") + 1)
        yield text


def _render_first_rows(table: Table) -> Text:
    columns = []
    for name, values in list(table.columns.items())[:MAX_PREVIEW_COLUMNS]:
        cells = [Text(name, "accent"), *map(Text, _format_values(values[:MAX_PREVIEW_ROWS]))]
        width = min(max(cell.cell_len for cell in cells), MAX_CELL_WIDTH)
        for cell in cells:
            cell.truncate(width, overflow="ellipsis")
            cell.align("right" if values.dtype.kind == "f" else "left", width)
        columns.append(cells)
    rows = [Text("  ").join(row) for row in zip(*columns, strict=True)]
    return Text("\n", no_wrap=True, overflow="ellipsis").join(rows)


def _format_values(values: Array) -> list[str]:
    format_value = {"f": "{:g}".format, "M": format_time}.get(values.dtype.kind, str)
    return [
        "" if is_null else " ".join(format_value(value).split())
        for value, is_null in zip(values, is_missing(values), strict=True)
    ]

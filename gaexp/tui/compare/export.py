"""Prompts for a path, and writes a report or a model. Await these functions in a Textual worker."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any

from textual.app import App

from gaexp.exceptions import Refusal, SpecError
from gaexp.model_export.export import export, list_export_suffixes
from gaexp.report.writer import write_report
from gaexp.results.leaderboard import ArmSummary
from gaexp.results.loading import attach_experiment
from gaexp.results.results import Results
from gaexp.tui.project import SpecConfig, parse_user_path
from gaexp.tui.widgets.dialogs import ButtonDialog, ErrorDialog, InputDialog

TOAST_TIMEOUT_SECONDS = 12


async def export_report(app: App[Any], spec: SpecConfig, results: Results) -> None:
    def write_file(path: Path, force: bool) -> str:
        write_report(_attach_experiment(spec, results), path, force=force)
        return ""

    message = "Output file (.html, .md, .tex or .csv):"
    await _write_output(app, "Report", message, spec.path.with_suffix(".html"), write_file)


async def export_model(app: App[Any], spec: SpecConfig, results: Results, row: ArmSummary) -> None:
    def write_file(path: Path, force: bool) -> str:
        pipeline = export(
            _attach_experiment(spec, results), path, row.arm.name, row.task.name, force=force
        )
        return "\n".join(pipeline.about)

    suffixes = ", ".join(list_export_suffixes(results.registry))
    message = f"Output file for the model of {row.arm.name} ({suffixes}):"
    await _write_output(app, "Export", message, spec.path.with_suffix(".gaxm"), write_file)


def _attach_experiment(spec: SpecConfig, results: Results) -> Results:
    return attach_experiment(results, spec.create_source(results.plan.spec_text))


async def _write_output(
    app: App[Any],
    title: str,
    message: str,
    default_path: Path,
    write_file: Callable[[Path, bool], str],
) -> None:
    """`write_file(path, force)` runs in a thread, and returns a text for the notification."""
    name = await app.push_screen_wait(InputDialog(title, message, default_path.name))
    if name is None:
        return
    path = parse_user_path(name, default_path.parent)
    app.notify(f"Writing {name}…", markup=False)
    try:
        try:
            description = await asyncio.to_thread(write_file, path, False)
        except Refusal as error:
            if error.code != "file-exists":
                raise
            app.clear_notifications()
            dialog = ButtonDialog(title, f"Warning: {error.message}. Replace?", "No", "Yes")
            if await app.push_screen_wait(dialog) != "Yes":
                return
            description = await asyncio.to_thread(write_file, path, True)
    except Exception as error:  # third-party figures and exporters can raise anything
        reason = str(error) if isinstance(error, SpecError) else f"{type(error).__name__}: {error}"
        app.push_screen(ErrorDialog(f"{name} was not written", reason))
    else:
        app.clear_notifications()
        text = f"{path}\n{description}".strip()
        app.notify(text, title=f"Wrote {path.name}", timeout=TOAST_TIMEOUT_SECONDS, markup=False)

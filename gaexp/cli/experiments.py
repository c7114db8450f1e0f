"""The commands on an experiment and its store: `check`, `run`, `show` and `report`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import gaexp
from gaexp.cli import options
from gaexp.cli.streams import (
    print_stderr,
    print_stdout,
)
from gaexp.diagnostics import Diagnostic
from gaexp.exceptions import SpecError
from gaexp.utils.formatting import format_count
from gaexp.utils.limits import DEFAULT_STEP_TIMEOUT_SECONDS
lazy from gaexp.cli.rendering import display_progress, print_results
lazy from gaexp.experiment.experiment import TaskGroup
lazy from gaexp.preprocessing.columns import ENTROPY_BIN_COUNT, compute_entropies

MAX_LISTED_ARMS = 12


def check_spec(
    spec: options.Spec,
    overrides: options.Overrides = None,
    plugins: options.Plugins = None,
    store: options.StoreDirectory = None,
    entropy: Annotated[
        bool, Option("--entropy", help="Print the entropy of each input, before and after scaling.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Report all errors, how the data was read, and the trial count."""
    try:
        experiment = options.load_experiment(spec, overrides, plugins)
    except SpecError as error:
        if not as_json:
            raise
        options.print_json(_serialize_diagnostics(error.diagnostics, ok=False))
        raise Exit(options.EXIT_INVALID_INPUT) from None
    tasks = [_describe_task(group, experiment.seed, entropy) for group in experiment.task_groups]
    if as_json:
        output = _serialize_diagnostics(experiment.warnings, ok=True)
        options.print_json(output | {"trials": experiment.trial_count, "tasks": tasks})
    else:
        print_stdout(*map(_format_task, tasks), f"No errors. {experiment.summary}.", sep="\n\n")


def _describe_task(group: TaskGroup, seed: int, with_entropy: bool) -> dict[str, Any]:
    entropy_lines = _describe_entropy(group, seed) if with_entropy else []
    return {
        "name": group.name,
        "type": group.task.type,
        "description": [*group.task.describe(seed), *entropy_lines],
        "arms": [arm.name for arm in group.arms],
        "notes": group.notes,
    }


def _format_task(task: dict[str, Any]) -> str:
    arms = ", ".join(task["arms"][:MAX_LISTED_ARMS])
    if (omitted_count := len(task["arms"]) - MAX_LISTED_ARMS) > 0:
        arms += f" and {omitted_count:,} more"
    title = f"{task['name']} ({task['type']})"
    return "\n  ".join([title, *task["description"], f"arms: {arms}", *task["notes"]])


def _describe_entropy(group: TaskGroup, seed: int) -> list[str]:
    repeat, streams = group.task.create_repeat(seed, 0), gaexp.RandomStreams((seed,))
    if (data := repeat.get_injected_arguments(0, streams, gaexp.Budget(), {})["data"]) is None:
        return []
    raw_entropies = zip(data.inputs, compute_entropies(data.train.raw), strict=True)
    raw = ", ".join(f"{feature.name} {bits:.2f}" for feature, bits in raw_entropies)
    scaled = ", ".join(f"{bits:.2f}" for bits in compute_entropies(data.train.x))
    title = f"entropy in bits over {ENTROPY_BIN_COUNT} bins"
    return [f"{title}, as read: {raw}", f"and as trained on: {scaled}"]


def _serialize_diagnostics(diagnostics: list[Diagnostic], ok: bool) -> dict[str, object]:
    return {"format": 1, "ok": ok, "diagnostics": list(map(_serialize_diagnostic, diagnostics))}


def _serialize_diagnostic(diagnostic: Diagnostic) -> dict[str, object]:
    span = diagnostic.span
    return {
        "severity": diagnostic.severity,
        "code": diagnostic.code,
        "message": diagnostic.message,
        "hint": diagnostic.hint,
        **({"file": span.source.name, "line": span.line, "column": span.column} if span else {}),
    }


def run_spec(
    spec: options.Spec,
    overrides: options.Overrides = None,
    plugins: options.Plugins = None,
    store: options.StoreDirectory = None,
    workers: Annotated[
        int | None, Option(min=1, metavar="N", help="Worker processes. Default: one per core.")
    ] = None,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")
    ] = None,
    timeout: Annotated[
        float, Option(min=1, metavar="SECONDS", help="Fail a trial if one step takes longer.")
    ] = DEFAULT_STEP_TIMEOUT_SECONDS,
    call_timeout: Annotated[
        float | None,
        Option(metavar="SECONDS", help="Kill a call of a Python objective that takes longer."),
    ] = None,
    fresh: Annotated[bool, Option("--fresh", help="Recompute stored trials.")] = False,
    against: options.ReferenceArm = None,
    as_json: options.Json = False,
) -> None:
    """Run the trials not yet stored, then print the comparison."""
    try:
        experiment = options.load_experiment(spec, overrides, plugins)
        with display_progress() as progress_callback:
            results = gaexp.run(
                experiment,
                store=store,
                workers=workers,
                cluster=cluster,
                timeout=timeout,
                call_timeout=call_timeout,
                fresh=fresh,
                against=against,
                progress_callback=progress_callback,
            )
    except KeyboardInterrupt:
        print_stderr("Stopped. Run the same command to resume.")
        raise Exit(options.EXIT_INTERRUPTED) from None
    _print_and_exit(results, as_json)


def show_results(
    spec: options.Spec,
    overrides: options.Overrides = None,
    plugins: options.Plugins = None,
    store: options.StoreDirectory = None,
    against: options.ReferenceArm = None,
    run: options.RunNumber = None,
    show_all: Annotated[bool, Option("--all", help="Print every arm, note and verdict.")] = False,
    as_json: options.Json = False,
) -> None:
    """Print the stored results of a spec, and the verdict."""
    results = options.load_results(spec, overrides, plugins, store, run)
    _print_and_exit(results.against(against), as_json, show_all)


def _print_and_exit(results: gaexp.Results, as_json: bool, show_all: bool = False) -> None:
    if as_json:
        options.print_json(results.to_json())
    else:
        print_results(results, show_all)
    raise Exit(options.EXIT_FAILURE if results.has_failures else 0)


def write_report(
    spec: options.Spec,
    output: Annotated[
        Path | None,
        Option(
            "-o", "--output", metavar="FILE", help=".html, .md, .tex or .csv. Default: NAME.html."
        ),
    ] = None,
    overrides: options.Overrides = None,
    plugins: options.Plugins = None,
    store: options.StoreDirectory = None,
    against: options.ReferenceArm = None,
    run: options.RunNumber = None,
    force: options.Force = False,
) -> None:
    """Write the stored results as a report, with tables and figures."""
    results = options.load_results(spec, overrides, plugins, store, run)
    path, *images = gaexp.write_report(
        results.against(against), output or f"{spec.stem}.html", force=force
    )
    suffix = f", and {format_count(len(images), 'figure')} beside it" if images else ""
    print_stderr(*results.notices, f"Wrote {path}{suffix}.", sep="\n")
    raise Exit(options.EXIT_FAILURE if results.has_failures else 0)

"""The arguments, exit codes and helpers that several commands use."""

import json
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import gaexp
from gaexp.cli.streams import print_stderr, print_stdout
from gaexp.diagnostics import Diagnostic
from gaexp.exceptions import SpecError

EXIT_FAILURE, EXIT_INVALID_INPUT, EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 1, 2, 130, 141

Spec = Annotated[Path, Argument(metavar="SPEC", help="The .gax file.")]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="PATH=VALUE", help="Override a setting, as in bp.epochs=100."),
]
Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE", help="Load components from a Python file."),
]
StoreDirectory = Annotated[
    Path | None,
    Option(
        "--store", metavar="DIR", help="The result store. Default: .gaexp/NAME beside the spec."
    ),
]
ReferenceArm = Annotated[
    str | None,
    Option("--against", metavar="ARM", help="Compare every other arm with this one only."),
]
RunNumber = Annotated[
    int | None,
    Option("--run", metavar="N", help="Use this run from `gaexp runs SPEC`."),
]
Force = Annotated[bool, Option("--force", help="Replace a file that gaexp did not write.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


def load_experiment(
    spec: Path, overrides: list[str] | None, plugins: list[Path] | None
) -> gaexp.Experiment:
    """Check `spec`, and print its warnings to stderr."""
    with redirect_stdout(sys.stderr):  # a plugin's output must not mix with the results
        experiment = gaexp.check(spec, set=overrides or (), plugins=plugins or ())
    for warning in experiment.warnings:
        print_stderr(warning)
    return experiment


def load_results(
    spec: Path,
    overrides: list[str] | None,
    plugins: list[Path] | None,
    store: Path | None,
    run: int | None,
) -> gaexp.Results:
    """Return the stored results of `spec`, or those of the recorded `run`."""
    if run is not None:
        with redirect_stdout(sys.stderr):
            return gaexp.show(
                spec, set=overrides or (), plugins=plugins or (), store=store, run=run
            )
    try:
        experiment = load_experiment(spec, overrides, plugins)
    except SpecError as error:
        with suppress(SpecError):  # there is no store
            if runs := [r for r in gaexp.list_runs(spec, store=store) if r.spec_name == spec.name]:
                message = "the recorded runs do not need a valid spec or data"
                hint = f"Add --run {runs[-1].number} for the latest. `gaexp runs SPEC` lists them."
                note = Diagnostic(message, None, hint, "warning", code="stale-results")
                error = SpecError([*error.diagnostics, note])
        raise error from None
    return gaexp.show(experiment, store=store)


def print_json(value: object) -> None:
    print_stdout(json.dumps(value, allow_nan=False))

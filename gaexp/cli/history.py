"""The commands on the recorded runs of a store: `runs` and `gc`."""

import shlex
import sys
from dataclasses import asdict
from typing import Annotated

from typer import Option, confirm

import gaexp
from gaexp.cli import options
from gaexp.cli.streams import print_stdout
from gaexp.results.formatting import format_timestamp
from gaexp.utils.formatting import format_count
lazy from gaexp.results.loading import RunSummary
lazy from gaexp.store.database import Store, get_default_store_directory
lazy from gaexp.store.history import RunHistory, find_garbage
lazy from gaexp.store.locking import acquire_lock


def list_runs(
    spec: options.Spec, store: options.StoreDirectory = None, as_json: options.Json = False
) -> None:
    """List the recorded runs, and the code that made each."""
    runs = gaexp.list_runs(spec, store=store)
    if as_json:
        options.print_json({"format": 1, "runs": list(map(asdict, runs))})
    else:
        hint = "To use one, pass --run N to show, report, export or predict."
        print_stdout(*map(_format_run, runs), hint, sep="\n")


def _format_run(run: RunSummary) -> str:
    command = shlex.join([run.spec_name, *[*("--set", override) for override in run.overrides]])
    states = ", ".join(f"{count:,} {state}" for state, count in run.state_counts.items())
    title = f"run {run.number} of {format_timestamp(run.start_time)}"
    return f"{title}: {command}\n  {states}; made by {run.code}"


def collect_garbage(
    spec: options.Spec,
    store: options.StoreDirectory = None,
    keep: Annotated[
        int | None, Option(min=1, metavar="N", help="Also drop all but this spec's latest N runs.")
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask for confirmation.")] = False,
) -> None:
    """List and drop stored trials that no recorded run refers to."""
    store_directory = store or get_default_store_directory(spec)
    database = Store(store_directory)
    with acquire_lock(store_directory):
        garbage = find_garbage(RunHistory(database, spec), keep)
        sizes = garbage.trial_sizes
        if not garbage.runs and not sizes:
            print_stdout(
                "Nothing to drop. To drop old runs and the trials only they use, pass --keep N."
            )
            return
        for run in garbage.runs:
            trainers = [trial.arm.trainer for trial in run.plan.iter_trials() if trial.key in sizes]
            title = f"run {run.number} of {format_timestamp(run.start_time)}"
            trials = format_count(len(trainers), "trial")
            print_stdout(f"{title}: {trials} to drop", *dict.fromkeys(trainers), sep="\n  ")
        megabytes = sum(sizes.values()) / 1e6
        print_stdout(f"Total: {format_count(len(sizes), 'trial')}, {megabytes:.1f} MB.")
        if yes or (sys.stdin.isatty() and confirm("Drop them?", err=True)):
            database.delete_records(garbage.runs, sizes)
            print_stdout("Dropped.")
        else:
            print_stdout("Nothing was dropped. To drop them, pass --yes.")

"""Checking, running and showing a spec. All front ends call these functions."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from gaexp.components.hooks import HookManager
from gaexp.components.loader import Plugin, load_registry
from gaexp.diagnostics import Source
from gaexp.exceptions import Refusal
from gaexp.experiment.checker import check_spec
from gaexp.experiment.experiment import Experiment
from gaexp.language.document import read_source
from gaexp.utils.limits import DEFAULT_STEP_TIMEOUT_SECONDS
lazy from gaexp.execution.planning import build_plan
lazy from gaexp.execution.scheduler import ProgressCallback, RunOptions, RunStatus
lazy from gaexp.results.loading import (
    RunSummary,
    attach_experiment,
    load_current_results,
    load_recorded_results,
    summarize_runs,
)
lazy from gaexp.results.results import Results, find_reference_arm, format_trial_row
lazy from gaexp.store.database import Store, get_default_store_directory
lazy from gaexp.store.history import RunHistory, restore_environment
lazy from gaexp.store.locking import acquire_lock

type SpecLike = str | os.PathLike[str] | Source | Experiment
"""A path, .gax source text (a string with a newline), a `Source`, or a checked `Experiment`."""
type StorePath = str | os.PathLike[str] | None

TEXT_SPEC_NAME = "<spec>"


def check(
    spec: SpecLike,
    *,
    data: Mapping[str, Any] | None = None,
    plugins: Iterable[Plugin] = (),
    set: Sequence[str] = (),
) -> Experiment:
    """Validate `spec` and return its experiment. Raises `SpecError` with all errors.

    `data` maps the name of a dataset to a DataFrame that replaces its source. `plugins` are files,
    modules or declared functions. `set` lists overrides such as ``"bp.epochs=100"``.
    """
    if isinstance(spec, Experiment):
        return spec
    if not isinstance(data, Mapping | None):
        message = "`data` must map dataset names to DataFrames"
        raise Refusal(message, 'For example: data={"fulda": frame}', code="invalid-argument")
    overrides = [set] if isinstance(set, str) else set
    if isinstance(spec, str) and "\n" in spec:
        spec = Source(TEXT_SPEC_NAME, spec, Path.cwd())
    source = spec if isinstance(spec, Source) else read_source(Path(spec))
    return check_spec(source, load_registry(plugins), overrides, data)


def run(
    spec: SpecLike,
    *,
    data: Mapping[str, Any] | None = None,
    plugins: Iterable[Plugin] = (),
    set: Sequence[str] = (),
    store: StorePath = None,
    workers: int | None = None,
    cluster: Any = None,
    timeout: float = DEFAULT_STEP_TIMEOUT_SECONDS,
    call_timeout: float | None = None,
    fresh: bool = False,
    against: str | None = None,
    progress_callback: ProgressCallback | None = None,
) -> Results:
    """Compute the trials that are not yet stored, or all if `fresh`, and return the results.

    `store` defaults to `.gaexp/NAME` in the spec's directory, or to memory for source text.
    `workers` defaults to the number of cores; `cluster`, a Dask client or address, replaces it.
    A step that exceeds `timeout` seconds, not counting the calls of a Python objective, fails its
    trial. `call_timeout` limits each such call, instead of the function's own `timeout`.
    `progress_callback` is called with a `RunStatus` several times a second. `against` is as for
    `Results.against`, and is validated first.
    """
    options = RunOptions(workers, cluster, timeout, fresh, call_timeout)
    experiment = check(spec, data=data, plugins=plugins, set=set)
    plan, hooks = build_plan(experiment), experiment.registry.hooks
    reference = None if against is None else find_reference_arm(plan, against)
    if hooks.hook.gaexp_trial_end.get_hookimpls():
        progress_callback = partial(_notify_trial_end, hooks, progress_callback)
    directory = resolve_store_directory(experiment.source, store)
    with acquire_lock(directory):
        database = Store(directory, "write")
        history = RunHistory(database, experiment.source.path)
        plan = history.resolve_plan(plan)
        hooks.notify_plugins("gaexp_run_start", experiment=experiment)
        scheduled_keys = options.run_plan(experiment, plan, database, progress_callback)
    results = Results(
        restore_environment(plan, database),
        database,
        experiment.registry,
        experiment=experiment,
        reference=reference,
        current_keys=plan.arm_keys,
    )
    keys = [trial.key for trial in plan.iter_trials() if trial.key in scheduled_keys]
    results.computed_count = sum(results.trial_results[key].state != "cancelled" for key in keys)
    if keys and (paths := history.find_changed_inputs(plan)):
        results.notices.append(
            f'"{paths[0]}", which a plugin reads, changed during the run. These results may be '
            "based on both versions, and the next run recomputes them."
        )
    hooks.notify_plugins("gaexp_run_end", results=results)
    return results


def show(
    spec: SpecLike,
    *,
    data: Mapping[str, Any] | None = None,
    plugins: Iterable[Plugin] = (),
    set: Sequence[str] = (),
    store: StorePath = None,
    run: int | None = None,
) -> Results:
    """Return the stored results of `spec`. Trials that are not stored are pending.

    An upgrade changes every trial key, so this falls back to the most complete run with the same
    settings, data and plugins. `run` instead selects a recorded run by its number, whatever the
    spec, its data and its plugins are now.
    """
    if run is not None:
        if set:
            hint = "A recorded run has the overrides that it ran with."
            raise Refusal("--run cannot be combined with --set", hint, code="invalid-argument")
        source = _locate_source(spec)
        history = _open_history(source, store)
        registry = spec.registry if isinstance(spec, Experiment) else load_registry(plugins)
        results = load_recorded_results(history.get_run(run), history.store, registry)
        return attach_experiment(results, source, data)
    experiment = check(spec, data=data, plugins=plugins, set=set)
    return load_current_results(_open_history(experiment.source, store), experiment)


def list_runs(spec: SpecLike, *, store: StorePath = None) -> list[RunSummary]:
    """Summarize each run in the store of `spec`, oldest first. The spec need not be valid."""
    return summarize_runs(_open_history(_locate_source(spec), store).store)


def _locate_source(spec: SpecLike) -> Source:
    """Return the name and directory of `spec`, without reading its file."""
    if isinstance(spec, Experiment | Source):
        return spec.source if isinstance(spec, Experiment) else spec
    if isinstance(spec, str) and "\n" in spec:
        return Source(TEXT_SPEC_NAME, spec, Path.cwd())
    return Source(os.fspath(spec), "", Path(spec).parent)


def _open_history(source: Source, store: StorePath) -> RunHistory:
    directory = resolve_store_directory(source, store)
    if directory is None and source.name != TEXT_SPEC_NAME:  # the runs of a deleted spec
        directory = get_default_store_directory(source.path)
    return RunHistory(Store(directory), source.path)


def resolve_store_directory(source: Source, store: StorePath = None) -> Path | None:
    """Return the store directory, or None (in memory) for source text without a file."""
    if store is not None:
        return Path(store)
    return get_default_store_directory(source.path) if source.path.is_file() else None


def _notify_trial_end(
    hooks: HookManager, progress_callback: ProgressCallback | None, status: RunStatus
) -> None:
    for trial, result in status.completed_trials:
        hooks.notify_plugins("gaexp_trial_end", trial=format_trial_row(trial, result))
    if progress_callback:
        progress_callback(status)

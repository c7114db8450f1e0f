"""Loads from a store the results of a spec as it is now, or those of any recorded run."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from gaexp.components.registry import Registry
from gaexp.diagnostics import Source
from gaexp.exceptions import SpecError
from gaexp.execution.planning import build_plan
from gaexp.experiment.checker import check_spec
from gaexp.experiment.experiment import Experiment
from gaexp.results.formatting import format_timestamp
from gaexp.results.results import Results
from gaexp.store.database import RunRecord, Store
from gaexp.store.history import RunHistory, restore_environment
from gaexp.store.records import PENDING, Plan


@dataclass(frozen=True)
class RunSummary:
    """A recorded run. Pass its `number` to `show` as `run`."""

    number: int
    spec_name: str
    overrides: list[str]
    start_time: float
    end_time: float | None
    """In seconds since the epoch. None while the run is active, and if it was interrupted."""
    state_counts: dict[str, int]
    """The number of its trials in each state."""
    code: str
    """The version of gaexp, and hashes of its code and of each plugin's."""
    environment: dict[str, str]


def summarize_runs(store: Store) -> list[RunSummary]:
    stored = store.get_trial_results()
    return [
        RunSummary(
            run.number,
            run.plan.spec_name,
            run.plan.overrides,
            run.start_time,
            run.end_time,
            dict(Counter(stored.get(t.key, PENDING).state for t in run.plan.iter_trials())),
            run.plan.code_description,
            run.plan.environment,
        )
        for run in reversed(list(store.iter_runs()))
    ]


def load_current_results(history: RunHistory, experiment: Experiment) -> Results:
    """Return the results of `experiment`, or else those that it had before gaexp was upgraded."""
    plan, stored = history.resolve_plan(build_plan(experiment)), history.store.get_trial_results()
    current_keys, run_number, reason, notices = plan.arm_keys, None, "", []
    run = history.find_run_before_upgrade(plan, stored)
    if run and (old_plan := _apply_presentation(run.plan, plan)):
        notices.append(f"{_describe_run(run)} `gaexp run` updates them to the current code.")
        if plan.plugin_hashes and not run.plan.code_hashes:
            notices.append("That run did not record the files that its plugins read.")
        plan, run_number = old_plan, run.number
    elif reason := history.explain_pending(plan, stored):
        notices.append(
            f"Trials are pending: {reason}. `gaexp run` computes them, and `gaexp runs` lists the "
            "earlier runs, which --run N shows."
        )
    return Results(
        restore_environment(plan, history.store),
        history.store,
        experiment.registry,
        experiment=experiment,
        trial_results={trial.key: stored.get(trial.key, PENDING) for trial in plan.iter_trials()},
        run_number=run_number,
        notices=notices,
        stale_reason=reason,
        current_keys=current_keys,
    )


def load_recorded_results(run: RunRecord, store: Store, registry: Registry) -> Results:
    """This needs neither the spec nor its data."""
    plan, notices = restore_environment(run.plan, store), [_describe_run(run)]
    return Results(plan, store, registry, run_number=run.number, notices=notices)


def attach_experiment(
    results: Results, source: Source, data: Mapping[str, Any] | None = None
) -> Results:
    """Check the recorded spec in the directory of `source`, as refits and some figures need it.

    It is attached unless it is now invalid, or has other settings or data. A notice is added
    unless it still has the same trial keys.
    """
    plan, results = results.plan, replace(results, source=source)
    with suppress(SpecError):
        source = replace(source, text=plan.spec_text)
        experiment = check_spec(source, results.registry, plan.overrides, data)
        current_plan = RunHistory(results.store, source.path).resolve_plan(build_plan(experiment))
        if current_plan.has_same_config(plan):
            results = replace(results, experiment=experiment, current_keys=current_plan.arm_keys)
    if all(key in results.current_keys for key in plan.arm_keys):
        return results
    notice = "gaexp, the data or a plugin has changed since this run, or is unavailable."
    return replace(results, notices=[*results.notices, notice])


def _apply_presentation(stored: Plan, current: Plan) -> Plan | None:
    """Copy from `current` the settings that change no trial. None if `stored` lacks its metric."""
    tasks = []
    for old, new in zip(stored.tasks, current.tasks, strict=True):
        if new.metric and new.metric.partition(".")[0] not in old.higher_is_better:
            return None
        tasks.append(replace(old, metric=new.metric))
    return replace(
        stored,
        title=current.title,
        spec_text=current.spec_text,
        overrides=current.overrides,
        repeats=current.repeats,
        tasks=tasks,
    )


def _describe_run(run: RunRecord) -> str:
    started, code = format_timestamp(run.start_time), run.plan.code_description
    return f"These are the results of run {run.number} of {started}, made by {code}."

"""The recorded runs of a spec, and how they relate to its current plan."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from gaexp.exceptions import Refusal
from gaexp.serialization.codec import compute_fingerprint
from gaexp.store.database import RunRecord, Store, get_default_store_directory
from gaexp.store.records import CORE_NAME, PENDING, Plan, PlannedArm, TrialResult
from gaexp.utils.file_tracking import find_changed_files
from gaexp.utils.formatting import format_suggestion

MAX_LISTED_FILES = 5


@dataclass(frozen=True)
class RunHistory:
    """The runs in `store`, as seen from the spec at `spec_path`, which need not exist."""

    store: Store
    spec_path: Path

    @property
    def relative_spec_path(self) -> str:
        """The value of `Plan.spec_path` for this spec."""
        path, directory = self.spec_path.absolute(), self.store.directory
        if not directory or directory.resolve() == get_default_store_directory(path).resolve():
            return ""
        with suppress(ValueError):  # on Windows, a path on another drive stays absolute
            return Path(os.path.relpath(path.resolve(), directory.resolve())).as_posix()
        return str(path)

    def iter_runs(self) -> Iterator[RunRecord]:
        """Yield this spec's runs, the latest first. A store may also hold those of other specs."""
        paths = ("", self.relative_spec_path)
        for run in self.store.iter_runs():
            if run.plan.spec_name == self.spec_path.name and run.plan.spec_path in paths:
                yield run

    def get_run(self, number: int) -> RunRecord:
        if run := next((run for run in self.store.iter_runs() if run.number == number), None):
            return run
        hint = format_suggestion("", [str(run.number) for run in self.store.iter_runs()], "It has")
        raise Refusal(
            f'the store "{self.store.directory}" has no run {number}', hint, code="no-results"
        )

    def resolve_plan(self, plan: Plan) -> Plan:
        """Give each arm the key that belongs to the current content of the files that it reads.

        Those files are known only once a trial has run. So the first version keeps the planned key,
        and each other version gets a suffix: the results of earlier runs are never replaced.
        """
        digests = self.store.get_file_digests()
        versions: dict[str, list[str]] = {}
        for key in digests:
            versions.setdefault(key.partition(".")[0], []).append(key)

        def resolve_arm(arm: PlannedArm) -> PlannedArm:
            if not (keys := versions.get(arm.key)):
                return arm
            new_key = f"{arm.key}.{compute_fingerprint(keys)[:12]}"
            current = (key for key in keys if not self._find_changed_files(digests[key]))
            return replace(arm, key=next(current, new_key))

        tasks = [replace(task, arms=list(map(resolve_arm, task.arms))) for task in plan.tasks]
        return replace(plan, tasks=tasks, spec_path=self.relative_spec_path)

    def find_changed_inputs(self, plan: Plan) -> list[str]:
        """Return the files that the plugins of `plan` read, and that have changed since."""
        stored = self.store.get_file_digests()
        all_digests = [plan.file_digests, *(stored[key] for key in plan.arm_keys & stored.keys())]
        return sorted({*self._find_changed_files(digests) for digests in all_digests})

    def find_run_before_upgrade(
        self, plan: Plan, results: Mapping[str, TrialResult]
    ) -> RunRecord | None:
        """Find the most complete run that differs from `plan` only in gaexp's own code.

        Return None unless it has fewer unfinished trials than `plan` has in `results`.
        """
        best, min_count = None, count_unfinished(plan, results)
        for run in self.store.iter_runs() if min_count else ():
            count = count_unfinished(replace(run.plan, repeats=plan.repeats), results)
            if count < min_count and plan.has_same_config(run.plan) and self._is_current(run, plan):
                best, min_count = run, count
        return best

    def explain_pending(self, plan: Plan, results: Mapping[str, TrialResult]) -> str:
        """Say what has changed since the spec last ran, if that left trials of `plan` pending."""
        trials = plan.iter_trials()
        pending_keys = {t.arm.key for t in trials if results.get(t.key, PENDING).state == "pending"}
        runs = list(self.iter_runs()) if pending_keys else []
        if not runs or any(pending_keys <= run.plan.arm_keys for run in runs):
            return ""
        run = next((run for run in runs if run.plan.overrides == plan.overrides), runs[0])
        return f"{self._describe_change(run, plan)} since run {run.number}"

    def _describe_change(self, run: RunRecord, plan: Plan) -> str:
        stored = run.plan
        if files := self.find_changed_inputs(stored):
            paths = ", ".join(f'"{path}"' for path in files[:MAX_LISTED_FILES])
            return f"{paths}, which a plugin reads, changed"
        hashes = stored.code_hashes
        if names := [n for n, h in plan.plugin_hashes.items() if hashes.get(n, h) != h]:
            return f"the code of {', '.join(names)} changed"
        if plan.has_same_config(stored):
            return "gaexp changed, and its plugins may have changed"
        if stored.overrides != plan.overrides:
            return "the --set options changed"
        if stored.spec_text != plan.spec_text:
            return "the spec or its data changed"
        if hashes.get(CORE_NAME) != plan.code_hashes[CORE_NAME]:
            return "the data, an imported spec, or how gaexp interprets them changed"
        if hashes.keys() != plan.code_hashes.keys():
            return "the set of plugins changed"
        return "the data or an imported spec changed"

    def _is_current(self, run: RunRecord, plan: Plan) -> bool:
        """Return whether `run` had the plugin code and input files that `plan` has."""
        if not run.plan.code_hashes:  # format 1 has no hashes of plugins
            return plan.plugin_modified_time < run.start_time
        has_same_code = {*run.plan.plugin_hashes.values()} <= {*plan.plugin_hashes.values()}
        return has_same_code and not self.find_changed_inputs(run.plan)

    def _find_changed_files(self, digests: Mapping[str, str]) -> list[str]:
        return find_changed_files(digests, self.spec_path.parent.resolve())


def count_unfinished(plan: Plan, results: Mapping[str, TrialResult]) -> int:
    states = (results.get(trial.key, PENDING).state for trial in plan.iter_trials())
    return sum(state in ("pending", "cancelled") for state in states)


def restore_environment(plan: Plan, store: Store) -> Plan:
    """Give `plan` the versions that computed its results. They are no part of a trial's key."""
    runs = store.find_computing_runs({trial.key for trial in plan.iter_trials()})
    versions = {
        name: dict.fromkeys(run.plan.environment.get(name, version) for run in runs) or [version]
        for name, version in plan.environment.items()
    }
    return replace(plan, environment={name: " and ".join(v) for name, v in versions.items()})


@dataclass(frozen=True)
class Garbage:
    """The runs and trials that `gaexp gc` deletes."""

    runs: list[RunRecord]
    trial_sizes: dict[str, int]
    """In bytes, by key."""


def find_garbage(history: RunHistory, keep: int | None = None) -> Garbage:
    """Find the spec's runs before the latest `keep`, and the trials that no other run refers to.

    The latest run that ended is kept too, so that an interrupted one never displaces it.
    """
    store, own_runs = history.store, list(history.iter_runs())
    old_runs: list[RunRecord] = []
    # A run that recorded no path may belong to a spec of the same name in another directory.
    for path in dict.fromkeys(run.plan.spec_path for run in own_runs) if keep else ():
        runs = [run for run in own_runs if run.plan.spec_path == path]
        last_ended = next((run for run in runs if run.end_time), None)
        old_runs += [run for run in runs[keep:] if run is not last_ended]
    old_numbers = {run.number for run in old_runs}
    retained = (run for run in store.iter_runs() if run.number not in old_numbers)
    live_keys = {trial.key for run in retained for trial in run.plan.iter_trials()}
    sizes = {key: size for key, size in store.get_trial_sizes().items() if key not in live_keys}
    return Garbage(old_runs, sizes)

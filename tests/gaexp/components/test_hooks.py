import json
import pickle
import threading

import pytest

import gaexp

SPEC = "repeats = 3\nproblem p = sphere\ntrainer t = ga { population = 4, generations = 2 }\n"
LOGGER = """import json, gaexp

@gaexp.hookimpl
def gaexp_trial_end(trial):
    with open("trials.jsonl", "a") as file:
        print(json.dumps(trial), file=file)
"""


class Tracker:
    def __init__(self):
        self.events, self.unpicklable = [], threading.Lock()

    @gaexp.hookimpl
    def gaexp_run_start(self, experiment):
        self.events.append(experiment)

    @gaexp.hookimpl
    def gaexp_trial_end(self, trial):
        self.events.append(trial)

    @gaexp.hookimpl
    def gaexp_run_end(self, results):
        self.events.append(results)


class FailingTracker:
    @gaexp.hookimpl
    def gaexp_run_start(self):
        raise ConnectionError("offline")

    @gaexp.hookimpl
    def gaexp_trial_end(self):
        raise SystemExit(1)

    @gaexp.hookimpl
    def gaexp_run_end(self):
        raise ConnectionError("offline")


def test_run_calls_lifecycle_hooks_in_order_and_keeps_progress_callback():
    tracker, statuses = Tracker(), []
    results = gaexp.run(SPEC, plugins=[tracker, tracker], progress_callback=statuses.append)
    first, *trials, last = tracker.events
    assert first is results.experiment
    assert last is results
    assert sorted(trials, key=lambda trial: trial["repeat"]) == results.to_json()["trials"]
    assert statuses[-1].finished_count == 3


def test_run_does_not_call_trial_end_for_reused_trials(tmp_path):
    gaexp.run(SPEC, store=tmp_path, workers=1)
    tracker = Tracker()
    results = gaexp.run(SPEC, plugins=[tracker], store=tmp_path, workers=1)
    assert tracker.events == [results.experiment, results]


def test_run_warns_about_failing_hook_and_calls_other_plugins():
    before, after = Tracker(), Tracker()
    with pytest.warns(UserWarning, match="FailingTracker") as warnings:
        results = gaexp.run(SPEC, plugins=[before, FailingTracker(), after], workers=1)
    assert list(results.trials["state"]) == ["done"] * 3
    assert len(before.events) == len(after.events) == len(warnings) == 5


def test_run_calls_hook_function_passed_as_plugin():
    states = []

    @gaexp.hookimpl
    def gaexp_trial_end(trial):
        states.append(trial["state"])

    gaexp.run(SPEC, plugins=[gaexp_trial_end], workers=1)
    assert states == ["done"] * 3


def test_run_command_calls_hook_of_plugin_file_once_per_trial(run_cli, write_file, tmp_path):
    write_file("spec.gax", SPEC)
    write_file("logger.py", LOGGER)
    assert run_cli("run", "spec.gax", "--plugin", "logger.py", "--workers", 2).returncode == 0
    trials = map(json.loads, (tmp_path / "trials.jsonl").read_text().splitlines())
    assert sorted(trial["repeat"] for trial in trials) == [0, 1, 2]


def test_registry_hooks_are_separate_and_not_pickled():
    registry = gaexp.load_registry([Tracker()])
    registries = registry, registry.copy(), pickle.loads(pickle.dumps(registry))
    counts = [len(item.hooks.hook.gaexp_run_end.get_hookimpls()) for item in registries]
    assert counts == [1, 1, 0]
    assert not gaexp.load_registry().hooks.hook.gaexp_run_end.get_hookimpls()


def test_components_hook_selects_components(write_file):
    source = """import gaexp
@gaexp.component("mutation")
def listed(values): ...
@gaexp.component("mutation")
def unlisted(values): ...
@gaexp.hookimpl
def gaexp_components():
    yield listed
"""
    names = gaexp.load_registry([write_file("mine.py", source)]).list_names("mutation")
    assert {"listed", "unlisted"} & set(names) == {"listed"}


def test_load_registry_unregisters_hooks_of_failing_plugin(install_plugin):
    install_plugin(f"{LOGGER}\n@gaexp.hookimpl\ndef gaexp_components():\n    yield 1 / 0")
    registry = gaexp.load_registry()
    assert [warning.code for warning in registry.warnings] == ["plugin-load-failed"]
    assert not registry.hooks.hook.gaexp_trial_end.get_hookimpls()

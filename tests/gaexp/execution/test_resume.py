"""An interrupted run ends with results that are bit-identical to an uninterrupted one.

GAEXP_KILLS sets how often real runs are killed.
"""

import os
import random
import resource
import signal
import sys
import time
from dataclasses import dataclass, field

import pytest

import gaexp
from gaexp.execution.planning import build_plan
from gaexp.execution.trial import Job, Trial
from gaexp.store import locking
from gaexp.store.database import Store
from gaexp.store.records import TrialResult, TrialUpdate

SURFACE = """
let effort = 1
dataset d { source = sample {
  variables { x = real(0, 3, size = 3) }, value = sin(x[0]) * x[1], rows = 2000
} }
"""
FAMILIES = {
    "ga": """
        let effort = 1
        problem p = rastrigin(dimensions = 20)
        trainer search = ga { population = 40, generations = 40 * effort } then polish
        trainer blind = random_search
    """,
    "networks": f"""{SURFACE}
        trainer hybrid = ga {{ population = 10, generations = 3 * effort }}
          then backprop {{ starts = 2, epochs = 20 }}
        trainer small_batches = backprop {{ rule = adam, batch = 8, epochs = 2 * effort + 150 }}
        trainer probing = backprop {{ rule = lbfgs, epochs = 20 + effort }}
    """,
    "maps": f"""{SURFACE}
        let map = som {{ size = [8, 8], epochs = 5 + effort / 2 - 0.5 }}
        trainer counter = map then counterpropagation
        trainer fed = map then backprop {{ epochs = 20 }}
        trainer radial = rbf_knn
    """,
    "evolve": f"""{SURFACE}
        trainer evolved = evolve(
          backprop {{ epochs = 10 * effort, network {{ hidden = [pick(2..9)] }} }},
          inputs = true, by = ga {{ population = 6, generations = 2 }},
        )
    """,
    "python": """
        let effort = 1
        problem p {
          variables { x = real(-2, 2, size = 3), n = integer(0, 5) }
          minimize = simulate(x, n)[0]
          subject_to = [simulate(x, n)[1] <= 3]
        }
        trainer search = ga { population = 20, generations = 3 + (effort - 1) / 10 }
          then polish { effort = 100 }
        trainer blind = random_search { samples = 10 + 2 * effort }
    """,
}
SIMULATOR = """
import time
import gaexp

@gaexp.function(timeout=600)
def simulate(x, n):
    time.sleep(0.002)
    return [x @ x + 1 / n, x.sum() + n]  # raises for n = 0
"""


@pytest.fixture
def simulator_path(write_file, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))  # a plugin's directory is appended
    return write_file("simulator.py", SIMULATOR)


def run_trial(experiment, arm, task, deadline):
    """Return the final update and all checkpoints. The trial is rebuilt from each."""
    checkpoints = [None]
    while True:
        job = Job("key", "", "", None, 0, 0, checkpoints[-1])
        update = Trial(job, task, arm.chain, experiment.registry).advance(deadline)
        if update.result.state != "pending":
            return update, checkpoints
        checkpoints.append(update.artifacts["checkpoint"])


@pytest.mark.parametrize("family", FAMILIES)
def test_trial_resumed_after_every_step_is_identical(family, simulator_path):
    experiment = gaexp.check(FAMILIES[family], plugins=[simulator_path])
    (group,) = experiment.task_groups
    checkpoint_count = 0
    for arm in group.arms:
        uninterrupted, _ = run_trial(experiment, arm, group.task, float("inf"))
        interrupted, checkpoints = run_trial(experiment, arm, group.task, 0)
        assert uninterrupted.result.state == "done", uninterrupted.result.error
        assert interrupted.artifacts == uninterrupted.artifacts
        assert interrupted.result.metrics == uninterrupted.result.metrics
        assert interrupted.result.evaluations == uninterrupted.result.evaluations
        checkpoint_count += len(checkpoints) - 1
    assert checkpoint_count >= 3


@pytest.fixture
def run_and_kill(start_process, wait_until, get_revision):
    """Kills a run shortly after it stores an update. Returns whether it was still running."""

    def kill_run(rng, store, *arguments):
        before = get_revision(store)
        run = start_process("run", *arguments, "--store", store)
        wait_until(lambda: get_revision(store) > before or run.poll() is not None)
        time.sleep(rng.uniform(0, 0.3))
        if run.poll() is None:
            os.killpg(run.pid, rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT]))
        run.communicate()
        return run.returncode != 0

    return kill_run


@pytest.mark.parametrize("family", FAMILIES)
def test_killed_run_resumes_to_identical_results(
    family, write_file, run_and_kill, snapshot_trials, simulator_path, tmp_path
):
    spec, effort = write_file("s.gax", FAMILIES[family]), "effort=301"
    options = {"set": [effort], "plugins": [simulator_path]}
    arguments = (spec, "--set", effort, "--plugin", simulator_path)
    expected = snapshot_trials(gaexp.run(spec, store=tmp_path / "uninterrupted", **options))
    rng, expected_kills = (
        random.Random(family),
        int(os.environ.get("GAEXP_KILLS", 10)) // len(FAMILIES),
    )
    kills = 0
    for attempt in range(4 * expected_kills):
        store = tmp_path / f"attempt {attempt}"
        while kills < expected_kills and run_and_kill(rng, store, *arguments):
            kills += 1
        assert snapshot_trials(gaexp.run(spec, store=store, **options)) == expected
        if kills == expected_kills:
            break
    assert kills == expected_kills


SWEEP = """
problem p = sphere(dimensions = 2)
trainer g = ga { population = sweep(4..7), generations = 3 }
repeats = 3
"""


def test_run_computes_only_missing_trials_of_sweep(write_file):
    spec = write_file("s.gax", SWEEP)
    results = gaexp.run(spec)
    results.store.delete_records([], [trial.key for trial in results.plan.iter_trials()][5:])
    assert gaexp.run(spec).computed_count == 7
    assert gaexp.run(spec, set=["g.population=sweep(9, 4..7)"]).computed_count == 3


def test_unreadable_checkpoint_warns_and_restarts_trial(write_file, snapshot_trials, tmp_path):
    spec = write_file("s.gax", SWEEP)
    experiment = gaexp.check(spec)
    group, trial = experiment.task_groups[0], next(build_plan(experiment).iter_trials())
    checkpoint = run_trial(experiment, group.arms[0], group.task, 0)[1][-1]
    corrupt = checkpoint[:-20] + bytes([checkpoint[-20] ^ 1]) + checkpoint[-19:]
    Store(tmp_path, "write").save_updates(
        [TrialUpdate(trial.key, TrialResult(progress=0.5), {"checkpoint": corrupt})]
    )
    with pytest.warns(RuntimeWarning, match="checkpoint") as warnings:
        restarted = gaexp.run(spec, store=tmp_path)
    assert [str(warning.message).partition(":")[0] for warning in warnings] == [str(trial)]
    assert snapshot_trials(restarted) == snapshot_trials(gaexp.run(spec))


def make_trainer(start):
    """The trainer takes three steps, and its state includes the value of `start()`."""

    @gaexp.component("trainer", name="counting", tasks=("problem",), takes=("candidates",))
    class Counting:
        def __init__(self, objective, rng, previous):
            self.point = [block.draw(1, rng) for block in objective.space]
            self.objective = objective

        def start(self):
            return {"steps": 0, "payload": start()}

        def step(self, state):
            state["steps"] += 1
            return state["steps"] / 3

        def result(self, state):
            return gaexp.Result(None, self.point, self.objective.evaluate(self.point))

    return Counting


def make_local_record():
    @dataclass
    class Late(gaexp.Record):
        value: int = 0

    return Late()


@dataclass
class Derived(gaexp.Record):
    value: int = field(init=False, default=0)


def run_after_random_search(trainer):
    spec = "problem p = sphere(2)\ntrainer t = random_search { samples = 2 } then counting"
    experiment = gaexp.check(spec, plugins=[trainer])
    group = experiment.task_groups[0]
    return run_trial(experiment, group.arms[0], group.task, 0)[0].result


@pytest.mark.parametrize(
    ("start", "cause"),
    [(make_local_record, "the class Late is defined only"), (Derived, "argument 'value'")],
)
def test_checkpoint_validator_fails_trial_with_unloadable_state(start, cause):
    result = run_after_random_search(make_trainer(start))
    assert result.state == "failed"
    assert '"counting" cannot be read back from a checkpoint' in result.error_summary
    assert cause in result.error_summary
    (case,) = gaexp.testing.cases(make_trainer(start))
    with pytest.raises(gaexp.Refusal, match=cause):
        case.run()


def test_checkpoint_validator_accepts_local_class_loaded_with_plugin():
    record = make_local_record()
    assert run_after_random_search(make_trainer(lambda: record)).state == "done"


def test_run_stops_on_full_disk_and_loses_no_result(
    write_file, start_process, snapshot_trials, tmp_path
):
    spec = write_file("s.gax", SWEEP.replace("repeats = 3", "repeats = 100"))
    expected = snapshot_trials(gaexp.run(spec, store=tmp_path / "unlimited"))
    run = start_process(
        "run", spec, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (150_000,) * 2)
    )
    stderr = run.communicate()[1]
    assert run.returncode == 2
    assert "[store-unusable]" in stderr
    assert "disk" in stderr
    assert "Traceback" not in stderr
    resumed = gaexp.run(spec)
    assert 0 < resumed.computed_count < 400
    assert snapshot_trials(resumed) == expected


def test_fresh_run_keeps_old_results_until_replaced_and_resumes(write_file):
    spec = write_file("s.gax", SWEEP)
    directory = gaexp.run(spec).store.directory

    def make_stop_callback(command):
        return lambda status: status.finished_count and locking.send_command(directory, command)

    cancelled = gaexp.run(
        spec, fresh=True, workers=1, progress_callback=make_stop_callback("cancel")
    )
    assert cancelled.trials["state"].eq("done").all()
    with pytest.raises(KeyboardInterrupt):
        gaexp.run(spec, fresh=True, workers=1, progress_callback=make_stop_callback("pause"))
    assert gaexp.show(spec).trials["state"].eq("done").all()
    assert 0 < gaexp.run(spec, fresh=True).computed_count < 12

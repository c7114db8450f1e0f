"""A faulty plugin fails only the trials that use it, and edited code is never reused."""

import json
import os
import py_compile
import signal
from contextlib import nullcontext

import psutil
import pytest

import gaexp
from gaexp.store import locking
from gaexp.store.database import Store

FAULTY = """
import ctypes, pathlib, time
import gaexp

@gaexp.component("mutation")
def faulty(values, *, fault: str = "none"):
    print("chatter")
    if fault == "raises":
        raise ZeroDivisionError("on purpose")
    if fault == "crashes":
        ctypes.string_at(0)
    if fault == "hangs":
        pathlib.Path("hanging").touch()
        ctypes.PyDLL(None).sleep(3600)  # without releasing the GIL
    return values[:, None] if fault == "misshapen" else values
"""
SPEC = """
problem p = sphere(dimensions = 3)
trainer g = ga { population = 10, generations = 3, mutation = faulty(fault = sweep(%s)) }
trainer valid = ga { population = 10, generations = 3 }
"""


@pytest.fixture
def make_faulty_command(write_file):
    plugin = write_file("faulty.py", FAULTY)
    return lambda faults: ("run", write_file("s.gax", SPEC % faults), "--plugin", plugin)


def parse_trials(output):
    return {trial["cell"].get("fault", "valid"): trial for trial in json.loads(output)["trials"]}


def test_plugin_fault_fails_only_its_trial_and_names_plugin(make_faulty_command, run_cli):
    run = run_cli(*make_faulty_command('"raises", "misshapen", "crashes", "fine"'), "--json")
    trials = parse_trials(run.stdout)
    assert [trial["state"] for trial in trials.values()] == ["failed"] * 3 + ["done"] * 2
    assert "ZeroDivisionError: on purpose" in trials["raises"]["error"]
    assert "faulty.py" in trials["raises"]["error"]
    assert '"faulty"' in trials["misshapen"]["error"]
    assert 'died twice in the mutation "faulty"' in trials["crashes"]["error"]
    assert "g[fault=raises] on p, repeat 0 failed" in run.stderr
    assert run.returncode == 1


STUCK = """
import gaexp

@gaexp.component("trainer", tasks=("problem",))
def stuck(objective, rng, *, hangs: bool):
    while hangs:
        pass
    point = [block.draw(1, rng) for block in objective.space]
    return gaexp.Result(candidates=point, scores=objective.evaluate(point))
"""


def test_timeout_fails_hung_trial(write_file, run_cli):
    problem = "problem p { variables { x = real(0, 1) }, minimize = x }"
    spec = write_file("s.gax", f"{problem}\ntrainer t = stuck(hangs = sweep(true, false))")
    run = run_cli("run", spec, "--plugin", write_file("stuck.py", STUCK), "--json", "--timeout", 3)
    hanging, valid = json.loads(run.stdout)["trials"]
    assert 'one step of the trainer "stuck"' in hanging["error"]
    assert valid["state"] == "done"


def test_cancel_ends_hung_arm_while_store_is_locked(
    make_faulty_command, start_process, run_cli, wait_until, tmp_path
):
    arguments = make_faulty_command('"hangs", "fine"')
    run = start_process(*arguments, "--json", "--workers", 1)
    wait_until((tmp_path / "hanging").exists)
    second = run_cli(*arguments)
    assert second.returncode == 2
    assert "[store-locked]" in second.stderr
    assert f"process {run.pid}" in second.stderr
    locking.send_command(tmp_path / ".gaexp/s", "cancel", "g[fault=hangs]")
    trials = parse_trials(run.communicate()[0])
    assert [trial["state"] for trial in trials.values()] == ["cancelled", "done", "done"]


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_workers_exit_with_scheduler(
    signal_number, make_faulty_command, start_process, wait_until, tmp_path
):
    run = start_process(*make_faulty_command('"hangs"'))
    wait_until((tmp_path / "hanging").exists)
    workers = run.children(recursive=True)
    assert workers
    os.kill(run.pid, signal_number)
    stderr = run.communicate()[1]

    def has_exited(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(has_exited, workers)))
    assert run.returncode == (130 if signal_number == signal.SIGINT else -signal_number)
    assert "Traceback" not in stderr


def test_run_recomputes_after_edit_of_plugin_or_helper(write_file):
    helper = write_file("helper_of_bowl.py", "POWER = 2\n")
    source = "import gaexp\n@gaexp.function\ndef bowl(x):\n"
    source += "    import helper_of_bowl\n    return abs(x) ** helper_of_bowl.POWER\n"
    plugin = write_file("bowl.py", source)
    spec = write_file(
        "s.gax",
        "problem p { variables { x = real(2, 3) }, minimize = bowl(x) }\n"
        "trainer g = ga { generations = 20 }\n",
    )

    def run_spec():
        results = gaexp.run(spec, plugins=[plugin], workers=1)
        return results.computed_count, round(results.trials["best"].item())

    assert [run_spec(), run_spec()] == [(1, 4), (0, 4)]
    py_compile.compile(helper)
    mtime = helper.stat().st_mtime_ns
    helper.write_text("POWER = 3\n")
    os.utime(helper, ns=(mtime, mtime))  # as if within the same second
    assert run_spec() == (1, 8)
    plugin.write_text(source.replace("abs(x)", "(x + 1)"))
    assert run_spec() == (1, 27)


def test_trial_key_depends_on_closure_values(write_file):
    spec = write_file(
        "s.gax",
        "problem p { variables { x = real(0, 1) }, minimize = level(x) }\n"
        "trainer g = ga { generations = 1 }\n",
    )

    def find_minimum(height):
        @gaexp.function
        def level(x):
            return height

        return gaexp.run(spec, plugins=[level], workers=1).trials["best"].item()

    assert [find_minimum(1), find_minimum(2)] == [1, 2]


SWEEP = """
problem p = sphere(dimensions = 2)
trainer g = ga { population = sweep(4..7), generations = 3 }
repeats = 30
"""


@pytest.mark.parametrize("pauses", [False, True])
def test_run_status_reports_each_stored_trial_once(write_file, tmp_path, pauses):
    spec, store, reported = write_file("s.gax", SWEEP), tmp_path / "store", []

    def record_status(status):
        reported.extend(trial.key for trial, _ in status.completed_trials)
        if pauses and status.finished_count:
            locking.send_command(store, "pause")

    with pytest.raises(KeyboardInterrupt) if pauses else nullcontext():
        gaexp.run(spec, store=store, workers=1, progress_callback=record_status)
    stored = [key for key, result in Store(store).get_trial_results().items() if result.is_final]
    assert sorted(reported) == sorted(stored)
    assert (len(stored) < 120) == pauses

"""Calls of a Python objective: timeouts, crashes, stored calls and `results.evaluations`."""

import json
import os
import signal
import sqlite3
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

import gaexp
from gaexp.execution import call_cache
from gaexp.execution.call_worker import FinishedCall
from gaexp.execution.trial_executor import _encode_rows
from gaexp.store import locking

# It prints six digits, fails for x < 1, and hangs in a child process for x > 9.3.
SIMULATOR = """
echo "start $1 $2" >> "$CALL_LOG"
if awk "BEGIN { exit !($1 > 9.3) }"; then sleep 3600 & echo $! >> "$CALL_LOG.pids"; wait; fi
echo "end $1 $2" >> "$CALL_LOG"
awk "BEGIN { if ($1 < 1) exit 3; print ($1 - 4)^2 + ($2 - 2)^2 }"
"""
WRAPPER = """
import subprocess
import gaexp

@gaexp.function(timeout=1)
def simulate(x, y):
    return float(subprocess.check_output(["sh", "simulator.sh", str(x), str(y)]))
"""
SIMULATOR_SPEC = """
seed = 1
problem p { variables { x = real(0, 10), y = real(0, 5) }, minimize = simulate(x, y) }
trainer g = ga { population = 16, generations = 3 }
"""
LOGGED = """
import ctypes, os, pathlib, random, time
import gaexp

@gaexp.function(%s)
def model(a, b):
    with open(os.environ["CALL_LOG"], "a") as log:
        print(a, b, file=log)
    %s
"""
GRID_SPEC = """
problem p { variables { a = integer(0, 4), b = integer(0, 4) }, minimize = model(a, b) }
trainer g = ga { population = 20, generations = 10 }
trainer r = random_search { samples = 300 }
"""
REAL_SPEC = """
problem p { variables { a = real(0, 1), b = real(0, 1) }, minimize = model(a, b) }
trainer g = ga { population = 10, generations = 2 }
"""


@pytest.fixture
def read_log(tmp_path, monkeypatch):
    """Returns the lines that have been logged since it last cleared the log."""
    (log := tmp_path / "calls.log").touch()
    monkeypatch.setenv("CALL_LOG", str(log))
    monkeypatch.setattr(sys, "path", list(sys.path))  # a plugin's directory is appended

    def read_lines(clear=True):
        lines = log.read_text().splitlines()
        if clear:
            log.write_text("")
        return lines

    return read_lines


def count_stored_calls(directory):
    with closing(sqlite3.connect(directory / "results.sqlite")) as connection:
        return connection.execute("SELECT count(*) FROM calls").fetchone()[0]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_killed_calibration_of_failing_and_hanging_simulator_repeats_no_finished_call(
    write_file, read_log, start_process, wait_until, snapshot_trials, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write_file("simulator.sh", SIMULATOR)
    spec, plugin = write_file("s.gax", SIMULATOR_SPEC), write_file("wrapper.py", WRAPPER)
    expected = gaexp.run(spec, plugins=[plugin], store="uninterrupted", workers=2)
    expected_log, points = read_log(), expected.evaluations
    regions = np.select([points["x"] < 1, points["x"] > 9.3], ["error", "timeout"], "ok")
    assert points["status"].tolist() == regions.tolist()
    counts, facts = Counter(regions), expected.to_json()["trials"][0]["facts"]
    assert facts["timed_out_calls"] == counts["timeout"] > 0
    assert facts["failed_calls"] - facts["timed_out_calls"] == counts["error"] > 0
    assert expected.trials["best"].item() == points["objective"].min()

    def is_hanging_after_stored_calls():
        starts = [line.split() for line in read_log(clear=False) if line.startswith("start")]
        is_hanging = len(starts) > 3 and float(starts[-1][1]) > 9.3
        return is_hanging and count_stored_calls(tmp_path / ".gaexp/s") == len(starts) - 1

    run = start_process("run", spec, "--plugin", plugin, "--workers", 1)
    wait_until(is_hanging_after_stored_calls)
    os.killpg(run.pid, signal.SIGKILL)
    *killed_log, interrupted_call = read_log()
    stdout, _ = start_process("run", spec, "--plugin", plugin, "--workers", 2).communicate()
    assert f"{facts['timed_out_calls']} timed out" in " ".join(stdout.split())
    resumed_log, resumed = read_log(), gaexp.show(spec, plugins=[plugin])
    assert interrupted_call in resumed_log
    assert sorted(killed_log + resumed_log) == sorted(set(expected_log))
    assert snapshot_trials(resumed) == snapshot_trials(expected)
    assert resumed.evaluations.equals(points)
    pids = list(map(int, (tmp_path / "calls.log.pids").read_text().split()))
    wait_until(lambda: not any(map(is_running, pids)))


def test_deterministic_function_is_called_once_for_each_point_until_its_inputs_change(
    write_file, read_log, run_cli, tmp_path
):
    offset = write_file("offset.txt", "1")
    body = f"return a + b + float(pathlib.Path({str(offset)!r}).read_text())"
    spec, plugin = write_file("s.gax", GRID_SPEC), write_file("model.py", LOGGED % ("", body))

    def run_spec(repeats, **options):
        results = gaexp.run(spec, plugins=[plugin], set=[f"repeats={repeats}"], **options)
        return results.computed_count, results.trials["best"].min(), len(read_log())

    assert run_spec(2, workers=2) == (4, 1, 25)
    assert run_spec(3, workers=1) == (2, 1, 0)
    assert run_spec(1, workers=1, fresh=True) == (2, 1, 25)
    offset.write_text("7")
    assert run_spec(1, workers=1) == (2, 7, 25)
    plugin.write_text(LOGGED % ("", "return a + b"))
    assert run_spec(1, workers=1) == (2, 0, 25)
    assert count_stored_calls(tmp_path / ".gaexp/s") == 50
    assert run_cli("gc", spec, "--keep", 1, "--yes").returncode == 0
    assert count_stored_calls(tmp_path / ".gaexp/s") == 25


def test_noisy_function_is_called_for_each_evaluation_and_resumes_within_generation(
    write_file, read_log, tmp_path
):
    body = "while len(open(log.name).readlines()) > int(os.environ['LIMIT']): time.sleep(1)\n"
    plugin = write_file("model.py", LOGGED % ("noisy=True", f"{body}    return random.random()"))
    spec = write_file("s.gax", GRID_SPEC.partition("trainer r")[0])
    store = tmp_path / "store"

    def pause_within_second_generation(status):
        if count_stored_calls(store) == 27:
            locking.send_command(store, "pause")

    options = {"plugins": [plugin], "store": store, "workers": 1}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LIMIT", "27")
        with pytest.raises(KeyboardInterrupt):
            gaexp.run(spec, progress_callback=pause_within_second_generation, **options)
        first_calls = read_log()[:27]
        patch.setenv("LIMIT", "100000")
        points = gaexp.run(spec, **options).evaluations
    assert first_calls + read_log() == [f"{a} {b}" for a, b in points[["a", "b"]].to_numpy()]
    assert points["objective"].is_unique
    assert count_stored_calls(store) == 0


@pytest.mark.parametrize("is_fast", [False, True])
def test_call_that_crashes_its_process_ranks_last(write_file, read_log, monkeypatch, is_fast):
    """If `is_fast`, the first crash is in the trial's own process."""
    monkeypatch.setattr(
        call_cache.CallCache, "is_fast", property(lambda c: is_fast > c.has_crashed)
    )
    body = "return {(0, 0): lambda: ctypes.string_at(0), (0, 1): lambda: os._exit(5)}"
    plugin = write_file("model.py", LOGGED % ("", f"{body}.get((a, b), lambda: 2 * a + b)()"))
    results = gaexp.run(GRID_SPEC, plugins=[plugin], workers=1)
    points = results.evaluations
    is_crash = (points["a"] == 0) & (points["b"] < 2)
    assert points["status"].eq("crash").equals(is_crash)
    assert results.trials["facts.crashed_calls"].sum() == is_crash.sum() > 0
    assert results.trials["best"].tolist() == [2, 2]
    assert is_fast or len(read_log()) == 25


@pytest.mark.parametrize(
    ("count", "seconds", "timeout", "expected"),
    [
        (5000, 1e-5, np.inf, True),
        (4999, 1e-5, np.inf, False),
        (5000, 1e-3, np.inf, False),
        (5000, 1e-5, 60, False),
    ],
)
def test_function_is_fast_only_after_warm_up_and_without_timeout(count, seconds, timeout, expected):
    cache = call_cache.CallCache("key", timeout, Path())
    for index in range(count):
        cache.add_call(b"%d" % index, "", FinishedCall(0.0, seconds, {}))
    assert cache.is_fast == expected


def test_slow_call_of_fast_function_is_stored_and_not_repeated(write_file, monkeypatch, tmp_path):
    monkeypatch.setattr(call_cache.CallCache, "is_fast", True)
    calls = []

    @gaexp.function
    def model(a, b):
        calls.append((a, b))
        time.sleep(0.06 * (len(calls) == 1))
        return a + b

    spec = write_file("s.gax", GRID_SPEC.replace("trainer g", "# trainer g"))
    points = gaexp.run(spec, plugins=[model], workers=1).evaluations
    assert points["objective"].tolist() == (points["a"] + points["b"]).tolist()
    assert len(calls) == count_stored_calls(tmp_path / ".gaexp/s") == 25


def test_cancel_kills_hung_call_of_arm_and_other_arm_finishes(write_file, read_log, tmp_path):
    body = "time.sleep(3600 * (len(open(log.name).readlines()) == 1)); return a"
    spec = write_file("s.gax", f"{REAL_SPEC}trainer r = random_search {{ samples = 5 }}")

    def cancel_hung_arm(status):
        if read_log(clear=False):
            locking.send_command(tmp_path / ".gaexp/s", "cancel", "g")

    options = {"plugins": [write_file("model.py", LOGGED % ("", body))], "workers": 1}
    results = gaexp.run(spec, progress_callback=cancel_hung_arm, **options)
    assert results.trials["state"].tolist() == ["cancelled", "done"]
    assert len(read_log()) == 1 + 5


def test_step_timeout_does_not_limit_calls(write_file, read_log):
    plugin = write_file("model.py", LOGGED % ("", "time.sleep(2.5 * (a == b == 2)); return a"))
    spec = GRID_SPEC.replace("trainer g", "# trainer g")
    assert not gaexp.run(spec, plugins=[plugin], workers=1, timeout=2).has_failures


def test_raised_call_timeout_repeats_only_timed_out_calls(write_file, read_log, run_cli):
    body = "time.sleep(1 * (a == b == 0)); return a + b"
    spec, plugin = write_file("s.gax", GRID_SPEC), write_file("model.py", LOGGED % ("", body))

    def run_spec(*options):
        run = run_cli("run", spec, "--plugin", plugin, "--json", "--workers", 1, *options)
        return [trial["metrics"]["best"] for trial in json.loads(run.stdout)["trials"]]

    assert run_spec("--call-timeout", 0.5) == [1, 1]
    read_log()
    assert gaexp.run(spec, plugins=[plugin]).computed_count == 0
    assert run_spec("--call-timeout", 300) == [0, 0]
    assert read_log() == ["0 0"]


def test_failed_trial_calls_its_function_again(write_file, monkeypatch):
    @gaexp.function
    def model(a, b):
        return float(os.environ["LICENSE_KEY"])

    spec = write_file("s.gax", REAL_SPEC)
    assert gaexp.run(spec, plugins=[model], workers=1).has_failures
    monkeypatch.setenv("LICENSE_KEY", "3")
    assert gaexp.run(spec, plugins=[model], workers=1).trials["best"].item() == 3


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), "60", True])
def test_invalid_timeout_is_rejected(timeout):
    with pytest.raises(TypeError, match="timeout"):
        gaexp.function(timeout=timeout)
    with pytest.raises(gaexp.Refusal) as raised:
        gaexp.run(REAL_SPEC, call_timeout=timeout)
    assert raised.value.code == "invalid-argument"


def test_encode_rows_distinguishes_exactly_the_different_arguments():
    def create_rows():
        scalars = [0, 0.0, -0.0, 1, 1.0, np.nextafter(1, 2).item(), "1", "".join("ab")]
        arrays = [np.zeros(2), np.zeros(2, int), np.zeros(3), np.array([scalars[-1], 1], object)]
        return [(value,) for value in scalars + arrays] + [("a", "b"), (1, 1.0), (1.0, 1)]

    first, second = ([_encode_rows([row])[0] for row in create_rows()] for _ in range(2))
    assert first == second
    assert len(set(first)) == len(first)


def test_evaluations_have_each_point_in_user_units_and_report_plots_them(tmp_path):
    @gaexp.function
    def model(x, status):
        return [x.sum(), {"on": 1, "off": 2}[status]]

    spec = """
    repeats = 2
    problem p {
      variables { x = real(0, 1, size = 2), status = choice(["on", "off"]) }
      maximize = 2 * model(x, status)[0]
      subject_to = [model(x, status)[1] <= 1]
    }
    trainer r = random_search { samples = 40 }
    """
    results = gaexp.run(spec, plugins=[model], workers=1)
    points = results.evaluations
    assert list(points) == [
        *("task", "arm", "repeat", "evaluation", "x[0]", "x[1]", "variable.status"),
        *("objective", "violation", "status"),
    ]
    assert points["evaluation"].tolist() == [*range(1, 41)] * 2
    assert points["objective"].equals(2 * (points["x[0]"] + points["x[1]"]))
    assert points["violation"].tolist() == points["variable.status"].eq("off").tolist()
    gaexp.write_report(results, tmp_path / "report.md")
    (image,) = tmp_path.glob("*objective-against-each-variable.svg")
    assert all(f">{label}<" in image.read_text() for label in ("x[0]", "x[1]", "status", "off"))
    assert gaexp.run("problem p = sphere(2)\ntrainer r = random_search").evaluations.empty

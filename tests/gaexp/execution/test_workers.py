"""Results are independent of the workers and of the order of trials."""

import json
import os
import re
import sys
import threading
import time

import numpy as np
import pytest
lazy from distributed import Client

import gaexp
from gaexp.execution import dask_pool

SPEC = """
seed = 7
repeats = 4
dataset d { source = sample { variables { x = real(0, 3) }, value = sin(x), rows = 300 } }
trainer first = ga { population = 10, generations = 5, mutation = jitter }
  then backprop { epochs = 20 }
trainer second = backprop { rule = momentum, batch = 1, epochs = 5 }
"""
SLOW = """
import os, pathlib, time
import gaexp
from where_to_log import LOG, RUN_PID

@gaexp.function
def slow(x):
    with open(LOG, "a") as log:
        print(os.getpid() if os.getppid() == RUN_PID else os.getppid(), file=log)
    while len(set(pathlib.Path(LOG).read_text().split())) < 2:  # until a second worker calls
        time.sleep(0.01)
    return (x - 1) ** 2
"""
LEAVING = """
import os, pathlib, signal, time
import gaexp

@gaexp.function
def slow(x):
    helper_pid, marker = %d, pathlib.Path(%r)
    if os.getppid() == helper_pid:
        marker.touch()
        os.kill(helper_pid, signal.SIGKILL)
        time.sleep(3600)
    while not marker.exists():
        time.sleep(0.01)
    return (x - 1) ** 2
"""
PROCESS_PROBE = """
import os, time
import numpy as np
import gaexp

BALLAST = []

@gaexp.component("trainer", tasks=("problem",))
def probe(objective, *, grows: bool = False):
    if grows:
        # loky measured the growth after the first task, at most once a second.
        BALLAST.append(np.ones(0 if BALLAST else 45_000_000))
        time.sleep(1.1 * (len(BALLAST) == 1))
    point = [np.zeros((1, 1))]
    facts = {"pid": os.getpid(), "niceness": os.nice(0)}
    return gaexp.Result(None, point, objective.evaluate(point), facts)
"""
SLOW_SPEC = """
problem p { variables { x = real(0, 3) }, minimize = slow(x) }
trainer g = ga { population = 20, generations = 10 }
"""


@pytest.fixture
def cluster(request, start_process, wait_until, tmp_path):
    """A scheduler and workers on loopback, in a directory with none of the test's files."""
    thread_counts = getattr(request, "param", (1, 1))
    directory = tmp_path / "elsewhere"
    directory.mkdir()
    scheduler_file = directory / "scheduler.json"
    common = (
        "--host",
        "127.0.0.1",
        "--scheduler-file",
        scheduler_file,
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    )
    options = {"module": "dask", "cwd": directory, "stdout": None, "stderr": None}
    start_process("scheduler", "--port", 0, *common, **options)
    workers = [
        start_process("worker", "--nthreads", count, "--no-nanny", *common, **options)
        for count in thread_counts
    ]
    wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
    with Client(json.loads(scheduler_file.read_text())["address"], set_as_default=False) as client:
        client.wait_for_workers(len(workers))
        yield client, workers


def make_jitter():
    """Create an operator that is not importable, as in a notebook."""

    @gaexp.component("mutation")
    def jitter(values, rng):
        return values + rng.normal(0, 0.1, values.shape)

    return jitter


def test_results_are_independent_of_worker_count_and_arm_order(snapshot_trials):
    plugins = [make_jitter()]
    serial = snapshot_trials(gaexp.run(SPEC, plugins=plugins, workers=1))
    assert snapshot_trials(gaexp.run(SPEC, plugins=plugins, workers=2)) == serial
    head, first, second = SPEC.split("trainer")
    reordered = snapshot_trials(
        gaexp.run("trainer".join([head, second, first]), plugins=plugins, workers=1)
    )
    assert reordered[4:8] + reordered[:4] == serial[:8]
    assert len({trial["metrics"]["test.mse"] for trial in serial[:8]}) == 8


@pytest.fixture
def run_slow_objective(write_file, tmp_path, monkeypatch):
    """Runs one trial of a slow objective. Returns the results and the caller of each call."""
    monkeypatch.setattr(sys, "path", list(sys.path))  # a plugin's directory is appended
    log = tmp_path / "callers"
    write_file("where_to_log.py", f"LOG = {str(log)!r}\nRUN_PID = {os.getpid()}\n")

    def run_spec(**options):
        results = gaexp.run(SLOW_SPEC, plugins=[write_file("slow.py", SLOW)], **options)
        assert not results.has_failures, results.trials["error"][0]
        return results, log.read_text().split()

    yield run_spec
    sys.modules.pop("where_to_log", None)


def test_parallel_map_distributes_slow_calls_to_idle_workers(run_slow_objective, snapshot_trials):
    parallel, callers = run_slow_objective(workers=2)
    assert len(set(callers)) == 2
    assert len(callers) == parallel.evaluations["x"].nunique()
    assert snapshot_trials(run_slow_objective(workers=1)[0]) == snapshot_trials(parallel)


def test_dask_pool_matches_local_results_despite_worker_death(
    cluster, run_slow_objective, snapshot_trials
):
    client, workers = cluster
    parallel, callers = run_slow_objective(cluster=client)
    assert set(callers) == {str(worker.pid) for worker in workers}
    assert snapshot_trials(parallel) == snapshot_trials(run_slow_objective(workers=1)[0])

    def kill_first_worker(status):
        if status.finished_count >= 3 and workers[0].poll() is None:
            workers[0].kill()

    options = {"plugins": [make_jitter()], "set": ["repeats=12"]}
    remote = gaexp.run(
        SPEC, cluster=client.scheduler.address, progress_callback=kill_first_worker, **options
    )
    assert workers[0].wait() != 0
    assert snapshot_trials(remote) == snapshot_trials(gaexp.run(SPEC, workers=1, **options))


def test_dask_trial_continues_when_worker_leaves_during_its_call(
    cluster, write_file, snapshot_trials, tmp_path, monkeypatch
):
    client, workers = cluster
    monkeypatch.setattr(sys, "path", list(sys.path))
    # Trials go to the first worker that the scheduler lists, so the other only makes calls.
    helper_pid = client.run(os.getpid)[list(client.nthreads())[1]]
    plugins = [write_file("leaving.py", LEAVING % (helper_pid, str(tmp_path / "left")))]
    remote = gaexp.run(SLOW_SPEC, plugins=plugins, cluster=client)
    assert next(worker for worker in workers if worker.pid == helper_pid).wait() != 0
    assert snapshot_trials(remote) == snapshot_trials(gaexp.run(SLOW_SPEC, plugins=plugins))


@pytest.mark.parametrize("cluster", [(2,)], indirect=True)
def test_faults_on_dask_worker_with_several_threads_affect_no_other_trial(cluster, wait_until):
    client, (worker,) = cluster

    @gaexp.component("trainer", tasks=("problem",))
    def probe(objective, *, crashes: bool):
        if crashes:
            os._exit(1)
        points = [np.array([[0.0], [1.0], [2.0]])]
        return gaexp.Result(candidates=points, scores=objective.evaluate(points))

    @gaexp.function(timeout=1)
    def slow(x):
        return [lambda: os._exit(1), lambda: time.sleep(3600), lambda: x][int(x)]()

    spec = SLOW_SPEC.partition("trainer")[0] + "trainer t = probe(crashes = sweep(false, true))"
    results = gaexp.run(spec, plugins=[probe, slow], cluster=client)
    assert results.trials["state"].tolist() == ["done", "failed"]
    assert results.evaluations["status"].tolist() == ["crash", "timeout", "ok"]
    assert worker.poll() is None
    wait_until(lambda: not worker.children())


def test_dask_pool_rejects_worker_with_different_code_or_libraries(cluster, monkeypatch):
    client, _ = cluster
    for library in ("numpy", "numba"):
        versions = dask_pool._get_library_versions() | {library: "0.1"}
        with monkeypatch.context() as patch:
            patch.setattr(dask_pool, "_get_library_versions", versions.copy)
            with pytest.raises(gaexp.Refusal, match=f"{library} .* 0.1") as raised:
                gaexp.run(SPEC, plugins=[make_jitter()], cluster=client)
        assert raised.value.code == "cluster-error"
    client.run(exec, "import gaexp.serialization.code_hash as c; c.COMPUTING_PACKAGES = ('tasks',)")
    with pytest.raises(gaexp.Refusal, match="code in gaexp") as raised:
        gaexp.run(SPEC, plugins=[make_jitter()], cluster=client)
    assert raised.value.code == "cluster-error"


def test_worker_that_grows_by_350_megabytes_is_kept_at_normal_priority(write_file, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    spec = "repeats = 3\nproblem p = sphere(1)\ntrainer t = probe(grows = true)"
    trials = gaexp.run(spec, plugins=[write_file("probe.py", PROCESS_PROBE)], workers=1).trials
    assert trials["state"].eq("done").all()
    assert trials["facts.pid"].nunique() == 1
    assert trials["facts.niceness"].eq(os.nice(0)).all()


def test_run_on_two_workers_prints_no_warning_and_leaves_no_process(write_file, start_process):
    spec = write_file("s.gax", "repeats = 4\nproblem p = sphere(1)\ntrainer t = probe")
    plugin = write_file("probe.py", PROCESS_PROBE)
    environment = os.environ | {"PYTHONWARNINGS": "always::ResourceWarning"}
    run = start_process("run", spec, "--plugin", plugin, "--workers", 2, env=environment)
    stderr = run.communicate()[1]  # returns once every descendant has closed the pipe
    assert run.returncode == 0
    assert re.fullmatch(r"((\d/4 trials|Compiling kernels).*\n)+", stderr)


def square_or_raise(item):
    if item < 0:
        raise ValueError(f"negative item {item}")
    time.sleep(0.02)
    return item * item, os.getpid()


def test_executor_map_is_ordered_uses_other_processes_and_raises_first_exception():
    @gaexp.component("trainer", tasks=("problem",))
    def mapping(objective, executor):
        pids = set()
        while len(pids - {os.getpid()}) < 2:  # until both workers have started
            squares, pids = zip(*executor.map(square_or_raise, range(6)), strict=True)
            assert squares == (0, 1, 4, 9, 16, 25)
            pids = set(pids)
        lock = threading.Lock()
        assert executor.map(lambda item: (item, lock.locked()), "ab") == [("a", 0), ("b", 0)]
        executor.map(square_or_raise, [1, -2, 3, -4])

    spec = "problem p = sphere(1)\ntrainer t = mapping"
    results = gaexp.run(spec, plugins=[mapping], workers=2, timeout=300)
    assert results.trials["error"].item().startswith("ValueError: negative item -2")

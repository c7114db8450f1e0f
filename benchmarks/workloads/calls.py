"""Calls of a Python objective: their distribution over workers, and the overhead of each."""

import time
from typing import Any

lazy from distributed import Client, LocalCluster

import gaexp
from benchmarks.harness import CustomBenchmark
from benchmarks.processes import get_temporary_path, use_two_cores

PLUGIN = """
import time
import gaexp

@gaexp.function
def slow(x, y):
    time.sleep(0.2)
    return x * x + y * y

@gaexp.function
def fast(x, y):
    return x * x + y * y

@gaexp.function(timeout=60)
def limited(x, y):
    return x * x + y * y
"""
SPEC = """
problem p { variables { x = real(-1, 1), y = real(-1, 1) }, minimize = %s }
trainer t = %s
"""


def _time_run(objective: str, trainer: str, **options: Any) -> tuple[float, gaexp.Results]:
    (plugin := get_temporary_path("calls.py")).write_text(PLUGIN)
    store, start_time = get_temporary_path("calls"), time.perf_counter()
    results = gaexp.run(
        SPEC % (objective, trainer), plugins=[plugin], store=store, fresh=True, **options
    )
    return time.perf_counter() - start_time, results


def measure_slow_calls() -> None:
    trainer = "random_search { samples = 100 }"
    with (
        use_two_cores(),
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        _time_run("fast(x, y)", trainer, cluster=client)  # imports
        serial_seconds, expected = _time_run("slow(x, y)", trainer, workers=1)
        print(f"- 1 worker: {serial_seconds:.2f} s")
        for name, options in ("2 workers", {"workers": 2}), ("Dask", {"cluster": client}):
            start_up = _time_run("fast(x, y)", "random_search { samples = 1 }", **options)[0]
            seconds, results = _time_run("slow(x, y)", trainer, **options)
            print(
                f"- {name}: {seconds:.2f} s, of which start-up {start_up:.2f} s; the rest is "
                f"{(seconds - start_up) / 20:.1%} of the calls' 20 s. "
                f"Identical results: {results.evaluations.equals(expected.evaluations)}"
            )


def measure_fast_calls() -> None:
    trainer = "ga { population = 100, generations = 2000 }"
    with use_two_cores():
        _time_run("x + y", "ga { generations = 1 }", workers=1)  # compiles
        for objective in ("x * x + y * y", "fast(x, y)", "limited(x, y)"):
            seconds, results = _time_run(objective, trainer, workers=1)
            microseconds = 1e6 * seconds / results.trials["evaluations"].item()
            print(f"- {objective}: {seconds:.2f} s, {microseconds:.1f} µs per evaluation")


WORKLOADS = [
    CustomBenchmark("calls-slow", "100 calls of 0.2 s on two workers", measure_slow_calls),
    CustomBenchmark("calls-fast", "The overhead of a Python objective", measure_fast_calls),
]

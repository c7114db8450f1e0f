"""The overhead of a trial, the speedup from a second worker, and ten times the input size."""

import time

import numpy as np
import psutil

import gaexp
from benchmarks.harness import CustomBenchmark
from benchmarks.processes import CommandResult, get_temporary_path, run_module, use_two_cores

TINY_TRIALS_SPEC = """
repeats = 10_000
problem p = sphere(dimensions = 2)
trainer t = ga { population = 4, generations = 1 }
"""
DATASET_SPEC = """
dataset d {
  source = sample { variables { x = real(0, 1, size = 10) }, value = sum(x^2), rows = 100_000 }
}
trainer t = backprop { epochs = 200 }
"""
POPULATION_SPEC = """
problem p = rastrigin(dimensions = 30)
trainer t = ga { population = 1000, generations = 500 }
"""


def measure_overhead() -> None:
    gaexp.run(TINY_TRIALS_SPEC, set=["repeats=1"], workers=1)
    start_time = time.perf_counter()
    results = gaexp.run(TINY_TRIALS_SPEC, store=get_temporary_path("tiny"), workers=1)
    total_seconds = time.perf_counter() - start_time
    train_seconds = sum(result.seconds for result in results.trial_results.values())
    overhead = (total_seconds - train_seconds) / 10
    print(f"- 10,000 tiny trials: {total_seconds:.2f} s, overhead {overhead:.3f} ms each")

    @gaexp.component("trainer", tasks=("problem",))
    def external(objective: gaexp.Objective) -> gaexp.Result:
        """A third-party trainer runs in workers, so this process only schedules."""
        return gaexp.Result(None, [np.zeros((1, 2))], objective.evaluate([np.zeros((1, 2))]))

    start_cpu_seconds = sum(psutil.Process().cpu_times()[:2])
    with use_two_cores():
        gaexp.run(
            TINY_TRIALS_SPEC,
            set=["t=external"],
            plugins=[external],
            store=get_temporary_path("fed"),
            workers=2,
        )
    rate = 10_000 / (sum(psutil.Process().cpu_times()[:2]) - start_cpu_seconds)
    print(f"- one scheduler dispatches {rate:,.0f} trials per second of its CPU time")


def _run_spec(spec: str, setting: str, workers: int = 1) -> CommandResult:
    (path := get_temporary_path("growing.gax")).write_text(spec)
    return run_module("gaexp", "run", path, "--fresh", "--set", setting, "--workers", workers)


def measure_workers() -> None:
    _run_spec(POPULATION_SPEC, "repeats=1")  # compiles
    serial, parallel = (
        _run_spec(POPULATION_SPEC, "repeats=200", workers).seconds for workers in (1, 2)
    )
    print(
        f"- 1 worker: {serial:.1f} s; 2 workers: {parallel:.1f} s, speedup {serial / parallel:.2f}"
    )


def measure_growth() -> None:
    for spec, setting, base_size in (
        (DATASET_SPEC, "d.source.rows", 100_000),
        (POPULATION_SPEC, "t.population", 10_000),
        (TINY_TRIALS_SPEC, "repeats", 10_000),
    ):
        _, small, large = (
            _run_spec(spec, f"{setting}={n}") for n in (100, base_size, 10 * base_size)
        )
        print(
            f"- {setting} = {base_size:,}: {small.seconds:.1f} s; 10x: {large.seconds:.1f} s, "
            f"{large.seconds / small.seconds:.1f} times as long, in {large.peak_megabytes:,.0f} MB"
        )


WORKLOADS = [
    CustomBenchmark("scaling-overhead", "What a trial costs beyond its training", measure_overhead),
    CustomBenchmark(
        "scaling-workers", "Two workers against one, start-up included", measure_workers
    ),
    CustomBenchmark(
        "scaling-growth", "Ten times the rows, the population and the trials", measure_growth
    ),
]

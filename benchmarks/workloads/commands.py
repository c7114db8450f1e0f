"""Whole commands, start-up included, and the check that an editor runs after a keystroke."""

import re
import statistics
from functools import cache, partial
from pathlib import Path

import gaexp
from benchmarks.harness import Benchmark, CustomBenchmark
from benchmarks.processes import SPECS_DIRECTORY, get_temporary_path, run_module
from benchmarks.timing import Measurement, Runner, time_call
from gaexp.diagnostics import Source
from gaexp.language_service import get_diagnostics

FLOOD_SPEC = SPECS_DIRECTORY / "flood.gax"
LONG_SPEC_LINE_COUNT = 200
LONG_SPEC_DATASET = """\
dataset fulda {
  source = file("data/fulda_climate.csv")
  time = date
  inputs = [lag(Q, 0..2), lag(Prec, 0..2)]
  target = ahead(Q, 1)
}
network { hidden = [8], activation = tanh }
"""
LONG_SPEC_TRAINERS = """
# Variant {n}
trainer search{n} = ga {{
  population = {n} + 20
  generations = 100
  selection = tournament(size = 3)
  crossover = blend
  mutation = gaussian(sigma = 0.1)
}}
trainer hybrid{n} = search{n} then backprop {{
  rule = rprop
  epochs = 500
}}
"""


def time_commands() -> None:
    run = ("run", FLOOD_SPEC, "--store", get_temporary_path("commands"))
    cold = run_module("gaexp", *run, GAEXP_CACHE=get_temporary_path("no-kernels"))
    print(f"- gaexp run flood.gax, with an empty cache: {cold.seconds:.1f} s")
    for title, arguments in {
        "run flood.gax, kernels cached": (*run, "--fresh"),
        "run flood.gax, all stored": run,
        "check flood.gax": ("check", FLOOD_SPEC),
        "--help": ("--help",),
    }.items():
        seconds = statistics.median(run_module("gaexp", *arguments).seconds for _ in range(5))
        print(f"- gaexp {title}: {seconds:.2f} s")


def prepare_flood(is_cold: bool, module: str, *arguments: object) -> Runner:
    """gaexp and JAX both cache compiled code on disk. With `is_cold` that cache is empty."""

    def run(seed: int) -> Measurement:
        cache_directory = get_temporary_path(f"compiled-{seed if is_cold else 'warm'}")
        result = run_module(
            module,
            *arguments,
            GAEXP_CACHE=cache_directory,
            JAX_COMPILATION_CACHE_DIR=cache_directory,
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0,
        )
        match = re.search(r"^ga_bp (?:leads .* of )?(\d\.\d+)", result.stdout, re.MULTILINE)
        return Measurement(result.seconds, float(match[1] if match else "nan"))

    return run


def prepare_flood_script(is_cold: bool, library: str) -> Runner:
    """The scripts train the same arms and print medians. They test and store nothing."""
    try:
        run_module("timeit", "-n1", "-r1", f"import {library}")
    except RuntimeError:
        raise ImportError(f"the peers' interpreter cannot import {library}") from None
    return prepare_flood(is_cold, f"benchmarks.peers.flood_{library}")


def create_flood_benchmark(name: str, title: str, is_cold: bool) -> Benchmark:
    arguments = ("run", FLOOD_SPEC, "--fresh", "--store", get_temporary_path("flood"))
    return Benchmark(
        name,
        f"flood.gax as a whole command on two cores, {title}",
        "median test NSE of ga_bp",
        {
            "gaexp": partial(prepare_flood, is_cold, "gaexp", *arguments),
            "evosax and optax": partial(prepare_flood_script, is_cold, "evosax"),
            "PyGAD and scikit-learn": partial(prepare_flood_script, is_cold, "pygad"),
        },
        round_count=3,
    )


@cache
def create_store(spec_name: str) -> Path:
    store_directory = get_temporary_path(spec_name)
    run_module("gaexp", "run", SPECS_DIRECTORY / spec_name, "--store", store_directory)
    return store_directory


def prepare_store_command(command: str, spec_name: str, output_name: str | None = None) -> Runner:
    arguments = [command, SPECS_DIRECTORY / spec_name, "--store", create_store(spec_name)]
    arguments += ["-o", get_temporary_path(output_name)] if output_name else []

    def run(seed: int) -> Measurement:
        result = run_module("gaexp", *arguments)
        size = get_temporary_path(output_name).stat().st_size if output_name else len(result.stdout)
        return Measurement(result.seconds, size / 1000)

    return run


def prepare_diagnostics() -> Runner:
    registry = gaexp.load_registry()
    variants = range(LONG_SPEC_LINE_COUNT // LONG_SPEC_TRAINERS.count("\n"))
    text = LONG_SPEC_DATASET + "".join(LONG_SPEC_TRAINERS.format(n=n) for n in variants)

    def run(seed: int) -> Measurement:
        # Each round appends a statement that has not been parsed before.
        statement = f"trainer new = ga {{ popul = {' + '.join('1' * (seed + 1))} }}"
        source = Source("long.gax", text + statement, SPECS_DIRECTORY)
        return time_call(lambda: get_diagnostics(source, registry), len)

    return run


WORKLOADS = [
    CustomBenchmark("commands", "Whole commands on two cores, cold and warm", time_commands),
    create_flood_benchmark("flood-warm", "with compiled code cached", is_cold=False),
    create_flood_benchmark("flood-cold", "with an empty cache", is_cold=True),
    *(
        Benchmark(
            f"report-{Path(spec_name).stem}",
            f"Stored results of {spec_name}: {size}",
            "kB written",
            {
                "gaexp show": partial(prepare_store_command, "show", spec_name),
                "gaexp report, .html": partial(
                    prepare_store_command, "report", spec_name, "a.html"
                ),
                "gaexp report, .tex": partial(prepare_store_command, "report", spec_name, "a.tex"),
            },
            round_count=3,
        )
        for spec_name, size in [
            ("seismic.gax", "a few trials on 17 rows"),
            ("flood.gax", "60 trials"),
            ("suite.gax", "20 tasks, 3,600 trials"),
        ]
    ),
    Benchmark(
        "diagnostics",
        f"Checking a {LONG_SPEC_LINE_COUNT}-line spec on 3,653 rows again after an edit",
        "errors found, of 1",
        {"gaexp": prepare_diagnostics},
        round_count=21,
    ),
]

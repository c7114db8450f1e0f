"""The three kinds of workload. Each prints its measurements as Markdown."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import gaexp
from benchmarks.processes import start_peer
from benchmarks.timing import Measurement, Runner

type RunnerFactories = Mapping[str, Callable[[], Runner]]


def prepare_spec(spec: str, metric: str, **data: Any) -> Runner:
    """Measures the first trial of `spec`, through the public interface."""

    def run(seed: int) -> Measurement:
        start_time = time.perf_counter()
        results = gaexp.run(f"seed = {seed}\n{spec}", data=data, workers=1)
        total_seconds = time.perf_counter() - start_time
        trial = results.to_json()["trials"][0]
        if trial["state"] != "done":
            raise RuntimeError(trial["error"])
        return Measurement(trial["seconds"], trial["metrics"][metric], total_seconds)

    return run


@dataclass(frozen=True)
class Benchmark:
    """Interleaved runs of gaexp and its peers on one job."""

    name: str
    title: str
    quality_name: str
    local: RunnerFactories
    """Prepared in this process: gaexp, and whole commands. Names of gaexp's start with "gaexp"."""
    peers: RunnerFactories = field(default_factory=dict)
    """Prepared in the peers' interpreter, so each must be picklable."""
    round_count: int = 7
    slow_peers: frozenset[str] = frozenset()
    """Those that take seconds and need no warm-up, so that one round is enough."""

    def run(self) -> float:
        """Returns gaexp's speedup over the fastest peer, or 0 without peers."""
        with ExitStack() as stack:
            medians = self._measure_runners(self._prepare_runners(stack))
        peer_seconds = [m.seconds for name, m in medians.items() if not name.startswith("gaexp")]
        fastest = min(peer_seconds, default=0)
        print(f"| | seconds | speedup over the fastest peer | {self.quality_name} | whole call |")
        print("|---|--:|--:|--:|--:|")
        for name, (seconds, quality, total_seconds) in medians.items():
            speedup = f"{fastest / seconds:.3g}x" if fastest else ""
            total = f"{total_seconds:.3g}" if total_seconds else ""
            print(f"| {name} | {seconds:.3g} | {speedup} | {quality:.4g} | {total} |", flush=True)
        return fastest and fastest / medians["gaexp"].seconds

    def _prepare_runners(self, stack: ExitStack) -> dict[str, Runner]:
        """A peer that is not installed is reported and skipped."""
        runners = {}
        for name, prepare in {**self.local, **self.peers}.items():
            try:
                is_peer = name in self.peers
                runners[name] = stack.enter_context(start_peer(prepare)) if is_peer else prepare()
            except (ImportError, OSError) as error:
                print(f"{name} is skipped: {error}\n")
        return runners

    def _measure_runners(self, runners: Mapping[str, Runner]) -> dict[str, Measurement]:
        for name in runners.keys() - self.slow_peers:
            runners[name](0)  # compiles
        measurements: dict[str, list[Measurement]] = {name: [] for name in runners}
        for seed in range(1, self.round_count + 1):
            for name, run in runners.items():
                if seed == 1 or name not in self.slow_peers:
                    measurements[name].append(run(seed))
        return {name: _compute_median(runs) for name, runs in measurements.items()}


@dataclass(frozen=True)
class Survey:
    """Many of gaexp's components on several input shapes, to show which are slow or scale badly."""

    name: str
    title: str
    configurations: Sequence[str]
    shapes: Sequence[str]
    prepare: Callable[[str, str], Runner]
    """Takes a configuration and a shape."""

    def run(self) -> None:
        print("Milliseconds of training, with the quality in parentheses.\n")
        print(f"| | {' | '.join(self.shapes)} |\n|---|{'--:|' * len(self.shapes)}")
        for configuration in self.configurations:
            cells = (_measure_cell(self.prepare(configuration, shape)) for shape in self.shapes)
            print(f"| `{configuration}` | {' | '.join(cells)} |", flush=True)


@dataclass(frozen=True)
class CustomBenchmark:
    """A measurement that prints its own results."""

    name: str
    title: str
    run: Callable[[], None]


def _measure_cell(run: Runner) -> str:
    try:
        first = run(0)  # may compile, which is not timed but leaves the CPU caches cold
    except gaexp.SpecError:
        return "rejected"
    runs = [first] if first.seconds > 1 else [run(seed) for seed in (1, 2, 3)]
    seconds, quality, _ = _compute_median(runs)
    return f"{1000 * seconds:,.1f} ({quality:.3g})"


def _compute_median(runs: Sequence[Measurement]) -> Measurement:
    return Measurement(*map(statistics.median, zip(*runs, strict=True)))

"""Measure the terminal app, in a pseudo-terminal of 200x50 on two cores."""

import json
import os
import pty
import statistics
import subprocess
import sys
import tempfile
import termios
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from benchmarks.harness import CustomBenchmark
from benchmarks.processes import use_two_cores

GAEXP = [sys.executable, "-m", "gaexp"]
ARM_COUNT = 4
SPEC = """repeats = {repeats}
problem bowl = sphere(dimensions = 10)
trainer search = ga {{ population = sweep(20, 30, 40, 50), generations = {generations} }}
"""
F2, F3, F5, BACKSPACE = "\x1bOQ", "\x1bOR", "\x1b[15~", "\x7f"
KEYS = [  # the action, its key, and text that is drawn only once the key is handled
    ("show Write", F2, "dimensions"),
    ("type a letter", "ß", "ß"),
    ("delete it", BACKSPACE, "repeats"),
    ("show Catalogue", F5, "activation"),
    ("show Watch", F3, "median"),
    ("sort downwards", "S", "▼"),
    ("sort upwards", "S", "▲"),
]
TIMEOUT_SECONDS, KEY_PAUSE_SECONDS = 120, 0.3


class Terminal:
    """The app in a pseudo-terminal, whose output a thread reads continuously."""

    def __init__(self, spec: Path) -> None:
        self._controller, terminal_end = pty.openpty()
        termios.tcsetwinsize(terminal_end, (50, 200))
        self._output, self._output_changed = b"", threading.Condition()
        variables = {"XDG_STATE_HOME": tempfile.mkdtemp(dir=spec.parent), "TERM": "xterm-256color"}
        self.process = subprocess.Popen(
            [*GAEXP, str(spec)],
            stdin=terminal_end,
            stdout=terminal_end,
            stderr=terminal_end,
            env=os.environ | variables,
        )
        os.close(terminal_end)
        threading.Thread(target=self._read_output, daemon=True).start()

    def _read_output(self) -> None:
        with suppress(OSError):
            while chunk := os.read(self._controller, 1 << 16):
                with self._output_changed:
                    self._output = self._output[-(1 << 18) :] + chunk
                    self._output_changed.notify()

    def wait_for(self, text: str) -> None:
        with self._output_changed:
            if not self._output_changed.wait_for(
                lambda: text.encode() in self._output, TIMEOUT_SECONDS
            ):
                raise TimeoutError(f"the app never drew {text!r}")

    def time_key(self, key: str, text: str) -> float:
        """The seconds from the key until the text is drawn."""
        with self._output_changed:
            self._output = b""
        start_time = time.perf_counter()
        os.write(self._controller, key.encode())
        self.wait_for(text)
        return time.perf_counter() - start_time

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self._controller)


@contextmanager
def create_spec(trial_count: int, generations: int) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as directory:
        spec = Path(directory, "bench.gax")
        spec.write_text(SPEC.format(repeats=trial_count // ARM_COUNT, generations=generations))
        yield spec


@contextmanager
def open_monitor(spec: Path) -> Iterator[Terminal]:
    terminal = Terminal(spec)
    try:
        terminal.wait_for("✓")
        terminal.time_key(F3, "Nothing has run yet")
        yield terminal
    finally:
        terminal.close()


@contextmanager
def start_run(spec: Path) -> Iterator[subprocess.Popen[bytes]]:
    with spec.with_suffix(".json").open("wb") as output:
        command = [*GAEXP, "run", "--json", str(spec)]
        with subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL) as run:
            try:
                yield run
            finally:
                run.kill()


def measure_first_paint(round_count: int) -> None:
    times = []
    with create_spec(ARM_COUNT, 1) as spec:
        for _ in range(round_count + 1):
            start_time, terminal = time.perf_counter(), Terminal(spec)
            terminal.wait_for("dimensions")
            painted = time.perf_counter() - start_time
            terminal.wait_for("✓")
            times.append((painted, time.perf_counter() - start_time))
            terminal.close()
    paint, checked = (statistics.median(column) for column in zip(*times[1:], strict=True))
    print(f"First paint, with the spec's text: {paint:.2f} s. Spec checked: {checked:.2f} s.")


@use_two_cores()
def measure_key_latency(trial_count: int, generations: int) -> None:
    times: dict[str, list[float]] = defaultdict(list)
    with (
        create_spec(trial_count, generations) as spec,
        open_monitor(spec) as app,
        start_run(spec) as run,
    ):
        app.wait_for("median")
        while not times or run.poll() is None:
            for name, key, text in KEYS:
                times[name].append(1000 * app.time_key(key, text))
                time.sleep(KEY_PAUSE_SECONDS)
    print(
        f"\n| Key, during {trial_count:,} trials | presses | median ms | worst ms |\n"
        "|---|--:|--:|--:|"
    )
    for name, latencies in times.items():
        median = statistics.median(latencies)
        print(f"| {name} | {len(latencies)} | {median:.0f} | {max(latencies):.0f} |")


def measure_slowdown(trial_count: int, generations: int, round_count: int) -> None:
    def time_run(spec: Path) -> tuple[float, list[Any]]:
        start_time = time.perf_counter()
        with start_run(spec) as run:
            run.wait()
        seconds = time.perf_counter() - start_time
        stored = json.loads(spec.with_suffix(".json").read_bytes())["trials"]
        return seconds, [(trial["metrics"], trial["solution"]) for trial in stored]

    unwatched, watched = [], []
    for _ in range(round_count):
        with create_spec(trial_count, generations) as spec:
            unwatched.append(time_run(spec))
        with create_spec(trial_count, generations) as spec, open_monitor(spec):
            watched.append(time_run(spec))
    base, monitored = (
        statistics.median(seconds for seconds, _ in runs) for runs in (unwatched, watched)
    )
    is_same = all(results == unwatched[0][1] for _, results in unwatched + watched)
    print(f"\nAlone {base:.1f} s, watched {monitored:.1f} s: {monitored / base - 1:+.1%}.")
    print(f"Identical results: {is_same}.")


def measure_memory(seconds: float) -> None:
    """Sample the resident set during a few endless trials, so that any growth is a leak."""
    with create_spec(ARM_COUNT, 10**8) as spec, open_monitor(spec) as app, start_run(spec):
        app.wait_for("evaluations")
        sizes = []
        for _ in range(5):
            time.sleep(seconds / 5)
            sizes.append(f"{psutil.Process(app.process.pid).memory_info().rss / 1e6:.0f}")
    print(f"\nThe app's memory, every {seconds / 5:.0f} s of a run: {', '.join(sizes)} MB.")


def measure_monitoring() -> None:
    with use_two_cores():
        measure_first_paint(round_count=3)
        measure_slowdown(trial_count=10_000, generations=30, round_count=3)
        measure_memory(seconds=60)


WORKLOADS = [
    *(
        CustomBenchmark(
            f"tui-keys-{trial_count}",
            "The app's keys during a run",
            partial(measure_key_latency, trial_count, n),
        )
        for trial_count, n in ((40, 10_000), (10_000, 30), (100_000, 1))
    ),
    CustomBenchmark(
        "tui-watching", "The app's start, its cost to a run, and its memory", measure_monitoring
    ),
]

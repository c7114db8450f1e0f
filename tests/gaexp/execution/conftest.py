import signal
import subprocess
import sys
import time

import psutil
import pytest

import gaexp
from gaexp.serialization.codec import serialize
from gaexp.store.database import Store


@pytest.fixture
def snapshot_trials():
    """Returns all that is stored for each trial except its seconds, for exact comparison."""

    def take_snapshot(results):
        trials = results.to_json()["trials"]
        for trial, planned in zip(trials, results.plan.iter_trials(), strict=True):
            del trial["seconds"]
            for name in ("curves", "test_rows", "pipeline"):
                trial[name] = results.store.read_blob(planned.key, name)
            points = results.store.load_points(planned.key)
            trial["points"] = points and serialize(points)
        return trials

    return take_snapshot


@pytest.fixture
def wait_until():
    """Polls a condition. The timeout only ends a test that would otherwise hang."""

    def poll_condition(condition):
        deadline = time.monotonic() + 300
        while not (value := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return value

    return poll_condition


@pytest.fixture
def get_revision():
    def read_revision(directory):
        try:
            return Store(directory).get_changes()[0]
        except gaexp.Refusal:
            return 0

    return read_revision


@pytest.fixture
def start_process(tmp_path):
    """Starts each command in a new process group, and kills any survivors afterwards."""
    processes = []
    # A shell starts background jobs with Ctrl-C ignored, and the commands would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def start_command(*arguments, module="gaexp", **options):
        command = [sys.executable, "-m", module, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        processes.append(
            psutil.Popen(command, **{"cwd": tmp_path, **pipes, **options}, start_new_session=True)
        )
        return processes[-1]

    yield start_command
    for process in processes:
        if process.poll() is None:
            for child in [*process.children(recursive=True), process]:
                child.kill()
        process.communicate()

"""The programs that a worker starts end with its parent, also in another process group."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

PARENT_SCRIPT = """
import sys
import cloudpickle
from gaexp.execution.worker_process import WorkerProcess

def start_program(channel):
    import subprocess, time
    channel.send(subprocess.Popen(["sleep", "300"], **%r).pid)
    time.sleep(300)

class PickledFunction:
    def __reduce__(self):
        return cloudpickle.loads, (cloudpickle.dumps(start_program),)

worker = WorkerProcess()
print(worker.exchange((PickledFunction(),)), flush=True)
sys.stdin.read()
"""


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.skipif(os.name != "posix", reason="requires POSIX sessions")
@pytest.mark.parametrize(
    ("signal_name", "options"),
    [("SIGKILL", {"process_group": 0}), ("SIGTERM", {"start_new_session": True})],
)
def test_program_ends_when_parent_of_worker_is_killed(wait_until, signal_name, options):
    command = [sys.executable, "-c", PARENT_SCRIPT % options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        program = psutil.Process(int(parent.stdout.readline()))
        assert is_running(program)
        parent.send_signal(getattr(signal, signal_name))
    wait_until(lambda: not is_running(program))

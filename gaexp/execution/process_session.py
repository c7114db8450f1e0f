"""Kills a worker's session. A watchdog runs this file as a script, so it imports no gaexp module.

A session, unlike a process group, also contains the programs that `timeout` or a shell starts.
"""

import os
import sys
from contextlib import suppress

import psutil


def kill_session(leader_pid: int) -> None:
    """Kill the processes of the session and their descendants, which may have left it."""
    killed: set[psutil.Process] = set()
    while processes := _find_processes(leader_pid) - killed:  # one may fork before it is killed
        # Parents first, or one could continue with the partial output of a killed child.
        for process in sorted(processes, key=lambda process: (process.create_time(), process.pid)):
            with suppress(psutil.Error):
                process.kill()
        killed |= processes


def _find_processes(leader_pid: int) -> set[psutil.Process]:
    processes: set[psutil.Process] = set()
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if pid and (os.getsid(pid) if os.name == "posix" else pid) == leader_pid:
                process = psutil.Process(pid)
                processes |= {process, *process.children(recursive=True)}
    return processes


if __name__ == "__main__":
    kill_session(int(sys.argv[1]))

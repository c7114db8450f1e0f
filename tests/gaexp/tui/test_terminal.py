"""The installed command in a real terminal."""

import os
import shlex
import shutil
import signal
import subprocess
import sysconfig
import uuid
from pathlib import Path

import pytest

import gaexp
from gaexp.store import locking

pytestmark = pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")


@pytest.fixture
def tmux():
    """A function that runs a command on a tmux server that is private to the test."""
    server = ["tmux", "-u", "-f", os.devnull, "-L", f"gaexp-{uuid.uuid4().hex}"]

    def run_tmux(*arguments):
        process = subprocess.run([*server, *arguments], capture_output=True, encoding="utf-8")
        return process.stdout

    yield run_tmux
    run_tmux("kill-server")


def test_run_survives_killing_two_apps_and_their_terminal(tmux, gated_spec, wait_until, tmp_path):
    executable = Path(sysconfig.get_path("scripts"), "gaexp")
    command = shlex.join(map(str, [executable, gated_spec.path, "--plugin", *gated_spec.plugins]))

    def wait_for_text(session, text):
        wait_until(lambda: text in tmux("capture-pane", "-p", "-t", session))

    def start_app(session):
        tmux("new-session", "-d", "-s", session, "-x", "80", "-y", "24", f"exec {command}")

    start_app("first")
    wait_for_text("first", "✓ 4 trials")
    tmux("send-keys", "-t", "first", "End", "Enter", "seed = 5", "Enter", "C-r")
    wait_for_text("first", "Running")
    start_app("second")
    wait_for_text("second", "0/4 done")
    os.kill(int(tmux("display", "-p", "-t", "first", "#{pane_pid}")), signal.SIGKILL)
    tmux("kill-server")

    assert gated_spec.path.read_text().startswith("repeats = 2\nseed = 5\n\nproblem")
    assert locking.get_lock_owner(gated_spec.store)
    gated_spec.open_gate()
    wait_until(lambda: not locking.get_lock_owner(gated_spec.store))
    watched = gaexp.show(gated_spec.path, plugins=gated_spec.plugins)
    unwatched = gaexp.run(
        gated_spec.path, plugins=gated_spec.plugins, store=tmp_path / "unwatched", workers=1
    )
    assert [result.state for result in watched.trial_results.values()] == ["done"] * 4
    assert watched.history.equals(unwatched.history)

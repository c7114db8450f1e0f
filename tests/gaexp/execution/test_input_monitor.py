"""Nothing that is computed while a file of the trial key differs is stored."""

import sys

import pytest

import gaexp
from gaexp.execution import scheduler
from gaexp.execution.input_monitor import InputMonitor
from gaexp.utils.file_tracking import compute_file_digest

SPEC = """
repeats = 1
evaluations = 6
problem p { variables { x = real(0, 1) }, minimize = simulate(x) }
trainer r = random_search
"""
PLUGIN = """
import subprocess
import gaexp

@gaexp.function(depends_on=["offset.txt"])
def simulate(x):
    return float(subprocess.check_output(["sh", "simulator.sh"]))
"""
# The third call edits offset.txt as a user would, and restores it at once.
SIMULATOR = """
echo >> calls
if [ $(wc -l < calls) = 3 ]; then echo 1 > offset.txt; cat offset.txt; echo 5 > offset.txt
else cat offset.txt; fi
"""


def test_declared_file_that_is_edited_and_restored_leaves_no_stale_call(
    write_file, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    write_file("offset.txt", "5\n")
    write_file("simulator.sh", SIMULATOR)
    spec, plugins = write_file("s.gax", SPEC), [write_file("edited_input.py", PLUGIN)]
    with pytest.raises(gaexp.Refusal, match=r"offset\.txt") as raised:
        gaexp.run(spec, plugins=plugins, workers=1)
    assert raised.value.code == "stale-results"
    results = gaexp.run(spec, plugins=plugins, workers=1)
    assert results.evaluations["objective"].tolist() == [5] * 6


def test_worker_does_not_import_edited_plugin(write_file, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    text = "import gaexp\n@gaexp.function(timeout=60)\ndef simulate(x): return 5"
    plugin = write_file("edited_source.py", text)

    class EditingPool(scheduler.LocalPool):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            plugin.write_text(text.replace("5", "10"))

    monkeypatch.setattr(scheduler, "LocalPool", EditingPool)
    with pytest.raises(gaexp.Refusal, match=r"edited_source\.py") as raised:
        gaexp.run(write_file("s.gax", SPEC), plugins=[plugin], workers=1)
    assert raised.value.code == "stale-results"


def test_monitor_accepts_chmod_and_hard_link(write_file):
    path = write_file("input.txt", "1")
    monitor = InputMonitor({str(path): compute_file_digest(str(path))})
    path.chmod(0o700)
    path.with_name("link.txt").hardlink_to(path)
    monitor.reject_changes()
    path.unlink()
    with pytest.raises(gaexp.Refusal):
        monitor.reject_changes()

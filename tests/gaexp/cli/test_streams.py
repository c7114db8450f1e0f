"""Control characters and failed writes, at each output of the command."""

import base64
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from xml.etree import ElementTree

import pytest

import gaexp

GAEXP = [sys.executable, "-m", "gaexp"]
CONTROLS = "\x1b]0t\x07\x1b[2J\x9b\x01\x7f\u202e\u2066\uffff"
RAW_CONTROL = re.compile("\x1b]0|\x1b\\[2J|[\0\x01\x07\x7f\x9b\u202e\u2066\uffff]")
SPEC = f"""title = "flow{CONTROLS}\0"
dataset d {{ source = file("data.csv", encoding = "utf-8"), target = y }}
trainer linear = linear
"""
PLUGIN = f"""
import warnings, gaexp

@gaexp.function
def simulate(x):
    warnings.warn({CONTROLS!r})
    if x > 0.5:
        raise ValueError({CONTROLS!r})
    return x
"""


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A directory with a finished run, whose title, names and cells have control characters."""
    path = tmp_path_factory.mktemp("streams")
    rows = (f"{n % 7},k{n % 2}{CONTROLS},c{n % 3}{CONTROLS}\n" for n in range(60))
    (path / "data.csv").write_text(f"x,kind{CONTROLS},y\n{''.join(rows)}")
    (path / "s.gax").write_text(SPEC)
    gaexp.run(path / "s.gax", workers=1)
    return path


def run_in_terminal(directory, *arguments):
    reader, terminal = pty.openpty()
    output = b""
    with subprocess.Popen([*GAEXP, *arguments], cwd=directory, stdout=terminal, stderr=terminal):
        os.close(terminal)
        with suppress(OSError):  # EIO, once the process has exited
            while chunk := os.read(reader, 65536):
                output += chunk
    os.close(reader)
    return output.decode()


@pytest.mark.parametrize("arguments", ["check s.gax", "show s.gax", "predict s.gax data.csv"])
def test_terminal_receives_no_control_characters(directory, arguments):
    output = run_in_terminal(directory, *arguments.split())
    assert "?]0t??[2J" in output
    assert not RAW_CONTROL.search(output)


def test_terminal_receives_no_control_characters_from_plugin(write_file, tmp_path):
    write_file("plugin.py", PLUGIN)
    problem = "problem p { variables { x = real(0, 1) }, minimize = simulate(x) }"
    write_file("s.gax", f"{problem}\nevaluations = 20\ntrainer t = random_search")
    output = run_in_terminal(tmp_path, "run", "s.gax", "--plugin", "plugin.py", "--workers", "1")
    assert "ValueError: ?]0t??[2J" in output
    assert not RAW_CONTROL.search(output)


def test_redirected_predictions_keep_their_cells(directory):
    output = subprocess.check_output([*GAEXP, "predict", "s.gax", "data.csv"], cwd=directory)
    assert f"k1{CONTROLS}" in output.decode()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("suffix", [".html", ".md", ".tex"])
def test_report_has_no_control_characters(directory, tmp_path, suffix):
    path, *images = gaexp.write_report(gaexp.show(directory / "s.gax"), tmp_path / f"r{suffix}")
    text = path.read_text()
    assert "flow?" in text
    assert not RAW_CONTROL.search(text)
    svgs = [image.read_bytes() for image in images if image.suffix == ".svg"]
    svgs += map(base64.b64decode, re.findall('base64,([^"]+)', text))
    labels = "".join(*ElementTree.fromstring(svg).itertext() for svg in svgs)
    assert suffix == ".tex" or "c1?]0t" in labels


@pytest.mark.parametrize(
    ("arguments", "status", "reason"),
    [
        ("--help", 2, "No space left on device"),
        ("predict s.gax data.csv", 2, "No space left on device"),
        ("--version", 141, None),
        ("show s.gax", 141, None),
    ],
)
def test_failed_write_to_stdout_is_reported_unless_pipe_closed(
    directory, arguments, status, reason
):
    reader, pipe = os.pipe()
    os.close(reader)
    full_disk = os.open("/dev/full", os.O_WRONLY)
    stdout = pipe if status == 141 else full_disk
    command = [*GAEXP, *arguments.split()]
    process = subprocess.run(command, cwd=directory, stdout=stdout, stderr=subprocess.PIPE)
    os.close(pipe)
    os.close(full_disk)
    expected = f"error: cannot write to standard output: {reason} [unwritable-file]\n"
    assert (process.returncode, process.stderr.decode()) == (status, expected if reason else "")


def test_closed_stdout_is_reported():
    command = ["sh", "-c", '"$@" >&-', "sh", *GAEXP, "--version"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 2
    assert process.stderr.startswith("error: cannot write to standard output")


def test_failed_write_to_stderr_does_not_end_run(directory):
    command = ["sh", "-c", '"$@" 2>/dev/full', "sh", *GAEXP, "run", "s.gax", "--fresh"]
    assert "Verdict" in subprocess.check_output(command, cwd=directory, text=True)

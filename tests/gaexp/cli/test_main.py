"""Dispatch, error handling and start-up of the `gaexp` command."""

import os
import subprocess
import sys
from importlib.metadata import version

import pytest

from gaexp.cli import insert_default_command

GAEXP = [sys.executable, "-m", "gaexp"]


def test_version_option_prints_version(run_cli):
    assert run_cli("--version").stdout == f"gaexp {version('gaexp')}\n"


def test_help_lists_commands_in_order_of_use(run_cli):
    lines = run_cli("--help").stdout.partition("Commands:")[2].split("\n")[1:]
    assert [line.split()[0] for line in lines[:5]] == ["open", "new", "check", "run", "show"]


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"], ["--version"]])
def test_help_and_version_import_no_heavy_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "gaexp", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "pandas", "matplotlib", "textual"}


@pytest.mark.parametrize("arguments", [[], ["a.gax"], [".."], ["--set", "seed=1", "a.gax"]])
def test_insert_default_command_prepends_open(arguments):
    assert insert_default_command(arguments) == ["open", *arguments]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["chekc", "flood.gax"], 'Did you mean "check"?'),
        (["flood"], 'Did you mean "flood.gax"?'),
        (["flood.gax"], "[unsupported-terminal]"),
        ([], "[unsupported-terminal]"),
    ],
)
def test_main_reports_invalid_invocation_on_stderr(run_cli, write_file, arguments, expected):
    write_file("flood.gax", "")
    process = run_cli(*arguments)
    assert (process.returncode, process.stdout) == (2, "")
    assert expected in process.stderr


def test_main_escapes_characters_that_stdout_cannot_encode(write_file):
    spec = write_file("flow.gax", "problem расход = sphere\ntrainer search = ga\n")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    process = subprocess.run([*GAEXP, "check", spec], capture_output=True, env=environment)
    assert process.returncode == 0
    assert process.stdout.startswith(rb"\u0440\u0430")

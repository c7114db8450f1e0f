import functools
import hashlib
import importlib
import os
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gaexp.utils.file_tracking import (
    find_changed_files,
    get_import_digests,
    merge_digests,
    track_reads,
)

COPY_COMMAND = [sys.executable, "-SIc", "import shutil, sys; shutil.copy(*sys.argv[1:])"]


@pytest.fixture
def input_path(write_file):
    return write_file("input.csv", "1\n2\n")


def read_in_thread(path):
    with ThreadPoolExecutor(1) as executor:
        executor.submit(path.read_text).result()


def read_database(path):
    with closing(sqlite3.connect(path)):
        pass


def copy_in_subprocess(path):
    subprocess.run([*COPY_COMMAND, path, path.with_name("output.csv")], check=True)
    path.with_name("output.csv").read_text()


@pytest.mark.parametrize(
    "read", [Path.read_text, np.loadtxt, pd.read_csv, read_in_thread, read_database]
)
def test_track_reads_records_digest_of_input(input_path, read):
    with track_reads() as digests:
        read(input_path)
    assert digests == {str(input_path): hashlib.sha256(input_path.read_bytes()).hexdigest()[:32]}


def test_track_reads_ignores_files_that_block_wrote(tmp_path):
    with track_reads() as digests, tempfile.TemporaryDirectory(dir=tmp_path) as directory:
        for path in (tmp_path / "scratch.txt", Path(directory, "scratch.txt")):
            with suppress(FileNotFoundError):
                path.read_text()
            path.write_text("1")
            path.read_text()
    (tmp_path / "scratch.txt").write_text("2")
    assert not find_changed_files(digests)


def test_track_reads_separates_inputs_and_outputs_of_subprocess(input_path, write_file):
    output_path = write_file("output.csv", "from an earlier call")
    with track_reads() as digests:  # this call fails before it writes its output
        subprocess.run([sys.executable, "-SIc", "", input_path, output_path], check=True)
    with track_reads() as later_digests:
        copy_in_subprocess(input_path)
    merge_digests(digests, later_digests)
    output_path.write_text("from a later call")
    assert not find_changed_files(digests)
    input_path.write_text("3\n")
    assert find_changed_files(digests) == [str(input_path)]


def test_track_reads_records_missing_file(tmp_path, write_file):
    with track_reads() as digests, suppress(FileNotFoundError):
        (tmp_path / "optional.txt").read_text()
    assert not find_changed_files(digests)
    path = write_file("optional.txt", "1")
    assert find_changed_files(digests) == [str(path)]


def test_track_reads_includes_cached_reads_of_same_code(input_path):
    read_once = functools.cache(input_path.read_text)
    for code_hash, expected in [("same", 1), ("same", 1), ("other", 0)]:
        with track_reads(f"{code_hash} {input_path}") as digests:
            read_once()
        assert len(digests) == expected


def test_file_that_changed_between_reads_matches_neither_version(input_path):
    merged = {}
    for text in ("1", "2"):
        input_path.write_text(text)
        with track_reads() as digests:
            input_path.read_text()
        merge_digests(merged, digests)
    for text in ("1", "2"):
        input_path.write_text(text)
        assert find_changed_files(merged) == [str(input_path)]


def test_reads_are_recorded_while_module_is_imported(input_path, write_file, monkeypatch):
    source = f"import pathlib\nTEXT = pathlib.Path({str(input_path)!r}).read_text()"
    module_path = write_file("reading_module.py", source)
    monkeypatch.syspath_prepend(module_path.parent)
    importlib.import_module("reading_module")
    input_path.write_text("changed")
    assert find_changed_files(get_import_digests([module_path])) == [str(input_path)]


@pytest.mark.skipif(os.name != "posix", reason="requires a POSIX shell")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    "start_program",
    [
        lambda path: subprocess.run(["model"], check=True),
        lambda path: subprocess.run(["env", "model"], check=True),
        lambda path: subprocess.run(["other"], executable=path, check=True),
        lambda path: os.system("true;model>/dev/null"),
        lambda path: os.system(f"'{path}' 1"),
        lambda path: os.waitpid(os.posix_spawn(path, ["other"], {}), 0),
        lambda path: os.waitpid(os.posix_spawnp("model", ["model"], {}), 0),
        lambda path: os.spawnlp(os.P_WAIT, "model", "model"),  # os.fork, then os.execvp
    ],
)
def test_track_reads_records_started_program(tmp_path, monkeypatch, start_program):
    path = tmp_path / "program directory" / "model"
    path.parent.mkdir()
    path.write_text("#!/bin/sh\n")
    path.chmod(0o755)
    monkeypatch.setenv("PATH", f"{path.parent}:{os.defpath}")
    with track_reads() as digests:
        start_program(path)
    assert list(digests) == [str(path)]
    assert find_changed_files(digests) == []
    path.write_text("#!/bin/sh\nexit\n")
    assert find_changed_files(digests) == [str(path)]

import subprocess
import sys

import pytest

import gaexp
from gaexp.execution.chain_runner import ChainRunner
from gaexp.utils import memory


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "200000000"}),
        ("0::/job/step", {"job/step/memory.max": "200000000", "job/memory.max": "900000000"}),
        ("0::/not/mounted", {"memory.max": "200000000"}),
        ("5:cpu,cpuacct:/\n4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": "200000000"}),
    ],
)
def test_estimate_is_checked_against_cgroup(membership, limits, write_file, tmp_path, monkeypatch):
    for name, text in limits.items():
        write_file(name, f"{text}\n")
    monkeypatch.setattr(memory, "CGROUP_MEMBERSHIP_FILE", write_file("cgroup", membership))
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    gaexp.require_memory(2e8, "this", "")
    with pytest.raises(gaexp.Refusal) as raised:
        gaexp.require_memory(3e8, "this", "")
    assert raised.value.code == "out-of-memory"
    assert raised.value.message.endswith("300 MB of memory, and the cgroup's limit is 200 MB")


@pytest.mark.parametrize("option", ["-v", "-d"])
def test_estimate_is_checked_against_ulimit(option):
    code = "import gaexp; gaexp.require_memory(2e8, 'a', ''); gaexp.require_memory(8.2e8, 'b', '')"
    command = ["sh", "-c", f'ulimit {option} 800000 && exec "$@"', "sh", sys.executable, "-c", code]
    stderr = subprocess.run(command, capture_output=True, text=True).stderr
    assert f"b would need about 820 MB of memory, and ulimit {option} leaves" in stderr


def run_with_ulimit(kilobytes, *arguments):
    shell = ["sh", "-c", f'ulimit -v {kilobytes} && exec "$@"', "sh"]
    command = [*shell, sys.executable, "-m", "gaexp", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_table_is_read_within_small_address_space(specs_directory):
    process = run_with_ulimit(750_000, "check", specs_directory / "flood.gax")
    assert (process.returncode, process.stderr) == (0, "")


def test_address_space_too_small_for_libraries_is_rejected(specs_directory):
    process = run_with_ulimit(300_000, "check", specs_directory / "flood.gax")
    assert process.returncode == 2
    assert "ulimit -v allows 307 MB [out-of-memory]" in process.stderr


def test_memory_error_ends_command_without_traceback():
    code = "import gaexp.cli; gaexp.cli.create_app = lambda: bytearray(2**60); gaexp.cli.main()"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.returncode == 2
    assert process.stderr.startswith("error: out of memory [out-of-memory]\n")


def test_memory_error_fails_trial_without_traceback(monkeypatch):
    monkeypatch.setattr(ChainRunner, "__init__", lambda *args, **kwargs: bytearray(2**60))
    results = gaexp.run("problem p = sphere\ntrainer t = random_search", workers=1)
    (error,) = results.trials["error"]
    assert error.startswith("error: out of memory [out-of-memory]\n")
    assert "Traceback" not in error

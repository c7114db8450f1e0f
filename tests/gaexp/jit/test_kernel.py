import os
import subprocess
import sys

import pytest

CALLER = """
import gaexp
from callee import inner

@gaexp.kernel
def outer(x):
    return inner(x) + 1
"""
CALLEE = "import gaexp\n@gaexp.kernel\ndef inner(x):\n    return x * %d\n"
REPORT = (
    "from caller import outer; print(outer(10), sum(outer.dispatcher.stats.cache_hits.values()))"
)
FAILING_FLOCK = """
import errno, fcntl
def raise_error(*arguments):
    raise OSError(errno.%s, "flock failed")
fcntl.flock = raise_error
"""
FULL_DISK = """
from numba.core import caching
caching.open = lambda path, mode: open("/dev/full" if "w" in mode else path, mode)
"""
CLOSURE_FACTORY = """
import gaexp

def wrap(callee):
    return gaexp.kernel(lambda x: callee(x) + 1)
"""


def run_python(code, directory, cache_directory):
    environment = os.environ | {"GAEXP_CACHE": str(cache_directory), "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.check_output(
        [sys.executable, "-c", code], cwd=directory, env=environment, text=True, timeout=120
    ).split()


def test_kernel_is_cached_until_callee_in_another_file_changes(write_file, tmp_path):
    write_file("caller.py", CALLER)
    write_file("callee.py", CALLEE % 2)
    assert [run_python(REPORT, tmp_path, tmp_path / "cache") for _ in "ab"] == [
        ["21", "0"],
        ["21", "1"],
    ]
    write_file("callee.py", CALLEE % 3)
    assert run_python(REPORT, tmp_path, tmp_path / "cache") == ["31", "0"]


def test_kernel_runs_with_unwritable_cache_directory(write_file, tmp_path):
    write_file("caller.py", CALLER)
    write_file("callee.py", CALLEE % 2)
    assert run_python(REPORT, tmp_path, write_file("a file", "") / "cache") == ["21", "0"]
    assert not (tmp_path / "__pycache__").exists()


def test_kernel_compiles_with_type_checking_annotation(write_file, tmp_path):
    write_file("caller.py", CALLER.replace("outer(x)", "outer(x: OnlyForTypeCheckers)"))
    write_file("callee.py", CALLEE % 2)
    assert run_python(REPORT, tmp_path, tmp_path / "cache") == ["21", "0"]


@pytest.fixture
def run_caller(write_file, tmp_path):
    """A function that runs `prelude` and then the kernel, and returns [result, cache hits]."""
    write_file("caller.py", CALLER)
    write_file("callee.py", CALLEE % 2)
    return lambda prelude="": run_python(prelude + REPORT, tmp_path, tmp_path / "cache")


@pytest.mark.parametrize("error_name", ["ENOSYS", "ENOLCK"])
def test_kernel_runs_without_flock(run_caller, error_name):
    assert run_caller(FAILING_FLOCK % error_name) == ["21", "0"]


def test_kernel_runs_on_full_disk(run_caller):
    assert run_caller(FULL_DISK) == ["21", "0"]


@pytest.mark.parametrize(("pattern", "size"), [("*.nbi", 0), ("*.nbc", 100)])
def test_truncated_cache_file_is_replaced(run_caller, tmp_path, pattern, size):
    run_caller()
    for path in (tmp_path / "cache").rglob(pattern):
        os.truncate(path, size)
    assert [run_caller(), run_caller()] == [["21", "0"], ["21", "1"]]


def test_closures_over_kernels_with_same_name_are_distinct(write_file, tmp_path):
    write_file("plugin/__init__.py", CLOSURE_FACTORY)
    write_file("plugin/double.py", CALLEE % 2)
    write_file("plugin/triple.py", CALLEE % 3)
    code = (
        "from plugin import double, triple, wrap\n"
        "a, b = wrap(double.inner), wrap(triple.inner)\n"
        "print(a(10), b(10), a.function.__qualname__ == b.function.__qualname__)"
    )
    for _ in ("compiled", "loaded"):
        assert run_python(code, tmp_path, tmp_path / "cache") == ["21", "31", "False"]

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import gaexp

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.register_profile("long", deadline=None, max_examples=10**9, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def specs_directory():
    """The directory of the example specs. Run them with a `store` outside it."""
    return Path(__file__).parents[1] / "specs"


@pytest.fixture(scope="session")
def reference_data_directory():
    """External test data, which cannot be distributed with the project."""
    directory = os.environ.get("GAEXP_REFERENCE_DATA")
    if not directory:
        pytest.skip("GAEXP_REFERENCE_DATA is not set")
    return Path(directory)


@pytest.fixture(scope="session")
def registry():
    return gaexp.load_registry()


@pytest.fixture
def write_file(tmp_path):
    """A function that writes a text file into `tmp_path` and returns its path."""

    def write_text(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    return write_text


@pytest.fixture
def run_cli(tmp_path):
    """A function that runs the gaexp command in `tmp_path`."""

    def run_command(*arguments):
        command = [sys.executable, "-m", "gaexp", *map(str, arguments)]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=600
        )

    return run_command


@pytest.fixture
def get_spec_errors():
    """A function that checks an invalid spec and returns its error diagnostics."""

    def check_spec(spec, **options):
        with pytest.raises(gaexp.SpecError) as raised:
            gaexp.check(spec, **options)
        return [item for item in raised.value.diagnostics if item.severity == "error"]

    return check_spec

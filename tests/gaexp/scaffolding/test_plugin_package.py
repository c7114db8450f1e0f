import subprocess
import sys

import pytest

import gaexp
from gaexp.scaffolding.templates import write_plugin_package


def test_write_plugin_package_passes_contract_and_example_check(tmp_path, run_cli):
    directory = tmp_path / "My-Plugin"
    write_plugin_package(directory)
    command = [sys.executable, "-m", "pytest", "-q", "-o", "pythonpath=src", "-k", "contract"]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert "1 passed" in process.stdout
    assert 'requires-python = ">=3.15"' in (directory / "pyproject.toml").read_text()
    plugin = directory / "src" / "my_plugin" / "__init__.py"
    assert run_cli("check", directory / "example.gax", "--plugin", plugin).returncode == 0


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("full", "file-exists"),
        ("2fast", "invalid-argument"),
        ("gaexp", "name-conflict"),
        ("json", "name-conflict"),
    ],
)
def test_write_plugin_package_rejects_invalid_directory_without_writing(
    write_file, tmp_path, name, code
):
    write_file("full/README.md", "mine")
    with pytest.raises(gaexp.Refusal) as raised:
        write_plugin_package(tmp_path / name)
    assert raised.value.code == code
    assert [path.name for path in tmp_path.rglob("*")] == ["full", "README.md"]

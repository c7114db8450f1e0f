import subprocess
import sys
from types import ModuleType

import pytest

import gaexp

HEAVY_LIBRARIES = {
    "numba",
    "scipy",
    "pandas",
    "matplotlib",
    "textual",
    "sklearn",
    "distributed",
    "onnx",
}


def list_imported_modules(code):
    command = [sys.executable, "-c", f"import sys, gaexp\n{code}\nprint(*sys.modules)"]
    return set(subprocess.check_output(command, text=True).split())


def test_import_gaexp_imports_only_file_tracking():
    modules = list_imported_modules("assert set(gaexp.__all__) <= set(dir(gaexp))")
    submodules = {name for name in modules if name.startswith(("gaexp.", "numpy"))}
    assert submodules == {"gaexp.utils", "gaexp.utils.file_tracking"}


def test_load_registry_imports_no_heavy_library():
    code = "import gaexp.cli; gaexp.cli.create_app(); gaexp.load_registry()"
    assert not HEAVY_LIBRARIES & list_imported_modules(code)


def test_check_imports_no_execution_module():
    modules = list_imported_modules("gaexp.check('problem p = sphere\\ntrainer t = ga')")
    assert not modules & {"gaexp.execution.scheduler", "gaexp.results", "gaexp.store", "sqlite3"}


@pytest.mark.parametrize("name", gaexp.__all__)
def test_public_name_resolves_and_is_not_shadowed_by_submodule(name):
    assert isinstance(getattr(gaexp, name), ModuleType) == (name == "testing")

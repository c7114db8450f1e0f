import importlib
import os
import sys

import pytest

import gaexp
from gaexp.components.loader import get_builtin_packages
from gaexp.serialization import code_hash

PLUGIN = """import gaexp, gaexp_ga, {}

@gaexp.component("mutation")
def increment(values):
    return values + 1
"""


@pytest.mark.parametrize(("edited", "helper"), [("mine", "old_helper"), ("new_helper",) * 2])
def test_compute_code_hash_detects_edit_with_same_size_and_mtime(
    write_file, tmp_path, edited, helper
):
    write_file(f"{helper}.py", "STEP = 1\n")
    registry = gaexp.load_registry([write_file("mine.py", PLUGIN.format(helper))])
    target = registry.get_component("mutation", "increment").target
    before, path = code_hash.compute_code_hash(target), tmp_path / f"{edited}.py"
    assert code_hash.compute_code_hash(target) == before
    stat_result = path.stat()
    path.write_text(path.read_text().replace("1", "2"))
    os.utime(path, ns=(stat_result.st_atime_ns, stat_result.st_mtime_ns))
    assert code_hash.compute_code_hash(target) != before


def test_compute_object_hash_distinguishes_edited_module_before_and_after_reload(
    write_file, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)
    write_file("in_notebook.py", PLUGIN.format("math"))
    module = importlib.import_module("in_notebook")
    old = code_hash.compute_object_hash(module.increment)
    write_file("in_notebook.py", PLUGIN.format("math").replace("1", "20"))
    stale = code_hash.compute_object_hash(module.increment)
    new = code_hash.compute_object_hash(importlib.reload(module).increment)
    assert len({old, stale, new}) == 3
    assert new == code_hash.compute_code_hash(module.increment)


def test_compute_code_hash_reads_builtin_code_once(registry, monkeypatch):
    target = registry.get_component("trainer", "ga").target
    first = code_hash.compute_code_hash(target), code_hash.compute_package_hash("gaexp")
    monkeypatch.delattr(code_hash, "_hash_files")
    assert (code_hash.compute_code_hash(target), code_hash.compute_package_hash("gaexp")) == first


@pytest.mark.parametrize(
    "statement",
    [
        "lazy import deferred_helper",
        "lazy from deferred_helper import STEP",
        "x = 1; import math as m, deferred_helper as helper",
        "def load(): import deferred_helper",
        "import math, \\\n    deferred_helper",
    ],
)
def test_compute_code_hash_covers_any_form_of_import(write_file, monkeypatch, tmp_path, statement):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "deferred_helper", raising=False)
    write_file("deferred_helper.py", "lazy import deferred_package.nested.values\nSTEP = 1\n")
    write_file("deferred_package/__init__.py", "")
    nested_path = write_file("deferred_package/nested/values.py", "STEP = 1\n")
    registry = gaexp.load_registry([write_file("mine.py", f"{statement}\n{PLUGIN.format('os')}")])
    target = registry.get_component("mutation", "increment").target
    before = code_hash.compute_code_hash(target)
    nested_path.write_text("STEP = 2\n")
    assert code_hash.compute_code_hash(target) != before


def test_find_dependencies_skips_imports_in_strings_and_unparseable_files(
    write_file, monkeypatch, tmp_path
):
    monkeypatch.syspath_prepend(tmp_path)
    write_file("importer.py", 'import numpy, gaexp, invalid_helper\n"""\nimport unused_helper\n"""')
    write_file("invalid_helper.py", "def broken(:")
    write_file("unused_helper.py", "")
    assert code_hash.find_dependencies("importer") == ["importer", "invalid_helper"]


@pytest.mark.parametrize("package", sorted(get_builtin_packages() - {"gaexp"}))
def test_find_dependencies_covers_parsed_imports_of_builtin_without_parsing(package, monkeypatch):
    files = code_hash._list_source_files(package)
    imported = {*code_hash._parse_imports(file.read_bytes()) for file in files}
    monkeypatch.delattr(code_hash, "_parse_imports")
    assert set(code_hash.find_dependencies(package)) >= set(
        filter(code_hash._should_hash, imported)
    )


def test_core_hash_covers_subpackages_and_requires_listed_packages(
    write_file, monkeypatch, tmp_path
):
    hash_uncached = code_hash._hash_builtin_package.__wrapped__
    monkeypatch.setattr(code_hash, "CORE_DIRECTORY", tmp_path)
    monkeypatch.setattr(code_hash, "COMPUTING_PACKAGES", ("execution",))
    with pytest.raises(FileNotFoundError, match="execution"):
        hash_uncached("gaexp")
    write_file("execution/__init__.py", "")
    before = hash_uncached("gaexp")
    write_file("execution/backends/local.py", "STEP = 1\n")
    assert hash_uncached("gaexp") != before

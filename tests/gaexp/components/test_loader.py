import importlib
import sys

import pytest

import gaexp
import gaexp_ga

CAUCHY = '''import gaexp

@gaexp.component("mutation")
def cauchy(values, low, high, rng, *, scale: float = 0.05):
    """Add heavy-tailed noise to each selected gene."""
    return values + scale * (high - low) * rng.standard_cauchy(values.shape)
'''
SPEC = "problem p = sphere\ntrainer t = ga { mutation = cauchy(scale = 0.1), generations = 3 }\n"


def test_load_registry_loads_builtins_without_warnings(registry):
    assert registry.warnings == []


def test_plugin_option_works_in_every_command(run_cli, write_file):
    write_file("mine.py", CAUCHY)
    write_file("s.gax", SPEC)
    plugin = ("--plugin", "mine.py")
    assert "cauchy(scale = 0.1)" in run_cli("check", "s.gax", *plugin).stdout
    assert "heavy-tailed noise" in run_cli("list", "mutation", *plugin).stdout
    assert "scale = 0.05" in run_cli("describe", "cauchy", *plugin).stdout
    assert run_cli("run", "s.gax", *plugin).returncode == 0


def test_run_accepts_interactively_defined_function():
    namespace = {"__name__": "__main__"}
    exec(CAUCHY, namespace)
    assert list(gaexp.run(SPEC, plugins=[namespace["cauchy"]]).trials["state"]) == ["done"]
    assert not gaexp.load_registry().has_component("mutation", "cauchy")


def test_load_registry_uses_latest_declaration_of_function():
    def mutate(values): ...

    for name in ("first", "second"):
        registry = gaexp.load_registry([gaexp.component("mutation", name=name)(mutate)])
        assert registry.has_component("mutation", name)


def test_load_registry_loads_repeated_or_bare_path_once(write_file):
    path = write_file("mine.py", CAUCHY)
    for plugins in ([path, str(path)], str(path), path):
        registry = gaexp.load_registry(plugins)
        assert (registry.has_component("mutation", "cauchy"), registry.warnings) == (True, [])


@pytest.mark.parametrize(
    ("source", "code", "expected_hint"),
    [
        ("import not_installed_anywhere", "plugin-load-failed", "ModuleNotFoundError"),
        ("raise SystemExit(3)", "plugin-load-failed", "SystemExit"),
        ("def broken(:", "plugin-load-failed", "SyntaxError"),
        (
            "import gaexp\n@gaexp.hookimpl\ndef gaexp_componnets(): ...",
            "plugin-load-failed",
            "gaexp_componnets",
        ),
        (
            "import gaexp\n@gaexp.hookimpl\ndef gaexp_run_end(reslts): ...",
            "plugin-load-failed",
            "reslts",
        ),
        (
            "import gaexp\n@gaexp.hookimpl\ndef gaexp_components(): 1 / 0",
            "plugin-load-failed",
            "ZeroDivisionError",
        ),
        (CAUCHY.replace('"mutation"', '"mutaton"'), "invalid-declaration", '"mutation"?'),
    ],
)
def test_load_registry_warns_about_failing_installed_plugin_and_loads_the_rest(
    install_plugin, source, code, expected_hint
):
    install_plugin(CAUCHY)
    name = install_plugin(source)
    install_plugin(CAUCHY.replace("cauchy(values", "other(values"))
    (warning,) = gaexp.check(SPEC).warnings
    assert warning.code == code
    assert name in warning.message
    assert expected_hint in warning.hint


def test_name_conflict_names_both_plugins_and_fails_only_on_use(install_plugin, get_spec_errors):
    names = install_plugin(CAUCHY), install_plugin(CAUCHY)
    (error,) = get_spec_errors(SPEC)
    assert (error.code, error.span.line) == ("name-conflict", 2)
    assert all(name in error.message for name in names)
    assert len(gaexp.check("problem p = sphere\ntrainer t = ga\n").warnings) == 1


def test_load_registry_adds_kind_from_plugin(write_file):
    plugin = """import gaexp
class Schedule(gaexp.Part):
    kind = "schedule"
@gaexp.component("schedule")
def decay(*, level: int = 1): ...
@gaexp.component("trainer", tasks=("problem",))
def anneal(*, schedule: Schedule = gaexp.gax("decay")): ...
"""
    spec = "problem p = sphere\ntrainer t = anneal { schedule { level = 3 } }\n"
    (arm,) = gaexp.check(spec, plugins=[write_file("anneal.py", plugin)]).task_groups[0].arms
    assert str(arm.chain) == "anneal(schedule = decay(level = 3))"


@pytest.mark.parametrize(
    ("source", "code", "detail"),
    [
        (CAUCHY.replace('("mutation")', ""), "plugin-load-failed", "`kind`"),
        (CAUCHY.replace("@", "#"), "plugin-load-failed", "declares nothing"),
        (CAUCHY.replace("0.05", 'gaexp.gax("")'), "plugin-load-failed", "gaexp.gax: `text`"),
        ("\n1 / 0", "plugin-load-failed", "mine.py, line 2"),
        ("import gaexp\nclass M(gaexp.Part):\n  kind = 'mutation'", "name-conflict", "gaexp_ga"),
    ],
)
def test_load_registry_raises_for_invalid_file(write_file, get_spec_errors, source, code, detail):
    (error,) = get_spec_errors(SPEC, plugins=[write_file("mine.py", source)])
    assert error.code == code
    assert detail in str(error)


def test_load_registry_raises_for_missing_file(get_spec_errors):
    (error,) = get_spec_errors(SPEC, plugins=["nowhere.py"])
    assert error.code == "unreadable-file"
    assert '"nowhere.py"' in error.message


def test_load_registry_tolerates_concurrent_import(monkeypatch):
    class ImportingName(str):
        """Simulates another thread that imports while `sys.modules` is being iterated."""

        def startswith(self, prefix):
            monkeypatch.setitem(sys.modules, f"new_module_{len(sys.modules)}", sys)
            return False

    monkeypatch.setitem(sys.modules, ImportingName("busy"), sys)
    assert gaexp.load_registry([gaexp_ga]).has_component("trainer", "ga")


def test_load_registry_does_not_resolve_lazy_imports(write_file):
    imports = "lazy import not_installed\nlazy from not_installed_either import Array\n"
    source = CAUCHY.replace("(values,", "(values: Array,").replace("):", ") -> not_installed.A:")
    registry = gaexp.load_registry([write_file("mine.py", imports + source)])
    assert list(registry.get_component("mutation", "cauchy").settings) == ["scale"]


@pytest.mark.parametrize(
    "statement",
    [
        "lazy from . import operators",
        "lazy from .operators import cauchy",
        "lazy from {package} import operators",
        "lazy import {package}.operators\nlazy import {package}.heavy",
        "lazy from . import subpackage",
    ],
)
def test_load_registry_imports_only_lazy_submodules_with_declarations(
    write_file, tmp_path, monkeypatch, statement
):
    package = tmp_path.name
    monkeypatch.syspath_prepend(tmp_path)
    source = f"lazy from .heavy import Solver\n{statement.format(package=package)}\n"
    write_file(f"{package}/__init__.py", source)
    write_file(f"{package}/heavy.py", "raise ImportError('must stay lazy')")
    write_file(f"{package}/operators.py", CAUCHY)
    write_file(f"{package}/subpackage/__init__.py", "lazy from . import operators")
    write_file(f"{package}/subpackage/operators.py", CAUCHY)
    registry = gaexp.load_registry([importlib.import_module(package)])
    assert (registry.has_component("mutation", "cauchy"), registry.warnings) == (True, [])

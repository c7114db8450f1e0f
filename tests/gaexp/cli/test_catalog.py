import json

import pytest


def test_describe_function_lists_arguments(run_cli):
    (lag,) = json.loads(run_cli("describe", "lag", "--json").stdout)["components"]
    assert (len(lag["arguments"]), [s["name"] for s in lag["settings"]]) == (1, ["steps"])


def test_describe_kind_lists_injected_arguments_and_traits(run_cli):
    output = run_cli("describe", "crossover").stdout
    assert all(name in output for name in ("gaexp_ga.Crossover", "first", "accepts", "blend"))


@pytest.mark.parametrize(
    ("command", "typo", "name"), [("describe", "rprob", "rprop"), ("list", "rules", "rule")]
)
def test_catalog_commands_suggest_closest_name(run_cli, command, typo, name):
    process = run_cli(command, typo)
    assert (process.returncode, f'Did you mean "{name}"?' in process.stderr) == (2, True)


@pytest.mark.parametrize(
    ("command_line", "expected"), [("gaexp fm", "fmt"), ("gaexp describe tourn", "tournament")]
)
def test_shell_completion_offers_commands_and_components(
    run_cli, monkeypatch, command_line, expected
):
    monkeypatch.setenv("_GAEXP_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", command_line)
    monkeypatch.setenv("COMP_CWORD", str(command_line.count(" ")))
    assert run_cli().stdout.split() == [expected]

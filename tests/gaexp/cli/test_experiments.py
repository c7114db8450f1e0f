import json

import pytest

SPEC = """title = "[bold]Lines[/bold]"
repeats = 2
dataset d { source = file("d.csv"), target = y }
trainer bp = backprop { epochs = sweep(3, 5) }
"""


@pytest.fixture
def spec(write_file):
    write_file("d.csv", "a,y\n" + "".join(f"{n % 7},{n % 7 * 2 + n % 3}\n" for n in range(40)))
    return write_file("s.gax", SPEC)


def parse_strict_json(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def test_run_and_show_print_same_trials_in_plan_order(spec, run_cli):
    first, second, stored = (run_cli(command, spec, "--json") for command in ("run", "run", "show"))
    outputs = [parse_strict_json(process.stdout) for process in (first, second, stored)]
    assert [(r["computed"], r["reused"]) for r in outputs] == [(8, 0), (0, 8), (0, 8)]
    assert outputs[0]["trials"] == outputs[2]["trials"]
    assert [(t["arm"], t["cell"], t["repeat"]) for t in outputs[0]["trials"][:3]] == [
        ("bp[epochs=3]", {"epochs": 3}, 0),
        ("bp[epochs=3]", {"epochs": 3}, 1),
        ("bp[epochs=5]", {"epochs": 5}, 0),
    ]
    assert "8/8 trials" in first.stderr
    assert "\x1b" not in first.stderr
    assert "[bold]Lines[/bold]" in run_cli("show", spec).stdout


def test_check_counts_trials_and_exits_with_2_on_error(spec, run_cli):
    assert parse_strict_json(run_cli("check", spec, "--json").stdout)["trials"] == 8
    invalid = run_cli("check", spec, "--set", "bp.epoch=3", "--json")
    assert (invalid.returncode, parse_strict_json(invalid.stdout)["ok"]) == (2, False)
    (diagnostic,) = parse_strict_json(invalid.stdout)["diagnostics"]
    assert (diagnostic["severity"], diagnostic["code"]) == ("error", "unknown-setting")
    missing = run_cli("run", "absent.gax")
    assert (missing.returncode, missing.stdout, "Traceback" in missing.stderr) == (2, "", False)

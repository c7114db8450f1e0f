import io
from types import SimpleNamespace

import numpy as np
import pytest
from rich.cells import cell_len
from rich.console import Console

from gaexp.cli.rendering import display_progress, print_results
from gaexp.execution.scheduler import RunStatus
from gaexp.execution.throughput import COMPILING_MESSAGE
from gaexp.store.records import TrialResult
from tests.gaexp.result_factories import (
    FAILED,
    make_dataset_results,
    make_problem_results,
    make_trial_result,
)

SCORES = np.arange(1.0, 11)


def render_results(results, width=80, show_all=False):
    console = Console(file=io.StringIO(), width=width)
    print_results(results, show_all, console)
    return console.file.getvalue()


def test_print_results_row_has_median_iqr_p_cost_and_count():
    lines = render_results(make_problem_results({"b": SCORES * 2, "a": SCORES})).splitlines()
    assert [line.split() for line in lines[2:3] + lines[4:6]] == [
        ["arm", "median", "IQR", "p", "evals", "seconds", "done"],
        ["a", "5.500", "4.500", "100", "0.500", "10/10"],
        ["b", "11.000", "9.000", "(-)", "0.002", "100", "0.500", "10/10"],
    ]


@pytest.mark.parametrize(
    "stem", ["a", "流量", "sga[encoding=binary(bits = 16),selection=universal]"]
)
@pytest.mark.parametrize("arm_count", [2, 200])
def test_print_results_fits_width_without_splitting_names(stem, arm_count):
    arms = {f"{stem}{n:03}": SCORES * 1e-7 * (n + 1) for n in range(arm_count)}
    results = make_problem_results(arms).against(f"{stem}000")
    text = render_results(results, show_all=True)
    assert max(map(cell_len, text.splitlines())) <= 80
    assert all(name in text for name in arms)
    assert text.count(stem[:12]) == text.count(stem)  # every occurrence is unsplit


def test_print_results_truncates_to_best_arms_and_baselines():
    arms = {f"arm{n}": [n] for n in range(199)} | {"linear": [999]}
    text = render_results(make_problem_results(arms))
    assert len(text.splitlines()) < 40
    assert "\nlinear " in text
    assert "184 more; gaexp show --all" in text


def test_print_results_omits_note_without_scores():
    assert "Median" not in render_results(make_problem_results({"a": [TrialResult()] * 2}))


def test_print_results_escapes_markup_and_control_characters():
    text = render_results(
        make_problem_results({"[bold]a": [1]}, title="[red]50%[/] :smile: \x1b[2J")
    )
    assert "[red]50%[/] :smile: ?[2J" in text
    assert "[bold]a has" in text


def test_print_results_groups_failures_by_arm():
    diverged = [TrialResult("diverged", error=f"in epoch {n}") for n in (3, 4)]
    text = render_results(make_problem_results({"a": [FAILED, FAILED], "b": diverged}))
    assert "a failed in repeats 0 and 1: ValueError: no luck\n" in text
    assert "b diverged in repeats 0 and 1: in epoch 3\n" in text


def test_print_results_shows_feasible_best_solution_and_failed_calls():
    facts = {"failed_calls": 7, "first_traceback": "Traceback\nOSError: mesh\n"}
    text = render_results(
        make_problem_results(
            {"a": [make_trial_result(best=0, violation=1), make_trial_result(facts=facts, best=4)]}
        ),
        200,
    )
    assert "Best solution (a, repeat 1): best = 4 at x = 1.5" in text
    note = "a: 7 calls of the objective failed and ranked last (7 raised or returned NaN)."
    assert f"{note} First error: OSError: mesh" in " ".join(text.split())


def test_print_results_shows_derived_outputs_and_tuned_settings():
    statistics = {"rate": 0.077, "real_rate": 0.081, "hits": 2, "misses": 10, "false_alarms": 1}
    metrics = {"test.rmse": 1.0} | {f"test.{name}.top": value for name, value in statistics.items()}
    trial = TrialResult("done", metrics=metrics, facts={"chosen": "mlp(hidden = [4])"})
    outcomes = [{"name": "top", "formula": "mark >= 3.5", "kind": "event"}]
    text = render_results(make_dataset_results({"a": [trial]}, outcomes=outcomes))
    assert ["a", "7.7%", "8.1%", "2", "10", "1"] in [line.split() for line in text.splitlines()]
    assert "a: chosen = mlp(hidden = [4])" in text


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100, monotonic=lambda: clock.now)
    monkeypatch.setattr("gaexp.cli.rendering.time", clock)
    monkeypatch.setattr("gaexp.execution.throughput.time", clock)
    return clock


def make_status(finished_count, seconds_since_compile=None, completed_trials=()):
    return RunStatus(
        trial_count=10,
        resumed_count=0,
        finished_count=finished_count,
        progress=finished_count,
        worker_count=1,
        seconds_since_compile=seconds_since_compile,
        completed_trials=list(completed_trials),
    )


def test_display_progress_excludes_compile_time_from_estimate(clock, capsys):
    with display_progress() as callback:
        for clock.now, status in [
            (100, make_status(0)),
            (9000, make_status(1, 0.1)),
            (9600, make_status(2, 600)),
        ]:
            callback(status)
    lines = capsys.readouterr().err.splitlines()
    assert lines == ["0/10 trials", COMPILING_MESSAGE, "1/10 trials", "2/10 trials, 1:20:00 left"]


def test_display_progress_prints_each_failure_and_traceback_once(clock, capsys):
    trials = make_problem_results({"a": [FAILED] * 2}).plan.iter_trials()
    with display_progress() as callback:
        callback(make_status(2, completed_trials=[(trial, FAILED) for trial in trials]))
    output = capsys.readouterr().err
    assert (output.count("failed: ValueError: no luck"), output.count("Traceback")) == (2, 1)

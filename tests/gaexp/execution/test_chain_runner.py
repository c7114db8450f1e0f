"""A plugin that breaks its contract fails the trial with an error that explains the bug."""

import numpy as np
import pytest

import gaexp

PROBLEM = "problem p = sphere(dimensions = 2)\n"


def run_failing_trial(spec, plugin):
    trial = gaexp.run(spec, plugins=[plugin], workers=1).to_json()["trials"][0]
    assert trial["state"] == "failed"
    return trial["error"]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda objective, history: None, "must return its progress"),
        (lambda objective, history: objective.evaluate(np.zeros((1, 2))), "a list with an array"),
        (lambda objective, history: history.record(0, best=np.zeros(2)), "one number for each"),
        (lambda objective, history: gaexp.Result(scores=np.zeros(1)), "gaexp.Scores("),
    ],
)
def test_trial_error_explains_trainer_contract_violation(step, message):
    @gaexp.component("trainer", tasks=("problem",))
    class Buggy:
        def __init__(self, objective, history):
            self.start = self.result = dict
            self.step = lambda state: step(objective, history)

    assert message in run_failing_trial(f"{PROBLEM}trainer t = Buggy", Buggy)


def test_trial_fails_on_nan_offspring():
    @gaexp.component("crossover")
    def nan_crossover(first, second):
        return first, second * np.nan

    assert "returned NaN" in run_failing_trial(
        f"{PROBLEM}trainer t = ga(crossover = nan_crossover)", nan_crossover
    )

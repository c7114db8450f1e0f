"""Helpers that run optimizers in tests, stepwise or as uninterrupted experiments."""

from dataclasses import dataclass

import numpy as np

import gaexp
from gaexp.serialization.codec import deserialize, serialize


def run_trials(spec, **options):
    """Return the trials of `spec` as JSON, and assert that all succeeded."""
    trials = gaexp.run(spec + "\n", workers=1, **options).to_json()["trials"]
    assert [trial.get("error") for trial in trials if trial["state"] != "done"] == []
    return trials


def compute_median(trials, metric="best"):
    return np.median([trial["metrics"][metric] for trial in trials])


def build_objective(problem, **options):
    """Build the objective of `problem NAME ...`, with an unlimited budget."""
    task = gaexp.check(f"{problem}\ntrainer t = random_search", **options).task_groups[0].task
    arguments = task.get_injected_arguments(0, gaexp.RandomStreams((0,)), gaexp.Budget(), {})
    return arguments["objective"]


@dataclass
class TrainingRun:
    result: gaexp.Result
    state: gaexp.ChainState
    facts: dict

    @property
    def series(self):
        """The first stage's learning curve."""
        return {name: np.array(values) for name, values in self.state.curves[0].series.items()}


def train_first_arm(spec, *, resumes=False, executor=gaexp.SERIAL_EXECUTOR, **options):
    """Train on the first task. With `resumes`, serialize and restore the state at every step."""
    experiment = gaexp.check(spec + "\n", **options)
    group, facts = experiment.task_groups[0], {}
    arm, repeat = group.arms[0], group.task.create_repeat(experiment.seed, 0)

    def create_runner():
        return gaexp.ChainRunner(
            arm.chain,
            lambda streams, budget: repeat.get_injected_arguments(0, streams, budget, facts),
            gaexp.RandomStreams((experiment.seed,)),
            arm.evaluations or np.inf,
            arm.evaluations is not None,
            executor,
        )

    runner = create_runner()
    state = runner.start()
    while runner.step(state) < 1:
        if resumes:
            runner, state = create_runner(), deserialize(serialize(state), experiment.registry)
    return TrainingRun(runner.result(state), state, facts)


def assert_resumes_exactly(spec, **options):
    uninterrupted, resumed = (
        train_first_arm(spec, **options),
        train_first_arm(spec, resumes=True, **options),
    )
    assert serialize(resumed.result) == serialize(uninterrupted.result)
    assert serialize(resumed.state.curves) == serialize(uninterrupted.state.curves)


class FunctionSpy:
    """A Python function `f` for formulas, which records its arguments in `calls`."""

    def __init__(self, compute, noisy=False):
        calls = self.calls = []

        def f(*values):
            calls.append(values)
            return compute(*values)

        self.plugins = [gaexp.function(noisy=noisy)(f)]

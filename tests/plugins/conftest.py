import math
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import gaexp
from gaexp.serialization.codec import deserialize, serialize


@pytest.fixture(scope="session")
def build_array_spec():
    """Build a spec that trains `trainer` on all rows of `x` and `y`, and its `data` argument."""

    def build(trainer, x, y=None, dataset="scale = none"):
        frame = pd.DataFrame(np.reshape(x, (len(x), -1)), dtype=float).add_prefix("x")
        settings = f"inputs = [{', '.join(frame)}], split = none, {dataset}"
        if y is not None:
            targets = pd.DataFrame(np.reshape(y, (len(y), -1))).add_prefix("y")
            frame, settings = frame.join(targets), f"{settings}, target = [{', '.join(targets)}]"
        spec = f'dataset rows {{ source = file("rows.csv"), {settings} }}\ntrainer t = {trainer}\n'
        return spec, {"rows": frame}

    return build


@pytest.fixture(scope="session")
def fit_arrays(build_array_spec):
    """Train a `build_array_spec` spec. If `interrupted`, each step resumes from a checkpoint."""

    def fit(trainer, x, y=None, *, limit=math.inf, interrupted=False, plugins=(), **options):
        spec, data = build_array_spec(trainer, x, y, **options)
        experiment = gaexp.check(spec, data=data, plugins=plugins)
        (task_group,) = experiment.task_groups
        injected = task_group.task.create_repeat(0, 0).get_injected_arguments(0, None, None, {})

        def create_runner():
            streams = gaexp.RandomStreams((0,))
            chain = task_group.arms[0].chain
            return gaexp.ChainRunner(chain, lambda *_: injected, streams, limit, limit < math.inf)

        runner, steps = create_runner(), 1
        state = runner.start()
        while runner.step(state) < 1:
            steps += 1
            if interrupted:
                runner, state = create_runner(), deserialize(serialize(state), experiment.registry)
        return SimpleNamespace(
            model=state.result.model,
            facts=state.result.facts,
            curves=state.curves,
            evaluations=state.evaluations,
            steps=steps,
            packed=serialize(state),
        )

    return fit


@pytest.fixture
def get_array_spec_error(build_array_spec, get_spec_errors):
    """Return the only error that `gaexp.check` reports for a `build_array_spec` spec."""

    def check(*arguments, **options):
        spec, data = build_array_spec(*arguments, **options)
        (error,) = get_spec_errors(spec, data=data)
        return error

    return check

import numpy as np
import pandas as pd
import pytest

import gaexp


@pytest.fixture(scope="session")
def build_frame():
    """Build a table whose numeric target `y` and class `kind` are nonlinear in the inputs."""

    def build(row_count):
        rng = np.random.default_rng(0)
        a, b, c, skewed = rng.normal(size=(4, row_count))
        signal = np.sin(1.5 * a) + b * b / 2
        kind = np.array(["low", "middle", "high"])[np.digitize(signal, [0, 1])]
        inputs = {"a": 50 + 10 * a, "b": b, "near_a": a + c / 3, "skewed": np.exp(skewed)}
        y = 100 * signal + rng.normal(0, 10, row_count)
        return pd.DataFrame(inputs | {"y": y, "kind": kind})

    return build


@pytest.fixture(scope="session")
def build_spec():
    def build(trainer, top_level="", target="y", split="in_order(20%, 20%)"):
        return f"""trainer t = {trainer}
        dataset d {{
          source = file("d.csv"), inputs = all(except = [y, kind])
          target = {target}, split = {split}
        }}
        {top_level}"""

    return build


@pytest.fixture(scope="session")
def run_trainer(build_frame, build_spec):
    """Run a trainer on `rows`, a count or a table. Returns its trials, and the history."""

    def run(trainer, *, rows=100, plugins=(), **options):
        data = {"d": build_frame(rows) if isinstance(rows, int) else rows}
        results = gaexp.run(build_spec(trainer, **options), data=data, plugins=plugins, workers=1)
        facts = [trial.get("facts") for trial in results.to_json()["trials"]]
        return results.trials.assign(facts=facts).query("trainer == 't'"), results.history

    return run

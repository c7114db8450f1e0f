import numpy as np
import pandas as pd
import pytest

import gaexp


@pytest.fixture(scope="session")
def students():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"hours": rng.uniform(0, 10, 200).round(1)})
    frame["school"] = rng.choice(["01", "A", "B"], 200, p=[0.2, 0.5, 0.3])
    frame["mark"] = frame.hours / 2 + (frame.school == "B") + rng.normal(0, 0.5, 200)
    return frame


@pytest.fixture(scope="session")
def train_on_frame(students):
    """Runs a trainer, called t, on a frame, and returns the results."""

    def run_trainer(settings, frame=students, trainer="linear", **options):
        spec = f'dataset d {{\nsource = file("d.csv")\n{settings}\n}}\ntrainer t = {trainer}\n'
        return gaexp.run(spec, data={"d": frame}, workers=1, **options)

    return run_trainer

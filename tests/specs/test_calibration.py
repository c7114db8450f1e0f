import numpy as np
import pytest

import gaexp
from gaexp.scaffolding.templates import copy_example
from specs import calibration


def test_copied_example_predicts_validation_period(tmp_path):
    spec, plugins = copy_example("calibration", tmp_path), [tmp_path / "calibration.py"]
    trials = gaexp.run(spec, plugins=plugins, set=["repeats=1"], workers=1).trials.set_index("arm")
    assert trials.loc["local", "validation_nse"] > 0.85
    assert trials.loc["local", "best"] > trials.loc["blind", "best"] + 0.05
    assert trials.loc["local", "best"] != trials.loc["local", "validation_nse"]


def test_radiation_matches_example_8_of_fao_56():
    assert calibration.compute_radiation(246, np.radians(-20)) == pytest.approx(32.2, abs=0.05)


@pytest.mark.parametrize("delay", [0.5, 1.7, 4])
def test_model_without_losses_conserves_water(delay, monkeypatch):
    rain, seasons = np.full(3000, 4.0), 10 * np.sin(np.arange(3000) * np.pi / 50)
    records = (None, seasons, rain, np.zeros(3000), None)
    monkeypatch.setattr(calibration, "load_records", lambda: records)
    flow = calibration.simulate_flow(300.0, 0.0, 50.0, delay, [0.0, 3.0])
    assert flow[-100:].mean() == pytest.approx(4)
    assert flow[-100:].min() < 1  # the snow retains the rain of each cold season

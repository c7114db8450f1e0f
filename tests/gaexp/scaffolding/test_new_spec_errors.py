"""The errors of `gaexp new` appear once, and name the setting that resolves them."""

import numpy as np
import pandas as pd
import pytest

import gaexp
from gaexp.scaffolding.spec_generator import generate_spec


@pytest.mark.parametrize("date_format", ["%b-%y", "%y-%b", "%Y_%m_%d"])
def test_hint_gives_date_format_of_text_time(tmp_path, date_format):
    data, spec = tmp_path / "t.csv", tmp_path / "t.gax"
    rng = np.random.default_rng(0)
    months = pd.date_range("2005", periods=120, freq="MS").strftime(date_format)
    pd.DataFrame({"month": months, "x": rng.random(120), "y": rng.random(120)}).to_csv(
        data, index=False
    )
    with pytest.raises(gaexp.SpecError) as raised:
        generate_spec(data, "y", "month", spec)
    setting, (error,) = f'date_format = "{date_format}"', raised.value.diagnostics
    assert (error.code, setting in error.hint) == ("invalid-time-column", True)
    assert generate_spec(data, "y", "month", spec, [setting]).exists()


def test_error_of_input_and_target_is_reported_once(tmp_path):
    data = tmp_path / "t.txt"
    data.write_text("day;flow\n" + "".join(f"2020-01-{n:02};{n}.700\n" for n in range(1, 31)))
    with pytest.raises(gaexp.SpecError) as raised:
        generate_spec(data, "flow", "day", tmp_path / "t.gax")
    assert [item.code for item in raised.value.diagnostics] == ["ambiguous-value"]

"""A DataFrame that replaces the file of a dataset."""

import pandas as pd
import pytest

import gaexp
from gaexp.io.readers import table_from_frame

SPEC = """
repeats = 2
dataset d {{ source = file("{}"{}), inputs = [x, code], target = y, time = day }}
trainer t = linear
"""
SETTINGS = ', decimal = ",", text = [code], date_format = "%m/%d/%Y"'


@pytest.fixture
def path(tmp_path):
    x_values = [-9999 if n % 9 == 4 else f"{n % 7},125" for n in range(60)]
    rows = (f"01/02/{1950 + n};{n % 2};{x};{n % 7 + n % 3}\n" for n, x in enumerate(x_values))
    (path := tmp_path / "d.csv").write_text("day;code;x;y\n" + "".join(rows))
    return path


def test_dataframe_source_gives_same_predictions_as_file(path):
    spec, frame = SPEC.format(path, SETTINGS + ", missing = -9999"), pd.read_csv(path, sep=";")
    from_file, from_frame = (
        gaexp.run(spec, data=data, workers=1).model("t").predict(frame)
        for data in ({}, {"d": frame})
    )
    pd.testing.assert_frame_equal(from_frame, from_file)
    assert from_frame.predicted.isna().tolist() == (frame.x == "-9999").tolist()


def test_dataframe_source_reports_undeclared_sentinel(path):
    with pytest.raises(gaexp.SpecError, match=r"row 5 .* has -9999") as raised:
        gaexp.check(SPEC.format(path, SETTINGS), data={"d": pd.read_csv(path, sep=";")})
    assert [error.code for error in raised.value.diagnostics] == ["ambiguous-value"]


def test_table_from_frame_without_settings_keeps_na_category():
    table = table_from_frame(pd.DataFrame({"region": ["EU", "NA", None]}), "rows")
    assert table.columns["region"].tolist() == ["EU", "NA", None]

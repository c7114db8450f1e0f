"""Decimals, durations, long integers, fine times and merged cells in typed sources."""

import datetime
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gaexp
from gaexp.io.csv_writer import format_cells
from gaexp.io.merged_cells import fill_merged_cells

WORKBOOKS = Path(__file__).parent / "typed_workbooks"


@pytest.fixture
def read_parquet(tmp_path):
    def read(columns, **settings):
        pd.DataFrame(columns).to_parquet(tmp_path / "t.parquet")
        return gaexp.read_table(tmp_path / "t.parquet", **settings)

    return read


def test_decimal_commas_do_not_apply_to_typed_numbers(read_parquet, to_lists):
    columns = {"a": [Decimal("1.234"), None], "b": ["0,5", "1,5"]}
    assert to_lists(read_parquet(columns))["a"] == [1.234, None]
    frame = pd.DataFrame(columns | {"a": [1.234, "2,5"]})
    assert to_lists(gaexp.table_from_frame(frame, "t"))["a"] == [1.234, 2.5]


def test_parquet_reader_converts_durations_and_times_to_hours(read_parquet, to_lists):
    durations = pd.to_timedelta(["90min", "36h", None])
    table = read_parquet({"a": durations, "b": [datetime.time(6, 30), datetime.time(), None]})
    assert to_lists(table) == {"a": [1.5, 36, None], "b": [6.5, 0, None]}
    assert "hours from 1.5 to 36; 1 missing" in table.notes[1]


def test_table_format_parses_strings_of_duration_column(read_parquet, read_column, to_lists):
    like = read_parquet({"x": pd.to_timedelta(["1h"])}).table_format
    table = read_column("1:30", "36:00:36", "1 days 12:00:00", "PT90M", "-0:15", "2", like=like)
    assert to_lists(table)["x"] == [1.5, 36.01, 36, 1.5, -0.25, 2]


def test_table_format_keeps_durations_as_text_if_trained_so(read_parquet, read_column, to_lists):
    like = read_column("06:30:00").table_format
    table = read_parquet({"x": pd.to_timedelta(["390min", "24h", None])}, like=like)
    assert to_lists(table)["x"] == ["06:30:00", "24:00:00", None]


@pytest.mark.parametrize("dtype", ["Int64", "uint64[pyarrow]"])
def test_parquet_reader_keeps_long_codes_distinct(read_parquet, to_lists, dtype):
    codes = pd.array([2**62 + 1, 2**62 + 2, None], dtype)
    table = read_parquet({"x": codes})
    assert to_lists(table)["x"] == [str(2**62 + 1), str(2**62 + 2), None]
    new = gaexp.table_from_frame(pd.DataFrame({"x": codes[:1]}), "new", table.table_format)
    assert to_lists(new)["x"] == [str(2**62 + 1)]


@pytest.mark.parametrize(("frequency", "unit"), [("250ms", "ms"), ("250us", "us"), ("1ns", "ns")])
def test_parquet_reader_keeps_fine_times_distinct(read_parquet, frequency, unit):
    times = pd.date_range("2020-03-04", periods=3, freq=frequency)
    values = read_parquet({"x": times}).columns["x"]
    assert values.dtype == f"M8[{unit}]"
    np.testing.assert_array_equal(values, times)


def test_missing_option_matches_float32(read_parquet, to_lists):
    table = read_parquet({"x": np.array([1, -999.9], np.float32)}, missing=[-999.9])
    assert to_lists(table)["x"] == [1, None]


def test_table_from_frame_applies_offset_to_single_midnight_as_in_training():
    frame = pd.DataFrame({"x": pd.date_range("2020-03-04", periods=3, freq="h", tz="Etc/GMT-1")})
    table = gaexp.table_from_frame(frame, "t")
    first = gaexp.table_from_frame(frame[:1], "t", table.table_format)
    assert first.columns["x"][0] == table.columns["x"][0] == np.datetime64("2020-03-03T23")


@pytest.mark.parametrize("name", ["shifts.xlsx", "shifts.xls", "shifts.ods"])
def test_workbook_reader_fills_merged_cells_and_converts_durations(to_lists, name):
    table = gaexp.read_table(WORKBOOKS / name)
    assert to_lists(table) == {
        "site": ["north", "north", "south", "south"],
        "day": ["2020-03-04 00:00:00"] * 4,
        "time": [6, 12, 18, 24],
        "duration": [0.5, 1.5, 24, 36.25],
    }
    new = gaexp.read_table(WORKBOOKS / name, like=table.table_format)
    assert to_lists(new) == to_lists(table)
    assert format_cells(new.raw_cells["time"])[2:].to_list() == ["18:00:00", "24:00:00"]


def test_time_of_day_24_00_is_next_midnight(run_cli, write_file):
    source = f'file("{(WORKBOOKS / "shifts.xlsx").as_posix()}")'
    dataset = f"source = {source}, time = date(day, time), inputs = [site], target = duration"
    spec = write_file("t.gax", f"dataset d {{ {dataset}, split = none }}\ntrainer t = linear")
    assert "2020-03-04 06:00 to 2020-03-05 in steps of 6 hours" in run_cli("check", spec).stdout


def test_workbook_reader_reports_malformed_ods_span(tmp_path):
    with (
        zipfile.ZipFile(WORKBOOKS / "shifts.ods") as source,
        zipfile.ZipFile(tmp_path / "t.ods", "w") as target,
    ):
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b'spanned="2"', b'spanned="x"'))
    with pytest.raises(gaexp.Refusal) as raised:
        gaexp.read_table(tmp_path / "t.ods")
    assert raised.value.code == "invalid-file-format"


def test_fill_merged_cells_creates_no_rows_and_spreads_no_heading():
    cells = np.array([["title", "", ""], ["a", "", 1], ["", "", ""], ["note", "", ""]], object)
    ranges = [((0, 0), (0, 2)), ((1, 0), (2, 1)), ((3, 0), (9, 9)), ((7, 7), (8, 8))]
    fill_merged_cells(cells, ranges, np.array([False, True, False, True]))
    assert cells.tolist() == [["title", "", ""], ["a", "a", 1], ["", "", ""], ["note", "", ""]]

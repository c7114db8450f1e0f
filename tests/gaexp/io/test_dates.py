"""Polars parses the common date formats, and must agree with `datetime.strptime`."""

from datetime import datetime

import numpy as np
import pytest

from gaexp.io.dates import parse_dates

FIELDS = ("0", "1", "02", "12", "13", "29", "31", "59", "0000", "1600", "2020", "12020", "+1", "x")


def parse_with_stdlib(cell, date_format):
    try:
        return datetime.strptime(cell, date_format)
    except ValueError:
        return None


@pytest.mark.parametrize(
    "date_format", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%Y-%m-%dT%H:%M", "%d/%m/%Y %H:%M:%S"]
)
def test_parse_dates_matches_strptime(date_format):
    rng, valid = np.random.default_rng(0), {"%Y": "2020", "%y": "20"}
    cells = ["", "now"]
    for _ in range(500):
        cell = date_format
        for directive in ("%Y", "%y", "%m", "%d", "%H", "%M", "%S"):
            field = rng.choice(FIELDS) if rng.random() < 0.3 else valid.get(directive, "02")
            cell = cell.replace(directive, field)
        cells.append(cell)
    dates = parse_dates(np.array(cells, object), date_format, century_start=1969)
    assert dates.tolist() == [parse_with_stdlib(cell, date_format) for cell in cells]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("25MAR2020", "2020-03-25"),
        ("5mar20", "2020-03-05"),
        ("MAR2020", "2020-03-01"),
        ("25MAR2020:18:30:15", "2020-03-25T18:30:15"),
        ("25oct2020 18:30:15", "2020-10-25T18:30:15"),
    ],
)
def test_sas_dates_are_parsed(read_csv_text, cell, expected):
    assert read_csv_text(f"day,x\n{cell},1\n").columns["day"][0] == np.datetime64(expected)


@pytest.mark.parametrize("cell", ["12ABC2020", "MAR0042", "MARCH1", "SEPT2", "45MAR2020"])
def test_codes_that_resemble_sas_dates_are_text(read_csv_text, cell):
    assert read_csv_text(f"code,x\n{cell},1\n").columns["code"].tolist() == [cell]

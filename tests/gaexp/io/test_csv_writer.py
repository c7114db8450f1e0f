import csv
import io

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaexp.io.csv_writer import escape_formulas, format_csv, round_significant


def test_round_significant_matches_string_formatting():
    rng = np.random.default_rng(0)
    values = np.append(rng.normal(size=2000) * 10.0 ** rng.integers(-40, 6, 2000), [0, np.inf])
    assert round_significant(values, 7).tolist() == [float(f"{value:.7g}") for value in values]


@pytest.mark.parametrize(("min_decimals", "expected"), [(0, 1234567891), (2, 1234567891.23)])
def test_round_significant_keeps_integer_digits_and_decimals(min_decimals, expected):
    assert round_significant(np.array([1234567891.2345]), 7, min_decimals).item() == expected


@given(st.lists(st.text('a1=+-@ \t\r\n",;', min_size=1), min_size=1), st.sampled_from(".,"))
def test_format_csv_round_trips_and_escapes_formulas(cells, decimal_separator):
    content = format_csv({"a": escape_formulas(pl.Series(cells))}, decimal_separator)
    delimiter = ";" if decimal_separator == "," else ","
    _, *rows = csv.reader(io.StringIO(content.decode(), newline=""), delimiter=delimiter)
    for cell, (written,) in zip(cells, rows, strict=True):
        assert written in (cell, f"'{cell}")
        assert not written.lstrip().startswith(("=", "@", "+a", "-a"))

"""Type inference for numbers, dates and text, and missing-value codes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gaexp


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["-.17", "+5.", "1E-3", "\u22122", "007"], [-0.17, 5, 0.001, -2, 7]),
        (["2,6", "-,5", "1,5e3", "1.234"], [2.6, -0.5, 1500, 1234]),
        (["1,234.5", "1,234", "12"], [1234.5, 1234, 12]),
        (["1\u00a0234,5", "1 000 000", "1'250"], [1234.5, 1e6, 1250]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["$1,200.50", "-$3", "4"], [1200.5, -3, 4]),
        (["4 €", "€5"], [4, 5]),
        (["12.3%", "5 %"], [0.123, 0.05]),
        (["inf", "-Infinity", "1"], [np.inf, -np.inf, 1]),
        (["1", "", "NA", "n/a", "NaN", "null", "?", "-", "."], [1, *[None] * 8]),
        (["1", "***", "#DIV/0!", "#N/A", "N.A.", "\u2014"], [1, *[None] * 5]),
        (["+", "-", "None", "NA", "?"], ["+", "-", "None", None, None]),
        (["TRUE", "False", "true"], ["true", "false", "true"]),
        (["1_2", "3_4"], ["1_2", "3_4"]),
        (["1st", "2nd", "10-19"], ["1st", "2nd", "10-19"]),
        (["Zu\u0308rich ", "Zürich"], ["Zürich", "Zürich"]),
        (["18.00.00", "06:30"], ["18.00.00", "06:30"]),
        (["May", "June"], ["May", "June"]),
    ],
)
def test_parse_column_infers_type_and_values(read_column, to_lists, cells, expected):
    assert to_lists(read_column(*cells))["x"] == expected


@pytest.mark.parametrize("last_cell", ["", "12 €"])
@given(values=st.lists(st.floats(allow_nan=False), min_size=1, max_size=7))
def test_read_table_parses_floats_exactly_with_pandas_and_per_cell(
    tmp_path_factory, last_cell, values
):
    path = tmp_path_factory.getbasetemp() / "exact.csv"
    for delimiter, separator in (",.", ";,"):
        cells = [repr(value).replace(".", separator) for value in [0.5, *values]] + [last_cell]
        path.write_text("".join(f"{c}{delimiter}a\n" for c in ["x", *cells]))
        assert gaexp.read_table(path).columns["x"][1:-1].tolist() == values


@pytest.mark.parametrize(
    "cells",
    [
        ["2020-03-04", "2020-03-25"],
        ["2020/3/4", "2020/3/25"],
        ["04.03.2020", "25.03.2020"],
        ["4.3.20", "25.3.20"],
        ["04/03/2020", "25/03/2020"],
        ["3/4/2020", "3/25/2020"],
        ["03-04-20", "03-25-20"],
        ["4 Mar 2020", "25 March 2020"],
        ["04-MAR-20", "25-Mar-20"],
        ["March 4, 2020", "Mar 25, 2020"],
        ["2020-03-04T00:00:00Z", "2020-03-25T01:00:00+01:00"],
        ["2020-03-04 00:00:00+01:00", "2020-03-25 00:00:00+02:00"],
        ["2020-03-04 00:00:00.000 UTC", "2020-03-25"],
        ["3/4/2020 12:00 AM", "3/25/2020 12:00:00 am"],
        ["2020-03-04", "25/03/2020 0:00"],
    ],
)
def test_parse_column_accepts_common_date_formats(read_column, to_lists, cells):
    assert to_lists(read_column(*cells, "NA"))["x"] == [
        "2020-03-04 00:00:00",
        "2020-03-25 00:00:00",
        None,
    ]


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        (["03.04.2020"], {}, "2020-04-03 00:00:00"),
        (["2020-03"], {}, "2020-03-01 00:00:00"),
        (["Mar 2020"], {}, "2020-03-01 00:00:00"),
        (["Mar-20", "Apr-20"], {"date_format": "%b-%y"}, "2020-03-01 00:00:00"),
        (["31/12/55"], {}, "1955-12-31 00:00:00"),
        (["1600-01-02"], {}, "1600-01-02 00:00:00"),
        (["25/03/2020 6:30 PM"], {}, "2020-03-25 18:30:00"),
        (["03/04/2020"], {"date_format": "%m/%d/%Y"}, "2020-03-04 00:00:00"),
        (["01022020"], {"date_format": "%d%m%Y"}, "2020-02-01 00:00:00"),
        (["199911"], {"date_format": "%Y%m%d"}, 199911),
        (["1.234"], {"decimal": ","}, 1234),
        (["1,234"], {"decimal": ","}, 1.234),
        (["1,234"], {"decimal": "."}, 1234),
        (["-200,0", "1,5"], {"missing": [-200]}, None),
        (["-999", "1"], {"real": [-999]}, -999),
        (["999", "12"], {}, 999),
        (["9999", *["6000"] * 10], {}, 9999),
        (["31.01.2023 24:00", "01.02.2023 01:00"], {}, "2023-02-01 00:00:00"),
        (["2023-12-31T24:00:00+01:00", "2024-01-01T01:00:00+01:00"], {}, "2023-12-31 23:00:00"),
        (["-999", "-700", "1"], {}, -999),
        (["dry", "1", "2"], {"missing": ["dry"]}, None),
        (["-9", "a", "b"], {"missing": [-9]}, None),
        (["007", "1"], {"text": ["X"]}, "007"),
        (["NA", "EU"], {"text": ["x"]}, "NA"),
        (["Aa", "aa"], {"text": ["x"]}, "Aa"),
    ],
)
def test_parse_column_applies_read_options(read_column, to_lists, cells, settings, expected):
    assert to_lists(read_column(*cells, **settings))["x"][0] == expected


@pytest.mark.parametrize(
    ("cells", "message", "hint"),
    [
        (["1", "dry", "2"], 'line 3 of t.csv has "dry" among the numbers', 'missing = "dry"'),
        (
            ["1", "2", *["<0.1"] * 9],
            '"<0.1" among the numbers of column x (and 8 more',
            "text = [x]",
        ),
        (["0", "1"] * 9 + ["a", "b", "c"], 'line 20 of t.csv has "a"', "text = [x]"),
        (["1.5", "2.5", "3,5"], 'line 4 of t.csv has "3,5"', "Correct it: its decimal separator"),
        (["9999", *"0123456789"], "line 2 of t.csv has 9999", "real = 9999"),
        (["-999", "-999.9", "1"], "line 2 of t.csv has -999", "missing = -999"),
        (["2020-02-28 24:30", "2020-02-28 23:00"], '24:30" among the dates', "Correct it. "),
        (["1", *(f"{n}kg" for n in range(20))], 'line 3 of t.csv has "0kg"', "Correct it"),
        (["1", "2", "10²"], '"10²" among the numbers', "Correct it"),
        (["1.234", "12"], "could be 1.234 or 1234", 'decimal = ","'),
        (["1,234", "12"], "could be 1234 or 1.234", 'decimal = "."'),
        (["1", "-9999", "2"], "line 3 of t.csv has -9999", "missing = -9999"),
        (["Quake", "blast", "quake"], 'has "quake" in column x, and line 2 has "Quake"', "text"),
        (
            ["01/01/2020", "03/04/2020"],
            'line 3 of t.csv has "03/04/2020" in column x, which could be 2020-04-03 or 2020-03-04',
            'date_format = "%d/%m/%Y" or date_format = "%m/%d/%Y"',
        ),
        (["20-01-14", "20-01-15"], "could be 2014-01-20 or 2020-01-14", '"%y-%m-%d"'),
        (["2020-02-28", "2020-02-30", "2020-03-01"], '"2020-02-30" among the dates', "date_format"),
        (["2020-02-28", "today", "2020-03-01"], '"today" among the dates', "date_format"),
        (["13/01/2020", "14/01/2020", "01/15/2020"], '"01/15/2020" among the dates', "date_format"),
    ],
)
def test_parse_column_reports_ambiguous_and_unparseable_cells(read_column, cells, message, hint):
    error = read_column(*cells).parse_errors["x"]
    assert error.code == ("unparseable-value" if "Correct it" in error.hint else "ambiguous-value")
    assert message in error.message
    assert hint in error.hint


def test_decimal_separator_is_inferred_from_other_columns(read_csv_text, to_lists):
    assert to_lists(read_csv_text("a;b\n1.234;0,5\n"))["a"] == [1234]
    assert to_lists(read_csv_text("a;b\n1.234;0.5\n"))["a"] == [1.234]
    assert to_lists(read_csv_text("a,b\n1.234,5\n"))["a"] == [1.234]


def test_type_inference_includes_rows_after_the_sample(read_csv_text):
    rows = "".join(f"{n % 9};{n % 7};{n % 5};{n % 3};01/02/2020\n" for n in range(3000))
    table = read_csv_text(f"a;b;c;d;e\n{rows}2,5;dry;1.234;True;13/02/2020\n")
    assert table.columns["a"][-1] == 2.5
    assert table.columns["e"][0] == np.datetime64("2020-02-01")
    assert list(table.parse_errors) == ["b", "c", "d"]
    assert "line 3002" in table.parse_errors["b"].message


def test_table_notes_list_type_range_and_missing_count(read_csv_text):
    table = read_csv_text(
        "day,flow,site,spare\n13/01/2020,1.5,a,\n14/01/2020,,\x1b[1mb,\n15/01/2020,7,a,\n"
    )
    assert table.notes[1:] == [
        "4 columns:",
        "  day    dates (day first) from 2020-01-13 to 2020-01-15",
        "  flow   numbers from 1.5 to 7; 1 missing",
        '  site   text, 2 values: "a", "\\u001b[1mb"',
        "  spare  empty",
    ]


def test_sentinel_is_reported_although_another_is_declared(read_column, to_lists):
    cells = ["-9999", "-999", "1"]
    assert "missing = [-9999, -999]" in read_column(*cells, missing=[-9999]).parse_errors["x"].hint
    assert to_lists(read_column(*cells, missing=[-9999], real=[-999]))["x"] == [None, -999, 1]


def test_parse_column_reports_na_among_uppercase_codes(read_column, to_lists):
    cells = ["EU", "NA", "APAC", "EU"]
    error = read_column(*cells).parse_errors["x"]
    assert error.code == "ambiguous-value"
    assert 'line 3 of t.csv has "NA"' in error.message
    assert "text = [x]" in error.hint
    assert to_lists(read_column(*cells, text=["x"]))["x"] == cells
    assert to_lists(read_column(*cells, missing=["NA"]))["x"] == ["EU", None, "APAC", "EU"]


@pytest.mark.parametrize("categories", [["M", "F"], ["north", "EU"]])
def test_parse_column_treats_na_among_other_text_as_missing(read_column, to_lists, categories):
    assert to_lists(read_column(*categories, "NA"))["x"] == [*categories, None]

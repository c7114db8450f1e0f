"""Reading rows for prediction with the `TableFormat` of the training table."""

import pandas as pd
import pytest

import gaexp

TRAINING = "Survey\nday;code;flow\n13/01/2020;01;1,5\n14/01/2020;A2;-200\n15/01/2020;B3;2\n"
SETTINGS = {"missing": [-200], "delimiter": ";", "decimal": ",", "header": 2}
EXPECTED = {"day": ["2020-04-03 00:00:00"], "code": ["01"], "flow": [1.234]}


@pytest.fixture
def table_format(read_csv_text):
    return read_csv_text(TRAINING, **SETTINGS).table_format


@pytest.mark.parametrize(
    "text",
    [
        "Survey\nday;code;flow\n03/04/2020;01;1,234\n",
        "day,code,flow\n2020-04-03,01,1.234\n",
        "flow\tcode\tday\n1.2340\t01\t3 Apr 2020\n",
    ],
)
def test_table_format_resolves_ambiguous_cells_of_one_row(
    read_csv_text, to_lists, table_format, text
):
    assert to_lists(read_csv_text(text, like=table_format, **SETTINGS)) == EXPECTED


def test_read_table_keeps_raw_cells_for_prediction(read_csv_text, table_format):
    table = read_csv_text(
        'DAY;code;flow;remark\n03/04/2020;007;1,50;"a;b"\n\n04/04/2020;NA;;\n', like=table_format
    )
    assert {name: list(cells) for name, cells in table.raw_cells.items()} == {
        "DAY": ["03/04/2020", "04/04/2020"],
        "code": ["007", "NA"],
        "flow": ["1,50", ""],
        "remark": ["a;b", ""],
    }
    assert (table.table_format.delimiter, table.table_format.decimal) == (";", ",")


def test_table_format_reports_text_in_numeric_column(read_csv_text, table_format):
    table = read_csv_text("flow\nhigh\n2\n", like=table_format)
    assert len(table) == 2
    assert 'line 2 of t.csv has "high"' in table.parse_errors["flow"].message


def test_table_format_disables_summary_row_detection(read_csv_text, table_format):
    assert len(read_csv_text("flow\n" + "1\n" * 9 + "9\n", like=table_format)) == 10


def test_table_from_frame_applies_trained_na_values_and_types(to_lists, table_format):
    frame = pd.DataFrame({"day": ["03/04/2020"], "code": [7], "flow": [-200]})
    table = gaexp.table_from_frame(frame, "new", like=table_format)
    assert to_lists(table) == EXPECTED | {"code": ["7"], "flow": [None]}


def test_table_format_of_headerless_file_accepts_header(read_csv_text, to_lists):
    names = ["a", "b", "y"]
    table_format = read_csv_text("1,2,3\n4,5,6\n", header=names).table_format
    assert to_lists(read_csv_text("b,a\n8,7\n", header=names, like=table_format)) == {
        "a": [7],
        "b": [8],
    }


@pytest.mark.parametrize(
    ("training_cell", "text", "expected"),
    [
        ("7,5", "x;y\n7.125;1", None),
        ("7.5", "x;y\n7,125;1", None),
        ("7,5", "x;y\n7,125;1\n7.125;1", None),
        ("7,5", "x;y\n7.125;1.5", 7.125),
        ("7.5", "x;y\n7.125;1", 7.125),
        ("1.007,5", "x;y\n7.125;1", 7125),
        ("1.007,5", "x\n7.125", 7125),
        ("1,007.5", 'x,y\n"7,125",1', 7125),
        ("7,5", "x\n7,2", 7.2),
        ("7,5", "x\n7,125\n8\n6,125", 7.125),
        ("7.5", "x\n7,\n8,", 7),
    ],
)
def test_table_format_accepts_thousands_separator_only_as_in_training(
    read_csv_text, to_lists, training_cell, text, expected
):
    table = read_csv_text(text, like=read_csv_text(f"x;y\n{training_cell};1\n").table_format)
    if expected is None:
        assert table.parse_errors["x"].code == "ambiguous-value"
    else:
        assert to_lists(table)["x"][0] == expected

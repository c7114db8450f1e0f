"""Units, long codes, missing-value codes as categories, centuries, offsets and ISO 8601."""

import numpy as np
import pytest

import gaexp


def get_times(table):
    assert not table.parse_errors
    return np.datetime_as_string(table.columns["x"], "auto").tolist()


@pytest.mark.parametrize(
    ("cells", "settings", "expected", "unit"),
    [
        (["80%", "0", "-"], {}, [0.8, 0, None], "%"),
        (["80%", "-999"], {"missing": [-999]}, [0.8, None], "%"),
        (["$5", "7"], {}, [5, 7], "$"),
    ],
)
def test_parse_column_accepts_compatible_units(
    read_column, to_lists, cells, settings, expected, unit
):
    table = read_column(*cells, **settings)
    assert (to_lists(table)["x"], table.table_format.units) == (expected, {"x": unit})


def test_parse_column_reads_full_width_numbers(read_column, to_lists):
    assert to_lists(read_column("\uff0d\uff12\uff0e\uff13", "4"))["x"] == [-2.3, 4]


def test_parse_column_merges_categories_with_no_break_space(read_column, to_lists):
    assert to_lists(read_column("east\u00a0side", "east side"))["x"] == ["east side"] * 2


@pytest.mark.parametrize("cell", ["(2.3)", "2.3-"])
def test_parse_column_suggests_minus_sign_for_accounting_negative(read_column, cell):
    error = read_column("1.5", "7", cell).parse_errors["x"]
    assert (error.code, "-2.3" in error.hint) == ("unparseable-value", True)


@pytest.mark.parametrize("cells", [["80%", "80"], ["80%", "0.8"], ["$5", "5 €"], ["5%", "$5"]])
def test_parse_column_reports_mixed_units(read_column, cells):
    error = read_column(*cells).parse_errors["x"]
    assert error.code == "ambiguous-value"
    assert f'line 3 of t.csv has "{cells[1]}"' in error.message


@pytest.mark.parametrize(
    ("cells", "is_text"),
    [
        (["8931440400012345601", "8931440400012345602", ""], True),
        (["9007199254740993", "9007199254740993", "7"], True),
        (["1" * 30, "1" * 29 + "2"], True),
        (["1700000000123456789", "1700000001123456789"], False),
        (["1700000000123000000", "1700000000123000000"], False),
        (["1e20", "1e20"], False),
    ],
)
def test_parse_column_reads_repeated_long_integers_as_text(read_column, to_lists, cells, is_text):
    expected = [(cell if is_text else float(cell)) if cell else None for cell in cells]
    assert to_lists(read_column(*cells))["x"] == expected


@pytest.mark.parametrize("setting", ["inputs = [category(code)]", "inputs = [x], group = code"])
def test_check_reports_dotted_codes_only_if_used_as_categories(
    write_file, get_spec_errors, setting
):
    rows = "".join(f"1.{n % 12 + 1},{n},{n % 5}\n" for n in range(48))
    path = write_file("d.csv", f"code,x,y\n{rows}").as_posix()
    spec = 'dataset d {{ source = file("{}"{}), target = y, {} }}\ntrainer t = linear'
    (error,) = get_spec_errors(spec.format(path, "", setting))
    assert (error.code, error.span is not None) == ("ambiguous-value", True)
    assert 'line 11 of d.csv has "1.10" in column code, and line 2 has "1.1"' in error.message
    gaexp.check(spec.format(path, ", text = [code]", setting))
    gaexp.check(spec.format(path, "", "inputs = [code]"))


@pytest.mark.parametrize(
    ("text", "is_ambiguous"),
    [
        ("a,1\nb,2\nNA,3\n" * 4, True),
        ("a,1\nb,\nNULL,3\n" * 4, True),
        ("a,1\nb,NA\nNA,3\n" * 4, False),
        ("a,2020-01-01\nb,null\nnull,2020-01-02\n" * 4, False),
        ("a,1\nb,2\n" * 20 + "NA,3\n" * 3, False),
    ],
)
def test_parse_column_reports_frequent_na_unless_numbers_have_it(read_csv_text, text, is_ambiguous):
    table = read_csv_text(f"x,y\n{text}")
    assert list(table.parse_errors) == ["x"] * is_ambiguous
    assert set(table.columns["x"]) == {"a", "b", None}


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        (["31/12/99", "01/01/00"], {}, ["1999-12-31", "2000-01-01"]),
        (["31/12/39", "01/01/40"], {"century_start": 1850}, ["1939-12-31", "1940-01-01"]),
        (["31/12/39", "01/01/40"], {"century_start": 2000}, ["2039-12-31", "2040-01-01"]),
        (["31/12/1945", "01/01/2035"], {"century_start": 1800}, ["1945-12-31", "2035-01-01"]),
        (["31/12/1945", "01/01/2035"], {}, ["1945-12-31", "2035-01-01"]),
        (["Mar-20"], {"century_start": 1900, "date_format": "%b-%y"}, ["1920-03-01"]),
    ],
)
def test_parse_column_applies_century_start(read_column, cells, settings, expected):
    assert get_times(read_column(*cells, **settings)) == expected


def test_parse_column_rejects_leap_day_of_1900(read_column):
    table = read_column("28/02/00", "29/02/00", "01/03/00", century_start=1900)
    assert table.parse_errors["x"].code == "unparseable-value"


def test_table_format_keeps_century_start(read_column):
    like = read_column("31/12/39", "01/01/40", century_start=1900).table_format
    assert get_times(read_column("13/01/05", like=like)) == ["1905-01-13"]


def test_date_format_without_separators_leaves_small_numbers(read_csv_text, to_lists):
    table = read_csv_text("x,month\n9912,12\n1,1\n", date_format="%y%m")
    assert (get_times(table), to_lists(table)["month"]) == (["1999-12-01", "2000-01-01"], [12, 1])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["20200304T183005", "20200304T1831"], ["2020-03-04T18:30:05", "2020-03-04T18:31"]),
        (["20200304T18Z", "20200304T183005+0100"], ["2020-03-04T18:00", "2020-03-04T17:30:05"]),
        (["20200304T183005,25", "20200304T2400"], ["2020-03-04T18:30:05.250", "2020-03-05"]),
        (
            ["2020-03-04T18", "2020-03-04T18:30:05,5"],
            ["2020-03-04T18:00", "2020-03-04T18:30:05.500"],
        ),
        (["2020-W10-3", "2020W537"], ["2020-03-04", "2021-01-03"]),
        (["2020-W01", "2020W02"], ["2019-12-30", "2020-01-06"]),
        (["20200304T000000+0100", "20200704T000000+0200"], ["2020-03-04", "2020-07-04"]),
        (
            ["2020-03-04 18:30:05.000250", "2020-03-04 18:30:05"],
            ["2020-03-04T18:30:05.000250", "2020-03-04T18:30:05"],
        ),
        (
            ["2020-03-04 18:30:05", "2020-03-04 18:30:05.000000001"],
            ["2020-03-04T18:30:05", "2020-03-04T18:30:05.000000001"],
        ),
        (
            ["2020-03-04T23:59:59.5+01:00", "2020-03-05T00:00:00+01:00"],
            ["2020-03-04T22:59:59.500", "2020-03-04T23:00"],
        ),
    ],
)
def test_parse_column_reads_iso_8601(read_column, cells, expected):
    assert get_times(read_column(*cells)) == expected


@pytest.mark.parametrize(("hour", "expected"), [("01", "2020-03-04T23:00"), ("00", "2020-03-05")])
def test_table_format_applies_offset_to_single_midnight_as_in_training(read_column, hour, expected):
    like = read_column("2020-03-01T00:00+01:00", f"2020-03-02T{hour}:00+01:00").table_format
    assert get_times(read_column("2020-03-05T00:00+01:00", like=like)) == [expected]

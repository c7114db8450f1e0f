"""Workbooks, Parquet files, DataFrames, and unmodified public files."""

import datetime
import zipfile
from decimal import Decimal
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gaexp

MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
RELATION = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
DAY = datetime.date(2020, 3, 4)
ROWS = [["day", "flow", "site"], [DAY, 1.5, "a"], [DAY.replace(day=5), None, "b"]]
EXPECTED = {
    "day": ["2020-03-04 00:00:00", "2020-03-05 00:00:00"],
    "flow": [1.5, None],
    "site": ["a", "b"],
}


def format_cell_xml(reference, value):
    if isinstance(value, str):
        return f'<c r="{reference}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
    if isinstance(value, datetime.date):
        return f'<c r="{reference}" s="1"><v>{(value - datetime.date(1899, 12, 30)).days}</v></c>'
    if isinstance(value, bool):
        return f'<c r="{reference}" t="b"><v>{value:d}</v></c>'
    return "" if value is None else f'<c r="{reference}"><v>{value}</v></c>'


def format_sheet_xml(rows):
    """`rows` are lists of cells, or XML."""
    elements = []
    for n, row in enumerate(rows, 1):
        cells = (format_cell_xml(f"{c}{n}", cell) for c, cell in zip("ABCDE", row, strict=False))
        elements.append(row if isinstance(row, str) else f'<row r="{n}">{"".join(cells)}</row>')
    return f"<worksheet {MAIN}><sheetData>{''.join(elements)}</sheetData></worksheet>"


@pytest.fixture(scope="module")
def write_workbook(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("workbook")

    def write(**sheets):
        entries = relations = ""
        with zipfile.ZipFile(tmp_path / "t.xlsx", "w") as archive:
            for n, (name, rows) in enumerate(sheets.items(), 1):
                archive.writestr(f"xl/worksheets/sheet{n}.xml", format_sheet_xml(rows))
                entries += f'<sheet name="{name}" sheetId="{n}" r:id="r{n}"/>'
                relations += f'<Relationship Id="r{n}" Target="worksheets/sheet{n}.xml" '
                relations += f'Type="{RELATION}/worksheet"/>'
            book = f'<workbook {MAIN} xmlns:r="{RELATION}"><sheets>{entries}</sheets></workbook>'
            styles = '<cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs>'
            root = (
                f'<Relationship Id="r" Type="{RELATION}/officeDocument" Target="xl/workbook.xml"/>'
            )
            archive.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
            archive.writestr("xl/workbook.xml", book)
            archive.writestr("xl/styles.xml", f"<styleSheet {MAIN}>{styles}</styleSheet>")
            archive.writestr(
                "xl/_rels/workbook.xml.rels", f"<Relationships>{relations}</Relationships>"
            )
        return tmp_path / "t.xlsx"

    return write


def test_workbook_reader_skips_titles_units_and_totals(write_workbook, to_lists):
    names, *rows = ([None, *row] for row in ROWS)
    rows = [["Survey"], [], names, [None, None, "m³/s"], rows[0], [], rows[1], [None, "Total", 1.5]]
    table = gaexp.read_table(
        write_workbook(Empty=[], Notes=[["Read me"], ["By", "Ann"]], Flows=rows)
    )
    assert to_lists(table) == EXPECTED
    assert table.line_numbers.tolist() == [5, 7]
    assert table.notes[0].startswith('read with the sheet "Flows"')


def test_sheet_option_accepts_name_or_number(write_workbook, to_lists):
    path = write_workbook(First=[["a", "b"], [1, 2], [3, 4]], Second=ROWS)
    assert 'the sheet "First" (not "Second")' in gaexp.read_table(path).notes[0]
    assert to_lists(gaexp.read_table(path, sheet="second")) == EXPECTED
    assert to_lists(gaexp.read_table(path, sheet=2)) == EXPECTED
    with pytest.raises(gaexp.Refusal, match="First, Second") as raised:
        gaexp.read_table(path, sheet=3)
    assert (raised.value.code, raised.value.at) == ("invalid-value", "sheet")


def test_workbook_reader_combines_typed_cells_and_strings(write_workbook, to_lists):
    rows = [["a", "b", "c", "d"], [1.234, DAY, True, 1], ["2,5", "05.03.2020", False, 2]]
    assert to_lists(gaexp.read_table(write_workbook(S=rows), decimal=",", text=["d"])) == {
        "a": [1.234, 2.5],
        "b": EXPECTED["day"],
        "c": ["true", "false"],
        "d": ["1", "2"],
    }


def test_workbook_reader_ignores_decimal_comma_for_typed_numbers(write_workbook, to_lists):
    rows = [["a", "b"], [1.234, "0,5"], ["n/a", "1,5"], ["2,5", "2,5"]]
    assert to_lists(gaexp.read_table(write_workbook(S=rows)))["a"] == [1.234, None, 2.5]


def test_workbook_reader_rejects_huge_bounding_box_before_allocating(write_workbook):
    corner = f'<row r="1048576">{format_cell_xml("XFD1048576", 1)}</row>'
    with pytest.raises(gaexp.Refusal, match="GB of memory"):
        gaexp.read_table(write_workbook(S=[*ROWS, corner]))


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet"])
def test_read_table_rejects_corrupt_file(write_file, name):
    with pytest.raises(gaexp.Refusal, match=name) as raised:
        gaexp.read_table(write_file(name, "PK\x03\x04PAR1"))
    assert raised.value.code == "invalid-file-format"


CELLS = [None, "", " ", "a", "b", "# c", "Total", "1,5", "NA", 0, 1.5, -999, 1e308, True, DAY]


@given(st.lists(st.lists(st.sampled_from(CELLS), max_size=4), max_size=6), st.booleans())
def test_fuzz_workbook_reader(write_workbook, rows, has_table_format):
    like = gaexp.TableFormat(column_types={"a": "date", "b": "text"}) if has_table_format else None
    try:
        table = gaexp.read_table(write_workbook(S=rows), like=like)
    except gaexp.Refusal as error:
        assert error.code == "invalid-layout"
    else:
        assert all(len(values) == len(table) for values in table.columns.values())


def test_parquet_reader_keeps_index_and_types(tmp_path, to_lists):
    pd.DataFrame(ROWS[1:], columns=ROWS[0]).set_index("day").to_parquet(tmp_path / "t.parquet")
    assert to_lists(gaexp.read_table(tmp_path / "t.parquet")) == EXPECTED


def test_table_from_frame_converts_every_dtype(to_lists):
    frame = pd.DataFrame(
        {
            "nullable": pd.array([1, None], "Int64"),
            "flag": pd.array([True, None], "boolean"),
            "code": pd.Categorical([1, 2]),
            "written": ["1,5", None],
            "decimal": [Decimal("0.1"), None],
            "zoned": pd.to_datetime(["2020-07-01 12:00", None]).tz_localize("Europe/Berlin"),
            "month": pd.period_range("2020-01", periods=2, freq="M"),
            "lists": [["a"], None],
            7: [-999.0, np.nan],
        },
        index=pd.date_range("2020-03-04", periods=2),
    )
    assert to_lists(gaexp.table_from_frame(frame, "frame")) == {
        "index": EXPECTED["day"],
        "nullable": [1, None],
        "flag": ["true", None],
        "code": ["1", "2"],
        "written": [1.5, None],
        "decimal": [0.1, None],
        "zoned": ["2020-07-01 10:00:00", None],
        "month": ["2020-01-01 00:00:00", "2020-02-01 00:00:00"],
        "lists": ["['a']", None],
        "7": [-999, None],
    }


def test_table_from_frame_rejects_other_types():
    with pytest.raises(gaexp.Refusal, match="list") as raised:
        gaexp.table_from_frame([1, 2], "the data")
    assert raised.value.code == "invalid-argument"


@pytest.mark.parametrize(
    ("name", "row_count", "column_count", "first_row"),
    [
        ("untidy/AirQualityUCI.csv", 9357, 15, {"CO(GT)": 2.6, "Time": "18.00.00"}),
        ("untidy/GLB.Ts+dSST.csv", 143, 19, {"Jan": -0.17}),
        ("untidy/waterservices_peaks.txt", 20, 13, {"gage_ht": 11.9}),
        ("untidy/ENB2012_data.xlsx", 768, 10, {"X1": 0.98}),
        ("student-mat.csv", 395, 33, {"G1": 5, "school": "GP"}),
    ],
)
def test_read_table_gives_published_shape_of_public_files(
    reference_data_directory, name, row_count, column_count, first_row
):
    table = gaexp.read_table(reference_data_directory / name, missing=[-200])
    assert (len(table), len(table.columns)) == (row_count, column_count)
    assert {key: table.columns[key][0] for key in first_row} == first_row
    assert set(table.parse_errors) <= {"peak_cd"}  # codes such as 2,5,8 among plain ones


def test_read_table_parses_quoted_numbers_for_known_regression(reference_data_directory):
    spec = f"""
    dataset marks {{
      source = file("{(reference_data_directory / "student-mat.csv").as_posix()}")
      inputs = [G1, G2], target = G3, split = leave_one_out(validation = 0)
    }}
    trainer fit = linear
    """
    trial = gaexp.run(spec, workers=1).to_json()["trials"][0]
    assert trial["metrics"]["test.rmse"] == pytest.approx(1.9405, abs=5e-5)

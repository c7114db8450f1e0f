"""Detecting delimiters, headers, footers and other lines that are not data rows."""

import pytest

import gaexp

CLEAN = "site,depth,flow\nnorth,1.5,20\nsouth,-2.25,31\nnorth,4,7\n"
EXPECTED = {"site": ["north", "south", "north"], "depth": [1.5, -2.25, 4], "flow": [20, 31, 7]}
HEADER, ROWS = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

VARIANTS = {
    "clean": (CLEAN, 2),
    "semicolons and decimal commas": (GERMAN, 2),
    "a title with commas above semicolons": ("Flow, depth and site\n" + GERMAN, 3),
    "tabs": (CLEAN.replace(",", "\t"), 2),
    "bars": (CLEAN.replace(",", "|"), 2),
    "runs of spaces": ("  " + CLEAN.replace(",", "   ").replace("\n", " \n  "), 2),
    "spaces and decimal commas": (GERMAN.replace(";", "  "), 2),
    "a space after each comma": (CLEAN.replace(",", ", "), 2),
    "spaces around each comma": (CLEAN.replace(",", " , "), 2),
    "all quoted": ('"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1], 2),
    "quoted decimal commas": (CLEAN.replace("1.5", '"1,5"').replace("-2.25", '"-2,25"'), 2),
    "no final newline": (CLEAN.strip(), 2),
    "a DOS end of file": (CLEAN + "\x1a", 2),
    "a title": ("River survey 2020\n\n" + CLEAN, 4),
    "a padded title": ("River survey,,\n,,\n" + CLEAN, 4),
    "export metadata": ("Station,42\nExported,2020-01-05,by Ann\n\n" + CLEAN, 5),
    "comments": ('# Say "when\n# a,b,c\n#more\n' + CLEAN, 5),
    "hundreds of comments": ("# remark\n" * 700 + CLEAN, 702),
    "Excel's separator line": ("sep=;\n" + GERMAN, 3),
    "a row of groups": ("Place,Measured,\n" + CLEAN, 3),
    "a full row of groups": ("Place,Measured,Measured\n" + CLEAN, 3),
    "units": (f"{HEADER}\n,m,m³/s\n{ROWS}", 3),
    "units after #": (f"{HEADER}\n#,m,m³/s\n{ROWS}", 3),
    "dashes for units": (f"{HEADER}\n,-,-\n{ROWS}", 3),
    "formats and units": (f"{HEADER}\n5s,8n,8n\n[-],[m],[l/s]\n{ROWS}", 4),
    "header as a comment": ("# " + CLEAN, 2),
    "header as a comment, between spaces": ("# " + CLEAN.replace(",", " "), 2),
    "a delimiter at each end": ("," + CLEAN.replace("\n", ",\n,")[:-1], 2),
    "a delimiter after the rows only": (HEADER + "\n" + ROWS.replace("\n", ",\n"), 2),
    "a delimiter after the header only": (HEADER + ",\n" + ROWS, 2),
    "empty rows below": (CLEAN + ",,\n \n\n", 2),
    "a total": (CLEAN + "Total,3.25,58\n", 2),
    "an average and a source": (CLEAN + "Average,1.08,19.3\n\nSource: own survey\n", 2),
    "a padded note": (CLEAN + ",estimated from marks,\n", 2),
    "a code fence": (f"```csv\n{CLEAN}```\n", 3),
    "spaces in the names": (CLEAN.replace("depth", " depth\u00a0"), 2),
}


@pytest.mark.parametrize(("text", "first_line"), VARIANTS.values(), ids=VARIANTS)
def test_layout_variants_give_the_same_table(read_csv_text, to_lists, text, first_line):
    table = read_csv_text(text)
    assert to_lists(table) == EXPECTED
    assert table.line_numbers.tolist() == [first_line, first_line + 1, first_line + 2]


def test_read_table_keeps_line_numbers_and_lists_skipped_lines(read_csv_text, to_lists):
    table = read_csv_text('Survey\na,b\n,m\n"x\n\ny",1\n\n# paused\n#2,2\nz,3\nTotal,6\n')
    assert to_lists(table) == {"a": ["x\n\ny", "#2", "z"], "b": [1, 2, 3]}
    assert table.line_numbers.tolist() == [4, 9, 10]
    assert table.notes[:6] == [
        "read with commas as delimiters, the header in line 2, line breaks inside quotes in line 4",
        "skipped line 1: above the header",
        "skipped line 3: units or other text below the header",
        "skipped line 7: empty",
        "skipped line 8: comments",
        "skipped line 11: a total or average",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1,5\n2,5\n", {"x": [1.5, 2.5]}),
        ("city\nNew York\nLos Angeles\n", {"city": ["New York", "Los Angeles"]}),
        ("flow rate\n1\n2\n", {"flow rate": [1, 2]}),
        ("time\n2020-01-01 10:00\n", {"time": ["2020-01-01 10:00:00"]}),
        ("a,b\nx,y\nz,y\n", {"a": ["x", "z"], "b": ["y", "y"]}),
        ("a b\nx y\nz y\n", {"a": ["x", "z"], "b": ["y", "y"]}),
        ("a,b\n", {"a": [], "b": []}),
        ("a,b\nx;y,1\nz;y,2\n", {"a": ["x;y", "z;y"], "b": [1, 2]}),
        (",a\n0,5\n1,6\n", {"column1": [0, 1], "a": [5, 6]}),
        ("#,a\n1,5\n2,6\n", {"#": [1, 2], "a": [5, 6]}),
        ("# of rooms,a\n1,5\n2,6\n", {"of rooms": [1, 2], "a": [5, 6]}),
        ("a,a,a_1\n1,2,3\n", {"a_2": [1], "a_3": [2], "a_1": [3]}),
        ("a,1999,2000,2001\nx,1,2,3\n", {"a": ["x"], "1999": [1], "2000": [2], "2001": [3]}),
        ("id,400,410\n1,2,3\n", {"id": [1], "400": [2], "410": [3]}),
        ('"air\ntemp",b\n1,2\n', {"air temp": [1], "b": [2]}),
        ("lu\u031bu,расход\n1,2\n", {"lưu": [1], "расход": [2]}),
        ('a,b\n5" pipe,1\n6" pipe,2\n', {"a": ['5" pipe', '6" pipe'], "b": [1, 2]}),
        ("a\tb\tc\n1\t2\t3\n4\t5\n6\t7\t8\n", {"a": [1, 4, 6], "b": [2, 5, 7], "c": [3, None, 8]}),
        ("a\tb\tc\n1\t\t3\n", {"a": [1], "b": [None], "c": [3]}),
        ("a,b\nx,NA\ny,2\nz,3\n", {"a": ["x", "y", "z"], "b": [None, 2, 3]}),
        ("a,b\nx,-\ny,2\nz,3\n", {"a": ["x", "y", "z"], "b": [None, 2, 3]}),
        ("a,b\nmean,1\nx,2\nmean,7\n", {"a": ["mean", "x", "mean"], "b": [1, 2, 7]}),
        ("a,b\nx,1\ny,2\nz,\n", {"a": ["x", "y", "z"], "b": [1, 2, None]}),
    ],
)
def test_layout_sniffer_handles_edge_cases(read_csv_text, to_lists, text, expected):
    assert to_lists(read_csv_text(text)) == expected


@pytest.mark.parametrize("row", ["east,dry,3", "east,<0.1,<2", "north,dry,none", "east,dry,dry"])
def test_layout_sniffer_keeps_first_row_with_unparseable_cells(read_csv_text, row):
    table = read_csv_text(f"{HEADER}\n{row}\n{ROWS}")
    assert len(table) == 4
    assert "line 2" in table.parse_errors["depth"].message


def test_sum_row_is_skipped_under_any_label(read_csv_text, to_lists):
    rows = "".join(f"{n},{n * n},{n / 4}\n" for n in range(1, 7))
    table = read_csv_text(f"n,a,b\n{rows}Итого,91,5.25\n")
    assert to_lists(table)["n"] == [1, 2, 3, 4, 5, 6]
    assert "skipped line 8: a total or average" in table.notes


@pytest.mark.parametrize("text", [ROWS, "Survey\n" + ROWS, CLEAN, "p,q,r\n" + ROWS])
def test_header_option_accepts_column_names(read_csv_text, to_lists, text):
    assert to_lists(read_csv_text(text, header=["site", "depth", "flow"])) == EXPECTED


def test_header_option_keeps_first_data_row(read_csv_text):
    assert len(read_csv_text("x,?,\ny,1,2\nz,3,4\n", header=["a", "b", "c"])) == 3
    assert len(read_csv_text("x,dry\ny,1\nz,3\n", header=["a", "b"])) == 3


def test_numeric_header_requires_line_number(read_csv_text, to_lists):
    text = "land,2019,2020\nA,1,2\nB,3,4\n"
    with pytest.raises(gaexp.Refusal) as raised:
        read_csv_text(text)
    assert "header = 1" in raised.value.hint
    assert to_lists(read_csv_text(text, header=1)) == {
        "land": ["A", "B"],
        "2019": [1, 3],
        "2020": [2, 4],
    }


@pytest.mark.parametrize(
    ("text", "settings", "code", "details"),
    [
        ("", {}, "invalid-layout", "no table"),
        ("# only this\n", {}, "invalid-layout", "no table"),
        ("1,2\n3,4\n", {}, "invalid-layout", "no header above the data in line 1"),
        ("1.5 2\n3 4\n", {}, "invalid-layout", "no header"),
        ("a,b\n1,5,2\n2,5,3\n3,5,4\n", {}, "invalid-layout", "line 1 has 2 cells and the rows 3"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", {}, "invalid-layout", "line 3 of t.csv has 2 cells for 3"),
        ("a,b,c\n1,2,3\n4,5\n6,7\n", {}, "invalid-layout", "line 3 of t.csv has 2 cells for 3"),
        ("a,b\n1,2,3\n4,5\n6,7\n8,9\n", {}, "invalid-layout", "line 2 of t.csv has 3 cells for 2"),
        ("a,b,\n1,2,\n1,2,5,\n6,7,\n8,9,\n", {}, "invalid-layout", "3 of t.csv has 4 cells for 2"),
        ("a b c\n1 2 3\n4   5\n6 7 8\n", {}, "invalid-layout", "line 3 of t.csv has 2 cells"),
        ("a,b\n1,2\n3,4\n5,6\n7", {}, "invalid-layout", "line 5 of t.csv has 1 cell"),
        ('a,b\n1,x\n2,"y\n3,z\n4,"w"\n', {}, "invalid-layout", "line 3 of t.csv has an unclosed"),
        ('a,b\n1,x\n2,"y', {}, "invalid-layout", "line 3 of t.csv has an unclosed"),
        ("a,b\n1,2\n\0\0\n", {}, "invalid-file-format", "line 3 of t.csv"),
        (ROWS, {"header": ["a", "b"]}, "invalid-layout", "2 names"),
        (CLEAN, {"header": 9}, "invalid-layout", "line 9 of t.csv"),
        (CLEAN, {"delimiter": "::"}, "invalid-value", '"::"'),
        (CLEAN, {"date_format": "dd/mm/yyyy"}, "invalid-value", '"dd/mm/yyyy"'),
        (CLEAN, {"date_format": "%d %d"}, "invalid-value", '"%d %d"'),
        (CLEAN, {"text": ["sight"]}, "unknown-column", '"sight"'),
    ],
)
def test_read_table_reports_invalid_input_with_line_number(
    read_csv_text, text, settings, code, details
):
    with pytest.raises(gaexp.Refusal) as raised:
        read_csv_text(text, **settings)
    assert (raised.value.code, raised.value.at) == (code, next(iter(settings), "path"))
    assert details in raised.value.message


@pytest.mark.parametrize(("delimiter", "separator"), [(":", ":"), ("\\t", "\t"), (" ", "\t\t ")])
def test_delimiter_option_overrides_detection(read_csv_text, to_lists, delimiter, separator):
    assert to_lists(read_csv_text(CLEAN.replace(",", separator), delimiter=delimiter)) == EXPECTED


def test_read_table_rejects_file_too_large_for_memory_before_reading(tmp_path, monkeypatch):
    monkeypatch.setattr("gaexp.io.text_files.MEMORY_PER_BYTE", 1e15)
    (tmp_path / "t.csv").write_bytes(b"\0")
    with pytest.raises(gaexp.Refusal, match="GB of memory"):
        gaexp.read_table(tmp_path / "t.csv")


SQUARES = "n,who,a,b\n" + "".join(f"{n},p{n},{n * n},{n / 4}\n" for n in range(1, 13))
SUMS, MEANS = ",Tổng,650,19.5\n", ",Trung bình,54.17,1.63\n"


@pytest.mark.parametrize("footer", [MEANS, SUMS + MEANS, MEANS + SUMS, ",Cả năm,650,1.625\n"])
def test_mean_row_is_skipped_under_any_label(read_csv_text, to_lists, footer):
    assert to_lists(read_csv_text(SQUARES + footer)) == to_lists(read_csv_text(SQUARES))


@pytest.mark.parametrize(
    "text",
    [
        SQUARES + ",p13,54.17,1.75\n",
        "who,mark\na,1\nb,5\nc,2\nd,4\ne,3\n",
        "x,y\n0.001,0.001\n0.001,9.001\n9.001,0.001\n9.001,9.001\n4.501,4.501\n",
    ],
)
def test_data_row_near_the_means_is_not_skipped(read_csv_text, text):
    assert len(read_csv_text(text)) == text.count("\n") - 1


def test_inexact_mean_row_is_skipped_only_with_unusual_labels(read_csv_text):
    pupils = "n,who,form,mark\n" + "".join(f"{n},p{n},A,{n % 10}\n" for n in range(100))
    assert len(read_csv_text(pupils + ",Trung bình,,4.62\n")) == 100
    assert len(read_csv_text(pupils + ",p100,A,4.62\n")) == 101

"""Encodings, gzip, ARFF, irregular rows, and the settings that select rows."""

import gzip

import pandas as pd
import pytest

import gaexp

DAYS = "".join(f"2020-01-{day:02},{day}\n" for day in range(1, 13))
ARFF = """% a comment, with a comma
@RELATION 'a b'
@attribute 'air temp' REAL % another
@attribute day date "yyyy-MM-dd"
@attribute class {0, 1, 'NA'}
@attribute note string

@data
1.234, 2020-01-31, 1, 'it\\'s, 5%'
?,?,'NA',"x"
% sparse
{1 2020-02-01, 3 y}
"""


def read_bytes(tmp_path, name, content, **settings):
    (tmp_path / name).write_bytes(content)
    return gaexp.read_table(tmp_path / name, **settings)


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        ("да", "cp1251"),
        ("ж", "cp1251"),
        ("Москва", "koi8_r"),
        ("Αθήνα", "cp1253"),
        ("חיפה", "cp1255"),
        ("Wrocław", "cp1250"),
        ("Düsseldorf", "cp850"),
        ("東京都", "shift_jis"),
        ("北京", "gbk"),
    ],
)
def test_other_encoding_needs_the_setting(tmp_path, word, encoding):
    content = f"city,n\n{word},1\n".encode(encoding)
    with pytest.raises(gaexp.Refusal, match="encoding = ") as raised:
        read_bytes(tmp_path, "t.csv", content)
    assert raised.value.code == "invalid-encoding"
    assert read_bytes(tmp_path, "t.csv", content, encoding=encoding).columns["city"][0] == word


@pytest.mark.parametrize(
    "text",
    [
        "Größe",
        "informações",
        "à côté",
        "Hämeenlinnassa sää",
        "µg/m³",
        "«Été»",
        "l\u2019eau",
        "5 °C",
    ],
)
def test_western_text_needs_no_encoding(tmp_path, text):
    assert (
        read_bytes(tmp_path, "t.csv", f"a,n\n{text},1\n".encode("cp1252")).columns["a"][0] == text
    )


@pytest.mark.parametrize(("name", "text"), [("t.csv", f"day,q\n{DAYS}"), ("t.arff", ARFF)])
def test_gzipped_file_gives_the_same_table(tmp_path, to_lists, name, text):
    table = read_bytes(tmp_path, f"{name}.gz", gzip.compress(text.encode()))
    assert to_lists(table) == to_lists(read_bytes(tmp_path, name, text.encode()))


def test_gzipped_file_is_checked(tmp_path, monkeypatch):
    content = gzip.compress(b"1,2\n" * 1000)
    monkeypatch.setattr("gaexp.io.text_files.MAX_DECOMPRESSED_BYTES", 3999)
    for damaged, code in [(content, "limit-exceeded"), (content[:20], "invalid-file-format")]:
        with pytest.raises(gaexp.Refusal) as raised:
            read_bytes(tmp_path, "t.csv.gz", damaged)
        assert (raised.value.code, raised.value.at) == (code, "path")


def test_arff_keeps_declared_types(tmp_path, to_lists):
    table = read_bytes(tmp_path, "t.arff", ARFF.encode())
    assert table.line_numbers.tolist() == [9, 10, 12]
    assert to_lists(table) == {
        "air temp": [1.234, None, 0],
        "day": ["2020-01-31 00:00:00", None, "2020-02-01 00:00:00"],
        "class": ["1", "NA", "0"],
        "note": ["it's, 5%", "x", "y"],
    }


@pytest.mark.parametrize("row", ["1,2", "1,?,0,'x", "{9 1}", "{1}", "1,?,0,x,{2}"])
def test_invalid_arff_row_is_reported_at_its_line(tmp_path, row):
    content = (ARFF + row).encode()
    with pytest.raises(gaexp.Refusal, match=r"(?s)line 13 .*exclude_rows = \[13\]") as raised:
        read_bytes(tmp_path, "t.arff", content)
    assert raised.value.code == "invalid-file-format"
    assert len(read_bytes(tmp_path, "t.arff", content, exclude_rows=[13])) == 3


@pytest.mark.parametrize("cell", ["x, y " * 40_000 + "z", 'a "b"\n' * 40_000 + "z"], ids=len)
def test_quoted_cell_may_exceed_128_kilobytes(read_csv_text, cell):
    table = read_csv_text(f'n,note\n1,"{cell.replace('"', '""')}"\n2,b\n3,c\n')
    assert table.columns["note"].tolist() == [cell, "b", "c"]


@pytest.mark.parametrize("delimiter", [",", ";", "\t", " "])
@pytest.mark.parametrize("flagged_count", [1, 6, 11])
def test_optional_text_cell_is_read(read_csv_text, delimiter, flagged_count):
    text = "day,q,flag\n" + DAYS.replace("\n", ",E\n", flagged_count)
    columns = read_csv_text(text.replace(",", delimiter)).columns
    assert columns["q"].tolist() == list(range(1, 13))
    assert columns["flag"].tolist() == ["E"] * flagged_count + [None] * (12 - flagged_count)


@pytest.mark.parametrize(
    "text",
    [
        "day,q,code\n" + DAYS.replace("\n", ",7\n", 2),
        "day,q,flag\n" + DAYS.replace("\n", ",E\n").replace(",3,E", ",E"),
        ("day,air,temp\n" + DAYS).replace(",", " "),
    ],
)
def test_short_row_needs_pad_rows_if_any_cell_could_be_the_omitted_one(read_csv_text, text):
    with pytest.raises(gaexp.Refusal, match="pad_rows = true") as raised:
        read_csv_text(text)
    assert raised.value.code == "invalid-layout"
    assert len(read_csv_text(text, pad_rows=True)) == 12


@pytest.mark.parametrize(
    "preamble",
    [
        "id,lat,lon,height\n7,50.1,8.6,112\n\n",
        "id,lat,lon\n7,50.1,8.6\n",
        "start,count\n2019-01-01,12\n\n",
        "Stations\nid,name,opened\n7,Mill,1990\n8,Weir,1991\n\nReadings\n",
    ],
)
def test_small_table_above_the_data_is_skipped(read_csv_text, to_lists, preamble):
    text = f"day,q\n{DAYS}"
    assert to_lists(read_csv_text(preamble + text)) == to_lists(read_csv_text(text))


def test_rows_above_a_remark_are_not_metadata(read_csv_text):
    with pytest.raises(gaexp.Refusal, match=r"exclude_rows = \[4\]"):
        read_csv_text(DAYS.replace("3\n", "3\ngauge moved\n", 1), header=["day", "q"])


@pytest.mark.parametrize(
    ("preamble", "header", "first_row"),
    [
        ("1990-01-01,212\n1995-01-01,213\n", ["day", "q"], 3),
        ("day,q\n1990-01-01,212\n", None, 3),
        ("x,y,z\n" + "1,2,3\n" * 600 + "day,q\n", None, 603),
    ],
    ids=["names", "header", "long"],
)
def test_first_row_skips_earlier_lines(read_csv_text, preamble, header, first_row):
    table = read_csv_text(preamble + DAYS, header=header, first_row=first_row)
    assert table.columns["q"].tolist() == list(range(1, 13))


def test_exclude_rows_skips_malformed_lines(read_csv_text):
    table = read_csv_text(f'day,q\n"junk,1,2\n{DAYS}5\n', exclude_rows=[2, 3, 15])
    assert table.columns["q"].tolist() == list(range(2, 13))
    assert table.skipped_rows == {"in exclude_rows": [2, 3, 15]}


def test_row_settings_apply_to_parquet(tmp_path):
    content = pd.DataFrame({"q": [1, 2, 3, 4]}).to_parquet()
    table = read_bytes(tmp_path, "t.parquet", content, first_row=2, exclude_rows=[3])
    assert table.columns["q"].tolist() == [2, 4]


@pytest.mark.parametrize("settings", [{"first_row": 99}, {"exclude_rows": [99]}])
def test_line_number_beyond_the_file_is_rejected(read_csv_text, settings):
    with pytest.raises(gaexp.Refusal, match="99") as raised:
        read_csv_text(f"day,q\n{DAYS}", **settings)
    assert (raised.value.code, raised.value.at) == ("invalid-layout", *settings)

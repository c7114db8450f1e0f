"""For any file content, `read_table` returns a valid table or raises a `Refusal`."""

import csv
import gzip
import io
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gaexp

CELLS = [
    *("", " ", "a", "b", "A", "x y", "é", "#", "# c", "#N/A", "NA", "-", "Total", "True", "now"),
    *("0", "1", "-999", "1.5", "1,5", "1.234", "1,234", "1e999", "inf", "9" * 30, "5%", "<1"),
    *("2020-01-31", "0000-00-00", "03/04/2020", "31.12.99", "1 May 2020", "9999-12-31 23:59-23"),
    *("-1", "-200", "999.9", "1e20", "$5", "5 €", "null", "8931440400012345601", "1.10", "991231"),
    *("15/01/36", "29/02/00", "15/01/45", "20200131T2400", "20200131T103000,5+0100", "2020-W53"),
    *("2020-01-31T00:00+01:00", "2020-01-31 10:30:00.000000001", "0001-W01-1", "PT36H", "36:10"),
    *(
        "Subtotal",
        "Average",
        "Out of",
        "Max",
        "Итого",
        "x total",
        "2",
        "3",
        '"a',
        'b"',
        ' "c" ',
        "x^",
    ),
    *("10:30", "20200131", '"', '"a"', '"a\nb"', '"1,5"', "\ufeff", "\x0c", "\x1a", "\x1f", "\\"),
]
DELIMITERS = st.sampled_from([",", ";", "\t", " ", "|", ", "])
cells = st.sampled_from(CELLS)
tables = st.builds(
    lambda delimiter, rows: "\n".join(map(delimiter.join, rows)).encode(),
    DELIMITERS,
    st.integers(1, 4).flatmap(
        lambda width: st.lists(
            st.lists(cells, min_size=width, max_size=width) | st.lists(cells, max_size=5),
            max_size=8,
        )
    ),
)
fragments = st.lists(cells | DELIMITERS | st.sampled_from("\n\r")).map("".join).map(str.encode)
settings = st.fixed_dictionaries(
    {},
    optional={
        "delimiter": DELIMITERS | st.text(max_size=1),
        "decimal": st.sampled_from(".,"),
        "header": st.integers(1, 4) | st.lists(cells, max_size=4),
        "missing": st.lists(cells | st.floats(-999, 1), max_size=2),
        "date_format": st.sampled_from(["%d/%m/%Y", "%Y%m%d", "%y", "%y%m%d", "%G-W%V"])
        | st.text("%YdzZjG-", max_size=4),
        "first_row": st.integers(1, 6),
        "exclude_rows": st.lists(st.integers(1, 8), max_size=2),
        "detect_totals": st.booleans(),
        "pad_rows": st.booleans(),
        "quoting": st.booleans(),
        "encoding": st.sampled_from(["cp1251", "utf-8", "utf-16le", "none"]),
        "century_start": st.sampled_from([1000, 1900, 9000]),
        "like": st.builds(
            gaexp.TableFormat,
            column_types=st.just({"a": "date", "b": "number", "A": "text"}),
            required_columns=st.sampled_from([(), ("a",), ("b",)]),
            units=st.sampled_from([{}, {"b": "hours"}, {"b": "%"}]),
            time_of_day_columns=st.sampled_from([(), ("a",)]),
        ),
    },
)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def check_read(path, content, **options):
    path.write_bytes(content)
    try:
        table = gaexp.read_table(path, **options)
    except gaexp.Refusal as error:
        assert error.message
        return
    check_table(table)


def check_table(table):
    assert np.all(np.diff(table.line_numbers) > 0)
    for values in table.columns.values():
        assert values.shape == (len(table),)
        assert values.dtype in (float, object, "M8[ms]", "M8[us]", "M8[ns]")
        assert values.dtype != object or all(v is None or type(v) is str for v in values)


typed_cells = (
    cells
    | st.none()
    | st.floats()
    | st.integers()
    | st.decimals(allow_nan=False)
    | st.dates()
    | st.datetimes()
    | st.times()
    | st.timedeltas()
)


@given(st.lists(typed_cells, min_size=1, max_size=3), st.integers(1, 12), settings)
def test_fuzz_table_from_frame_with_typed_cells(column, repeat_count, options):
    frame = pd.DataFrame(dict.fromkeys(["a", "b", "A"], column * repeat_count), dtype=object)
    with suppress(gaexp.Refusal):
        check_table(gaexp.table_from_frame(frame, "t", **options))


@given(st.lists(cells, min_size=1, max_size=4), st.integers(1, 12), st.just({}) | settings)
def test_fuzz_read_table_with_repeated_cells(directory, column, repeat_count, options):
    rows = "".join(f"{cell};{cell};{n}\n" for n, cell in enumerate(column * repeat_count))
    check_read(directory / "t.csv", f"a;b;n\n{rows}".encode(), **options)


@given(st.binary(max_size=200), st.sampled_from(["csv", "xlsx", "parquet", "arff"]))
def test_fuzz_read_table_with_arbitrary_bytes(directory, content, suffix):
    check_read(directory / f"t.{suffix}", content)


@given(tables, st.integers(0, 200), st.binary(max_size=3))
def test_fuzz_read_table_with_damaged_gzip(directory, content, offset, damage):
    compressed = gzip.compress(content, mtime=0)
    check_read(directory / "t.csv.gz", compressed[:offset] + damage + compressed[offset + 1 :])


ARFF_LINES = ["@attribute a real", "@attribute 'b c' {x, 'y z'}", "@attribute d date", "@data"]
arff_tokens = cells | st.sampled_from(["{", "}", ",", "%", "'", "'x\\''", "?", "@attribute"])


@given(
    st.lists(st.sampled_from(ARFF_LINES), min_size=1, max_size=3),
    st.lists(st.lists(arff_tokens, max_size=5).map(" ".join), max_size=4),
    st.just({}) | settings,
)
def test_fuzz_read_table_with_malformed_arff(directory, declarations, rows, options):
    check_read(directory / "t.arff", "\n".join([*declarations, "@data", *rows]).encode(), **options)


numbers = st.sampled_from(["", "0", "1", "2", "3", "6", "-3", "1.5", "inf", "1e308"])


@given(st.lists(st.tuples(cells, numbers, numbers), max_size=20), st.just({}) | settings)
def test_fuzz_read_table_with_summary_rows(directory, rows, options):
    check_read(directory / "t.csv", "\n".join(["A;b;c", *map(";".join, rows)]).encode(), **options)


@given(tables | fragments, st.just({}) | settings)
def test_fuzz_read_table_with_malformed_tables(directory, content, options):
    check_read(directory / "t.csv", content, **options)


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["x", "a,b", "c;d", 'say "hi"', "two\nlines", "p q", "t\tu"]),
            st.none() | st.floats(-40, 40).map(lambda value: round(value, 2)),
            st.dates(),
        ),
        min_size=1,
        max_size=6,
    ),
    st.sampled_from(",;\t"),
    st.sampled_from(["", "Title\n", "# a, b; c\n\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_fuzz_read_table_round_trips_csv_writer_output(directory, rows, delimiter, title, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("s", "n", "d"), *rows])
    (directory / "t.csv").write_bytes((title + text.getvalue()).encode())
    columns = gaexp.read_table(directory / "t.csv").columns
    strings, numbers, days = zip(*rows, strict=True)
    assert columns["s"].tolist() == list(strings)
    np.testing.assert_array_equal(columns["n"], np.array(numbers, float))
    np.testing.assert_array_equal(columns["d"], np.array(days, "M8[ms]"))

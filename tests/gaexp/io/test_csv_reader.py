"""`LineBuffer` and Polars work on bytes. They must agree with `str` and the csv module."""

import csv

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gaexp.io.line_buffer import LineBuffer
from gaexp.io.records import Dialect, UnclosedQuoteError, scan_records, split_columns

texts = st.text('a1,;" \t#\n\né€\xa0', max_size=40)


def split_lines(text):
    return text.removesuffix("\n").split("\n") if text else []


@given(texts, st.integers(0, 6), st.integers(0, 9))
def test_line_buffer_matches_str_split(text, start, stop):
    lines, expected = LineBuffer(text), split_lines(text)
    assert list(lines) == [lines[index] for index in range(len(lines))] == expected
    assert lines.get_range(start, stop) == expected[start:stop]


@given(texts)
@example("," * 255 + "\n" + "," * 256)
def test_line_buffer_vectorized_queries_match_str_methods(text):
    lines, expected = LineBuffer(text), split_lines(text)
    assert lines.count_per_line(",").tolist() == [line.count(",") for line in expected]
    assert lines.match_first_byte("#\n").tolist() == [line[:1] in "#" for line in expected]
    is_blank = lines.contains_only(', "\xa0', np.arange(len(lines)))
    assert is_blank.tolist() == [not line.strip(', "\xa0') for line in expected]


@given(texts, st.randoms())
def test_join_selected_concatenates_masked_lines(text, random):
    mask = np.array([random.random() < 0.5 for _ in split_lines(text)], bool)
    selected = [
        line for line, is_selected in zip(split_lines(text), mask, strict=True) if is_selected
    ]
    assert split_lines(LineBuffer(text).join_selected("first", mask).decode()) == [
        "first",
        *selected,
    ]


@given(
    st.lists(st.sampled_from(['"', '""', '"a"', "a", "é", ",", " ", "\t", "\n"]), max_size=24),
    st.sampled_from(", \t"),
    st.booleans(),
)
@example(list('5" pipe," a\n"\n'), ",", True)
@example(list('a","b,c"\n'), ",", True)
def test_split_columns_matches_csv_module(fragments, delimiter, has_quoting):
    lines, dialect = LineBuffer("".join(fragments)), Dialect(delimiter, has_quoting)
    try:
        records = scan_records(lines, dialect, np.zeros(len(lines), bool))
    except UnclosedQuoteError:
        with pytest.raises(csv.Error):
            list(dialect.create_reader(dialect.normalize_lines(list(lines)), strict=True))
        return
    expected = [row or [""] for row in dialect.create_reader(dialect.normalize_lines(list(lines)))]
    assert records.widths.tolist() == list(map(len, expected))
    width = max(map(len, expected), default=1)
    columns = split_columns(records, np.ones(len(expected), bool), dialect, width)
    assert [[(cell or "").split() for cell in row] for row in zip(*columns, strict=True)] == [
        [cell.split() for cell in row + [""] * (width - len(row))] for row in expected
    ]

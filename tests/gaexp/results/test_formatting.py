import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaexp.results.formatting import (
    format_aligned,
    format_duration,
    format_json_value,
    format_number,
    join_names,
)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0.93, "0.9300"),
        (6059.714, "6060"),
        (0.99996, "1.000"),
        (-1.234e-5, "-1.23e-5"),
        (3e12, "3.00e12"),
        (-0.0, "0"),
        (math.nan, "-"),
        (math.inf, "inf"),
    ],
)
def test_format_number_has_four_significant_digits(value, expected):
    assert format_number(value) == expected


@given(st.floats(-1e300, 1e300), st.floats())
def test_formatted_number_keeps_sign_and_stays_nonzero(value, reference):
    assert float(format_number(value)) == pytest.approx(value, rel=0.006, abs=1e-320)
    parsed = float(format_aligned(value, reference))
    assert (parsed > 0, parsed < 0) == (value > 0, value < 0)


def test_format_aligned_uses_decimals_of_reference():
    assert [format_aligned(value, 8.36) for value in (8.36, 33.4019, 0)] == [
        "8.360",
        "33.402",
        "0.000",
    ]


@pytest.mark.parametrize(
    ("seconds", "expected"), [(7.4, "0:07"), (750, "12:30"), (3723, "1:02:03")]
)
def test_format_duration_shows_hours_only_if_needed(seconds, expected):
    assert format_duration(seconds) == expected


def test_join_names_and_format_json_value_truncate_long_lists():
    assert [join_names(list("abcde")[:n]) for n in (1, 2, 3, 5)] == [
        "a",
        "a and b",
        "a, b and c",
        "a, b, c and 2 others",
    ]
    assert (
        format_json_value({"x": [1, 2.5, 3], "on": True}, max_items=2)
        == "x = [1, 2.5, ... 1 more], on = true"
    )

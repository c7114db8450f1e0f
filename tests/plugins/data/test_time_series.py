"""Window functions on a series with gaps, and timestamps from several columns."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gaexp
from gaexp_data import time_series


@given(
    st.dictionaries(
        st.integers(0, 25), st.just(np.nan) | st.integers(-9, 9).map(float), min_size=1
    ),
    st.integers(1, 30),
)
def test_window_functions_match_pandas_on_reindexed_series(readings, steps):
    series = pd.Series(readings).sort_index()
    values, time_index = series.to_numpy(), gaexp.TimeIndex(series.index.to_numpy())
    full = series.reindex(range(60))
    for actual, expected in [
        (time_series.lag(values, time_index, steps=[0, steps])[:, 1], full.shift(steps)),
        (time_series.ahead(values, time_index, steps=[steps]), full.shift(-steps)),
        (time_series.rolling_sum(values, time_index, steps=steps), full.rolling(steps).sum()),
        (time_series.rolling_mean(values, time_index, steps=steps), full.rolling(steps).mean()),
        (
            time_series.peak_ahead(values, time_index, steps=steps),
            full.rolling(steps).max().shift(-steps),
        ),
    ]:
        np.testing.assert_allclose(actual, expected[series.index], atol=1e-12)


def test_lag_shifts_text_columns():
    shifted = time_series.lag(
        np.array(list("abc"), object), gaexp.TimeIndex(np.array([0, 1, 3])), steps=[1]
    )
    assert shifted.tolist() == [None, "a", None]


def test_lag_rejects_more_columns_than_fit_in_memory():
    values = np.broadcast_to(1.0, 10**9)
    with pytest.raises(gaexp.Refusal, match="GB of memory"):
        time_series.lag(values, gaexp.TimeIndex(np.arange(1)), steps=list(range(10_000)))


def make_field(*values):
    return np.array(values, object if isinstance(values[0], str) else float)


DAY = np.array(["2004-03-10"], "M8[ms]")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ([make_field(1880)], "1880-01-01"),
        ([make_field(2020), make_field(2)], "2020-02-01"),
        ([make_field(2020), make_field("February"), make_field(29)], "2020-02-29"),
        ([make_field(n) for n in (1969, 12, 31, 23, 59, 58.5)], "1969-12-31T23:59:58.5"),
        ([make_field(2020), make_field(np.nan), make_field(1)], "NaT"),
        ([make_field(2020), make_field(1), make_field(1), make_field("7:05")], "2020-01-01T07:05"),
        ([DAY, make_field("18.00.00")], "2004-03-10T18:00"),
        ([DAY, make_field("12:30 am")], "2004-03-10T00:30"),
        ([DAY, make_field("6:30:01 PM")], "2004-03-10T18:30:01"),
        ([DAY, make_field("24:00")], "2004-03-11"),
        ([DAY, make_field(6), make_field(15)], "2004-03-10T06:15"),
        ([DAY, np.array([None])], "NaT"),
    ],
)
def test_date_builds_timestamp_from_fields(fields, expected):
    np.testing.assert_array_equal(time_series.date(*fields), np.array([expected], "M8[ms]"))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ([make_field(2021), make_field(2), make_field(29)], "2021-2-29"),
        ([make_field(2021.5)], "2021.5-1-1"),
        ([make_field(31), make_field(12), make_field(2020)], "year 31"),
        ([make_field(2020), make_field(13), make_field(1)], "month 13"),
        ([make_field(2020), make_field("Smarch")], 'month "Smarch"'),
        ([make_field("x")], "year must be a number"),
        ([DAY, make_field("noon")], 'time of day "noon"'),
        ([DAY, make_field(1830)], "hour 1830"),
        ([DAY, *[make_field(1)] * 4], "too many arguments"),
    ],
)
def test_date_rejects_invalid_fields(fields, message):
    with pytest.raises(gaexp.Refusal, match=message) as raised:
        time_series.date(*fields)
    assert raised.value.code == "invalid-time-column"


@pytest.mark.parametrize("start", ["2020-03-28 22:00", "2020-10-24 22:00"])
@pytest.mark.parametrize("direction", [1, -1])
def test_utc_removes_daylight_saving_time(start, direction):
    expected = pd.date_range(start, periods=12, freq="30min", tz="UTC")[::direction]
    local = expected.tz_convert("Europe/Berlin").tz_localize(None).to_numpy("M8[ms]")
    assert list(time_series.utc(local, zone="Europe/Berlin")) == list(expected.tz_localize(None))


@pytest.mark.parametrize(
    ("zone", "code", "message"),
    [
        ("Europe/Berlin", "invalid-time-column", "2020-03-29 02:30"),
        ("Mars", "invalid-value", "Mars"),
        ("", "invalid-value", "time zone"),
    ],
)
def test_utc_rejects_nonexistent_time_or_zone(zone, code, message):
    with pytest.raises(gaexp.Refusal, match=message) as raised:
        time_series.utc(np.array(["2020-03-29T02:30"], "M8[ms]"), zone=zone)
    assert raised.value.code == code

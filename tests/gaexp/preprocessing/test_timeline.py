"""Chronological order, sampling intervals and gaps."""

import numpy as np
import pandas as pd
import pytest

import gaexp
from gaexp.preprocessing.timeline import DAY_MS, SamplingInterval, build_timeline


def make_timeline(times, interval=None, is_windowed=True):
    table = gaexp.table_from_frame(pd.DataFrame({"t": times}), "t.csv")
    return build_timeline(table, gaexp.Column("t"), is_windowed, interval)


def assert_rejected(pattern, times, interval=None):
    with pytest.raises(gaexp.Refusal, match=pattern) as raised:
        make_timeline(times, interval)
    assert raised.value.code == "invalid-time-column"


def make_dates(frequency, start="2020-01-01", zone=None):
    return pd.date_range(start, periods=40, freq=frequency, tz=zone)


def make_month_parts(*days):
    """Return 40 dates on these `days` of each month. 31 is the last day of any month."""
    months = pd.date_range("2019-11-01", periods=20, freq="MS")
    return pd.DatetimeIndex([m + pd.DateOffset(day=day) for m in months for day in days])[:40]


JITTER = pd.to_timedelta(np.random.default_rng(0).integers(-3, 4, 40), "s")
SERIES = {
    "numbers": (np.arange(1880.0, 1920), "1"),
    "tenths": (np.arange(40) * 0.1, "0.1"),
    "milliseconds": (make_dates("250ms"), "0.25 seconds"),
    "ten minutes with jitter": (make_dates("10min") + JITTER, "10 minutes"),
    "hours": (make_dates("h"), "1 hour"),
    "hours over a DST change": (make_dates("h", "2020-10-24 12:00", "Europe/Berlin"), "1 hour"),
    "days": (make_dates("D"), "1 day"),
    "days over a DST change": (make_dates("D", "2020-03-10", "Europe/Berlin"), "1 day"),
    "days as digits": (make_dates("D").strftime("%Y%m%d").astype(int), "1 day"),
    "hours as digits": (make_dates("h").strftime("%Y%m%d%H").astype(int), "1 hour"),
    "weekdays": (make_dates("B"), "1 weekday"),
    "weekdays with offsets": (make_dates("B", "2020-03-10", "Europe/Berlin"), "1 weekday"),
    "weekdays in the west": (make_dates("B", "2020-03-02", "America/New_York"), "1 weekday"),
    "weeks": (make_dates("W"), "1 week"),
    "microseconds": (make_dates("250us"), "0.00025 seconds"),
    "nanoseconds": (make_dates("250ns"), "2.5e-07 seconds"),
    "ten days": (make_dates("10D"), "10 days"),
    "two weeks": (make_dates("14D"), "2 weeks"),
    "fifteen days": (make_dates("15D"), "15 days"),
    "pentads": (make_month_parts(1, 6, 11, 16, 21, 26), "a sixth of a month"),
    "first days of dekads": (make_month_parts(1, 11, 21), "a third of a month"),
    "middle days of dekads": (make_month_parts(5, 15, 25), "a third of a month"),
    "last days of dekads": (make_month_parts(10, 20, 31), "a third of a month"),
    "1st and 15th": (make_month_parts(1, 15), "half a month"),
    "1st and 16th": (make_month_parts(1, 16), "half a month"),
    "15th and last day": (make_month_parts(15, 31), "half a month"),
    "four weeks": (make_dates("28D"), "4 weeks"),
    "thirty days": (make_dates("30D"), "30 days"),
    "first days of months": (make_dates("MS"), "1 month"),
    "last days of months": (make_dates("ME"), "1 month"),
    "last business days of months": (make_dates("BME"), "1 month"),
    "months with offsets": (make_dates("MS", zone="Europe/London"), "1 month"),
    "months as digits": (make_dates("MS").strftime("%Y%m").astype(int), "1 month"),
    "quarters": (make_dates("QE"), "3 months"),
    "years": (make_dates("YS"), "1 year"),
}


@pytest.mark.parametrize(("times", "interval"), SERIES.values(), ids=SERIES)
def test_build_timeline_infers_interval_and_steps_of_shuffled_rows_with_gaps(times, interval):
    indices = np.delete(np.arange(40), [1, 17, 18, 19, 30])
    shuffled = np.random.default_rng(1).permutation(indices)
    timeline = make_timeline(times[shuffled])
    assert str(timeline.sampling_interval) == interval
    assert (
        shuffled[timeline.order].tolist() == timeline.time_index.steps.tolist() == indices.tolist()
    )


def test_build_timeline_omits_rows_without_time():
    assert make_timeline([3, np.nan, 1, np.inf]).order.tolist() == [2, 0]


def test_build_timeline_rejects_duplicate_times():
    times = ["2020-01-02", "2020-01-01", "2020-01-02"]
    assert_rejected(r"lines 1 and 3 of t\.csv .* 2020-01-02", times)


def test_build_timeline_rejects_irregular_row_only_if_windowed():
    times = ["2020-01-01", "2020-01-02", "2020-01-03", "2020-01-03 09:00", "2020-01-04"]
    assert_rejected(r"line 4 .* 2020-01-03 09:00, .* steps of 1 day", times)
    assert make_timeline(times, is_windowed=False).time_index.steps.tolist() == [0, 1, 2, 3, 4]


def test_build_timeline_applies_training_interval_to_new_rows():
    daily = SamplingInterval(DAY_MS, "ms")
    assert make_timeline(make_dates("2D")[:3], daily).time_index.steps.tolist() == [0, 2, 4]
    assert make_timeline(make_dates("D")[:1], daily).time_index.steps.tolist() == [0]
    assert make_timeline(make_dates("D")[:0], daily).time_index.steps.tolist() == []
    assert make_timeline([np.nan], daily).time_index.steps.tolist() == []
    assert_rejected("steps of 1 day", make_dates("h"), daily)
    assert_rejected("dates", [1, 2, 3], daily)


@pytest.mark.parametrize("days", [["2020-01-03", "2020-01-04"], ["2020-01-05", "2020-01-06"]])
def test_build_timeline_rejects_weekend_in_weekday_series(days):
    assert_rejected("steps of 1 weekday", days, SamplingInterval(1, "weekday"))


@pytest.mark.parametrize("times", [[0, 1, 2, 1e300], [-1e308, 1e308], [0, 1e-300, 2e-300, 1e300]])
def test_build_timeline_rejects_gaps_too_large_to_count(times):
    assert_rejected("steps of", times)


def test_build_timeline_rejects_day_between_dekads():
    dekads = SamplingInterval(10, "day360")
    assert_rejected("steps of a third of a month", ["2020-01-21", "2020-01-26"], dekads)


@pytest.mark.parametrize(
    ("frequency", "start", "date_format"),
    [
        ("D", "1999-12-10", "%y%m%d"),
        ("D", "2003-01-10", "%y%m%d"),
        ("D", "1999-12-10", "%d%m%y"),
        ("D", "1999-12-10", "%m%d%Y"),
        ("D", "1999-12-10", "%Y%j"),
        ("MS", "1998-01-01", "%y%m"),
        ("h", "1999-12-31", "%y%m%d%H"),
    ],
)
def test_build_timeline_reports_dates_without_separators(frequency, start, date_format):
    with pytest.raises(gaexp.Refusal) as raised:
        make_timeline(make_dates(frequency, start).strftime(date_format).astype(int))
    assert raised.value.code == "ambiguous-value"
    assert f'date_format = "{date_format}"' in raised.value.hint


@pytest.mark.parametrize(
    "times", [range(1, 400), range(101, 131), range(2001, 2013), [1901, 1905, 2001, 2005, 2009]]
)
def test_build_timeline_keeps_numbers_that_parse_as_dates_by_coincidence(times):
    assert make_timeline(list(times)).times.tolist() == list(times)


def test_build_timeline_rejects_strings():
    assert_rejected("neither dates nor numbers", ["spring", "summer"])

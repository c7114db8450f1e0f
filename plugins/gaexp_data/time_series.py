"""Time-series functions: lags, leads and rolling windows, and assembling timestamps.

A window that spans a gap in the time index gives a missing value.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le
lazy import pandas as pd

import gaexp
from gaexp import Array, Floats, Refusal, TimeIndex

WindowLength = Annotated[int, Ge(1), Le(1_000_000), "The window length, in time steps"]
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
TIME_OF_DAY = re.compile(
    r"(\d{1,2})[:.]([0-5]\d)(?:[:.]([0-5]\d(?:\.\d+)?))?\s*(?:([ap])\.?m\.?)?", re.IGNORECASE
)
DATE_FIELD_RANGES = {"year": (1000, 9999), "month": (1, 12), "day": (1, 31)}
MILLISECONDS = {"hour": 3_600_000, "minute": 60_000, "second": 1000}
USAGE = "Use date(year, month, day, hour, minute, second), its first arguments, or date(day, time)."

_create_time_error = partial(Refusal, code="invalid-time-column")


def _format_shifted_name(column_name: str, offset: int) -> str:
    return f"{column_name}{offset:+}" if offset else column_name


SHIFT_TAGS: dict[str, Any] = {
    "takes_text": True,
    "keeps_level": True,
    "label": _format_shifted_name,
}


def _shift_values(values: Array, time_index: TimeIndex, offsets: list[int]) -> Array:
    byte_count = 2 * values.nbytes * len(offsets)
    gaexp.require_memory(byte_count, f"{len(offsets):,} shifted columns", "Use fewer steps.")
    shifted = [time_index.shift(values, offset) for offset in offsets]
    return shifted[0] if len(shifted) == 1 else np.column_stack(shifted)


@gaexp.component("function", offsets=lambda steps: [-step for step in steps], **SHIFT_TAGS)
def lag(
    values: Array,
    clock: TimeIndex,
    *,
    steps: Annotated[list[int], Ge(0), "The lags, in time steps; 0 is the current row"],
) -> Array:
    """Lagged values: lag(Q, 0..2) is Q now, one step earlier and two steps earlier."""
    return _shift_values(values, clock, [-step for step in steps])


@gaexp.component("function", offsets=lambda steps: steps, **SHIFT_TAGS)
def ahead(
    values: Array, clock: TimeIndex, *, steps: Annotated[list[int], Ge(1), "The forecast horizons"]
) -> Array:
    """Future values (leads), for a target: ahead(Q, 1..3) gives Q+1, Q+2 and Q+3."""
    return _shift_values(values, clock, steps)


@gaexp.component("function", offsets=lambda steps: [steps], keeps_level=True)
def peak_ahead(values: Floats, clock: TimeIndex, *, steps: WindowLength) -> Floats:
    """The maximum over the next time steps, excluding the current row, for a target."""
    return clock.shift(clock.reduce_windows(values, steps, np.maximum), steps)


@gaexp.component("function", offsets=lambda steps: [0])
def rolling_sum(values: Floats, clock: TimeIndex, *, steps: WindowLength) -> Floats:
    """The sum over a trailing window that includes the current row."""
    return clock.reduce_windows(values, steps, np.add)


@gaexp.component("function", offsets=lambda steps: [0], keeps_level=True)
def rolling_mean(values: Floats, clock: TimeIndex, *, steps: WindowLength) -> Floats:
    """The moving average over a trailing window that includes the current row."""
    return rolling_sum(values, clock, steps=steps) / steps


@gaexp.component("function", takes_text=True)
def date(*fields: Array) -> Array:
    """A timestamp from its fields: date(year, month, day, hour, minute, second), or the first few.

    A date column may replace the first three, and a time of day such as "18:30" the last three:
    date(Date, Time).
    """
    fields = tuple(np.broadcast_arrays(*fields))
    shape, columns = fields[0].shape, [field.ravel() for field in fields]
    has_date = columns[0].dtype.kind == "M"
    days = columns[0] if has_date else _build_days(*columns[:3])
    time_fields = columns[1 if has_date else 3 :]
    if len(time_fields) > len(MILLISECONDS):
        raise _create_time_error("date has too many arguments", USAGE)
    milliseconds = np.zeros(len(days))
    for (unit, factor), values in zip(MILLISECONDS.items(), time_fields, strict=False):
        if values.dtype == object and len(time_fields) == 1:
            values = _parse_strings(values, _parse_hours)
        milliseconds += factor * _validate_field(values, unit, 0, 24 if unit == "hour" else 60)
    offsets = np.round(1000 * milliseconds).astype("m8[us]")
    if np.array_equal(offsets, offsets.astype("m8[ms]"), equal_nan=True):
        offsets = offsets.astype("m8[ms]")
    return np.asarray(days + offsets).reshape(shape)


@gaexp.component("function", takes_text=True)
def utc(times: Array, *, zone: Annotated[str, 'An IANA time zone, as "Europe/Berlin"']) -> Array:
    """Convert local times to UTC, so that daylight saving time neither skips nor repeats an hour.

    Of two rows with the same time in the repeated hour, the first is the earlier, unless the table
    is in descending time order.
    """
    if times.dtype.kind != "M" or times.ndim != 1:
        raise _create_time_error("utc requires timestamps", 'Use utc(time, "Europe/Berlin").')
    naive = pd.DatetimeIndex(times)
    is_descending = np.count_nonzero(times[1:] < times[:-1]) > len(times) / 2
    is_dst = ~naive.duplicated(keep="last" if is_descending else "first")
    try:
        aware = naive.tz_localize(zone, ambiguous=is_dst, nonexistent="NaT")
    except LookupError, ValueError, OSError:
        hint = 'Use an IANA name, such as "Europe/Berlin".'
        raise Refusal(f'unknown time zone "{zone}"', hint, code="invalid-value") from None
    for nonexistent in naive[np.logical_and(aware.isna(), naive.notna())][:1]:
        hint = "Daylight saving time skips it. A logger that stays on standard time needs no utc()."
        raise _create_time_error(f"{nonexistent} does not exist in {zone}", hint)
    return aware.tz_convert(None).to_numpy(times.dtype)


def _build_days(year: Array, month: Array | None = None, day: Array | None = None) -> Array:
    if month is not None and month.dtype == object:
        month = _parse_strings(month, _parse_month)
    year, month, day = (
        _validate_field(np.ones(len(year)) if values is None else values, unit, *bounds)
        for (unit, bounds), values in zip(
            DATE_FIELD_RANGES.items(), (year, month, day), strict=True
        )
    )
    months = np.datetime64("1970-01") + (12 * (year - 1970) + month - 1).astype("m8[M]")
    days = months + (day - 1).astype("m8[D]")
    is_invalid = (days.astype("M8[M]") != months) | (year % 1 + month % 1 + day % 1 > 0)
    for row in np.flatnonzero(is_invalid & ~np.isnat(days))[:1]:
        raise _create_time_error(f"invalid date {year[row]:g}-{month[row]:g}-{day[row]:g}", USAGE)
    return np.asarray(days, "datetime64[ms]")


def _validate_field(values: Array, unit: str, low: int, high: int) -> Floats:
    if values.dtype.kind != "f":
        raise _create_time_error(f"date: the {unit} must be a number", USAGE)
    for value in values[(values < low) | (values > high)][:1]:
        raise _create_time_error(f"date: {unit} {value:g} is outside {low} to {high}", USAGE)
    return values


def _parse_strings(strings: Array, parse: Callable[[str], float]) -> Floats:
    numbers = {text: np.nan if text is None else parse(text) for text in dict.fromkeys(strings)}
    return np.fromiter(map(numbers.__getitem__, strings), float, len(strings))


def _parse_month(name: str) -> float:
    if name[:3].lower() not in MONTHS:
        raise _create_time_error(f'date: invalid month "{name}"', "Use a number or English name.")
    return MONTHS.index(name[:3].lower()) + 1


def _parse_hours(text: str) -> float:
    if not (match := TIME_OF_DAY.fullmatch(text)):
        raise _create_time_error(f'date: invalid time of day "{text}"', "Use 18:30 or 6:30:00 PM.")
    hours, minutes, seconds = (float(field or 0) for field in match.groups()[:3])
    if am_pm := match[4]:
        hours = hours % 12 + 12 * (am_pm.lower() == "p")
    return hours + minutes / 60 + seconds / 3600

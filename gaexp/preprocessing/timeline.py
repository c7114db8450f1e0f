"""Chronological sorting of rows, and inference of their sampling interval."""

from dataclasses import dataclass

import numpy as np

from gaexp.exceptions import Refusal
from gaexp.expressions.nodes import Column, Formula
from gaexp.expressions.operators import is_missing
from gaexp.expressions.scope import Scope, TimeIndex
from gaexp.io.cells import quote_cell
from gaexp.io.dates import (
    format_time,
    iter_compact_dates,
    parse_integer_dates,
    suggest_date_formats,
)
from gaexp.preprocessing.groups import evaluate_groups, find_series_column
from gaexp.protocols.sources import Table
from gaexp.serialization.records import Record
from gaexp.typing import Array, Booleans, Floats, Integers
from gaexp.utils import limits
from gaexp.utils.formatting import format_count

DAY_MS = 86_400_000
MONTH_MS = 365.25 / 12 * DAY_MS
UNIT_LENGTHS = {
    "ms": {"week": 7 * DAY_MS, "day": DAY_MS, "hour": 3_600_000, "minute": 60_000, "second": 1000},
    "month": {"year": 12, "month": 1},
    "weekday": {"weekday": 1},
}
MONTH_PART_NAMES = {5: "a sixth of a month", 10: "a third of a month", 15: "half a month"}
"""Pentads, dekads and half-months, by their length in a month of 30 days."""
STEP_TOLERANCE = 0.05  # as a fraction of a step: a logger's jitter, or a day of 23 hours
MONTH_TOLERANCE = 0.2  # in months, which differ in length and in their last business day
MIN_REGULAR_SHARE = 0.9  # of the gaps, for an interval in calendar units
STEP_RANGE = 2**62  # divided among the series of a table, so that no window spans two of them


@dataclass(frozen=True)
class SamplingInterval(Record, stored_name="gaexp.Step"):
    """The time between consecutive rows."""

    size: float
    unit: str
    """One of "ms", "weekday", "month", "day360" (a day of the 30/360 day-count convention), or
    "number" for the unit of a numeric time column."""

    def __str__(self) -> str:
        if self.unit == "number":
            return f"{self.size:g}"
        if self.unit == "day360":
            return MONTH_PART_NAMES[int(self.size)]
        for name, length in UNIT_LENGTHS[self.unit].items():
            if self.size % length == 0:
                return format_count(int(self.size // length), name)
        return f"{self.size / 1000:g} seconds"

    def count_steps(self, times: Array) -> tuple[Floats, Booleans]:
        """Return the rounded step count between sorted `times`, and whether each is regular."""
        gaps, tolerance = _compute_gaps(times), STEP_TOLERANCE
        if self.unit == "month":
            gaps, tolerance = gaps / MONTH_MS, MONTH_TOLERANCE / self.size
        elif self.unit == "day360":  # the 1st and the 15th are a day off equal halves
            gaps, tolerance = np.diff(_count_days_360(times)).astype(float), 1.5 / self.size
        elif self.unit == "weekday":
            days = times.astype("M8[D]")
            gaps = np.where(np.is_busday(days[1:]), np.busday_count(days[:-1], days[1:]), 0.0)
        steps = np.round(gaps / self.size)
        is_regular = (steps >= 1) & (np.abs(gaps / self.size - steps) <= tolerance)
        return steps, is_regular & (np.cumsum(steps) < limits.MAX_EXACT_INTEGER)


def _compute_gaps(times: Array) -> Floats:
    """Return the differences of `times`, in milliseconds if they are dates of any resolution."""
    gaps = np.diff(times)
    return gaps / np.timedelta64(1, "ms") if times.dtype.kind == "M" else gaps


def _count_days_360(times: Array) -> Integers:
    """Count the days since 1970 as if the last day of every month were its 30th."""
    days, months = times.astype("M8[D]"), times.astype("M8[M]")
    is_last_day = (days + np.timedelta64(1, "D")).astype("M8[M]") != months
    return 30 * months.astype(np.int64) + np.where(is_last_day, 29, (days - months).astype(int))


@dataclass(frozen=True)
class Timeline:
    order: Integers
    """The indices of the table's rows that have a time and a group: by group, then by time."""
    times: Array
    sampling_interval: SamplingInterval
    time_index: TimeIndex
    groups: Integers | None = None


@np.errstate(over="ignore", invalid="ignore")  # an infinite gap is merely irregular
def build_timeline(
    table: Table,
    time: Formula,
    is_windowed: bool,
    interval: SamplingInterval | None,
    group: Formula | None = None,
    has_independent_rows: bool = False,
) -> Timeline:
    """Each `group` is its own series. `interval` defaults to the most frequent gap.

    Times must be regular only if `is_windowed`, and may repeat only in independent rows.
    """
    times = _evaluate_times(table, time, interval)
    groups = evaluate_groups(table, group) if group else np.zeros(len(table), int)
    order = np.flatnonzero(~is_missing(times) & (groups >= 0))
    order = order[np.argsort(times[order], kind="stable")]
    order = order[np.argsort(groups[order], kind="stable")]
    times, lines, groups = times[order], table.line_numbers[order], groups[order]
    is_same_series, is_same_time = groups[1:] == groups[:-1], times[1:] == times[:-1]
    if is_windowed or not has_independent_rows:
        for row in np.flatnonzero(is_same_series & is_same_time)[:1]:
            raise Refusal(
                f"lines {lines[row]} and {lines[row + 1]} of {table.name} have the same time, "
                f"{format_time(times[row])}{f', and the same {group}' if group else ''}",
                _format_duplicate_hint(table, order, times, is_windowed, group),
                at=time.span,
                code="invalid-time-column",
            )
    interval = interval or _infer_interval(times, is_same_series & ~is_same_time)
    steps: Floats = np.ones(len(is_same_series))
    if is_windowed:
        steps, is_regular = interval.count_steps(times)
        for row in np.flatnonzero(is_same_series & ~is_regular)[:1]:
            raise Refusal(
                f"line {lines[row + 1]} of {table.name} has the time "
                f"{format_time(times[row + 1])}, which is not an integer number of steps of "
                f"{interval} after {format_time(times[row])} in line {lines[row]}",
                "Windows such as lag need regular sampling. Correct the time, or resample the "
                "data.",
                at=time.span,
                code="invalid-time-column",
            )
    series_gap = STEP_RANGE // (1 + np.count_nonzero(~is_same_series))
    steps = np.where(is_same_series, steps.astype(np.int64), series_gap)
    time_index = TimeIndex(np.cumsum(np.append(0, steps))[: len(order)])
    return Timeline(order, times, interval, time_index, groups if group else None)


def _format_duplicate_hint(
    table: Table, order: Integers, times: Array, is_windowed: bool, group: Formula | None
) -> str:
    hint = (
        "Remove one of them, or use a time that distinguishes them: date(Date, Time) adds a time "
        'of day, and utc(time, "Europe/Berlin") undoes daylight saving.'
    )
    if not group and (name := find_series_column(table, order, times)):
        hint = f"If each {name} has its own series, add group = {Column(name)}.\n{hint}"
    elif not group:
        hint += " For several series in one table, add group = COLUMN."
    if not is_windowed:
        hint += " If the rows are independent events, write group = none."
    return hint


def _evaluate_times(table: Table, time: Formula, interval: SamplingInterval | None) -> Array:
    times = time(Scope(table.columns, len(table)))
    if times.dtype == object or times.ndim != 1:
        message = f"{time} contains neither dates nor numbers"
        hint = "Use a column of either. A source's date_format sets how dates are parsed."
        cells = np.array([cell for cell in times.flat if isinstance(cell, str)], object)
        if isinstance(time, Column) and (formats := suggest_date_formats(cells)):
            settings = " or ".join(f"date_format = {quote_cell(f)}" for f in formats)
            hint = f"If {quote_cell(cells[0])} is a date, add {settings} to file(...)."
        raise Refusal(message, hint, at=time.span, code="invalid-time-column")
    expects_numbers = interval is not None and interval.unit == "number"
    if times.dtype.kind == "f":
        times = np.where(np.isinf(times), np.nan, times)
        if not expects_numbers:  # as a number, 20200201 is 70 after 20200131
            times = parse_integer_dates(times)
        if interval is None and times.dtype.kind == "f" and isinstance(time, Column):
            _reject_compact_dates(table, time, times)
    if interval and expects_numbers != (times.dtype.kind == "f") and not np.isnan(times).all():
        message = f"{time} must contain {'numbers' if expects_numbers else 'dates'}, as in training"
        raise Refusal(message, at=time.span, code="invalid-time-column")
    return times


def _reject_compact_dates(table: Table, time: Column, numbers: Floats) -> None:
    """Raise if `numbers` such as 991231 are more evenly spaced as dates than as numbers."""
    counts = {
        f'date_format = "{date_format}"': _count_single_steps(dates)
        for date_format, dates in iter_compact_dates(numbers)
    }
    if counts and (best_count := max(counts.values())) > _count_single_steps(numbers):
        row = np.nanargmax(numbers)
        settings = " or ".join(setting for setting in counts if counts[setting] == best_count)
        raise Refusal(
            f"line {table.line_numbers[row]} of {table.name} has the time {numbers[row]:.0f}, "
            "which looks like a date without separators",
            f"If it is one, add {settings} to file(...); if not, write time = {time} + 0.",
            at=time.span,
            code="ambiguous-value",
        )


def _count_single_steps(times: Array) -> int:
    distinct = np.unique(times[~np.isnan(times)])
    steps, is_regular = _infer_interval(distinct).count_steps(distinct)
    return int(np.count_nonzero(is_regular & (steps == 1)))


def _infer_interval(times: Array, gap_mask: Booleans | slice = slice(None)) -> SamplingInterval:
    """`gap_mask` selects the differences of `times` that lie within one series."""
    is_datetime, gaps = times.dtype.kind == "M", _compute_gaps(times)[gap_mask]
    if not len(gaps):
        return SamplingInterval(DAY_MS, "ms") if is_datetime else SamplingInterval(1, "number")
    size = _estimate_mode(gaps)
    if not is_datetime:
        return SamplingInterval(size, "number")

    def compute_regular_share(interval: SamplingInterval) -> float:
        return float(np.mean(interval.count_steps(times)[1][gap_mask]))

    monthly = SamplingInterval(max(1, round(size / MONTH_MS)), "month")
    is_fixed = len(gaps) > 3 and not np.any(gaps % size)  # such as every 28 or 30 days
    if not is_fixed and compute_regular_share(monthly) > MIN_REGULAR_SHARE:
        return monthly
    fixed = SamplingInterval(_round_to_unit(size), "ms")
    spans_weekends = gaps.sum() > 10 * DAY_MS
    if fixed.size == DAY_MS and spans_weekends and np.is_busday(times.astype("M8[D]")).all():
        return SamplingInterval(1, "weekday")
    if (day_count := 5 * round(size / DAY_MS / 5)) in MONTH_PART_NAMES:
        month_part = SamplingInterval(day_count, "day360")
        if compute_regular_share(month_part) > max(MIN_REGULAR_SHARE, compute_regular_share(fixed)):
            return month_part
    return fixed


def _estimate_mode(gaps: Floats) -> float:
    """Return the median of the largest group of nearly equal `gaps`; on a tie, of the shortest."""
    gaps = np.sort(gaps)
    ends = np.searchsorted(gaps, gaps * (1 + STEP_TOLERANCE), "right")
    start = np.argmax(ends - np.arange(len(gaps)))
    return float(np.median(gaps[start : ends[start]]))


def _round_to_unit(milliseconds: float) -> float:
    """Remove jitter from a duration that is nearly a multiple of a time unit."""
    for length in UNIT_LENGTHS["ms"].values():
        count = round(milliseconds / length)
        if count and abs(milliseconds / length - count) <= STEP_TOLERANCE / 5:
            return float(count * length)
    return milliseconds

"""Converting durations and times of day to hours, the unit that `date(day, time)` adds."""

import datetime
import re

import numpy as np

from gaexp.typing import Array, Floats

HOURS = "hours"
HOUR = datetime.timedelta(hours=1)
SHEET_EPOCH = datetime.datetime.fromisoformat("1899-12-31")
MAX_SHEET_DURATION = datetime.timedelta(days=59)  # Excel's next day is the nonexistent 1900-02-29
_CLOCK = re.compile(r"(-?)(?:(\d+) days?,? )?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_ISO_DURATION = re.compile(
    r"(-?)P(?=T?\d)(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?"
)
_SHEET_DURATION = re.compile(r"-?P(\d+D)?T\d+H.*")


def parse_duration(cell: str) -> float | None:
    """Return the hours of "36:10", "1 day, 12:10:00" or "PT36H10M", or None."""
    if not (match := _CLOCK.fullmatch(cell) or _ISO_DURATION.fullmatch(cell)):
        return None
    days, hours, minutes, seconds = (float(field or 0) for field in match.groups()[1:])
    total = (((24 * days + hours) * 60 + minutes) * 60 + seconds) / 3600
    return -total if match[1] else total


def format_duration(duration: datetime.timedelta) -> str:
    """Format as "36:10:00", as a time of day is formatted."""
    hours, remainder = divmod(abs(duration), HOUR)
    minutes_and_seconds = str(remainder).removeprefix("0:")
    return f"{'-' * (duration.days < 0)}{hours:02}:{minutes_and_seconds}"


def convert_to_hours(durations: Array) -> Floats:
    return np.asarray(durations / np.timedelta64(1, "h"), float)


def restore_durations(cells: Array) -> Array:
    """Convert each of `cells` that is a duration to a `timedelta`, if the column has durations.

    calamine returns a duration of 24 hours or more as a date in 1900 (xlsx) or as a string (ods).
    """
    durations = np.array([_restore_duration(cell) for cell in cells], dtype=object)
    is_duration = np.not_equal(durations, np.array(None))
    has_other_dates = any(isinstance(cell, datetime.date) for cell in cells[~is_duration])
    if has_other_dates or all(isinstance(cell, datetime.date) for cell in cells[is_duration]):
        return cells
    return np.where(is_duration, durations, cells)


def _restore_duration(cell: object) -> datetime.timedelta | None:
    match cell:
        case datetime.timedelta():
            return cell
        case datetime.time():
            return datetime.datetime.combine(SHEET_EPOCH, cell, None) - SHEET_EPOCH
        case datetime.date(year=1900):
            duration = (
                datetime.datetime.fromisoformat(cell.isoformat()).replace(tzinfo=None) - SHEET_EPOCH
            )
            return duration if duration <= MAX_SHEET_DURATION else None
        case str() if _SHEET_DURATION.fullmatch(cell):
            hours = parse_duration(cell)
            return None if hours is None or abs(hours) > 1e9 else hours * HOUR
    return None

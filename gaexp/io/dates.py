"""Inferring date formats, and parsing and formatting dates."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import product

import numpy as np
lazy import pandas as pd

from gaexp.typing import Array, Floats, Integers
lazy from gaexp.io.engine import pl

MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
DATE_ORDERS = ("dmy", "mdy", "ymd")
DEFAULT_CENTURY_START = 1940  # the earliest year that a two-digit year can mean
SAMPLE_SIZE = 50
MAX_FORMATS_PER_COLUMN = 6  # exports omit the time at midnight, or a fraction of zero
NAT = np.datetime64("NaT", "ms")
_EXAMPLE_TIME = datetime.fromisoformat("2001-02-03T04:05Z")

# In a key, Y is a four-digit year, n any shorter number and b a month name.
_DIRECTIVES = {
    "Ynn": dict.fromkeys(DATE_ORDERS, "Ymd"),
    "nnY": {"dmy": "dmY", "mdy": "mdY"},
    "nnn": {"dmy": "dmy", "mdy": "mdy", "ymd": "ymd"},
    "nbY": dict.fromkeys(DATE_ORDERS, "dbY"),
    "nbn": dict.fromkeys(DATE_ORDERS, "dby"),
    "bnY": dict.fromkeys(DATE_ORDERS, "bdY"),
    "Ybn": dict.fromkeys(DATE_ORDERS, "Ybd"),
    "Yn": dict.fromkeys(DATE_ORDERS, "Ym"),
    "nY": dict.fromkeys(DATE_ORDERS, "mY"),
    "bY": dict.fromkeys(DATE_ORDERS, "bY"),
}
_FORMATS_BY_DIGIT_COUNT = {length + 2: "%Y%m%d%H%M%S"[:length] for length in (4, 6, 8, 10, 12)}
_COMPACT_FORMATS = (
    *("%y%m", "%y%j", "%Y%j", "%y%m%d", "%d%m%y", "%m%d%y"),
    *("%d%m%Y", "%m%d%Y", "%y%m%d%H", "%y%m%d%H%M"),
)
"""The formats without separators that `parse_integer_dates` cannot distinguish from numbers."""
_NUMERIC_FORMAT = re.compile(
    "(%[Yy][-/.]%m[-/.]%d|(%d[-/.]%m|%m[-/.]%d)[-/.]%[Yy])([T ]%H:%M(:%S)?)?"
)
_FIELD_PATTERNS = {
    "%Y": "[0-9]{4}",
    "%y": "[0-9]{2}",
    "%S": "[0-5]?[0-9]",
    ".": r"\.",
    " ": " +",
    **dict.fromkeys(("%m", "%d", "%H", "%M"), "[0-9]{1,2}"),
}
_TOKEN = re.compile(r"[0-9]+|[A-Za-z]+")
_MIDNIGHT = re.compile(
    r"([T ]00(?:[:.]?00){0,2}(?:[.,]0+)? ?|[T ]12:00(?::00)? ?[Aa][Mm] ?)(?:Z|[-+][0-9:]+)$"
)
_TIME_OF_DAY = re.compile(r"[0-9]T[0-9]|[0-9]:[0-9]| [0-9]{1,2}\.[0-9]{2}")
_HOUR_24 = re.compile(r"(?:(?<=[T ])|(?<=^[0-9]{8}))24(?=(?:[:.]?00)*(?:[.,]0+)?(?:$|[-+ A-Z]))")
_DATE_FIELD = r"(?:[0-9]{4}|[0-9]{1,2}|[A-Za-z]{3,9})"
_SAS_DATE = r"[0-9]{1,2}[A-Za-z]{3}(?:[0-9]{2}){1,2}|[A-Za-z]{3}(?:19|20)[0-9]{2}"
_ZONE = r"(?P<zone> ?(?:Z|UTC|GMT|[-+][0-9]{2}(?::?[0-9]{2})?))?"
_TIMESTAMP = re.compile(
    rf"(?P<date>{_DATE_FIELD}(?:(?:[-/. ]|[.,] ){_DATE_FIELD}){{1,2}}?|{_SAS_DATE})"
    r"(?:(?P<separator>[T:]|,? )[0-9]{1,2}(?P<colon>[:.])[0-9]{2}"
    r"(?P<seconds>(?P=colon)[0-9]{2}(?P<fraction>[.,][0-9]{1,9})?)?"
    rf"(?P<am_pm> ?[AaPp][Mm])?{_ZONE})?"
)
_ISO_DATES = {
    "%Y%m%d": "[0-9]{8}(?=T)",
    "%Y-%m-%d": "[0-9]{4}-[0-9]{2}-[0-9]{2}",
    "%G-W%V-%u": "[0-9]{4}-W[0-9]{2}-[1-7]",
    "%GW%V%u": "[0-9]{4}W[0-9]{2}[1-7]",
    "%G-W%V": "[0-9]{4}-W[0-9]{2}$",
    "%GW%V": "[0-9]{4}W[0-9]{2}$",
}
_ISO_TIMESTAMP = re.compile(
    f"(?:({')|('.join(_ISO_DATES.values())}))"
    r"(?:(?P<separator>T)[0-9]{2}(?:(?P<colon>:?)[0-9]{2}"
    rf"(?P<seconds>(?P=colon)[0-9]{{2}}(?P<fraction>[.,][0-9]{{1,9}})?)?)?(?P<am_pm>){_ZONE})?"
)
"""The forms of ISO 8601 that `_TIMESTAMP` lacks: the basic format, weeks, and a bare hour."""


def infer_date_formats(cell: str) -> dict[str, str]:
    """Map each order of day, month and year that `cell` allows to its strptime format."""
    if match := _ISO_TIMESTAMP.fullmatch(cell):
        date_format = next(f for f, date in zip(_ISO_DATES, match.groups(), strict=False) if date)
        return dict.fromkeys(DATE_ORDERS, date_format + _infer_time_format(match))
    if not (match := _TIMESTAMP.fullmatch(cell)):
        return {}
    tokens = _TOKEN.findall(match["date"])
    template = _TOKEN.sub("%{}", match["date"]) + _infer_time_format(match)
    month = "B" if any(token.isalpha() and len(token) > 3 for token in tokens) else "b"
    directives = _DIRECTIVES.get("".join(map(_classify_token, tokens)), {}).items()
    return {order: template.format(*letters.replace("b", month)) for order, letters in directives}


def suggest_date_formats(cells: Array) -> list[str]:
    """Return the formats with a year and a month that parse a sample of `cells`, such as Jan-05."""
    sample = _sample_cells(cells)
    if not len(sample) or not 2 <= len(tokens := _TOKEN.findall(sample[0])) <= 3:
        return []
    template = _TOKEN.sub("%{}", sample[0].replace("%", "%%").replace("{", "{{").replace("}", "}}"))
    fields = sorted("ymd"[: len(tokens)])
    formats = [
        template.format(*letters)
        for letters in product(*("Yymd" if token.isdigit() else "bB" for token in tokens))
        if sorted("".join(letters).lower().replace("b", "m")) == fields
    ]
    return [f for f in formats if not np.isnat(parse_dates(sample, f)).any()]


def _classify_token(token: str) -> str:
    if token.isdigit():
        return "Y" if len(token) == 4 else "n"
    return "b" if any(token.lower() in (month, month[:3]) for month in MONTHS) else "?"


def _infer_time_format(match: re.Match[str]) -> str:
    if not match["separator"]:
        return ""
    hour = "%I" if match["am_pm"] else "%H"
    directives = [hour, *["%M"] * (match["colon"] is not None), *["%S"] * bool(match["seconds"])]
    return (
        match["separator"]
        + (match["colon"] or "").join(directives)
        + (f"{match['fraction'][0]}%f" if match["fraction"] else "")
        + re.sub("[A-Za-z]+", "%p", match["am_pm"] or "")
        + re.sub("[-+Z].*", "%z", match["zone"] or "")
    )


def is_date_format(date_format: str) -> bool:
    """Whether a date that is formatted with `date_format` can be parsed with it."""
    try:
        example = _EXAMPLE_TIME.strftime(date_format)
        return "%" in date_format and not np.isnat(parse_dates(np.array([example]), date_format)[0])
    except ValueError, re.error:
        return False


def remove_midnight_offsets(cells: Array) -> Array:
    """Set each UTC offset to zero if no cell has a time of day, since those are calendar days."""
    is_day = (_MIDNIGHT.search(cell) or not _TIME_OF_DAY.search(cell) for cell in cells)
    if not all(is_day):
        return cells
    return np.array([_MIDNIGHT.sub(r"\1Z", cell) for cell in cells], dtype=object)


def parse_dates(cells: Array, date_format: str, century_start: int | None = None) -> Array:
    """Parse `cells`, with NaT for each that does not match `date_format`. Offsets give UTC."""
    if "%V" in date_format and not re.search("%[uwaA]", date_format):  # a week starts on Monday
        return parse_dates(cells.astype(object) + "-1", date_format + "-%u")
    dates = _parse_exactly(cells, date_format)
    if "%H" in date_format:  # 24:00 is midnight of the next day
        rows = [row for row in np.flatnonzero(np.isnat(dates)) if _HOUR_24.search(cells[row])]
        midnights = np.array([_HOUR_24.sub("00", cell) for cell in cells[rows]], dtype=object)
        dates[rows] = _parse_exactly(midnights, date_format) + np.timedelta64(1, "D")
    if "%y" in date_format:
        return _shift_to_century(dates, century_start or DEFAULT_CENTURY_START)
    return dates


def _parse_exactly(cells: Array, date_format: str) -> Array:
    """Parse the common formats with Polars, which is faster and already imported."""
    if not _NUMERIC_FORMAT.fullmatch(date_format):
        return _parse_with_pandas(cells, date_format)
    # Polars alone would accept a year of any length, signs and leap seconds.
    pattern = re.sub("%.|[. ]", lambda match: _FIELD_PATTERNS[match[0]], date_format)
    strings = pl.Series(cells.tolist(), dtype=pl.String)
    dates = strings.str.to_datetime(date_format, time_unit="ms", strict=False, cache=False)
    is_valid = strings.str.contains(f"^{pattern}$") & (dates.dt.year() > 0)
    return np.where(is_valid.fill_null(False).to_numpy(), dates.to_numpy(), NAT)


def _parse_with_pandas(cells: Array, date_format: str) -> Array:
    aware = pd.to_datetime(cells, format=date_format, errors="coerce", utc=True, cache=False)
    dates = aware.tz_localize(None).to_numpy(copy=True)
    # pandas parses these two strings as the current time, whatever the format.
    dates[(cells == "now") | (cells == "today")] = None
    return reduce_resolution(dates)


def reduce_resolution(dates: Array) -> Array:
    """Convert `dates` to milliseconds, or to microseconds, if that loses no digit."""
    for dtype in ("M8[ms]", "M8[us]"):
        if np.array_equal(reduced := dates.astype(dtype), dates, equal_nan=True):
            return reduced
    return dates


def _merge_dates(dates: Array, rows: Integers, parsed: Array) -> Array:
    """Return `dates` with `parsed` at `rows`, in the finer resolution if its range allows."""
    dtype = np.promote_types(dates.dtype, parsed.dtype)
    if dtype == "M8[ns]":
        years = get_years(np.append(dates.astype("M8[D]"), parsed.astype("M8[D]")))
        if not np.all((years > pd.Timestamp.min.year) & (years < pd.Timestamp.max.year)):
            dtype = np.dtype("M8[us]")
    merged = dates.astype(dtype)
    merged[rows] = parsed
    return merged


def has_time_of_day(values: Array) -> bool:
    """Whether `values` are dates, and any is not midnight."""
    return values.dtype.kind == "M" and bool(np.any(values > values.astype("M8[D]")))


def get_years(dates: Array) -> Integers:
    """Return the year of each of `dates` that is not NaT."""
    return np.asarray(dates[~np.isnat(dates)].astype("M8[Y]").astype(np.int64) + 1970)


def _shift_to_century(dates: Array, century_start: int) -> Array:
    rows = np.flatnonzero(~np.isnat(dates))
    months = dates[rows].astype("M8[M]")
    shifted_months = months - (1200 * ((get_years(dates) - century_start) // 100)).astype("m8[M]")
    shifted = shifted_months + (dates[rows] - months).astype("m8[us]")
    shifted[shifted.astype("M8[M]") != shifted_months] = NAT  # 1900 had no February 29
    return _merge_dates(np.full(len(dates), NAT), rows, reduce_resolution(shifted))


def parse_dates_in_order(cells: Array, order: str, century_start: int | None = None) -> Array:
    """Parse `cells` of mixed formats, with NaT for each that is not a date in `order`."""
    dates = np.full(len(cells), NAT)
    tried_formats: set[str | None] = {None}
    for _ in range(MAX_FORMATS_PER_COLUMN):
        rows = np.flatnonzero(np.isnat(dates))
        formats = (infer_date_formats(cell).get(order) for cell in _sample_cells(cells[rows]))
        if (date_format := next((f for f in formats if f not in tried_formats), None)) is None:
            break
        tried_formats.add(date_format)
        if "%H%M" in date_format:  # strptime would read the time 1830 as 18:03:00
            rows = rows[[infer_date_formats(c).get(order) == date_format for c in cells[rows]]]
        dates = _merge_dates(dates, rows, parse_dates(cells[rows], date_format, century_start))
    return dates


def infer_date_orders(cells: Array, preferred_order: str = "") -> dict[str, Array]:
    """Map each order that parses the most `cells` to its dates. `preferred_order` breaks a tie.

    Several entries mean that `cells` are ambiguous. The key is "" if the order has no effect.
    """
    sampled_formats = [infer_date_formats(cell) for cell in _sample_cells(cells)]
    if all(len(set(formats.values())) <= 1 for formats in sampled_formats):
        dates = parse_dates_in_order(cells, "ymd")
        if not any(map(infer_date_formats, cells[np.isnat(dates)][:SAMPLE_SIZE])):
            return {"": dates}
    best = _select_best_orders(_sample_cells(cells), DATE_ORDERS)
    if len(cells) >= SAMPLE_SIZE:
        best = _select_best_orders(cells, list(best))
    if preferred_order in best:
        return {preferred_order: best[preferred_order]}
    # Days of the month also parse as two-digit years, but then the dates span decades.
    if "ymd" in best and _compute_range(best["ymd"]) > min(map(_compute_range, best.values())):
        del best["ymd"]
    if "dmy" in best and any("%d.%m." in formats.get("dmy", "") for formats in sampled_formats):
        return {"dmy": best["dmy"]}  # every locale that uses points puts the day first
    distinct = {dates.tobytes(): order for order, dates in reversed(best.items())}
    if len(distinct) == 1 < len(best):
        return {"": best.popitem()[1]}
    return {order: dates for order, dates in best.items() if order in distinct.values()}


def _sample_cells(cells: Array) -> Array:
    return cells[:: len(cells) // SAMPLE_SIZE + 1]


def _select_best_orders(cells: Array, orders: Sequence[str]) -> dict[str, Array]:
    parsed = {order: parse_dates_in_order(cells, order) for order in orders}
    counts = {order: np.count_nonzero(~np.isnat(dates)) for order, dates in parsed.items()}
    return {order: parsed[order] for order in orders if counts[order] == max(counts.values())}


def _compute_range(dates: Array) -> int:
    milliseconds = dates[~np.isnat(dates)].astype("M8[ms]").astype(np.int64)
    return int(np.ptp(milliseconds)) if len(milliseconds) else 0


def parse_integer_dates(numbers: Floats) -> Array:
    """Convert numbers such as 202012 or 202012311830 to dates if all are dates, else keep them."""
    is_valid = ~np.isnan(numbers)
    if np.isinf(valid := numbers[is_valid]).any():
        return numbers
    for digit_count, date_format in _FORMATS_BY_DIGIT_COUNT.items():
        years = valid // 10 ** (digit_count - 4)
        if len(valid) and np.all((years >= 1700) & (years < 2200) & (valid % 1 == 0)):
            dates = np.full(len(numbers), NAT)
            dates[is_valid] = parse_dates(valid.astype(np.int64).astype(str), date_format)
            return numbers if np.isnat(dates[is_valid]).any() else dates
    return numbers


def iter_compact_dates(numbers: Floats) -> Iterator[tuple[str, Array]]:
    """Yield each of `_COMPACT_FORMATS` that parses all `numbers`, with the dates."""
    valid = numbers[~np.isnan(numbers)]
    if not len(valid) or np.any((valid % 1 != 0) | (valid < 0) | (valid >= 1e10)):
        return
    integers = valid.astype(np.int64)
    for date_format in _COMPACT_FORMATS:
        is_long_enough = len(str(integers.max())) >= count_digits(date_format) - 1
        if (
            is_long_enough
            and not np.isnat(parse_digits(_sample_cells(integers), date_format)).any()
        ):
            dates = parse_digits(np.unique(integers), date_format)
            if not np.isnat(dates).any():
                yield date_format, dates


def count_digits(date_format: str) -> int:
    """Return the length of a date in `date_format` if it has only digits, else 0."""
    example = _EXAMPLE_TIME.strftime(date_format)
    return len(example) if example.isdigit() else 0


def parse_digits(cells: Array, date_format: str, century_start: int | None = None) -> Array:
    """Parse dates without separators, whose leading zeros a spreadsheet may have dropped.

    Every other digit is required: 199911 is not 1999-1-1.
    """
    length, strings = count_digits(date_format), cells.astype(np.dtypes.StringDType())
    if not date_format.startswith("%Y"):
        strings = np.strings.zfill(strings, length)
    dates = parse_dates(strings.astype(object), date_format, century_start)
    return np.where(np.strings.str_len(strings) == length, dates, NAT)


def format_time(time: np.generic) -> str:
    """Format a date without trailing zero fields, or a number."""
    if isinstance(time, np.datetime64):
        return str(np.datetime_as_string(time, unit="auto")).replace("T", " ")
    return f"{time:.10g}"

"""Formatting of numbers and lists, shared by all front ends."""

import math
import time
from collections.abc import Sequence

MISSING_CELL = "-"
MIN_FIXED_POINT, MAX_FIXED_POINT = 1e-3, 1e7
"""Magnitudes outside this range use scientific notation."""
SIGNIFICANT_DIGITS = 4
MAX_BRIEF_ITEMS, MAX_FULL_ITEMS = 12, 200


def format_number(value: float, significant_digits: int = SIGNIFICANT_DIGITS) -> str:
    """Format `value` as 0.9301, 6060 or 1.23e-5, and NaN as `MISSING_CELL`."""
    if not math.isfinite(value):
        return MISSING_CELL if math.isnan(value) else str(value)
    if value == 0:
        return "0"
    if MIN_FIXED_POINT <= abs(value) < MAX_FIXED_POINT:
        return f"{value:.{_count_decimals(value, significant_digits)}f}"
    mantissa, exponent = f"{value:.{max(significant_digits - 2, 1)}e}".split("e")
    return f"{mantissa}e{int(exponent)}"


def format_aligned(value: float, reference: float) -> str:
    """Format `value` with the decimal places of `reference`, unless that rounds it to 0."""
    if not (MIN_FIXED_POINT <= abs(reference) < MAX_FIXED_POINT and abs(value) < MAX_FIXED_POINT):
        return format_number(value)
    decimals = _count_decimals(reference, SIGNIFICANT_DIGITS)
    if value and not round(value, decimals):
        return format_number(value, 2)
    return f"{value:z.{decimals}f}"


def _count_decimals(value: float, significant_digits: int) -> int:
    exponent = int(f"{value:.{significant_digits - 1}e}".partition("e")[2])
    return max(significant_digits - 1 - exponent, 0)


def format_integer(value: float) -> str:
    return f"{value:,.0f}" if math.isfinite(value) else format_number(value)


def format_seconds(value: float) -> str:
    decimals = 3 if value < 1 else 2 if value < 10 else 1
    return MISSING_CELL if math.isnan(value) else f"{value:.{decimals}f}"


def format_duration(seconds: float) -> str:
    """Format `seconds` as 0:07, 12:30 or 1:02:03."""
    minutes, remainder = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{remainder:02}" if hours else f"{minutes}:{remainder:02}"


def format_timestamp(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(timestamp))


def format_percent(fraction: float) -> str:
    return MISSING_CELL if math.isnan(fraction) else f"{fraction:.1%}"


def format_p_value(p: float | None) -> str:
    if p is None:
        return MISSING_CELL
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def format_p_clause(p: float) -> str:
    """Format `p` for a sentence: "p = 0.031" or "p < 0.001"."""
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def format_json_value(value: object, max_items: int = MAX_BRIEF_ITEMS) -> str:
    """Format a JSON value, such as a solution, on one line, truncating lists at `max_items`."""
    match value:
        case dict():
            entries = (f"{key} = {format_json_value(v, max_items)}" for key, v in value.items())
            return ", ".join(entries)
        case list():
            items = [format_json_value(item, max_items) for item in value[:max_items]]
            omitted = [f"... {len(value) - max_items:,} more"] if value[max_items:] else []
            return f"[{', '.join(items + omitted)}]"
        case bool():
            return str(value).lower()
        case float():
            return f"{value:.7g}"
    return str(value)


def join_names(names: Sequence[str], max_names: int = 4, conjunction: str = "and") -> str:
    """Join `names` for a sentence: "a, b and c", or "a, b, c and 5 others"."""
    if len(names) > max_names:
        names = [*names[: max_names - 1], f"{len(names) - max_names + 1:,} others"]
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def format_baseline_names(names: Sequence[str], max_names: int = 4) -> str:
    return f"the {'baselines' if len(names) > 1 else 'baseline'} {join_names(names, max_names)}"

"""Classifying and formatting single cells."""

import datetime
import json
import re
import unicodedata

from gaexp.io.dates import infer_date_formats
from gaexp.io.durations import format_duration
from gaexp.io.numbers import can_parse_number

DEFAULT_NA_VALUES = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NaT", "<NA>", "NULL", "null", "#N/A"}
)
"""The missing-value codes of every column."""
NUMERIC_NA_PATTERN = re.compile(
    r"[-\u2013\u2014.*?]*|n[./]?a\.?|-?nan|nat|null|<na>|\\n|missing|#n/a|#name\?|#[a-z/0]+!",
    re.IGNORECASE,
)
"""The codes of number and date columns. In a text column, "-" or "missing" may be a category."""
MAX_QUOTED_LENGTH = 40


def is_number(cell: str) -> bool:
    """Whether `cell` parses with either decimal separator."""
    return any(can_parse_number(cell, separator) for separator in ".,")


def is_number_or_date(cell: str) -> bool:
    return is_number(cell) or bool(infer_date_formats(cell))


def is_text(cell: str) -> bool:
    """Whether `cell` is not a number, a date or a missing-value code."""
    return not NUMERIC_NA_PATTERN.fullmatch(cell) and not is_number_or_date(cell)


def format_cell(cell: object) -> str:
    """Format a typed cell as a text file would contain it."""
    if isinstance(cell, datetime.timedelta):
        return format_duration(cell)
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def normalize_column_name(cell: str) -> str:
    """Convert a header cell to one line without control characters, in Unicode form NFC."""
    name = " ".join(unicodedata.normalize("NFC", cell).replace("\ufeff", "").split())
    return "".join(char for char in name if unicodedata.category(char) != "Cc")


def quote_cell(cell: str) -> str:
    """Truncate, escape and quote `cell` for a message."""
    truncated = cell if len(cell) <= MAX_QUOTED_LENGTH else cell[:MAX_QUOTED_LENGTH] + "..."
    return json.dumps(truncated, ensure_ascii=False)

"""Parsing numbers in regional formats."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

THOUSANDS_SEPARATORS = " '\u2019\u00a0\u2009\u202f"
CURRENCY = "[$€£¥]"
MAX_DISTINCT_UNITS = 3
SEPARATOR_SAMPLE_SIZE = 30  # cells per column that contain a point or comma


def _compile_number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    return re.compile(
        rf"(?P<sign>[-+\u2212]?)(?:{CURRENCY}\s?)?(?=[{decimal}]?\d)"
        rf"(?P<integer>\d*|[1-9]\d{{0,2}}(?:[{thousands}{THOUSANDS_SEPARATORS}]\d{{3}})+)"
        rf"(?:[{decimal}](?P<fraction>\d*))?"
        rf"(?:[eE](?P<exponent>[-+]?\d+)|\s?(?P<percent>%)|\s?{CURRENCY})?"
    )


_NUMBER_PATTERNS = {".": _compile_number_pattern(".", ","), ",": _compile_number_pattern(",", ".")}
_SEPARATOR_DELETIONS = str.maketrans("", "", THOUSANDS_SEPARATORS + ".,")
_FULL_WIDTH_TO_ASCII = {ord(char) + 0xFEE0: char for char in "0123456789+-.,%"}
_ACCOUNTING_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
_UNIT = re.compile(f"%|{CURRENCY}")
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE | re.ASCII)
_AFFIXED = re.compile(r"\W{0,3}(?:\d+(?:,\d+)*(?:\.\d+)?|\d+(?:\.\d{3})*,\d+)(\D{0,8})")


def can_parse_number(cell: str, decimal_separator: str) -> bool:
    return bool(_match_number(cell, decimal_separator) or _INFINITY.fullmatch(cell))


def _match_number(cell: str, decimal_separator: str) -> re.Match[str] | None:
    return _NUMBER_PATTERNS[decimal_separator].fullmatch(_narrow_characters(cell))


def _narrow_characters(cell: str) -> str:
    """Convert full-width digits and signs. NFKC would also turn 10² into 102."""
    return cell if cell.isascii() else cell.translate(_FULL_WIDTH_TO_ASCII)


def find_accounting_magnitude(cell: str) -> str:
    """Return the number in "(12)" or "12-", which may be a negative amount or a mark, or ""."""
    match = _ACCOUNTING_NEGATIVE.fullmatch(cell)
    magnitude = (match[1] or match[2]) if match else ""
    return magnitude if any(can_parse_number(magnitude, s) for s in ".,") else ""


def parse_number(cell: str, decimal_separator: str) -> float | None:
    """Return the nearest float, or None. A percentage becomes a fraction, as in a spreadsheet."""
    if not (match := _match_number(cell, decimal_separator)):
        return float(cell) if _INFINITY.fullmatch(cell) else None
    sign, integer, fraction, exponent, percent = match.groups("")
    digits = integer.translate(_SEPARATOR_DELETIONS)
    magnitude = float(f"{digits}.{fraction}e{-2 if percent else exponent or 0}")
    return magnitude if sign in ("", "+") else -magnitude


def find_unit(cell: str) -> str:
    """Return the percent or currency sign of a number, or ""."""
    return match[0] if (match := _UNIT.search(_narrow_characters(cell))) else ""


def has_affixed_numbers(cells: Sequence[str]) -> bool:
    """Whether most `cells` are numbers with a prefix or suffix: <0.5, (12), 12- or 12 kg."""
    units = [match[1] for cell in cells if (match := _AFFIXED.fullmatch(cell))]
    return 2 * len(units) >= len(cells) and len(set(units)) <= MAX_DISTINCT_UNITS


def count_decimal_separators(cells: Iterable[str], max_cells: int | None = None) -> Counter[str]:
    """Count the cells that parse only with ".", only with ",", and differently with both (".,")."""
    candidates = islice(
        (c for c in map(_narrow_characters, cells) if "." in c or "," in c), max_cells
    )
    return Counter("".join(s for s in ".," if can_parse_number(cell, s)) for cell in candidates)


def select_decimal_separator(counts: Counter[str]) -> str:
    """Return the decimal separator that most cells require, or "" if no cell requires one."""
    return max(".,", key=counts.__getitem__) if counts["."] or counts[","] else ""


def infer_decimal_separator(columns: Iterable[Iterable[str]]) -> str:
    """Return the decimal separator that the first cells of `columns` require, or ""."""
    counts = (count_decimal_separators(cells, SEPARATOR_SAMPLE_SIZE) for cells in columns)
    return select_decimal_separator(sum(counts, Counter()))

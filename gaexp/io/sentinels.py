"""Detecting sentinels: numbers such as -999 that encode a missing value.

A sentinel looks like a code, lies at one end of its column, and is isolated from the other values.
"""

import math
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import takewhile

import numpy as np

from gaexp.typing import Floats, Integers

_CODE = re.compile(
    r"-[1789]|-9\.9|-[1-9]00+|-(\d)\1{2,}|-?([78])\2+|-?99+(\.9+)?|9+[678]|-?\d999+|-999\.25"
    r"|-?3276[78]|65535|-?214748364[78]|-?(1e\+(20|3\d)|(3\.40\d*e\+38|9\.969\d*e\+36))"
)
"""Round negative numbers, repeated digits, survey codes, and the fill values of binary formats."""
_NINES = re.compile(r"-99(\.99?)?|-?9{3,4}(\.99?)?|-?9{5,6}")
"""The codes that are rarely data, so that one distant occurrence is enough."""
MAX_CODES_PER_END = 4
MIN_VALUES_FOR_POSITIVE_SENTINEL = 10  # among fewer values, 999 is a plausible maximum
MIN_LARGE_CODE = 99  # a single -1 or -9 is a plausible temperature
MIN_POSITIVE_GAP = 0.15  # of the code; a cap such as "99 or older" has no gap below it
DISTANT_RATIO, EXTREME_RATIO = 4, 100
"""To the other values' largest magnitude. Beyond it, a large negative code, or any, is isolated."""
NEIGHBOR_COUNT = 5
MAX_P_VALUE = 5e-3
MAX_P_VALUE_OF_LARGE_NEGATIVE = 0.05  # as the only negative value, -100 is unlikely to be data


def find_sentinel(values: Floats, valid_numbers: Sequence[float]) -> float | None:
    """Return a sentinel among `values` that is not in `valid_numbers`, or None."""
    for sign, extreme in ((-1, np.fmin), (1, np.fmax)):
        end = float(extreme.reduce(values, initial=0))
        if math.isinf(end) or is_code(end):  # otherwise the column needs no sorting
            distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
            distinct, counts = distinct[::-sign], counts[::-sign]
            for index in _iter_code_indices(distinct, sign, valid_numbers):
                if _is_isolated(distinct[index:], counts[index:]):
                    return float(distinct[index])
    return None


def find_new_sentinels(
    values: Floats, training_range: tuple[float, float], valid_numbers: Sequence[float]
) -> list[float]:
    """Return the sentinels among new `values`. No number within `training_range` is one."""
    low, high = training_range
    outside = values[(values < low) | (values > high)]
    if not len(outside):
        return []
    outside = np.unique(outside[np.isfinite(outside)])
    sentinels: list[float] = []
    find_isolated = cache(lambda: find_sentinel(np.append(values, training_range), valid_numbers))
    for sign, bound, beyond in ((-1, low, outside < low), (1, high, outside > high)):
        distinct = np.append(outside[beyond][::-sign], bound)
        for index in _iter_code_indices(distinct[:-1], sign, valid_numbers):
            code, nearest = distinct[index : index + 2]
            is_distant = abs(code - nearest) > high - low and _is_twice_as_extreme(code, nearest)
            is_beyond_nines = _NINES.fullmatch(format_code(code)) and _has_gap(code, nearest)
            if is_distant or is_beyond_nines or code == find_isolated():
                sentinels = [*sentinels, *distinct[: index + 1].tolist()]
    return list(dict.fromkeys(sentinels))


def format_code(number: float) -> str:
    """Format `number` without the rounding error of float32, in which -999.9 is -999.900024."""
    with np.errstate(over="ignore"):
        single = np.float32(number)
    is_single = float(single) == number and not (number.is_integer() and abs(number) < 1e15)
    return f"{float(str(single)) if is_single else number:.15g}"


def is_code(number: float) -> bool:
    return bool(_CODE.fullmatch(format_code(number)))


def _iter_code_indices(distinct: Floats, sign: int, valid: Sequence[float]) -> Iterator[int]:
    """Yield the indices of the leading codes of `distinct`, innermost first.

    One code must not hide another, as -9999 would hide -999.
    """
    declared = {format_code(float(number)) for number in valid}

    def is_candidate(number: float) -> bool:
        return number * sign > 0 and is_code(number) and format_code(number) not in declared

    return reversed(range(len([*takewhile(is_candidate, distinct[:MAX_CODES_PER_END].tolist())])))


def _is_twice_as_extreme(code: float, nearest: float) -> bool:
    return nearest / code <= 0.5


def _has_gap(code: float, nearest: float) -> bool:
    return nearest / code <= 1 - MIN_POSITIVE_GAP


def _is_isolated(distinct: Floats, counts: Integers) -> bool:
    """Whether the code `distinct[0]` is isolated from the other values, sorted by distance."""
    code, others, other_count = float(distinct[0]), distinct[1:], int(counts[1:].sum())
    nearest = float(others[0]) if len(others) else 0.0
    has_enough_values = other_count >= MIN_VALUES_FOR_POSITIVE_SENTINEL
    if _NINES.fullmatch(format_code(code)) and _is_twice_as_extreme(code, nearest):
        return code < 0 or has_enough_values
    if len(others) < 2 or not has_enough_values:
        return False
    is_only_negative, ratio = code < 0 <= nearest, abs(code) / np.abs(others[[0, -1]]).max()
    # Among round or far larger amounts, -500 is an ordinary amount.
    is_large = code <= -MIN_LARGE_CODE and ratio > 1 / EXTREME_RATIO and bool(np.any(others % 100))
    if ratio >= (DISTANT_RATIO if is_large else EXTREME_RATIO):
        return True
    if is_only_negative:
        is_separate = is_large or counts[0] > 1
    elif code < 0:
        is_separate = code <= -9 and counts[0] > 1 and _is_twice_as_extreme(code, nearest)
    else:
        is_separate = counts[0] > 1 and _has_gap(code, nearest)
    max_p_value = MAX_P_VALUE_OF_LARGE_NEGATIVE if is_large and is_only_negative else MAX_P_VALUE
    return bool(is_separate) and _compute_log_p_value(distinct, counts) < math.log(max_p_value)


def _compute_log_p_value(distinct: Floats, counts: Integers) -> float:
    """Test whether `distinct[0]` is too frequent for the tail of the other values' distribution.

    The null hypothesis is that each possible value from `distinct[0]` up to one of its neighbors
    is equally likely. The possible values are as dense as the other values' repetitions suggest.
    """
    spacings = np.abs(np.diff(distinct[1:]))
    repeated_share = 1 - len(spacings) / (counts[1:].sum() - 1)
    resolution = max(spacings.min(), np.median(spacings) * repeated_share)
    neighbor_count = NEIGHBOR_COUNT if len(spacings) >= NEIGHBOR_COUNT else 1
    log_p_value, code_count = 0.0, int(counts[0])
    for stop in range(1, neighbor_count + 1):
        expected_share = resolution / abs(distinct[stop] - distinct[0])
        row_count = int(counts[:stop].sum())
        # A margin of 2 between neighbors keeps a merely uneven distribution from being significant.
        expected_share *= 1 if stop == 1 else 2
        if expected_share < (share := code_count / row_count):  # Chernoff's bound of the binomial
            bound = code_count * math.log(expected_share / share)
            if share < 1:
                bound += (row_count - code_count) * math.log((1 - expected_share) / (1 - share))
            log_p_value = min(log_p_value, bound)
    return log_p_value

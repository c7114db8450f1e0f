"""Parsing a column of dates, and reporting an ambiguous order of fields or century."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gaexp.io.cells import (
    quote_cell,
)
from gaexp.io.dates import (
    NAT,
    count_digits,
    format_time,
    get_years,
    infer_date_formats,
    infer_date_orders,
    parse_dates,
    parse_dates_in_order,
    parse_digits,
    remove_midnight_offsets,
)
from gaexp.io.factorized_column import ColumnParseError, FactorizedColumn, ParsedColumn, is_majority
from gaexp.typing import Array, Integers


def parse_date_column(
    column: FactorizedColumn, indices: Integers, sample: list[str], order: str, is_required: bool
) -> ParsedColumn | None:
    """Parse the `uniques` at `indices` as dates, or return None if most are not dates."""
    like, cells = column.options.like, column.uniques[indices]
    date_format = column.options.date_format or (like.date_format if like else "")
    has_format = bool(date_format and sample) and _match_format(sample, date_format, is_required)
    is_inferable = sample and is_majority([bool(infer_date_formats(cell)) for cell in sample])
    if not (has_format or is_required or is_inferable):
        return None
    if not column.options.has_time_of_day(column.name):
        cells = remove_midnight_offsets(cells)
    century_start = column.options.century_start or (like.century_start if like else None)
    parse: Callable[[int | None], Array]
    if has_format:
        parse = partial(
            parse_digits if count_digits(date_format) else parse_dates, cells, date_format
        )
        parsed = parse(century_start)
    else:
        order, parsed = _resolve_date_order(column, indices, cells, order)
        if not is_required and not is_majority(~np.isnat(parsed)):
            return None
        parse = partial(parse_dates_in_order, cells, order or "ymd")
        parsed = parse(century_start) if century_start else parsed
    dates = np.full(len(column.uniques), NAT, parsed.dtype)
    dates[indices] = parsed
    hint = column.format_setting_hint(f"date_format = {quote_cell(date_format or '%d/%m/%Y')}")
    column.validate_parsed(indices, dates, "date", hint)
    if century_start is None:
        _validate_century(column, indices, parsed, parse)
    return ParsedColumn(dates[column.codes], "date", order)


def _match_format(sample: list[str], date_format: str, is_required: bool) -> bool:
    cells = np.array(sample, dtype=object)
    if not (length := count_digits(date_format)):
        return is_majority(~np.isnat(parse_dates(cells, date_format)))
    is_valid = ~np.isnat(parse_digits(cells, date_format))
    if is_required:
        return is_majority(is_valid)
    # Padded with enough zeros, the numbers of many other columns would be dates too.
    return bool(is_valid.all()) and max(map(len, sample)) >= length - 1


def _validate_century(
    column: FactorizedColumn, indices: Integers, dates: Array, parse: Callable[[int], Array]
) -> None:
    """Raise if two-digit years would span no more years with another `century_start`."""
    years = np.unique(get_years(dates))
    gaps = np.diff(years)
    if not len(gaps) or not 0 < years[0] + 100 - years[-1] <= gaps.max():
        return
    century_start = int(years[gaps.argmax() + 1]) - 100
    alternatives = parse(century_start)
    for row in np.flatnonzero(alternatives < dates)[:1]:
        raise ColumnParseError(
            "date",
            f"{column.describe_cell(indices[row])} in column {column.name}, which could be "
            f"{format_time(alternatives[row])} or {format_time(dates[row])}",
            column.format_setting_hint(
                f"century_start = {century_start} or century_start = {years[0]}"
            )
            or "Write the years with four digits.",
            code="ambiguous-value",
        )


def _resolve_date_order(
    column: FactorizedColumn, indices: Integers, cells: Array, preferred_order: str
) -> tuple[str, Array]:
    dates_by_order = infer_date_orders(cells, preferred_order)
    if len(dates_by_order) == 1:
        return dates_by_order.popitem()
    (order_a, dates_a), (order_b, dates_b) = list(dates_by_order.items())[:2]
    row = np.argmax(dates_a.astype(np.int64) != dates_b.astype(np.int64))
    formats = infer_date_formats(column.uniques[indices[row]])
    settings = " or ".join(f'date_format = "{formats.get(o, o)}"' for o in (order_a, order_b))
    raise ColumnParseError(
        "date",
        f"{column.describe_cell(indices[row])} in column {column.name}, which could be "
        f"{format_time(dates_a[row])} or {format_time(dates_b[row])}; no other cell shows which",
        column.format_setting_hint(settings) or "Use ISO 8601 dates, such as 2020-12-31.",
        code="ambiguous-value",
    )

"""Writing CSV, with protection against formula injection in spreadsheets."""

import io
from collections.abc import Mapping

import numpy as np

from gaexp.io.cells import format_cell
from gaexp.io.dates import has_time_of_day
from gaexp.typing import Array, Floats
lazy from gaexp.io.engine import pl

FORMULA_START = r"^(?:[\t\r]|\s*[-+=@])"
SIGNED_NUMBER = r"^(?: \s*)?[-+][\d.,' ]*(?:[eE][-+]?\d+)?%?\s*$"  # or a lone sign
BLOCK_SIZE = 2**15  # the temporary arrays of a block stay in the cache
MAX_EXACT_POWER = 22  # 10**23 is not a float64


def format_csv(columns: Mapping[str, pl.Series], decimal_separator: str = ".") -> bytes:
    """Return UTF-8, with semicolons as delimiters if `decimal_separator` is a comma.

    Pass every column of strings through `escape_formulas` first.
    """
    output, separator = io.BytesIO(), ";" if decimal_separator == "," else ","
    names = escape_formulas(pl.Series(list(columns), dtype=pl.String))
    # Escaped names may collide, so the header is written as a row.
    header = pl.DataFrame({str(index): [name] for index, name in enumerate(names)})
    for frame in (header, pl.DataFrame(dict(columns))):
        frame.write_csv(
            output,
            include_header=False,
            separator=separator,
            line_terminator="\r\n",
            decimal_comma=decimal_separator == ",",
            batch_size=8192,
        )
    return output.getvalue()


def escape_formulas(cells: pl.Series) -> pl.Series:
    """Prefix an apostrophe to each string that a spreadsheet would evaluate as a formula."""
    if cells.dtype != pl.String or not (is_formula := cells.str.contains(FORMULA_START)).any():
        return cells
    is_formula &= ~cells.str.contains(SIGNED_NUMBER)
    return ("'" + cells).zip_with(is_formula, cells)


def format_cells(cells: Array | pl.Series, decimal_separator: str = ".") -> pl.Series:
    """Convert typed cells to strings without loss. Missing and empty cells become null."""
    if not isinstance(cells, pl.Series):
        if cells.dtype.kind == "M":
            strings = _format_times(cells)
        else:
            objects = np.asarray(cells, object) if cells.dtype.kind != "m" else _to_deltas(cells)
            strings = [_format_object(cell, decimal_separator) for cell in objects.tolist()]
        cells = pl.Series(strings, dtype=pl.String)
    return cells.set(is_empty, None) if (is_empty := cells == "").any() else cells


def _format_times(times: Array) -> list[str]:
    unit = "s" if has_time_of_day(times) else "D"
    is_exact = np.all((times.astype(f"M8[{unit}]") == times) | np.isnat(times))
    strings = (times.astype(f"M8[{unit}]") if is_exact else times).astype(str).tolist()
    return ["" if cell == "NaT" else cell.replace("T", " ") for cell in strings]


def _to_deltas(durations: Array) -> Array:
    return durations.astype("m8[us]").astype(object)


def _format_object(cell: object, decimal_separator: str) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        return format_cell(cell).replace(".", decimal_separator) if cell == cell else ""
    is_missing = cell is None or type(cell).__name__ in ("NAType", "NaTType")  # those of pandas
    return "" if is_missing else format_cell(cell)


def round_significant(values: Floats, digit_count: int, min_decimals: int = 0) -> Floats:
    """Round to `digit_count` significant digits, but keep at least `min_decimals` decimals."""
    blocks = np.array_split(values.astype(float, copy=False), len(values) // BLOCK_SIZE + 1)
    return np.concatenate([_round_block(block, digit_count, min_decimals) for block in blocks])


def _round_block(values: Floats, digit_count: int, min_decimals: int) -> Floats:
    with np.errstate(all="ignore"):
        decimals = np.fmax(digit_count - 1 - np.floor(np.log10(np.abs(values))), min_decimals)
        powers = 10.0 ** np.arange(MAX_EXACT_POWER + 1)
        scales = powers.take(np.minimum(decimals, MAX_EXACT_POWER).astype(np.intp))
        rounded = np.rint(values * scales) / scales
    for index in np.flatnonzero((decimals > MAX_EXACT_POWER) & (values != 0)):
        rounded[index] = float(f"{values[index]:.{digit_count}g}")
    return np.where(np.isfinite(rounded), rounded, values)

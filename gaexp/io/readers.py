"""Reading a `Table` from a text file, a workbook, a Parquet file or a DataFrame."""

import datetime
import io
import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, cast

import numpy as np
lazy import pandas as pd
lazy from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from gaexp.exceptions import Refusal
from gaexp.expressions.scope import match_name
from gaexp.io.arff_reader import read_arff
from gaexp.io.cells import format_cell, is_number_or_date, quote_cell
from gaexp.io.csv_reader import read_csv
from gaexp.io.dates import reduce_resolution
from gaexp.io.durations import restore_durations
from gaexp.io.layout import (
    EXCLUDED,
    SAMPLE_LINE_COUNT,
    Layout,
    LayoutSniffer,
    Line,
    is_comment,
    mask_excluded_lines,
)
from gaexp.io.merged_cells import (
    CellRange,
    fill_merged_cells,
    join_header_lines,
    read_ods_merged_ranges,
)
from gaexp.io.options import ReadOptions
from gaexp.io.raw_table import RawTable, build_table
from gaexp.io.summary_rows import build_data_table
from gaexp.io.text_files import load_table_text, require_table_memory
from gaexp.protocols.sources import Table, TableFormat
from gaexp.typing import Array
from gaexp.utils import limits
from gaexp.utils.file_utils import read_bytes
from gaexp.utils.formatting import format_suggestion

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
ARFF_SUFFIX = ".arff"
BYTES_PER_SHEET_CELL = 80
MIN_SHEET_FRACTION = 0.1  # of the largest sheet's cell count; smaller sheets count as notes
_NONEMPTY_CELL = re.compile(rb'<c r="([A-Z]+)([0-9]+)"[^>/]*>')


def read_table(path: Path, **settings: Any) -> Table:
    """Read a text table, workbook or Parquet file. `settings` are those of the source `file`."""
    options = ReadOptions(**settings)
    if path.is_char_device():
        raise Refusal(f'"{path}" is a device', "Specify a file.", at="path", code="unreadable-file")
    with suppress(OSError, ValueError):  # `read_bytes` reports these
        require_table_memory(path.stat().st_size, path.name)
    if options.like and (options.first_row or options.exclude_rows):
        return _read_new_file(path, options)
    return _read_file(path, options)


def _read_new_file(path: Path, options: ReadOptions) -> Table:
    """Apply the training file's line numbers only to a file that has no table without them."""
    try:
        return _read_file(path, replace(options, first_row=None, exclude_rows=()))
    except Refusal as error:
        with suppress(Refusal):
            return _read_file(path, options)
        raise error from None


def _read_file(path: Path, options: ReadOptions) -> Table:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in PARQUET_SUFFIXES:
        raw = _read_parquet(read_bytes(path), path.name, options)
        return build_table(_apply_row_settings(raw, options), options)
    if suffix == ARFF_SUFFIX:
        raw = read_arff(load_table_text(path, options), path.name, options)
        return build_table(_apply_row_settings(raw, options), options)
    if suffix in WORKBOOK_SUFFIXES:
        return build_data_table(_read_workbook(read_bytes(path), path.name, options), options)
    return build_data_table(read_csv(load_table_text(path, options), path.name, options), options)


def _apply_row_settings(raw: RawTable, options: ReadOptions) -> RawTable:
    """Apply `exclude_rows` and `first_row` to a format in which every row is otherwise data."""
    is_excluded = mask_excluded_lines(raw.line_numbers, raw.name, options)
    raw = raw.drop_rows(np.flatnonzero(is_excluded).tolist(), EXCLUDED)
    above_count = int(np.searchsorted(raw.line_numbers, options.first_row or 0))
    return raw.drop_rows(range(above_count), "above first_row")


def table_from_frame(
    frame: pd.DataFrame, name: str, like: TableFormat | None = None, **settings: Any
) -> Table:
    """Convert every row of `frame`, in order. A named index or a date index becomes a column.

    Strings are parsed as numbers or dates unless their dtype is "category". `like` is the format
    of a model's training table. `settings` are those of `read_table`, for a `frame` that replaces
    a file: its cells are then parsed and validated as the file's would be.
    """
    if not isinstance(frame, pd.DataFrame):
        message = f"{name} is a {type(frame).__name__}"
        raise Refusal(message, "Pass a pandas DataFrame.", code="invalid-argument")
    options = ReadOptions(like=like, **settings)
    raw = replace(_convert_dataframe(frame, name, options), has_source=bool(settings))
    return build_table(raw, options)


def _read_parquet(content: bytes, name: str, options: ReadOptions) -> RawTable:
    try:
        frame = pd.read_parquet(io.BytesIO(content))
    except ImportError:
        message = f"reading {name} requires pyarrow"
        hint = 'Install it with: pip install "gaexp[parquet]"'
        raise Refusal(message, hint, at="path", code="missing-dependency") from None
    except Exception as error:  # pyarrow has no single exception class for corrupt files
        message = f"cannot read {name} as Parquet: {error}"
        raise Refusal(message, at="path", code="invalid-file-format") from None
    return replace(_convert_dataframe(frame, name, options), is_file=True)


def _convert_dataframe(frame: pd.DataFrame, name: str, options: ReadOptions) -> RawTable:
    levels = [level for level in frame.index.names if level and level not in frame.columns]
    if levels or isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex):
        frame = frame.reset_index(levels or None, allow_duplicates=True)
    columns = [series for _, series in frame.items()]
    return RawTable(
        name,
        [" ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in frame.columns],
        [_convert_series(series, options.has_time_of_day(str(series.name))) for series in columns],
        np.arange(1, len(frame) + 1),
        lambda: [_get_raw_cells(series) for series in columns],
        categorical_indices=[i for i, series in enumerate(columns) if series.dtype == "category"],
        is_file=False,
    )


def _get_raw_cells(series: pd.Series) -> Array:
    if series.dtype.kind in "iu" and series.hasnans:  # by default they would be rounded to floats
        return _convert_to_objects(series)
    return series.to_numpy()


def _convert_to_objects(series: pd.Series) -> Array:
    return np.where(series.isna(), np.array(None), series.astype(object).to_numpy())


def _convert_series(series: pd.Series, has_time_of_day: bool) -> Array:
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    if series.dtype.kind == "M":
        times = pd.DatetimeIndex(series)
        is_calendar_days = not has_time_of_day and times.dropna().is_normalized
        if times.tz and not is_calendar_days:
            times = times.tz_convert("UTC")
        return reduce_resolution(times.tz_localize(None).to_numpy())
    if series.dtype.kind == "m":
        return pd.TimedeltaIndex(series).to_numpy()
    if series.dtype.kind in "iuf":
        return series.to_numpy(float, na_value=np.nan)
    if isinstance(series.dtype, pd.StringDtype | pd.CategoricalDtype):
        return cast(Array, series.array)  # factorizes without creating Python strings
    cells = _convert_to_objects(series)
    if pd.api.types.infer_dtype(cells) in ("string", "boolean"):
        return cells
    scalars = (cell if pd.api.types.is_scalar(cell) else str(cell) for cell in cells)
    return restore_durations(np.fromiter(scalars, object, len(cells)))


def _read_workbook(content: bytes, name: str, options: ReadOptions) -> RawTable:
    try:
        sheet_note, cells, merged_ranges = _read_sheet(content, name, options)
    except Refusal, KeyboardInterrupt:
        raise
    except BaseException as error:  # a panic in calamine is not an Exception
        message = f"cannot read {name} as a workbook: {error}"
        hint = "Save it again as xlsx without a password, or as CSV."
        raise Refusal(message, hint, at="path", code="invalid-file-format") from None
    is_nonempty = (cells != "").any(axis=1)
    line_numbers = np.arange(1, len(cells) + 1)
    is_excluded = mask_excluded_lines(line_numbers, name, options)
    sample_size = (options.first_row or 0) + SAMPLE_LINE_COUNT
    head = np.flatnonzero(is_nonempty & ~is_excluded)[:sample_size].tolist()
    lines = [Line(row + 1, [format_cell(cell).strip() for cell in cells[row]]) for row in head]
    lines = [line for line in lines if line.nonempty_count]
    layout = _infer_sheet_layout(lines, merged_ranges, name, options)
    is_body = (line_numbers >= layout.first_data_line) & ~is_excluded
    has_comment = np.array([isinstance(cell, str) and is_comment(cell) for cell in cells[:, 0]])
    is_data = is_body & is_nonempty & ~has_comment
    fill_merged_cells(cells, merged_ranges, is_data)
    columns = list(cells[is_data].T)
    skipped = {"empty": is_body & ~is_nonempty, "comments": is_body & has_comment}
    skipped[EXCLUDED] = is_excluded
    return RawTable(
        name,
        layout.padded_header,
        [_convert_sheet_column(column) for column in columns],
        line_numbers[is_data],
        lambda: list(map(restore_durations, columns)),
        [sheet_note, layout.describe_header()],
        layout.skipped_lines | {key: line_numbers[mask].tolist() for key, mask in skipped.items()},
    )


def _infer_sheet_layout(
    lines: Sequence[Line], merged_ranges: Sequence[CellRange], name: str, options: ReadOptions
) -> Layout:
    """Infer the layout, with a header of two rows if merged cells group its names."""
    sniffer = LayoutSniffer(lines, name, options)
    layout = sniffer.infer_layout()
    if options.header:
        return layout
    for upper, lower in pairwise(lines):
        if (
            layout.header_line in (upper.number, lower.number)
            and upper.number + 1 == lower.number != options.first_row
            and (header := join_header_lines(upper, lower, merged_ranges, sniffer.numeric_indices))
        ):
            joined = [header if line is lower else line for line in lines if line is not upper]
            return LayoutSniffer(
                joined, name, replace(options, header=header.number)
            ).infer_layout()
    return layout


def _read_sheet(
    content: bytes, name: str, options: ReadOptions
) -> tuple[str, Array, list[CellRange]]:
    """Return a phrase that names the selected sheet, its cells from A1, and its merged ranges."""
    ods_archive = None
    if zipfile.is_zipfile(io.BytesIO(content)):
        _validate_workbook_size(archive := zipfile.ZipFile(io.BytesIO(content)), name)
        ods_archive = archive if "content.xml" in archive.namelist() else None
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheet_names = _find_requested_sheet(workbook.sheet_names, name, options) or [
        sheet.name
        for sheet in workbook.sheets_metadata
        if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    ]
    sheets = [
        workbook.get_sheet_by_name(key, load_merged_cells=not ods_archive) for key in sheet_names
    ]
    sizes = [sheet.height * sheet.width for sheet in sheets]
    if not any(sizes):
        message = f"{name} contains no table"
        raise Refusal(message, "The sheet is empty.", at="sheet", code="invalid-layout")
    min_size = MIN_SHEET_FRACTION * max(sizes)
    large_sheets = [sheet for sheet, size in zip(sheets, sizes, strict=True) if size >= min_size]
    selected, *ignored = list(filter(_has_numbers_or_dates, large_sheets)) or large_sheets
    note = f"the sheet {quote_cell(selected.name)}"
    if ignored:
        note += f" (not {', '.join(quote_cell(sheet.name) for sheet in ignored)})"
    cells = np.array(selected.to_python(skip_empty_area=False), dtype=object)
    if ods_archive:
        return note, cells, read_ods_merged_ranges(ods_archive, selected.name)
    return note, cells, selected.merged_cell_ranges


def _has_numbers_or_dates(sheet: CalamineSheet) -> bool:
    rows = sheet.to_python(nrows=SAMPLE_LINE_COUNT)
    return any(is_number_or_date(format_cell(cell)) for row in rows for cell in row)


def _validate_workbook_size(archive: zipfile.ZipFile, name: str) -> None:
    """calamine allocates the bounding box of a sheet's cells, and aborts if that fails."""
    hint = "Delete any cells far from the table, or save it as CSV."
    limits.require_memory(sum(info.file_size for info in archive.infolist()), name, hint, at="path")
    for member in archive.namelist():
        if member.startswith("xl/worksheets/") and (
            references := _NONEMPTY_CELL.findall(archive.read(member))
        ):
            columns, rows = map(set, zip(*references, strict=True))
            cell_count = max(map(_parse_column_letters, columns)) * max(map(int, rows))
            limits.require_memory(cell_count * BYTES_PER_SHEET_CELL, name, hint, at="path")


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(letters[::-1]))


def _find_requested_sheet(sheet_names: Sequence[str], name: str, options: ReadOptions) -> list[str]:
    """Return the name of `options.sheet` in a list, or no name if the sheet is to be inferred."""
    if (sheet := options.sheet) is None:
        return []
    if match := match_name(str(sheet), sheet_names):
        return [match]
    if isinstance(sheet, int) and sheet <= len(sheet_names):
        return [sheet_names[sheet - 1]]
    if options.like:
        return []
    hint = format_suggestion(str(sheet), sheet_names, "Its sheets are")
    raise Refusal(f'{name} has no sheet "{sheet}"', hint, at="sheet", code="invalid-value")


def _convert_sheet_column(cells: Array) -> Array:
    is_empty = cells == ""
    types = set(map(type, cells[~is_empty]))
    if types <= {int, float}:
        return np.where(is_empty, np.nan, cells).astype(float)
    if types <= {datetime.date, datetime.datetime}:
        return reduce_resolution(np.where(is_empty, np.array(None), cells).astype("M8[us]"))
    return restore_durations(cells)

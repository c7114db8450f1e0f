"""Prediction for a file: its rows with the predicted columns appended, as CSV."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from gaexp.inference.intervals import DEFAULT_INTERVAL_LEVEL
from gaexp.inference.pipeline import OUT_OF_RANGE, Pipeline, TablePrediction
from gaexp.io.csv_writer import escape_formulas, format_cells, format_csv, round_significant
from gaexp.protocols.sources import Table
from gaexp.utils.formatting import format_count
from gaexp.utils.threads import map_in_threads
lazy from gaexp.io.engine import pl

SIGNIFICANT_DIGITS = 7  # about those of the float32 in which networks compute
INTERVAL_DIGITS = 3  # of an interval's width, which may be small beside its bounds
MAX_SIGNIFICANT_DIGITS = 12


@dataclass(frozen=True)
class PredictionCsv:
    content: bytes
    """In UTF-8."""
    notes: list[str]


def predict_file(
    pipeline: Pipeline,
    path: Path,
    interval: float = DEFAULT_INTERVAL_LEVEL,
    ignore_where: bool = False,
) -> PredictionCsv:
    return format_predictions(
        pipeline, pipeline.input_schema.read_file(path), interval, ignore_where
    )


def format_predictions(
    pipeline: Pipeline, table: Table, interval: float, ignore_where: bool
) -> PredictionCsv:
    """The cells and column names of `table` are preserved verbatim."""
    result = pipeline.predict_table(table, interval, ignore_where)
    inputs = _map_columns(
        partial(_format_input, table), table.raw_cells or table.columns, len(table)
    )
    outputs = _map_columns(partial(_format_output, result, len(table)), result.columns, len(table))
    is_predicted = pl.DataFrame(outputs).select(pl.any_horizontal(pl.all().is_not_null()))
    is_flagged, lacks_flag = result.out_of_range
    outputs[OUT_OF_RANGE] = pl.Series(is_flagged).set(pl.Series(lacks_flag), None)
    renames = {n: _find_unused_name(n, {*inputs, *outputs}) for n in outputs if n in inputs}
    notes = [
        f"predicted {is_predicted.sum().item():,} of {format_count(len(table), 'row')}",
        *(note for note in table.notes if note.startswith("skipped")),
        *result.notes,
        *result.warnings,
    ]
    for old, new in renames.items():
        notes.append(f'{table.name} has a column "{old}", so the new one is "{new}"')
    columns = inputs | {renames.get(name, name): cells for name, cells in outputs.items()}
    return PredictionCsv(format_csv(columns, table.table_format.decimal or "."), notes)


def _format_input(table: Table, name: str) -> pl.Series:
    raw_cells, values = (table.raw_cells or table.columns)[name], table.columns.get(name)
    cells = format_cells(raw_cells, table.table_format.decimal or ".")
    if values is None or values.dtype != float:
        return escape_formulas(cells)
    if len(indices := np.flatnonzero(~np.isfinite(values))):  # a number is no formula
        return cells.clone().scatter(indices, escape_formulas(cells.gather(indices)))
    return cells


def _format_output(result: TablePrediction, row_count: int, name: str) -> pl.Series:
    """Return a predicted column in the order of the table, with null for the excluded rows."""
    values = result.columns[name]
    if values.dtype.kind == "f":
        decimals = _count_interval_decimals(result, name)
        cells = pl.Series(round_significant(values, SIGNIFICANT_DIGITS, decimals), nan_to_null=True)
    elif values.dtype.kind in "iub":
        cells = pl.Series(values)
    else:
        cells = escape_formulas(format_cells(values))
    if np.array_equal(result.row_indices, np.arange(row_count)):
        return cells
    positions = np.full(row_count, len(cells))
    positions[result.row_indices] = np.arange(len(cells))
    return cells.extend_constant(None, 1).gather(positions)


def _map_columns(
    function: Callable[[str], pl.Series], names: Collection[str], row_count: int
) -> dict[str, pl.Series]:
    columns = map_in_threads(function, list(names), row_count * len(names))
    return dict(zip(names, columns, strict=True))


def _count_interval_decimals(result: TablePrediction, name: str) -> int:
    """Return the decimals that resolve the prediction interval of column `name`, if it has one."""
    prefix, dot, target = name.partition(".")
    low, high = (result.columns.get(f"{bound}{dot}{target}") for bound in ("low", "high"))
    if prefix not in ("predicted", "low", "high") or low is None or high is None or not len(low):
        return 0
    with np.errstate(all="ignore"):
        magnitude = np.fmax.reduce(np.abs(high))
        width = np.fmax(np.fmax.reduce(high - low), 0)
        decimals = np.minimum(
            INTERVAL_DIGITS - 1 - np.floor(np.log10(width)),
            MAX_SIGNIFICANT_DIGITS - 1 - np.floor(np.log10(magnitude)),
        )
    return max(int(decimals), 0) if np.isfinite(decimals) else 0


def _find_unused_name(name: str, used_names: set[str]) -> str:
    return next(new for number in count(2) if (new := f"{name}_{number}") not in used_names)

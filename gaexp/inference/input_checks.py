"""Checking the numbers of new rows against the units and ranges of the training table."""

import numpy as np

from gaexp.exceptions import Refusal
from gaexp.io.sentinels import find_new_sentinels, find_sentinel
from gaexp.preprocessing.columns import FeatureColumn
from gaexp.protocols.sources import Table
from gaexp.typing import Booleans, Floats

type NumberRange = tuple[float, float]

MAX_FRACTION_RATIO = 1.5  # to the largest training value; a percentage is up to 100 times as large


def compute_range(values: Floats) -> NumberRange | None:
    """Return the minimum and maximum of the finite `values`, if there are any."""
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if len(finite) else None


def validate_unit(table: Table, name: str, trained_unit: str, trained_range: NumberRange) -> None:
    """Raise if the column `name` has another currency, or its percentages another scale.

    A percentage and a plain number are compatible if that is a fraction, as in a workbook.
    """
    unit = table.table_format.units.get(name, "")
    if unit == trained_unit:
        return
    magnitudes, largest = np.abs(table.columns[name]), max(map(abs, trained_range))
    if unit and trained_unit:
        is_invalid, hint = magnitudes >= 0, f"Convert it to {trained_unit}."
    elif trained_unit == "%":
        is_invalid = magnitudes > MAX_FRACTION_RATIO * largest
        hint = "Add the percent sign, or write a fraction: 50% is 0.5."
    elif unit == "%":
        is_invalid = (magnitudes > 0) & (
            largest > MAX_FRACTION_RATIO * np.fmax.reduce(magnitudes, initial=1)
        )
        hint = "Remove the percent sign: 50% is 0.5."
    else:
        return
    for row in np.flatnonzero(is_invalid)[:1]:
        value = table.columns[name][row]
        cell = f"{100 * value:g}%" if unit == "%" else f"{value:g} {unit}".strip()
        low, high = (f"{bound * (100 if trained_unit == '%' else 1):g}" for bound in trained_range)
        raise Refusal(
            f"line {table.line_numbers[row]} of {table.name} has {cell} in column {name}, "
            f"but the model was trained on {low} to {high} {trained_unit}".rstrip(),
            hint,
            code="ambiguous-value",
        )


def find_column_sentinels(
    values: Floats, trained_range: NumberRange | None, valid_numbers: tuple[float, ...]
) -> list[float]:
    """Return the undeclared missing-value codes among `values`."""
    if trained_range:
        return find_new_sentinels(values, trained_range, valid_numbers)
    code = find_sentinel(values, valid_numbers)
    return [] if code is None else [code]


def find_differences(first: FeatureColumn, second: FeatureColumn) -> Booleans:
    """Mask the rows in which two evaluations of a feature differ."""
    values = second.get_category_indices(first.strings) if first.is_categorical else second.values
    return np.asarray((first.values != values) & ~(first.is_missing & second.is_missing))

"""The keys that may name the subject of each row: columns, and keys derived from one column."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gaexp.expressions.operators import is_missing
from gaexp.preprocessing.groups import factorize_values, iter_key_columns
from gaexp.protocols.sources import Table
from gaexp.typing import Array, Integers

MIN_BLANK_SHARE = 1 / 3
MIN_DISTINCT_SHARE = 0.9
SUFFIX_PATTERN = re.compile(r"(?<=.)[\W_][^\W_]+$")


@dataclass(frozen=True)
class SubjectKey:
    column: str
    function: str | None = None
    """The name of the formula function that derives the key from `column`."""

    def format_formula(self, quoted_column: str) -> str:
        return f"{self.function}({quoted_column})" if self.function else quoted_column


def fill_down(values: Array) -> Array:
    """Replace each missing value with the last non-missing value before it, if there is one."""
    indices = np.where(is_missing(values), 0, np.arange(len(values)))
    return np.asarray(values[np.maximum.accumulate(indices)])


def strip_suffix(values: Array) -> Array:
    """Remove the last separator of each string, and the letters and digits that follow it."""
    return np.array([text and SUFFIX_PATTERN.sub("", text) for text in values], object)


def iter_subject_keys(table: Table, indices: Integers) -> Iterator[tuple[SubjectKey, Integers]]:
    """Yield each candidate key, with its codes in the rows at the ascending `indices`."""
    key_codes = dict(iter_key_columns(table, indices))
    for name, column in table.columns.items():
        if (codes := key_codes.get(name)) is None:
            # Decimal numbers are measurements, unless the file is sorted by them.
            if column.dtype == float and np.all(column[indices[1:]] >= column[indices[:-1]]):
                yield SubjectKey(name), factorize_values(column[indices])
            continue
        yield SubjectKey(name), codes
        if codes.max() + 1 < MIN_DISTINCT_SHARE * np.count_nonzero(codes >= 0):
            continue
        # A spreadsheet saves a merged cell as one value followed by empty cells.
        if np.mean(codes < 0) >= MIN_BLANK_SHARE and not is_missing(column[:1]).any():
            yield SubjectKey(name, "fill_down"), factorize_values(fill_down(column)[indices])
        elif column.dtype == object:
            yield SubjectKey(name, "strip_suffix"), factorize_values(strip_suffix(column[indices]))

"""Feature columns, the validation and encoding of targets, and statistics of columns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gaexp.diagnostics import Span
from gaexp.exceptions import DiagnosticCollector, Refusal
from gaexp.expressions.nodes import Formula
from gaexp.expressions.scope import normalize_name
from gaexp.protocols.data import Feature
from gaexp.typing import Array, Booleans, Floats, Integers
from gaexp.utils.factorize import factorize
from gaexp.utils.formatting import format_count

CONDITION_CLASSES = ("false", "true")
ENTROPY_BIN_COUNT = 10


@dataclass(frozen=True)
class FeatureColumn:
    """The value of one input or target in each row, and the formula that produced it."""

    feature: Feature
    values: Array
    """Numbers, or indices into `strings`, because a pass over a million strings is slow."""
    formula: Formula
    strings: tuple[str | None, ...] = ()
    """Empty if numeric. Otherwise None, for a missing value, followed by each distinct string."""

    @classmethod
    def from_values(cls, feature: Feature, values: Array, formula: Formula) -> Self:
        """`values` are numbers or strings. An infinite value, such as log(0), becomes missing."""
        if values.dtype == object:
            codes, strings = factorize(values)
            return cls(feature, codes, formula, tuple(strings))
        if (is_infinite := np.isinf(values)).any():
            values = np.where(is_infinite, np.nan, values)
        return cls(feature, values, formula)

    @property
    def span(self) -> Span | None:
        return self.formula.span

    @property
    def is_categorical(self) -> bool:
        return bool(self.strings)

    @cached_property
    def is_missing(self) -> Booleans:
        return np.asarray(self.values == 0 if self.is_categorical else np.isnan(self.values))

    @cached_property
    def categories(self) -> tuple[str, ...]:
        """The strings that occur in `values`, sorted."""
        return sort_categories(self.strings[i] for i in np.flatnonzero(np.bincount(self.values)))

    def get_category_indices(self, categories: Sequence[str | None]) -> Integers:
        """Return the index of each row's string in `categories`, or -1.

        Matching ignores case, unless two categories differ only in case.
        """
        indices = {category: index for index, category in enumerate(categories)}
        if unknown := [text for text in self.strings if text is not None and text not in indices]:
            indices.update(_match_ignoring_case(unknown, categories).items())
        return np.array([indices.get(text, -1) for text in self.strings]).take(self.values)

    def take(self, indices: Integers | slice) -> Self:
        return replace(self, values=self.values[indices])


def _match_ignoring_case(strings: list[str], categories: Sequence[str | None]) -> dict[str, int]:
    """Map each string to the index of the only category that equals it except in case, or -1."""
    indices: dict[str, int] = {}
    for index, category in enumerate(categories):
        if category is not None:
            key = normalize_name(category)
            indices[key] = -1 if key in indices else index
    return {text: indices.get(normalize_name(text), -1) for text in strings}


def sort_categories(strings: Iterable[str | None]) -> tuple[str, ...]:
    """Sort the distinct `strings`, numerically if all are numbers, so that 2 precedes 10."""
    categories = sorted(text for text in set(strings) if text is not None)
    try:
        return tuple(sorted(categories, key=float))
    except ValueError:
        return tuple(categories)


def find_complete_rows(columns: Iterable[FeatureColumn], row_count: int) -> Booleans:
    """Return a mask of the rows that have no missing value in `columns`."""
    has_missing = np.zeros(row_count, bool)
    for column in columns:
        has_missing |= column.is_missing
    return ~has_missing


def check_targets(targets: list[FeatureColumn], diagnostics: DiagnosticCollector) -> None:
    if len(targets) > 1 and any(map(_is_class_target, targets)):
        message = "a classification target cannot be combined with other targets"
        hint = "Use one classification target, or several numeric targets."
        diagnostics.add_error(message, targets[1].span, hint, code="invalid-target")
    name_counts = Counter(target.feature.name for target in targets)
    for target in targets:
        if name_counts.pop(target.feature.name, 0) > 1:
            message = f"{target.feature.name} is a duplicate target"
            diagnostics.add_error(message, target.span, "List it once.", code="invalid-target")


def _is_class_target(target: FeatureColumn) -> bool:
    return target.is_categorical or target.formula.is_condition


def encode_targets(targets: list[FeatureColumn], row_count: int) -> tuple[Floats, tuple[str, ...]]:
    """Return `targets` with shape (rows, outputs), and the classes if they are one-hot encoded."""
    if not targets:
        return np.empty((row_count, 0)), ()
    if not _is_class_target(targets[0]):
        return np.stack([target.values for target in targets], axis=1, dtype=float), ()
    (target,) = targets
    if not target.is_categorical:
        codes = target.values.astype(int) + 1
        target = replace(target, values=codes, strings=(None, *CONDITION_CLASSES))
    classes = target.categories
    if len(classes) < 2:
        raise Refusal(
            f'{target.feature.name} is "{classes[0]}" in all of {format_count(row_count, "row")}',
            'Classification needs at least 2 classes. If a blank means no: filled(COLUMN, "no")',
            at=target.span,
            code="invalid-target",
        )
    return np.eye(len(classes)).take(target.get_category_indices(classes), axis=0), classes


def compute_ranks(values: Floats) -> Floats:
    """Return the rank of each of `values`. Ties get their mean rank."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[codes])


def compute_correlation(x: Floats, y: Floats) -> float:
    """Return Pearson's correlation, or 0 if it is undefined."""
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(np.corrcoef(x, y)[0, 1]))


def compute_entropies(x: Floats, bin_count: int = ENTROPY_BIN_COUNT) -> list[float]:
    """Return each column's entropy in bits over equal-width bins: at most log2(`bin_count`)."""
    histograms = [np.histogram(c, bin_count)[0] if np.ptp(c) else np.ones(1) for c in x.T]
    probabilities = [counts[counts > 0] / counts.sum() for counts in histograms]
    return [float(p @ np.log2(1 / p)) for p in probabilities]

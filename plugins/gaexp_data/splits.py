"""Splitting rows into training, validation and test sets: holdout and cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le

import gaexp
from gaexp import Amount, Array, Fold, Formula, Integers, Refusal
from gaexp_data.sampling import (
    assign_folds,
    count_units,
    find_unit_starts,
    permute_stratified,
    sort_by_unit,
)

MAX_FOLDS = 5000
MIN_VALIDATION_ROWS = 5  # early stopping on fewer rows would select weights at random
FoldCount = Annotated[int, Ge(2), Le(MAX_FOLDS), "The number of folds"]
InnerValidationSize = Annotated[
    Amount, "A count or fraction of each fold's training rows; none if that is under 5 rows"
]
ValidationSize = Annotated[Amount, "The count or fraction of rows for early stopping and ranking"]
TestSize = Annotated[Amount, "The count or fraction of rows that no trainer sees"]
AllowsLeakage = Annotated[
    bool, "Allow training on rows later than the test rows; this data leakage inflates test scores"
]


@gaexp.component("split", design="resampled")
def random(
    strata: Integers,
    is_timed: bool,
    rng: np.random.Generator,
    units: Integers | None = None,
    *,
    validation: ValidationSize = 0.15,
    test: TestSize = 0.15,
    leak: AllowsLeakage = False,
) -> list[Fold]:
    """A random holdout split, stratified by class or quantile and resampled for each repeat."""
    _validate_no_leakage(is_timed and not leak)
    return [_split_sequentially(permute_stratified(strata, units, rng), units, validation, test)]


@gaexp.component("split", design="fixed")
def in_order(
    rows: int,
    units: Integers | None = None,
    *,
    validation: ValidationSize = 0.15,
    test: TestSize = 0.15,
) -> list[Fold]:
    """A chronological split: train on the first rows, validate on the next, test on the last."""
    return [_split_sequentially(sort_by_unit(rows, units), units, validation, test)]


@gaexp.component("split", design="resampled")
def kfold(
    strata: Integers,
    is_timed: bool,
    rng: np.random.Generator,
    units: Integers | None = None,
    *,
    folds: FoldCount = 10,
    validation: InnerValidationSize = 0.15,
    leak: AllowsLeakage = False,
) -> Sequence[Fold]:
    """Stratified k-fold cross-validation, resampled for each repeat. Each row is tested once."""
    _validate_no_leakage(is_timed and not leak)
    _validate_unit_count(len(strata), units, folds, folds)
    test_sets = assign_folds(strata, units, folds, rng)
    return LazyFolds(test_sets, ValidationSplitter(strata, units, is_timed, validation, rng))


@gaexp.component("split", design="resampled", by_group=True)
def group_kfold(
    strata: Integers,
    rng: np.random.Generator,
    units: Integers | None = None,
    *,
    folds: FoldCount = 5,
    validation: InnerValidationSize = 0.15,
) -> Sequence[Fold]:
    """Cross-validation on groups that training never saw, also in a dataset with a time."""
    return kfold(strata, False, rng, units, folds=folds, validation=validation)


@gaexp.component("split", design="single_rows")
def leave_one_out(
    strata: Integers,
    is_timed: bool,
    rng: np.random.Generator,
    units: Integers | None = None,
    *,
    validation: InnerValidationSize = 0.15,
    leak: AllowsLeakage = False,
) -> Sequence[Fold]:
    """Leave-one-out cross-validation: each row or group is tested after training on all others."""
    _validate_no_leakage(is_timed and not leak)
    if (count := count_units(len(strata), units)) > MAX_FOLDS:
        limit = gaexp.format_count(MAX_FOLDS, _get_unit_noun(units))
        message = f"leave_one_out is limited to {limit}, but there are {count:,}"
        raise Refusal(message, "Use kfold.", code="limit-exceeded")
    _validate_unit_count(len(strata), units, 2, 2)
    test_sets = _split_evenly(len(strata), units, count)
    return LazyFolds(test_sets, ValidationSplitter(strata, units, is_timed, validation, rng))


@gaexp.component("split", design="fixed")
def rolling(
    strata: Integers,
    rng: np.random.Generator,
    units: Integers | None = None,
    *,
    folds: FoldCount = 5,
    validation: InnerValidationSize = 0.15,
) -> list[Fold]:
    """Expanding-window cross-validation on folds + 1 blocks: each trains on all earlier blocks."""
    _validate_unit_count(len(strata), units, folds + 1, folds)
    splitter = ValidationSplitter(strata, units, True, validation, rng)
    blocks = _split_evenly(len(strata), units, folds + 1)
    return [
        splitter.create_fold(np.concatenate(blocks[:index]), np.sort(blocks[index]))
        for index in range(1, len(blocks))
    ]


@gaexp.component("split", design="fixed")
def marked(
    strata: Integers,
    is_timed: bool,
    evaluate: Callable[[Formula], Array],
    rng: np.random.Generator,
    units: Integers | None = None,
    *,
    test: Annotated[Formula, 'A condition that is true in the test rows, as in set == "test"'],
    validation: InnerValidationSize = 0.15,
    leak: AllowsLeakage = False,
) -> Sequence[Fold]:
    """A predefined split: a condition on the columns selects the test rows."""
    mask = evaluate(test)
    is_numeric = mask.dtype == float and mask.ndim == 1
    if not (is_numeric and np.isin(mask[~np.isnan(mask)], (0, 1)).all()):
        hint = 'Use a comparison, as in set == "test".'
        raise Refusal("test must be a condition", hint, at="test", code="invalid-split")
    indices = np.flatnonzero(mask == 1)
    if len(indices) in (0, len(mask)):
        message = f"{test} is true in {'all' if len(indices) else 'none'} of the rows"
        hint = "It must distinguish the test rows from the training rows."
        raise Refusal(message, hint, at="test", code="invalid-split")
    _validate_no_leakage(is_timed and indices[0] < len(mask) - len(indices) and not leak)
    return LazyFolds([indices], ValidationSplitter(strata, units, is_timed, validation, rng))


@gaexp.component("split", design="untested")
def none(rows: int) -> list[Fold]:
    """Train on all rows, with no validation or test set."""
    return [_split_sequentially(np.arange(rows), None, 0, 0)]


class ValidationSplitter:
    """Holds out validation rows: the latest of a time series, otherwise a stratified sample."""

    def __init__(
        self,
        strata: Integers,
        units: Integers | None,
        is_time_series: bool,
        size: float,
        rng: np.random.Generator,
    ) -> None:
        self.strata, self.units, self.is_time_series = strata, units, is_time_series
        self.size, self.seed = size, int(rng.integers(2**63))

    def create_fold(self, train: Integers, test: Integers) -> Fold:
        count = min(gaexp.count_of(self.size, len(train)), len(train))
        units = None if self.units is None else self.units[train]
        if count < MIN_VALIDATION_ROWS or (units is not None and not np.ptp(units)):
            return Fold(np.sort(train), train[:0], test)
        if not self.is_time_series:  # seeded per fold, so that folds can be created in any order
            rng = np.random.default_rng([self.seed, int(test[0])])
            train = train[permute_stratified(self.strata[train], units, rng)]
        boundary, _ = _find_boundaries(train, self.units, count, 0)
        return Fold(np.sort(train[:boundary]), np.sort(train[boundary:]), test)


@dataclass(frozen=True)
class LazyFolds(Sequence[Fold]):
    """Folds that train on the complement of their test set, each created on access."""

    test_sets: Sequence[Integers]
    splitter: ValidationSplitter

    def __len__(self) -> int:
        return len(self.test_sets)

    def __getitem__(self, index: Any) -> Any:
        indices, test = np.arange(len(self.splitter.strata)), self.test_sets[index]
        return self.splitter.create_fold(np.delete(indices, test), test)


def _split_evenly(row_count: int, units: Integers | None, block_count: int) -> list[Integers]:
    """Split the rows into consecutive blocks with equal numbers of units."""
    indices = sort_by_unit(row_count, units)
    starts = indices if units is None else find_unit_starts(units[indices])
    return np.split(indices, [block[0] for block in np.array_split(starts, block_count)[1:]])


def _split_sequentially(
    indices: Integers, units: Integers | None, validation: float, test: float
) -> Fold:
    row_count = len(indices)
    test_count = gaexp.count_of(test, row_count)
    if isinstance(validation, float) and isinstance(test, float):
        # Rounding once keeps the training set at its fraction.
        holdout_count = gaexp.count_of(validation + test, row_count)
    else:
        holdout_count = test_count + gaexp.count_of(validation, row_count)
    if holdout_count >= row_count:
        raise Refusal(
            f"this split holds out {holdout_count:,} of {gaexp.format_count(row_count, 'row')}, "
            "so the training set is empty",
            "Hold out fewer rows. An integer is a row count, and 15% or 0.15 is a fraction.",
            code="invalid-split",
        )
    boundaries = _find_boundaries(indices, units, holdout_count - test_count, test_count)
    return Fold(*map(np.sort, np.split(indices, boundaries)))


def _find_boundaries(
    indices: Integers, units: Integers | None, validation_count: int, test_count: int
) -> tuple[int, int]:
    """Return where the validation rows and the test rows start in `indices`.

    Each boundary moves to the nearest start of a unit that leaves no requested partition empty.
    With too few units, the validation partition is omitted first.
    """
    test_start = len(indices) - test_count
    validation_start = test_start - validation_count
    if units is None:
        return validation_start, test_start
    starts = find_unit_starts(units[indices])[1:]
    if test_count:
        if not len(starts):
            message = "all rows are in one group, or have one time, so none can be held out"
            hint = "Check the dataset's group, time and where."
            raise Refusal(message, hint, code="insufficient-data")
        candidates = starts[1:] if validation_count and len(starts) > 1 else starts
        test_start = int(candidates[np.abs(candidates - test_start).argmin()])
    candidates = starts[starts < test_start]
    if not (validation_count and len(candidates)):
        return test_start, test_start
    distances = np.abs(candidates - (test_start - validation_count))
    return int(candidates[distances.argmin()]), test_start


def _get_unit_noun(units: Integers | None) -> str:
    return "row" if units is None else "group"


def _validate_unit_count(
    row_count: int, units: Integers | None, min_count: int, fold_count: int
) -> None:
    if (count := count_units(row_count, units)) < min_count:
        required = gaexp.format_count(min_count, _get_unit_noun(units))
        message = f"{fold_count:,} folds need at least {required}, not {count:,}"
        raise Refusal(message, "Use fewer folds, or more data.", code="insufficient-data")


def _validate_no_leakage(has_leakage: bool) -> None:
    if has_leakage:
        raise Refusal(
            "this split trains on rows that are later than its test rows, which is data leakage",
            "Use in_order or rolling. To allow the leakage, add leak = true to the split.",
            code="data-leakage",
        )

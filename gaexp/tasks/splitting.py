"""Creation of folds, and purging of the rows that would reveal a later partition."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from gaexp.exceptions import Refusal
from gaexp.preprocessing.feature_table import FeatureTable
from gaexp.preprocessing.groups import evaluate_groups
from gaexp.protocols.sources import DatasetSpec, Fold, Splitter
from gaexp.typing import Integers
from gaexp.utils.formatting import format_count

QUANTILE_STRATUM_COUNT = 10


def create_folds(
    features: FeatureTable, splitter: Splitter | None, rng: np.random.Generator
) -> Sequence[Fold]:
    """If `splitter` is None, use the split that the source predefines."""
    if splitter is not None:
        is_stratified = "strata" in splitter.component.injected_parameters
        return splitter(
            rows=len(features),
            strata=_compute_strata(features) if is_stratified else None,
            units=features.units,
            is_timed=features.is_time_series,
            evaluate=features.evaluate,
            rng=rng,
        )
    fold = features.table.fold
    assert fold is not None
    partitions = (fold.train, fold.validation, fold.test)
    return [Fold(*(np.flatnonzero(np.isin(features.table_indices, rows)) for rows in partitions))]


def _compute_strata(features: FeatureTable) -> Integers:
    if features.classes:
        return np.asarray(features.y.argmax(axis=1))
    if not features.targets:
        return np.zeros(len(features), int)
    target = features.y[:, 0]
    edges = np.quantile(target, np.linspace(0, 1, QUANTILE_STRATUM_COUNT + 1)[1:-1])
    return np.searchsorted(edges, target)


def purge_fold(features: FeatureTable, fold: Fold, splitter: Splitter | None) -> Fold:
    """Remove from `fold` the rows that share a unit with a row of a later partition, and those
    whose target is read from such a row."""
    if features.units is not None and splitter and not splitter.allows_leakage:
        fold = _purge_units(fold, features.units)
    horizon = max((target.offset for target in features.targets), default=0)
    timeline = features.sorted_rows.timeline
    if timeline and horizon > 0 and not (splitter and splitter.allows_leakage):
        steps = timeline.time_index.steps[features.sorted_indices]
        held_out = np.concatenate([fold.validation, fold.test])
        train = _purge_rows(fold.train, held_out, steps, horizon)
        fold = Fold(train, _purge_rows(fold.validation, fold.test, steps, horizon), fold.test)
    if not len(fold.train):
        raise Refusal(
            f"the split leaves no training rows out of {format_count(len(features), 'usable row')}",
            "Hold out fewer rows, or use more data.",
            at=splitter.get_span() if splitter else None,
            code="invalid-split",
        )
    return fold


def _purge_units(fold: Fold, units: Integers) -> Fold:
    is_held_out = np.zeros(len(units), bool)
    is_held_out[units[fold.test]] = True
    validation = fold.validation[~is_held_out[units[fold.validation]]]
    is_held_out[units[validation]] = True
    return Fold(fold.train[~is_held_out[units[fold.train]]], validation, fold.test)


def count_training_rows(fold: Fold) -> int:
    """Count the rows that a trainer sees, which include the validation rows."""
    return len(fold.train) + len(fold.validation)


def check_whole_groups(features: FeatureTable, fold: Fold, spec: DatasetSpec) -> None:
    """Raise if `fold` divides a `group`, as a predefined split or a plugin's may."""
    if not (spec.group and features.holds_out_groups and features.groups is not None):
        return
    if count_training_rows(_purge_units(fold, features.groups)) == count_training_rows(fold):
        return
    groups = evaluate_groups(features.table, spec.group)[features.table_indices]
    for first, second in combinations((fold.train, fold.validation, fold.test), 2):
        for row in second[np.isin(groups[second], groups[first])][:1]:
            rows = [first[np.argmax(groups[first] == groups[row])], row]
            lines = np.sort(features.table.line_numbers[features.table_indices[rows]])
            raise Refusal(
                f"the split {spec.split.name if spec.split else 'of the source'} separates lines "
                f"{lines[0]} and {lines[1]} of {features.table.name}, which have the same "
                f"{spec.group}",
                "Use a split that holds out whole groups, such as random or group_kfold. To test "
                "on groups that training has seen, write group = none.",
                at=(spec.split and spec.split.get_span()) or spec.group.span,
                code="data-leakage",
            )


def _purge_rows(indices: Integers, held_out: Integers, steps: Integers, horizon: int) -> Integers:
    """Keep the `indices` that have no row of `held_out` within the next `horizon` time steps."""
    held_out_steps, row_steps = np.sort(steps[held_out]), steps[indices]
    count_at_horizon = held_out_steps.searchsorted(row_steps + horizon, "right")
    return indices.compress(count_at_horizon == held_out_steps.searchsorted(row_steps, "right"))


def create_refit_fold(features: FeatureTable, fold: Fold) -> Fold:
    """Create a fold with no test rows and as many validation rows as `fold`."""
    indices, validation = np.arange(len(features)), fold.validation
    if features.times is not None and len(validation) and not features.holds_out_groups:
        validation = indices[features.times >= features.times[-len(validation)]]  # the latest rows
    return Fold(np.delete(indices, validation), validation, indices[:0])

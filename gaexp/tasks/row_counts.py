"""Counts the rows of a dataset that were read, dropped and imputed."""

from collections.abc import Sequence

import numpy as np

from gaexp.preprocessing.feature_table import FeatureTable
from gaexp.preprocessing.preprocessor import fit_encoder
from gaexp.protocols.data import RowCounts
from gaexp.protocols.sources import Fold


def count_rows(features: FeatureTable, fold: Fold, all_folds: Sequence[Fold]) -> RowCounts:
    """`fold` is the first of `all_folds`, after purging."""
    table, dropped = features.table, dict(features.dropped_counts)
    is_used, is_imputed = np.ones(len(features), bool), np.zeros(len(features), bool)
    if len(all_folds) == 1:  # otherwise, other folds use the rows that one purges
        unpurged = all_folds[0]
        is_used[unpurged.train] = is_used[unpurged.validation] = False
        is_used[fold.train] = is_used[fold.validation] = True
        if purged_count := int(np.count_nonzero(~is_used)):
            dropped["that overlap a later partition"] = purged_count
    for column in features.inputs:
        if column.is_missing.any() and fit_encoder(column, fold.train).fill_value is not None:
            is_imputed |= column.is_missing
    return {
        "read": len(table) + table.skipped_row_count,
        "used": int(np.count_nonzero(is_used)),
        "imputed": int(np.count_nonzero(is_imputed & is_used)),
        "dropped": dropped,
        "skipped": {key: list(map(int, lines)) for key, lines in table.skipped_rows.items()},
    }

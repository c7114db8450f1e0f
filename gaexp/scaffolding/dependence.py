"""Infers the `time` and `group` that a starter spec needs to be free of data leakage."""

from contextlib import suppress

import numpy as np

from gaexp.components.loader import load_registry
from gaexp.exceptions import SpecError
from gaexp.experiment.spec_resolver import parse_component
from gaexp.expressions.scope import Scope
from gaexp.preprocessing.dependence import (
    Autocorrelation,
    find_autocorrelation,
    find_interleaved_series,
    find_subject_key,
)
from gaexp.preprocessing.feature_spec import FeatureSpec, build_feature_spec
from gaexp.preprocessing.feature_table import FeatureTable, build_feature_table
from gaexp.preprocessing.groups import find_series_column
from gaexp.preprocessing.subject_keys import SubjectKey
from gaexp.protocols.sources import DatasetKind, DatasetSpec, Table


def inspect_unordered_rows(
    table: Table, settings: str
) -> tuple[Autocorrelation | None, SubjectKey | None]:
    """Return the autocorrelation and the subject key of the dataset with these `settings`."""
    with suppress(SpecError):  # the check of the generated spec reports it
        features, spec = _build_features(_parse_dataset(table, settings))
        return find_autocorrelation(features), find_subject_key(features, spec)
    return None, None


def infer_series_column(table: Table, settings: str) -> str | None:
    """Return the column that tells apart several series. `settings` must include a `time`."""
    with suppress(SpecError):
        dataset = _parse_dataset(table, settings)
        assert dataset.time is not None
        times = dataset.time(Scope(table.columns, len(table)))
        if times.dtype != object and times.ndim == 1:
            indices = np.flatnonzero(~np.isnan(times))
            name = find_series_column(table, indices, times[indices]) if len(indices) else None
            return name or find_interleaved_series(*_build_features(dataset))
    return None


def _parse_dataset(table: Table, settings: str) -> DatasetSpec:
    text = f'dataset(source = file("table"), {settings})'
    return parse_component(text, DatasetKind, load_registry(())).build_spec(lambda _: table)


def _build_features(dataset: DatasetSpec) -> tuple[FeatureTable, FeatureSpec]:
    spec = build_feature_spec(dataset, [])
    return build_feature_table(dataset.table, spec, dataset.imputes_missing), spec

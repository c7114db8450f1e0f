"""Imputation, one-hot encoding and scaling, all fitted on the training rows only."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from gaexp.exceptions import Refusal
from gaexp.expressions.operators import compute_rounding_tolerance
from gaexp.preprocessing.columns import FeatureColumn
from gaexp.preprocessing.feature_table import FeatureTable
from gaexp.protocols.data import Data, DataSplit, Feature, Model
from gaexp.protocols.sources import Fold, Scaler, Table
from gaexp.serialization.records import Record
from gaexp.typing import Booleans, Floats, Integers
from gaexp.utils.limits import require_memory

COPIES_IN_MEMORY = 4  # the raw inputs, the scaled inputs, and a trainer's copies


@dataclass(frozen=True)
class MedianImputer(Record, stored_name="gaexp.NumberCoding"):
    """Imputes a numeric input, and records its training range."""

    feature: Feature
    fill_value: float = field(metadata={"stored_name": "fill"})
    range: tuple[float, float]

    @property
    def output_features(self) -> list[Feature]:
        return [self.feature]

    @property
    def missing_encoding(self) -> list[float]:
        return [self.fill_value]

    @property
    def out_of_range_description(self) -> str:
        return f"far outside its training range of {self.range[0]:g} to {self.range[1]:g}"

    def encode(self, column: FeatureColumn, indices: Integers | slice) -> Floats:
        values = column.values[indices]
        if (is_missing := column.is_missing[indices]).any():
            values = np.where(is_missing, self.fill_value, values)
        if (constant := self.range[0]) == self.range[1]:  # a scaler would magnify rounding error
            is_equal = np.abs(values - constant) <= compute_rounding_tolerance(constant)
            values = np.where(is_equal, constant, values)
        return values[:, None]

    def is_out_of_range(self, column: FeatureColumn) -> Booleans:
        """Whether each value lies outside `range` by more than half its width."""
        low, high = self.range
        margin = (high - low) / 2 + float(compute_rounding_tolerance(high))
        return np.asarray((column.values < low - margin) | (column.values > high + margin))


@dataclass(frozen=True)
class OneHotEncoder(Record, stored_name="gaexp.CategoryCoding"):
    """Imputes and one-hot encodes a categorical input."""

    feature: Feature
    categories: tuple[str, ...] = field(metadata={"stored_name": "levels"})
    frequencies: Floats = field(metadata={"stored_name": "shares"})
    """In the training rows. They encode an unknown category, which so has the average effect."""
    range: ClassVar = (0.0, 1.0)
    out_of_range_description: ClassVar = "an unknown category, which is given the average effect"

    @property
    def fill_value(self) -> str | None:
        """The mode, or None if the only category is a flag such as "yes" and a blank means no."""
        return self.categories[self.frequencies.argmax()] if self.categories[1:] else None

    @property
    def output_features(self) -> list[Feature]:
        feature = replace(self.feature, column=None, quantity="")
        return [replace(feature, name=f"{feature.name}={category}") for category in self.categories]

    @property
    def missing_encoding(self) -> list[float]:
        fill_value = self.fill_value
        return [float(category == fill_value) for category in self.categories]

    def encode(self, column: FeatureColumn, indices: Integers | slice) -> Floats:
        codes = np.vstack([np.eye(len(self.categories)), self.missing_encoding, self.frequencies])
        return codes.take(column.take(indices).get_category_indices([*self.categories, None]), 0)

    def is_out_of_range(self, column: FeatureColumn) -> Booleans:
        return column.get_category_indices([*self.categories, None]) < 0


type Encoder = MedianImputer | OneHotEncoder


def fit_encoder(column: FeatureColumn, train_indices: Integers) -> Encoder:
    if column.is_missing.any():
        train_indices = train_indices[~column.is_missing[train_indices]]
    if not len(train_indices):
        message = f"{column.feature.name} is missing in every training row"
        raise Refusal(message, "Remove it from the inputs.", at=column.span, code="missing-values")
    if column.is_categorical:
        column = column.take(train_indices)
        counts = np.bincount(column.get_category_indices(column.categories))
        return OneHotEncoder(column.feature, column.categories, counts / counts.sum())
    values = column.values[train_indices]
    values.partition(middle := len(values) // 2)  # several times faster than np.median
    lower, upper = values[: (len(values) + 1) // 2], values[middle:]
    median = (lower.max() + upper[0]) / 2
    low, high = float(lower.min()), float(upper.max())
    if high - low <= compute_rounding_tolerance(median):
        low = high = float(median)
    return MedianImputer(column.feature, float(median), (low, high))


@dataclass(frozen=True)
class Preprocessor(Record, stored_name="gaexp.Preparation"):
    encoders: tuple[Encoder, ...] = field(metadata={"stored_name": "codings"})
    scaling: tuple[Model, ...] = ()

    @cached_property
    def inputs(self) -> tuple[Feature, ...]:
        return tuple(*encoder.output_features for encoder in self.encoders)

    @property
    def imputed_row(self) -> Floats:
        """The unscaled inputs of a row in which every value is missing."""
        return np.hstack([encoder.missing_encoding for encoder in self.encoders])

    def encode_inputs(self, inputs: Sequence[FeatureColumn], indices: Integers | slice) -> Floats:
        """Return the rows of `inputs` at `indices` as unscaled numbers."""
        pairs = zip(self.encoders, inputs, strict=True)
        return np.hstack([encoder.encode(column, indices) for encoder, column in pairs])

    def scale_inputs(self, raw: Floats) -> Floats:
        for transform in self.scaling:
            raw = transform.predict(raw).values
        return raw


def fit_preprocessor(
    inputs: Sequence[FeatureColumn], train_indices: Integers, scalers: Sequence[Scaler]
) -> tuple[Preprocessor, Floats, Floats]:
    """Return the fitted preprocessor, and the unscaled and scaled inputs of the training rows."""
    preprocessor = Preprocessor(tuple(fit_encoder(column, train_indices) for column in inputs))
    input_count = len(preprocessor.inputs)
    byte_count = COPIES_IN_MEMORY * 8 * input_count * len(inputs[0].values)
    hint = "Use fewer rows or inputs. One-hot encoding creates one input for each category."
    require_memory(byte_count, f"{input_count:,} inputs", hint, at="inputs")
    x = raw = preprocessor.encode_inputs(inputs, train_indices)
    for scaler in scalers:
        if transform := scaler(x=x):
            preprocessor = replace(preprocessor, scaling=(*preprocessor.scaling, transform))
            x = transform.predict(x).values
    return preprocessor, raw, x


class FoldData:
    """The preprocessed rows of one fold. `data` excludes the test rows."""

    def __init__(self, features: FeatureTable, fold: Fold, scalers: Sequence[Scaler]) -> None:
        self.feature_table, self.fold = features, fold
        self.preprocessor, raw, x = fit_preprocessor(features.inputs, fold.train, scalers)
        inputs, table = self.preprocessor.inputs, features.table
        self.data = Data(
            train=self._create_split(x, raw, fold.train),
            validation=self.transform_rows(fold.validation),
            inputs=inputs,
            targets=features.targets,
            classes=features.classes,
            is_time_series=features.is_time_series,
            scaling=self.preprocessor.scaling,
            oracle=partial(_evaluate_oracle, table, inputs) if table.oracle else None,
            holds_out_groups=features.holds_out_groups,
        )

    def transform_rows(self, indices: Integers) -> DataSplit:
        raw = self.preprocessor.encode_inputs(self.feature_table.inputs, indices)
        return self._create_split(self.preprocessor.scale_inputs(raw), raw, indices)

    def _create_split(self, x: Floats, raw: Floats, indices: Integers) -> DataSplit:
        """All arms of a repeat share the arrays, so they are read-only."""
        y, groups = self.feature_table.y[indices], self.feature_table.groups
        groups = None if groups is None else groups[indices]
        for array in (x, raw, y, groups):
            if array is not None:
                array.flags.writeable = False
        return DataSplit(x, raw, y, groups)


def _evaluate_oracle(table: Table, inputs: Sequence[Feature], raw: Floats) -> Floats:
    columns = [feature.column for feature in inputs if feature.column and not feature.offset]
    if len(columns) < len(inputs) or table.oracle is None:
        message = "the noise-free targets are known only if all inputs are plain columns"
        raise Refusal(message, code="incompatible-task")
    return table.oracle(dict(zip(columns, raw.T, strict=True)))

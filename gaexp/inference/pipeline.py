"""A trained model with the input schema and preprocessing that it needs to predict from a table."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
lazy import pandas as pd

from gaexp.exceptions import DiagnosticCollector, Refusal
from gaexp.expressions.nodes import Formula, Operation
from gaexp.expressions.operators import TYPE_NAMES
from gaexp.expressions.scope import match_name
from gaexp.inference.derived_outputs import DerivedOutput, DerivedOutputs
from gaexp.inference.input_checks import (
    NumberRange,
    compute_range,
    find_column_sentinels,
    find_differences,
    validate_unit,
)
from gaexp.inference.intervals import DEFAULT_INTERVAL_LEVEL, Residuals
from gaexp.io.readers import read_table, table_from_frame
from gaexp.io.sentinels import format_code
from gaexp.preprocessing.columns import FeatureColumn, find_complete_rows
from gaexp.preprocessing.feature_spec import (
    FeatureSpec,
    SortedRows,
    evaluate_features,
    find_column_names,
)
from gaexp.preprocessing.preprocessor import Preprocessor
from gaexp.protocols.data import Feature, Model, Prediction
from gaexp.protocols.sources import DatasetSpec, Table, TableFormat, TableSource
from gaexp.serialization.records import Record, transform_values
from gaexp.typing import Array, Booleans, Floats, Integers
from gaexp.utils.formatting import format_count, format_suggestion

OUT_OF_RANGE = "out_of_range"
MAX_LISTED_LINES = 5
PREDICTION_CHUNK_SIZE = 16_384  # rows per call of a model, to bound the memory of scaled inputs

type DataFrame = pd.DataFrame  # `dataclass` evaluates annotations, which would import pandas


@contextmanager
def translate_model_errors() -> Iterator[None]:
    """Report other exceptions than `Refusal`, which invalid rows raise, as an inconsistent model.

    Loading a model cannot detect every inconsistency, because some affect only certain rows.
    """
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        message = f"the components of this model are inconsistent ({type(error).__name__}: {error})"
        hint = "Its file was edited, or a plugin that it uses has changed. Export it again."
        raise Refusal(message, hint, code="invalid-model-file") from error


@dataclass(frozen=True)
class ValidRows:
    """The rows of a table for which a model can predict, and their inputs."""

    row_indices: Integers
    inputs: list[FeatureColumn]
    notes: list[str]
    """Why the other rows are excluded."""
    sentinel_rows: dict[str, Integers]
    """The indices of the excluded rows that read a missing-value code, by its description."""


@dataclass(frozen=True)
class InputSchema(Record, stored_name="gaexp.Intake"):
    """How a trained model reads and validates a new table."""

    feature_spec: FeatureSpec = field(metadata={"stored_name": "recipe"})
    column_types: dict[str, str] = field(metadata={"stored_name": "columns"})
    """The NumPy dtype kind of each required column."""
    imputes_missing: bool = field(metadata={"stored_name": "fills"})
    table_format: TableFormat = field(metadata={"stored_name": "spelling"})
    source: TableSource | None
    """The source of the training table, if it reads a file."""
    number_ranges: dict[str, NumberRange] = field(
        default_factory=dict, metadata={"omit_default": True}
    )
    """The minimum and maximum of each required number column, without the test rows."""

    def fit_ranges(self, table: Table, indices: Integers) -> InputSchema:
        """Return a copy with the `number_ranges` of the rows of `table` at `indices`."""
        ranges = {
            name: number_range
            for name, kind in self.column_types.items()
            if kind == "f" and (number_range := compute_range(table.columns[name][indices]))
        }
        return replace(self, number_ranges=ranges)

    @translate_model_errors()
    def read_file(self, path: Path) -> Table:
        """Read `path` with the settings and format of the training table."""
        like = replace(self.table_format, required_columns=tuple(self.column_types))
        if source := self.source:
            accepts_format = "like" in source.component.injected_parameters
            if accepts_format or path.suffix == source["path"].suffix:
                return remove_paths(source).replace(path=path)(like=like)
        return read_table(path, like=like)

    def select_valid_rows(self, table: Table, ignore_where: bool = False) -> ValidRows:
        """Exclude the rows of `table` that would have been dropped in training."""
        spec = replace(self.feature_spec, where=None) if ignore_where else self.feature_spec
        table = self._select_columns(table)
        diagnostics, rows = DiagnosticCollector(), spec.sort_rows(table)
        inputs = evaluate_features(spec.named_inputs, rows.scope, diagnostics)
        diagnostics.raise_errors()
        if self.imputes_missing:
            cause, has_inputs = "no inputs", ~np.all([c.is_missing for c in inputs], axis=0)
        else:
            cause, has_inputs = "a missing input", find_complete_rows(inputs, len(rows.order))
        if spec.time:
            cause += ", such as a lag from before the first row"
        is_selected, line_numbers = spec.evaluate_where(rows.scope), table.line_numbers
        excluded_lines = {
            f"without a time{' or a group' if spec.group else ''}": np.delete(
                line_numbers, rows.order
            ),
            f"with {cause}": line_numbers[rows.order[~has_inputs]],
            f"outside where = {spec.where}": line_numbers[rows.order[has_inputs & ~is_selected]],
        }
        notes = [
            f"no prediction for {format_count(len(lines), 'row')} {reason} ({_format_lines(lines)})"
            for reason, lines in excluded_lines.items()
            if len(lines)
        ]
        is_valid, sentinel_rows = has_inputs & is_selected, {}
        for description, reads_sentinel in self._iter_sentinel_masks(table, rows, inputs):
            sentinel_rows[description] = rows.order[reads_sentinel & has_inputs & is_selected]
            is_valid = is_valid & ~reads_sentinel
        indices = np.flatnonzero(is_valid)
        if len(indices) < len(rows.order):
            inputs = [column.take(indices) for column in inputs]
        return ValidRows(rows.order[indices], inputs, notes, sentinel_rows)

    def _iter_sentinel_masks(
        self, table: Table, rows: SortedRows, inputs: list[FeatureColumn]
    ) -> Iterator[tuple[str, Booleans]]:
        """Describe the undeclared missing-value codes of each column, and mask the affected rows.

        A row is affected if its inputs change when the codes are missing, also through a window.
        """
        spec, valid_numbers = self.feature_spec, self.table_format.valid_numbers
        index_names = find_column_names([spec.time, spec.group], table)
        for name, values in table.columns.items():
            if values.dtype != float or name in index_names:
                continue
            if codes := find_column_sentinels(values, self.number_ranges.get(name), valid_numbers):
                masked = {**table.columns, name: np.where(np.isin(values, codes), np.nan, values)}
                scope = spec.sort_rows(replace(table, columns=masked)).scope
                masked_inputs = evaluate_features(spec.named_inputs, scope, DiagnosticCollector())
                is_affected = np.zeros(len(rows.order), bool)
                for column, masked_column in zip(inputs, masked_inputs, strict=True):
                    is_affected |= find_differences(column, masked_column)
                yield f"{' or '.join(map(format_code, codes))} in {name}", is_affected

    def _select_columns(self, table: Table) -> Table:
        """Return only the required columns of `table`, under their names in training."""
        matches = {name: match_name(name, table.columns) or "" for name in self.column_types}
        if missing := [name for name, match in matches.items() if not match]:
            names = ", ".join(f'"{name}"' for name in missing)
            raise Refusal(
                f"the model needs the column{'s' * (len(missing) > 1)} {names}, "
                f"which {table.name} does not have",
                format_suggestion(missing[0], table.columns, "Its columns are"),
                code="unknown-column",
            )
        diagnostics = DiagnosticCollector()
        for name, expected_kind in self.column_types.items():
            with diagnostics.collect_errors():
                _validate_column_type(table, matches[name], expected_kind)
                if trained_range := self.number_ranges.get(name):
                    unit = self.table_format.units.get(name, "")
                    validate_unit(table, matches[name], unit, trained_range)
        diagnostics.raise_errors()
        return replace(table, columns={name: table.columns[matches[name]] for name in matches})


def _validate_column_type(table: Table, name: str, expected_kind: str) -> None:
    if error := table.parse_errors.get(name):
        raise Refusal(error.message, error.hint, code=error.code)
    if (kind := table.columns[name].dtype.kind) != expected_kind:
        message = f'the column "{name}" of {table.name} contains {TYPE_NAMES[kind]}, '
        message += f"but the model was trained on {TYPE_NAMES[expected_kind]}"
        raise Refusal(message, "Write it as in the training data.", code="invalid-type")


def _format_lines(line_numbers: Integers) -> str:
    """Format as "lines 2, 3", truncated after `MAX_LISTED_LINES`."""
    count, listed = len(line_numbers), ", ".join(map(str, np.sort(line_numbers)[:MAX_LISTED_LINES]))
    return f"line{'s' * (count > 1)} {listed}{', ...' * (count > MAX_LISTED_LINES)}"


def remove_paths(source: TableSource) -> TableSource:
    """Return a copy of `source` with None in place of each path."""
    result: TableSource = transform_values(source, lambda v: None if isinstance(v, Path) else v)
    return result


def build_input_schema(dataset: DatasetSpec, spec: FeatureSpec) -> InputSchema:
    """Reduce `spec` to what applies at prediction time, when the targets are unknown."""
    table, source = dataset.table, dataset.source
    spec = replace(spec, targets=(), where=_extract_domain(spec, table))
    if not spec.is_windowed:
        spec = replace(spec, time=None, sampling_interval=None, group=None)
    types = {name: str(table.columns[name].dtype.kind) for name in find_column_names(spec, table)}
    file_source = source if isinstance(source.settings.get("path"), Path) else None
    return InputSchema(spec, types, dataset.imputes_missing, table.table_format, file_source)


def _extract_domain(spec: FeatureSpec, table: Table) -> Formula | None:
    """Return the conjuncts of `where` that read only inputs, and so define the model's domain.

    The others only selected the training rows, such as a period or the rows of known class.
    """
    if spec.where is None:
        return None
    inputs = {*find_column_names(spec.inputs, table)} - {*find_column_names(spec.time, table)}
    terms = [c for c in _iter_conjuncts(spec.where) if inputs >= {*find_column_names(c, table)}]
    if len(terms) > 1:
        return Operation(("and",) * (len(terms) - 1), tuple(terms))
    return terms[0] if terms else None


def _iter_conjuncts(formula: Formula) -> Iterator[Formula]:
    if isinstance(formula, Operation) and formula.symbols[0] == "and":
        for operand in formula.operands:
            yield from _iter_conjuncts(operand)
    else:
        yield formula


@dataclass(frozen=True)
class TablePrediction:
    columns: dict[str, Array]
    row_indices: Integers
    """The row of the table for each row of `columns`. The other rows have no prediction."""
    out_of_range: tuple[Booleans, Booleans]
    """For each row of the table, the flag and whether it is missing."""
    notes: list[str]
    """What is empty, and why."""
    warnings: list[str]
    """Which predictions depend on imputed or out-of-range inputs."""


@dataclass(frozen=True)
class Pipeline(Record, stored_name="gaexp.Pipeline"):
    """A trained model with its preprocessing, prediction intervals and derived outputs."""

    input_schema: InputSchema = field(metadata={"stored_name": "intake"})
    preprocessor: Preprocessor = field(metadata={"stored_name": "preparation"})
    model: Model
    targets: tuple[Feature, ...]
    classes: tuple[str, ...]
    derived_outputs: tuple[DerivedOutput, ...] = field(metadata={"stored_name": "questions"})
    residuals: Residuals | None
    """None for classification, and if too few rows were held out."""
    about: tuple[str, ...] = ()
    """The provenance, in sentences: how the model was selected, and its test score."""

    def predict(
        self, frame: DataFrame, interval: float = DEFAULT_INTERVAL_LEVEL, ignore_where: bool = False
    ) -> DataFrame:
        """Return the columns that `gaexp predict` adds, with the index of `frame`.

        `frame` needs only the input columns. ``attrs["notes"]`` of the result says which rows are
        empty and why. Imputed and out-of-range inputs also emit a warning.
        """
        with translate_model_errors():
            table = table_from_frame(frame, "the data", like=self.input_schema.table_format)
        result = self.predict_table(table, interval, ignore_where)
        for message in result.warnings:
            warnings.warn(message, stacklevel=2)
        dtypes = {name: "Int64" for name, v in result.columns.items() if v.dtype.kind in "iu"}
        predictions = pd.DataFrame(result.columns, result.row_indices, copy=False)
        predictions = predictions.astype(dtypes) if dtypes else predictions
        predictions = predictions.reindex(range(len(table))).set_axis(frame.index)
        predictions[OUT_OF_RANGE] = pd.arrays.BooleanArray(*result.out_of_range)
        predictions.attrs["notes"] = result.notes + result.warnings
        return predictions

    @translate_model_errors()
    def predict_table(
        self, table: Table, interval: float = DEFAULT_INTERVAL_LEVEL, ignore_where: bool = False
    ) -> TablePrediction:
        valid = self.input_schema.select_valid_rows(table, ignore_where)
        columns = self.build_output_columns(self.predict_features(valid.inputs), interval)
        notes = list(valid.notes)
        if self.targets and not self.classes and self.residuals is None:
            notes.append("no intervals or outcomes: too few rows were held out to estimate errors")
        messages = list(self._iter_warnings(valid, table))
        flags = self._flag_out_of_range(valid, len(table))
        return TablePrediction(columns, valid.row_indices, flags, notes, messages)

    def predict_features(self, inputs: list[FeatureColumn]) -> Prediction:
        """Predict for every row of `inputs`, in chunks of `PREDICTION_CHUNK_SIZE`."""
        row_count, chunks = len(inputs[0].values), []
        for start in range(0, max(row_count, 1), PREDICTION_CHUNK_SIZE):
            indices = slice(start, start + PREDICTION_CHUNK_SIZE)
            raw = self.preprocessor.encode_inputs(inputs, indices)
            if not row_count:  # a model need not accept 0 rows, so a dummy row gives its columns
                raw = self.preprocessor.imputed_row[None]
            with np.errstate(all="ignore"):
                chunks.append(self.model.predict(self.preprocessor.scale_inputs(raw), raw))
        names = [name for name in chunks[0].extras if not name.startswith("_")]
        return Prediction(
            np.concatenate([chunk.values for chunk in chunks])[:row_count],
            {name: np.concatenate([c.extras[name] for c in chunks])[:row_count] for name in names},
        )

    def build_output_columns(self, prediction: Prediction, interval: float) -> dict[str, Array]:
        predicted, columns = prediction.values, {}
        if self.classes:
            columns["predicted"] = np.array([*self.classes, "rejected"], object)[prediction.labels]
            columns |= _label_columns("score", self.classes, predicted)
        elif self.targets:
            if self.residuals:
                low, high = self.residuals.compute_interval(predicted, interval)
            else:
                low = high = np.full(predicted.shape, np.nan)
            for name, values in {"predicted": predicted, "low": low, "high": high}.items():
                columns |= _label_columns(name, [target.name for target in self.targets], values)
        columns |= self._build_derived_columns(predicted)
        for name, values in prediction.extras.items():
            values = values[:, None] if values.ndim == 1 else values
            columns |= _label_columns(name, [str(n + 1) for n in range(values.shape[1])], values)
        return columns

    def _build_derived_columns(self, predicted: Floats) -> dict[str, Array]:
        evaluator = DerivedOutputs(self.targets, self.classes, self.derived_outputs)
        expected = evaluator.compute_expected(predicted, self.residuals)
        columns: dict[str, Array] = {}
        for output in self.derived_outputs:
            missing = np.full(len(predicted), np.nan)
            values = {name: expected.get(name, missing) for name in output.column_names}
            if output.options:
                most_probable = Prediction(np.column_stack(list(values.values()))).labels
                columns[output.name] = np.array([*output.options, None], object)[most_probable]
            columns |= values
        return columns

    def _flag_out_of_range(self, valid: ValidRows, row_count: int) -> tuple[Booleans, Booleans]:
        """Flag the rows with an input outside the training data, or with a missing-value code.

        The second array masks the other rows without a prediction, whose flag is missing.
        """
        is_flagged = np.zeros(row_count, bool)
        for encoder, column in zip(self.preprocessor.encoders, valid.inputs, strict=True):
            is_flagged[valid.row_indices[encoder.is_out_of_range(column)]] = True
        for indices in valid.sentinel_rows.values():
            is_flagged[indices] = True
        is_missing = ~is_flagged
        is_missing[valid.row_indices] = False
        return is_flagged, is_missing

    def _iter_warnings(self, valid: ValidRows, table: Table) -> Iterator[str]:
        for description, indices in valid.sentinel_rows.items():
            if len(lines := table.line_numbers[indices]):
                yield (
                    f"no prediction for {format_count(len(lines), 'row')} with {description}, "
                    f"which looks like a missing-value code ({_format_lines(lines)}): "
                    "empty those cells, or train with missing or real in file(...)"
                )
        line_numbers = table.line_numbers[valid.row_indices]
        for encoder, column in zip(self.preprocessor.encoders, valid.inputs, strict=True):
            name, value = encoder.feature.name, encoder.fill_value
            if value is not None and len(lines := line_numbers[column.is_missing]):
                text = f'"{value}"' if isinstance(value, str) else f"{value:g}"
                count = format_count(len(lines), "missing value")
                yield f"imputed {count} of {name} with {text} ({_format_lines(lines)})"
            if len(lines := line_numbers[encoder.is_out_of_range(column)]):
                statement = f"{name} is {encoder.out_of_range_description}"
                yield f"in {format_count(len(lines), 'row')}, {statement} ({_format_lines(lines)})"


def _label_columns(prefix: str, suffixes: Sequence[str], values: Array) -> dict[str, Array]:
    """Name the columns of `values` "prefix.suffix", or "prefix" if there is only one."""
    names = [f"{prefix}.{suffix}" for suffix in suffixes] if len(suffixes) > 1 else [prefix]
    return dict(zip(names, values.T, strict=True))

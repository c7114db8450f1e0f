"""A dataset as a task: its repeats and folds, the scoring of models, and its description."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from gaexp.components.registry import Registry
from gaexp.exceptions import DiagnosticCollector, DivergenceError, Refusal
from gaexp.inference.derived_outputs import build_derived_outputs, score_derived_outputs
from gaexp.inference.intervals import (
    MIN_RESIDUAL_GROUPS,
    MIN_RESIDUAL_ROWS,
    Residuals,
    fit_residuals,
)
from gaexp.inference.pipeline import (
    PREDICTION_CHUNK_SIZE,
    Pipeline,
    build_input_schema,
    remove_paths,
)
from gaexp.io.dates import format_time
from gaexp.preprocessing.dependence import check_dependence
from gaexp.preprocessing.feature_spec import FeatureSpec, build_feature_spec, check_formulas
from gaexp.preprocessing.feature_table import FeatureTable, build_feature_table
from gaexp.preprocessing.preprocessor import FoldData, fit_encoder
from gaexp.protocols.data import (
    DataSplit,
    Metric,
    Model,
    Prediction,
    TaskMetadata,
    format_independence,
    infer_task_type,
)
from gaexp.protocols.execution import SERIAL_EXECUTOR, Executor
from gaexp.protocols.sources import DatasetSpec, Fold, SplitDesign, Table
from gaexp.protocols.training import Budget, RandomStreams, Result
from gaexp.tasks.base import FoldResult, TestPredictions
from gaexp.tasks.row_counts import count_rows
from gaexp.tasks.scoring import compute_metrics, score_rows, select_metrics
from gaexp.tasks.splitting import check_whole_groups, count_training_rows, create_folds, purge_fold
from gaexp.typing import Array, Floats, Integers
from gaexp.utils.formatting import format_count

MAX_AVERAGED_FOLDS = 10  # leave_one_out may have thousands, all of the same size
MAX_LISTED_NAMES = 40


class DatasetTask:
    """The constructor raises `SpecError` with the errors in `spec` and its table."""

    def __init__(self, spec: DatasetSpec, registry: Registry) -> None:
        if not len(spec.table):
            hint = "It contains only a header."
            raise Refusal(f"{spec.table.name} has no rows", hint, code="insufficient-data")
        diagnostics = DiagnosticCollector()
        check_formulas(spec, diagnostics)
        diagnostics.raise_errors()
        self.spec, self.notes = spec, list(spec.table.notes)
        feature_spec = build_feature_spec(spec, self.notes)
        self.feature_table = _build_features(spec, spec.table, feature_spec)
        check_dependence(spec, feature_spec, self.feature_table)
        targets, classes = self.feature_table.targets, self.feature_table.classes
        if timeline := self.feature_table.sorted_rows.timeline:
            feature_spec = replace(feature_spec, sampling_interval=timeline.sampling_interval)
        self.feature_spec = feature_spec
        self.input_schema = build_input_schema(spec, feature_spec)
        self.derived_outputs = build_derived_outputs(spec.derived_outputs, targets, classes)
        self.is_resampled = spec.table.sample_key is not None
        self.type = infer_task_type(targets, classes)
        self.design: SplitDesign = spec.split.tags["design"] if spec.split else "fixed"
        if self.is_resampled:
            self.design = "independent"
        self.metrics: Sequence[Metric] = select_metrics(registry, self.type, timeline is not None)
        self.identity: object = self._build_identity()

    def _build_identity(self) -> object:
        spec, table = self.spec, self.spec.table
        source, content = spec.source, None
        if not self.is_resampled:
            # The content replaces the path, which need not exist if the data came from Python.
            fold = table.fold and (table.fold.train, table.fold.validation, table.fold.test)
            source, content = remove_paths(source), (dict(table.columns), table.line_numbers, fold)
        settings = spec.split, list(spec.scaling), spec.imputes_missing, dict(spec.derived_outputs)
        return content, source, self.feature_spec, settings, self.metrics

    @property
    def has_leakage(self) -> bool:
        """Whether models are trained on rows that are later than their test rows."""
        return bool(self.spec.time and self.spec.split and self.spec.split.allows_leakage)

    def create_repeat(self, seed: int, index: int) -> DatasetRepeat:
        return _create_cached_repeat(self, seed, index)

    def describe(self, seed: int) -> list[str]:
        repeat = self.create_repeat(seed, 0)
        fold = repeat.get_fold(0)
        return [
            *_describe_rows(repeat),
            *_describe_features(repeat, fold),
            *_describe_split(repeat, fold),
        ]

    def get_metadata(self, seed: int) -> TaskMetadata:
        repeat, features = self.create_repeat(seed, 0), self.feature_table
        metadata: TaskMetadata = {
            "is_timed": self.spec.time is not None,
            "leaks": self.has_leakage,
            "targets": [target.name for target in features.targets],
            "classes": list(features.classes),
            "chance": float(features.y.mean(axis=0).max()) if features.classes else None,
            "outcomes": [
                {
                    "name": name,
                    "formula": str(output.formula),
                    "kind": "number" if output.is_numeric else "event",
                }
                for output in self.derived_outputs.outputs
                for name in output.column_names
            ],
            "row_counts": count_rows(repeat.feature_table, repeat.get_fold(0), repeat.all_folds),
            "folds": repeat.fold_count,
            "rows": repeat.compute_mean_row_counts(),
        }
        if self.spec.group:
            metadata["group"] = str(self.spec.group)
        if features.holds_out_groups:
            metadata["holds_out_groups"] = True
        if self.spec.declared_none:
            metadata["independent"] = list(self.spec.declared_none)
        return metadata


def _build_features(spec: DatasetSpec, table: Table, feature_spec: FeatureSpec) -> FeatureTable:
    splits_by_group = False
    if spec.split and (splits_by_group := spec.split.tags["by_group"]) and not spec.group:
        message, hint = f"{spec.split.name} requires a group", "Add group = COLUMN to the dataset."
        raise Refusal(message, hint, at=spec.split.get_span(), code="missing-setting")
    return build_feature_table(table, feature_spec, spec.imputes_missing, splits_by_group)


# Trials run in the order of their repeats, so only the latest one is requested again.
@lru_cache(maxsize=1)
def _create_cached_repeat(dataset: DatasetTask, seed: int, index: int) -> DatasetRepeat:
    _create_cached_repeat.cache_clear()  # so that two repeats are never in memory together
    spec, features = dataset.spec, dataset.feature_table
    if dataset.is_resampled and spec.table.sample_key != (seed, index):
        table = spec.source.load_table(seed, index)
        features = _build_features(spec, table, dataset.feature_spec)
    folds = create_folds(features, spec.split, RandomStreams((seed, index))["split"])
    return DatasetRepeat(dataset, features, folds)


@dataclass(frozen=True, eq=False)
class DatasetRepeat:
    """The rows and folds of one repeat, and the scoring of a model on them."""

    dataset: DatasetTask
    feature_table: FeatureTable
    all_folds: Sequence[Fold]
    """Before purging."""
    _cache: dict[int, FoldData] = field(default_factory=dict, init=False)

    @property
    def fold_count(self) -> int:
        return len(self.all_folds)

    def get_fold(self, index: int) -> Fold:
        features, fold, spec = self.feature_table, self.all_folds[index], self.dataset.spec
        check_whole_groups(features, fold, spec)
        return purge_fold(features, fold, spec.split)

    def compute_mean_row_counts(self) -> dict[str, int]:
        """Return the size of each partition, averaged over the folds."""
        indices = np.linspace(0, self.fold_count - 1, min(self.fold_count, MAX_AVERAGED_FOLDS))
        folds = (self.get_fold(round(index)) for index in indices)
        means = np.mean([(len(f.train), len(f.validation), len(f.test)) for f in folds], axis=0)
        return dict(zip(("train", "validation", "test"), map(round, means), strict=True))

    def check_metric(self, metric: Metric) -> None:
        """Raise if `metric` is undefined for any model, because a target does not vary."""
        features, test = self.feature_table, self.all_folds[0].test
        if self.dataset.type != "regression":
            return
        # Other repeats may draw other test rows, but never more of them.
        is_test_fixed = self.fold_count == 1 and (self.dataset.design == "fixed" or len(test) == 1)
        subsets = {"row": features.y, "test row": features.y[test if is_test_fixed else test[:0]]}
        for noun, y in subsets.items():
            for target, values in zip(features.targets, y.T, strict=True):
                if not len(values) or np.ptp(values):
                    continue
                arguments = {"observed": values, "predicted": values + np.arange(len(values))}
                if np.isnan(compute_metrics([metric], arguments).get(metric.name, 0)):
                    raise Refusal(
                        f"{format_count(len(values), noun)} with a constant target cannot be "
                        f"compared on {metric.name}: {target.name} is always {values[0]:g}",
                        "Use rows in which the target varies, or another metric, such as rmse.",
                        code="insufficient-data",
                    )

    def get_fold_data(self, fold: int) -> FoldData:
        """The latest result is cached, because all arms of a repeat request it in turn."""
        if (fold_data := self._cache.get(fold)) is None:
            self._cache.clear()
            fold_data = FoldData(self.feature_table, self.get_fold(fold), self.dataset.spec.scaling)
            self._cache[fold] = fold_data
        return fold_data

    def get_injected_arguments(
        self,
        fold: int,
        streams: RandomStreams,
        budget: Budget,
        facts: dict[str, Any],
        executor: Executor = SERIAL_EXECUTOR,
    ) -> dict[str, Any]:
        return {"data": self.get_fold_data(fold).data, "objective": None}

    def score_result(self, fold: int, result: Result, facts: dict[str, Any]) -> FoldResult:
        """Score the training and validation rows. `aggregate_folds` scores the test rows."""
        if (model := result.model) is None:
            raise TypeError("the trainer returned no model, which a dataset requires")
        dataset, fold_data = self.dataset, self.get_fold_data(fold)
        splits = {"train": fold_data.data.train, "validation": fold_data.data.validation}
        predictions = {name: self._predict(model, rows) for name, rows in splits.items() if rows}
        residuals = None
        if dataset.type == "regression" and "validation" in predictions:
            rows = splits["validation"]
            groups = rows.groups if self.feature_table.holds_out_groups else None
            residuals = fit_residuals(rows.y, predictions["validation"].values, groups)
        metrics: dict[str, float] = {}
        for name, prediction in predictions.items():
            extras = {**prediction.extras, **_compute_bounds(prediction.values, residuals)}
            metrics |= self._score_split(name, splits[name].y, replace(prediction, extras=extras))
        test_rows = None
        if len(indices := fold_data.fold.test):
            chunks = np.array_split(indices, 1 + len(indices) // PREDICTION_CHUNK_SIZE)
            test_rows = _concatenate([self._predict_test_rows(fold, model, c) for c in chunks])
            test_rows = self._add_intervals(test_rows, residuals)
        features, seen_rows = self.feature_table, [fold_data.fold.train, fold_data.fold.validation]
        table_indices = features.table_indices[np.concatenate(seen_rows)]
        pipeline = Pipeline(
            dataset.input_schema.fit_ranges(features.table, table_indices),
            fold_data.preprocessor,
            model,
            features.targets,
            features.classes,
            dataset.derived_outputs.outputs,
            residuals,
        )
        return FoldResult(metrics, None, result.facts, test_rows, pipeline)

    def aggregate_folds(self, fold_results: Sequence[FoldResult]) -> FoldResult:
        """Average training and validation scores, pool test rows, and keep the last model."""
        result = fold_results[-1]
        if len(fold_results) > 1:
            folds = self._add_missing_intervals([r.test_rows for r in fold_results if r.test_rows])
            means = _average_metrics([r.metrics for r in fold_results])
            result = replace(
                result, metrics=means, test_rows=_concatenate(folds) if folds else None
            )
        if rows := result.test_rows:
            scores = self._score_split(
                "test", rows.observed, Prediction(rows.predicted, rows.extras)
            )
            derived = score_derived_outputs(self.dataset.derived_outputs.outputs, rows.extras)
            scores |= {f"test.{name}": value for name, value in derived.items()}
            result = replace(result, metrics=result.metrics | scores)
        return result

    def _predict_test_rows(self, fold: int, model: Model, indices: Integers) -> TestPredictions:
        features, rows = self.feature_table, self.get_fold_data(fold).transform_rows(indices)
        prediction = self._predict(model, rows)
        extras = dict(prediction.extras)
        if features.times is not None:
            extras["time"] = features.times[indices]
        if features.groups is not None:
            extras["group"] = features.groups[indices]
        line_numbers = features.table.line_numbers[features.table_indices[indices]]
        fold_indices = np.full(len(indices), fold)
        return TestPredictions(line_numbers, fold_indices, rows.y, prediction.values, extras)

    def _add_intervals(self, rows: TestPredictions, residuals: Residuals | None) -> TestPredictions:
        """Add prediction intervals and derived outputs to `rows`, where they are defined."""
        outputs, extras = self.dataset.derived_outputs, _compute_bounds(rows.predicted, residuals)
        if expected := outputs.compute_expected(rows.predicted, residuals):
            observed = outputs.compute_observed(rows.observed)
            extras |= {f"outcome.{name}": values for name, values in expected.items()}
            extras |= {f"real.{name}": values for name, values in observed.items()}
        return replace(rows, extras=rows.extras | extras)

    def _add_missing_intervals(self, folds: list[TestPredictions]) -> list[TestPredictions]:
        """For a fold with too few validation rows, use the test residuals of the other folds.

        Training residuals are no substitute: those of an interpolating model are zero.
        """
        if self.dataset.type != "regression" or all("low" in rows.extras for rows in folds):
            return folds
        pooled, completed = _concatenate(folds), []
        for rows in folds:
            if "low" not in rows.extras:
                mask = pooled.fold_indices != rows.fold_indices[0]
                groups = None
                if self.feature_table.holds_out_groups:
                    groups = pooled.extras["group"][mask]
                elif "time" in rows.extras and not self.dataset.has_leakage:
                    mask &= pooled.extras["time"] < rows.extras["time"].min()
                residuals = fit_residuals(pooled.observed[mask], pooled.predicted[mask], groups)
                rows = self._add_intervals(rows, residuals)
            completed.append(rows)
        return completed

    def _score_split(self, name: str, observed: Floats, prediction: Prediction) -> dict[str, float]:
        dataset, targets = self.dataset, self.feature_table.targets
        scores = score_rows(dataset.metrics, observed, prediction, targets, dataset.type)
        return {f"{name}.{metric}": value for metric, value in scores.items()}

    def _predict(self, model: Model, rows: DataSplit) -> Prediction:
        prediction = model.predict(rows.x, rows.raw)
        if self.feature_table.targets and prediction.values.shape != rows.y.shape:
            raise ValueError(
                f'the model "{model.name}" returned the shape {prediction.values.shape}, '
                f"where (rows, outputs) is {rows.y.shape}"
            )
        if self.dataset.type == "regression" and not np.isfinite(prediction.values).all():
            raise DivergenceError("the trained model predicts values that are not finite numbers")
        return prediction


def _compute_bounds(predicted: Floats, residuals: Residuals | None) -> dict[str, Array]:
    if residuals is None:
        return {}
    low, high = residuals.compute_interval(predicted)
    return {"low": low, "high": high}


def _average_metrics(folds: list[dict[str, float]]) -> dict[str, float]:
    """Average each metric over the `folds` in which it is defined."""
    means = {}
    for name in dict.fromkeys(*metrics for metrics in folds):
        values = [metrics[name] for metrics in folds if not np.isnan(metrics.get(name, np.nan))]
        means[name] = sum(values) / len(values) if values else np.nan
    return means


def _concatenate(chunks: list[TestPredictions]) -> TestPredictions:
    """An extra that some `chunks` lack is NaN in their rows."""
    arrays = [(c.line_numbers, c.fold_indices, c.observed, c.predicted) for c in chunks]
    line_numbers, fold_indices, observed, predicted = map(np.concatenate, zip(*arrays, strict=True))
    shapes = {name: values.shape[1:] for chunk in chunks for name, values in chunk.extras.items()}
    extras = {
        name: np.concatenate(
            [c.extras.get(name, np.full((len(c.line_numbers), *shape), np.nan)) for c in chunks]
        )
        for name, shape in shapes.items()
    }
    return TestPredictions(line_numbers, fold_indices, observed, predicted, extras)


def _describe_rows(repeat: DatasetRepeat) -> Iterator[str]:
    features = repeat.feature_table
    yield f"{features.table.name}: {format_count(len(features.table), 'row')}"
    yield from repeat.dataset.notes
    if timeline := features.sorted_rows.timeline:
        first, last = map(format_time, (timeline.times.min(), timeline.times.max()))
        yield f"time: {first} to {last} in steps of {timeline.sampling_interval}"
    yield from _describe_groups(features, repeat.dataset.spec)
    for reason, count in features.dropped_counts.items():
        yield f"dropped {format_count(count, 'row')} {reason}"


def _describe_groups(features: FeatureTable, spec: DatasetSpec) -> Iterator[str]:
    if spec.declared_none:
        yield format_independence(spec.declared_none)
    if features.groups is None:
        return
    count = int(features.groups.max()) + 1
    if spec.group and features.holds_out_groups:
        yield f"group: {format_count(count, 'group')} by {spec.group}, each in one partition"
    elif spec.group:
        yield f"group: {count:,} series by {spec.group}, all split at the same times"
    else:
        action = "copies stay in one partition" if spec.split else "the source's split is kept"
        copies = format_count(len(features) - count, "exact copy", "exact copies")
        yield f"{copies} of other rows: {action}"


def _describe_features(repeat: DatasetRepeat, fold: Fold) -> Iterator[str]:
    features = repeat.feature_table
    inputs = [
        *(fit_encoder(column, fold.train).output_features if column.strings else [column.feature])
        for column in features.inputs
    ]
    yield f"inputs: {_format_list([feature.name for feature in inputs])}"
    imputed = []
    for column in features.inputs:
        name, count = column.feature.name, int(np.count_nonzero(column.is_missing))
        if count and fit_encoder(column, fold.train).fill_value is None:
            yield f"{name} is a flag, whose {format_count(count, 'blank means', 'blanks mean')} no"
        elif count:
            imputed.append(f"{count:,} of {name}")
    if imputed:
        yield f"missing values, imputed from the training rows: {_format_list(imputed)}"
    if features.targets:
        classes = f" (classes: {_format_list(features.classes)})" if features.classes else ""
        yield f"target: {_format_list([target.name for target in features.targets])}{classes}"
    for output in repeat.dataset.derived_outputs.outputs:
        yield f"outcome: {output.name} = {output.formula}"


def _describe_split(repeat: DatasetRepeat, fold: Fold) -> Iterator[str]:
    dataset, unpurged, fold_count = repeat.dataset, repeat.all_folds[0], repeat.fold_count
    train_count, validation_count = len(fold.train), len(fold.validation)
    suffix = f", first of {fold_count:,} folds" if fold_count > 1 else ""
    yield (
        f"split {dataset.spec.split or 'by the source'}{suffix}: {train_count:,} training, "
        f"{validation_count:,} validation and {format_count(len(fold.test), 'test row')}"
    )
    if count := count_training_rows(unpurged) - count_training_rows(fold):
        subject = "copy" if repeat.feature_table.holds_out_groups else "target"
        yield f"dropped {format_count(count, 'row')} whose {subject} lies in a later partition"
    if dataset.type == "regression" and fold_count == 1:
        unscored = "intervals and outcomes" if dataset.derived_outputs.outputs else "intervals"
        prefix, features = f"{unscored} are not scored: they need", repeat.feature_table
        groups = features.groups if features.holds_out_groups else None
        if validation_count < MIN_RESIDUAL_ROWS:
            yield f"{prefix} {MIN_RESIDUAL_ROWS} validation rows or more"
        elif groups is not None and len(np.unique(groups[fold.validation])) < MIN_RESIDUAL_GROUPS:
            yield f"{prefix} {MIN_RESIDUAL_GROUPS} validation groups or more, or cross-validation"
    if dataset.has_leakage:
        yield "models are trained on future rows, so their test scores are optimistic (leak = true)"


def _format_list(names: Sequence[str]) -> str:
    omitted = len(names) - MAX_LISTED_NAMES
    return ", ".join(names[:MAX_LISTED_NAMES]) + (f" and {omitted:,} more" if omitted > 0 else "")

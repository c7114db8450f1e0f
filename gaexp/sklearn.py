"""A scikit-learn regressor and classifier that wrap any trainer, given as .gax source text."""

# ruff: noqa: N803  (scikit-learn names the input matrix `X`)

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from gaexp.api import check
from gaexp.components.loader import Plugin
from gaexp.exceptions import SpecError
from gaexp.execution.refit import fit_arm
from gaexp.inference.derived_outputs import normalize_class_scores
from gaexp.inference.intervals import DEFAULT_INTERVAL_LEVEL, MIN_RESIDUAL_GROUPS, MIN_RESIDUAL_ROWS
from gaexp.preprocessing.columns import FeatureColumn
from gaexp.protocols.sources import Table
from gaexp.tasks.dataset import DatasetTask
from gaexp.typing import Array, Floats

__all__ = ["GaxClassifier", "GaxRegressor"]

SPEC_TEMPLATE = """dataset rows {{
  source = file("X"), split = random(validation = {validation}, test = 0), scale = {scale}
  {group}
}}
network {network}
trainer estimator = {trainer}
"""
VALIDATION_OPTIONS: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        trainer: str = "backprop",
        *,
        network: str = "{}",
        scale: str = "standardize",
        validation: float = 0.15,
        plugins: Sequence[Plugin] = (),
        random_state: Any = 0,
    ) -> None:
        self.trainer = trainer
        self.network = network
        self.scale = scale
        self.validation = validation
        self.plugins = plugins
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit_pipeline(self, x: Floats, targets: Array, groups: Any) -> Self:
        if not 0 <= self.validation < 1:
            raise ValueError(f"`validation` must be a fraction in [0, 1), got {self.validation}")
        inputs = {f"x{n}": column for n, column in enumerate(x.T)}
        outputs = {f"y{n}": column for n, column in enumerate(targets.T)}
        line_numbers = np.arange(1, len(x) + 1)
        columns = inputs | outputs
        if groups is not None:
            check_consistent_length(x, groups := column_or_1d(groups))
            columns["groups"] = np.unique(groups, return_inverse=True)[1].astype(float)
        table = Table("X", columns, line_numbers, inputs=[*inputs], targets=[*outputs])
        validation_count = int(self.validation * len(x))
        validation_count = validation_count if validation_count >= MIN_RESIDUAL_ROWS else 0
        setting = "" if groups is None else "group = groups"
        spec = SPEC_TEMPLATE.format_map(
            vars(self) | {"validation": validation_count, "group": setting}
        )
        seed = int(check_random_state(self.random_state).randint(2**31))
        try:
            experiment = check(spec, data={"rows": table}, plugins=self.plugins)
            group, *other_groups = experiment.task_groups
            arm, *other_arms = [arm for arm in group.arms if arm.trainer == "estimator"]
            if other_groups or other_arms:
                raise ValueError("an estimator cannot contain a sweep: use GridSearchCV")
            assert isinstance(group.task, DatasetTask)
            self.pipeline_ = fit_arm(arm, group.task.create_repeat(seed, 0), (seed, 0, 0))
        except SpecError as error:
            raise ValueError(str(error)) from None
        return self

    def _predict_outputs(self, x: Any) -> Floats:
        check_is_fitted(self)
        x, pipeline = validate_data(self, x, reset=False, **VALIDATION_OPTIONS), self.pipeline_
        formulas = pipeline.input_schema.feature_spec.inputs
        columns = zip(pipeline.preprocessor.inputs, x.T, formulas, strict=True)
        return pipeline.predict_features([FeatureColumn(*column) for column in columns]).values


class GaxRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A single- or multi-output regressor. Missing inputs are imputed with the training median.

    Parameters
    ----------
    trainer, network, scale
        Source text, such as ``"ga then backprop"``, ``"{ hidden = [8] }"`` and ``"minmax"``.
    validation
        The fraction of rows held out for early stopping and for calibrating prediction intervals.
        None are held out if it amounts to fewer than 5 rows.
    plugins
        Files, modules or declared functions that the source text uses.
    random_state
        Seeds the validation split and training.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Rows with one label in `groups` stay on one side of every internal split."""
        x, y = validate_data(self, X, y, multi_output=True, y_numeric=True, **VALIDATION_OPTIONS)
        self._target_shape = y.shape[1:]
        return self._fit_pipeline(x, y.reshape(len(y), -1).astype(float), groups)

    def predict(self, X: Any) -> Floats:
        return self._restore_target_shape(self._predict_outputs(X))

    def predict_interval(
        self, X: Any, level: float = DEFAULT_INTERVAL_LEVEL
    ) -> tuple[Floats, Floats]:
        """Return the lower and upper bounds of the prediction interval with coverage `level`."""
        predicted = self._predict_outputs(X)
        if self.pipeline_.residuals is None:
            raise ValueError(
                f"intervals require at least {MIN_RESIDUAL_ROWS} validation rows, from at least "
                f"{MIN_RESIDUAL_GROUPS} groups if rows are grouped"
            )
        low, high = self.pipeline_.residuals.compute_interval(predicted, level)
        return self._restore_target_shape(low), self._restore_target_shape(high)

    def _restore_target_shape(self, outputs: Floats) -> Floats:
        return outputs.reshape(-1, *self._target_shape)


class GaxClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A classifier with the parameters of `GaxRegressor`.

    scikit-learn has no reject option, so a rejected row gets the class priors.
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Rows with one label in `groups` stay on one side of every internal split."""
        x, y = validate_data(self, X, y, **VALIDATION_OPTIONS)
        check_classification_targets(y)
        self.classes_, labels, counts = np.unique(y, return_inverse=True, return_counts=True)
        if len(counts) < 2:
            raise ValueError("classification requires at least 2 classes, but `y` has 1 class")
        self.class_prior_ = counts / len(y)
        return self._fit_pipeline(x, labels.astype(str).astype(object)[:, None], groups)

    def predict_proba(self, X: Any) -> Floats:
        scores = self._predict_outputs(X)
        return np.where(np.isnan(scores), self.class_prior_, normalize_class_scores(scores))

    def predict(self, X: Any) -> Array:
        labels = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[labels])

"""A dataset's `outcomes`: formulas over the targets, predicted as probabilities or means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gaexp.exceptions import DiagnosticCollector, Refusal
from gaexp.expressions.nodes import Call, Column, Constant, Formula, Vector
from gaexp.expressions.scope import CONSTANTS, Scope, match_name
from gaexp.inference.intervals import Residuals
from gaexp.preprocessing.columns import CONDITION_CLASSES
from gaexp.preprocessing.feature_spec import check_string_comparisons
from gaexp.protocols.data import Feature
from gaexp.serialization.records import Record
from gaexp.typing import Array, Floats
from gaexp.utils.formatting import format_suggestion

RESERVED_NAMES = ("predicted", "low", "high")
SCENARIO_CHUNK_SIZE = 128  # this many rows, with all their scenarios, fit in the CPU cache


@dataclass(frozen=True)
class DerivedOutput(Record, stored_name="gaexp.Question"):
    """A formula over the targets: a condition, a choice among `options`, or a number."""

    name: str
    formula: Formula
    options: tuple[str, ...] = ()

    @property
    def column_names(self) -> list[str]:
        """A choice has one event column for each option."""
        return [f"{self.name}={option}" for option in self.options] or [self.name]

    @property
    def is_numeric(self) -> bool:
        return not (self.options or self.formula.is_condition)

    def evaluate(self, scope: Scope) -> list[Floats]:
        """Return the values of each of `column_names`. Those of an event are 1 or 0."""
        values = self.formula(scope)
        if not self.options:
            return [values]
        options = self.options if values.dtype == object else range(len(self.options))
        return [(values == option).astype(float) for option in options]


@dataclass(frozen=True)
class DerivedOutputs:
    """Evaluates `outputs` on observed or predicted values of `targets`."""

    targets: tuple[Feature, ...]
    classes: tuple[str, ...] = ()
    outputs: tuple[DerivedOutput, ...] = ()

    def compute_observed(self, observed: Floats) -> dict[str, Floats]:
        if self.classes:
            return self._evaluate_outputs([self.get_class_values()[observed.argmax(axis=1)]])
        return self._evaluate_outputs(list(observed.T))

    def compute_expected(self, predicted: Floats, residuals: Residuals | None) -> dict[str, Floats]:
        """Return each event's probability and each number's mean. Regression needs `residuals`."""
        if self.outputs and self.classes:
            probabilities = normalize_class_scores(predicted)
            values_by_class = self._evaluate_outputs([self.get_class_values()])
            return {name: probabilities @ values for name, values in values_by_class.items()}
        if not self.outputs or residuals is None:
            return {}
        names = [*output.column_names for output in self.outputs]
        means: dict[str, Floats] = {name: np.empty(len(predicted)) for name in names}
        for start in range(0, len(predicted), SCENARIO_CHUNK_SIZE):
            chunk = slice(start, start + SCENARIO_CHUNK_SIZE)
            scenarios = residuals.generate_scenarios(predicted[chunk])
            for name, values in self._evaluate_outputs([s.ravel() for s in scenarios]).items():
                means[name][chunk] = _compute_finite_means(values.reshape(scenarios[0].shape))
        return means

    def create_scope(self, target_values: Sequence[Array]) -> Scope:
        names = [feature.name for feature in self.targets]
        return Scope(dict(zip(names, target_values, strict=True)), len(target_values[0]))

    def get_class_values(self) -> Array:
        """Return the value of the target's formula for each class."""
        if self.classes == CONDITION_CLASSES:
            return np.array([0.0, 1.0])
        return np.array(self.classes, object)

    def _evaluate_outputs(self, target_values: Sequence[Array]) -> dict[str, Floats]:
        scope = self.create_scope(target_values)
        return dict(*zip(o.column_names, o.evaluate(scope), strict=True) for o in self.outputs)


def normalize_class_scores(scores: Floats) -> Floats:
    """Convert class scores to probabilities that sum to 1. A rejected row stays NaN."""
    probabilities: Floats = np.maximum(scores, 0)
    probabilities[probabilities.sum(axis=1) == 0] = 1
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities


def _compute_finite_means(values: Floats) -> Floats:
    """Average each row over its finite scenarios: a square root is NaN in negative ones."""
    means: Floats = values.mean(axis=1)
    if not np.isfinite(means).all():
        is_finite = np.isfinite(values)
        with np.errstate(invalid="ignore"):
            means = values.sum(axis=1, where=is_finite) / is_finite.sum(axis=1)
    return means


def build_derived_outputs(
    formulas: Mapping[str, Formula], targets: tuple[Feature, ...], classes: tuple[str, ...]
) -> DerivedOutputs:
    """Raise `SpecError` with all errors in `formulas`."""
    diagnostics, outputs, context = DiagnosticCollector(), [], DerivedOutputs(targets, classes)
    for name, formula in formulas.items():
        with diagnostics.collect_errors(formula.span):
            _validate_names(name, formula, [target.name for target in targets])
            examples = [context.get_class_values()] if classes else [np.ones(1)] * len(targets)
            scope = context.create_scope(examples)
            if classes:
                check_string_comparisons(formula, scope, diagnostics)
            outputs.append(DerivedOutput(name, formula, _find_options(formula, scope, classes)))
    diagnostics.raise_errors()
    return DerivedOutputs(targets, classes, tuple(outputs))


def _validate_names(name: str, formula: Formula, targets: list[str]) -> None:
    if name in RESERVED_NAMES:
        message = f'"{name}" is already a column of the predictions'
        raise Refusal(message, "Choose another name.", code="name-conflict")
    if not targets:
        message = "outcomes are formulas over the targets"
        raise Refusal(message, "Give the dataset a target.", code="missing-setting")
    for column in (node for node in formula.iter_nodes() if isinstance(node, Column)):
        if match_name(column.name, targets) is None and column.name not in CONSTANTS:
            message = f'an outcome is a formula over the targets, and "{column.name}" is not one'
            names = [str(Column(target)) for target in targets]
            hint = format_suggestion(column.name, names, "The targets are")
            hint += " To name a target, write: target { NAME = ... }"
            raise Refusal(message, hint, at=column.span, code="unknown-name")


def _find_options(formula: Formula, scope: Scope, classes: tuple[str, ...]) -> tuple[str, ...]:
    """Return the options of a choice, or () for a condition or a number."""
    values = formula(scope)
    if values.ndim != 1:
        hint = "Define a separate outcome for each value."
        raise Refusal("an outcome must have one value in each row", hint, code="invalid-formula")
    if values.dtype == object and classes:
        return tuple(dict.fromkeys(values))
    if values.dtype == object:
        constants = (node.value for node in formula.iter_nodes() if isinstance(node, Constant))
        return tuple(dict.fromkeys(value for value in constants if isinstance(value, str)))
    if isinstance(formula, Call) and formula.function.tags["gives_position"]:
        first = formula.arguments[0]
        items = first.items if isinstance(first, Vector) else formula.arguments
        return tuple(item.name if isinstance(item, Column) else str(item) for item in items)
    return ()


def score_derived_outputs(
    outputs: Sequence[DerivedOutput], extras: Mapping[str, Array]
) -> dict[str, float]:
    """Compare the expected and observed values in `extras`, over the rows that have both."""
    scores: dict[str, float] = {}
    for output in outputs:
        names = output.column_names
        if f"outcome.{names[0]}" not in extras:
            continue
        expected = np.array([extras[f"outcome.{name}"] for name in names])
        observed = np.array([extras[f"real.{name}"] for name in names])
        is_finite = np.isfinite(expected + observed).all(axis=0)
        if not is_finite.any():
            continue
        score = _score_numbers if output.is_numeric else _score_events
        for metric, values in score(expected[:, is_finite], observed[:, is_finite]).items():
            scores.update(zip([f"{metric}.{name}" for name in names], values.tolist(), strict=True))
    return scores


def _score_numbers(expected: Floats, observed: Floats) -> dict[str, Array]:
    return {"mean": expected.mean(axis=1), "real_mean": observed.mean(axis=1)}


def _score_events(expected: Floats, observed: Floats) -> dict[str, Array]:
    """An event is predicted at a probability of at least 0.5, or as the most probable option."""
    if len(expected) > 1:
        is_predicted = np.arange(len(expected))[:, None] == expected.argmax(axis=0)
    else:
        is_predicted = expected >= 0.5
    is_observed = observed > 0.5
    return {
        "rate": expected.mean(axis=1),
        "real_rate": is_observed.mean(axis=1),
        "brier": np.square(expected - is_observed).mean(axis=1),
        "hits": (is_predicted & is_observed).sum(axis=1),
        "misses": (~is_predicted & is_observed).sum(axis=1),
        "false_alarms": (is_predicted & ~is_observed).sum(axis=1),
    }

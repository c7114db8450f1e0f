"""Metrics for classification, regression and forecasting.

A rejected row counts as misclassified. Regression errors are in the units of the target.
"""

import math

import numpy as np

import gaexp
from gaexp import Floats, Integers

CLASSES = ("classes",)
BOUND_TOLERANCE = 1e-12  # relative; a value on a bound, as integers often are, is inside


def compute_zero_one_loss(labels: Integers, answers: Integers) -> Floats:
    return np.asarray(labels != answers, float)


@gaexp.component(
    "metric",
    tasks=CLASSES,
    higher_is_better=True,
    default_for=CLASSES,
    row_loss=compute_zero_one_loss,
)
def accuracy(labels: Integers, answers: Integers) -> float:
    """The fraction of rows that are classified correctly."""
    return float(np.mean(labels == answers))


@gaexp.component("metric", tasks=CLASSES, higher_is_better=True)
def balanced_accuracy(labels: Integers, answers: Integers) -> float:
    """The mean recall over the classes that occur."""
    true_positives, support, _ = _count_per_class(labels, answers)
    return float(np.mean(true_positives[support > 0] / support[support > 0]))


@gaexp.component("metric", tasks=CLASSES, higher_is_better=True)
def f1(labels: Integers, answers: Integers) -> float:
    """The harmonic mean of precision and recall, averaged over the classes (macro F1)."""
    true_positives, support, predicted_counts = _count_per_class(labels, answers)
    totals = support + predicted_counts
    return float(np.mean(2 * true_positives[totals > 0] / totals[totals > 0]))


@gaexp.component("metric", tasks=CLASSES)
def rejected(answers: Integers) -> float:
    """The rejection rate: the fraction of rows for which the model predicts no class."""
    return float(np.mean(answers == gaexp.REJECTED))


def _count_per_class(y_true: Integers, y_pred: Integers) -> list[Integers]:
    """Count the true positives, the true labels and the predicted labels of each class."""
    class_count = int(max(y_true.max(), y_pred.max())) + 1
    groups = (y_true[y_true == y_pred], y_true, y_pred[y_pred != gaexp.REJECTED])
    return [np.bincount(group, minlength=class_count) for group in groups]


def compute_squared_errors(observed: Floats, predicted: Floats) -> Floats:
    """Average over the outputs of each row. The class scores of a rejected row count as 0."""
    if predicted.ndim == 1:
        return np.square(predicted - observed)
    errors = np.where(np.isnan(predicted), 0, predicted) - observed
    return np.asarray(np.einsum("ij,ij->i", errors, errors) / errors.shape[1])


def compute_absolute_errors(observed: Floats, predicted: Floats) -> Floats:
    return np.abs(predicted - observed)


@gaexp.component("metric", tasks=("regression", "classes"), row_loss=compute_squared_errors)
def mse(observed: Floats, predicted: Floats) -> float:
    """Mean squared error. In classification, of the class scores against one-hot targets."""
    return float(compute_squared_errors(observed, predicted).mean())


@gaexp.component("metric", default_for=("regression",), row_loss=compute_squared_errors)
def rmse(observed: Floats, predicted: Floats) -> float:
    """Root mean squared error."""
    return float(np.sqrt(mse(observed, predicted)))


@gaexp.component("metric", row_loss=compute_absolute_errors)
def mae(observed: Floats, predicted: Floats) -> float:
    """Mean absolute error."""
    return float(compute_absolute_errors(observed, predicted).mean())


@gaexp.component("metric", higher_is_better=True, row_loss=compute_squared_errors)
def r2(observed: Floats, predicted: Floats) -> float:
    """The coefficient of determination: 1 is perfect, and 0 equals predicting the mean."""
    return 1 - mse(observed, predicted) / float(observed.var()) if np.ptp(observed) else np.nan


@gaexp.component("metric", higher_is_better=True, needs_time=True, row_loss=compute_squared_errors)
def nse(observed: Floats, predicted: Floats) -> float:
    """Nash-Sutcliffe efficiency: the name of r2 in hydrology."""
    return r2(observed, predicted)


@gaexp.component("metric", higher_is_better=True, needs_time=True)
def kge(observed: Floats, predicted: Floats) -> float:
    """Kling-Gupta efficiency (2009): 1 - |(correlation, std ratio, mean ratio) - (1, 1, 1)|."""
    true_mean, pred_mean = observed.mean(), predicted.mean()
    if not (np.ptp(observed) and np.ptp(predicted) and true_mean):
        return np.nan
    y_true, y_pred = observed - true_mean, predicted - pred_mean
    true_norm, pred_norm = np.sqrt(y_true @ y_true), np.sqrt(y_pred @ y_pred)
    correlation = y_true @ y_pred / (true_norm * pred_norm)
    return 1 - math.dist((correlation, pred_norm / true_norm, pred_mean / true_mean), (1, 1, 1))


@gaexp.component("metric", needs_time=True)
def peak_error(observed: Floats, predicted: Floats) -> float:
    """The absolute error in the row with the highest observed value."""
    return float(compute_absolute_errors(observed, predicted)[observed.argmax()])


@gaexp.component("metric", higher_is_better=True)
def coverage(observed: Floats, low: Floats, high: Floats) -> float | None:
    """The fraction of rows inside their 90% prediction interval. It should be near 0.9."""
    has_interval = ~np.isnan(low)
    tolerance = BOUND_TOLERANCE * np.abs(observed)
    is_inside = (low - tolerance <= observed) & (observed <= high + tolerance)
    return float(is_inside[has_interval].mean()) if has_interval.any() else None

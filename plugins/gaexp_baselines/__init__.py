"""Baseline models. Each one that applies to a dataset is added to its arms."""

from collections.abc import Iterator

import numpy as np

import gaexp
from gaexp import Budget, Data, DataSplit, Feature, Floats, Model, Refusal

MIN_QR_BLOCK_ROWS = 2000


@gaexp.component("model")
def linear_map(x: Floats, *, coefficients: Floats, intercepts: Floats) -> Floats:
    """A linear model: x @ coefficients + intercepts."""
    return x @ coefficients + intercepts


@gaexp.component("model")
def linear_discriminant(x: Floats, *, coefficients: Floats, intercepts: Floats) -> Floats:
    """Class probabilities: the softmax of a linear model."""
    logits = linear_map(x, coefficients=coefficients, intercepts=intercepts)
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=1, keepdims=True))


@gaexp.component("model")
def copied_inputs(raw: Floats, *, positions: list[int]) -> Floats:
    """The unscaled inputs at the indices `positions`."""
    return raw[:, positions]


def _find_latest_input(data: Data, target: Feature) -> int | None:
    """Return the index of the latest input that measures the same quantity as `target`.

    A plain column takes precedence over its moving average, which lags behind it.
    """
    priorities = {
        index: (feature.column is not None, feature.offset)
        for index, feature in enumerate(data.inputs)
        if target.quantity and feature.quantity == target.quantity
    }
    return max(priorities, key=priorities.__getitem__, default=None)


def _check_persistence(data: Data | None) -> Iterator[Refusal]:
    if data is None:
        return
    for target in data.targets:
        if _find_latest_input(data, target) is None:
            yield Refusal(
                f"persistence needs an earlier value of {target.quantity or target.name} "
                "among the inputs",
                "With target = ahead(Q, 1), add Q or lag(Q, 0..2) to the inputs.",
                code="incompatible-task",
            )


@gaexp.component(
    "trainer",
    uses_validation=False,
    tasks=("regression",),
    is_baseline=True,
    check=_check_persistence,
)
def persistence(data: Data) -> Model:
    """The naive forecast: the target keeps its last observed value."""
    return Model.of(copied_inputs, positions=[_find_latest_input(data, t) for t in data.targets])


@gaexp.component("trainer", uses_validation=False, is_baseline=True)
def linear(data: Data, budget: Budget) -> Model:
    """Ordinary least squares, or linear discriminant analysis for classification."""
    budget.spend(1)
    return _fit_discriminant(data.train) if data.classes else _fit_least_squares(data.train)


def _compute_means(x: Floats) -> Floats:
    """A constant input's mean is exact, so that no weight is fitted to its rounding error."""
    return np.where((x == x[0]).all(axis=0), x[0], x.mean(axis=0))


def _fit_least_squares(train: DataSplit) -> Model:
    row_count, input_count = train.x.shape
    x_mean, y_mean = _compute_means(train.x), train.y.mean(axis=0)
    # A block's R factor has the same least-squares solution as its rows. Unlike the normal
    # equations this loses no accuracy, and unlike one large QR it stays in the CPU cache.
    size = max(MIN_QR_BLOCK_ROWS, 20 * input_count)
    blocks = (train.take(slice(start, start + size)) for start in range(0, row_count, size))
    r = np.vstack([np.linalg.qr(np.hstack([b.x - x_mean, b.y - y_mean]), "r") for b in blocks])
    rcond = np.finfo(float).eps * max(row_count, input_count)
    weights = np.linalg.lstsq(r[:, :input_count], r[:, input_count:], rcond)[0]
    return Model.of(linear_map, coefficients=weights, intercepts=y_mean - x_mean @ weights)


def _fit_discriminant(train: DataSplit) -> Model:
    x_mean, class_sizes = _compute_means(train.x), train.y.sum(axis=0)
    centered = train.x - x_mean
    class_means = train.y.T @ centered / np.maximum(class_sizes, 1)[:, None]
    variances = np.einsum("ij,ij->j", centered, centered) / len(train)
    centered -= class_means[train.labels]
    covariance = centered.T @ centered / max(len(train) - int(np.count_nonzero(class_sizes)), 1)
    # A tiny ridge keeps an input that is constant within each class, which separates them best.
    covariance += np.diag(1e-9 * variances + 1e-300)
    weights = np.linalg.solve(covariance, class_means.T)
    log_priors = np.log(np.maximum(class_sizes / len(train), 1e-300))
    intercepts = log_priors - 0.5 * np.sum(class_means.T * weights, axis=0) - x_mean @ weights
    return Model.of(linear_discriminant, coefficients=weights, intercepts=intercepts)


@gaexp.component("trainer", uses_validation=False, is_baseline=True)
def constant(data: Data, budget: Budget) -> Model:
    """Predict the training mean, or the majority class."""
    budget.spend(1)
    zeros = np.zeros((data.train.x.shape[1], data.train.y.shape[1]))
    return Model.of(linear_map, coefficients=zeros, intercepts=data.train.y.mean(axis=0))

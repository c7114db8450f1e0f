"""Every metric of a dataset, against scikit-learn or a worked example."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sklearn_metrics

import gaexp
import gaexp_metrics as metrics

value_pairs = st.lists(st.tuples(*[st.integers(-10_000, 10_000)] * 2), min_size=2, max_size=30)
label_pairs = st.lists(st.tuples(st.integers(0, 3), st.integers(gaexp.REJECTED, 4)), min_size=1)


@pytest.mark.parametrize(
    ("metric", "reference"),
    [
        (metrics.mse, sklearn_metrics.mean_squared_error),
        (metrics.rmse, sklearn_metrics.root_mean_squared_error),
        (metrics.mae, sklearn_metrics.mean_absolute_error),
        (metrics.r2, sklearn_metrics.r2_score),
        (metrics.nse, sklearn_metrics.r2_score),
    ],
)
@given(value_pairs)
def test_regression_metrics_match_scikit_learn(metric, reference, rows):
    observed, predicted = np.array(rows).T / 7
    assume(np.ptp(observed))
    assert metric(observed, predicted) == pytest.approx(reference(observed, predicted))


@pytest.mark.filterwarnings("ignore::UserWarning")  # about classes that occur on one side only
@given(label_pairs)
def test_classification_metrics_match_scikit_learn_with_rejections_as_errors(rows):
    y_true, y_pred = np.array(rows).T
    classes = sorted({*y_true, *y_pred} - {gaexp.REJECTED})
    assert metrics.accuracy(y_true, y_pred) == pytest.approx(
        sklearn_metrics.accuracy_score(y_true, y_pred)
    )
    assert metrics.balanced_accuracy(y_true, y_pred) == pytest.approx(
        sklearn_metrics.balanced_accuracy_score(y_true, y_pred)
    )
    assert metrics.f1(y_true, y_pred) == pytest.approx(
        sklearn_metrics.f1_score(y_true, y_pred, labels=classes, average="macro")
    )
    assert metrics.rejected(y_pred) == y_pred.tolist().count(gaexp.REJECTED) / len(rows)


def test_mse_of_class_scores_averages_outputs_and_rows():
    observed, scores = np.eye(3), np.array([[0.7, 0.2, 0.1], [0.3, 0.3, 0.4], [np.nan] * 3])
    expected = sklearn_metrics.mean_squared_error(observed, np.nan_to_num(scores))
    assert metrics.mse(observed, scores) == pytest.approx(expected)


def test_kge_matches_definition():
    observed, predicted = np.array([[1.0, 2, 4, 9, 3], [2, 2, 5, 7, 1]])
    components = stats.pearsonr(observed, predicted)[0], predicted.std() / observed.std(), 17 / 19
    expected = 1 - np.sqrt(sum((component - 1) ** 2 for component in components))
    assert metrics.kge(observed, predicted) == pytest.approx(expected)
    assert metrics.kge(observed, 2 * observed) == pytest.approx(1 - np.sqrt(2))


@pytest.mark.parametrize("metric", [metrics.r2, metrics.nse, metrics.kge])
def test_skill_scores_are_nan_for_constant_target(metric):
    assert np.isnan(metric(np.full(3, 0.1), np.array([1.0, 2, 3])))


def test_peak_error_uses_row_of_observed_maximum():
    assert metrics.peak_error(np.array([1.0, 9, 3]), np.array([20.0, 5, 3])) == 4


def test_coverage_includes_bounds_and_skips_missing_intervals():
    low, high = np.array([[1, 0, 4, np.nan], [2, 0.3, 5, np.nan]])
    assert metrics.coverage(np.array([1, 0.1 + 0.2, 3, 4]), low, high) == pytest.approx(2 / 3)
    assert metrics.coverage(np.ones(1), low[3:], high[3:]) is None

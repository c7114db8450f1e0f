import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from gaexp.sklearn import GaxClassifier, GaxRegressor


@parametrize_with_checks([GaxRegressor(), GaxClassifier()])
def test_estimator_passes_sklearn_checks(estimator, check):
    check(estimator)


def test_linear_estimators_match_sklearn():
    x, y = load_diabetes(return_X_y=True)
    estimator = GaxRegressor("linear", validation=0).fit(x, y)
    assert estimator.predict(x) == pytest.approx(LinearRegression().fit(x, y).predict(x))
    x, y = load_iris(return_X_y=True)
    estimator = GaxClassifier("linear", validation=0).fit(x, y)
    reference = LinearDiscriminantAnalysis().fit(x, y)
    assert estimator.predict_proba(x) == pytest.approx(reference.predict_proba(x), abs=0.01)


def test_classifier_keeps_labels_of_more_than_ten_classes():
    y = np.repeat(np.arange(12) * 5, 10)
    x = y[:, None] + np.random.default_rng(0).random((120, 1))
    assert GaxClassifier("linear").fit(x, y).predict(x).tolist() == y.tolist()


def test_classifier_supports_grid_search_over_trainers():
    trainers = ["constant", "ga { generations = 5 } then backprop", "som then counterpropagation"]
    search = GridSearchCV(GaxClassifier(network="{ hidden = [4] }"), {"trainer": trainers}, cv=2)
    constant, *scores = search.fit(*load_iris(return_X_y=True)).cv_results_["mean_test_score"]
    assert constant < 0.4
    assert min(scores) > 0.8


def test_predict_interval_has_nominal_coverage_on_new_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 1))
    y = x[:, 0] + rng.normal(size=6000)
    low, high = GaxRegressor("linear").fit(x[:3000], y[:3000]).predict_interval(x[3000:], 0.8)
    assert np.mean((low < y[3000:]) & (y[3000:] < high)) == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"trainer": "backprop { epoch = 3 }"}, 'Did you mean "epochs"'),
        ({"trainer": "backprop { epochs = sweep(1, 2) }"}, "GridSearchCV"),
        ({"validation": 15}, "`validation`.*15"),
    ],
)
def test_fit_raises_value_error_for_invalid_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        GaxRegressor(**settings).fit(*load_diabetes(return_X_y=True))

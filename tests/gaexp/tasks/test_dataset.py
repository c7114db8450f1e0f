"""Sorting, windows, splits and preprocessing: no test row may leak into training."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gaexp
from gaexp.serialization.codec import serialize


def make_spec(settings, trainer="linear"):
    return f'dataset d {{\nsource = file("d.csv")\n{settings}\n}}\ntrainer t = {trainer}\n'


def make_task(settings, frame):
    return gaexp.check(make_spec(settings, "constant"), data={"d": frame}).task_groups[0].task


def make_fold_data(settings, frame):
    return make_task(settings, frame).create_repeat(0, 0).get_fold_data(0)


def get_test_split(fold_data):
    return fold_data.transform_rows(fold_data.fold.test)


def compute_scores(settings, frame, trainer="linear"):
    results = gaexp.run(make_spec(settings, trainer), data={"d": frame}, workers=1)
    return results.to_json()["trials"][0]["metrics"]


def make_daily_frame(count=100):
    """Q is 1000 plus the day's number, so that each value identifies its day."""
    dates = pd.date_range("2020-01-01", periods=count)
    rain = np.random.default_rng(0).random(count)
    return pd.DataFrame({"date": dates, "Q": 1001.0 + np.arange(count), "rain": rain})


def make_mixed_frame(count=100):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(count, 3)), columns=["a", "b", "y"])
    return frame.assign(y=frame.y + frame.a, kind=rng.choice(["p", "q", "r"], count))


def test_in_order_split_is_chronological_for_shuffled_file():
    settings = "time = date, inputs = [rain], target = Q, split = in_order(20%, 20%)"
    fold_data = make_fold_data(settings, make_daily_frame().sample(frac=1, random_state=0))
    assert fold_data.data.train.y.ravel().tolist() == list(range(1001, 1061))
    assert fold_data.data.validation.y.ravel().tolist() == list(range(1061, 1081))
    assert get_test_split(fold_data).y.ravel().tolist() == list(range(1081, 1101))


def test_feature_table_drops_and_counts_rows_with_window_across_gap():
    frame = make_daily_frame(10).drop(4)
    frame.loc[9, "date"] = None
    task = make_task(
        "time = date, inputs = [lag(Q, 0..1)], target = ahead(Q, 1), split = none", frame
    )
    rows = task.create_repeat(0, 0).get_fold_data(0).data.train
    assert np.hstack([rows.raw, rows.y]).tolist() == [
        [q, q - 1, q + 1] for q in (1002, 1003, 1007, 1008)
    ]
    assert task.feature_table.dropped_counts == {
        "without a time": 1,
        "without a target": 2,
        "with a missing input": 2,
    }
    assert "dropped 2 rows with a missing input" in task.describe(0)


def test_where_applies_after_windows():
    settings = "time = date, where = mod(Q, 10) == 0, inputs = [lag(Q, 1)], target = ahead(Q, 2)"
    rows = make_fold_data(f"{settings}, split = none", make_daily_frame(35)).data.train
    assert np.hstack([rows.raw, rows.y]).tolist() == [[1009, 1012], [1019, 1022], [1029, 1032]]


@given(
    gaps=st.sets(st.integers(0, 149), max_size=15),
    horizon=st.integers(1, 4),
    target=st.sampled_from(["ahead(Q, {})", "ahead(Q, 1..{})", "peak_ahead(Q, {})"]),
    split=st.sampled_from(["in_order", "rolling(folds = 3)", "marked(test = Q > 1120)"]),
)
def test_purge_fold_keeps_targets_out_of_later_partitions(gaps, horizon, target, split):
    settings = f"time = date, inputs = [Q], target = {target.format(horizon)}, split = {split}"
    repeat = make_task(settings, make_daily_frame(150).drop(list(gaps))).create_repeat(0, 0)
    for index, unpurged in enumerate(repeat.all_folds):
        fold = repeat.get_fold_data(index)
        train, validation = fold.data.train, fold.data.validation
        held_out = np.concatenate([validation.raw, get_test_split(fold).raw])
        assert train.y.max() < held_out.min()
        assert validation.y.max(initial=0) < get_test_split(fold).raw.min()
        assert len(get_test_split(fold)) == len(unpurged.test)
        assert len(unpurged.train) - len(train) <= horizon


def test_random_split_of_time_series_requires_leak_setting(get_spec_errors):
    settings = "time = date, inputs = [Q], target = ahead(Q, 1), split = random"
    (error,) = get_spec_errors(make_spec(settings), data={"d": make_daily_frame()})
    assert "leak = true" in error.hint
    task = make_task(f"{settings}(leak = true)", make_daily_frame())
    assert task.get_metadata(0)["leaks"]
    assert "optimistic" in task.describe(0)[-1]


@pytest.mark.parametrize(
    ("settings", "code", "value"),
    [
        ("inputs = [ahead(rain, 1)], target = Q", "data-leakage", "ahead(rain"),
        ("inputs = [lag(ahead(rain, 2), 1)], target = Q", "data-leakage", "ahead(rain"),
        ("inputs = [rain], target = Q, where = peak_ahead(Q, 2) > 0", "data-leakage", "peak_ahead"),
        ("inputs = [lag(rain, -1)], target = Q", "invalid-value", "-1"),
        ("inputs = [rain - mean(rain)], target = Q", "invalid-formula", "mean"),
        ("inputs = [rain, q], target = Q", "data-leakage", "Q"),
        ("inputs = [lag(Q, 0..2)], target = Q", "data-leakage", "Q"),
        ("inputs = [rolling_mean(Q, 3)], target = Q", "data-leakage", "Q"),
        ("inputs = [Q - rain], target = Q", "data-leakage", "Q"),
        ("inputs = [copy], target = Q", "data-leakage", "copy"),
        ("inputs = [wet], target = category(wet)", "data-leakage", "wet"),
        ("inputs = [rain], target = [Q, Q]", "invalid-target", "Q"),
        ("inputs = [rain], target = [Q, category(wet)]", "invalid-target", "classification"),
        ("inputs = [rain], target = Q > 0", "invalid-target", '"true" in all of 100'),
        ("inputs = [date], target = Q", "invalid-type", "date"),
        ("inputs = [rain], target = Q, where = Q", "invalid-type", "where"),
        ("inputs = [rain], target = Q, where = Q < 0", "insufficient-data", "no row"),
        (
            "inputs = [rain], target = ahead(Q, 40), split = in_order(40%, 40%)",
            "invalid-split",
            "60",
        ),
        ("inputs = [rain, late], target = Q, missing = fill", "missing-values", "late"),
        ("inputs = [stray], target = Q", "unparseable-value", "broken"),
        ("inputs = all(except = [copy, late]), target = Q", "unparseable-value", "broken"),
    ],
)
def test_dataset_rejects_invalid_settings_at_their_line(get_spec_errors, settings, code, value):
    frame = make_daily_frame()
    frame = frame.assign(copy=frame.Q, wet=frame.rain.round(), late=frame.rain[90:])
    frame["stray"] = ["broken", *frame.rain[1:].astype(str)]
    error, *_ = get_spec_errors(make_spec(f"time = date, {settings}"), data={"d": frame})
    assert error.code == code
    assert value in error.message
    assert error.span.line in (1, 3)


def test_dataset_accepts_lagged_target_as_input():
    settings = "time = date, inputs = [lag(Q, 1..2), lag(rolling_mean(Q, 3), 1)], target = Q"
    assert make_fold_data(settings, make_daily_frame()).data.train.raw[0].tolist() == [
        1003,
        1002,
        1002,
    ]


def test_dataset_rejects_duplicate_times(get_spec_errors):
    frame = pd.concat([make_daily_frame(), make_daily_frame().iloc[[5]]])
    (error,) = get_spec_errors(
        make_spec("time = date, inputs = [rain], target = Q"), data={"d": frame}
    )
    assert error.code == "invalid-time-column"
    assert "2020-01-06" in error.message


def test_all_includes_forecast_target_column_and_lists_omitted_columns():
    frame = make_daily_frame().assign(
        row=range(100), name=[f"n{n}" for n in range(100)], part=[0] * 80 + [1] * 20
    )
    task = make_task("time = date, target = ahead(Q, 1), split = marked(test = part == 1)", frame)
    assert [str(formula) for formula in task.feature_spec.inputs] == ["Q", "rain"]
    omitted = [line.split()[0] for line in task.describe(0) if "is not an input" in line]
    assert omitted == ["date", "row", "name", "part"]


@pytest.mark.parametrize(
    "scale", ["standardize", "minmax", "squash", "equalize", "none, reduce = pca"]
)
@pytest.mark.parametrize("trainer", ["linear", "rbf"])
def test_pipeline_is_independent_of_test_rows_and_predicts_all_of_them(scale, trainer):
    frame = make_mixed_frame()
    frame.loc[[3, 50, 90], ["b", "kind"]] = None
    perturbed = frame.copy()
    perturbed.loc[85:, ["a", "b", "y"]] *= 1000
    perturbed.loc[95:, "kind"] = "new"
    spec = make_spec(f"target = y, split = in_order, scale = {scale}", trainer)
    runs = [gaexp.run(spec, data={"d": data}, workers=1) for data in (frame, perturbed)]
    original, other = (results.model("t") for results in runs)
    for name in ("preprocessor", "model", "residuals"):
        assert serialize(getattr(original, name)) == serialize(getattr(other, name))
    rows = runs[1].store.load_artifact(next(runs[1].plan.iter_trials()).key, "test_rows")
    assert rows.observed.ravel().tolist() == perturbed.y[85:].tolist()


def test_encoders_are_fitted_on_training_rows():
    frame = pd.DataFrame(
        {
            "a": [1, 2, 9, None, 50, None, np.inf],
            "kind": ["q", "p", "q", None, "new", None, "p"],
            "y": [3, 1, 4, 1, 5, 9, 2],
        }
    )
    task = make_task("target = y, split = in_order(0, 3)", frame)
    fold_data = task.create_repeat(0, 0).get_fold_data(0)
    assert [feature.name for feature in fold_data.data.inputs] == ["a", "kind=p", "kind=q"]
    assert get_test_split(fold_data).raw.tolist() == [[50, 1 / 3, 2 / 3], [2, 0, 1], [2, 1, 0]]
    assert "missing values, imputed from the training rows: 3 of a, 2 of kind" in task.describe(0)


def test_dataset_drops_missing_target_and_keeps_nse_defined():
    frame = pd.DataFrame(
        {"day": [1, 2, 3, 4], "observed": [1, 2, None, 4], "simulated": [1, 2, 9, 5]}
    )

    @gaexp.component("model")
    def identity(raw):
        return raw

    @gaexp.component("trainer")
    def passthrough():
        return gaexp.Model.of(identity)

    spec = make_spec(
        "time = day, inputs = [simulated], target = observed, split = none", "passthrough"
    )
    results = gaexp.run(spec, data={"d": frame}, plugins=[identity, passthrough], workers=1)
    assert results.trials["train.nse"][0] == pytest.approx(11 / 14)
    assert "dropped 1 row without a target" in results.plan.tasks[0].description


@pytest.mark.parametrize(
    ("target", "classes", "labels"),
    [
        ("kind", ("p", "q"), [1, 0, 1, 0]),
        ("category(n)", ("2", "10"), [1, 0, 0, 1]),
        ("n > 5", ("false", "true"), [1, 0, 0, 1]),
    ],
)
def test_encode_targets_returns_classes_and_labels(target, classes, labels):
    frame = pd.DataFrame({"a": range(5), "kind": [*"qpqp", None], "n": [10, 2, 2, 10, None]})
    data = make_fold_data(f"inputs = [a], target = {target}, split = none", frame).data
    assert (data.classes, data.train.labels.tolist()) == (classes, labels)


def test_dataset_rejects_too_many_categories(get_spec_errors):
    frame = make_mixed_frame(1001)
    (error,) = get_spec_errors(make_spec("inputs = [category(a)], target = y"), data={"d": frame})
    assert error.code == "limit-exceeded"
    assert "1,001" in error.message


def test_score_rows_reports_each_target_and_mean():
    frame = make_mixed_frame()
    joint = compute_scores(
        "inputs = [a], target { first = y, second = b }, split = in_order", frame
    )
    separate = [
        compute_scores(f"inputs = [a], target = {y}, split = in_order", frame) for y in "yb"
    ]
    for metric in ("test.rmse", "validation.r2", "test.coverage"):
        expected = [scores[metric] for scores in separate]
        assert [joint[f"{metric}.first"], joint[f"{metric}.second"]] == pytest.approx(expected)
        assert joint[metric] == pytest.approx(np.mean(expected))


def test_aggregate_folds_scores_pooled_predictions():
    frame = make_mixed_frame(20)
    x = np.column_stack([np.ones(20), frame.a, frame.b])
    hat = x @ np.linalg.pinv(x)
    loo_errors = (frame.y - hat @ frame.y) / (1 - np.diag(hat))
    scores = compute_scores("inputs = [a, b], target = y, split = leave_one_out", frame)
    assert scores["test.rmse"] == pytest.approx(np.sqrt(np.mean(loo_errors**2)))
    assert "validation.rmse" not in scores


def test_leave_one_out_matches_published_errors(specs_directory):
    frame = pd.read_csv(specs_directory / "data/satgpa.csv")
    settings = "inputs = [sat_v, sat_m, hs_gpa], target = fy_gpa"
    spec = make_spec(f"{settings}, split = leave_one_out(validation = 0)")
    scores = gaexp.run(spec, data={"d": frame}, workers=1).trials.set_index("arm")
    assert scores["test.rmse"].to_dict() == pytest.approx(
        {"t": 0.5954, "constant": 0.7412}, abs=5e-5
    )
    assert scores["test.coverage"]["t"] == pytest.approx(0.9, abs=0.01)


def test_fold_data_is_read_only():
    with pytest.raises(ValueError, match="read-only"):
        make_fold_data("target = y", make_mixed_frame()).data.train.x[0] = 0


@given(st.lists(st.floats(-1e9, 1e9) | st.none(), min_size=1, max_size=9).filter(any))
def test_median_imputer_stores_median_and_range(values):
    frame = pd.DataFrame({"a": np.array(values, float), "y": 1.0})
    settings = "inputs = [a + 0], target = y, split = none"
    table = gaexp.table_from_frame(frame, "d")
    (imputer,) = make_fold_data(settings, table).preprocessor.encoders
    assert (imputer.fill_value, *imputer.range) == (frame.a.median(), frame.a.min(), frame.a.max())


@pytest.mark.parametrize("column", ["a", "y"])
def test_dataset_rejects_value_whose_square_overflows(get_spec_errors, column):
    frame = make_mixed_frame()
    frame.loc[6, column] = -1e300
    (error,) = get_spec_errors(make_spec("target = y"), data={"d": frame})
    assert error.code == "limit-exceeded"
    assert error.message.startswith(f"{column} is -1e+300 in line 7")
    with_missing_code = make_spec("target = y").replace('"d.csv"', '"d.csv", missing = -1e+300')
    assert "missing = -1e+300" in error.hint
    assert gaexp.check(with_missing_code, data={"d": frame}).task_groups


def test_dataset_rejects_categorical_copy_of_target(get_spec_errors):
    frame = make_mixed_frame().assign(again=lambda rows: rows.kind)
    (error,) = get_spec_errors(make_spec("inputs = [again], target = kind"), data={"d": frame})
    assert (error.code, error.span.text) == ("data-leakage", "again")


def test_metadata_has_mean_partition_sizes():
    task = make_task(
        "time = date, target = Q, split = rolling(folds = 4, validation = 5)", make_daily_frame()
    )
    assert task.get_metadata(0)["rows"] == {"train": 45, "validation": 5, "test": 20}


def test_pipeline_predict_rejects_inconsistent_model():
    model = gaexp.run(
        make_spec("inputs = [a, b], target = y"), data={"d": make_mixed_frame()}
    ).model("t")
    inconsistent = replace(model, model=model.model.replace(coefficients=np.ones((3, 1))))
    with pytest.raises(gaexp.Refusal) as raised:
        inconsistent.predict(make_mixed_frame())
    assert raised.value.code == "invalid-model-file"


def test_dataset_rejects_header_only_file(get_spec_errors, write_file):
    write_file("d.csv", "a,b,y\n")
    (error,) = get_spec_errors(write_file("s.gax", make_spec("target = y")))
    assert error.code == "insufficient-data"
    assert "d.csv" in error.message


def test_score_result_is_independent_of_chunk_size(monkeypatch):
    spec = """dataset d { source = sample { variables { x = real(0, 1) }, value = x^2 } }
    trainer t = backprop(epochs = 5)"""
    unchunked = gaexp.run(spec, workers=1).trials
    monkeypatch.setattr("gaexp.tasks.dataset.PREDICTION_CHUNK_SIZE", 7)
    chunked = gaexp.run(spec, workers=1).trials
    assert chunked["test.mse"].tolist() == pytest.approx(unchunked["test.mse"].tolist(), rel=1e-6)

"""Grouped rows and long tables: splits, windows, tuning, intervals and prediction."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import gaexp
from gaexp.inference.intervals import fit_residuals
from gaexp.preprocessing.groups import compute_intraclass_correlation
from gaexp.sklearn import GaxRegressor
from gaexp.tasks.splitting import create_refit_fold
from gaexp_tuning.search_space import split_holdout

FORECAST = "time = day, group = site, inputs = [lag(q, 0..2)], target = ahead(q, 2)"


@gaexp.component("split", design="fixed")
def every_fourth(rows):
    """Test on every fourth row, regardless of groups."""
    indices = np.arange(rows)
    return [gaexp.Fold(indices[indices % 4 > 0], indices[:0], indices[::4])]


def make_spec(settings, trainer="linear"):
    return f'dataset d {{ source = file("d.csv"), {settings} }}\ntrainer t = {trainer}\n'


def make_repeat(settings, frame, index=0):
    experiment = gaexp.check(make_spec(settings), data={"d": frame}, plugins=[every_fourth])
    return experiment.task_groups[0].task.create_repeat(0, index)


def list_partitions(repeat, column):
    """Return for each fold the values of `column` in its training, validation and test rows."""
    features = repeat.feature_table
    values = features.table.columns[column][features.table_indices]
    folds = map(repeat.get_fold, range(repeat.fold_count))
    return [[values[rows] for rows in (f.train, f.validation, f.test)] for f in folds]


def assert_disjoint(partitions):
    assert all(set(first).isdisjoint(second) for first, second in combinations(partitions, 2))


def make_subjects(seed=0, subject_count=25):
    rng = np.random.default_rng(seed)
    who = rng.permutation(np.arange(subject_count).repeat(rng.integers(1, 12, subject_count)))
    return pd.DataFrame(
        {"who": who, "x": rng.normal(size=len(who)), "y": rng.normal(size=len(who))}
    )


def make_long_table():
    """q is 1000 times the site's number plus the day. Sites differ in their periods and gaps."""
    days = {1: np.arange(60), 2: np.delete(np.arange(10, 60), 20), 3: np.arange(45)}
    frame = pd.DataFrame(
        [(site, day) for site in days for day in days[site]], columns=["site", "day"]
    )
    frame["q"] = 1000.0 * frame.site + frame.day
    return frame.assign(site=frame.site.map("s{}".format)).sample(frac=1, random_state=0)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "split", ["random", "kfold(4)", "group_kfold(4)", "leave_one_out", "in_order", "rolling(2)"]
)
def test_split_keeps_each_group_in_one_partition(split, seed):
    frame = make_subjects(seed)
    repeat = make_repeat(f"group = who, target = y, split = {split}", frame, seed)
    folds = list_partitions(repeat, "who")
    assert [column.feature.name for column in repeat.feature_table.inputs] == ["x"]
    for partitions in folds:
        assert_disjoint(partitions)
        assert all(map(len, partitions))
    assert sum(map(len, folds[-1])) == len(frame)
    if "fold" in split or split == "leave_one_out":
        assert sorted(np.concatenate([test for *_, test in folds])) == sorted(frame.who)
        assert np.ptp([len(test) for *_, test in folds]) <= frame.who.value_counts().max()


def test_random_split_of_few_groups_tests_each_in_some_repeat():
    frame = make_subjects(subject_count=5).assign(y=lambda f: f.y + 10 * f.who)
    task = make_repeat("group = who, target = y", frame).dataset
    tests = [list_partitions(task.create_repeat(0, index), "who")[0][2] for index in range(40)]
    assert set(np.concatenate(tests)) == set(range(5))


def test_grouped_kfold_is_stratified():
    who = np.arange(20).repeat(5)
    frame = pd.DataFrame(
        {"who": who, "x": np.sin(np.arange(100)), "y": np.where(who < 5, "a", "b")}
    )
    for *_, test in list_partitions(
        make_repeat("group = who, target = y, split = kfold(5)", frame), "y"
    ):
        assert sorted(test) == ["a"] * 5 + ["b"] * 15


def test_composite_group_drops_rows_without_group():
    frame = make_subjects().assign(ward=lambda f: np.where(f.who % 2, "odd", "even"))
    frame["bed"] = (frame.who // 2).mask(frame.who == 3)
    repeat = make_repeat("group = [ward, bed], inputs = x, target = y", frame)
    assert repeat.feature_table.groups.max() + 1 == 24
    assert repeat.feature_table.dropped_counts == {"without a group": (frame.who == 3).sum()}


def test_copy_in_another_group_joins_both_groups():
    frame = make_subjects()
    frame = pd.concat([frame, frame[frame.who < 10].assign(who=lambda f: f.who + 100)])
    for partitions in list_partitions(
        make_repeat("group = who, target = y, split = kfold", frame), "x"
    ):
        assert_disjoint(partitions)


@pytest.mark.parametrize(
    ("settings", "code", "span"),
    [
        ("group = who, split = every_fourth", "data-leakage", "every_fourth"),
        ("group = who, split = marked(x > 1)", "data-leakage", "marked"),
        ("split = group_kfold", "missing-setting", "group_kfold"),
        ("group = who, split = group_kfold(26)", "insufficient-data", "group_kfold"),
        ("group = whom", "unknown-column", "whom"),
        ("group = who, where = who == 1", "insufficient-data", "d"),
    ],
)
def test_invalid_grouping_is_error(get_spec_errors, settings, code, span):
    spec = make_spec(f"inputs = x, target = y, {settings}")
    (error,) = get_spec_errors(spec, data={"d": make_subjects()}, plugins=[every_fourth])
    assert (error.code, error.span.text) == (code, span)


def test_split_that_ignores_units_trains_on_no_copy_of_test_row():
    frame = make_subjects()[["x", "y"]].head(100)
    repeat = make_repeat("target = y, split = every_fourth", pd.concat([frame[:41], frame]))
    assert_disjoint(list_partitions(repeat, "x")[0])
    assert "dropped 21 rows whose copy lies in a later partition" in repeat.dataset.describe(0)


def test_windows_of_long_table_match_pandas_groupby():
    frame = make_long_table()
    settings = FORECAST.replace("0..2)", "0..2), rolling_sum(q, 4)")
    features = make_repeat(settings, frame).feature_table
    wide = frame.pivot(index="day", columns="site", values="q")
    columns = [wide, wide.shift(1), wide.shift(2), wide.rolling(4).sum(), wide.shift(-2)]
    expected = pd.concat([column.stack() for column in columns], axis=1).dropna()
    actual = np.column_stack([*(column.values for column in features.inputs), features.y])
    assert sorted(actual.tolist()) == sorted(expected.to_numpy().tolist())
    assert np.all(np.diff(features.times) >= 0)


@pytest.mark.parametrize("split", ["in_order", "rolling(2, 30%)", "marked(day >= 40)"])
def test_long_table_is_split_by_time_and_purged(split):
    repeat = make_repeat(f"{FORECAST}, split = {split}", make_long_table())
    for train, validation, test in list_partitions(repeat, "day"):
        assert train.max() < validation.min() <= validation.max() < test.min()
    for train, validation, test in list_partitions(repeat, "q"):
        assert set(train + 2).isdisjoint([*validation, *test])
        assert set(validation + 2).isdisjoint(test)
    refit = create_refit_fold(repeat.feature_table, repeat.get_fold(0))
    times = repeat.feature_table.times
    assert times[refit.train].max() < times[refit.validation].min()


def test_group_kfold_tests_whole_unseen_series():
    repeat = make_repeat(f"{FORECAST}, split = group_kfold(3)", make_long_table())
    for partitions in list_partitions(repeat, "site"):
        assert sorted(site for rows in partitions for site in set(rows)) == ["s1", "s2", "s3"]
        assert sum(map(len, partitions)) == len(repeat.feature_table)


def test_duplicate_time_within_group_is_error(get_spec_errors):
    frame = make_long_table()
    (error,) = get_spec_errors(make_spec(FORECAST), data={"d": pd.concat([frame, frame[:1]])})
    assert (error.code, error.span.text) == ("invalid-time-column", "day")
    assert error.message.endswith("and the same site")


def test_saved_model_forecasts_each_series_from_its_own_rows(write_file, run_cli, tmp_path):
    write_file("d.csv", make_long_table().to_csv(index=False))
    spec = write_file("s.gax", make_spec(FORECAST))
    gaexp.run(spec, workers=1)
    assert run_cli("export", spec, "-o", "m.gaxm").returncode == 0
    frame = pd.DataFrame({"site": ["new", "s1"] * 3, "day": np.repeat([70, 71, 72], 2)})
    frame["q"] = frame.day + np.tile([2500.0, 1000.0], 3)
    predicted = gaexp.load_model(tmp_path / "m.gaxm").predict(frame).predicted
    np.testing.assert_allclose(predicted, [np.nan] * 4 + [2574, 1074])


def test_tuning_holdout_respects_groups_and_series():
    rng = np.random.default_rng(0)
    data = make_repeat("group = who, target = y", make_subjects()).get_fold_data(0).data
    inner = split_holdout(data, 0.25, rng)
    assert_disjoint([inner.train.groups, inner.validation.groups])
    assert len(inner.validation) == pytest.approx(len(data.train) / 4, abs=6)
    inner = split_holdout(make_repeat(FORECAST, make_long_table()).get_fold_data(0).data, 0.25, rng)
    assert len(inner.train)
    assert_disjoint([inner.train.y[:, 0], inner.validation.raw[:, 0]])


def test_estimator_validates_on_whole_groups():
    groups = np.arange(40).repeat(5)
    x = np.random.default_rng(0).normal(size=(200, 1))
    # The model is constant, so each validation row's residual identifies its group.
    model = GaxRegressor("constant").fit(x, groups, groups=groups.astype(str))
    residuals = model.pipeline_.residuals
    assert np.unique_counts(residuals.errors).counts.tolist() == [5] * 6
    assert residuals.effective_count == pytest.approx(6)


def test_intraclass_correlation_matches_shrout_and_fleiss():
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    values, groups = np.reshape(ratings, (-1, 1)), np.arange(6).repeat(4)
    assert compute_intraclass_correlation(values, groups) == pytest.approx((0.17, 1.79), abs=0.005)


def test_interval_covers_rows_of_new_groups():
    rng, groups, coverages = np.random.default_rng(0), np.arange(5).repeat(30), []
    new_errors = rng.normal(0, np.hypot(1, 0.3), 2000)
    for _ in range(300):
        errors = (rng.normal(size=5)[groups] + rng.normal(0, 0.3, 150))[:, None]
        fits = (fit_residuals(errors, 0 * errors, codes) for codes in (groups, None))
        bounds = (fit.compute_interval(np.zeros((1, 1))) for fit in fits)
        coverages.append(
            [np.mean((low < new_errors) & (new_errors < high)) for low, high in bounds]
        )
    grouped, ungrouped = np.mean(coverages, axis=0)
    assert ungrouped < 0.8
    assert grouped == pytest.approx(0.9, abs=0.03)


def test_persistence_on_camels_matches_reference(reference_data_directory):
    path = reference_data_directory / "panel/camels4.csv"
    settings = "time = date, group = gauge, inputs = flow, target = ahead(flow, 1), "
    spec = make_spec(settings + 'split = marked(date >= "2002-01-01")', "persistence")
    spec = spec.replace("d.csv", path.as_posix())
    results = gaexp.run(spec, workers=1)
    trial = next(trial for trial in results.to_json()["trials"] if trial["arm"] == "t")
    assert trial["metrics"]["test.rmse"] == pytest.approx(0.9849, abs=5e-5)
    repeat = gaexp.check(spec).task_groups[0].task.create_repeat(0, 0)
    test = repeat.get_fold_data(0).transform_rows(repeat.get_fold(0).test)
    scores = [r2_score(test.y[test.groups == g], test.raw[test.groups == g]) for g in range(4)]
    assert len(test) == 1456
    assert scores == pytest.approx([0.863, 0.668, 0.396, 0.739], abs=5e-4)

"""The guards against data leakage: each detects its fault, and accepts ordinary data."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gaexp
from gaexp.scaffolding.spec_generator import generate_spec

CASES = Path(__file__).parent / "leak_cases"


def load_case(name, settings=""):
    """Return the case's spec with further dataset `settings`."""
    text = (CASES / name / "case.gax").read_text().replace("backprop", "linear")
    text = text.replace("  target =", f"  {settings}\n  target =")
    return text.replace('file("', f'file("{(CASES / name).as_posix()}/')


def make_spec(settings):
    return f'dataset d {{ source = file("d.csv"), {settings} }}\ntrainer t = constant\n'


def make_task(settings, frame):
    return gaexp.check(make_spec(settings), data={"d": frame}).task_groups[0].task


def list_inputs(settings, frame):
    return [column.feature.name for column in make_task(settings, frame).feature_table.inputs]


def make_noise(row_count=100, seed=0):
    values = np.random.default_rng(seed).normal(size=(row_count, 3))
    return pd.DataFrame(values, columns=["a", "b", "y"])


def score_nearest_neighbor(spec):
    """Return the mean test r2 of a model that memorizes, so that any leak raises it."""
    task, errors = gaexp.check(spec).task_groups[0].task, []
    for index in range(10):
        fold_data = task.create_repeat(0, index).get_fold_data(0)
        train, test = fold_data.data.train, fold_data.transform_rows(fold_data.fold.test)
        nearest = np.square(test.x[:, None] - train.x).sum(axis=2).argmin(axis=1)
        errors.append(np.square(train.y[nearest] - test.y).mean() / test.y.var(axis=0).mean())
    return 1 - np.mean(errors)


@pytest.mark.parametrize(
    ("name", "span", "fragments"),
    [
        ("lag-across-stations", "date", ["group = station", "group = none"]),
        ("repeated-subjects", "d", ["group = patient", "group = none"]),
        ("series-without-time", "d", ["time = date", "time = none"]),
        ("target-as-code", "d", ["all(except = [churn_code])", "[all, churn_code]"]),
        ("target-copy-with-blank", "d", ["all(except = [y_copy])", "[all, y_copy]"]),
        ("target-in-other-units", "d", ["all(except = [temp_f])", "[all, temp_f]"]),
    ],
)
def test_leak_is_error_that_names_both_fixes(get_spec_errors, name, span, fragments):
    (error,) = get_spec_errors(load_case(name))
    assert (error.code, error.span.text) == ("data-leakage", span)
    for fragment in fragments:
        assert fragment in error.hint
        gaexp.check(load_case(name, fragment if "all" not in fragment else f"inputs = {fragment}"))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("duplicate-rows", ""),
        ("identifier-from-1001", ""),
        ("identifier-with-gap", ""),
        ("repeated-subjects", "group = patient"),
        ("series-without-time", "time = date"),
    ],
)
def test_memorizing_model_has_no_skill_on_noise(name, settings):
    assert score_nearest_neighbor(load_case(name, settings)) < 0


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("duplicate-rows", "group = none"),
        ("repeated-subjects", "group = none"),
        ("series-without-time", "time = none"),
    ],
)
def test_none_shuffles_rows_and_is_reported(name, settings):
    spec = load_case(name, settings)
    assert score_nearest_neighbor(spec) > 0.7
    task = gaexp.check(spec).task_groups[0].task
    assert f"the spec declares that the rows are independent ({settings})" in task.describe(0)


def test_windows_of_interleaved_stations_stay_within_group():
    task = gaexp.check(load_case("lag-across-stations", "group = station")).task_groups[0].task
    features = task.feature_table
    assert len(features) == 58
    assert max(features.y.max(), *(column.values.max() for column in features.inputs)) < 50


def test_flag_is_not_described_as_imputed():
    lines = gaexp.check(load_case("flag-said-to-be-filled")).task_groups[0].task.describe(0)
    assert "tutored is a flag, whose 18 blanks mean no" in lines
    assert not any("imputed" in line for line in lines)


def test_constant_target_is_rejected_only_for_undefined_metric(get_spec_errors):
    (error,) = get_spec_errors(spec := load_case("two-rows-constant-target"))
    assert (error.code, error.span.text) == ("insufficient-data", "r2")
    assert error.message.startswith("2 rows with a constant target cannot be compared on r2")
    gaexp.check(spec.replace("r2", "rmse"))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("case", np.arange(100) + 5000),
        ("case", np.arange(100)[::-1]),
        ("case", 10 * np.arange(100)),
        ("case", np.r_[1:51, 9001:9051]),
        ("case", np.r_[1:100, 99]),
        ("case", np.r_[1:50, np.nan, 51:101]),
        ("case", np.random.default_rng(0).permutation(150)[:100]),
        ("case", np.sort(np.random.default_rng(0).choice(10**5, 100, replace=False)) + 10**6),
        ("case", np.random.default_rng(0).permutation(300)[:100] + 1001),
        ("case", np.random.default_rng(0).permutation(np.r_[1001:1150:3, 9001:9150:3])),
        ("customer_id", np.random.default_rng(0).choice(10**9, 100)),
        ("PatientID", np.arange(100) // 2),
    ],
)
def test_all_omits_identifier(name, values):
    assert list_inputs("target = y", make_noise().assign(**{name: values})) == ["a", "b"]


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(0).integers(18, 90, 100),
        np.sort(np.random.default_rng(0).integers(18, 90, 100)),
        np.random.default_rng(0).choice(5000, 100, replace=False),
        np.sort(np.random.default_rng(0).lognormal(12, 1, 100).round()),
    ],
)
def test_all_keeps_integer_measurement(values):
    assert list_inputs("target = y", make_noise().assign(paid=values)) == ["a", "b", "paid"]


def test_all_keeps_sole_input_of_curve_and_growing_column_of_time_series():
    x = np.arange(10, 60)
    assert list_inputs("target = y", pd.DataFrame({"x": x, "y": 2 * x})) == ["x"]
    frame = make_noise().assign(t=np.arange(100), people=10**6 + np.arange(100) ** 2)
    assert list_inputs("time = t, target = y", frame) == ["a", "b", "people"]


@pytest.mark.parametrize(
    ("target", "make_copy"),
    [
        ("y", lambda y: np.exp(3 * y)),
        ("y", lambda y: (-100 * y).round()),
        ("y", lambda y: np.r_[50, y[1:]]),
        ("y > 0", lambda y: np.where(y > 0, "high", "low")),
        ("y > 0", lambda y: np.where(y > 0, 1, np.nan)),
        ("y > 0", lambda y: np.r_[np.nan, 7 * (y[1:] > 0)]),
    ],
)
def test_all_rejects_near_copy_of_target(get_spec_errors, target, make_copy):
    frame = make_noise()
    frame["other"] = make_copy(frame.y.to_numpy())
    (error,) = get_spec_errors(make_spec(f"target = {target}"), data={"d": frame})
    assert error.code == "data-leakage"
    assert "input other " in error.message
    assert list_inputs(f"target = {target}, inputs = [all, other]", frame) == ["a", "b", "other"]


def test_all_keeps_strong_predictor_sparse_column_and_common_trend():
    frame = make_noise(400)
    assert len(list_inputs("target = y", frame.assign(c=frame.y + frame.a / 10))) == 3
    sparse = frame.assign(y=np.r_[1:9, np.zeros(392)], c=np.r_[np.zeros(392), 1:9])
    assert len(list_inputs("target = y", sparse)) == 3
    trends = (frame + 10).cumsum().assign(t=np.arange(400))
    assert list_inputs("time = t, target = y", trends) == ["a", "b"]


def make_subjects(seed, subject_count, size):
    rng = np.random.default_rng(seed)
    subjects = rng.permutation(subject_count * size) % subject_count
    values = rng.normal(size=(subject_count, 5))[subjects]
    values += rng.normal(0, 0.15, values.shape)
    return pd.DataFrame(values, columns=[*"abcey"]), subjects


@pytest.mark.parametrize(("subject_count", "size"), [(12, 20), (100, 2), (40, 150), (15_000, 3)])
@pytest.mark.parametrize("format_label", ["s{}".format, lambda code: 37 * code])
def test_guard_detects_repeated_subjects(get_spec_errors, subject_count, size, format_label):
    frame, subjects = make_subjects(0, subject_count, size)
    frame["who"] = [*map(format_label, subjects)]
    inputs = "[a, b, c, e]" if subject_count > 1000 else "all"
    (error,) = get_spec_errors(make_spec(f"inputs = {inputs}, target = y"), data={"d": frame})
    assert "group = who" in error.hint


def make_visits(seed=0, varying_count=0, jitter=0.0):
    """Return 5 visits of 40 patients, whose target is random per patient, and the patient codes."""
    rng, patients = np.random.default_rng(seed), np.arange(40).repeat(5)
    frame = pd.DataFrame(rng.normal(size=(200, varying_count))).add_prefix("x")
    return frame.assign(
        visit=np.tile(np.arange(5), 40),
        age=rng.integers(30, 80, 40)[patients],
        bmi=rng.normal(27, 4, 40).round(1)[patients] + rng.normal(0, jitter, 200),
        height=rng.normal(170, 9, 40).round()[patients],
        sex=rng.choice(["f", "m"], 40)[patients],
        y=rng.normal(size=40)[patients] + rng.normal(0, 0.2, 200),
    ), patients


@pytest.mark.parametrize("name", ["patient_id", "mrn"])
@pytest.mark.parametrize(("varying_count", "jitter"), [(0, 0), (3, 0.5), (20, 0.5)])
def test_guard_detects_subjects_despite_varying_inputs(
    get_spec_errors, name, varying_count, jitter
):
    frame, patients = make_visits(varying_count, varying_count, jitter)
    frame[name] = 100_000 + 7919 * patients
    (error,) = get_spec_errors(make_spec("target = y"), data={"d": frame})
    assert error.code == "data-leakage"
    assert f"group = {name} " in error.hint


@pytest.mark.parametrize(
    ("format_label", "expected"),
    [
        (lambda patient, visit: 100_000 + 7919 * patient, "who"),
        (lambda patient, visit: 1.011 + patient / 1000, "who"),
        (lambda patient, visit: f"A-P{patient}_V{visit}", "strip_suffix(who)"),
        (lambda patient, visit: None if visit else f"P{patient}", "fill_down(who)"),
        (lambda patient, visit: None if visit else 500 + 7 * patient, "fill_down(who)"),
    ],
)
@pytest.mark.parametrize("dropped_columns", [[], ["visit"]])
def test_hint_and_new_group_by_patient(
    get_spec_errors, tmp_path, format_label, expected, dropped_columns
):
    frame, patients = make_visits()
    frame.insert(0, "who", [*map(format_label, patients, frame.visit, strict=True)])
    frame = frame.drop(columns=dropped_columns)
    (error,) = get_spec_errors(make_spec("target = y"), data={"d": frame})
    assert f"Add group = {expected} " in error.hint
    features = make_task(f"target = y, group = {expected}", frame).feature_table
    assert features.groups.tolist() == patients.tolist()
    frame.to_csv(path := tmp_path / "visits.csv", index=False)
    spec_path = generate_spec(path, "y", output=tmp_path / "visits.gax")
    assert f"\n  group = {expected}  #" in spec_path.read_text()


def test_key_functions_keep_missing_values_and_text_without_separator():
    values = np.array([None, "a-1", None, "b", "-c", "d 1/x"], object)
    assert gaexp.fill_down(values).tolist() == [None, "a-1", "a-1", "b", "-c", "d 1/x"]
    assert gaexp.strip_suffix(values).tolist() == [None, "a", None, "b", "-c", "d 1"]


@pytest.mark.parametrize("formula", ["fill_down(1)", "strip_suffix(a)", 'strip_suffix("a-1")'])
def test_key_functions_reject_invalid_argument(get_spec_errors, formula):
    spec = make_spec(f"target = y, group = {formula}")
    (error,) = get_spec_errors(spec, data={"d": make_noise()})
    assert (error.code, error.span.text) == ("invalid-type", formula)


def test_note_counts_blanks_of_identifier():
    frame = make_noise().assign(who=[None if row % 5 else f"P{row}" for row in range(100)])
    expected = "who is not an input: it is different text in each row, except for 80 blanks"
    assert expected in make_task("target = y", frame).describe(0)


def test_guard_detects_few_large_subjects_despite_varying_inputs(get_spec_errors):
    frame, patients = make_visits(varying_count=5)
    frame = frame.assign(patient_id=[f"p{code}" for code in patients])[:60]
    frame = pd.concat([frame.assign(visit=frame.visit + 5 * index) for index in range(4)])
    frame[["x0", "x1", "x2"]] = make_noise(240).to_numpy()
    (error,) = get_spec_errors(make_spec("target = y"), data={"d": frame})
    assert "group = patient_id " in error.hint


def test_guard_accepts_subjects_whose_stable_inputs_explain_target():
    frame, patients = make_visits(varying_count=3)
    frame = frame.assign(patient_id=patients, y=10 * (frame.sex == "f") + frame.x0)
    frame = frame.drop(columns=["x0", "height"])
    assert make_task("target = y", frame).feature_table.groups is None


def test_guard_names_time_and_group_of_long_table(get_spec_errors):
    frame = make_noise(200).assign(site=["north", "south"] * 100)
    frame["day"] = pd.date_range("2020-01-01", periods=100).repeat(2)
    frame["y"] = frame.groupby("site").y.cumsum() + 1000 * (frame.site == "north")
    (error,) = get_spec_errors(make_spec("target = y"), data={"d": frame})
    assert "time = day and group = site" in error.hint
    (error,) = get_spec_errors(make_spec("target = y, time = day"), data={"d": frame})
    assert error.code == "invalid-time-column"
    assert "group = site" in error.hint


def test_independent_events_may_share_a_date(get_spec_errors):
    frame = make_noise(300).assign(day=pd.date_range("2020-01-01", periods=100).repeat(3))
    frame["y"] += np.arange(300) / 30
    (error,) = get_spec_errors(make_spec("target = y"), data={"d": frame})
    assert "time = day and, because dates repeat, group = none" in error.hint
    task = make_task("target = y, time = day, group = none, split = in_order(10, 10)", frame)
    assert task.get_metadata(0)["rows"] == {"train": 282, "validation": 9, "test": 9}


@pytest.mark.parametrize("seed", range(20))
def test_guards_accept_independent_rows(seed):
    rng = np.random.default_rng(seed)
    frame = make_noise(row_count := int(rng.integers(20, 400)), seed)
    frame["dose"] = rng.integers(0, 15, row_count)
    frame["size"] = (10 * frame.a + rng.normal(size=row_count)).round()
    frame["region"] = rng.choice(list("abcdefghijkl"), row_count)
    frame["day"] = np.datetime64("2020-01-01") + rng.integers(0, 90, row_count).astype("m8[D]")
    frame["y"] = rng.standard_t(2, row_count) + frame.dose + frame["size"]
    assert make_task("target = y", frame.sort_values("y")).feature_table.groups is None


@pytest.mark.parametrize(
    ("level_count", "column_count", "row_count"),
    [(2, 2, 400), (5, 4, 2000), (12, 2, 500), (3, 6, 300)],
)
def test_discrete_columns_repeat_by_chance(level_count, column_count, row_count):
    values = np.random.default_rng(0).integers(0, level_count, (row_count, column_count))
    frame = pd.DataFrame(values).add_prefix("x").assign(y=values.sum(axis=1) % 3)
    assert make_task("target = category(y)", frame).feature_table.groups is None


def test_correlated_ratings_repeat_by_chance():
    rng = np.random.default_rng(0)
    ratings = (3 + rng.normal(size=(2000, 1)) + rng.normal(0, 0.6, (2000, 9))).round().clip(1, 5)
    frame = pd.DataFrame(ratings).add_prefix("q")
    assert frame.duplicated().sum() > 100
    assert make_task("target = q0", frame).feature_table.groups is None


def test_two_adjacent_rows_of_rare_class_are_no_dependence():
    frame = make_noise(60).assign(day=pd.date_range("2020-01-01", periods=60))
    frame["town"] = [f"t{row // 2}" for row in range(60)]
    frame["y"] = np.where(frame.town == "t7", "yes", "no")
    assert list_inputs("target = y", frame) == ["a", "b", "town"]


def test_seasons_are_not_interleaved_series():
    frame = make_noise(120).assign(t=pd.date_range("1990-01-01", periods=120, freq="QS"))
    frame = frame.assign(season=[*"wxyz"] * 30, y=frame.y + np.tile([0, 50, 90, 20], 30))
    assert list_inputs("time = t, inputs = y, target = ahead(y, 1)", frame) == ["y"]


@pytest.mark.parametrize(
    "name", ["ames", "bike", "caravan", "churn", "concrete", "diamonds", "student"]
)
def test_guards_accept_reference_table(reference_data_directory, name):
    path = reference_data_directory / "tables" / f"{name}.csv"
    spec = make_spec("target = target").replace("d.csv", path.as_posix())
    features = gaexp.check(spec).task_groups[0].task.feature_table
    assert len(features.inputs) == len(features.table.columns) - 1

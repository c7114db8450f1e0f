"""Predicting new rows, from Python and from a file."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

import gaexp
from gaexp.inference import pipeline
from gaexp.model_export.model_file import load_model_and_table, serialize_model
from gaexp.model_export.predict import format_predictions, predict_file

GRADE_SETTINGS = "inputs = [hours, school], target = mark, outcomes { passes = mark >= 3 }"


@pytest.fixture(scope="module")
def grade_model(train_on_frame):
    return train_on_frame(GRADE_SETTINGS).model("t")


@pytest.fixture(scope="module")
def river():
    dates = pd.date_range("2020-01-01", periods=200)
    return pd.DataFrame({"date": dates, "Q": np.random.default_rng(0).uniform(0, 100, 200)})


def parse_rows(predicted, delimiter=","):
    text = io.StringIO(predicted.content.decode(), newline="")
    return list(csv.DictReader(text, delimiter=delimiter))


@pytest.mark.parametrize(
    "trainer", ["linear", "backprop { epochs = 20 }", "rbf", "som then counterpropagation"]
)
def test_saved_model_reproduces_reported_test_metrics(train_on_frame, students, tmp_path, trainer):
    results = train_on_frame(f"{GRADE_SETTINGS}, split = in_order", trainer=trainer)
    gaexp.export(results, tmp_path / "m.gaxm", "t")
    test_rows = students.iloc[-30:]
    predictions = gaexp.load_model(tmp_path / "m.gaxm").predict(test_rows[["school", "hours"]])
    reported = results.trials.iloc[0]
    assert np.sqrt(np.mean((predictions.predicted - test_rows.mark) ** 2)) == pytest.approx(
        reported["test.rmse"]
    )
    assert (
        test_rows.mark.between(predictions.low, predictions.high).mean()
        == reported["test.coverage"]
    )
    assert predictions.passes.mean() == pytest.approx(reported["test.rate.passes"])


def test_predict_is_independent_of_chunk_size(grade_model, students, monkeypatch):
    expected = grade_model.predict(students)
    monkeypatch.setattr(pipeline, "PREDICTION_CHUNK_SIZE", 7)
    pd.testing.assert_frame_equal(grade_model.predict(students), expected)


def test_predict_imputes_missing_values_and_skips_empty_row(grade_model):
    median = grade_model.preprocessor.encoders[0].fill_value
    new = pd.DataFrame({"hours": [None, median, 3, 3, None], "school": ["B", "B", None, "A", None]})
    with pytest.warns(UserWarning, match="imputed 1 missing value of"):
        predictions = grade_model.predict(new)
    assert predictions.predicted[0] == pytest.approx(predictions.predicted[1])
    assert predictions.predicted[2] == pytest.approx(predictions.predicted[3])
    assert predictions.loc[4].isna().all()
    assert predictions.attrs["notes"] == [
        "no prediction for 1 row with no inputs (line 5)",
        f"imputed 1 missing value of hours with {median:g} (line 1)",
        'imputed 1 missing value of school with "A" (line 3)',
    ]


def test_predict_gives_unknown_category_the_average_effect(grade_model):
    with pytest.warns(UserWarning, match=r"unknown category.*\(line 4\)"):
        predictions = grade_model.predict(
            pd.DataFrame({"hours": 5, "school": ["01", "A", "B", "Z"]})
        )
    frequencies = grade_model.preprocessor.encoders[1].frequencies
    assert predictions.predicted[3] == pytest.approx(predictions.predicted[:3] @ frequencies)


def test_predict_matches_category_ignoring_case(grade_model):
    predictions = grade_model.predict(pd.DataFrame({"hours": 5, "school": ["B", "b"]}))
    assert predictions.predicted[0] == predictions.predicted[1]


def test_predict_warns_of_out_of_range_value(grade_model):
    with pytest.warns(UserWarning, match="hours is far outside"):
        grade_model.predict(pd.DataFrame({"hours": [300], "school": "B"}))


def test_predict_reports_missing_column_named_like_a_constant(train_on_frame, students):
    model = train_on_frame(
        "inputs = [e], target = mark", students.rename(columns={"hours": "e"})
    ).model("t")
    with pytest.raises(gaexp.Refusal, match='"e"') as raised:
        model.predict(students)
    assert raised.value.code == "unknown-column"


def test_predict_forecasts_last_row_and_skips_rows_without_lags(train_on_frame, river):
    settings = "time = date, inputs = [lag(Q, 0..2)], target = ahead(Q, 1..2)"
    model = train_on_frame(settings, river).model("t")
    expected = model.predict(river)
    assert list(expected) == [
        *(f"{name}.Q+{n}" for name in ("predicted", "low", "high") for n in (1, 2)),
        "out_of_range",
    ]
    shuffled = river.iloc[[199, 190, 192, 191, 197, 198, 195]]
    predictions = model.predict(shuffled)
    assert predictions.index.tolist() == shuffled.index.tolist()
    pd.testing.assert_frame_equal(predictions.dropna(), expected.loc[[199, 192]])
    assert predictions.attrs["notes"][0].startswith("no prediction for 5 rows with a missing input")
    assert model.predict(river.iloc[:1]).isna().all(axis=None)
    assert model.predict(river.iloc[::2]).isna().all(axis=None)


def test_predict_applies_only_input_conditions_of_where(train_on_frame, river):
    frame = river.assign(checked=1)
    where = 'where = Q > 50 and date < "2020-06-01" and checked == 1'
    model = train_on_frame(
        f"time = date, {where}, inputs = [Q], target = ahead(Q, 1)", frame
    ).model("t")
    predictions = model.predict(river[["Q"]])
    assert predictions.predicted.notna().tolist() == (river.Q > 50).tolist()
    assert "outside where = Q > 50" in predictions.attrs["notes"][0]
    assert model.predict(river[["Q"]].clip(40), ignore_where=True).predicted.notna().all()


def test_predict_file_classifies_unknown_seismic_event_as_explosion(specs_directory, tmp_path):
    results = gaexp.run(
        specs_directory / "seismic.gax", set=["repeats=1"], store=tmp_path, workers=1
    )
    rows = parse_rows(
        predict_file(results.model("linear"), specs_directory / "data/eqexp_magnitudes.csv")
    )
    assert [row["predicted"] for row in rows] == [row["type"] for row in rows[:-1]] + ["explosion"]


def test_predict_file_of_som_adds_unit_cluster_and_distance(train_on_frame, write_file):
    results = train_on_frame("inputs = [hours], missing = drop", trainer="som { clusters = 2 }")
    first, second = parse_rows(
        predict_file(results.model(), write_file("new.csv", "id,hours\n1,3\n2,\n"))
    )
    assert list(first) == ["id", "hours", "unit", "cluster", "distance", "out_of_range"]
    assert first["unit"].isdigit()
    assert second["unit"] == ""


def test_predict_file_preserves_cells_and_applies_training_types(grade_model, write_file):
    text = 'Name;School;HOURS;mark;low\n"Ng; An";01;2,50;?;007\nÖz;01;-0,5;x;1\n'
    rows = parse_rows(predict_file(grade_model, write_file("new.csv", text)), ";")
    assert [list(row.values())[:5] for row in rows] == [
        ["Ng; An", "01", "2,50", "?", "007"],
        ["Öz", "01", "-0,5", "x", "1"],
    ]
    assert list(rows[0])[5:] == ["predicted", "low_2", "high", "passes", "out_of_range"]
    expected = grade_model.predict(pd.DataFrame({"hours": [2.5, -0.5], "school": "01"}))
    predicted = [float(row["predicted"].replace(",", ".")) for row in rows]
    assert predicted == [float(f"{value:.7g}") for value in expected.predicted]


def test_predict_file_escapes_spreadsheet_formulas(train_on_frame, students, tmp_path):
    frame = students.assign(kind=np.where(students.mark > 3, "=1+1", "@b"))
    model = train_on_frame("inputs = [hours], target = kind", frame).model("t")
    formulas, harmless = ["=A1", "+A1", "-1+A1", "@SUM(1)"], ["-5", "+1.5e3", "-", "a=b"]
    pd.DataFrame({"=remark": formulas + harmless, "hours": 9}).to_csv(
        tmp_path / "n.csv", index=False
    )
    rows = parse_rows(predict_file(model, tmp_path / "n.csv"))
    assert [row["'=remark"] for row in rows] == [f"'{cell}" for cell in formulas] + harmless
    assert rows[0]["predicted"] == "'=1+1"


def test_predict_file_formats_typed_cells(grade_model, tmp_path):
    days = pd.to_datetime(["2020-01-31", None])
    frame = pd.DataFrame({"day": days, "hours": [7, 2.5], "school": "A", "id": [10**17 + 1, 2]})
    frame.to_parquet(tmp_path / "new.parquet")
    rows = parse_rows(predict_file(grade_model, tmp_path / "new.parquet"))
    assert [list(row.values())[:4] for row in rows] == [
        ["2020-01-31", "7", "A", "100000000000000001"],
        ["", "2.5", "A", "2"],
    ]


def test_predict_file_reports_skipped_lines(grade_model, write_file):
    text = "name,school,hours,fee\nAn,A,1,5\nBo,B,2,6\nCy,A,4,7\nSource: own survey\n"
    notes = predict_file(grade_model, write_file("new.csv", text)).notes
    assert notes == ["predicted 3 of 3 rows", notes[1]]
    assert notes[1].startswith("skipped line 5: a footnote")


def test_predict_file_rejects_unparseable_input_at_its_line(grade_model, write_file):
    with pytest.raises(gaexp.SpecError, match=r"line 3 .*lots"):
        predict_file(grade_model, write_file("new.csv", "hours,school\n1,B\nlots,B\n"))


def test_predict_file_of_points_model_reads_points_and_csv(write_file):
    points = write_file("p.txt", "1\n6\n0 1\n1 3\n2 5\n3 7\n4 9\n5 11\n")
    spec = write_file(
        "p.gax", 'dataset d { source = points("p.txt"), split = none }\ntrainer t = linear'
    )
    model = gaexp.run(spec, workers=1).model("t")
    row = parse_rows(predict_file(model, points))[2]
    assert (row["x1"], float(row["predicted"])) == ("2", pytest.approx(5))
    (row,) = parse_rows(predict_file(model, write_file("new.csv", "x1\n1.5\n")))
    assert float(row["predicted"]) == pytest.approx(4)


def test_large_file_gives_same_output_in_threads(grade_model, write_file, tmp_path, monkeypatch):
    path = write_file("new.csv", "id,hours,school\n" + "=r,1.50,A\nq,,B\n" * 600)
    expected = predict_file(grade_model, path)
    (tmp_path / "m.gaxm").write_bytes(serialize_model(grade_model))
    monkeypatch.setattr("gaexp.utils.threads.MIN_PARALLEL_SIZE", 1)
    monkeypatch.setattr("gaexp.io.line_buffer.BLOCK_BYTES", 100)
    pipeline, table = load_model_and_table(tmp_path / "m.gaxm", path)
    assert format_predictions(pipeline, table, 0.9, ignore_where=False) == expected
    assert expected.content.split(b"\r\n")[1].startswith(b"'=r,1.50,A,")


def test_predict_file_resolves_small_interval_of_large_target(train_on_frame, write_file):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": (x := rng.random(200)), "y": 1e7 + x + rng.normal(0, 0.01, 200)})
    model = train_on_frame("target = y", frame).model("t")
    (row,) = parse_rows(predict_file(model, write_file("new.csv", "x\n0.25\n")))
    assert float(row["predicted"]) == pytest.approx(1e7 + 0.25, abs=0.01)
    assert float(row["low"]) < float(row["predicted"]) < float(row["high"])

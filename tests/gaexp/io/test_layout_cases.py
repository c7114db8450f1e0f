"""Small files whose rows are easy to misplace, each with a spec."""

import csv
import io
from pathlib import Path

import pytest

import gaexp
from gaexp.model_export.predict import predict_file

CASES = Path(__file__).parent / "layout_cases"


def read_case(name, **settings):
    (path,) = (p for p in (CASES / name).iterdir() if p.name not in ("case.gax", "new.csv"))
    return gaexp.read_table(path, **settings)


def predict_new_rows(spec):
    content = predict_file(gaexp.run(spec, workers=1).model("linear"), spec.with_name("new.csv"))
    return list(csv.DictReader(io.StringIO(content.content.decode())))


@pytest.mark.parametrize(
    ("name", "header", "names", "row_count", "skipped_lines"),
    [
        ("total-in-first-row", None, "region a y", 40, [2]),
        ("subtotal-rows", None, "region a y", 60, [22, 43, 64]),
        ("row-of-full-marks", None, "pupil number group quiz exam", 24, [2]),
        ("category-named-average", None, "condition a y", 60, []),
        ("optional-last-cell", ["day", "flow", "note"], "day flow note", 60, []),
        ("one-name-too-many", None, "Tag Mittel Spitze Einheit", 50, []),
        ("details-above-unnamed-rows", ["day", "flow"], "day flow", 50, []),
        ("site-table-above-readings", None, "well day depth", 40, []),
        ("blanks-and-tabs", None, "yr mo dy rain heat", 40, []),
        ("arff-file", ["mass", "shine", "kind"], "mass shine kind", 40, []),
    ],
)
def test_case_has_expected_rows(name, header, names, row_count, skipped_lines):
    table = read_case(name, header=header)
    assert (list(table.columns), len(table), table.parse_errors) == (names.split(), row_count, {})
    assert [*lines for lines in table.skipped_rows.values()] == skipped_lines
    assert table.skipped_row_count == len(skipped_lines)
    gaexp.check(CASES / name / "case.gax")


def test_possible_points_are_not_training_data(copy_case):
    trials = gaexp.run(copy_case("row-of-full-marks"), workers=1).trials
    assert trials[trials.arm == "fit"]["train.rmse"].item() == pytest.approx(2.043, abs=5e-4)


def test_optional_cells_stay_in_their_column():
    table = read_case("optional-last-cell", header=["day", "flow", "note"])
    assert table.line_numbers[table.columns["note"] == "X"].tolist() == [21, 22, 23]
    assert table.line_numbers[gaexp.is_missing(table.columns["flow"])].tolist() == [21, 22, 23]


def test_name_without_cells_is_reported():
    table = read_case("one-name-too-many")
    assert "no cells for Stand" in table.notes[0]
    assert table.columns["Mittel"][1] == 5.73


def test_predict_keeps_last_row_of_category_named_average(copy_case):
    rows = predict_new_rows(copy_case("category-named-average"))
    assert [row["condition"] for row in rows] == ["Good", "Poor", "Good", "Average"]
    assert float(rows[-1]["predicted"]) == pytest.approx(5.8, abs=0.1)


def test_unbalanced_quotes_need_a_setting():
    with pytest.raises(gaexp.Refusal, match=r"(?s)line 12 .* line 42.*quoting = false") as raised:
        read_case("unbalanced-quotes")
    assert (raised.value.code, raised.value.at) == ("invalid-layout", "path")
    names = read_case("unbalanced-quotes", quoting=False).columns["name"]
    assert (len(names), names[10], names[40]) == (60, '"Big Al', '5 ft 11"')
    assert len(read_case("unbalanced-quotes", quoting=True)) == 30


def test_windows_1251_needs_encoding(copy_case):
    with pytest.raises(gaexp.SpecError, match='encoding = "cp1251"') as raised:
        gaexp.run(copy_case("windows-1251"), workers=1)
    assert [error.code for error in raised.value.diagnostics] == ["invalid-encoding"]
    spec = copy_case("windows-1251", 'encoding = "cp1251"')
    rows = predict_new_rows(spec)
    assert [(row["name"], row["predicted"]) for row in rows] == [
        ("Иванов", "да"),
        ("Петров", "нет"),
    ]
    spec.with_name("new.csv").write_text(
        gaexp.read_text(spec.with_name("new.csv"), "cp1251"), "utf-8"
    )
    assert predict_new_rows(spec) == rows

"""Small files whose cells are easy to misread, each with a spec, from `check` to `predict`."""

import csv
import io
import re
from pathlib import Path

import pytest

import gaexp
from gaexp.model_export.predict import predict_file
from gaexp.scaffolding.spec_generator import generate_spec

CASES = Path(__file__).parent / "value_cases"


def get_metric(spec, arm, metric):
    trials = gaexp.run(spec, workers=1).trials
    return trials[trials.arm == arm][metric].mean()


def read_times(spec, **settings):
    (path,) = spec.parent.glob("*.csv")
    times = next(iter(gaexp.read_table(path, **settings).columns.values()))
    assert (times[1:] > times[:-1]).all()
    return [str(time)[:10] for time in times[[0, -1]]]


@pytest.mark.parametrize(
    ("name", "message", "setting"),
    [
        ("missing-code-999-9", "line 2 of data.csv has 999.9 in column flow", "missing = 999.9"),
        ("missing-code-minus-100", "line 102 of gauge.csv has -100", "missing = -100"),
        ("missing-code-minus-200", "line 2 of data.csv has -200 in column y", "missing = -200"),
        ("missing-code-minus-200", "line 2 of data.csv has -200 in column y", "real = -200"),
        ("two-digit-years-before-1940", "be 1936-01-15 or 2036-01-15", "century_start = 1936"),
        ("six-digit-dates", "line 62 of flows.csv has the time 991231", 'date_format = "%y%m%d"'),
        ("class-named-na", 'line 4 of data.csv has "NA" in column y', "text = [y]"),
        ("class-named-na", 'line 4 of data.csv has "NA" in column y', 'missing = "NA"'),
        ("category-named-null", 'line 6 of data.csv has "null"', "text = [allele]"),
        ("percent-sign-on-some-cells", 'line 6 of attendance.csv has "44" in column present', ""),
        ("mixed-currencies", 'line 3 of data.csv has "¥72" in column price', ""),
    ],
)
def test_check_reports_ambiguous_cell_and_setting_that_resolves_it(
    copy_case, get_spec_errors, name, message, setting
):
    error = get_spec_errors(copy_case(name))[0]
    assert (error.code, error.span is not None) == ("ambiguous-value", True)
    assert message in error.message
    if setting:
        assert setting in error.hint
        gaexp.check(copy_case(name, setting))


def test_declared_sentinel_gives_expected_persistence_score(copy_case):
    spec = copy_case("missing-code-minus-100", "missing = -100")
    assert get_metric(spec, "persistence", "test.nse") == pytest.approx(0.2584, abs=5e-5)


@pytest.mark.parametrize("name", ["merged-label-cells", "long-codes-merge"])
def test_linear_model_fits_exactly_if_categories_are_intact(copy_case, name):
    assert get_metric(copy_case(name), "fit", "train.rmse") == pytest.approx(0, abs=1e-6)


def test_century_start_orders_two_digit_years(copy_case):
    spec = copy_case("two-digit-years-before-1940")
    assert read_times(spec, century_start=1900) == ["1936-01-15", "1945-12-15"]


@pytest.mark.parametrize("has_leading_zeros", [True, False])
def test_date_format_orders_six_digit_dates(copy_case, has_leading_zeros):
    spec = copy_case("six-digit-dates")
    if not has_leading_zeros:
        path = spec.with_name("flows.csv")
        path.write_text(re.sub(r"(?m)^0+", "", path.read_text()))
    assert read_times(spec, date_format="%y%m%d") == ["1999-11-01", "2000-02-28"]


def test_generate_spec_reports_six_digit_dates(copy_case):
    path = copy_case("six-digit-dates").with_name("flows.csv")
    with pytest.raises(gaexp.SpecError, match='date_format = "%y%m%d"'):
        generate_spec(path, "flow", "day", path.with_name("new.gax"))


def test_dekads_are_consecutive_steps(copy_case, run_cli):
    output = run_cli("check", copy_case("ten-day-periods")).stdout
    assert "2014-01-01 to 2015-12-21 in steps of a third of a month" in output
    assert "48 training, 9 validation and 11 test rows" in output


@pytest.mark.parametrize("cells", [["5", "-999", "9999"], ["5", "-200", "-200"]])
def test_predict_flags_sentinel_rows_without_predicting(copy_case, cells):
    spec = copy_case("predict-missing-code")
    (path := spec.with_name("new.csv")).write_text("\n".join(["temp", *cells]))
    predicted = predict_file(gaexp.run(spec, workers=1).model("linear"), path)
    valid, *flagged = csv.DictReader(io.StringIO(predicted.content.decode()))
    assert float(valid["predicted"]) == pytest.approx(10, abs=0.5)
    assert valid["out_of_range"].lower() == "false"
    for row in flagged:
        assert (row["predicted"], row["low"], row["out_of_range"].lower()) == ("", "", "true")
    assert predicted.notes[0] == "predicted 1 of 3 rows"
    assert "looks like a missing-value code (lines 3, 4)" in predicted.notes[1]


def test_predict_rejects_percentage_without_sign(copy_case):
    spec = copy_case("predict-without-percent-sign")
    with pytest.raises(gaexp.SpecError, match=r"line 2 of new\.csv has 50 in column") as raised:
        predict_file(gaexp.run(spec, workers=1).model("linear"), spec.with_name("new.csv"))
    assert [error.code for error in raised.value.diagnostics] == ["ambiguous-value"]

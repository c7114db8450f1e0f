"""Datasets from a file: its settings, parse errors, `all`, and forecasting."""

import pytest

import gaexp

FLOWS = [(n * 7) % 11 + n for n in range(30)]


@pytest.fixture
def write_spec(write_file):
    """Write a table with `columns`, and a spec that reads it."""

    def write(settings, source="", **columns):
        rows = [columns, *zip(*columns.values(), strict=True)]
        write_file("t.csv", "".join(";".join(map(str, row)) + "\n" for row in rows))
        dataset = f'dataset d {{\nsource = file("t.csv"{source})\n{settings}\n}}'
        return write_file("s.gax", f"{dataset}\ntrainer fit = linear\n")

    return write


def load_task(path):
    return gaexp.check(path).task_groups[0].task


def test_file_source_accepts_every_setting(write_spec):
    source = """, delimiter = ";", decimal = ",", header = [day, code, `flow rate`], sheet = 1,
        missing = [-200, "dry"], date_format = "%m/%d/%Y", encoding = "utf-8", text = [code]"""
    days = [f"01/{day:02}/2020" for day in range(1, 11)]
    flows = ["1,500", "dry", -200, *range(7)]
    path = write_spec("target = `flow rate`", source, a=days, b=["01", "02"] * 5, c=flows)
    description = "\n".join(load_task(path).describe(0))
    assert "from 2020-01-01 to 2020-01-10" in description
    assert 'text, 2 values: "01", "02"' in description
    assert "dropped 2 rows without a target" in description


@pytest.mark.parametrize(
    "settings",
    [
        "target = y",
        "target = y, inputs = [a, log(B)]",
        "target = b, inputs = [a]",
        "target = y, inputs = [a], where = b > 0",
        "target = y, inputs = [a], time = b",
        "target = y, inputs = [a], split = marked(test = b > 20)",
    ],
)
def test_parse_error_fails_spec_that_uses_the_column(write_spec, get_spec_errors, settings):
    path = write_spec(settings, a=FLOWS[::-1], b=[*range(5, 34), "broken"], y=FLOWS)
    (error,) = get_spec_errors(path)
    assert error.code == "unparseable-value"
    assert error.message.startswith('line 31 of t.csv has "broken"')
    assert error.message.endswith("column b")
    assert error.span is not None


@pytest.mark.parametrize("inputs", ["[a]", "all(except = [b])"])
def test_parse_error_in_unused_column_is_only_noted(write_spec, inputs):
    path = write_spec(
        f"target = y, inputs = {inputs}", a=FLOWS[::-1], b=[*range(29), "broken"], y=FLOWS
    )
    assert "cannot be used: line 31" in "\n".join(load_task(path).describe(0))


def test_all_excludes_identifiers_dates_and_empty_columns(write_spec):
    path = write_spec(
        "target = y",
        row=range(1, 31),
        name=[f"pupil{n}x" for n in range(30)],
        born=["01/02/2003"] * 30,
        spare=[""] * 30,
        a=FLOWS[::-1],
        y=FLOWS,
    )
    assert {
        "row is not an input: it is a row counter",
        "name is not an input: it is different text in each row",
        "born is not an input: it is a date",
        "spare is not an input: it is empty",
        "inputs: a",
    } <= set(load_task(path).describe(0))


def test_windows_follow_calendar_months_and_stop_at_gap(write_spec):
    months = [n for n in range(30) if n != 4][::-1]
    path = write_spec(
        "time = date(year, month), split = none, "
        "inputs = [all, lag(Q, 1)], target = ahead(Q, 1..2)",
        year=[2019 + n // 12 for n in months],
        month=[n % 12 + 1 for n in months],
        Q=[FLOWS[n] for n in months],
    )
    data = load_task(path).create_repeat(0, 0).get_fold_data(0).data
    valid_rows = [1, *range(6, 28)]
    assert [feature.name for feature in (*data.inputs, *data.targets)] == ["Q", "Q-1", "Q+1", "Q+2"]
    assert data.train.raw.tolist() == [[FLOWS[n], FLOWS[n - 1]] for n in valid_rows]
    assert data.train.y.tolist() == [FLOWS[n + 1 : n + 3] for n in valid_rows]


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ("time = t, inputs = [lag(Q, -1)], target = ahead(Q, 2)", "invalid-value"),
        ("time = t, inputs = [ahead(Q, 1)], target = ahead(Q, 2)", "data-leakage"),
        ("time = t, inputs = [lag(peak_ahead(Q, 3), 1)], target = ahead(Q, 2)", "data-leakage"),
        ("time = t, where = ahead(Q, 1) > 3, target = ahead(Q, 1)", "data-leakage"),
        ("time = t, inputs = [lag(Q, 0..1)], target = Q", "data-leakage"),
        ("time = t, target = ahead(Q, 1), split = random", "data-leakage"),
    ],
)
def test_dataset_rejects_data_leakage(write_spec, get_spec_errors, settings, code):
    error = get_spec_errors(write_spec(settings, t=range(30), Q=FLOWS))[0]
    assert error.code == code


def test_lag_requires_time_setting(write_spec, get_spec_errors):
    error = get_spec_errors(write_spec("inputs = [lag(Q, 1)], target = Q", Q=FLOWS))[0]
    assert error.code == "invalid-formula"
    assert "time" in f"{error.message} {error.hint}"


def test_date_function_combines_date_and_time_of_day(reference_data_directory):
    path = reference_data_directory / "untidy/AirQualityUCI.csv"
    spec = f"""
    dataset air {{
      source = file("{path.as_posix()}", missing = -200)
      time = date(Date, Time), inputs = [T], target = ahead(T, 1)
    }}
    trainer fit = linear
    """
    description = load_task(spec).describe(0)
    assert "time: 2004-03-10 18:00 to 2005-04-04 14:00 in steps of 1 hour" in description

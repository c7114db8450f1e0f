"""`gaexp new`: generating a spec for a data file, and copying an example."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gaexp
from gaexp.scaffolding.spec_generator import generate_spec
from gaexp.scaffolding.templates import copy_example, get_example_plugin, list_examples

ROW_COUNT = 120


@pytest.fixture(autouse=True)
def change_to_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_csv(name="my data.csv", **columns):
    rng = np.random.default_rng(0)
    pd.DataFrame(columns | {"x": rng.random(ROW_COUNT), "y": rng.random(ROW_COUNT)}).to_csv(
        name, index=False
    )
    return Path(name)


def describe_task(spec):
    task = gaexp.check(spec).task_groups[0].task
    data = task.create_repeat(0, 0).get_fold_data(0).data
    return task.type, *(
        [feature.name for feature in features] for features in (data.inputs, data.targets)
    )


def test_new_command_writes_runnable_forecast(run_cli, specs_directory):
    process = run_cli(
        "new", specs_directory / "data/fulda_climate.csv", "--target", "q", "--time", "date"
    )
    assert "Next: gaexp run fulda_climate.gax" in process.stdout
    run = run_cli("run", "fulda_climate.gax", "--json", "--set", "repeats=1", "--workers", "1")
    errors = {
        trial["arm"]: trial["metrics"]["test.rmse"] for trial in json.loads(run.stdout)["trials"]
    }
    assert errors.keys() == {"bp", "search", "ga_bp", "persistence", "linear", "constant"}
    assert errors["ga_bp"] < errors["persistence"]


@pytest.mark.parametrize(
    ("target", "values", "task_type"),
    [
        ("air temp (°C)", np.arange(ROW_COUNT) % 17 / 3, "regression"),
        ("not", ["a", "b", "c"] * 40, "classes"),
        ('passed "well"', [0, 1] * 60, "classes"),
        ("class", [1, 2, 3] * 40, "classes"),
        ("rooms", [1, 2, 3] * 40, "regression"),
    ],
)
def test_generate_spec_infers_task_type_from_target(target, values, task_type):
    spec = generate_spec(write_csv(**{target: values}), target)
    assert describe_task(spec)[:2] == (task_type, ["x", "y"])


def test_generate_spec_excludes_unusable_columns_with_reason():
    data = write_csv(
        depth=["dry", *range(ROW_COUNT - 1)],
        town=[f"town {n // 2}x" for n in range(ROW_COUNT)],
        flow=np.arange(ROW_COUNT) % 13 / 2,
        copy=np.arange(ROW_COUNT) % 13 / 2,
    )
    spec = generate_spec(data, "flow")
    assert describe_task(spec) == ("regression", ["x", "y"], ["flow"])
    assert re.search(r'# depth is excluded: .*line 2\b.*"dry"', spec.read_text())


def test_generate_spec_combines_date_and_time_of_day():
    times = pd.date_range("2020-01-01", periods=ROW_COUNT, freq="h")
    spec = generate_spec(write_csv(day=times.date, hour=times.time), "y", "day")
    assert "time = date(day, hour)" in spec.read_text()
    assert describe_task(spec)[1:] == (["x", "y", "y-1", "y-2"], ["y+1"])


def test_generate_spec_accepts_time_formula():
    data = write_csv(year=2000 + np.arange(ROW_COUNT) // 12, month=np.arange(ROW_COUNT) % 12 + 1)
    assert describe_task(generate_spec(data, "y", "date(year, month)"))[1] == [
        "x",
        "y",
        "y-1",
        "y-2",
    ]


def test_generate_spec_does_not_forecast_irregular_times():
    spec = generate_spec(write_csv(t=np.arange(ROW_COUNT) ** 1.5), "y", "t")
    assert describe_task(spec)[1:] == (["x"], ["y"])
    assert re.search(r"because\n  # .*step", spec.read_text())


def test_generate_spec_suggests_read_option_for_ambiguous_dates():
    data = write_csv(day=pd.date_range("2000", periods=ROW_COUNT, freq="MS").strftime("%d/%m/%Y"))
    with pytest.raises(gaexp.SpecError, match=r"(?s)line 3 .*date_format = .*--read"):
        generate_spec(data, "y", "day")
    assert not list(Path().glob("*.gax"))
    spec = generate_spec(data, "y", "day", settings=['date_format = "%d/%m/%Y"'])
    assert describe_task(spec)[2] == ["y+1"]


def test_generate_spec_writes_data_path_relative_to_spec():
    spec = generate_spec(write_csv(), "y", output=Path("new/deeper/first.gax"))
    assert 'file("../../my data.csv")' in spec.read_text()
    assert describe_task(spec)[1] == ["x"]


def test_copy_example_includes_data_and_credits(specs_directory):
    assert list_examples().keys() == {path.stem for path in specs_directory.glob("*.gax")}
    for name in list_examples():
        spec, plugin = copy_example(name), get_example_plugin(name)
        assert gaexp.check(spec, plugins=[Path(plugin)] if plugin else []).trial_count > 0
    assert Path("data/README.md").is_file()


def test_scaffolding_never_overwrites_files(write_file):
    existing = [
        write_file(name, "mine") for name in ("my data.gax", "exams.gax", "data/fulda_climate.csv")
    ]
    for create_spec in (
        lambda: generate_spec(write_csv(), "y"),
        lambda: copy_example("exams"),
        lambda: copy_example("flood"),
    ):
        with pytest.raises(gaexp.Refusal) as raised:
            create_spec()
        assert raised.value.code == "file-exists"
    assert [path.read_text() for path in existing] == ["mine"] * 3
    assert not Path("flood.gax").exists()


@pytest.mark.parametrize(
    ("arguments", "exit_code", "expected_output"),
    [
        ([], 0, "How high will this flood rise?"),
        (["flod"], 2, 'Did you mean "flood"?'),
        (["my data.csv"], 2, "Add --target with one of: x, y"),
        (["my data.csv", "--target", "z"], 2, '"z" [unknown-column]'),
        (["--target", "y"], 2, "no data file is named"),
        (["--plugin-package", "gaexp-mine"], 0, "pyproject.toml"),
    ],
)
def test_new_command_exit_code_and_output(run_cli, arguments, exit_code, expected_output):
    write_csv()
    process = run_cli("new", *arguments)
    assert process.returncode == exit_code
    assert expected_output in process.stdout + process.stderr


@pytest.mark.parametrize(
    ("case", "target", "time", "expected"),
    [
        ("repeated-subjects", "status", None, "group = patient"),
        ("series-without-time", "y", None, "time = date"),
        ("lag-across-stations", "q", "date", "group = station"),
        ("target-as-code", "churn", None, "inputs = all(except = [churn_code])"),
        ("target-in-other-units", "temp_c", None, "inputs = all(except = [temp_f])"),
    ],
)
def test_generate_spec_writes_setting_that_prevents_leak(case, target, time, expected):
    data = Path(__file__).parents[1] / "preprocessing/leak_cases" / case / "data.csv"
    assert f"\n  {expected}  #" in generate_spec(data, target, time).read_text()


@pytest.mark.parametrize(
    ("sites", "time", "expected"),
    [
        (["a", "b"] * 60, None, "site"),
        (["a", "b"] * 60, "day", "site"),
        (["a"] * 120, None, "none"),
    ],
)
def test_generate_spec_handles_repeated_dates(sites, time, expected):
    level = np.random.default_rng(1).normal(size=ROW_COUNT).cumsum()
    days = pd.date_range("2020-01-01", periods=ROW_COUNT // 2).repeat(2)
    text = generate_spec(write_csv(day=days, site=sites, level=level), "level", time).read_text()
    assert "\n  time = day  #" in text
    assert f"\n  group = {expected}  #" in text

"""Without --force, a command replaces only a file that gaexp wrote."""

import shutil
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import gaexp
from gaexp.cli import create_app
from gaexp.utils import output_files

SPEC = 'repeats = 1\ndataset d { source = file("d.csv"), target = y }\ntrainer t = linear'


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, write_file):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(output_files, "get_cache_directory", lambda: tmp_path / "cache")
    write_file("d.csv", "x,y\n" + "".join(f"{i * 7 % 40 / 3},{i % 9 / 7}\n" for i in range(40)))
    write_file("today.csv", "x\n1.5\n")
    gaexp.export(gaexp.run(write_file("s.gax", SPEC), workers=1), "m.gaxm")


def invoke_cli(line):
    return CliRunner().invoke(create_app(), line.split(), catch_exceptions=False)


def assert_rejected(line, code="file-exists"):
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    with pytest.raises(gaexp.Refusal) as raised:
        invoke_cli(line)
    assert raised.value.code == code
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before


@pytest.mark.parametrize(
    "line",
    [
        "predict m.gaxm today.csv -o out.csv",
        "predict s.gax today.csv -o out.csv",
        "report s.gax -o out.csv",
        "export s.gax -o out.gaxm",
        "new d.csv --target y -o out.gax",
        "new xor -o out.gax",
    ],
)
def test_output_is_replaced_until_user_edits_it(line):
    path = Path(line.split()[-1])
    invoke_cli(line)
    invoke_cli(line)
    written = path.read_bytes()
    path.write_bytes(written + b"edited")
    assert_rejected(line)
    invoke_cli(f"{line} --force")
    assert path.read_bytes() == written


def test_predict_keeps_training_data_of_model_file():
    assert_rejected("predict m.gaxm today.csv -o d.csv")


def test_force_does_not_replace_input():
    assert_rejected("predict m.gaxm today.csv -o today.csv --force", "output-is-input")


@pytest.mark.parametrize("spec_text", [SPEC, "dataset {", SPEC.replace("d.csv", "other.csv")])
@pytest.mark.parametrize("command", ["report s.gax", "predict s.gax today.csv"])
def test_recorded_run_does_not_replace_edited_data(command, spec_text):
    Path("d.csv").write_text("x,y\n1,2\n")
    Path("s.gax").write_text(spec_text)
    for option in ("", "--force"):
        assert_rejected(f"{command} --run 1 -o d.csv {option}", "output-is-input")
    invoke_cli(f"{command} --run 1 -o out.csv")


def test_recorded_run_does_not_replace_data_of_current_spec_or_its_import(write_file):
    write_file("common.gax", 'let table = file("today.csv")')
    write_file("s.gax", 'use "common.gax"\ndataset {')
    assert_rejected("report s.gax --run 1 -o today.csv --force", "output-is-input")


def test_output_does_not_replace_plugin_or_file_that_it_reads(write_file, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    write_file("observed.csv", "1")
    body = "def compute_cost(k): return k - float(pathlib.Path('observed.csv').read_text())"
    plugin = write_file("cost.py", f"import gaexp, pathlib\n@gaexp.function\n{body}")
    problem = "problem p { variables { k = real(0, 1) }, minimize = compute_cost(k) }"
    spec = write_file("p.gax", f"evaluations = 3\n{problem}\ntrainer r = random_search")
    gaexp.run(spec, plugins=[plugin], workers=1)
    Path("link.csv").hardlink_to(plugin)
    for options in ("--plugin cost.py -o link.csv", "--plugin cost.py -o observed.csv"):
        assert_rejected(f"report p.gax {options} --force", "output-is-input")
    assert_rejected("report p.gax --run 1 -o observed.csv --force", "output-is-input")


def test_copy_of_output_belongs_to_user():
    shutil.copy("m.gaxm", "backup.gaxm")
    assert_rejected("export s.gax -o backup.gaxm")


def test_report_writes_no_file_if_one_figure_belongs_to_user():
    report, figure, *_ = gaexp.write_report(gaexp.show("s.gax"), "report.md")
    report.unlink()
    figure.write_text("edited")
    assert_rejected("report s.gax -o report.md")


def test_output_is_written_if_cache_is_unwritable(tmp_path):
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()
    invoke_cli("export s.gax -o new.gaxm")
    assert Path("new.gaxm").read_bytes() == Path("m.gaxm").read_bytes()
    assert_rejected("export s.gax -o new.gaxm")

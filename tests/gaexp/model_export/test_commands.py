"""`gaexp export` and `gaexp predict`."""

import io

import pandas as pd
import pytest
from typer.testing import CliRunner

import gaexp
from gaexp.cli import create_app

SPEC = """dataset d { source = file("d.txt"), target = mark, split = kfold(3) }
trainer t = backprop { epochs = 20 }
"""


@pytest.fixture
def results(students, write_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    students.rename(columns={"school": "trường"}).to_csv("d.txt", index=False)
    return gaexp.run(write_file("s.gax", SPEC), workers=1)


def invoke_cli(line):
    return CliRunner().invoke(create_app(), line.split(), catch_exceptions=False)


def test_predict_is_identical_from_python_spec_and_model_file(results, tmp_path):
    assert "mean test.rmse" in invoke_cli("export s.gax --trainer t -o m.gaxm").stdout
    from_spec = invoke_cli("predict s.gax d.txt --trainer t --interval 0.8")
    assert "predicted 200 of 200 rows" in from_spec.stderr
    assert not invoke_cli("predict m.gaxm d.txt -o out.csv --interval 80%").stdout
    written = (tmp_path / "out.csv").read_bytes().decode("utf-8-sig")
    assert written == from_spec.stdout_bytes.decode()
    frame = pd.read_csv("d.txt")
    expected = frame.join(results.model("t").predict(frame, 0.8))
    written = pd.read_csv(io.StringIO(from_spec.stdout), dtype={"out_of_range": "boolean"})
    pd.testing.assert_frame_equal(written, expected)


@pytest.mark.parametrize(
    ("line", "code", "value"),
    [
        ("predict s.gax d.txt -o d.txt", "output-is-input", "d.txt"),
        ("predict s.gax d.txt -o link.csv", "output-is-input", "link.csv"),
        ("predict s.gax new.csv -o d.txt", "output-is-input", "d.txt"),
        ("export s.gax -o d.txt", "output-is-input", "d.txt"),
        ("predict s.gax d.txt -o out.xlsx", "invalid-argument", "CSV"),
        ("predict s.gax d.txt --interval 90", "invalid-argument", "9000%"),
        ("predict s.gax d.txt --interval most", "invalid-argument", "most"),
        ("predict s.gax new.csv -o kept.txt --force", "unknown-column", "trường"),
        ("predict s.gax d.txt -o nowhere/out.csv", "unwritable-file", "out.csv"),
        ("predict d.txt s.gax", "invalid-model-file", "d.txt"),
        ("predict m.gaxm d.txt --trainer t", "invalid-argument", "--trainer"),
        ("export s.gax -o m.pickle", "unsupported-export", "m.pickle"),
        ("export s.gax -o kept.txt --force", "unsupported-export", "--trainer"),
        ("export s.gax -o m.gaxm --set t.epochs=5 --trainer t", "stale-results", "t on d"),
    ],
)
def test_command_error_is_reported_and_modifies_no_file(
    results, tmp_path, write_file, line, code, value
):
    write_file("new.csv", "hours\n3\n")
    write_file("kept.txt", "earlier work")
    (tmp_path / "link.csv").symlink_to("d.txt")

    def read_files():
        return {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}

    before = read_files()
    with pytest.raises(gaexp.SpecError) as raised:
        invoke_cli(line)
    assert [error.code for error in raised.value.diagnostics] == [code]
    assert value in str(raised.value)
    assert read_files() == before

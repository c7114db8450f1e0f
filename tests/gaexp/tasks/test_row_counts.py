import io

import pytest
from rich.console import Console

import gaexp
from gaexp.cli.rendering import print_results

SPEC = 'dataset d {{ source = file("data.csv"{}), {} }}\ntrainer linear = linear\n'


@pytest.fixture
def run_spec(write_file):
    """Of 200 rows, 150 have no `y`. `a` is missing in every 20th row, and `b` in every 40th."""
    rows = [
        [n, n % 7 if n % 20 else "", n % 5 if n % 40 else "", "" if n % 4 else n % 11, n % 13]
        for n in range(200)
    ]
    write_file("data.csv", "t,a,b,y,z\n" + "".join(f"{','.join(map(str, r))}\n" for r in rows))

    def run_dataset(settings, read_settings=""):
        return gaexp.run(write_file("s.gax", SPEC.format(read_settings, settings)), workers=1)

    return run_dataset


def test_run_and_report_state_dropped_and_imputed_rows(run_spec, tmp_path):
    results = run_spec("inputs = [a, b], target = y", ", exclude_rows = [3, 4]")
    expected = "Rows: 200 read, 150 dropped (148 without a target; 2 lines (3-4): "
    print_results(results, console=Console(file=(output := io.StringIO())))
    (report,) = gaexp.write_report(results, tmp_path / "report.html")
    for text in (" ".join(output.getvalue().split()), report.read_text()):
        assert expected in text
        assert "50 used, 10 with imputed inputs." in text
    counts = results.to_json()["rows"]["d"]
    assert (counts["read"], counts["used"], counts["imputed"]) == (200, 50, 10)
    assert list(counts["skipped"].values()) == [[3, 4]]


def test_used_rows_of_time_series_are_those_of_its_partitions(run_spec):
    results = run_spec("time = t, inputs = [z], target = ahead(z, 3), where = t >= 10")
    counts = results.to_json()["rows"]["d"]
    assert counts["dropped"] == {
        "outside where": 10,
        "without a target": 3,
        "that overlap a later partition": 2 * 3,
    }
    assert counts["used"] == sum(results.plan.tasks[0].metadata["rows"].values()) == 181

import csv
import html
import json
import re
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

import gaexp
from gaexp.report.renderers import escape_markdown
from tests.gaexp.result_factories import make_problem_results, make_trial_result

SPHERE_SPEC = """repeats = 6
problem bowl = sphere(dimensions = 2)
trainer g = ga { population = sweep(6, 12), generations = 2 }
"""
LAYOUT_SCRIPT = """<pre id="result"></pre><script>
onload = () => result.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(
  ({contentDocument: page, clientWidth}) => ({
    overflow: page.documentElement.scrollWidth - clientWidth,
    title: page.querySelector("h1").textContent,
    scripts: page.scripts.length,
    drawn: [...page.images].map(image => image.naturalWidth > 0 && image.width <= clientWidth),
  })))
</script>"""


def require_program(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not on the PATH")


def run_program(*command, directory):
    process = subprocess.run(command, cwd=directory, capture_output=True, timeout=300)
    assert process.returncode == 0, process.stdout[-2000:] + process.stderr[-2000:]
    return process.stdout.decode(errors="replace")


@pytest.fixture(scope="module")
def page(markup_results, tmp_path_factory):
    (path,) = gaexp.write_report(markup_results, tmp_path_factory.mktemp("html") / "r.html")
    return path.read_text("utf-8")


def test_html_report_is_complete_and_self_contained(page, markup_results):
    text = html.unescape(page)
    expected = [
        markup_results.conclusions[0].headline,
        markup_results.plan.spec_text.strip(),
        "Nadeau",
        "numpy",
        "Seed 0",
    ]
    assert all(
        expected_text in text
        for expected_text in [*expected, *markup_results.plan.tasks[0].description]
    )
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:", "#sect"}
    assert "<script" not in page


@require_program("chromium")
def test_html_report_shows_every_figure_without_overflow_in_browser(page, markup_results, tmp_path):
    frames = [f'<iframe width="{w}" srcdoc="{html.escape(page)}"></iframe>' for w in (360, 1400)]
    harness = tmp_path / "harness.html"
    harness.write_text(f'<meta charset="utf-8">{"".join(frames)}{LAYOUT_SCRIPT}', "utf-8")
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    profile = f"--user-data-dir={tmp_path / 'profile'}"
    dump = run_program(
        "chromium", *options, profile, "--dump-dom", harness.as_uri(), directory=tmp_path
    )
    narrow, wide = json.loads(html.unescape(re.search('id="result">(.*?)</pre>', dump)[1]))
    for layout in (narrow, wide):
        assert layout.pop("overflow") <= 0
        assert layout == {"title": markup_results.plan.title, "scripts": 0, "drawn": [True] * 5}


@require_program("pdflatex")
@require_program("pdftotext")
@pytest.mark.parametrize(
    ("name", "expected_text"),
    [
        ("markup_results", "<script>alert(1)</script> [bold] 5% a_b $x$"),
        ("suite_results", "Critical"),
    ],
)
def test_latex_report_compiles_with_its_figures(name, expected_text, request, tmp_path):
    path, *figures = gaexp.write_report(
        request.getfixturevalue(name), tmp_path / "my 50% paper.tex"
    )
    assert figures
    assert all(figure.read_bytes().startswith(b"%PDF") for figure in figures)
    path.rename(tmp_path / "r.tex")
    run_program(
        "pdflatex", "-interaction=nonstopmode", "-halt-on-error", "r.tex", directory=tmp_path
    )
    assert expected_text in run_program("pdftotext", "r.pdf", "-", directory=tmp_path)


def test_markdown_report_escapes_text_and_links_figures(markup_results, tmp_path):
    path, *figures = gaexp.write_report(markup_results, tmp_path / "r.md")
    rendered = MarkdownIt().enable("table").render(path.read_text("utf-8"))
    assert html.unescape(re.search("<h1>(.*)</h1>", rendered)[1]) == markup_results.plan.title
    assert "<script" not in rendered
    assert ">_bp[hidden=2]<" in rendered
    assert re.findall('<img src="([^"]*)', rendered) == [figure.name for figure in figures]


@pytest.mark.parametrize("text", ["- a", "1. a", "+ a", "---", "# a", "*a* _b_ `c`", "[a](b) &lt;"])
def test_escape_markdown_prevents_lists_and_links(text):
    assert MarkdownIt().render(escape_markdown(text)) == f"<p>{html.escape(text)}</p>\n"


def test_csv_report_has_row_per_trial_and_escapes_formulas(tmp_path):
    trials = [
        make_trial_result(facts={"note": "@SUM(1)", "grid": [2, 3]}, best=-1.5),
        make_trial_result(best=0.1),
    ]
    (path,) = gaexp.write_report(make_problem_results({"=a": trials}), tmp_path / "r.csv")
    first, second = csv.DictReader(path.read_text("utf-8").splitlines())
    assert (first["arm"], first["facts.note"], first["facts.grid"]) == ("'=a", "'@SUM(1)", "[2, 3]")
    assert (first["best"], second["best"], second["repeat"]) == ("-1.5", "0.1", "1")


def test_write_report_is_deterministic(page, markup_results, tmp_path):
    assert gaexp.write_report(markup_results, tmp_path / "r.html")[0].read_text("utf-8") == page


@pytest.mark.parametrize(
    ("name", "code", "expected_text"),
    [("r.htm", "invalid-argument", r"\.html"), ("no/r.csv", "unwritable-file", r"r\.csv")],
)
def test_write_report_rejects_invalid_path(name, code, expected_text, tmp_path):
    with pytest.raises(gaexp.Refusal, match=expected_text) as raised:
        gaexp.write_report(make_problem_results({"a": [1.0]}), tmp_path / name)
    assert raised.value.code == code
    assert not list(tmp_path.iterdir())


def test_write_report_never_overwrites_input_data(write_file):
    data = write_file("rows.csv", "x,y\n" + "".join(f"{n % 7},{n * n}\n" for n in range(30)))
    before = data.read_bytes()
    spec = write_file(
        "s.gax", 'dataset d { source = file("rows.csv"), target = y }\ntrainer t = linear'
    )
    with pytest.raises(gaexp.Refusal, match=r"rows\.csv") as raised:
        gaexp.write_report(gaexp.run(spec, workers=1), data)
    assert raised.value.code == "output-is-input"
    assert data.read_bytes() == before


def test_report_and_show_commands_use_stored_results(write_file, run_cli, tmp_path):
    gaexp.run(write_file("bowl.gax", SPHERE_SPEC), workers=1)
    against = ("--against", "g[population=6]")
    assert run_cli("report", "bowl.gax", *against).returncode == 0
    assert "compared with g[population=6]" in (tmp_path / "bowl.html").read_text("utf-8")
    (comparison,) = json.loads(run_cli("show", "bowl.gax", "--json", *against).stdout)[
        "comparisons"
    ]
    assert (comparison["b"], comparison["test"]) == ("g[population=6]", "wilcoxon")
    stale = run_cli("report", "bowl.gax", "--set", "seed=5")
    assert (stale.returncode, "[stale-results]" in stale.stderr) == (2, True)

"""The docs' specs are valid, their plugins pass contract tests, and the reference is current."""

import re
from contextlib import suppress
from pathlib import Path
from unittest import SkipTest

import pytest

import gaexp
from gaexp.components import loader
from gaexp.components.docgen import format_reference, list_spec_visible_kinds
from gaexp.diagnostics import Source
from gaexp.language_service import get_diagnostics

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "specs" / "README.md"]


def find_code_blocks(page, language):
    """Return (line number, code) for each fenced block in `language`."""
    text = page.read_text() if page.exists() else ""
    matches = re.finditer(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return [(text.count("\n", 0, block.start(1)) + 1, block[1]) for block in matches]


def write_plugin_examples(page, directory):
    for line, code in find_code_blocks(page, "python"):
        if re.search(r"^@gaexp\.(component|function)", code, re.MULTILINE):
            (path := directory / f"{page.stem}_{line}.py").write_text(f"import gaexp\n{code}")
            yield path


def list_pages(language):
    return [pytest.param(page, id=page.name) for page in PAGES if find_code_blocks(page, language)]


@pytest.mark.parametrize("page", list_pages("gax"))
def test_gax_examples_have_no_diagnostics(page, specs_directory, tmp_path):
    registry = gaexp.load_registry(write_plugin_examples(page, tmp_path))
    for line, text in find_code_blocks(page, "gax"):
        source = Source(page.name, "\n" * (line - 1) + text, specs_directory)
        diagnostics = get_diagnostics(source, registry)
        assert not diagnostics, "\n".join(map(str, diagnostics))


@pytest.mark.parametrize("page", list_pages("python"))
def test_plugin_examples_satisfy_contracts(page, write_file, tmp_path):
    rows = write_file("rows.jsonl", '{"a": 1, "b": "x"}\n{"a": 2, "b": "y"}\n')
    settings = {"json_lines": gaexp.format_gax(str(rows))}
    for case in gaexp.testing.cases(*write_plugin_examples(page, tmp_path), settings=settings):
        with suppress(SkipTest):
            case.run()


def test_exporter_and_figure_examples_produce_output(specs_directory, tmp_path):
    path = specs_directory / "data" / "satgpa.csv"
    spec = f"""
        dataset d {{ source = file("{path.as_posix()}"), target = fy_gpa }}
        trainer t = nearest_neighbour
    """
    pages = [ROOT / "docs" / "plugins.md", ROOT / "docs" / "reports.md"]
    plugins = [plugin for page in pages for plugin in write_plugin_examples(page, tmp_path)]
    results = gaexp.run(spec, plugins=plugins, workers=1)
    gaexp.write_report(results, tmp_path / "report.html")
    assert "one standard deviation of each input" in (tmp_path / "report.html").read_text()
    gaexp.export(results, tmp_path / "card.md", arm="t")
    assert (tmp_path / "card.md").read_text() == "A nearest_row for fy_gpa.\n"


def test_reference_page_matches_generated_text(monkeypatch):
    builtin_points = [point for point in loader.get_entry_points() if point.dist.name == "gaexp"]
    monkeypatch.setattr(loader, "get_entry_points", lambda: builtin_points)
    registry = gaexp.load_registry()
    page = (ROOT / "docs" / "reference.md").read_text()
    is_current = page == format_reference(registry, list_spec_visible_kinds(registry))
    assert is_current, "Run: gaexp list --markdown > docs/reference.md"

"""Each file in invalid_specs/ ends with one line for each expected error:

#> LINE:COLUMN+LENGTH code | substring | substring

The substrings, such as a suggested name, must occur in the error's message or hint.
"""

from pathlib import Path

import pytest

INVALID_SPECS = sorted((Path(__file__).parent / "invalid_specs").glob("*.gax"))


def format_span_and_code(error):
    span = error.span
    return f"{span.line}:{span.column}+{span.end - span.start} {error.code}"


def test_invalid_specs_are_found():
    assert len(INVALID_SPECS) >= 40


@pytest.mark.parametrize("path", INVALID_SPECS, ids=lambda path: path.stem)
def test_check_reports_exactly_the_expected_errors(path, get_spec_errors, monkeypatch):
    monkeypatch.chdir(path.parent)
    lines = path.read_text().splitlines()
    expected = [line.removeprefix("#> ").split(" | ") for line in lines if line.startswith("#> ")]
    errors = get_spec_errors(path.name)
    assert list(map(format_span_and_code, errors)) == [fields[0] for fields in expected]
    for error, (_, *substrings) in zip(errors, expected, strict=True):
        assert error.hint
        for substring in substrings:
            assert substring in f"{error.message}\n{error.hint}"


def test_diagnostic_aligns_carets_under_wide_characters(get_spec_errors):
    (error,) = get_spec_errors("problem 問題 = sphere(dimension = 2)\ntrainer t = ga\n")
    header, *excerpt = str(error).splitlines()[:3]
    assert header == f"<spec>:1:21: error: {error.message} [unknown-setting]"
    assert excerpt == [
        "  1 | problem 問題 = sphere(dimension = 2)",
        "    |                       ^^^^^^^^^",
    ]

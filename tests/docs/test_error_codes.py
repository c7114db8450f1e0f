"""Every diagnostic in the source has a code, and docs/errors.md lists exactly those codes."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE_FILES = [*ROOT.glob("gaexp/**/*.py"), *ROOT.glob("plugins/gaexp_*/*.py")]
CONSTRUCTORS = {"Refusal", "Diagnostic", "add_error", "add_warning"}


def test_error_page_lists_the_codes_of_the_source():
    documented = set(re.findall(r"^\| `([a-z-]+)`", (ROOT / "docs/errors.md").read_text(), re.M))
    source = "".join(path.read_text() for path in SOURCE_FILES)
    assert set(re.findall(r'\bcode ?= ?"([a-z-]+)"', source)) <= documented
    assert {code for code in documented if f'"{code}"' not in source} == set()


def test_every_diagnostic_has_a_code():
    calls_without_code = [
        f"{path}:{node.lineno}"
        for path in SOURCE_FILES
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call)
        and ast.unparse(node.func).rpartition(".")[2] in CONSTRUCTORS
        and "code" not in [keyword.arg for keyword in node.keywords]
    ]
    assert calls_without_code == []

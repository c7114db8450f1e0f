import dataclasses
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaexp.diagnostics import Source
from gaexp.exceptions import DiagnosticCollector
from gaexp.language.lexer import tokenize
from gaexp.language.parser import parse_source
from gaexp.language_service import format_source

UNFORMATTED = """

# the question
title="a  b # c"#why
dataset   d
{ source=file( "x.csv" , ),time=date

      # lagged


  inputs=[ lag( Q,0 .. 2 ) ,
 - x [ 1 : ] ^ - 2 # odd
]
  where=not(a>1)and b
  or c,
}
trainer t=ga{}
then backprop{starts=10%,}
"""
FORMATTED = """\
# the question
title = "a  b # c"  #why
dataset d {
  source = file("x.csv")
  time = date

  # lagged

  inputs = [
    lag(Q, 0..2),
    -x[1:]^-2,  # odd
  ]
  where = not (a > 1) and b
    or c
}
trainer t = ga {}
  then backprop { starts = 10% }
"""


def format_text(text):
    return format_source(Source("s.gax", text, Path()))


def parse_without_spans(text):
    """Return the syntax tree without spans."""

    def strip_spans(node):
        if isinstance(node, tuple | list):
            return [strip_spans(item) for item in node]
        if not dataclasses.is_dataclass(node):
            return node
        return type(node), [
            strip_spans(value) for key, value in vars(node).items() if key != "span"
        ]

    collector = DiagnosticCollector()
    nodes = parse_source(Source("s.gax", text, Path()), collector)
    collector.raise_errors()
    return strip_spans(nodes)


def get_comments(text):
    return [token.rstrip() for token in tokenize(text) if token.type == "COMMENT"]


def concatenate(*parts):
    return st.tuples(*(st.just(p) if isinstance(p, str) else p for p in parts)).map("".join)


def join_items(items, separator):
    tail = st.lists(concatenate(separator, items), max_size=2).map("".join)
    return st.just("") | concatenate(items, tail, st.just("") | separator)


space = st.sampled_from(["", " ", " \t "])
line_end = st.sampled_from(["\n", "\n\n\n  ", " # a, {\n", "\n#b \n", "#c\n\n"])
whitespace = space | line_end
names = st.sampled_from(["a", "lưu", "`a b`"])
operators = st.sampled_from(["+", "-", "*", "/", " and ", " or ", " then "])


def build_blocks(values):
    entry = concatenate(names, space, "=", space, values) | concatenate(
        names, whitespace, "{", whitespace, "}"
    )
    separator = line_end | concatenate(space, ",", whitespace)
    return concatenate("{", whitespace, join_items(entry, separator), whitespace, "}")


def build_compound_values(values):
    items = join_items(values, concatenate(whitespace, ",", whitespace))
    return st.one_of(
        concatenate(values, whitespace, operators, whitespace, values),
        concatenate("(", whitespace, values, whitespace, ")"),
        concatenate("-", whitespace, values),
        concatenate("(not ", whitespace, values, ")"),
        concatenate("a", space, "^", whitespace, values),
        concatenate("[", whitespace, items, whitespace, "]"),
        concatenate("f", space, "(", whitespace, items, whitespace, ")"),
        concatenate("f(k", whitespace, "=", whitespace, values, ")"),
        concatenate("x[", whitespace, values, whitespace, ":", whitespace, "]"),
        concatenate("g", whitespace, build_blocks(values)),
    )


atoms = names | st.sampled_from(["1", "5%", '"a # \\" b"', "(1. .. .5)", "(0 ..2)", "true"])
values = st.recursive(atoms, build_compound_values, max_leaves=6)
statement = concatenate("let", " a", space, "=", space, values) | concatenate(
    "dataset d", whitespace, build_blocks(values)
)
specs = concatenate(whitespace, join_items(statement, line_end), whitespace)


def test_format_source_normalizes_layout():
    assert format_text(UNFORMATTED) == FORMATTED


@given(specs)
def test_fuzz_format_source_preserves_ast_and_comments_and_is_idempotent(text):
    formatted = format_text(text)
    assert parse_without_spans(formatted) == parse_without_spans(text)
    assert get_comments(formatted) == get_comments(text)
    assert format_text(formatted) == formatted


def test_format_source_leaves_flood_example_unchanged():
    text = (Path(__file__).parents[3] / "specs" / "flood.gax").read_text()
    assert format_text(text) == text


def test_fmt_command_formats_directories_and_skips_invalid_files(run_cli, write_file):
    unformatted, hidden = (
        write_file("a/unformatted.gax", UNFORMATTED),
        write_file(".old/unformatted.gax", UNFORMATTED),
    )
    invalid = write_file("invalid.gax", "seed  : 1")
    assert run_cli("fmt", "--check", "a").returncode == 1
    assert unformatted.read_text() == UNFORMATTED
    process = run_cli("fmt")
    assert (process.returncode, "invalid.gax:1:7" in process.stderr) == (2, True)
    assert [path.read_text() for path in (unformatted, hidden, invalid)] == [
        FORMATTED,
        UNFORMATTED,
        "seed  : 1",
    ]
    assert run_cli("fmt", "--check", "a").returncode == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_fmt_command_keeps_crlf_line_endings(run_cli, tmp_path, encoding):
    (path := tmp_path / "s.gax").write_bytes('title="Größe"\r\nseed=1'.encode(encoding))
    run_cli("fmt", path)
    assert path.read_bytes() == 'title = "Größe"\r\nseed = 1\r\n'.encode()


@pytest.mark.parametrize(
    ("stdin", "exit_code", "stdout"), [(b"seed=1", 0, b"seed = 1\n"), (b'title="\xf6"', 2, b"")]
)
def test_fmt_command_formats_standard_input(stdin, exit_code, stdout):
    command = [sys.executable, "-m", "gaexp", "fmt", "-"]
    process = subprocess.run(command, input=stdin, capture_output=True)
    assert (process.returncode, process.stdout) == (exit_code, stdout)

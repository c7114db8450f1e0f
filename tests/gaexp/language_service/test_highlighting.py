import json
from importlib.resources import files

import pytest
import regex
from pygments.token import Token

from gaexp.language_service import iter_highlights
from gaexp.language_service.highlighting import GaxLexer

LINE = 'trainer сеть = f(n = 0..2, `a b`) then g { net { k = "x # y", z = lưu^2 } } ; # why'
SCOPES = {
    "comment.line.number-sign": "comment",
    "string.quoted.double": "text",
    "variable.other.column": "column",
    "variable.other.name": "name",
    "keyword.other": "keyword",
    "keyword.control": "keyword",
    "keyword.operator": "operator",
    "entity.name.type": "label",
    "entity.name.function": "component",
    "support.type.property-name": "setting",
    "constant.numeric": "number",
    "punctuation.separator": "punctuation",
    "invalid.illegal": "error",
}


def test_iter_highlights_assigns_roles():
    roles = {LINE[start:end]: role for start, end, role in iter_highlights(LINE)}
    assert {text: role for text, role in roles.items() if role != "punctuation"} == {
        **dict.fromkeys(["trainer", "then"], "keyword"),
        **dict.fromkeys(["n", "net", "k", "z"], "setting"),
        **dict.fromkeys(["f", "g"], "component"),
        **dict.fromkeys(["=", "..", "^"], "operator"),
        **dict.fromkeys(["0", "2"], "number"),
        "сеть": "label",
        "lưu": "name",
        "`a b`": "column",
        '"x # y"': "text",
        ";": "error",
        "# why": "comment",
    }


def test_pygments_lexer_preserves_text(specs_directory):
    text = (specs_directory / "flood.gax").read_text()
    tokens = list(GaxLexer().get_tokens(text))
    assert "".join(value for _, value in tokens) == text
    assert (Token.Keyword, "then") in tokens


def iter_textmate_highlights(line):
    """Emulate TextMate: the earliest match wins, and the first pattern breaks ties."""
    rules = json.loads((files("gaexp_grammar") / "gax.tmLanguage.json").read_text())["patterns"]
    offset = 0
    while matches := [(m, r) for r in rules if (m := regex.search(r["match"], line, pos=offset))]:
        match, rule = min(matches, key=lambda pair: pair[0].start())
        for group, scope in rule.get("captures", {"0": rule}).items():
            if match[int(group)]:
                yield *match.span(int(group)), SCOPES[scope["name"].removesuffix(".gax")]
        offset = match.end()


@pytest.mark.parametrize("name", ["flood", "vessel", "topology"])
def test_textmate_grammar_matches_iter_highlights(specs_directory, name):
    for line in [
        LINE,
        'use "a.gax"',
        *(specs_directory / f"{name}.gax").read_text().splitlines(),
    ]:
        assert list(iter_textmate_highlights(line)) == list(iter_highlights(line)), line

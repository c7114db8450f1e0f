"""Syntax highlighting from adjacent tokens alone, for the TUI and for Pygments."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from lark import Token
from pygments import token as pygments_token
from pygments.lexer import Lexer

from gaexp.language.ast import CHOICE_FORMS
from gaexp.language.lexer import KEYWORDS, LINE_END, RESERVED_TYPES, get_end, get_start, tokenize

PYGMENTS_TYPES = {
    "comment": pygments_token.Comment.Single,
    "keyword": pygments_token.Keyword,
    "label": pygments_token.Name.Class,
    "setting": pygments_token.Name.Attribute,
    "component": pygments_token.Name.Function,
    "name": pygments_token.Name,
    "column": pygments_token.Name.Variable,
    "number": pygments_token.Literal.Number,
    "text": pygments_token.Literal.String.Double,
    "operator": pygments_token.Operator,
    "punctuation": pygments_token.Punctuation,
    "error": pygments_token.Error,
}
TOKEN_ROLES = {
    "COMMENT": "comment",
    "COLUMN": "column",
    "NUMBER": "number",
    "TEXT": "text",
    "STRAY": "error",
    **dict.fromkeys(RESERVED_TYPES, "keyword"),
    **dict.fromkeys(("EQUAL", "COMPARE", "PLUS", "MINUS", "TIMES", "POWER", "TO"), "operator"),
}


class Highlight(NamedTuple):
    start: int
    end: int
    role: str
    """A key of `PYGMENTS_TYPES`."""


def iter_highlights(text: str) -> Iterator[Highlight]:
    """Yield a highlight for each token. Lines are independent, so `text` may be a single line."""
    padding = Token(LINE_END, "\n")
    tokens = [padding, *tokenize(text), padding]
    for previous, token, following in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if token.type != LINE_END:
            yield Highlight(get_start(token), get_end(token), _get_role(previous, token, following))


def _get_role(previous: Token, token: Token, following: Token) -> str:
    if token.type != "NAME":
        return TOKEN_ROLES.get(token.type, "punctuation")
    if previous.type == LINE_END and following.type == ("TEXT" if token == "use" else "NAME"):
        return "keyword" if token in (*KEYWORDS, "use") else "name"
    if previous in KEYWORDS:
        return "label"
    if following == "=" or (following == "{" and previous in ("\n", "{", ",")):
        return "setting"
    if following == "(" and token in CHOICE_FORMS:
        return "keyword"
    return "component" if following in ("(", "{") else "name"


class GaxLexer(Lexer):
    """The Pygments lexer for gaexp specs, as used by Sphinx, MkDocs and LaTeX's minted."""

    name = "gax"
    aliases = ["gax"]  # noqa: RUF012 (Pygments declares these as lists on the instance)
    filenames = ["*.gax"]  # noqa: RUF012

    def get_tokens_unprocessed(self, text: str) -> Iterator[tuple[int, Any, str]]:
        offset = 0
        for start, end, role in iter_highlights(text):
            if offset < start:
                yield offset, pygments_token.Whitespace, text[offset:start]
            yield start, PYGMENTS_TYPES[role], text[start:end]
            offset = end
        if offset < len(text):
            yield offset, pygments_token.Whitespace, text[offset:]

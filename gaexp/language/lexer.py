"""Tokenizes a spec and splits it into statements, dropping insignificant line breaks."""

import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any

from lark import Lark, Token

from gaexp.diagnostics import Source, Span
from gaexp.utils.cache_directory import get_cache_directory
from gaexp.utils.limits import MAX_NESTING_DEPTH

LINE_END = "_LINE_END"
KEYWORDS = ("let", "dataset", "problem", "trainer")
BRACKET_PAIRS = {"(": ")", "[": "]", "{": "}"}
OPENER_TYPES = {"RPAR": "LPAR", "RSQB": "LSQB", "RBRACE": "LBRACE"}
OPENING_BRACKET_TYPES, CLOSING_BRACKET_TYPES = set(OPENER_TYPES.values()), set(OPENER_TYPES)
RESERVED_TYPES = {"THEN", "AND", "OR", "NOT", "TRUE", "FALSE"}
ATOM_TYPES = {"NAME", "COLUMN", "NUMBER", "TEXT", "TRUE", "FALSE"}
CONTINUATION_TYPES = {"THEN", "AND", "OR", "COMPARE", "PLUS", "MINUS", "TIMES", "POWER"}
"""A line break before or after one of these token types does not end a value."""


class _PassThroughPostLexer:
    """Lark drops a terminal that no rule uses, unless a post-lexer accepts it."""

    always_accept = ("COMMENT", "STRAY")

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        return stream


@cache
def load_grammar() -> Lark:
    """Load the parser. Lark caches its tables on disk, and rebuilds stale or unreadable ones."""
    cache_directory = get_cache_directory()
    with suppress(OSError):
        cache_directory.mkdir(parents=True, exist_ok=True)
    return Lark(
        files("gaexp_grammar").joinpath("gax.lark").read_text(),
        parser="lalr",
        lexer="basic",
        start=["statement", "value"],
        regex=True,
        propagate_positions=True,
        postlex=_PassThroughPostLexer(),
        cache=str(cache_directory / "grammar"),
    )


def tokenize(text: str) -> Iterator[Token]:
    """Yield every token, including comments and invalid characters. Accepts any `text`."""
    # Lark.lex would rebuild its lexer on each call.
    lexer: Any = load_grammar().parse_interactive(text, start="statement").lexer_thread
    yield from lexer.lex(None)


def quote_name(name: str) -> str:
    """Put a column name in backticks unless it is a valid identifier."""
    return name if [(t.type, t) for t in tokenize(name)] == [("NAME", name)] else f"`{name}`"


def normalize_name(name: str) -> str:
    """Strip backticks and apply Unicode NFC normalization."""
    return unicodedata.normalize("NFC", name.strip("`"))


def get_start(token: Token) -> int:
    return token.start_pos or 0


def get_end(token: Token) -> int:
    return token.end_pos or 0


def get_span(source: Source, token: Token) -> Span:
    return Span(source, get_start(token), get_end(token))


def split_statements(text: str) -> Iterator[list[Token]]:
    """Yield the tokens of each statement. An unclosed bracket ends at the next definition."""
    return group_statements(tokenize(text))


def group_statements(all_tokens: Iterable[Token]) -> Iterator[list[Token]]:
    tokens = [token for token in all_tokens if token.type != "COMMENT"]
    statement: list[Token] = []
    open_brackets: list[Token] = []
    for index, token in enumerate(tokens):
        if token.type != LINE_END:
            statement.append(token)
            track_bracket(token, open_brackets)
            continue
        if not statement:
            continue
        lookahead = tokens[index + 1 : index + 4]
        if _is_definition_start(lookahead):
            open_brackets = []
        elif _is_continuation(statement[-1], lookahead) or open_brackets[-1:] in (["("], ["["]):
            continue
        if open_brackets:
            statement.append(token)
        else:
            yield statement
            statement = []
    if statement:
        yield statement


def track_bracket(token: Token, stack: list[Token]) -> Token | None:
    """Push an opening bracket onto `stack`. For a closing one, pop and return its match, if any.

    Unclosed brackets inside the pair are popped with it. Only "}" matches across a "{".
    """
    if token.type in OPENING_BRACKET_TYPES:
        stack.append(token)
    elif token.type in CLOSING_BRACKET_TYPES:
        expected = OPENER_TYPES[token.type]
        for depth in reversed(range(max(0, len(stack) - MAX_NESTING_DEPTH), len(stack))):
            opener = stack[depth]
            if opener.type == expected:
                del stack[depth:]
                return opener
            if opener.type == "LBRACE":
                break
    return None


def _is_definition_start(tokens: list[Token]) -> bool:
    patterns = ["NAME", "NAME", "EQUAL"], ["NAME", "NAME", "LBRACE"]
    return [token.type for token in tokens] in patterns and tokens[0] in KEYWORDS


def _is_continuation(previous: Token, lookahead: list[Token]) -> bool:
    """Whether a line break is inside a value. Of consecutive line breaks, the last one decides."""
    next_type = lookahead[0].type if lookahead else None
    if next_type == "TIMES" and lookahead[1:2] in (["/"], ["*"]):
        return False  # a C-style comment gets a clearer error as a separate statement
    is_next_to_operator = previous.type in CONTINUATION_TYPES or next_type in CONTINUATION_TYPES
    return is_next_to_operator or next_type in ("LBRACE", LINE_END)

"""Builds the message and the hint for an unexpected token."""

import re
from collections.abc import Set

from lark import Token

from gaexp.diagnostics import Diagnostic, Source
from gaexp.language import lexer
from gaexp.language.lexer import BRACKET_PAIRS, KEYWORDS, LINE_END, RESERVED_TYPES, track_bracket

INVALID_CHARACTER_HINTS = {
    '"': 'Close the string with another " on the same line.',
    "`": "Close the column name with another ` on the same line.",
    "'\u201c\u201d\u201e\u2018\u2019\u00ab\u00bb": 'Use straight double quotes: "like this".',
    ";": "Separate settings with a comma or a line break.",
    "&": 'Write "and".',
    "|": 'Write "or".',
    "!": 'Write "not", or != for "not equal".',
    "%": "Write a percentage without a space, as in 15%.",
    ".": "Put a path in quotes, and a column name that contains a dot in backticks: `a.b`.",
    "\\": "Put a path in quotes. A value continues on the next line after an operator or in ( ).",
    "\u2212\u2013\u2014": "Write an ASCII minus: -",
    "\u00d7\u00b7": "Multiply with *.",
    "\u00b2\u00b3": "Write a power with ^, as in x^2.",
    "\u2264\u2265\u2260": "Write <=, >= or !=.",
}

type ErrorDetails = tuple[Token, str, str]
"""The token to underline, the message and the hint."""


def build_syntax_error(
    source: Source, tokens: list[Token], index: int, expected: Set[str]
) -> Diagnostic:
    """Build the diagnostic for `tokens[index]`. `index` may be one past the end."""
    details = _describe_unclosed_bracket(tokens, index)
    token, message, hint = details or _describe_unexpected_token(tokens, index, expected)
    if source.name == "--set" and '"' not in source.text and "quotes" in hint:
        hint += " Protect the quotes from the shell: --set 'key=\"text\"'"
    return Diagnostic(message, lexer.get_span(source, token), hint, code="syntax-error")


def get_comma_hint(left: str, right: str) -> str | None:
    """Return a hint if the comma in `left,right` may be a decimal or thousands separator."""
    if not re.fullmatch(r"-?\d+,\d+%?", f"{left},{right}"):
        return None
    if len(right) == 3 and right.isdigit() and left.strip("-0"):
        return f"Write a large number as {left}_{right}, and a decimal as {left}.{right}."
    return f"Write a decimal with a point: {left}.{right}. A list goes in [ ]."


def _describe_unclosed_bracket(tokens: list[Token], index: int) -> ErrorDetails | None:
    """Return None unless an unclosed bracket causes the error at `tokens[index]`."""
    open_brackets: list[Token] = []
    for token in tokens[:index]:
        track_bracket(token, open_brackets)
    if not open_brackets:
        return None
    opener, pairs = open_brackets[-1], _match_brackets(tokens)
    if any(opener is matched for matched, _ in pairs):
        return None
    if index < len(tokens):
        starts_line = opener != "{" and tokens[index].line != tokens[index - 1].line
        if not starts_line and tokens[index] not in BRACKET_PAIRS.values():
            return None
    elif opener == "{":
        opener = next((pair[0] for pair in pairs if _is_dedented(tokens, *pair)), opener)
    return opener, f'"{opener}" is never closed', f'Add the missing "{BRACKET_PAIRS[opener]}".'


def _match_brackets(tokens: list[Token]) -> list[tuple[Token, Token]]:
    open_brackets: list[Token] = []
    pairs = ((track_bracket(token, open_brackets), token) for token in tokens)
    return [(opener, closer) for opener, closer in pairs if opener is not None]


def _is_dedented(tokens: list[Token], opener: Token, closer: Token) -> bool:
    """Whether a "}" is indented less than the line of `opener`, and so closes an outer block."""
    if opener != "{" or opener.line == closer.line:
        return False
    first = next(token for token in tokens if token.line == opener.line)
    return (closer.column or 0) < (first.column or 0)


def _describe_unexpected_token(tokens: list[Token], index: int, expected: Set[str]) -> ErrorDetails:
    token = tokens[index] if index < len(tokens) else Token(LINE_END, "\n")
    previous, preceding = tokens[max(index - 1, 0)], tokens[:index]
    is_closer = token in BRACKET_PAIRS.values()
    if is_closer and all(token is not closer for _, closer in _match_brackets(tokens)):
        return token, f'unmatched "{token}"', "Remove it, or add its opening bracket."
    if is_closer or token.type == LINE_END:
        return previous, *_describe_incomplete_entry(preceding, expected)
    if token.type == "STRAY":
        hints = (hint for chars, hint in INVALID_CHARACTER_HINTS.items() if token in chars)
        hint = next(hints, "Remove it, or put the column name in backticks: `like this`.")
        if token == "." and preceding[:2] == ["metric", "="]:
            hint = "Write the metric name alone, without the split (train, validation or test)."
        text = token if token.isprintable() else f"U+{ord(token[0]):04X}"
        return token, f"unexpected character {text}", hint
    if token == "," and (comma_hint := get_comma_hint(previous, "".join(tokens[index + 1 :][:1]))):
        return token, 'unexpected ","', comma_hint
    text = token[:40] if token.type == "TEXT" else f'"{token[:40]}"'
    return token, f"unexpected {text}", _get_token_hint(preceding, token, expected)


def _expects_assignment(expected: Set[str]) -> bool:
    return "EQUAL" in expected and "PLUS" not in expected


def _describe_incomplete_entry(preceding: list[Token], expected: Set[str]) -> tuple[str, str]:
    last = preceding[-1]
    if not _expects_assignment(expected):
        return f'a value is missing after "{last}"', "Add it on the same line."
    if preceding[-2:-1] == [","]:
        hint = f'Put a list in [ ], as in [a, {last}], or write "{last} = ...".'
    elif len(preceding) == 2 and preceding[0] not in KEYWORDS:
        return f'"=" is missing after "{preceding[0]}"', f"Write {preceding[0]} = {last}."
    else:
        hint = f'Write "{last} = ..." or "{last} {{ ... }}".'
    return f'"{last}" has no value', hint


def _get_token_hint(preceding: list[Token], token: Token, expected: Set[str]) -> str:
    padding = Token(LINE_END, "\n")
    before_previous, previous = [padding, padding, *preceding][-2:]
    expects_key = "NAME" in expected and "NUMBER" not in expected
    if token == "/" and previous.type in (LINE_END, "LBRACE", "TIMES"):
        return "A comment starts with #, and a path goes in quotes."
    if token == previous == "*":
        return "Write a power with ^, as in x^2."
    if previous == "," and expects_key and (hint := get_comma_hint(before_previous, token)):
        return hint
    if len(preceding) in (1, 2) and preceding[0] in KEYWORDS and token != ":":
        return f'Write "{preceding[0]} NAME = ...". A name consists of letters, digits and _.'
    if _expects_assignment(expected):
        return 'Assign a value with "=", as in: size = 3'
    if token == "=":
        return 'Compare with "==". To start another setting, put a comma or a line break before it.'
    if token == ":":
        return 'Assign a value with "=", as in: size = 3. Write a range as 0..2.'
    if token == ",":
        return "Remove it, or put a list in [ ]."
    if token.type in RESERVED_TYPES and "NAME" in expected:
        return f'"{token}" is reserved, and needs a left operand. Put a column name in backticks.'
    if expects_key:
        return "A setting starts with its name, as in: size = 3. A list goes in [ ]."
    if "NUMBER" in expected:
        return "Expected a value: a number, a name, a string in quotes or a list."
    if previous.type == "NUMBER" and token.type == "NAME" and previous.end_pos == token.start_pos:
        return "Multiply with *. A column name that starts with a digit goes in backticks."
    return (
        "Put a comma or an operator before it. "
        "A string goes in quotes, and a column name with spaces in backticks: `like this`."
    )

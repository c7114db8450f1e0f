"""The formatter behind `gaexp fmt`. It keeps the author's line breaks and normalizes the rest."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from lark import Token

from gaexp.diagnostics import Source
from gaexp.exceptions import DiagnosticCollector
from gaexp.language.lexer import ATOM_TYPES, BRACKET_PAIRS, CONTINUATION_TYPES, LINE_END, tokenize
from gaexp.language.parser import parse_source

INDENT = "  "

type Item = Token | BracketGroup


@dataclass
class BracketGroup:
    type: str
    """The opening bracket; empty for the whole spec."""
    items: list[Item]


def format_source(source: Source) -> str:
    """Return the formatted text. Raises `SpecError` on a syntax error."""
    collector = DiagnosticCollector()
    parse_source(source, collector)
    collector.raise_errors()
    text = _format_lines(_parse_group(tokenize(source.text), ""), "")
    return f"{text}\n" if text else ""


def _parse_group(tokens: Iterator[Token], opener: str) -> BracketGroup:
    items: list[Item] = []
    for token in tokens:
        if token in BRACKET_PAIRS.values():
            break
        if token == "{":  # a block starts on the line of its name
            last = next((n for n in reversed(range(len(items))) if items[n].type != LINE_END), None)
            if last is not None and _is_value_end(items[last]):
                del items[last + 1 :]
        items.append(_parse_group(tokens, str(token)) if token in BRACKET_PAIRS else token)
    return BracketGroup(opener, items)


def _format_group(group: BracketGroup, indent: str) -> str:
    closer = BRACKET_PAIRS[group.type]
    if not any(item.type == LINE_END for item in group.items):
        body = _format_line(_remove_redundant_commas(group.items), indent, None)
        padding = " " if body and closer == "}" else ""
        return f"{group.type}{padding}{body}{padding}{closer}"
    body = _format_lines(group, indent + INDENT)
    return f"{group.type}\n{body}\n{indent}{closer}" if body else group.type + closer


def _remove_redundant_commas(items: list[Item]) -> list[Item]:
    result: list[Item] = []
    for item in items:
        if item != "," or (result and result[-1] != ","):
            result.append(item)
    return result[:-1] if result[-1:] == [","] else result


def _format_lines(group: BracketGroup, indent: str) -> str:
    is_block, items = group.type in ("", "{"), group.items
    lines: list[str] = []
    previous: Item | None = None
    for line in _split_settings(items) if is_block else _split_lines(_add_trailing_comma(items)):
        code = [item for item in line if item.type != "COMMENT"]
        adjacent_types = {previous.type, code[0].type} if code and previous is not None else set()
        margin = indent + INDENT if is_block and adjacent_types & CONTINUATION_TYPES else indent
        lines.append(margin + _format_line(line, margin, previous) if line else "")
        previous = code[-1] if code else previous
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip("\n")


def _split_lines(items: list[Item]) -> list[list[Item]]:
    lines: list[list[Item]] = [[]]
    for item in items:
        if item.type == LINE_END:
            lines.append([])
        else:
            lines[-1].append(item)
    return lines


def _split_settings(items: list[Item]) -> Iterator[list[Item]]:
    """Put each setting of a multi-line block on its own line, without commas."""
    for line in _split_lines(items):
        comment = [item for item in line if item.type == "COMMENT"]
        code = _remove_redundant_commas(line[: len(line) - len(comment)])
        settings = _split_lines([Token(LINE_END, "\n") if item == "," else item for item in code])
        yield from [*settings[:-1], settings[-1] + comment]


def _add_trailing_comma(items: list[Item]) -> list[Item]:
    """Add a comma after the last of several values."""
    indices = [n for n, item in enumerate(items) if item.type not in (LINE_END, "COMMENT")]
    if "," not in items or items[indices[-1]] == ",":
        return items
    return [*items[: indices[-1] + 1], Token("COMMA", ","), *items[indices[-1] + 1 :]]


def _format_line(items: list[Item], indent: str, previous: Item | None) -> str:
    """`previous` is the last item of the previous line. It decides if a leading minus is unary."""
    parts: list[str] = []
    follows_sign = False
    for item in items:
        if parts and previous is not None:
            parts.append("" if follows_sign else _get_separator(previous, item))
        if item.type == "COMMENT":
            parts[-1:] = ["  "] if parts else []
        parts.append(item.rstrip() if isinstance(item, Token) else _format_group(item, indent))
        follows_sign = item in ("+", "-") and (previous is None or not _is_value_end(previous))
        previous = item
    return "".join(parts)


def _get_separator(left: Item, right: Item) -> str:
    if isinstance(left, Token) and left.type == "NUMBER" and left.endswith(".") and right == "..":
        return " "  # without it, "1." and ".." would be tokenized as "1", ".." and "."
    is_call_or_index = right.type in ("(", "[") and _is_value_end(left)
    is_unspaced = left in ("^", "..", ":") or right in ("^", "..", ":", ",")
    return "" if is_call_or_index or is_unspaced else " "


def _is_value_end(item: Item) -> bool:
    return isinstance(item, BracketGroup) or item.type in ATOM_TYPES

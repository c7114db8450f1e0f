"""Parses a spec into syntax trees. Error recovery skips one entry, so the rest is still checked."""

from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from lark import Token, Tree, UnexpectedToken

from gaexp.diagnostics import Source, Span
from gaexp.exceptions import DiagnosticCollector
from gaexp.language import ast, lexer
from gaexp.language.lexer import KEYWORDS, LINE_END, get_end, get_span, get_start, track_bracket
from gaexp.language.syntax_errors import build_syntax_error
from gaexp.utils.limits import MAX_EXACT_INTEGER, MAX_NESTING_DEPTH, MAX_SPEC_TOKENS

MAX_SYNTAX_ERRORS = 30
MAX_REPARSED_TOKENS = 20_000


class ParseFailure(NamedTuple):
    """The index of the first unexpected token, and the token types that were expected."""

    token_index: int
    expected: frozenset[str]


def parse_source(
    source: Source, collector: DiagnosticCollector, value_offset: int | None = None
) -> list[ast.Node]:
    """Parse the statements of `source`, or the values that start at `value_offset`."""
    start_rule, offset = ("statement", 0) if value_offset is None else ("value", value_offset)
    token_stream = lexer.tokenize(" " * offset + source.text[offset:])
    all_tokens = list(islice(token_stream, MAX_SPEC_TOKENS))
    if excess := next(token_stream, None):
        message = f"the spec exceeds the limit of {MAX_SPEC_TOKENS:,} tokens"
        hint = "Move long lists or formulas into a data file or a @gaexp.function."
        collector.add_error(message, span := get_span(source, excess), hint, code="limit-exceeded")
        return [ast.ErrorNode(span)]
    nodes: list[ast.Node] = []
    error_count = reparsed_count = 0
    for tokens in lexer.group_statements(all_tokens):
        remaining: list[Token] | None = tokens
        if bracket := _find_excess_nesting(tokens):
            message = f"brackets are nested more than {MAX_NESTING_DEPTH} deep"
            hint = "Define the inner values with let."
            collector.add_error(message, get_span(source, bracket), hint, code="limit-exceeded")
            remaining = None
        while remaining is not None and error_count < MAX_SYNTAX_ERRORS:
            result = _parse_token_types(tuple(token.type for token in remaining), start_rule)
            if not isinstance(result, ParseFailure):
                nodes.append(_build_ast(result, remaining, source))
                break
            error_count += 1
            collector.add(build_syntax_error(source, remaining, *result))
            reparsed_count += len(remaining)  # recovery parses the whole statement again
            is_affordable = reparsed_count <= MAX_REPARSED_TOKENS
            remaining = (
                _skip_invalid_entry(remaining, result.token_index) if is_affordable else None
            )
        else:
            nodes.append(_build_error_statement(source, tokens))
    return nodes


def _find_excess_nesting(tokens: list[Token]) -> Token | None:
    open_brackets: list[Token] = []
    for token in tokens:
        track_bracket(token, open_brackets)
        if len(open_brackets) > MAX_NESTING_DEPTH:
            return token
    return None


@lru_cache(512)
def _parse_token_types(token_types: tuple[str, ...], start_rule: str) -> Tree[Token] | ParseFailure:
    """Return Lark's parse tree, with token indices as positions.

    The cache key is the token types alone, so an editor reparses only the edited statement.
    """
    parser = lexer.load_grammar().parse_interactive(start=start_rule)
    for index, token_type in enumerate([*token_types, "$END"]):
        token = Token(token_type, "", start_pos=index, end_pos=index + 1)
        try:
            tree: Tree[Token] = parser.feed_token(token)
        except UnexpectedToken as error:
            return ParseFailure(index, frozenset(error.expected))
    return tree


def _skip_invalid_entry(tokens: list[Token], error_index: int) -> list[Token] | None:
    """Replace the rest of the invalid line of a block by an ERROR token; None outside blocks."""
    open_brackets: list[Token] = []
    line_starts: dict[int, int] = {}  # keyed by the depth of each open brace
    for index, token in enumerate(tokens[:error_index]):
        track_bracket(token, open_brackets)
        if open_brackets[-1:] == ["{"] and token.type in ("LBRACE", LINE_END):
            line_starts[len(open_brackets)] = index + 1
    if "{" not in open_brackets:
        return None
    depth = max(n for n, bracket in enumerate(open_brackets, 1) if bracket == "{")
    for end in range(error_index, len(tokens)):
        track_bracket(tokens[end], open_brackets)
        is_closed = len(open_brackets) < depth
        if is_closed or (len(open_brackets) == depth and tokens[end].type == LINE_END):
            start = _find_entry_start(tokens, line_starts[depth], error_index)
            placeholder = Token.new_borrow_pos("ERROR", "", tokens[start])
            is_at_end = tokens[end].type in ("RBRACE", LINE_END)
            return [*tokens[:start], placeholder, *tokens[end:]] if is_at_end else None
    return None


def _find_entry_start(tokens: list[Token], line_start: int, error_index: int) -> int:
    """Return the index of the last `key =` before the error. In `a = 0,5` it is `a`, not `5`."""
    start, open_brackets = line_start, list[Token]()
    for index in range(line_start, min(error_index, len(tokens) - 2)):
        track_bracket(tokens[index], open_brackets)
        starts_entry = tokens[index + 1].type == "NAME" and tokens[index + 2] in ("=", "{", ":")
        if not open_brackets and tokens[index] == "," and starts_entry:
            start = index + 1
    return start


def _build_error_statement(source: Source, tokens: list[Token]) -> ast.Node:
    """An invalid definition keeps its name, so that references to it cause no further errors."""
    error_node = ast.ErrorNode(get_span(source, tokens[0]))
    if len(tokens) > 1 and tokens[0] in KEYWORDS and tokens[1].type == "NAME":
        keyword, name = (_build_name(source, token) for token in tokens[:2])
        return ast.Definition(error_node.span, keyword, name, error_node)
    return error_node


def _build_ast(tree: Tree[Token], tokens: list[Token], source: Source) -> ast.Node:
    """Convert a parse tree whose positions index `tokens`. Iterative, so any depth is safe."""
    nodes: dict[int, ast.Node] = {}
    for subtree in tree.iter_subtrees():
        children = [
            tokens[get_start(child)] if isinstance(child, Token) else nodes.get(id(child))
            for child in subtree.children
        ]
        first, last = tokens[subtree.meta.start_pos], tokens[subtree.meta.end_pos - 1]
        span = Span(source, get_start(first), get_end(last))
        nodes[id(subtree)] = _build_node(str(subtree.data), children, span)
    return nodes[id(tree)]


def _build_node(rule: str, children: list[Any], span: Span) -> ast.Node:
    source = span.source
    match rule, children:
        case "name", [token]:
            return _build_name(source, token)
        case "number", [token]:
            return ast.Literal(span, _parse_number(token))
        case "string", [token]:
            return ast.Literal(span, parse_string(token))
        case "boolean", [token]:
            return ast.Literal(span, token == "true")
        case "setting" | "merge", [key, value]:
            return ast.Argument(span, _build_name(source, key), value, merges=rule == "merge")
        case "block" | "arguments", _:
            return ast.Call(span, None, tuple(map(_to_argument, children)))
        case "call", [head, block]:
            return ast.Call(span, head, block.arguments)
        case "definition", [keyword, name, body]:
            return ast.Definition(
                span, _build_name(source, keyword), _build_name(source, name), body
            )
        case "use", [keyword, path]:
            return ast.Use(span, _build_name(source, keyword), parse_string(path))
        case "value", _:
            return ast.Then(span, tuple(children))
        case "disjunction" | "conjunction" | "comparison" | "sum" | "product" | "power", _:
            return ast.Operation(span, tuple(map(str, children[1::2])), tuple(children[::2]))
        case "unary", [symbol, operand]:
            return ast.Unary(span, str(symbol), operand)
        case "range", _:
            return ast.Range(span, *children)
        case "index", _:
            return ast.Index(span, *children)
        case "slice", _:
            return ast.Slice(span, *children)
        case "list", _:
            return ast.List(span, tuple(children))
        case "group", [ast.Node() as inner]:
            return inner
    return ast.ErrorNode(span)


def _build_name(source: Source, token: Token) -> ast.Name:
    return ast.Name(get_span(source, token), lexer.normalize_name(token), token.type == "COLUMN")


def _to_argument(node: ast.Node) -> ast.Argument:
    return node if isinstance(node, ast.Argument) else ast.Argument(node.span, None, node)


def parse_string(token: Token) -> str:
    """A backslash escapes only a quote, so that Windows paths need no escaping."""
    return token[1:-1].replace('\\"', '"')


def _parse_number(text: str) -> int | float:
    if text.endswith("%"):
        return float(f"{float(text[:-1]) / 100:.15g}")  # so that 0.7% is exactly 0.007
    value = float(text)
    return int(value) if text.replace("_", "").isdigit() and value <= MAX_EXACT_INTEGER else value

"""The abstract syntax tree. Nodes compare by identity, so each sweep is exactly one axis."""

from dataclasses import dataclass

from gaexp.diagnostics import Span

CHOICE_FORMS = ("sweep", "pick")
"""Built-in forms that have the syntax of a component call."""


@dataclass(frozen=True, eq=False)
class Node:
    span: Span


@dataclass(frozen=True, eq=False)
class ErrorNode(Node):
    """A placeholder for a reported syntax error. It suppresses follow-up errors."""


@dataclass(frozen=True, eq=False)
class Literal(Node):
    value: bool | int | float | str


@dataclass(frozen=True, eq=False)
class Name(Node):
    name: str
    is_column: bool = False  # in backticks


@dataclass(frozen=True, eq=False)
class Argument(Node):
    """`key = value`, `key {...}` (which merges), or a positional value."""

    key: Name | None
    value: Node
    merges: bool = False


@dataclass(frozen=True, eq=False)
class Call(Node):
    """Arguments applied to `head`, which is None for a bare `{...}`."""

    head: Node | None
    arguments: tuple[Argument, ...]


@dataclass(frozen=True, eq=False)
class List(Node):
    items: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Range(Node):
    first: Node
    last: Node


@dataclass(frozen=True, eq=False)
class Unary(Node):
    symbol: str
    operand: Node


@dataclass(frozen=True, eq=False)
class Operation(Node):
    symbols: tuple[str, ...]
    operands: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Index(Node):
    vector: Node
    index: Node


@dataclass(frozen=True, eq=False)
class Slice(Node):
    vector: Node
    start: Node | None
    stop: Node | None


@dataclass(frozen=True, eq=False)
class Then(Node):
    stages: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Definition(Node):
    """`let`, `dataset`, `problem` or `trainer`, with its name."""

    keyword: Name
    name: Name
    value: Node


@dataclass(frozen=True, eq=False)
class Use(Node):
    keyword: Name
    path: str


def get_callee_name(node: Node) -> str | None:
    """Return the name in `name(...)`, or None for any other node."""
    return node.head.name if isinstance(node, Call) and isinstance(node.head, Name) else None


def get_root_head(node: Node) -> Node:
    """Return the innermost head of nested calls: `a` in `a(...) {...}`, or a bare block."""
    while isinstance(node, Call) and node.head:
        node = node.head
    return node

"""Decides whether a name refers to a let or label, which depends on the expected type."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from gaexp.components import parameter_types as types
from gaexp.components.parameter_types import ComponentType, ParameterType
from gaexp.components.registry import Registry
from gaexp.diagnostics import Diagnostic, Span
from gaexp.expressions.nodes import Formula, Function
from gaexp.language import ast
from gaexp.language.document import Document
from gaexp.protocols.training import Chain, Trainer
from gaexp.utils.limits import MAX_NESTING_DEPTH

CHAIN, FORMULA = types.ScalarType(Chain), types.ScalarType(Formula)
MAX_FIRST_SET_SIZE = 1_000
DEFAULT_SOURCE_NAME = "<default>"
"""The source name of a setting's default that a plugin declares as .gax text."""


class AlreadyReportedError(Exception):
    """The value contains a reported error. Callers report no follow-up error."""


class LimitExceededError(Exception):
    """Aborts the whole check, since continuing would exceed the same limit repeatedly."""

    def __init__(self, message: str, span: Span | None, hint: str) -> None:
        self.diagnostic = Diagnostic(message, span, hint, code="limit-exceeded")


@dataclass(frozen=True)
class NodeContext:
    """A syntax node, and the definitions and settings through which it was reached."""

    node: ast.Node
    key: str
    """The setting or label that receives this value, directly or through lets."""
    path: tuple[str, ...] = ()
    """The let or label, then the nested settings, that lead here. It names a sweep's axis."""
    stack: tuple[str, ...] = ()
    """The names of the definitions being expanded, innermost last."""
    depth: int = 0
    axis: ast.Node | None = None
    """The innermost enclosing sweep."""
    reference_span: Span | None = None
    """Where the setting refers to the let that contains this value."""
    merge_base: NodeContext | None = None
    """The previous value, into which `key {...}` merges."""

    @classmethod
    def from_definition(cls, definition: ast.Definition) -> NodeContext:
        name = definition.name.name
        return cls(definition.value, name, (name,), (name,))

    @property
    def span(self) -> Span:
        return self.node.span

    def enter_child(self, node: ast.Node) -> NodeContext:
        _check_nesting(self.depth, node)
        span = self.reference_span
        return NodeContext(node, self.key, self.path, self.stack, self.depth + 1, self.axis, span)

    def enter_setting(self, key: str, node: ast.Node, base: NodeContext | None) -> NodeContext:
        _check_nesting(self.depth, node)
        path = (*self.path, key)
        return NodeContext(node, key, path, self.stack, self.depth + 1, self.axis, None, base)

    def enter_definition(self, definition: ast.Definition) -> NodeContext:
        """Return the context of the value of `definition`, to which this node refers."""
        _check_nesting(len(self.stack) - 1, self.node)
        path, span = (definition.name.name,), self.reference_span or self.span
        stack = self.stack + path
        return replace(self, node=definition.value, path=path, stack=stack, reference_span=span)


def _check_nesting(depth: int, node: ast.Node) -> None:
    if depth > MAX_NESTING_DEPTH:
        message = f"this value is nested more than {MAX_NESTING_DEPTH} deep"
        raise LimitExceededError(message, node.span, "Simplify it. Each reference to a let counts.")


def get_visible_span(span: Span) -> Span | None:
    """Return `span`, or None if it is in a plugin's default, which the user cannot see."""
    return None if span.source.name == DEFAULT_SOURCE_NAME else span


def get_kind_name(expected: ParameterType) -> str | None:
    if isinstance(expected, ComponentType):
        return expected.kind.kind
    return Trainer.kind if expected == CHAIN else None


def get_definition_type(keyword: str, registry: Registry) -> ParameterType | None:
    """Return the type of a definition with `keyword`, or None for a let, which has any type."""
    if keyword == Trainer.kind:
        return CHAIN
    return None if keyword == "let" else ComponentType(registry.kinds[keyword])


def iter_leaf_types(expected: ParameterType) -> Iterator[ParameterType]:
    """Flatten `expected` into its union members and list item types."""
    for option in types.get_union_options(expected):
        if isinstance(option, types.ListType):
            yield from iter_leaf_types(option.item_type)
        else:
            yield option


def list_kind_names(expected: ParameterType) -> list[str]:
    """List the component kinds among the leaf types of `expected`."""
    return [kind for kind in map(get_kind_name, iter_leaf_types(expected)) if kind]


@dataclass
class FirstSet:
    """The nodes with which a value can start, over all options of its sweeps and through lets."""

    nodes: list[tuple[ast.Node, bool]] = field(default_factory=list)
    """Each node, and whether arguments follow it."""
    definitions: dict[str, ast.Definition] = field(default_factory=dict)
    """The lets and labels that were traversed."""
    matches_any: bool = False
    """True for an invalid, circular or oversized value. Expanding it reports the error."""


class NameResolver:
    """Matches values against types by their first sets, without expanding them."""

    def __init__(self, document: Document, registry: Registry) -> None:
        self.document, self.registry = document, registry
        self._first_sets: dict[ast.Node, FirstSet] = {}

    def find_definition(
        self, context: NodeContext, expected: ParameterType
    ) -> ast.Definition | None:
        """Return the let or label to which the node refers, if its type matches `expected`."""
        definition = self._look_up_name(context.node, context.stack)
        if definition is None:
            return None
        name, kinds = definition.name.name, list_kind_names(expected)
        is_component = any(self.registry.has_component(kind, name) for kind in kinds)
        first_set = self._get_first_set(definition.value, (name,))
        if is_component and context.stack and context.stack[-1] in first_set.definitions:
            return None  # in `let base = ga` and `trainer ga = base`, the first `ga` is no cycle
        if definition.keyword.name != "let":
            return definition if definition.keyword.name in kinds else None
        # Report a misspelled component inside the let, as a component of the expected kind.
        names = (node.name for node, _ in first_set.nodes if isinstance(node, ast.Name))
        if kinds and not is_component and any(map(self.is_unknown, names)):
            return definition
        matches = (self._matches_first_set(first_set, leaf) for leaf in iter_leaf_types(expected))
        return definition if any(matches) else None

    def matches_type(self, context: NodeContext, expected: ParameterType) -> bool:
        return self._matches_first_set(self._get_first_set(context.node, context.stack), expected)

    def is_block(self, context: NodeContext) -> bool:
        """Whether the node is a bare `{...}`, or a copy of one."""
        if not isinstance(context.node, ast.Call):
            return False
        first_set = self._get_first_set(context.node, context.stack)
        return any(isinstance(node, ast.Call) for node, _ in first_set.nodes)

    def is_unknown(self, name: str) -> bool:
        return name not in self.document.definitions and not self.registry.find_by_name(name)

    def _look_up_name(self, node: ast.Node, stack: tuple[str, ...]) -> ast.Definition | None:
        if not isinstance(node, ast.Name) or node.is_column or stack[-1:] == (node.name,):
            return None
        # A user's let never shadows a name in a plugin's default.
        return self.document.definitions.get(node.name) if get_visible_span(node.span) else None

    def _get_first_set(self, root: ast.Node, root_stack: tuple[str, ...]) -> FirstSet:
        if root in self._first_sets:
            return self._first_sets[root]
        first_set = self._first_sets[root] = FirstSet()
        queue = [(root, False, root_stack[-1:])]
        for node, is_called, stack in queue:
            is_too_big = len(first_set.nodes) > MAX_FIRST_SET_SIZE or len(stack) > MAX_NESTING_DEPTH
            if is_too_big or isinstance(node, ast.ErrorNode):
                first_set.matches_any = True
                break
            if isinstance(node, ast.Call) and node.head:
                if ast.get_callee_name(node) in ast.CHOICE_FORMS:
                    queue += [(option.value, is_called, stack) for option in node.arguments]
                else:
                    queue.append((node.head, True, stack))
                continue
            first_set.nodes.append((node, is_called))
            if isinstance(node, ast.List):
                queue += [(item, False, stack) for item in node.items[:MAX_FIRST_SET_SIZE]]
            elif definition := self._look_up_name(node, stack):
                name = definition.name.name
                first_set.matches_any |= name in stack and not self.registry.find_by_name(name)
                if name not in first_set.definitions and name not in stack:
                    queue.append((definition.value, is_called, (*stack, name)))
                first_set.definitions[name] = definition
        return first_set

    def _matches_first_set(self, first_set: FirstSet, expected: ParameterType) -> bool:
        kind = get_kind_name(expected)
        return (
            first_set.matches_any
            or any(node.keyword.name == kind for node in first_set.definitions.values())
            or any(self._matches_node(*entry, expected) for entry in first_set.nodes)
        )

    def _matches_node(self, node: ast.Node, is_called: bool, expected: ParameterType) -> bool:
        kind = get_kind_name(expected)
        match node, expected:
            case ast.Then(), _:
                return kind == Trainer.kind
            case ast.Call(), _:
                return kind is not None or isinstance(expected, types.MappingType)
            case ast.Name(name=name, is_column=False), _ if kind:
                return self.registry.has_component(kind, name)
            case ast.Name(name=value) | ast.Literal(value=value), types.LiteralType(values=values):
                return str(value) in values
            case ast.Name(name=name), _ if is_called:
                return self.registry.has_component(Function.kind, name) or self.is_unknown(name)
        return not kind and not isinstance(expected, types.LiteralType)

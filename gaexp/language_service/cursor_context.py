"""The syntactic context of an offset. It is derived from tokens, since the text is incomplete."""

from dataclasses import dataclass, field, replace

from lark import Token

from gaexp.components import parameter_types as types
from gaexp.components.component import Component, GaxDefault, Setting
from gaexp.components.registry import Registry
from gaexp.diagnostics import Source, Span
from gaexp.exceptions import DiagnosticCollector
from gaexp.expressions.nodes import Function
from gaexp.language import ast, lexer, name_resolution
from gaexp.language.document import get_top_level_settings, load_document
from gaexp.language.lexer import BRACKET_PAIRS, KEYWORDS, LINE_END, normalize_name, tokenize
from gaexp.language.name_resolution import FORMULA, NameResolver, iter_leaf_types, list_kind_names
from gaexp.language_service.diagnostics import read_dataset_table
from gaexp.protocols.sources import Table

PLACEHOLDER = "cursor"


@dataclass
class Frame:
    """The top level, or the inside of one open bracket."""

    opener: str = ""
    settings: dict[str, Setting] = field(default_factory=dict)
    item_type: types.ParameterType | None = None
    """The type of a value that belongs to no setting; None for any type."""
    assigned_keys: list[str] = field(default_factory=list)
    key: str | None = None
    """The key of the current entry."""
    entry_index: int = 0
    is_entry_start: bool = True
    """Whether the current entry has no tokens yet, so that a key may follow."""

    @property
    def setting(self) -> Setting | None:
        if self.key is None and self.opener == "(" and self.item_type is None:
            return dict(enumerate(self.settings.values())).get(self.entry_index)
        return self.settings.get(self.key or "")

    @property
    def expected(self) -> types.ParameterType | None:
        return types.get_parameter_type(self.setting) if self.setting else self.item_type

    @property
    def accepts_key(self) -> bool:
        return self.is_entry_start and self.opener != "["

    @property
    def accepts_value(self) -> bool:
        return not self.is_entry_start or self.opener in ("(", "[")


class CursorContext:
    """The identifier at an offset, and the brackets and settings that enclose it."""

    def __init__(self, source: Source, offset: int, registry: Registry) -> None:
        self.source, self.registry = source, registry
        self.document = load_document(source, DiagnosticCollector())
        self.names = NameResolver(self.document, registry)
        self.span, self.is_in_text = _find_identifier(source, offset)
        self.name = normalize_name(self.span.text)
        self.text_after = source.text[self.span.end :].lstrip(" ")
        # The statement's tokens before the identifier. The placeholder decides whether the line
        # breaks before it continue the statement.
        text_before = source.text[: self.span.start]
        *_, (*self.tokens, _) = lexer.split_statements(f"{text_before} {PLACEHOLDER}")
        self.frames = [Frame(settings=get_top_level_settings(registry))]
        self.entry_keys: list[Token] = []
        """The user-defined keys before the cursor, such as a problem's variables."""
        self.keyword = self.label = ""
        self._scan_tokens()

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def kinds(self) -> list[str]:
        """The component kinds that are valid here."""
        if self.frame.expected is None:
            return [name for name, kind in self.registry.kinds.items() if kind.is_spec_visible]
        kinds = list_kind_names(self.frame.expected)
        return [*kinds, Function.kind] if self.accepts_formula else kinds

    @property
    def accepts_formula(self) -> bool:
        return self.frame.expected is None or FORMULA in iter_leaf_types(self.frame.expected)

    @property
    def accepts_column(self) -> bool:
        """True in a formula, and in a list of strings such as `all(except = [...])`."""
        expected, is_list = self.frame.expected, self.frame.opener == "["
        leaves = iter_leaf_types(expected) if expected and is_list else ()
        return self.accepts_formula or types.ScalarType(str) in leaves

    def read_table(self) -> Table | None:
        """Read the table of the enclosing dataset or, in a let, of the spec's first dataset."""
        datasets = self.document.get_names("dataset")
        if self.keyword not in ("dataset", "let") or not datasets:
            return None
        label = self.label if self.keyword == "dataset" else datasets[0]
        closers = "".join(BRACKET_PAIRS[frame.opener] for frame in reversed(self.frames[1:]))
        completed_text = self.source.text[: self.span.start] + PLACEHOLDER + closers
        sources = self.source, replace(self.source, text=completed_text)
        tables = (read_dataset_table(source, self.registry, label) for source in sources)
        return next((table for table in tables if table is not None), None)

    def find_components(self, name: str) -> list[Component]:
        """Return the components to which `name` may refer here, also through lets and labels."""
        visited = set()
        while name in self.document.definitions and name not in visited:
            visited.add(name)
            root = ast.get_root_head(self.document.definitions[name].value)
            if not isinstance(root, ast.Name):
                return self._find_default_components()
            name = root.name
        return [c for c in self.registry.find_by_name(name) if c.kind in self.kinds]

    def _scan_tokens(self) -> None:
        tokens = self.tokens
        if len(tokens) > 1 and tokens[0] in KEYWORDS and tokens[1].type == "NAME":
            self.keyword, self.label, tokens = str(tokens[0]), normalize_name(tokens[1]), tokens[2:]
            item_type = name_resolution.get_definition_type(self.keyword, self.registry)
            self.frames = [Frame(item_type=item_type, is_entry_start=False)]
        last_closed = Frame()
        for index, token in enumerate(tokens):
            frame, previous = self.frame, tokens[index - 1] if index else None
            following = tokens[index + 1] if index + 1 < len(tokens) else None
            is_key = following == "=" or (following == "{" and token in frame.settings)
            if token in BRACKET_PAIRS:
                self.frames.append(self._create_frame(str(token), previous, last_closed))
            elif token in BRACKET_PAIRS.values() and len(self.frames) > 1:
                last_closed = self.frames.pop()
            elif token == "," or token.type == LINE_END:
                frame.key, frame.is_entry_start = None, True
                frame.entry_index += 1
                continue
            elif frame.accepts_key and is_key:
                frame.key = normalize_name(token)
                frame.assigned_keys.append(frame.key)
                if not frame.settings:
                    self.entry_keys.append(token)
            frame.is_entry_start = False

    def _create_frame(self, opener: str, previous: Token | None, last_closed: Frame) -> Frame:
        outer, follows_name = self.frame, previous is not None and previous.type == "NAME"
        if opener == "[" or previous in ast.CHOICE_FORMS or (opener == "(" and not follows_name):
            return Frame(opener, item_type=outer.expected)
        if previous in (")", "}"):
            return Frame(opener, last_closed.settings, last_closed.item_type)
        if follows_name and not (previous == outer.key and opener == "{"):
            components = self.find_components(normalize_name(str(previous)))
        else:
            components = self._find_default_components()
        settings = {**component.settings for component in components}
        if any(component.kind == Function.kind for component in components):
            return Frame(opener, settings, FORMULA)
        leaves = iter_leaf_types(outer.expected) if outer.expected else ()
        value_types = (leaf.value_type for leaf in leaves if isinstance(leaf, types.MappingType))
        return Frame(opener, settings, next(value_types, None))

    def _find_default_components(self) -> list[Component]:
        """Return the components that a bare ``{...}`` may configure here."""
        setting = self.frame.setting
        if setting and isinstance(setting.default, GaxDefault):
            name = next(tokenize(setting.default.text))
            if components := [c for c in self.registry.find_by_name(name) if c.kind in self.kinds]:
                return components
        return [default for kind in self.kinds if (default := self.registry.get_default(kind))]


def _find_identifier(source: Source, offset: int) -> tuple[Span, bool]:
    """Return the span of the name at `offset`, and whether it is in a string or a comment."""
    line_start = source.text.rfind("\n", 0, offset) + 1
    for token in tokenize(source.text[line_start:].partition("\n")[0]):
        start, end = line_start + lexer.get_start(token), line_start + lexer.get_end(token)
        if token == "`" and start < offset:  # an unclosed column name
            return Span(source, start, offset), False
        if (token.type == "COLUMN" or token.isidentifier()) and start <= offset <= end:
            return Span(source, start, end), False
        extends_to_line_end = token.type == "COMMENT" or token == '"'
        if start < offset and (extends_to_line_end or (token.type == "TEXT" and offset < end)):
            return Span(source, start, end), True
    return Span(source, offset, offset), False

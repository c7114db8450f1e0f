"""Property tests: no input crashes. Run longer with --hypothesis-profile=long."""

from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from gaexp import language_service
from gaexp.diagnostics import Source
from gaexp.exceptions import DiagnosticCollector
from gaexp.language.lexer import tokenize
from gaexp.language.parser import parse_source

SPECS = Path(__file__).parents[3] / "specs"
SAMPLES = [list(map(str, tokenize(path.read_text()))) for path in sorted(SPECS.glob("*.gax"))]
EDGE_TOKENS = [
    "\n",
    '"',
    "`",
    "\\",
    "..",
    ":",
    "-1",
    "0",
    "1e308",
    "0.5",
    "'",
    "\0",
    '""',
    '"\0"',
    "é",
]
TOKENS = sorted(
    {*EDGE_TOKENS, *(t for sample in SAMPLES for t in sample if len(t) < 30 and t[0] != "#")}
)
NAMES = [token for token in TOKENS if token.isidentifier()] + ["a", "b", "none", "all", "x", "pi"]

token_texts = st.sampled_from(TOKENS)
names = st.sampled_from(NAMES)
values = st.recursive(
    names | st.sampled_from(["a", "b", "0", "2", "-1", "0.5", "1..3", '"Q"', "`Q`", "true", "[]"]),
    lambda inner: st.one_of(
        st.builds(
            "{}({})".format, names | st.just("sweep"), st.lists(inner, max_size=3).map(",".join)
        ),
        st.builds("{} {{ {} = {} }}".format, inner | st.just(""), names, inner),
        st.builds("{} {} {}".format, inner, st.sampled_from(["+", "^", "<", "and", "then"]), inner),
        st.builds("[{}, {}]".format, inner, inner),
        st.builds("{}[{}]".format, inner, inner),
    ),
    max_leaves=5,
)


@st.composite
def mutate_tokens(draw):
    """Delete, insert or replace a few tokens of a bundled spec."""
    tokens = list(draw(st.sampled_from(SAMPLES)))
    for _ in range(draw(st.integers(1, 3))):
        index = draw(st.integers(0, len(tokens)))
        tokens[index : index + draw(st.integers(0, 2))] = draw(st.lists(token_texts, max_size=2))
    return " ".join(tokens)


@st.composite
def mutate_values(draw):
    """Replace the values of a few settings of a bundled spec."""
    tokens = list(draw(st.sampled_from(SAMPLES)))
    value_indices = [n + 1 for n, token in enumerate(tokens) if token == "="]
    for index in sorted(
        draw(st.sets(st.sampled_from(value_indices), min_size=1, max_size=2)), reverse=True
    ):
        end, depth = index, 0
        while end < len(tokens) and (depth or tokens[end] not in ("\n", ",", ")", "}")):
            depth += (tokens[end] in ("(", "[", "{")) - (tokens[end] in (")", "]", "}"))
            end += 1
        tokens[index:end] = [draw(values)]
    lets = (f"\nlet {name} = {draw(values)}" for name in "ab" if draw(st.booleans()))
    return " ".join(tokens) + "".join(lets)


texts = st.text(max_size=40) | st.lists(token_texts, max_size=25).map(" ".join)


def assert_valid_spans(diagnostics):
    for diagnostic in diagnostics:
        assert diagnostic.code, diagnostic
        assert diagnostic.span is not None, diagnostic
        assert 0 <= diagnostic.span.start <= diagnostic.span.end <= len(diagnostic.span.source.text)
        assert diagnostic.message in str(diagnostic)


@given(texts | mutate_tokens())
def test_fuzz_parser(text):
    collector = DiagnosticCollector()
    parse_source(Source("fuzz", text, SPECS), collector)
    assert_valid_spans(collector.diagnostics)


@given(text=texts | mutate_tokens() | mutate_values())
def test_fuzz_checker(registry, text):
    assert_valid_spans(language_service.get_diagnostics(Source("fuzz", text, SPECS), registry))


@given(path=st.lists(names, min_size=1, max_size=3).map(".".join), value=values | texts)
def test_fuzz_overrides(registry, path, value):
    source = Source("flood.gax", (SPECS / "flood.gax").read_text(), SPECS)
    assert_valid_spans(
        language_service.get_diagnostics(
            source, registry, [f"{path}={value}", f"bp.{path}={value}"]
        )
    )


@given(text=texts | mutate_tokens() | mutate_values(), fraction=st.floats(0, 1))
def test_fuzz_editor_features(registry, text, fraction):
    source, offset = Source("fuzz", text, SPECS), round(fraction * len(text))
    for completion in language_service.get_completions(source, offset, registry):
        assert completion.start <= offset <= completion.end
    if hover := language_service.get_hover(source, offset, registry):
        assert hover.span.start <= offset <= hover.span.end
    language_service.find_definition(source, offset, registry)
    assert all(
        0 <= start < end <= len(text) for start, end, _ in language_service.iter_highlights(text)
    )

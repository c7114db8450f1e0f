"""Completion, hover, go-to-definition and diagnostics. `|` marks the cursor."""

import os

import pytest

import gaexp
from gaexp import language_service
from gaexp.diagnostics import Source

DATASET = 'dataset d {\n  source = file("river.csv")\n  '
ROWS = "".join(f"{n % 7},{n % 5},{n % 3},{n % 4}\n" for n in range(30))


@pytest.fixture
def parse_cursor(write_file, tmp_path, registry):
    write_file("river.csv", f"flow,lưu_lượng,air temp,not\n{ROWS}")
    write_file("common.gax", "\nlet shared = 3")
    return lambda text: (
        Source("s.gax", text.replace("|", ""), tmp_path),
        text.index("|"),
        registry,
    )


@pytest.mark.parametrize(
    ("text", "expected", "unexpected"),
    [
        ("|", ["trainer ", "repeats = ", "network = "], ["ga"]),
        ("seed = 1\n\nre|", ["repeats = "], ["seed = "]),
        ("trainer t = |", ["ga", "backprop"], ["tournament", "t", "sin"]),
        ("trainer t = ga |", ["then "], ["ga"]),
        ("trainer t = ga then |", ["polish"], ["then "]),
        ("trainer t = ga {\n  population = 5\n  |\n}", ["selection = "], ["population = ", "ga"]),
        ("trainer t = ga { pop| = 5 }", ["population"], []),
        ("trainer t = ga { selection = |", ["tournament", "sweep"], ["gaussian", "size = "]),
        ("trainer t = ga { selection = sweep(roulette, t|", ["tournament"], ["tanh"]),
        ("trainer t = ga { selection = tournament(|", ["size = "], ["population = "]),
        ("trainer t = ga { selection { |", ["size = "], ["population = "]),
        ("trainer t = ga(population = 4) { |", ["generations = "], []),
        ("let a = ga\nlet b = a {}\ntrainer t = b { |", ["population = "], ["epochs = "]),
        ("let a = roulette\nlet n = 3\ntrainer t = ga(selection = |", ["a"], ["n"]),
        ("let a = roulette\nlet n = 3\ntrainer t = ga(population = |", ["n"], ["a"]),
        ("trainer t = backprop { network { activation = |", ["tanh"], ["tan"]),
        ("trainer t = evolve(backprop { rule = pick(|", ["rprop"], ["ga"]),
        ("network { |", ["hidden = "], []),
        ("problem p = sphere(shift = |", ["true"], []),
        ("problem p = sphere(shift = true |", [], ["true"]),
        ("let le\u0302 = ga\ntrainer t = le\u0302 { |", ["population = "], []),
        ("problem p { variables { x = |", ["real", "bits"], ["gray"]),
        ("problem p { variables { x = real(0, 1) }\n minimize = |", ["x", "sum"], ["ga"]),
        (DATASET + "missing = |", ["fill", "drop"], ["flow"]),
        (DATASET + "target = |\n}", ["flow", "`air temp`", "`not`", "ahead"], ["ga"]),
        (DATASET + "inputs = [lag(lư|", ["lưu_lượng"], ["flow"]),
        (DATASET + "inputs = [`a|", ["`air temp`"], ["abs"]),
        (DATASET + "inputs = all(except = [|", ["flow"], []),
        ('dataset d {\n target = f|\n source = file("river.csv")\n}', ["flow"], []),
    ],
)
def test_get_completions_lists_valid_candidates(parse_cursor, text, expected, unexpected):
    texts = {
        completion.text for completion in language_service.get_completions(*parse_cursor(text))
    }
    assert (set(expected) - texts, set(unexpected) & texts) == (set(), set())


@pytest.mark.parametrize("text", ["# tr|", 'title = "tr|"', 'title = "tr|', "trainer |"])
def test_get_completions_is_empty_in_comments_strings_and_new_labels(parse_cursor, text):
    assert language_service.get_completions(*parse_cursor(text)) == []


def test_completion_replaces_whole_identifier(parse_cursor):
    (completion,) = language_service.get_completions(*parse_cursor("trainer t = back|pop"))
    assert (completion.text, completion.start, completion.end) == ("backprop", 12, 19)


def test_completion_includes_plugin_docstring(parse_cursor):
    @gaexp.component("mutation")
    def cauchy(values, *, scale: float = 0.05):
        """Heavy-tailed noise."""

    source, offset, _ = parse_cursor("trainer t = ga(mutation = cau|")
    (completion,) = language_service.get_completions(source, offset, gaexp.load_registry([cauchy]))
    assert (completion.detail, "`scale = 0.05`" in completion.documentation) == (
        "Heavy-tailed noise.",
        True,
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("trainer t = ga { popu|lation = 5 }", "integer"),
        ("trainer t = ga { crossover = uni|form }", "`uniform` (crossover)"),
        ("network { init = uni|form }", "`uniform` (init)"),
        ("trainer ga = g|a", "`ga` (trainer)"),
        ("let n = 3\nseed = |n", "let n = 3"),
        ("trainer t = ga th|en ga", "continues"),
        (DATASET + "target = fl|ow }", "numbers in 30 rows of 30, from 0 to 6"),
    ],
)
def test_get_hover_describes_identifier(parse_cursor, text, expected):
    assert expected in language_service.get_hover(*parse_cursor(text)).text


@pytest.mark.parametrize(
    ("text", "location"),
    [
        ("seed = |n\nlet n = 3", "s.gax:2:5"),
        ('use "common.gax"\nseed = sha|red', "common.gax:2:5"),
        ('use "com|mon.gax"', "common.gax:1:1"),
        ("problem p { variables { x = real(0, 1) }, minimize = |x }", "s.gax:1:25"),
        ("let seed = 3\nse|ed = 1", "None"),
    ],
)
def test_find_definition_returns_span(parse_cursor, text, location):
    assert str(language_service.find_definition(*parse_cursor(text))).endswith(location)


def test_get_diagnostics_rereads_only_modified_data_file(parse_cursor, tmp_path):
    source, _, registry = parse_cursor(DATASET + "target = flow }\ntrainer t = backprop|")
    assert language_service.get_diagnostics(source, registry) == []
    path = tmp_path / "river.csv"
    status = path.stat()
    path.write_bytes(path.read_bytes().replace(b"flow", b"flaw"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert language_service.get_diagnostics(source, registry) == []
    with pytest.raises(gaexp.SpecError):  # a run trusts no timestamp
        gaexp.check(source)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns + 10**10))
    assert language_service.get_diagnostics(source, registry)[0].code == "unknown-column"


def test_get_diagnostics_requires_no_task_in_file_of_lets(parse_cursor):
    source, _, registry = parse_cursor("let a = 1\nlet b = ga(population = 0)|")
    assert [error.span.line for error in language_service.get_diagnostics(source, registry)] == [2]

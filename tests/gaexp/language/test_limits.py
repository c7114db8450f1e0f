"""Input that exceeds a limit is rejected before it is expanded."""

import pytest

import gaexp
from gaexp.language import document, expansion, parser
from gaexp.language.resolver import ValueResolver

PROBLEM = "problem p = sphere\n"
TRAINER = "trainer t = ga { population = a0 }\n"
DEPTH = 1_100


def build_let_chain(template, length=DEPTH, last="4"):
    lets = (f"let a{n} = {template.format(f'a{n + 1}')}\n" for n in range(length))
    return f"{''.join(lets)}let a{length} = {last}\n"


@pytest.fixture
def resolver_calls(monkeypatch):
    calls, initialize = [], ValueResolver.__init__
    monkeypatch.setattr(ValueResolver, "__init__", lambda *args: calls.append(initialize(*args)))
    return calls


@pytest.mark.parametrize(
    "spec",
    [
        pytest.param(TRAINER + build_let_chain("{}"), id="aliases"),
        pytest.param(TRAINER + build_let_chain("{} + 1"), id="sums"),
        pytest.param("trainer t = ga\n" + build_let_chain("abs({})"), id="unused"),
        pytest.param("trainer t = a0\n" + build_let_chain("{} {{}}", last="ga"), id="copies"),
        pytest.param("trainer t = a0\n" + build_let_chain("{} then ga", last="ga"), id="chains"),
        pytest.param("trainer t = a0\n" + build_let_chain("evolve({})", last="ga"), id="trainers"),
        pytest.param(TRAINER + build_let_chain("sweep({})"), id="sweeps"),
        pytest.param(f"{TRAINER}let a0 = {'-' * DEPTH}4", id="minuses"),
        pytest.param(f"{TRAINER}let a0 = {'not ' * DEPTH}4", id="negations"),
        pytest.param(f"{TRAINER}let a0 = {'1^' * DEPTH}4", id="powers"),
        pytest.param(f"{TRAINER}let a0 = [4]{'[:]' * DEPTH}[0]", id="slices"),
        pytest.param(f"{TRAINER}let a0 = {'abs(' * DEPTH}4{')' * DEPTH}", id="calls"),
        pytest.param(f"trainer t = ga{'()' * DEPTH}", id="overrides"),
    ],
)
def test_nesting_limit_rejects_deep_values(get_spec_errors, spec):
    (error,) = get_spec_errors(PROBLEM + spec)
    assert error.code == "limit-exceeded"
    assert " 100 " in error.message


def test_nesting_limit_allows_95_levels():
    lets = build_let_chain("abs({})", 95, last="x")
    problem = "problem p { variables { x = real(0, 1) }, minimize = a0 }\n"
    results = gaexp.run(f"{lets}{problem}evaluations = 20\ntrainer t = random_search", workers=1)
    assert list(results.trials["state"]) == ["done"]


def test_nesting_limit_ignores_long_sums(get_last_stage):
    assert get_last_stage(f"trainer t = ga(population = {'1 + ' * DEPTH}0)")["population"] == DEPTH


@pytest.mark.parametrize("number", ["9^9^9", "1e999", "9" * 5_000, "1 / 0", "(-1)^0.5", "log(0)"])
def test_number_must_be_finite(get_spec_errors, number):
    (error,) = get_spec_errors(f"{PROBLEM}seed = {number}\ntrainer t = ga")
    assert (error.code, error.span.line) == ("invalid-value", 2)
    assert "finite" in error.message


def test_value_limit_rejects_exponential_lets(get_spec_errors):
    problem = "problem p { variables { x = real(0, 1) }, minimize = a0 }\ntrainer t = ga\n"
    (error,) = get_spec_errors(problem + build_let_chain("{0} + {0}", 40, last="x"))
    assert error.code == "limit-exceeded"
    assert "100,000 values" in error.message


def test_range_limit_rejects_long_range(get_spec_errors):
    (error,) = get_spec_errors(f"{PROBLEM}trainer t = ga(population = sweep(2..10^12))")
    assert (error.code, error.span.line, error.span.text) == ("limit-exceeded", 2, "2..10^12")
    assert "10,000 values" in error.message


@pytest.mark.parametrize(
    "spec",
    [
        "repeats = 100_001\nproblem p = sphere\ntrainer t = ga",
        "repeats = 100\nproblem p = sphere\ntrainer t = ga(population = sweep(2..2000))",
        PROBLEM + "trainer t = ga(population = sweep(2..999), generations = sweep(1..999))",
        PROBLEM + "trainer t = sweep(ga(population = sweep(2..999), stall = sweep(1..999)), ga)",
        "problem p = sphere(sweep(1..999))\ntrainer t = ga(population = sweep(2..999))",
        "evaluations = sweep(1..999)\nproblem p = sphere(sweep(1..999))\ntrainer t = ga",
        PROBLEM + "".join(f"trainer t{n} = ga(stall = sweep(1..9999))\n" for n in range(11)),
    ],
)
def test_trial_limit_is_checked_without_expansion(get_spec_errors, resolver_calls, spec):
    (error,) = get_spec_errors(spec)
    assert error.code == "limit-exceeded"
    assert "100,000 trials" in error.message
    assert error.span is not None
    assert len(resolver_calls) < 20


def test_trial_count_includes_shared_axis_once():
    spec = (
        "let d = sweep(2..401)\nproblem p = sphere(d)\ntrainer t = random_search\nevaluations = d"
    )
    assert gaexp.check(spec).trial_count == 400


def test_size_limit_rejects_large_spec(write_file, get_spec_errors):
    (error,) = get_spec_errors(write_file("big.gax", "# filler\n" * 120_000))
    assert error.code == "limit-exceeded"
    assert "1,000,000 bytes" in error.message


@pytest.mark.parametrize(
    ("template", "item"),
    [
        (PROBLEM + "{}", "trainer t{} = nothing\n"),
        ("{}", "unknown{} = 1\n"),
        ("{}", "lot a{} = 1\n"),
        ("{}", 'use "missing{}.gax"\n'),
        ("problem p {{ variables {{ x = real(0, 1) }}, minimize = {} x }}", "y{} + "),
    ],
)
def test_error_limit_stops_check(get_spec_errors, template, item):
    errors = get_spec_errors(template.format("".join(map(item.format, range(500)))) + "\n")
    assert len(errors) == 101
    assert [error.code for error in errors].count("limit-exceeded") == 1


def test_token_limit_is_checked_before_parsing(get_spec_errors, monkeypatch):
    monkeypatch.setattr(parser, "_parse_token_types", None)
    (error,) = get_spec_errors(f"let a = {'x+' * 400_000}x\n")
    assert (error.code, error.span.start) == ("limit-exceeded", len("let a = ") + 50_000 - 3)
    assert "50,000 tokens" in error.message


def test_spec_value_limit_is_checked_without_expansion(get_spec_errors, resolver_calls):
    formula = f"{'x + ' * 2_100}sweep(1..9999)"
    problem = f"problem p {{ variables {{ x = real(0, 1) }}, minimize = {formula} }}"
    (error,) = get_spec_errors(f"trainer t = ga\n{problem}")
    assert (error.code, error.span.line) == ("limit-exceeded", 2)
    assert "20,000,000 values" in error.message
    assert len(resolver_calls) < 20


def test_options_of_sweep_are_listed_once(monkeypatch):
    calls, create = [], expansion.OptionSequence
    monkeypatch.setattr(expansion, "OptionSequence", lambda x: calls.append(x) or create(x))
    assert gaexp.check(f"{PROBLEM}trainer t = ga(stall = sweep(1, 2, 3..9))").trial_count == 9
    assert len(calls) == 1


def test_options_of_sweep_may_depend_on_another_axis():
    spec = f"{PROBLEM}trainer t = ga(stall = sweep(1..sweep(2, 5)))"
    assert gaexp.check(spec).trial_count == 2 + 5


def test_imported_file_is_read_once(write_file, monkeypatch):
    paths, read_source = [], document.read_source
    write_file("lets.gax", "let a0 = 4")
    spec = write_file("s.gax", 'use "lets.gax"\n' * 9 + PROBLEM + TRAINER)
    monkeypatch.setattr(document, "read_source", lambda p: paths.append(p) or read_source(p))
    gaexp.check(spec)
    assert [path.name for path in paths].count("lets.gax") == 1


@pytest.mark.parametrize("typo", ["xensor_1234_flow", "sensor_1234_flpw", "sensor_1234flow"])
def test_suggestion_is_found_among_many_names(typo):
    names = [f"sensor_{n}_flow" for n in range(5_000)]
    assert gaexp.format_suggestion(typo, names).startswith('Did you mean "sensor_1234_flow"?')

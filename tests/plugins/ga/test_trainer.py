"""Validation of the settings of `ga`."""

import pytest

import gaexp

TOUR = "problem p { variables { tour = permutation(32) }, minimize = tour[0] }"
SPHERE = "problem p = sphere(2)"
DATA = "dataset d { source = sample { variables { x = real(0, 1) }, value = x } }"
ZDT = "problem p = zdt1"
INCOMPATIBLE, CONFLICTING = "incompatible-component", "conflicting-settings"


@pytest.mark.parametrize(
    ("task", "setting", "code", "in_message", "in_hint"),
    [
        (TOUR, "crossover = one_point", INCOMPATIBLE, "permutation", "cycle, edge, order, pmx"),
        (TOUR, "mutation = gaussian", INCOMPATIBLE, "permutation", "reverse, scramble, swap"),
        (TOUR, "encoding = gray", INCOMPATIBLE, "permutation", "real"),
        (TOUR, "reordering = inversion", INCOMPATIBLE, "permutation", "reverse"),
        (SPHERE, "mutation = flip", INCOMPATIBLE, "real", "encoding = binary"),
        (SPHERE, "crossover = [sbx, pmx]", INCOMPATIBLE, "pmx", "blend"),
        (SPHERE, "crossover = blend, encoding = gray", INCOMPATIBLE, "bits", "one_point"),
        (SPHERE, "crossover = k_point(2)", INCOMPATIBLE, "3 genes", "uniform"),
        (SPHERE, "encoding = binary(bits = 8, precision = 2)", CONFLICTING, "precision", "Remove"),
        (SPHERE, "encoding = binary(precision = 1e-300)", "limit-exceeded", "53 bits", "precision"),
        (SPHERE, "replacement = elitist(keep = 100%)", CONFLICTING, " 0 offspring", "population"),
        (SPHERE, "replacement = steady_state(101)", CONFLICTING, "101 offspring", "population"),
        (SPHERE, "islands = 51", CONFLICTING, "51 islands", "at least 2"),
        (SPHERE, "islands { migrants = 25 }", CONFLICTING, "25 individuals", "migrants"),
        (SPHERE, "population = 1e13", "out-of-memory", "GB", "population"),
        (ZDT, "stop_at = 0", "incompatible-task", "stop_at", "generations"),
        (ZDT, "stall = 5", "incompatible-task", "stall", "generations"),
        (DATA, "population = 1e12", "out-of-memory", "GB", "population"),
        (DATA, "weights = bits(4)", "invalid-value", "weights", "real(-1, 1)"),
        (DATA, "weights = real(-1, 1, size = 9)", "invalid-value", "size", "real(-1, 1)"),
        (DATA, "weights = real(1, -1)", "invalid-value", "high = -1", "smaller bound"),
        (DATA, "network = none", "invalid-value", "network", "network = none"),
        (DATA, "crossover = pmx", INCOMPATIBLE, "real", "sbx"),
    ],
)
def test_ga_reports_invalid_setting_at_its_line(
    get_spec_errors, task, setting, code, in_message, in_hint
):
    (error,) = get_spec_errors(f"{task}\ntrainer t = ga {{\n  {setting}\n}}")
    assert (error.code, error.span.line) == (code, 3)
    assert in_message in error.message
    assert in_hint in error.hint


def get_notes(task, settings):
    return gaexp.check(f"{task}\ntrainer t = ga {{ {settings} }}").task_groups[0].arms[0].notes


def test_ga_notes_list_operators_per_chromosome():
    problem = """problem p {
      variables { a = real(0, 1), order = permutation(4), n = integer(0, 9) }
      minimize = a + n + order[0]
    }"""
    assert get_notes(problem, "crossover = [blend, cycle], mutation = swap") == (
        "a, n (2 genes): crossover blend(alpha = 0.5); mutation multiscale(decades = 4)",
        "order (4 genes): crossover cycle; mutation swap",
    )


@pytest.mark.parametrize(
    "settings",
    [
        "scaling = sigma",
        "selection = roulette, replacement = deterministic_crowding",
        "weights = real(0, 1)",
    ],
)
def test_ga_notes_report_unused_setting(settings):
    assert any("no effect" in note for note in get_notes(SPHERE, settings))


def test_ga_accepts_binary_encoding_on_bit_variables():
    (note,) = get_notes("problem p = onemax(12)", "encoding = binary(bits = 16), mutation = flip")
    assert note.startswith("x (12 bits)")

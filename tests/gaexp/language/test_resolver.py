import math
import unicodedata

import numpy as np
import pytest

import gaexp


@pytest.mark.parametrize(
    "text",
    [
        "tournament(3)",
        "tournament(size = 3)",
        "tournament(size=3,)",
        "tournament { size = 3 }",
        "tournament {\n\n size = 3 # why\n}",
        "tournament\n{ size = 3 }",
        "tournament(\n size\n =\n 3\n)",
        "tournament(2) { size = 3 }",
        "(tournament(3))",
        "{ size = 3 }",
    ],
)
def test_component_syntax_variants_are_equivalent(get_last_stage, text):
    assert str(get_last_stage(f"trainer t = ga {{ selection = {text} }}")["selection"]) == (
        "tournament(size = 3)"
    )


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ("10_000", 10_000),
        ("15%", 0.15),
        (".5", 0.5),
        ("-2^2", -4),
        ("2^-1", 0.5),
        ("2^3^2", 512),
        ("1 - 2 - 3", -4),
        ("12 / 2 / 3", 2),
        ("1 + 2 * 3", 7),
        ("(1 + 2) * 3", 9),
        ("1 +\n 2\n + 3", 6),
        ("2 * pi", 2 * math.pi),
        ("log(e)", 1),
        ("max(1, 5, 2)", 5),
        ("[4, 5, 6][1]", 5),
        ("sum([4, 5, 6][1:])", 11),
        ("sum([4, 5, 6][:-1])", 9),
        ("sum(1..4)", 10),
        ("where(1 < 2 < 3 and not 2 == 3 or false, 7, 8)", 7),
    ],
)
def test_numeric_expression_is_evaluated(get_last_stage, text, value):
    assert get_last_stage(f"trainer t = ga {{ stop_at = {text} }}")["stop_at"] == pytest.approx(
        value
    )


def test_percentage_equals_decimal_exactly(get_last_stage):
    assert get_last_stage("trainer t = ga { mutation_rate = 0.7% }")["mutation_rate"] == 0.007


@pytest.mark.parametrize(
    ("text", "value"),
    [("1", 1), ("100%", 1.0), ("1.0", 1.0), ("6 / 2", 3), ("2 * 0.5", 1.0), ("floor(2.5)", 2)],
)
def test_integer_is_count_and_decimal_is_fraction(get_last_stage, text, value):
    starts = get_last_stage(f"trainer t = ga then polish {{ starts = {text} }}")["starts"]
    assert (starts, type(starts)) == (value, type(value))


@pytest.mark.parametrize(
    ("text", "value"),
    [("4", [4]), ("2..4", [2, 3, 4]), ("[9, 2..3]", [9, 2, 3]), ("[r, 9]", [1, 2, 9]), ("[]", [])],
)
def test_list_expands_scalars_and_ranges(get_last_stage, river_dataset, text, value):
    spec = f"{river_dataset}let r = 1..2\nnetwork {{ hidden = {text} }}\ntrainer t = backprop"
    assert get_last_stage(spec)["network"]["hidden"] == value


@pytest.mark.parametrize(
    ("text", "title"),
    [(r'"a \"b\" # c"', 'a "b" # c'), (r'"C:\new\table"', r"C:\new\table"), ('""', "")],
)
def test_string_escapes_only_quotes(text, title):
    assert gaexp.check(f"title = {text}\nproblem p = sphere\ntrainer t = ga\n").title == title


def test_strings_on_one_line_stay_separate():
    spec = (
        'problem p { variables { c = choice(["a", "b"]) }, minimize = c == "a" }\ntrainer t = ga\n'
    )
    assert gaexp.check(spec).task_groups[0].task.problem.space[0].labels == ("a", "b")


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_names_accept_unicode_in_any_normal_form(river_dataset, form):
    spec = """
        let trễ = 2
        dataset sông {
          source = file("river.csv")
          inputs = [lưu_lượng * trễ, `air temp (°C)`]
          target = расход
        }
        trainer сеть = backprop
    """
    (group,) = gaexp.check(unicodedata.normalize(form, spec)).task_groups
    assert (group.name, group.arms[0].name) == ("sông", "сеть")
    assert [str(formula) for formula in group.task.spec.inputs] == [
        "lưu_lượng * 2",
        "`air temp (°C)`",
    ]


def test_definition_keywords_are_not_reserved(get_last_stage):
    spec = "let let = 2\nlet trainer = let + 1\nlet use = trainer * 2\n"
    assert get_last_stage(f"{spec}trainer then_ = ga {{ population = use }}")["population"] == 6


def test_backticks_select_column_over_literal(write_file):
    rows = "".join(f"{n % 7},{n % 5}\n" for n in range(30))
    write_file("t.csv", f"all,none\n{rows}")
    text = 'dataset d { source = file("t.csv"), inputs = [`all`], target = `none` }\n'
    text += "trainer t = backprop"
    spec = gaexp.check(write_file("s.gax", text)).task_groups[0].task.spec
    assert (list(spec.inputs), list(spec.targets)) == (
        [gaexp.Column("all")],
        [gaexp.Column("none")],
    )


def test_formula_is_vectorized_over_candidates():
    spec = """
        let bowl = sum(x[1:]^2)
        problem p { variables { x = real(-5, 5, size = 3) }, minimize = -x[0]^2 + bowl }
        trainer t = ga
    """
    (objective,) = gaexp.check(spec).task_groups[0].task.problem.minimize
    scope = gaexp.Scope({"x": np.array([[1.0, 2, 3], [2, 0, 1]])}, 2, "variable")
    assert objective(scope).tolist() == [12, -3]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_spec_is_read_in_windows_encodings(tmp_path, encoding):
    text = 'title = "Größe"\r\nproblem p = sphere\r\ntrainer t = ga {\r\n\tpopulation = 4\r\n}'
    (path := tmp_path / "s.gax").write_bytes(text.encode(encoding))
    assert gaexp.check(path).title == "Größe"

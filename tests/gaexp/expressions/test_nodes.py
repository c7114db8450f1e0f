import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gaexp

NAN = float("nan")
FRAME = pd.DataFrame(
    {"a": [1.0, 4, NAN], "b": [2.0, -3, 5], "kind": ["x", None, "y"], "t": [7.0, 8, 10]}
)
COLUMNS = gaexp.table_from_frame(FRAME, "").columns


def parse_formula(text):
    spec = f'dataset d {{ source = file("d"), inputs = [b, {text}], target = t * 3, split = none }}'
    spec += "\ntrainer c = constant"
    return gaexp.check(spec, data={"d": FRAME}).task_groups[0].task.feature_spec.inputs[1]


def evaluate_formula(text):
    return parse_formula(text)(gaexp.Scope(COLUMNS, 3))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-b^2", [-4, -9, -25]),
        ("2^-b * 2^b^1", [1, 1, 1]),
        ("b - 1 - 1 + 8 / 2 / 2", [2, -3, 5]),
        ("0 < b <= 2", [1, 0, 0]),
        ("a > 1", [0, 1, NAN]),
        ("a > 1 or b > 2", [0, 1, 1]),
        ("a > 0 and b < 0", [0, 1, 0]),
        ("not a > 1 and b > 0", [1, 0, NAN]),
        ('kind == "x"', [1, NAN, 0]),
        ("where(a > 1, b, 0)", [0, -3, NAN]),
        ("sum([a, b] * [1, 10])", [21, -26, NAN]),
        ("sum([b, 2, 3][1:]) + prod([b, 2, 3][:-1])", [9, -1, 15]),
        ("[10, 20][b > 0]", [20, 10, 20]),
        ("max(b, 0) + min([b, 1]) + mean(b, 0)", [4, -4.5, 8.5]),
        ("argmax([a, b])", [1, 0, NAN]),
        ("round(b / 2) + floor(b / 2)", [2, -4, 5]),
        ("round(pi * b, 1)", [6.3, -9.4, 15.7]),
        ("log(e^b) + sqrt(abs(b)^2) + log10(100)", [6, 2, 12]),
        ("b / 10 + 0.1 <= 0.3", [1, 1, 0]),
        ("b / 10 + 0.1 == 0.3", [1, 0, 0]),
        ("b + 1e13 != 1e13 + 3", [1, 1, 1]),
        ("filled(a, 0)", [1, 4, 0]),
        ('filled(kind, "no") != "unheard of"', [1, 1, 1]),
        ("mod(B, 2)", [0, 1, 1]),
        ("category(b) == category(2)", [1, 0, 0]),
    ],
)
def test_formula_evaluates_to_expected_values(text, expected):
    assert evaluate_formula(text) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("text", "code", "detail"),
    [
        ("mean(b)", "invalid-formula", "mean"),
        ("b[0]", "invalid-type", "scalar"),
        ("[a, b][2]", "invalid-value", "2 elements"),
        ("[a, b] + [a, b, a]", "invalid-formula", "2 and 3"),
        ('kind != "X"', "invalid-value", '"X"'),
        ('"z" == kind', "invalid-value", '"z"'),
        ("kind + 1", "invalid-type", '"+"'),
        ("sin(kind)", "invalid-type", "sin"),
        ("kind == 1", "invalid-type", "a string with a number"),
        ("lag(b, 1)", "invalid-formula", "lag"),
    ],
)
def test_invalid_formula_raises_error_with_code_and_span(text, code, detail):
    with pytest.raises(gaexp.SpecError) as raised:
        parse_formula(text)
    error = raised.value.diagnostics[0]
    assert error.code == code
    assert error.span.text in text
    assert detail in error.message


expressions = st.recursive(
    st.sampled_from(["b", "t", "2.0", "0.5"]),
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from("+-*"), inner)
        | inner.map("({})".format)
        | inner.map("-{}".format)
        | inner.map("({})^2".format)
    ),
    max_leaves=6,
)


@given(expressions)
def test_formula_arithmetic_matches_python_and_round_trips_through_str(text):
    text = f"1000 + {text}"
    expected = np.broadcast_to(eval(text.replace("^", "**"), dict(COLUMNS)), 3)
    assert evaluate_formula(text) == pytest.approx(expected)
    assert evaluate_formula(str(parse_formula(text))) == pytest.approx(expected)

"""Flags, booleans and strings in formulas, which must never be misread silently."""

import pandas as pd
import pytest

import gaexp

FRAME = pd.DataFrame({"x": [0.5, 2, 3, 7] * 10, "tick": ["yes", None] * 20, "y": [1.0, 5] * 20})


def test_one_hot_encoder_treats_blank_beside_single_flag_as_absent():
    spec = 'dataset d { source = file("d"), inputs = [tick], target = y }\ntrainer t = linear'
    assert gaexp.run(spec, data={"d": FRAME}).trials["test.mae"][0] == pytest.approx(0, abs=1e-9)


def test_check_string_comparisons_suggests_existing_category(get_spec_errors):
    dataset = """dataset d {
      source = file("d"), inputs = [x], target { t = filled(tick, "no") }
      outcomes { o = t == "Yes" }
    }"""
    problem = """problem p {
      variables { m = choice(["steel", "wood"]) }, minimize = 1, subject_to = [m != "Steel"]
    }"""
    (outcome,) = get_spec_errors(f"{dataset}\ntrainer fit = linear", data={"d": FRAME})
    (constraint,) = get_spec_errors(f"{problem}\ntrainer search = ga")
    assert outcome.code == constraint.code == "invalid-value"
    assert 'Did you mean "yes"?' in outcome.hint
    assert 'Did you mean "steel"?' in constraint.hint


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("wet == true", [1, 4]),
        ("false == wet", [2, 5]),
        ("wet != true", [2, 5]),
        ('wet == "true"', [1, 4]),
        ("wet", [1, 4]),
        ("not wet", [2, 5]),
        ("wet and y > 1", [4]),
    ],
)
def test_where_accepts_boolean_column(where, expected):
    frame = pd.DataFrame({"wet": [True, False, None, "TRUE", "false"], "y": range(1, 6), "x": 0.5})
    settings = f"inputs = [x], target = y, where = {where}, split = none"
    spec = f'dataset d {{ source = file("d"), {settings} }}\ntrainer t = constant'
    task = gaexp.check(spec, data={"d": frame}).task_groups[0].task
    assert task.feature_table.y.ravel().tolist() == expected


def test_where_rejects_comparison_of_string_with_boolean(get_spec_errors):
    spec = 'dataset d { source = file("d"), target = y, where = tick == true }\ntrainer t = linear'
    error = get_spec_errors(spec, data={"d": FRAME})[0]
    assert (error.code, error.span.text) == ("invalid-type", "tick == true")

"""Detection of missing-value codes, and its false alarms on simulated columns."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaexp.io.sentinels import find_new_sentinels, find_sentinel

POSITIVE_COLUMNS = {
    "flows": lambda rng, size: rng.lognormal(2, 1, size).round(2),
    "ages": lambda rng, size: rng.integers(20, 70, size).astype(float),
    "rain": lambda rng, size: rng.gamma(0.5, 8, size).round(1) * (rng.random(size) < 0.4),
    "ratings": lambda rng, size: rng.integers(1, 6, size).astype(float),
}
OTHER_COLUMNS = {
    "temperatures": lambda rng, size: rng.normal(rng.uniform(0, 15), 6, size).round(),
    "fine temperatures": lambda rng, size: rng.normal(rng.uniform(-9, 15), 6, size).round(1),
    "scores capped at 100": lambda rng, size: rng.normal(80, 25, size).round().clip(0, 100),
    "ages capped at 99": lambda rng, size: rng.normal(80, 15, size).round().clip(0, 99),
    "pressures or zero": lambda rng, size: rng.normal(1013, 5, size) * (rng.random(size) < 0.9),
    "signs": lambda rng, size: rng.choice([-1.0, 0, 1], size, p=rng.dirichlet([1, 1, 1])),
    "correlations": lambda rng, size: rng.normal(0.3, 0.7, size).clip(-1, 1),
    "design levels": lambda rng, size: rng.choice([-100.0, -50, 0, 50, 100], size),
    "signal levels": lambda rng, size: rng.normal(-80, 15, size).round().clip(-100, -30),
}


@pytest.mark.parametrize("code", [-1, -9, -100, -200, -777, -9999, 999.9, 9998, -32768, 1e20])
@pytest.mark.parametrize("generate", POSITIVE_COLUMNS.values(), ids=POSITIVE_COLUMNS)
def test_find_sentinel_detects_repeated_code(generate, code):
    values = generate(np.random.default_rng(0), 200)
    values[::20] = code
    assert find_sentinel(values, ()) == code
    assert find_sentinel(values, [code]) is None


@pytest.mark.parametrize("name", [*POSITIVE_COLUMNS, *OTHER_COLUMNS])
def test_find_sentinel_accepts_valid_columns(name):
    generate, rng = (POSITIVE_COLUMNS | OTHER_COLUMNS)[name], np.random.default_rng(0)
    columns = [generate(rng, size) for size in (30, 100, 1000) for _ in range(30)]
    assert [code for values in columns if (code := find_sentinel(values, ()))] == []


def test_find_sentinel_detects_code_behind_another():
    values = np.append(np.arange(1.0, 6).repeat(20), [-9, -8, -8, -8, -8, -8])
    assert find_sentinel(values, ()) == -8


def test_find_sentinel_detects_code_rounded_to_float32():
    values = np.array([1, 2, -999.9], np.float32).astype(float)
    assert find_sentinel(values, ()) == values[-1]
    assert find_sentinel(values, [-999.9]) is None


@pytest.mark.parametrize(
    ("values", "training_range", "expected"),
    [
        ([-200], (0, 20), [-200]),
        ([5, -999, -9999, 9999], (0, 20), [-9999, -999, 9999]),
        ([999.9], (0, 700), [999.9]),
        ([-1, -1, -1, *np.arange(5, 50, 0.5)], (3, 60), [-1]),
        ([-1], (0.5, 30), []),
        ([-999, 999], (-2000, 2000), []),
        (range(801, 1000), (1, 800), []),
        ([0, 100, 300], (40, 60), []),
    ],
)
def test_find_new_sentinels_compares_with_training_range(values, training_range, expected):
    assert find_new_sentinels(np.array(values, float), training_range, ()) == expected


@given(st.lists(st.floats() | st.sampled_from([-1, -9, -100, 99, 999, 0, 1, 5e-324]), max_size=40))
def test_fuzz_sentinels_are_among_the_values(numbers):
    values = np.array(numbers, float)
    assert find_sentinel(values, ()) in [None, *numbers]
    assert set(find_new_sentinels(values, (0, 1), ())) <= set(numbers)

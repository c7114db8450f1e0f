import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gaexp
from gaexp_data import splits

FRAME = pd.DataFrame(
    {"t": np.arange(100), "y": np.sin(np.arange(100.0)), "late": np.arange(100) // 80}
)


def build_spec(split, time="time = t", target="ahead(y, 3)"):
    return f"""
    dataset d {{ source = file("d"), inputs = [y], target = {target}, split = {split}, {time} }}
    trainer t = constant
    """


def get_folds(text):
    repeat = gaexp.check(text, data={"d": FRAME}).task_groups[0].task.create_repeat(0, 0)
    return [repeat.get_fold_data(index).fold for index in range(repeat.fold_count)]


def assert_partition(fold, row_count):
    assert sorted([*fold.train, *fold.validation, *fold.test]) == list(range(row_count))


def test_in_order_splits_at_fractions_or_counts():
    (fold,) = splits.in_order(100, validation=0.2, test=0.2)
    assert fold.validation.tolist() == list(range(60, 80))
    assert [len(indices) for indices in vars(splits.in_order(3650)[0]).values()] == [2555, 547, 548]
    assert [
        len(indices) for indices in vars(splits.in_order(50, validation=1, test=10)[0]).values()
    ] == [
        39,
        1,
        10,
    ]


@given(
    st.lists(st.integers(1, 60), min_size=2, max_size=5).filter(lambda s: sum(s) > 20),
    st.integers(0, 99),
)
def test_random_and_kfold_preserve_class_proportions(sizes, seed):
    strata, rng = np.repeat(np.arange(len(sizes)), sizes), np.random.default_rng(seed)
    (fold,) = splits.random(strata, False, rng)
    assert_partition(fold, len(strata))
    assert set(strata[fold.train]) == set(strata)
    test_counts = np.bincount(strata[fold.test], minlength=len(sizes))
    assert np.abs(test_counts - np.multiply(sizes, 0.15)).max() < 2.5
    folds = list(splits.kfold(strata, False, rng, folds=4))
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(len(strata)))
    for fold in folds:
        assert_partition(fold, len(strata))
        assert (
            np.abs(np.bincount(strata[fold.test], minlength=len(sizes)) - np.divide(sizes, 4)).max()
            < 1
        )


def test_leave_one_out_has_no_validation_set_on_small_data():
    rng = np.random.default_rng(0)
    small, large = (splits.leave_one_out(np.zeros(n, int), False, rng) for n in (16, 101))
    assert (len(small), len(small[3].validation), small[3].test.tolist()) == (16, 0, [3])
    assert len(large[3].validation) == 15


def test_rolling_purges_targets_that_overlap_later_sets():
    folds = get_folds(build_spec("rolling(folds = 3)"))
    assert np.concatenate([fold.test for fold in folds]).tolist() == list(range(25, 97))
    for fold in folds:
        later = [*fold.validation, *fold.test]
        assert fold.train.max() + 3 == min(later) - 1
        assert fold.validation.max(initial=0) + 3 < fold.test.min()


def test_marked_selects_test_rows_by_condition():
    (fold,) = get_folds(build_spec("marked(test = late == 1)"))
    assert fold.test.tolist() == list(range(80, 97))


@pytest.mark.parametrize(
    "split", ["random(", "kfold(", "leave_one_out(", "marked(test = late == 0, "]
)
def test_split_with_data_leakage_requires_leak_setting(split, get_spec_errors):
    (error,) = get_spec_errors(build_spec(f"{split})"), data={"d": FRAME})
    assert error.code == "data-leakage"
    assert (
        gaexp.check(build_spec(f"{split}leak = true)"), data={"d": FRAME})
        .task_groups[0]
        .task.get_metadata(0)["leaks"]
    )


@pytest.mark.parametrize(
    ("split", "code", "details"),
    [
        ("in_order(test = 100)", "invalid-split", "115 of 97 rows"),
        ("rolling(folds = 200)", "insufficient-data", "201 rows"),
        ("marked(test = late == 7)", "invalid-split", "none of the rows"),
        ("marked(test = y)", "invalid-split", "condition"),
    ],
)
def test_invalid_split_is_reported_at_its_span(split, code, details, get_spec_errors):
    (error,) = get_spec_errors(build_spec(split), data={"d": FRAME})
    assert error.code == code
    assert details in error.message
    assert error.span.text in split


def test_leave_one_out_rejects_too_many_rows():
    with pytest.raises(gaexp.Refusal, match="5,000 rows") as raised:
        splits.leave_one_out(np.zeros(5001, int), False, np.random.default_rng(0))
    assert raised.value.code == "limit-exceeded"


def test_leave_one_out_reproduces_known_rmse(specs_directory):
    results = gaexp.run(f"""
    dataset d {{
      source = file("{(specs_directory / "data/satgpa.csv").as_posix()}")
      inputs = [sat_v, sat_m, hs_gpa], target = fy_gpa, split = leave_one_out(validation = 0)
    }}
    trainer fit = linear
    """)
    assert results.trials["test.rmse"].tolist() == pytest.approx([0.5954, 0.7412], abs=1e-4)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata
from sklearn.decomposition import PCA

from gaexp.preprocessing.columns import compute_entropies
from gaexp_scaling import equalize, minmax, pca, squash, standardize

OUTLIER = np.array([[1.0], [2], [3], [4], [100]])


def fit_transform(scale, x, x_new=None, **settings):
    return scale(x, **settings).predict(x if x_new is None else x_new).values


@pytest.mark.parametrize(
    ("scale", "expected", "bits"),
    [
        (minmax, [0, 0.010101, 0.020202, 0.030303, 1], 0.721928),
        (standardize, [-0.481456, -0.458530, -0.435603, -0.412677, 1.788267], 0.721928),
        (squash, [0.381908, 0.387335, 0.392789, 0.398270, 0.856715], 0.721928),
        (equalize, [0.1, 0.3, 0.5, 0.7, 0.9], 2.321928),
    ],
)
def test_scalers_match_worked_examples(scale, expected, bits):
    values = fit_transform(scale, OUTLIER)
    assert values[:, 0] == pytest.approx(expected, abs=1e-6)
    assert compute_entropies(values, bin_count=5) == pytest.approx([bits], abs=1e-6)


@pytest.mark.parametrize(
    ("scale", "midpoint"), [(minmax, 0.5), (standardize, 0), (squash, 0.5), (equalize, 0.5)]
)
@pytest.mark.parametrize("row_count", [1, 7])
def test_scalers_map_constant_input_to_midpoint(scale, midpoint, row_count):
    assert (
        fit_transform(scale, np.full((row_count, 1), 0.1), np.array([[0.1], [9.0]])).tolist()
        == [[midpoint]] * 2
    )


def test_minmax_accepts_any_range():
    assert fit_transform(minmax, OUTLIER, low=-1, high=1)[[0, -1], 0] == pytest.approx([-1, 1])


def test_equalize_averages_ties_interpolates_and_clamps():
    x = np.array([[5.0], [5], [7], [9]])
    assert fit_transform(equalize, x)[:, 0].tolist() == [0.25, 0.25, 0.625, 0.875]
    assert fit_transform(equalize, x, np.array([[0.0], [8], [99]]))[:, 0].tolist() == [
        0.25,
        0.75,
        0.875,
    ]


def test_equalize_approximates_ranks_of_many_rows():
    x = np.random.default_rng(0).lognormal(size=(50_000, 1)).clip(0.5)
    assert np.abs(fit_transform(equalize, x)[:, 0] - (rankdata(x) - 0.5) / len(x)).max() < 1 / 4096


def test_pca_matches_worked_example():
    x = np.array([[2.0, 2], [-2, -2], [1, -1], [-1, 1]])
    assert fit_transform(pca, x).var(axis=0, ddof=1) == pytest.approx([16 / 3, 4 / 3])
    assert fit_transform(pca, x, whiten=True)[[0, 2]].ravel() == pytest.approx(
        [1.224745, 0, 0, 1.224745], abs=1e-6
    )
    assert [fit_transform(pca, x, keep=keep).shape[1] for keep in (0.8, 0.81, 1, 5)] == [1, 2, 1, 2]


@given(st.integers(0, 1000), st.booleans())
def test_pca_matches_scikit_learn_and_drops_duplicate_input(seed, whiten):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(30, 4)) @ rng.normal(size=(4, 4))
    x = np.column_stack([x, x[:, 0]])
    expected = PCA(4, whiten=whiten, svd_solver="full").fit_transform(x)
    assert np.abs(fit_transform(pca, x, whiten=whiten)) == pytest.approx(np.abs(expected), abs=1e-6)


def test_check_command_prints_entropy_before_and_after_scaling(write_file, run_cli):
    write_file("d.csv", "a,y\n" + "".join(f"{2**n},{n % 3}\n" for n in range(20)))
    dataset = 'dataset d { source = file("d.csv"), target = y, split = none, scale = equalize }'
    output = run_cli(
        "check", write_file("s.gax", f"{dataset}\ntrainer t = linear\n"), "--entropy"
    ).stdout
    assert "as read: a 1.12" in output
    assert "as trained on: 3.32" in output

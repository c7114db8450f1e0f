"""The compiled passes against NumPy and finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import gaexp
from gaexp import Budget, Data, DataSplit, Feature
from gaexp_mlp import Activation, Design, Init, activations, exp, log, matrices, passes
from gaexp_mlp.architecture import glorot
from gaexp_mlp.learner import Perceptron

REFERENCE_ACTIVATIONS = {
    "sigmoid": special.expit,
    "tanh": np.tanh,
    "linear": lambda z: z,
    "relu": lambda z: np.maximum(z, 0),
    "softsign": lambda z: z / (1 + abs(z)),
    "ramp": lambda z: np.clip(z, 0, 1),
    "step": lambda z: (z > 0) * 1.0,
    "softmax": lambda z: special.softmax(z, axis=1),
}
DIFFERENTIABLE = ["sigmoid", "tanh", "linear", "relu", "softsign", "ramp"]
CONFIGS = [
    *[(name, name, "squared") for name in DIFFERENTIABLE],
    ("tanh", "softmax", "squared"),
    ("tanh", "softmax", "cross_entropy"),
    ("tanh", "sigmoid", "cross_entropy"),
]
# Around the widths of vectors, of register blocks and of tiles.
widths = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 67])
row_counts = st.sampled_from([1, 2, 15, 16, 17, 63, 64, 65, 319, 320, 321, 700])


def create_learner(sizes, rows, hidden="tanh", output="linear", loss="squared", dtype=np.float64):
    """Return a network on random rows, and random weights for it."""
    rng = np.random.default_rng(rows)
    x, outputs = rng.normal(size=(rows, sizes[0])), sizes[-1]
    has_classes = output == "softmax" or loss == "cross_entropy"
    classes = tuple(map(str, range(outputs))) if has_classes else ()
    y = (
        np.eye(outputs)[rng.integers(outputs, size=rows)]
        if classes
        else rng.normal(5, 3, (rows, outputs))
    )
    split = DataSplit(x, x, y)
    data = Data(split, split, (), (Feature("y"),), classes)
    names = [*[hidden] * (len(sizes) - 2), output]
    design = Design(list(sizes), [Activation.of(getattr(activations, n)) for n in names], loss)
    learner = Perceptron(design, Init.of(glorot), data, Budget(), dtype)
    return learner, learner.initial(1, rng)[0]


def compute_reference_outputs(learner, weights, rows=slice(None)):
    design, values = learner.design, learner.data.train.x[rows]
    for (matrix, biases), activation in zip(
        matrices(design.sizes, weights), design.activations, strict=True
    ):
        values = REFERENCE_ACTIVATIONS[activation.name](values @ matrix + biases)
    return values


def compute_reference_loss(learner, weights, rows=slice(None)):
    z = compute_reference_outputs(learner, weights, rows)
    t = (learner.data.train.y[rows] - learner.target_offset) / learner.target_scale
    if learner.design.loss_name == "squared":
        return np.square(z - t).sum() / 2 / len(z)
    if learner.design.activations[-1].name == "softmax":
        return -(t * np.log(z)).sum() / len(z)
    return -(t * np.log(z) + (1 - t) * np.log(1 - z)).sum() / len(z)


def compute_differences(function, weights, directions=None, step=1e-6):
    """Return central differences, with `directions` along the last axis."""
    offsets = step * (np.eye(len(weights)) if directions is None else directions)
    derivatives = [
        (function(weights + offset) - function(weights - offset)) / (2 * step) for offset in offsets
    ]
    return np.moveaxis(np.array(derivatives), 0, -1)


def compute_row_gradient(learner, weights, row):
    x, y = learner.prepare_arrays(learner.data.train)
    gradient = np.full(learner.weight_count, np.nan, learner.dtype)
    net, weights = learner.create_buffers(learner.backward_kernels), weights.astype(learner.dtype)
    return passes.compute_row_loss(net, weights, x[row], y[row], gradient), gradient


def test_row_loss_matches_worked_example():
    learner, _ = create_learner([1, 1, 1], 1, "sigmoid", "sigmoid")
    net, gradient = learner.create_buffers(learner.backward_kernels), np.empty(4)
    weights = np.array([0, 0.5, 0.2, -1])  # each unit's bias, then its weight
    actual_loss = passes.compute_row_loss(net, weights, np.ones(2), np.ones(1), gradient)
    assert actual_loss == pytest.approx(0.182451, abs=1e-6)
    assert gradient == pytest.approx([0.033952, 0.033952, -0.144475, -0.089930], abs=1e-6)


@pytest.mark.parametrize("config", CONFIGS, ids="-".join)
def test_gradient_matches_finite_differences(config):
    learner, weights = create_learner([3, 5, 4, 3], 37, *config)
    actual_loss, gradient = learner.gradient(weights)
    assert actual_loss == pytest.approx(compute_reference_loss(learner, weights), rel=1e-12)
    expected = compute_differences(lambda w: compute_reference_loss(learner, w), weights)
    assert abs(expected).max() > 1e-3
    assert gradient == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("config", CONFIGS, ids="-".join)
def test_row_gradient_matches_finite_differences(config):
    learner, weights = create_learner([3, 5, 4, 3], 4, *config)
    for row in range(4):
        actual_loss, gradient = compute_row_gradient(learner, weights, row)
        assert actual_loss == pytest.approx(
            compute_reference_loss(learner, weights, [row]), rel=1e-12
        )
        expected = compute_differences(
            lambda w, row=row: compute_reference_loss(learner, w, [row]), weights
        )
        assert gradient == pytest.approx(expected, abs=1e-8)


@given(st.lists(widths, min_size=2, max_size=6), row_counts)
def test_gradient_is_correct_for_any_layer_sizes(sizes, rows):
    learner, weights = create_learner(sizes, rows)
    directions = np.random.default_rng(0).normal(size=(3, learner.weight_count))
    actual = [
        (slice(None), learner.gradient(weights)),
        ([0], compute_row_gradient(learner, weights, 0)),
    ]
    for row_indices, (actual_loss, gradient) in actual:
        assert actual_loss == pytest.approx(
            compute_reference_loss(learner, weights, row_indices), rel=1e-10
        )
        expected = compute_differences(
            lambda w, r=row_indices: compute_reference_loss(learner, w, r), weights, directions
        )
        assert directions @ gradient == pytest.approx(expected, rel=1e-6, abs=1e-6)


@given(
    st.lists(widths, min_size=2, max_size=5), row_counts, st.sampled_from(CONFIGS[:3] + CONFIGS[6:])
)
def test_gradient_in_float32_matches_float64(sizes, rows, config):
    learner64, weights = create_learner(sizes, rows, *config)
    learner32, _ = create_learner(sizes, rows, *config, dtype=np.float32)
    for compute_gradient in (
        Perceptron.gradient,
        lambda learner, w: compute_row_gradient(learner, w, 0),
    ):
        for actual, expected in zip(
            compute_gradient(learner32, weights), compute_gradient(learner64, weights), strict=True
        ):
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("config", [*CONFIGS, ("step", "step", "squared")], ids="-".join)
def test_model_and_evaluate_match_numpy(config):
    learner, weights = create_learner([4, 9, 3], 333, *config, dtype=np.float32)
    predicted = learner.model(weights).predict(learner.data.train.x).values
    expected = (
        compute_reference_outputs(learner, weights) * learner.target_scale + learner.target_offset
    )
    np.testing.assert_allclose(predicted, expected, rtol=1e-5, atol=1e-5)
    population = learner.initial(3, np.random.default_rng(1))
    costs = learner.evaluate([population]).costs
    assert costs == pytest.approx(
        [compute_reference_loss(learner, w) for w in population], rel=1e-5
    )
    assert learner.budget.used == 3


@pytest.mark.parametrize("config", CONFIGS, ids="-".join)
def test_jacobian_matches_finite_differences(config):
    learner, weights = create_learner([3, 5, 4, 3], 6, *config)
    outputs, derivatives = learner.jacobian(weights, learner.data.train.x)
    assert outputs == pytest.approx(compute_reference_outputs(learner, weights))
    assert derivatives == pytest.approx(
        compute_differences(lambda w: compute_reference_outputs(learner, w), weights), abs=1e-8
    )


@pytest.mark.parametrize("config", [CONFIGS[2], *CONFIGS[-2:]], ids="-".join)
def test_curvature_equals_hessian_without_hidden_layers(config, monkeypatch):
    monkeypatch.setattr("gaexp_mlp.learner.JACOBIAN_CHUNK_SIZE", 200)  # several chunks
    learner, weights = create_learner([4, 3], 23, *config)
    expected = compute_differences(lambda w: learner.gradient(w)[1], weights)
    assert learner.curvature(weights) == pytest.approx(expected, abs=1e-8)


@gaexp.kernel
def compute_exp_and_log(x):
    return exp(x), log(x)


def test_exp_and_log_are_accurate_to_float32_rounding():
    for x in np.linspace(-20, 20, 401, dtype=np.float32):
        assert compute_exp_and_log(x)[0] == pytest.approx(np.exp(float(x)), rel=2e-6)
    for x in np.geomspace(1e-30, 1e30, 401, dtype=np.float32):
        assert compute_exp_and_log(x)[1] == pytest.approx(np.log(float(x)), rel=3e-7, abs=1e-7)
    assert np.isnan(compute_exp_and_log(np.float32("nan"))).all()


@pytest.mark.parametrize("hidden", ["sigmoid", "tanh", "softsign", "ramp", "step"])
def test_perceptron_saturates_on_extreme_inputs_without_nan(hidden):
    learner, weights = create_learner([2, 3, 2], 5, hidden, "softmax", dtype=np.float32)
    predicted = learner.model(weights).predict(np.array([[1e300, -1e300], [-1e40, 0]])).values
    assert predicted.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["sigmoid", "tanh"])
def test_activation_is_accurate_for_any_input_and_propagates_nan(name, dtype):
    magnitudes = [0, *np.geomspace(1e-30, 3e38, 400), *np.linspace(0, 100, 397), np.inf, np.nan]
    z = np.array([*magnitudes, *np.negative(magnitudes)], dtype)
    units, outputs = getattr(activations, name)(), z.copy()
    units.forward(outputs, len(z), 1)
    tolerance = 4 * np.finfo(dtype).eps
    np.testing.assert_allclose(
        outputs, REFERENCE_ACTIVATIONS[name](z.astype(float)), rtol=0, atol=tolerance
    )
    assert units.low <= np.nanmin(outputs) < np.nanmax(outputs) <= units.high


def test_initial_weights_do_not_depend_on_count():
    learner, _ = create_learner([10, 20, 2], 5)
    one, three = (learner.initial(count, np.random.default_rng(0)) for count in (1, 3))
    assert (one[0] == three[0]).all()
    (first, _), _ = matrices([10, 20, 2], one[0])
    assert abs(first).max() == pytest.approx(np.sqrt(6 / 30), rel=0.03)


@pytest.mark.parametrize("output", ["sigmoid", "tanh"])
def test_target_scaling_uses_middle_of_bounded_range(output):
    learner, _ = create_learner([2, 2], 50, output=output)
    _, targets = learner.prepare_arrays(learner.data.train)
    low, high = {"sigmoid": (0.1, 0.9), "tanh": (-0.8, 0.8)}[output]
    assert [*targets.min(axis=0), *targets.max(axis=0)] == pytest.approx([low, low, high, high])


@pytest.mark.parametrize(
    "overrides",
    [
        {"sizes": [2, 4, 1]},
        {"sizes": [3, 0, 1], "weights": np.zeros(1, np.float32)},
        {"activations": []},
        {"weights": np.zeros(13, int)},
        {"sizes": [1, 4, 1]},
    ],
)
def test_perceptron_rejects_inconsistent_settings(overrides):
    learner, weights = create_learner([2, 3, 1], 5)
    with pytest.raises(ValueError, match=r"sizes=\["):
        learner.model(weights).replace(**overrides).predict(learner.data.train.x)


@pytest.mark.parametrize("output", ["sigmoid", "softmax"])
def test_cross_entropy_is_finite_for_confident_wrong_outputs(output):
    learner, weights = create_learner([3, 3], 40, "tanh", output, "cross_entropy", np.float32)
    actual_loss, gradient = learner.gradient(1e4 * weights)
    assert 10 < actual_loss < 3 * 70
    assert np.isfinite(gradient).all()
    assert np.isfinite(learner.curvature(1e4 * weights)).all()

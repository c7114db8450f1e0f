"""Each optimizer's steps against worked examples, by default on the loss w^2 / 2 from w = 1."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from scipy import optimize

from gaexp import Data, DataSplit, Feature
from gaexp_backprop import LocalRule, Point, Rule
from gaexp_backprop.compiled_loop import build_array_update
from gaexp_backprop.saturation import esp
from gaexp_mlp import Activation, Design, activations, layers, losses, passes


@dataclass
class AnalyticSurface:
    """A `LossSurface` defined by a cost and its derivatives."""

    cost: Any = lambda w: w @ w / 2
    gradient: Any = lambda w: w
    curvature: Any = None

    def at(self, weights):
        return Point(weights, self.cost(weights), self.gradient(weights))


def build_class_data(*sizes):
    y = np.repeat(np.eye(len(sizes)), sizes, axis=0)
    return Data(DataSplit(y, y, y), DataSplit(y, y, y), (), (Feature("y"),), tuple(map(str, sizes)))


@pytest.fixture
def build_optimizer(registry):
    def build(name, data=None, size=1, **settings):
        part = Rule.of(registry.get_component("rule", name).target, **settings)
        rng = np.random.default_rng(0)
        return part(batch=4, data=data or build_class_data(2, 2), size=size, safe_rate=1e3, rng=rng)

    return build


def compute_trajectory(optimizer, step_count, surface=None, start=(1.0,)):
    """Return the weights after each step, until `optimizer` stops."""
    surface, trajectory = surface or AnalyticSurface(), []
    if isinstance(optimizer, LocalRule):
        weights = np.array(start, np.float32)
        state = np.array([np.broadcast_to(m, len(start)) for m in optimizer.memory], np.float32)
        arguments = (state.reshape(-1, len(start)), np.array(optimizer.settings, np.float32))
        for step in range(step_count):
            current = surface.at(weights.astype(float))
            build_array_update(optimizer)(
                weights, current.gradient.astype(np.float32), current.cost, step, *arguments
            )
            trajectory.append(weights.astype(float))
    else:
        current, state = surface.at(np.array(start, float)), {}
        while len(trajectory) < step_count and (current := optimizer.step(surface, current, state)):
            trajectory.append(current.weights)
    return np.array(trajectory)


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("momentum", {"rate": 0.1}, [0.9, 0.72, 0.486, 0.2268, -0.02916]),
        ("schmidhuber", {}, [0.5, 0.25, 0.125]),
        ("schmidhuber", {"offset": 0.01}, [0.51]),
        ("schmidhuber", {"offset": 0.6}, [1]),
        ("schmidhuber", {"max_rate": 0.1}, [0.9, 0.81]),
        ("salomon", {"step": 0.2, "factor": 2}, [0.6, -0.2]),
        # 16 and 4 overshoot, so 8 shrinks to 2. Of 4 and 1 the second reaches the minimum.
        ("salomon", {"step": 8, "factor": 2}, [1, 0]),
        ("silva_almeida", {"rate": 0.9, "momentum": 0}, [0.1, -0.008, -0.001952]),
        # 1 - 2.5 is worse, and is rejected. Then 1 - 2.5 * 0.7.
        ("silva_almeida", {"rate": 2.5}, [1, -0.75]),
        ("supersab", {"rate": 0.9, "up": 1.2, "momentum": 0}, [0.1, -0.008, 0.1, 0.046, 0.016192]),
        ("delta_bar_delta", {"rate": 0.9, "gain": 0.2}, [0.1, -0.01, -0.0045, -0.0032625]),
        ("rprop", {"step": 0.5}, [0.5, -0.1, -0.1, 0.2, 0.2]),
        ("rprop", {"step": 0.5, "on_flip": "undo"}, [0.5, -0.1, 0.5, 0.2, -0.16]),
        ("rprop", {"step": 0.5, "on_flip": "turn"}, [0.5, -0.1, 0.2, 0.05, -0.13]),
        ("rprop", {"step": 0.5, "max_step": 0.2}, [0.8, 0.6]),
        ("quickprop", {"rate": 0.1}, [0.9, 0.635, 0.10775, -0.010775, 0]),
        ("quickprop", {"rate": 5, "max_step": 0.25}, [0.75, 0.5]),
    ],
)
def test_optimizer_steps_match_worked_example(name, settings, expected, build_optimizer):
    assert compute_trajectory(build_optimizer(name, **settings), len(expected))[
        :, 0
    ] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("sizes", "rate"), [((2, 2), 0.530330), ((93, 191, 3488), 0.00042925)])
def test_eaton_olivier_rate_matches_formula_for_summed_gradient(sizes, rate, build_optimizer):
    first_update = (
        1 - compute_trajectory(build_optimizer("eaton_olivier", build_class_data(*sizes)), 1).item()
    )
    assert first_update / sum(sizes) == pytest.approx(rate, rel=1e-5)


def test_darken_moody_learning_rate_follows_schedule(build_optimizer):
    optimizer = build_optimizer("darken_moody", rate=0.5, search=100)
    for step, rate in [(0, 0.5), (100, 0.25), (300, 0.125)]:
        weights, state = np.zeros(1, np.float32), np.zeros((1, 1), np.float32)
        gradient = np.full(1, -1, np.float32)
        build_array_update(optimizer)(
            weights, gradient, 1.0, step, state, np.array(optimizer.settings, np.float32)
        )
        assert weights.item() == pytest.approx(rate)


def test_adam_matches_published_algorithm(build_optimizer):
    weights, mean, square, expected = np.array([1.0, -1e-7]), 0, 0, []
    for t in range(1, 21):
        mean, square = 0.9 * mean + 0.1 * weights, 0.999 * square + 0.001 * weights**2
        weights = weights - 0.1 * mean / (1 - 0.9**t) / (np.sqrt(square / (1 - 0.999**t)) + 1e-8)
        expected.append(weights)
    actual = compute_trajectory(build_optimizer("adam", rate=0.1), 20, start=(1, -1e-7))
    assert actual == pytest.approx(np.array(expected), abs=1e-5)


def test_rprop_samples_initial_step_sizes_from_range(build_optimizer):
    updates = 1 - compute_trajectory(
        build_optimizer("rprop", size=500, step=(0.005, 0.02)), 1, start=np.ones(500)
    )
    assert [updates.min(), updates.max()] == pytest.approx([0.005, 0.02], abs=2e-4)


def test_lbfgs_needs_about_as_many_steps_as_scipy(build_optimizer):
    start = np.array([-1.2, 1, -1.2, 1, 0.5, 0])
    scipy_result = optimize.minimize(
        optimize.rosen, start, jac=optimize.rosen_der, method="L-BFGS-B"
    )
    surface = AnalyticSurface(optimize.rosen, optimize.rosen_der)
    trajectory = compute_trajectory(
        build_optimizer("lbfgs"), int(1.5 * scipy_result.nit), surface, start
    )
    assert trajectory[-1] == pytest.approx(np.ones(6), abs=1e-4)


def test_levenberg_marquardt_solves_least_squares(build_optimizer):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(20, 3)), rng.normal(size=20)
    surface = AnalyticSurface(
        lambda w: np.square(a @ w - b).sum() / 2, lambda w: a.T @ (a @ w - b), lambda w: a.T @ a
    )
    trajectory = compute_trajectory(
        build_optimizer("levenberg_marquardt", damping=5), 50, surface, np.zeros(3)
    )
    assert trajectory[0] == pytest.approx(np.linalg.solve(a.T @ a + 5 * np.eye(3), a.T @ b))
    assert trajectory[-1] == pytest.approx(np.linalg.lstsq(a, b)[0])
    assert len(trajectory) < 15


def test_optimizer_does_not_leave_minimum(build_optimizer, registry):
    for component in registry.list_components("rule"):
        surface = AnalyticSurface(lambda w: 1 + w @ w / 2, curvature=lambda w: np.eye(1))
        assert not compute_trajectory(build_optimizer(component.name), 3, surface, (0.0,)).any(), (
            component.name
        )


@pytest.mark.parametrize(
    "name", ["momentum", "darken_moody", "supersab", "delta_bar_delta", "adam"]
)
def test_optimizer_state_decays_to_zero_without_denormals(name, build_optimizer):
    optimizer = build_optimizer(name, **({"beta2": 0.9} if name == "adam" else {"rate": 0.1}))
    weights, settings = np.ones(1, np.float32), np.array(optimizer.settings, np.float32)
    state = np.array(optimizer.memory, np.float32)[:, None].copy()
    for step in range(1200):
        build_array_update(optimizer)(
            weights, np.full(1, step == 0, np.float32), 1.0, step, state, settings
        )
        assert not ((state != 0) & (abs(state) < np.finfo(np.float32).tiny)).any()


def test_builtin_optimizers_name_their_state_and_hyperparameters(build_optimizer, registry):
    for name in registry.list_names("rule"):
        if isinstance(optimizer := build_optimizer(name), LocalRule):
            assert optimizer.settings._fields, name
            assert not optimizer.memory or optimizer.memory._fields, name


def compute_esp_gradient(weights, target, **settings):
    """Return the gradient of a sigmoid network with one unit per layer, at the input 1."""
    depth = len(weights) // 2
    design = Design([1] * (depth + 1), [Activation.of(activations.sigmoid)] * depth, "squared")
    backwards = esp(design, [units.backward for units in design.units], **settings)
    forwards = [units.forward for units in design.units]
    net = layers.create_buffers(
        design.sizes, forwards, backwards, losses.SQUARED.kernel, np.float64
    )
    gradient = np.empty(len(weights))
    passes.compute_row_loss(
        net, np.array(weights, float), np.ones(2), np.full(1, target, float), gradient
    )
    return gradient


@pytest.mark.parametrize(("scale", "delta"), [(0, 0.009801), (1, 0.2475), (4, 0.960597)])
def test_esp_output_delta_matches_worked_example(scale, delta):
    assert compute_esp_gradient([np.log(99), 0], 0, scale=scale)[0] == pytest.approx(
        delta, abs=1e-6
    )


def test_esp_hidden_delta_matches_worked_example():
    hidden, _, output, _ = compute_esp_gradient([0, 0.5, 0.2, -1], 1)
    assert [output, hidden] == pytest.approx([-0.170646, 0.040205], abs=1e-6)

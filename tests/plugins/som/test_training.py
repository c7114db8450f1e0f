import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import gaexp
from gaexp_som import training
from gaexp_som.kernels import find_best_matching_units
from gaexp_som.lattice import Lattice
from gaexp_som.trainer import pca

ROWS = np.random.default_rng(0).normal(size=(500, 5))


@gaexp.component("map start")
def fixed_weights(positions, *, values: list[float]):
    return np.reshape(values, (len(positions), -1)).astype(float)


@gaexp.component("neighbourhood")
def cone(distance, radius, *, height: float = 1.0):
    return height * np.maximum(0, 1 - distance / radius)


@pytest.fixture
def fit_codebook(fit_arrays):
    def train(settings, x):
        model = fit_arrays(f"som {{ {settings} }}", x, plugins=[fixed_weights, cone]).model
        return model["codebook"].ravel()

    return train


LINE_MAP = "size = [1, 3], epochs = 1, init = fixed_weights([0, 0.5, 1])"


def test_online_step_matches_worked_example(fit_codebook):
    weights = fit_codebook(f"{LINE_MAP}, radius = 1, rate = 0.5", [0.1])
    assert weights == pytest.approx([0.05, 0.378694, 0.939099], abs=1e-6)


def test_batch_epoch_matches_worked_example(fit_codebook):
    weights = fit_codebook(f"{LINE_MAP}, radius = 1, batch = true", [0.1, 0.2, 0.9])
    assert weights == pytest.approx([0.197534, 0.4, 0.740240], abs=1e-6)


def test_batch_epoch_with_zero_radius_is_k_means_step(fit_codebook):
    weights = fit_codebook(f"{LINE_MAP}, radius = 0, batch = true", [0.1, 0.2, 0.9])
    assert weights == pytest.approx([0.15, 0.5, 0.9], abs=1e-6)


def test_plugin_neighborhood_is_applied(fit_codebook):
    weights = fit_codebook(f"{LINE_MAP}, radius = 2, neighbourhood = cone", [0.1])
    assert weights == pytest.approx([0.05, 0.4, 1], abs=1e-6)


def test_schedule_rejects_negative_neighborhood(fit_codebook):
    with pytest.raises(gaexp.Refusal, match="cone") as raised:
        fit_codebook(f"{LINE_MAP}, neighbourhood = cone(height = -1)", [0.1])
    assert raised.value.code == "invalid-plugin-output"


@pytest.mark.parametrize("bmu", [6, 12], ids=["odd row", "even row"])
def test_bubble_updates_six_hexagonal_neighbors(fit_codebook, bmu):
    initializer = f"fixed_weights({list(range(25))})"
    settings = "size = [5, 5], lattice = hexagonal, neighbourhood = bubble, radius = 1, epochs = 1"
    is_updated = (
        np.abs(fit_codebook(f"{settings}, init = {initializer}", [bmu + 0.25]) - np.arange(25))
        > 1e-3
    )
    positions = Lattice(5, 5, neighbor_count=6).positions
    assert is_updated.sum() == 7
    assert (is_updated == (cdist(positions, positions)[bmu] < 1 + 1e-12)).all()


@pytest.mark.parametrize("lattice", ["rectangular", "hexagonal"])
def test_online_training_matches_reference_loop(fit_arrays, lattice):
    x, weights = ROWS[:40], ROWS[100:112].copy()
    settings = f"size = [3, 4], lattice = {lattice}, epochs = 3, radius = [2, 0.5]"
    trainer = f"som {{ {settings}, init = fixed_weights({weights.ravel().tolist()}) }}"
    model = fit_arrays(trainer, x, plugins=[fixed_weights]).model
    positions = model["positions"].reshape(-1, 2)
    order = (
        gaexp.RandomStreams((0,))
        .spawn_child(0)["train"]
        .permuted(np.tile(np.arange(40), (3, 1)), axis=1)
    )
    for iteration, row in enumerate(x[order.ravel()]):
        bmu = np.linalg.norm(weights - row, axis=1).argmin()
        rate, radius = 0.5 * (1 - iteration / 120), 2 - 1.5 * iteration / 120
        h = np.exp(-(cdist(positions, positions)[bmu] ** 2) / (2 * radius**2))
        weights += rate * h[:, None] * (row - weights)
    assert model["codebook"].reshape(12, 5) == pytest.approx(weights, abs=1e-5)


@given(st.integers(2, 150), st.integers(1, 9), st.sampled_from([np.float32, np.float64]))
def test_find_best_matching_units_matches_scipy_with_stable_ties(units, inputs, dtype):
    rng = np.random.default_rng(units)
    weights, x = rng.integers(-3, 4, (units, inputs)), rng.integers(-3, 4, (20, inputs))
    bmus, distances = find_best_matching_units(weights.T.astype(dtype), x, count=2)
    assert (bmus == cdist(x, weights).argsort(axis=1, kind="stable")[:, :2]).all()
    assert distances == pytest.approx(cdist(x, weights).min(axis=1))


def test_pca_initializer_spans_principal_axes_for_any_row_order():
    x = 100 + ROWS[:200] * [0.01, 0.01, 0.01, 10, 5]
    positions = Lattice(6, 4).positions
    weights = pca(x, positions)
    assert weights.mean(axis=0) == pytest.approx(x.mean(axis=0))
    assert (np.ptp(weights, axis=0)[:3] < 0.01).all()
    assert np.corrcoef(weights[:, 3], positions[:, 1])[0, 1] > 0.99  # along the longer side
    assert np.corrcoef(weights[:, 4], positions[:, 0])[0, 1] > 0.99
    assert pca(x[::-1], positions) == pytest.approx(weights)


@pytest.mark.parametrize("batch", ["false", "true"])
@pytest.mark.parametrize("init", ["random", "pca"])
def test_som_orders_one_dimensional_map(fit_codebook, batch, init):
    weights = fit_codebook(
        f"size = [12, 1], batch = {batch}, init = {init}", np.linspace(0, 1, 240)
    )
    assert abs(np.sign(np.diff(weights)).sum()) == 11
    assert np.sort(weights) == pytest.approx((np.arange(12) + 0.5) / 12, abs=0.06)


@pytest.mark.parametrize(("shift", "factor"), [(1e9, 1.0), (0.0, 2.0**100), (0.0, 2.0**-100)])
def test_som_is_invariant_to_input_magnitude(fit_codebook, shift, factor):
    x, settings = np.round(ROWS[:64] * 64) / 64, "size = [3, 3], epochs = 5"
    restored = (fit_codebook(settings, x * factor + shift) - shift) / factor
    assert restored == pytest.approx(fit_codebook(settings, x), abs=1e-6)


@pytest.mark.parametrize("batch", ["false", "true"])
@pytest.mark.parametrize("rows_per_step", [170, 1100])
def test_som_resumed_after_every_step_is_bit_identical(
    fit_arrays, monkeypatch, batch, rows_per_step
):
    monkeypatch.setattr(training, "WORK_PER_STEP", rows_per_step * 64 * 16)
    trainer = f"som {{ size = [6, 4], epochs = 7, batch = {batch} }}"
    uninterrupted, resumed = (fit_arrays(trainer, ROWS, interrupted=i) for i in (False, True))
    assert resumed.steps >= 4
    assert resumed.packed == uninterrupted.packed
    assert resumed.curves[0].series["step"] == [1, 2, 3, 4, 5, 6, 7]


def test_batch_training_is_independent_of_thread_count(fit_arrays):
    def train(threads):
        with threadpool_limits(threads):
            return fit_arrays("som { size = [6, 4], batch = true, init = pca }", ROWS).packed

    assert train(1) == train(2)


@pytest.mark.parametrize("batch", ["false", "true"])
def test_som_shortens_schedule_to_budget(fit_arrays, batch):
    limited = fit_arrays(f"som {{ epochs = 100, batch = {batch} }}", ROWS, limit=4)
    assert limited.evaluations == 4
    assert limited.packed == fit_arrays(f"som {{ epochs = 4, batch = {batch} }}", ROWS).packed


def test_som_records_quantization_error_and_u_matrix(fit_arrays):
    trained = fit_arrays("som { size = [5, 7], epochs = 10 }", ROWS)
    (curve,) = trained.curves
    errors = curve.series["quantization_error"]
    assert errors[-1] < errors[0]
    assert errors[-1] == pytest.approx(trained.model.predict(ROWS).extras["distance"].mean(), 0.03)
    assert (curve.images["U-matrix"] == trained.model["u_matrix"]).all()


def test_som_quantization_error_matches_minisom(fit_arrays):
    minisom = pytest.importorskip("minisom")
    linear = {
        "decay_function": "linear_decay_to_zero",
        "sigma_decay_function": "linear_decay_to_one",
    }
    peer = minisom.MiniSom(8, 8, 5, sigma=4, learning_rate=0.5, random_seed=0, **linear)
    peer.random_weights_init(ROWS)
    peer.train(ROWS, 10 * len(ROWS), random_order=True)
    model = fit_arrays("som { size = [8, 8], epochs = 10, radius = [4, 1] }", ROWS).model
    error = model.predict(ROWS).extras["distance"].mean()
    assert error == pytest.approx(peer.quantization_error(ROWS), rel=0.02)

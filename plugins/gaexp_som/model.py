"""The stored model of a trained map, and the metrics of its predictions."""

import numpy as np
lazy from scipy.spatial.distance import cdist

import gaexp
from gaexp import Booleans, DataSplit, Floats, Integers, Model, Prediction
from gaexp_som.kernels import find_best_matching_units, sum_by_unit
from gaexp_som.lattice import Lattice

MIN_SPREAD = 1e-12  # for the case that every training row equals its BMU


@gaexp.component("model")
def kohonen_map(
    x: Floats,
    *,
    codebook: Floats,
    lattice: str,
    adjacent: int,
    positions: Floats,
    u_matrix: Floats,
    hits: Integers,
    planes: Floats,
    clusters: Integers | None,
    spread: float,
) -> Prediction:
    """Each row's best matching unit (BMU), that unit's cluster, and the distance to it.

    The arrays start with the axes (rows, columns) of the lattice. `codebook` is in the
    preprocessed inputs, and `planes` has the unscaled mean of each unit's training rows.
    `spread` is the mean squared distance of a training row from its BMU.
    """
    grid = Lattice(len(codebook), codebook.shape[1], adjacent)
    nearest, distances = find_best_matching_units(codebook.reshape(grid.unit_count, -1).T, x, 2)
    bmus, second_bmus = nearest.T
    labels = bmus if clusters is None else clusters.ravel()[bmus]
    extras = {"unit": bmus, "cluster": labels, "distance": distances}
    if grid.unit_count > 1:
        extras["_torn"] = ~grid.is_adjacent(bmus, second_bmus)  # for `topographic_error`
    return Prediction(np.empty((len(x), 0)), extras)


@gaexp.component("model")
def graded_outputs(x: Floats, *, map_: Model, units: Integers, widening: float = 1) -> Floats:
    """The activations exp(-(d^2 - min d^2) / (2 widening^2 spread)) of `units`: 1 for the BMU."""
    squares = cdist(x, get_codebook(map_)[units], "sqeuclidean")
    squares -= squares.min(axis=1, keepdims=True)
    squares /= -2 * widening**2 * map_["spread"]
    return np.exp(squares, out=squares)


def get_codebook(map_: Model) -> Floats:
    """Return the weights of a `kohonen_map`, of shape (units, inputs)."""
    codebook: Floats = map_["codebook"].reshape(map_["hits"].size, -1)
    return codebook


def build_map_model(
    codebook: Floats, lattice: Lattice, train: DataSplit, clusters: int | None
) -> Model:
    """Build the `kohonen_map` of a `codebook` of shape (units, inputs), trained on `train`."""
    nearest, distances = find_best_matching_units(codebook.T, train.x)
    bmus, shape = nearest.ravel(), (lattice.row_count, lattice.column_count)
    hits = np.bincount(bmus, minlength=lattice.unit_count)
    active = np.flatnonzero(hits)
    # A unit without hits takes its component planes and its cluster from the nearest active unit.
    nearest_active = find_best_matching_units(codebook[active].T, codebook)[0].reshape(shape)
    means = sum_by_unit(train.raw, bmus, lattice.unit_count)[active] / hits[active, None]
    labels = _find_clusters(codebook[active], hits[active], clusters) if clusters else None
    return Model.of(
        kohonen_map,
        codebook=codebook.reshape(*shape, -1),
        lattice="hexagonal" if lattice.is_hexagonal else "rectangular",
        adjacent=lattice.neighbor_count,
        positions=lattice.positions.reshape(*shape, 2),
        u_matrix=lattice.compute_u_matrix(codebook),
        hits=hits.reshape(shape),
        planes=means[nearest_active],
        clusters=None if labels is None else labels[nearest_active],
        spread=max(float(np.mean(distances**2)), MIN_SPREAD),
    )


def _find_clusters(codebook: Floats, hits: Integers, cluster_count: int) -> Integers:
    """Label the units by Ward's method. Clusters are numbered by descending sum of `hits`."""
    with gaexp.pause_timer():
        from scipy.cluster.hierarchy import fcluster, ward

    labels: Integers = np.arange(len(codebook))
    if len(codebook) > cluster_count:
        labels = fcluster(ward(codebook), cluster_count, "maxclust") - 1
    order = np.argsort(-np.bincount(labels, hits), kind="stable")
    return np.argsort(order)[labels]


@gaexp.component("metric", tasks=("unsupervised",), default_for=("unsupervised",))
def quantization_error(distance: Floats) -> float:
    """The mean distance from a row to its best matching unit, in the preprocessed inputs."""
    return float(np.mean(distance))


@gaexp.component("metric", tasks=("unsupervised",))
def topographic_error(_torn: Booleans) -> float:
    """The fraction of rows whose two best matching units are not adjacent on the lattice.

    A unit has 6 neighbors on a hexagonal lattice. On a rectangular one it has 8, or 4 with
    `diagonals = false`.
    """
    return float(np.mean(_torn))

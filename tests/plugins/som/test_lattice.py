import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from gaexp_som.lattice import Lattice

lattices = st.builds(Lattice, st.integers(1, 7), st.integers(1, 7), st.sampled_from([4, 6, 8]))


def compute_adjacency(lattice):
    units = np.arange(lattice.unit_count)
    return lattice.is_adjacent(units[:, None], units)


@given(lattices)
def test_lattice_distances_match_positions(lattice):
    units = np.arange(lattice.unit_count)
    distances = lattice.get_distances(units[:, None], units)
    assert distances == pytest.approx(cdist(lattice.positions, lattice.positions), abs=1e-12)


def test_hexagonal_lattice_has_six_neighbors_on_odd_and_even_rows():
    lattice = Lattice(5, 5, neighbor_count=6)
    is_at_distance_one = np.abs(cdist(lattice.positions, lattice.positions) - 1) < 1e-12
    assert (is_at_distance_one.sum(axis=1).reshape(5, 5)[1:-1, 1:-1] == 6).all()
    assert (compute_adjacency(lattice) == is_at_distance_one).all()


@pytest.mark.parametrize("neighbor_count", [4, 8])
def test_rectangular_lattice_has_neighbor_count_neighbors(neighbor_count):
    assert compute_adjacency(Lattice(3, 3, neighbor_count))[4].sum() == neighbor_count


@given(lattices.filter(lambda lattice: lattice.unit_count > 1))
def test_u_matrix_is_mean_distance_to_adjacent_units(lattice):
    codebook, adjacency = (
        np.random.default_rng(0).normal(size=(lattice.unit_count, 3)),
        compute_adjacency(lattice),
    )
    expected = (cdist(codebook, codebook) * adjacency).sum(axis=1) / adjacency.sum(axis=1)
    assert lattice.compute_u_matrix(codebook).ravel() == pytest.approx(expected)

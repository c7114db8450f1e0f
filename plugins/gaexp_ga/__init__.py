"""The genetic algorithm, its operator kinds and the classical operators."""

from gaexp_ga import crossover, encoding, islands, mutation, replacement, selection, trainer
from gaexp_ga.operators import (
    NUMERIC_TYPES,
    PERMUTATION_TYPES,
    VECTOR_TYPES,
    Archipelago,
    Code,
    Crossover,
    Encoding,
    Islands,
    Mutation,
    Reordering,
    Replacement,
    Scaling,
    Selection,
    Topology,
)

__all__ = [
    "NUMERIC_TYPES",
    "PERMUTATION_TYPES",
    "VECTOR_TYPES",
    "Archipelago",
    "Code",
    "Crossover",
    "Encoding",
    "Islands",
    "Mutation",
    "Reordering",
    "Replacement",
    "Scaling",
    "Selection",
    "Topology",
    "crossover",
    "encoding",
    "islands",
    "mutation",
    "replacement",
    "selection",
    "trainer",
]

"""The GA's operator kinds: their injected parameters, their traits and their output validation.

An operator declares by name the parameters that it needs, and the GA computes no others. It must
not modify its arguments. The trait `accepts` lists the gene types that it supports: reals and
integers are passed as floats, and bits, choices and permutations as integers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, TypedDict

import numpy as np
from numpy.typing import ArrayLike

import gaexp
from gaexp import Array, Block, Booleans, Floats, Integers

NUMERIC_TYPES = ("real", "integer")
VECTOR_TYPES = (*NUMERIC_TYPES, "choice", "bits")
PERMUTATION_TYPES = ("permutation",)

_ACCEPTS_CHOICES = {"accepts": (*VECTOR_TYPES, *PERMUTATION_TYPES)}
_RNG = {"rng": "the random number generator"}


class GeneTypeTags(TypedDict):
    accepts: tuple[str, ...]


class SelectionTags(TypedDict):
    is_shuffled: bool  # whether the returned indices are in random order


class CrossoverTags(GeneTypeTags):
    only_exchanges: bool  # each gene is copied from a parent, so needs no rounding or clipping
    fewest_genes: Callable[..., int] | None  # (**settings) -> the minimum chromosome length


class ReplacementTags(TypedDict):
    brood: Callable[..., int] | None  # (size, **settings) -> offspring per step; by default size
    is_stepwise: bool  # steady state: a generation is the steps that create `size` offspring
    pairs_everyone: bool  # every individual mates once, at random, without selection


@dataclass(frozen=True)
class Code:
    """The codec between one variable (the phenotype) and its genes (the genotype)."""

    genes: Block
    decode: Callable[[Array], Array] | None = None
    """Maps an (individuals, genes) array to the variable's values. None is the identity."""
    encode: Callable[[Array], Array] | None = None
    """Maps values to the nearest genes. Without it, a previous stage cannot seed the variable."""


class Encoding(gaexp.Part[Code]):
    """Encodes a variable as genes. Returns a `Code`."""

    kind = "encoding"
    supplies: ClassVar = {"block": "the variable"}
    traits: ClassVar = GeneTypeTags(accepts=NUMERIC_TYPES)
    tags: GeneTypeTags
    trait_words: ClassVar = _ACCEPTS_CHOICES


class Scaling(gaexp.Part[Floats]):
    """Fitness scaling, which sets the selection pressure. Returns each individual's new fitness.

    Individuals whose evaluation failed are omitted, and a negative fitness counts as 0.
    """

    kind = "scaling"
    supplies: ClassVar = {
        "fitness": "the previous scaling's output, or else the improvement on the worst individual",
        "values": "the objective values; infeasible ones are worse than all feasible ones",
        "maximizes": "whether higher values are better",
    }


class Selection(gaexp.Part[Integers]):
    """Selects parents. Returns `count` indices into the population."""

    kind = "selection"
    supplies: ClassVar = {
        "standing": "each individual's rank key, for sorting only: lower is better, never NaN",
        "fitness": "each individual's scaled fitness: 0 or more, higher is better, positive in sum",
        "count": "the number of parents to select",
        **_RNG,
    }
    traits: ClassVar = SelectionTags(is_shuffled=False)
    tags: SelectionTags


class Crossover(gaexp.Part[Array | tuple[Array, Array]]):
    """Recombines pairs of parents. Returns two offspring arrays, which the GA rounds and clips."""

    kind = "crossover"
    supplies: ClassVar = {
        "first": "the first parent of each pair: (pairs, genes)",
        "second": "the second parent of each pair",
        "low": "each gene's lower bound, in a shape that broadcasts with the parents",
        "high": "each gene's upper bound",
        **_RNG,
    }
    traits: ClassVar = CrossoverTags(accepts=VECTOR_TYPES, only_exchanges=False, fewest_genes=None)
    tags: CrossoverTags
    trait_words: ClassVar = _ACCEPTS_CHOICES


class Mutation(gaexp.Part[Array]):
    """Mutates genes. Returns their new values, which the GA rounds and clips.

    A permutation mutation applies one move to each row of `values`, and returns the rows.
    """

    kind = "mutation"
    supplies: ClassVar = {
        "values": "the genes to mutate, as one flat array; for permutations, the rows to mutate",
        "low": "the lower bound of each of these genes",
        "high": "the upper bound of each of these genes",
        "is_whole": "whether each of these genes is an integer",
        **_RNG,
    }
    traits: ClassVar = GeneTypeTags(accepts=NUMERIC_TYPES)
    tags: GeneTypeTags
    trait_words: ClassVar = _ACCEPTS_CHOICES


class Reordering(gaexp.Part[Array]):
    """Permutes the loci of a chromosome, which changes linkage only. Returns the permuted rows."""

    kind = "reordering"
    supplies: ClassVar = {"values": "the loci in chromosome order: (individuals, genes)", **_RNG}


class Replacement(gaexp.Part[Integers]):
    """Survival selection. Returns `size` indices into the parents followed by the offspring.

    When the budget runs out, the last step may have fewer offspring than the others.
    """

    kind = "replacement"
    supplies: ClassVar = {
        "standing": "the rank keys of the parents, then the offspring: lower is better, never NaN",
        "size": "the number of parents",
        "mates": "the parent indices: offspring i and i + len(mates) / 2 are siblings, and the "
        "same two entries of mates are their parents",
        "distance": "a function from two flat index arrays to the genotype distance of each pair",
        "is_copy": "whether each individual is a duplicate of one at a lower index",
        **_RNG,
    }
    traits: ClassVar = ReplacementTags(brood=None, is_stepwise=False, pairs_everyone=False)
    tags: ReplacementTags


class Topology(gaexp.Part[Booleans]):
    """The migration topology. Returns a (count, count) adjacency matrix: does i send to j?"""

    kind = "topology"
    supplies: ClassVar = {"count": "the number of islands", **_RNG}


@dataclass(frozen=True)
class Archipelago:
    """An island model: `number` subpopulations, with a migration every `interval` generations."""

    number: int
    interval: int
    migrants: float
    """A count, or a fraction of an island's size."""
    topology: Topology


class Islands(gaexp.Part[Archipelago]):
    """Splits the population into subpopulations that evolve apart. Returns an `Archipelago`."""

    kind = "islands"
    supplies: ClassVar = {}


def validate_shape(operator: gaexp.Part, output: ArrayLike, shape: tuple[int, ...]) -> Array:
    """Return the `output` of `operator` as an array, which must have `shape`."""
    array = np.asarray(output)
    if array.shape != shape:
        raise ValueError(
            f'the {operator.kind} "{operator.name}" returned shape {array.shape}, expected {shape}'
        )
    return array


def validate_permutations(operator: gaexp.Part, output: ArrayLike, shape: tuple[int, ...]) -> Array:
    """Like `validate_shape`, but each row must also be a permutation."""
    if not _is_each_row_permutation(rows := validate_shape(operator, output, shape)):
        raise ValueError(
            f'the {operator.kind} "{operator.name}" returned a row that is not a permutation '
            f"of 0 to {shape[1] - 1}"
        )
    return rows


@gaexp.kernel
def _is_each_row_permutation(rows: Array) -> bool:
    last_row = np.full(rows.shape[1], -1)  # the last row in which each item occurred
    for row in range(len(rows)):
        for item in rows[row]:
            if not 0 <= item < len(last_row) or item != int(item) or last_row[int(item)] == row:
                return False
            last_row[int(item)] = row
    return True

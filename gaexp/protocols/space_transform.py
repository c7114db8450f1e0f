"""The mapping between a problem's variables and the space that optimizers search."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from gaexp.protocols.search import Block, Candidates, SearchSpace
from gaexp.typing import Array


class SpaceTransform:
    """Gives optimizers a `space` of linear blocks with scalar bounds, whatever the `variables`.

    A vector with bounds per element becomes one block per run of equal bounds, and a log-scaled
    real is searched as its base-10 logarithm.
    """

    def __init__(self, variables: Sequence[Block]) -> None:
        self._groups = [(variable, _split_variable(variable)) for variable in variables]
        self.space: SearchSpace = tuple(
            [*map(_to_linear_block, parts) for _, parts in self._groups]
        )
        self._is_identity = self.space == tuple(variables)

    def decode(self, candidates: Candidates) -> list[Array]:
        """Convert `candidates` to one array of shape (candidates, size) for each variable."""
        if self._is_identity:
            return candidates
        arrays = iter(candidates)
        return [
            np.concatenate([_decode_part(part, next(arrays)) for part in parts], axis=1)
            for _, parts in self._groups
        ]

    def encode(self, values: Sequence[Array]) -> Candidates:
        """Invert `decode`."""
        candidates = []
        for (variable, parts), array in zip(self._groups, values, strict=True):
            offsets = np.cumsum([part.size for part in parts])[:-1]
            candidates += np.split(np.log10(array) if variable.is_log else array, offsets, axis=1)
        return candidates


def _split_variable(variable: Block) -> list[Block]:
    parts, start = [], 0
    for (low, high), run in groupby(variable.element_bounds):
        size = len(list(run))
        name = f"{variable.name}[{start if size == 1 else f'{start}:{start + size}'}]"
        parts.append(replace(variable, size=size, low=low, high=high, name=name, element_bounds=()))
        start += size
    return parts or [variable]


def _to_linear_block(part: Block) -> Block:
    if not part.is_log:
        return part
    low, high = math.log10(part.low), math.log10(part.high)
    return replace(part, low=low, high=high, name=f"log10({part.name})", is_log=False)


def _decode_part(part: Block, values: Array) -> Array:
    return np.power(10.0, values).clip(part.low, part.high) if part.is_log else values

"""Encoding an object array as integer codes, without importing pandas."""

from collections import defaultdict
from itertools import count
from typing import Any

import numpy as np

from gaexp.typing import Array, Integers

SAMPLE_SIZE = 1000


def factorize(cells: Array) -> tuple[Integers, list[Any]]:
    """Return each cell's index in the distinct values, and those: None, then in their order."""
    indices = defaultdict[object, int](count(1).__next__, {None: 0})
    sample = cells[:SAMPLE_SIZE].tolist()
    sample_codes = dict(zip(map(id, sample), map(indices.__getitem__, sample), strict=True))
    if len(cells) <= SAMPLE_SIZE or 10 * len(sample_codes) > SAMPLE_SIZE:
        return np.fromiter(map(indices.__getitem__, cells), int, len(cells)), list(indices)
    # The cells of a category are usually one object, and addresses compare without Python calls.
    known_addresses, known_codes = np.array(sorted(sample_codes.items())).T
    addresses = np.frombuffer(cells.tobytes(), np.intp)
    positions = known_addresses[:-1].searchsorted(addresses)
    codes = known_codes.take(positions)
    others = np.flatnonzero(known_addresses.take(positions) != addresses)
    codes[others] = np.fromiter(map(indices.__getitem__, cells[others]), int, len(others))
    return codes, list(indices)

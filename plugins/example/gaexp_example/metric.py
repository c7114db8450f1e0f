"""A metric. Once installed, it is computed for every numeric target."""

import numpy as np

import gaexp
from gaexp import Floats


@gaexp.component("metric", higher_is_better=True)
def agreement(observed: Floats, predicted: Floats) -> float:
    """Willmott's index of agreement, from 0 to 1 (perfect)."""
    mean = observed.mean()
    potential_error = np.sum((np.abs(predicted - mean) + np.abs(observed - mean)) ** 2)
    squared_error = np.sum((predicted - observed) ** 2)
    return float(1 - squared_error / potential_error) if potential_error else 1.0

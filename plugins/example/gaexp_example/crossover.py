"""A genetic operator: a vectorized function of all pairs of parents."""

from typing import Annotated

import numpy as np
from annotated_types import Gt

import gaexp
from gaexp import Floats


@gaexp.component("crossover", accepts=("real", "integer"))
def laplace(
    first: Floats,
    second: Floats,
    rng: np.random.Generator,
    *,
    scale: Annotated[float, Gt(0), "The mean step, as a fraction of the parents' distance"] = 0.35,
) -> tuple[Floats, Floats]:
    """Shift both parents by the same Laplace-distributed multiple of their distance per gene."""
    step = rng.laplace(0, scale, first.shape) * np.abs(first - second)
    return first + step, second + step

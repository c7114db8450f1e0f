"""The result of one timed run. The peers' interpreter imports this too."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple


class Measurement(NamedTuple):
    seconds: float
    quality: float
    total_seconds: float = 0.0
    """For gaexp: including checking the spec, preprocessing, scoring and storing."""


type Runner = Callable[[int], Measurement]
"""Runs a workload once with a seed."""


def time_call(function: Callable[[], Any], score: Callable[[Any], float]) -> Measurement:
    """Time `function`, and then apply `score` to its result."""
    start_time = time.perf_counter()
    result = function()
    return Measurement(time.perf_counter() - start_time, float(score(result)))

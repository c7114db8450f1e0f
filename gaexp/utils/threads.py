"""Running array operations, which release the GIL, on several cores."""

import os
from collections.abc import Callable, Sequence
lazy from concurrent.futures import ThreadPoolExecutor

MIN_PARALLEL_SIZE = 2**20


def map_in_threads[T, R](function: Callable[[T], R], items: Sequence[T], size: int) -> list[R]:
    """Apply `function` to `items`, serially if their total `size` in array elements is small."""
    if size < MIN_PARALLEL_SIZE:
        return list(map(function, items))
    with ThreadPoolExecutor(os.process_cpu_count()) as executor:
        return list(executor.map(function, items))

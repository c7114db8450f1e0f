"""The thread limit of BLAS and other native libraries."""

import sys
from contextlib import AbstractContextManager
from functools import lru_cache

from threadpoolctl import ThreadpoolController


def limit_threads() -> AbstractContextManager[object]:
    """Limit native libraries to one thread, so that the core count cannot change a result.

    The limit applies immediately, and lasts until the end of any `with` block.
    """
    return _get_controller(len(sys.modules)).limit(limits=1)  # type: ignore[no-any-return]


@lru_cache(maxsize=1)
def _get_controller(module_count: int) -> ThreadpoolController:
    """Finding the libraries takes longer than a small trial, and only an import can add one."""
    return ThreadpoolController()

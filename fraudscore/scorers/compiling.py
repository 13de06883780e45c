"""Compiling a loop with numba."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable[..., None]) -> Any:
    try:
        return numba.njit(function, nogil=True, cache=True)
    except RuntimeError:  # Nowhere to keep the cache, as on a read-only root.
        return numba.njit(function, nogil=True)

"""The decorator of the Numba kernels."""

from collections.abc import Callable
from typing import Any

from numba import njit


def jit_compile(function: Callable[..., Any], fastmath: bool = False) -> Callable[..., Any]:
    """A kernel that releases the GIL. It compiles on its first call, and is cached on disk."""
    try:
        return njit(function, cache=True, nogil=True, fastmath=fastmath)
    except RuntimeError:  # Neither the install nor the user's cache directory can be written.
        return njit(function, nogil=True, fastmath=fastmath)

"""Checks of numbers and arrays. A validation library would slow `pcwt channel`'s start."""

import operator
from contextlib import suppress
from typing import Any

import numpy as np

from pcwt.errors import PcwtError


def require_integer(value: Any, name: str) -> int:
    """Convert a Python, NumPy or torch integer to `int`, or raise `PcwtError` naming `name`."""
    try:
        return operator.index(value)
    except TypeError:
        raise PcwtError(f"{name} must be an integer; got {value!r}") from None


def require_array(values: Any, name: str) -> np.ndarray:
    """Convert a sequence or any torch tensor to an array, or raise `PcwtError` naming `name`."""
    if hasattr(values, "detach"):  # A tensor, recognized without importing torch.
        values = values.numpy(force=True)
    try:
        return np.asarray(values)
    except ValueError:
        raise PcwtError(f"{name}: is not an array, because its rows differ in length") from None


def require_real(value: Any, name: str) -> float:
    """Convert a Python, NumPy or torch real to `float`, or raise `PcwtError` naming `name`."""
    if not isinstance(value, str | bytes | complex):
        with suppress(TypeError, ValueError, OverflowError, RuntimeError):
            return float(value)
    raise PcwtError(f"{name} must be a real number; got {value!r}")

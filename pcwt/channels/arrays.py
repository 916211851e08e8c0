"""Helpers that let one channel definition run on NumPy arrays and on torch tensors."""

import sys
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Array = Any
"""A NumPy array or a torch tensor."""


def get_array_module(array: Array) -> ModuleType:
    """`torch` for a tensor and `numpy` otherwise. It never imports torch."""
    torch = sys.modules.get("torch")
    return torch if torch is not None and isinstance(array, torch.Tensor) else np


def convert_like(values: ArrayLike, reference: Array) -> Array:
    """`values` as an array, or as a tensor with the device and precision of `reference`."""
    array, module = np.asarray(values), get_array_module(reference)
    if module is np:
        return array
    dtype = {"c": reference.dtype.to_complex(), "f": reference.dtype.to_real()}
    return module.tensor(array, dtype=dtype.get(array.dtype.kind), device=reference.device)

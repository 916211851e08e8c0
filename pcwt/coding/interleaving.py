"""An interleaver for any length."""

from functools import lru_cache
from itertools import count
from math import gcd, isqrt

import numpy as np


@lru_cache(maxsize=16)
def build_interleaver(length: int) -> np.ndarray:
    """A permutation (length,) that maps any run of indices to indices spread over the whole range.

    Entry k is k * stride modulo `length`, with a coprime stride near `length` / the golden ratio.
    """
    golden_stride = (isqrt(5 * length**2) - length) // 2
    stride = next(stride for stride in count(golden_stride) if gcd(stride, length) == 1)
    permutation = np.arange(length) * stride % length
    permutation.flags.writeable = False
    return permutation

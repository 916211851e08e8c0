"""The sequences that both ends of a message derive: indices, signatures and interleavers.

They are part of a stored format, so they come from integer arithmetic and SHAKE-128 only.
"""

from functools import lru_cache
from hashlib import shake_128
from math import gcd, isqrt

import numpy as np

_STRIDE_SEARCH_RADIUS = 32


def compute_indices(start: int, stop: int, symbol_count: int) -> np.ndarray:
    """The array indices of the message's symbols `start` to `stop`.

    They are the multiples of a stride near symbol_count / golden ratio, modulo `symbol_count`, so
    any run of them is spread evenly over the array, whatever the message's length.
    """
    return np.arange(start, stop, dtype=np.int64) * _select_stride(int(symbol_count)) % symbol_count


def generate_signatures(snr_db: int, row_count: int, signature_symbol_count: int) -> np.ndarray:
    """(row_count, 2 * signature_symbol_count) bits: a class's signature for each length index."""
    bits = _generate_bits(f"signature {snr_db}", row_count * 2 * signature_symbol_count)
    return bits.reshape(row_count, 2 * signature_symbol_count)


def generate_scrambler(snr_db: int, length_index: int, bit_count: int) -> np.ndarray:
    """The bits that are added to a format's codewords, so that no two formats share them."""
    return _generate_bits(f"scrambler {snr_db} {length_index}", bit_count)


def generate_interleaver(bit_count: int) -> np.ndarray:
    """A pseudo-random permutation of range(bit_count)."""
    sort_keys = np.frombuffer(shake_128(b"interleaver").digest(4 * bit_count), "<u4")
    return np.argsort(sort_keys, kind="stable")


def _generate_bits(label: str, bit_count: int) -> np.ndarray:
    """Pseudo-random bits. A shorter sequence with the same `label` is a prefix of a longer one."""
    digest = shake_128(label.encode()).digest(bit_count // 8 + 1)
    return np.unpackbits(np.frombuffer(digest, np.uint8), count=bit_count)


@lru_cache(maxsize=64)
def _select_stride(symbol_count: int) -> int:
    """The stride, coprime to `symbol_count`, whose multiples have the most uniform gaps."""
    center = (isqrt(5 * symbol_count**2) - symbol_count) // 2
    strides = range(max(center - _STRIDE_SEARCH_RADIUS, 1), center + _STRIDE_SEARCH_RADIUS)
    return min(
        (stride for stride in strides if gcd(stride, symbol_count) == 1),
        key=lambda stride: _find_largest_quotient(symbol_count, stride),
    )


def _find_largest_quotient(numerator: int, denominator: int) -> int:
    """The largest term of the continued fraction, which bounds the ratio between gaps."""
    largest = 0
    while denominator:
        largest = max(largest, numerator // denominator)
        numerator, denominator = denominator, numerator % denominator
    return largest

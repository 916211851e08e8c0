"""The frame formats of a message: its protection class, its length and its size in symbols.

Every constant here is part of a stored format, and all arithmetic is on integers.
"""

from bisect import bisect_left, bisect_right
from functools import cache
from math import isqrt
from typing import NamedTuple

from pcwt.errors import PcwtError

CRC_BYTE_COUNT = 4
_MIN_BYTE_COUNT = 8
_LENGTH_COUNT = 512  # The last length is over 1 GB, which fits in no array.


class ProtectionClass(NamedTuple):
    """The code parameters for one SNR. benchmarks/measure_message.py measures their loss rates.

    A block of k bits, CRC included, takes (bit_cost * k + margin_cost * sqrt(k)) / 1000 symbols.
    """

    snr_db: int
    bhattacharyya_ppm: int
    """1e6 * exp(-snr / 2): the channel that the polar code is constructed for."""
    bit_cost: int
    margin_cost: int
    max_block_byte_count: int
    """Chosen so that the mother code has at most 8,192 bits."""
    signature_percent: int
    """The length of the signature, relative to the 0 dB class."""


PROTECTION_CLASSES = (
    ProtectionClass(-8, 923_814, 6394, 17200, 53, 631),
    ProtectionClass(-6, 881_973, 4149, 11830, 89, 398),
    ProtectionClass(-5, 853_753, 3361, 9800, 113, 316),
    ProtectionClass(-4, 819_506, 2730, 8100, 143, 251),
    ProtectionClass(-2, 729_440, 1818, 4810, 232, 158),
    ProtectionClass(0, 606_531, 1250, 2900, 357, 100),
    ProtectionClass(2, 452_736, 913, 1900, 505, 92),
    ProtectionClass(4, 284_807, 698, 1020, 687, 84),
    ProtectionClass(5, 205_741, 632, 730, 770, 80),
    ProtectionClass(6, 136_622, 581, 500, 849, 76),
    ProtectionClass(8, 42_647, 521, 250, 962, 68),
    ProtectionClass(10, 6_738, 504, 200, 997, 60),
    ProtectionClass(12, 362, 501, 130, 1008, 52),
)


class FrameFormat(NamedTuple):
    """A signature followed by `block_count` polar codewords, each with its own CRC."""

    protection: ProtectionClass
    length_index: int
    signature_symbol_count: int
    block_count: int
    block_byte_count: int
    block_symbol_count: int

    @property
    def message_symbol_count(self) -> int:
        return self.signature_symbol_count + self.block_count * self.block_symbol_count


def select_format(byte_count: int, snr_db: float, symbol_count: int) -> FrameFormat:
    """The shortest format for `byte_count` bytes at `snr_db`. It may exceed `symbol_count`."""
    lowest_db = PROTECTION_CLASSES[0].snr_db
    if not snr_db >= lowest_db:
        raise PcwtError(f"snr_db must be at least {lowest_db}, not {snr_db:g}.")
    class_index = bisect_right(PROTECTION_CLASSES, snr_db, key=lambda entry: entry.snr_db) - 1
    return _build_format(
        PROTECTION_CLASSES[class_index], _find_length_index(byte_count), symbol_count
    )


def list_formats(protection: ProtectionClass, symbol_count: int) -> list[FrameFormat]:
    """The formats of `protection` that fit in `symbol_count` symbols, by `length_index`."""
    formats: list[FrameFormat] = []
    while True:
        frame_format = _build_format(protection, len(formats), symbol_count)
        if frame_format.message_symbol_count > symbol_count:
            return formats
        formats.append(frame_format)


def _build_format(protection: ProtectionClass, length_index: int, symbol_count: int) -> FrameFormat:
    byte_count = _get_length(length_index)
    block_count = _divide_up(byte_count, protection.max_block_byte_count)
    block_byte_count = _divide_up(byte_count, block_count)
    bit_count = 8 * (block_byte_count + CRC_BYTE_COUNT)
    # The blocks share one loss budget, so the margin grows with log2(block_count).
    margin_percent = 100 + 20 * (block_count - 1).bit_length()
    margin = isqrt((protection.margin_cost * margin_percent) ** 2 * bit_count) // 100
    block_symbol_count = _divide_up(protection.bit_cost * bit_count + margin, 1000)
    # A longer array has more formats to distinguish: 12 + floor(4 log2(symbol_count / 512)).
    signature_length = 12 + max((int(symbol_count) ** 4).bit_length() - 37, 0)
    signature_symbol_count = _divide_up(signature_length * protection.signature_percent, 100)
    return FrameFormat(
        protection,
        length_index,
        signature_symbol_count,
        block_count,
        block_byte_count,
        block_symbol_count,
    )


@cache
def _get_length(length_index: int) -> int:
    """The payload length in bytes. Each is 4% more than the one before, rounded down, or 1 more."""
    byte_count = _MIN_BYTE_COUNT
    for _ in range(length_index):
        byte_count += max(byte_count // 25, 1)
    return byte_count


def _find_length_index(byte_count: int) -> int:
    """The index of the shortest length of at least `byte_count` bytes."""
    return bisect_left(range(_LENGTH_COUNT), byte_count, key=_get_length)


def _divide_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)

"""Polar codes of any length: construction, rate matching and encoding.

The transform is the Kronecker power of [[1, 0], [1, 1]], without bit reversal. The construction
is part of a stored format, so it uses integer arithmetic only.
"""

from dataclasses import dataclass

import numpy as np

from pcwt.coding.polar_list import decode_paths, transform_bits
from pcwt.jit import jit_compile

_FRACTION_BITS = 30
_ONE = 1 << _FRACTION_BITS
_SHORTENED_LLR = 1e20


@dataclass(frozen=True, eq=False)
class PolarCode:
    """A mother code, and the range of its bits that is transmitted."""

    is_information: np.ndarray
    """(mother length,) bool: False for the frozen inputs of the transform."""
    transmitted: slice
    """The bits before this range are punctured; those after it are shortened, so they are 0."""

    def encode(self, information_bits: np.ndarray) -> np.ndarray:
        """The (coded_count,) uint8 codeword of (information_count,) bits."""
        bits = np.zeros(len(self.is_information), np.uint8)
        bits[self.is_information] = information_bits
        transform_bits(bits, 1)
        return bits[self.transmitted]

    def decode(self, llrs: np.ndarray, list_size: int) -> np.ndarray:
        """Up to `list_size` rows of information bits, the most likely first.

        `llrs` is (coded_count,): log P(0) / P(1), times any positive factor.
        """
        mother_llrs = np.zeros(len(self.is_information), np.float32)
        mother_llrs[self.transmitted] = llrs
        mother_llrs[self.transmitted.stop :] = _SHORTENED_LLR
        inputs, metrics = decode_paths(mother_llrs, self.is_information, list_size)
        order = np.argsort(metrics, kind="stable")[: np.count_nonzero(np.isfinite(metrics))]
        return inputs.compress(self.is_information, axis=0).T[order]


def construct_code(information_count: int, coded_count: int, bhattacharyya_ppm: int) -> PolarCode:
    """The code that carries `information_count` bits in `coded_count` bits.

    `bhattacharyya_ppm` is the design channel's Bhattacharyya parameter in parts per million. For
    QPSK over AWGN, that parameter is exp(-snr / 2).
    """
    if not 0 < information_count <= coded_count:
        raise ValueError(
            f"information_count must be from 1 to coded_count={coded_count}, "
            f"not {information_count}."
        )
    mother_length = 1 << (coded_count - 1).bit_length()
    # Puncturing loses less at low rates, and shortening at high rates.
    start = mother_length - coded_count if 16 * information_count <= 7 * coded_count else 0
    stop = start + coded_count
    parameters = np.zeros(mother_length, np.int64)
    parameters[:start] = _ONE
    parameters[start:stop] = bhattacharyya_ppm * _ONE // 1_000_000
    _polarize_parameters(parameters)
    # Of two inputs with equal parameters, the one with the higher index is selected.
    ranking = stop - 1 - np.argsort(parameters[start:stop][::-1], kind="stable")
    is_information = np.zeros(mother_length, np.bool_)
    is_information[ranking[:information_count]] = True
    return PolarCode(is_information, slice(start, stop))


@jit_compile
def _polarize_parameters(parameters: np.ndarray) -> None:
    """Replace the coded bits' fixed-point Bhattacharyya parameters by those of the inputs.

    A variable node gives ab. A check node gives 1 - (1 - a)(1 - b)(1 + ab(1 + ab) / 2), where the
    last factor adapts the erasure channel's formula to Gaussian LLRs.
    """
    half = len(parameters) // 2
    while half:
        for start in range(0, len(parameters), 2 * half):
            for index in range(start, start + half):
                first, second = parameters[index], parameters[index + half]
                product = (first * second) >> _FRACTION_BITS
                complement = _ONE - first - second + product
                correction = (product * (_ONE + product)) >> (_FRACTION_BITS + 1)
                parameters[index] = _ONE - ((complement * (_ONE + correction)) >> _FRACTION_BITS)
                parameters[index + half] = product
        half //= 2

"""A binary range coder whose output has bit granularity, built on `constriction`."""

import math
from contextlib import suppress

import numpy as np
from constriction import stream

_BERNOULLI_MODEL = stream.model.Bernoulli(perfect=False)
_WORD_BITS, _STATE_BITS = 32, 64


def encode_bits(bits: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Range-code int32 `bits` (L,), where `probabilities` (L,) holds P(bit = 1).

    Returns a uint8 bit array that decodes with any number of zeros appended. `constriction`
    writes whole 32-bit words, so its value is rounded up to the shortest length, starting from
    the information content, that still decodes.
    """
    encoder = stream.queue.RangeEncoder()
    encoder.encode(bits, _BERNOULLI_MODEL, probabilities)
    code = np.unpackbits(encoder.get_compressed().astype(">u4").view(np.uint8))
    information = -np.log2(np.where(bits, probabilities, 1 - probabilities)).sum()
    for length in range(math.ceil(information), len(code)):
        prefix = code[:length].copy()
        if code[length:].any() and not prefix.all():
            carry_index = np.flatnonzero(prefix == 0)[-1]
            prefix[carry_index:] ^= 1
        with suppress(AssertionError):  # constriction raises it for a value outside its range.
            if np.array_equal(BitDecoder(prefix).decode_bits(probabilities), bits):
                return prefix
    return code


class BitDecoder:
    """Decodes the output of `encode_bits`, given the same probabilities in the same order.

    Bits that `encode_bits` did not produce can raise `AssertionError`, so verify a CRC first.
    """

    def __init__(self, bits: np.ndarray) -> None:
        padded = np.pad(bits, (0, _STATE_BITS + -len(bits) % _WORD_BITS))
        self._decoder = stream.queue.RangeDecoder(np.packbits(padded).view(">u4").astype(np.uint32))

    def decode_bits(self, probabilities: np.ndarray) -> np.ndarray:
        """The next `len(probabilities)` bits, as int32."""
        return self._decoder.decode(_BERNOULLI_MODEL, probabilities)

    def decode_bit(self, probability: float) -> bool:
        """The next bit."""
        return bool(self.decode_bits(np.array([probability]))[0])

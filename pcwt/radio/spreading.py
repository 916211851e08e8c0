"""A unitary transform that spreads each payload symbol over the whole burst.

A codeword's power is uneven. Spread, it has the peaks of Gaussian symbols, and a dropout takes
a little from every symbol instead of all from a few.
"""

import numpy as np
from scipy import fft

from pcwt.coding.interleaving import build_interleaver
from pcwt.jit import jit_compile
from pcwt.radio.burst import generate_scrambling_sequence

_SEED = b"pcwt2 spread"


def spread_symbols(symbols: np.ndarray) -> np.ndarray:
    """Scramble (S,), apply the unitary DFT, and interleave."""
    scrambled = symbols * generate_scrambling_sequence(_SEED, len(symbols))
    return fft.fft(scrambled, norm="ortho")[build_interleaver(len(symbols))]


def despread_symbols(received: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, float]:
    """The unbiased LMMSE estimate (S,) of unit-power symbols, and the variance of its error.

    `variances` (S,) are those of `received`, infinite where erased. If they are all equal, this is
    the inverse of `spread_symbols`.
    """
    spectrum, variance = _weight_spectrum(received, variances, build_interleaver(len(received)))
    descrambler = generate_scrambling_sequence(_SEED, len(received)).conj()
    return fft.ifft(spectrum, norm="ortho") * descrambler, variance


@jit_compile
def _weight_spectrum(
    received: np.ndarray, variances: np.ndarray, interleaver: np.ndarray
) -> tuple[np.ndarray, float]:
    """`received` deinterleaved with LMMSE weights of mean 1, and the variance after despreading."""
    mean_weight = 0.0
    for variance in variances:
        mean_weight += 1 / ((1 + variance) * len(variances))
    spectrum = np.empty(len(received), np.complex64)
    for index in range(len(received)):
        weight = 1 / ((1 + variances[index]) * mean_weight)
        spectrum[interleaver[index]] = received[index] * weight
    return spectrum, 1 / mean_weight - 1

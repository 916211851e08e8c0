"""The model of a box's cosine coefficients: their order and their standard deviations.

A level is the logarithm of a standard deviation, as an integer, so that both ends agree exactly.
Coefficients are weighted by the square root of their box's fraction of the points, and level 0
is the cutoff: about the least that is worth a real value of the channel.
"""

from functools import cache

import numpy as np

LEVELS_PER_OCTAVE = 16
LEVELS_PER_BAND = 7
"""The frequencies of successive bands differ by this many sixteenths of an octave."""
BANDWIDTH_COUNT = 13
"""A spectrum of bandwidth `b` reaches the cutoff at the end of its first `b` bands."""
SLOPES = np.array([7, 12])
"""The standard deviation falls as the frequency to this power, in eighths."""
MAX_FREQUENCY = 40
MAX_ASPECT = 8
"""An aspect is the ratio of a box's first side to its second, in half octaves."""
BAND_COUNT = BANDWIDTH_COUNT + 1
MODEL_COUNT = len(SLOPES) * BANDWIDTH_COUNT
_SLOPE_UNIT = 8


def compute_aspects(face_sides: np.ndarray) -> np.ndarray:
    half_octaves = np.round(2 * np.log2(face_sides[:, 0] / face_sides[:, 1]))
    return np.clip(half_octaves, -MAX_ASPECT, MAX_ASPECT).astype(int)


@cache
def get_log_frequencies() -> np.ndarray:
    """Levels of the frequency (aspects, u, v), in half cycles along the longer side.

    The aspects run from `-MAX_ASPECT`. The constant term has 0, as the lowest frequency does.
    """
    aspects = np.arange(-MAX_ASPECT, MAX_ASPECT + 1)[:, None, None]
    u, v = np.indices((MAX_FREQUENCY, MAX_FREQUENCY))
    squares = (u * u << np.maximum(-aspects, 0)) + (v * v << np.maximum(aspects, 0))
    return np.round(LEVELS_PER_OCTAVE / 2 * np.log2(np.maximum(squares, 1))).astype(int)


@cache
def get_bands() -> np.ndarray:
    """The band of each of `get_log_frequencies`. The last holds all the higher frequencies."""
    return np.minimum(get_log_frequencies() // LEVELS_PER_BAND, BAND_COUNT - 1)


def compute_levels(
    slopes: np.ndarray, bandwidths: np.ndarray, log_frequencies: np.ndarray
) -> np.ndarray:
    """`slopes` index `SLOPES`. The arguments broadcast."""
    return SLOPES[slopes] * (LEVELS_PER_BAND * bandwidths - 1 - log_frequencies) // _SLOPE_UNIT


def list_frequencies(
    aspects: np.ndarray, band_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The terms in the first `band_counts` bands of each spectrum, the constant one first.

    Returns each term's spectrum index, its frequencies (count, 2) and its log frequency.
    """
    orders, ends = _get_orders()
    rows = aspects + MAX_ASPECT
    counts = np.maximum(ends[rows, np.minimum(band_counts, BAND_COUNT - 1)], 1)
    spectra = np.repeat(np.arange(len(rows)), counts)
    ranks = np.arange(len(spectra)) - (counts.cumsum() - counts)[spectra]
    u, v = np.divmod(orders[rows[spectra], ranks], MAX_FREQUENCY)
    return spectra, np.column_stack([u, v]), get_log_frequencies()[rows[spectra], u, v]


@cache
def count_band_terms() -> np.ndarray:
    """The number of terms (aspects, bands), without the constant one."""
    counts = np.array([np.bincount(row.ravel(), minlength=BAND_COUNT) for row in get_bands()])
    counts[:, 0] -= 1
    return counts


@cache
def _get_orders() -> tuple[np.ndarray, np.ndarray]:
    """For each aspect, the flat indices by rising frequency, and the terms before each band."""
    flat = get_log_frequencies().reshape(2 * MAX_ASPECT + 1, -1)
    counts = count_band_terms()
    return np.argsort(flat, axis=1, kind="stable"), counts.cumsum(axis=1) - counts + 1

"""Measurements of a waveform's peaks and bandwidth."""

import numpy as np
from scipy import fft

from pcwt.symbols import compute_mean_power

_MAX_SEGMENT_COUNT = 1024


def compute_papr_db(samples: np.ndarray) -> float:
    """Peak power over mean power."""
    return float(10 * np.log10(abs(samples).max() ** 2 / compute_mean_power(samples)))


def compute_occupied_bandwidth(samples: np.ndarray, samples_per_symbol: float) -> float:
    """The band that holds 99% of the power, in multiples of the symbol rate."""
    bin_count = round(128 * samples_per_symbol)
    periodograms = compute_periodograms(samples[: _MAX_SEGMENT_COUNT * bin_count], bin_count)
    cumulative = np.cumsum(periodograms.sum(axis=0))
    low, high = np.interp([0.005, 0.995], cumulative / cumulative[-1], np.arange(bin_count))
    return float(high - low) / bin_count * samples_per_symbol


def compute_periodograms(samples: np.ndarray, bin_count: int) -> np.ndarray:
    """Hann periodograms (segments, bin_count) that overlap by half, lowest frequency first."""
    segments = np.lib.stride_tricks.sliding_window_view(samples, bin_count)[:: bin_count // 2]
    return fft.fftshift(abs(fft.fft(segments * np.hanning(bin_count))) ** 2, axes=1)

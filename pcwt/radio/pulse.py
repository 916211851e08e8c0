"""The root-raised-cosine pulse: shaping, and the matched filter at arbitrary times."""

from functools import cache, partial
from math import ceil

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from pcwt.jit import jit_compile
from pcwt.radio.parameters import ROLL_OFF

HALF_BANDWIDTH = (1 + ROLL_OFF) / 2
"""In multiples of the symbol rate."""
HALF_SPAN_SYMBOLS = 8
"""Symbols from the pulse's center to where it is cut."""

_PHASE_COUNT = 256  # the matched filter's sample times are rounded to this fraction of a sample


def compute_root_raised_cosine(time: np.ndarray) -> np.ndarray:
    """The unit-energy pulse at times in symbols.

    Written with sincs, as the transform of the flat top plus that of the two slopes, because the
    usual quotient is 0/0 at three points.
    """
    slopes = sum(
        np.sinc(ROLL_OFF * time + side) * np.cos(np.pi * (time + side)) for side in (0.25, -0.25)
    )
    pulse = (1 - ROLL_OFF) * np.sinc((1 - ROLL_OFF) * time) + ROLL_OFF * slopes
    return np.where(abs(time) <= HALF_SPAN_SYMBOLS, pulse, 0)


def apply_pulse_shaping(symbols: np.ndarray, samples_per_symbol: float) -> np.ndarray:
    """A waveform of the symbols' mean power, with symbol k centered at k + HALF_SPAN_SYMBOLS."""
    integer_rate, span = ceil(samples_per_symbol), 2 * HALF_SPAN_SYMBOLS
    windows = sliding_window_view(np.pad(symbols.astype(np.complex64), span), span + 1)
    samples = (np.ascontiguousarray(windows) @ _build_shaping_taps(integer_rate)).ravel()
    if integer_rate == samples_per_symbol:
        return samples
    channels = samples.view(np.float32).reshape(-1, 2)
    resampled = soxr.resample(channels, integer_rate, samples_per_symbol)
    return np.ascontiguousarray(resampled).view(np.complex64).ravel()


@cache
def _build_shaping_taps(samples_per_symbol: int) -> np.ndarray:
    """Row i holds the pulse over one symbol period, for the i-th oldest symbol."""
    delays = np.arange(HALF_SPAN_SYMBOLS, -HALF_SPAN_SYMBOLS - 1, -1)
    times = delays[:, None] + np.arange(samples_per_symbol) / samples_per_symbol
    return compute_root_raised_cosine(times).astype(np.complex64)


def apply_matched_filter(
    samples: np.ndarray, samples_per_symbol: int, sample_times: np.ndarray, frequency: float
) -> np.ndarray:
    """Remove `frequency` (radians a sample), filter, and read at `sample_times` (in samples).

    The samples are taken as zero beyond their ends.
    """
    return _filter_at_times(
        samples, _build_filter_bank(samples_per_symbol), sample_times, frequency
    )


@cache
def _build_filter_bank(samples_per_symbol: int) -> np.ndarray:
    """Row p holds the taps for a time p / _PHASE_COUNT of a sample after the middle tap."""
    half_width = HALF_SPAN_SYMBOLS * samples_per_symbol
    offsets = np.arange(-half_width, half_width) - np.arange(_PHASE_COUNT)[:, None] / _PHASE_COUNT
    return (compute_root_raised_cosine(offsets / samples_per_symbol) / samples_per_symbol).astype(
        np.float32
    )


@partial(jit_compile, fastmath=True)
def _filter_at_times(
    samples: np.ndarray, bank: np.ndarray, sample_times: np.ndarray, frequency: float
) -> np.ndarray:
    width = bank.shape[1]
    real = np.zeros(len(samples) + 2 * width, np.float32)
    imag = np.zeros_like(real)
    phasor, rotation = 1 + 0j, np.exp(-1j * frequency)
    for i in range(len(samples)):
        rotated = samples[i] * phasor
        real[width + i], imag[width + i] = rotated.real, rotated.imag
        phasor *= rotation

    output = np.zeros(len(sample_times), np.complex64)
    for k in range(len(sample_times)):
        position = (sample_times[k] + width // 2) * _PHASE_COUNT + 0.5
        if 0 <= position < (len(real) - width + 1) * _PHASE_COUNT:
            # Numba emits no wraparound check for unsigned indices.
            first = np.uint64(int(position)) // np.uint64(_PHASE_COUNT)
            phase = np.uint64(int(position)) % np.uint64(_PHASE_COUNT)
            sum_x = sum_y = np.float32(0)
            for tap in range(np.uint64(width)):
                sum_x += bank[phase, tap] * real[first + tap]
                sum_y += bank[phase, tap] * imag[first + tap]
            output[k] = complex(sum_x, sum_y)
    return output

"""Find preambles at any gain, phase, frequency offset and spectral orientation.

The matched filter's output is hard-limited, so a gain step or an impulse does not mask a preamble.
A differential correlation, which does not depend on the frequency, selects candidate delays. Only
those get a coherent search over frequency.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from math import ceil, pi

import numpy as np
from scipy import fft

from pcwt.jit import jit_compile
from pcwt.radio.burst import BurstFormat
from pcwt.radio.pulse import HALF_SPAN_SYMBOLS, apply_pulse_shaping
from pcwt.radio.sample_buffer import SampleBuffer

BLOCK_SYMBOLS = 4096
HOP_SYMBOLS = BLOCK_SYMBOLS - 320
"""Blocks overlap by the longest preamble, the pulse and `_CLUSTER_SYMBOLS` on each side."""

CERTAIN_SIGNIFICANCE = 30.0
"""Noise passes with a probability of about 1e-13 at each delay and frequency."""

_MIN_SIGNIFICANCE = 17.5  # false alarms are frequent at this level, and fail the header's CRC
_CLUSTER_SYMBOLS = 16  # of the peaks within this distance, such as echoes, the strongest is kept
_SUBBAND_HALF_WIDTH = 0.1  # the offset, in symbol rates, that one matched filter tolerates
_FREQUENCY_OVERSAMPLING = 4
_LAG_COUNT = 2 * (HOP_SYMBOLS + 2 * _CLUSTER_SYMBOLS)  # half a symbol apart
_DIFFERENTIAL_SCALE = 127  # a sum over the longest preamble fits in int16
_TAPS_PER_PASS = 8


@dataclass(frozen=True)
class Detection:
    """A preamble, located to a quarter of a symbol and an eighth of a cycle over its length."""

    burst_format: BurstFormat
    start: float
    """The center of its first symbol, in symbols from the start of the stream."""
    frequency_offset: float
    """In the stream, as a fraction of the symbol rate."""
    is_inverted: bool
    """Whether the stream is the complex conjugate of the transmission."""
    significance: float
    """Minus the logarithm of the probability that noise correlates as well."""


class PreambleDetector:
    def __init__(self, formats: Sequence[BurstFormat], max_frequency_offset: float) -> None:
        subband_count = max(ceil(max_frequency_offset / _SUBBAND_HALF_WIDTH - 1e-9), 1)
        half_width = max_frequency_offset / subband_count
        centers = (2 * np.arange(subband_count) + 1 - subband_count) * half_width
        self._center_bins = np.round(centers * BLOCK_SYMBOLS).astype(int).tolist()
        self._half_width = half_width
        self._pulse_spectrum = fft.fft(apply_pulse_shaping(np.ones(1), 2), 2 * BLOCK_SYMBOLS).conj()
        self._templates = []
        for burst_format in formats:
            preamble = burst_format.get_scrambling_sequence(burst_format.preamble_length)
            parts = [np.stack([preamble.real, sign * preamble.imag]) for sign in (1, -1)]
            self._templates.append((burst_format, _build_differential_taps(preamble), parts))

    def detect_preambles(self, buffer: SampleBuffer, first: int) -> list[Detection]:
        """The preambles that start within `HOP_SYMBOLS` of symbol `first`, in order."""
        rate, origin = buffer.samples_per_symbol, first - _CLUSTER_SYMBOLS
        start = (origin - HALF_SPAN_SYMBOLS) * rate
        samples = buffer.read_normalized(start, start + BLOCK_SYMBOLS * rate)
        spectrum = fft.fft(samples, overwrite_x=True)
        candidates = [
            detection
            for center_bin in self._center_bins
            for detection in self._search_subband(spectrum, center_bin, origin)
        ]
        peaks: list[Detection] = []
        for candidate in sorted(candidates, key=lambda detection: -detection.significance):
            if all(abs(candidate.start - peak.start) > _CLUSTER_SYMBOLS for peak in peaks):
                peaks.append(candidate)
        peaks.sort(key=lambda peak: peak.start)
        # Neighboring blocks round differently, so both report a peak at their boundary.
        return [peak for peak in peaks if -1 <= peak.start - first < HOP_SYMBOLS]

    def _search_subband(
        self, spectrum: np.ndarray, center_bin: int, origin: int
    ) -> Iterator[Detection]:
        shifted = np.roll(spectrum, -center_bin) if center_bin else spectrum
        subband = np.concatenate([shifted[:BLOCK_SYMBOLS], shifted[-BLOCK_SYMBOLS:]])
        phasors, differentials = _limit_amplitude(fft.ifft(subband * self._pulse_spectrum))
        max_phase = 2 * pi * self._half_width
        for burst_format, taps, orientations in self._templates:
            length = burst_format.preamble_length
            first_gate, mean_gate = burst_format.detection_gates
            sums = _correlate_differentials(differentials, taps)
            for is_inverted, template in zip((False, True), orientations, strict=True):
                lags, correlations = _select_lags(sums, length, is_inverted, first_gate, max_phase)
                lags = _confirm_lags(lags, correlations, phasors, template, mean_gate)
                if not len(lags):
                    continue
                frequencies, basis = _build_frequency_basis(length, self._half_width)
                for lag, row, significance in _search_frequency(lags, phasors, template, basis):
                    frequency = center_bin / BLOCK_SYMBOLS + frequencies[row]
                    start = origin + lag / 2
                    yield Detection(burst_format, start, frequency, is_inverted, significance)


def _build_differential_taps(preamble: np.ndarray) -> np.ndarray:
    """Rows of (axis, `_TAPS_PER_PASS` sample offsets, their signs) for the preamble's rotations.

    A rotation between adjacent symbols is ±1, on axis 0, or ±j, on axis 1. Padding has sign 0.
    """
    rotations, rows = preamble[1:] * preamble[:-1].conj(), []
    for axis, signs in enumerate((rotations.real, rotations.imag)):
        (indices,) = signs.nonzero()
        padding = (0, -len(indices) % _TAPS_PER_PASS)
        offsets, signs = (
            np.pad(values, padding).reshape(-1, _TAPS_PER_PASS)
            for values in (2 * indices, signs[indices])
        )
        rows.append(np.column_stack([np.full(len(offsets), axis), offsets, signs]))
    return np.concatenate(rows).astype(np.int16)


@lru_cache(maxsize=8)
def _build_frequency_basis(length: int, max_frequency: float) -> tuple[list[float], np.ndarray]:
    """The frequencies to search, and their rows (part, frequency, symbol) of the DFT matrix."""
    bin_count = _FREQUENCY_OVERSAMPLING * length
    max_bin = ceil(max_frequency * bin_count) + 1
    frequencies = np.arange(-max_bin, max_bin + 1) / bin_count
    phases = -2 * pi * np.outer(frequencies, np.arange(length))
    return frequencies.tolist(), np.array([np.cos(phases), np.sin(phases)], np.float32)


# The kernels keep real and imaginary parts in separate rows, so that their loops vectorize.


@partial(jit_compile, fastmath=True)
def _limit_amplitude(filtered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unit phasors (part, half, symbol) of `filtered`, which has two samples a symbol.

    Also returns the rotation (part, sample) from each to the one a symbol later, in fixed point.
    """
    count = len(filtered)
    real, imag = np.empty(count, np.float32), np.empty(count, np.float32)
    for index in range(count):
        x, y = filtered[index].real, filtered[index].imag
        scale = (x * x + y * y + np.float32(1e-24)) ** np.float32(-0.5)
        real[index], imag[index] = x * scale, y * scale
    phasors = np.empty((2, 2, count // 2), np.float32)
    for half in range(2):
        for index in range(count // 2):
            phasors[0, half, index] = real[2 * index + half]
            phasors[1, half, index] = imag[2 * index + half]
    differentials, scale = np.zeros((2, count), np.int16), np.float32(_DIFFERENTIAL_SCALE)
    for index in range(count - 2):
        x, y = real[index + 2] * scale, imag[index + 2] * scale
        differentials[0, index] = np.int32(np.rint(x * real[index] + y * imag[index]))
        differentials[1, index] = np.int32(np.rint(y * real[index] - x * imag[index]))
    return phasors, differentials


@jit_compile
def _correlate_differentials(differentials: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """The sums (axis, part, lag) A and B over the taps of each axis.

    The correlation is A - jB, or A + jB for an inverted spectrum.
    """
    sums = np.zeros((2, 2, _LAG_COUNT), np.int16)
    for part in range(2):
        source = differentials[part]
        for row in taps:
            target = sums[row[0], part]
            o0, o1, o2, o3, o4, o5, o6, o7 = row[1 : 1 + _TAPS_PER_PASS].view(np.uint16)
            s0, s1, s2, s3, s4, s5, s6, s7 = row[1 + _TAPS_PER_PASS :]
            for lag in range(_LAG_COUNT):
                target[lag] += (
                    s0 * source[lag + o0] + s1 * source[lag + o1]
                    + s2 * source[lag + o2] + s3 * source[lag + o3]
                    + s4 * source[lag + o4] + s5 * source[lag + o5]
                    + s6 * source[lag + o6] + s7 * source[lag + o7]
                )  # fmt: skip
    return sums


@partial(jit_compile, fastmath=True)
def _select_lags(
    sums: np.ndarray, preamble_length: int, is_inverted: bool, gate: float, max_phase: float
) -> tuple[np.ndarray, np.ndarray]:
    """The lags whose correlation passes `gate`, and the correlation at every lag.

    A correlation is projected on the nearest direction within `max_phase` of the real axis.
    """
    sign = np.float32(-1 if is_inverted else 1)
    scale = np.float32(1 / (_DIFFERENTIAL_SCALE * (preamble_length - 1)))
    cosine, sine = np.float32(np.cos(max_phase)), np.float32(np.sin(max_phase))
    correlations = np.empty(_LAG_COUNT, np.float32)
    for lag in range(_LAG_COUNT):
        x = np.float32(sums[0, 0, lag]) + sign * np.float32(sums[1, 1, lag])
        y = abs(np.float32(sums[0, 1, lag]) - sign * np.float32(sums[1, 0, lag]))
        is_in_range = y * cosine < x * sine
        projection = np.sqrt(x * x + y * y) if is_in_range else x * cosine + y * sine
        correlations[lag] = projection * scale
    lags, lag_count = np.empty(_LAG_COUNT, np.int64), np.uint64(0)
    for lag in range(_LAG_COUNT):
        lags[lag_count] = lag
        lag_count += np.uint64(correlations[lag] > np.float32(gate))
    return lags[:lag_count], correlations


@partial(jit_compile, fastmath=True)
def _confirm_lags(
    lags: np.ndarray,
    correlations: np.ndarray,
    phasors: np.ndarray,
    template: np.ndarray,
    gate: float,
) -> np.ndarray:
    """The `lags` whose mean differential correlation over spacings 1 to 4 passes `gate`."""
    length = template.shape[1]
    x, y = np.zeros(length + 4, np.float32), np.zeros(length + 4, np.float32)
    confirmed, confirmed_count = np.empty(len(lags), np.int64), 0
    for lag in lags:
        _remove_template(phasors, lag, template, x, y)
        x2 = y2 = x3 = y3 = x4 = y4 = np.float32(0)
        for i in range(length):
            x2 += x[i + 2] * x[i] + y[i + 2] * y[i]
            y2 += y[i + 2] * x[i] - x[i + 2] * y[i]
            x3 += x[i + 3] * x[i] + y[i + 3] * y[i]
            y3 += y[i + 3] * x[i] - x[i + 3] * y[i]
            x4 += x[i + 4] * x[i] + y[i + 4] * y[i]
            y4 += y[i + 4] * x[i] - x[i + 4] * y[i]
        total = (
            correlations[lag]
            + np.sqrt(x2 * x2 + y2 * y2) / (length - 2)
            + np.sqrt(x3 * x3 + y3 * y3) / (length - 3)
            + np.sqrt(x4 * x4 + y4 * y4) / (length - 4)
        )
        if total > 4 * gate:
            confirmed[confirmed_count] = lag
            confirmed_count += 1
    return confirmed[:confirmed_count]


@partial(jit_compile, fastmath=True)
def _search_frequency(
    lags: np.ndarray, phasors: np.ndarray, template: np.ndarray, basis: np.ndarray
) -> list[tuple[int, int, float]]:
    """The lag, best row of `basis` and significance of each significant coherent correlation."""
    length = template.shape[1]
    x, y = np.empty(length, np.float32), np.empty(length, np.float32)
    peaks = []
    for lag in lags:
        _remove_template(phasors, lag, template, x, y)
        best_row, score = 0, 0.0
        for row in range(basis.shape[1]):
            real = imag = np.float32(0)
            for index in range(length):
                real += x[index] * basis[0, row, index] - y[index] * basis[1, row, index]
                imag += x[index] * basis[1, row, index] + y[index] * basis[0, row, index]
            power = (real * real + imag * imag) / length**2
            if power > score:
                best_row, score = row, power
        # The large-deviation rate of a sum of random phasors, as a series.
        significance = length * (score + score**2 / 4 + score**3 * 5 / 36)
        if significance > _MIN_SIGNIFICANCE:
            peaks.append((lag, best_row, significance))
    return peaks


@partial(jit_compile, fastmath=True)
def _remove_template(
    phasors: np.ndarray, lag: int, template: np.ndarray, x: np.ndarray, y: np.ndarray
) -> None:
    """Write the phasors from `lag`, times the conjugate `template` (part, symbol), to x + jy."""
    half, first = np.uint64(lag % 2), np.uint64(lag // 2)
    for index in range(np.uint64(template.shape[1])):
        real, imag = phasors[0, half, first + index], phasors[1, half, first + index]
        x[index] = real * template[0, index] + imag * template[1, index]
        y[index] = imag * template[0, index] - real * template[1, index]

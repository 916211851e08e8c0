"""Say what a capture without a burst holds, and what the likely cause is."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from pcwt.radio.spectrum import compute_periodograms

_RETAINED_SAMPLE_COUNT = 2**19
_MIN_SAMPLE_COUNT = 1024
_BIN_COUNTS = (256, 2048, 16384)  # a narrow signal is measured again at a finer resolution
_MIN_BAND_BINS = 24
_MAX_TONE_BINS = 4
_MAX_BANDWIDTH = 0.6  # of the sample rate; a wider band is noise shaped by the receiver's filter
_NOISE_QUANTILE = 0.3
_MIN_Z_SCORE = 9.0
_RATE_TOLERANCE = 0.1


@dataclass(frozen=True)
class Band:
    """In fractions of the sample rate."""

    center: float
    width: float
    """Between the half-power points, which for a pcwt burst is the symbol rate. 0 for a tone."""


class CaptureMonitor:
    """Retains the strongest blocks of a stream until a burst is found."""

    def __init__(self) -> None:
        self.has_found_burst = False
        self._sample_count = 0
        self._is_silent = True
        self._strongest: list[tuple[float, int, np.ndarray]] = []

    def observe(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for block in blocks:
            if not self.has_found_burst:
                self._is_silent = self._is_silent and not block.any()
                centered = block.astype(np.complex128)
                centered -= centered.mean()
                energy = float(np.vdot(centered, centered).real)
                heapq.heappush(self._strongest, (energy, self._sample_count, centered))
                if (len(self._strongest) - 2) * len(block) > _RETAINED_SAMPLE_COUNT:
                    heapq.heappop(self._strongest)
                self._sample_count += len(block)
            yield block

    def diagnose(
        self, samples_per_symbol: float, max_frequency_offset: float, sample_rate_hz: float | None
    ) -> str:
        """Completes "found ..."."""
        if self._sample_count < _MIN_SAMPLE_COUNT:
            return f"only {self._sample_count} samples"
        if not any(energy for energy, _, _ in self._strongest):
            content = "silence" if self._is_silent else "a constant level"
            return f"only {content}. Check the receiver's gain and the sample format"
        blocks = sorted(self._strongest, key=lambda entry: entry[1])
        band = measure_band(np.concatenate([block for _, _, block in blocks]))
        if band is None:
            return "only noise. Check the frequency, the gains and the sample format"

        def format_frequency(fraction: float, sign: str = "") -> str:
            if sample_rate_hz is None:
                return f"{fraction:{sign}.3g} of the sample rate"
            return f"{fraction * sample_rate_hz / 1e3:{sign},.1f} kHz"

        center = format_frequency(band.center, "+")
        if not band.width:
            return f"a tone at {center}. The transmitter may be idle, or the tone is interference"
        causes = []
        symbol_rate = 1 / samples_per_symbol
        if abs(band.width / symbol_rate - 1) > _RATE_TOLERANCE:
            symbol_rate = band.width
            causes.append(
                f"That width means about {1 / band.width:.3g} samples per symbol, so check the "
                "sample rate and the symbol rate"
            )
        if (offset := abs(band.center) / symbol_rate) > max_frequency_offset:
            causes.append(
                f"The carrier is off by {offset:.2f} of the symbol rate, so retune or raise "
                "`max_frequency_offset`"
            )
        causes = causes or [
            "It is too weak or not from pcwt, or one of the two rates is slightly wrong"
        ]
        return ". ".join([f"a signal {format_frequency(band.width)} wide at {center}", *causes])


def measure_band(samples: np.ndarray) -> Band | None:
    """The strongest band above the noise floor, or None if there is only noise."""
    band = None
    for bin_count in _BIN_COUNTS:
        if 2 * bin_count > len(samples):
            break
        periodograms = compute_periodograms(samples, bin_count)
        if (edges := _find_band_edges(periodograms)) is None:
            continue
        low, high = edges
        width = 0 if high - low <= _MAX_TONE_BINS else (high - low) / bin_count
        band = Band(((low + high - 1) / 2 / bin_count) % 1 - 0.5, width)
        if high - low >= _MIN_BAND_BINS:
            break
    return band if band and band.width < _MAX_BANDWIDTH else None


def _find_band_edges(periodograms: np.ndarray) -> tuple[int, int] | None:
    """The first and past-the-last bin of the half-power band, or None if it is not significant."""
    # Bursts may fill little of the time, so weight each segment by its excess power.
    powers = periodograms.sum(axis=1)
    weights = np.maximum(powers - np.quantile(powers, _NOISE_QUANTILE), 1e-3 * powers.mean())
    spectrum = weights @ periodograms / weights.sum()
    segment_count = weights.sum() ** 2 / (weights @ weights)
    floor = np.quantile(uniform_filter1d(spectrum, 8, mode="wrap"), _NOISE_QUANTILE)
    excess = spectrum - floor

    # The rectangle that fits best in the least-squares sense.
    cumulative = np.concatenate([[0], np.cumsum(excess)])
    best_score, low, high = 0.0, 0, 0
    for width in np.unique(np.geomspace(1, len(excess), 1024).round().astype(int)).tolist():
        sums = cumulative[width:] - cumulative[:-width]
        if (score := sums.max() / width**0.5) > best_score:
            best_score, low = score, int(sums.argmax())
            high = low + width
    noise_std = floor * (2 / segment_count) ** 0.5
    if best_score <= _MIN_Z_SCORE * noise_std or excess[low:high].mean() < 0.1 * floor:
        return None
    return low, high

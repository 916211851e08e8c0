"""A sample-level channel between two radios, for testing the demodulator without hardware."""

from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.ndimage import map_coordinates

from pcwt.symbols import compute_mean_power, sample_complex_noise, snr_db_to_noise_variance

_OVERSAMPLING = 4  # before the spline, whose error is then below -70 dB


@dataclass(frozen=True)
class WaveformChannel:
    """Gain drift, multipath, delay, clock and frequency offsets, noise, and receiver defects."""

    snr_db: float
    """Es/N0 at the receiver, echoes included, from the waveform's mean power."""
    delay: float = 0.0
    """In symbols."""
    gain: complex = 1.0
    frequency_offset: float = 0.0
    """As a fraction of the symbol rate."""
    clock_offset_ppm: float = 0.0
    multipath_taps: tuple[tuple[float, complex], ...] = ()
    """Each echo's delay in symbols and its gain, both relative to the direct path."""
    gain_drift_db: float = 0.0
    """The signal's change from its first sample to its last. The noise stays constant."""
    dc_offset: complex = 0.0
    """Relative to the signal's RMS amplitude."""
    iq_gain_db: float = 0.0
    iq_phase_degrees: float = 0.0
    """The gain and phase errors of the receiver's Q branch."""
    is_inverted: bool = False
    """Whether the receiver conjugates the samples."""

    def apply(
        self, samples: np.ndarray, samples_per_symbol: float, rng: np.random.Generator
    ) -> np.ndarray:
        """The complex64 capture of `samples`, running 32 symbols past their end."""
        samples = samples * 10 ** (np.linspace(-0.5, 0.5, len(samples)) * self.gain_drift_db / 20)
        clock_ratio = 1 + 1e-6 * self.clock_offset_ppm
        size = fft.next_fast_len(len(samples) + round(32 * samples_per_symbol))
        frequencies = fft.fftfreq(size, 1 / samples_per_symbol)
        echoes = sum(
            gain * np.exp(-2j * np.pi * frequencies * lag) for lag, gain in self.multipath_taps
        )
        spectrum = fft.fft(samples, size) * (1 + echoes)
        oversampled = _OVERSAMPLING * fft.ifft(
            np.insert(spectrum, size // 2, np.zeros((_OVERSAMPLING - 1) * size))
        )

        delay_samples = self.delay * samples_per_symbol
        index = np.arange(round(delay_samples + size * clock_ratio))
        signal = map_coordinates(
            oversampled, [(index - delay_samples) / clock_ratio * _OVERSAMPLING]
        )
        signal *= np.exp(2j * np.pi * self.frequency_offset / samples_per_symbol * index)

        power = compute_mean_power(oversampled) * size / len(samples)
        noise_power = power * samples_per_symbol * snr_db_to_noise_variance(self.snr_db)
        capture = self.gain * (
            signal + np.sqrt(noise_power) * sample_complex_noise(len(index), rng)
        )
        quadrature = (capture * np.exp(1j * np.radians(self.iq_phase_degrees))).imag
        capture = capture.real + 1j * 10 ** (self.iq_gain_db / 20) * quadrature
        capture += self.dc_offset * abs(self.gain) * np.sqrt(power)
        return (capture.conj() if self.is_inverted else capture).astype(np.complex64)

import numpy as np
import pytest

from pcwt.channels.waveform import WaveformChannel
from pcwt.geometry.normalization import NormalizationTransform
from pcwt.symbols import ModelId, SymbolFile, compute_mean_power, sample_complex_noise


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def make_frame(rng):
    """Makes a frame of n / 2 Gaussian symbols."""

    def make(n, center=(0.3, -0.2, 0.1)):
        symbols = sample_complex_noise(n // 2, rng)
        symbols /= np.sqrt(compute_mean_power(symbols))
        return SymbolFile(
            symbols, ModelId("a", "12" * 32), NormalizationTransform(center, 0.7, "y")
        )

    return make


@pytest.fixture
def sample_channel(rng):
    """Draws a channel with every impairment at its documented limit."""

    def sample(snr_db, echo=0.0):
        phase, echo_phase, dc_phase = np.exp(2j * np.pi * rng.random(3))
        signs = rng.choice([-1, 1], 6)
        return WaveformChannel(
            snr_db,
            delay=rng.uniform(0, 2000),
            gain=phase * 10 ** rng.uniform(-12, 12),
            multipath_taps=((rng.uniform(0.25, 2), echo * echo_phase),),
            frequency_offset=0.1 * signs[0],
            clock_offset_ppm=100 * signs[1],
            gain_drift_db=3 * signs[2],
            dc_offset=10**0.5 * dc_phase,
            iq_gain_db=signs[3],
            iq_phase_degrees=5 * signs[4],
            is_inverted=signs[5] > 0,
        )

    return sample

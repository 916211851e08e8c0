import numpy as np
import pytest

from pcwt.channels.waveform import WaveformChannel
from pcwt.radio.pulse import HALF_SPAN_SYMBOLS, apply_pulse_shaping, compute_root_raised_cosine
from pcwt.symbols import sample_complex_noise


def test_a_noiseless_channel_equals_the_waveform_computed_at_the_shifted_times():
    rng = np.random.default_rng(0)
    symbols = sample_complex_noise(200, rng)
    channel = WaveformChannel(
        200,
        delay=3.3,
        gain=2j,
        frequency_offset=0.01,
        clock_offset_ppm=1000,
        multipath_taps=((1.5, 0.3j),),
    )
    capture = channel.apply(apply_pulse_shaping(symbols, 4), 4, rng)

    time = np.arange(len(capture)) / 4
    pulse_times = (time[:, None] - 3.3) / 1.001 - HALF_SPAN_SYMBOLS - np.arange(200)
    paths = compute_root_raised_cosine(pulse_times) + 0.3j * compute_root_raised_cosine(
        pulse_times - 1.5
    )
    np.testing.assert_allclose(
        capture, 2j * np.exp(0.02j * np.pi * time) * (paths @ symbols), atol=0.02
    )


def test_noise_is_set_per_symbol():
    capture = WaveformChannel(10, delay=5000).apply(np.ones(1000), 4, np.random.default_rng(0))
    assert np.var(capture[:19_000]) == pytest.approx(0.4, rel=0.03)


def test_the_receivers_defects_have_their_stated_sizes():
    rng, tone = np.random.default_rng(0), np.exp(2j * np.pi * 0.05 * np.arange(4000))
    channel = WaveformChannel(200, dc_offset=3, iq_gain_db=1, iq_phase_degrees=5, is_inverted=True)
    spectrum = abs(np.fft.fft(channel.apply(tone, 4, rng)[1000:3000])) / 2000
    assert spectrum[0] == pytest.approx(3, rel=0.01)
    assert 20 * np.log10(spectrum[100] / spectrum[-100]) == pytest.approx(-22.8, abs=0.1)

    drifting = abs(WaveformChannel(200, gain_drift_db=3).apply(tone, 4, rng))
    assert 20 * np.log10(drifting[3000] / drifting[1000]) == pytest.approx(1.5, abs=0.01)

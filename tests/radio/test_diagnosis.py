import re

import numpy as np
import pytest

from pcwt import PcwtError, demodulate, modulate
from pcwt.channels.waveform import WaveformChannel
from pcwt.radio.pulse import apply_pulse_shaping
from pcwt.symbols import sample_complex_noise


def diagnose(capture, *arguments, **keywords):
    with pytest.raises(PcwtError, match="no burst") as error:
        list(demodulate(capture, *arguments, **keywords))
    return str(error.value)


def test_a_capture_without_a_signal_is_described(rng):
    noise = sample_complex_noise(100_000, rng)
    filtered_noise = np.fft.ifft(np.fft.fft(noise) * (abs(np.fft.fftfreq(len(noise))) < 0.4))
    for expected, capture in [
        ("only noise", noise),
        ("only noise", filtered_noise + 5),
        ("only silence", np.zeros(5000, complex)),
        ("only a constant level", np.ones(5000, complex)),
        ("only 9 samples", noise[:9]),
        ("a tone at +0.125", noise + np.exp(0.25j * np.pi * np.arange(len(noise)))),
    ]:
        assert expected in diagnose(capture)


@pytest.mark.parametrize(
    ("rate", "assumed_rate", "offset", "snr_db", "cause"),
    [
        (8, 4, 0, 10, "check the sample rate"),
        (2.4, 4, 0.05, 20, "check the sample rate"),
        (100, 4, -3, 20, "check the sample rate"),
        (4.8, 4.8, 0.8, 10, "raise `max_frequency_offset`"),
    ],
)
def test_a_sparse_signal_is_measured(rate, assumed_rate, offset, snr_db, cause, make_frame, rng):
    channel = WaveformChannel(snr_db, delay=5000, frequency_offset=offset, dc_offset=3)
    capture = channel.apply(modulate([make_frame(1024)], rate).samples, rate, rng)
    message = diagnose(capture, assumed_rate, sample_rate_hz=1e5 * rate)
    width_khz, center_khz = map(float, re.search(r"(\S+) kHz wide at (\S+) kHz", message).groups())
    assert width_khz == pytest.approx(100, rel=0.1)
    assert center_khz == pytest.approx(100 * offset, abs=5)
    assert cause in message


def test_a_foreign_signal_at_the_expected_rate_is_not_blamed_on_the_rate(rng):
    samples = apply_pulse_shaping(sample_complex_noise(5000, rng), 4)
    assert "not from pcwt" in diagnose(WaveformChannel(10).apply(samples, 4, rng))

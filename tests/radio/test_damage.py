"""Damage inside a version 2 burst costs little and shows in the variances, or loses the burst."""

import numpy as np
import pytest

from pcwt import LostBurst, ReceivedBurst, demodulate, modulate
from pcwt.channels.waveform import WaveformChannel
from pcwt.radio.pulse import HALF_SPAN_SYMBOLS
from pcwt.symbols import compute_mean_power, sample_complex_noise


def receive_damaged(frame, first, length, snr_db, rng, interference_power=None):
    """Zero `length` symbols of the burst, or add interference of this in-band power."""
    samples = modulate([frame]).samples
    unit_amplitude = np.sqrt(4 * compute_mean_power(samples))
    start = 4 * (first + HALF_SPAN_SYMBOLS) - 2
    damaged = samples[start : start + 4 * length]
    if interference_power is None:
        damaged[:] = 0
    else:
        damaged += unit_amplitude * interference_power**0.5 * sample_complex_noise(4 * length, rng)
    noise = unit_amplitude * 10 ** (-snr_db / 20) * sample_complex_noise(len(samples), rng)
    (burst,) = demodulate(samples + noise)
    return burst


@pytest.mark.parametrize("interference_power", [None, 100])
def test_payload_damage_costs_its_fraction_of_the_symbols(interference_power, make_frame, rng):
    errors, variances = [], []
    for first in range(540, 1000, 30):
        frame = make_frame(1024)
        (received,) = receive_damaged(frame, first, 20, 20, rng, interference_power).files
        errors.append(compute_mean_power(received.symbols - frame.symbols))
        variances.append(received.noise_variance.mean())
    assert 0.03 < np.mean(errors) < 0.01 + 26 / 512
    assert np.mean(variances) == pytest.approx(np.mean(errors), rel=0.25)


@pytest.mark.parametrize("interference_power", [None, 100])
def test_damage_anywhere_in_the_preamble_or_header_is_survived(interference_power, make_frame, rng):
    frame = make_frame(200)
    for first in range(0, 500, 25):
        (received,) = receive_damaged(frame, first, 16, 10, rng, interference_power).files
        assert compute_mean_power(received.symbols - frame.symbols) < 0.2


@pytest.mark.parametrize("snr_db", [0, 10, 30, 80])
def test_undamaged_bursts_have_the_channels_variance(snr_db, make_frame, rng):
    samples = modulate([make_frame(1024) for _ in range(30)], frames_per_burst=1).samples
    bursts = list(demodulate(WaveformChannel(snr_db).apply(samples, 4, rng)))
    assert len(bursts) == 30
    assert min(burst.snr_db for burst in bursts) > min(snr_db, 44) - 1


def test_a_mostly_absent_payload_loses_the_burst(make_frame, rng):
    assert "dropout" in receive_damaged(make_frame(1024), 560, 450, 15, rng).reason


def test_dropped_samples_lose_the_burst(make_frame, rng):
    capture = WaveformChannel(15).apply(modulate([make_frame(1024)]).samples, 4, rng)
    (burst,) = demodulate(np.pad(np.delete(capture, slice(3500, 3800)), (0, 1000)))
    assert "samples were dropped" in burst.reason


@pytest.mark.parametrize("snr_db", [0, 30])
def test_a_truncated_burst_is_reported_and_the_next_one_is_found(snr_db, make_frame, rng):
    samples = modulate([make_frame(200)]).samples
    channel = WaveformChannel(snr_db)
    for kept_count in range(600, len(samples) - 200, 300):
        (burst,) = demodulate(channel.apply(samples, 4, rng)[:kept_count])
        assert "cut off by the end" in burst.reason
        capture = channel.apply(np.concatenate([samples[:kept_count], samples]), 4, rng)
        assert [type(burst) for burst in demodulate(capture)] == [LostBurst, ReceivedBurst]
    (burst,) = demodulate(samples[60:])
    assert "cut off by the start" in burst.reason

import tracemalloc
from dataclasses import replace
from itertools import chain, repeat

import numpy as np
import pytest

from pcwt import PcwtError, ReceivedBurst, demodulate, modulate
from pcwt.channels.waveform import WaveformChannel
from pcwt.symbols import ModelId, compute_mean_power, sample_complex_noise

UTM = (500_000.123, 5_400_000.456, 312.789)


def compute_error_db(sent, received):
    errors = [a.symbols - b.symbols for a, b in zip(sent, received, strict=True)]
    return 10 * np.log10(compute_mean_power(np.concatenate(errors)))


@pytest.mark.parametrize("rate", [2, 2.048, 4, 4.8, 255.5])
@pytest.mark.parametrize("snr_db", [None, 10])
def test_a_clean_burst_returns_its_symbols_model_and_placement(rate, snr_db, make_frame):
    sent = [make_frame(16, UTM), replace(make_frame(200), model=None, placement=None)]
    samples = modulate(sent, rate, snr_db=snr_db).samples
    assert abs(samples).max() == pytest.approx(0.9)
    (burst,) = demodulate(samples, rate)
    assert compute_error_db(sent, burst.files) < -43
    assert burst.start_sample == pytest.approx(8 * rate, abs=rate / 4 + 0.5)
    first, second = burst.files
    assert (first.model, second.model, second.placement) == (ModelId(None, "12121212"), None, None)
    assert first.placement.centre == pytest.approx(UTM, rel=0, abs=1e-5)


@pytest.mark.parametrize("n", [2, 8, 18])
def test_payloads_around_the_size_of_the_headers_slots(n, make_frame):
    sent = [make_frame(n)]
    (burst,) = demodulate(modulate(sent).samples)
    assert compute_error_db(sent, burst.files) < -38


def test_bursts_are_recovered_at_0_db_through_a_stock_front_end(make_frame, sample_channel, rng):
    samples = modulate([make_frame(16)], 4.8).samples
    captures = (sample_channel(0).apply(samples, 4.8, rng) for _ in range(200))
    bursts = demodulate(
        (capture / capture.std() - capture.mean() / capture.std() for capture in captures), 4.8
    )
    assert sum(isinstance(burst, ReceivedBurst) for burst in bursts) >= 198


def test_long_bursts_are_recovered_at_0_db_when_the_gain_rises(make_frame, sample_channel, rng):
    samples = modulate([make_frame(8000)], 2).samples
    channels = (replace(sample_channel(0), gain_drift_db=3, delay=10.25) for _ in range(100))
    bursts = chain.from_iterable(demodulate(item.apply(samples, 2, rng), 2) for item in channels)
    assert sum(isinstance(burst, ReceivedBurst) for burst in bursts) >= 99


def test_a_long_burst_is_recovered_from_the_repetition_of_its_header(make_frame, rng):
    sent = [make_frame(8000)]
    samples = modulate(sent).samples
    samples[4 * 140 : 4 * 440] = 0  # leaves fewer coded bits than the header has input bits
    (burst,) = demodulate(WaveformChannel(15).apply(samples, 4, rng))
    assert compute_error_db(sent, burst.files) < -13


def test_a_burst_that_stops_after_its_header_is_lost_at_0_db(make_frame, rng):
    samples = modulate([make_frame(200)]).samples
    noise_amplitude = np.sqrt(4 * compute_mean_power(samples))
    samples[4 * 528 :] = 0
    capture = np.tile(np.pad(samples, (0, 400)), 500)
    bursts = list(demodulate(capture + noise_amplitude * sample_complex_noise(len(capture), rng)))
    assert not any(isinstance(burst, ReceivedBurst) for burst in bursts)
    assert sum("its end is missing" in burst.reason for burst in bursts) >= 490


@pytest.mark.parametrize(
    ("n", "burst_count", "profile_snr_db", "snr_db", "echo", "max_loss_db"),
    [
        (200, 40, None, 10, 0, 0.5),
        (200, 40, 10, 10, 0, 0.5),
        (200, 40, None, 10, 0.2, 0.9),
        (200, 40, None, 25, 0, 0.8),
        (16_000, 8, None, 0, 0, 0.5),
        (16_000, 2, 10, 10, 0, 0.5),
    ],
)
def test_noise_is_close_to_the_ideal_channels_and_is_estimated(
    n, burst_count, profile_snr_db, snr_db, echo, max_loss_db, make_frame, sample_channel, rng
):
    sent, received = [make_frame(n) for _ in range(burst_count)], []
    for frame in sent:
        channel = sample_channel(snr_db, echo)
        samples = modulate([frame], 4.8, snr_db=profile_snr_db).samples
        (burst,) = demodulate(channel.apply(samples, 4.8, rng), 4.8)
        expected_offset = (
            -channel.frequency_offset if channel.is_inverted else channel.frequency_offset
        )
        assert burst.frequency_offset == pytest.approx(expected_offset, abs=1e-4)
        received += burst.files
    error_db = compute_error_db(sent, received)
    assert -0.15 < error_db + snr_db < max_loss_db
    estimate = np.mean([file.noise_variance for file in received])
    assert 10 * np.log10(estimate) == pytest.approx(error_db, abs=0.5)
    gain = np.mean([b.symbols * a.symbols.conj() for a, b in zip(sent, received, strict=True)])
    assert abs(gain - 1) < 0.05


def test_dc_the_iq_image_and_carrier_leakage_are_canceled(make_frame, sample_channel, rng):
    sent = [make_frame(1024)]
    channel = replace(sample_channel(40), gain_drift_db=0)
    (burst,) = demodulate(channel.apply(modulate(sent).samples + 0.03, 4, rng))
    assert compute_error_db(sent, burst.files) < -36


def test_a_larger_frequency_offset_is_found_on_request(make_frame, rng):
    sent = [make_frame(200)]
    capture = WaveformChannel(10, frequency_offset=-1.37).apply(modulate(sent, 8).samples, 8, rng)
    with pytest.raises(PcwtError, match="max_frequency_offset"):
        list(demodulate(capture, 8))
    (burst,) = demodulate(capture, 8, max_frequency_offset=1.5)
    assert burst.frequency_offset == pytest.approx(-1.37, abs=1e-4)
    assert compute_error_db(sent, burst.files) < -9


def test_a_wandering_carrier_is_tracked(make_frame, rng):
    sent = [make_frame(1024) for _ in range(8)]
    samples = modulate(sent).samples
    samples = samples * np.exp(1j * np.sin(np.arange(len(samples)) / 4000))
    (burst,) = demodulate(WaveformChannel(10).apply(samples, 4, rng))
    assert compute_error_db(sent, burst.files) < -9.5


def test_a_burst_is_found_once_wherever_the_detectors_blocks_meet(make_frame):
    samples = modulate([make_frame(16)]).samples
    for delay in range(14_036, 14_060):
        (burst,) = demodulate(np.pad(samples, (delay, 0)))
        assert burst.start_sample == pytest.approx(delay + 32, abs=1)


def test_the_result_does_not_depend_on_where_chunks_are_cut(make_frame, sample_channel, rng):
    samples = modulate([make_frame(n) for n in (16, 20_000, 200)], 4.8).samples
    capture = sample_channel(5).apply(samples, 4.8, rng)
    expected = list(demodulate(capture, 4.8))
    assert len(expected) == 3
    for cut_count in (1, 3000):
        chunks = np.split(capture, np.sort(rng.integers(len(capture), size=cut_count)))
        for actual, burst in zip(demodulate(iter(chunks), 4.8), expected, strict=True):
            assert (actual.start_sample, actual.snr_db) == (burst.start_sample, burst.snr_db)
            np.testing.assert_array_equal(actual.files[0].symbols, burst.files[0].symbols)


def test_a_burst_is_yielded_soon_after_its_end(make_frame):
    silence = repeat(np.zeros(4000, np.complex64), 100)
    next(demodulate(chain([modulate([make_frame(16)]).samples], silence)))
    assert len(list(silence)) >= 92


def test_memory_does_not_grow_with_the_stream(make_frame):
    period = np.pad(modulate([make_frame(200)]).samples, (0, 20_000))
    list(demodulate(period))  # compiles
    tracemalloc.start()
    burst_count = sum(1 for _ in demodulate(repeat(period, 200)))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert burst_count == 200
    assert peak_bytes < 200 * period.nbytes / 10


def test_invalid_arguments_are_rejected(make_frame, rng):
    frame, noise = make_frame(16), sample_complex_noise(100, rng)
    for call, message in [
        (lambda: modulate([replace(frame, noise_variance=np.ones(8))]), "already crossed"),
        (lambda: modulate([replace(frame, symbols=2 * frame.symbols)]), "mean power 4"),
        (lambda: modulate([replace(frame, symbols=np.ones(2**20 + 1, complex))]), "1,048,576"),
        (lambda: modulate([frame], 1.9), "samples per symbol"),
        (lambda: modulate([frame], frames_per_burst=0), "frames_per_burst"),
        (lambda: modulate([frame], snr_db="10"), "snr_db"),
        (lambda: list(demodulate(noise, max_frequency_offset=5e4)), "fraction of the symbol rate"),
        (lambda: list(demodulate([noise, noise.real])), "complex samples"),
        (lambda: list(demodulate([noise, np.nan * noise])), "NaN"),
    ]:
        with pytest.raises(PcwtError, match=message):
            call()

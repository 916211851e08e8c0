"""Version 1 bursts, from a modulator that follows docs/burst-format.md."""

import hashlib
import zlib

import numpy as np
import pytest

import pcwt
from pcwt import LostBurst, ReceivedBurst
from pcwt.channels.waveform import WaveformChannel
from pcwt.radio.format_v1 import FORMAT_V1
from pcwt.radio.pulse import HALF_SPAN_SYMBOLS, apply_pulse_shaping
from pcwt.symbols import compute_mean_power, sample_complex_noise

SAMPLES_PER_SYMBOL = 4


def encode_field(message):
    block = message + zlib.crc32(message).to_bytes(4, "big") + b"\0"
    register, levels = 0, []
    for bit in np.unpackbits(np.frombuffer(block, np.uint8)).tolist():
        register = (2 * register + bit) % 512
        levels += [(-1) ** (register & g).bit_count() for g in (0o765, 0o671, 0o513, 0o473, 0o557)]
    return [complex(i, q) / 2**0.5 for i, q in zip(levels[::2], levels[1::2], strict=True)]


def modulate_v1(files, version=1):
    """One burst of equally long files without a model or a placement."""
    records = f"1{len(files[0].symbols):016b}00" + "00" * (len(files) - 1)
    manifest = np.packbits([int(bit) for bit in records]).tobytes()
    payload = np.concatenate([file.symbols for file in files]).tolist()
    header = (version << 28 | len(payload) << 12 | len(manifest)).to_bytes(4, "big")
    symbols = [1] * 256
    for symbol in encode_field(header) + payload + encode_field(manifest):
        symbols += [1, symbol] if len(symbols) % 8 == 7 and len(symbols) > 256 else [symbol]
    scrambler = [1j ** (byte % 4) for byte in hashlib.shake_128(b"pcwt").digest(len(symbols))]
    return apply_pulse_shaping(np.multiply(symbols, scrambler), SAMPLES_PER_SYMBOL)


def make_file(amplitudes, rng):
    symbols = amplitudes * np.exp(2j * np.pi * rng.random(len(amplitudes)))
    return pcwt.SymbolFile(symbols / np.sqrt(compute_mean_power(symbols)))


def receive_damaged(files, first, last, snr_db, rng, interference_power=None):
    """Zero payload symbols `first` to `last`, or add interference of this in-band power."""
    samples = modulate_v1(files)
    unit_amplitude = np.sqrt(SAMPLES_PER_SYMBOL * compute_mean_power(samples))
    centers = FORMAT_V1.get_data_indices(180, last + 1)[[first, last]] + HALF_SPAN_SYMBOLS
    start, stop = centers * SAMPLES_PER_SYMBOL + [-2, 2]
    if interference_power is None:
        samples[start:stop] = 0
    else:
        interference = np.sqrt(interference_power) * sample_complex_noise(stop - start, rng)
        samples[start:stop] += unit_amplitude * interference
    noise = unit_amplitude * 10 ** (-snr_db / 20) * sample_complex_noise(len(samples), rng)
    (burst,) = pcwt.demodulate(samples + noise)
    return burst


@pytest.mark.parametrize(("n", "snr_db"), [(16, 10), (16, 20), (200, 10), (200, 20)])
def test_strong_interference_between_two_pilots_loses_the_burst(n, snr_db, rng):
    file = make_file(np.ones(n // 2), rng)
    bursts = [receive_damaged([file], 4, 6, snr_db, rng, 100) for _ in range(10)]
    reasons = [burst.reason for burst in bursts if isinstance(burst, LostBurst)]
    assert len(reasons) >= 8
    assert all("interference" in reason for reason in reasons)
    assert all(burst.snr_db < 6 for burst in bursts if isinstance(burst, ReceivedBurst))


def test_weak_interference_raises_the_variance_of_its_own_cloud(rng):
    files = [make_file(np.ones(100), rng) for _ in range(2)]
    ratios = []
    for _ in range(10):
        burst = receive_damaged(files, 3, 7, 25, rng, interference_power=2)
        if isinstance(burst, ReceivedBurst):
            damaged, intact = burst.files
            true_variance = compute_mean_power(damaged.symbols - files[0].symbols)
            ratios.append(damaged.noise_variance.mean() / true_variance)
            assert intact.noise_variance.max() < 0.005
    assert len(ratios) >= 7
    assert 0.5 < np.median(ratios) < 2


def test_a_short_dropout_is_erased_or_lost(rng):
    erased_count = 0
    for _ in range(10):
        burst = receive_damaged([make_file(np.ones(8), rng)], 0, 5, 10, rng)
        if isinstance(burst, ReceivedBurst):
            (file,) = burst.files
            erased = np.isinf(file.noise_variance)
            assert erased[:6].sum() >= 4
            assert not file.symbols[erased].any()
            assert burst.snr_db < 3
            erased_count += 1
    assert erased_count >= 3


def test_a_dropout_between_two_pilots_is_located(rng):
    (file,) = receive_damaged([make_file(np.ones(32), rng)], 3, 7, 25, rng).files
    assert np.flatnonzero(np.isinf(file.noise_variance)).tolist() == [3, 4, 5, 6, 7]
    assert file.noise_variance[[2, 8]].min() > 5 * file.noise_variance[-1]


@pytest.mark.parametrize("snr_db", [0, 10, 30])
@pytest.mark.parametrize(
    "amplitudes", [np.ones(8), np.eye(8)[0], 0.9 ** np.arange(100)], ids=["flat", "sparse", "decay"]
)
def test_undamaged_clouds_are_rarely_marked_whatever_their_power_profile(amplitudes, snr_db, rng):
    samples = np.concatenate(
        [modulate_v1([make_file(amplitudes, rng) for _ in range(32)]) for _ in range(3)]
    )
    bursts = list(pcwt.demodulate(WaveformChannel(snr_db).apply(samples, SAMPLES_PER_SYMBOL, rng)))
    peaks = np.array([file.noise_variance.max() for burst in bursts for file in burst.files])
    assert len(peaks) == 96
    assert np.count_nonzero(peaks > 1.2 * np.median(peaks)) <= 1


@pytest.mark.parametrize("impairment", ["gain drift", "clipping"])
def test_mild_amplitude_distortion_loses_no_burst(impairment, rng):
    files = [make_file(abs(sample_complex_noise(100, rng)), rng) for _ in range(32)]
    samples = modulate_v1(files)
    if impairment == "gain drift":
        samples = samples * np.linspace(0.8, 1.2, len(samples))
    else:
        samples = samples / np.maximum(
            1, abs(samples) / (1.5 * np.sqrt(compute_mean_power(samples)))
        )
    (burst,) = pcwt.demodulate(WaveformChannel(25).apply(samples, SAMPLES_PER_SYMBOL, rng))
    assert len(burst.files) == 32


@pytest.mark.parametrize("snr_db", [0, 10])
def test_bursts_cross_a_stock_front_end_and_are_numbered_in_order(snr_db, rng, sample_channel):
    files = [make_file(np.ones(100), rng) for _ in range(20)]
    samples = np.concatenate([modulate_v1([file]) for file in files])
    bursts = list(pcwt.demodulate(sample_channel(snr_db).apply(samples, SAMPLES_PER_SYMBOL, rng)))
    assert [burst.frame_numbers[0] for burst in bursts] == list(range(20))
    errors = [b.files[0].symbols - file.symbols for b, file in zip(bursts, files, strict=True)]
    assert 10 * np.log10(compute_mean_power(np.array(errors))) + snr_db < 0.6


def test_another_version_in_the_header_loses_the_burst(rng):
    (burst,) = pcwt.demodulate(modulate_v1([make_file(np.ones(8), rng)], version=3))
    assert "not a version 1 header" in burst.reason

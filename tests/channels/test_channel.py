import numpy as np
import pytest
from scipy import stats

from pcwt.channels.channel import Channel
from pcwt.errors import PcwtError
from pcwt.symbols import sample_complex_noise

SYMBOL_COUNT = 20_001


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def sent(rng):
    return sample_complex_noise(SYMBOL_COUNT, rng).astype(np.complex64)


def assert_unbiased_with_stated_variance(sent, received, variance):
    kept = np.isfinite(variance)
    error = (received - sent)[kept] / np.sqrt(variance[kept])
    assert np.mean(np.abs(error) ** 2) == pytest.approx(1, abs=0.04)
    assert abs(np.mean(error * sent[kept].conj())) < 0.03
    assert abs(np.mean(error**2)) < 0.04


@pytest.mark.parametrize(
    "channel",
    [
        Channel(5),
        Channel(5, erasure=0.25),
        Channel(10, "rayleigh"),
        Channel(0, "rayleigh", pilots=1),
        Channel(5, "rician", block=4, pilots=2),
        Channel(10, "rayleigh", antennas=(2, 2)),
        Channel(10, "rayleigh", antennas=(3, 2)),
        Channel(100, "rayleigh", antennas=(2, 4)),
        Channel(5, "rician", block=3, antennas=(2, 4), pilots=1, erasure=0.1),
    ],
    ids=Channel.describe,
)
def test_output_is_the_input_plus_noise_of_the_stated_variance(channel, sent, rng):
    received, variance = channel.apply(sent, rng)
    assert received.dtype == np.complex64
    assert_unbiased_with_stated_variance(sent, received, variance)


def test_awgn_variance_follows_the_snr(sent, rng):
    assert Channel(10).apply(sent, rng)[1] == pytest.approx(np.full(SYMBOL_COUNT, 0.1))


@pytest.mark.parametrize(
    ("channel", "power_gain"),
    [
        (Channel(10, "rayleigh"), stats.expon()),
        (Channel(10, "rician", rician_k=3), stats.ncx2(2, 6, scale=1 / 8)),
        (Channel(10, "rayleigh", antennas=(1, 4)), stats.gamma(4)),
        (Channel(60, "rayleigh", antennas=(2, 4)), stats.gamma(3)),
        (Channel(0, "rayleigh", pilots=2), stats.expon(scale=(2 / 3) / (1 + 1 / 3))),
    ],
    ids=["rayleigh", "rician", "combining", "zero-forcing limit", "pilots"],
)
def test_snr_after_the_equalizer_has_the_textbook_distribution(channel, power_gain, sent, rng):
    gain = 10 ** (-channel.snr_db / 10) / channel.apply(sent, rng)[1]
    assert stats.kstest(gain, power_gain.cdf).statistic < 0.015


def test_a_block_shares_one_fade(sent, rng):
    variance = Channel(10, "rayleigh", block=4).apply(sent[:10], rng)[1]
    assert np.flatnonzero(np.diff(variance)).tolist() == [3, 7]


def test_erased_symbols_are_zero_with_infinite_variance(sent, rng):
    received, variance = Channel(10, erasure=0.25).apply(sent, rng)
    assert np.isinf(variance).mean() == pytest.approx(0.25, abs=0.01)
    assert np.array_equal(received == 0, np.isinf(variance))


def test_a_second_channel_counts_the_first_ones_noise(sent, rng):
    once, earlier = Channel(0, erasure=0.2).apply(sent, rng)
    twice, variance = Channel(10, "rayleigh", antennas=(2, 2)).apply(once, rng, earlier)
    assert np.array_equal(np.isinf(variance), np.isinf(earlier))
    assert_unbiased_with_stated_variance(sent, twice, variance)


def test_pilots_are_counted_for_each_block_and_antenna():
    assert Channel(5, "rayleigh").count_pilot_symbols(100) == 0
    assert Channel(5, "rayleigh", block=30, pilots=2).count_pilot_symbols(100) == 8
    assert (
        Channel(5, "rayleigh", block=20, antennas=(2, 4), pilots=2).count_pilot_symbols(100) == 12
    )


@pytest.mark.parametrize(
    "options",
    [
        {"fading": "raleigh"},
        {"fading": "rician", "rician_k": np.nan},
        {"fading": "rayleigh", "block": 0},
        {"fading": "rayleigh", "antennas": (0, 2)},
        {"fading": "rayleigh", "pilots": -1},
        {"erasure": 25},
        {"antennas": (2, 2)},
        {"pilots": 1},
    ],
)
def test_invalid_channels_are_rejected(options):
    with pytest.raises(PcwtError):
        Channel(5, **options)

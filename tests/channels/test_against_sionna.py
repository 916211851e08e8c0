"""Each channel against Sionna's, where that is installed."""

import numpy as np
import pytest
from scipy import constants, stats

from pcwt.channels.channel import Channel
from pcwt.channels.equalization import equalize_lmmse
from pcwt.channels.tdl import TdlChannel
from pcwt.symbols import sample_complex_noise

phy = pytest.importorskip("sionna.phy")
torch = pytest.importorskip("torch")

SYMBOL_COUNT = 12_000


@pytest.fixture
def rng():
    phy.config.seed = 0
    return np.random.default_rng(0)


def assert_same_distribution(actual, expected):
    assert stats.ks_2samp(np.ravel(actual), expected.cpu().numpy().ravel()).statistic < 0.03


def test_awgn(rng):
    actual, _ = Channel(10).apply(np.ones(SYMBOL_COUNT, np.complex64), rng)
    expected = phy.channel.AWGN(device="cpu")(torch.ones(SYMBOL_COUNT, dtype=torch.complex64), 0.1)
    assert_same_distribution(abs(actual - 1), abs(expected - 1))


@pytest.mark.parametrize("antennas", [(1, 1), (2, 2), (2, 4)])
def test_rayleigh_fading_after_the_equalizer(antennas, rng):
    transmit, receive = antennas
    sent = sample_complex_noise(SYMBOL_COUNT, rng).astype(np.complex64)
    actual, actual_variance = Channel(10, "rayleigh", antennas=antennas).apply(sent, rng)

    channel = phy.channel.FlatFadingChannel(transmit, receive, return_channel=True, device="cpu")
    streams = torch.from_numpy(sent).reshape(-1, transmit)
    received, gains = channel(streams, 0.1)
    expected, variance = phy.mimo.lmmse_equalizer(received, gains, 0.1 * torch.eye(receive) + 0j)
    assert_same_distribution(actual_variance, variance)
    assert_same_distribution(abs(actual - sent), abs(expected - streams))


def test_rician_gains_match_the_line_of_sight_tap_of_tdl_d(rng):
    model = phy.channel.tr38901.TDL("D", 1e-7, 3.5e9, device="cpu")
    direct = abs(model(SYMBOL_COUNT // 2, 1, 1.0)[0][..., 0, 0])
    gains, _, _ = Channel(10, "rician", rician_k=float(model.k_factor)).sample_gains(
        SYMBOL_COUNT, rng
    )
    assert_same_distribution(abs(gains), direct / direct.square().mean().sqrt())


def test_erasures(rng):
    _, variance = Channel(10, erasure=0.25).apply(np.ones(SYMBOL_COUNT, np.complex64), rng)
    expected = phy.channel.BinaryErasureChannel(device="cpu")(torch.ones(SYMBOL_COUNT), 0.25)
    assert_same_distribution(np.isinf(variance), expected == -1)


def test_the_equalizer_gives_the_same_numbers(rng):
    received, gains = sample_complex_noise((50, 4), rng), sample_complex_noise((50, 4, 3), rng)
    actual = equalize_lmmse(received, gains, np.ones((50, 3)), np.full(50, 0.2))
    arguments = map(torch.from_numpy, (received, gains, 0.2 * np.eye(4, dtype=complex)))
    expected = phy.mimo.lmmse_equalizer(*arguments, precision="double")
    for actual_part, expected_part in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_part, expected_part.numpy(), rtol=1e-8)


@pytest.mark.parametrize("profile", "ABCDE")
def test_tdl_has_the_same_fading_distribution_and_time_frequency_correlation(profile, rng):
    frame_count, doppler_hz, carrier_hz, spacing_hz = 2500, 3000, 3.5e9, 60e3
    channel = TdlChannel(10, profile, 1000, doppler_hz, spacing_hz / 1e3, subcarrier_count=8)
    actual = channel.sample_frequency_response(frame_count, 4, rng)

    speed = doppler_hz * constants.c / carrier_hz
    model = phy.channel.tr38901.TDL(profile, 1e-6, carrier_hz, min_speed=speed, device="cpu")
    taps, delays = model(frame_count, 4, spacing_hz * 14 / 15)
    expected = phy.channel.cir_to_ofdm_channel(spacing_hz * torch.arange(8), taps, delays).squeeze()
    assert_same_distribution(abs(actual), abs(expected))
    actual_correlation, expected_correlation = (
        (gains * gains[:, :1, :1].conj()).mean(axis=0) for gains in (actual, expected.numpy())
    )
    np.testing.assert_allclose(actual_correlation, expected_correlation, atol=0.08)

import numpy as np
import pytest
from scipy import special, stats

from pcwt.channels.tdl import DELAY_PROFILES, TdlChannel


@pytest.mark.parametrize("name", DELAY_PROFILES)
def test_each_profile_has_unit_rms_delay_spread(name):
    delays, powers_db, line_of_sight_db = DELAY_PROFILES[name]
    powers = 10 ** (np.array(powers_db) / 10)
    powers[0] += 0 if line_of_sight_db is None else 10 ** (line_of_sight_db / 10)
    assert np.cov(delays, aweights=powers, bias=True) ** 0.5 == pytest.approx(1, abs=0.01)


def test_gains_are_rayleigh_with_the_jakes_autocorrelation():
    channel = TdlChannel(5, "B", doppler_hz=2000, subcarrier_spacing_khz=15, subcarrier_count=1)
    gains = channel.sample_frequency_response(3000, 8, np.random.default_rng(0))[:, :, 0]
    assert stats.kstest(abs(gains[:, 0]) ** 2, stats.expon.cdf).statistic < 0.03
    expected = special.j0(2 * np.pi * 2000 * np.arange(8) * 1e-3 / 14)
    np.testing.assert_allclose((gains * gains[:, :1].conj()).mean(axis=0), expected, atol=0.06)


def test_symbols_fill_the_subcarriers_first():
    channel = TdlChannel(5, delay_spread_ns=1000, subcarrier_count=4)
    _, variance = channel.apply(np.ones(10, np.complex64), np.random.default_rng(0))
    assert len(set(variance[:4])) == 4
    np.testing.assert_allclose(variance[4:], variance[:6])

import numpy as np
import pytest

from pcwt.radio.parameters import ROLL_OFF
from pcwt.radio.pulse import (
    HALF_SPAN_SYMBOLS,
    apply_matched_filter,
    apply_pulse_shaping,
    compute_root_raised_cosine,
)
from pcwt.radio.spectrum import compute_occupied_bandwidth, compute_papr_db
from pcwt.symbols import sample_complex_noise


def test_the_pulse_equals_the_textbook_quotient():
    t = np.arange(-7.95, 8, 0.1)
    top = np.sin(np.pi * t * (1 - ROLL_OFF)) + 4 * ROLL_OFF * t * np.cos(np.pi * t * (1 + ROLL_OFF))
    expected = top / (np.pi * t * (1 - (4 * ROLL_OFF * t) ** 2))
    np.testing.assert_allclose(compute_root_raised_cosine(t), expected, atol=1e-12)


@pytest.mark.parametrize("rate", [2, 4, 5])
def test_the_matched_filter_returns_the_symbols(rate):
    symbols = sample_complex_noise(200, np.random.default_rng(0))
    sample_times = (np.arange(200.0) + HALF_SPAN_SYMBOLS) * rate
    np.testing.assert_allclose(
        apply_matched_filter(apply_pulse_shaping(symbols, rate), rate, sample_times, 0.0),
        symbols,
        atol=0.015,
    )


def test_the_matched_filter_equals_its_definition_between_samples_and_past_the_ends():
    rng = np.random.default_rng(0)
    samples, index = sample_complex_noise(300, rng).astype(np.complex64), np.arange(300)
    sample_times = rng.uniform(-100, 400, 200)
    expected = (
        compute_root_raised_cosine((sample_times[:, None] - index) / 4)
        @ (samples * np.exp(-0.1j * index))
        / 4
    )
    np.testing.assert_allclose(
        apply_matched_filter(samples, 4, sample_times, 0.1), expected, atol=3e-3
    )


def test_bandwidth_and_peaks():
    waveform = apply_pulse_shaping(sample_complex_noise(20_000, np.random.default_rng(0)), 4)
    assert compute_occupied_bandwidth(waveform, 4) == pytest.approx(
        1.103, abs=0.01
    )  # the raised cosine's
    assert compute_papr_db(np.array([2j, 0, 0, 0])) == pytest.approx(6.02, abs=0.01)


@pytest.mark.parametrize("rate", [2.048, 4.8])
def test_a_fractional_rate_samples_the_same_waveform(rate):
    symbols = sample_complex_noise(50, np.random.default_rng(0))
    samples = apply_pulse_shaping(symbols, rate)
    times = np.arange(len(samples))[:, None] / rate - HALF_SPAN_SYMBOLS - np.arange(50)
    np.testing.assert_allclose(samples, compute_root_raised_cosine(times) @ symbols, atol=0.01)

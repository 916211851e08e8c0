import hashlib

import numpy as np
import pytest

from pcwt.coding.message import (
    MessageLostError,
    count_message_symbols,
    decode_message,
    encode_message,
)
from pcwt.coding.message_format import PROTECTION_CLASSES, list_formats
from pcwt.errors import PcwtError

KEY = b"model and version"
CLASS_SNRS_DB = [protection.snr_db for protection in PROTECTION_CLASSES]


def draw_gaussian(count, rng):
    return rng.standard_normal(2 * count).view(complex) * 0.5**0.5


def build_array(payload, snr_db, symbol_count, rng):
    indices, symbols = encode_message(payload, snr_db, symbol_count, KEY)
    array = draw_gaussian(symbol_count, rng).astype(np.complex64)
    array[indices] = symbols
    return array, indices


def assert_decodes(received, variances, payload, expected_indices):
    decoded, indices = decode_message(received, variances, KEY)
    assert decoded == payload.ljust(len(decoded), b"\0")
    assert np.array_equal(indices, expected_indices)


def test_stored_format_is_unchanged():
    digest = hashlib.sha256()
    for protection in PROTECTION_CLASSES:
        sizes = [entry.message_symbol_count for entry in list_formats(protection, 1_000_000)]
        digest.update(np.array(sizes, "<i8").tobytes())
        for byte_count, symbol_count in [(15, 2000), (100, 9001), (1500, 1_000_000)]:
            payload = bytes(index % 251 for index in range(byte_count))
            indices, symbols = encode_message(payload, protection.snr_db, symbol_count, KEY)
            digest.update(indices.astype("<i8").tobytes() + symbols.astype("<c8").tobytes())
    assert digest.hexdigest() == "ba4c50779203ce408de4670348ca14caaf8a9a8414cb9e0a1242146729525aba"


@pytest.mark.parametrize(
    ("byte_count", "symbol_count"), [(0, 513), (15, 513), (100, 4096), (5000, 1_000_000)]
)
def test_noiseless_round_trip(byte_count, symbol_count):
    rng = np.random.default_rng(0)
    payload = rng.bytes(byte_count)
    array, indices = build_array(payload, 0, symbol_count, rng)
    assert len(set(indices)) == len(indices) == count_message_symbols(byte_count, 0, symbol_count)
    assert np.allclose(np.abs(array[indices]), 1)
    assert_decodes(array, np.zeros(symbol_count), payload, indices)


@pytest.mark.parametrize("snr_db", CLASS_SNRS_DB)
def test_each_class_decodes_at_its_snr_with_inexact_variances(snr_db):
    rng = np.random.default_rng(0)
    variance = 10 ** (-snr_db / 10)
    for byte_count, error_db in [(12, -2), (60, 2), (1200, 0)]:
        payload = rng.bytes(byte_count)
        symbol_count = 513 + 2 * count_message_symbols(byte_count, snr_db, 513)
        array, indices = build_array(payload, snr_db, symbol_count, rng)
        received = array + variance**0.5 * draw_gaussian(symbol_count, rng)
        assert_decodes(received, variance * 10 ** (error_db / 10), payload, indices)


@pytest.mark.parametrize("block_length", [1, 64])
def test_default_class_decodes_after_rayleigh_fading(block_length):
    rng = np.random.default_rng(0)
    array, indices = build_array(b"twenty bytes of data", 0, 576, rng)
    for _ in range(50):
        variances = 0.1 / rng.exponential(size=576 // block_length).repeat(block_length)
        received = array + variances**0.5 * draw_gaussian(576, rng)
        assert_decodes(received, variances, b"twenty bytes of data", indices)


@pytest.mark.parametrize("erased", [slice(0, 250), slice(600, 850), slice(0, None, 4)])
@pytest.mark.parametrize(("value", "variance"), [(0, np.inf), (np.nan, np.inf), (np.inf, 0.1)])
def test_default_class_decodes_with_a_quarter_erased(erased, value, variance):
    rng = np.random.default_rng(0)
    array, indices = build_array(b"twenty bytes of data", 0, 1000, rng)
    received, variances = array + 0.1**0.5 * draw_gaussian(1000, rng), np.full(1000, 0.1)
    received[erased], variances[erased] = value, variance
    assert_decodes(received, variances, b"twenty bytes of data", indices)


@pytest.mark.parametrize("symbol_count", [513, 4096, 30_030, 1_000_000])
def test_indices_are_spread_evenly(symbol_count):
    indices, _ = encode_message(bytes(15), 0, symbol_count, KEY)
    gaps = np.diff(np.sort(indices), append=symbol_count + indices.min())
    assert gaps.max() < 2.5 * gaps.mean()


@pytest.mark.parametrize("snr_db", CLASS_SNRS_DB)
def test_symbol_count_is_monotonic_in_byte_count(snr_db):
    byte_counts = [*range(300), *np.geomspace(300, 400_000, 500).astype(int)]
    assert np.all(np.diff([count_message_symbols(n, snr_db, 4000) for n in byte_counts]) >= 0)


def test_snr_is_rounded_down_to_a_class():
    assert count_message_symbols(50, 1.9, 4000) == count_message_symbols(50, 0, 4000)
    assert count_message_symbols(50, -0.1, 4000) == count_message_symbols(50, -2, 4000)
    assert count_message_symbols(50, np.inf, 4000) == count_message_symbols(50, 12, 4000)


@pytest.mark.parametrize("variance", [0, 1, np.inf])
@pytest.mark.parametrize("amplitude", [0, 1])
def test_array_without_a_message_is_an_error(amplitude, variance):
    with pytest.raises(MessageLostError):
        decode_message(amplitude * draw_gaussian(513, np.random.default_rng(0)), variance, KEY)


def test_different_key_is_an_error():
    array, _ = build_array(b"layout", 0, 513, np.random.default_rng(0))
    with pytest.raises(MessageLostError, match="another key"):
        decode_message(array, 0, b"another model")


def test_loss_of_the_last_block_is_an_error():
    rng = np.random.default_rng(0)
    array, indices = build_array(rng.bytes(1000), 0, 20_000, rng)
    array[indices[-3000:]] = 0
    with pytest.raises(MessageLostError, match="Block 3"):
        decode_message(array, 0, KEY)


def test_invalid_arguments_are_rejected():
    for snr_db in (-8.1, np.nan):
        with pytest.raises(PcwtError, match="snr_db must be at least -8"):
            count_message_symbols(15, snr_db, 4000)
    with pytest.raises(PcwtError, match="symbol_count is 513"):
        encode_message(bytes(100), 0, 513, KEY)
    with pytest.raises(PcwtError, match="noise_variance"):
        decode_message(np.ones(513, np.complex64), np.nan, KEY)

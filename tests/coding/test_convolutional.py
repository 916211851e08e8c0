import numpy as np

from pcwt.coding.convolutional import count_coded_symbols, decode_bytes, encode_bytes
from pcwt.symbols import sample_complex_noise


def test_messages_survive_noise_as_strong_as_the_signal():
    rng = np.random.default_rng(0)
    for size in range(1, 40):
        message = rng.bytes(size)
        symbols = encode_bytes(message)
        assert len(symbols) == count_coded_symbols(size) == 20 * size + 100
        np.testing.assert_allclose(abs(symbols), 1, rtol=1e-6)
        assert decode_bytes(symbols + sample_complex_noise(len(symbols), rng)) == message


def test_noise_and_silence_fail_the_crc():
    rng = np.random.default_rng(0)
    assert decode_bytes(np.zeros(count_coded_symbols(4), complex)) is None
    assert all(
        decode_bytes(sample_complex_noise(count_coded_symbols(4), rng)) is None for _ in range(200)
    )


def test_a_punctured_message_survives_a_run_of_erasures():
    rng = np.random.default_rng(0)
    for start in range(0, 120, 10):
        message = rng.bytes(21)
        symbols = encode_bytes(message, 146) + 0.3 * sample_complex_noise(146, rng)
        symbols[start : start + 16] = 0
        assert decode_bytes(symbols, 21) == message


def test_list_decoding_recovers_messages_that_the_best_path_misses(monkeypatch):
    rng, message = np.random.default_rng(0), bytes(range(21))
    received = encode_bytes(message, 381) + 10 ** (2 / 20) * sample_complex_noise((300, 381), rng)
    with_list = sum(decode_bytes(symbols, 21) != message for symbols in received)
    monkeypatch.setattr("pcwt.coding.convolutional._LIST_SIZE", 1)
    assert 2 * with_list < sum(decode_bytes(symbols, 21) != message for symbols in received)

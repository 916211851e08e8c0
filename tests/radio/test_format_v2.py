"""Version 2 bursts against docs/burst-format.md."""

import hashlib
import math
import zlib

import numpy as np
import pytest

from pcwt import modulate
from pcwt.geometry.normalization import NormalizationTransform
from pcwt.radio.burst import BurstError
from pcwt.radio.format_v2 import LIGHT_PROFILE, ROBUST_PROFILE
from pcwt.radio.spectrum import compute_papr_db
from pcwt.symbols import ModelId, SymbolFile, compute_mean_power


def format_golomb(value, order):
    digits = f"{value + 2**order:b}"
    return "0" * (len(digits) - order - 1) + digits


def scramble(symbols, seed):
    stream = hashlib.shake_128(seed).digest(len(symbols))
    return np.multiply(symbols, [1j ** (byte % 4) for byte in stream])


def interleave(values):
    length = len(values)
    stride = math.floor(length * (5**0.5 - 1) / 2)
    while math.gcd(stride, length) != 1:
        stride += 1
    return [values[index * stride % length] for index in range(length)]


def encode_field(message, symbol_count):
    block = message + zlib.crc32(message).to_bytes(4, "big") + b"\0"
    bits = np.unpackbits(np.frombuffer(block, np.uint8)).tolist()
    whole_count, remainder = divmod(2 * symbol_count, len(bits))
    extra_steps = {index * len(bits) // remainder for index in range(remainder)}
    register, levels = 0, []
    for step, bit in enumerate(bits):
        register = (2 * register + bit) % 512
        generators = (0o765, 0o671, 0o513, 0o473, 0o557)[: whole_count + (step in extra_steps)]
        levels += [(-1) ** (register & generator).bit_count() for generator in generators]
    levels = interleave(levels)
    return [complex(i, q) / 2**0.5 for i, q in zip(levels[::2], levels[1::2], strict=True)]


def insert_evenly(few, others):
    merged, total = list(others), len(few) + len(others)
    for index, symbol in enumerate(few):
        merged.insert((2 * index + 1) * total // (2 * len(few)), symbol)
    return merged


@pytest.mark.parametrize(
    (
        "profile",
        "seed",
        "preamble_length",
        "header_length",
        "repetition_length",
        "symbols_per_bit",
        "postamble_length",
    ),
    [
        (ROBUST_PROFILE, b"pcwt2 robust", 96, 381, 190, 2.5, 48),
        (LIGHT_PROFILE, b"pcwt2 light", 32, 146, 0, 1, 8),
    ],
)
@pytest.mark.parametrize("payload_length", [100, 500])
def test_a_segments_burst_is_what_the_docs_define(
    profile,
    seed,
    preamble_length,
    header_length,
    repetition_length,
    symbols_per_bit,
    postamble_length,
    payload_length,
):
    placement = NormalizationTransform((3.0, -1.0, 0.0), 3.0, "y")
    frame = SymbolFile(2 * np.exp(1j * np.arange(600) ** 2), ModelId("a", "ab" * 32), placement)
    body = format_golomb(7, 12) + "1" + format_golomb(100, 13) + format_golomb(2 * 256, 6)
    body += "1" + format_golomb(600, 4) + "1" + "10101011" * 4
    body += "11" + format_golomb(2, 3) + "1" + "0" * 23 + format_golomb(25, 5)
    body += "".join(f"{coordinate * 2**23 + 2**25:026b}" for coordinate in (3, -1, 0))
    prefix = "10" + format_golomb(payload_length, 4) + "1"
    byte_count = math.ceil((len(prefix) + 12 + len(body)) / 8) - 21
    metadata = np.packbits([int(bit) for bit in f"{prefix}{byte_count:012b}{body}"]).tobytes()

    segment = slice(100, 100 + payload_length)
    payload = interleave(
        np.fft.fft(scramble(frame.symbols[segment] / 2, b"pcwt2 spread"), norm="ortho")
    )
    manifest = encode_field(metadata[21:], round(8 * (byte_count + 5) * symbols_per_bit))
    header = encode_field(metadata[:21], header_length)
    data = insert_evenly(payload[:8], header)
    if payload_length + len(manifest) > 512:
        data += header[:repetition_length]
    expected = [1] * preamble_length
    for symbol in data + insert_evenly(manifest, payload[8:]):
        expected += [1, symbol] if (len(expected) - preamble_length) % 12 == 11 else [symbol]
    expected += [1] * postamble_length
    actual, _ = profile.build_burst([frame], 7, segment)
    np.testing.assert_allclose(actual, scramble(expected, seed), atol=1e-5)


@pytest.mark.parametrize(("snr_db", "expected"), [(None, 520), (9.9, 520), (10, 200)])
@pytest.mark.parametrize("center", [(0.3, -0.2, 0.1), (100, -200, 30)])
def test_the_length_of_one_placed_n16_cloud(snr_db, expected, center, make_frame):
    transmission = modulate([make_frame(16, center)], snr_db=snr_db)
    assert sum(transmission.count_symbols().values()) == expected
    assert len(transmission.samples) == 4 * (expected + 16)


def test_uneven_codewords_have_the_peaks_of_gaussian_symbols(make_frame):
    def compute_mean_papr_db(amplitudes):
        papr_db = []
        for _ in range(30):
            symbols = make_frame(1024).symbols * amplitudes
            frame = SymbolFile(symbols / np.sqrt(compute_mean_power(symbols)))
            papr_db.append(compute_papr_db(modulate([frame]).samples))
        return np.mean(papr_db)

    assert compute_mean_papr_db(0.98 ** np.arange(512)) < compute_mean_papr_db(1) + 0.5


def test_a_later_version_is_rejected_by_number():
    with pytest.raises(BurstError, match="version 3"):
        ROBUST_PROFILE.parse_layout(b"\xff" * 21)

import numpy as np
import pytest

from pcwt.coding.range_coding import BitDecoder, encode_bits


@pytest.mark.parametrize("bit_count", [0, 1, 5, 100, 3000])
def test_bits_round_trip_within_two_bits_of_their_information_content(bit_count):
    rng = np.random.default_rng(bit_count)
    probabilities = rng.uniform(0.01, 0.99, bit_count)
    bits = (rng.random(bit_count) < probabilities).astype(np.int32)
    code = encode_bits(bits, probabilities)
    assert len(code) <= 2 - np.log2(np.where(bits, probabilities, 1 - probabilities)).sum()
    assert BitDecoder(code).decode_bits(probabilities).tolist() == bits.tolist()
    decoder = BitDecoder(np.pad(code, (0, 77)))
    assert [decoder.decode_bit(probability) for probability in probabilities] == bits.tolist()

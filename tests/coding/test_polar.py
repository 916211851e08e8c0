import itertools

import numpy as np
import pytest

from pcwt.coding.polar import construct_code

ZERO_DB_PPM = 606_531


def test_encoding_equals_the_kronecker_product():
    code = construct_code(20, 32, ZERO_DB_PPM)
    generator = np.ones((1, 1), int)
    for _ in range(5):
        generator = np.kron(generator, [[1, 0], [1, 1]])
    bits = np.random.default_rng(0).integers(0, 2, 20)
    assert np.array_equal(code.encode(bits), bits @ generator[code.is_information] % 2)


@pytest.mark.parametrize("list_size", [1, 8])
@pytest.mark.parametrize(
    ("information_count", "coded_count"),
    [(1, 1), (1, 7), (40, 129), (100, 129), (129, 129), (128, 256), (200, 511), (3000, 7001)],
)
def test_noiseless_round_trip(information_count, coded_count, list_size):
    code = construct_code(information_count, coded_count, ZERO_DB_PPM)
    bits = np.random.default_rng(0).integers(0, 2, information_count)
    codeword = code.encode(bits)
    assert len(codeword) == coded_count
    assert np.array_equal(code.decode(1.0 - 2.0 * codeword, list_size)[0], bits)


@pytest.mark.parametrize("coded_count", [11, 16, 23])  # Shortened, complete and punctured.
def test_full_list_ranks_codewords_as_exhaustive_search_does(coded_count):
    code = construct_code(5, coded_count, ZERO_DB_PPM)
    words = np.array(list(itertools.product([0, 1], repeat=5)))
    llrs = np.random.default_rng(coded_count).standard_normal(coded_count)
    expected = words[np.argsort([code.encode(word) @ llrs for word in words])]
    assert np.array_equal(code.decode(llrs, 64), expected)


def test_list_decoding_corrects_more_than_successive_cancellation():
    rng = np.random.default_rng(0)
    code = construct_code(152, 400, ZERO_DB_PPM)
    loss_counts = {1: 0, 64: 0}
    for _ in range(200):
        bits = rng.integers(0, 2, 152)
        llrs = 1.0 - 2.0 * code.encode(bits) + rng.standard_normal(400)
        for list_size in loss_counts:
            loss_counts[list_size] += not (code.decode(llrs, list_size) == bits).all(1).any()
    assert loss_counts[1] > 20
    assert loss_counts[64] <= 3


@pytest.mark.parametrize("information_count", [0, 11])
def test_impossible_rate_is_rejected(information_count):
    with pytest.raises(ValueError, match="information_count"):
        construct_code(information_count, 10, ZERO_DB_PPM)

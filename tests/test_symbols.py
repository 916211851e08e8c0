import numpy as np
import pytest

from pcwt.errors import PcwtError
from pcwt.symbols import check_n, complex_to_real, real_to_complex, snr_db_to_noise_variance


def test_adjacent_values_pair_into_one_symbol():
    values = np.array([[1.0, 2, 3, -4], [5, 6, 7, 8]])
    symbols = real_to_complex(values)
    assert symbols.dtype == np.complex64
    assert symbols.tolist() == [[1 + 2j, 3 - 4j], [5 + 6j, 7 + 8j]]
    assert complex_to_real(symbols).tolist() == values.tolist()
    assert real_to_complex(values.T).tolist() == [[1 + 5j], [2 + 6j], [3 + 7j], [-4 + 8j]]


@pytest.mark.parametrize("n", [15, 0, -2])
def test_n_must_be_even_and_positive(n):
    with pytest.raises(PcwtError, match="even and positive"):
        check_n(n)


def test_snr_is_against_unit_power():
    assert [snr_db_to_noise_variance(snr) for snr in (-10, 0, 20)] == pytest.approx([10, 1, 0.01])


@pytest.mark.parametrize("snr_db", [np.nan, np.inf, -np.inf, -1e4])
def test_an_out_of_range_snr_is_rejected(snr_db):
    with pytest.raises(PcwtError, match="SNR"):
        snr_db_to_noise_variance(snr_db)

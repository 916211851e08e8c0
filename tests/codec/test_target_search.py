from functools import cache

import pytest

from pcwt.codec.config import EncoderConfig
from pcwt.codec.forecast import Forecast
from pcwt.codec.target_search import find_smallest_n
from pcwt.errors import PcwtError
from pcwt.model_store import TILED_N


def search_power_law(exponent, target_error):
    tried = []

    @cache
    def forecast_at(n):
        tried.append(n)
        return Forecast(0, 0, n**-exponent, 0)

    config = EncoderConfig(target_error=target_error)
    return find_smallest_n(range(8, 1025, 2), TILED_N, forecast_at, config), tried


@pytest.mark.parametrize("exponent", [0.3, 0.5, 1])
@pytest.mark.parametrize("expected_n", [1100, 20_000, 1_900_000])
def test_a_tiled_target_is_met_within_4_percent_in_few_encodings(exponent, expected_n):
    n, tried = search_power_law(exponent, expected_n**-exponent)
    assert expected_n <= n <= 1.04 * expected_n
    assert len(tried) <= 12 and max(tried) <= 8 * expected_n


def test_an_object_target_encodes_no_tiles():
    n, tried = search_power_law(0.5, 199.9**-0.5)
    assert n == 200 and max(tried) == 1024


def test_a_hopeless_target_is_rejected_at_the_smallest_tiled_n():
    with pytest.raises(PcwtError, match=r"no n reaches an RMS error of 1e-12.*n=1026 gives"):
        search_power_law(0.5, 1e-12)

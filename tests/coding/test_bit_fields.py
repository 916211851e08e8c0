import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcwt.coding.bit_fields import BitReader, BitWriter
from pcwt.coding.interleaving import build_interleaver


def test_order_0_is_the_standard_exp_golomb_code():
    writer = BitWriter()
    for value in range(4):
        writer.write_golomb(value, 0)
    assert writer.bits.to01() == "1" + "010" + "011" + "00100"


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(), st.integers(0, 13))))
def test_signed_fields_round_trip(fields):
    writer = BitWriter()
    for value, order in fields:
        writer.write_signed_golomb(value, order)
    reader = BitReader(writer.bits.tobytes())
    assert [(reader.read_signed_golomb(order), order) for _, order in fields] == fields
    with pytest.raises(ValueError, match="ends at bit"):
        reader.read_uint(8)


def test_the_interleaver_is_a_permutation_at_every_length():
    for length in range(1, 300):
        assert sorted(build_interleaver(length)) == list(range(length))

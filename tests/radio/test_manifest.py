import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcwt import PcwtError, modulate
from pcwt.coding.bit_fields import BitReader, BitWriter
from pcwt.geometry.normalization import NormalizationTransform
from pcwt.radio.manifest import read_records, write_records
from pcwt.symbols import ModelId, SymbolFile

frames = st.builds(
    SymbolFile,
    st.sampled_from([1, 512, 513]).map(np.ones),
    st.sampled_from([None, ModelId("a", "0" * 64), ModelId("b", "00c0ffee" * 8)]),
    st.none()
    | st.builds(
        NormalizationTransform,
        st.tuples(*[st.floats(-1e12, 1e12)] * 3),
        st.floats(1e-12, 1e12) | st.just(2 - 1e-9),
        st.sampled_from("zy"),
    ),
)


def pack_records(files):
    write_records(writer := BitWriter(), files)
    return writer.bits


def make_placed_frame(*center, scale=1.0):
    return SymbolFile(
        np.ones(8, complex), ModelId("a", "ab" * 32), NormalizationTransform(center, scale)
    )


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(frames, min_size=1, max_size=5))
def test_placements_arrive_within_the_documented_fraction_of_their_scale(files):
    reader = BitReader(pack_records(files).tobytes())
    records = read_records(reader, sum(len(file.symbols) for file in files))
    for sent, (symbol_count, model, placement) in zip(files, records, strict=True):
        assert symbol_count == len(sent.symbols)
        assert model == (sent.model and ModelId(None, sent.model.hash[:8]))
        if sent.placement is None:
            assert placement is None
            continue
        assert placement.up == sent.placement.up
        expected = (*sent.placement.centre, sent.placement.scale)
        error = np.subtract((*placement.centre, placement.scale), expected)
        tolerance = 1e-5 if symbol_count <= 512 else 3e-8
        assert abs(error).max() <= tolerance * sent.placement.scale


def test_neighbors_share_their_model_and_their_utm_offset():
    files = [make_placed_frame(500_000.0 + index, 5_400_000.0, 300.0) for index in range(2)]
    assert (len(pack_records(files[:1])), len(pack_records(files))) == (189, 189 + 83)


def test_a_placement_that_cannot_be_quantized_is_rejected():
    with pytest.raises(PcwtError, match="too small"):
        modulate([make_placed_frame(1e300, 0, 0, scale=1e-30)])

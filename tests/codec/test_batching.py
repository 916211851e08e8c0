import numpy as np
import pytest

import pcwt
from pcwt.codec.base import BATCH_SIZE
from pcwt.errors import PcwtError

FAST = {"effort": "fast", "up": "z"}


def test_a_batch_encodes_and_decodes_as_its_clouds_do_alone(chair):
    clouds = np.stack([chair * [1, 1, 1 + i / 10] + i for i in range(BATCH_SIZE + 2)])
    frames = pcwt.encode_batch(clouds, 200, **FAST)
    frames[1] = pcwt.encode(clouds[1], 16, model="paper-small", **FAST)
    decoded = pcwt.decode_batch(frames)
    assert len(decoded) == len(clouds)
    for index in (0, BATCH_SIZE + 1):
        expected = pcwt.encode(clouds[index], 200, **FAST)
        np.testing.assert_allclose(frames[index].symbols, expected.symbols, atol=1e-3)
        assert frames[index].placement == expected.placement
    for index in (0, 1, 2, BATCH_SIZE + 1):
        assert pcwt.compare(pcwt.decode(frames[index]), decoded[index]).cd < 1e-5


def test_an_error_names_the_index_of_its_item(chair, chair_file):
    with pytest.raises(PcwtError, match=r"^clouds\[1\]: all its points coincide"):
        pcwt.encode_batch([chair, np.ones((5, 3))], **FAST)
    with pytest.raises(PcwtError, match=r"^received\[1\]: .*does not support n=4"):
        pcwt.decode_batch([np.ones(8, complex), np.ones(2, complex)])
    with pytest.raises(PcwtError, match="clouds must be a sequence"):
        pcwt.encode_batch(str(chair_file))
    assert pcwt.encode_batch([]) == pcwt.decode_batch([]) == []

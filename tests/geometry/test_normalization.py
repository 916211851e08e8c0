import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcwt.geometry.normalization import NormalizationTransform

CLOUD = np.random.default_rng(0).normal(size=(50, 3))


@settings(max_examples=50, derandomize=True, database=None, deadline=None)
@given(exponent=st.integers(-40, 40), offset=st.floats(-1e8, 1e8), up=st.sampled_from("zy"))
def test_denormalize_inverts_normalize(exponent, offset, up):
    points = (CLOUD + offset) * 10.0**exponent
    fitted = NormalizationTransform.fit(points)
    placement = NormalizationTransform(fitted.centre, fitted.scale, up)
    normalized = placement.normalize(points)
    assert normalized.dtype == np.float32
    assert np.abs(normalized.mean(axis=0)).max() < 1e-6
    assert np.linalg.norm(normalized, axis=1).max() == pytest.approx(1)
    assert np.abs(placement.denormalize(normalized) - points).max() < 1e-6 * placement.scale


def test_y_up_is_a_rotation_and_not_a_reflection():
    rotated = NormalizationTransform((0, 0, 0), 1, "y").normalize(np.eye(3))
    assert rotated[1].tolist() == [0, 0, 1]
    assert np.linalg.det(rotated) == 1

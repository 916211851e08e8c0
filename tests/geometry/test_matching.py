import numpy as np
import pytest

from pcwt.geometry.matching import find_first_occurrences, find_unique_indices


@pytest.mark.parametrize("levels", [2, 12, 500, 10**9])
def test_duplicates_match_numpy_unique(levels):
    rng = np.random.default_rng(0)
    points = rng.integers(levels, size=(1000, 3)).astype(float)[rng.integers(1000, size=1000)]
    _, first_indices, inverse = np.unique(points, axis=0, return_index=True, return_inverse=True)
    assert np.array_equal(find_first_occurrences(points), first_indices[inverse.ravel()])
    assert np.array_equal(find_unique_indices(points), np.sort(first_indices))

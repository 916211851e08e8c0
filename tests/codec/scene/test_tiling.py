from itertools import product

import numpy as np
import pytest

from pcwt.codec.scene import tiling
from pcwt.codec.scene.layout import N_CLASSES
from pcwt.geometry.octree import Octree


def estimate_distortions(nodes):
    """Every node is equally hard, and its distortion halves as n doubles."""
    return np.tile(1 / N_CLASSES, (len(nodes), 1))


def search_tiles(points, rate):
    search = tiling.TilingSearch(Octree(points), estimate_distortions, values_per_bit=0)
    search.explore_nodes(rate, min_cost=20)
    return search.select_tiles(search.bracket_multiplier(rate)[1])


def test_the_tiling_is_optimal_for_its_rate():
    """Two equal clusters in opposite octants of the root, each spanning all its own octants."""
    corners = 0.3 * np.array(list(product((-1, 1), repeat=3)))
    cluster = np.concatenate([corners + 0.1 * offset for offset in corners])
    points = np.concatenate([cluster - 0.5, cluster + 0.5])
    search = tiling.TilingSearch(Octree(points), estimate_distortions, values_per_bit=0)
    search.explore_nodes(200, min_cost=150)
    result = search.select_tiles(search.bracket_multiplier(128)[1])
    # The root alone has 1/128. Each octant has half the points and a quarter of the squared size.
    assert result.nodes.depths.tolist() == [1, 1]
    assert result.estimate_distortion(N_CLASSES[result.n_classes]) == pytest.approx(1 / 4 / 64)


@pytest.mark.parametrize("rate", [300, 2000, 9000])
def test_the_tiles_meet_the_rate_and_do_not_overlap(rate):
    points = np.random.default_rng(0).normal(size=(4000, 3)).clip(-4, 4) / 4 * [1, 1, 0]
    result = search_tiles(points, rate)
    assert 0.8 * rate < N_CLASSES[result.n_classes].sum() <= rate
    assert (result.nodes.ranges[1:, 0] >= result.nodes.ranges[:-1, 1]).all()


def test_a_sliver_is_dropped_but_a_remote_point_is_sent():
    rng = np.random.default_rng(0)
    block = rng.uniform(-0.9, -1e-6, (2000, 3))
    sliver, remote = np.array([[1e-4, -0.5, -0.5]]), np.array([[0.9, 0.9, 0.9]])
    near_sliver = sliver - rng.uniform(2e-4, 3e-4, (400, 3))
    points = np.concatenate([block, near_sliver, sliver, remote])
    ranges = search_tiles(points, 600).nodes.ranges  # It sorts the points in place.
    sent = np.concatenate([points[start:end] for start, end in ranges])
    assert (sent == remote).all(axis=1).any() and not (sent == sliver).all(axis=1).any()

import numpy as np
import pytest

from pcwt.geometry.octree import Octree, get_cubes

RNG = np.random.default_rng(0)
CLOUDS = {
    "uniform": RNG.uniform(-1, 1, (3000, 3)),
    "duplicates": RNG.uniform(-1, 1, (5, 3)).repeat(40, axis=0),
    "on cell faces": RNG.integers(-8, 9, (500, 3)) / 8,
    "clustered": 0.3 + 1e-7 * RNG.normal(size=(300, 3)),
}


@pytest.mark.parametrize("name", CLOUDS)
def test_nodes_partition_the_points_and_contain_them(name):
    octree = Octree(CLOUDS[name].copy())
    assert np.array_equal(octree.points, CLOUDS[name][octree.order])
    nodes = octree.root
    for _ in range(28):
        nodes, _ = octree.split_nodes(nodes)
        assert np.array_equal(nodes.ranges[1:, 0], nodes.ranges[:-1, 1])
        assert nodes.point_counts.sum() == len(octree.points) and nodes.point_counts.all()
        cubes = get_cubes(nodes.depths, nodes.cells)
        centers, half_sides = (array.repeat(nodes.point_counts, axis=0) for array in cubes)
        assert (np.abs(octree.points - centers).max(axis=1) <= half_sides).all()


def test_a_sample_covers_each_octant_in_proportion():
    octree = Octree(CLOUDS["uniform"].copy())
    (sample,) = octree.sample_nodes(octree.root, 100)
    counts = np.bincount((sample >= 0) @ [4, 2, 1])
    assert np.abs(counts - octree.split_nodes(octree.root)[0].point_counts / 30).max() <= 1


def test_a_sample_of_a_sparse_node_repeats_every_point_in_the_node_frame():
    octree = Octree(np.array([[0.5, 0.5, 0.75], [-0.5, -0.5, -0.5], [0.25, 0.5, 0.5]]))
    sample = octree.sample_nodes(octree.split_nodes(octree.root)[0], 4)
    assert sample[1].tolist() == 2 * [[-0.5, 0, 0]] + 2 * [[0, 0, 0.5]]

import numpy as np
import pytest

from pcwt.geometry.farthest_points import sample_farthest_points
from pcwt.geometry.grid import build_block_order_indices, compute_cell_centers
from pcwt.geometry.neighbors import find_k_nearest, find_nearest
from pcwt.geometry.splat import splat_points

SHAPES = {
    "blob": lambda p: p,
    "flat": lambda p: p * [1, 1, 0],
    "line": lambda p: p[..., :1] * [1, 2, 3],
    "across the slabs": lambda p: p[..., :2] @ [[0.6, -0.48, 0], [0.64, 0, -0.48]],
    "duplicates": np.round,
    "one point": np.zeros_like,
    "with outliers": lambda p: p**7,
}


def compute_squared_distances(first, second):
    return np.square(first[:, :, None].astype(float) - second[:, None]).sum(axis=3)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("point_count", "k"), [(1, 1), (5, 5), (33, 2), (2048, 1), (700, 2), (500, 32)]
)
def test_neighbors_are_those_of_brute_force(shape, point_count, k):
    rng = np.random.default_rng(point_count)
    targets = SHAPES[shape](rng.normal(size=(2, point_count, 3))).astype(np.float32)
    queries = np.concatenate([targets[:, :50], 2 * rng.normal(size=(2, 100, 3))], 1, dtype="f4")
    distances, indices = (
        compute_squared_distances(queries, targets),
        find_k_nearest(queries, targets, k),
    )
    np.testing.assert_allclose(
        np.take_along_axis(distances, indices, 2), np.sort(distances)[..., :k], rtol=1e-6
    )
    assert (np.diff(np.sort(indices)) > 0).all()


def test_a_near_tie_goes_to_the_nearer():
    targets = np.float32([[[1.000001, 0, 0], [0, 1, 0]]])
    assert find_nearest(np.zeros((1, 1, 3)), targets).item() == 1


def test_points_that_are_not_finite_still_give_valid_indices():
    points = np.random.default_rng(0).normal(size=(1, 300, 3))
    points[0, ::7], points[0, 1] = np.nan, np.inf
    indices = find_k_nearest(points, points, 2)
    assert ((indices >= 0) & (indices < 300)).all()


def test_each_farthest_point_is_farthest_from_those_before():
    points = np.random.default_rng(0).normal(size=(2, 300, 3)).astype(np.float32)
    for distances, indices in zip(
        compute_squared_distances(points, points), sample_farthest_points(points, 40), strict=True
    ):
        assert indices[0] == 0
        assert [distances[indices[:i]].min(axis=0).argmax() for i in range(1, 40)] == list(
            indices[1:]
        )


def test_a_splat_keeps_the_count_and_the_centroid():
    points = np.random.default_rng(0).uniform(-0.5, 0.9, (2, 100, 3)).astype(np.float32)
    cells = build_block_order_indices(4, 2, 4)
    density = splat_points(points, cells)
    np.testing.assert_allclose(density.sum(axis=1), 100, rtol=1e-5)
    np.testing.assert_allclose(
        density @ compute_cell_centers(cells) / 100, points.mean(axis=1), atol=1e-5
    )


def test_a_block_of_nested_cells_is_contiguous():
    assert sorted(build_block_order_indices(4, 2)[2:4, :2, :2].flat) == list(range(128, 136))

import numpy as np
import pytest

from pcwt.errors import PcwtError
from pcwt.geometry.sampling import prepare_cloud, sample_mesh
from pcwt.geometry.shape import Shape

RECTANGLE = Shape(
    np.array([[0.0, 0, 0], [4, 0, 0], [4, 1, 0], [0, 1, 0], [900, 900, 900]]),
    np.array([[0, 1, 2], [0, 2, 3], [1, 1, 1]]),
)


def sample_sphere(point_count, seed=0):
    points = np.random.default_rng(seed).normal(size=(point_count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def restore_points(cloud):
    return cloud.placement.denormalize(cloud.points[: cloud.point_count])


@pytest.mark.parametrize("point_count", [2, 300, 2048])
@pytest.mark.parametrize("up", ["z", "y"])
def test_small_clouds_pass_through_and_repeat(point_count, up):
    points = sample_sphere(point_count) * 20 + [5e5, 5.4e6, 0]
    cloud = prepare_cloud(Shape(points), up)
    assert (cloud.point_count, cloud.points.dtype) == (point_count, np.float32)
    np.testing.assert_array_equal(cloud.points, cloud.points[np.arange(2048) % point_count])
    np.testing.assert_allclose(restore_points(cloud), points, rtol=0, atol=1e-5)


def test_a_large_cloud_is_covered_evenly_and_keeps_its_normals():
    points = sample_sphere(80_000)
    points[:60_000, 2] = np.abs(points[:60_000, 2])
    cloud = prepare_cloud(Shape(points * 3, normals=points), "y")
    assert cloud.normals_stored
    assert abs((restore_points(cloud)[:, 2] > 0).mean() - 0.5) < 0.08  # from 0.875
    np.testing.assert_allclose(cloud.normals, cloud.points, atol=0.15)
    np.testing.assert_array_equal(
        prepare_cloud(Shape(points * 3)).with_up_axis("y").points, cloud.points
    )


def test_a_mesh_is_sampled_on_its_faces_alone():
    cloud = prepare_cloud(RECTANGLE)
    assert cloud.placement.centre == pytest.approx((2, 0.5, 0), abs=0.02)
    assert len(np.unique(cloud.points, axis=0)) == 2048
    assert (cloud.normals == [0, 0, 1]).all()
    assert not cloud.normals_stored


def test_surface_samples_are_uniform_by_area():
    points = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0], [-3, 0, 0]])
    faces = np.array([[0, 1, 2], [0, 2, 3]])
    samples = sample_mesh(Shape(points, faces), 20_000, np.random.default_rng(0)).points
    assert (samples[:, 0] > 0).mean() == pytest.approx(1 / 4, abs=0.01)
    assert (samples[:, 1] > 0.5).mean() == pytest.approx(1 / 4, abs=0.01)


@pytest.mark.parametrize(("empty_return_count", "return_count"), [(2000, 30), (100_000, 1500)])
def test_duplicate_empty_returns_do_not_displace_other_points(empty_return_count, return_count):
    points = np.concatenate([np.zeros((empty_return_count, 3)), sample_sphere(return_count)])
    cloud = prepare_cloud(Shape(points))
    assert len(np.unique(cloud.points, axis=0)) == return_count + 1


@pytest.mark.parametrize("axis_scales", [(1, 1, 0), (1, 0, 0), (1e-40,) * 3, (1e50,) * 3])
def test_flat_collinear_tiny_and_huge_clouds_are_normalized_to_radius_1(axis_scales):
    cloud = prepare_cloud(Shape(sample_sphere(3000) * axis_scales))
    assert np.linalg.norm(cloud.points, axis=1).max() == pytest.approx(1)


@pytest.mark.parametrize("point_count", [1, 7, 3000])
def test_coinciding_points_are_rejected(point_count):
    with pytest.raises(PcwtError, match=r"a\.ply: all its points coincide"):
        prepare_cloud(Shape(np.full((point_count, 3), 0.1), name="a.ply"))

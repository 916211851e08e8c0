import numpy as np
import pytest
import trimesh

from pcwt.geometry.comparison import compare_shapes
from pcwt.geometry.outliers import find_outliers
from pcwt.geometry.sampling import prepare_cloud
from pcwt.geometry.shape import Shape


def sample_sphere(point_count, seed=0):
    points = np.random.default_rng(seed).normal(size=(point_count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def restore_points(cloud):
    return cloud.placement.denormalize(cloud.points[: cloud.point_count])


@pytest.mark.parametrize("point_count", [300, 2040, 200_000])
def test_outliers_are_counted_exactly_and_do_not_change_the_sample(point_count):
    outliers = sample_sphere(8, seed=1) * np.geomspace(3, 1e30, 8)[:, None]
    inliers = sample_sphere(point_count)
    cloud = prepare_cloud(Shape(np.concatenate([outliers, inliers])))
    assert cloud.outlier_count == 8
    np.testing.assert_array_equal(cloud.points, prepare_cloud(Shape(inliers)).points)


@pytest.mark.parametrize("noise_count", [20, 100, 900])
def test_noise_scattered_through_a_volume_is_removed(noise_count):
    noise = np.random.default_rng(1).uniform(-200, 200, (noise_count, 3))
    outliers = find_outliers(np.concatenate([noise, sample_sphere(50_000)]))
    assert np.flatnonzero(outliers).tolist() == list(range(noise_count))


def test_duplicates_of_one_remote_point_are_all_outliers():
    points = np.concatenate([np.zeros((500, 3)), sample_sphere(5000) + 1000])
    assert prepare_cloud(Shape(points)).outlier_count == 500


STRUCTURES = {
    "second sphere": sample_sphere(900, seed=1) + np.array([6, 0, 0]),
    "small object": sample_sphere(8, seed=1) / 10 + 1000,
    "mast": np.linspace([0, 0, 1], [0, 0, 6], 7),
    "detached cable": np.linspace([9, 0, 0], [9, 30, 0], 40),
    "sparse ground": np.random.default_rng(1).uniform(-90, 90, (600, 3)) * [1, 1, 0.001],
    "sparse dome": sample_sphere(900, seed=1) * 100,
}


@pytest.mark.parametrize("name", STRUCTURES)
def test_structure_is_kept_beside_an_outlier(name):
    points = np.concatenate([[[0, -3000, 500]], STRUCTURES[name], sample_sphere(50_000)])
    assert np.flatnonzero(find_outliers(points)).tolist() == [0]


@pytest.mark.parametrize("point_count", [8, 18_000])
def test_a_second_object_survives_the_thinning_of_a_large_cloud(point_count):
    second = sample_sphere(point_count, seed=2) / 4 + [6, 0, 0]
    cloud = prepare_cloud(Shape(np.concatenate([sample_sphere(1_000_000), second])))
    assert cloud.outlier_count == 0
    assert (restore_points(cloud)[:, 0] > 5).any()


def test_a_small_remote_part_of_a_mesh_is_kept():
    part = trimesh.creation.box(bounds=[[20, 0, 0], [20.02, 0.02, 0.02]])
    mesh = trimesh.creation.box() + part
    cloud = prepare_cloud(Shape(mesh.vertices, mesh.faces))
    assert cloud.outlier_count == 0
    assert restore_points(cloud)[:, 0].max() > 19


def test_compare_keeps_a_second_object_in_the_frame():
    first, second = sample_sphere(5000), sample_sphere(50, seed=1) + np.array([6, 0, 0])
    assert (
        compare_shapes(Shape(np.concatenate([first, second])), Shape(first)).cd < 0.01
    )  # not 0.26

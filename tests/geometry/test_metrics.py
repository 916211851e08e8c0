from dataclasses import astuple

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pcwt.errors import PcwtError
from pcwt.geometry.comparison import compare_shapes
from pcwt.geometry.matching import IndexedCloud, find_nearest_indices
from pcwt.geometry.metrics import (
    MAX_PSNR_DB,
    ReferenceCloud,
)
from pcwt.geometry.normals import estimate_normals
from pcwt.geometry.sampling import prepare_cloud
from pcwt.geometry.shape import Shape

GRID = np.mgrid[-1:1:21j, -1:1:21j, 0:1].reshape(3, -1).T


def sample_sphere(point_count, seed=0):
    points = np.random.default_rng(seed).normal(size=(point_count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def compute_scores_brute_force(a, normals, b):
    squared = ((a[:, None] - b) ** 2).sum(axis=2)
    to_b, to_a = squared.argmin(axis=1), squared.argmin(axis=0)
    transferred = np.array(
        [normals[to_b == j].mean(axis=0) if j in to_b else normals[i] for j, i in enumerate(to_a)]
    )
    d1 = squared.min(axis=1).mean(), squared.min(axis=0).mean()
    d2 = (
        (((a - b[to_b]) * transferred[to_b]).sum(axis=1) ** 2).mean(),
        (((b - a[to_a]) * normals[to_a]).sum(axis=1) ** 2).mean(),
    )
    return sum(d1), 10 * np.log10(3 / max(d1)), 10 * np.log10(3 / max(d2))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])  # the two neighbor searches
@pytest.mark.parametrize("point_count", [40, 700])
def test_scores_follow_their_definitions(dtype, point_count):
    points, normals, other = (
        sample_sphere(300),
        sample_sphere(300, 1),
        np.repeat(sample_sphere(point_count, 2) * 0.9, 2, 0),
    )
    scores = ReferenceCloud(points.astype(dtype), normals).compute_scores(other)
    assert astuple(scores) == pytest.approx(
        compute_scores_brute_force(points, normals, other), rel=1e-5
    )


@pytest.mark.parametrize("normals", [None, np.zeros_like(GRID), np.full_like(GRID, np.nan)])
def test_d2_sees_only_the_error_off_the_surface(normals):
    scores = ReferenceCloud(GRID, normals).compute_scores(np.add(GRID, [0.03, 0, 0.04]))
    expected = 2 * 0.05**2, 10 * np.log10(3 / 0.05**2), 10 * np.log10(3 / 0.04**2)
    assert astuple(scores) == pytest.approx(expected)


def test_signs_matter_only_for_stored_normals():
    points, other = sample_sphere(500), sample_sphere(30, 1)
    faceted = np.eye(3)[np.abs(points).argmax(axis=1)]
    flipped = faceted * np.random.default_rng(0).choice([-1, 1], (500, 1))
    aligned = ReferenceCloud(points, faceted, normals_stored=False).compute_scores(other)
    assert ReferenceCloud(points, flipped, normals_stored=False).compute_scores(other) == aligned
    assert ReferenceCloud(points, flipped).compute_scores(other).d2_db > aligned.d2_db + 3


def test_estimated_normals_survive_duplicates():
    points = np.repeat(sample_sphere(400), 12, axis=0)
    assert np.abs((estimate_normals(IndexedCloud(points)) * points).sum(axis=1)).min() > 0.97


@pytest.mark.parametrize("point_count", [2, 300])
def test_padding_does_not_count(point_count):
    cloud = prepare_cloud(Shape(sample_sphere(point_count)))
    other = sample_sphere(50, 1)
    expected = ReferenceCloud(cloud.points[:point_count]).compute_scores(other)
    assert ReferenceCloud.from_normalized_cloud(cloud).compute_scores(other) == expected


def test_compare_works_in_the_frame_of_the_reference():
    offset = np.array([5e5, 5.4e6, 0])
    scores = compare_shapes(Shape(GRID * 10 + offset), Shape(GRID * 10 + offset + [0, 0, 0.2]))
    assert scores.cd == pytest.approx(2 * 0.2**2 / 200)


def test_a_shape_matches_itself_with_finite_scores():
    mesh = Shape(np.eye(3), np.array([[0, 1, 2]]))
    for shape in (mesh, Shape(np.vstack([GRID, [0, 0, 1e6]]))):
        assert astuple(compare_shapes(shape, shape))[:5] == (0, MAX_PSNR_DB, MAX_PSNR_DB, 0, 0)


def test_a_non_finite_reconstruction_gets_no_score():
    with pytest.raises(PcwtError, match="non-finite"):
        ReferenceCloud(GRID).compute_scores(GRID * np.nan)


@pytest.mark.parametrize("axis_scales", [(1, 1, 1), (1, 1, 0), (1, 1e-3, 0), (1e-40, 1e-40, 1e-41)])
def test_estimated_normals_minimize_the_variance_of_their_neighborhoods(axis_scales):
    points = (
        np.random.default_rng(0).normal(size=(500, 3))
        * axis_scales
        @ Rotation.from_rotvec([1, 2, 3]).as_matrix()
    )
    offsets = points[find_nearest_indices(points, points, 12)]
    offsets -= offsets.mean(axis=1, keepdims=True)
    eigenvalues = np.linalg.eigvalsh(offsets.mT @ offsets)
    normals = estimate_normals(IndexedCloud(points))
    variances = np.square(offsets @ normals[..., None]).sum(axis=(1, 2))
    np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1)
    assert (np.abs(variances - eigenvalues[:, 0]) < 1e-9 * eigenvalues[:, 2]).all()

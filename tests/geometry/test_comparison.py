import numpy as np
import pytest

from pcwt.geometry.comparison import Scores, compare_shapes
from pcwt.geometry.matching import IndexedCloud
from pcwt.geometry.metrics import MAX_PSNR_DB, compute_point_errors, estimate_point_errors
from pcwt.geometry.sampling import prepare_cloud, sample_mesh
from pcwt.geometry.shape import Shape

SQUARE = Shape(
    np.array([[0.0, 0, 0], [10, 0, 0], [10, 10, 0], [0, 10, 0]]), np.array([[0, 1, 2], [0, 2, 3]])
)


def test_errors_are_those_of_the_worse_direction_in_the_inputs_units():
    rng = np.random.default_rng(0)
    first, second = (rng.normal(size=(count, 3)) * 40 + 5e6 for count in (900, 100))
    distances = np.linalg.norm(first[:, None] - second, axis=2)
    forward, backward = distances.min(axis=1), distances.min(axis=0)
    expected = np.sqrt(np.mean(forward**2)), np.percentile(forward, 95)
    for pair in ((first, second), (second, first)):
        scores, errors = compare_shapes(*map(Shape, pair)), compute_point_errors(*pair)
        assert (scores.rms_error, scores.p95_error) == pytest.approx(expected)
        assert (errors.rms_error, errors.p95_error) == pytest.approx(expected)
        assert errors.cd == pytest.approx(np.mean(forward**2) + np.mean(backward**2))
    assert scores.y_psnr_db is None
    assert Scores(1, 2, 3).d2_db == 3


def test_a_reference_that_is_divided_among_trials_counts_every_point_once():
    rng = np.random.default_rng(0)
    reference, points = rng.random((20_000, 3)), rng.random((300, 3))
    reference[123] = 1000
    pooled = estimate_point_errors(IndexedCloud(reference), [points] * 4)
    assert pooled.rms_error == pytest.approx(compute_point_errors(reference, points).rms_error)


def test_a_mesh_is_sampled_densely_against_a_dense_cloud():
    """The mean squared distance to N uniform points on an area A is A / (pi N)."""
    cloud = sample_mesh(SQUARE, 30_000, np.random.default_rng(5))
    scores = compare_shapes(SQUARE, cloud)
    assert scores.rms_error**2 == pytest.approx(100 / (np.pi * 30_000), rel=0.05)
    assert scores.cd == pytest.approx((1 + 1 / 8) * scores.rms_error**2 / 50, rel=0.05)
    assert scores.d2_db == MAX_PSNR_DB


def test_against_2048_points_only_the_errors_in_units_use_the_whole_surface():
    cloud = prepare_cloud(SQUARE)
    scores = compare_shapes(SQUARE, Shape(cloud.placement.denormalize(cloud.points)))
    assert scores.cd == 0
    assert 0.4 < scores.rms_error / np.sqrt(100 / 2048) < 0.5  # 0.40 for a hexagonal grid


def test_color_psnr_merges_duplicates_and_averages_equidistant_neighbors():
    """On a grid, where both are common."""
    rng = np.random.default_rng(0)
    clouds = [
        (rng.integers(6, size=(150, 3)) + shift, rng.integers(256, size=(150, 3)))
        for shift in (0.0, 0.5)
    ]
    merged = []
    for points, rgb in clouds:
        unique = np.unique(points, axis=0)
        means = [rgb[(points == point).all(axis=1)].mean(axis=0) for point in unique]
        merged.append((unique, np.floor(means)))
    errors = []
    for (points, rgb), (targets, target_rgb) in (merged, merged[::-1]):
        distances = np.square(points[:, None] - targets).sum(axis=2)
        matched = [target_rgb[row == row.min()].mean(axis=0) for row in distances]
        red, green, blue = (rgb - np.floor(np.add(matched, 0.5))).T / 255
        luma = 0.2126 * red + 0.7152 * green + 0.0722 * blue
        errors.append(np.square([luma, (blue - luma) / 1.8556, (red - luma) / 1.5748]).mean(axis=1))
    scores = compare_shapes(*(Shape(points, colors=rgb / 255) for points, rgb in clouds))
    assert (scores.y_psnr_db, scores.cb_psnr_db, scores.cr_psnr_db) == pytest.approx(
        -10 * np.log10(np.maximum(*errors)), abs=1e-3
    )

import numpy as np
import pytest

from pcwt.geometry.polygons import find_triangle_corners
from pcwt.geometry.shape import Shape


@pytest.mark.parametrize(
    ("outline", "area"),
    [
        ([(0, 0), (2, 0), (2, 1), (1, 2), (0, 1)], 3),
        ([(0, 0), (2, 1), (4, 0), (2, 3)], 4),
        ([(0, 0), (3, 0), (3, 3), (2, 3), (2, 1), (1, 1), (1, 3), (0, 3)], 7),
    ],
)
def test_polygons_are_covered_once_from_any_corner_and_either_side(outline, area):
    points = np.array(outline) @ [[0, 0.6, 0.8], [1, 0, 0]] + 5e6
    rotations = np.array([np.roll(np.arange(len(points)), shift) for shift in range(len(points))])
    polygons = np.concatenate([rotations, rotations[:, ::-1]])
    assert Shape(
        points, polygons.take(find_triangle_corners(points, polygons))
    ).area == pytest.approx(area * len(polygons))

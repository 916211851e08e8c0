import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import pcwt
from pcwt.geometry.viewing import Viewport, find_ceiling_height, find_upright_rotation


@pytest.fixture(scope="module")
def room(repository):
    return pcwt.read_shape(repository / "examples" / "room.ply").points


def test_a_floor_is_leveled_and_a_level_scene_is_unchanged(room):
    np.testing.assert_array_equal(find_upright_rotation(room, "auto"), np.eye(3))
    tilt = Rotation.from_rotvec([2.2, 0.3, 0]).as_matrix()
    rotation = tilt @ find_upright_rotation(room[room[:, 2] < 0.5] @ tilt, "auto")
    assert rotation[2, 2] > 0.999
    assert np.linalg.det(rotation) == pytest.approx(1)


def test_only_a_ceiling_is_cut(room):
    ceiling = room[room[:, 2] == 0] + [0, 0, 2.5]
    assert 1.8 < find_ceiling_height(np.vstack([room, ceiling])) < 2.4
    assert find_ceiling_height(room) == find_ceiling_height(ceiling) == np.inf


def test_the_nearest_point_covers_each_pixel():
    projected = np.array([[2.5, 1.5, 9], [1.5, 1.5, -9], [1.5, 1.5, 0], [1e30, 1.5, 0]])
    indices = Viewport(np.zeros(2), 1, 4, 5).rasterize_points(projected, 1)
    assert indices.tolist() == [[1, 1, 1, 0, -1]] * 3 + [[-1] * 5]

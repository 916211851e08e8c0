import numpy as np
import pytest


def generate_records(point_count, width):
    """The first `width` columns of x, y, z, intensity, ring index and time."""
    random = np.random.default_rng(0)
    points = random.uniform([-50, -50, -2], [50, 50, 1], (point_count, 3))
    attributes = random.random(point_count), np.arange(point_count) % 32, random.random(point_count)
    return np.column_stack([points, *attributes]).astype("<f4")[:, :width]


@pytest.mark.parametrize("point_count", [21, 6000])  # 6000 records divide by every width.
@pytest.mark.parametrize("offset", [0, 60])  # With 60, no value is negative.
@pytest.mark.parametrize(
    ("name", "width"), [("000000.bin", 4), ("a.pcd.bin", 5), ("renamed.bin", 5), ("a.pcd.bin", 4)]
)
def test_kitti_and_nuscenes_sweeps_are_read_exactly(read, name, width, point_count, offset):
    records = generate_records(point_count, width)
    records[:, :3] += offset
    np.testing.assert_array_equal(read(name, records.tobytes()).points, records[:, :3])


@pytest.mark.parametrize(
    "values",
    [
        generate_records(600, 3),
        generate_records(600, 6),
        np.abs(generate_records(600, 3)),
        np.abs(generate_records(600, 6)),
        generate_records(600, 4).astype("<f8"),
        generate_records(600, 4).round().astype("<f8"),
        generate_records(600, 4).astype(">f4"),
        np.arange(600, dtype="<u4"),
        np.random.default_rng(0).normal(size=600).astype("<f4"),
    ],
)
def test_other_binary_layouts_are_rejected(read_error, values):
    assert "not a lidar sweep" in read_error("a.bin", values.tobytes())


@pytest.mark.parametrize(("name", "width"), [("a.bin", 4), ("a.pcd.bin", 5)])
def test_a_partial_record_is_rejected(read_error, name, width):
    assert "truncated" in read_error(name, generate_records(600, width).tobytes()[:-4])

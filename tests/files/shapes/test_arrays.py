import io

import h5py
import numpy as np
import pytest

from pcwt.files.shapes import count_clouds


def build_hdf5(**arrays):
    stream = io.BytesIO()
    with h5py.File(stream, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, compression="gzip")
    return stream.getvalue()


@pytest.mark.parametrize(
    "arrange",
    [
        lambda points: points.T,
        lambda points: points[None].astype(">f4"),
        lambda points: points.T[None],
        lambda points: np.hstack([points, points]),
        lambda points: np.rec.fromarrays(points.T[::-1], names="Z,Y,X"),
    ],
)
def test_layouts(read, points, arrange):
    np.testing.assert_array_equal(read("a.npy", arrange(points)).points, points)
    np.testing.assert_array_equal(read("a.h5", build_hdf5(data=arrange(points))).points, points)


@pytest.mark.parametrize("name", ["a.npy", "a.h5"])
def test_a_batch_gives_its_first_cloud_or_the_one_at_index(
    read, read_error, points, name, tmp_path
):
    batch = np.stack([points, 2 * points, 4 * points])
    content = batch if name == "a.npy" else build_hdf5(data=batch, label=[[0], [1], [2]])
    assert read(name, content).cloud_count == count_clouds(tmp_path / name) == 3
    np.testing.assert_array_equal(read(name, content).points, points)
    np.testing.assert_array_equal(read(name, content, 2).points, 4 * points)
    assert "holds 3 clouds" in read_error(name, content, 3)
    assert "holds 3 clouds" in read_error(name, content, -1)


def test_hdf5_points_are_distinguished_from_other_data_sets(read, read_error, points):
    shape = read(
        "a.h5", build_hdf5(**{"scan/cloud": points, "scan/normals": -points, "label": [1]})
    )
    np.testing.assert_array_equal([shape.points, shape.normals], [points, -points])
    assert "no data set of x, y, z" in read_error("b.h5", build_hdf5(label=[1, 2]))
    assert "several data sets" in read_error("c.h5", build_hdf5(left=points, right=points))


@pytest.mark.parametrize(("count", "cause"), [(4 * 10**9, "the limit"), (10**8, "never written")])
def test_hdf5_that_only_declares_its_points_is_rejected(read_error, count, cause):
    stream = io.BytesIO()
    with h5py.File(stream, "w") as file:
        file.create_dataset("data", (count, 3), "f4", chunks=True)
    assert cause in read_error("a.h5", stream.getvalue())


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.ones(300, np.complex64), "complex"),
        (np.ones((32, 32), np.uint8), "not a point cloud"),
        (np.ones((32, 32, 3), np.uint8), "not a point cloud"),
        (np.ones(300), "not a point cloud"),
        (np.ones((300, 2)), "not a point cloud"),
        (np.ones((5, 2)), "no z"),
        (np.ones((0, 3)), "no points"),
        (np.array({"points": 1}), "pickled"),
    ],
)
def test_other_arrays_are_rejected(read_error, array, cause):
    assert cause in read_error("a.npy", array)

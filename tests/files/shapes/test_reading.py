"""Properties of every format, on files that each format's own library writes."""

import io
import subprocess
import sys

import h5py
import laspy
import numpy as np
import plyfile
import pypcd4
import pytest
import trimesh
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pcwt.errors import PcwtError
from pcwt.files.shapes import SHAPE_SUFFIXES, read_shape, write_cloud

BOX = trimesh.creation.box(bounds=[[1, 2, 3], [3, 5, 7]])
CLOUD = np.random.default_rng(0).integers(-400, 400, (40, 3)) / 8
HYPOTHESIS_SETTINGS = settings(
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def capture_bytes(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def build_ply(text):
    vertices = plyfile.PlyElement.describe(np.rec.fromarrays(CLOUD.T, names="x,y,z"), "vertex")
    return capture_bytes(plyfile.PlyData([vertices], text=text).write)


def build_las(compress):
    data = laspy.create(point_format=3)
    data.header.scales = [0.125] * 3
    data.x, data.y, data.z = CLOUD.T
    return capture_bytes(lambda stream: data.write(stream, do_compress=compress))


def build_pcd(encoding):
    cloud = pypcd4.PointCloud.from_xyz_points(CLOUD)
    return capture_bytes(lambda stream: cloud.save(stream, pypcd4.Encoding(encoding)))


def write_hdf5(stream):
    with h5py.File(stream, "w") as file:
        file["data"] = CLOUD[None]


COLUMNS = capture_bytes(lambda stream: np.savetxt(stream, CLOUD, "%g"))
CLOUDS = {
    "text.ply": build_ply(True),
    "binary.ply": build_ply(False),
    "cloud.xyz": COLUMNS,
    "cloud.pts": b"40\n" + COLUMNS,
    "cloud.csv": b"x,y,z\n" + COLUMNS.replace(b" ", b","),
    "cloud.npy": capture_bytes(lambda stream: np.save(stream, CLOUD)),
    "cloud.las": build_las(False),
    "cloud.laz": build_las(True),
    "text.pcd": build_pcd("ascii"),
    "binary.pcd": build_pcd("binary"),
    "compressed.pcd": build_pcd("binary_compressed"),
    "cloud.h5": capture_bytes(write_hdf5),
    "cloud.glb": trimesh.PointCloud(CLOUD).export(file_type="glb"),
}
MESHES = {
    "text-mesh.ply": BOX.export(file_type="ply", encoding="ascii"),
    "binary-mesh.ply": BOX.export(file_type="ply"),
    "mesh.off": BOX.export(file_type="off").encode(),
    "mesh.obj": BOX.export(file_type="obj").encode(),
    "text.stl": BOX.export(file_type="stl_ascii").encode(),
    "binary.stl": BOX.export(file_type="stl"),
    "mesh.glb": BOX.export(file_type="glb"),
}
FILES = CLOUDS | MESHES
WITHOUT_COUNT = {"cloud.xyz", "cloud.csv", "mesh.obj"}
TEXT = [name for name, content in FILES.items() if content.isascii() and b"\0" not in content]


@pytest.mark.parametrize("name", CLOUDS)
def test_clouds_are_read_exactly(read, name):
    shape = read(f"größe 点云.{name.upper()}", CLOUDS[name])
    assert shape.faces is None
    assert shape.points.dtype == np.float64
    np.testing.assert_array_equal(shape.points, CLOUD)


@pytest.mark.parametrize("name", MESHES)
def test_meshes_have_their_area_and_box(read, name):
    metadata = read(name, MESHES[name]).describe()
    assert (metadata["kind"], metadata["count"], metadata["area"]) == ("mesh", 8, pytest.approx(52))
    assert (metadata["bbox_min"], metadata["bbox_max"]) == ([1, 2, 3], [3, 5, 7])


@pytest.mark.parametrize("name", TEXT)
@pytest.mark.parametrize("line_end", [b"\r\n", b"\r", b" \n\n"])
def test_byte_order_marks_line_ends_and_blank_lines_change_nothing(read, name, line_end):
    saved = b"\xef\xbb\xbf" + FILES[name].replace(b"\n", line_end)
    assert read(name, saved).describe() == read(name, FILES[name]).describe()


@pytest.mark.parametrize("name", sorted(FILES.keys() - WITHOUT_COUNT))
def test_truncated_files_are_rejected_as_such(read_error, name):
    assert "truncated" in read_error(name, FILES[name][: len(FILES[name]) * 4 // 5])


@pytest.mark.parametrize("suffix", SHAPE_SUFFIXES)
def test_empty_and_foreign_files_are_rejected(read_error, suffix):
    assert read_error(f"a{suffix}", b"") == "the file is empty"
    assert "not" in read_error(f"a{suffix}", "These words describe no geometry.\n" * 9)


def test_missing_files_directories_and_unknown_suffixes_are_rejected(tmp_path, read_error):
    with pytest.raises(PcwtError, match=r"absent\.ply: no such file"):
        read_shape(tmp_path / "absent.ply")
    with pytest.raises(PcwtError, match="is a directory"):
        read_shape(tmp_path)
    assert ".ply .off" in read_error("a.step", "1 2 3")
    assert "no cloud at index 1" in read_error("a.xyz", "1 2 3", index=1)


def test_a_missing_extra_gives_the_install_command(read_error, monkeypatch):
    monkeypatch.delitem(sys.modules, "pcwt.files.shapes.las", raising=False)
    monkeypatch.setitem(sys.modules, "laspy", None)
    assert "pip install 'pcwt[formats]'" in read_error("a.las", FILES["cloud.las"])


def test_reading_and_writing_ply_imports_no_slow_package(tmp_path):
    code = (
        "import sys; from pcwt.files.shapes import *;"
        "write_cloud(sys.argv[1], [[1, 2, 3]]); read_shape(sys.argv[1]);"
        "assert not {'numba', 'scipy', 'trimesh', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "a.ply"], check=True)


@pytest.mark.parametrize("name", FILES)
@HYPOTHESIS_SETTINGS
@given(position=st.floats(0, 1), delete_count=st.integers(0, 8), patch=st.binary(max_size=4))
def test_damage_gives_pcwt_error_or_a_finite_shape(read, name, position, delete_count, patch):
    content = FILES[name]
    offset = int(position * len(content))
    try:
        shape = read(name, content[:offset] + patch + content[offset + delete_count :])
    except PcwtError as error:
        assert name in str(error)
    else:
        assert np.isfinite(shape.points).all()
        assert np.isfinite(shape.area)


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".las", ".xyz", ".npy"])
@HYPOTHESIS_SETTINGS
@given(exponent=st.integers(-30, 40), offset=st.floats(-1e8, 1e8))
def test_a_round_trip_keeps_units(tmp_path, suffix, exponent, offset):
    size = 10.0**exponent
    points = (CLOUD / 101 + offset) * size
    (tmp_path / f"a{suffix}").unlink(missing_ok=True)
    write_cloud(tmp_path / f"a{suffix}", points)
    assert np.abs(read_shape(tmp_path / f"a{suffix}").points - points).max() <= 2e-6 * size

import numpy as np
import plyfile
import pytest

from pcwt.errors import PcwtError
from pcwt.files.shapes import write_cloud


@pytest.mark.parametrize(("offset", "dtype"), [(0, "<f4"), (5.4e6, "<f8")])
def test_double_precision_is_used_only_where_needed(tmp_path, points, offset, dtype):
    points = points / 7 + offset
    write_cloud(tmp_path / "a.PLY", points)
    vertices = plyfile.PlyData.read(tmp_path / "a.PLY")["vertex"]
    assert vertices["y"].dtype == dtype
    np.testing.assert_allclose(vertices["y"], points[:, 1], rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "points", "cause"),
    [
        ("a.stl", [[1, 2, 3]], ".ply, .pcd, .las, .laz, .xyz, .npy"),
        ("a.ply", [[1, 2, np.nan]], "NaN"),
    ],
)
def test_invalid_input_writes_nothing(tmp_path, name, points, cause):
    with pytest.raises(PcwtError, match=cause):
        write_cloud(tmp_path / name, points)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.ply", "a.pcd", "a.las", "a.laz"])
def test_a_signed_file_is_replaced_until_it_is_edited(tmp_path, points, name):
    path = tmp_path / name
    write_cloud(path, points)
    write_cloud(path, points + 1)
    path.write_bytes(edited := path.read_bytes()[:-4] + b"edit")
    with pytest.raises(PcwtError, match="force=True"):
        write_cloud(path, points)
    assert path.read_bytes() == edited


@pytest.mark.parametrize("name", ["a.xyz", "a.npy"])
def test_a_format_without_a_signature_is_replaced_only_with_force(tmp_path, points, name):
    write_cloud(tmp_path / name, points)
    original = (tmp_path / name).read_bytes()
    with pytest.raises(PcwtError, match="cannot record their writer"):
        write_cloud(tmp_path / name, points + 1)
    write_cloud(tmp_path / name, points + 1, force=True)
    assert (tmp_path / name).read_bytes() != original

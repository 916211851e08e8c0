"""Colors and intensity, through every reader and writer that has them."""

import io
import struct

import h5py
import laspy
import numpy as np
import plyfile
import pypcd4
import pytest
import trimesh
from PIL import Image

from pcwt.errors import PcwtError
from pcwt.files.shapes import read_shape, write_cloud
from pcwt.geometry.sampling import sample_mesh
from pcwt.geometry.shape import Shape

RNG = np.random.default_rng(1)
RGB = RNG.integers(0, 256, (30, 3))
INTENSITY = RNG.integers(1, 256, 30)
SQUARE = np.array([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
SQUARE_ROWS = "0 0 0\n1 0 0\n1 1 0\n0 1 0\n"
# The top row first, so green is at the square's corner (1, 1).
TEXELS = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 0]]], np.uint8)


def format_rows(*columns, separator=" "):
    rows = np.column_stack(columns)
    return "".join(separator.join(f"{value:.10g}" for value in row) + "\n" for row in rows)


def build_ply(columns, text):
    vertices = np.rec.fromarrays(list(columns.values()), names=list(columns))
    element = plyfile.PlyElement.describe(vertices, "vertex")
    plyfile.PlyData([element], text=text).write(stream := io.BytesIO())
    return stream.getvalue()


def assert_attributes(shape, rgb=RGB, intensity=INTENSITY):
    for actual, expected in ((shape.colors, rgb), (shape.intensity, intensity)):
        assert actual is None if expected is None else actual.dtype == np.float32
    if rgb is not None:
        np.testing.assert_allclose(shape.colors * 255, rgb, atol=0.01)
    if intensity is not None:
        np.testing.assert_allclose(shape.intensity, intensity, rtol=1e-6)


def sample_cloud(mesh):
    return sample_mesh(mesh, 500, np.random.default_rng(0))


def assert_textured_square(mesh):
    cloud = sample_cloud(mesh)
    is_right, is_top = (cloud.points[:, :2] > 0.5).T.astype(int)
    np.testing.assert_array_equal(cloud.colors * 255, TEXELS[1 - is_top, is_right])


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize(("dtype", "scale"), [("u1", 1), ("u2", 257), ("f4", 1), ("f4", 1 / 255)])
def test_ply_colors_of_any_range(read, points, text, dtype, scale):
    columns = dict(zip("xyz", points.T, strict=True)) | {"scalar_Intensity": INTENSITY / 1}
    columns |= zip(("red", "green", "blue"), (RGB * scale).astype(dtype).T, strict=True)
    assert_attributes(read("a.ply", build_ply(columns, text)))


@pytest.mark.parametrize("text", [False, True])
def test_very_dark_8_bit_colors_are_not_taken_for_the_unit_range(read, points, text):
    columns = dict(zip("xyzrgb", [*points.T, *(RGB % 2).astype("u1").T], strict=True))
    assert_attributes(read("a.ply", build_ply(columns, text)), RGB % 2, None)


def test_gaussian_splats_have_their_base_color(read, points):
    coefficients = (RGB / 255 - 0.5) * 2 * np.sqrt(np.pi)
    names = [*"xyz", "f_dc_0", "f_dc_1", "f_dc_2"]
    columns = dict(zip(names, [*points.T, *coefficients.T], strict=True))
    assert_attributes(read("a.ply", build_ply(columns, False)), intensity=None)


@pytest.mark.parametrize(
    ("encoding", "declared_type", "stored_dtype", "alpha"),
    [
        *(("binary", "F", "f4", alpha) for alpha in (0, 255)),  # Opaque colors can be NaN.
        *(("ascii", "F", "f4", alpha) for alpha in (0, 0x4A)),
        *(("ascii", declared_type, "u4", alpha) for declared_type in "UF" for alpha in (0, 255)),
        ("binary", "U", "u4", 255),
    ],
)
def test_pcd_packed_colors(read, points, encoding, declared_type, stored_dtype, alpha):
    packed = (RGB @ [1 << 16, 1 << 8, 1] + (alpha << 24)).astype("u4").view(stored_dtype)
    columns = [*points.T.astype("f4"), packed, INTENSITY.astype("f4")]
    body = np.rec.fromarrays(columns).tobytes()
    if encoding == "ascii":
        body = format_rows(*(column.astype(float) for column in columns)).encode()
    header = f"FIELDS x y z rgb intensity\nSIZE 4 4 4 4 4\nTYPE F F F {declared_type} F\n"
    assert_attributes(read("a.pcd", f"{header}POINTS 30\nDATA {encoding}\n".encode() + body))


@pytest.mark.parametrize("scale", [0, 1, 257])
def test_las_colors_have_8_or_16_bits_or_are_unused(read, points, scale):
    data = laspy.create(point_format=3)
    data.x, data.y, data.z = points.T
    data.red, data.green, data.blue = (RGB * scale).T
    data.intensity = INTENSITY * scale
    data.write(stream := io.BytesIO())
    expected = (RGB, INTENSITY * scale) if scale else (None, None)
    assert_attributes(read("a.las", stream.getvalue()), *expected)


@pytest.mark.parametrize(
    ("header", "columns", "rgb", "intensity"),
    [
        ("", [RGB], RGB, None),
        ("", [RGB / 255], RGB, None),
        ("", [INTENSITY / 256], None, INTENSITY / 256),
        ("30\n", [INTENSITY - 2048, RGB], RGB, INTENSITY - 2048),
        ("", [INTENSITY, RGB], RGB, INTENSITY),
        ("", [RGB, np.full(30, 255)], RGB, None),
        ("", [RGB, np.tile([0, 0.6, -0.8], (30, 1))], RGB, None),
        ("", [RGB - 128], None, None),
        ("x y z B G R Intensity\n", [RGB[:, ::-1], INTENSITY], RGB, INTENSITY),
        ("x y z i\n", [INTENSITY], None, INTENSITY),
    ],
)
def test_text_columns(read, points, header, columns, rgb, intensity):
    assert_attributes(read("a.txt", header + format_rows(points, *columns)), rgb, intensity)


def test_attribute_cells_that_are_not_numbers_do_not_reject_the_geometry(read):
    shape = read("a.csv", "x,y,z,intensity,color\n1,2,3,7,red\n4,5,6,,blue\n")
    assert shape.points.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert_attributes(shape, None, [7, 0])


def test_colmap_sweeps_and_hdf5(read, points):
    rows = format_rows(np.arange(30), points, RGB, np.ones(30))
    assert_attributes(read("points3D.txt", "# POINT3D_ID, X, Y, Z\n" + rows), intensity=None)
    records = np.column_stack([points, INTENSITY / 256]).astype("<f4")
    assert_attributes(read("a.bin", records.tobytes()), None, INTENSITY / 256)
    with h5py.File(stream := io.BytesIO(), "w") as file:
        file["data"], file["rgb"] = [points, points], [0 * RGB, RGB]
        file["intensity"] = [0 * INTENSITY, INTENSITY]
    assert_attributes(read("a.h5", stream.getvalue(), 1))


def test_attributes_follow_their_points_when_non_finite_ones_are_removed(read, points):
    points[0] = np.nan
    assert_attributes(read("a.txt", format_rows(points, INTENSITY, RGB)), RGB[1:], INTENSITY[1:])


@pytest.mark.parametrize("suffix", ["ply", "obj", "glb", "off"])
def test_vertex_colors_are_interpolated(read, suffix):
    colors = (SQUARE * 255).astype(np.uint8)
    content = f"COFF\n4 1 0\n{format_rows(SQUARE, colors, [255] * 4)}4 0 1 2 3\n"
    if suffix != "off":
        mesh = trimesh.Trimesh(SQUARE, [[0, 1, 2], [0, 2, 3]], vertex_colors=colors)
        content = mesh.export(file_type=suffix)
    cloud = sample_cloud(read(f"a.{suffix}", content))
    np.testing.assert_allclose(cloud.colors, cloud.points, atol=1e-6)


PLY_VERTICES = "ply\nformat ascii 1.0\n{}element vertex {}\n" + "".join(
    f"property float {axis}\n" for axis in "xyz"
)
PLY_FACES = "element face {}\nproperty list uchar int vertex_indices\n"
TWO_FACES = f"{SQUARE_ROWS}2 0 0\nnan 0 0\n4 0 1 2 3 255 0 0\n3 0 1 5 9 9 9\n3 1 4 2 0 0 255\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.off", f"OFF\n6 3 0\n{TWO_FACES}"),
        (
            "a.ply",
            PLY_VERTICES.format("", 6)
            + PLY_FACES.format(3)
            + "".join(f"property uchar {channel}\n" for channel in ("red", "green", "blue"))
            + f"end_header\n{TWO_FACES}",
        ),
        (
            "a.obj",
            "mtllib my colors.mtl\nv 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nv 2 0 0\n"
            "usemtl red\nf 1 2 3 4\nusemtl blue\nf 2 5 3\n",
        ),
    ],
)
def test_face_and_material_colors_follow_polygons_of_mixed_sizes(read, tmp_path, name, content):
    (tmp_path / "my colors.mtl").write_text("newmtl blue\nKd 0 0 1\n\nnewmtl red\n\tKd 1 0 0\n")
    cloud = sample_cloud(read(name, content))
    expected = np.where(cloud.points[:, :1] < 1, [1, 0, 0], [0, 0, 1])
    np.testing.assert_array_equal(cloud.colors, expected)


TEXTURED_OBJ = (
    "mtllib a.mtl\nv 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 1\nvt 1 1\nvt 1 0\nvt 0 0\n"
    "usemtl image\nf 1/4 2/-2/1 3/2 -1/1\n"
)


@pytest.mark.parametrize("reference", ["my map.png", r"-clamp off C:\scans\my map.png"])
def test_obj_textures(read, tmp_path, reference):
    (tmp_path / "a.mtl").write_text(f"newmtl image\nKd 0.5 0.5 0.5\nmap_Kd {reference}\n")
    mesh = read("a.obj", TEXTURED_OBJ)
    assert "my map.png" in mesh.missing_files[0]
    assert (sample_cloud(mesh).colors == 0.5).all()
    (tmp_path / "my map.png").write_bytes(b"not an image")
    with pytest.raises(PcwtError, match=r"my map\.png: the texture is damaged"):
        sample_cloud(read("a.obj", TEXTURED_OBJ))
    Image.fromarray(TEXELS).save(tmp_path / "my map.png")
    assert_textured_square(read("a.obj", TEXTURED_OBJ))


@pytest.mark.parametrize("per_corner", [False, True])
def test_ply_textures(read, tmp_path, per_corner):
    Image.fromarray(TEXELS).save(tmp_path / "map.png")
    content = PLY_VERTICES.format("comment TextureFile map.png\n", 4)
    if per_corner:
        content += PLY_FACES.format(1) + "property list uchar float texcoord\nend_header\n"
        content += f"{SQUARE_ROWS}4 0 1 2 3 8 0 0 1 0 1 1 0 1\n"
    else:
        content += f"property float s\nproperty float t\n{PLY_FACES.format(1)}end_header\n"
        content += f"{format_rows(SQUARE, SQUARE[:, :2])}4 0 1 2 3\n"
    assert_textured_square(read("a.ply", content))


def test_glb_textures_and_base_color_factors(read):
    def export_square(**material):
        visual = trimesh.visual.TextureVisuals(
            SQUARE[:, :2], trimesh.visual.material.PBRMaterial(**material)
        )
        return trimesh.Trimesh(SQUARE, [[0, 1, 2], [0, 2, 3]], visual=visual).export(
            file_type="glb"
        )

    assert_textured_square(read("a.glb", export_square(baseColorTexture=Image.fromarray(TEXELS))))
    cloud = sample_cloud(read("a.glb", export_square(baseColorFactor=[255, 51, 0, 255])))
    np.testing.assert_allclose(cloud.colors, np.tile([1, 0.2, 0], (500, 1)), atol=1e-6)


@pytest.mark.parametrize("suffix", ["ply", "pcd", "las", "laz", "xyz", "npy"])
@pytest.mark.parametrize(("rgb", "intensity"), [(RGB, INTENSITY), (RGB, None), (None, INTENSITY)])
def test_writers_store_attributes_and_utm_coordinates(tmp_path, points, suffix, rgb, intensity):
    points = points / 7 + [512_345.678, 5_412_345.678, 301]
    colors = None if rgb is None else rgb / 255
    write_cloud(path := tmp_path / f"a.{suffix}", Shape(points, colors=colors, intensity=intensity))
    shape = read_shape(path)
    assert_attributes(shape, rgb, intensity)
    np.testing.assert_allclose(shape.points, points, rtol=0, atol=1e-6)


def test_written_files_are_read_by_their_formats_libraries(tmp_path, points):
    for suffix in ("pcd", "laz"):
        write_cloud(tmp_path / f"a.{suffix}", Shape(points, None, None, RGB / 255, INTENSITY / 255))
    records = pypcd4.PointCloud.from_path(tmp_path / "a.pcd").pc_data
    unpacked = [struct.unpack("4B", value.tobytes())[2::-1] for value in records["rgb"]]
    np.testing.assert_array_equal(unpacked, RGB)
    data = laspy.read(tmp_path / "a.laz")
    np.testing.assert_allclose(data.header.maxs, points.max(axis=0), atol=1e-5)
    np.testing.assert_array_equal([data.green, data.intensity], [257 * RGB[:, 1], 257 * INTENSITY])


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"colors": RGB}, "colors must be from 0 to 1"),
        ({"colors": RGB[1:] / 255}, r"colors must be real numbers of shape \(30, 3\)"),
        ({"intensity": np.full(30, np.nan)}, "intensity must be finite"),
        ({"faces": np.array([[0, 1, 2]])}, "is a mesh"),
    ],
)
def test_an_invalid_shape_is_not_written(tmp_path, points, attributes, cause):
    with pytest.raises(PcwtError, match=cause):
        write_cloud(tmp_path / "a.ply", Shape(points, **attributes))
    assert not list(tmp_path.iterdir())

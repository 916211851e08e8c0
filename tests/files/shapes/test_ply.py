import struct

import numpy as np
import pytest

XYZ = "property float x\nproperty float y\nproperty float z\n"
CORNERS = "property list uchar int vertex_indices\n"
SQUARE = np.array([[0, 0, 0], [2, 0, 0], [2, 2, 0], [0, 2, 0]], "<f4")
SQUARE_TEXT = "0 0 0\n2 0 0\n2 2 0\n0 2 0\n"


def build_ply(declarations, body, encoding="binary_little_endian"):
    if isinstance(body, str):
        body, encoding = body.encode(), "ascii"
    return f"ply\nformat {encoding} 1.0\n{declarations}end_header\n".encode("latin-1") + body


def test_properties_are_found_by_name_in_either_byte_order(read, points):
    names = ["red", "z", "y", "x", "nx", "ny", "nz"]
    declarations = "comment Größe\n\nelement vertex 30\n"
    declarations += "".join(f"property double {name}\n" for name in names)
    table = np.column_stack([np.ones(30), points[:, ::-1], -points])
    shape = read(
        "a.ply", build_ply(declarations, table.astype(">f8").tobytes(), "binary_big_endian")
    )
    np.testing.assert_array_equal(shape.points, points)
    np.testing.assert_array_equal(shape.normals, -points)
    assert not shape.has_colors  # One channel is not a color.


def test_text_keeps_digits_that_its_declared_type_would_lose(read):
    shape = read("a.ply", build_ply(f"element vertex 1\n{XYZ}", "512017.263 5403005.152 1\n"))
    assert shape.points.tolist() == [[512017.263, 5403005.152, 1]]


@pytest.mark.parametrize(
    "body",
    [
        SQUARE_TEXT + "3 0 1 2\n4 0 1 2 3\n",
        SQUARE.tobytes() + struct.pack("<B3iB4i", 3, 0, 1, 2, 4, 0, 1, 2, 3),
        SQUARE.tobytes() + struct.pack("<B4iB3i", 4, 0, 1, 2, 3, 3, 0, 1, 2),
    ],
)
def test_mixed_polygon_sizes(read, body):
    assert (
        read("a.ply", build_ply(f"element vertex 4\n{XYZ}element face 2\n{CORNERS}", body)).area
        == 6
    )


def test_other_lists_and_elements_are_skipped(read):
    views = "property list uchar int views\n"
    body = struct.pack("<3fBi3fB2i", 1, 2, 3, 1, 7, 4, 5, 6, 2, 7, 8) + struct.pack("<f", 9)
    declarations = f"element vertex 2\n{XYZ}{views}element face 0\nelement camera 1\n"
    for content in (
        build_ply(declarations + "property float f\n", body),
        build_ply(f"element vertex 2\n{views}{XYZ}", "1 7 1 2 3\n2 7 8 4 5 6\n"),
        build_ply(f"element vertex 2\n{XYZ}element range_grid 1\n{CORNERS}", "1 2 3\n4 5 6\n1 0\n"),
    ):
        shape = read("a.ply", content)
        assert (shape.points.tolist(), shape.faces) == ([[1, 2, 3], [4, 5, 6]], None)
    declarations = f"element vertex 4\n{XYZ}element face 1\n{views}{CORNERS}"
    assert read("a.ply", build_ply(declarations, SQUARE_TEXT + "2 9 9 3 0 1 2\n")).area == 2


@pytest.mark.parametrize(
    ("declarations", "body", "cause"),
    [
        (f"element vertex 4000000000\n{XYZ}", SQUARE.tobytes(), "declares 4,000,000,000"),
        (f"element vertex 4000000000\n{XYZ}", SQUARE_TEXT, "declares 4,000,000,000"),
        (f"element vertex -4\n{XYZ}", SQUARE_TEXT, "negative"),
        (f"element vertex 0\n{XYZ}", "", "no points"),
        (f"element vertex 3\n{XYZ}", SQUARE.tobytes(), "12 bytes more"),
        (f"element vertex 3\n{XYZ}", SQUARE_TEXT, "line 11: more rows"),
        (f"element vertex 2\n{XYZ}", "1 2 3\n4 5 6 7\n", "line 9: has 4 values"),
        (f"element vertex 1\n{XYZ}", "nan 1 inf\n", "no finite points"),
        ("element vertex 1\nproperty float x\nproperty float y\n", "1 2\n", "no z"),
        ("element vertex 1\nproperty real x\n", "1\n", "bad header: line 4"),
        (f"element vertex 4\n{XYZ}element face 1\n{CORNERS}", SQUARE_TEXT + "3 0 1 4", "index 4"),
        (f"element vertex 4\n{XYZ}element face 1\n{CORNERS}", SQUARE_TEXT + "3 0 1 -1", "index -1"),
    ],
)
def test_invalid_files(read_error, declarations, body, cause):
    assert cause in read_error("a.ply", build_ply(declarations, body))


@pytest.mark.parametrize("type_name", ["int64", "uint64"])
def test_64_bit_integers(read, type_name):
    declarations = f"element vertex 4\nproperty {type_name} time\n{XYZ}"
    declarations += f"element face 2\nproperty list {type_name} {type_name} vertex_indices\n"
    binary = b"".join(struct.pack("<q3f", 2**62, *point) for point in SQUARE)
    text = "".join(f"{2**62} {line}\n" for line in SQUARE_TEXT.splitlines())
    faces = [3, 0, 1, 2, 4, 0, 1, 2, 3]
    for body in (binary + struct.pack("<9q", *faces), text + "3 0 1 2\n4 0 1 2 3\n"):
        shape = read("a.ply", build_ply(declarations, body))
        assert (shape.points.tolist(), shape.area) == (SQUARE.tolist(), 6)


@pytest.mark.parametrize("values_per_line", [1, 2, 5, 100])
def test_text_rows_may_wrap_or_share_lines(read, read_error, values_per_line):
    declarations = f"element vertex 4\n{XYZ}element face 2\n{CORNERS}"
    tokens = (SQUARE_TEXT + "3 0 1 2 4 0 1 2 3").split()
    body = "\n".join(
        " ".join(tokens[start : start + values_per_line])
        for start in range(0, len(tokens), values_per_line)
    )
    shape = read("a.ply", build_ply(declarations, body))
    assert (shape.points.tolist(), shape.area) == (SQUARE.tolist(), 6)
    cause = read_error("a.ply", build_ply(declarations, body[:-2]))
    assert "truncated" in cause or cause == "line 10: has 5 values where 3 are expected"
    assert read_error("a.ply", build_ply(declarations, body + " 0"))


@pytest.mark.parametrize(
    "strips",
    [[[0, 1, 3, 2]], [[0, 1, 3, -1, 1, 3, 2, -1]], [[0, 1, 3], [1, 1, 3, 2]]],
)
def test_triangle_strips(read, strips):
    declarations = f"element vertex 4\n{XYZ}element tristrips {len(strips)}\n"
    declarations += "property list int int vertex_indices\n"
    rows = [[len(strip), *strip] for strip in strips]
    text = SQUARE_TEXT + "".join(" ".join(map(str, row)) + "\n" for row in rows)
    for body in (text, SQUARE.tobytes() + np.concatenate(rows).astype("<i4").tobytes()):
        shape = read("a.ply", build_ply(declarations, body))
        assert (len(shape.faces), shape.area) == (2, 4)

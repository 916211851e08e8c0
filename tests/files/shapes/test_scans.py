import io
import struct

import laspy
import numpy as np
import pytest

UTM = np.array([[512017.263, 5403005.152, 280.5], [511990.388, 5403011.152, 281.875]])


def build_pcd(count, encoding, body, fields="FIELDS x y z\nSIZE 4 4 4\nTYPE F F F"):
    return f"# .PCD\nVERSION .5\n{fields}\nPOINTS {count}\nDATA {encoding}\n".encode() + body


def write_las(point_format, compress, withheld=(False, False)):
    data = laspy.create(point_format=point_format)
    data.header.scales, data.header.offsets = [0.001] * 3, [5e5, 5.4e6, 0]
    data.x, data.y, data.z = UTM.T
    data.withheld = np.array(withheld)
    stream = io.BytesIO()
    data.write(stream, do_compress=compress)
    return stream.getvalue()


def test_old_pcd_text_with_tabs_keeps_its_digits(read):
    body = "".join(f"9 9\t{x}\t{y}\t{z} \n" for x, y, z in UTM).encode()
    fields = "FIELDS pair x y z\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 2 1 1 1"
    np.testing.assert_array_equal(read("a.pcd", build_pcd(2, "ascii", body, fields)).points, UTM)


def test_pcd_padding_and_missing_cells(read):
    body = struct.pack("<8f", 1, 2, 3, 0, np.nan, np.nan, np.nan, 0)
    fields = "FIELDS x y z _\nSIZE 4 4 4 1\nTYPE F F F U\nCOUNT 1 1 1 4"
    shape = read("a.pcd", build_pcd(2, "binary", body, fields))
    assert (shape.points.tolist(), shape.non_finite_count) == ([[1, 2, 3]], 1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (build_pcd(4 * 10**9, "binary", bytes(24)), "declares 4,000,000,000"),
        (build_pcd(10**8, "binary_compressed", struct.pack("<IIi", 4, 12 * 10**8, 0)), "damaged"),
        (build_pcd(1, "ascii", b"1 2 3\n4 5 6\n"), "more rows"),
        (build_pcd(1, "ascii", b"1\n", "FIELDS rgb\nSIZE 4\nTYPE F"), "no x, y, z"),
        (build_pcd(-1, "ascii", b"1 2 3\n"), "bad header"),
    ],
)
def test_invalid_pcd(read_error, content, cause):
    assert cause in read_error("a.pcd", content)


@pytest.mark.parametrize("compress", [False, True])
def test_las_scale_and_offset(read, compress):
    np.testing.assert_allclose(read("a.las", write_las(6, compress)).points, UTM, rtol=0, atol=1e-6)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("offset", [100, 247])  # the numbers of header records and of points
def test_las_that_declares_billions_is_rejected(read_error, compress, offset):
    content = bytearray(write_las(6, compress))
    struct.pack_into("<I", content, offset, 4 * 10**9)
    assert "4,000,000,000" in read_error("a.las", bytes(content))


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_pcd_empty_fields_and_punctuation_in_names(read, encoding):
    fields = "FIELDS a_#2 _ t[s] x ring y größe(m) z\nSIZE 4 1 4 4 2 4 4 4\n"
    fields += "TYPE F U F F U F F F\nCOUNT 1 0 2 1 0 1 1 1"
    body = b"9 9 9 1 2 9 3\n" if encoding == "ascii" else struct.pack("<7f", 9, 9, 9, 1, 2, 9, 3)
    assert read("a.pcd", build_pcd(1, encoding, body, fields)).points.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("point_format", [1, 6])  # The flag is in a different byte in each.
def test_withheld_las_points_are_omitted(read, read_error, point_format, compress):
    shape = read("a.las", write_las(point_format, compress, [True, False]))
    np.testing.assert_allclose(shape.points, UTM[1:], rtol=0, atol=1e-6)
    assert "Withheld" in read_error("a.las", write_las(point_format, compress, [True, True]))


def test_las_1_0_has_no_withheld_flag(read):
    content = bytearray(write_las(1, False, [True, False]))
    content[25] = 0  # the minor version
    assert len(read("a.las", bytes(content)).points) == 2


@pytest.mark.parametrize("layout", ["pointwise", "appended offset", "unset offset", "interrupted"])
def test_laz_without_a_leading_chunk_table_offset(read, read_error, layout):
    content = write_las(1, True)
    (start,) = struct.unpack_from("<I", content, 96)
    (table_offset,) = struct.unpack_from("<q", content, start)
    header, chunk = bytearray(content[:start]), content[start + 8 : table_offset]
    if layout == "pointwise":
        header[header.index(b"laszip encoded") + 52] = 1  # the compressor
    body = {
        "pointwise": chunk,
        "appended offset": struct.pack("<q", -1) + content[start + 8 :] + content[start:][:8],
        "unset offset": struct.pack("<q", -1) + chunk,
        "interrupted": struct.pack("<q", start) + chunk,
    }[layout]
    np.testing.assert_allclose(read("a.laz", bytes(header) + body).points, UTM, rtol=0, atol=1e-6)
    assert "truncated" in read_error("a.laz", bytes(header) + body[: len(chunk) - 6])

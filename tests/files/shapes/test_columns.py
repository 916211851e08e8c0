import numpy as np
import pytest


def format_table(points, row, comma=False):
    def format_number(value):
        return f"{value:g}".replace(".", "," if comma else ".")

    return "".join(
        row.format(*map(format_number, point), i=i) + "\n" for i, point in enumerate(points)
    )


@pytest.mark.parametrize("repeats", [1, 60])  # large files take another path
@pytest.mark.parametrize(
    ("header", "row", "comma"),
    [
        ("", "  {}   {}\t{} ", False),
        ("", "{}, {}, {}", False),
        ("", "{}|{}|{}", False),
        ("", "{},{},{},", False),
        ("", "{} {} {} 255 0 0 # red", False),
        ("", "P{i},{},{},{},oak tree", False),
        ("", "{},{},{}\n,,", False),
        ("Scan of room 12, Größe\n\n", "{} {} {}", False),
        ("Survey,,,\n,,,\nid,Z,Y,X\n,m,m,m\n", "{i},{2},{1},{0}", False),
        (",x,y,z\n", "{i},{},{},{}", False),
        (",0,1,2\n", "{i},{},{},{}", False),
        ("0,1,2\n", "{},{},{}", False),
        ("a,b,c\n", "{},{},{}", False),
        ("//X,Y,Z,R,G,B\n", "{},{},{},1,2,3", False),
        ("# time x y z\n", "{i} {} {} {}", False),
        ("Id X (m) Y (m) Z (m)\n", "{i} {} {} {}", False),
        ("Point\tNorthing\tEasting\tElevation\tNote\n", "{i}\t{1}\t{0}\t{2}\t", False),
        ('"","x","y","z"\n', '"{i}",{},{},{}', False),
        ("sep=;\nX;Y;Z\n", "{};{};{}", True),
        ("", "{};{};{};255;0;0", True),
        ("", "{}\t{}\t{}", True),
        ("", "{} {} {}", True),
        ("x,y,z\n", '"{}","{}","{}"', True),
    ],
)
def test_table_dialects_are_read_exactly(read, points, header, row, comma, repeats):
    points = np.tile(points, (repeats, 1))
    np.testing.assert_array_equal(
        read("a.csv", header + format_table(points, row, comma)).points, points
    )


def test_irregular_rows_after_the_head_of_a_large_file_are_detected(read, read_error, points):
    text = format_table(np.tile(points, (60, 1)), "{} {} {}")
    assert len(read("a.xyz", text + "# more\n1 2 3\n").points) == 1801
    assert read_error("a.xyz", text + "1 two 3\n" + text) == "line 1801: 'two' is not a number"
    assert "declares 1,801" in read_error("a.pts", "1801\n" + text)


def test_unit_vectors_are_normals_and_other_triples_are_colors(read, points):
    shape = read("a.txt", format_table(points, "{},{},{},0,0.6,-0.8"))
    assert (shape.normals[0].tolist(), shape.has_colors) == ([0, 0.6, -0.8], False)
    shape = read("a.txt", format_table(points, "{} {} {} 0.5 0.5 0.5"))
    assert (shape.normals, shape.has_colors) == (None, True)


def test_pts_may_hold_several_scans(read):
    assert read("a.pts", "1\n1 2 3\n2\n4 5 6\n7 8 9\n").points[:, 0].tolist() == [1, 4, 7]


def test_non_finite_rows_are_dropped_and_counted(read):
    shape = read("a.xyz", "nan nan nan\n1 2 \N{MINUS SIGN}3\n4 -inf 6\n1 2 -1.#IND00\n")
    assert (shape.points.tolist(), shape.non_finite_count) == ([[1, 2, -3]], 3)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1 2\n3 4\n5 6\n", "line 1: has 2 numbers"),
        ("1 oops 3\n4 5 6\n", "line 1: 'oops' is not a number"),
        ("x,y,z\n#DIV/0!,2,3\n4,5,6\n", "line 2: 'DIV/0!' is not a number"),
        ("1,2,3\n\n4,,6\n7,8,9\n", "line 3: value 2 is empty"),
        ("1 2 3\n4 5", "line 2: has 2 values where 3 are expected, so the file may be truncated"),
        ("1,5.5,6,7\n2,1.5,6,7\n3,2.5,6,7\n4,0.5,6,7\n", "row number"),
        ("id,x,y\n1,2.5,3\n", "does not name columns x, y and z"),
        ("t,u,v,w\n1,2.5,3,4\n", "does not name columns x, y and z"),
        ("x,y,z\n1,5,2,5,3,5\n", "names 3 columns, but the rows have 6"),
        ("1,50,2,05,3,25\n", "commas seem to be inside numbers"),
        ("1,250\t300\t2,500\n", "'1,250' could mark decimals or thousands"),
        ("1.250;3,5;2\n", "'1.250' could mark decimals or thousands"),
        ("1,234.5;2.5;3.5\n", "line 1"),
        ("5,403,005.1 1,200,300.2 1,000.5\n1 2 3\n", "line 1"),
        ("1.5 2.5 3.5,10,20,30\n", "line 1"),
        ("1 2 3\n".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_invalid_and_ambiguous_tables(read_error, content, cause):
    assert cause in read_error("a.txt", content)


COLMAP_HEADER = (
    "# 3D point list with one line of data per point:\n"
    "#   POINT3D_ID, X, Y, Z, R, G, B, ERROR, TRACK[] as (IMAGE_ID, POINT2D_IDX)\n"
    "# Number of points: 30, mean track length: 2.5\n"
)


def format_rows_with_ids(points, get_suffix=lambda index: ""):
    ids = np.random.default_rng(0).permutation(len(points))
    return "".join(
        f"{point_id} {x} {y} {z}{get_suffix(index)}\n"
        for index, (point_id, (x, y, z)) in enumerate(zip(ids, points, strict=True))
    )


@pytest.mark.parametrize("repeats", [1, 60])
@pytest.mark.parametrize("header", [COLMAP_HEADER, ""])
@pytest.mark.parametrize("track_lengths", [[0], [2], [3, 2, 5]])
def test_colmap_points(read, points, header, track_lengths, repeats):
    def get_suffix(index):
        return " 9 8 7 0.6" + " 1 503" * track_lengths[index % len(track_lengths)]

    points = np.tile(points, (repeats, 1))
    shape = read("points3D.txt", header + format_rows_with_ids(points, get_suffix))
    np.testing.assert_array_equal(shape.points, points)
    assert shape.has_colors


@pytest.mark.parametrize("header", ["# id,x,y,z", "# label, X, Y, Z", "# ID X Y Z and more"])
def test_a_header_comment_may_differ_from_the_rows_in_separator_or_length(read, points, header):
    shape = read("a.txt", f"{header}\n{format_rows_with_ids(points)}")
    np.testing.assert_array_equal(shape.points, points)


def test_unordered_ids_without_a_header_are_rejected(read_error, points):
    assert "could be x, an ID" in read_error("a.txt", format_rows_with_ids(points))

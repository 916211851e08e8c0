import numpy as np
import pytest
import trimesh

SQUARE = "0 0 0\n2 0 0\n2 2 0\n0 2 0\n"
OBJ_SQUARE = "v 0 0 0\nv 2 0 0\nv 2 2 0\nv 0 2 0\n"


@pytest.mark.parametrize(
    "header", ["OFF\n4 2 0", "OFF4 2 0", "OFF 4 2 0", "# by hand\nOFF # it is\n\n4\t2 # counts"]
)
def test_off_headers(read, header):
    assert read("a.off", f"{header}\n{SQUARE}3 0 1 2 255 0 0\n4 0 1 2 3 # a quad\n").area == 6


def test_off_normals_and_colors(read):
    shape = read("a.off", "CNOFF\n1 0 0\n1 2 3 0 0 1 9 9 9 255\n")
    assert (shape.faces, shape.normals.tolist(), shape.has_colors) == (None, [[0, 0, 1]], True)


def test_obj_slashes_negative_indices_and_continued_lines(read):
    text = f"mtllib absent.mtl\n{OBJ_SQUARE}vt 0 0\nf 1/1/1 2//1 \\\n 3 4\n"
    text += "o next\nv 0 0 5\nv 1 0 5\nv 0 1 5\nf -3 -2 -1\nv 9 9 9\n"
    shape = read("a.obj", text)
    assert (len(shape.points), shape.area) == (8, 4.5)


def test_faces_of_a_non_finite_vertex_are_removed(read):
    shape = read("a.off", f"OFF\n5 2 0\nnan 0 0\n{SQUARE}3 0 1 2\n3 1 2 3\n")
    assert (shape.non_finite_count, shape.faces.tolist(), shape.area) == (1, [[0, 1, 2]], 2)


@pytest.mark.parametrize("size", [1e-12, 1e12])
@pytest.mark.parametrize("kind", ["stl", "stl_ascii", "glb"])
def test_tiny_and_huge_meshes_keep_their_vertices(read, kind, size):
    box = trimesh.creation.box()
    content = trimesh.Trimesh(box.vertices * size, box.faces, process=False).export(file_type=kind)
    shape = read(f"a.{kind[:3]}", content)
    assert (len(shape.points), shape.area / size**2) == (8, pytest.approx(6))


def test_keywords_in_stl_names_are_ignored(read):
    box = trimesh.creation.box()
    assert read("a.stl", b"solid" + box.export(file_type="stl")[5:]).area == 6
    text = box.export(file_type="stl_ascii").replace("solid", "solid vertex of a solid", 1)
    assert read("a.stl", f"{text}\n{text.upper()}").area == 12


def test_stl_normals_are_ignored(read, caplog):
    facet = "facet normal -1.#IND 0 0\nouter loop\nvertex 0 0 0\nvertex 2 0 0\nvertex 0 2 0\n"
    assert read("a.stl", f"solid\n{facet}endloop\nendfacet\nendsolid\n").area == 2
    assert not caplog.records


def test_glb_nodes_transform_their_meshes(read):
    scene = trimesh.Scene()
    scene.add_geometry(trimesh.creation.box(), geom_name="box")
    moved = trimesh.transformations.scale_and_translate(2, [10, 0, 0])
    scene.graph.update("copy", matrix=moved, geometry="box")
    shape = read("a.glb", scene.export(file_type="glb"))
    assert shape.area == 30
    np.testing.assert_array_equal(shape.points.max(axis=0), [11, 1, 1])


def test_compressed_glb_is_rejected(read_error):
    def require_draco(tree):
        tree["extensionsRequired"] = ["KHR_draco_mesh_compression"]

    content = trimesh.creation.box().export(file_type="glb", tree_postprocessor=require_draco)
    assert "without compression" in read_error("a.glb", content)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.off", f"OFF\n4 1 0\n{SQUARE}3 2 3 4\n", "index 4 is out of range"),
        ("a.off", f"OFF\n4 1 0\n{SQUARE}3 0 1\n", "truncated"),
        ("a.off", f"OFF\n4 1 0\n{SQUARE}3 0 1 1.5\n", "not an integer"),
        ("a.off", f"OFF\n4 1 0\n{SQUARE}4000000000 0 1 2\n", "vertex count"),
        ("a.off", f"OFF\n3 0 0\n{SQUARE}", "line 6: more rows"),
        ("a.obj", f"{OBJ_SQUARE}f 0 1 2\n", "index 0 is out of range"),
        ("a.obj", f"{OBJ_SQUARE}f 1 2", "truncated"),
        ("a.obj", f"{OBJ_SQUARE}f 1 2 3\nf 1/1 /2 3/3\n", "line 6: a face's vertex indices"),
        ("a.obj", f"{OBJ_SQUARE}f 1 2 3.5\n", "3.5 is not an integer"),
        ("a.obj", "v 1 2 3\nv 1,5 2 3\nv 4 5 6\n", "line 2: '1,5' is not a number"),
        ("a.stl", bytes(80) + b"\xff\xff\xff\xff" + bytes(50), "declares 4,294,967,295"),
    ],
)
def test_invalid_files(read_error, name, content, cause):
    assert cause in read_error(name, content)

"""glTF features, on files that are built from the specification's JSON."""

import json
import struct

import numpy as np
import pytest

TRIANGLE = np.array([[0, 0, 0], [2, 0, 0], [0, 1, 0]], "<f4")
SQUARE = np.array([[0, 0, 0], [2, 0, 0], [2, 2, 0], [0, 2, 0]], "<f4")
QUARTER_TURN_Z = [0, 0, 0.5**0.5, 0.5**0.5]
COMPONENT_TYPES = {"u1": 5121, "i2": 5122, "u2": 5123, "f4": 5126}
ACCESSOR_TYPES = {1: "SCALAR", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


def build_glb(arrays, nodes=({"mesh": 0},), primitive=(), mesh=(), overrides=(), **document):
    """A GLB file with an accessor for each of `arrays`, of which the first is POSITION."""
    binary, views, accessors = b"", [], []
    for index, array in enumerate(arrays):
        views.append({"buffer": 0, "byteOffset": len(binary), "byteLength": array.nbytes})
        binary += array.tobytes() + bytes(-array.nbytes % 4)
        accessor = {
            "bufferView": index,
            "componentType": COMPONENT_TYPES[array.dtype.str[1:]],
            "count": len(array),
            "type": ACCESSOR_TYPES[array[0].size],
        }
        accessors.append(accessor | dict(overrides).get(index, {}))
    defaults = {
        "asset": {"version": "2.0"},
        "buffers": [{"byteLength": len(binary)}],
        "bufferViews": views,
        "accessors": accessors,
        "meshes": [
            {"primitives": [{"attributes": {"POSITION": 0}, **dict(primitive)}], **dict(mesh)}
        ],
        "nodes": nodes,
        "scenes": [{"nodes": [0]}],
    }
    text = json.dumps(defaults | document).encode()
    text += b" " * (-len(text) % 4)
    body = struct.pack("<I4s", len(text), b"JSON") + text
    body += struct.pack("<I4s", len(binary), b"BIN\0") + binary
    return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body


def assert_points(shape, expected):
    np.testing.assert_allclose(shape.points, expected, atol=1e-6)


def test_instance_transforms_apply_before_the_node_transform(read):
    attributes = {"TRANSLATION": 1, "ROTATION": 2, "SCALE": 3}
    extensions = {"EXT_mesh_gpu_instancing": {"attributes": attributes}}
    trs = [[0, 0, 0], [5, 0, 0]], [[0, 0, 0, 1], QUARTER_TURN_Z], [[1, 1, 1], [3, 1, 1]]
    nodes = [{"mesh": 0, "scale": [2, 2, 2], "extensions": extensions}]
    shape = read("a.glb", build_glb([TRIANGLE, *map(np.float32, trs)], nodes))
    assert_points(shape, [*2 * TRIANGLE, [10, 0, 0], [10, 12, 0], [8, 0, 0]])
    assert shape.area == pytest.approx(16)


def test_joints_position_a_skinned_mesh_and_its_node_does_not(read):
    joints = np.uint8([[0, 1, 0, 0]] * 3)
    weights = np.uint8([[255, 0, 0, 0], [0, 255, 0, 0], [51, 204, 0, 0]])
    inverse_binds = np.tile(np.eye(4, dtype="<f4"), (2, 1, 1))
    inverse_binds[1, 3, 0] = -1  # column-major: a translation along x
    nodes = [
        {"children": [1, 2], "translation": [0, 0, 7]},
        {"mesh": 0, "skin": 0, "translation": [99, 0, 0]},
        {"children": [3]},
        {"rotation": QUARTER_TURN_Z},
    ]
    content = build_glb(
        [TRIANGLE, joints, weights, inverse_binds],
        nodes,
        {"attributes": {"POSITION": 0, "JOINTS_0": 1, "WEIGHTS_0": 2}},
        overrides={2: {"normalized": True}},
        skins=[{"joints": [2, 3], "inverseBindMatrices": 3}],
    )
    assert_points(read("a.glb", content), [[0, 0, 7], [0, 1, 7], [-0.8, -0.6, 7]])


@pytest.mark.parametrize(("node", "weight"), [({}, 0.5), ({"weights": [2]}, 2)])
def test_morph_weights_of_the_node_override_those_of_the_mesh(read, node, weight):
    arrays = [TRIANGLE, np.ones_like(TRIANGLE)]
    primitive = {"targets": [{"POSITION": 1}]}
    content = build_glb(arrays, [{"mesh": 0, **node}], primitive, {"weights": [0.5]})
    assert_points(read("a.glb", content), TRIANGLE + weight)


def test_meshes_on_and_under_a_camera_node_are_read(read):
    matrix = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 4, 4, 4, 1]
    nodes = [{"camera": 0, "mesh": 0, "matrix": matrix, "children": [1]}]
    nodes += [{"mesh": 0, "translation": [1, 1, 1]}, {"mesh": 0}]  # The last is in no scene.
    assert_points(read("a.glb", build_glb([TRIANGLE], nodes)), [*TRIANGLE + 4, *TRIANGLE + 5])


@pytest.mark.parametrize(("mode", "indices"), [(5, [0, 1, 3, 2]), (6, [0, 1, 2, 3])])
def test_triangle_strips_and_fans(read, mode, indices):
    content = build_glb([SQUARE, np.uint16(indices)], primitive={"mode": mode, "indices": 1})
    assert read("a.glb", content).area == 4


def test_point_indices_select_vertices(read):
    content = build_glb([SQUARE, np.uint8([3, 1])], primitive={"mode": 0, "indices": 1})
    assert_points(read("a.glb", content), SQUARE[[3, 1]])


def test_sparse_quantized_and_interleaved_positions(read):
    sparse = {
        "count": 1,
        "indices": {"bufferView": 1, "componentType": 5121},
        "values": {"bufferView": 2},
    }
    arrays = [TRIANGLE, np.uint8([2]), np.float32([[7, 8, 9]])]
    shape = read("a.glb", build_glb(arrays, overrides={0: {"sparse": sparse}}))
    assert_points(shape, [*TRIANGLE[:2], [7, 8, 9]])
    content = build_glb(
        [np.int16([[9, 0, 0, 0], [9, 32767, 0, 0], [9, 0, -32768, 0]])],
        overrides={0: {"type": "VEC3", "normalized": True, "byteOffset": 2}},
        bufferViews=[{"buffer": 0, "byteLength": 24, "byteStride": 8}],
        extensionsRequired=["KHR_mesh_quantization", "KHR_materials_unlit"],
    )
    assert_points(read("a.glb", content), [[0, 0, 0], [1, 0, 0], [0, -1, 0]])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"extensionsRequired": ["VENDOR_displacement"]}, "extension 'VENDOR_displacement'"),
        ({"buffers": [{"uri": "a.bin", "byteLength": 36}]}, "external buffer 'a.bin'"),
        ({"nodes": [{"mesh": 0, "children": [0]}]}, "cycle"),
        ({"nodes": [{"mesh": -1}]}, "meshes[-1] does not exist"),
        ({"nodes": [{"mesh": 0, "skin": 0}]}, "no JOINTS_0"),
        ({"overrides": {0: {"count": 6}}}, "damaged"),
        ({"overrides": {0: {"count": 4 * 10**9}}}, "4,000,000,000"),
    ],
)
def test_unsupported_and_damaged_files_are_rejected(read_error, arguments, cause):
    assert cause in read_error("a.glb", build_glb([TRIANGLE], **arguments))

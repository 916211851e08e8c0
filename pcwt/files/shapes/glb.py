"""Binary glTF 2.0: the default scene's triangles and points, in world coordinates.

Evaluated here because trimesh ignores instancing, skins, morph weights, sparse accessors and
meshes on camera nodes without reporting it.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pcwt.files.shapes.checks import FormatError, check_count_limit
from pcwt.files.shapes.faces import validate_vertex_indices
from pcwt.files.shapes.glb_container import Container, Json
from pcwt.files.shapes.glb_materials import MaterialCollector
from pcwt.geometry.polygons import triangulate_strip
from pcwt.geometry.shape import Shape

_POINTS, _TRIANGLES, _TRIANGLE_STRIP, _TRIANGLE_FAN = 0, 4, 5, 6
_SUPPORTED_MODES = (_POINTS, _TRIANGLES, _TRIANGLE_STRIP, _TRIANGLE_FAN)
_IDENTITY_TRS = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}


def read_file(path: Path) -> Shape:
    container = Container(path.read_bytes())
    world_matrices = _compute_world_matrices(container)
    point_parts, face_parts = [np.empty((0, 3))], [np.empty((0, 3), np.int64)]
    vertex_count = face_count = 0
    materials = MaterialCollector(container, path)
    for node_index, node, mesh in _iterate_mesh_nodes(container):
        # The joints alone position a skinned mesh; its own node's transform is ignored.
        node_matrix = np.eye(4) if "skin" in node else world_matrices[node_index]
        matrices = node_matrix @ _read_instance_matrices(container, node)
        for primitive in mesh["primitives"]:
            attributes = primitive["attributes"]
            mode = primitive.get("mode", _TRIANGLES)
            if mode not in _SUPPORTED_MODES or "POSITION" not in attributes:
                continue
            points = _read_positions(container, primitive, node.get("weights", mesh.get("weights")))
            if "skin" in node:
                points = _apply_skin(container, node["skin"], attributes, points, world_matrices)
            vertex_indices, faces = _read_topology(container, primitive, len(points))
            points = points[vertex_indices]
            check_count_limit(vertex_count + len(matrices) * len(points), "vertices")
            check_count_limit(face_count := face_count + len(matrices) * len(faces), "faces")
            instances = points @ matrices[:, :3, :3].mT + matrices[:, None, :3, 3]
            offsets = vertex_count + len(points) * np.arange(len(matrices))
            point_parts.append(instances.reshape(-1, 3))
            face_parts.append((faces + offsets[:, None, None]).reshape(-1, 3))
            vertex_count += len(point_parts[-1])
            materials.add_primitive(primitive, vertex_indices, faces, len(matrices))
    return materials.attach_colors(Shape(np.concatenate(point_parts), np.concatenate(face_parts)))


def _find_root_nodes(container: Container) -> list[int]:
    nodes = container.document.get("nodes", ())
    children = [child for node in nodes for child in node.get("children", ())]
    if len(set(children)) < len(children):
        raise FormatError("damaged: a node has more than one parent")
    return sorted(set(range(len(nodes))).difference(children))


def _compute_world_matrices(container: Container) -> dict[int, np.ndarray]:
    """Each node's transform (4, 4), for all nodes, since a joint can be outside the scene."""
    world_matrices = {}
    stack = [(index, np.eye(4)) for index in _find_root_nodes(container)]
    while stack:
        index, parent_matrix = stack.pop()
        node = container.get_item("nodes", index)
        if "matrix" in node:
            matrix = np.array(node["matrix"], np.float64).reshape(4, 4).T
        else:
            trs = [np.array([node.get(key, default)]) for key, default in _IDENTITY_TRS.items()]
            matrix = _compose_matrices(*trs)[0]
        world_matrices[index] = parent_matrix @ matrix
        stack += [(child, world_matrices[index]) for child in node.get("children", ())]
    if len(world_matrices) < len(container.document.get("nodes", ())):
        raise FormatError("damaged: its node hierarchy has a cycle")
    return world_matrices


def _iterate_mesh_nodes(container: Container) -> Iterator[tuple[int, Json, Json]]:
    """The index, node and mesh of each visible node of the default scene that has a mesh."""
    if container.document.get("scenes"):
        scene = container.get_item("scenes", container.document.get("scene", 0))
        stack = list(scene.get("nodes", ()))
    else:
        stack = _find_root_nodes(container)
    visited = set()  # Some exporters also list child nodes as roots of the scene.
    while stack:
        index = stack.pop()
        node = container.get_item("nodes", index)
        is_visible = node.get("extensions", {}).get("KHR_node_visibility", {}).get("visible", True)
        if is_visible and index not in visited:
            visited.add(index)
            stack += node.get("children", ())
            if "mesh" in node:
                yield index, node, container.get_item("meshes", node["mesh"])


def _compose_matrices(
    translations: np.ndarray, quaternions: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """Matrices (N, 4, 4) that scale, rotate and translate. Arguments have 1 or N rows."""
    from scipy.spatial.transform import Rotation

    linear = Rotation.from_quat(quaternions.astype(np.float64)).as_matrix() * scales[:, None]
    matrices = np.tile(np.eye(4), (max(len(linear), len(translations)), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = linear, translations
    return matrices


def _read_instance_matrices(container: Container, node: Json) -> np.ndarray:
    """The transforms (N, 4, 4) of EXT_mesh_gpu_instancing, or one identity without it."""
    instancing = node.get("extensions", {}).get("EXT_mesh_gpu_instancing")
    if not instancing:
        return np.eye(4)[None]
    accessors = instancing["attributes"]
    trs = [
        container.read_accessor(accessors[key.upper()])
        if key.upper() in accessors
        else np.array([default])
        for key, default in _IDENTITY_TRS.items()
    ]
    return _compose_matrices(*trs)


def _read_positions(
    container: Container, primitive: Json, morph_weights: list[float] | None
) -> np.ndarray:
    """A primitive's vertices (N, 3), with its morph targets added at `morph_weights`."""
    index = primitive["attributes"]["POSITION"]
    if not {"bufferView", "sparse"} & container.get_item("accessors", index).keys():
        raise FormatError("has positions without data; export it without compression")
    points = container.read_accessor(index).astype(np.float64)
    for weight, target in zip(morph_weights or (), primitive.get("targets", ()), strict=False):
        if weight and "POSITION" in target:
            points += weight * container.read_accessor(target["POSITION"]).astype(np.float64)
    return points


def _apply_skin(
    container: Container,
    skin_index: int,
    attributes: Json,
    points: np.ndarray,
    world_matrices: dict[int, np.ndarray],
) -> np.ndarray:
    """`points` (N, 3) in world coordinates, by linear blend skinning."""
    if "JOINTS_0" not in attributes:
        raise FormatError("damaged: a skinned mesh has no JOINTS_0 attribute")
    skin = container.get_item("skins", skin_index)
    joint_matrices = np.stack([world_matrices[joint] for joint in skin["joints"]])
    if "inverseBindMatrices" in skin:
        inverse_binds = container.read_accessor(skin["inverseBindMatrices"]).reshape(-1, 4, 4).mT
        joint_matrices = joint_matrices @ inverse_binds[: len(joint_matrices)]
    blended, weight_sums = np.zeros((len(points), 3, 4)), np.zeros((len(points), 1))
    for name in (name for name in attributes if name.startswith("JOINTS_")):
        joints = container.read_accessor(attributes[name])
        weights = container.read_accessor(attributes[name.replace("JOINTS", "WEIGHTS")])
        for joint, weight in zip(joints.T, weights.T, strict=True):
            blended += weight[:, None, None] * joint_matrices[np.where(weight, joint, 0), :3]
            weight_sums[:, 0] += weight
    if not weight_sums.all():
        raise FormatError("damaged: a skinned vertex has no joint weights")
    # Quantized weights do not sum to exactly 1.
    return (np.einsum("nij,nj->ni", blended[..., :3], points) + blended[..., 3]) / weight_sums


def _read_topology(
    container: Container, primitive: Json, vertex_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The indices (N,) of a primitive's points among its vertices, and its triangles (F, 3)."""
    mode = primitive.get("mode", _TRIANGLES)
    if "indices" in primitive:
        indices = container.read_accessor(primitive["indices"])[:, 0].astype(np.int64)
    else:
        indices = np.arange(vertex_count)
    if mode == _POINTS:
        return indices, np.empty((0, 3), np.int64)
    if mode == _TRIANGLE_STRIP:
        triangles = triangulate_strip(indices)
    elif mode == _TRIANGLE_FAN:
        triangles = np.stack(np.broadcast_arrays(indices[:1], indices[1:-1], indices[2:]), axis=1)
    else:
        triangles = indices.reshape(-1, 3)
    return np.arange(vertex_count), validate_vertex_indices(triangles, vertex_count)

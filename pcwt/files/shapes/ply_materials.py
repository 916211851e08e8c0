"""The face colors and textures of a PLY mesh, in MeshLab's and Blender's conventions."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from pcwt.files.shapes.colors import create_texture, find_referenced_file
from pcwt.files.shapes.faces import Triangles
from pcwt.files.shapes.fields import extract_colors, resolve_field_names
from pcwt.geometry.materials import FaceMaterials
from pcwt.geometry.shape import Shape

CORNER_UV_NAME = "texcoord"
_VERTEX_UV_NAMES = (("texture_u", "texture_v"), ("s", "t"), ("u", "v"))


def find_vertex_uv_names(names: Collection[str]) -> tuple[str, ...]:
    """The two vertex properties that are texture coordinates, or none."""
    return next((pair for pair in _VERTEX_UV_NAMES if set(pair) <= set(names)), ())


def has_face_materials(names: Collection[str]) -> bool:
    """Whether a face element with these property `names` has colors or texture coordinates."""
    return CORNER_UV_NAME in names or "red" in resolve_field_names(names)


def attach_materials(
    mesh: Shape,
    path: Path,
    header: list[str],
    vertices: Mapping[str, np.ndarray],
    faces: Mapping[str, np.ndarray],
    triangles: Triangles,
) -> Shape:
    """`mesh` with its textures, or else its vertex colors, or else its face colors."""
    comments = (line.split(None, 2) for line in header)
    names = [words[2].strip() for words in comments if words[1:2] == ["TextureFile"] and words[2:]]
    paths = [find_referenced_file(path.parent, name) for name in names]
    missing_files = [name for name, found in zip(names, paths, strict=True) if found is None]
    uvs = triangles.uvs
    if uvs is None and names and (uv_names := find_vertex_uv_names(vertices)):
        uvs = np.stack([vertices[name] for name in uv_names], axis=1)[triangles.vertex_indices]
    if uvs is not None and names and not missing_files:
        textures = tuple(create_texture(found, str(found)) for found in paths if found)
        indices = np.zeros(len(uvs), np.int64)
        if "texnumber" in faces:
            indices = faces["texnumber"][triangles.face_indices].astype(np.int64)
        indices[(indices >= len(textures)) | np.isnan(uvs).any(axis=(1, 2))] = -1
        materials = FaceMaterials(np.ones((len(uvs), 3), np.float32), textures, indices, uvs)
        return replace(mesh, colors=None, materials=materials)
    mesh = replace(mesh, missing_files=tuple(missing_files))
    columns = {field: faces[name] for field, name in resolve_field_names(faces).items()}
    if mesh.colors is None and (face_colors := extract_colors(columns)) is not None:
        return replace(mesh, materials=FaceMaterials(face_colors[triangles.face_indices]))
    return mesh

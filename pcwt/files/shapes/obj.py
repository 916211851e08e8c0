"""Wavefront OBJ: its vertices, faces and diffuse materials.

Parsed here because trimesh drops the first vertex after a byte-order mark, and silently
omits vertices, faces and diffuse materials that it cannot use.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from pcwt.files.shapes.checks import FormatError
from pcwt.files.shapes.faces import PolygonGroup, Triangles, triangulate_faces
from pcwt.files.shapes.mtl import Material, read_materials
from pcwt.files.shapes.text import TextTable, decode_text, is_number, parse_trailing_colors
from pcwt.geometry.materials import FaceMaterials
from pcwt.geometry.shape import Shape

_CONTINUATION = re.compile(r"\\[ \t]*\r?\n")
_NON_VERTEX_TEXT = re.compile(r"/(?<=\d/)[^\s#]*|#.*")  # texture and normal indices, and comments
_CORNER = re.compile(r"\s-?\d+(?:/(-?\d+))?\S*")  # captures the texture index


def read_file(path: Path) -> Shape:
    text = TextTable(_CONTINUATION.sub(" ", decode_text(path.read_bytes())))
    vertices: list[str] = []
    normals: list[str] = []
    faces: list[str] = []
    uv_rows: list[str] = []
    library_names: list[str] = []
    material_starts: list[tuple[int, str]] = []
    preceding_vertex_counts: list[int] = []
    preceding_uv_counts: list[int] = []
    for row in text.rows:
        keyword = row.split(None, 1)[0]
        if keyword == "v":
            vertices.append(row)
        elif keyword == "vn":
            normals.append(row)
        elif keyword == "f":
            faces.append(row)
            preceding_vertex_counts.append(len(vertices))
            preceding_uv_counts.append(len(uv_rows))
        elif keyword == "vt":
            uv_rows.append(row)
        elif keyword == "usemtl":
            material_starts.append((len(faces), row.partition(keyword)[2].strip()))
        elif keyword == "mtllib":
            library_names.append(row.partition(keyword)[2].strip())
    if not vertices:
        raise FormatError("is not an OBJ shape: it has no vertex lines")
    points = text.parse_numbers(vertices, (1, 2, 3))
    groups = list(_parse_polygons(text, faces, np.array(preceding_vertex_counts)))
    library = read_materials(path.parent, library_names if material_starts else ())
    materials = [library.materials.get(name, Material()) for _, name in material_starts]
    if uv_rows and any(material.texture for material in materials):
        uvs, uv_counts = text.parse_numbers(uv_rows, (1, 2)), np.array(preceding_uv_counts)
        groups = [_attach_uvs(group, faces, uvs, uv_counts) for group in groups]
    triangles = triangulate_faces(points, groups, first_index=1)
    colors = parse_trailing_colors(vertices, 4)
    shape = Shape(
        points,
        triangles.vertex_indices,
        normals=text.parse_numbers(normals, (1, 2, 3)) if len(normals) == len(vertices) else None,
        colors=colors,
        missing_files=tuple(library.missing_files),
    )
    # Textures take precedence over vertex colors, and those over a material's constant color.
    if triangles.uvs is None and (colors is not None or all(m.color is None for m in materials)):
        return shape
    starts = [start for start, _ in material_starts]
    return replace(shape, colors=None, materials=_build_materials(triangles, starts, materials))


def _attach_uvs(
    group: PolygonGroup, rows: list[str], uvs: np.ndarray, preceding_uv_counts: np.ndarray
) -> PolygonGroup:
    """`group` with its corners' texture coordinates, which are NaN if absent or out of range."""
    body = "\n".join(rows[index].partition("#")[0].strip() for index in group.face_indices.tolist())
    indices = np.array([token or "0" for token in _CORNER.findall(body)], np.int64)
    indices = indices.reshape(group.vertex_indices.shape)
    indices += (indices < 0) * (preceding_uv_counts[group.face_indices, None] + 1)
    indices[(indices < 0) | (indices > len(uvs))] = 0
    return group._replace(uvs=np.vstack([[np.nan, np.nan], uvs])[indices])


def _build_materials(
    triangles: Triangles, starts: list[int], materials: list[Material]
) -> FaceMaterials:
    """`materials[i]` applies from face `starts[i]` on. A texture replaces its material's color."""
    materials = [Material(), *materials]
    indices = np.searchsorted(starts, triangles.face_indices, side="right")
    colors = np.array([np.ones(3) if m.color is None else m.color for m in materials], np.float32)
    if triangles.uvs is None:
        return FaceMaterials(colors[indices])
    textures = tuple(dict.fromkeys(m.texture for m in materials if m.texture))
    texture_indices = np.array([textures.index(m.texture) if m.texture else -1 for m in materials])
    texture_indices = np.where(
        np.isnan(triangles.uvs).any(axis=(1, 2)), -1, texture_indices[indices]
    )
    scales, offsets = np.array([(m.uv_scale, m.uv_offset) for m in materials])[indices].swapaxes(
        0, 1
    )
    return FaceMaterials(
        np.where(texture_indices[:, None] < 0, colors[indices], np.float32(1)),
        textures,
        texture_indices,
        triangles.uvs * scales[:, None] + offsets[:, None],
    )


def _parse_polygons(
    text: TextTable, rows: list[str], preceding_vertex_counts: np.ndarray
) -> Iterator[PolygonGroup]:
    """Polygons with 1-based vertex indices. Negative ones are relative to the face."""
    index_rows = _NON_VERTEX_TEXT.sub("", "\n".join(rows)).splitlines()
    sizes = np.array([len(row.split()) - 1 for row in index_rows], np.int64)
    if rows and rows[-1] is text.rows[-1] and sizes[-1] < 3:
        raise text.build_error(rows[-1], "truncated: the last face has fewer than three vertices")
    for size in dict.fromkeys(sizes[sizes > 0].tolist()):
        row_indices = np.flatnonzero(sizes == size).tolist()
        try:
            corners = np.loadtxt(
                [index_rows[i] for i in row_indices], usecols=range(1, size + 1), ndmin=2
            )
        except ValueError:
            invalid_index = next(
                i for i in row_indices if not all(map(is_number, index_rows[i].split()[1:]))
            )
            raise text.build_error(
                rows[invalid_index], "a face's vertex indices must be integers"
            ) from None
        relative_indices = corners + preceding_vertex_counts[row_indices, None] + 1
        yield PolygonGroup(np.where(corners < 0, relative_indices, corners), np.array(row_indices))

"""OFF and its variants, including ModelNet's header with the counts fused to the keyword.

Parsed here because trimesh accepts truncated files and fails on mixed polygon sizes.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pcwt.files.shapes.checks import FormatError, check_declared_count
from pcwt.files.shapes.faces import PolygonGroup, triangulate_faces
from pcwt.files.shapes.text import TextTable, decode_text, parse_trailing_colors
from pcwt.geometry.materials import FaceMaterials
from pcwt.geometry.shape import Shape

_KEYWORD = re.compile(
    r"\s*(?P<textured>ST)?(?P<colors>C?)(?P<normals>N?)OFF(?P<rest>[^#]*)", re.IGNORECASE
)
_COUNTS = re.compile(r"\s*(-?\d+)\s+(-?\d+)(\s+\d+)?\s*(#.*)?")


def read_file(path: Path) -> Shape:
    text = TextTable(decode_text(path.read_bytes()))
    keyword = _KEYWORD.match(text.rows[0]) if text.rows else None
    if not keyword:
        raise FormatError("is not an OFF file: it does not begin with OFF")
    start = 1 if keyword["rest"].strip() else 2
    if len(text.rows) < start:
        raise FormatError("truncated: it ends before the numbers of vertices and faces")
    counts = _COUNTS.fullmatch(keyword["rest"] if start == 1 else text.rows[1])
    if not counts:
        raise text.build_error(text.rows[start - 1], "expected the numbers of vertices and faces")
    vertex_count, face_count = int(counts[1]), int(counts[2])
    rows = text.rows[start:]
    check_declared_count(vertex_count, len(rows), "vertices")
    check_declared_count(face_count, len(rows) - vertex_count, "faces")
    if len(rows) > vertex_count + face_count:
        raise text.build_error(
            rows[vertex_count + face_count], "more rows than the header declares"
        )
    vertex_rows, face_rows = rows[:vertex_count], rows[vertex_count:]
    color_column = 6 if keyword["normals"] else 3
    vertices = text.parse_numbers(vertex_rows, range(color_column))
    groups = text.parse_polygons(face_rows)
    triangles = triangulate_faces(vertices[:, :3], groups)
    # Some writers append vertex colors without the C in the keyword.
    has_colors = keyword["colors"] or (not keyword["textured"] and not keyword["normals"])
    colors = parse_trailing_colors(vertex_rows, color_column) if has_colors else None
    face_colors = _parse_face_colors(face_rows, groups) if colors is None else None
    return Shape(
        vertices[:, :3],
        triangles.vertex_indices,
        normals=vertices[:, 3:] if keyword["normals"] else None,
        colors=colors,
        materials=None
        if face_colors is None
        else FaceMaterials(face_colors[triangles.face_indices]),
    )


def _parse_face_colors(rows: Sequence[str], groups: list[PolygonGroup]) -> np.ndarray | None:
    """The colors (faces, 3) that follow the vertex indices, or None if no face has one."""
    colors = None
    for group in groups:
        group_rows = [rows[index] for index in group.face_indices.tolist()]
        group_colors = parse_trailing_colors(group_rows, 1 + group.vertex_indices.shape[1])
        if group_colors is not None:
            if colors is None:
                colors = np.ones((len(rows), 3), np.float32)
            colors[group.face_indices] = group_colors
    return colors

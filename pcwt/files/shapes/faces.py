"""Validation and triangulation of a file's faces."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pcwt.files.shapes.checks import FormatError
from pcwt.geometry.polygons import find_triangle_corners


class PolygonGroup(NamedTuple):
    """Polygons with an equal number of corners."""

    vertex_indices: np.ndarray
    """(P, corners)."""
    face_indices: np.ndarray
    """(P,), each polygon's index among the file's faces."""
    uvs: np.ndarray | None = None
    """Texture coordinates (P, corners, 2)."""


class Triangles(NamedTuple):
    vertex_indices: np.ndarray
    """(F, 3), from 0."""
    face_indices: np.ndarray
    """(F,), the index of the face that each triangle is part of."""
    uvs: np.ndarray | None
    """(F, 3, 2), and NaN for a group without any. None if no group has any."""


def triangulate_faces(
    points: np.ndarray, groups: Iterable[PolygonGroup], first_index: int = 0
) -> Triangles:
    """The triangles of `groups`, whose vertex indices are numbered from `first_index`."""
    groups = list(groups)
    has_uvs = any(group.uvs is not None for group in groups)
    triangles, face_indices, uvs = [np.empty((0, 3), np.int64)], [np.empty(0, np.int64)], []
    for group in groups:
        polygons = validate_vertex_indices(group.vertex_indices, len(points), first_index)
        corners = find_triangle_corners(points, polygons)
        triangles.append(polygons.take(corners))
        face_indices.append(group.face_indices[corners[:, 0] // max(polygons.shape[1], 1)])
        if group.uvs is not None:
            uvs.append(group.uvs.reshape(-1, 2)[corners])
        elif has_uvs:
            uvs.append(np.full((len(corners), 3, 2), np.nan))
    return Triangles(
        np.concatenate(triangles),
        np.concatenate(face_indices),
        np.concatenate(uvs) if has_uvs else None,
    )


def validate_vertex_indices(
    polygons: np.ndarray, vertex_count: int, first_index: int = 0
) -> np.ndarray:
    """`polygons` as int64 indices from 0, if they are integers within range."""
    is_valid = (polygons >= first_index) & (polygons < vertex_count + first_index)
    if not is_valid.all():
        raise FormatError(
            f"face index {polygons[~is_valid][0]:.0f} is out of range: the file has "
            f"{vertex_count:,} vertices, numbered from {first_index}"
        )
    indices = polygons.astype(np.int64)
    if (indices != polygons).any():
        raise FormatError(f"face index {polygons[indices != polygons][0]} is not an integer")
    return indices - first_index

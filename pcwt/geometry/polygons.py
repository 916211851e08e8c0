"""Triangulation of polygons and triangle strips."""

import numpy as np


def find_triangle_corners(points: np.ndarray, polygons: np.ndarray) -> np.ndarray:
    """Triangles (F, 3) that cover polygons (P, corners), as indices into `polygons.ravel()`.

    Those indices also select per-corner attributes. Concave polygons are supported.
    """
    corner_count = polygons.shape[1]
    if corner_count < 3:
        return np.empty((0, 3), np.int64)
    corners = np.arange(polygons.size).reshape(polygons.shape)
    if corner_count == 3:
        return corners
    fans = corners[:, [(0, corner, corner + 1) for corner in range(1, corner_count - 1)]]
    edge_vectors = points[polygons].astype(np.float64) - points[polygons[:, :1]]
    fan_normals = np.cross(edge_vectors[:, 1:-1], edge_vectors[:, 2:])
    normals = fan_normals.sum(axis=1)
    # A fan covers its polygon unless one of its triangles faces backwards.
    is_concave = (np.einsum("pbi,pi->pb", fan_normals, normals) < 0).any(axis=1)
    triangles = [fans[~is_concave].reshape(-1, 3)]
    for index in np.flatnonzero(is_concave):
        triangles.append(corners[index, _clip_ears(edge_vectors[index], normals[index])])
    return np.concatenate(triangles)


def triangulate_strip(indices: np.ndarray) -> np.ndarray:
    """Triangles (F, 3) of a triangle strip (N,), in which the index -1 starts a new strip."""
    triangles = np.stack([indices[:-2], indices[1:-1], indices[2:]], axis=1)
    is_degenerate = (triangles == np.roll(triangles, 1, axis=1)).any(axis=1)
    return triangles[~is_degenerate & (triangles != -1).all(axis=1)]


def _clip_ears(corners: np.ndarray, normal: np.ndarray) -> np.ndarray:
    from mapbox_earcut import triangulate_float64

    outline = np.ascontiguousarray(np.delete(corners, np.abs(normal).argmax(), axis=1))
    return triangulate_float64(outline, np.array([len(outline)], np.uint32)).reshape(-1, 3)

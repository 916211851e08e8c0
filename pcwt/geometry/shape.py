"""A point cloud or a triangle mesh, in its own units."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pcwt.errors import PcwtError
from pcwt.geometry.materials import FaceMaterials

# Areas take the fourth power of a length, which must fit in float64.
MAX_COORDINATE = 1e60


@dataclass(frozen=True, eq=False)
class Shape:
    """Points (N, 3), with triangles (F, 3) if it is a mesh, and optional per-point attributes.

    `normals` are (N, 3), `colors` are float32 RGB (N, 3) in 0..1, and `intensity` is float32 (N,)
    in the file's own units. A mesh's `materials` multiply its vertex colors, if it has both.

    `name` identifies it in messages, `cloud_count` is the number of clouds in its file,
    `non_finite_count` is the number of points that `remove_non_finite_points` removed, and
    `missing_files` are the material and texture files that it references but that do not exist.
    """

    points: np.ndarray
    faces: np.ndarray | None = None
    normals: np.ndarray | None = None
    colors: np.ndarray | None = None
    intensity: np.ndarray | None = None
    materials: FaceMaterials | None = None
    cloud_count: int = 1
    non_finite_count: int = 0
    missing_files: tuple[str, ...] = ()
    name: str = "the cloud"

    @property
    def has_colors(self) -> bool:
        return self.colors is not None or self.materials is not None

    @property
    def has_normals(self) -> bool:
        return self.normals is not None

    @cached_property
    def area(self) -> float:
        """The surface area in squared units; 0 for a cloud."""
        if self.faces is None:
            return 0.0
        return float(np.linalg.norm(compute_area_vectors(self.points, self.faces), axis=1).sum())

    def describe(self) -> dict[str, object]:
        """The metadata that `pcwt info` prints."""
        return {
            "kind": "points" if self.faces is None else "mesh",
            "count": len(self.points),
            "triangles": 0 if self.faces is None else len(self.faces),
            "area": None if self.faces is None else self.area,
            "bbox_min": [float(axis.min()) for axis in self.points.T],
            "bbox_max": [float(axis.max()) for axis in self.points.T],
            "clouds": self.cloud_count,
            "dropped": self.non_finite_count,
            "colours": self.has_colors,
            "intensity": self.intensity is not None,
            "normals": self.has_normals,
        }

    def select_points(self, indices: np.ndarray) -> Self:
        """The cloud of the points at `indices`, which may be a mask, with their attributes."""
        points, normals, colors, intensity = self.points, self.normals, self.colors, self.intensity
        return replace(
            self,
            points=points[indices],
            faces=None,
            materials=None,
            normals=None if normals is None else normals[indices],
            colors=None if colors is None else colors[indices],
            intensity=None if intensity is None else intensity[indices],
        )

    def without_attributes(self) -> Self:
        """The same geometry and normals, without colors, materials and intensity."""
        return replace(self, colors=None, intensity=None, materials=None)


def compute_area_vectors(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Each triangle's normal, with its area as length: (F, 3)."""
    first = points[faces[:, 0]]
    return np.cross(points[faces[:, 1]] - first, points[faces[:, 2]] - first) / 2


def remove_non_finite_points(shape: Shape) -> Shape:
    """Validate and convert the arrays of `shape`, and remove non-finite points and their faces."""
    points = np.asarray(shape.points)
    if points.ndim != 2 or points.shape[1] != 3 or points.dtype.kind not in "fiu":
        raise PcwtError(
            f"{shape.name}: points must be real numbers of shape (N, 3), "
            f"not {points.dtype} of shape {points.shape}"
        )
    if not len(points):
        raise PcwtError(f"{shape.name}: holds no points")
    with np.errstate(invalid="ignore", over="ignore"):  # signaling NaNs
        shape = replace(
            shape,
            points=np.ascontiguousarray(points, np.float64),
            faces=None if shape.faces is None else np.asarray(shape.faces),
            normals=_convert_attribute(shape, "normals", points.shape, np.float64),
            colors=_convert_attribute(shape, "colors", points.shape, np.float32),
            intensity=_convert_attribute(shape, "intensity", points.shape[:1], np.float32),
        )
    if not np.isfinite(shape.points).all():
        shape = _select_finite_points(shape)
    if max(shape.points.max(), -shape.points.min()) > MAX_COORDINATE:
        raise PcwtError(f"{shape.name}: has coordinates beyond the limit of {MAX_COORDINATE:g}")
    if shape.colors is not None and not 0 <= shape.colors.min() <= shape.colors.max() <= 1:
        raise PcwtError(f"{shape.name}: colors must be from 0 to 1; divide 8-bit values by 255")
    if shape.intensity is not None and not np.isfinite(shape.intensity).all():
        raise PcwtError(f"{shape.name}: intensity must be finite")
    if shape.faces is not None and not len(shape.faces):
        return replace(shape, faces=None, materials=None)
    return shape


def _convert_attribute(
    shape: Shape, name: str, expected_shape: tuple[int, ...], dtype: type
) -> np.ndarray | None:
    if getattr(shape, name) is None:
        return None
    values = np.asarray(getattr(shape, name))
    if values.shape != expected_shape or values.dtype.kind not in "fiu":
        raise PcwtError(
            f"{shape.name}: {name} must be real numbers of shape {expected_shape}, "
            f"not {values.dtype} of shape {values.shape}"
        )
    return values.astype(dtype, copy=False)


def _select_finite_points(shape: Shape) -> Shape:
    is_finite = np.isfinite(shape.points).all(axis=1)
    if not is_finite.any():
        raise PcwtError(f"{shape.name}: holds no finite points; all are NaN or infinite")
    non_finite_count = shape.non_finite_count + int((~is_finite).sum())
    cloud = replace(shape.select_points(is_finite), non_finite_count=non_finite_count)
    if shape.faces is None:
        return cloud
    is_finite_face = is_finite[shape.faces].all(axis=1)
    return replace(
        cloud,
        faces=(np.cumsum(is_finite) - 1)[shape.faces[is_finite_face]],
        materials=shape.materials and shape.materials.select_faces(is_finite_face),
    )

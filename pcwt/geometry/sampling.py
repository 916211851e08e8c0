"""Sampling of a shape of any size to the network's 2,048 input points."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pcwt.geometry.normalization import (
    NormalizationTransform,
    UpAxis,
    rotate_from_z_up,
    rotate_to_z_up,
)
from pcwt.geometry.outliers import find_outliers, thin_points
from pcwt.geometry.shape import Shape, compute_area_vectors

INPUT_POINT_COUNT = 2048
MAX_OUTPUT_POINT_COUNT = 1 << 20
SURFACE_SAMPLE_COUNT = 16_384


@dataclass(frozen=True, eq=False)
class NormalizedCloud:
    """Float32 points (2048, 3) in normalized coordinates, and the transform, `placement`.

    Points from index `point_count` on are padding. `normals` (2048, 3) are a point file's own
    if `normals_stored`, and otherwise a mesh's, whose signs are arbitrary. `outlier_count` is the
    number of input points that were removed as outliers.
    """

    points: np.ndarray
    point_count: int
    placement: NormalizationTransform
    normals: np.ndarray | None = None
    normals_stored: bool = False
    outlier_count: int = 0

    def with_up_axis(self, up: UpAxis) -> Self:
        """The same sample, with `up` taken as the shape's upward axis."""

        def rotate_vectors(vectors: np.ndarray) -> np.ndarray:
            return rotate_to_z_up(rotate_from_z_up(vectors, self.placement.up), up)

        if up == self.placement.up:
            return self
        return replace(
            self,
            points=rotate_vectors(self.points),
            placement=replace(self.placement, up=up),
            normals=None if self.normals is None else rotate_vectors(self.normals),
        )


def prepare_cloud(shape: Shape, up: UpAxis = "z") -> NormalizedCloud:
    """Sample, normalize and pad a shape, deterministically."""
    cloud = replace(shape.without_attributes(), points=np.asarray(shape.points, np.float64))
    is_mesh, outlier_count = shape.area > 0, 0
    if is_mesh:
        cloud = sample_mesh(cloud, SURFACE_SAMPLE_COUNT, np.random.default_rng(0))
    else:
        # Before thinning, which would make a small object look like isolated points.
        outliers = find_outliers(cloud.points)
        if outlier_count := int(outliers.sum()):
            cloud = cloud.select_points(~outliers)
        if shape.faces is not None or len(cloud.points) > INPUT_POINT_COUNT:
            cloud = cloud.select_points(thin_points(cloud.points))
    if len(cloud.points) > INPUT_POINT_COUNT:
        from pcwt.geometry.farthest_points import sample_farthest_points

        normalized = NormalizationTransform.fit(cloud.points, shape.name).normalize(cloud.points)
        cloud = cloud.select_points(sample_farthest_points(normalized[None], INPUT_POINT_COUNT)[0])
    placement = NormalizationTransform.fit(cloud.points, shape.name)
    return NormalizedCloud(
        points=_pad_vectors(placement.normalize(cloud.points)),
        point_count=len(cloud.points),
        placement=placement,
        normals=None if cloud.normals is None else _pad_vectors(cloud.normals),
        normals_stored=cloud.has_normals and not is_mesh,
        outlier_count=outlier_count,
    ).with_up_axis(up)


def needs_sampling(shape: Shape) -> bool:
    """Whether `prepare_cloud` has to select points, which is most of its cost."""
    return shape.faces is not None or len(shape.points) > INPUT_POINT_COUNT


def sample_mesh(mesh: Shape, point_count: int, rng: np.random.Generator) -> Shape:
    """A cloud of `point_count` points, uniform by area, on a `mesh` whose area is positive.

    It has the triangles' unit normals, and the mesh's colors and intensity at each point.
    """
    if mesh.faces is None:
        raise ValueError("mesh.faces must not be None")
    area_vectors = compute_area_vectors(mesh.points, mesh.faces)
    areas = np.linalg.norm(area_vectors, axis=1)
    face_indices = rng.choice(len(areas), point_count, p=areas / areas.sum())
    weights = rng.dirichlet(np.ones(3), point_count)
    vertex_indices = mesh.faces[face_indices]

    def interpolate_values(values: np.ndarray) -> np.ndarray:
        """Relative to the first corner, so that equal values and large offsets stay exact."""
        corners = values[vertex_indices]
        offsets = np.einsum("ij,ij...->i...", weights, corners - corners[:, :1])
        return (corners[:, 0] + offsets).astype(np.result_type(values, np.float32), copy=False)

    colors = None if mesh.colors is None else interpolate_values(mesh.colors).clip(0, 1)
    if mesh.materials is not None:
        material_colors = mesh.materials.sample_colors(face_indices, weights)
        colors = material_colors if colors is None else colors * material_colors
    return Shape(
        interpolate_values(mesh.points),
        normals=area_vectors[face_indices] / areas[face_indices, None],
        colors=colors,
        intensity=None if mesh.intensity is None else interpolate_values(mesh.intensity),
        name=mesh.name,
    )


def _pad_vectors(vectors: np.ndarray) -> np.ndarray:
    return np.resize(vectors.astype(np.float32, copy=False), (INPUT_POINT_COUNT, 3))

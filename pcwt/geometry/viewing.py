"""Choice of a view of a cloud, and orthographic rasterization with a depth buffer."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pcwt.errors import PcwtError
from pcwt.geometry.matching import IndexedCloud
from pcwt.geometry.normalization import rotate_to_z_up
from pcwt.geometry.normals import estimate_normals

_PLANE_SAMPLE_COUNT = 8192
_PLANE_CANDIDATE_COUNT = 128
_MIN_PARALLEL_COSINE = math.cos(math.radians(12))
# Fractions of the points with parallel normals: a floor, and a plane that dominates the cloud.
_MIN_FLOOR_FRACTION, _MIN_DOMINANT_FRACTION = 0.08, 0.3
_CEILING_GRID_SIDE = 16
_INDEX_BITS = 32
_EMPTY_KEY = 2**52


def sample_rows(values: np.ndarray, max_count: int) -> np.ndarray:
    """All rows of `values`, or a seeded random sample of `max_count`."""
    if len(values) <= max_count:
        return values
    return values[np.random.default_rng(0).integers(len(values), size=max_count)]


def find_upright_rotation(points: np.ndarray, up: Literal["auto", "z", "y"]) -> np.ndarray:
    """The matrix (3, 3) for which `points @ matrix` is level, with z up.

    `auto` keeps z if the cloud has a floor normal to z. Otherwise it levels a dominant plane, such
    as the floor in a depth camera's coordinates, or takes y if that is the longest axis.
    """
    if up not in ("auto", "z", "y"):
        raise PcwtError(f"`up` must be auto, z or y; got {up}")
    if up != "auto":
        return rotate_to_z_up(np.eye(3), up)
    points = sample_rows(points, _PLANE_SAMPLE_COUNT)
    normals = estimate_normals(IndexedCloud(points))
    candidates = np.vstack([[0, 0, 1], sample_rows(normals, _PLANE_CANDIDATE_COUNT)])
    is_parallel = np.abs(normals @ candidates.T) > _MIN_PARALLEL_COSINE
    fractions = is_parallel.mean(axis=0)
    if fractions[0] >= _MIN_FLOOR_FRACTION:
        return np.eye(3)
    if fractions.max() < _MIN_DOMINANT_FRACTION:
        return rotate_to_z_up(np.eye(3), "y" if np.ptp(points, axis=0).argmax() == 1 else "z")
    is_on_plane = is_parallel[:, fractions.argmax()]
    normal = np.linalg.eigh(normals[is_on_plane].T @ normals[is_on_plane]).eigenvectors[:, -1]
    heights = points @ normal
    if heights.mean() < np.median(heights[is_on_plane]):  # Objects stand above the floor.
        normal = -normal
    right = np.eye(3)[0 if abs(normal[0]) < 0.9 else 1]
    right = right - (right @ normal) * normal
    right /= np.linalg.norm(right)
    return np.column_stack([right, np.cross(normal, right), normal])


def find_ceiling_height(points: np.ndarray) -> float:
    """The height just below a ceiling that would hide a level cloud from above, or infinity.

    A ceiling is a top layer that covers most of the footprint, above mostly empty space, in a
    cloud that is wider than it is high.
    """
    lower, upper = np.quantile(points, [0.01, 0.99], axis=0)
    extent = upper - lower
    if not extent.all() or extent.argmax() == 2:
        return math.inf
    scaled = (points - lower) / extent
    scaled = scaled[((scaled[:, :2] >= 0) & (scaled[:, :2] < 1)).all(axis=1)]
    cells = (scaled[:, :2] * _CEILING_GRID_SIDE).astype(int) @ [_CEILING_GRID_SIDE, 1]
    heights = scaled[:, 2]
    is_covered = np.isin(cells, cells[heights > 0.8])
    is_hollow = is_covered & ~np.isin(cells, cells[(heights > 0.5) & (heights < 0.7)])
    is_floor = heights < 0.2
    is_hidden = is_floor.any() and is_covered[is_floor].mean() > 0.5
    if is_hidden and is_hollow[is_floor].mean() > 0.25:
        return float(lower[2] + 0.8 * extent[2])
    return math.inf


def build_view_matrix(azimuth_degrees: float, elevation_degrees: float) -> np.ndarray:
    """The matrix (3, 3) that maps z-up row vectors to right, up and depth."""
    azimuth, elevation = np.radians([azimuth_degrees, elevation_degrees])
    right = np.array([np.cos(azimuth), np.sin(azimuth), 0])
    level = np.array([-np.sin(azimuth), np.cos(azimuth), 0])
    forward = np.cos(elevation) * level - [0, 0, np.sin(elevation)]
    return np.column_stack([right, np.cross(right, forward), forward])


@dataclass(frozen=True, eq=False)
class Viewport:
    """An image of `height` x `width` pixels, with its bottom left corner at `origin` (2,)."""

    origin: np.ndarray
    pixel_size: float
    height: int
    width: int

    def rasterize_points(self, projected: np.ndarray, radius: int) -> np.ndarray:
        """The index of the nearest of `projected` (N, 3) in each pixel, or -1. Row 0 is the bottom.

        Each point covers a disk of `radius` pixels about its own pixel.
        """
        from scipy.ndimage import minimum_filter

        columns, rows = ((projected[:, i] - self.origin[i]) / self.pixel_size for i in (0, 1))
        indices = np.flatnonzero(
            (columns >= 0) & (columns < self.width) & (rows >= 0) & (rows < self.height)
        )
        pixels = rows[indices].astype(np.int64) * self.width + columns[indices].astype(np.int64)
        # The filter computes in float64, so a key has at most 53 bits: 20 of depth, then the index.
        depths = (projected[indices, 2] * (16 / self.pixel_size) + 2**19).clip(0, 2**20 - 1)
        keys = np.full((self.height, self.width), _EMPTY_KEY)
        np.minimum.at(keys.ravel(), pixels, depths.astype(np.int64) << _INDEX_BITS | indices)
        offsets = np.indices((2 * radius + 1,) * 2) - radius
        keys = minimum_filter(keys, footprint=np.hypot(*offsets) <= radius + 0.5)
        return np.where(keys == _EMPTY_KEY, -1, keys & (2**_INDEX_BITS - 1))

"""Voxel grids on a cloud's bounding cube, and the encoder's choice among reconstructions."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from pcwt.coding.octree import CHILD_OFFSETS
from pcwt.geometry.matching import IndexedCloud, find_nearest_indices

# Steps of 4.4% in resolution are about 9% in bits.
RESOLUTIONS = tuple(sorted({round(2 ** (index / 16)) for index in range(16 * 16)}))
_CORNERS = CHILD_OFFSETS - 0.5
# Offsets from a cell's center, in cell widths.
_FILL_PATTERNS = (np.zeros((1, 3)), _CORNERS / 3, _CORNERS[::2] * [0.5, 0.5, 0])
_MAX_QUERY_COUNT = 8000


class BoundingGrid:
    """Quantizes `points` (N, 3). The bounding cube's origin and size are not charged for."""

    def __init__(self, points: np.ndarray) -> None:
        self._origin, self._extent = points.min(axis=0), float(np.ptp(points, axis=0).max())
        self._unit_points = (points.astype(np.float64) - self._origin) / self._extent
        self._points = points

    def quantize_points(self, resolution: int) -> tuple[np.ndarray, np.ndarray]:
        """The occupied cells (M, 3), and each point's index (N,) among them.

        The centers of the first and the last cell lie on the faces of the bounding cube.
        """
        cells = np.floor(self._unit_points * (resolution - 1) + 0.5).astype(np.int64)
        shape = (resolution,) * 3
        keys, cell_indices = np.unique(np.ravel_multi_index(cells.T, shape), return_inverse=True)
        return np.stack(np.unravel_index(keys, shape), axis=1), cell_indices

    def dequantize_cells(self, cells: np.ndarray, resolution: int) -> np.ndarray:
        return self._origin + cells * (self._extent / (resolution - 1))

    def fill_cells(self, cells: np.ndarray, resolution: int) -> Iterator[np.ndarray]:
        """Reconstructions with each cell's center, 8 points around it, or 4 in its xy plane."""
        for pattern in _FILL_PATTERNS:
            yield self.dequantize_cells((cells[:, None] + pattern).reshape(-1, 3), resolution)

    def estimate_cd(self, points: np.ndarray) -> float:
        """The CD of a reconstruction, from at most 8,000 queries in each direction."""
        reference, points = self._points, points.astype(self._points.dtype)
        forward, backward = _subsample_points(reference), _subsample_points(points)
        offsets = (
            forward - points[find_nearest_indices(forward, points)],
            backward - reference[self._reference.find_nearest(IndexedCloud(backward))],
        )
        return sum(float(np.square(offset).sum(axis=1).mean()) for offset in offsets)

    @cached_property
    def _reference(self) -> IndexedCloud:
        return IndexedCloud(self._points)


def _subsample_points(points: np.ndarray) -> np.ndarray:
    """Every k-th point, with k odd, so that it does not select one offset of a fill pattern."""
    return points[:: math.ceil(len(points) / _MAX_QUERY_COUNT) | 1]

"""Boxes: axis-aligned parts of the tiles, each of which is projected along one axis."""

from typing import NamedTuple

import numpy as np

from pcwt.geometry.octree import get_cubes

SPLIT_POSITION_COUNT = 8
"""A box is split at a multiple of this fraction of its side."""
LOWER, UPPER, BOTH = range(3)
"""Which parts of a split hold points."""


class Split(NamedTuple):
    axis: int
    position: int
    parts: int


class Boxes(NamedTuple):
    """`bounds` (count, 2, 3) are the least and greatest corners. `axes` are the depth axes."""

    bounds: np.ndarray
    axes: np.ndarray

    @property
    def face_sides(self) -> np.ndarray:
        """The sides (count, 2) of the projection, along the two axes that follow the depth axis."""
        sides = self.bounds[:, 1] - self.bounds[:, 0]
        return np.take_along_axis(sides, (self.axes[:, None] + [1, 2]) % 3, axis=1)


def compute_roots(
    depths: np.ndarray, cells: np.ndarray, max_depth: int
) -> tuple[np.ndarray, np.ndarray]:
    """The bounds of the tiles, merged where deeper than `max_depth`, and each one's first tile."""
    root_depths = np.minimum(depths, max_depth)
    root_cells = cells >> (depths - root_depths)[:, None]
    keys = np.column_stack([root_depths, root_cells])
    first_tiles = np.flatnonzero(np.diff(keys, axis=0, prepend=-1).any(axis=1))
    centers, half_sides = get_cubes(root_depths[first_tiles], root_cells[first_tiles])
    return centers[:, None] + half_sides[:, None, None] * [[-1], [1]], first_tiles


def split_bounds(bounds: np.ndarray, split: Split) -> list[np.ndarray]:
    """The bounds (2, 3) of the parts that hold points, lower first."""
    low, high = bounds[:, split.axis]
    lower, upper = bounds.copy(), bounds.copy()
    plane = low + (high - low) * split.position / SPLIT_POSITION_COUNT
    lower[1, split.axis] = upper[0, split.axis] = plane
    return [[lower], [upper], [lower, upper]][split.parts]

"""An octree over a cloud in [-1, 1]^3, in which every node is a range of sorted points."""

from dataclasses import dataclass

import numpy as np

from pcwt.jit import jit_compile

MAX_DEPTH = 36
"""A node at this depth is about 1e-11 of the root, which float64 still resolves."""


@dataclass(frozen=True, eq=False)
class Nodes:
    """Node `i` holds the sorted points `ranges[i, 0]` to `ranges[i, 1]`.

    `cells` (count, 3) are integer coordinates in the grid of `2^depth` cells a side.
    """

    depths: np.ndarray
    cells: np.ndarray
    ranges: np.ndarray

    def __len__(self) -> int:
        return len(self.depths)

    def __getitem__(self, indices: np.ndarray | slice) -> "Nodes":
        return Nodes(self.depths[indices], self.cells[indices], self.ranges[indices])

    def concatenate(self, other: "Nodes") -> "Nodes":
        pairs = (self.depths, other.depths), (self.cells, other.cells), (self.ranges, other.ranges)
        return Nodes(*map(np.concatenate, pairs))

    @property
    def point_counts(self) -> np.ndarray:
        return self.ranges[:, 1] - self.ranges[:, 0]


def get_cubes(depths: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centers (count, 3) and half sides (count,) of octree cells, in the root's frame."""
    half_sides = 0.5**depths
    return (2 * cells + 1) * half_sides[:, None] - 1, half_sides


class Octree:
    """Sorts float64 `points` (N, 3) in place into Morton order. `order` gives their old indices."""

    def __init__(self, points: np.ndarray) -> None:
        self.points, self.order = points, np.arange(len(points), dtype=np.int32)
        _sort_points(self.points, self.order)
        self.root = Nodes(np.zeros(1, int), np.zeros((1, 3), int), np.array([[0, len(points)]]))

    def split_nodes(self, nodes: Nodes) -> tuple[Nodes, np.ndarray]:
        """The occupied children of `nodes`, in order, and the index of each one's parent."""
        bounds = _find_child_bounds(
            self.points, nodes.ranges, get_cubes(nodes.depths, nodes.cells)[0]
        )
        parents, octants = np.diff(bounds).nonzero()
        cells = 2 * nodes.cells[parents] + (octants[:, None] >> np.array([2, 1, 0]) & 1)
        ranges = np.stack([bounds[parents, octants], bounds[parents, octants + 1]], axis=1)
        return Nodes(nodes.depths[parents] + 1, cells, ranges), parents

    def sample_nodes(self, nodes: Nodes, count: int) -> np.ndarray:
        """Float32 points (nodes, count, 3), each in its node's own [-1, 1]^3.

        They are evenly spaced in Morton order, so they cover the node without the clumps of a
        random sample. A node with fewer than `count` points repeats them.
        """
        return _sample_ranges(
            self.points, nodes.ranges, *get_cubes(nodes.depths, nodes.cells), count
        )


@jit_compile
def _sort_points(points: np.ndarray, order: np.ndarray) -> None:
    """Partitions by x, y and z in turn. A stack entry is a range, its level and its center."""
    stack = [(0, len(points), 0, 0.0, 0.0, 0.0)]
    while stack:
        start, end, level, center, next_center, last_center = stack.pop()
        if end - start < 2 or level == 3 * MAX_DEPTH:
            continue
        axis, low, high = level % 3, start, end - 1
        while low <= high:
            if points[low, axis] < center:
                low += 1
            elif points[high, axis] >= center:
                high -= 1
            else:
                order[low], order[high] = order[high], order[low]
                for column in range(3):
                    points[low, column], points[high, column] = (
                        points[high, column],
                        points[low, column],
                    )
        shift = 1 / (2 << level // 3)
        stack.append((start, low, level + 1, next_center, last_center, center - shift))
        stack.append((low, end, level + 1, next_center, last_center, center + shift))


@jit_compile
def _find_child_bounds(points: np.ndarray, ranges: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """For each node, the index at which each of its octants starts, and its end: (nodes, 9)."""
    bounds = np.empty((len(ranges), 9), np.int64)
    for node in range(len(ranges)):
        for octant in range(9):
            low, high = ranges[node, 0], ranges[node, 1]
            while low < high:
                middle, middle_octant = (low + high) // 2, 0
                for axis in range(3):
                    middle_octant = 2 * middle_octant + (
                        points[middle, axis] >= centers[node, axis]
                    )
                if middle_octant < octant:
                    low = middle + 1
                else:
                    high = middle
            bounds[node, octant] = low
    return bounds


@jit_compile
def _sample_ranges(
    points: np.ndarray, ranges: np.ndarray, centers: np.ndarray, half_sides: np.ndarray, count: int
) -> np.ndarray:
    samples = np.empty((len(ranges), count, 3), np.float32)
    for node in range(len(ranges)):
        stride, scale = (ranges[node, 1] - ranges[node, 0]) / count, 1 / half_sides[node]
        for rank in range(count):
            index = ranges[node, 0] + int((rank + 0.5) * stride)
            for axis in range(3):
                samples[node, rank, axis] = (points[index, axis] - centers[node, axis]) * scale
    return samples

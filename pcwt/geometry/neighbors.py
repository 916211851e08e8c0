"""Exact nearest neighbors between clouds of a few thousand points.

The targets are sorted into slabs along one direction. A query needs to scan only the slabs
within its best distance so far, and those are one contiguous range that the CPU scans in vectors.
"""

import numpy as np
from numba import njit

from pcwt.jit import jit_compile

# Oblique, so that the axis-aligned planes of man-made shapes do not fall into a single slab.
_DIRECTION = (0.48, 0.6, 0.64)
_SLAB_COUNT = 512
_INITIAL_WINDOW_SIZE = 64
_VECTOR_LENGTH = 32  # Ranges of whole vectors leave no slow scalar tail.
_INDEX_MASK = 0xFFFFFFFF
_MAX_KEY = 2**63 - 1


def find_nearest(queries: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The index of each query's nearest target: (B, Q, 3) and (B, T, 3) give (B, Q)."""
    return find_k_nearest(queries, targets, 1)[..., 0]


def find_k_nearest(queries: np.ndarray, targets: np.ndarray, k: int) -> np.ndarray:
    """The indices of each query's k nearest targets, nearest first: (B, Q, k)."""
    if not 1 <= k <= targets.shape[1]:
        raise ValueError(f"k must be from 1 to the target count, {targets.shape[1]}; got {k}")
    indices = np.empty((*queries.shape[:2], k), np.int64)
    _search_batch(_as_kernel_array(queries), _as_kernel_array(targets), indices)
    return indices


def _as_kernel_array(points: np.ndarray) -> np.ndarray:
    """Numba would recompile for another layout, and for a read-only array."""
    return np.require(points, np.float32, ["C_CONTIGUOUS", "WRITEABLE"])


@njit(inline="always")
def _pack_key(squared_distance: float, index: int) -> int:
    """One integer that orders by distance, then by index. Integer minima vectorize."""
    return (np.int64(np.float32(squared_distance).view(np.int32)) << 32) | np.int64(index)  # type: ignore[return-value]


@njit(inline="always")
def _project_point(points: np.ndarray, i: int) -> float:
    a, b, c = _DIRECTION
    return a * points[i, 0] + b * points[i, 1] + c * points[i, 2]


@njit(inline="always")
def _get_slab_index(position: float) -> int:
    return int(min(position, _SLAB_COUNT - 1)) if position > 0 else 0


@jit_compile
def _sort_into_slabs(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float, float]:
    """Coordinates (3, T) in slab order, their indices, each slab's start, and the slab scale."""
    point_count = len(points)
    low, high = np.inf, -np.inf
    for i in range(point_count):
        low, high = min(low, _project_point(points, i)), max(high, _project_point(points, i))
    slabs_per_unit = _SLAB_COUNT / max(high - low, 1e-30)
    slabs = np.empty(point_count, np.int32)
    starts = np.zeros(_SLAB_COUNT + 2, np.int32)
    for i in range(point_count):
        slabs[i] = _get_slab_index((_project_point(points, i) - low) * slabs_per_unit)
        starts[slabs[i] + 2] += 1
    for slab in range(_SLAB_COUNT):
        starts[slab + 2] += starts[slab + 1]
    xyz = np.empty((3, point_count), np.float32)
    order = np.empty(point_count, np.int32)
    for i in range(point_count):
        sorted_index = starts[slabs[i] + 1]
        starts[slabs[i] + 1] += 1
        order[sorted_index] = i
        xyz[0, sorted_index], xyz[1, sorted_index], xyz[2, sorted_index] = (
            points[i, 0],
            points[i, 1],
            points[i, 2],
        )
    return xyz, order, starts, low, slabs_per_unit


@njit(inline="always")
def _compute_squared_distance(xyz: np.ndarray, j: int, x: float, y: float, z: float) -> float:
    index = np.uint64(j)  # A signed index needs a wraparound check, which prevents vectorization.
    dx, dy, dz = xyz[0, index] - x, xyz[1, index] - y, xyz[2, index] - z
    return dx * dx + dy * dy + dz * dz


@njit(inline="always")
def _get_search_range(
    key: int, position: float, slabs_per_unit: float, starts: np.ndarray
) -> tuple[int, int]:
    """The range of sorted targets that could lie within the distance in `key`."""
    radius = np.sqrt(np.int32(key >> 32).view(np.float32)) * slabs_per_unit * 1.0001
    return starts[_get_slab_index(position - radius)], starts[
        _get_slab_index(position + radius) + 1
    ]


@njit(inline="always")
def _find_min_key(
    xyz: np.ndarray, first: int, last: int, query: np.ndarray, lower_bound: int
) -> int:
    """The minimum key greater than `lower_bound` in a range of the sorted targets."""
    x, y, z = query[0], query[1], query[2]
    min_key = _MAX_KEY
    for j in range(first, last):
        key = _pack_key(_compute_squared_distance(xyz, j, x, y, z), j)
        min_key = min(min_key, key if key > lower_bound else _MAX_KEY)
    return min_key


@jit_compile
def _search_batch(queries: np.ndarray, targets: np.ndarray, indices: np.ndarray) -> None:
    for b in range(len(queries)):
        _search_cloud(queries[b], targets[b], indices[b])


@jit_compile
def _search_cloud(queries: np.ndarray, targets: np.ndarray, indices: np.ndarray) -> None:
    xyz, order, starts, low, slabs_per_unit = _sort_into_slabs(targets)
    point_count, k = len(targets), indices.shape[1]
    group_size = min(_INITIAL_WINDOW_SIZE if k == 1 else _VECTOR_LENGTH, point_count // k)
    search_ranges = np.empty((len(queries), 2), np.int64)
    for i in range(len(queries)):
        position = (_project_point(queries, i) - low) * slabs_per_unit
        first = max(
            0,
            min(
                starts[_get_slab_index(position)] - k * group_size // 2,
                point_count - k * group_size,
            ),
        )
        bound = 0  # The maximum of k groups' minimum keys bounds that of the k-th neighbor.
        for start in range(first, first + k * group_size, group_size):
            bound = max(bound, _find_min_key(xyz, start, start + group_size, queries[i], -1))
        first, last = _get_search_range(bound, position, slabs_per_unit, starts)
        length = min(
            max(last - first + _VECTOR_LENGTH - 1, k + _VECTOR_LENGTH)
            // _VECTOR_LENGTH
            * _VECTOR_LENGTH,
            point_count,
        )
        search_ranges[i, 0], search_ranges[i, 1] = min(first, point_count - length), length
    for i in range(len(queries)):
        key = -1
        for rank in range(k):
            key = _find_min_key(
                xyz, search_ranges[i, 0], search_ranges[i, 0] + search_ranges[i, 1], queries[i], key
            )
            indices[i, rank] = order[min(key & _INDEX_MASK, point_count - 1)]

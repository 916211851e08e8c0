"""Farthest-point sampling."""

import numpy as np

from pcwt.jit import jit_compile


def sample_farthest_points(points: np.ndarray, sample_count: int) -> np.ndarray:
    """Indices (B, sample_count) into (B, N, 3): point 0, then each farthest from the sample."""
    return _sample_batch(np.ascontiguousarray(points.transpose(0, 2, 1), np.float32), sample_count)


@jit_compile
def _sample_batch(xyz: np.ndarray, sample_count: int) -> np.ndarray:
    indices = np.zeros((len(xyz), sample_count), np.int64)
    for cloud_index in range(len(xyz)):
        _sample_cloud(
            xyz[cloud_index, 0], xyz[cloud_index, 1], xyz[cloud_index, 2], indices[cloud_index]
        )
    return indices


@jit_compile
def _sample_cloud(xs: np.ndarray, ys: np.ndarray, zs: np.ndarray, indices: np.ndarray) -> None:
    # The bits of a non-negative float order as integers do, and integer maxima vectorize.
    squared_distances = np.full(len(xs), np.iinfo(np.int32).max, np.int32)
    for step in range(1, len(indices)):
        x, y, z = xs[indices[step - 1]], ys[indices[step - 1]], zs[indices[step - 1]]
        max_key = np.int64(0)
        for j in range(len(xs)):
            dx, dy, dz = xs[j] - x, ys[j] - y, zs[j] - z
            squared_distance = min(
                squared_distances[j], np.float32(dx * dx + dy * dy + dz * dz).view(np.int32)
            )
            squared_distances[j] = squared_distance
            max_key = max(max_key, (np.int64(squared_distance) << 32) | j)
        indices[step] = max_key & 0xFFFFFFFF

"""Exact nearest neighbors between two clouds of any size.

The compiled search works in float32, and is fastest for clouds of a few thousand points. A
KD-tree is used for larger ones, and for float64 points.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

MAX_PAIR_COUNT = 2**27
_QUERY_BATCH_SIZE = 2**16
_MIN_PARALLEL_QUERY_COUNT = 2**13
# Irrational ratios, so that distinct points of a grid have distinct projections.
_SORT_DIRECTION = (1.0, 2**0.5, 3**0.5)


class IndexedCloud:
    """Points (N, 3) with search structures that are built on first use, and then reused."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points

    @cached_property
    def first_indices(self) -> np.ndarray:
        """`find_first_occurrences` of the points."""
        return find_first_occurrences(self.points)

    @cached_property
    def is_first(self) -> np.ndarray:
        """A mask (N,) of the first occurrence of each point."""
        return self.first_indices == np.arange(len(self.points))

    @cached_property
    def spatial_order(self) -> np.ndarray:
        """A permutation (N,) in which successive points are close, for cache locality."""
        from scipy.spatial import KDTree

        return KDTree(self.points, leafsize=256, balanced_tree=False, compact_nodes=False).indices

    @cached_property
    def _tree(self) -> tuple[Any, np.ndarray]:
        """A KD-tree, and the index in `points` of each of its points."""
        from scipy.spatial import KDTree

        # A tree cannot split duplicate points, so a query near many of them would visit each one.
        indices = self.spatial_order[self.is_first[self.spatial_order]]
        return KDTree(self.points[indices], balanced_tree=False), indices

    def find_nearest(self, queries: "IndexedCloud", k: int = 1) -> np.ndarray:
        """Indices of each query's nearest point (Q,), or of its `k` > 1 nearest (Q, k)."""
        indices = np.empty((len(queries.points), k), np.int64)
        for query_indices, neighbors in self.iterate_nearest(queries, k):
            indices[query_indices] = neighbors
        return indices[:, 0] if k == 1 else indices

    def iterate_nearest(
        self, queries: "IndexedCloud", k: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of query indices (B,) and their `k` nearest points' indices (B, k).

        The KD-tree finds only first occurrences, and repeats the nearest if it has fewer than `k`.
        """
        if (
            queries.points.dtype == self.points.dtype == np.float32
            and len(queries.points) * len(self.points) <= MAX_PAIR_COUNT
        ):
            from pcwt.geometry.neighbors import find_k_nearest

            neighbors = find_k_nearest(queries.points[None], self.points[None], k)[0]
            yield np.arange(len(neighbors)), neighbors
            return
        tree, point_indices = self._tree
        for start in range(0, len(queries.points), _QUERY_BATCH_SIZE):
            batch = queries.spatial_order[start : start + _QUERY_BATCH_SIZE]
            worker_count = -1 if len(batch) >= _MIN_PARALLEL_QUERY_COUNT else 1
            neighbors = tree.query(queries.points[batch], k, workers=worker_count)[1].reshape(-1, k)
            if k > tree.n:
                neighbors[:, tree.n :] = neighbors[:, :1]
            yield batch, point_indices[neighbors]


def find_nearest_indices(queries: np.ndarray, targets: np.ndarray, k: int = 1) -> np.ndarray:
    """Indices of each query's nearest target (Q,), or of its `k` > 1 nearest (Q, k)."""
    return IndexedCloud(targets).find_nearest(IndexedCloud(queries), k)


def find_unique_indices(points: np.ndarray) -> np.ndarray:
    """The ascending indices of the first occurrence of each point in (N, 3)."""
    return np.flatnonzero(IndexedCloud(points).is_first)


def find_first_occurrences(points: np.ndarray) -> np.ndarray:
    """For each point of (N, 3), the index of the first equal point."""
    # Sorting by all three coordinates is slow, and only points with equal projections need it.
    # The sum is elementwise, because BLAS may round equal rows differently.
    keys: Any = sum(points[:, i] * np.float64(weight) for i, weight in enumerate(_SORT_DIRECTION))
    key_order = np.argsort(keys)
    ties = np.flatnonzero(keys[key_order[1:]] == keys[key_order[:-1]])
    is_tied = np.zeros(len(points), bool)
    is_tied[key_order[ties]] = is_tied[key_order[ties + 1]] = True
    order = np.flatnonzero(is_tied)[np.lexsort(points[is_tied].T)]
    sorted_points, is_first = points[order], np.ones(len(order), bool)
    is_first[1:] = (sorted_points[1:] != sorted_points[:-1]).any(axis=1)
    first_indices = np.arange(len(points))
    first_indices[order] = order[is_first][is_first.cumsum() - 1]
    return first_indices

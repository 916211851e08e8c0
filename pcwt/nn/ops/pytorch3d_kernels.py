"""Neighbor search and farthest-point sampling through pytorch3d, which is optional."""

from pytorch3d import ops
from torch import Tensor


def find_nearest_neighbors(queries: Tensor, targets: Tensor, k: int) -> Tensor:
    return ops.knn_points(queries, targets, K=k).idx


def sample_farthest_points(points: Tensor, sample_count: int) -> Tensor:
    return ops.sample_farthest_points(points.contiguous(), K=sample_count)[1]

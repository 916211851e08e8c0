"""Operations on one large point set (N, 3), on any device."""

import math

import torch
from torch import Tensor

from pcwt.training.random_stream import RandomStream

MORTON_BIT_COUNT = 21
"""The bits of each coordinate in a Morton code."""
# Applied in order, these shifts and masks insert two zero bits after each of 21 bits.
_BIT_SPREADING_STEPS = (
    (32, 0x1F00000000FFFF),
    (16, 0x1F0000FF0000FF),
    (8, 0x100F00F00F00F00F),
    (4, 0x10C30C30C30C30C3),
    (2, 0x1249249249249249),
)


def compute_extent(points: Tensor) -> Tensor:
    """The longest side of the bounding box."""
    return (points.amax(dim=0) - points.amin(dim=0)).max()


def compute_morton_codes(
    points: Tensor, cell_size: float | Tensor, bit_count: int = MORTON_BIT_COUNT
) -> Tensor:
    """The Z-order index (N,) of each point's cell, in a grid of 2^`bit_count` cells a side."""
    codes = ((points - points.amin(dim=0)) / cell_size).long().clamp_(max=2**bit_count - 1)
    for shift, mask in _BIT_SPREADING_STEPS:
        codes |= codes << shift
        codes &= mask
    return codes[:, 0] << 2 | codes[:, 1] << 1 | codes[:, 2]


def sample_triangles(triangles: Tensor, point_count: int, stream: RandomStream) -> Tensor:
    """Sample (point_count, 3) uniformly by area from `triangles` (F, 3, 3)."""
    origins, edges = triangles[:, 0], triangles[:, 1:] - triangles[:, :1]
    cumulative_areas = edges[:, 0].cross(edges[:, 1], dim=1).norm(dim=1).double().cumsum(0)
    offsets = stream.sample_unit_interval(point_count).double() * cumulative_areas[-1]
    faces = torch.searchsorted(cumulative_areas, offsets).clamp(max=len(triangles) - 1)
    weights = stream.sample_unit_interval(point_count, 2, 1)
    weights = torch.where(weights.sum(dim=1, keepdim=True) > 1, 1 - weights, weights)
    return origins[faces] + (weights * edges[faces]).sum(dim=1)


def downsample_by_voxel(points: Tensor, voxel_size: float) -> Tensor:
    """The centroid of the points in each occupied voxel."""
    codes = compute_morton_codes(points, voxel_size)
    _, voxels, counts = codes.unique(return_inverse=True, return_counts=True)
    return points.new_zeros(len(counts), 3).index_add(0, voxels, points) / counts.unsqueeze(1)


def select_visible_points(
    points: Tensor, sensor: Tensor, row_count: int, column_count: int
) -> Tensor:
    """The nearest point in each pixel of a spherical range image taken from `sensor` (3,)."""
    rays = points - sensor
    ranges = rays.norm(dim=1).clamp(min=1e-6)
    columns = ((rays[:, 1].atan2(rays[:, 0]) / (2 * math.pi) + 0.5) * (column_count - 1)).long()
    rows = (((rays[:, 2] / ranges).clamp(-1, 1).asin() / math.pi + 0.5) * (row_count - 1)).long()
    pixels = rows * column_count + columns
    depth_buffer = ranges.new_full((row_count * column_count,), math.inf)
    return points[ranges == depth_buffer.scatter_reduce(0, pixels, ranges, "amin")[pixels]]

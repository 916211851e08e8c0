"""The point kernels for CUDA, in Triton. None synchronizes, so a CUDA graph can capture them."""

import torch
import triton
import triton.language as tl
from torch import Tensor

MAX_NEIGHBOR_COUNT = 2
_POINTS_PER_PROGRAM = 512
_FIXED_POINT_SCALE = 2**16  # Integer sums do not depend on the order of the additions.


def find_nearest_neighbors(queries: Tensor, targets: Tensor, k: int) -> Tensor:
    batch_size, count, _ = queries.shape
    neighbor_indices = queries.new_empty(batch_size, count, k, dtype=torch.int64)
    with torch.cuda.device_of(queries):
        _nearest_neighbors_kernel[batch_size, triton.cdiv(count, _POINTS_PER_PROGRAM)](
            queries.contiguous(),
            targets.contiguous(),
            neighbor_indices,
            count,
            targets.shape[1],
            k,
            _POINTS_PER_PROGRAM,
        )
    return neighbor_indices


def sample_farthest_points(points: Tensor, count: int) -> Tensor:
    batch_size, target_count, _ = points.shape
    sample_indices = points.new_zeros(batch_size, count, dtype=torch.int64)
    with torch.cuda.device_of(points):
        _farthest_points_kernel[(batch_size,)](
            points.contiguous(),
            sample_indices,
            target_count,
            count,
            triton.next_power_of_2(target_count),
        )
    return sample_indices


def splat_points(points: Tensor, cell_indices: Tensor) -> Tensor:
    batch_size, count, _ = points.shape
    grids = points.new_zeros(batch_size, cell_indices.numel(), dtype=torch.int32)
    with torch.cuda.device_of(points):
        _splat_kernel[batch_size, triton.cdiv(count, _POINTS_PER_PROGRAM)](
            points.contiguous(),
            cell_indices,
            grids,
            count,
            len(cell_indices),
            _FIXED_POINT_SCALE,
            _POINTS_PER_PROGRAM,
        )
    return grids / _FIXED_POINT_SCALE


@triton.jit
def _load_points(points: tl.tensor, indices: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    address = points + 3 * indices
    return tl.load(address), tl.load(address + 1), tl.load(address + 2)


@triton.jit
def _compute_squared_distances(
    x: tl.tensor, y: tl.tensor, z: tl.tensor, points: tl.tensor, index: tl.tensor
) -> tl.tensor:
    a, b, c = _load_points(points, index)
    return (x - a) * (x - a) + (y - b) * (y - b) + (z - c) * (z - c)


@triton.jit
def _nearest_neighbors_kernel(
    queries: tl.tensor,
    targets: tl.tensor,
    neighbor_indices: tl.tensor,
    count: tl.constexpr,
    target_count: tl.constexpr,
    k: tl.constexpr,
    block_size: tl.constexpr,
) -> None:
    cloud = tl.program_id(0).to(tl.int64)
    indices = cloud * count + tl.minimum(
        tl.program_id(1) * block_size + tl.arange(0, block_size), count - 1
    )
    x, y, z = _load_points(queries, indices)
    targets += 3 * cloud * target_count
    first, second = tl.zeros([block_size], tl.int32), tl.zeros([block_size], tl.int32)
    min_squared = tl.full([block_size], float("inf"), tl.float32)
    second_min_squared = min_squared
    for j in tl.range(target_count, loop_unroll_factor=8):
        squared = _compute_squared_distances(x, y, z, targets, j)
        if k == 2:
            second = tl.where(
                squared < min_squared, first, tl.where(squared < second_min_squared, j, second)
            )
            second_min_squared = tl.minimum(second_min_squared, tl.maximum(min_squared, squared))
        first = tl.where(squared < min_squared, j, first)
        min_squared = tl.minimum(min_squared, squared)
    tl.store(neighbor_indices + k * indices, first)
    if k == 2:
        tl.store(neighbor_indices + k * indices + 1, second)


@triton.jit
def _farthest_points_kernel(
    points: tl.tensor,
    sample_indices: tl.tensor,
    target_count: tl.constexpr,
    count: tl.constexpr,
    block_size: tl.constexpr,
) -> None:
    cloud = tl.program_id(0).to(tl.int64)
    points += 3 * cloud * target_count
    x, y, z = _load_points(points, tl.minimum(tl.arange(0, block_size), target_count - 1))
    min_squared = _compute_squared_distances(x, y, z, points, 0)
    for step in range(1, count):
        index = tl.minimum(tl.argmax(min_squared, 0), target_count - 1)
        tl.store(sample_indices + cloud * count + step, index)
        min_squared = tl.minimum(min_squared, _compute_squared_distances(x, y, z, points, index))


@triton.jit
def _locate_corner(
    coordinate: tl.tensor, upper: tl.constexpr, side: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The index and interpolation weight of the lower or `upper` cell around `coordinate`."""
    position = tl.minimum(tl.maximum((coordinate + 1) * side / 2 - 0.5, 0.0), side - 1.0)
    cell = tl.minimum(position.to(tl.int32), side - 2) + upper
    return cell, 1 - tl.abs(position - cell)


@triton.jit
def _splat_kernel(
    points: tl.tensor,
    cell_indices: tl.tensor,
    grids: tl.tensor,
    count: tl.constexpr,
    side: tl.constexpr,
    scale: tl.constexpr,
    block_size: tl.constexpr,
) -> None:
    cloud = tl.program_id(0).to(tl.int64)
    indices = tl.program_id(1) * block_size + tl.arange(0, block_size)
    x, y, z = _load_points(points, cloud * count + tl.minimum(indices, count - 1))
    grids += cloud * side * side * side
    for corner in tl.static_range(8):
        i, u = _locate_corner(x, corner // 4, side)
        j, v = _locate_corner(y, corner // 2 % 2, side)
        k, w = _locate_corner(z, corner % 2, side)
        cell = tl.load(cell_indices + (i * side + j) * side + k)
        weight = (u * v * w * scale + 0.5).to(tl.int32)
        tl.atomic_add(grids + cell, weight, indices < count, sem="relaxed")

"""Neighbor search, farthest-point sampling and splatting on tensors, on any device.

Each backend is imported at its first use, so decoding imports none.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

_HAS_TRITON, _HAS_PYTORCH3D = bool(find_spec("triton")), bool(find_spec("pytorch3d"))


def gather_points(features: Tensor, indices: Tensor) -> Tensor:
    """Select from each cloud's `features` (B, N, C) by its `indices` (B, ...), as (B, ..., C)."""
    batch_size, point_count, width = features.shape
    offsets = torch.arange(batch_size, device=features.device).unsqueeze(1) * point_count
    flat = features.reshape(-1, width).index_select(0, (indices.flatten(1) + offsets).flatten())
    return flat.view(*indices.shape, width)


@torch.no_grad()
def find_nearest_neighbors(queries: Tensor, targets: Tensor, k: int = 1) -> Tensor:
    """Indices (B, Q, k) of the k nearest targets (B, T, 3) of each query (B, Q, 3)."""
    queries, targets = queries.float(), targets.float()
    if _is_pytorch3d_usable(queries.device):
        from pcwt.nn.ops import pytorch3d_kernels

        return pytorch3d_kernels.find_nearest_neighbors(queries, targets, k)
    if is_triton_available(queries.device):
        from pcwt.nn.ops import triton_kernels

        if k <= triton_kernels.MAX_NEIGHBOR_COUNT:
            return triton_kernels.find_nearest_neighbors(queries, targets, k)
    if queries.device.type != "cpu":
        return find_neighbors_brute_force(queries, targets, k)
    from pcwt.geometry.neighbors import find_k_nearest

    return _run_numpy_kernel(partial(find_k_nearest, k=k), queries, targets)


def find_neighbors_brute_force(queries: Tensor, targets: Tensor, k: int) -> Tensor:
    """`find_nearest_neighbors` in plain torch, in chunks of 32 clouds to bound the memory."""
    with torch.autocast(queries.device.type, enabled=False):
        chunks = zip(queries.split(32), targets.split(32), strict=True)
        return torch.cat([torch.cdist(q, t).topk(k, largest=False).indices for q, t in chunks])


@torch.no_grad()
def find_ball_neighbors(queries: Tensor, targets: Tensor, radius: float, k: int) -> Tensor:
    """PointNet++'s ball query: indices (B, Q, k) of the first k targets within `radius`.

    A ball with fewer than k targets repeats its first. Each ball must contain a target.
    """
    with torch.autocast(queries.device.type, enabled=False):
        ranks = (torch.cdist(queries, targets) <= radius).cumsum(dim=2, dtype=torch.int32)
    requested = torch.arange(1, k + 1, dtype=torch.int32, device=queries.device)
    return torch.searchsorted(ranks, requested.where(requested <= ranks[..., -1:], 1))


@torch.no_grad()
def sample_farthest_points(points: Tensor, sample_count: int) -> Tensor:
    """Indices (B, sample_count) of a farthest-point sample of (B, N, 3), starting at point 0."""
    if _is_pytorch3d_usable(points.device):
        from pcwt.nn.ops import pytorch3d_kernels

        return pytorch3d_kernels.sample_farthest_points(points.float(), sample_count)
    if is_triton_available(points.device):
        from pcwt.nn.ops import triton_kernels

        return triton_kernels.sample_farthest_points(points.float(), sample_count)
    from pcwt.geometry.farthest_points import sample_farthest_points

    return _run_numpy_kernel(partial(sample_farthest_points, sample_count=sample_count), points)


@torch.no_grad()
def splat_points(points: Tensor, cell_indices: Tensor) -> Tensor:
    """Splat points (B, N, 3) trilinearly onto the grid `cell_indices` (S, S, S), as (B, S^3)."""
    if is_triton_available(points.device):
        from pcwt.nn.ops import triton_kernels

        return triton_kernels.splat_points(points.float(), cell_indices)
    from pcwt.geometry.splat import splat_points

    return _run_numpy_kernel(
        partial(splat_points, cell_indices=cell_indices.numpy(force=True)), points
    )


def is_triton_available(device: torch.device) -> bool:
    """Triton comes with torch's CUDA builds for Linux."""
    return device.type == "cuda" and _HAS_TRITON


def _is_pytorch3d_usable(device: torch.device) -> bool:
    """Its functions synchronize with the GPU, which is not allowed in a CUDA graph."""
    usable = device.type == "cuda" and _HAS_PYTORCH3D and not torch.compiler.is_compiling()
    return usable and not torch.cuda.is_current_stream_capturing()


def _run_numpy_kernel(kernel: Callable[..., np.ndarray], *batches: Tensor) -> Tensor:
    """Run a Numba kernel on `batches`, split over `torch.get_num_threads()` threads."""
    thread_count = max(1, min(torch.get_num_threads(), len(batches[0])))
    chunks = [np.array_split(batch.float().numpy(force=True), thread_count) for batch in batches]
    first, *rest = zip(*chunks, strict=True)
    futures = [_get_thread_pool(os.getpid()).submit(kernel, *chunk) for chunk in rest]
    result = np.concatenate([kernel(*first), *(future.result() for future in futures)])
    return torch.from_numpy(result).to(batches[0].device)


@cache
def _get_thread_pool(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked process does not inherit its parent's threads."""
    return ThreadPoolExecutor()

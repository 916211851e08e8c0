"""The optional backends against the CPU's kernels. They need a GPU, or pytorch3d."""

import pytest
import torch
from torch.testing import assert_close

from pcwt.geometry.grid import build_block_order_indices
from pcwt.nn.ops.chamfer import chamfer
from pcwt.nn.ops.points import (
    find_nearest_neighbors,
    gather_points,
    sample_farthest_points,
    splat_points,
)

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@needs_cuda
@pytest.mark.parametrize("k", [1, 2, 5])
@pytest.mark.parametrize(("count", "total"), [(2048, 2048), (700, 13)])
def test_cuda_finds_equally_near_neighbors(count, total, k):
    queries, targets = torch.randn(3, count, 3), torch.randn(3, total, 3)

    def compute_squared_distances(indices):
        return (gather_points(targets, indices.cpu()) - queries.unsqueeze(2)).square().sum(dim=3)

    on_gpu = find_nearest_neighbors(queries.cuda(), targets.cuda(), k)
    assert_close(
        compute_squared_distances(on_gpu),
        compute_squared_distances(find_nearest_neighbors(queries, targets, k)),
    )


@needs_cuda
@pytest.mark.parametrize("total", [2048, 300])
def test_cuda_samples_the_same_farthest_points(total):
    points = torch.randn(3, total, 3)
    assert torch.equal(
        sample_farthest_points(points.cuda(), 64).cpu(), sample_farthest_points(points, 64)
    )


@needs_cuda
def test_cuda_splats_the_same_density():
    points, cells = 0.6 * torch.randn(3, 700, 3), torch.tensor(build_block_order_indices(4, 2, 4))
    on_gpu = splat_points(points.cuda(), cells.cuda()).cpu()
    assert_close(on_gpu, splat_points(points, cells), atol=2e-4, rtol=0)


def test_pytorch3d_finds_the_same_neighbors_and_farthest_points():
    pytest.importorskip("pytorch3d")
    from pcwt.nn.ops import pytorch3d_kernels

    first, second = torch.randn(3, 500, 3), torch.randn(3, 700, 3)
    for k in (1, 2, 32):
        indices = pytorch3d_kernels.find_nearest_neighbors(first, second, k)
        assert torch.equal(indices, find_nearest_neighbors(first, second, k))
    assert torch.equal(
        pytorch3d_kernels.sample_farthest_points(first, 64), sample_farthest_points(first, 64)
    )


def test_pytorch3d_gives_the_same_chamfer_distance_and_gradient():
    chamfer_distance = pytest.importorskip("pytorch3d.loss").chamfer_distance
    first, second = torch.randn(3, 500, 3, requires_grad=True), torch.randn(3, 700, 3)
    both = chamfer(first, second), chamfer_distance(first, second, batch_reduction=None)[0]
    assert_close(*both)
    assert_close(*(torch.autograd.grad(distances.sum(), first) for distances in both))

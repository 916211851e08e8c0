import pytest
import torch
from torch.testing import assert_close

from pcwt.nn.models.projection.cell_folding import (
    CellFolding,
    allocate_points,
    build_fibonacci_lattices,
)
from pcwt.nn.ops.chamfer import chamfer, compute_chamfer_surrogate_loss


@pytest.mark.parametrize("count", [1, 2048, 100_000])
def test_points_are_allocated_in_proportion(count):
    logits = 3 * torch.randn(4, 4096)
    counts = allocate_points(logits, count)
    assert counts.sum(dim=1).tolist() == [count] * 4
    assert (counts - count * logits.softmax(dim=1)).abs().max() < 1.05


def test_unlikely_cells_can_be_left_empty():
    probabilities = torch.tensor([[1e-5] * 1000 + [0.99]])
    assert allocate_points(probabilities.log(), 1000)[0, -1] == 990
    assert allocate_points(probabilities.log(), 1000, min_probability=1e-4)[0, -1] == 1000


@pytest.mark.parametrize("count", [5, 16, 200])
def test_a_lattice_of_any_size_is_uniform(count):
    cell, (one, u, v, uv) = build_fibonacci_lattices(
        torch.tensor([1, 0, count], dtype=torch.int32), count + 1
    )
    assert cell.tolist() == [0] + [2] * count
    assert (u[0], v[0]) == (0, 0)
    assert_close(uv, one * u * v)
    grid = torch.stack([u[1:], v[1:]], dim=1)
    assert grid.abs().max() <= 1
    assert torch.pdist(grid).min() > 0.7 * 2 / count**0.5


def test_the_score_function_gradient_is_each_points_leave_one_out_cost():
    points, target = torch.randn(1, 30, 3), torch.randn(1, 30, 3)
    logits = torch.zeros(1, 30, requires_grad=True)
    distance = compute_chamfer_surrogate_loss(points, target, logits)
    distance.backward()
    assert_close(distance, chamfer(points, target))

    def compute_distance_without(point):
        squared = torch.cdist(points[0, torch.arange(30) != point], target[0]).square()
        return (squared.amin(dim=0).sum() + squared.amin(dim=1).sum()) / 30

    cost = distance.detach() - torch.stack([compute_distance_without(point) for point in range(30)])
    assert_close(logits.grad[0], cost - cost.mean())


@pytest.mark.parametrize(("effective_symbol_count", "has_gradient"), [(4.0, True), (100.0, False)])
def test_the_distance_trains_the_allocation_only_at_a_low_effective_symbol_count(
    effective_symbol_count, has_gradient
):
    folding = CellFolding(8, 2, 8, 0, 4)
    folded = folding(
        torch.randn(1, 8), torch.randn(1, 128), torch.tensor([effective_symbol_count]), 256
    )
    distance, _ = folding.compute_losses(folded, torch.rand(1, 256, 3), score_function_weight=1.0)
    distance.backward()
    assert (
        folding.allocation_correction.weight.grad.any()
        == folding.occupancy_head.weight.grad.any()
        == has_gradient
    )

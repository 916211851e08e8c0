"""The CPU kernels on tensors."""

import pytest
import torch

from pcwt.nn.ops.points import find_ball_neighbors, find_nearest_neighbors


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_batch_of_any_size_is_split_over_threads_in_order(count):
    queries, targets = torch.rand(2, count, 64, 3, generator=torch.Generator().manual_seed(0))
    nearest = (queries[:, :, None] - targets[:, None]).norm(dim=3).argmin(dim=2, keepdim=True)
    assert torch.equal(find_nearest_neighbors(queries, targets), nearest)


def test_a_ball_query_takes_the_first_targets_in_the_radius_and_pads_with_the_first():
    targets = torch.tensor([9, 0.9, 5, 0.5, 0.1, 0, 5.5]).view(1, -1, 1) * torch.eye(3)[0]
    indices = find_ball_neighbors(targets[:, 5:], targets, radius=1, k=3)
    assert indices.tolist() == [[[1, 3, 4], [2, 6, 2]]]

"""The Chamfer distance as a loss."""

import torch
from torch import Tensor

from pcwt.errors import PcwtError
from pcwt.nn.ops.points import find_nearest_neighbors, gather_points


def chamfer(first: Tensor, second: Tensor) -> Tensor:
    """Eq. 8 for each pair of clouds (B, N, 3) and (B, M, 3). Returns (B,)."""
    for name, points in (("first", first), ("second", second)):
        if not isinstance(points, Tensor):
            raise PcwtError(f"{name} must be a tensor; got {type(points).__name__}")
        if points.ndim != 3 or points.shape[2] != 3 or not points.shape[1]:
            raise PcwtError(f"{name} must have shape (batch, points, 3); got {tuple(points.shape)}")
    if len(first) != len(second):
        raise PcwtError(f"the batch sizes differ: first has {len(first)}, second {len(second)}")
    forward = _compute_squared_distances(
        first, second, find_nearest_neighbors(first, second)[..., 0]
    )
    backward = _compute_squared_distances(
        second, first, find_nearest_neighbors(second, first)[..., 0]
    )
    return forward.mean(dim=1) + backward.mean(dim=1)


def compute_chamfer_surrogate_loss(
    points: Tensor, target: Tensor, allocation_logits: Tensor
) -> Tensor:
    """`chamfer`, with a score-function gradient for each point's `allocation_logits` (B, N).

    Allocation is discrete, so it has no pathwise gradient. A point's cost is its own distance,
    minus the increase in distance if the targets matched to it used their second nearest point.
    """
    first, second = find_nearest_neighbors(target, points, 2).unbind(dim=2)
    forward = (
        _compute_squared_distances(points, target, find_nearest_neighbors(points, target)[..., 0])
        / points.shape[1]
    )
    backward = _compute_squared_distances(target, points, first) / target.shape[1]
    with torch.no_grad():
        fallback = _compute_squared_distances(target, points, second) / target.shape[1]
        cost = forward.scatter_add(1, first, backward - fallback)
        cost -= cost.mean(dim=1, keepdim=True)
    return (forward + cost * (allocation_logits - allocation_logits.detach())).sum(
        dim=1
    ) + backward.sum(dim=1)


def _compute_squared_distances(source: Tensor, target: Tensor, indices: Tensor) -> Tensor:
    error = source - gather_points(target, indices)
    return (error * error).sum(dim=2)

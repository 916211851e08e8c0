"""CutMix between similar shapes, such as one chair's legs with another's back."""

import torch
from torch import Tensor
from torch.nn import functional

from pcwt.geometry.grid import build_block_order_indices
from pcwt.nn.ops.points import gather_points, splat_points
from pcwt.training.random_stream import RandomStream

_SHAPES_PER_NEIGHBOR = 400
_QUERY_BATCH_SIZE = 1024


def find_similar_shapes(clouds: Tensor) -> Tensor:
    """For each of the clouds (count, N, 3), the indices of the most similar 0.25% of the others.

    A set of fewer than 400 clouds gives (count, 0), since its nearest shapes may be unrelated.
    """
    cell_indices = torch.tensor(build_block_order_indices(8), device=clouds.device)
    descriptors = functional.normalize(splat_points(clouds, cell_indices).sqrt(), dim=1)
    k = 1 + len(clouds) // _SHAPES_PER_NEIGHBOR
    nearest = [
        (queries @ descriptors.T).topk(k).indices
        for queries in descriptors.split(_QUERY_BATCH_SIZE)
    ]
    return torch.cat(nearest)[:, 1:]


def apply_cutmix(first: Tensor, second: Tensor, stream: RandomStream) -> Tensor:
    """Cut each pair of clouds (B, N, 3) across one axis, and join one side of each.

    Half of the cuts are horizontal. Those across x are mirrored, which preserves x symmetry.
    """
    batch_size, point_count, _ = first.shape
    axis = stream.sample_integers(4, batch_size, 1, 1).clamp(max=2).expand(-1, point_count, 1)
    sign = 1 - 2 * stream.sample_bernoulli(0.5, batch_size, 1, 1).float()

    def sort_points(clouds: Tensor) -> Tensor:
        coordinates = clouds.gather(2, axis)
        keys = sign * coordinates.where(axis > 0, coordinates.abs())
        return gather_points(clouds, keys[..., 0].argsort(dim=1))

    rank = torch.arange(point_count, device=first.device).view(1, -1, 1)
    is_from_first = rank < stream.sample_uniform(0.3, 0.8, batch_size, 1, 1) * point_count
    return sort_points(first).where(is_from_first, sort_points(second))

"""The default model's semantic encoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcwt.geometry.grid import build_block_order_indices
from pcwt.nn.layers.residual import standardize_features
from pcwt.nn.models.projection.mixer import MixerBlock
from pcwt.nn.ops.points import splat_points

REGION_COUNT = 4**3
_HALF_OCCUPANCY_COUNT = 0.5  # The point count at which a voxel has occupancy 0.5.


class VoxelEncoder(nn.Module):
    """Points (B, N, 3) to features of 4^3 regions, as (B, 64 * output_width).

    The points are splatted onto 32^3 voxels, which are merged 4^3 and then 2^3 at a time. There is
    no neighbor search, and every step is a matrix product.
    """

    voxel_indices: Tensor

    def __init__(self, fine: int, coarse: int, mixer_count: int, output_width: int) -> None:
        super().__init__()
        self.fine = nn.Linear(4**3, fine)
        self.coarse = nn.Linear(2**3 * fine, coarse)
        self.position = nn.Parameter(torch.zeros(REGION_COUNT * coarse))
        self.mixers = nn.Sequential(*(MixerBlock(REGION_COUNT, coarse) for _ in range(mixer_count)))
        self.output = nn.Linear(coarse, output_width)
        self.fine.weight.data *= 4  # Most voxels are empty.
        self.fine.bias.data *= 0
        self.coarse.weight.data *= 2
        self.register_buffer(
            "voxel_indices", torch.tensor(build_block_order_indices(4, 2, 4)), persistent=False
        )

    def forward(self, points: Tensor) -> Tensor:
        density = splat_points(points, self.voxel_indices)
        if torch.is_autocast_enabled(points.device.type):
            density = density.bfloat16()
        occupancy = density.div_(density + _HALF_OCCUPANCY_COUNT).view(
            len(points), REGION_COUNT, 2**3, 4**3
        )
        regions = self.coarse(functional.gelu(self.fine(occupancy)).flatten(2))
        regions = functional.gelu(regions + self.position.view(REGION_COUNT, -1).to(regions.dtype))
        return standardize_features(self.output(self.mixers(regions)).flatten(1))

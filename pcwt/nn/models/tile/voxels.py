"""From a tile's points to voxels, and from voxels to tokens."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcwt.geometry.grid import build_block_order_indices
from pcwt.nn.layers.mlp import build_mlp
from pcwt.nn.layers.residual import ResidualConv3d
from pcwt.nn.models.tile.config import TILE_POINT_COUNT, TOKEN_COUNT
from pcwt.nn.ops.points import splat_points

VOXEL_ORDER = build_block_order_indices(8, 2, 2)
"""Voxels are indexed by block (8^3), then by cell (2^3), then by voxel (2^3)."""

_MAX_CONVOLUTION_WIDTH = 32


class Voxelizer(nn.Module):
    """Points (B, N, 3) to the fraction of them in each voxel (B, 32^3), by trilinear splatting."""

    voxel_indices: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("voxel_indices", torch.tensor(VOXEL_ORDER), persistent=False)

    def forward(self, points: Tensor) -> Tensor:
        return splat_points(points, self.voxel_indices).div_(points.shape[1])


def compute_entropy(fractions: Tensor) -> Tensor:
    """The entropy (B,) in nats of voxel fractions. Its exponential grows with the surface area."""
    return -(fractions * (fractions + 1e-12).log()).sum(dim=1)


class ConvolutionBlock(nn.Module):
    """A residual 3x3x3 convolution and a residual MLP on blocks (B, 8, 8, 8, width)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolution = ResidualConv3d(width, min(width, _MAX_CONVOLUTION_WIDTH))
        self.mlp = build_mlp(width, 2 * width, width, activation=nn.GELU)

    def forward(self, blocks: Tensor) -> Tensor:
        blocks = self.convolution(blocks)
        return blocks + self.mlp(blocks)


class VoxelEmbedding(nn.Module):
    """Voxel fractions (B, 32^3) to tokens (B, 64, token_width), through 8^3 blocks."""

    is_compile_region = True

    def __init__(self, block_width: int, token_width: int, convolution_count: int) -> None:
        super().__init__()
        self.embedding = nn.Linear(4**3, block_width)
        self.embedding.weight.data *= 4  # Most voxels are empty.
        self.embedding.bias.data *= 0
        self.convolutions = nn.Sequential(
            *(ConvolutionBlock(block_width) for _ in range(convolution_count))
        )
        self.merge = nn.Linear(8 * block_width, token_width)
        self.merge.weight.data *= 3
        self.position = nn.Parameter(0.1 * torch.randn(TOKEN_COUNT * token_width))

    def forward(self, fractions: Tensor) -> Tensor:
        batch_size = len(fractions)
        occupancy = (TILE_POINT_COUNT * fractions).add_(1).log_().mul_(0.6)
        blocks = functional.gelu(self.embedding(occupancy.view(batch_size, 8, 8, 8, 4**3)))
        blocks = self.convolutions(blocks).view(batch_size, 4, 2, 4, 2, 4, -1)
        blocks = blocks.permute(0, 1, 3, 5, 2, 4, 6).reshape(batch_size, TOKEN_COUNT, -1)
        return self.merge(blocks) + self.position.view(TOKEN_COUNT, -1)

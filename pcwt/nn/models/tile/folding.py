"""Folding by a field: seeds drawn from a voxel distribution are displaced onto the surface."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcwt.geometry.grid import compute_cell_centers
from pcwt.nn.layers.residual import standardize_features
from pcwt.nn.models.tile.config import VOXEL_COUNT, TileConfig
from pcwt.nn.models.tile.voxels import VOXEL_ORDER, ConvolutionBlock

_INVERSE_TEMPERATURE = 1.4  # Above 1, probable voxels get more than their fraction of the seeds.
_WEIGHT_UNIT = 2**30  # Seeds are drawn by integer sums, which are monotonic on every device.
_MIN_RELATIVE_WEIGHT = 0.2  # Of a uniform voxel's. Outside training, lighter voxels get no seed.
_DISPLACEMENT_SCALE = 0.05
_VOXEL_SIDE = 2 / 32
# The steps of the R3 low-discrepancy sequence: the powers of 1 / x, where x^4 = x + 1.
_R3_STEPS = (0.8191725133961645, 0.6710436067037893, 0.5497004779019703)


class Fields(NamedTuple):
    allocation_logits: Tensor
    """(B, 32^3)."""
    weights: Tensor
    """The softmax of `allocation_logits` in fixed point, as int32 (B, 32^3)."""
    displacements: Tensor
    """(B, 32, 32, 32, 3), indexed by x, y and z."""
    cross_entropy: Tensor | None
    """(B,), if the target's voxel fractions were given."""


class FieldDecoder(nn.Module):
    """Tokens to a probability and a displacement for each of 32^3 voxels, and those to points.

    The displacement is interpolated trilinearly, so any number of seeds lands on a surface that
    is continuous across voxels.
    """

    is_compile_region = True
    voxel_centers: Tensor
    jitter_steps: Tensor

    def __init__(self, config: TileConfig) -> None:
        super().__init__()
        width = config.block_width
        self.split = nn.Linear(config.token_width, 8 * width)
        self.convolutions = nn.Sequential(
            *(ConvolutionBlock(width) for _ in range(config.decoder_convolutions))
        )
        self.hidden = nn.Linear(width, 2 * width)
        # For each of a block's 8 cells, a logit and then an allocation correction.
        self.block_occupancy = nn.Linear(width, 16, bias=False)
        self.block_occupancy.weight.data[8:] = 0
        self.voxel_occupancy = nn.Linear(2 * width, 4**3, bias=False)
        self.displacement = nn.Linear(2 * width, 3 * 4**3)
        centers = torch.tensor(compute_cell_centers(VOXEL_ORDER))
        self.register_buffer("voxel_centers", centers, persistent=False)
        steps = torch.tensor(_R3_STEPS, dtype=torch.float64)
        self.register_buffer("jitter_steps", steps, persistent=False)

    def forward(
        self, tokens: Tensor, correction_weight: Tensor, target_fractions: Tensor | None = None
    ) -> Fields:
        """`correction_weight` (B,) blends in an allocation that is trained on the Chamfer distance.

        With few symbols, the most probable voxels do not minimize the expected distance.
        """
        batch_size = len(tokens)
        blocks = self.split(standardize_features(tokens)).view(batch_size, 4, 4, 4, 2, 2, -1)
        blocks = blocks.permute(0, 1, 4, 2, 5, 3, 6).reshape(batch_size, 8, 8, 8, -1)
        blocks = self.convolutions(blocks)
        hidden = functional.gelu(self.hidden(blocks))

        cell_outputs = self.block_occupancy(blocks).float().chunk(2, dim=4)
        cell_logits, correction = (part.reshape(batch_size, -1, 1) for part in cell_outputs)
        logits = 2 * (cell_logits + self.voxel_occupancy(hidden).view(batch_size, -1, 8))
        log_probabilities = logits.flatten(1).log_softmax(dim=1)
        by_cell = log_probabilities.view_as(logits)
        allocation_logits = torch.lerp(
            _INVERSE_TEMPERATURE * by_cell.detach(),
            by_cell + correction,
            correction_weight.view(-1, 1, 1),
        ).flatten(1)
        probabilities = allocation_logits.detach().softmax(dim=1).nan_to_num(1 / VOXEL_COUNT)

        displacements = self.displacement(hidden).view(batch_size, 8, 8, 8, 4, 4, 4, 3)
        displacements = displacements.permute(0, 1, 4, 2, 5, 3, 6, 7)
        return Fields(
            allocation_logits,
            (probabilities * _WEIGHT_UNIT).int(),
            displacements.reshape(batch_size, 32, 32, 32, 3).float(),
            None if target_fractions is None else -(target_fractions * log_probabilities).sum(1),
        )

    def fold_points(
        self, weights: Tensor, displacements: Tensor, count: int
    ) -> tuple[Tensor, Tensor]:
        """Return points (B, count, 3), and the voxel (B, count) in which each was seeded."""
        if not self.training:
            weights = weights * (weights > int(_MIN_RELATIVE_WEIGHT * _WEIGHT_UNIT / VOXEL_COUNT))
        cumulative = weights.cumsum(dim=1, dtype=torch.int32)
        ranks = torch.arange(count, device=weights.device, dtype=torch.float64) + 0.5
        quantiles = (ranks / count * cumulative[:, -1:]).int()
        voxels = torch.searchsorted(cumulative, quantiles, right=True).clamp(max=VOXEL_COUNT - 1)
        jitter = (ranks.unsqueeze(1) * self.jitter_steps).frac() - 0.5
        seeds = self.voxel_centers[voxels] + _VOXEL_SIDE * jitter.float()
        offsets = functional.grid_sample(
            displacements.movedim(4, 1),
            seeds.flip(2)[:, None, None],  # grid_sample lists the last axis first.
            padding_mode="border",
            align_corners=False,
        )
        return seeds + _DISPLACEMENT_SCALE * offsets.flatten(2).mT, voxels

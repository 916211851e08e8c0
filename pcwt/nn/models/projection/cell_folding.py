"""The default model's centers and folding: patches anchored to the cells of a grid."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcwt.geometry.grid import build_block_order_indices, compute_cell_centers
from pcwt.nn.layers.conditioning import compute_correction_weight
from pcwt.nn.layers.mlp import build_mlp
from pcwt.nn.layers.residual import ResidualConv3d
from pcwt.nn.models.projection.mixer import MixerBlock
from pcwt.nn.models.projection.voxel_encoder import REGION_COUNT
from pcwt.nn.ops.chamfer import chamfer, compute_chamfer_surrogate_loss

_SIDE = 16
_CELL_COUNT = _SIDE**3
_INVERSE_TEMPERATURE = 1.4  # Above 1, the allocation favors probable cells.
# Together, the thousands of cells below this probability would receive a few outlying points.
_MIN_CELL_PROBABILITY = 1e-4
_PATCH_SCALE = 0.05
_CROSS_ENTROPY_WEIGHT = 3e-3
_INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2


class FoldingOutput(NamedTuple):
    points: Tensor
    """(B, point_count, 3)."""
    cell_log_probabilities: Tensor
    """The log-probability that a surface point lies in each cell, (B, 16^3)."""
    allocation_logits: Tensor
    """The allocation logit of each point's cell, (B, point_count)."""
    correction_weight: Tensor
    """The weight of the allocation correction, from 0 to 1, (B, 1)."""


class CellFolding(nn.Module):
    """Predicts the occupancy probability of 16^3 cells, and folds a bilinear patch in each.

    The weights are shared across space. Points are allocated to the cells in proportion to their
    probabilities, which keeps the density uniform.

    At a low effective symbol count, the most probable surface does not minimize the expected
    distance. There, a correction to the allocation is trained on the Chamfer distance by a
    score-function gradient.
    """

    centers: Tensor
    cell_indices: Tensor

    def __init__(self, width: int, local: int, coarse: int, mixer_count: int, fine: int) -> None:
        super().__init__()
        self.to_local = nn.Linear(width, REGION_COUNT * local)
        self.from_local = nn.Linear(local, coarse)
        self.from_global = nn.Linear(width, coarse)
        self.position = nn.Parameter(torch.zeros(REGION_COUNT * coarse))
        self.mixers = nn.Sequential(*(MixerBlock(REGION_COUNT, coarse) for _ in range(mixer_count)))
        self.upsample = nn.Linear(coarse, 8 * fine)
        self.convolution = ResidualConv3d(fine, min(fine, 32))
        self.occupancy_head = nn.Linear(fine, 8, bias=False)
        self.allocation_correction = nn.Linear(fine, 8, bias=False)
        nn.init.zeros_(self.allocation_correction.weight)
        self.patch_head = build_mlp(fine, 2 * fine, 8 * 12, activation=nn.GELU)
        cell_indices = build_block_order_indices(_SIDE // 2, 2)
        self.register_buffer("cell_indices", torch.tensor(cell_indices).flatten(), persistent=False)
        self.register_buffer(
            "centers", torch.tensor(compute_cell_centers(cell_indices)), persistent=False
        )
        self.occupancy_prior = nn.Parameter(-0.75 * self.centers.square().sum(dim=1))

    def forward(
        self, feature: Tensor, local: Tensor, effective_symbol_count: Tensor, point_count: int
    ) -> FoldingOutput:
        """`effective_symbol_count` (B,) is the sum of SNR / (1 + SNR) over each cloud's symbols."""
        batch_size = len(feature)
        regions = self.from_local(
            (self.to_local(feature) + local).view(batch_size, REGION_COUNT, -1)
        )
        regions = regions + self.from_global(feature).unsqueeze(1)
        regions = functional.gelu(regions + self.position.view(REGION_COUNT, -1).to(regions.dtype))
        blocks = self.upsample(self.mixers(regions)).view(batch_size, 4, 4, 4, 2, 2, -1)
        blocks = blocks.permute(0, 1, 4, 2, 5, 3, 6).reshape(batch_size, 8, 8, 8, -1)
        blocks = self.convolution(blocks).flatten(0, 3)  # A block is 2^3 cells.
        logits = (
            2 * self.occupancy_head(blocks).view(batch_size, _CELL_COUNT).float()
            + 4 * self.occupancy_prior
        )
        log_probabilities = logits.log_softmax(dim=1)
        correction_weight = compute_correction_weight(effective_symbol_count).unsqueeze(1)
        corrected_logits = log_probabilities + self.allocation_correction(blocks).view(
            batch_size, _CELL_COUNT
        )
        allocation_logits = torch.lerp(
            _INVERSE_TEMPERATURE * log_probabilities.detach(), corrected_logits, correction_weight
        )
        counts = allocate_points(
            allocation_logits.detach(), point_count, 0.0 if self.training else _MIN_CELL_PROBABILITY
        ).flatten()
        point_cells, grid = build_fibonacci_lattices(counts, batch_size * point_count)
        points = self._fold(blocks, counts, point_cells, grid).view(batch_size, point_count, 3)
        point_logits = (
            allocation_logits.flatten().index_select(0, point_cells).view(batch_size, point_count)
        )
        return FoldingOutput(points, log_probabilities, point_logits, correction_weight)

    def _fold(self, blocks: Tensor, counts: Tensor, point_cells: Tensor, grid: Tensor) -> Tensor:
        blocks, patch_indices = (
            _select_used_blocks(blocks, counts, point_cells)
            if blocks.is_cpu
            else (blocks, point_cells)
        )
        coefficients = self.patch_head(blocks).view(-1, 12).index_select(0, patch_indices)
        # Matrix products repeat the four terms for x, y and z, and then sum them.
        repetition = torch.eye(4, device=grid.device).repeat(1, 3)
        summation = _PATCH_SCALE * torch.eye(3, device=grid.device).repeat_interleave(4, dim=0)
        offsets = (coefficients * (grid.T @ repetition)) @ summation
        return self.centers.index_select(0, point_cells & (_CELL_COUNT - 1)) + offsets

    def compute_losses(
        self, folded: FoldingOutput, target: Tensor, score_function_weight: Tensor | float
    ) -> tuple[Tensor, Tensor]:
        """Return each cloud's Chamfer distance (B,) and weighted occupancy cross-entropy (B,)."""
        if self.training or folded.correction_weight.any():
            distances = compute_chamfer_surrogate_loss(
                folded.points, target, score_function_weight * folded.allocation_logits
            )
        else:
            distances = chamfer(folded.points, target)
        return distances, _CROSS_ENTROPY_WEIGHT * self._compute_cross_entropy(
            folded.cell_log_probabilities, target
        )

    def _compute_cross_entropy(self, log_probabilities: Tensor, target: Tensor) -> Tensor:
        """The cross-entropy (B,) of the cells that the points of `target` lie in."""
        x, y, z = ((target + 1) * (_SIDE / 2)).int().clamp(0, _SIDE - 1).unbind(dim=2)
        cells = self.cell_indices.index_select(0, ((x * _SIDE + y) * _SIDE + z).flatten())
        return -log_probabilities.gather(1, cells.view(len(target), -1)).mean(dim=1)


def _select_used_blocks(
    blocks: Tensor, counts: Tensor, point_cells: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the blocks with points, and each point's cell index among those blocks."""
    used = counts.view(-1, 8).any(dim=1)
    block_indices = used.nonzero()[:, 0]
    # Padding limits the number of distinct tensor sizes, each of which compiles a kernel.
    block_indices = functional.pad(block_indices, (0, -len(block_indices) % (len(blocks) // 32)))
    patch_indices = (
        (used.cumsum(0) - 1).unsqueeze(1) * 8 + torch.arange(8).to(block_indices)
    ).flatten()
    return blocks.index_select(0, block_indices), patch_indices.index_select(0, point_cells)


def allocate_points(logits: Tensor, point_count: int, min_probability: float = 0.0) -> Tensor:
    """Counts (B, cells) that sum to `point_count`, in proportion to softmax(`logits`).

    Cells at or below `min_probability` get no points.
    """
    probabilities = functional.threshold(
        logits.softmax(dim=1).nan_to_num(1 / _CELL_COUNT), min_probability, 0
    )
    # On a GPU, a floating-point cumsum is not monotonic, which would give negative counts.
    cumulative = (probabilities * 2**30).int().cumsum(dim=1, dtype=torch.int32)
    ends = (cumulative / cumulative[:, -1:] * point_count + 0.5).int()
    return ends.diff(dim=1, prepend=torch.zeros_like(ends[:, :1]))


def build_fibonacci_lattices(counts: Tensor, point_count: int) -> tuple[Tensor, Tensor]:
    """Return each point's cell index (P,) and the terms 1, u, v and uv (4, P) of its position.

    A cell's grid is a Fibonacci lattice over [-1, 1]^2, which is uniform for any point count.
    """
    point_cells = torch.repeat_interleave(counts, output_size=point_count)
    middle = 2 * counts.cumsum(0, dtype=torch.int32) - counts - 1
    twice_rank = torch.arange(0, 2 * point_count, 2, dtype=torch.int32, device=counts.device)
    twice_rank = (twice_rank - middle.index_select(0, point_cells)).float()
    u, phase = (
        twice_rank / counts.index_select(0, point_cells),
        twice_rank * (_INVERSE_GOLDEN_RATIO / 2),
    )
    v = 2 * (phase - phase.round())
    return point_cells, torch.stack([torch.ones_like(u), u, v, u * v])

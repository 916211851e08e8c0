"""Predicting a tile's Chamfer distance without encoding or decoding it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcwt.nn.layers.conditioning import SNR_KNOT_COUNT
from pcwt.nn.layers.mlp import build_mlp
from pcwt.nn.models.tile.config import N_KNOT_COUNT, TOKEN_COUNT
from pcwt.nn.models.tile.voxels import VoxelEmbedding

_BLOCK_WIDTH, _TOKEN_WIDTH = 24, 64
_TYPICAL_LOG_DISTANCE = -4.5
_MAX_LOG_RATIO = 2.0


class DistortionEstimator(nn.Module):
    """It costs about a hundredth of a pass through both ends, for any number of n and SNRs."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = VoxelEmbedding(_BLOCK_WIDTH, _TOKEN_WIDTH, 0)
        self.token_mlp = build_mlp(_TOKEN_WIDTH, 2 * _TOKEN_WIDTH, _TOKEN_WIDTH, activation=nn.GELU)
        input_width = 2 * _TOKEN_WIDTH + N_KNOT_COUNT + SNR_KNOT_COUNT
        self.head = build_mlp(input_width, 192, 128, 1, activation=nn.GELU)

    def forward(self, fractions: Tensor, knots: Tensor) -> Tensor:
        """The log of the expected distance (B, K), for voxel fractions (B, 32^3).

        `knots` (B, K, N_KNOT_COUNT + SNR_KNOT_COUNT) encode K pairs of n and SNR.
        """
        tokens = self.embedding(fractions)
        tokens = functional.gelu(tokens + self.token_mlp(tokens))
        block_fractions = fractions.view(-1, 4, 2, 4, 2, 4, 2 * 4**3).sum(dim=6)
        token_fractions = block_fractions.sum(dim=(2, 4)).view(-1, TOKEN_COUNT, 1)
        descriptor = torch.cat([tokens.mean(dim=1), (tokens * token_fractions).sum(dim=1)], dim=1)
        inputs = descriptor.unsqueeze(1).expand(-1, knots.shape[1], -1), 3 * knots
        return self.head(torch.cat(inputs, dim=2))[..., 0].float() + _TYPICAL_LOG_DISTANCE

    def compute_loss(self, fractions: Tensor, knots: Tensor, distances: Tensor) -> Tensor:
        """The gamma deviance (B,), which the mean distance minimizes. Outliers count linearly."""
        log_ratio = (distances.detach() + 1e-5).log() - self(fractions, knots.unsqueeze(1))[:, 0]
        clipped = log_ratio.clamp(max=_MAX_LOG_RATIO)
        return clipped.exp() * (1 + log_ratio - clipped) - log_ratio

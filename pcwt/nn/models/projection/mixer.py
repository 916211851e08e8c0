"""The token-mixing block of the default model."""

import torch
from torch import Tensor, nn

from pcwt.nn.layers.mlp import build_mlp


class MixerBlock(nn.Module):
    """Mixes the tokens of (B, token_count, width) with one learned matrix, then applies an MLP."""

    def __init__(self, token_count: int, width: int) -> None:
        super().__init__()
        self.token_mixing = nn.Parameter(
            0.3 * torch.randn(token_count, token_count) / token_count**0.5
        )
        self.mlp = build_mlp(width, 2 * width, width, activation=nn.GELU)

    def forward(self, x: Tensor) -> Tensor:
        mixing = self.token_mixing.to(x.dtype).expand(len(x), -1, -1)
        return x + self.mlp(torch.baddbmm(x, mixing, x))

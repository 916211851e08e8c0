"""The paper's channel encoder."""

import torch
from torch import Tensor, nn

from pcwt.nn.layers.mlp import build_mlp


class ChannelEncoder(nn.Module):
    """Eq. 9: an MLP of the class token concatenated with the maximum over the other tokens.

    The two batch norms are not in the paper. Without them every cloud starts at nearly the same
    codeword, the noise hides the differences, and the receiver learns to ignore the signal.
    """

    def __init__(self, token_width: int, hidden_width: int, n: int) -> None:
        super().__init__()
        self.input_norm = nn.BatchNorm1d(2 * token_width)
        self.mlp = build_mlp(2 * token_width, hidden_width, n)
        self.output_norm = nn.BatchNorm1d(n, affine=False)

    def forward(self, tokens: Tensor) -> Tensor:
        """Tokens (B, 1 + G, width) to a latent code (B, n) before power normalization."""
        pooled = torch.cat([tokens[:, 0], tokens[:, 1:].max(dim=1).values], dim=1)
        return self.output_norm(self.mlp(self.input_norm(pooled)).float())

"""The paper's folding decoder."""

import torch
from torch import Tensor, nn

from pcwt.nn.layers.mlp import build_mlp


def build_square_grid(side: int, device: torch.device | None = None) -> Tensor:
    """A regular grid (side * side, 2) over [-1, 1]^2."""
    ticks = torch.linspace(-1, 1, side, device=device)
    return torch.cartesian_prod(ticks, ticks)


class Folding(nn.Module):
    """Eq. 13: each center plus an MLP of [center, feature, grid point].

    The first layer is applied to the three parts separately and summed. That equals applying it
    to their concatenation, without repeating the feature for every point.
    """

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.from_center = nn.Linear(3, hidden, bias=False)
        self.from_feature = nn.Linear(width, hidden)
        self.from_grid = nn.Linear(2, hidden, bias=False)
        self.output_mlp = build_mlp(hidden, hidden, 3)

    def forward(self, centers: Tensor, feature: Tensor, grid: Tensor) -> Tensor:
        """Centers (B, C, 3), a feature (B, width) and a grid (G, 2) give (B, C, G, 3)."""
        patch = self.from_center(centers) + self.from_feature(feature).unsqueeze(1)
        hidden = (patch.unsqueeze(2) + self.from_grid(grid)).relu_()
        return centers.unsqueeze(2) + self.output_mlp(hidden)

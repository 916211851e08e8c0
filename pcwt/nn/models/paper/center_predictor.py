"""The paper's center predictor."""

from torch import Tensor, nn

from pcwt.nn.layers.mlp import build_mlp


class CenterPredictor(nn.Module):
    """Eq. 12: a two-layer MLP from a feature (B, width) to centers (B, center_count, 3)."""

    def __init__(self, width: int, hidden_width: int, center_count: int) -> None:
        super().__init__()
        self.mlp = build_mlp(width, hidden_width, 3 * center_count)

    def forward(self, feature: Tensor) -> Tensor:
        return self.mlp(feature).float().unflatten(1, (-1, 3))

"""SEPT's upsampling layers.

Each maps points (B, N, 3) and features (B, N, C) to four times as many, and moves each new point
at most 0.1 from its parent along each axis.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from pcwt.nn.layers.mlp import build_mlp

_RATIO = 4
_MAX_OFFSET = 0.1


class Upsampler(nn.Module):
    """Predicts offsets and `width` features for the new points, from features and coordinates.

    With `is_last` it has no feature head, whose output the authors compute and discard.
    """

    def __init__(self, width: int, is_last: bool = False) -> None:
        super().__init__()
        half = width // 2
        self.feature_embedding = nn.Linear(width, half)
        self.coordinate_embedding = nn.Linear(3, half)
        self.offset_head = build_mlp(2 * half, half, 3 * _RATIO, activation=nn.LeakyReLU)
        self.feature_head = (
            None if is_last else build_mlp(2 * half, half, _RATIO * width, activation=nn.LeakyReLU)
        )

    def forward(self, points: Tensor, features: Tensor) -> tuple[Tensor, Tensor | None]:
        embeddings = [self.feature_embedding(features), self.coordinate_embedding(points)]
        hidden = leaky_relu(torch.cat(embeddings, dim=2))
        offsets = self.offset_head(hidden).tanh().unflatten(2, (_RATIO, 3))
        points = (points.unsqueeze(2) + _MAX_OFFSET * offsets).flatten(1, 2)
        if self.feature_head is None:
            return points, None
        return points, leaky_relu(self.feature_head(hidden)).view(*points.shape[:2], -1)


class Revision1Upsampler(nn.Module):
    """Splits each feature into four of `output_width`, and predicts an offset from each."""

    def __init__(self, input_width: int, output_width: int) -> None:
        super().__init__()
        self.split = nn.Linear(input_width, _RATIO * output_width)
        self.offset = build_mlp(output_width, output_width, 3)

    def forward(self, points: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        children = self.split(features).relu().unflatten(2, (_RATIO, -1))
        points = points.unsqueeze(2) + _MAX_OFFSET * self.offset(children).tanh()
        return points.flatten(1, 2), children.flatten(1, 2)

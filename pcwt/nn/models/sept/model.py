"""SEPT (Bian, Shao and Gündüz, arXiv 2306.08730), re-implemented.

docs/method.md lists the departures from the authors' code.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from pcwt.geometry.sampling import INPUT_POINT_COUNT
from pcwt.nn.layers.mlp import build_mlp
from pcwt.nn.layers.pooling import max_pool_groups
from pcwt.nn.models.base import Architecture, ReceiverNet, TransmitterNet
from pcwt.nn.models.config_types import LayerSize, PointCount
from pcwt.nn.models.sept.upsamplers import Revision1Upsampler, Upsampler
from pcwt.nn.ops.channel import normalize_power
from pcwt.nn.ops.points import (
    find_ball_neighbors,
    find_nearest_neighbors,
    gather_points,
    sample_farthest_points,
)

_SEED_COUNT = 128


@dataclass(frozen=True)
class SeptConfig(Architecture):
    """The defaults are the published sizes. Pairs are for the two stages of the encoder.

    `revision` 2 follows the authors' code. Revision 1, which the weight files of pcwt 0.1.0 use,
    groups the nearest points in each ball and has other upsamplers and a bias for each seed.
    """

    centres: tuple[PointCount, PointCount] = (512, 128)
    radii: tuple[PositiveFloat, PositiveFloat] = (0.2, 0.4)
    neighbours: tuple[PointCount, PointCount] = (32, 64)
    attention_neighbours: tuple[PointCount, PointCount] = (32, 64)
    width: LayerSize = 128
    decoder_width: LayerSize = 256
    decoder_neighbours: PointCount = 64
    revision: Literal[1, 2] = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width < 2 or self.decoder_width < 4:
            raise ValueError(
                "width must be at least 2, and decoder_width at least 4; "
                f"got {self.width} and {self.decoder_width}"
            )
        first, second = self.centres
        for name, count, limit in (
            ("neighbours[1]", self.neighbours[1], first),
            ("attention_neighbours[0]", self.attention_neighbours[0], first),
            ("attention_neighbours[1]", self.attention_neighbours[1], second),
            ("decoder_neighbours", self.decoder_neighbours, _SEED_COUNT),
        ):
            if count > limit:
                raise ValueError(f"{name} is {count}, but its layer has only {limit} points")

    def build_networks(self) -> tuple[TransmitterNet, ReceiverNet]:
        return SeptTransmitter(self), SeptReceiver(self)


class SetAbstraction(nn.Module):
    """PointNet++'s layer: max-pool an MLP over a ball around each farthest-point center."""

    def __init__(self, config: SeptConfig, stage: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.center_count, self.radius = config.centres[stage], config.radii[stage]
        self.k, self.revision = config.neighbours[stage], config.revision
        self.mlp = nn.Sequential()
        for input_width, output_width in pairwise(widths):
            linear = nn.Linear(input_width, output_width)
            self.mlp.extend([linear, nn.BatchNorm1d(output_width), nn.ReLU()])

    def forward(self, points: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """Map points (B, N, 3) and features (B, N, C) to the centers and their features."""
        centers = gather_points(points, sample_farthest_points(points, self.center_count))
        indices = self._find_groups(centers, points)
        offsets = gather_points(points, indices) - centers.unsqueeze(2)
        grouped = torch.cat([offsets, gather_points(features, indices)], dim=3)
        return centers, max_pool_groups(self.mlp(grouped.flatten(0, 2)).view(*indices.shape, -1))

    def _find_groups(self, centers: Tensor, points: Tensor) -> Tensor:
        if self.revision == 2:
            return find_ball_neighbors(centers, points, self.radius, self.k)
        indices = find_nearest_neighbors(centers, points, self.k)
        distances = (gather_points(points, indices) - centers.unsqueeze(2)).norm(dim=3)
        return indices.where(distances <= self.radius, indices[..., :1])


class PointTransformer(nn.Module):
    """Vector attention over each point's k neighbors (Zhao et al., ICCV 2021), residual."""

    def __init__(self, width: int, k: int) -> None:
        super().__init__()
        self.k = k
        self.input_projection = nn.Linear(width, width)
        self.output_projection = nn.Linear(width, width)
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.position = build_mlp(3, width, width)
        self.attention_mlp = build_mlp(width, width, width)

    def forward(self, points: Tensor, features: Tensor) -> Tensor:
        indices = find_nearest_neighbors(points, points, self.k)
        hidden = self.input_projection(features)
        position = self.position(points.unsqueeze(2) - gather_points(points, indices))
        relation = (
            self.query(hidden).unsqueeze(2) - gather_points(self.key(hidden), indices) + position
        )
        attention = (self.attention_mlp(relation) * features.shape[2] ** -0.5).softmax(dim=2)
        mixed = (attention * (gather_points(self.value(hidden), indices) + position)).sum(dim=2)
        return features + self.output_projection(mixed)


class SeedProjection(nn.Module):
    """A transposed convolution from a codeword (B, n) to seed features (B, 128 * width)."""

    def __init__(self, n: int, width: int) -> None:
        super().__init__()
        bound = (_SEED_COUNT * width) ** -0.5  # The initialization of `nn.ConvTranspose1d`.
        self.weight = nn.Parameter(torch.empty(_SEED_COUNT * width, n).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(width).uniform_(-bound, bound))

    def forward(self, values: Tensor) -> Tensor:
        return nn.functional.linear(values, self.weight, self.bias.repeat(_SEED_COUNT))


class SeptTransmitter(TransmitterNet):
    def __init__(self, config: SeptConfig) -> None:
        super().__init__()
        width, n = config.width, config.n_max
        widths = (6, width // 2, width // 2, width), (width + 3, width, width, n)
        self.abstractions = nn.ModuleList(
            SetAbstraction(config, stage, stage_widths) for stage, stage_widths in enumerate(widths)
        )
        self.transformers = nn.ModuleList(
            map(PointTransformer, (width, n), config.attention_neighbours)
        )
        self.output_norm = nn.BatchNorm1d(n, affine=False)

    def forward(self, points: Tensor, n: int | Tensor) -> Tensor:
        features = points
        for abstraction, transformer in zip(self.abstractions, self.transformers, strict=True):
            points, features = abstraction(points, features)
            features = transformer(points, features)
        return normalize_power(self.output_norm(features.max(dim=1).values.float()))


class SeptReceiver(ReceiverNet):
    """It ignores the noise variance, and always returns 2,048 points."""

    def __init__(self, config: SeptConfig) -> None:
        super().__init__()
        width = config.decoder_width
        self.seed_projection = (
            SeedProjection(config.n_max, width)
            if config.revision == 2
            else nn.Linear(config.n_max, _SEED_COUNT * width)
        )
        self.coarse_head, self.refinement_head = (
            build_mlp(width, width // 2, width // 2, 3) for _ in range(2)
        )
        self.transformer = PointTransformer(width, config.decoder_neighbours)
        self.upsamplers = nn.ModuleList(
            [Upsampler(width), Upsampler(width, is_last=True)]
            if config.revision == 2
            else [Revision1Upsampler(width, width // 2), Revision1Upsampler(width // 2, width // 4)]
        )

    def forward(
        self,
        values: Tensor,
        variance: Tensor,
        n: int | Tensor,
        point_count: int = INPUT_POINT_COUNT,
    ) -> Tensor:
        features = self.seed_projection(values).unflatten(1, (_SEED_COUNT, -1))
        features = self.transformer(self.coarse_head(features).float(), features)
        points = self.refinement_head(features).float()
        for upsampler in self.upsamplers:
            points, features = upsampler(points, features)
        return points

"""Point-BERT (Yu et al., CVPR 2022), the paper's semantic encoder."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcwt.nn.layers.mlp import build_mlp
from pcwt.nn.layers.pooling import max_pool_groups
from pcwt.nn.models.config_types import LayerCount, LayerSize, PointCount, UnitInterval
from pcwt.nn.ops.points import find_nearest_neighbors, gather_points, sample_farthest_points


@dataclass(frozen=True)
class PointBertConfig:
    """The defaults are the published encoder's."""

    patches: PointCount = 64
    patch_points: PointCount = 32
    patch_width: LayerSize = 256
    width: LayerSize = 384
    depth: LayerCount = 12
    heads: LayerSize = 6
    drop_path: UnitInterval = 0.1

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        if self.patch_width < 2:
            raise ValueError(f"patch_width must be at least 2; got {self.patch_width}")


def group_patches(points: Tensor, patch_count: int, patch_points: int) -> tuple[Tensor, Tensor]:
    """Farthest-point centers (B, G, 3) and their nearest points, relative to them (B, G, K, 3)."""
    centers = gather_points(points, sample_farthest_points(points, patch_count))
    neighbors = gather_points(points, find_nearest_neighbors(centers, points, patch_points))
    return centers, neighbors - centers.unsqueeze(2)


class MiniPointNet(nn.Module):
    """Embeds each patch (B, G, K, 3) as a token (B, G, width), invariant to the point order."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = self._build_stage(3, width // 2, width)
        self.second = self._build_stage(2 * width, 2 * width, width)

    @staticmethod
    def _build_stage(input_width: int, hidden_width: int, output_width: int) -> nn.Sequential:
        return nn.Sequential(
            nn.Linear(input_width, hidden_width),
            nn.BatchNorm1d(hidden_width),
            nn.ReLU(),
            nn.Linear(hidden_width, output_width),
        )

    def forward(self, patches: Tensor) -> Tensor:
        shape = (*patches.shape[:3], -1)
        local = self.first(patches.flatten(0, 2)).view(shape)
        concatenated = torch.cat(
            [max_pool_groups(local).unsqueeze(2).expand_as(local), local], dim=3
        )
        return max_pool_groups(self.second(concatenated.flatten(0, 2)).view(shape))


class TransformerBlock(nn.Module):
    """Pre-norm attention, then a pre-norm MLP, each residual and with stochastic depth."""

    def __init__(self, width: int, heads: int, drop_path: float) -> None:
        super().__init__()
        self.heads, self.drop_path = heads, drop_path
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.proj = nn.Linear(width, width)
        self.mlp = build_mlp(width, 4 * width, width, activation=nn.GELU)

    def forward(self, tokens: Tensor) -> Tensor:
        qkv = self.qkv(self.norm1(tokens)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        query, key, value = qkv.contiguous()
        # For 65 tokens, explicit attention is several times faster than the fused CPU kernel.
        attention = (query * query.shape[3] ** -0.5 @ key.mT).softmax(dim=3)
        attended = (attention @ value).transpose(1, 2).flatten(2)
        tokens = tokens + self._apply_drop_path(self.proj(attended))
        return tokens + self._apply_drop_path(self.mlp(self.norm2(tokens)))

    def _apply_drop_path(self, branch: Tensor) -> Tensor:
        if not (self.training and self.drop_path):
            return branch
        return branch * functional.dropout(branch.new_ones(len(branch), 1, 1), self.drop_path)


class PointBert(nn.Module):
    """Points (B, N, 3) to tokens (B, 1 + patches, width), the class token first."""

    def __init__(self, config: PointBertConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.embed = MiniPointNet(config.patch_width)
        self.token_projection = nn.Linear(config.patch_width, width)
        self.position = build_mlp(3, 128, width, activation=nn.GELU)
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.cls_pos = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.blocks = nn.ModuleList(
            TransformerBlock(width, config.heads, config.drop_path * i / max(config.depth - 1, 1))
            for i in range(config.depth)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, points: Tensor) -> Tensor:
        centers, patches = group_patches(points, self.config.patches, self.config.patch_points)
        batch_shape = (len(points), 1, -1)
        tokens = torch.cat(
            [self.cls_token.expand(batch_shape), self.token_projection(self.embed(patches))], dim=1
        )
        position = torch.cat([self.cls_pos.expand(batch_shape), self.position(centers)], dim=1)
        for block in self.blocks:
            tokens = block(tokens + position)
        return self.norm(tokens)

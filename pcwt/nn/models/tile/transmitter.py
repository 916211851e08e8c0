"""The tile model's transmitter."""

import torch
from torch import Tensor, nn

from pcwt.nn.layers.feature_pool import FeaturePool
from pcwt.nn.layers.residual import standardize_features
from pcwt.nn.models.base import TransmitterNet
from pcwt.nn.models.tile.config import N_KNOT_COUNT, TileConfig
from pcwt.nn.models.tile.stage import Stage
from pcwt.nn.models.tile.voxels import VoxelEmbedding, Voxelizer
from pcwt.nn.ops.channel import normalize_power


class EncoderStage(Stage):
    """Back-projects the codeword so far, so that its own addition can describe what is missing."""

    def forward(
        self,
        tokens: Tensor,
        feature: Tensor,
        codeword: Tensor,
        is_sent: Tensor,
        n_knots: Tensor,
        pool: FeaturePool,
        gather: nn.Module,
    ) -> tuple[Tensor, Tensor, Tensor]:
        global_gate, local_gate, output_gate = self.compute_gates(n_knots)
        global_input, local_input = self.split_pool_vector(0.5 * pool(codeword * is_sent))
        normalized = standardize_features(feature)
        tokens = self.update_tokens(tokens, local_gate * local_input, normalized, n_knots)
        local = self.read_local(tokens)
        feature = self.global_block(feature + global_gate * global_input + gather(local), n_knots)
        vector = torch.cat([standardize_features(feature), local], dim=1)
        return tokens, feature, codeword + output_gate * pool.project(vector, codeword.shape[1])


class TileTransmitter(TransmitterNet):
    """Tiles (B, N, 3) within `TILE_EXTENT` to weights over the first n vectors of the pool."""

    def __init__(self, config: TileConfig, pool: FeaturePool) -> None:
        super().__init__()
        self.config, self.pool = config, pool
        self.voxelizer = Voxelizer()
        self.embedding = VoxelEmbedding(
            config.block_width, config.token_width, config.encoder_convolutions
        )
        self.n_embedding = nn.Linear(N_KNOT_COUNT, config.global_width)
        self.gather = nn.Linear(config.total_local_width, config.global_width, bias=False)
        self.stages = nn.ModuleList(
            EncoderStage(config, N_KNOT_COUNT) for _ in range(config.encoder_stages)
        )
        self.offset = nn.Parameter(torch.zeros(config.n_max))
        self.log_gain = nn.Parameter(torch.zeros(N_KNOT_COUNT, config.n_max // 2))

    def forward(self, points: Tensor, n: int | Tensor) -> Tensor:
        n_per_tile, n_knots = self.config.encode_n(n, points)
        length = self.config.n_max if isinstance(n, Tensor) else n
        is_sent = torch.arange(length, device=points.device) < n_per_tile.unsqueeze(1)
        tokens = self.embedding(self.voxelizer(points))
        feature = self.n_embedding(n_knots).float()
        codeword = self.offset[:length].repeat(len(points), 1)
        for stage in self.stages:
            tokens, feature, codeword = stage(
                tokens, feature, codeword, is_sent, n_knots, self.pool, self.gather
            )
        gain = (2 * n_knots @ self.log_gain[:, : length // 2]).float().exp()
        return normalize_power(codeword * gain.repeat_interleave(2, dim=1), n_per_tile)

"""The tile model's receiver."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcwt.geometry.sampling import INPUT_POINT_COUNT
from pcwt.nn.layers.conditioning import (
    SNR_KNOT_COUNT,
    compute_correction_weight,
    compute_score_function_weight,
    compute_symbol_snr,
    encode_snr,
)
from pcwt.nn.layers.feature_pool import FeaturePool
from pcwt.nn.layers.mlp import build_mlp
from pcwt.nn.layers.residual import standardize_features
from pcwt.nn.models.base import ReceiverNet
from pcwt.nn.models.tile.config import N_KNOT_COUNT, TOKEN_COUNT, TileConfig
from pcwt.nn.models.tile.estimator import DistortionEstimator
from pcwt.nn.models.tile.folding import FieldDecoder, Fields
from pcwt.nn.models.tile.stage import Stage
from pcwt.nn.models.tile.voxels import Voxelizer, compute_entropy
from pcwt.nn.ops.chamfer import compute_chamfer_surrogate_loss

_CONDITION_WIDTH = 32
_TYPICAL_ENTROPY = 7.0
_ESTIMATOR_LOSS_WEIGHT = 1e-3


class DecodedTiles(NamedTuple):
    fields: Fields
    entropy: Tensor
    """An estimate (B,) of the entropy of each tile's voxel fractions."""
    knots: Tensor
    """The encoded n and SNR, (B, N_KNOT_COUNT + SNR_KNOT_COUNT)."""


class DecoderStage(Stage):
    """Projects its estimate on the pool and back-projects the residual, as message passing does."""

    def forward(
        self,
        tokens: Tensor,
        feature: Tensor,
        observed: Tensor,
        step_size: Tensor,
        condition: Tensor,
        pool: FeaturePool,
        gather: nn.Module,
        broadcast: nn.Module,
    ) -> tuple[Tensor, Tensor]:
        global_gate, local_gate, estimate_gate = self.compute_gates(condition)
        local = self.read_local(tokens)
        vector = torch.cat([standardize_features(feature), local], dim=1)
        residual = observed - 0.25 * estimate_gate * pool.project(vector, observed.shape[1])
        global_input, local_input = self.split_pool_vector(pool(step_size * residual))
        feature = feature + global_gate * global_input + 0.3 * gather(local)
        feature = self.global_block(feature, condition)
        normalized = standardize_features(feature)
        local = broadcast(normalized) + 2 * local_gate * local_input
        return self.update_tokens(tokens, local, normalized, condition), feature


class TileReceiver(ReceiverNet):
    """It also holds the distortion estimator, which learns from this receiver's losses."""

    def __init__(self, config: TileConfig, pool: FeaturePool) -> None:
        super().__init__()
        self.config, self.pool = config, pool
        self.log_gain = nn.Parameter(torch.zeros(N_KNOT_COUNT, config.n_max // 2))
        self.knot_embedding = nn.Linear(N_KNOT_COUNT + SNR_KNOT_COUNT, _CONDITION_WIDTH)
        self.wiener_embedding = nn.Linear(config.n_max // 2, _CONDITION_WIDTH, bias=False)
        self.initial_feature = nn.Linear(_CONDITION_WIDTH, config.global_width)
        self.position = nn.Parameter(0.1 * torch.randn(TOKEN_COUNT * config.token_width))
        self.gather = nn.Linear(config.total_local_width, config.global_width, bias=False)
        self.broadcast = nn.Linear(config.global_width, config.total_local_width, bias=False)
        self.stages = nn.ModuleList(
            DecoderStage(config, _CONDITION_WIDTH) for _ in range(config.decoder_stages)
        )
        self.field_decoder = FieldDecoder(config)
        summary_width = config.global_width + config.token_width
        self.entropy_head = build_mlp(summary_width, 64, 1, activation=nn.GELU)
        self.voxelizer = Voxelizer()
        self.distortion_estimator = DistortionEstimator()

    def forward(
        self,
        values: Tensor,
        variance: Tensor,
        n: int | Tensor,
        point_count: int = INPUT_POINT_COUNT,
    ) -> Tensor:
        fields = self.decode_fields(values, variance, n).fields
        return self.field_decoder.fold_points(fields.weights, fields.displacements, point_count)[0]

    def losses(
        self,
        values: Tensor,
        variance: Tensor,
        n: int | Tensor,
        target: Tensor,
        loss_warmup: Tensor | float = 1.0,
    ) -> tuple[Tensor, Tensor]:
        fractions = self.voxelizer(target)
        fields, entropy, knots = self.decode_fields(values, variance, n, fractions)
        points, voxels = self.field_decoder.fold_points(
            fields.weights, fields.displacements, INPUT_POINT_COUNT
        )
        point_logits = fields.allocation_logits.gather(1, voxels)
        point_logits = compute_score_function_weight(loss_warmup) * point_logits
        distances = compute_chamfer_surrogate_loss(points, target, point_logits)
        assert fields.cross_entropy is not None
        auxiliary_loss = self.config.cross_entropy_weight * fields.cross_entropy
        if self.training:
            estimator_loss = self.distortion_estimator.compute_loss(fractions, knots, distances)
            entropy_loss = functional.smooth_l1_loss(
                entropy, compute_entropy(fractions), reduction="none", beta=0.3
            )
            auxiliary_loss += _ESTIMATOR_LOSS_WEIGHT * (estimator_loss + entropy_loss)
        return distances, auxiliary_loss

    def estimate_distortions(self, fractions: Tensor, n: Tensor, variance: float) -> Tensor:
        """The expected Chamfer distance (B, K) of tiles (B, 32^3) at each n (K,), over AWGN."""
        variances = fractions.new_full((len(n), self.config.n_max // 2), variance)
        snr_knots = encode_snr(compute_symbol_snr(variances, n), n)[1]
        knots = torch.cat([self.config.encode_n(n, n)[1], snr_knots], dim=1)
        return self.distortion_estimator(fractions, knots.expand(len(fractions), -1, -1)).exp()

    def decode_fields(
        self,
        values: Tensor,
        variance: Tensor,
        n: int | Tensor,
        target_fractions: Tensor | None = None,
    ) -> DecodedTiles:
        """The fields that any number of points can be folded from."""
        batch_size, symbol_count = variance.shape
        n_per_tile, n_knots = self.config.encode_n(n, values)
        snr = compute_symbol_snr(variance, n_per_tile)
        effective_symbol_count, snr_knots = encode_snr(snr, n_per_tile)
        knots = torch.cat([n_knots, snr_knots], dim=1)
        gain = (2 * n_knots @ self.log_gain[:, :symbol_count]).float().exp()
        wiener_gain = 1 - 1 / (1 + gain * gain * snr)
        condition = functional.silu(
            2 * self.knot_embedding(knots)
            + functional.linear(wiener_gain, self.wiener_embedding.weight[:, :symbol_count])
        )
        observed = values / gain.repeat_interleave(2, dim=1)
        # Fewer values back-project to a shorter vector, which a longer step partly offsets.
        step_size = 2 * wiener_gain * (256 / n_per_tile.unsqueeze(1)) ** 0.35
        inputs = observed, step_size.repeat_interleave(2, dim=1), condition

        tokens = self.position.view(1, TOKEN_COUNT, -1).repeat(batch_size, 1, 1)
        feature = 0.3 * self.initial_feature(condition).float()
        for stage in self.stages:
            tokens, feature = stage(
                tokens, feature, *inputs, self.pool, self.gather, self.broadcast
            )

        correction_weight = compute_correction_weight(effective_symbol_count)
        fields = self.field_decoder(tokens, correction_weight, target_fractions)
        summary = standardize_features(feature), standardize_features(tokens).mean(dim=1)
        entropy = self.entropy_head(torch.cat(summary, dim=1).detach())[:, 0].float()
        return DecodedTiles(fields, entropy + _TYPICAL_ENTROPY, knots)

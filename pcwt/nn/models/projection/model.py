"""The default system: the weights are the projection of a feature onto the orthogonal pool.

One pair of networks supports a range of n by sending the first n weights. Both ends know n, and the
receiver also knows each symbol's noise variance.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcwt.geometry.sampling import INPUT_POINT_COUNT
from pcwt.nn.layers.conditioning import (
    SNR_KNOT_COUNT,
    compute_score_function_weight,
    compute_symbol_snr,
    encode_n,
    encode_snr,
)
from pcwt.nn.layers.feature_pool import FeaturePool
from pcwt.nn.layers.residual import FilmMlp, standardize_features
from pcwt.nn.models.base import Architecture, ReceiverNet, TransmitterNet
from pcwt.nn.models.config_types import LayerCount, LayerSize, OptionalLayerSize
from pcwt.nn.models.projection.cell_folding import CellFolding
from pcwt.nn.models.projection.free_points import FreePointDecoder
from pcwt.nn.models.projection.mixture_prior import GaussianMixturePrior
from pcwt.nn.models.projection.voxel_encoder import REGION_COUNT, VoxelEncoder
from pcwt.nn.ops.chamfer import chamfer
from pcwt.nn.ops.channel import normalize_power
from pcwt.nn.ops.routing import Branch, route_rows

_N_KNOT_COUNT = 6
_CONDITION_WIDTH = 32
_LOW_CAPACITY_BITS = 12


@dataclass(frozen=True)
class ProjectionConfig(Architecture):
    """`fine`, `coarse` and `local` are the channel counts at 8^3, at 4^3 and per region output.

    The pool spans a global feature and the local ones. `prototypes` is the component count of
    the mixture prior, and `scatter_modes` the mode count of the free-point decoder; 0 omits either.
    """

    supports_variable_n: ClassVar[bool] = True

    fine: LayerSize = 48
    coarse: LayerSize = 128
    local: LayerSize = 24
    width: LayerSize = 384
    encoder_mixers: LayerCount = 1
    encoder_depth: LayerCount = 2
    decoder_mixers: LayerCount = 2
    decoder_depth: LayerCount = 3
    prototypes: OptionalLayerSize = 0
    scatter_modes: OptionalLayerSize = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if (pool_width := self.width + REGION_COUNT * self.local) < self.n_max:
            raise ValueError(
                f"n_max ({self.n_max}) must be at most width + {REGION_COUNT} * local "
                f"({pool_width})"
            )

    def build_networks(self) -> tuple[TransmitterNet, ReceiverNet]:
        pool = FeaturePool(self.n_max, self.width + REGION_COUNT * self.local)
        return ProjectionTransmitter(self, pool), ProjectionReceiver(self, pool)

    def encode_n(self, n: int | Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
        """Return each cloud's n (B,) and its knot weights (B, 6) within this range of n."""
        return encode_n(n, like, self.n_min, self.n_max, _N_KNOT_COUNT)


class ProjectionTransmitter(TransmitterNet):
    def __init__(self, config: ProjectionConfig, pool: FeaturePool) -> None:
        super().__init__()
        self.config, self.pool = config, pool
        self.encoder = VoxelEncoder(config.fine, config.coarse, config.encoder_mixers, config.local)
        self.global_projection = nn.Linear(REGION_COUNT * config.local, config.width)
        self.trunk = FilmMlp(config.width, config.encoder_depth, _N_KNOT_COUNT)
        self.offset = nn.Parameter(torch.zeros(config.n_max))
        self.log_gain = nn.Parameter(torch.zeros(_N_KNOT_COUNT, config.n_max // 2))

    def forward(self, points: Tensor, n: int | Tensor) -> Tensor:
        n_per_cloud, knots = self.config.encode_n(n, points)
        length = self.config.n_max if isinstance(n, Tensor) else n
        local = self.encoder(points)
        feature = torch.cat([self.trunk(self.global_projection(local), knots), local], dim=1)
        weights = self.pool.project(feature, length).float() + self.offset[:length]
        gain = (2 * knots @ self.log_gain[:, : length // 2]).float().exp()
        return normalize_power(weights * gain.repeat_interleave(2, dim=1), n_per_cloud)


class _ReceivedFeatures(NamedTuple):
    """The inputs of `CellFolding`, and the sum (B,) of log2(1 + SNR) over the symbols."""

    global_feature: Tensor
    local: Tensor
    effective_symbol_count: Tensor
    capacity_bits: Tensor


class ProjectionReceiver(ReceiverNet):
    def __init__(self, config: ProjectionConfig, pool: FeaturePool) -> None:
        super().__init__()
        self.config, self.pool = config, pool
        self.log_gain = nn.Parameter(torch.zeros(_N_KNOT_COUNT, config.n_max // 2))
        self.condition_embedding = nn.Linear(_N_KNOT_COUNT + SNR_KNOT_COUNT, _CONDITION_WIDTH)
        self.wiener_embedding = nn.Linear(config.n_max // 2, _CONDITION_WIDTH, bias=False)
        self.trunk = FilmMlp(config.width, config.decoder_depth, _CONDITION_WIDTH)
        self.folding = CellFolding(
            config.width, config.local, config.coarse, config.decoder_mixers, config.fine
        )
        if config.prototypes:
            self.mixture_prior = GaussianMixturePrior(
                config.prototypes, config.n_max, config.width, _N_KNOT_COUNT
            )
        if config.scatter_modes:
            self.free_point_decoder = FreePointDecoder(config.width, config.scatter_modes)

    def forward(
        self,
        values: Tensor,
        variance: Tensor,
        n: int | Tensor,
        point_count: int = INPUT_POINT_COUNT,
    ) -> Tensor:
        return self._route(
            lambda feature, *_: self.free_point_decoder(feature, point_count),
            lambda *features: self.folding(*features, point_count).points,
            self._compute_features(values, variance, n),
        )

    def losses(
        self,
        values: Tensor,
        variance: Tensor,
        n: int | Tensor,
        target: Tensor,
        loss_warmup: Tensor | float = 1.0,
    ) -> tuple[Tensor, Tensor]:
        score_function_weight = compute_score_function_weight(loss_warmup)

        def compute_free_point_losses(
            feature: Tensor, local: Tensor, effective_symbol_count: Tensor, target: Tensor
        ) -> Tensor:
            distances = chamfer(self.free_point_decoder(feature, INPUT_POINT_COUNT), target)
            return torch.stack([distances, torch.zeros_like(distances)], dim=1)

        def compute_folding_losses(
            feature: Tensor, local: Tensor, effective_symbol_count: Tensor, target: Tensor
        ) -> Tensor:
            output = self.folding(feature, local, effective_symbol_count, INPUT_POINT_COUNT)
            return torch.stack(
                self.folding.compute_losses(output, target, score_function_weight), dim=1
            )

        losses = self._route(
            compute_free_point_losses,
            compute_folding_losses,
            self._compute_features(values, variance, n),
            target,
        )
        distances, auxiliary_loss = losses.unbind(dim=1)
        if self.training:
            auxiliary_loss = auxiliary_loss - self.compute_log_likelihood(values, variance, n)
        return distances, auxiliary_loss

    def compute_log_likelihood(self, values: Tensor, variance: Tensor, n: int | Tensor) -> Tensor:
        if not self.config.prototypes:
            return super().compute_log_likelihood(values, variance, n)
        n_per_cloud, knots = self.config.encode_n(n, values)
        return self.mixture_prior.compute_log_likelihood(
            values, compute_symbol_snr(variance, n_per_cloud), knots
        )

    def _route(
        self,
        free_point_branch: Branch,
        folding_branch: Branch,
        features: _ReceivedFeatures,
        *extra_inputs: Tensor,
    ) -> Tensor:
        """Apply `free_point_branch` below `_LOW_CAPACITY_BITS`, and `folding_branch` above."""
        inputs = (
            features.global_feature,
            features.local,
            features.effective_symbol_count,
            *extra_inputs,
        )
        if not self.config.scatter_modes:
            return folding_branch(*inputs)
        return route_rows(
            features.capacity_bits < _LOW_CAPACITY_BITS,
            free_point_branch,
            folding_branch,
            *inputs,
            training=self.training,
        )

    def _compute_features(
        self, values: Tensor, variance: Tensor, n: int | Tensor
    ) -> _ReceivedFeatures:
        """Wiener-filter the symbols, combine the pool with them (eq. 11) and denoise the result."""
        n_per_cloud, knots = self.config.encode_n(n, values)
        symbol_count, snr = variance.shape[1], compute_symbol_snr(variance, n_per_cloud)
        gain = (2 * knots @ self.log_gain[:, :symbol_count]).float().exp()
        wiener_gain = 1 - 1 / (1 + gain * gain * snr)
        feature = self.pool(values * (2 * wiener_gain / gain).repeat_interleave(2, dim=1))

        effective_symbol_count, snr_knots = encode_snr(snr, n_per_cloud)
        all_knots = torch.cat([knots, snr_knots], dim=1)
        wiener_condition = functional.linear(
            wiener_gain, self.wiener_embedding.weight[:, :symbol_count]
        )
        condition = functional.silu(2 * self.condition_embedding(all_knots) + wiener_condition)
        global_feature, local = feature[:, : self.config.width], feature[:, self.config.width :]
        if self.config.prototypes:
            global_feature = global_feature + self.mixture_prior(values, snr, knots)
        capacity_bits = (1 + snr).log2().sum(dim=1)
        return _ReceivedFeatures(
            standardize_features(self.trunk(global_feature, condition)),
            local,
            effective_symbol_count,
            capacity_bits,
        )

"""The paper's system (its Fig. 1), assembled from its blocks."""

import math
from dataclasses import dataclass, field

from torch import Tensor, nn

from pcwt.geometry.sampling import INPUT_POINT_COUNT
from pcwt.nn.layers.feature_pool import FeaturePool
from pcwt.nn.models.base import Architecture, ReceiverNet, TransmitterNet
from pcwt.nn.models.config_types import LayerCount, LayerSize, OptionalLayerSize
from pcwt.nn.models.paper.center_predictor import CenterPredictor
from pcwt.nn.models.paper.channel_encoder import ChannelEncoder
from pcwt.nn.models.paper.denoiser import Denoiser
from pcwt.nn.models.paper.folding import Folding, build_square_grid
from pcwt.nn.models.paper.point_bert import PointBert, PointBertConfig
from pcwt.nn.ops.channel import normalize_power


@dataclass(frozen=True)
class PaperConfig(Architecture):
    """Without `folding`, the center MLP predicts all 2,048 points itself.

    It is then a quarter as wide, and still has more parameters than the folding decoder.
    """

    encoder: PointBertConfig = field(default_factory=PointBertConfig)
    hidden: LayerSize = 1024
    denoiser_repeats: LayerCount = 1
    pool_width: OptionalLayerSize = 512
    centres: OptionalLayerSize = 128
    folding: bool = True
    folding_width: OptionalLayerSize = 256

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.folding and not (self.centres and self.folding_width):
            raise ValueError("centres and folding_width must be positive when folding is true")

    def build_networks(self) -> tuple[TransmitterNet, ReceiverNet]:
        return PaperTransmitter(self), PaperReceiver(self)


class PaperTransmitter(TransmitterNet):
    def __init__(self, config: PaperConfig) -> None:
        super().__init__()
        self.point_bert = PointBert(config.encoder)
        self.channel_encoder = ChannelEncoder(config.encoder.width, config.hidden, config.n_max)

    def forward(self, points: Tensor, n: int | Tensor) -> Tensor:
        return normalize_power(self.channel_encoder(self.point_bert(points)))


class PaperReceiver(ReceiverNet):
    """Eqs. 10 to 13. It ignores the noise variance."""

    def __init__(self, config: PaperConfig) -> None:
        super().__init__()
        width = max(config.pool_width, config.n_max)
        self.denoiser = Denoiser(config.n_max, config.hidden, config.denoiser_repeats)
        self.pool = FeaturePool(config.n_max, width)
        self.norm = nn.LayerNorm(width)
        hidden_width, center_count = (
            (config.hidden, config.centres)
            if config.folding
            else (config.hidden // 4, INPUT_POINT_COUNT)
        )
        self.center_predictor = CenterPredictor(width, hidden_width, center_count)
        self.folding = Folding(width, config.folding_width) if config.folding else None

    def forward(
        self,
        values: Tensor,
        variance: Tensor,
        n: int | Tensor,
        point_count: int = INPUT_POINT_COUNT,
    ) -> Tensor:
        feature = self.norm(self.pool(self.denoiser(values).softmax(dim=1)).float())
        centers = self.center_predictor(feature)
        if self.folding is None:
            return centers
        side = math.ceil(math.sqrt(max(point_count, INPUT_POINT_COUNT) / centers.shape[1]))
        return self.folding(centers, feature, build_square_grid(side, centers.device)).flatten(1, 2)

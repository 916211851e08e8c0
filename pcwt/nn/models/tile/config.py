"""The sizes of the tile model, and the geometry of a tile."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from pydantic import Field
from torch import Tensor

from pcwt.nn.layers.conditioning import encode_n
from pcwt.nn.layers.feature_pool import FeaturePool
from pcwt.nn.models.base import Architecture, ReceiverNet, TransmitterNet
from pcwt.nn.models.config_types import LayerCount, LayerSize, NonNegativeFloat

TILE_POINT_COUNT = 4096
"""The points that represent a tile. A tile with fewer repeats them."""
TILE_EXTENT = 31 / 32
"""A tile's cube is scaled to this half side: the centers of the outermost voxels."""
VOXEL_COUNT = 32**3
TOKEN_COUNT = 4**3
N_KNOT_COUNT = 7
ATTENTION_HEAD_WIDTH = 32


@dataclass(frozen=True)
class TileConfig(Architecture):
    """`n_min` and `n_max` bound the n of one tile.

    `block_width` and `token_width` are the channels at 8^3 and at 4^3. The pool spans a global
    feature and `local_width` channels of each token.
    """

    supports_variable_n: ClassVar[bool] = True

    block_width: LayerSize = 64
    token_width: Annotated[LayerSize, Field(multiple_of=ATTENTION_HEAD_WIDTH)] = 160
    local_width: LayerSize = 20
    global_width: LayerSize = 240
    encoder_stages: Annotated[LayerCount, Field(ge=1)] = 3
    decoder_stages: Annotated[LayerCount, Field(ge=1)] = 4
    encoder_convolutions: LayerCount = 1
    decoder_convolutions: LayerCount = 2
    cross_entropy_weight: NonNegativeFloat = 3e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        if (pool_width := self.global_width + self.total_local_width) < self.n_max:
            raise ValueError(
                f"n_max ({self.n_max}) must be at most global_width + {TOKEN_COUNT} * local_width "
                f"({pool_width})"
            )

    @property
    def total_local_width(self) -> int:
        return TOKEN_COUNT * self.local_width

    def build_networks(self) -> tuple[TransmitterNet, ReceiverNet]:
        from pcwt.nn.models.tile.receiver import TileReceiver
        from pcwt.nn.models.tile.transmitter import TileTransmitter

        pool = FeaturePool(self.n_max, self.global_width + self.total_local_width)
        return TileTransmitter(self, pool), TileReceiver(self, pool)

    def encode_n(self, n: int | Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
        """Return each tile's n (B,) and its knot weights (B, N_KNOT_COUNT)."""
        return encode_n(n, like, self.n_min, self.n_max, N_KNOT_COUNT)

"""The transmitter's options, and the quality targets that select n."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from pcwt.arguments import require_real
from pcwt.channels.base import ChannelModel
from pcwt.channels.registry import create_channel
from pcwt.codec.transmitter import DEFAULT_N, DEFAULT_SNR_DB, Effort
from pcwt.errors import PcwtError
from pcwt.symbols import validate_snr_db

UpChoice = Literal["auto", "z", "y"]
AttributeChoice = Literal["auto", "none", "color", "intensity"]


@dataclass(frozen=True)
class EncoderConfig:
    """The keywords of `pcwt.encode`. At most one of `n` and the targets is set."""

    n: int | None = None
    effort: Effort = "best"
    snr_db: float | None = None
    up: UpChoice = "auto"
    target_psnr: float | None = None
    target_error: float | None = None
    channel: ChannelModel | None = None
    """The channel of the codeword search and the forecast; AWGN if None. Its SNR is ignored."""
    attributes: AttributeChoice = "auto"
    attribute_fraction: float | None = None

    def __post_init__(self) -> None:
        for name, choices in (
            ("effort", Effort),
            ("up", UpChoice),
            ("attributes", AttributeChoice),
        ):
            if getattr(self, name) not in get_args(choices):
                *others, last = get_args(choices)
                raise PcwtError(
                    f"`{name}` must be {', '.join(others)} or {last}; got {getattr(self, name)}"
                )
        if (fraction := self.attribute_fraction) is not None:
            if not 0 < require_real(fraction, "attribute_fraction") < 1:
                raise PcwtError(f"`attribute_fraction` must be between 0 and 1; got {fraction}")
            if self.attributes == "none":
                raise PcwtError('`attribute_fraction` contradicts `attributes="none"`')
        if self.snr_db is not None:
            validate_snr_db(self.snr_db)
        names = [
            f"`{name}`"
            for name in ("n", "target_psnr", "target_error")
            if getattr(self, name) is not None
        ]
        if len(names) > 1:
            raise PcwtError(f"{' and '.join(names)} each select n, so specify only one")
        psnr_db, error = self.target_psnr, self.target_error
        if psnr_db is not None and not math.isfinite(require_real(psnr_db, "target_psnr")):
            raise PcwtError(f"`target_psnr` must be finite; got {psnr_db}")
        if error is not None and not 0 < require_real(error, "target_error") < math.inf:
            raise PcwtError(f"`target_error` must be a positive distance; got {error}")

    @property
    def fixed_n(self) -> int | None:
        """The n of every cloud, or None if a target selects it."""
        if self.target_psnr is not None or self.target_error is not None:
            return None
        return DEFAULT_N if self.n is None else self.n

    @property
    def requires_attribute(self) -> bool:
        return self.attributes in ("color", "intensity")

    @property
    def forecast_snr_db(self) -> float:
        """The SNR at which the distortion is estimated, and a target must be met."""
        return DEFAULT_SNR_DB if self.snr_db is None else self.snr_db


def resolve_channel(channel: str | ChannelModel | None) -> ChannelModel | None:
    """Convert a specification, `NAME[:key=value,...]`, to a channel for `EncoderConfig`."""
    if channel is None or isinstance(channel, ChannelModel):
        return channel
    return create_channel(channel, DEFAULT_SNR_DB)

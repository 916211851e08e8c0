"""The distribution of codeword lengths and channels in training."""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from pcwt.nn.models.base import Architecture
from pcwt.nn.models.config_types import CodewordLength, UnitInterval
from pcwt.symbols import SNR_LIMIT_DB
from pcwt.training.random_stream import RandomStream

_WIDE_SNR_DB = (-5.0, 25.0)
_MAX_ERASED_FRACTION = 0.4

_SnrDb = Annotated[float, Field(ge=-SNR_LIMIT_DB, le=SNR_LIMIT_DB)]


@dataclass(frozen=True)
class ChannelDistribution:
    """`usual_n` lists the preferred n. The four settings after it are probabilities per cloud.

    `model` is a channel specification NAME[:key=value,...]. It replaces the built-in mixture of
    AWGN, `fading` and `erasures`.
    """

    snr_db: tuple[_SnrDb, _SnrDb] = (0.0, 10.0)
    usual_n: tuple[CodewordLength, ...] = ()
    at_usual_n: UnitInterval = 0.0
    wide_snr: UnitInterval = 0.0
    fading: UnitInterval = 0.0
    erasures: UnitInterval = 0.0
    model: str | None = None

    def __post_init__(self) -> None:
        if self.snr_db[0] > self.snr_db[1]:
            raise ValueError(f"snr_db must be [minimum, maximum]; got {list(self.snr_db)}")

    def get_preferred_n(self, architecture: Architecture) -> list[int]:
        """The values of `usual_n` that `architecture` supports, with repeats as weights."""
        return [n for n in self.usual_n if architecture.n_min <= n <= architecture.n_max]

    def sample_n(self, architecture: Architecture, batch_size: int, stream: RandomStream) -> Tensor:
        """Each cloud's n (B,): a preferred one, or else log-uniform over the supported range."""
        n = architecture.n_min * (
            architecture.n_max / architecture.n_min
        ) ** stream.sample_unit_interval(batch_size)
        n = 2 * (n / 2).round().long()
        if preferred_n := self.get_preferred_n(architecture):
            selected = n.new_tensor(preferred_n)[
                stream.sample_integers(len(preferred_n), batch_size)
            ]
            n = selected.where(stream.sample_bernoulli(self.at_usual_n, batch_size), n)
        return n

    def sample_noise_variance(
        self, batch_size: int, symbol_count: int, stream: RandomStream
    ) -> Tensor:
        """Each symbol's noise variance (B, symbol_count) after equalization; inf is erased.

        With a `model`, it is the N0 that the channel is given.
        """
        snr_db = torch.where(
            stream.sample_bernoulli(self.wide_snr, batch_size, 1),
            stream.sample_uniform(*_WIDE_SNR_DB, batch_size, 1),
            stream.sample_uniform(self.snr_db[0], self.snr_db[1], batch_size, 1),
        )
        if self.model is not None:
            return (10 ** (-snr_db / 10)).expand(-1, symbol_count)
        rayleigh_power = -torch.log1p(-stream.sample_unit_interval(batch_size, symbol_count))
        gain = rayleigh_power.where(stream.sample_bernoulli(self.fading, batch_size, 1), 1.0)
        erased_fraction = stream.sample_uniform(0, _MAX_ERASED_FRACTION, batch_size, 1)
        erased_fraction *= stream.sample_bernoulli(self.erasures, batch_size, 1)
        is_erased = stream.sample_bernoulli(erased_fraction, batch_size, symbol_count)
        return 10 ** (-snr_db / 10) / gain.masked_fill(is_erased, 0)

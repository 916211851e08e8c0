"""The interface of a benchmarked method."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from pcwt.bench.samples import Reconstruction, Sample
from pcwt.channels.base import ChannelModel
from pcwt.channels.channel import is_awgn
from pcwt.errors import PcwtError
from pcwt.symbols import snr_db_to_noise_variance

Reconstructions = Sequence[Reconstruction | None]
"""For each sample, the receiver's output, or None for an outage."""


class MethodUnavailableError(PcwtError):
    """A method cannot run. The message gives the reason and the remedy."""


def check_awgn(channel: ChannelModel) -> None:
    """Raise `MethodUnavailableError` unless `channel` is plain AWGN."""
    if not is_awgn(channel):
        raise MethodUnavailableError("this bound is defined on AWGN only")


@dataclass(frozen=True)
class OperatingPoint:
    """One point of the sweep: n / 2 symbols through a channel."""

    n: int
    channel: ChannelModel

    def transmit_symbols(
        self, samples: Sequence[Sample], symbols: Sequence[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's symbols as received (B, n / 2), and their noise variances."""
        outputs = [
            self.channel.apply(sent, sample.create_noise_generator(self.n, self.channel.snr_db))
            for sample, sent in zip(samples, symbols, strict=True)
        ]
        received, variances = zip(*outputs, strict=True)
        return np.stack(received), np.stack(variances)

    def compute_capacity_bits(self) -> int:
        """Shannon capacity, floor(n / 2 log2(1 + SNR))."""
        check_awgn(self.channel)
        return math.floor(
            self.n / 2 * math.log2(1 + 1 / snr_db_to_noise_variance(self.channel.snr_db))
        )


class Method(ABC):
    """A transmitter and its receiver. It is pickled for workers, so it loads weights lazily."""

    name: str
    kind: Literal["learned", "digital", "bound", "floor"]
    summary: str

    @abstractmethod
    def get_settings(self, operating_point: OperatingPoint) -> dict[str, Any]:
        """Everything that determines the scores, as JSON values; or `MethodUnavailableError`."""

    @abstractmethod
    def transmit_samples(
        self, samples: Sequence[Sample], operating_points: Sequence[OperatingPoint]
    ) -> Iterator[Reconstructions]:
        """Yield the reconstructions at each operating point, in order."""

    def describe(self) -> dict[str, Any]:
        """The method's entry in results.json."""
        return {"name": self.name, "kind": self.kind, "summary": self.summary}

"""Separate source and channel coding: any source codec, at capacity or through LDPC."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from pcwt.bench.baselines.ldpc_link import LdpcLink
from pcwt.bench.method import Method, OperatingPoint, Reconstructions
from pcwt.bench.samples import Reconstruction, Sample


class Encoding(NamedTuple):
    """A source codec's bits, and what they decode to."""

    bits: np.ndarray
    cloud: Reconstruction


class SourceCodec(ABC):
    """A point-cloud compressor with rate control."""

    name: str
    description: str

    @abstractmethod
    def get_settings(self) -> dict[str, Any]:
        """Everything that determines its output, as JSON values."""

    @abstractmethod
    def encode_sample(self, sample: Sample, budgets: Sequence[int]) -> list[Encoding | None]:
        """For each budget, the best encoding of at most that many bits, or None."""


class CapacityBound(Method):
    """`codec` with an ideal channel code, whose transmitter knows the SNR."""

    kind = "bound"

    def __init__(self, codec: SourceCodec) -> None:
        self.name, self._codec = f"{codec.name}-capacity", codec
        self.summary = f"A bound: {codec.description} with a perfect code at Shannon capacity."

    def get_settings(self, operating_point: OperatingPoint) -> dict[str, Any]:
        return {"bits": operating_point.compute_capacity_bits(), **self._codec.get_settings()}

    def transmit_samples(
        self, samples: Sequence[Sample], operating_points: Sequence[OperatingPoint]
    ) -> Iterator[Reconstructions]:
        budgets = [operating_point.compute_capacity_bits() for operating_point in operating_points]
        encodings_by_sample = [self._codec.encode_sample(sample, budgets) for sample in samples]
        for encodings in zip(*encodings_by_sample, strict=True):
            yield [encoding.cloud if encoding else None for encoding in encodings]


class LdpcTransmission(Method):
    """`codec` through `link`. Any bit error is an outage; no CRC is charged for detecting it."""

    kind = "digital"

    def __init__(self, codec: SourceCodec, link: LdpcLink) -> None:
        self.name, self._codec, self._link = f"{codec.name}-ldpc", codec, link
        self.summary = (
            f"5G LDPC and QAM, designed for {link.design_snr_db:g} dB, with {codec.description}."
        )

    def get_settings(self, operating_point: OperatingPoint) -> dict[str, Any]:
        return self._link.get_settings(operating_point) | self._codec.get_settings()

    def transmit_samples(
        self, samples: Sequence[Sample], operating_points: Sequence[OperatingPoint]
    ) -> Iterator[Reconstructions]:
        for scheme, same_scheme in groupby(operating_points, self._link.get_scheme):
            encodings = [self._codec.encode_sample(s, [scheme.bit_count])[0] for s in samples]
            messages = [encoding.bits if encoding else np.zeros(0, int) for encoding in encodings]
            for operating_point in same_scheme:
                delivered = self._link.deliver_messages(samples, messages, operating_point)
                yield [
                    encoding.cloud if encoding and is_delivered else None
                    for encoding, is_delivered in zip(encodings, delivered, strict=True)
                ]

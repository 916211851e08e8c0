"""A trained transmitter and receiver."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from pcwt.bench.method import Method, MethodUnavailableError, OperatingPoint, Reconstructions
from pcwt.bench.samples import Sample, ScanSample
from pcwt.channels.channel import is_awgn
from pcwt.codec import Receiver, Transmitter
from pcwt.codec.config import EncoderConfig
from pcwt.codec.encoding import encode_shape
from pcwt.codec.scene.framing import LayoutLostError
from pcwt.codec.transmitter import Effort
from pcwt.errors import PcwtError
from pcwt.geometry.shape import Shape
from pcwt.model_store import WeightFile


class LearnedMethod(Method):
    """Encodes once for all SNRs. The receiver gets only symbols and noise variances."""

    kind = "learned"

    def __init__(
        self, name: str, model: str, effort: Effort, device: str | None, summary: str
    ) -> None:
        self.name, self.effort, self.summary = name, effort, summary
        self.transmitter, self.receiver = Transmitter(model, device), Receiver(model, device)
        self.model = self.transmitter.model
        self._loaded_n: set[int] = set()

    def get_settings(self, operating_point: OperatingPoint) -> dict[str, Any]:
        if not any(operating_point.n in file.supported_n for file in self.model.files):
            raise MethodUnavailableError(f"supports only {self.model.supported_n_text}")
        weight_file = self.model.get_weight_file(operating_point.n)
        settings: dict[str, Any] = {"effort": self.effort, "model_hash": weight_file.hash}
        if self.effort == "best" and not is_awgn(operating_point.channel):
            settings["searches_channel"] = not weight_file.is_tile_model
        return settings

    def transmit_samples(
        self, samples: Sequence[Sample], operating_points: Sequence[OperatingPoint]
    ) -> Iterator[Reconstructions]:
        scans = [sample for sample in samples if isinstance(sample, ScanSample)]
        for n, group in groupby(operating_points, lambda operating_point: operating_point.n):
            self._load_networks(n)
            same_n = list(group)
            if scans:
                outputs = [self._transmit_scan(scan, same_n) for scan in scans]
                yield from zip(*outputs, strict=True)
            else:
                yield from self._transmit_objects(samples, same_n)

    def _transmit_objects(
        self, samples: Sequence[Sample], operating_points: Sequence[OperatingPoint]
    ) -> Iterator[Reconstructions]:
        n, channel = operating_points[0].n, operating_points[0].channel
        frames = self.transmitter.encode([s.cloud for s in samples], n, self.effort, None, channel)
        for operating_point in operating_points:
            received = operating_point.transmit_symbols(samples, [f.symbols for f in frames])
            clouds = self.receiver.reconstruct(*received)
            if not np.isfinite(clouds).all():
                raise PcwtError(f"{self.name}: produced non-finite points at n={n}")
            yield list(clouds)

    def _transmit_scan(
        self, scan: ScanSample, operating_points: Sequence[OperatingPoint]
    ) -> list[Shape | None]:
        """As `pcwt encode` and `pcwt decode` do. A layout that fails its CRC is an outage."""
        n, channel = operating_points[0].n, operating_points[0].channel
        config = EncoderConfig(n, self.effort, up="z", channel=channel)
        frame = encode_shape(self.transmitter, scan.shape, config).frame
        outputs: list[Shape | None] = []
        for operating_point in operating_points:
            (symbols,), (variance,) = operating_point.transmit_symbols([scan], [frame.symbols])
            received = replace(frame, symbols=symbols, noise_variance=variance)
            try:
                is_erased = np.isinf(variance).all()
                outputs.append(None if is_erased else self.receiver.decode(received))
            except LayoutLostError:
                outputs.append(None)
        return outputs

    def describe(self) -> dict[str, Any]:
        files = [
            {"file": file.path.name, "hash": file.hash, "run": file.header.get("run", {})}
            for file in self.model.files
        ]
        return super().describe() | {"effort": self.effort, "files": files}

    def _load_networks(self, n: int) -> None:
        """Load the networks, and reject a weight file whose hash differs from the settings."""
        if n not in self._loaded_n:
            self.transmitter.get_system(n)
            self.receiver.get_system(n)
            file = self.model.get_weight_file(n)
            if WeightFile(file.path).hash != file.hash:
                raise PcwtError(f"{file.path}: changed while the bench was running; run it again")
            self._loaded_n.add(n)

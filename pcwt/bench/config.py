"""The configuration of a benchmark run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pcwt.bench.method import OperatingPoint
from pcwt.channels.base import ChannelFactory
from pcwt.channels.channel import Channel
from pcwt.codec.transmitter import DEFAULT_SNR_DB, Effort
from pcwt.errors import PcwtError
from pcwt.geometry.normalization import UpAxis
from pcwt.model_store import TILED_N
from pcwt.symbols import check_n, snr_db_to_noise_variance

MAX_OBJECT_N = TILED_N.start - 2
DEFAULT_N_VALUES = (16, 200)
DEFAULT_SNRS_DB = (0.0, 5.0, 10.0)


@dataclass(frozen=True)
class BenchmarkConfig:
    """docs/bench.md describes each field under the name of its option."""

    input_directory: Path
    output_directory: Path | None = None
    n_values: tuple[int, ...] = DEFAULT_N_VALUES
    snrs_db: tuple[float, ...] = DEFAULT_SNRS_DB
    channel_factory: ChannelFactory = Channel
    models: tuple[str, ...] = ()
    baselines: tuple[str, ...] = ()
    effort: Effort = "best"
    limit: int | None = None
    up: UpAxis | Literal["auto"] = "auto"
    rotate: bool = False
    seed: int = 0
    design_snr_db: float = DEFAULT_SNR_DB
    device: str | None = None
    worker_count: int | None = None
    force: bool = False
    attributes: Literal["auto", "none"] = "auto"
    accuracy: bool = False
    save_clouds: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    hidden_methods: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for operating_point in self.operating_points:
            check_n(operating_point.n)
        snr_db_to_noise_variance(self.design_snr_db)
        for name, count in (("limit", self.limit), ("worker_count", self.worker_count)):
            if count is not None and count < 1:
                raise PcwtError(f"{name} must be at least 1; got {count}")
        if self.save_clouds and self.output_directory is None:
            raise PcwtError("`save_clouds` requires `output_directory`")
        if self.output_directory and self.output_directory.is_file():
            raise PcwtError(f"{self.output_directory}: is a file, not a directory")
        if (
            self.output_directory
            and self.output_directory.resolve() == self.input_directory.resolve()
        ):
            raise PcwtError(
                f"{self.output_directory}: is the input directory; choose another for the results"
            )

    @property
    def whole_scans(self) -> bool:
        """Whether shapes are sent and scored whole, instead of as 2,048 points."""
        return max(self.n_values) > MAX_OBJECT_N

    @property
    def with_color(self) -> bool:
        return self.whole_scans and self.attributes != "none"

    @property
    def operating_points(self) -> list[OperatingPoint]:
        """Every distinct pair of n and SNR, in ascending order."""
        channels = [self.channel_factory(snr + 0.0) for snr in sorted(set(self.snrs_db))]
        return [
            OperatingPoint(n, channel) for n in sorted(set(self.n_values)) for channel in channels
        ]

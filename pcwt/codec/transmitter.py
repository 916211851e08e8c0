"""The transmitter, which encodes the sampled points of objects as symbols."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch

from pcwt.channels.base import ChannelModel
from pcwt.codec.base import CodecBase, run_in_batches
from pcwt.codec.codeword_search import optimize_codeword, sample_channel_outputs
from pcwt.geometry.metrics import compute_mean_point_to_point_metrics
from pcwt.geometry.normalization import UpAxis
from pcwt.geometry.sampling import NormalizedCloud
from pcwt.symbols import (
    SymbolFile,
    complex_to_real,
    real_to_complex,
    snr_db_to_noise_variance,
)

Effort = Literal["best", "fast"]

DEFAULT_N = 16
DEFAULT_SNR_RANGE_DB = (0.0, 10.0)
DEFAULT_SNR_DB = 5.0
_FORECAST_TRIAL_COUNT = 16
_ORIENTATION_SNR_DB = 10.0
_MAX_Y_UP_CD_RATIO = 0.93


def get_search_range_db(snr_db: float | None) -> tuple[float, float]:
    """The SNRs that `best` optimizes for."""
    return DEFAULT_SNR_RANGE_DB if snr_db is None else (snr_db, snr_db)


class Transmitter(CodecBase):
    """Holds a copy of the receiver's network, to estimate and minimize the distortion."""

    def encode(
        self,
        clouds: Sequence[NormalizedCloud],
        n: int,
        effort: Effort = "best",
        snr_db: float | None = None,
        channel: ChannelModel | None = None,
    ) -> list[SymbolFile]:
        """Each cloud as n / 2 unit-power symbols, with the model and the placement.

        `fast` is one forward pass. `best` optimizes that for `snr_db`, or else for 0 to 10 dB,
        over `channel`, whose own SNR is ignored, or else over AWGN.
        """
        if not clouds:
            return []
        system = self.get_system(n)
        model = self.get_model_id(n)
        points = torch.from_numpy(np.stack([cloud.points for cloud in clouds])).to(self.device)
        codewords = run_in_batches(lambda batch: system.transmitter(batch, n), points)
        if effort == "best":
            snr_range = get_search_range_db(snr_db)
            for index, target in enumerate(points):
                codewords[index] = optimize_codeword(
                    system.receiver, codewords[index], target, snr_range, channel
                )
        symbols = real_to_complex(codewords.cpu().numpy())
        return [SymbolFile(s, model, c.placement) for s, c in zip(symbols, clouds, strict=True)]

    def estimate_distortion(
        self,
        cloud: NormalizedCloud,
        symbols: np.ndarray,
        snr_db: float,
        trial_count: int = _FORECAST_TRIAL_COUNT,
    ) -> tuple[float, float]:
        """The mean CD and D1 in dB over AWGN, from `trial_count` fixed noise samples."""
        return compute_mean_point_to_point_metrics(
            cloud.points[: cloud.point_count],
            self.simulate_reconstructions(symbols, snr_db, trial_count),
        )

    def simulate_reconstructions(
        self,
        symbols: np.ndarray,
        snr_db: float,
        trial_count: int = _FORECAST_TRIAL_COUNT,
        channel: ChannelModel | None = None,
    ) -> np.ndarray:
        """The receiver's normalized outputs (trial_count, points, 3) for fixed channel samples."""
        n = 2 * len(symbols)
        noise_variance = torch.full((trial_count // 2,), snr_db_to_noise_variance(snr_db))
        sent, generator = (
            torch.from_numpy(complex_to_real(symbols)),
            torch.Generator().manual_seed(1),
        )
        received, variance = sample_channel_outputs(sent, noise_variance, generator, channel)
        outputs = self.get_system(n).receiver(received.to(self.device), variance.to(self.device), n)
        return outputs.cpu().numpy()

    def orient_cloud(
        self, cloud: NormalizedCloud, n: int, up: UpAxis | Literal["auto"]
    ) -> NormalizedCloud:
        """`cloud` rotated so that the axis `up`, or that of `select_up_axis`, is z."""
        return cloud.with_up_axis(self.select_up_axis([cloud], n) if up == "auto" else up)

    def select_up_axis(self, clouds: Sequence[NormalizedCloud], n: int) -> UpAxis:
        """One axis for all the clouds: z, unless y lowers their expected CD by 7%."""

        def compute_total_cd(up: UpAxis) -> float:
            rotated = [cloud.with_up_axis(up) for cloud in clouds]
            pairs = zip(rotated, self.encode(rotated, n, "fast"), strict=True)
            return sum(
                self.estimate_distortion(c, frame.symbols, _ORIENTATION_SNR_DB, 4)[0]
                for c, frame in pairs
            )

        return "y" if compute_total_cd("y") < _MAX_Y_UP_CD_RATIO * compute_total_cd("z") else "z"

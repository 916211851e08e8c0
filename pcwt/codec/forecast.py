"""The distortion that the receiver is expected to have after a channel."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pcwt.channels.base import ChannelModel
from pcwt.channels.channel import Channel
from pcwt.codec.receiver import Receiver
from pcwt.codec.transmitter import Transmitter
from pcwt.geometry.comparison import compute_reference_scale, sample_dense_cloud
from pcwt.geometry.matching import IndexedCloud
from pcwt.geometry.metrics import (
    compute_mean_point_to_point_metrics,
    compute_psnr_db,
    estimate_point_errors,
)
from pcwt.geometry.sampling import NormalizedCloud
from pcwt.geometry.shape import Shape
from pcwt.symbols import SymbolFile

# A scene with few tiles needs several noise samples. Together they hold about this many symbols.
_SCENE_TRIAL_SYMBOL_COUNT, _MAX_SCENE_TRIAL_COUNT = 4000, 4


@dataclass(frozen=True)
class Forecast:
    """Errors in the input's units against the whole input, with CD and D1.

    For an object, CD and D1 are against the sampled points. For a scene, against the whole input.
    """

    cd: float
    d1_db: float
    rms_error: float
    p95_error: float


@dataclass(frozen=True)
class Forecaster:
    """Forecasts encodings of `shape` at `snr_db`, over `channel` or else AWGN."""

    transmitter: Transmitter
    shape: Shape
    snr_db: float
    channel: ChannelModel | None

    def forecast_object(self, cloud: NormalizedCloud, frame: SymbolFile) -> Forecast:
        """`frame` encodes `cloud`, a sample of the shape."""
        reconstructions = self.transmitter.simulate_reconstructions(
            frame.symbols, self.snr_db, channel=self.channel
        )
        cd, d1_db = compute_mean_point_to_point_metrics(
            cloud.points[: cloud.point_count], reconstructions
        )
        outputs = list(cloud.placement.denormalize(reconstructions))
        errors = estimate_point_errors(self._whole_input, outputs)
        return Forecast(cd, d1_db, errors.rms_error, errors.p95_error)

    def forecast_scene(self, frame: SymbolFile) -> Forecast:
        """The distortion given that the layout arrives. `frame` must have its placement."""
        from pcwt.codec.scene.decoder import SceneDecoder  # It loads Numba.

        assert frame.placement is not None
        symbol_count = len(frame.symbols)
        decoder = SceneDecoder(Receiver.share_networks(self.transmitter), 2 * symbol_count)
        header, slots = decoder.framing.read_header(frame.symbols, np.zeros(symbol_count))
        channel = replace(self.channel or Channel(self.snr_db), snr_db=self.snr_db)
        rng, outputs = np.random.default_rng(1), []
        for _ in range(
            np.clip(_SCENE_TRIAL_SYMBOL_COUNT // symbol_count, 1, _MAX_SCENE_TRIAL_COUNT)
        ):
            symbols, variance = channel.apply(frame.symbols, rng)
            points = decoder.decode_points(
                header, symbols[slots], variance[slots], header.layout.point_count
            )
            outputs.append(frame.placement.denormalize(points))
        reference = self._index_input(len(outputs[0])) if self.shape.area else self._whole_input
        errors = estimate_point_errors(reference, outputs)
        scale = compute_reference_scale(reference.points, self.shape.area > 0, self.shape.name)
        d1_db = compute_psnr_db((errors.rms_error / scale) ** 2)
        return Forecast(errors.cd / scale**2, d1_db, errors.rms_error, errors.p95_error)

    @cached_property
    def _whole_input(self) -> IndexedCloud:
        return self._index_input(0)

    def _index_input(self, output_point_count: int) -> IndexedCloud:
        geometry = self.shape.without_attributes()
        return IndexedCloud(sample_dense_cloud(geometry, output_point_count).points)

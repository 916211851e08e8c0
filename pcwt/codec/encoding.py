"""Encoding of one shape: as an object up to n=1,024, and as a tiled scene above."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

from pcwt.channels.channel import is_awgn
from pcwt.codec.attributes.budget import compute_default_fraction
from pcwt.codec.config import EncoderConfig
from pcwt.codec.forecast import Forecast, Forecaster
from pcwt.codec.scene.encoder import ProgressCallback, encode_tiles
from pcwt.codec.scene.object_mode import encode_as_object
from pcwt.codec.scene.planning import LinkBudget
from pcwt.codec.scene.scan import AttributeKind, Scan, prepare_scan, select_attribute
from pcwt.codec.scene.tile_search import TileSearch
from pcwt.codec.target_search import find_smallest_n
from pcwt.codec.transmitter import Transmitter, get_search_range_db
from pcwt.errors import PcwtError
from pcwt.geometry.sampling import NormalizedCloud, prepare_cloud
from pcwt.geometry.shape import Shape
from pcwt.model_store import TILED_N
from pcwt.symbols import SymbolFile

DEFAULT_LAYOUT_SNR_DB = 0.0
_NON_AWGN_MARGIN_DB = 5.0  # At 10 dB, Rayleigh fading costs a QPSK code about 4 dB.
# A target is not sought beyond this n a point, where the points' spacing dominates the error.
_MAX_TARGET_N_PER_POINT = 8
_MAX_OBJECT_MODE_N = 4096  # Above it, tiles have less distortion even on simple objects.


@dataclass(frozen=True, eq=False)
class EncodedCloud:
    """A frame, what was left out of it, and its expected distortion if estimated."""

    frame: SymbolFile
    attribute: AttributeKind = "none"
    omitted_attributes: tuple[str, ...] = ()
    outlier_count: int = 0
    forecast: Forecast | None = None


def check_config(transmitter: Transmitter, config: EncoderConfig) -> None:
    """Reject an n or an attribute that the model cannot send, before any input is read."""
    n = config.fixed_n
    if n is not None:
        transmitter.get_system(n)
    is_tiled = transmitter.model.has_tile_file if n is None else transmitter.is_tiled(n)
    if config.requires_attribute and not is_tiled:
        raise PcwtError(
            f"attributes are sent only with tiles: `n` must be at least {TILED_N.start:,}, with a "
            "model that supports it"
        )


def list_omitted_attributes(shape: Shape, sent: AttributeKind = "none") -> tuple[str, ...]:
    is_present = {
        "color": shape.has_colors,
        "intensity": shape.intensity is not None,
        "normals": shape.has_normals,
    }
    return tuple(name for name in is_present if is_present[name] and name != sent)


def encode_shape(
    transmitter: Transmitter,
    shape: Shape,
    config: EncoderConfig,
    with_forecast: bool = False,
    on_progress: ProgressCallback = lambda fraction: None,
) -> EncodedCloud:
    """Encode `shape` at `config.fixed_n`, or at the smallest n that meets the target."""
    encoder = _ShapeEncoder(transmitter, shape, config, on_progress)
    if config.fixed_n is not None:
        return encoder.encode(config.fixed_n, with_forecast)
    encode_at = cache(partial(encoder.encode, with_forecast=True))

    def forecast_at(n: int) -> Forecast:
        forecast = encode_at(n).forecast
        assert forecast is not None
        return forecast

    model = transmitter.model
    tiled_n = TILED_N if model.has_tile_file else range(0)
    if not shape.area:
        limit = max(_MAX_TARGET_N_PER_POINT * len(shape.points), _MAX_OBJECT_MODE_N)
        tiled_n = tiled_n[: (limit - TILED_N.start) // 2 + 1]
    object_n = [] if config.requires_attribute else model.object_n
    return encode_at(find_smallest_n(object_n, tiled_n, forecast_at, config))


@dataclass
class _ShapeEncoder:
    """Encodes one shape at any n, and keeps what does not depend on n."""

    transmitter: Transmitter
    shape: Shape
    config: EncoderConfig
    on_progress: ProgressCallback

    def encode(self, n: int, with_forecast: bool) -> EncodedCloud:
        if self.transmitter.is_tiled(n):
            return self._encode_scene(n, with_forecast)
        config = self.config
        cloud = self.transmitter.orient_cloud(self._cloud, n, config.up)
        (frame,) = self.transmitter.encode([cloud], n, config.effort, config.snr_db, config.channel)
        forecast = self._forecaster.forecast_object(cloud, frame) if with_forecast else None
        omitted = list_omitted_attributes(self.shape)
        return EncodedCloud(frame, "none", omitted, cloud.outlier_count, forecast)

    def _encode_scene(self, n: int, with_forecast: bool) -> EncodedCloud:
        """As tiles or, if its forecast is better, as one object."""
        transmitter, config = self.transmitter, self.config
        attribute = select_attribute(self.shape, config.attributes)
        scan = prepare_scan(self.shape, n, attribute)
        budget, model_id = self._build_budget(scan, n), transmitter.get_model_id(n)
        search = TileSearch(get_search_range_db(config.snr_db), config.channel)
        symbols, placement = encode_tiles(
            transmitter.get_tile_network(n),
            scan,
            budget,
            "y" if config.up == "y" else "z",
            search if config.effort == "best" else None,
            self.on_progress,
        )
        omitted = list_omitted_attributes(self.shape, attribute)
        candidates = [EncodedCloud(SymbolFile(symbols, model_id, placement), attribute, omitted)]
        may_be_object = n <= _MAX_OBJECT_MODE_N and transmitter.model.object_n
        if may_be_object and (
            result := encode_as_object(transmitter, scan, self._cloud, budget, config)
        ):
            frame = SymbolFile(result[0], model_id, result[1])
            candidates.append(EncodedCloud(frame, attribute, omitted, self._cloud.outlier_count))
        if len(candidates) == 1 and not with_forecast:
            return candidates[0]
        forecasts = [self._forecaster.forecast_scene(each.frame) for each in candidates]
        best, forecast = min(zip(candidates, forecasts, strict=True), key=lambda pair: pair[1].cd)
        return replace(best, forecast=forecast if with_forecast else None)

    def _build_budget(self, scan: Scan, n: int) -> LinkBudget:
        config, attribute_symbol_count = self.config, 0
        if scan.values is not None:
            fraction = config.attribute_fraction or compute_default_fraction(scan.values, n // 2)
            attribute_symbol_count = round(fraction * n / 2)
        layout_snr_db = DEFAULT_LAYOUT_SNR_DB
        if config.snr_db is not None:
            has_margin = config.channel is not None and not is_awgn(config.channel)
            layout_snr_db = config.snr_db - _NON_AWGN_MARGIN_DB * has_margin
        framing = self.transmitter.get_scene_framing(n)
        return LinkBudget(framing, config.forecast_snr_db, layout_snr_db, attribute_symbol_count)

    @cached_property
    def _cloud(self) -> NormalizedCloud:
        return prepare_cloud(self.shape)

    @cached_property
    def _forecaster(self) -> Forecaster:
        config = self.config
        return Forecaster(self.transmitter, self.shape, config.forecast_snr_db, config.channel)

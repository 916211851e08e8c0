"""The commands as functions, on arrays, tensors and paths."""

import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from pcwt import model_store
from pcwt.arguments import require_array
from pcwt.channels.base import ChannelModel
from pcwt.codec.base import CodecBase
from pcwt.codec.batching import decode_frames, encode_shapes
from pcwt.codec.config import AttributeChoice, EncoderConfig, UpChoice, resolve_channel
from pcwt.codec.forecast import Forecast, Forecaster
from pcwt.codec.receiver import Receiver, resolve_model_name
from pcwt.codec.transmitter import DEFAULT_N, DEFAULT_SNR_DB, Effort, Transmitter
from pcwt.errors import PcwtError, prefix_message
from pcwt.files.cloud_figure import draw_cloud, draw_comparison
from pcwt.files.images import check_image_suffix, write_figure
from pcwt.files.ownership import claim_files
from pcwt.files.shapes import read_shape
from pcwt.geometry.comparison import Scores, build_comparison, compare_shapes
from pcwt.geometry.normalization import UpAxis
from pcwt.geometry.sampling import prepare_cloud
from pcwt.geometry.shape import Shape, remove_non_finite_points
from pcwt.nn.models.base import System
from pcwt.nn.models.serialization import load_weights, save_weights
from pcwt.symbols import SymbolFile, check_n, validate_symbols

Cloud = np.ndarray | Tensor | Shape | str | Path
Received = SymbolFile | np.ndarray | Tensor
Result = TypeVar("Result")
CodecT = TypeVar("CodecT", bound=CodecBase)


def encode(
    cloud: Cloud,
    n: int | None = None,
    *,
    model: str | Path | None = None,
    effort: Effort = "best",
    snr_db: float | None = None,
    up: UpChoice = "auto",
    target_psnr: float | None = None,
    target_error: float | None = None,
    channel: str | ChannelModel | None = None,
    attributes: AttributeChoice = "auto",
    attribute_fraction: float | None = None,
    on_progress: Callable[[float], None] = lambda fraction: None,
    device: str | None = None,
) -> SymbolFile:
    """Encode points (N, 3) in any units, or a shape file, as n / 2 complex symbols of unit power.

    `n` defaults to 16, or to the smallest n whose expected D1 in dB reaches `target_psnr`, or
    whose expected RMS error in the units of `cloud` is within `target_error`.

    Above n=1,024 the cloud is tiled and sent with its color or intensity. `on_progress` then
    receives the fraction of the encoding that is done.
    """
    config = EncoderConfig(
        n,
        effort,
        snr_db,
        up,
        target_psnr,
        target_error,
        resolve_channel(channel),
        attributes,
        attribute_fraction,
    )
    return _encode_shapes([_to_shape(cloud)], config, model, device, on_progress)[0]


def encode_batch(
    clouds: Iterable[Cloud],
    n: int | None = None,
    *,
    model: str | Path | None = None,
    effort: Effort = "best",
    snr_db: float | None = None,
    up: UpChoice = "auto",
    target_psnr: float | None = None,
    target_error: float | None = None,
    channel: str | ChannelModel | None = None,
    attributes: AttributeChoice = "auto",
    attribute_fraction: float | None = None,
    on_progress: Callable[[float], None] = lambda fraction: None,
    device: str | None = None,
) -> list[SymbolFile]:
    """`encode` for each of `clouds`, in batches. An error names the index or path of its cloud."""
    config = EncoderConfig(
        n,
        effort,
        snr_db,
        up,
        target_psnr,
        target_error,
        resolve_channel(channel),
        attributes,
        attribute_fraction,
    )
    shapes = (_to_shape(cloud, name) for name, cloud in _name_items(clouds, "clouds"))
    return _encode_shapes(shapes, config, model, device, on_progress)


def decode(
    received: Received,
    *,
    snr_db: float | None = None,
    model: str | Path | None = None,
    points: int | None = None,
    device: str | None = None,
) -> np.ndarray:
    """A cloud (points, 3) in the input's units; from bare symbols, in normalized coordinates."""
    return decode_shape(received, snr_db=snr_db, model=model, points=points, device=device).points


def decode_shape(
    received: Received,
    *,
    snr_db: float | None = None,
    model: str | Path | None = None,
    points: int | None = None,
    device: str | None = None,
) -> Shape:
    """`decode`, with the colors or intensity that a scene carries."""
    frame = _to_frame(received, "received")
    return _get_receiver(frame, model, device).decode(frame, snr_db, points)


def decode_batch(
    received: Iterable[Received],
    *,
    snr_db: float | None = None,
    model: str | Path | None = None,
    points: int | None = None,
    device: str | None = None,
) -> list[np.ndarray]:
    """`decode` for each of `received`, in batches. The frames may differ in model and n."""
    frames = ((name, _to_frame(item, name)) for name, item in _name_items(received, "received"))
    batches = decode_frames(frames, lambda f: _get_receiver(f, model, device), snr_db, points)
    return [cloud.points for _, cloud in _raise_first_error(batches)]


def estimate_distortion(
    cloud: Cloud,
    sent: SymbolFile,
    *,
    snr_db: float = DEFAULT_SNR_DB,
    channel: str | ChannelModel | None = None,
    device: str | None = None,
) -> Forecast:
    """The distortion to expect at `snr_db` over `channel` or AWGN, where `sent` encodes `cloud`."""
    frame, shape = _to_frame(sent, "sent"), _to_shape(cloud)
    if frame.noise_variance is not None:
        raise PcwtError("`sent` has passed through a channel; pass the output of encode")
    transmitter = _get_codec(Transmitter, resolve_model_name(frame), device)
    forecaster = Forecaster(transmitter, shape, snr_db, resolve_channel(channel))
    if frame.placement is None:
        raise PcwtError("`sent` has no placement, so it is not an output of encode")
    if transmitter.is_tiled(2 * len(frame.symbols)):
        return forecaster.forecast_scene(frame)
    sample = prepare_cloud(shape, frame.placement.up)
    if frame.placement != sample.placement:
        raise PcwtError(f"`sent` is not an encoding of {shape.name}: its placement differs")
    return forecaster.forecast_object(sample, frame)


def compare(reference: Cloud, other: Cloud) -> Scores:
    """The distortion of `other` against all of `reference`, which is in the same units."""
    return compare_shapes(_to_shape(reference), _to_shape(other))


def write_image(
    path: str | Path,
    cloud: Cloud,
    reference: Cloud | None = None,
    *,
    up: UpChoice = "auto",
    force: bool = False,
) -> None:
    """Draw `cloud` as PNG, PDF or SVG; with `reference`, both of them and an error map."""
    check_image_suffix(Path(path))
    if reference is None:
        figure = draw_cloud(_to_shape(cloud), "Cloud", up)
    else:
        comparison = build_comparison(_to_shape(reference), _to_shape(cloud))
        figure = draw_comparison(comparison, ("Reference", "Cloud"), up)
    write_figure(Path(path), figure, force=force)


def load_system(model: str | Path | None = None, n: int = DEFAULT_N) -> System:
    """A fresh, trainable copy of the torch modules that support `n`."""
    check_n(n)
    return load_weights(
        model_store.open_model(model_store.resolve_model_argument(model)).get_weight_file(n)
    )


def save_system(path: str | Path, system: System, *, force: bool = False) -> None:
    """Write a weight file, whose path is then a valid `model`.

    It keeps the training settings of the file that `system` was loaded from. Without `force`,
    no existing file is replaced.
    """
    if not isinstance(system, System):
        raise PcwtError(f"system must be a pcwt.nn.System; got {type(system).__name__}")
    with claim_files([Path(path)], model_store.MODEL_OUTPUT, force):
        save_weights(Path(path), system, {}, force=force)


def unit_points(cloud: Cloud, up: UpAxis = "z") -> Tensor:
    """The points (2048, 3) that a transmitter takes: sampled, normalized and with z up."""
    if up not in ("z", "y"):
        raise PcwtError(f"`up` must be z or y; got {up}")
    shape = _to_shape(cloud)
    normalized = prepare_cloud(shape, up)
    _warn_of_outliers(shape.name, normalized.outlier_count, stacklevel=3)
    return torch.from_numpy(normalized.points)


def _encode_shapes(
    shapes: Iterable[Shape],
    config: EncoderConfig,
    model: str | Path | None,
    device: str | None,
    on_progress: Callable[[float], None],
) -> list[SymbolFile]:
    from pcwt.codec.encoding import check_config

    transmitter = _get_codec(Transmitter, model_store.resolve_model_argument(model), device)
    check_config(transmitter, config)
    batches = encode_shapes(
        transmitter, ((shape.name, shape) for shape in shapes), config, False, on_progress
    )
    frames = []
    for name, encoded in _raise_first_error(batches):
        _warn_of_outliers(name, encoded.outlier_count, stacklevel=4)
        frames.append(encoded.frame)
    return frames


def _warn_of_outliers(name: str, outlier_count: int, stacklevel: int) -> None:
    if outlier_count:
        message = f"{name}: removed {outlier_count:,} isolated points (outliers)"
        warnings.warn(message, stacklevel=stacklevel)


def _name_items(items: Iterable[Any], parameter: str) -> Iterator[tuple[str, Any]]:
    """Pair each item of a batch with its name in messages, such as `clouds[3]`."""
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise PcwtError(f"{parameter} must be a sequence; got one {type(items).__name__}")
    return ((f"{parameter}[{index}]", item) for index, item in enumerate(items))


def _raise_first_error(
    batches: Iterable[list[tuple[str, Result | PcwtError]]],
) -> Iterator[tuple[str, Result]]:
    for batch in batches:
        for name, result in batch:
            if isinstance(result, PcwtError):
                raise PcwtError(prefix_message(name, result)) from result
            yield name, result


def _to_frame(received: Received, name: str) -> SymbolFile:
    if not isinstance(received, SymbolFile):
        received = SymbolFile(require_array(received, name))
    return replace(received, symbols=validate_symbols(require_array(received.symbols, name), name))


def _get_receiver(frame: SymbolFile, model: str | Path | None, device: str | None) -> Receiver:
    name = model_store.resolve_model_argument(model) if model else resolve_model_name(frame)
    return _get_codec(Receiver, name, device)


def _to_shape(cloud: Cloud, name: str = "the cloud") -> Shape:
    """`name` identifies an array in messages."""
    if isinstance(cloud, Shape):
        return remove_non_finite_points(cloud)
    if not isinstance(cloud, str | Path):
        return remove_non_finite_points(Shape(require_array(cloud, name), name=name))
    shape = read_shape(Path(cloud))
    if shape.cloud_count > 1:
        raise PcwtError(
            f"{cloud}: holds {shape.cloud_count} clouds; select one with read_shape(path, index)"
        )
    return shape


def _get_codec(codec_type: type[CodecT], model: str | Path, device: str | None) -> CodecT:
    """A cached transmitter or receiver, reloaded if its weight files have changed."""
    name, paths = model_store.locate_model(str(model))
    return _load_codec(
        cast(Hashable, codec_type), name, device, *(p.stat().st_ctime_ns for p in paths)
    )


@lru_cache(maxsize=4)
def _load_codec(codec_type: Any, model: str, device: str | None, *change_times_ns: int) -> Any:
    return codec_type(model, device)

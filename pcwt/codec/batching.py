"""Encoding and decoding of many clouds, in batches that share a forward pass.

The functions take a lazy iterable of (key, input) pairs, and yield one list of (key, result)
pairs for each batch, in input order. The result of an invalid input is its `PcwtError`, so
that the caller decides whether to continue.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, ParamSpec, TypeVar

import numpy as np

from pcwt.codec.base import BATCH_SIZE
from pcwt.codec.config import EncoderConfig
from pcwt.codec.receiver import Receiver, denormalize_points
from pcwt.codec.transmitter import Transmitter
from pcwt.errors import PcwtError
from pcwt.geometry.sampling import NormalizedCloud, prepare_cloud
from pcwt.geometry.shape import Shape
from pcwt.model_store import TILED_N
from pcwt.symbols import SymbolFile

if TYPE_CHECKING:
    from pcwt.codec.encoding import EncodedCloud

Key = TypeVar("Key")
Value = TypeVar("Value")
Parameters = ParamSpec("Parameters")


def encode_shapes(
    transmitter: Transmitter,
    shapes: Iterable[tuple[Key, Shape]],
    config: EncoderConfig,
    with_forecast: bool = False,
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> Iterator[list[tuple[Key, "EncodedCloud | PcwtError"]]]:
    """Encode `shapes`. A scene, a forecast or a target gains nothing from a batch: each runs alone.

    `on_progress` receives the fraction of the current scene that is done.
    """
    # The encoder loads Numba, which decoding an object does not need.
    from pcwt.codec.encoding import EncodedCloud, encode_shape, list_omitted_attributes

    n = config.fixed_n
    if n is None or with_forecast or transmitter.is_tiled(n):
        options = config, with_forecast, on_progress
        for key, shape in shapes:
            yield [(key, _catch_error(encode_shape, transmitter, shape, *options))]
        return

    def orient_shape(shape: Shape) -> NormalizedCloud:
        return transmitter.orient_cloud(prepare_cloud(shape), n, config.up)

    # Sampled one at a time, so that a batch never holds whole shapes.
    samples = (
        (key, _catch_error(orient_shape, shape), list_omitted_attributes(shape))
        for key, shape in shapes
    )
    for batch in _split_batches(samples):
        clouds = [cloud for _, cloud, _ in batch if isinstance(cloud, NormalizedCloud)]
        frames = iter(transmitter.encode(clouds, n, config.effort, config.snr_db, config.channel))
        yield [
            (key, cloud)
            if isinstance(cloud, PcwtError)
            else (key, EncodedCloud(next(frames), "none", omitted, cloud.outlier_count))
            for key, cloud, omitted in batch
        ]


def decode_frames(
    frames: Iterable[tuple[Key, SymbolFile]],
    get_receiver: Callable[[SymbolFile], Receiver],
    snr_db: float | None = None,
    point_count: int | None = None,
) -> Iterator[list[tuple[Key, Shape | PcwtError]]]:
    """Decode `frames` as `Receiver.decode` does. Objects of one receiver and one n share a pass."""
    for batch in _split_frames(frames):
        results: dict[int, Shape | PcwtError] = {}
        groups = defaultdict(list)
        for index, (_, frame) in enumerate(batch):
            try:
                receiver = get_receiver(frame)
                if receiver.is_tiled(2 * len(frame.symbols)):
                    results[index] = receiver.decode(frame, snr_db, point_count)
                else:
                    variance = receiver.resolve_noise_variance(frame, snr_db)
                    groups[receiver, len(frame.symbols)].append((index, frame, variance))
            except PcwtError as error:
                results[index] = error
        for (receiver, _), group in groups.items():
            indices, group_frames, variances = zip(*group, strict=True)
            clouds = _decode_group(receiver, group_frames, np.stack(variances), point_count)
            results.update(zip(indices, clouds, strict=True))
        yield [(key, results[index]) for index, (key, _) in enumerate(batch)]


def _decode_group(
    receiver: Receiver, frames: Sequence[SymbolFile], variances: np.ndarray, point_count: int | None
) -> list[Shape | PcwtError]:
    try:
        symbols = np.stack([frame.symbols for frame in frames])
        clouds = receiver.reconstruct(symbols, variances, point_count)
    except PcwtError as error:
        return [error] * len(frames)
    results = (_catch_error(denormalize_points, *pair) for pair in zip(frames, clouds, strict=True))
    return [result if isinstance(result, PcwtError) else Shape(result) for result in results]


def _split_frames(
    frames: Iterable[tuple[Key, SymbolFile]],
) -> Iterator[list[tuple[Key, SymbolFile]]]:
    """A frame of a scene's length ends its batch, so that a batch holds one large cloud at most."""
    batch = []
    for key, frame in frames:
        batch.append((key, frame))
        if len(batch) == BATCH_SIZE or 2 * len(frame.symbols) >= TILED_N.start:
            yield batch
            batch = []
    if batch:
        yield batch


def _split_batches(items: Iterable[Value]) -> Iterator[list[Value]]:
    iterator = iter(items)
    while batch := list(islice(iterator, BATCH_SIZE)):
        yield batch


def _catch_error(
    function: Callable[Parameters, Value], *args: Parameters.args, **kwargs: Parameters.kwargs
) -> Value | PcwtError:
    try:
        return function(*args, **kwargs)
    except PcwtError as error:
        return error

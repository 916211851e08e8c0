"""Interleaved I and Q samples as bytes."""

from collections.abc import Iterator
from typing import IO, Literal

import numpy as np

SampleFormat = Literal["cf32", "cs16", "cs8", "cu8"]

COMPONENT_DTYPES: dict[SampleFormat, np.dtype] = {
    "cf32": np.dtype("<f4"),
    "cs16": np.dtype("<i2"),
    "cs8": np.dtype("i1"),
    "cu8": np.dtype("u1"),
}
"""The type of the I and of the Q of each sample."""

_READ_BYTES = 2**18


def encode_samples(samples: np.ndarray, dtype: np.dtype) -> bytes:
    """Complex `samples` with a magnitude of at most 1, which becomes an integer's full scale."""
    components = np.ascontiguousarray(samples, np.complex64).view(np.float32)
    if dtype.kind != "f":
        zero_level = _get_zero_level(dtype)
        components = np.rint(components * (np.iinfo(dtype).max - zero_level) + zero_level)
    return components.astype(dtype).tobytes()


def read_sample_chunks(
    stream: IO[bytes], dtype: np.dtype, byte_count: float = np.inf
) -> Iterator[np.ndarray]:
    """complex64 chunks in the stream's own units, as they arrive. A last part sample is ignored."""
    remainder, sample_size = b"", 2 * dtype.itemsize
    while byte_count > 0 and (data := stream.read(int(min(_READ_BYTES, byte_count)))):
        byte_count -= len(data)
        data = remainder + data
        sample_count = len(data) // sample_size
        remainder = data[sample_count * sample_size :]
        with np.errstate(all="ignore"):  # The demodulator reports values that are not finite.
            components = np.frombuffer(data, dtype, 2 * sample_count).astype(np.float32)
            components -= _get_zero_level(dtype)
        yield components.view(np.complex64)


def _get_zero_level(dtype: np.dtype) -> float:
    return np.iinfo(dtype).max / 2 if dtype.kind == "u" else 0.0

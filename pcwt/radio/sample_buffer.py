"""A window on a stream of samples, resampled to the rate at which the demodulator works."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import soxr

from pcwt.errors import PcwtError
from pcwt.jit import jit_compile

_MAX_AMPLITUDE = 1e30  # leaves headroom for sums in single precision
_TYPE_MESSAGE = "capture must be a one-dimensional array of complex samples, or an iterable of them"


def split_into_blocks(
    capture: np.ndarray | Iterable[np.ndarray], block_size: int
) -> Iterator[np.ndarray]:
    """Validated complex64 blocks of `block_size`, then the remainder, wherever chunks were cut."""
    if not isinstance(capture, Iterable):
        raise PcwtError(_TYPE_MESSAGE)
    block, filled = np.empty(block_size, np.complex64), 0
    for chunk in [capture] if isinstance(capture, np.ndarray) else capture:
        if not isinstance(chunk, np.ndarray) or chunk.ndim != 1 or chunk.dtype.kind != "c":
            raise PcwtError(_TYPE_MESSAGE)
        while len(chunk):
            count = min(len(chunk), block_size - filled)
            with np.errstate(over="ignore"):
                block[filled : filled + count] = chunk[:count]
            chunk, filled = chunk[count:], filled + count
            if filled == block_size:
                yield _validate_block(block)
                block, filled = np.empty(block_size, np.complex64), 0
    if filled:
        yield _validate_block(block[:filled])


def _validate_block(block: np.ndarray) -> np.ndarray:
    if not abs(block.view(np.float32)).max() < _MAX_AMPLITUDE:
        raise PcwtError("some samples are NaN, infinite or over 1e30; check the sample format")
    return block


def resample_blocks(
    blocks: Iterable[np.ndarray], input_rate: float, output_rate: float
) -> Iterator[np.ndarray]:
    """Output sample k is at input sample k * `input_rate` / `output_rate`."""
    if input_rate == output_rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(input_rate, output_rate, num_channels=2)

    def resample(block: np.ndarray, is_last: bool) -> np.ndarray:
        channels = resampler.resample_chunk(block.view(np.float32).reshape(-1, 2), is_last)
        return channels.view(np.complex64).ravel()

    for block in blocks:
        yield resample(block, False)
    yield resample(np.empty(0, np.complex64), True)


class SampleBuffer:
    """Pulls blocks as they are needed, and holds only the samples that were not released."""

    def __init__(self, blocks: Iterable[np.ndarray], samples_per_symbol: int) -> None:
        self.samples_per_symbol = samples_per_symbol
        self._blocks = iter(blocks)
        self._samples = np.empty(0, np.complex64)
        self._first_index = 0

    def fill_to(self, stop: int) -> bool:
        """Wait for the samples before index `stop`. Returns False if the stream ends first."""
        parts, end = [self._samples], self._first_index + len(self._samples)
        while end < stop and (block := next(self._blocks, None)) is not None:
            parts.append(block)
            end += len(block)
        if len(parts) > 1:
            self._samples = np.concatenate(parts)
        return end >= stop

    def read_normalized(self, start: int, stop: int) -> np.ndarray:
        """These samples without their mean, scaled to unit power, and 0 outside the stream."""
        self.fill_to(stop)
        return _normalize_span(self._samples, start - self._first_index, stop - self._first_index)

    def release_before(self, index: int) -> None:
        count = min(max(index - self._first_index, 0), len(self._samples))
        self._samples, self._first_index = self._samples[count:], self._first_index + count


@partial(jit_compile, fastmath=True)
def _normalize_span(samples: np.ndarray, start: int, stop: int) -> np.ndarray:
    output = np.zeros(stop - start, np.complex64)
    available = samples[max(start, 0) : max(stop, 0)]
    real_sum = imag_sum = energy = 0.0
    count = len(available)
    for index in range(count):
        real_sum += available[index].real
        imag_sum += available[index].imag
    real_mean, imag_mean = real_sum / max(count, 1), imag_sum / max(count, 1)
    for index in range(count):
        sample = available[index]
        energy += (sample.real - real_mean) ** 2 + (sample.imag - imag_mean) ** 2
    if energy:
        scale, target = np.sqrt(count / energy), output[max(-start, 0) :]
        for index in range(count):
            x, y = available[index].real - real_mean, available[index].imag - imag_mean
            target[index] = complex(x * scale, y * scale)
    return output

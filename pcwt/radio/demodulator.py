"""A stream of baseband samples to symbol files, in bounded memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import ceil, log10

import numpy as np

from pcwt.arguments import require_real
from pcwt.errors import PcwtError
from pcwt.jit import jit_compile
from pcwt.radio.burst_decoder import DecodedBurst, decode_bursts
from pcwt.radio.detector import CERTAIN_SIGNIFICANCE, HOP_SYMBOLS, PreambleDetector
from pcwt.radio.diagnosis import CaptureMonitor
from pcwt.radio.format_v1 import FORMAT_V1
from pcwt.radio.format_v2 import LIGHT_PROFILE, ROBUST_PROFILE
from pcwt.radio.parameters import DEFAULT_SAMPLES_PER_SYMBOL, validate_samples_per_symbol
from pcwt.radio.pulse import HALF_BANDWIDTH
from pcwt.radio.reassembly import FrameAssembler, FrameCounter
from pcwt.radio.sample_buffer import SampleBuffer, resample_blocks, split_into_blocks
from pcwt.symbols import SymbolFile

DEFAULT_MAX_FREQUENCY_OFFSET = 0.1

_FORMATS = (ROBUST_PROFILE, LIGHT_PROFILE, FORMAT_V1)
_FREQUENCY_OFFSET_LIMIT = 8.0  # the search time is proportional to the range
_RESAMPLER_PASSBAND = 0.9  # of the Nyquist frequency
_INPUT_BLOCK_SYMBOLS = 2048
_HISTORY_SYMBOLS = 64  # covers the pulse and the equalizer before a preamble
_OVERLAP_SYMBOLS = 512  # the end of a decoded burst that is still searched for preambles


@dataclass(frozen=True, eq=False)
class ReceivedBurst:
    """The frames of one burst, or one frame that spanned several bursts."""

    start_sample: int
    files: list[SymbolFile]
    """With an estimated noise variance for each symbol."""
    frame_numbers: range
    """One for each file. They always increase, and a lost frame leaves a gap."""
    snr_db: float
    """Over the payload. An erased symbol counts as an error of unit power."""
    frequency_offset: float
    """As a fraction of the symbol rate."""


@dataclass(frozen=True)
class LostBurst:
    """A preamble whose burst is truncated or damaged."""

    start_sample: int
    reason: str


def demodulate(
    capture: np.ndarray | Iterable[np.ndarray],
    samples_per_symbol: float = DEFAULT_SAMPLES_PER_SYMBOL,
    *,
    max_frequency_offset: float = DEFAULT_MAX_FREQUENCY_OFFSET,
    sample_rate_hz: float | None = None,
) -> Iterator[ReceivedBurst | LostBurst]:
    """Yield each burst in complex samples (T,), or in an iterable of such chunks, as it ends.

    The result does not depend on where the chunks are cut. `max_frequency_offset` is a fraction of
    the symbol rate. If there is no burst, raises `PcwtError` with what the capture holds instead,
    in Hz if `sample_rate_hz` is given.
    """
    input_rate = validate_samples_per_symbol(samples_per_symbol)
    max_offset = require_real(max_frequency_offset, "max_frequency_offset")
    if not 0 <= max_offset <= (limit := min(input_rate / 2, _FREQUENCY_OFFSET_LIMIT)):
        raise PcwtError(
            f"`max_frequency_offset` is a fraction of the symbol rate, from 0 to {limit:g} at this "
            f"sample rate; got {max_offset:g}"
        )
    rate = ceil(2 * (HALF_BANDWIDTH + max_offset) / _RESAMPLER_PASSBAND)
    monitor = CaptureMonitor()
    blocks = monitor.observe(split_into_blocks(capture, ceil(_INPUT_BLOCK_SYMBOLS * input_rate)))
    buffer = SampleBuffer(resample_blocks(blocks, input_rate, rate), rate)

    counter = FrameCounter()
    for result in _decode_stream(buffer, PreambleDetector(_FORMATS, max_offset)):
        monitor.has_found_burst = True
        if isinstance(result, DecodedBurst):
            files = result.payload.files
            yield ReceivedBurst(
                round(result.start * input_rate),
                files,
                counter.assign_numbers(result.payload.frame_number, len(files)),
                _compute_snr_db(files),
                result.frequency_offset,
            )
        else:
            start, reason = result
            yield LostBurst(round(start * input_rate), reason)
    if not monitor.has_found_burst:
        diagnosis = monitor.diagnose(input_rate, max_offset, sample_rate_hz)
        raise PcwtError(f"no burst at {input_rate:g} samples per symbol; found {diagnosis}")


def _decode_stream(
    buffer: SampleBuffer, detector: PreambleDetector
) -> Iterator[DecodedBurst | tuple[float, str]]:
    """Each burst of whole frames, and each lost burst's start in symbols with the reason.

    At low SNR, a truncated burst can pass its own checks if another one replaces its end. So a
    burst is held until its end has been searched for a preamble.
    """
    assembler, rate = FrameAssembler(), buffer.samples_per_symbol
    block_start = -max(burst_format.preamble_length for burst_format in _FORMATS)
    searched_to = float(block_start)
    held: DecodedBurst | None = None
    while buffer.fill_to(block_start * rate):
        buffer.release_before((block_start - _HISTORY_SYMBOLS) * rate)
        detections = detector.detect_preambles(buffer, block_start)
        for detection, result in zip(detections, decode_bursts(buffer, detections), strict=True):
            is_certain = detection.significance > CERTAIN_SIGNIFICANCE
            is_inside = held is not None and detection.start < held.stop
            if detection.start < searched_to or (is_inside and not is_certain):
                continue
            if held is not None and is_inside:
                yield held.start, "another burst starts inside it, so it is truncated"
            elif held is not None:
                yield from assembler.add_burst(held)
            if isinstance(result, DecodedBurst):
                held = result
                searched_to = max(held.stop - _OVERLAP_SYMBOLS, (held.start + held.stop) / 2)
            else:
                held, searched_to = None, detection.start + 2
                if is_certain or result.has_valid_header:
                    yield detection.start, result.reason
        block_start += HOP_SYMBOLS
        if held is not None and held.stop <= block_start:
            yield from assembler.add_burst(held)
            held = None
        yield from assembler.flush_if_overdue(block_start if held is None else held.start)
        block_start = max(block_start, int(searched_to))
    if held is not None:
        yield from assembler.add_burst(held)
    yield from assembler.flush()


def _compute_snr_db(files: list[SymbolFile]) -> float:
    error_energy = sum(_sum_error_power(file.noise_variance) for file in files)
    return -10 * log10(error_energy / sum(len(file.symbols) for file in files))


@jit_compile
def _sum_error_power(variances: np.ndarray) -> float:
    """The sum of `variances`, with 1 for each erased symbol."""
    total = 0.0
    for variance in variances:
        total += 1 if np.isinf(variance) else variance
    return total

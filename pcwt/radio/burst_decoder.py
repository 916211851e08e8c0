"""From a detected preamble to a burst's payload, in any format."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from math import floor

import numpy as np

from pcwt.radio.burst import BurstError, BurstFormat, FrameLayout, Payload
from pcwt.radio.detector import Detection
from pcwt.radio.equalizer import Equalizer, EqualizerOutput
from pcwt.radio.sample_buffer import SampleBuffer

_FIT_GROWTH_FACTOR = 3  # a clock estimate extrapolates to this multiple of its span
_MAX_CLOCK_REFINEMENT_COUNT = 2
_RETRY_FINAL_PHASES = (0, 0.4, -0.4, 0.8, -0.8, 1.3, -1.3)  # radians, at the end of the header


@dataclass(frozen=True, eq=False)
class DecodedBurst:
    payload: Payload
    start: float
    """The center of its first symbol, in symbols from the start of the stream."""
    stop: float
    """The center of its last symbol."""
    frequency_offset: float
    """In the stream, as a fraction of the symbol rate."""


@dataclass(frozen=True)
class DecodingFailure:
    reason: str
    has_valid_header: bool


def decode_bursts(
    buffer: SampleBuffer, detections: Sequence[Detection]
) -> list[DecodedBurst | DecodingFailure]:
    """The result for each detection, which does not depend on the others.

    All bursts pass through one stage before the next. A short burst's time is mostly instruction
    cache misses, and this order keeps each stage's code in the cache.
    """
    pending = dict(enumerate(_BurstDecoder(buffer, item).run_stages() for item in detections))
    results = {}
    while pending:
        for index, stages in list(pending.items()):
            try:
                next(stages)
            except StopIteration as stop:
                results[index] = stop.value
                del pending[index]
    return [results[index] for index in range(len(detections))]


class _BurstDecoder:
    """Decodes the header, then the manifest. Each then serves as known symbols for the rest.

    The generator methods yield between stages, and return their result.
    """

    def __init__(self, buffer: SampleBuffer, detection: Detection) -> None:
        self._buffer = buffer
        self._detection = detection
        self._format: BurstFormat = detection.burst_format
        self._equalizer = self._create_equalizer()

    def run_stages(self) -> Generator[None, None, DecodedBurst | DecodingFailure]:
        header = None
        try:
            header = yield from self._decode_header()
            yield
            layout = self._format.parse_layout(header)
            manifest, output = yield from self._equalize_burst(layout, header)
            yield
            payload = self._format.extract_payload(layout, header, manifest, output)
        except BurstError as error:
            return DecodingFailure(str(error), has_valid_header=header is not None)
        except (ValueError, OverflowError) as error:
            if header is None:
                raise
            return DecodingFailure(f"its metadata is malformed: {error}", has_valid_header=True)
        frequency_offset = self._equalizer.frequency_offset
        return DecodedBurst(
            payload,
            self._detection.start,
            self._equalizer.get_symbol_time(layout.symbol_count - 1),
            -frequency_offset if self._detection.is_inverted else frequency_offset,
        )

    def _decode_header(self) -> Generator[None, None, bytes]:
        """Whether the burst repeats its header is not known yet, so both layouts are tried."""
        burst_format = self._format
        self._require_captured(burst_format.header_indices[-1])
        header = yield from self._decode_header_at(
            burst_format.header_indices, burst_format.acquisition_reference
        )
        if header is None and burst_format.header_repetition_length:
            self._equalizer = self._create_equalizer()
            indices = burst_format.repeated_header_indices
            reference = burst_format.build_pilot_reference(indices[-1] + 1)
            header = yield from self._decode_header_at(indices, reference)
        if header is None:
            raise BurstError(
                "its header fails the CRC, so it is truncated, weak or disturbed, or a rate is "
                "wrong"
            )
        return header

    def _create_equalizer(self) -> Equalizer:
        detection = self._detection
        return Equalizer(
            self._buffer, detection.start, detection.frequency_offset, detection.is_inverted
        )

    def _decode_header_at(
        self, indices: np.ndarray, reference: np.ndarray
    ) -> Generator[None, None, bytes | None]:
        """Tries the matched filter alone, then the equalizer, then other frequencies."""
        burst_format = self._format
        scrambler = burst_format.get_scrambling_sequence(len(reference))
        max_frequency_error = 0.5 / burst_format.preamble_length
        symbols = self._equalizer.acquire_burst(reference, scrambler, max_frequency_error)
        yield
        if (header := burst_format.decode_header(symbols[indices])) is not None:
            return header
        output = self._equalize(reference)
        if (header := burst_format.decode_header(_weight_symbols(output, indices))) is not None:
            return header
        # At low SNR the pilots alone can misjudge the frequency, or mistake noise for damage.
        symbols = output.symbols[indices] * abs(output.gains[indices])
        for phase in _RETRY_FINAL_PHASES:
            phase_step = phase / indices[-1]
            derotated = symbols * np.exp(-1j * phase_step * indices)
            if (header := burst_format.decode_header(derotated)) is not None:
                self._equalizer.frequency_offset += phase_step / (2 * np.pi)
                return header
        return None

    def _equalize_burst(
        self, layout: FrameLayout, header: bytes
    ) -> Generator[None, None, tuple[bytes, EqualizerOutput]]:
        """The manifest, and the whole burst equalized with every coded symbol known."""
        reference = layout.build_reference_symbols()
        header_indices, manifest_indices = layout.header_indices, layout.manifest_indices
        reference[header_indices] = self._format.encode_header(header, len(header_indices))
        yield
        fit_length = _FIT_GROWTH_FACTOR * self._format.acquisition_length
        while fit_length < len(reference):
            self._equalize(reference[:fit_length])
            fit_length *= _FIT_GROWTH_FACTOR
        output = self._equalize(reference)
        self._require_captured(len(reference) - 1)

        manifest: bytes | None = b""
        if layout.manifest_byte_count:
            symbols = _weight_symbols(output, manifest_indices)
            manifest = self._format.decode_field(symbols, layout.manifest_byte_count)
        if manifest is None:
            raise BurstError(
                "its manifest fails the CRC, so it is truncated, too weak or disturbed"
            )
        if manifest:
            reference[manifest_indices] = self._format.encode_field(manifest, len(manifest_indices))
        if manifest or len(reference) > 2 * self._format.acquisition_length:
            output = self._equalize(reference)
        for _ in range(_MAX_CLOCK_REFINEMENT_COUNT):
            if self._equalizer.has_converged:
                break
            output = self._equalize(reference)
        return manifest, output

    def _equalize(self, reference: np.ndarray) -> EqualizerOutput:
        scrambler = self._format.get_scrambling_sequence(len(reference))
        return self._equalizer.equalize(reference, scrambler)

    def _require_captured(self, last_index: int) -> None:
        if self._equalizer.get_symbol_time(0) < -1:
            raise BurstError("it is cut off by the start of the capture")
        last_time = self._equalizer.get_symbol_time(last_index) - 1
        if not self._buffer.fill_to(floor(last_time * self._buffer.samples_per_symbol)):
            raise BurstError("it is cut off by the end of the capture")


def _weight_symbols(output: EqualizerOutput, indices: np.ndarray) -> np.ndarray:
    """The symbols at `indices`, scaled down where the gain is low or the burst is damaged."""
    weights = abs(output.gains[indices]) * output.noise_variance / output.variances[indices]
    return output.symbols[indices] * weights

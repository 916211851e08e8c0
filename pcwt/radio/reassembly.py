"""Join the segments of a long frame, and number frames across lost bursts and restarts."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pcwt.radio.burst import Payload
from pcwt.radio.burst_decoder import DecodedBurst

_TIMEOUT_FACTOR = 1.5  # bounds a segment's burst length over its payload length
_TIMEOUT_MARGIN_SYMBOLS = 2**16  # allows for a transmitter that stalls between segments


class FrameAssembler:
    """Turns the bursts of a long frame into one, in which missing segments are erased."""

    def __init__(self) -> None:
        self._segments: list[DecodedBurst] = []
        self._filled_to = self._frame_length = 0

    def add_burst(self, burst: DecodedBurst) -> Iterator[DecodedBurst]:
        """Yield the bursts of whole frames that `burst` completes."""
        payload = burst.payload
        if not self._continues_frame(payload):
            yield from self.flush()
        if payload.segment is None:
            yield burst
            return
        offset, self._frame_length = payload.segment
        self._filled_to = offset + len(payload.files[0].symbols)
        self._segments.append(burst)
        if self._filled_to == self._frame_length:
            yield from self.flush()

    def flush_if_overdue(self, time: float) -> Iterator[DecodedBurst]:
        """Yield the incomplete frame if its last segment should have ended before symbol `time`."""
        timeout = _TIMEOUT_FACTOR * (self._frame_length - self._filled_to) + _TIMEOUT_MARGIN_SYMBOLS
        if self._segments and time > self._segments[-1].stop + timeout:
            yield from self.flush()

    def flush(self) -> Iterator[DecodedBurst]:
        segments, self._segments = self._segments, []
        if not segments:
            return
        symbols = np.zeros(self._frame_length, np.complex64)
        variances = np.full(self._frame_length, np.inf)
        for burst in segments:
            assert burst.payload.segment is not None
            (file,), (offset, _) = burst.payload.files, burst.payload.segment
            span = slice(offset, offset + len(file.symbols))
            symbols[span], variances[span] = file.symbols, file.noise_variance
        frame = replace(file, symbols=symbols, noise_variance=variances)
        payload = Payload([frame], burst.payload.frame_number)
        yield replace(burst, payload=payload, start=segments[0].start)

    def _continues_frame(self, payload: Payload) -> bool:
        if not self._segments or payload.segment is None:
            return False
        previous, (offset, frame_length) = self._segments[-1].payload, payload.segment
        return (
            offset >= self._filled_to
            and frame_length == self._frame_length
            and payload.frame_number == previous.frame_number
            and payload.files[0].model == previous.files[0].model
            and payload.files[0].placement == previous.files[0].placement
        )


class FrameCounter:
    """Assigns increasing numbers: those on the air, shifted after each restart of the sender."""

    def __init__(self) -> None:
        self._next_number = self._shift = 0

    def assign_numbers(self, frame_number: int | None, frame_count: int) -> range:
        first = self._next_number
        if frame_number is not None:
            if frame_number + self._shift < self._next_number:
                self._shift = self._next_number
            first = frame_number + self._shift
        self._next_number = first + frame_count
        return range(first, self._next_number)

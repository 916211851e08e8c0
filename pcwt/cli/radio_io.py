"""The sample input of `demodulate` and `receive`, and the output of `modulate` and `transmit`."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

import numpy as np
from natsort import natsorted

from pcwt.cli.background import BackgroundIterator
from pcwt.cli.batch_jobs import find_files, prefix_errors_with_path
from pcwt.cli.terminal import print_diagnostic
from pcwt.errors import PcwtError
from pcwt.files.recordings import Recording, open_recording
from pcwt.files.sample_formats import SampleFormat
from pcwt.files.sample_writer import SampleWriter, open_sample_writer
from pcwt.radio.parameters import FORMAT_VERSION, ROLL_OFF, LinkRates, resolve_rates
from pcwt.symbols import SymbolFile

if TYPE_CHECKING:
    from pcwt.radio.demodulator import LostBurst, ReceivedBurst
    from pcwt.radio.modulator import Burst

_INPUT_CHUNK_CAPACITY = 128  # with 64 kB pipes, 1.7 s of an 8-bit stream at 2.4 MS/s
_MAX_SILENCE_SECONDS = 3600


def find_frames(source: Path, suffixes: Collection[str]) -> list[Path]:
    """As `find_files`, in natural order: f2 comes before f10."""
    return natsorted(find_files(source, suffixes), key=lambda path: path.parts)


@dataclass(frozen=True)
class CaptureSource:
    path: Path
    recording: Recording
    rates: LinkRates

    @classmethod
    def open(
        cls,
        path: Path,
        sample_format: SampleFormat | None,
        samples_per_symbol: float | None,
        sample_rate_hz: float | None,
        symbol_rate_hz: float | None,
    ) -> "CaptureSource":
        """The options override the metadata."""
        recording = open_recording(path, sample_format)
        if sample_rate_hz is None:
            sample_rate_hz = recording.sample_rate_hz
        rates = resolve_rates(
            samples_per_symbol, sample_rate_hz, symbol_rate_hz, recording.samples_per_symbol
        )
        return cls(path, recording, rates)

    def demodulate(
        self, max_frequency_offset: float, stop: Event
    ) -> Iterator["ReceivedBurst | LostBurst"]:
        """Each burst, until the input ends or `stop` is set. A thread reads ahead."""

        def iterate_chunks() -> Iterator[np.ndarray]:
            for chunks in reader.iterate_batches(1):
                if stop.is_set():
                    return
                yield from chunks

        chunks = self.recording.read_chunks()
        with (
            prefix_errors_with_path(self.path),
            BackgroundIterator(chunks, _INPUT_CHUNK_CAPACITY, join=False) as reader,
        ):
            from pcwt.radio.demodulator import demodulate

            yield from demodulate(
                iterate_chunks(),
                self.rates.samples_per_symbol,
                max_frequency_offset=max_frequency_offset,
                sample_rate_hz=self.rates.sample_rate_hz,
            )

    def report_loss(self, burst: "LostBurst") -> None:
        print_diagnostic(
            f"{self.path}: lost the burst at sample {burst.start_sample}: {burst.reason}"
        )


def describe_quality(file: SymbolFile) -> str:
    summary = file.describe()
    quality = f"SNR {summary['snr_db']:.1f} dB"
    if erased_count := summary["lost_symbols"]:
        quality += f", {erased_count} of {len(file.symbols)} symbols erased"
    return quality


@dataclass
class BurstSink:
    writer: SampleWriter
    gap_sample_count: int
    burst_count: int = 0

    def write_bursts(self, bursts: Iterable["Burst"]) -> None:
        for burst in bursts:
            if self.burst_count and not burst.is_continuation:
                self.writer.write_silence(self.gap_sample_count)
            self.writer.write_burst(burst.samples)
            self.burst_count += 1


@contextmanager
def open_burst_sink(
    path: Path,
    sample_format: SampleFormat | None,
    rates: LinkRates,
    pad_seconds: float,
    gap_seconds: float,
    inputs: Iterable[Path],
    force: bool,
) -> Iterator[BurstSink]:
    """Writes the padding on entry and on exit."""
    for flag, seconds in (("--pad", pad_seconds), ("--gap", gap_seconds)):
        if not 0 <= seconds <= _MAX_SILENCE_SECONDS:
            raise PcwtError(f"{flag} must be from 0 to {_MAX_SILENCE_SECONDS} s; got {seconds:g}")
    sample_rate_hz, ratio = rates.sample_rate_hz, rates.samples_per_symbol
    assert sample_rate_hz is not None
    extension = {
        "burst_version": FORMAT_VERSION,
        "samples_per_symbol": int(ratio) if ratio.is_integer() else ratio,
        "roll_off": ROLL_OFF,
    }
    try:
        with open_sample_writer(
            path, sample_format, sample_rate_hz, extension, inputs=inputs, force=force
        ) as writer:
            writer.write_silence(round(pad_seconds * sample_rate_hz))
            yield BurstSink(writer, round(gap_seconds * sample_rate_hz))
            writer.write_silence(round(pad_seconds * sample_rate_hz))
    except BrokenPipeError:
        raise PcwtError(f"{path}: the reader closed the pipe before the last sample") from None

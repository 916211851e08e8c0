"""`pcwt receive`: a capture or a live stream to clouds."""

import re
import sys
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pcwt.cli import options, radio_options
from pcwt.cli.notes import print_note
from pcwt.cli.terminal import print_diagnostic, print_result, substitute_flags
from pcwt.errors import PcwtError

if TYPE_CHECKING:
    from pcwt.radio.demodulator import ReceivedBurst
    from pcwt.radio.parameters import LinkRates
    from pcwt.symbols import SymbolFile

_BURST_CAPACITY = 64
_MAX_BATCH_BURSTS = 16
_FRAME_NAME_PATTERN = re.compile(r"[0-9]{6,}\.ply")


@dataclass
class LinkStatistics:
    rates: "LinkRates"
    written_count: int = 0
    missing_count: int = 0
    """Frames in the gaps between the numbers that arrived."""
    lost_burst_count: int = 0
    undecodable_count: int = 0
    last_burst: "ReceivedBurst | None" = None

    def add_burst(self, burst: "ReceivedBurst") -> None:
        if self.last_burst is not None:
            self.missing_count += burst.frame_numbers.start - self.last_burst.frame_numbers.stop
        self.last_burst = burst

    def format_line(self, backlog: int = 0) -> str:
        parts = [
            f"{self.written_count} frames",
            f"{self.missing_count} missing",
            f"{self.lost_burst_count} bursts lost",
        ]
        if self.undecodable_count:
            parts.append(f"{self.undecodable_count} undecodable")
        if backlog:
            parts.append(f"{backlog} queued")
        if (burst := self.last_burst) is not None:
            offset = self.rates.format_frequency_offset(burst.frequency_offset)
            parts += [f"SNR {burst.snr_db:.1f} dB", f"offset {offset}"]
        return ", ".join(parts)


def run_command(
    capture: radio_options.Capture,
    output: Annotated[
        Path, Option("--output", "-o", help="The directory for 000000.ply, 000001.ply, ...")
    ] = Path("out"),
    sample_format: radio_options.Format = None,
    samples_per_symbol: radio_options.SamplesPerSymbol = None,
    sample_rate: radio_options.InputSampleRate = None,
    symbol_rate: radio_options.SymbolRate = None,
    max_frequency_offset: radio_options.MaxFrequencyOffset = 0.1,
    model: Annotated[
        str | None, Option(metavar="NAME|PATH", help="By default, the one that each burst names.")
    ] = None,
    points: options.Points = None,
    device: options.Device = None,
    force: options.Force = False,
) -> None:
    """Demodulate a capture or a live stream, and decode each frame as it arrives.

    Example: pcwt receive - --format cu8 --sample-rate 2.4e6 --symbol-rate 5e5 -o frames/
    """
    from pcwt.cli.background import BackgroundIterator, catch_interrupt
    from pcwt.cli.radio_io import CaptureSource, describe_quality
    from pcwt.cli.status_line import StatusLine
    from pcwt.codec.batching import decode_frames
    from pcwt.codec.receiver import Receiver, resolve_model_name
    from pcwt.files.ownership import claim_directory
    from pcwt.files.recordings import is_stream
    from pcwt.files.shapes.writing import DECODED_CLOUD_OUTPUT, write_decoded_cloud
    from pcwt.model_store import resolve_model_argument
    from pcwt.radio.demodulator import LostBurst

    source = CaptureSource.open(
        capture, sample_format, samples_per_symbol, sample_rate, symbol_rate
    )
    if output.is_file():
        raise PcwtError(f"{output}: is a file, but the frames need a directory")
    load_receiver = cache(partial(Receiver, device=device))
    model = model and resolve_model_argument(model)
    load_receiver(model or resolve_model_argument(None))
    statistics, status = LinkStatistics(source.rates), StatusLine()

    def get_receiver(frame: "SymbolFile") -> Receiver:
        return load_receiver(model or resolve_model_name(frame))

    def write_frames(frames: list[tuple[int, "SymbolFile"]]) -> None:
        inputs = (((number, frame), frame) for number, frame in frames)
        for batch in decode_frames(inputs, get_receiver, None, points):
            status.clear()
            for (number, frame), cloud in batch:
                if isinstance(cloud, PcwtError):
                    statistics.undecodable_count += 1
                    print_diagnostic(substitute_flags(f"error: frame {number}: {cloud}"))
                    continue
                path = output / f"{number:06d}.ply"
                write_decoded_cloud(path, cloud, force=force, directory_depth=0)
                claim.remove_stale([path])
                statistics.written_count += 1
                print_result(f"{path}: n={2 * len(frame.symbols)}, {describe_quality(frame)}")
            sys.stdout.flush()

    existing_paths = [path for path in output.glob("*") if _FRAME_NAME_PATTERN.fullmatch(path.name)]
    planned_paths = [output / "000000.ply", *existing_paths]
    must_note_backlog = is_stream(capture)
    with (
        claim_directory(output, planned_paths, DECODED_CLOUD_OUTPUT, (), force) as claim,
        catch_interrupt() as stop,
        BackgroundIterator(source.demodulate(max_frequency_offset, stop), _BURST_CAPACITY) as queue,
    ):
        try:
            for bursts in queue.iterate_batches(_MAX_BATCH_BURSTS):
                frames: list[tuple[int, SymbolFile]] = []
                for burst in bursts:
                    status.clear()
                    if isinstance(burst, LostBurst):
                        statistics.lost_burst_count += 1
                        source.report_loss(burst)
                    else:
                        statistics.add_burst(burst)
                        frames += zip(burst.frame_numbers, burst.files, strict=True)
                if must_note_backlog and queue.has_blocked:
                    must_note_backlog = False
                    print_note(
                        f"decoding is {_BURST_CAPACITY} bursts behind, so the input is paused. A "
                        "radio then drops samples, and those frames count as missing"
                    )
                write_frames(frames)
                status.show(statistics.format_line(queue.backlog))
            is_interrupted = stop.is_set()
        finally:
            stop.set()
            status.clear()
            if statistics.last_burst or statistics.lost_burst_count:
                print_diagnostic(statistics.format_line(queue.backlog))
    failure_count = statistics.missing_count + statistics.lost_burst_count
    if statistics.undecodable_count or (failure_count and not is_interrupted):
        raise PcwtError(f"{capture}: some frames were lost, or could not be decoded")

"""`pcwt transmit`: shapes to baseband samples, one frame at a time."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pcwt.cli import options, radio_options
from pcwt.cli.channel_options import ChannelSpecification
from pcwt.cli.terminal import print_diagnostic, print_result
from pcwt.errors import PcwtError

if TYPE_CHECKING:
    from pcwt.cli.radio_io import BurstSink
    from pcwt.radio.modulator import Burst

_ENCODED_FRAME_CAPACITY = 8
_IDLE_POLL_SECONDS = 0.02
_IDLE_RATE_FACTOR = 2  # silence is offered faster than real time, so the radio sets the pace


def run_command(
    source: Annotated[
        Path, Argument(metavar="IN", help="A cloud or mesh, or a directory of frames.")
    ],
    n: options.N = None,
    output: radio_options.SampleOutput = Path("burst.sigmf-meta"),
    sample_format: radio_options.Format = None,
    samples_per_symbol: radio_options.SamplesPerSymbol = None,
    sample_rate: radio_options.OutputSampleRate = 1e6,
    symbol_rate: radio_options.SymbolRate = None,
    snr: Annotated[
        float | None,
        Option(metavar="DB", help="The SNR to optimize for. From 10 dB, bursts are shorter."),
    ] = None,
    pad: radio_options.Pad = 0,
    gap: radio_options.Gap = 0,
    keep_alive: Annotated[
        bool, Option(help="On a pipe, write silence while waiting for the encoder.")
    ] = True,
    model: options.Model = None,
    effort: options.Effort = "best",
    up: options.Up = "auto",
    target_psnr: options.TargetPsnr = None,
    target_error: options.TargetError = None,
    channel: ChannelSpecification = None,
    attributes: options.Attributes = "auto",
    attribute_fraction: options.AttributeFraction = None,
    index: options.Index = None,
    device: options.Device = None,
    force: options.Force = False,
) -> None:
    """Encode shapes and modulate each as it is ready, for a radio.

    Example: pcwt transmit frames/ --format cs8 --sample-rate 8e6 --symbol-rate 5e5 -o -
    """
    from pcwt.cli.background import catch_interrupt
    from pcwt.cli.batch_jobs import ErrorCollector
    from pcwt.cli.radio_io import find_frames, open_burst_sink
    from pcwt.files.recordings import is_stream
    from pcwt.files.shapes import SHAPE_SUFFIXES
    from pcwt.radio.parameters import resolve_rates

    rates = resolve_rates(samples_per_symbol, sample_rate, symbol_rate)
    paths = find_frames(source, SHAPE_SUFFIXES)
    errors = ErrorCollector(len(paths))

    def encode_frames() -> Iterator[Iterator["Burst"]]:
        """Runs in a thread, so that a radio gets samples even while torch loads."""
        from pcwt.cli.shape_reader import ShapeReader
        from pcwt.codec import Transmitter
        from pcwt.codec.batching import encode_shapes
        from pcwt.codec.config import EncoderConfig, resolve_channel
        from pcwt.codec.encoding import check_config
        from pcwt.model_store import resolve_model_argument
        from pcwt.radio.modulator import Modulator

        config = EncoderConfig(
            n,
            effort,
            snr,
            up,
            target_psnr,
            target_error,
            resolve_channel(channel),
            attributes,
            attribute_fraction,
        )
        transmitter = Transmitter(resolve_model_argument(model), device)
        check_config(transmitter, config)
        modulator, reader = Modulator(rates.samples_per_symbol, snr), ShapeReader(index, config)
        for frame_number, path in enumerate(paths):
            with errors.catch(path):
                [[(_, encoded)]] = encode_shapes(transmitter, [(path, reader.read(path))], config)
                if isinstance(encoded, PcwtError):
                    raise encoded
                reader.print_omissions(path, encoded)
                yield modulator.modulate_group([encoded.frame], frame_number)

    idle_sample_count = round(_IDLE_RATE_FACTOR * _IDLE_POLL_SECONDS * sample_rate)
    with (
        open_burst_sink(output, sample_format, rates, pad, gap, paths, force) as sink,
        catch_interrupt() as interrupted,
    ):
        if not (keep_alive and sink.writer.is_pipe):
            idle_sample_count = 0
        frame_count = _send_frames(encode_frames(), sink, idle_sample_count, interrupted)
        if not frame_count:
            errors.raise_if_failed()
            raise PcwtError("interrupted before the first frame")

    writer = sink.writer
    (print_diagnostic if is_stream(output) else print_result)(
        f"{writer.path}: {frame_count} of {len(paths)} frames in {sink.burst_count} bursts, "
        f"{writer.sample_count} samples at {sample_rate / 1e6:g} MS/s"
    )
    errors.raise_if_failed()


def _send_frames(
    frames: Iterable[Iterable["Burst"]], sink: "BurstSink", idle_sample_count: int, stop: Event
) -> int:
    """Write each frame's bursts, and silence whenever none is ready. Returns the frames written."""
    from pcwt.cli.background import BackgroundIterator

    frame_count = 0
    with BackgroundIterator(frames, _ENCODED_FRAME_CAPACITY) as encoder:
        try:
            for batch in encoder.iterate_batches(1, _IDLE_POLL_SECONDS):
                if stop.is_set():
                    break
                if not batch:
                    sink.writer.write_silence(idle_sample_count)
                for bursts in batch:
                    sink.write_bursts(bursts)
                    frame_count += 1
        except BrokenPipeError:
            if not stop.is_set():  # Ctrl-C also ends the reader.
                raise
    return frame_count

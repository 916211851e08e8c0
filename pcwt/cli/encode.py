"""`pcwt encode`: shapes to symbol files."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pcwt.cli import options
from pcwt.cli.channel_options import ChannelSpecification
from pcwt.errors import PcwtError

if TYPE_CHECKING:
    from pcwt.codec.encoding import EncodedCloud


def run_command(
    source: Annotated[
        Path, Argument(metavar="IN", help="A cloud or mesh, or a directory of them.")
    ],
    n: options.N = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="By default tx.npy, or tx/ for a directory.")
    ] = None,
    model: options.Model = None,
    effort: options.Effort = "best",
    snr: Annotated[
        float | None,
        Option(
            metavar="DB",
            help="The SNR to optimize and protect a layout for.  [default: 0 to 10 dB]",
        ),
    ] = None,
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
    """Encode a shape as complex symbols, and print the expected distortion.

    Example: pcwt encode chair.ply -n 16 -o tx.npy
    """
    from pcwt.cli.batch_jobs import ErrorCollector, claim_jobs, plan_jobs
    from pcwt.cli.outputs import PendingOutput, write_outputs
    from pcwt.cli.progress import show_progress
    from pcwt.cli.shape_reader import ShapeReader
    from pcwt.codec import Transmitter
    from pcwt.codec.batching import encode_shapes
    from pcwt.codec.config import EncoderConfig, resolve_channel
    from pcwt.codec.encoding import check_config
    from pcwt.files.shapes import SHAPE_SUFFIXES
    from pcwt.files.symbols import SYMBOLS_OUTPUT, check_symbols_suffix, write_symbols
    from pcwt.model_store import resolve_model_argument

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
    output = output or Path("tx" if source.is_dir() else "tx.npy")
    jobs = plan_jobs(source, output, SHAPE_SUFFIXES, ".npy")
    check_symbols_suffix(jobs[0][1])
    transmitter = Transmitter(resolve_model_argument(model), device)
    check_config(transmitter, config)
    # A forecast takes longer than a fast encoding, so a directory of those has none.
    with_forecast = effort == "best" or len(jobs) == 1
    errors, reader = ErrorCollector(len(jobs)), ShapeReader(index, config)
    shapes = errors.read_inputs(jobs, reader.read)
    with (
        claim_jobs(source, output, jobs, SYMBOLS_OUTPUT, force) as claim,
        show_progress("Encoding") as on_progress,
    ):
        for batch in encode_shapes(transmitter, shapes, config, with_forecast, on_progress):
            outputs = []
            for (path, target), encoded in batch:
                with errors.catch(path):
                    if isinstance(encoded, PcwtError):
                        raise encoded
                    reader.print_omissions(path, encoded)
                    write = partial(write_symbols, target, encoded.frame)
                    line = f"{target}: {_format_result(encoded, config.forecast_snr_db)}"
                    outputs.append(PendingOutput(path, target, write, line))
            write_outputs(outputs, errors, claim, force)
    errors.raise_if_failed()


def _format_result(encoded: "EncodedCloud", snr_db: float) -> str:
    from pcwt.cli.scores import format_errors

    symbol_count, placement = len(encoded.frame.symbols), encoded.frame.placement
    line = f"{symbol_count} symbols (n={2 * symbol_count}), {placement and placement.up} up"
    if encoded.attribute != "none":
        line += f", with {encoded.attribute}"
    if (forecast := encoded.forecast) is not None:
        line += f"; at {snr_db:g} dB expect CD {forecast.cd:.2e} and D1 {forecast.d1_db:.1f} dB"
        line += f"; {format_errors(forecast.rms_error, forecast.p95_error)}"
    return line

"""`pcwt channel`: pass symbol files through a simulated channel."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pcwt.cli import options
from pcwt.cli.channel_options import ChannelFactory, describe_channel_use, with_channel_options

_FILE_BATCH_SIZE = 64


@with_channel_options
def run_command(
    source: Annotated[Path, Argument(metavar="TX", help="A symbol file, or a directory of them.")],
    snr: Annotated[float, Option(metavar="DB", help="Es/N0 against unit symbol power.")],
    channel_factory: ChannelFactory,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="By default rx.npy beside tx.npy, else <stem>.rx.npy."),
    ] = None,
    seed: options.Seed = None,
    meta: options.Meta = None,
    force: options.Force = False,
) -> None:
    """Pass symbols through a simulated channel.

    Example: pcwt channel tx.npy --snr 5 --fading rayleigh
    """
    from pcwt.channels.simulation import send
    from pcwt.cli.batch_jobs import (
        ErrorCollector,
        check_sidecar_option,
        claim_jobs,
        plan_jobs,
        split_into_batches,
    )
    from pcwt.cli.outputs import PendingOutput, write_outputs
    from pcwt.files.atomic import check_outputs_differ_from_inputs
    from pcwt.files.symbols import (
        SYMBOLS_OUTPUT,
        check_symbols_suffix,
        get_sidecar_path,
        read_symbols,
        write_symbols,
    )

    channel = channel_factory(snr)
    check_sidecar_option(source, meta)
    output = output or _get_default_output(source)
    jobs = plan_jobs(source, output, [".npy"], ".npy")
    check_symbols_suffix(jobs[0][1])
    errors = ErrorCollector(len(jobs))
    with claim_jobs(source, output, jobs, SYMBOLS_OUTPUT, force) as claim:
        for batch in split_into_batches(jobs, _FILE_BATCH_SIZE):
            outputs = []
            for input_path, output_path in batch:
                with errors.catch(input_path):
                    sent = read_symbols(input_path, meta)
                    check_outputs_differ_from_inputs(
                        [meta or get_sidecar_path(input_path)], [get_sidecar_path(output_path)]
                    )
                    received = send(sent, channel, seed, input_path.relative_to(source).as_posix())
                    line = f"{output_path}: {describe_channel_use(channel, len(sent.symbols))}"
                    outputs.append(
                        PendingOutput(
                            input_path,
                            output_path,
                            partial(write_symbols, output_path, received),
                            line,
                        )
                    )
            write_outputs(outputs, errors, claim, force)
    errors.raise_if_failed()


def _get_default_output(source: Path) -> Path:
    if source.is_dir():
        directory = source.resolve() if source.name in ("", "..") else source
        return directory.parent / ("rx" if directory.name == "tx" else f"{directory.name}.rx")
    return source.with_name("rx.npy" if source.name == "tx.npy" else f"{source.stem}.rx.npy")

"""`pcwt demodulate`: a capture to symbol files."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from threading import Event
from typing import Annotated

from typer import Option

from pcwt.cli import options, radio_options
from pcwt.cli.terminal import print_result
from pcwt.errors import PcwtError


def run_command(
    capture: radio_options.Capture,
    output: Annotated[
        Path, Option("--output", "-o", help="Several clouds go to rx.0.npy, rx.1.npy, ...")
    ] = Path("rx.npy"),
    sample_format: radio_options.Format = None,
    samples_per_symbol: radio_options.SamplesPerSymbol = None,
    sample_rate: radio_options.InputSampleRate = None,
    symbol_rate: radio_options.SymbolRate = None,
    max_frequency_offset: radio_options.MaxFrequencyOffset = 0.1,
    force: options.Force = False,
) -> None:
    """Find every burst in a capture, and write each cloud's symbols for decode.

    Example: pcwt demodulate capture.cf32 -o rx.npy
    """
    from pcwt.cli.background import catch_interrupt
    from pcwt.cli.radio_io import CaptureSource, describe_quality
    from pcwt.files.atomic import check_outputs_differ_from_inputs
    from pcwt.files.ownership import check_replaceable, claim_files
    from pcwt.files.recordings import is_stream
    from pcwt.files.symbols import SYMBOLS_OUTPUT, check_symbols_suffix, write_symbols
    from pcwt.radio.demodulator import LostBurst
    from pcwt.symbols import SymbolFile

    check_symbols_suffix(output)
    source = CaptureSource.open(
        capture, sample_format, samples_per_symbol, sample_rate, symbol_rate
    )
    lost_count = written_count = 0

    def iterate_clouds(stop: Event) -> Iterator[tuple[SymbolFile, str]]:
        nonlocal lost_count
        for burst in source.demodulate(max_frequency_offset, stop):
            if isinstance(burst, LostBurst):
                lost_count += 1
                source.report_loss(burst)
                continue
            offset = source.rates.format_frequency_offset(burst.frequency_offset)
            for frame_number, file in zip(burst.frame_numbers, burst.files, strict=True):
                location = f"frame {frame_number}, burst at sample {burst.start_sample}"
                yield file, f"{location}, {describe_quality(file)}, frequency offset {offset}"

    with claim_files([output], SYMBOLS_OUTPUT, force) as claim, catch_interrupt() as interrupted:
        claim.earlier_outputs = [output, *_list_numbered_outputs(output)]
        clouds = iterate_clouds(interrupted)
        # A file's names are all checked before any is written. A stream's depend on a second cloud.
        leading_clouds = list(islice(clouds, 2 if is_stream(capture) else None))
        if interrupted.is_set() and not is_stream(capture):
            raise KeyboardInterrupt

        def claim_path(index: int) -> Path:
            path = output.with_suffix(f".{index}{output.suffix}")
            path = output if len(leading_clouds) == 1 else path
            check_outputs_differ_from_inputs([source.recording.path], [path])
            check_replaceable(path, SYMBOLS_OUTPUT, force)
            return path

        for index in range(len(leading_clouds)):
            claim_path(index)
        for file, description in chain(leading_clouds, clouds):
            write_symbols(path := claim_path(written_count), file, force=force)
            claim.remove_stale([path])
            written_count += 1
            print_result(f"{path}: n={2 * len(file.symbols)}, {description}")
    if lost_count and not interrupted.is_set():
        raise PcwtError(f"{capture}: bursts lost: {lost_count}; clouds written: {written_count}")


def _list_numbered_outputs(output: Path) -> list[Path]:
    """The files rx.0.npy, rx.1.npy, ... that `demodulate` wrote for the `output` rx.npy."""
    pattern = re.compile(rf"{re.escape(output.stem)}\.(0|[1-9][0-9]*){re.escape(output.suffix)}")
    paths = (path for path in output.parent.iterdir() if pattern.fullmatch(path.name))
    return [path for path in paths if _is_demodulated(path)]


def _is_demodulated(path: Path) -> bool:
    """Unlike the outputs of `encode` and `channel`, symbols from a burst have no model name."""
    from pcwt.files.symbols import read_symbols

    try:
        file = read_symbols(path)
    except PcwtError:
        return False
    return file.noise_variance is not None and not (file.model and file.model.name)

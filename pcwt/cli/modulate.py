"""`pcwt modulate`: symbol files to baseband samples."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pcwt.cli import options, radio_options
from pcwt.cli.terminal import print_diagnostic, print_result

if TYPE_CHECKING:
    from pcwt.radio.modulator import Transmission


def run_command(
    source: Annotated[Path, Argument(metavar="TX", help="A symbol file, or a directory of them.")],
    output: radio_options.SampleOutput = Path("burst.sigmf-meta"),
    sample_format: radio_options.Format = None,
    samples_per_symbol: radio_options.SamplesPerSymbol = None,
    sample_rate: radio_options.OutputSampleRate = 1e6,
    symbol_rate: radio_options.SymbolRate = None,
    snr: Annotated[
        float | None,
        Option(metavar="DB", help="The lowest SNR to survive. From 10 dB, bursts are shorter."),
    ] = None,
    frames_per_burst: Annotated[
        int, Option(metavar="COUNT", help="The most frames that share a burst's overhead.")
    ] = 32,
    pad: radio_options.Pad = 0,
    gap: radio_options.Gap = 0,
    meta: options.Meta = None,
    force: options.Force = False,
) -> None:
    """Modulate symbols as single-carrier baseband bursts.

    Example: pcwt modulate tx.npy -o burst.sigmf-meta
    """
    from pcwt.cli.batch_jobs import ErrorCollector, check_sidecar_option
    from pcwt.cli.radio_io import find_frames, open_burst_sink
    from pcwt.files.recordings import is_stream
    from pcwt.files.symbols import read_symbols
    from pcwt.radio.modulator import check_transmittable, modulate
    from pcwt.radio.parameters import resolve_rates

    check_sidecar_option(source, meta)
    rates = resolve_rates(samples_per_symbol, sample_rate, symbol_rate)
    paths = find_frames(source, [".npy"])
    errors, files = ErrorCollector(len(paths)), []
    for path in paths:
        with errors.catch(path):
            file = read_symbols(path, meta)
            check_transmittable(file)
            files.append(file)
    transmission = modulate(
        files, rates.samples_per_symbol, snr_db=snr, frames_per_burst=frames_per_burst
    )
    inputs = [*paths, meta or source]
    with open_burst_sink(output, sample_format, rates, pad, gap, inputs, force) as sink:
        sink.write_bursts(transmission.bursts)

    print_line = print_diagnostic if is_stream(output) else print_result
    writer = sink.writer
    print_line(f"{writer.path}: {writer.sample_count} samples at {sample_rate / 1e6:g} MS/s")
    for line in _describe_transmission(transmission, len(files), sample_rate):
        print_line(line)
    errors.raise_if_failed()


def _describe_transmission(
    transmission: "Transmission", cloud_count: int, sample_rate_hz: float
) -> list[str]:
    from pcwt.radio.spectrum import compute_occupied_bandwidth, compute_papr_db

    counts = transmission.count_symbols()
    payload = counts.pop("payload")
    overhead = sum(counts.values())
    parts = ", ".join(f"{name} {count}" for name, count in counts.items())
    bandwidth = compute_occupied_bandwidth(transmission.samples, transmission.samples_per_symbol)
    bandwidth_hz = bandwidth * sample_rate_hz / transmission.samples_per_symbol
    lines = [
        f"  clouds              {cloud_count}",
        f"  bursts              {len(transmission.bursts)}",
        f"  payload             {payload} symbols",
        f"  overhead            {overhead} symbols ({parts})",
        f"  PAPR                {compute_papr_db(transmission.samples):.1f} dB",
        f"  occupied bandwidth  {bandwidth:.2f} x the symbol rate, {bandwidth_hz:,.0f} Hz (99%)",
    ]
    if overhead > payload:
        advice = " The clouds of a directory share much of it." if cloud_count == 1 else ""
        fraction = overhead / (overhead + payload)
        lines.append(f"The overhead dominates: {fraction:.0%} of the symbols.{advice}")
    return lines

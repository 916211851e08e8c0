"""`pcwt bench`: scores by method, n and SNR over a directory of shapes."""

import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from pcwt.cli import options
from pcwt.cli.channel_options import ChannelFactory, with_channel_options
from pcwt.cli.notes import print_note
from pcwt.cli.terminal import escape_controls, print_result, substitute_flags
from pcwt.errors import PcwtError

if TYPE_CHECKING:
    from pcwt.bench.config import BenchmarkConfig
    from pcwt.bench.sweep import SweepResult
    from pcwt.process_group import ProcessGroup
    from pcwt.reporting.results import Results

_LONG_RUN_SECONDS = 120
_LOG_INTERVAL_SECONDS = 30


@with_channel_options
def run_command(
    directory: Annotated[
        Path, Argument(metavar="DIR", help="ModelNet (its test split) or any directory of shapes.")
    ],
    channel_factory: ChannelFactory,
    n: Annotated[
        list[int] | None, Option("-n", metavar="N", help="Repeatable.  [default: 16, 200]")
    ] = None,
    snr: Annotated[
        list[float] | None, Option(metavar="DB", help="Repeatable.  [default: 0, 5, 10]")
    ] = None,
    model: Annotated[
        list[str] | None, Option(metavar="NAME|PATH", help="Add a model beside the default.")
    ] = None,
    against: Annotated[
        list[str] | None, Option(metavar="all|NAME", help="Add every baseline, or one by name.")
    ] = None,
    effort: options.Effort = "best",
    limit: Annotated[
        int | None, Option(metavar="K", min=1, help="Score K shapes, stratified by class.")
    ] = None,
    up: Annotated[
        Literal["auto", "z", "y"],
        Option(
            help="One up axis for all shapes. auto takes y for y-up ModelNet layouts, z with "
            "--rotate or above n=1024, and otherwise the default model's choice on 32 shapes."
        ),
    ] = "auto",
    rotate: Annotated[
        bool, Option("--rotate", help="Apply a different random rotation to each shape.")
    ] = False,
    seed: Annotated[int, Option(help="Seeds the noise and the rotations.")] = 0,
    design_snr: Annotated[
        float, Option(metavar="DB", help="The SNR that the LDPC baselines choose their rate for.")
    ] = 5.0,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="Save results and figures; reuse its scores."),
    ] = None,
    attributes: Annotated[
        Literal["auto", "none"], Option(help="Above n=1024, auto also sends and scores colors.")
    ] = "auto",
    accuracy: Annotated[
        bool, Option("--accuracy", help="Also classify the received ModelNet40 clouds.")
    ] = False,
    save_clouds: Annotated[
        bool, Option("--save-clouds", help="Also write every reconstruction, into -o.")
    ] = False,
    label: Annotated[
        list[str] | None,
        Option(metavar="METHOD=TEXT", help="Show a method under another name. Repeatable."),
    ] = None,
    hide: Annotated[
        list[str] | None,
        Option(metavar="METHOD", help="Leave a method out of the figures. Repeatable."),
    ] = None,
    redraw: Annotated[
        bool, Option("--redraw", help="DIR holds saved results: only draw their figures again.")
    ] = False,
    workers: Annotated[
        int | None,
        Option(metavar="COUNT", min=1, help="Processes.  [default: one per core, up to 8]"),
    ] = None,
    device: options.Device = None,
    force: options.Force = False,
) -> None:
    """Score models and baselines on a directory of shapes, by n and SNR.

    Example: pcwt bench modelnet40/ --against all --effort fast --limit 200 -o results/
    """
    from pcwt.files.locking import lock_output
    from pcwt.reporting.ownership import claim_results
    from pcwt.reporting.rendering import render_results
    from pcwt.reporting.results import REPORT_FILE_NAME

    labels, hidden_methods = _parse_labels(label or ()), tuple(hide or ())
    if redraw:
        output = output or directory
        with lock_output(output, is_directory=True):
            _print_table(render_results(directory, output, force, labels, hidden_methods))
    else:
        from pcwt.bench.config import DEFAULT_N_VALUES, DEFAULT_SNRS_DB, BenchmarkConfig
        from pcwt.bench.runner import run_benchmark
        from pcwt.model_store import resolve_model_argument
        from pcwt.process_group import init_process_group

        config = BenchmarkConfig(
            directory,
            output,
            n_values=tuple(n or DEFAULT_N_VALUES),
            snrs_db=tuple(snr or DEFAULT_SNRS_DB),
            channel_factory=channel_factory,
            models=tuple(map(resolve_model_argument, model or ())),
            baselines=tuple(against or ()),
            effort=effort,
            limit=limit,
            up=up,
            rotate=rotate,
            seed=seed,
            design_snr_db=design_snr,
            device=device,
            worker_count=workers,
            force=force,
            attributes=attributes,
            accuracy=accuracy,
            save_clouds=save_clouds,
            labels=labels,
            hidden_methods=hidden_methods,
        )
        with ExitStack() as claims:
            with init_process_group(device) as process_group:
                if output and process_group.is_main_process:
                    claims.enter_context(claim_results(output, force))
                process_group.all_gather(
                    None
                )  # No process opens the score cache before it is claimed.
                if not process_group.is_main_process:
                    run_benchmark(config, process_group)
                    return
                _print_table(_run_with_progress(config, process_group))
            if output:
                render_results(output, output, force)
    if output:
        print_result(f"The report is {output / REPORT_FILE_NAME}")


def _parse_labels(arguments: Sequence[str]) -> dict[str, str]:
    labels = {}
    for argument in arguments:
        name, _, text = argument.partition("=")
        if not (name and text):
            raise PcwtError(f"--label takes METHOD=TEXT, such as default=Ours; got {argument}")
        labels[name] = text
    return labels


def _run_with_progress(config: "BenchmarkConfig", process_group: "ProcessGroup") -> "Results":
    from rich.console import Console
    from rich.progress import Progress

    from pcwt.bench.runner import run_benchmark

    console = Console(stderr=True)
    with Progress(console=console, transient=True, speed_estimate_period=120) as progress:
        task, next_log_time, advised, cached_count = (
            progress.add_task("Scoring", total=None),
            0.0,
            False,
            0,
        )

        def on_progress(sweep_result: "SweepResult", total: int) -> None:
            nonlocal next_log_time, advised, cached_count
            progress.update(task, total=total, completed=len(sweep_result))
            remaining_seconds, cached_count = (
                progress.tasks[task].time_remaining,
                sweep_result.cached_count,
            )
            if remaining_seconds and not console.is_terminal and time.monotonic() >= next_log_time:
                next_log_time = time.monotonic() + _LOG_INTERVAL_SECONDS
                status = f"{len(sweep_result)} of {total} shapes"
                print(f"{status}, {remaining_seconds / 60:.1f} minutes left", file=sys.stderr)
            if remaining_seconds and remaining_seconds > _LONG_RUN_SECONDS and not advised:
                advised = True
                print_note(_format_advice(config, remaining_seconds))

        results = run_benchmark(
            config,
            process_group,
            on_progress,
            lambda shapes: progress.track(shapes, description="Reading the codebook"),
        )
    if cached_count:
        print_note(f"{cached_count} scores were reused from an earlier run")
    return results


def _format_advice(config: "BenchmarkConfig", seconds: float) -> str:
    faster_options = "--effort fast or " if config.effort == "best" else ""
    faster_options += "a lower --limit" if config.limit else "--limit"
    resume_hint = "" if config.output_directory else "; with -o DIR it could be resumed"
    minutes = seconds / 60
    return f"about {minutes:.0f} minutes remain; {faster_options} is faster{resume_hint}"


def _print_table(results: "Results") -> None:
    from pcwt.reporting import table

    rows = [
        table.format_headers(results),
        *([*map(escape_controls, row)] for row in table.format_rows(results)),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print_result(table.format_title(results))
    for name, *cells in rows:
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")
    for line in table.format_notes(results):
        print_result(substitute_flags(line))

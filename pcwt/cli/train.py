"""`pcwt train`: a directory of shapes to a model file."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from pcwt.cli import options
from pcwt.cli.channel_options import ChannelSpecification
from pcwt.cli.terminal import escape_controls, print_result
from pcwt.errors import PcwtError
from pcwt.files.atomic import check_outputs_differ_from_inputs

if TYPE_CHECKING:
    from rich.progress import Progress

    from pcwt.training.checkpoint import TrainingState


def run_command(
    directory: Annotated[
        Path,
        Argument(metavar="DIR", help="ModelNet (its training split), or any shapes or scans."),
    ],
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="MODEL",
            help="The file to write; a directory if the model has several.",
        ),
    ],
    recipe: Annotated[
        str | None, Option(metavar="NAME|FILE", help="A shipped recipe or a TOML file.")
    ] = None,
    n: Annotated[int | None, Option("-n", metavar="N", help="Train for this n.")] = None,
    snr_db: Annotated[
        float | None, Option("--snr", metavar="DB", help="Train for this SNR alone.")
    ] = None,
    channel: ChannelSpecification = None,
    init: Annotated[str | None, Option(metavar="MODEL", help="Fine-tune this model.")] = None,
    point_bert: Annotated[
        Path | None, Option(metavar="FILE", help="Initialize the encoder from this checkpoint.")
    ] = None,
    up: Annotated[
        Literal["z", "y"] | None, Option(help="The shapes' up axis.  [default: the layout's]")
    ] = None,
    minutes: Annotated[
        float | None, Option(metavar="M", help="Train this long, instead of the recipe's epochs.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Resume from MODEL.checkpoint.")] = False,
    use_compile: Annotated[
        bool, Option("--compile", help="Use torch.compile on a GPU: a slower start, faster steps.")
    ] = False,
    device: options.Device = None,
    force: options.Force = False,
) -> None:
    """Train a transmitter and a receiver, or fine-tune a pair.

    Example: pcwt train my_shapes/ --init default --minutes 10 -o mine
    """
    from rich.console import Console
    from rich.progress import Progress, track

    from pcwt import model_store
    from pcwt.datasets import find_shapes
    from pcwt.process_group import init_process_group
    from pcwt.training.jobs import create_jobs
    from pcwt.training.loading import TrainingDataLoader
    from pcwt.training.loop import run_training
    from pcwt.training.outputs import claim_outputs, get_log_path, plan_outputs

    if minutes is not None and not 0 < minutes < math.inf:
        raise PcwtError(f"--minutes must be a positive number; got {minutes}")
    init = init and model_store.resolve_model_argument(init)
    jobs = create_jobs(recipe, n, snr_db, init, point_bert, channel)
    outputs = plan_outputs([job.recipe for job in jobs], output, resume)
    entries = find_shapes(directory, "train")
    inputs = {entry.path for entry in entries} | {Path(p) for p in (point_bert, recipe) if p}
    if init:
        inputs |= {file.path for file in model_store.open_model(init).files}
    check_outputs_differ_from_inputs(inputs, outputs)
    with (
        init_process_group(device) as group,
        claim_outputs(outputs, force) if group.is_main_process else nullcontext(),
    ):
        console = Console(
            stderr=True, quiet=not group.is_main_process, highlight=False, soft_wrap=True
        )
        loader = TrainingDataLoader(
            entries,
            group.device,
            up,
            on_warning=lambda message: console.out(escape_controls(message)),
            track_progress=lambda items: track(items, "Reading", console=console, transient=True),
        )
        jobs = [job.adapt_to_device(group.device) for job in jobs]
        data_sets = [loader.load_data(job.recipe.training) for job in jobs]
        with Progress(console=console, speed_estimate_period=120) as progress:
            on_progress = _create_progress_callback(progress, outputs)
            states = run_training(
                jobs, data_sets, outputs, minutes, on_progress, group, use_compile, force
            )
    if not group.is_main_process:
        return
    for job, path, state in zip(jobs, outputs, states, strict=True):
        speed = state.step * job.recipe.training.batch / state.seconds
        print_result(
            f"{path}: validation CD went from {state.log[0]['validation_cd']:.3e} to "
            f"{state.best:.3e} in {state.seconds / 60:.1f} minutes ({speed:.0f} clouds a second); "
            f"the log is in {get_log_path(path)}"
        )


def _create_progress_callback(
    progress: "Progress", outputs: list[Path]
) -> Callable[[Path, "TrainingState"], None]:
    from rich.markup import escape

    tasks = {
        path: progress.add_task(escape(escape_controls(path.name)), total=1) for path in outputs
    }
    printed_row_counts = dict.fromkeys(outputs, 0)

    def show_progress(path: Path, state: "TrainingState") -> None:
        progress.update(tasks[path], completed=state.progress)
        if len(state.log) > printed_row_counts[path]:
            printed_row_counts[path], row = len(state.log), state.log[-1]
            line = f"epoch {row['epoch']:.4g}: validation CD {row['validation_cd']:.3e}"
            if state.progress:
                line += f", {state.seconds / 60 * (1 / state.progress - 1):.1f} minutes left"
            progress.console.print(line)

    return show_progress

"""`pcwt decode`: symbol files to clouds."""

from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pcwt.cli import options
from pcwt.cli.notes import print_note
from pcwt.errors import PcwtError

if TYPE_CHECKING:
    from pcwt.symbols import SymbolFile


def run_command(
    source: Annotated[Path, Argument(metavar="RX", help="A symbol file, or a directory of them.")],
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            help="PLY, PCD, LAS, LAZ, XYZ or NPY.  [default: out.ply, or out/ for a directory]",
        ),
    ] = None,
    snr: Annotated[
        float | None,
        Option(metavar="DB", help="The channel's SNR.  [default: the sidecar's, or an estimate]"),
    ] = None,
    meta: options.Meta = None,
    model: Annotated[
        str | None, Option(metavar="NAME|PATH", help="By default, the one that the sidecar names.")
    ] = None,
    points: options.Points = None,
    picture: options.Picture = None,
    device: options.Device = None,
    force: options.Force = False,
) -> None:
    """Decode received symbols to a point cloud.

    Example: pcwt decode rx.npy -o out.ply
    """
    from pcwt.cli.batch_jobs import ErrorCollector, check_sidecar_option, claim_jobs, plan_jobs
    from pcwt.cli.outputs import PendingOutput, write_outputs
    from pcwt.cli.picture import claim_picture, select_view_axis
    from pcwt.codec.batching import decode_frames
    from pcwt.codec.receiver import Receiver, resolve_model_name
    from pcwt.files.cloud_figure import draw_cloud
    from pcwt.files.images import write_figure
    from pcwt.files.shapes import check_cloud_suffix
    from pcwt.files.shapes.writing import DECODED_CLOUD_OUTPUT, write_decoded_cloud
    from pcwt.files.symbols import read_symbols
    from pcwt.model_store import resolve_model_argument
    from pcwt.symbols import validate_snr_db

    check_sidecar_option(source, meta)
    if picture and source.is_dir():
        raise PcwtError(f"{source}: is a directory, but --picture draws one cloud")
    if snr is not None:
        validate_snr_db(snr)
    model = model and resolve_model_argument(model)
    output = output or Path("out" if source.is_dir() else "out.ply")
    jobs = plan_jobs(source, output, [".npy"], ".ply")
    check_cloud_suffix(jobs[0][1])
    load_receiver = cache(partial(Receiver, device=device))

    def get_receiver(frame: "SymbolFile") -> Receiver:
        return load_receiver(model or resolve_model_name(frame))

    errors = ErrorCollector(len(jobs))
    inputs = errors.read_inputs(jobs, partial(read_symbols, meta=meta))
    frames = (((job, frame), frame) for job, frame in inputs)
    with (
        claim_jobs(source, output, jobs, DECODED_CLOUD_OUTPUT, force) as claim,
        claim_picture(picture, [source], force),
    ):
        for batch in decode_frames(frames, get_receiver, snr, points):
            outputs = []
            for ((path, target), frame), cloud in batch:
                with errors.catch(path):
                    if isinstance(cloud, PcwtError):
                        raise cloud
                    _print_assumptions(path, frame, get_receiver(frame).model.name, snr)
                    write = partial(write_decoded_cloud, target, cloud)
                    outputs.append(
                        PendingOutput(path, target, write, f"{target}: {len(cloud.points)} points")
                    )
            write_outputs(outputs, errors, claim, force)
            if picture and not isinstance(cloud, PcwtError):  # The source is one file.
                up = select_view_axis(frame)
                write_figure(picture, draw_cloud(cloud, target.name, up), force=force)
    errors.raise_if_failed()


def _print_assumptions(
    path: Path, frame: "SymbolFile", model_name: str, snr_db: float | None
) -> None:
    """Note the side information that `frame` lacks, and what replaced it."""
    from pcwt.codec.receiver import is_noiseless

    if frame.placement is None:
        print_note(
            f"{path}: has no sidecar with a placement, so it was decoded by the model "
            f"{model_name} in normalized coordinates; --meta tx.npy.json restores its units"
        )
    if snr_db is None and frame.noise_variance is None and not is_noiseless(frame):
        print_note(f"{path}: the noise was estimated from the symbols; --snr gives it exactly")

"""`pcwt simulate`: encode, channel and decode in one command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pcwt.cli import options
from pcwt.cli.channel_options import ChannelFactory, describe_channel_use, with_channel_options
from pcwt.cli.terminal import print_result


@with_channel_options
def run_command(
    source: Annotated[Path, Argument(metavar="IN", help="A cloud or mesh.")],
    snr: Annotated[float, Option(metavar="DB", help="Es/N0 against unit symbol power.")],
    channel_factory: ChannelFactory,
    n: options.N = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Also write the received cloud.")
    ] = None,
    picture: options.Picture = None,
    model: options.Model = None,
    effort: options.Effort = "best",
    up: options.Up = "auto",
    attributes: options.Attributes = "auto",
    attribute_fraction: options.AttributeFraction = None,
    index: options.Index = None,
    points: options.Points = None,
    seed: options.Seed = None,
    device: options.Device = None,
    force: options.Force = False,
) -> None:
    """Send a shape through a simulated channel, and score the reconstruction.

    Example: pcwt simulate chair.ply -n 16 --snr 5 -o out.ply --picture out.png
    """
    from pcwt.channels.simulation import send
    from pcwt.cli.batch_jobs import prefix_errors_with_path
    from pcwt.cli.picture import claim_picture, select_view_axis
    from pcwt.cli.progress import show_progress
    from pcwt.cli.scores import print_input_scores
    from pcwt.cli.shape_reader import ShapeReader
    from pcwt.codec import Receiver, Transmitter
    from pcwt.codec.config import EncoderConfig
    from pcwt.codec.encoding import check_config, encode_shape
    from pcwt.codec.transmitter import DEFAULT_N
    from pcwt.files.atomic import check_outputs_differ_from_inputs
    from pcwt.files.cloud_figure import draw_comparison, is_scene
    from pcwt.files.images import write_figure
    from pcwt.files.ownership import claim_files
    from pcwt.files.shapes import check_cloud_suffix
    from pcwt.files.shapes.writing import DECODED_CLOUD_OUTPUT, write_decoded_cloud
    from pcwt.geometry.comparison import build_comparison
    from pcwt.model_store import resolve_model_argument

    channel, n = channel_factory(snr), DEFAULT_N if n is None else n
    config = EncoderConfig(n, effort, None, up, None, None, channel, attributes, attribute_fraction)
    check_outputs_differ_from_inputs([source], filter(None, [output]))
    if output:
        check_cloud_suffix(output)
    model = resolve_model_argument(model)
    transmitter = Transmitter(model, device)
    check_config(transmitter, config)
    with (
        claim_files(filter(None, [output]), DECODED_CLOUD_OUTPUT, force),
        claim_picture(picture, [source], force),
    ):
        with prefix_errors_with_path(source), show_progress("Encoding") as on_progress:
            reader = ShapeReader(index, config)
            shape = reader.read(source)
            encoded = encode_shape(transmitter, shape, config, on_progress=on_progress)
            reader.print_omissions(source, encoded)
            received = send(encoded.frame, channel, seed)
            decoded = Receiver(model, device).decode(received, point_count=points)
        needs_colors = picture or decoded.has_colors
        comparison = build_comparison(
            shape if needs_colors else shape.without_attributes(), decoded
        )
        if output:
            write_decoded_cloud(output, decoded, force=force)
        if picture:
            titles = "Sent", f"Received: n={n}, {snr:g} dB"
            # The axis with less distortion is an object's upward axis, but may not be a scene's.
            figure = draw_comparison(
                comparison, titles, up if is_scene(shape) else select_view_axis(encoded.frame)
            )
            write_figure(picture, figure, force=force)
    scores = comparison.scores
    print_result(f"{source}: {describe_channel_use(channel, n // 2)}")
    print(f"CD {scores.cd:.2e}  D1 {scores.d1_db:.2f} dB  D2 {scores.d2_db:.2f} dB")
    print_input_scores(scores)

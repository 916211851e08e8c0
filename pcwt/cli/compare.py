"""`pcwt compare`: score one shape against another."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from pcwt.cli import options


def run_command(
    reference: Annotated[
        Path, Argument(metavar="REFERENCE", help="The original, which sets the scale.")
    ],
    other: Annotated[Path, Argument(metavar="OTHER", help="A shape in the same units.")],
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
    picture: options.Picture = None,
    up: Annotated[
        Literal["auto", "z", "y"], Option(help="The upward axis in the picture.")
    ] = "auto",
    index: options.Index = None,
    force: options.Force = False,
) -> None:
    """Measure the distortion between two shapes.

    Example: pcwt compare chair.ply out.ply --json
    """
    from pcwt.cli.picture import claim_picture
    from pcwt.cli.scores import print_input_scores
    from pcwt.cli.shape_reader import print_missing_files, read_selected_shape
    from pcwt.files.cloud_figure import draw_comparison
    from pcwt.files.images import write_figure
    from pcwt.files.shapes import count_clouds
    from pcwt.geometry.comparison import build_comparison, compare_shapes

    with claim_picture(picture, [reference, other], force):
        shapes = [
            read_selected_shape(path, index if count_clouds(path) > 1 else None)
            for path in (reference, other)
        ]
        for shape in shapes:
            print_missing_files(shape)
        if picture:
            comparison = build_comparison(*shapes)
            figure = draw_comparison(comparison, (reference.name, other.name), up)
            write_figure(picture, figure, force=force)
            scores = comparison.scores
        else:
            scores = compare_shapes(*shapes)
    if as_json:
        print(
            json.dumps({key: value for key, value in asdict(scores).items() if value is not None})
        )
    else:
        print(f"CD  {scores.cd:.4e}\nD1  {scores.d1_db:.2f} dB\nD2  {scores.d2_db:.2f} dB")
        print_input_scores(scores)

"""Rendering of normalized clouds, and signed image files."""

import io
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pcwt.errors import PcwtError
from pcwt.files.atomic import open_atomic
from pcwt.files.ownership import OutputKind, check_replaceable
from pcwt.files.signature import format_signature, read_signature, sign_content
from pcwt.geometry.viewing import build_view_matrix

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_AZIMUTH_DEGREES, _ELEVATION_DEGREES = 35, 22
_PANEL_SIZE_INCHES = 2.2
_SIGNATURE_KIND = "image"

IMAGE_OUTPUT = OutputKind(
    "an unmodified image that pcwt wrote", partial(read_signature, kind=_SIGNATURE_KIND)
)


def check_image_suffix(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise PcwtError(f"{path}: an image's name must end in .png, .pdf or .svg")


def draw_clouds(rows: Sequence[Sequence[np.ndarray]], titles: Sequence[str]) -> "Figure":
    """A grid of normalized clouds in an oblique view, shaded by depth, with column titles."""
    from matplotlib.figure import Figure

    view_matrix = build_view_matrix(_AZIMUTH_DEGREES, _ELEVATION_DEGREES)
    size = _PANEL_SIZE_INCHES * len(titles), _PANEL_SIZE_INCHES * len(rows) + 0.4
    figure = Figure(figsize=size, dpi=150, layout="constrained")
    grid = figure.subplots(len(rows), len(titles), squeeze=False)
    for axes_row, clouds in zip(grid, rows, strict=True):
        for axes, cloud in zip(axes_row, clouds, strict=True):
            projected = cloud @ view_matrix
            x, y, depth = projected[np.argsort(-projected[:, 2])].T
            axes.scatter(
                x, y, 8000 / max(len(x), 1000), -depth, lw=0, vmin=-0.8, vmax=0.8, rasterized=True
            )
            axes.set(xlim=(-1.05, 1.05), ylim=(-1.05, 1.05), aspect="equal")
            axes.set_axis_off()
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title, fontsize=10, parse_math=False)
    return figure


def serialize_figure(figure: "Figure", image_format: str, signature_kind: str) -> bytes:
    """The figure as a signed file; `image_format` is png, pdf or svg."""
    creator_key = "Software" if image_format == "png" else "Creator"
    metadata = {creator_key: format_signature(signature_kind)}
    figure.savefig(buffer := io.BytesIO(), format=image_format, metadata=metadata)
    return sign_content(buffer.getvalue())


def write_figure(path: Path, figure: "Figure", *, force: bool = False) -> None:
    check_image_suffix(path)
    check_replaceable(path, IMAGE_OUTPUT, force)
    with open_atomic(path) as file:
        file.write(serialize_figure(figure, path.suffix[1:].lower(), _SIGNATURE_KIND))

"""The `--picture` output."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Literal

from pcwt.files.atomic import check_outputs_differ_from_inputs
from pcwt.files.images import IMAGE_OUTPUT, check_image_suffix
from pcwt.files.ownership import claim_files
from pcwt.model_store import TILED_N
from pcwt.symbols import SymbolFile


def claim_picture(
    picture: Path | None, inputs: Iterable[Path], force: bool
) -> AbstractContextManager[object]:
    """Validate and claim the path `picture`, if there is one, before the command's work."""
    if picture is None:
        return nullcontext()
    check_image_suffix(picture)
    check_outputs_differ_from_inputs(inputs, [picture])
    return claim_files([picture], IMAGE_OUTPUT, force)


def select_view_axis(frame: SymbolFile) -> Literal["auto", "z", "y"]:
    """An object's placement has its upward axis. A scene's has it only if the user gave it."""
    up = frame.placement.up if frame.placement else "z"
    return "auto" if up == "z" and 2 * len(frame.symbols) in TILED_N else up

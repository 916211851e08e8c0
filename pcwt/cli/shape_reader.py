"""Reading of input shapes, with notes on what is omitted from them."""

from pathlib import Path
from typing import TYPE_CHECKING

from pcwt.cli.notes import print_note
from pcwt.errors import PcwtError
from pcwt.files.shapes import read_shape
from pcwt.geometry.shape import Shape
from pcwt.model_store import TILED_N

if TYPE_CHECKING:
    from pcwt.codec.config import EncoderConfig
    from pcwt.codec.encoding import EncodedCloud


def read_selected_shape(path: Path, index: int | None) -> Shape:
    """`read_shape`, requiring `index` for a file of several clouds."""
    shape = read_shape(path, index)
    if shape.cloud_count > 1 and index is None:
        raise PcwtError(
            f"{path}: holds {shape.cloud_count} clouds; choose one with --index, from 0"
        )
    if shape.non_finite_count:
        print_note(f"{path}: dropped {shape.non_finite_count:,} points that are NaN or infinite")
    return shape


def print_missing_files(shape: Shape) -> None:
    """Note the material and texture files whose colors `shape` lacks."""
    if shape.missing_files:
        names = ", ".join(shape.missing_files)[:200]
        print_note(f"{shape.name}: colors are incomplete, because these files are missing: {names}")


class ShapeReader:
    """Reads the shapes to encode, and notes what is left out of them; attributes only once."""

    def __init__(self, index: int | None, config: "EncoderConfig") -> None:
        self._index, self._config = index, config
        self._has_noted_attributes = config.attributes == "none"

    def read(self, path: Path) -> Shape:
        shape = read_selected_shape(path, self._index)
        n = self._config.fixed_n
        if self._config.attributes in ("auto", "color") and (n is None or n in TILED_N):
            print_missing_files(shape)
        return shape

    def print_omissions(self, path: Path, encoded: "EncodedCloud") -> None:
        if encoded.outlier_count:
            print_note(f"{path}: removed {encoded.outlier_count:,} isolated points (outliers)")
        if (omitted := encoded.omitted_attributes) and not self._has_noted_attributes:
            self._has_noted_attributes = True
            sent = (
                "positions" if encoded.attribute == "none" else f"positions and {encoded.attribute}"
            )
            note = f"only {sent} are sent, not {' or '.join(omitted)}"
            if omitted[0] != "normals" and encoded.attribute == "none":
                note += f"; -n {TILED_N.start} or more sends the {omitted[0]} too"
            elif omitted[0] != "normals":
                note += f"; --attributes {omitted[0]} sends that instead"
            print_note(note)

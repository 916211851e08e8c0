"""The input of the scene codec: every point of a cloud, or a dense sample of a mesh."""

from typing import Literal, NamedTuple

import numpy as np

from pcwt.errors import PcwtError
from pcwt.geometry.sampling import sample_mesh
from pcwt.geometry.shape import Shape

AttributeKind = Literal["none", "color", "intensity"]

# A typical tile then has over 2,000 points, whose spacing is well below the tile's error.
_MESH_POINTS_PER_VALUE = 24
_MIN_MESH_POINT_COUNT, _MAX_MESH_POINT_COUNT = 2**15, 2**22


class Scan(NamedTuple):
    """Points (N, 3), and the attribute to send with them: RGB (N, 3) or intensity (N, 1)."""

    points: np.ndarray
    values: np.ndarray | None
    name: str


def select_attribute(shape: Shape, choice: AttributeKind | Literal["auto"]) -> AttributeKind:
    """The attribute to send. `auto` is the color, or else the intensity, or else none."""
    is_present = {"color": shape.has_colors, "intensity": shape.intensity is not None, "none": True}
    if choice == "auto":
        return "color" if shape.has_colors else "intensity" if is_present["intensity"] else "none"
    if not is_present[choice]:
        raise PcwtError(f"{shape.name}: has no {choice}, which `attributes` selects")
    return choice


def prepare_scan(shape: Shape, n: int, attribute: AttributeKind) -> Scan:
    """A mesh is sampled in proportion to `n`, and the same mesh always gives the same points."""
    if shape.area:
        count = min(max(_MESH_POINTS_PER_VALUE * n, _MIN_MESH_POINT_COUNT), _MAX_MESH_POINT_COUNT)
        mesh = shape.without_attributes() if attribute == "none" else shape
        shape = sample_mesh(mesh, count, np.random.default_rng(0))
    values = {"none": None, "color": shape.colors, "intensity": shape.intensity}[attribute]
    return Scan(
        shape.points, None if values is None else values.reshape(len(values), -1), shape.name
    )

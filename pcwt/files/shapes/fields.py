"""Identification of coordinates, normals, colors and intensity among a table's columns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeGuard

import numpy as np

from pcwt.files.shapes.checks import FormatError
from pcwt.files.shapes.colors import (
    convert_intensity,
    convert_splat_colors,
    normalize_colors,
    unpack_colors,
)
from pcwt.geometry.shape import Shape

COORDINATES = ("x", "y", "z")
NORMALS = ("nx", "ny", "nz")
COLOR_CHANNELS = ("red", "green", "blue")
PACKED_COLOR = "rgb"
_SPLAT_CHANNELS = ("f_dc_0", "f_dc_1", "f_dc_2")
_MAX_COLOR_VALUE = 65_535
_SAMPLE_ROW_COUNT = 4096

_FIELD_ALIASES = {
    "x": r"(pos|position|point|coord)?x(pos|coord|coordinate|mm|cm|m)?|east(ing)?|points0",
    "y": r"(pos|position|point|coord)?y(pos|coord|coordinate|mm|cm|m)?|north(ing)?|points1",
    "z": r"(pos|position|point|coord)?z(pos|coord|coordinate|mm|cm|m)?|elev(ation)?|height|points2",
    "nx": r"n(ormal)?x",
    "ny": r"n(ormal)?y",
    "nz": r"n(ormal)?z",
    "red": r"(diffuse|colou?r)?r(ed)?|rf|(rgba?|colou?rs?)0",
    "green": r"(diffuse|colou?r)?g(reen)?|gf|(rgba?|colou?rs?)1",
    "blue": r"(diffuse|colou?r)?b(lue)?|bf|(rgba?|colou?rs?)2",
    PACKED_COLOR: r"rgba?",
    "colors": r"colou?rs?",
    "f_dc_0": r"fdc0",
    "f_dc_1": r"fdc1",
    "f_dc_2": r"fdc2",
    "intensity": r"(scalar)?(intensit(y|ies)|reflectance|reflectivity|remissions?)",
}
_FIELD_PATTERN = re.compile(
    "|".join(f"(?P<{field}>{names})" for field, names in _FIELD_ALIASES.items())
)
_PUNCTUATION = re.compile(r"[\W_]")


def resolve_field_names(names: Iterable[str]) -> dict[str, str]:
    """Map each known field to its alias in `names`, if there is one."""
    names = list(names)
    field_names: dict[str, str] = {}
    for name in sorted(names, key=len):  # "z" takes precedence over "height"
        if match := _FIELD_PATTERN.fullmatch(_PUNCTUATION.sub("", name.lower())):
            field_names.setdefault(str(match.lastgroup), name)
    if "z" in field_names:  # Before the coordinates, "i" is an index.
        for name in names[names.index(field_names["z"]) :]:
            if name.lower() == "i":
                field_names.setdefault("intensity", name)
    return field_names


def require_coordinates(names: Iterable[str]) -> dict[str, str]:
    """`resolve_field_names`, rejecting `names` that lack x, y or z."""
    names = list(names)
    field_names = resolve_field_names(names)
    if missing := [axis for axis in COORDINATES if axis not in field_names]:
        available_names = ", ".join(names)[:80] or "none"
        raise FormatError(
            f"has no {', '.join(missing)} coordinates (its fields: {available_names})"
        )
    return field_names


def select_columns(names: Sequence[str]) -> dict[str, int]:
    """The column index of each recognized name, in ascending order."""
    selected_names = require_coordinates(names).values()
    return {name: names.index(name) for name in names if name in selected_names}


def build_shape_from_fields(fields: Mapping[str, np.ndarray] | np.ndarray) -> Shape:
    """The cloud in named columns, given as a mapping or a structured array."""
    names = (fields.dtype.names or ()) if isinstance(fields, np.ndarray) else fields
    field_names = require_coordinates(names)

    def stack_axes(axes: tuple[str, ...]) -> np.ndarray:
        return np.stack([fields[field_names[axis]] for axis in axes], axis=-1, dtype=np.float64)

    normals = stack_axes(NORMALS) if all(axis in field_names for axis in NORMALS) else None
    intensity = fields[field_names["intensity"]] if "intensity" in field_names else None
    return Shape(
        stack_axes(COORDINATES),
        normals=normals,
        colors=extract_colors({field: fields[name] for field, name in field_names.items()}),
        intensity=convert_intensity(intensity) if _is_numeric_column(intensity) else None,
    )


def extract_colors(columns: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """The colors (N, 3) in 0..1 among `columns`, whose keys are those of `resolve_field_names`."""
    for names, convert in (
        (COLOR_CHANNELS, normalize_colors),
        (_SPLAT_CHANNELS, convert_splat_colors),
    ):
        if all(_is_numeric_column(columns.get(name)) for name in names):
            return convert(np.stack([columns[name] for name in names], axis=1))
    for values in (columns[name] for name in (PACKED_COLOR, "colors") if name in columns):
        if values.shape[1:] in ((3,), (4,)) and values.dtype.kind in "fiu":
            return normalize_colors(values[:, :3])
    packed = columns.get(PACKED_COLOR)
    return unpack_colors(packed) if _is_numeric_column(packed) and packed.itemsize >= 4 else None


def build_shape_from_columns(table: np.ndarray) -> Shape:
    """The cloud in unnamed columns (N, 3 or more), of which the first three are x, y and z.

    Three later columns of unit vectors are normals. Of the other columns, three are colors if
    their values allow it, and the first is intensity if it is not a color and precedes any normals.
    """
    normal_start = _find_normal_start(table)
    normals, others = None, table[:, 3:]
    if normal_start is not None:
        normals = table[:, normal_start : normal_start + 3]
        others = table[:, 6:] if normal_start == 3 else table[:, 3:normal_start]
    color_start = _find_color_start(others[:: max(len(others) // _SAMPLE_ROW_COUNT, 1)])
    has_intensity = normal_start != 3 and (
        color_start == 1 or (color_start is None and others.shape[1] in (1, 2))
    )
    return Shape(
        table[:, :3],
        normals=normals,
        colors=None if color_start is None else normalize_colors(others[:, color_start:][:, :3]),
        intensity=convert_intensity(others[:, 0]) if has_intensity else None,
    )


def _is_numeric_column(values: np.ndarray | None) -> TypeGuard[np.ndarray]:
    return values is not None and values.ndim == 1 and values.dtype.kind in "fiu"


def _find_normal_start(table: np.ndarray) -> int | None:
    width = table.shape[1]
    for start in sorted({3, width - 3} if width >= 6 else ()):
        lengths = np.linalg.norm(table[:, start : start + 3], axis=1)
        lengths = lengths[np.isfinite(lengths)]
        if len(lengths) and np.abs(lengths - 1).max() < 0.02:
            return start
    return None


def _find_color_start(columns: np.ndarray) -> int | None:
    """Whether colors start at column 0, or at column 1 after an intensity, or neither.

    If both are possible, the channels of a color differ less than a label or an alpha does.
    """
    columns = columns[np.isfinite(columns).all(axis=1)]
    spreads = {}
    for start in range(min(columns.shape[1] - 2, 2) if len(columns) else 0):
        values = columns[:, start : start + 3]
        is_fractional = (values % 1).any(axis=0)
        is_unit_range = values.max() <= 1.001
        is_8_bit = values.max() <= 255 and is_fractional.all() and start + 3 == columns.shape[1]
        is_integer = values.max() <= _MAX_COLOR_VALUE and not is_fractional.any()
        if values.min() >= 0 and (is_unit_range or is_8_bit or is_integer):
            spreads[start] = np.ptp(values, axis=1).mean()
    if len(spreads) == 2:
        # x y z intensity r g b is the convention of PTS, so the other needs clear evidence.
        is_last_constant = not np.ptp(columns[:, 3]) and np.ptp(columns[:, 0])
        return 0 if is_last_constant or spreads[0] < 0.8 * spreads[1] else 1
    return next(iter(spreads), None)

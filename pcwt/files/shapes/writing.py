"""Writing a cloud, with its colors and intensity, as PLY, PCD, LAS, LAZ, XYZ or NPY."""

import io
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from pcwt.arguments import require_array
from pcwt.errors import PcwtError
from pcwt.files.atomic import open_atomic
from pcwt.files.ownership import OutputKind, check_replaceable
from pcwt.files.shapes.fields import COLOR_CHANNELS, PACKED_COLOR
from pcwt.files.signature import format_signature, read_signature, sign_content
from pcwt.geometry.shape import Shape, remove_non_finite_points

# Single precision is used where it moves no point by more than this fraction of the cloud's size.
TOLERANCE = 1e-6
# A LAS coordinate's step is the largest power of ten within this fraction of the cloud's size.
_LAS_RESOLUTION = 1e-7
_MAX_LAS_INTENSITY = 65_535
# Fractional intensities below this are scaled, since rounding would leave too few levels.
_MIN_ROUNDED_INTENSITY = 32

# `write_cloud` may have saved a user's original, so a lossy decoded cloud is a separate kind.
_SAVED, _DECODED = "cloud", "decoded-cloud"
CLOUD_OUTPUT = OutputKind(
    "an unmodified cloud that write_cloud wrote (XYZ and NPY cannot record their writer)",
    partial(read_signature, kind=_SAVED),
)
DECODED_CLOUD_OUTPUT = OutputKind(
    "an unmodified cloud that pcwt decoded (XYZ and NPY cannot record their writer)",
    partial(read_signature, kind=_DECODED),
)


def write_cloud(path: str | Path, points: np.ndarray | Shape, *, force: bool = False) -> None:
    """Write points (N, 3), or a `Shape` with its colors and intensity, in the suffix's format.

    The write is atomic. Without `force`, only a file that this function signed is replaced.
    """
    _write_shape(path, points, CLOUD_OUTPUT, format_signature(_SAVED), force)


def write_decoded_cloud(
    path: Path,
    cloud: np.ndarray | Shape,
    *,
    force: bool = False,
    directory_depth: int | None = None,
) -> None:
    """As `write_cloud`, for a receiver's output. Without `force`, it replaces only another."""
    signature = format_signature(_DECODED, directory_depth)
    _write_shape(path, cloud, DECODED_CLOUD_OUTPUT, signature, force)


def check_cloud_suffix(path: str | Path) -> None:
    """Reject a name that `write_cloud` has no format or no library for, before any work is done."""
    suffix = Path(path).suffix.lower()
    if suffix not in _SERIALIZERS:
        raise PcwtError(f"{path}: a cloud's name must end in one of {', '.join(_SERIALIZERS)}")
    for package in _REQUIRED_PACKAGES.get(suffix, ()):
        if not find_spec(package):
            raise PcwtError(
                f"{path}: writing {suffix[1:].upper()} needs {package}; "
                "run: pip install 'pcwt[formats]'"
            )


def _write_shape(
    path: str | Path, cloud: np.ndarray | Shape, kind: OutputKind, signature: str, force: bool
) -> None:
    check_cloud_suffix(path)
    cloud = cloud if isinstance(cloud, Shape) else Shape(require_array(cloud, str(path)))
    cloud = remove_non_finite_points(replace(cloud, name=str(path), non_finite_count=0))
    if cloud.non_finite_count:
        raise PcwtError(f"{path}: not written, because some points are NaN or infinite")
    if cloud.faces is not None:
        raise PcwtError(f"{path}: not written, because the shape is a mesh; pass its points")
    check_replaceable(Path(path), kind, force)
    content = _SERIALIZERS[Path(path).suffix.lower()](cloud, signature)
    with open_atomic(path) as stream:
        stream.write(content)


def _compute_bounds(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The minimum and maximum (3,), by column, which is faster than a reduction over rows."""
    lower, upper = np.array([(axis.min(), axis.max()) for axis in points.T]).T
    return lower, upper


def _build_columns(cloud: Shape) -> dict[str, np.ndarray]:
    """Coordinates in the precision that they need, then intensity, then 8-bit colors."""
    with np.errstate(over="ignore"):
        single = cloud.points.astype(np.float32)
    lower, upper = _compute_bounds(cloud.points)
    is_precise = np.abs(single - cloud.points).max() <= TOLERANCE * (upper - lower).max()
    columns = dict(zip("xyz", (single if is_precise else cloud.points).T, strict=True))
    if cloud.intensity is not None:
        columns["intensity"] = cloud.intensity
    if cloud.colors is not None:
        channels = np.rint(cloud.colors * 255).astype(np.uint8).T
        columns |= zip(COLOR_CHANNELS, channels, strict=True)
    return columns


def _build_records(columns: dict[str, np.ndarray]) -> np.ndarray:
    dtype = [(name, values.dtype.newbyteorder("<")) for name, values in columns.items()]
    return np.rec.fromarrays(list(columns.values()), dtype=dtype).view(np.ndarray)


def _serialize_ply(cloud: Shape, signature: str) -> bytes:
    from plyfile import PlyData, PlyElement

    vertices = PlyElement.describe(_build_records(_build_columns(cloud)), "vertex")
    PlyData([vertices], byte_order="<", comments=[signature]).write(buffer := io.BytesIO())
    return sign_content(buffer.getvalue())


def _serialize_pcd(cloud: Shape, signature: str) -> bytes:
    """Written here because pypcd4 cannot write the comment that holds the signature."""
    columns = _build_columns(cloud)
    if cloud.colors is not None:
        red, green, blue = (columns.pop(name).astype(np.uint32) for name in COLOR_CHANNELS)
        columns[PACKED_COLOR] = (red << 16 | green << 8 | blue).view(np.float32)
    header = [
        "# .PCD v0.7 - Point Cloud Data file format",
        f"# {signature}",
        "VERSION 0.7",
        f"FIELDS {' '.join(columns)}",
        f"SIZE {' '.join(str(values.itemsize) for values in columns.values())}",
        "TYPE" + " F" * len(columns),
        "COUNT" + " 1" * len(columns),
        f"WIDTH {len(cloud.points)}",
        "HEIGHT 1",
        "VIEWPOINT 0 0 0 1 0 0 0",
        f"POINTS {len(cloud.points)}",
        "DATA binary\n",
    ]
    return sign_content("\n".join(header).encode() + _build_records(columns).tobytes())


def _serialize_las(cloud: Shape, signature: str, compress: bool = False) -> bytes:
    import laspy

    lower, upper = _compute_bounds(cloud.points)
    size = (upper - lower).max() or 1.0
    scale = 10.0 ** math.floor(math.log10(size * _LAS_RESOLUTION))
    header = laspy.LasHeader(version="1.2", point_format=0 if cloud.colors is None else 2)
    header.scales, header.offsets = np.full(3, scale), np.floor(lower / scale) * scale
    header.generating_software = "pcwt"
    header.vlrs.append(laspy.VLR("pcwt", 1, "signature", signature.encode()))
    data = laspy.LasData(
        header, laspy.ScaleAwarePointRecord.zeros(len(cloud.points), header=header)
    )
    data.X, data.Y, data.Z = np.rint((cloud.points - header.offsets) / scale).astype(np.int32).T
    data.return_number = data.number_of_returns = np.ones(len(cloud.points), np.uint8)
    if cloud.intensity is not None:
        data.intensity = _quantize_las_intensity(cloud.intensity)
    if cloud.colors is not None:
        data.red, data.green, data.blue = np.rint(cloud.colors * 65_535).astype(np.uint16).T
    data.write(buffer := io.BytesIO(), do_compress=compress)
    return sign_content(buffer.getvalue())


def _quantize_las_intensity(intensity: np.ndarray) -> np.ndarray:
    """Uint16 values: rounded if that preserves them, and otherwise scaled to the full range."""
    lower, upper = min(float(intensity.min()), 0), max(float(intensity.max()), 1)
    is_too_fine = upper < _MIN_ROUNDED_INTENSITY and (intensity % 1).any()
    if lower < 0 or upper > _MAX_LAS_INTENSITY or is_too_fine:
        intensity = (intensity.astype(np.float64) - lower) * (_MAX_LAS_INTENSITY / (upper - lower))
    return np.rint(intensity).astype(np.uint16)


def _serialize_xyz(cloud: Shape, signature: str) -> bytes:
    columns = _build_columns(cloud)
    formats = ["%.17g" if values.dtype == np.float64 else "%.9g" for values in columns.values()]
    # Four unnamed values after the coordinates would be ambiguous.
    header = " ".join(columns) if len(columns) == 7 else ""
    np.savetxt(buffer := io.BytesIO(), np.column_stack([*columns.values()]), formats, header=header)
    return buffer.getvalue()


def _serialize_npy(cloud: Shape, signature: str) -> bytes:
    np.save(buffer := io.BytesIO(), np.column_stack([*_build_columns(cloud).values()]))
    return buffer.getvalue()


# A format stores the signature only if it has a field that every reader ignores.
_SERIALIZERS: dict[str, Callable[[Shape, str], bytes]] = {
    ".ply": _serialize_ply,
    ".pcd": _serialize_pcd,
    ".las": _serialize_las,
    ".laz": partial(_serialize_las, compress=True),
    ".xyz": _serialize_xyz,
    ".npy": _serialize_npy,
}
_REQUIRED_PACKAGES = {".las": ("laspy",), ".laz": ("laspy", "lazrs")}

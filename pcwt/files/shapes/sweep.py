"""Lidar sweeps as headerless float32 records: KITTI's `.bin` and nuScenes' `.pcd.bin`.

Nothing in such a file states its layout, so the values are validated against each known one.
"""

from pathlib import Path

import numpy as np

from pcwt.files.shapes.checks import FormatError, check_count_limit
from pcwt.files.shapes.colors import convert_intensity
from pcwt.geometry.shape import Shape

_KITTI_WIDTH = 4  # x, y, z, reflectance
_NUSCENES_WIDTH = 5  # x, y, z, intensity, ring index
_OTHER_WIDTHS = range(3, 13)
_SAMPLE_SIZE = 1_000_000
# Bytes of another type, read as float32, have exponents outside this range.
_MIN_MAGNITUDE, _MAX_MAGNITUDE = 1e-30, 1e8


def read_file(path: Path) -> Shape:
    size = path.stat().st_size
    check_count_limit(size // (4 * _NUSCENES_WIDTH), "points")
    sample = np.fromfile(path, "<f4", min(size // 4, _SAMPLE_SIZE))
    widths = [_KITTI_WIDTH, _NUSCENES_WIDTH]
    if path.name.lower().endswith(".pcd.bin"):
        widths.reverse()
    matching_widths = [width for width in widths if _matches_layout(sample, width)]
    if not matching_widths:
        raise FormatError(
            "is not a lidar sweep: expected float32 records of x, y, z, intensity (KITTI) "
            "or x, y, z, intensity, ring index (nuScenes)"
        )
    width = matching_widths[0]
    if size % (4 * width):
        raise FormatError(
            f"truncated: its {size:,} bytes are not a multiple of the record size, {4 * width}"
        )
    records = np.fromfile(path, "<f4").reshape(-1, width)
    return Shape(records[:, :3], intensity=convert_intensity(records[:, 3]))


def _matches_layout(values: np.ndarray, width: int) -> bool:
    """Whether `values` (N,) are plausible as records of `width` values."""
    values = np.nan_to_num(values, nan=0, posinf=0, neginf=0).astype(np.float64)
    magnitudes = np.abs(values[values != 0])
    records = _split_records(values, width)
    if not len(records) or not values[::2].any():  # the low words of short float64 values
        return False
    if (magnitudes < _MIN_MAGNITUDE).mean() > 0.01 or (magnitudes > _MAX_MAGNITUDE).any():
        return False
    if (records[:, 3:] < 0).any() or (records[:, 4:] % 1).any():
        return False
    # Columns differ in their means, and records of a wrong width mix the columns.
    values = np.arcsinh(values)
    sampling_noise = 50 * values.var() / len(values)
    threshold = 1.5 * _split_records(values, width).mean(axis=0).var() + sampling_noise
    return not any(
        _split_records(values, other).mean(axis=0).var() > threshold
        for other in _OTHER_WIDTHS
        if other <= len(values)
    )


def _split_records(values: np.ndarray, width: int) -> np.ndarray:
    return values[: len(values) // width * width].reshape(-1, width)

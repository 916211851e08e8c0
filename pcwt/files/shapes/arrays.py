"""Validation of arrays as point clouds, for NPY and HDF5."""

import numpy as np

from pcwt.files.shapes.checks import FormatError, check_cloud_index, check_count_limit
from pcwt.files.shapes.fields import (
    build_shape_from_columns,
    build_shape_from_fields,
    require_coordinates,
)
from pcwt.geometry.shape import Shape

# Coordinates, normals, colors and a few other attributes. A wider array is an image or features.
MAX_COLUMNS = 12


def count_clouds_in_array(shape: tuple[int, ...], dtype: np.dtype) -> int:
    """The number of clouds in an array: (N, C) or (C, N), a batch of either, or named fields."""
    if dtype.hasobject:
        raise FormatError("holds pickled Python objects, which are never loaded")
    if dtype.kind == "c":
        raise FormatError("holds complex numbers, like radio symbols, and is not a point cloud")
    if 0 in shape:
        raise FormatError("holds no points")
    if dtype.names:
        require_coordinates(dtype.names)
        check_count_limit(int(np.prod(shape, dtype=object)), "points")
        return 1
    is_image = dtype == np.uint8 and len(shape) == 3 and shape[0] > 1
    has_columns = len(shape) in (2, 3) and any(map(_is_column_count, shape[-2:]))
    if dtype.kind not in "fiu" or is_image or not has_columns:
        raise FormatError(
            f"is not a point cloud: it holds {dtype} of shape {shape}, "
            "where numbers of shape (N, 3) are expected"
        )
    if shape[-1] < 3:
        raise FormatError(f"has no z coordinates: its shape is {shape}, not (N, 3)")
    check_count_limit(max(shape), "points")
    return shape[0] if len(shape) == 3 else 1


def extract_cloud(array: np.ndarray, index: int) -> Shape:
    """Cloud `index` of an array, which may be on disk: only that cloud is read."""
    check_cloud_index(index, count_clouds_in_array(array.shape, array.dtype))
    if array.dtype.names:
        return build_shape_from_fields(np.ravel(array[...]))
    table = np.array(array[index] if array.ndim == 3 else array[...], np.float64)
    return build_shape_from_columns(table if _is_column_count(table.shape[1]) else table.T)


def _is_column_count(length: int) -> bool:
    return 3 <= length <= MAX_COLUMNS

"""NumPy arrays. Nothing is unpickled."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format

from pcwt.files.shapes.arrays import count_clouds_in_array, extract_cloud
from pcwt.files.shapes.checks import FormatError, check_byte_count
from pcwt.geometry.shape import Shape


def read_file(path: Path, index: int) -> Shape:
    cloud_count = count_clouds(path)
    return replace(extract_cloud(np.load(path, mmap_mode="r"), index), cloud_count=cloud_count)


def count_clouds(path: Path) -> int:
    shape, dtype, start = _read_header(path)
    cloud_count = count_clouds_in_array(shape, dtype)
    check_byte_count(start + math.prod(shape) * dtype.itemsize, path.stat().st_size)
    return cloud_count


def is_complex_array(path: Path) -> bool:
    """Whether a file is an array of complex numbers, as a symbol file is."""
    try:
        return _read_header(path)[1].kind == "c"
    except Exception:  # whichever reader is tried next gives the cause
        return False


def _read_header(path: Path) -> tuple[tuple[int, ...], np.dtype, int]:
    """The array's shape and type, and the offset of its data."""
    with path.open("rb") as stream:
        if stream.read(len(npy_format.MAGIC_PREFIX)) != npy_format.MAGIC_PREFIX:
            raise FormatError("is not an NPY file: it does not begin as one")
        stream.seek(0)
        if npy_format.read_magic(stream) == (1, 0):
            shape, _, dtype = npy_format.read_array_header_1_0(stream)
        else:
            shape, _, dtype = npy_format.read_array_header_2_0(stream)
        return shape, dtype, stream.tell()

"""Dispatch to a reader by suffix, and conversion of any exception to one `PcwtError`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from pcwt.errors import PcwtError
from pcwt.files.shapes.checks import FormatError, check_cloud_index
from pcwt.geometry.shape import Shape, remove_non_finite_points

# Each module has `read_file(path)` or, if a file can hold several clouds, `read_file(path, index)`
# and `count_clouds(path)`. A module is imported, with its library, when a file first needs it.
_READER_MODULES = {
    ".ply": "ply",
    ".off": "off",
    ".obj": "obj",
    ".stl": "stl",
    ".glb": "glb",
    ".xyz": "columns",
    ".pts": "columns",
    ".txt": "columns",
    ".csv": "columns",
    ".tsv": "columns",
    ".asc": "columns",
    ".npy": "npy",
    ".pcd": "pcd",
    ".las": "las",
    ".laz": "las",
    ".bin": "sweep",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
}
_BATCH_SUFFIXES = {".npy", ".h5", ".hdf5"}
_EXTRA_PACKAGES = {"h5py", "laspy", "lazrs", "pypcd4"}

SHAPE_SUFFIXES = tuple(_READER_MODULES)


def read_shape(path: str | Path, index: int | None = None) -> Shape:
    """The shape in a file, in float64 and its own units, without non-finite points.

    `index` selects a cloud of a batch, and defaults to 0. Raises `PcwtError` with the
    file's name and the cause.
    """
    path = Path(path)
    with _open_reader(path) as module:
        if path.suffix.lower() in _BATCH_SUFFIXES:
            shape = module.read_file(path, index or 0)
        else:
            check_cloud_index(index or 0, 1)
            shape = module.read_file(path)
        return remove_non_finite_points(replace(shape, name=str(path)))


def count_clouds(path: Path) -> int:
    """The number of clouds in a file, without reading them."""
    if path.suffix.lower() not in _BATCH_SUFFIXES:
        return 1
    with _open_reader(path) as module:
        return module.count_clouds(path)


@contextmanager
def _open_reader(path: Path) -> Iterator[ModuleType]:
    """Yield the module for a file's format, and report any failure as a `PcwtError`."""
    suffix = path.suffix.lower()
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise FormatError("is a directory, not a file" if path.is_dir() else "is not a file")
        if suffix not in _READER_MODULES:
            raise FormatError(f"has an unsupported shape file suffix ({' '.join(SHAPE_SUFFIXES)})")
        if not size:
            raise FormatError("the file is empty")
        with np.errstate(all="ignore"):  # Non-finite points are removed afterwards.
            yield import_module(f"pcwt.files.shapes.{_READER_MODULES[suffix]}")
    except PcwtError:
        raise
    except Exception as error:  # the formats' libraries raise arbitrary types on damaged files
        raise PcwtError(f"{path}: {_format_error(error, suffix[1:].upper())}") from error


def _format_error(error: Exception, format_name: str) -> str:
    match error:
        case FormatError():
            return str(error)
        case ModuleNotFoundError(name=package) if package in _EXTRA_PACKAGES:
            return f"reading {format_name} needs {package}; run: pip install 'pcwt[formats]'"
        case ImportError():
            return f"reading {format_name} needs a package that did not load ({error})"
        case FileNotFoundError():
            return "no such file"
        case OSError(strerror=str(reason)):
            return f"cannot be read ({reason})"
        case MemoryError():
            return "is too large for this machine's memory"
    detail = " ".join(str(error).split())[:160] or type(error).__name__
    return f"is damaged, or not a valid {format_name} file ({detail})"

"""HDF5 through h5py: ModelNet's `data` and `label`, or any file with one array of points."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path, PurePosixPath

import h5py
import numpy as np

from pcwt.files.shapes.arrays import count_clouds_in_array, extract_cloud
from pcwt.files.shapes.checks import FormatError
from pcwt.files.shapes.colors import convert_intensity, normalize_colors
from pcwt.geometry.shape import Shape

_POINT_NAMES = ("data", "points", "xyz", "pos", "positions", "coords", "point_cloud", "vertices")
_ATTRIBUTE_NAMES = {
    "normals": ("normal", "normals"),
    "colors": ("color", "colors", "colour", "colours", "rgb"),
    "intensity": ("intensity", "intensities", "reflectance"),
}
_MAX_CACHED_BYTES = 64 * 2**20


def read_file(path: Path, index: int) -> Shape:
    file_stat = path.stat()
    cached_arrays = _load_chunked_batch(path.absolute(), file_stat.st_ctime_ns, file_stat.st_size)
    if cached_arrays:
        return _extract_shape(cached_arrays, index)
    with _open_file(path) as file:
        return _extract_shape(_find_arrays(file), index)


def count_clouds(path: Path) -> int:
    with _open_file(path) as file:
        points = _find_arrays(file)["points"]
        return count_clouds_in_array(points.shape, points.dtype)


def read_labels(path: Path, cloud_count: int) -> list[int]:
    """Each cloud's class index, or an empty list if the file has no labels."""
    with _open_file(path) as file:
        labels = file.get("label")
        usable = isinstance(labels, h5py.Dataset) and labels.size == cloud_count
        return np.ravel(labels[...]).tolist() if usable else []


@lru_cache(maxsize=5)
def _load_chunked_batch(path: Path, changed_ns: int, size: int) -> dict[str, np.ndarray]:
    """The arrays of a batch whose chunks span clouds, cached until the file changes.

    Reading one cloud from disk would decompress hundreds of its neighbors each time.
    """
    with _open_file(path) as file:
        arrays = _find_arrays(file)
        points = arrays["points"]
        spans_clouds = points.ndim == 3 and points.chunks and points.chunks[0] > 1
        if not spans_clouds or points.nbytes > _MAX_CACHED_BYTES:
            return {}
        return {name: array[...] for name, array in arrays.items()}


def _open_file(path: Path) -> h5py.File:
    try:
        return h5py.File(path, "r")
    except OSError as error:
        if "truncated" in str(error):
            raise FormatError("truncated: it is shorter than its header declares") from None
        raise


def _extract_shape(arrays: dict[str, np.ndarray], index: int) -> Shape:
    points = arrays["points"]
    cloud_count = count_clouds_in_array(points.shape, points.dtype)
    shape = replace(extract_cloud(points, index), cloud_count=cloud_count)
    if "normals" in arrays:
        shape = replace(shape, normals=extract_cloud(arrays["normals"], index).points)
    selection = index if points.ndim == 3 else ...
    if "colors" in arrays:
        colors = arrays["colors"][selection]
        shape = replace(
            shape, colors=normalize_colors(colors if colors.shape[1] == 3 else colors.T)
        )
    if "intensity" in arrays:
        shape = replace(shape, intensity=convert_intensity(arrays["intensity"][selection].ravel()))
    return shape


def _find_arrays(file: h5py.File) -> dict[str, h5py.Dataset]:
    """The data set of `points`, and those of its attributes, by their names in `Shape`."""
    names: list[str] = []
    file.visit(names.append)
    datasets = {name: item for name in names if isinstance(item := file[name], h5py.Dataset)}
    stems = {name: PurePosixPath(name).name.lower() for name in datasets}
    usable = [name for name in datasets if _is_points_candidate(datasets[name], stems[name])]
    candidates = [name for name in usable if stems[name] in _POINT_NAMES] or usable
    if not candidates:
        available_names = ", ".join(datasets)[:80] or "none"
        raise FormatError(
            f"has no data set of x, y, z coordinates (its data sets: {available_names})"
        )
    if len(candidates) > 1:
        raise FormatError(
            f"has several data sets that could be the points ({', '.join(candidates)[:80]}); "
            "name just one of them 'data' or 'points'"
        )
    points = datasets[candidates[0]]
    count_clouds_in_array(points.shape, points.dtype)
    if not points.id.get_storage_size() and not points.is_virtual:
        raise FormatError(f"holds no points: its data set {candidates[0]} was never written")
    arrays = {"points": points}
    for attribute, attribute_names in _ATTRIBUTE_NAMES.items():
        for name, dataset in datasets.items():
            if stems[name] in attribute_names and _matches_points(attribute, dataset, points):
                arrays.setdefault(attribute, dataset)
    return arrays


def _matches_points(attribute: str, dataset: h5py.Dataset, points: h5py.Dataset) -> bool:
    """Whether `dataset` has one value of `attribute` for each of `points`."""
    if attribute == "normals":
        return dataset.shape == points.shape
    if points.dtype.names or dataset.dtype.kind not in "fiu":
        return False
    if attribute == "colors":
        return dataset.shape == points.shape and 3 in points.shape[-2:]
    point_shape = points.shape[:-1]
    return points.shape[-1] == 3 and dataset.shape in (point_shape, (*point_shape, 1))


def _is_points_candidate(array: h5py.Dataset, stem: str) -> bool:
    if stem in _POINT_NAMES:
        return array.ndim > 1 or bool(array.dtype.names)
    if stem.startswith(("normal", "colo", "rgb", "label", "face")):
        return False
    return bool(array.dtype.names) or (array.dtype.kind == "f" and 3 in (array.shape or ())[-2:])

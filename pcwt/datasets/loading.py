"""Loading an entry, with a cache on disk for the shapes that have to be sampled."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from platformdirs import user_cache_path

from pcwt.datasets.layouts import DatasetEntry
from pcwt.errors import PcwtError
from pcwt.files.atomic import open_atomic
from pcwt.files.shapes import read_shape
from pcwt.geometry.normalization import NormalizationTransform, UpAxis
from pcwt.geometry.sampling import NormalizedCloud, needs_sampling, prepare_cloud

# Increment this whenever a file would be read or sampled differently.
CACHE_VERSION = 3


def load_entry(entry: DatasetEntry, up: UpAxis | None = None) -> NormalizedCloud:
    """The entry's 2,048 points, with `up` or else its layout's up axis rotated to z."""
    cache_path, signature = _get_cache_path(entry), _get_file_signature(entry.path)
    cloud = _read_cache(cache_path, signature)
    if cloud is None:
        shape = read_shape(entry.path, entry.index)
        cloud = prepare_cloud(shape)
        if needs_sampling(shape):
            with suppress(PcwtError):  # A full or read-only cache is not an error.
                _write_cache(cache_path, signature, cloud)
    return cloud.with_up_axis(up or entry.up)


def _get_cache_path(entry: DatasetEntry) -> Path:
    key = hashlib.sha256(os.fsencode(f"{entry.path.absolute()}:{entry.index}")).hexdigest()
    return user_cache_path("pcwt", appauthor=False) / "shapes" / f"{key[:32]}.npz"


def _get_file_signature(path: Path) -> list[int]:
    """A value that changes with the file, even if its size and mtime are restored."""
    try:
        status = path.stat()
    except OSError:
        return []  # Matches no cache entry. `read_shape` reports the cause.
    return [CACHE_VERSION, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def _read_cache(cache_path: Path, signature: list[int]) -> NormalizedCloud | None:
    with (
        suppress(OSError, ValueError, KeyError, EOFError, BadZipFile),
        cache_path.open("rb") as stream,
        np.load(stream) as arrays,
    ):
        metadata = json.loads(arrays["metadata"].item())
        if metadata.pop("signature") == signature:
            placement = NormalizationTransform(tuple(metadata.pop("centre")), metadata.pop("scale"))
            points, normals = arrays["points"], arrays.get("normals")
            return NormalizedCloud(points, placement=placement, normals=normals, **metadata)
    return None


def _write_cache(cache_path: Path, signature: list[int], cloud: NormalizedCloud) -> None:
    metadata = asdict(cloud)
    placement = metadata.pop("placement")
    metadata |= {"signature": signature, "centre": placement["centre"], "scale": placement["scale"]}
    arrays = {name: a for name in ("points", "normals") if (a := metadata.pop(name)) is not None}
    with open_atomic(cache_path) as stream:
        np.savez(stream, metadata=json.dumps(metadata), **arrays)

"""The scans and meshes that tiles are cropped from, and their validation split."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pcwt.datasets import DatasetEntry
from pcwt.errors import PcwtError
from pcwt.files.shapes import read_shape
from pcwt.geometry.matching import find_unique_indices
from pcwt.geometry.normalization import UpAxis, rotate_to_z_up
from pcwt.geometry.outliers import find_outliers
from pcwt.training.random_stream import VALIDATION_STREAM, RandomStream
from pcwt.training.tiles.point_ops import MORTON_BIT_COUNT, compute_morton_codes, sample_triangles
from pcwt.training.tiles.scenes import MAX_SCENE_POINT_COUNT

_MIN_SCAN_POINT_COUNT = 16
# A larger scan keeps this many points, in several regions at their original density.
_MAX_SCAN_POINT_COUNT, _REGION_COUNT = 4_000_000, 8
_STEMS_PER_VALIDATION_STEM = 25
_VALIDATION_REGION_FRACTION = 0.2


@dataclass(frozen=True)
class TileSource:
    """A scan or a mesh with z up, centered and scaled to a longest side of 1."""

    stem: str
    """The file name without its suffix."""
    label: str
    """The subdirectory."""
    geometry: Tensor
    """Points (N, 3) or triangles (F, 3, 3). Scans larger than a scene are in Morton order."""

    @property
    def is_mesh(self) -> bool:
        return self.geometry.ndim == 3


def read_tile_source(entry: DatasetEntry, up: UpAxis | None = None) -> TileSource:
    """Read `entry` onto the CPU, with the up axis `up` or else that of its layout."""
    shape = read_shape(entry.path, entry.index)
    is_mesh = shape.area > 0
    geometry = shape.points[shape.faces] if is_mesh else _select_scan_points(shape.points)
    points = rotate_to_z_up(geometry.reshape(-1, 3), up or entry.up)
    if not is_mesh and len(points) < _MIN_SCAN_POINT_COUNT:
        raise PcwtError(
            f"{entry.path}: a scan needs at least {_MIN_SCAN_POINT_COUNT} distinct points; "
            f"it has {len(points)}"
        )
    low, high = points.min(axis=0), points.max(axis=0)
    points -= (low + high) / 2  # In float64, which keeps the precision of UTM coordinates.
    points /= (high - low).max()
    normalized = torch.from_numpy(points.astype(np.float32))
    normalized = normalized.view(-1, 3, 3) if is_mesh else _order_large_scan(normalized)
    return TileSource(entry.path.stem, entry.label, normalized)


def split_sources(sources: Sequence[TileSource]) -> tuple[list[TileSource], list[TileSource]]:
    """Return the training sources and the validation sources.

    4% of the stems, and at least one, are held out in each subdirectory that has several. A stem
    is held out everywhere, since a scan and a mesh of one object often share it. If that leaves
    either side empty, a region of each source is held out instead.
    """
    stems_by_label = defaultdict(set)
    for source in sources:
        stems_by_label[source.label].add(source.stem)
    validation_stems = set()
    for stems in stems_by_label.values():
        if len(stems) > 1:
            count = max(len(stems) // _STEMS_PER_VALIDATION_STEM, 1)
            validation_stems.update(sorted(stems, key=_hash_stem)[:count])
    training = [source for source in sources if source.stem not in validation_stems]
    validation = [source for source in sources if source.stem in validation_stems]
    if training and validation:
        return training, validation
    pairs = [_split_spatially(source) for source in sources]
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def _select_scan_points(points: np.ndarray) -> np.ndarray:
    """Remove outliers, and duplicates such as the invalid pixels of a depth image."""
    points = points[find_unique_indices(points)]
    return points[~find_outliers(points)]


def _hash_stem(stem: str) -> bytes:
    return hashlib.sha256(stem.encode(errors="surrogateescape")).digest()


def _order_large_scan(points: Tensor) -> Tensor:
    """Sort a scan that is larger than a scene, so that consecutive points are close in space."""
    if len(points) <= MAX_SCENE_POINT_COUNT:
        return points
    order = compute_morton_codes(points, 2.0**-MORTON_BIT_COUNT).argsort(stable=True)
    region_size = _MAX_SCAN_POINT_COUNT // _REGION_COUNT
    return points[torch.cat([part[:region_size] for part in order.tensor_split(_REGION_COUNT)])]


def _split_spatially(source: TileSource) -> tuple[TileSource, TileSource]:
    """Cut across the longest axis. A mesh is sampled first, and becomes a scan."""
    points = source.geometry
    if source.is_mesh:
        stream = RandomStream(points.device, VALIDATION_STREAM)
        points = sample_triangles(points, MAX_SCENE_POINT_COUNT, stream)
    axis = (points.amax(dim=0) - points.amin(dim=0)).argmax()
    validation_count = int(_VALIDATION_REGION_FRACTION * len(points))
    is_validation = points.new_zeros(len(points), dtype=torch.bool)
    is_validation[points[:, axis].argsort(stable=True)[-validation_count:]] = True
    return (
        replace(source, geometry=points[~is_validation]),
        replace(source, geometry=points[is_validation]),
    )

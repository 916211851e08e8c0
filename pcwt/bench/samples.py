"""The selection, orientation and noise of the benchmarked shapes."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from pcwt.datasets import DatasetEntry, load_entry
from pcwt.files.shapes import read_shape
from pcwt.geometry.color_metrics import compute_color_psnr_db
from pcwt.geometry.comparison import sample_dense_cloud
from pcwt.geometry.matching import IndexedCloud
from pcwt.geometry.metrics import ReferenceCloud
from pcwt.geometry.normalization import NormalizationTransform, UpAxis, rotate_to_z_up
from pcwt.geometry.outliers import find_outliers
from pcwt.geometry.sampling import NormalizedCloud
from pcwt.geometry.shape import Shape

Reconstruction = np.ndarray | Shape
"""Points (M, 3) in normalized coordinates, or a `Shape` of them with colors."""
_MESH_REFERENCE_DENSITY = 2**16  # The output size that a mesh's reference is sampled for.
_MISSING_COLOR = 0.5


def get_points(cloud: Reconstruction) -> np.ndarray:
    return cloud.points if isinstance(cloud, Shape) else cloud


@dataclass(frozen=True, eq=False)
class Sample:
    """A shape as every method receives it."""

    name: str
    cloud: NormalizedCloud
    seed: int
    label: str = ""

    @property
    def points(self) -> np.ndarray:
        """Normalized points (N, 3), without padding."""
        return self.cloud.points[: self.cloud.point_count]

    @property
    def reference_cloud(self) -> Reconstruction:
        """The cloud that reconstructions are scored against."""
        return self.points

    @cached_property
    def reference(self) -> ReferenceCloud:
        return ReferenceCloud.from_normalized_cloud(self.cloud)

    @cached_property
    def hash(self) -> str:
        """A digest of everything about the shape that affects its scores."""
        cloud = self.cloud
        digest = hashlib.sha256(ascii((self.name, self.seed, cloud.normals_stored)).encode())
        digest.update(self.points.tobytes())
        if cloud.normals is not None:
            digest.update(cloud.normals.tobytes())
        return digest.hexdigest()

    def create_noise_generator(self, n: int, snr_db: float) -> np.random.Generator:
        """The generator of this shape's noise and fading, which is the same for every method."""
        return _create_generator(self.seed, self.name, n, snr_db + 0.0)


@dataclass(frozen=True, eq=False, kw_only=True)
class ScanSample(Sample):
    """A whole shape in normalized coordinates, which is scored over all its points.

    `shape` is the input, and `surface` its points, or a dense sample of a mesh. `cloud` and
    `colors` are the surface without its outliers, which is what the baselines code.
    """

    shape: Shape
    surface: Shape
    colors: np.ndarray | None

    @property
    def reference_cloud(self) -> Reconstruction:
        return self.surface

    @cached_property
    def reference(self) -> ReferenceCloud:
        is_mesh = self.shape.area > 0
        return ReferenceCloud(self._indexed_surface, self.surface.normals, not is_mesh)

    @cached_property
    def hash(self) -> str:
        digest = hashlib.sha256(ascii(("scan", self.name, self.seed)).encode())
        for array in (self.surface.points, self.surface.normals, self.surface.colors):
            digest.update(b"none" if array is None else array.tobytes())
        return digest.hexdigest()

    def compute_color_psnr_db(self, cloud: Reconstruction) -> tuple[float, float, float]:
        """Y, Cb and Cr PSNR. A reconstruction without colors counts as mid-gray."""
        assert self.surface.colors is not None
        points = np.ascontiguousarray(get_points(cloud), np.float64)
        colors = cloud.colors if isinstance(cloud, Shape) else None
        if colors is None:
            colors = np.full(points.shape, _MISSING_COLOR)
        reference = self._indexed_surface, self.surface.colors
        return compute_color_psnr_db(*reference, IndexedCloud(points), colors)

    @cached_property
    def _indexed_surface(self) -> IndexedCloud:
        return IndexedCloud(self.surface.points)


@dataclass(frozen=True)
class SampleLoader:
    """Loads shapes with one up axis. With `rotate`, each gets its own random rotation."""

    up: UpAxis = "z"
    rotate: bool = False
    seed: int = 0

    def load(self, entry: DatasetEntry) -> Sample:
        cloud = load_entry(entry, self.up)
        if self.rotate:
            rotation = self._sample_rotation(entry).astype(np.float32)
            normals = None if cloud.normals is None else cloud.normals @ rotation
            cloud = replace(cloud, points=cloud.points @ rotation, normals=normals)
        return Sample(entry.name, cloud, self.seed, entry.label)

    def _sample_rotation(self, entry: DatasetEntry) -> np.ndarray:
        quaternion = _create_generator(self.seed, entry.name).normal(size=4)
        return Rotation.from_quat(quaternion).as_matrix()


@dataclass(frozen=True)
class ScanLoader(SampleLoader):
    """Loads whole shapes. Colors are kept if `with_color`, and intensity never is."""

    with_color: bool = False

    def load(self, entry: DatasetEntry) -> ScanSample:
        shape = replace(read_shape(entry.path, entry.index), intensity=None)
        if not self.with_color:
            shape = shape.without_attributes()
        surface = sample_dense_cloud(shape, _MESH_REFERENCE_DENSITY)
        is_inlier = (
            np.ones(len(surface.points), bool) if shape.area else ~find_outliers(shape.points)
        )
        transform = NormalizationTransform.fit(surface.points[is_inlier], shape.name)
        rotation = rotate_to_z_up(np.eye(3), self.up)
        if self.rotate:
            rotation = rotation @ self._sample_rotation(entry)

        def normalize_shape(source: Shape) -> Shape:
            points = (source.points - transform.centre) / transform.scale @ rotation
            normals = None if source.normals is None else source.normals @ rotation
            return replace(source, points=points, normals=normals)

        surface = normalize_shape(surface)
        inliers = surface.select_points(is_inlier)
        return ScanSample(
            entry.name,
            NormalizedCloud(inliers.points, len(inliers.points), transform),
            self.seed,
            entry.label,
            shape=normalize_shape(shape) if shape.area else surface,
            surface=surface,
            colors=inliers.colors,
        )


def sample_stratified(entries: Sequence[DatasetEntry], count: int | None) -> list[DatasetEntry]:
    """`count` entries in their original order, divided evenly among the classes.

    The selection for a larger count contains that for a smaller one.
    """
    class_counts: Counter[str] = Counter()
    rank_in_class = {}
    for index in np.random.default_rng(0).permutation(len(entries)):
        rank_in_class[index] = class_counts[entries[index].label]
        class_counts[entries[index].label] += 1
    return [
        entries[index]
        for index in sorted(sorted(rank_in_class, key=rank_in_class.__getitem__)[:count])
    ]


def _create_generator(*key: object) -> np.random.Generator:
    return np.random.default_rng(int.from_bytes(hashlib.sha256(ascii(key).encode()).digest()))

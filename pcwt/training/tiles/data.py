"""Training on tiles, sampled from a buffer that is regenerated from random scenes."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pcwt.errors import PcwtError
from pcwt.nn.models.tile.config import TILE_POINT_COUNT
from pcwt.training.data import TrainingData
from pcwt.training.random_stream import TILE_STREAM, VALIDATION_STREAM, RandomStream
from pcwt.training.tiles.config import TileSampling
from pcwt.training.tiles.cropping import CropSettings, apply_cube_symmetries, crop_tiles
from pcwt.training.tiles.scenes import SceneGenerator
from pcwt.training.tiles.sources import TileSource, split_sources

_SCAN, _OBJECT, _ROOM = range(3)
_CROP_SETTINGS = {
    _SCAN: CropSettings(rotation_probability=0.25, sparse_probability=0.15, min_point_count=200),
    _OBJECT: CropSettings(rotation_probability=0.6, sparse_probability=0.01, min_point_count=500),
    _ROOM: CropSettings(rotation_probability=0.25, sparse_probability=0.05, min_point_count=500),
}
# A subdirectory of scans is sampled in proportion to its file count to this power.
_SCAN_GROUP_EXPONENT = 0.25
_ROOM_MESH_COUNT_RANGE = (6, 24)
_VALIDATION_DISTANCE_OFFSET = 3e-4

_GPU_VALIDATION_SIZE = {"scenes": 48, "tiles_per_scene": 21}
_CPU_VALIDATION_SIZE = {"scenes": 12, "tiles_per_scene": 4}
_CPU_BUFFER_LIMITS = {"scenes": 72, "tiles_per_scene": 10, "reuse": 12}
_CPU_MICRO_BATCH_SIZE = 32


class TileData(TrainingData):
    """Tiles from the training split of `sources`, on `device`.

    On a CPU, the buffer and the validation set are smaller, and batches are split.
    """

    def __init__(
        self, sources: Sequence[TileSource], config: TileSampling, seed: int, device: torch.device
    ) -> None:
        self.config, self.seed, self.device = config, seed, device
        self.epoch_size = config.samples_per_buffer
        # Each type of device generates different validation tiles.
        self.identity = {"shapes": _hash_sources(sources), "device": device.type}
        validation_size = _GPU_VALIDATION_SIZE
        if device.type == "cpu":
            limits = {key: min(getattr(config, key), n) for key, n in _CPU_BUFFER_LIMITS.items()}
            self.config, validation_size = replace(config, **limits), _CPU_VALIDATION_SIZE
            self.micro_batch_size = _CPU_MICRO_BATCH_SIZE
        training, validation = split_sources(sources)
        self.shape_count = len(training)
        self._generator = TileGenerator(training, config, device)
        self.validation_clouds = TileGenerator(validation, config, device).generate_tiles(
            validation_size["scenes"], validation_size["tiles_per_scene"], 0, VALIDATION_STREAM
        )
        self._buffers: dict[int, Tensor] = {}

    def sample_clouds(self, sample_indices: Tensor, n: Tensor, stream: RandomStream) -> Tensor:
        tiles = self._get_buffer(int(sample_indices[0]) // self.config.samples_per_buffer)
        indices = stream.sample_integers(len(tiles), len(sample_indices))
        return apply_cube_symmetries(tiles[indices], stream)

    def average_distances(self, distances: Tensor) -> float:
        """A geometric mean, offset so that nearly exact tiles do not dominate it."""
        offset = _VALIDATION_DISTANCE_OFFSET
        return (distances + offset).log().mean().exp().item() - offset

    def _get_buffer(self, index: int) -> Tensor:
        if index not in self._buffers:
            self._buffers.clear()  # Frees the previous buffer before the next is allocated.
            self._buffers[index] = self._generator.generate_tiles(
                self.config.scenes, self.config.tiles_per_scene, self.seed, TILE_STREAM, index
            )
        return self._buffers[index]


class TileGenerator:
    """Builds random scenes from `sources`, in the proportions of `config`, and crops them."""

    def __init__(
        self, sources: Sequence[TileSource], config: TileSampling, device: torch.device
    ) -> None:
        self.device = device
        self._scan_groups = _group_by_label([s for s in sources if not s.is_mesh], device)
        self._mesh_groups = _group_by_label([s for s in sources if s.is_mesh], device)
        has_scans, has_meshes = bool(self._scan_groups), bool(self._mesh_groups)
        weights = np.array([config.scans, config.objects, config.rooms], float)
        weights *= [has_scans, has_meshes, has_meshes]
        if not weights.any():
            keys = "scans" if has_scans else "objects or rooms"
            raise PcwtError(f"training.tiles: {keys} must be above 0 for these shapes")
        self._cumulative_probabilities = weights.cumsum() / weights.cumsum()[-1]

    def generate_tiles(self, scene_count: int, tiles_per_scene: int, *keys: int) -> Tensor:
        """Tiles (scene_count * tiles_per_scene, TILE_POINT_COUNT, 3), seeded from `keys`."""
        generator = SceneGenerator(self.device, *keys)
        # Systematic sampling gives each kind of scene its expected count.
        quantiles = (np.arange(scene_count) + generator.rng.random()) / scene_count
        tiles = torch.empty(scene_count, tiles_per_scene, TILE_POINT_COUNT, 3, device=self.device)
        for index, kind in enumerate(np.searchsorted(self._cumulative_probabilities, quantiles)):
            scene, settings = self._build_scene(kind, generator), _CROP_SETTINGS[kind]
            tiles[index] = crop_tiles(scene, tiles_per_scene, settings, generator.stream)
        return tiles.flatten(0, 1)

    def _build_scene(self, kind: int, generator: SceneGenerator) -> Tensor:
        rng = generator.rng
        if kind == _SCAN:
            scan = _sample_member(self._scan_groups, _SCAN_GROUP_EXPONENT, rng)
            return generator.augment_scan(scan)
        if kind == _OBJECT:
            return generator.build_object(_sample_member(self._mesh_groups, 0, rng))
        meshes = [mesh for group in self._mesh_groups for mesh in group]
        indices = rng.integers(len(meshes), size=rng.integers(*_ROOM_MESH_COUNT_RANGE))
        return generator.build_room([meshes[index] for index in indices])


def _group_by_label(sources: Sequence[TileSource], device: torch.device) -> list[list[Tensor]]:
    groups = defaultdict(list)
    for source in sources:
        groups[source.label].append(source.geometry.to(device))
    return [groups[label] for label in sorted(groups)]


def _sample_member(groups: list[list[Tensor]], exponent: float, rng: np.random.Generator) -> Tensor:
    """Select a group in proportion to its size to the power `exponent`, then one of its members."""
    weights = np.array([len(group) for group in groups], float) ** exponent
    members = groups[rng.choice(len(groups), p=weights / weights.sum())]
    return members[rng.integers(len(members))]


def _hash_sources(sources: Sequence[TileSource]) -> str:
    digest = hashlib.sha256()
    for source in sources:
        digest.update(ascii((source.label, source.stem, source.geometry.shape)).encode())
        digest.update(source.geometry.contiguous().numpy().data)
    return digest.hexdigest()

"""Random scenes (N, 3), built from unit-size scans and meshes on the training device.

Lengths are in units of the source's longest side, except where a name says meters. Pairs named
`_RANGE` are sampled log-uniformly, unless a comment says otherwise.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pcwt.training.augmentation import build_yaw_matrices
from pcwt.training.random_stream import RandomStream
from pcwt.training.tiles.point_ops import (
    downsample_by_voxel,
    sample_triangles,
    select_visible_points,
)

MAX_SCENE_POINT_COUNT = 250_000

_WAVE_COUNT = 32
_MAX_FREQUENCY_LOG2_RANGE = (4, 6.5)  # Uniform.

_SCAN_LOG_SCALE_STD = 0.15
_SCAN_DEFORMATION_PROBABILITY, _SCAN_STRAIN_RANGE = 0.3, (0.01, 0.06)

_OBJECT_LOG_SCALE_STD = 0.25
_OBJECT_DEFORMATION_COUNT_PROBABILITIES, _OBJECT_STRAIN_RANGE = (0.35, 0.4, 0.25), (0.015, 0.07)
_OBJECT_VIEW_PROBABILITY, _OBJECT_SENSOR_DISTANCE, _OBJECT_IMAGE_SIZE = 0.2, 1.3, (500, 1000)
_OBJECT_VOXEL_PROBABILITY, _OBJECT_VOXEL_SIZE_RANGE = 0.6, (1 / 400, 1 / 120)
_OBJECT_NOISE_PROBABILITY, _OBJECT_NOISE_STD_RANGE = 0.2, (3e-4, 3e-3)

_ROOM_MIN_SIZE_METERS, _ROOM_MAX_SIZE_METERS = (3, 3, 2.2), (9, 9, 3.5)
_ROOM_UNIT_METERS = 6
_ROOM_SURFACE_POINT_COUNT = 1_200_000
_WALL_PROBABILITY, _CEILING_PROBABILITY = 0.7, 0.3
_UNIT_SQUARE_TRIANGLES = ((0, 0), (1, 0), (1, 1), (0, 0), (1, 1), (0, 1))
_FURNITURE_ALIGNED_PROBABILITY, _FURNITURE_SIZE_METERS_RANGE = 0.6, (0.4, 2.2)
_FURNITURE_RAISED_PROBABILITY, _FURNITURE_HEIGHT_METERS_RANGE = 0.2, (0.5, 1.2)  # Uniform.
_ROOM_MAX_VIEW_COUNT, _ROOM_IMAGE_ROW_RANGE, _ROOM_IMAGE_COLUMN_COUNT = 3, (100, 400), 600
_ROOM_SENSOR_POSITION_RANGE = (0.15, 0.85)  # Uniform, as a fraction of the room's size.
_ROOM_DEFORMATION_PROBABILITY, _ROOM_STRAIN_RANGE = 0.4, (0.002, 0.02)
_ROOM_NOISE_STD_RANGE = (1.5e-4, 2.5e-3)


class SceneGenerator:
    """Scalars come from `rng` on the host and tensors from `stream`, both seeded from `keys`."""

    def __init__(self, device: torch.device, *keys: int) -> None:
        self.device = device
        self.stream, self.rng = RandomStream(device, *keys), np.random.default_rng(keys)

    def augment_scan(self, points: Tensor) -> Tensor:
        """Scale and deform a scan. A large one must be in Morton order.

        It gives a strided window: from a small region at full density to all of it, thinned.
        """
        if len(points) > MAX_SCENE_POINT_COUNT:
            stride = int(self._sample_log_uniform(1, len(points) / MAX_SCENE_POINT_COUNT + 1))
            start = self.rng.integers(max(len(points) - stride * MAX_SCENE_POINT_COUNT, 0) + 1)
            points = points[int(start) :: stride][:MAX_SCENE_POINT_COUNT]
        points = points * (_SCAN_LOG_SCALE_STD * self.stream.sample_normal(3)).exp()
        if self.rng.random() < _SCAN_DEFORMATION_PROBABILITY:
            points = self._deform_points(points, _SCAN_STRAIN_RANGE)
        return points

    def build_object(self, triangles: Tensor) -> Tensor:
        """Sample a mesh (F, 3, 3) as a complete surface, a single view or a voxelized model."""
        rng, stream = self.rng, self.stream
        points = sample_triangles(triangles, MAX_SCENE_POINT_COUNT, stream)
        points = points * (_OBJECT_LOG_SCALE_STD * stream.sample_normal(3)).exp()
        probabilities = _OBJECT_DEFORMATION_COUNT_PROBABILITIES
        for _ in range(rng.choice(len(probabilities), p=probabilities)):
            points = self._deform_points(points, _OBJECT_STRAIN_RANGE)
        if rng.random() < _OBJECT_VIEW_PROBABILITY:
            sensor = _OBJECT_SENSOR_DISTANCE * functional.normalize(stream.sample_normal(3), dim=0)
            points = select_visible_points(points, sensor, *_OBJECT_IMAGE_SIZE)
        elif rng.random() < _OBJECT_VOXEL_PROBABILITY:
            voxel_size = self._sample_log_uniform(*_OBJECT_VOXEL_SIZE_RANGE)
            points = downsample_by_voxel(points, voxel_size)
        if rng.random() < _OBJECT_NOISE_PROBABILITY:
            points = self._add_noise(points, _OBJECT_NOISE_STD_RANGE)
        return points

    def build_room(self, meshes: Sequence[Tensor]) -> Tensor:
        """Place `meshes` in a box, and sample all of it or what up to three sensors see."""
        rng = self.rng
        size = rng.uniform(_ROOM_MIN_SIZE_METERS, _ROOM_MAX_SIZE_METERS)
        parts = [self._build_walls(size), *(self._place_mesh(mesh, size) for mesh in meshes)]
        points = sample_triangles(torch.cat(parts), _ROOM_SURFACE_POINT_COUNT, self.stream)
        if view_count := rng.integers(_ROOM_MAX_VIEW_COUNT + 1):
            row_count = int(self._sample_log_uniform(*_ROOM_IMAGE_ROW_RANGE))
            positions = rng.uniform(*_ROOM_SENSOR_POSITION_RANGE, (view_count, 3)) * size
            views = [
                select_visible_points(points, sensor, row_count, _ROOM_IMAGE_COLUMN_COUNT)
                for sensor in self._to_tensor(positions)
            ]
            points = torch.cat(views)
        indices = self.stream.sample_permutation(len(points))[:MAX_SCENE_POINT_COUNT]
        points = points[indices] / _ROOM_UNIT_METERS
        if rng.random() < _ROOM_DEFORMATION_PROBABILITY:
            points = self._deform_points(points, _ROOM_STRAIN_RANGE)
        return self._add_noise(points, _ROOM_NOISE_STD_RANGE)

    def _build_walls(self, size: np.ndarray) -> Tensor:
        """Triangles (F, 3, 3) of the floor, and of a random subset of the walls and ceiling."""
        faces = [
            np.roll(np.insert(_UNIT_SQUARE_TRIANGLES, 0, side, axis=1), axis, axis=1) * size
            for axis in range(3)
            for side in (0, 1)
            if (axis, side) == (2, 0)
            or self.rng.random() < (_CEILING_PROBABILITY if axis == 2 else _WALL_PROBABILITY)
        ]
        return self._to_tensor(faces).view(-1, 3, 3)

    def _place_mesh(self, triangles: Tensor, room_size: np.ndarray) -> Tensor:
        """Rotate about z, scale to meters, and move onto or above a random point of the floor."""
        rng = self.rng
        is_aligned = rng.random() < _FURNITURE_ALIGNED_PROBABILITY
        angle = rng.integers(4) * math.pi / 2 if is_aligned else rng.uniform(0, 2 * math.pi)
        triangles = triangles @ build_yaw_matrices(self._to_tensor([angle]))[0]
        triangles = triangles * self._sample_log_uniform(*_FURNITURE_SIZE_METERS_RANGE)
        x, y = rng.uniform(0, room_size[:2])
        is_raised = rng.random() < _FURNITURE_RAISED_PROBABILITY
        position = self._to_tensor([x, y, is_raised * rng.uniform(*_FURNITURE_HEIGHT_METERS_RANGE)])
        position[2] -= triangles[..., 2].min()
        return triangles + position

    def _deform_points(self, points: Tensor, strain_range: tuple[float, float]) -> Tensor:
        """Add plane waves at log-spaced frequencies, each with the same RMS strain."""
        strain, stream = self._sample_log_uniform(*strain_range), self.stream
        max_log2 = self.rng.uniform(*_MAX_FREQUENCY_LOG2_RANGE)
        frequencies = torch.logspace(1, max_log2, _WAVE_COUNT, base=2, device=self.device)
        wave_vectors = stream.sample_normal(3, _WAVE_COUNT) * frequencies
        phases = stream.sample_uniform(0, 2 * math.pi, _WAVE_COUNT).repeat(len(points), 1)
        for axis in range(3):  # A matrix product would round the phases to TF32.
            phases.addcmul_(points[:, axis, None], wave_vectors[axis])
        amplitudes = strain * stream.sample_normal(_WAVE_COUNT, 3) / frequencies.unsqueeze(1)
        return points + phases.sin_() @ amplitudes

    def _add_noise(self, points: Tensor, std_range: tuple[float, float]) -> Tensor:
        std = self._sample_log_uniform(*std_range)
        return points + std * self.stream.sample_normal(*points.shape)

    def _sample_log_uniform(self, low: float, high: float) -> float:
        return low * (high / low) ** self.rng.random()

    def _to_tensor(self, values: object) -> Tensor:
        return torch.tensor(np.array(values), dtype=torch.float32, device=self.device)

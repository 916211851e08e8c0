"""Running the tile model on octree nodes, in batches and on NumPy arrays."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pcwt.codec.scene.layout import N_CLASSES
from pcwt.codec.scene.tile_search import TileSearch
from pcwt.errors import PcwtError
from pcwt.geometry.octree import Nodes, Octree
from pcwt.nn.models.base import System
from pcwt.nn.models.tile.config import TILE_EXTENT, TILE_POINT_COUNT
from pcwt.nn.models.tile.receiver import TileReceiver
from pcwt.nn.models.tile.voxels import compute_entropy
from pcwt.symbols import complex_to_real, real_to_complex

_CPU_BATCH_SIZE, _CUDA_BATCH_SIZE = 16, 256
# Training measures the distance between 2,048 and 4,096 points. This much of it for each occupied
# voxel is their spacing, which no choice of tiles changes in a scene.
_SAMPLING_DISTORTION_PER_VOXEL = 5e-7
_MIN_DISTORTION_FRACTION = 0.15
# The Chamfer loss pulls points away from a tile's faces. They are moved back out by this much.
_BORDER_STRETCH, _BORDER_WIDTH = 0.04, 0.3


class TileFields(NamedTuple):
    """One decoded tile, from which any number of points can be folded."""

    weights: Tensor
    displacements: Tensor
    entropy: float


class TileNetwork:
    def __init__(self, system: System, device: torch.device) -> None:
        config, receiver = system.architecture, system.receiver
        assert isinstance(receiver, TileReceiver)
        if (config.n_min, config.n_max) != (N_CLASSES[0], N_CLASSES[-1]):
            raise PcwtError(
                f"a tile model must have n_min={N_CLASSES[0]} and n_max={N_CLASSES[-1]}; "
                f"got {config.n_min} and {config.n_max}"
            )
        self.transmitter, self.receiver, self.device = system.transmitter, receiver, device
        self._batch_size = _CUDA_BATCH_SIZE if device.type == "cuda" else _CPU_BATCH_SIZE

    def estimate_distortions(self, octree: Octree, nodes: Nodes, variance: float) -> np.ndarray:
        """The expected Chamfer distance (nodes, n classes), with a node's half side as the unit."""
        n, estimates = self._to_tensor(N_CLASSES), []
        for batch in self._iterate_batches(len(nodes)):
            fractions = self.receiver.voxelizer(self.sample_tiles(octree, nodes[batch]))
            distortions = self.receiver.estimate_distortions(fractions, n, variance)
            floor = _SAMPLING_DISTORTION_PER_VOXEL * compute_entropy(fractions).exp().unsqueeze(1)
            estimates.append((distortions - floor).maximum(_MIN_DISTORTION_FRACTION * distortions))
        return torch.cat(estimates).double().numpy(force=True) / TILE_EXTENT**2

    def sample_tiles(self, octree: Octree, nodes: Nodes) -> Tensor:
        return self._to_tensor(octree.sample_nodes(nodes, TILE_POINT_COUNT)).mul_(TILE_EXTENT)

    def encode_tiles(
        self, octree: Octree, nodes: Nodes, n: np.ndarray, search: TileSearch | None = None
    ) -> Iterator[np.ndarray]:
        """The concatenated symbols of each batch of tiles, optimized if there is a `search`."""
        for batch in self._iterate_batches(len(nodes)):
            points = self.sample_tiles(octree, nodes[batch])
            batch_n = self._to_tensor(n[batch])
            codewords = self.transmitter(points, batch_n)
            if search is not None:
                codewords = search.optimize_codewords(
                    self.receiver, codewords, batch_n, points, batch.start
                )
            yield real_to_complex(codewords.numpy(force=True))[_build_symbol_mask(n[batch])]

    def decode_tiles(
        self, symbols: np.ndarray, variance: np.ndarray, n: np.ndarray
    ) -> list[TileFields]:
        """`symbols` and their noise `variance` are those of all the tiles, concatenated."""
        mask = _build_symbol_mask(n)
        padded, padded_variance = (
            np.zeros(mask.shape, np.complex64),
            np.ones(mask.shape, np.float32),
        )
        padded[mask], padded_variance[mask] = symbols, variance
        inputs = [self._to_tensor(array) for array in (complex_to_real(padded), padded_variance, n)]
        tiles: list[TileFields] = []
        for batch in self._iterate_batches(len(n)):
            fields, entropy, _ = self.receiver.decode_fields(*(tensor[batch] for tensor in inputs))
            tiles += map(TileFields, fields.weights, fields.displacements, entropy.tolist())
        return tiles

    def fold_points(self, tile: TileFields, count: int) -> np.ndarray:
        """Float32 points (count, 3) in the node's own [-1, 1]^3."""
        fold = self.receiver.field_decoder.fold_points
        points = fold(tile.weights[None], tile.displacements[None], count)[0][0]
        points = points.numpy(force=True) / TILE_EXTENT
        ramp = np.clip((np.abs(points) - 1) / _BORDER_WIDTH + 1, 0, 1)
        return points + np.copysign(_BORDER_STRETCH * ramp * ramp, points)

    def _iterate_batches(self, count: int) -> Iterator[slice]:
        return (
            slice(start, start + self._batch_size) for start in range(0, count, self._batch_size)
        )

    def _to_tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)


def _build_symbol_mask(n: np.ndarray) -> np.ndarray:
    """Which of each tile's `N_CLASSES[-1] / 2` symbols are sent."""
    return np.arange(N_CLASSES[-1] // 2) < n[:, None] // 2

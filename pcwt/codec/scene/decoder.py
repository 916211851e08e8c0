"""From a scene's noisy symbols to a cloud."""

from typing import TYPE_CHECKING

import numpy as np

from pcwt.codec.attributes.decoder import decode_attributes
from pcwt.codec.scene.framing import SceneHeader, combine_analog_symbols
from pcwt.codec.scene.layout import Layout
from pcwt.codec.scene.point_allocation import apportion_points, compute_tile_weights
from pcwt.codec.scene.tile_network import TileNetwork
from pcwt.errors import PcwtError
from pcwt.geometry.octree import get_cubes
from pcwt.geometry.shape import Shape

if TYPE_CHECKING:
    from pcwt.codec.receiver import Receiver

_CHUNK_TILE_COUNT = 256  # The fields of this many tiles are held at a time, at 0.5 MB each.


class SceneDecoder:
    """Decodes scenes of `n` values with the networks of `receiver`."""

    def __init__(self, receiver: "Receiver", n: int) -> None:
        self._receiver, self._network = receiver, receiver.get_tile_network(n)
        self.framing = receiver.get_scene_framing(n)

    def decode(self, symbols: np.ndarray, variance: np.ndarray, point_count: int | None) -> Shape:
        """A cloud in the root's [-1, 1]^3, of `point_count` points or about the input's number."""
        header, slots = self.framing.read_header(symbols, variance)
        symbols, variance, layout = symbols[slots], variance[slots], header.layout
        points = self.decode_points(header, symbols, variance, point_count or layout.point_count)
        if header.attribute_side_information is None:
            return Shape(points)
        received = symbols[header.tile_symbol_count :], variance[header.tile_symbol_count :]
        values = decode_attributes(
            header.attribute_side_information, *received, layout.depths, layout.cells, points
        )
        if values.shape[1] == 3:
            return Shape(points, colors=values)
        return Shape(points, intensity=values[:, 0])

    def decode_points(
        self, header: SceneHeader, symbols: np.ndarray, variance: np.ndarray, point_count: int
    ) -> np.ndarray:
        """Float64 points, from the analog `symbols` and their noise `variance`."""
        layout, slot_count = header.layout, header.tile_symbol_count
        slots = symbols[:slot_count], variance[:slot_count]
        if np.isinf(slots[1]).all():
            raise PcwtError("every symbol of the geometry is erased, so there is nothing to decode")
        if layout.object_hash is None:
            n = layout.allocate_symbols(slot_count)
            tiles = combine_analog_symbols(*slots, n.sum() // 2)
            return reconstruct_tiles(self._network, layout, n, *tiles, point_count)
        model = self._receiver.model
        files = [file for file in model.files if file.hash.startswith(layout.object_hash)]
        if not files:
            raise PcwtError(
                f"the symbols need the object model with hash {layout.object_hash}, which "
                f"{model.name} lacks; pass a `model` directory with it and the tile model"
            )
        symbols, variance = combine_analog_symbols(
            *slots, min(slot_count, files[0].supported_n[-1] // 2)
        )
        return self._receiver.reconstruct(symbols[None], variance[None], point_count)[0].astype(
            float
        )


def reconstruct_tiles(
    network: TileNetwork,
    layout: Layout,
    n: np.ndarray,
    symbols: np.ndarray,
    variance: np.ndarray,
    point_count: int,
) -> np.ndarray:
    """`symbols` and `variance` are those of the tiles, concatenated. Erased tiles get no points."""
    bounds = np.concatenate([[0], n.cumsum() // 2])
    is_received = np.logical_or.reduceat(np.isfinite(variance), bounds[:-1])
    received = np.flatnonzero(is_received)
    centers, half_sides = get_cubes(layout.depths, layout.cells)
    weights = compute_tile_weights(layout.count_levels, layout.depths)
    nominal_counts = np.zeros(len(n), int)
    nominal_counts[received] = apportion_points(weights[received], point_count)

    parts = []
    for start in range(0, len(received), _CHUNK_TILE_COUNT):
        chunk = received[start : start + _CHUNK_TILE_COUNT]
        indices = np.concatenate([np.arange(bounds[tile], bounds[tile + 1]) for tile in chunk])
        tiles = network.decode_tiles(symbols[indices], variance[indices], n[chunk])
        entropies = np.array([tile.entropy for tile in tiles])
        weights = compute_tile_weights(layout.count_levels[chunk], layout.depths[chunk], entropies)
        counts = apportion_points(weights, nominal_counts[chunk].sum())
        parts += [
            centers[index] + half_sides[index] * network.fold_points(tile, count).astype(float)
            for index, tile, count in zip(chunk, tiles, counts.tolist(), strict=True)
            if count
        ]
    return np.concatenate(parts)

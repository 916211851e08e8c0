"""Context-based entropy coding of an octree of occupied cells.

The tree is coded from the root down, each level in eight passes, one for each child position.
A cell's occupancy is range-coded with a probability that depends on its neighbors. For objects
the probabilities are static, because a few hundred bits are too few to adapt them.
"""

import math
from collections.abc import Callable, Iterable
from itertools import product

import numpy as np

from pcwt.coding.range_coding import BitDecoder, encode_bits
from pcwt.coding.voxels import GRID_RESOLUTIONS

CHILD_OFFSETS = np.array(list(product((0, 1), repeat=3)))
_OFFSETS = np.array(list(product((-1, 0, 1), repeat=3)))
_FACE_OFFSETS, _EDGE_OFFSETS = (_OFFSETS[np.abs(_OFFSETS).sum(axis=1) == norm] for norm in (1, 2))
_NEIGHBOR_OFFSETS = np.concatenate([_FACE_OFFSETS, _EDGE_OFFSETS])
# A context is the level's size class, the child position, whether a sibling is occupied, the
# occupancy pattern of the 6 face neighbors, and the count of occupied edge neighbors (0 to 12).
CONTEXT_SHAPE = (3, 8, 2, 64, 13)
_NEIGHBOR_WEIGHTS = np.concatenate([13 << np.arange(6), np.ones(12, int)])
_HEADER_BIT_COUNT = (len(GRID_RESOLUTIONS) - 1).bit_length()
_PSEUDOCOUNT = 4
_ADAPTATION_PSEUDOCOUNT = 16

_OccupancyCallback = Callable[[int, np.ndarray, np.ndarray], np.ndarray]
"""Maps a level's resolution, its cells' flat keys and their contexts to the cells' occupancy."""


class OctreeEntropyCoder:
    """`prior` holds each context's occupancy probability, in units of 1 / 256."""

    def __init__(self, prior: np.ndarray) -> None:
        self._probabilities = (prior.ravel() + 0.5) / 256

    def encode(self, cells: np.ndarray, resolution: int) -> np.ndarray:
        """Encode the occupied cells (M, 3) of a grid as bits (L,), which zeros may follow."""
        contexts, occupancy = map(np.concatenate, _collect_passes(cells, resolution))
        header = GRID_RESOLUTIONS.index(resolution) >> np.arange(_HEADER_BIT_COUNT) & 1
        return np.concatenate([header, encode_bits(occupancy, self._probabilities[contexts])])

    def decode(self, bits: np.ndarray) -> tuple[np.ndarray, int]:
        """Return the occupied cells (M, 3) and the grid's resolution."""
        header, payload = np.split(bits, [_HEADER_BIT_COUNT])
        resolution = GRID_RESOLUTIONS[header @ (1 << np.arange(_HEADER_BIT_COUNT))]
        decoder = BitDecoder(payload)

        def decode_occupancy(_: int, __: np.ndarray, contexts: np.ndarray) -> np.ndarray:
            return decoder.decode_bits(self._probabilities[contexts])

        return _traverse_octree(resolution, decode_occupancy), resolution


class AdaptiveOctreeCoder:
    """Starts from the static `prior`, and updates the probabilities after every pass."""

    def __init__(self, prior: np.ndarray) -> None:
        self._prior = prior

    def encode(self, cells: np.ndarray, resolution: int) -> np.ndarray:
        """Encode the occupied cells (M, 3) of a grid. The bits do not include `resolution`."""
        model, probabilities = _AdaptiveModel(self._prior), []
        pass_contexts, pass_occupancy = _collect_passes(cells, resolution)
        for contexts, occupancy in zip(pass_contexts, pass_occupancy, strict=True):
            probabilities.append(model.predict_occupancy(contexts))
            model.update_counts(contexts, occupancy)
        return encode_bits(np.concatenate(pass_occupancy), np.concatenate(probabilities))

    def decode(self, bits: np.ndarray, resolution: int) -> np.ndarray:
        """Return the occupied cells (M, 3)."""
        model, decoder = _AdaptiveModel(self._prior), BitDecoder(bits)

        def decode_occupancy(_: int, __: np.ndarray, contexts: np.ndarray) -> np.ndarray:
            occupancy = decoder.decode_bits(model.predict_occupancy(contexts))
            model.update_counts(contexts, occupancy)
            return occupancy

        return _traverse_octree(resolution, decode_occupancy)


class _AdaptiveModel:
    """Corrects the prior by counts over contexts of similar prior, then over each context."""

    def __init__(self, prior: np.ndarray) -> None:
        self._prior = (prior.ravel() + 0.5) / 256
        self._groupings = (prior.ravel().astype(int) // 8, np.arange(prior.size))
        self._counts = [np.zeros((groups.max() + 1, 2)) for groups in self._groupings]

    def predict_occupancy(self, contexts: np.ndarray) -> np.ndarray:
        probabilities = self._prior[contexts]
        for groups, counts in zip(self._groupings, self._counts, strict=True):
            empty_count, occupied_count = counts[groups[contexts]].T
            total_count = empty_count + occupied_count + _ADAPTATION_PSEUDOCOUNT
            probabilities = (occupied_count + _ADAPTATION_PSEUDOCOUNT * probabilities) / total_count
        return probabilities.clip(1e-4, 1 - 1e-4)

    def update_counts(self, contexts: np.ndarray, occupancy: np.ndarray) -> None:
        for groups, counts in zip(self._groupings, self._counts, strict=True):
            np.add.at(counts, (groups[contexts], occupancy), 1)


def fit_prior(grids: Iterable[tuple[np.ndarray, int]]) -> np.ndarray:
    """Estimate the prior from (cells, resolution) pairs. Rare contexts back off to coarser ones."""
    counts = np.zeros((math.prod(CONTEXT_SHAPE), 2))
    for cells, resolution in grids:
        np.add.at(counts, tuple(map(np.concatenate, _collect_passes(cells, resolution))), 1)
    counts = counts.reshape(*CONTEXT_SHAPE, 2)
    probability = np.array(0.5)
    for pooled_axes in ((0, 4), (0,), ()):
        pooled = counts.sum(axis=pooled_axes, keepdims=True)
        occupied_count = pooled[..., 1] + _PSEUDOCOUNT * probability
        probability = occupied_count / (pooled.sum(axis=-1) + _PSEUDOCOUNT)
    return (256 * probability).clip(0, 255).astype(np.uint8)


def _collect_passes(
    cells: np.ndarray, resolution: int
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The contexts and the values of each pass's occupancy bits, in decoding order."""
    occupied_keys = {
        width: np.unique(((cells >> shift) + 1) @ _get_strides(width))
        for shift, width in enumerate(reversed(_list_level_widths(resolution)))
    }
    pass_contexts, pass_occupancy = [], []

    def record_occupancy(width: int, keys: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        is_occupied = _find_keys(occupied_keys[width], keys) >= 0
        pass_contexts.append(contexts)
        pass_occupancy.append(is_occupied.astype(np.int32))
        return is_occupied

    _traverse_octree(resolution, record_occupancy)
    return pass_contexts, pass_occupancy


def _traverse_octree(resolution: int, get_occupancy: _OccupancyCallback) -> np.ndarray:
    """Query each child of each occupied node, breadth first. Returns the leaves (M, 3)."""
    nodes = np.zeros((1, 3), np.int64)
    for width in _list_level_widths(resolution):
        children = 2 * nodes + CHILD_OFFSETS[:, None]
        keys = (children + 1) @ _get_strides(width)
        sorted_keys = np.sort(keys, axis=None)
        child_indices = np.searchsorted(sorted_keys, keys)
        in_bounds = (children < width).all(axis=2)
        # 1 means occupied or not yet queried. The last entry stands for every other cell.
        occupancy = np.zeros(keys.size + 1, np.uint8)
        occupancy[child_indices] = in_bounds
        neighbor_offsets = _NEIGHBOR_OFFSETS @ _get_strides(width)
        has_sibling = np.zeros(len(nodes), np.uint8)
        size_class = (width > 4) + (width > 9)
        for position, mask in enumerate(in_bounds):
            if mask.any():
                pass_keys = keys[position, mask]
                neighbors = _find_keys(sorted_keys, pass_keys[:, None] + neighbor_offsets)
                group = 2 * (8 * size_class + position) + has_sibling[mask].astype(int)
                contexts = group * 64 * 13 + occupancy[neighbors] @ _NEIGHBOR_WEIGHTS
                occupancy[child_indices[position, mask]] = get_occupancy(width, pass_keys, contexts)
                has_sibling |= occupancy[child_indices[position]]
        nodes = children[occupancy[child_indices] > 0]
    return nodes


def _find_keys(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The index of each of `keys` in `sorted_keys`, or -1."""
    indices = np.minimum(np.searchsorted(sorted_keys, keys), len(sorted_keys) - 1)
    return np.where(sorted_keys[indices] == keys, indices, -1)


def _list_level_widths(resolution: int) -> list[int]:
    """The cells along an edge at each level, from 2 up to `resolution`."""
    depth = (resolution - 1).bit_length()
    return [math.ceil(resolution / 2**shift) for shift in reversed(range(depth))]


def _get_strides(width: int) -> np.ndarray:
    """Strides of a level that is padded with one empty cell before each axis and two after."""
    return np.array([(width + 3) ** 2, width + 3, 1])

"""The layout: which octree nodes are sent, and how symbols and output points are divided."""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

from pcwt.geometry.sampling import MAX_OUTPUT_POINT_COUNT

N_CLASSES = np.array([8, 16, 32, 64, 128, 256, 512])
"""The nominal n of a tile. All tiles are then scaled together to fill the transmission."""
COUNT_STEP_OCTAVES = 1.5
_TOTAL_STEPS_PER_OCTAVE = 32
_SCALE_UNIT = 2**12


@dataclass(frozen=True, eq=False)
class Layout:
    """The tiles in Morton order, as arrays with one row a tile.

    `count_levels` are the logarithms of the tiles' point counts relative to the first tile's, in
    steps of `COUNT_STEP_OCTAVES`. `point_count_level` is the logarithm of the scan's point count.
    """

    depths: np.ndarray
    cells: np.ndarray
    n_classes: np.ndarray
    count_levels: np.ndarray
    point_count_level: int
    object_hash: str | None = None
    """If the root is sent whole by an object model, the first 8 hex digits of that file's hash."""

    def __len__(self) -> int:
        return len(self.depths)

    @property
    def point_count(self) -> int:
        """The input's point count to 1%, or `MAX_OUTPUT_POINT_COUNT` if that is less."""
        return round(2 ** (self.point_count_level / _TOTAL_STEPS_PER_OCTAVE))

    @property
    def min_symbol_count(self) -> int:
        return len(self) * int(N_CLASSES[0]) // 2

    def allocate_symbols(self, symbol_count: int) -> np.ndarray:
        """Each tile's n. Both ends must agree exactly, so the arithmetic is in integers.

        The tiles use all `symbol_count` symbols, unless each already has the largest n.
        """
        nominal, (low, high) = N_CLASSES[self.n_classes] // 2, N_CLASSES[[0, -1]] // 2

        def scale_counts(scale: int) -> np.ndarray:
            return np.clip(nominal * scale // _SCALE_UNIT, low, high)

        scales = range(_SCALE_UNIT * high // low + 1)
        scale = bisect_right(scales, symbol_count, key=lambda scale: scale_counts(scale).sum()) - 1
        counts = scale_counts(scale)
        increments = scale_counts(scale + 1) - counts
        return 2 * (counts + increments * (increments.cumsum() <= symbol_count - counts.sum()))


def quantize_point_counts(tile_point_counts: np.ndarray, total: int) -> tuple[np.ndarray, int]:
    """The `count_levels` and `point_count_level` of a layout."""
    levels = np.round(np.log2(tile_point_counts) / COUNT_STEP_OCTAVES).astype(int)
    total_level = round(np.log2(min(total, MAX_OUTPUT_POINT_COUNT)) * _TOTAL_STEPS_PER_OCTAVE)
    return levels - levels[0], total_level

"""A layout as bits, and back: binary decisions under an adaptive range coder.

The octree is walked depth first. One walk serves both directions, so they cannot disagree.
"""

from collections.abc import Callable, Hashable

import numpy as np

from pcwt.codec.scene.layout import N_CLASSES, Layout
from pcwt.coding.range_coding import BitDecoder, encode_bits
from pcwt.geometry.octree import MAX_DEPTH

Cell = tuple[int, int, int, int]
"""A depth and three integer coordinates."""

_POINT_COUNT_BITS, _HASH_BITS = 10, 32
_PRIOR_SCALE = 16
# The probability of a 1 in sixteenths, and the number of decisions that this prior is worth.
_OCCUPANCY_PRIORS = {-3: 4, -2: 4, -1: 6, 0: 8, 1: 10, 2: 11, 3: 13}
_N_CLASS_PRIORS = (15, 14, 12, 10, 7, 4)
_OFFSET_UNIT, _OFFSET_MEMORY = 64, 8
_COUNT_TREND_BY_DEPTH, _COUNT_TREND_BY_N_CLASS = 70, 42
_PRIOR_WEIGHT = 10


def encode_layout(layout: Layout) -> np.ndarray:
    """The code's bits. Zeros may be appended to the result."""
    bits: list[bool] = []
    probabilities: list[float] = []

    def record_bit(probability: float, bit: bool) -> bool:
        bits.append(bit)
        probabilities.append(probability)
        return bit

    _LayoutWalk(record_bit, layout).run()
    return encode_bits(np.array(bits, np.int32), np.array(probabilities))


def decode_layout(bits: np.ndarray) -> Layout:
    decoder = BitDecoder(bits)
    return _LayoutWalk(lambda probability, _: decoder.decode_bit(probability), None).run()


class _LayoutWalk:
    """`code_bit(probability, bit)` returns each decision. A decoder ignores `bit`."""

    def __init__(self, code_bit: Callable[[float, bool], bool], source: Layout | None) -> None:
        self._code_bit, self._source = code_bit, source
        self._counts: dict[Hashable, tuple[int, int]] = {}
        self._occupancy: dict[Cell, bool] = {}
        self._rows: list[tuple[int, ...]] = []
        self._count_offset = 0
        self._source_tiles: dict[Cell, tuple[int, int]] = {}
        self._source_splits: set[Cell] = set()
        if source:
            columns = source.depths, *source.cells.T, source.n_classes, source.count_levels
            for depth, x, y, z, n_class, level in np.column_stack(columns).tolist():
                self._source_tiles[depth, x, y, z] = n_class, level
                ancestors = ((depth - up, x >> up, y >> up, z >> up) for up in range(1, depth + 1))
                self._source_splits.update(ancestors)

    def run(self) -> Layout:
        source = self._source
        point_count_level = self._code_integer(
            source.point_count_level if source else 0, _POINT_COUNT_BITS
        )
        self._code_node((0, 0, 0, 0))
        rows, object_hash = np.array(self._rows), None
        source_hash = source.object_hash if source else None
        if rows[0, 0] == 0 and self._code_bit(0.5, source_hash is not None):
            object_hash = f"{self._code_integer(int(source_hash or '0', 16), _HASH_BITS):08x}"
        return Layout(
            rows[:, 0], rows[:, 1:4], rows[:, 4], rows[:, 5], point_count_level, object_hash
        )

    def _code_integer(self, value: int, bit_count: int) -> int:
        shifts = range(bit_count)
        return sum(self._code_bit(0.5, bool(value >> shift & 1)) << shift for shift in shifts)

    def _code_decision(
        self, context: Hashable, prior: int, bit: bool, weight: int = _PRIOR_WEIGHT
    ) -> bool:
        one_count, total = self._counts.get(context, (weight * prior, weight * _PRIOR_SCALE))
        bit = self._code_bit(one_count / total, bit)
        self._counts[context] = one_count + _PRIOR_SCALE * bit, total + _PRIOR_SCALE
        return bit

    def _code_node(self, cell: Cell) -> None:
        depth, x, y, z = cell
        is_split = cell in self._source_splits
        if depth == MAX_DEPTH or not self._code_decision(("split", depth), 8, is_split, 1):
            self._code_tile(cell)
            return
        has_child = False
        for octant in range(8):
            child = (
                depth + 1,
                2 * x + (octant >> 2),
                2 * y + (octant >> 1 & 1),
                2 * z + (octant & 1),
            )
            is_implied = octant == 7 and not has_child
            self._occupancy[child] = is_implied or self._code_occupancy(child)
            if self._occupancy[child]:
                has_child = True
                self._code_node(child)

    def _code_occupancy(self, cell: Cell) -> bool:
        """The context is the state of the three face neighbors that come earlier in the walk."""
        depth, x, y, z = cell
        neighbors = (depth, x - 1, y, z), (depth, x, y - 1, z), (depth, x, y, z - 1)
        states = [self._occupancy.get(neighbor) for neighbor in neighbors]
        prior = _OCCUPANCY_PRIORS[states.count(True) - states.count(False)]
        is_occupied = cell in self._source_tiles or cell in self._source_splits
        return self._code_decision(("occupancy", *states), prior, is_occupied, 4)

    def _code_tile(self, cell: Cell) -> None:
        source_class, source_level = self._source_tiles.get(cell, (0, 0))
        n_class = 0
        while n_class < len(N_CLASSES) - 1 and self._code_decision(
            ("n", n_class), _N_CLASS_PRIORS[n_class], source_class > n_class
        ):
            n_class += 1
        self._rows.append((*cell, n_class, self._code_count_level(source_level, cell[0], n_class)))

    def _code_count_level(self, level: int, depth: int, n_class: int) -> int:
        """A tile earns its n by its point count times its squared size, which predicts the count.

        The prediction's offset is a running mean, in fixed point. The first level is 0.
        """
        trend = _COUNT_TREND_BY_DEPTH * depth + _COUNT_TREND_BY_N_CLASS * n_class
        if not self._rows:
            self._count_offset = -trend
            return 0
        predicted = (trend + self._count_offset + _OFFSET_UNIT // 2) // _OFFSET_UNIT
        level = predicted + self._code_difference(level - predicted)
        memory = min(len(self._rows) + 1, _OFFSET_MEMORY)
        self._count_offset += (_OFFSET_UNIT * level - trend - self._count_offset) // memory
        return level

    def _code_difference(self, difference: int) -> int:
        if not self._code_decision("count differs", 8, difference != 0):
            return 0
        sign = -1 if self._code_bit(0.5, difference < 0) else 1
        magnitude = 1
        while self._code_decision(("count", magnitude > 1), 4, abs(difference) > magnitude):
            magnitude += 1
        return sign * magnitude

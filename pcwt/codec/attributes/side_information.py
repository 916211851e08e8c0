"""The digital side information as bytes, and back: a header, then range-coded decisions.

One walk serves both directions, so they cannot disagree.
"""

import struct
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from pcwt.codec.attributes.allocation import Allocation, Spectra, Terms, list_terms
from pcwt.codec.attributes.boxes import (
    BOTH,
    SPLIT_POSITION_COUNT,
    UPPER,
    Boxes,
    Split,
    compute_roots,
    split_bounds,
)
from pcwt.codec.attributes.color_space import CHROMA_ANGLE_COUNT, ChromaAxes, IntensityRange
from pcwt.codec.attributes.spectrum import BANDWIDTH_COUNT
from pcwt.coding.range_coding import BitDecoder, encode_bits

CUTOFF_LEVELS_PER_OCTAVE, GAIN_LEVELS_PER_OCTAVE = 8, 64
_HEADER = struct.Struct("<BhBBBb")
_INTENSITY_RANGE = struct.Struct("<ff")
INTENSITY_FLAG, MEAN_VALUE_FLAG = 0x80, 0x40
"""In the first byte. With the second, the payload is that of `encode_mean_value`."""
_LEVELS_PER_CONTEXT = 8
_PRIOR_COUNT = 2


@dataclass(frozen=True)
class Header:
    """The cutoff is `2^(-cutoff_level / 8)`. The analog values are scaled by `2^(gain_level / 64)`.

    Tiles deeper than `max_depth` are merged. The header's length does not depend on `gain_level`.
    """

    intensity_range: IntensityRange
    chroma_axes: ChromaAxes
    max_depth: int
    cutoff_level: int
    allocation: Allocation
    gain_level: int = 0

    @property
    def channel_count(self) -> int:
        return 3 if self.intensity_range is None else 1

    @property
    def bandwidth_offsets(self) -> list[int]:
        return [0, 0, self.chroma_axes.bandwidth_offset][: self.channel_count]

    @property
    def cutoff(self) -> float:
        return 2 ** (-self.cutoff_level / CUTOFF_LEVELS_PER_OCTAVE)

    def to_bytes(self) -> bytes:
        flags = self.max_depth | INTENSITY_FLAG * (self.intensity_range is not None)
        levels = self.cutoff_level, self.allocation.step_level, self.allocation.noise_level
        chroma = self.chroma_axes.bandwidth_offset * CHROMA_ANGLE_COUNT + self.chroma_axes.angle
        packed = _HEADER.pack(flags, self.gain_level, chroma, *levels)
        return packed + (
            _INTENSITY_RANGE.pack(*self.intensity_range) if self.intensity_range else b""
        )


@dataclass(frozen=True, eq=False)
class Description:
    """`indices` quantize `terms`: 0 for an analog term, and a difference for a constant one."""

    splits: list[Split | None]
    boxes: Boxes
    spectra: Spectra
    terms: Terms
    indices: np.ndarray


def count_header_bytes(intensity_range: IntensityRange) -> int:
    return _HEADER.size + _INTENSITY_RANGE.size * (intensity_range is not None)


def encode_description(header: Header, root_bounds: np.ndarray, source: Description) -> bytes:
    """The bytes that follow the header. Zero bytes may be appended."""
    bits: list[bool] = []
    probabilities: list[float] = []

    def record_bit(probability: float, bit: bool) -> bool:
        bits.append(bit)
        probabilities.append(probability)
        return bit

    _DescriptionWalk(record_bit, header, source).run(root_bounds)
    return np.packbits(encode_bits(np.array(bits, np.int32), np.array(probabilities))).tobytes()


def decode_side_information(
    payload: bytes, depths: np.ndarray, cells: np.ndarray
) -> tuple[Header, Description]:
    flags, gain_level, chroma, cutoff_level, step_level, noise_level = _HEADER.unpack_from(payload)
    header = Header(
        _INTENSITY_RANGE.unpack_from(payload, _HEADER.size) if flags & INTENSITY_FLAG else None,
        ChromaAxes(chroma % CHROMA_ANGLE_COUNT, chroma // CHROMA_ANGLE_COUNT),
        flags & ~INTENSITY_FLAG,
        cutoff_level,
        Allocation(step_level, noise_level),
        gain_level,
    )
    decoder = BitDecoder(
        np.unpackbits(
            np.frombuffer(payload[count_header_bytes(header.intensity_range) :], np.uint8)
        )
    )
    walk = _DescriptionWalk(lambda probability, _: decoder.decode_bit(probability), header, None)
    return header, walk.run(compute_roots(depths, cells, header.max_depth)[0])


class _DescriptionWalk:
    """`code_bit(probability, bit)` returns each decision. A decoder ignores `bit`."""

    def __init__(
        self, code_bit: Callable[[float, bool], bool], header: Header, source: Description | None
    ) -> None:
        self._code_bit, self._header, self._source = code_bit, header, source
        self._counts: dict[Hashable, tuple[int, int]] = {}
        self._source_splits: Iterator[Split | None] = (
            iter(source.splits) if source else repeat(None)
        )
        self._splits: list[Split | None] = []
        self._bounds: list[np.ndarray] = []

    def run(self, root_bounds: np.ndarray) -> Description:
        for bounds in root_bounds:
            self._code_tree(bounds, 0)
        source = self._source
        rows = np.zeros((len(self._bounds), 5), int)
        if source:
            rows = np.column_stack([source.boxes.axes, *source.spectra])
        coded: list[tuple[int, ...]] = [(0, 0, BANDWIDTH_COUNT // 2, 0, 0)]
        for row in rows.tolist():
            coded.append(self._code_box(row, coded[-1]))
        rows = np.array(coded[1:])
        boxes = Boxes(np.array(self._bounds), rows[:, 0].copy())
        spectra = Spectra(rows[:, 1], rows[:, 2:4], rows[:, 4])
        terms = (
            source.terms if source else list_terms(boxes, spectra, self._header.bandwidth_offsets)
        )
        indices = source.indices if source else np.zeros(len(terms.levels), int)
        return Description(self._splits, boxes, spectra, terms, self._code_indices(terms, indices))

    def _code_tree(self, bounds: np.ndarray, depth: int) -> None:
        source = next(self._source_splits)
        if not self._code_decision(("split", min(depth, 2)), source is not None):
            self._splits.append(None)
            self._bounds.append(bounds)
            return
        axis, position, parts = source or (0, 0, 0)
        axis = self._code_choice("split axis", axis, 3)
        if self._code_decision(("crop",), parts != BOTH):
            parts = int(self._code_decision(("upper",), parts == UPPER))
        else:
            parts = BOTH
        middle = SPLIT_POSITION_COUNT // 2
        position = middle + self._code_integer(("position", parts), position - middle)
        split = Split(axis, position, parts)
        self._splits.append(split)
        for part in split_bounds(bounds, split):
            self._code_tree(part, depth + 1)

    def _code_box(self, row: list[int], previous: tuple[int, ...]) -> tuple[int, ...]:
        axis, slope, luma, chroma, density = row
        axis = (previous[0] + self._code_choice("axis", (axis - previous[0]) % 3, 3)) % 3
        slope = int(self._code_decision(("slope",), bool(slope)))
        predicted = (previous[2] + BANDWIDTH_COUNT // 2) // 2
        luma = predicted + self._code_integer(("luma",), luma - predicted)
        if self._header.channel_count > 1:
            predicted = max(previous[3] + (luma - previous[2]) // 2, 0)
            chroma = predicted + self._code_integer(("chroma", predicted > 0), chroma - predicted)
        density = previous[4] + self._code_integer(("density",), density - previous[4])
        return axis, slope, luma, chroma, density

    def _code_indices(self, terms: Terms, source: np.ndarray) -> np.ndarray:
        is_constant, allocation = terms.is_constant, self._header.allocation
        is_chroma = terms.series % self._header.channel_count > 0
        selected = np.flatnonzero(is_constant | allocation.select_digital(terms.levels))
        classes = (terms.levels - allocation.step_level) // _LEVELS_PER_CONTEXT
        columns = np.column_stack([is_constant, is_chroma, classes, source])[selected]
        indices = np.zeros(len(source), int)
        indices[selected] = [
            self._code_integer(("constant", chroma) if constant else ("term", min(level, 4)), index)
            for constant, chroma, level, index in columns.tolist()
        ]
        return indices

    def _code_decision(self, context: Hashable, bit: bool) -> bool:
        one_count, total = self._counts.get(context, (_PRIOR_COUNT, 2 * _PRIOR_COUNT))
        bit = self._code_bit(one_count / total, bit)
        self._counts[context] = one_count + 2 * bit, total + 2
        return bit

    def _code_choice(self, name: str, value: int, count: int) -> int:
        choice = 0
        while choice < count - 1 and self._code_decision((name, choice), value > choice):
            choice += 1
        return choice

    def _code_integer(self, context: tuple[Hashable, ...], value: int) -> int:
        """A zero flag, a sign, and the magnitude as an Elias gamma code with adaptive bits."""
        if not self._code_decision((*context, "nonzero"), value != 0):
            return 0
        is_negative = self._code_decision((context[0], "sign"), value < 0)
        length = 1
        while self._code_decision((*context, length), abs(value) >> length > 0):
            length += 1
        magnitude = 1
        for shift in range(length - 2, -1, -1):
            bit = bool(abs(value) >> shift & 1)
            magnitude = 2 * magnitude + self._code_decision((context[0], "bit", magnitude > 1), bit)
        return -magnitude if is_negative else magnitude

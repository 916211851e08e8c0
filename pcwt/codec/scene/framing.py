"""Multiplexing the coded layout, the tiles and the attributes into one array of symbols."""

from dataclasses import dataclass

import numpy as np
from bitarray import bitarray
from bitarray.util import ba2int, int2ba

from pcwt.codec.scene.layout import Layout
from pcwt.codec.scene.layout_coding import decode_layout, encode_layout
from pcwt.coding.message import (
    MessageLostError,
    count_message_symbols,
    decode_message,
    encode_message,
)
from pcwt.errors import PcwtError
from pcwt.symbols import compute_mean_power

FORMAT_VERSION = 1
# Tiles are interleaved within segments, so a fade is spread but a long dropout stays local.
_SEGMENT_LENGTH, _SEGMENT_STRIDE = 1024, 633


class LayoutLostError(PcwtError):
    """The received symbols hold no layout that passes its CRC."""


@dataclass(frozen=True, eq=False)
class SceneHeader:
    """The digital part of a scene. The attributes' symbols follow the tiles' among the analog."""

    layout: Layout
    tile_symbol_count: int
    attribute_side_information: bytes | None


@dataclass(frozen=True)
class SceneFraming:
    """`model_hash` and the format version seed the CRC, so another model cannot decode a scene."""

    symbol_count: int
    model_hash: str

    def pack_layout(self, layout: Layout, tile_symbol_count: int | None = None) -> bytes:
        """The payload: a flag bit and the layout's bits.

        With `tile_symbol_count`, the flag is set and that count and the layout's length come
        between them. The attributes' side information is then appended.
        """
        layout_bits = bitarray(encode_layout(layout).tolist())
        bits = bitarray([tile_symbol_count is not None])
        if tile_symbol_count is not None:
            bits += int2ba(tile_symbol_count, self._field_width)
            bits += int2ba(len(layout_bits), self._field_width)
        return (bits + layout_bits).tobytes()

    def count_analog_symbols(self, byte_count: int, snr_db: float) -> int:
        """The symbols that remain beside a payload protected for `snr_db`; negative if none."""
        return self.symbol_count - count_message_symbols(byte_count, snr_db, self.symbol_count)

    def multiplex(
        self, payload: bytes, snr_db: float, tiles: np.ndarray, attributes: np.ndarray | None = None
    ) -> np.ndarray:
        """The unit-power complex64 array. The tiles' symbols are repeated to fill what remains."""
        indices, message = encode_message(payload, snr_db, self.symbol_count, self._key)
        slots = self._get_analog_slots(indices)
        tile_slot_count = len(slots) - (0 if attributes is None else len(attributes))
        repeated = tiles[_build_interleaver(len(tiles), tile_slot_count)]
        symbols = np.empty(self.symbol_count, np.complex64)
        symbols[indices] = message
        symbols[slots[:tile_slot_count]] = repeated / compute_mean_power(repeated) ** 0.5
        if attributes is not None:
            symbols[slots[tile_slot_count:]] = attributes
        return symbols

    def read_header(
        self, symbols: np.ndarray, variance: np.ndarray
    ) -> tuple[SceneHeader, np.ndarray]:
        """The header, and the indices of the analog symbols. Raises `LayoutLostError`."""
        try:
            payload, indices = decode_message(symbols, variance, self._key)
        except MessageLostError:
            raise LayoutLostError(
                "the scan's layout is lost (CRC failure): the SNR was below the one that it was "
                "protected for, 0 dB by default, or another model encoded the symbols"
            ) from None
        slots, bits, width = self._get_analog_slots(indices), bitarray(payload), self._field_width
        if not bits[0]:
            return SceneHeader(decode_layout(np.array(bits[1:].tolist())), len(slots), None), slots
        start = 1 + 2 * width
        end = start + ba2int(bits[1 + width : start])
        layout = decode_layout(np.array(bits[start:end].tolist()))
        return SceneHeader(layout, ba2int(bits[1 : 1 + width]), payload[(end + 7) // 8 :]), slots

    @property
    def _field_width(self) -> int:
        """A message carries at most two bits a symbol."""
        return (2 * self.symbol_count).bit_length()

    @property
    def _key(self) -> bytes:
        return f"scene {FORMAT_VERSION} {self.model_hash}".encode()

    def _get_analog_slots(self, message_indices: np.ndarray) -> np.ndarray:
        return np.delete(np.arange(self.symbol_count), message_indices)


def combine_analog_symbols(
    symbols: np.ndarray, variance: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Deinterleave the analog slots into `count` symbols and their noise variances.

    Repetitions are combined by maximal ratio. An erased symbol is 0, with infinite variance.
    """
    sources = _build_interleaver(count, len(symbols))
    precision = 1 / np.maximum(variance, 1e-12)
    total = np.bincount(sources, precision, count)
    real, imaginary = (
        np.bincount(sources, precision * part, count) for part in (symbols.real, symbols.imag)
    )
    combined_variance = np.divide(1, total, out=np.full(count, np.inf), where=total > 0)
    return (real + 1j * imaginary) / np.where(total > 0, total, 1), combined_variance


def _build_interleaver(count: int, slot_count: int) -> np.ndarray:
    """For each of `slot_count` slots, the index of the one of `count` symbols that it carries."""
    segments, offsets = np.divmod(np.arange(count), _SEGMENT_LENGTH)
    keys = segments * _SEGMENT_LENGTH + offsets * _SEGMENT_STRIDE % _SEGMENT_LENGTH
    return np.resize(np.argsort(keys), slot_count)

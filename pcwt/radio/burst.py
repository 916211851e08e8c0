"""What all burst formats share: a scrambled preamble, pilots, and a coded header and manifest."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from pcwt.radio.equalizer import EqualizerOutput
from pcwt.symbols import SymbolFile

DAMAGE_MESSAGE = "part of it is lost to a dropout or to interference"


class BurstError(Exception):
    """One burst is lost. Unlike after a `PcwtError` from the input, the stream goes on."""


@dataclass(frozen=True, eq=False)
class FrameLayout:
    """The indices in a burst of its parts. Every other symbol is 1 before scrambling."""

    symbol_count: int
    preamble_length: int
    header_indices: np.ndarray
    """Followed by those of the header's repetition, if the burst has one."""
    payload_indices: np.ndarray
    manifest_indices: np.ndarray
    manifest_byte_count: int

    def build_reference_symbols(self) -> np.ndarray:
        """The burst before scrambling, with 0 in the header, the payload and the manifest."""
        symbols = np.ones(self.symbol_count, np.complex64)
        for indices in (self.header_indices, self.payload_indices, self.manifest_indices):
            symbols[indices] = 0
        return symbols

    def count_symbols(self) -> dict[str, int]:
        """The symbols of each part."""
        counts = {
            "payload": len(self.payload_indices),
            "preamble": self.preamble_length,
            "header": len(self.header_indices),
            "manifest": len(self.manifest_indices),
        }
        return counts | {"pilots": self.symbol_count - sum(counts.values())}


@dataclass(frozen=True, eq=False)
class Payload:
    """The contents of one burst: whole frames, or one segment of a long frame."""

    files: list[SymbolFile]
    frame_number: int | None
    """That of `files[0]`; the others follow on. None in version 1."""
    segment: tuple[int, int] | None = None
    """For a segment, its offset in the frame and the frame's symbol count."""


@dataclass(frozen=True)
class BurstFormat(ABC):
    """A format, which a receiver identifies by its preamble."""

    scrambler_seed: bytes
    preamble_length: int
    pilot_spacing: int
    acquisition_length: int
    """The leading symbols whose pilots are known before the header is decoded."""
    detection_gates: tuple[float, float]
    """The differential correlations, from 0 to 1, above which a delay is searched coherently: at
    a spacing of one symbol, and averaged over several spacings."""
    header_repetition_length: int
    """The leading header symbols that a long burst repeats after `acquisition_length`."""

    @property
    @abstractmethod
    def header_indices(self) -> np.ndarray: ...

    @property
    @abstractmethod
    def header_byte_count(self) -> int: ...

    @abstractmethod
    def encode_field(self, message: bytes, symbol_count: int) -> np.ndarray:
        """The symbols of the header or the manifest."""

    @abstractmethod
    def decode_field(self, symbols: np.ndarray, byte_count: int) -> bytes | None:
        """The inverse of `encode_field`, or None if the CRC fails."""

    @abstractmethod
    def parse_layout(self, header: bytes) -> FrameLayout:
        """Raises `ValueError` if the header is malformed."""

    @abstractmethod
    def extract_payload(
        self, layout: FrameLayout, header: bytes, manifest: bytes, burst: EqualizerOutput
    ) -> Payload:
        """Raises `BurstError` on severe damage, and `ValueError` if the manifest is malformed."""

    def encode_header(self, header: bytes, symbol_count: int) -> np.ndarray:
        """The header's symbols, repeated from the first to fill `symbol_count`."""
        symbols = self.encode_field(header, len(self.header_indices))
        return np.concatenate([symbols, symbols[: symbol_count - len(symbols)]])

    def decode_header(self, symbols: np.ndarray) -> bytes | None:
        """The inverse of `encode_header` for weighted `symbols`, or None if the CRC fails."""
        length = len(self.header_indices)
        combined = symbols[:length].copy()
        combined[: len(symbols) - length] += symbols[length:]
        return self.decode_field(combined, self.header_byte_count)

    @cached_property
    def repeated_header_indices(self) -> np.ndarray:
        """`header_indices`, followed by those of the repetition."""
        first = int(np.count_nonzero(self.acquisition_reference == 0))
        repetition_indices = self.get_data_indices(first, self.header_repetition_length)
        return np.concatenate([self.header_indices, repetition_indices])

    @cached_property
    def acquisition_reference(self) -> np.ndarray:
        return self.build_pilot_reference(self.acquisition_length)

    def build_pilot_reference(self, length: int) -> np.ndarray:
        """A burst's first `length` symbols: 1 in the preamble and the pilots, else 0."""
        symbols = np.zeros(length, np.complex64)
        symbols[: self.preamble_length] = 1
        symbols[self.preamble_length + self.pilot_spacing - 1 :: self.pilot_spacing] = 1
        return symbols

    def get_data_indices(self, first: int, count: int) -> np.ndarray:
        """The burst indices of `count` data symbols from `first`, which skip the pilots."""
        indices = np.arange(first, first + count)
        return self.preamble_length + indices + indices // (self.pilot_spacing - 1)

    def get_scrambling_sequence(self, length: int) -> np.ndarray:
        """The sequence that multiplies a burst. The preamble and the pilots are this sequence."""
        return generate_scrambling_sequence(self.scrambler_seed, length)


def generate_scrambling_sequence(seed: bytes, length: int) -> np.ndarray:
    """A pseudorandom sequence (length,) of 1, j, -1 and -j."""
    return _expand_seed(seed, 2 ** length.bit_length())[:length]


@cache
def _expand_seed(seed: bytes, length: int) -> np.ndarray:
    stream = np.frombuffer(hashlib.shake_128(seed).digest(length), np.uint8)
    return np.array([1, 1j, -1, -1j], np.complex64)[stream % 4]

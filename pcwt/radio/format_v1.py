"""Burst format version 1, which pcwt 0.1.0 wrote. It is only read."""

import struct
from dataclasses import dataclass
from math import frexp

import numpy as np

from pcwt.coding.bit_fields import BitReader
from pcwt.coding.convolutional import count_coded_symbols, decode_bytes, encode_bytes
from pcwt.geometry.normalization import NormalizationTransform
from pcwt.radio.burst import BurstFormat, FrameLayout, Payload
from pcwt.radio.equalizer import EqualizerOutput
from pcwt.radio.format_v1_damage import PayloadChecker
from pcwt.radio.manifest import OBJECT_PRECISION_BITS, ORIGIN, Center, read_center, read_model
from pcwt.symbols import SymbolFile, compute_mean_power


@dataclass(frozen=True)
class FormatV1(BurstFormat):
    """The header, the payload as it is, and then the manifest."""

    header_byte_count = 4

    @property
    def header_indices(self) -> np.ndarray:
        return self.get_data_indices(0, count_coded_symbols(self.header_byte_count))

    def encode_field(self, message: bytes, symbol_count: int) -> np.ndarray:
        return encode_bytes(message)

    def decode_field(self, symbols: np.ndarray, byte_count: int) -> bytes | None:
        return decode_bytes(symbols)

    def parse_layout(self, header: bytes) -> FrameLayout:
        reader = BitReader(header)
        version, payload_count, manifest_byte_count = map(reader.read_uint, (4, 16, 12))
        if version != 1 or not payload_count or not manifest_byte_count:
            raise ValueError("not a version 1 header")
        header_indices = self.header_indices
        manifest_indices = self.get_data_indices(
            len(header_indices) + payload_count, count_coded_symbols(manifest_byte_count)
        )
        return FrameLayout(
            int(manifest_indices[-1]) + 1,
            self.preamble_length,
            header_indices,
            self.get_data_indices(len(header_indices), payload_count),
            manifest_indices,
            manifest_byte_count,
        )

    def extract_payload(
        self, layout: FrameLayout, header: bytes, manifest: bytes, burst: EqualizerOutput
    ) -> Payload:
        errors = burst.compute_errors()
        checker = PayloadChecker.from_burst(
            burst.symbols, burst.reference != 0, errors, compute_mean_power(errors)
        )
        reader, remaining_indices, files = BitReader(manifest), layout.payload_indices, []
        symbol_count, model, origin = 0, None, ORIGIN
        while len(remaining_indices):
            if reader.read_flag():
                symbol_count, model = reader.read_uint(16), read_model(reader)
            if not 0 < symbol_count <= len(remaining_indices):
                raise ValueError("the frames do not fill the payload")
            placement = _read_placement(reader, origin) if reader.read_flag() else None
            origin = placement.centre if placement else origin
            indices, remaining_indices = np.split(remaining_indices, [symbol_count])
            variance = checker.estimate_variance(indices)
            symbols = np.where(np.isinf(variance), 0, burst.symbols[indices])
            files.append(SymbolFile(symbols, model, placement, variance))
        return Payload(files, frame_number=None)


FORMAT_V1 = FormatV1(
    scrambler_seed=b"pcwt",
    preamble_length=256,
    pilot_spacing=8,
    acquisition_length=640,
    detection_gates=(0.18, 0.18),
    header_repetition_length=0,
)


def _read_placement(reader: BitReader, origin: Center) -> NormalizationTransform:
    is_y_up = reader.read_flag()
    scale_bits = reader.read_uint(11 + OBJECT_PRECISION_BITS) << (52 - OBJECT_PRECISION_BITS)
    (scale,) = struct.unpack(">d", scale_bits.to_bytes(8))
    step_exponent = frexp(scale)[1] - 1 - OBJECT_PRECISION_BITS
    center = read_center(reader, origin, step_exponent, reader.read_uint(7))
    return NormalizationTransform(center, scale, "y" if is_y_up else "z")

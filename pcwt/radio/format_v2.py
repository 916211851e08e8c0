"""Burst format version 2, as symbols. docs/burst-format.md is its specification."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import log2

import numpy as np

from pcwt.coding.bit_fields import BitReader, BitWriter
from pcwt.coding.convolutional import count_input_bits, decode_bytes, encode_bytes
from pcwt.errors import PcwtError
from pcwt.jit import jit_compile
from pcwt.radio.burst import DAMAGE_MESSAGE, BurstError, BurstFormat, FrameLayout, Payload
from pcwt.radio.damage import DAMAGE_Z_SCORE, compute_energy_z_score
from pcwt.radio.equalizer import EqualizerOutput
from pcwt.radio.manifest import read_records, write_records
from pcwt.radio.parameters import FORMAT_VERSION
from pcwt.radio.spreading import despread_symbols, spread_symbols
from pcwt.symbols import SymbolFile, compute_mean_power

MAX_PAYLOAD_SYMBOL_COUNT = 2**14
MAX_FRAME_SYMBOL_COUNT = 2**20
LIGHT_PROFILE_SNR_DB = 10

_VERSION_BITS, _MANIFEST_SIZE_BITS = 2, 12
_COUNT_ORDER, _FRAME_NUMBER_ORDER, _OFFSET_ORDER, _GAIN_ORDER = 4, 12, 13, 6  # Exp-Golomb
_GAIN_STEPS_PER_OCTAVE = 256
_MIN_SEGMENT_POWER = 2.0**-20
_HEADER_PAYLOAD_SLOTS = 8
# In a longer burst, a gain that rises by 3 dB leaves the header up to 1.5 dB below the mean SNR.
_MAX_SHORT_BURST_SYMBOL_COUNT = 512  # of the payload and the manifest
_MIN_FINAL_AMPLITUDE = 0.48  # between silence and a gain that has drifted down by 3 dB
_MAX_DAMAGED_FRACTION = 0.5


@dataclass(frozen=True)
class FormatV2(BurstFormat):
    """One profile. The first `acquisition_length` symbols hold the header and 8 of the payload."""

    name: str
    manifest_symbols_per_bit: float
    postamble_length: int

    header_byte_count = 21

    @cached_property
    def _leading_indices(self) -> tuple[np.ndarray, np.ndarray]:
        """Those of the payload's first symbols, and those of the header."""
        return _split_evenly(np.flatnonzero(self.acquisition_reference == 0), _HEADER_PAYLOAD_SLOTS)

    @property
    def header_indices(self) -> np.ndarray:
        return self._leading_indices[1]

    def encode_field(self, message: bytes, symbol_count: int) -> np.ndarray:
        return encode_bytes(message, symbol_count)

    def decode_field(self, symbols: np.ndarray, byte_count: int) -> bytes | None:
        return decode_bytes(symbols, byte_count)

    def build_burst(
        self, files: Sequence[SymbolFile], frame_number: int, segment: slice | None = None
    ) -> tuple[np.ndarray, FrameLayout]:
        """The symbols of a burst that carries `files`, or this `segment` of the only file."""
        payload = np.concatenate([file.symbols[segment or slice(None)] for file in files])
        body = BitWriter()
        body.write_golomb(frame_number, _FRAME_NUMBER_ORDER)
        body.write_flag(segment is not None)
        if segment is not None:
            power = max(compute_mean_power(payload), _MIN_SEGMENT_POWER)
            gain_code = round(log2(power) / 2 * _GAIN_STEPS_PER_OCTAVE)
            body.write_golomb(segment.start, _OFFSET_ORDER)
            body.write_signed_golomb(gain_code, _GAIN_ORDER)
            payload = payload / 2 ** (gain_code / _GAIN_STEPS_PER_OCTAVE)
        try:
            write_records(body, files)
            metadata = self._pack_metadata(len(payload), body)
        except OverflowError:
            raise PcwtError(
                "a placement's scale is too small for its distance from the origin or from the "
                "frame before it"
            ) from None
        header, manifest = metadata[: self.header_byte_count], metadata[self.header_byte_count :]

        layout = self.parse_layout(header)
        symbols = layout.build_reference_symbols()
        symbols[layout.payload_indices] = spread_symbols(payload)
        symbols[layout.header_indices] = self.encode_header(header, len(layout.header_indices))
        if manifest:
            indices = layout.manifest_indices
            symbols[indices] = self.encode_field(manifest, len(indices))
        return symbols * self.get_scrambling_sequence(len(symbols)), layout

    def _pack_metadata(self, payload_count: int, body: BitWriter) -> bytes:
        """The header's bytes, followed by the manifest's if `body` does not fit in the header."""
        writer = BitWriter()
        writer.write_uint(FORMAT_VERSION, _VERSION_BITS)
        writer.write_golomb(payload_count, _COUNT_ORDER)
        excess_bits = len(writer.bits) + 1 + len(body.bits) - 8 * self.header_byte_count
        if writer.write_flag(excess_bits > 0):
            writer.write_uint((excess_bits + _MANIFEST_SIZE_BITS + 7) // 8, _MANIFEST_SIZE_BITS)
        return (writer.bits + body.bits).tobytes().ljust(self.header_byte_count, b"\0")

    def parse_layout(self, header: bytes) -> FrameLayout:
        return _build_layout(self, *_read_sizes(BitReader(header)))

    def extract_payload(
        self, layout: FrameLayout, header: bytes, manifest: bytes, burst: EqualizerOutput
    ) -> Payload:
        if burst.measure_final_amplitude(self.postamble_length) < _MIN_FINAL_AMPLITUDE:
            raise BurstError(
                "its end is missing, so the transmitter stopped or samples were dropped"
            )
        symbols, variance = _estimate_payload(burst, layout.payload_indices)

        reader = BitReader(header + manifest)
        _read_sizes(reader)
        frame_number = reader.read_golomb(_FRAME_NUMBER_ORDER)
        if reader.read_flag():
            offset = reader.read_golomb(_OFFSET_ORDER)
            gain = 2 ** (reader.read_signed_golomb(_GAIN_ORDER) / _GAIN_STEPS_PER_OCTAVE)
            ((frame_length, model, placement),) = read_records(reader, len(symbols))
            if not offset + len(symbols) <= frame_length <= MAX_FRAME_SYMBOL_COUNT:
                raise ValueError("the segment is outside its frame")
            variances = np.full(len(symbols), variance * gain**2)
            file = SymbolFile(symbols * gain, model, placement, variances)
            return Payload([file], frame_number, (offset, frame_length))

        files = []
        for count, model, placement in read_records(reader, len(symbols)):
            if count > len(symbols):
                raise ValueError("the frames overrun the payload")
            files.append(SymbolFile(symbols[:count], model, placement, np.full(count, variance)))
            symbols = symbols[count:]
        return Payload(files, frame_number)


ROBUST_PROFILE = FormatV2(
    name="robust",
    scrambler_seed=b"pcwt2 robust",
    preamble_length=96,
    pilot_spacing=12,
    acquisition_length=520,
    detection_gates=(0.13, 0.16),
    header_repetition_length=190,
    manifest_symbols_per_bit=2.5,
    postamble_length=48,
)
LIGHT_PROFILE = FormatV2(
    name="light",
    scrambler_seed=b"pcwt2 light",
    preamble_length=32,
    pilot_spacing=12,
    acquisition_length=200,
    detection_gates=(0.43, 0.43),
    header_repetition_length=0,
    manifest_symbols_per_bit=1,
    postamble_length=8,
)


def _read_sizes(reader: BitReader) -> tuple[int, int]:
    """The payload's symbols and the manifest's bytes."""
    if (version := reader.read_uint(_VERSION_BITS)) != FORMAT_VERSION:
        raise BurstError(f"it has format version {version}, and this pcwt reads 1 and 2")
    payload_count = reader.read_golomb(_COUNT_ORDER)
    if not 0 < payload_count <= MAX_PAYLOAD_SYMBOL_COUNT:
        raise ValueError(f"the payload has {payload_count} symbols")
    return payload_count, reader.read_uint(_MANIFEST_SIZE_BITS) if reader.read_flag() else 0


@lru_cache(maxsize=32)
def _build_layout(profile: FormatV2, payload_count: int, manifest_byte_count: int) -> FrameLayout:
    leading_payload_indices, header_indices = profile._leading_indices
    manifest_bits = count_input_bits(manifest_byte_count) if manifest_byte_count else 0
    manifest_count = round(manifest_bits * profile.manifest_symbols_per_bit)
    if payload_count + manifest_count > _MAX_SHORT_BURST_SYMBOL_COUNT:
        header_indices = profile.repeated_header_indices
    body_indices = profile.get_data_indices(
        len(header_indices) + _HEADER_PAYLOAD_SLOTS,
        max(payload_count - _HEADER_PAYLOAD_SLOTS, 0) + manifest_count,
    )
    manifest_indices, payload_indices = _split_evenly(body_indices, manifest_count)
    symbol_count = profile.acquisition_length
    if len(body_indices):
        symbol_count = int(body_indices[-1]) + 1 + profile.postamble_length
    return FrameLayout(
        symbol_count,
        profile.preamble_length,
        header_indices,
        np.concatenate([leading_payload_indices[:payload_count], payload_indices]),
        manifest_indices,
        manifest_byte_count,
    )


def _split_evenly(indices: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` evenly spaced entries of `indices`, and the other entries."""
    chosen = (2 * np.arange(count) + 1) * len(indices) // (2 * count)
    return indices[chosen], np.delete(indices, chosen)


def _estimate_payload(burst: EqualizerOutput, indices: np.ndarray) -> tuple[np.ndarray, float]:
    """The despread payload and its noise variance, which includes any damage."""
    symbols, variances, power, damaged_count = _gather_payload(
        burst.symbols, burst.variances, indices, burst.noise_variance
    )
    if damaged_count > _MAX_DAMAGED_FRACTION * len(indices):
        raise BurstError(DAMAGE_MESSAGE)
    if not damaged_count:
        # The payload was sent at unit power, so excess or missing power is unlocated damage.
        z_score = compute_energy_z_score(
            power, len(symbols), burst.noise_variance, burst.gain_error_variance
        )
        if abs(z_score) > DAMAGE_Z_SCORE:
            variances = variances + abs(power - 1 - burst.noise_variance)
    return despread_symbols(symbols, variances)


@jit_compile
def _gather_payload(
    symbols: np.ndarray, variances: np.ndarray, indices: np.ndarray, noise_variance: float
) -> tuple[np.ndarray, np.ndarray, float, int]:
    """The symbols and variances at `indices`, their mean power, and the count of damaged ones."""
    payload, payload_variances = np.empty(len(indices), np.complex64), np.empty(len(indices))
    energy, damaged_count = 0.0, 0
    for k, index in enumerate(indices):
        payload[k], payload_variances[k] = symbols[index], variances[index]
        energy += payload[k].real ** 2 + payload[k].imag ** 2
        damaged_count += variances[index] > noise_variance
    return payload, payload_variances, energy / len(indices), damaged_count

"""The metadata that replaces the sidecars in a version 2 burst. docs/burst-format.md has the bits.

A frame is described by how it differs from the one before, since a bit costs about two symbols.
"""

from collections.abc import Sequence
from math import frexp, ldexp
from typing import NamedTuple

from pcwt.coding.bit_fields import BitReader, BitWriter
from pcwt.geometry.normalization import NormalizationTransform
from pcwt.symbols import ModelId, SymbolFile

OBJECT_PRECISION_BITS = 16
"""Of the scale's mantissa, and of the center below the scale."""

_SCENE_PRECISION_BITS = 24
_MAX_OBJECT_SYMBOL_COUNT = 512
_HASH_DIGITS = 8
_COUNT_ORDER, _EXPONENT_ORDER, _WIDTH_ORDER = 4, 3, 5  # of the Exp-Golomb codes

Center = tuple[float, float, float]
ORIGIN = (0.0, 0.0, 0.0)


class FrameRecord(NamedTuple):
    symbol_count: int
    model: ModelId | None
    placement: NormalizationTransform | None


def write_records(writer: BitWriter, files: Sequence[SymbolFile]) -> None:
    """Describe these frames, in the order of their symbols in the payload."""
    previous_format, origin = None, ORIGIN
    for file in files:
        symbol_count = len(file.symbols)
        model_hash = int(file.model.hash[:_HASH_DIGITS], 16) if file.model else None
        if writer.write_flag((symbol_count, model_hash) != previous_format):
            writer.write_golomb(symbol_count, _COUNT_ORDER)
            writer.write_flag(model_hash is not None)
            if model_hash is not None:
                writer.write_uint(model_hash, 4 * _HASH_DIGITS)
        previous_format = symbol_count, model_hash
        writer.write_flag(file.placement is not None)
        if file.placement is not None:
            origin = _write_placement(writer, file.placement, origin, symbol_count)


def read_records(reader: BitReader, payload_symbol_count: int) -> list[FrameRecord]:
    """Read records until they cover the payload. Raises `ValueError` if they are malformed."""
    records = []
    symbol_count, model, origin = 0, None, ORIGIN
    while payload_symbol_count > 0:
        if reader.read_flag():
            symbol_count, model = reader.read_golomb(_COUNT_ORDER), read_model(reader)
        if not symbol_count:
            raise ValueError("a frame has no symbols")
        placement = _read_placement(reader, origin, symbol_count) if reader.read_flag() else None
        origin = placement.centre if placement else origin
        records.append(FrameRecord(symbol_count, model, placement))
        payload_symbol_count -= symbol_count
    return records


def read_model(reader: BitReader) -> ModelId | None:
    if not reader.read_flag():
        return None
    return ModelId(None, f"{reader.read_uint(4 * _HASH_DIGITS):0{_HASH_DIGITS}x}")


def read_center(reader: BitReader, origin: Center, step_exponent: int, width: int) -> Center:
    """Three offsets from `origin` of `width` bits each, in steps of 2^`step_exponent`."""
    x, y, z = (
        ldexp(
            _quantize(coordinate, step_exponent) + reader.read_uint(width) - 2 ** (width - 1),
            step_exponent,
        )
        for coordinate in origin
    )
    return x, y, z


def _get_precision_bits(symbol_count: int) -> int:
    is_object = symbol_count <= _MAX_OBJECT_SYMBOL_COUNT
    return OBJECT_PRECISION_BITS if is_object else _SCENE_PRECISION_BITS


def _write_placement(
    writer: BitWriter, placement: NormalizationTransform, origin: Center, symbol_count: int
) -> Center:
    """Returns the center as the receiver will decode it."""
    precision = _get_precision_bits(symbol_count)
    exponent = frexp(placement.scale)[1] - 1
    mantissa = _quantize(placement.scale, exponent - precision)
    if mantissa == 2 ** (precision + 1):
        exponent, mantissa = exponent + 1, mantissa // 2
    step_exponent = exponent - precision
    steps = [_quantize(coordinate, step_exponent) for coordinate in placement.centre]
    deltas = [new - _quantize(old, step_exponent) for new, old in zip(steps, origin, strict=True)]
    width = max(delta.bit_length() for delta in deltas) + 1

    writer.write_flag(placement.up == "y")
    writer.write_signed_golomb(exponent, _EXPONENT_ORDER)
    writer.write_uint(mantissa - 2**precision, precision)
    writer.write_golomb(width - 1, _WIDTH_ORDER)
    for delta in deltas:
        writer.write_uint(delta + 2 ** (width - 1), width)
    x, y, z = (ldexp(step, step_exponent) for step in steps)
    return x, y, z


def _read_placement(reader: BitReader, origin: Center, symbol_count: int) -> NormalizationTransform:
    precision = _get_precision_bits(symbol_count)
    is_y_up = reader.read_flag()
    step_exponent = reader.read_signed_golomb(_EXPONENT_ORDER) - precision
    scale = ldexp(2**precision + reader.read_uint(precision), step_exponent)
    if not scale:
        raise ValueError("the scale underflows")
    center = read_center(reader, origin, step_exponent, reader.read_golomb(_WIDTH_ORDER) + 1)
    return NormalizationTransform(center, scale, "y" if is_y_up else "z")


def _quantize(value: float, step_exponent: int) -> int:
    """`value` in steps of 2^`step_exponent`, with ties to even."""
    return round(ldexp(value, -step_exponent))

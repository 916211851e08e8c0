"""LAS and LAZ through laspy, which silently returns the remainder of a truncated file."""

import io
import struct
from pathlib import Path
from typing import Any

import laspy
import lazrs
import numpy as np

from pcwt.files.shapes.checks import (
    FormatError,
    check_byte_count,
    check_count_limit,
    check_declared_count,
)
from pcwt.files.shapes.colors import convert_intensity, normalize_colors
from pcwt.geometry.shape import Shape

_READ_BATCH_SIZE = 1_000_000
# The signature, the offset of the points and the number of variable-length records.
_HEADER = struct.Struct("<4s92xII")
_RECORD_BYTES = 54
# The LASzip compressor that writes one stream, without chunks or a chunk table.
_POINTWISE_COMPRESSOR = 1


def read_file(path: Path) -> Shape:
    size = path.stat().st_size
    _check_header(path, size)
    with path.open("rb") as stream:
        header = laspy.LasHeader.read_from(stream)
    source: Path | io.BytesIO = path
    if header.are_points_compressed:
        check_count_limit(header.point_count, "points")
        if _is_chunked(header) and not _has_chunk_table(path, header.offset_to_point_data, size):
            source = _StreamWithEmptyChunkTable(path.read_bytes(), header.offset_to_point_data)
    else:
        max_count = (size - header.offset_to_point_data) // header.point_format.size
        check_declared_count(header.point_count, max_count, "points")
    with laspy.open(source, read_evlrs=False, laz_backend=laspy.LazBackend.Lazrs) as reader:
        has_flags = header.version.minor > 0  # LAS 1.0 uses the same bit for the class.
        parts, record_count = [], 0
        try:
            for records in reader.chunk_iterator(_READ_BATCH_SIZE):
                parts.append(_extract_arrays(records, has_flags))
                record_count += len(records)
        except lazrs.LazrsError as error:
            raise FormatError(f"truncated or damaged in its compressed points ({error})") from None
    check_declared_count(header.point_count, record_count, "points")
    if not parts:
        raise FormatError("holds no points")
    points, intensity, colors = map(np.concatenate, zip(*parts, strict=True))
    if not len(points):
        raise FormatError(f"holds no points: all {header.point_count:,} are flagged Withheld")
    # Writers fill the fields that a point format requires, but that they do not use, with zeros.
    return Shape(
        points,
        colors=normalize_colors(colors) if colors.any() else None,
        intensity=convert_intensity(intensity),
    )


def _extract_arrays(records: laspy.ScaleAwarePointRecord, has_flags: bool) -> list[np.ndarray]:
    """Points (N, 3), intensity (N,) and colors (N, 3 or 0), without withheld (deleted) records."""
    points = np.stack([records.x, records.y, records.z], axis=1)
    colors = np.empty((len(points), 0), np.uint16)
    if "red" in records.point_format.dimension_names:
        colors = np.stack([records.red, records.green, records.blue], axis=1)
    arrays = [points, np.array(records.intensity), colors]
    is_withheld = np.asarray(records.withheld, bool)
    return [array[~is_withheld] for array in arrays] if has_flags and is_withheld.any() else arrays


def _check_header(path: Path, size: int) -> None:
    """laspy would loop over as many records as a damaged header declares."""
    with path.open("rb") as stream:
        start = stream.read(_HEADER.size)
    if not start.startswith(b"LASF"):
        raise FormatError("is not a LAS file: it does not begin with LASF")
    check_byte_count(_HEADER.size, size)
    _, offset, records = _HEADER.unpack(start)
    check_byte_count(offset, size)
    check_declared_count(records, offset // _RECORD_BYTES, "header records")


def _is_chunked(header: laspy.LasHeader) -> bool:
    laszip_record = header.vlrs[header.vlrs.index("LasZipVlr")]
    return int.from_bytes(laszip_record.record_data[:2], "little") != _POINTWISE_COMPRESSOR


def _has_chunk_table(path: Path, points_offset: int, size: int) -> bool:
    """Also validates the table's length: lazrs aborts the process if it cannot allocate it."""
    with path.open("rb") as stream:
        stream.seek(points_offset)
        table_offset = int.from_bytes(stream.read(8), "little", signed=True)
        if table_offset <= points_offset:
            # A writer that cannot seek appends the offset, and an interrupted one omits it.
            stream.seek(size - 8)
            table_offset = int.from_bytes(stream.read(8), "little", signed=True)
            if not points_offset < table_offset <= size - 16:
                return False
        check_byte_count(table_offset + 8, size)
        stream.seek(table_offset + 4)
        check_declared_count(int.from_bytes(stream.read(4), "little"), size, "chunks")
    return True


class _StreamWithEmptyChunkTable(io.BytesIO):
    """A LAZ file with the table that lazrs requires, though sequential decoding never uses it.

    The table is at a virtual offset past the end, so a truncated chunk cannot decode its bytes.
    """

    _TABLE_OFFSET = 2**48

    def __init__(self, data: bytes, points_offset: int) -> None:
        table_pointer = self._TABLE_OFFSET.to_bytes(8, "little")
        super().__init__(data[:points_offset] + table_pointer + data[points_offset + 8 :])

    def read(self, size: int | None = -1) -> bytes:
        return bytes(max(size or 0, 0)) if self.tell() >= self._TABLE_OFFSET else super().read(size)

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        memoryview(buffer).cast("B")[: len(data)] = data
        return len(data)

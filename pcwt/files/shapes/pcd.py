"""PCL's PCD through pypcd4.

It returns the remainder of a truncated file, rejects headers older than 0.7, `COUNT 0` and
punctuation in field names, and rounds text to the declared precision. So the header is validated
and normalized here first, and text is read in float64.
"""

import io
import re
import struct
from itertools import accumulate, compress
from pathlib import Path
from typing import Any

import numpy as np
from pypcd4 import Encoding, MetaData, PointCloud

from pcwt.files.shapes.checks import (
    FormatError,
    check_byte_count,
    check_count_limit,
    check_declared_count,
)
from pcwt.files.shapes.fields import (
    PACKED_COLOR,
    build_shape_from_fields,
    resolve_field_names,
    select_columns,
)
from pcwt.files.shapes.text import TextTable, decode_text, load_numeric_table
from pcwt.geometry.shape import Shape

_END = re.compile(rb"[\r\n]DATA[ \t]+\w+[ \t]*(\r*\n|\r|\Z)")
_FIELD_KEYS = ("FIELDS", "SIZE", "TYPE", "COUNT")
_SIZES = struct.Struct("<II")
_MAX_LZF_RATIO = 88  # three bytes expand to at most 264


def read_file(path: Path) -> Shape:
    data = path.read_bytes()
    if not (end := _END.search(data)):
        raise FormatError("is truncated or not a PCD file: it has no DATA line")
    lines = data[: end.end()].decode("utf-8-sig", errors="replace").splitlines()
    (names, header), body = _parse_header(lines), data[end.end() :]
    columns = select_columns(names)
    packed_name = resolve_field_names(names).get(PACKED_COLOR)
    if packed_name and header.size[columns[packed_name]] != 4:
        del columns[packed_name]
    if not header.points:
        raise FormatError("holds no points")
    if header.data == Encoding.ASCII:
        return _read_text(path, body, len(lines), header, columns)
    _check_binary(body, header)
    stream: Any = io.BytesIO(header.compose_header().encode() + body)
    records = PointCloud.from_fileobj(stream).pc_data
    # pypcd4 makes one record field of each value of a PCD field.
    value_names, starts = records.dtype.names or (), list(accumulate(header.count, initial=0))
    return build_shape_from_fields(
        {name: records[value_names[starts[i]]] for name, i in columns.items()}
    )


def _parse_header(lines: list[str]) -> tuple[list[str], MetaData]:
    """The names of the non-empty fields, and their header with placeholder names."""
    entries = {tokens[0]: tokens[1:] for line in lines if (tokens := line.split())}
    entries.pop("VERSION", None)
    entries.setdefault("COUNT", ["1"] * len(entries.get("FIELDS", ())))
    entries.setdefault("WIDTH", entries.get("POINTS", []))
    try:
        if len({len(entries[key]) for key in _FIELD_KEYS}) > 1:
            raise FormatError("bad header: FIELDS, SIZE, TYPE and COUNT differ in length")
        is_stored = [int(count) != 0 for count in entries["COUNT"]]
        entries |= {key: list(compress(entries[key], is_stored)) for key in _FIELD_KEYS}
        names = entries["FIELDS"]
        entries["FIELDS"] = [f"field{index}" for index in range(len(names))]
        return names, MetaData.parse_header([" ".join([key, *entries[key]]) for key in entries])
    except (ValueError, LookupError):
        raise FormatError(
            "bad header: FIELDS, SIZE, TYPE, POINTS or DATA is missing or invalid"
        ) from None


def _read_text(
    path: Path, body: bytes, header_line_count: int, header: MetaData, fields: dict[str, int]
) -> Shape:
    *starts, width = accumulate(header.count, initial=0)
    check_declared_count(width, len(body), "values per point")
    columns = [starts[field] for field in fields.values()]
    table = load_numeric_table(path, header_line_count, columns, width)
    if table is None or len(table) != header.points:
        text = TextTable(decode_text(body), header_line_count + 1)
        check_declared_count(header.points, len(text.rows), "points")
        if len(text.rows) > header.points:
            raise text.build_error(text.rows[header.points], "more rows than the header declares")
        table = text.parse_numbers(text.rows, columns, width)
    values = dict(zip(fields, table.T, strict=True))
    packed_name = resolve_field_names(fields).get(PACKED_COLOR)
    if packed_name and header.type[fields[packed_name]] != "F":
        values[packed_name] = values[packed_name].astype(np.int64)
    return build_shape_from_fields(values)


def _check_binary(body: bytes, header: MetaData) -> None:
    row_bytes = sum(size * count for size, count in zip(header.size, header.count, strict=True))
    if header.data == Encoding.BINARY:
        check_declared_count(header.points, len(body) // row_bytes, "points")
        return
    check_count_limit(header.points, "points")
    check_byte_count(_SIZES.size, len(body))
    compressed_size, uncompressed_size = _SIZES.unpack_from(body)
    check_byte_count(compressed_size, len(body) - _SIZES.size)
    if (
        uncompressed_size != header.points * row_bytes
        or uncompressed_size > compressed_size * _MAX_LZF_RATIO
    ):
        raise FormatError(f"damaged: its data is not the size of {header.points:,} points")

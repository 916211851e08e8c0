"""PLY clouds and meshes, in text or binary.

Parsed here because plyfile fails on a byte-order mark, a non-ASCII comment, 64-bit integers and
rows wrapped over lines, allocates whatever a header declares, and reads faces a value at a time.
"""

import re
import struct
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from pcwt.files.shapes.checks import FormatError, check_declared_count
from pcwt.files.shapes.faces import PolygonGroup, triangulate_faces
from pcwt.files.shapes.fields import (
    COLOR_CHANNELS,
    PACKED_COLOR,
    build_shape_from_fields,
    require_coordinates,
    select_columns,
)
from pcwt.files.shapes.ply_materials import (
    CORNER_UV_NAME,
    attach_materials,
    find_vertex_uv_names,
    has_face_materials,
)
from pcwt.files.shapes.text import TextTable, decode_text, load_numeric_table
from pcwt.geometry.polygons import triangulate_strip
from pcwt.geometry.shape import Shape

_START = re.compile(rb"(\xef\xbb\xbf)?\s*ply\s", re.IGNORECASE)
_END = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(\r*\n|\r|\Z)")
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_INDEX_LIST_NAMES = ("vertex_indices", "vertex_index")
_TYPE_ALIASES = {
    "char": "int8",
    "uchar": "uint8",
    "short": "int16",
    "ushort": "uint16",
    "int": "int32",
    "uint": "uint32",
    "half": "float16",
    "float": "float32",
    "double": "float64",
}
_TYPE_NAME = re.compile(r"u?int(8|16|32|64)|float(16|32|64)|[iu][1248]|f[248]")
_STRUCT_CODES = {"i8": "q", "u8": "Q"}  # NumPy's `l` is 4 bytes to `struct`.
_UNSIGNED_STRIP_RESTART = 2**32 - 1

# A list property is (rows, length), or an object array of rows if their lengths differ.
Fields = dict[str, np.ndarray]


@dataclass(frozen=True)
class _Property:
    """A scalar, or a list if it has a `length_type`. Types are NumPy codes without byte order."""

    name: str
    value_type: str
    length_type: str | None = None


@dataclass
class _Element:
    name: str
    count: int
    properties: list[_Property] = field(default_factory=list)

    @property
    def plural(self) -> str:
        return {"vertex": "vertices", "face": "faces"}.get(self.name, f"{self.name} rows")

    @property
    def names(self) -> list[str]:
        return [prop.name for prop in self.properties]

    @property
    def leading_scalars(self) -> list[str]:
        """The names before the first list, which are at the same index in every row."""
        return [prop.name for prop in takewhile(lambda p: not p.length_type, self.properties)]

    @property
    def index_list_name(self) -> str:
        for name in _INDEX_LIST_NAMES:
            if name in self.names:
                return name
        raise FormatError(f"bad header: its {self.plural} have no vertex_indices list")


@dataclass
class _Body:
    """`faces` is empty if the face element has no materials."""

    vertices: Fields = field(default_factory=dict)
    faces: Fields = field(default_factory=dict)
    polygons: list[PolygonGroup] = field(default_factory=list)


def read_file(path: Path) -> Shape:
    data = path.read_bytes()
    if not _START.match(data):
        raise FormatError("is not a PLY file: it does not begin with 'ply'")
    if not (end := _END.search(data)):
        raise FormatError("truncated: it ends before end_header")
    header = data[: end.end()].decode("utf-8-sig", errors="replace").splitlines()
    encoding, elements = _parse_header(header)
    if not any(element.name == "vertex" for element in elements):
        raise FormatError("holds no points")
    if encoding != "ascii":
        body = _read_binary(memoryview(data)[end.end() :], _BYTE_ORDERS[encoding], elements)
    elif vertices := _read_numeric_table(path, len(header), elements):
        body = _Body(vertices)
    else:
        body = _read_text(TextTable(decode_text(data[end.end() :]), len(header) + 1), elements)
    (vertex,) = (element for element in elements if element.name == "vertex")
    shape = build_shape_from_fields(_restore_color_types(body.vertices, vertex))
    if not body.polygons:
        return shape
    triangles = triangulate_faces(shape.points, body.polygons)
    mesh = replace(shape, faces=triangles.vertex_indices)
    return attach_materials(mesh, path, header, body.vertices, body.faces, triangles)


def _restore_color_types(vertices: Fields, element: _Element) -> Fields:
    """Convert colors that were declared as integers and parsed as floats, to keep their range."""
    field_names = require_coordinates(vertices)
    color_names = [field_names.get(name) for name in (*COLOR_CHANNELS, PACKED_COLOR)]
    return vertices | {
        prop.name: values.astype(np.int64)
        for prop in element.properties
        if prop.name in color_names
        and not prop.value_type.startswith("f")
        and (values := vertices[prop.name]).dtype == np.float64
        and not (values % 1).any()
    }


def _parse_header(lines: list[str]) -> tuple[str, list[_Element]]:
    """The encoding, and the elements that have rows."""
    encoding, elements = "", []
    for line_number, line in enumerate(lines, 1):
        try:
            match line.split():
                case ["format", name, _] if name in _BYTE_ORDERS:
                    encoding = name
                case ["element", name, count]:
                    elements.append(_Element(name, int(count)))
                case ["property", "list", length_type, value_type, name]:
                    types = _parse_type(value_type), _parse_type(length_type)
                    elements[-1].properties.append(_Property(name, *types))
                case ["property", value_type, name]:
                    elements[-1].properties.append(_Property(name, _parse_type(value_type)))
                case ["format" | "element" | "property", *_]:
                    raise ValueError
        except (ValueError, IndexError):
            raise FormatError(f"bad header: line {line_number} reads {line[:60]!r}") from None
    if not encoding:
        raise FormatError("bad header: it has no format line")
    if len({element.name for element in elements}) < len(elements):
        raise FormatError("bad header: two elements have the same name")
    return encoding, [e for e in elements if e.count and (e.properties or e.name == "vertex")]


def _parse_type(name: str) -> str:
    """The NumPy code, such as `f4`, of a PLY type. Raises `ValueError` for an unknown one."""
    name = _TYPE_ALIASES.get(name, name)
    if not _TYPE_NAME.fullmatch(name):
        raise ValueError(name)
    return np.dtype(name).str[1:]


def _read_numeric_table(
    path: Path, header_line_count: int, elements: list[_Element]
) -> Fields | None:
    """The fast path: the vertices of a file with only scalar vertex rows, or None."""
    vertex, *others = elements
    if others or vertex.leading_scalars != vertex.names:
        return None
    columns = select_columns(vertex.names)
    table = load_numeric_table(path, header_line_count, list(columns.values()), len(vertex.names))
    if table is None or len(table) != vertex.count:
        return None
    return dict(zip(columns, table.T, strict=True))


def _read_text(text: TextTable, elements: list[_Element]) -> _Body:
    """Line breaks may fall anywhere between values."""
    try:
        return _read_lines(text, elements)
    except FormatError as line_error:
        try:
            return _read_tokens(text.rows, elements)
        except FormatError as token_error:
            # Values are missing, and only line breaks inside rows explain so many lines.
            is_wrapped = len(text.rows) > sum(element.count for element in elements)
            if is_wrapped and str(token_error).startswith("truncated"):
                raise
            raise line_error from None
        except ValueError:
            raise line_error from None


def _read_lines(text: TextTable, elements: list[_Element]) -> _Body:
    """Read text with one row per line, which is faster and lets errors name the line."""
    body, start = _Body(), 0
    for element in elements:
        check_declared_count(element.count, len(text.rows) - start, element.plural)
        rows = text.rows[start : start + element.count]
        start += element.count
        scalars = element.leading_scalars
        if element.name == "vertex":
            selected = {*select_columns(element.names), *find_vertex_uv_names(element.names)}
            columns = {
                name: element.names.index(name) for name in element.names if name in selected
            }
            if max(columns.values()) < len(scalars):
                width = len(scalars) if scalars == element.names else None
                table = text.parse_numbers(rows, list(columns.values()), width)
                body.vertices = dict(zip(columns, table.T, strict=True))
            else:
                body.vertices = _read_tokens(rows, [element]).vertices
        elif element.name in ("face", "tristrips"):
            is_plain = element.name == "face" and not has_face_materials(element.names)
            if is_plain and element.names.index(element.index_list_name) == len(scalars):
                body.polygons += text.parse_polygons(rows, len(scalars))
            else:
                part = _read_tokens(rows, [element])
                body.faces |= part.faces
                body.polygons += part.polygons
    if start < len(text.rows):
        raise text.build_error(text.rows[start], "more rows than the header declares")
    return body


def _read_tokens(lines: list[str], elements: list[_Element]) -> _Body:
    """Read the values in `lines` as a binary body in which every type is float64."""
    values = np.array(" ".join(lines).split(), np.float64)
    float_elements = [
        replace(
            e, properties=[_Property(p.name, "f8", p.length_type and "f8") for p in e.properties]
        )
        for e in elements
    ]
    return _read_binary(values.data.cast("B"), "=", float_elements, padding=b"")


def _read_binary(
    data: memoryview, order: str, elements: list[_Element], padding: bytes = b"\0 \t\r\n"
) -> _Body:
    """Only bytes in `padding` may follow the last element."""
    body = _Body()
    for element in elements:
        if element.name == "vertex":
            require_coordinates(element.names)
        fields, size = _read_regular(data, order, element) or _read_irregular(data, order, element)
        data = data[size:]
        if element.name == "vertex":
            body.vertices = fields
        elif element.name == "face":
            body.faces = fields if has_face_materials(element.names) else {}
            body.polygons += _group_polygons(
                fields[element.index_list_name], fields.get(CORNER_UV_NAME)
            )
        elif element.name == "tristrips":
            triangles = _triangulate_strips(fields[element.index_list_name])
            body.polygons.append(PolygonGroup(triangles, np.zeros(len(triangles), np.int64)))
    if bytes(data).strip(padding):
        raise FormatError(f"holds {len(data):,} bytes more than its header declares")
    return body


def _read_regular(data: memoryview, order: str, element: _Element) -> tuple[Fields, int] | None:
    """The fields and their size in bytes, if every list is as long as in the first row."""
    layout: list[tuple] = []
    lengths = {}
    offset = min_row_size = 0
    for prop in element.properties:
        head = np.dtype(order + (prop.length_type or prop.value_type))
        min_row_size += head.itemsize
        if prop.length_type and offset + head.itemsize <= len(data):
            length = _check_list_length(
                np.frombuffer(data, head, 1, offset)[0].item(), data, element
            )
            lengths[f"{prop.name} length"] = length
            layout += [
                (f"{prop.name} length", head),
                (prop.name, order + prop.value_type, (length,)),
            ]
            offset += length * np.dtype(prop.value_type).itemsize
        else:
            layout.append((prop.name, head))
        offset += head.itemsize
    check_declared_count(element.count, len(data) // min_row_size, element.plural)
    rows = np.frombuffer(data, layout, min(element.count, len(data) // offset))
    if any((rows[name] != length).any() for name, length in lengths.items()):
        return None
    if len(rows) < element.count:  # truncated, unless the last few rows are shorter
        max_count = len(rows) + (len(data) - rows.nbytes) // min_row_size
        check_declared_count(element.count, max_count, element.plural)
        return None
    return {name: rows[name] for name in element.names}, rows.nbytes


def _read_irregular(data: memoryview, order: str, element: _Element) -> tuple[Fields, int]:
    """The fields and their size in bytes, read row by row."""
    readers = []
    for prop in element.properties:
        head_type = prop.length_type or prop.value_type
        head = struct.Struct(order + _STRUCT_CODES.get(head_type, np.dtype(head_type).char))
        list_type = np.dtype(order + prop.value_type) if prop.length_type else None
        readers.append(
            (head, list_type, np.empty(element.count, object if prop.length_type else float))
        )
    offset = 0
    try:
        for index in range(element.count):
            for head, list_type, column in readers:
                (value,) = head.unpack_from(data, offset)
                offset += head.size
                if list_type is not None:
                    length = _check_list_length(value, data, element)
                    value = np.frombuffer(data, list_type, length, offset)
                    offset += value.nbytes
                column[index] = value
    except (struct.error, ValueError):
        raise FormatError(
            f"truncated: it ends after {index:,} of its {element.count:,} {element.plural}"
        ) from None
    return {name: reader[-1] for name, reader in zip(element.names, readers, strict=True)}, offset


def _check_list_length(length: float, data: memoryview, element: _Element) -> int:
    if not 0 <= length <= len(data) or length % 1:
        raise FormatError(
            f"truncated or damaged: a list among its {element.plural} has length {length:g}"
        )
    return int(length)


def _triangulate_strips(strips: np.ndarray) -> np.ndarray:
    """Triangles (F, 3) of the rows of a `tristrips` element."""
    indices = np.concatenate([part for strip in strips for part in (strip, [-1])])
    return triangulate_strip(np.where(indices == _UNSIGNED_STRIP_RESTART, -1, indices))


def _group_polygons(corners: np.ndarray, uvs: np.ndarray | None) -> list[PolygonGroup]:
    """Group the rows of a list property by length, with their texture coordinates `uvs`."""
    if corners.ndim == 2:
        groups = [PolygonGroup(corners, np.arange(len(corners)))]
    else:
        sizes = np.array([len(polygon) for polygon in corners])
        group_indices = (np.flatnonzero(sizes == size) for size in np.unique(sizes))
        groups = [PolygonGroup(np.stack(list(corners[i])), i) for i in group_indices]
    if uvs is None or (uvs.ndim == 1 and uvs.dtype != object):
        return groups
    return [group._replace(uvs=_stack_uvs(uvs[group.face_indices], group)) for group in groups]


def _stack_uvs(rows: np.ndarray, group: PolygonGroup) -> np.ndarray | None:
    """Texture coordinates (P, corners, 2). Those of a row of another length are NaN."""
    value_count = 2 * group.vertex_indices.shape[1]
    if rows.ndim == 1:
        missing = np.full(value_count, np.nan)
        rows = np.stack([row if len(row) == value_count else missing for row in rows])
    return rows.reshape(*group.vertex_indices.shape, 2) if rows.shape[1] == value_count else None

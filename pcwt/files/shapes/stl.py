"""STL in binary or text, through trimesh, which reads a truncated file as a smaller mesh."""

import io
import re
from pathlib import Path

import numpy as np
from trimesh.exchange.stl import load_stl_ascii, load_stl_binary

from pcwt.files.shapes.checks import FormatError, check_declared_count
from pcwt.files.shapes.text import decode_text
from pcwt.geometry.matching import find_first_occurrences
from pcwt.geometry.shape import Shape

_HEADER_BYTES = 84
_TRIANGLE_BYTES = 50
_NORMAL = re.compile(r"normal(\s+(?!outer)\S+){0,3}")
_SOLID = re.compile(r"^[ \t]*(end)?solid\b.*", re.MULTILINE)


def read_file(path: Path) -> Shape:
    data = path.read_bytes()
    # Binary headers often begin with "solid" too, but a count below 2**24 has a zero byte.
    is_binary = b"\0" in data[: _HEADER_BYTES + _TRIANGLE_BYTES]
    vertices = _read_binary_vertices(data) if is_binary else _read_text_vertices(decode_text(data))
    unique_indices, faces = np.unique(find_first_occurrences(vertices), return_inverse=True)
    return Shape(vertices[unique_indices], faces.reshape(-1, 3))


def _read_binary_vertices(data: bytes) -> np.ndarray:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise FormatError("is UTF-16 text; save it as UTF-8")
    triangle_count = int.from_bytes(data[_HEADER_BYTES - 4 : _HEADER_BYTES], "little")
    check_declared_count(
        triangle_count, (len(data) - _HEADER_BYTES) // _TRIANGLE_BYTES, "triangles"
    )
    size = _HEADER_BYTES + triangle_count * _TRIANGLE_BYTES
    if len(data) - size >= _TRIANGLE_BYTES and data[size:].strip(b"\0 \r\n"):
        raise FormatError(
            f"holds more than the {triangle_count:,} triangles that its header declares"
        )
    return (
        load_stl_binary(io.BytesIO(data[:size]))["vertices"] if triangle_count else np.empty((0, 3))
    )


def _read_text_vertices(text: str) -> np.ndarray:
    text = text.lower().replace("\r", "\n")
    ends = _SOLID.findall(text)
    if not ends:
        raise FormatError("is not an STL file: it is text without a solid")
    if not ends[-1]:
        raise FormatError("truncated: it ends before endsolid")
    # trimesh finds keywords inside names, and logs a traceback for a normal such as 1.#QNAN.
    body = _NORMAL.sub("", _SOLID.sub("", text))
    if not (facet_count := body.count("endfacet")):
        return np.empty((0, 3))
    vertices = load_stl_ascii(io.BytesIO(f"solid\n{body}\nendsolid\n".encode()))["vertices"]
    if len(vertices) != 3 * facet_count:
        raise FormatError(f"damaged: its {facet_count:,} facets have {len(vertices):,} vertices")
    return vertices

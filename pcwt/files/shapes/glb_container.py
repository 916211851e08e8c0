"""The GLB container: its JSON document, and the arrays that its accessors describe."""

import base64
import json
import re
import struct
from typing import Any

import numpy as np

from pcwt.files.shapes.checks import FormatError, check_byte_count, check_declared_count

Json = dict[str, Any]

_HEADER = struct.Struct("<4sIII4s")
_CHUNK_HEADER = struct.Struct("<I4s")
_COMPONENT_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_COMPRESSION_EXTENSION = re.compile(r"draco|meshopt|compression")
# The extensions that are implemented, and those that cannot move a vertex.
_SUPPORTED_EXTENSION = re.compile(
    r"EXT_mesh_gpu_instancing|KHR_mesh_quantization|KHR_node_visibility"
    r"|material|texture|light|technique|animation|metadata|xmp|unlit|gaussian_splatting$"
)


class Container:
    """A parsed GLB file. `document` is its glTF JSON."""

    def __init__(self, data: bytes) -> None:
        if not data.startswith(b"glTF"):
            raise FormatError("is not a GLB file: it does not begin with glTF")
        if len(data) < _HEADER.size:
            raise FormatError("truncated: it ends inside its header")
        _, version, size, json_size, _ = _HEADER.unpack_from(data)
        if version != 2:
            raise FormatError(f"is glTF version {version}; export it as glTF 2.0")
        check_byte_count(size, len(data))
        json_end = _HEADER.size + json_size
        self.document: Json = json.loads(data[_HEADER.size : json_end].rstrip(b"\0"))
        self._binary_chunk = memoryview(data)[json_end + _CHUNK_HEADER.size :]
        self._file_size = len(data)
        self._embedded_buffers: dict[int, memoryview] = {}
        for extension in self.document.get("extensionsRequired", ()):
            if _SUPPORTED_EXTENSION.search(extension):
                continue
            if _COMPRESSION_EXTENSION.search(extension):
                raise FormatError(f"is compressed with {extension}; export it without compression")
            raise FormatError(f"requires the unsupported extension {extension[:60]!r}")

    def get_item(self, collection: str, index: int) -> Json:
        """Item `index` of a top-level array such as `nodes`."""
        items = self.document.get(collection, ())
        if not 0 <= index < len(items):
            raise FormatError(f"damaged: {collection}[{index}] does not exist")
        return items[index]

    def read_accessor(self, index: int) -> np.ndarray:
        """An accessor's values (count, components), with sparse values and normalization."""
        accessor = self.get_item("accessors", index)
        dtype = np.dtype(_COMPONENT_TYPES[accessor["componentType"]])
        shape = accessor["count"], _COMPONENT_COUNTS[accessor["type"]]
        check_declared_count(shape[0], self._file_size, "values")
        if "bufferView" in accessor:
            values = self._read_view(accessor, shape, dtype)
        else:
            values = np.zeros(shape, dtype)
        if sparse := accessor.get("sparse"):
            index_type = np.dtype(_COMPONENT_TYPES[sparse["indices"]["componentType"]])
            indices = self._read_view(sparse["indices"], (sparse["count"], 1), index_type)[:, 0]
            values = values.copy()
            values[indices] = self._read_view(sparse["values"], (len(indices), shape[1]), dtype)
        if accessor.get("normalized") and dtype.kind != "f":
            return np.maximum(values / np.iinfo(dtype).max, -1)
        return values

    def read_image(self, index: int) -> bytes | str:
        """The encoded bytes of an embedded image, or the URI of an external one."""
        image = self.get_item("images", index)
        if "bufferView" in image:
            byte_count = self.get_item("bufferViews", image["bufferView"])["byteLength"]
            return self._read_view(image, (byte_count, 1), np.dtype("u1")).tobytes()
        uri = image["uri"]
        return base64.b64decode(uri.partition(",")[2]) if uri.startswith("data:") else uri

    def _read_view(self, reference: Json, shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
        """The array at the `bufferView` and `byteOffset` of `reference`, without a copy."""
        view = self.get_item("bufferViews", reference["bufferView"])
        buffer, start = self._get_buffer(view["buffer"]), view.get("byteOffset", 0)
        check_byte_count(start + view["byteLength"], len(buffer))
        strides = view.get("byteStride") or shape[1] * dtype.itemsize, dtype.itemsize
        data = buffer[start : start + view["byteLength"]]
        return np.ndarray(shape, dtype, data, reference.get("byteOffset", 0), strides)

    def _get_buffer(self, index: int) -> memoryview:
        uri = self.get_item("buffers", index).get("uri")
        if uri is None:
            if index:
                raise FormatError(f"damaged: buffers[{index}] has no data")
            return self._binary_chunk
        if not uri.startswith("data:"):
            raise FormatError(f"refers to the external buffer {uri[:60]!r}; export a single file")
        if index not in self._embedded_buffers:
            self._embedded_buffers[index] = memoryview(base64.b64decode(uri.partition(",")[2]))
        return self._embedded_buffers[index]

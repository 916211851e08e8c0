"""A line of metadata that shows that pcwt wrote a file, and that nobody has edited it since.

A writer stores `format_signature(...)` in a comment or metadata field, and passes the serialized
file through `sign_content`. docs/outputs.md defines the text.
"""

import hashlib
import os
import re
import zlib
from pathlib import Path

from pcwt.files.ownership import Provenance

_PLACEHOLDER = b"0" * 64
_PATTERN = re.compile(rb"pcwt:([a-z-]+):(\d{0,4}):([0-9a-f]{64})")
# A signature lies within this distance of either end, so a large foreign file is not read whole.
_SEARCH_BYTES = 1 << 18


def format_signature(kind: str, directory_depth: int | None = None) -> str:
    """The signature with a placeholder for its digest. `kind` matches `[a-z-]+`."""
    depth = "" if directory_depth is None else directory_depth
    return f"pcwt:{kind}:{depth}:{_PLACEHOLDER.decode()}"


def sign_content(content: bytes) -> bytes:
    """`content` with its SHA-256 in place of the signature's placeholder."""
    return _replace_digest(content, hashlib.sha256(content).hexdigest().encode())


def read_signature(path: Path, kind: str) -> Provenance | None:
    """None unless the file has a signature of this `kind` whose digest matches its content."""
    with path.open("rb") as stream:
        head = stream.read(_SEARCH_BYTES)
        stream.seek(max(stream.seek(0, os.SEEK_END) - _SEARCH_BYTES, len(head)))
        match = _PATTERN.search(head + stream.read())
    if match is None or match[1].decode() != kind:
        return None
    content = path.read_bytes()
    if sign_content(_replace_digest(content, _PLACEHOLDER)) != content:
        return None
    return Provenance(int(match[2]) if match[2] else None)


def _replace_digest(content: bytes, digest: bytes) -> bytes:
    match = _PATTERN.search(content)
    if match is None:
        raise ValueError("content has no signature")
    head, tail = content[: match.start(3)] + digest, content[match.end(3) :]
    if content.startswith(b"\x89PNG"):  # The signature ends a text chunk, whose CRC follows.
        tail = zlib.crc32(head[head.rindex(b"tEXt") :]).to_bytes(4) + tail[4:]
    return head + tail

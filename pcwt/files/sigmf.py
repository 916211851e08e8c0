"""SigMF metadata, for pairs and archives.

The sigmf package is not used: it loads a compressed archive into memory, and takes longer to import
than a short capture takes to demodulate. The tests check both directions against it.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pcwt.errors import PcwtError
from pcwt.files.ownership import OutputKind, Provenance

META_SUFFIX, DATA_SUFFIX = ".sigmf-meta", ".sigmf-data"
ARCHIVE_SUFFIXES = (".sigmf", ".sigmf.gz", ".sigmf.xz")

_DIGEST_KEY = "pcwt:samples_sha256"
_DATATYPE_PATTERN = re.compile(r"c(?:([iu])(8)|([iu])(16|32)_([lb])e|(f)(32|64)_([lb])e)")


@dataclass(frozen=True)
class SigmfMetadata:
    """What is needed to read the samples."""

    component_dtype: np.dtype
    dataset_name: str | None
    """The data file's name, if it is not the metadata's with `DATA_SUFFIX`."""
    headers: list[tuple[int, int]]
    """A sample index, and the number of bytes before that sample that are not samples."""
    trailing_byte_count: int
    sample_rate_hz: float | None
    samples_per_symbol: float | None

    def list_byte_ranges(self, file_size: int) -> list[tuple[int, int]]:
        """The start and stop of each run of samples in a data file of this size."""
        ranges, start, skipped = [], 0, 0
        for sample_index, byte_count in self.headers:
            stop = sample_index * 2 * self.component_dtype.itemsize + skipped
            ranges.append((start, stop))
            start, skipped = stop + byte_count, skipped + byte_count
        end = file_size - self.trailing_byte_count
        return [(low, min(high, end)) for low, high in [*ranges, (start, end)] if low < end]


def parse_metadata(text: bytes, path: Path) -> SigmfMetadata:
    """Raises `PcwtError`, naming `path`, for metadata whose samples pcwt would misread."""
    try:
        metadata = json.loads(text)
        fields = metadata["global"]
        datatype = fields["core:datatype"]
        if not (match := _DATATYPE_PATTERN.fullmatch(datatype)):
            raise PcwtError(f"{path}: holds {datatype}, and pcwt reads complex samples")
        kind, bit_count, *byte_order = filter(None, match.groups())
        if fields.get("core:num_channels", 1) != 1:
            raise PcwtError(f"{path}: holds several channels, and pcwt reads one")
        extensions = fields.get("core:extensions")
        for extension in extensions if isinstance(extensions, list) else ():
            if not extension.get("optional", True) and extension["name"] != "pcwt":
                raise PcwtError(
                    f"{path}: requires the SigMF extension {extension['name']}, which pcwt does "
                    "not support"
                )
        dataset_name = fields.get("core:dataset")
        if dataset_name is not None and not re.fullmatch(r"[^/\\\0]+", dataset_name):
            raise ValueError("core:dataset must be a file name without a directory")
        first_index = _get_count(fields, "core:offset")
        headers = [
            (max(_get_count(capture, "core:sample_start") - first_index, 0), byte_count)
            for capture in metadata.get("captures", ())
            if (byte_count := _get_count(capture, "core:header_bytes"))
        ]
        return SigmfMetadata(
            np.dtype(f"{'>' if byte_order == ['b'] else '<'}{kind}{int(bit_count) // 8}"),
            dataset_name,
            sorted(headers),
            _get_count(fields, "core:trailing_bytes"),
            _get_rate(fields, "core:sample_rate"),
            _get_rate(fields, "pcwt:samples_per_symbol"),
        )
    except KeyError as error:
        raise PcwtError(f"{path}: not SigMF metadata: it has no {error}") from error
    except (AttributeError, TypeError, ValueError, OverflowError) as error:
        raise PcwtError(f"{path}: not SigMF metadata: {error}") from error


def _get_count(fields: dict[str, Any], key: str) -> int:
    value = fields.get(key, 0)
    if value != int(value) or value < 0:
        raise ValueError(f"{key} must be a non-negative integer")
    return int(value)


def _get_rate(fields: dict[str, Any], key: str) -> float | None:
    return float(fields[key]) if fields.get(key) else None


def format_metadata(
    component_dtype: np.dtype,
    sample_rate_hz: float,
    extension: dict[str, float],
    samples_sha256: str,
    bursts: Sequence[tuple[int, int]],
) -> bytes:
    """Metadata with the pcwt `extension`, and an annotation for each burst's start and length."""
    bit_count = 8 * component_dtype.itemsize
    metadata = {
        "global": {
            "core:version": "1.2.0",
            "core:datatype": f"c{component_dtype.kind}{bit_count}{'_le' if bit_count > 8 else ''}",
            "core:sample_rate": sample_rate_hz,
            "core:recorder": "pcwt",
            "core:extensions": [{"name": "pcwt", "version": "1.1.0", "optional": True}],
            **{f"pcwt:{name}": value for name, value in extension.items()},
            _DIGEST_KEY: samples_sha256,
        },
        "captures": [{"core:sample_start": 0}],
        "annotations": [
            {"core:sample_start": start, "core:sample_count": count, "core:label": "pcwt burst"}
            for start, count in bursts
        ],
    }
    return json.dumps(metadata, indent=2).encode() + b"\n"


def get_sigmf_paths(path: Path) -> tuple[Path, Path]:
    """The metadata and data files of a recording, from either one's name or their common stem."""
    return path.with_suffix(META_SUFFIX), path.with_suffix(DATA_SUFFIX)


def _read_provenance(path: Path) -> Provenance | None:
    """The metadata identifies the samples by digest or, from pcwt 0.1.0, by count."""
    meta_path, data_path = get_sigmf_paths(path)
    metadata = json.loads(meta_path.read_bytes())
    if metadata["global"]["core:recorder"] != "pcwt":
        return None
    if not data_path.exists():
        is_unmodified = True
    elif _DIGEST_KEY in metadata["global"]:
        with data_path.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        is_unmodified = digest == metadata["global"][_DIGEST_KEY]
    else:
        sample_count = sum(burst["core:sample_count"] for burst in metadata["annotations"])
        is_unmodified = data_path.stat().st_size == sample_count * np.dtype("<c8").itemsize
    return Provenance() if is_unmodified else None


RECORDING_OUTPUT = OutputKind(
    "an unmodified recording that pcwt wrote",
    _read_provenance,
    lambda path: get_sigmf_paths(path)[::-1],
)

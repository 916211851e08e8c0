"""Sources of baseband samples: raw files, pipes, SigMF pairs and archives, and WAV files."""

import lzma
import sys
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np

from pcwt.errors import PcwtError
from pcwt.files.sample_formats import COMPONENT_DTYPES, SampleFormat, read_sample_chunks
from pcwt.files.sigmf import (
    ARCHIVE_SUFFIXES,
    DATA_SUFFIX,
    META_SUFFIX,
    SigmfMetadata,
    get_sigmf_paths,
    parse_metadata,
)

STANDARD_STREAM = Path("-")
"""As a path, standard input or standard output."""

RAW_SUFFIXES: dict[str, SampleFormat] = {f".{name}": name for name in COMPONENT_DTYPES}
RAW_SUFFIXES[".cfile"] = "cf32"

_WAV_CHUNK_SAMPLES = 2**15


@dataclass(frozen=True)
class Recording:
    read_chunks: Callable[[], Iterator[np.ndarray]]
    """Yields complex64 chunks in order."""
    path: Path
    """The file that holds the samples."""
    sample_rate_hz: float | None = None
    samples_per_symbol: float | None = None
    """Each if the metadata gives it."""


def is_stream(path: Path) -> bool:
    """Whether `path` is a standard stream, a FIFO or a device, which has no end in advance."""
    return path == STANDARD_STREAM or (path.exists() and not path.is_file() and not path.is_dir())


def open_recording(path: Path, sample_format: SampleFormat | None = None) -> Recording:
    """Open a capture by its suffix. `sample_format` is that of raw samples with any other name."""
    name = path.name.lower()
    if not name.endswith((META_SUFFIX, DATA_SUFFIX, *ARCHIVE_SUFFIXES, ".wav")):
        return _open_raw(path, sample_format or RAW_SUFFIXES.get(path.suffix.lower()))
    if sample_format is not None:
        raise PcwtError(f"{path}: states its own format, so leave out `sample_format`")
    if name.endswith((META_SUFFIX, DATA_SUFFIX)):
        return _open_sigmf_pair(path)
    _check_file(path)
    return _open_wav(path) if name.endswith(".wav") else _open_sigmf_archive(path)


def _check_file(path: Path) -> None:
    if not path.is_file():
        raise PcwtError(f"{path}: no such file")
    if not path.stat().st_size:
        raise PcwtError(f"{path}: the file is empty")


def _open_raw(path: Path, sample_format: SampleFormat | None) -> Recording:
    if sample_format is None:
        suffixes = ", ".join([META_SUFFIX, ARCHIVE_SUFFIXES[0], ".wav", *RAW_SUFFIXES])
        raise PcwtError(
            f"{path}: pass `sample_format` for raw samples, unless the name ends in {suffixes}"
        )
    if not is_stream(path):
        _check_file(path)

    def read_chunks() -> Iterator[np.ndarray]:
        # Unbuffered, so that a read returns what has arrived.
        is_stdin = path == STANDARD_STREAM
        with open(
            sys.stdin.fileno() if is_stdin else path, "rb", 0, closefd=not is_stdin
        ) as stream:
            yield from read_sample_chunks(stream, COMPONENT_DTYPES[sample_format])

    return Recording(read_chunks, path)


def _open_sigmf_pair(path: Path) -> Recording:
    meta_path, data_path = get_sigmf_paths(path)
    _check_file(meta_path)
    metadata = parse_metadata(meta_path.read_bytes(), meta_path)
    if metadata.dataset_name is not None:
        data_path = meta_path.parent / metadata.dataset_name
    _check_file(data_path)

    def read_chunks() -> Iterator[np.ndarray]:
        with data_path.open("rb") as stream:
            yield from _read_dataset(stream, data_path.stat().st_size, metadata)

    return Recording(read_chunks, data_path, metadata.sample_rate_hz, metadata.samples_per_symbol)


def _open_sigmf_archive(path: Path) -> Recording:
    with _open_tar(path) as archive:
        members = {PurePosixPath(member.name): member for member in archive if member.isfile()}
        # macOS adds a hidden file of attributes for each member.
        names = [n for n in members if n.suffix == META_SUFFIX and not n.name.startswith("._")]
        if len(names) != 1:
            raise PcwtError(f"{path}: holds {len(names)} recordings, and pcwt reads one")
        metadata = parse_metadata(_open_member(archive, members[names[0]]).read(), path)
    data_name = names[0].parent / (metadata.dataset_name or names[0].stem + DATA_SUFFIX)
    if (member := members.get(data_name)) is None:
        raise PcwtError(f"{path}: the archive has no {data_name}")

    def read_chunks() -> Iterator[np.ndarray]:
        with _open_tar(path) as archive:
            yield from _read_dataset(_open_member(archive, member), member.size, metadata)

    return Recording(read_chunks, path, metadata.sample_rate_hz, metadata.samples_per_symbol)


@contextmanager
def _open_tar(path: Path) -> Iterator[tarfile.TarFile]:
    try:
        with tarfile.open(path) as archive:
            yield archive
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise PcwtError(f"{path}: truncated, or not a SigMF archive") from error


def _open_member(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    stream = archive.extractfile(member)
    assert stream is not None  # `member` is a regular file
    return stream


def _read_dataset(stream: IO[bytes], size: int, metadata: SigmfMetadata) -> Iterator[np.ndarray]:
    for start, stop in metadata.list_byte_ranges(size):
        stream.seek(start)
        yield from read_sample_chunks(stream, metadata.component_dtype, stop - start)


def _open_wav(path: Path) -> Recording:
    import soundfile

    try:
        header = soundfile.info(path)
    except soundfile.LibsndfileError as error:
        raise PcwtError(f"{path}: not a valid WAV file: {error.error_string}") from error
    if header.channels != 2:
        raise PcwtError(f"{path}: has {header.channels} channels, and I and Q need 2")

    def read_chunks() -> Iterator[np.ndarray]:
        for block in soundfile.blocks(path, _WAV_CHUNK_SAMPLES, dtype="float32"):
            yield block.view(np.complex64).ravel()

    return Recording(read_chunks, path, float(header.samplerate))

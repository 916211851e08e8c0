"""Destinations of baseband samples: SigMF pairs, raw files and pipes."""

import hashlib
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from pcwt.errors import PcwtError
from pcwt.files.atomic import check_outputs_differ_from_inputs, open_atomic, write_pair
from pcwt.files.ownership import OutputKind, claim_files
from pcwt.files.recordings import RAW_SUFFIXES, STANDARD_STREAM, is_stream
from pcwt.files.sample_formats import COMPONENT_DTYPES, SampleFormat, encode_samples
from pcwt.files.sigmf import (
    DATA_SUFFIX,
    META_SUFFIX,
    RECORDING_OUTPUT,
    format_metadata,
    get_sigmf_paths,
)

RAW_SAMPLES_OUTPUT = OutputKind(
    "known to be pcwt's (raw samples cannot record their writer)", lambda path: None
)

_SILENCE_BLOCK_SAMPLES = 2**16


class SampleWriter:
    def __init__(
        self, stream: IO[bytes], path: Path, dtype: np.dtype, is_pipe: bool = False
    ) -> None:
        self.path = path
        self.is_pipe = is_pipe
        """Whether another program reads the samples as they are written."""
        self.sample_count = 0
        self._stream, self._dtype = stream, dtype
        self._silence = encode_samples(np.zeros(_SILENCE_BLOCK_SAMPLES), dtype)

    def write_burst(self, samples: np.ndarray) -> None:
        self._write_bytes(encode_samples(samples, self._dtype))

    def write_silence(self, sample_count: int) -> None:
        for start in range(0, sample_count, _SILENCE_BLOCK_SAMPLES):
            self._write_bytes(self._silence[: (sample_count - start) * 2 * self._dtype.itemsize])

    def _write_bytes(self, data: bytes) -> None:
        remaining = memoryview(data)
        while remaining:  # A signal can shorten a write to a pipe.
            remaining = remaining[self._stream.write(remaining) :]
        self.sample_count += len(data) // (2 * self._dtype.itemsize)


class _SigmfWriter(SampleWriter):
    """Also collects the digest and the annotations."""

    def __init__(self, stream: IO[bytes], path: Path, dtype: np.dtype) -> None:
        super().__init__(stream, path, dtype)
        self.digest = hashlib.sha256()
        self.bursts: list[tuple[int, int]] = []

    def write_burst(self, samples: np.ndarray) -> None:
        self.bursts.append((self.sample_count, len(samples)))
        super().write_burst(samples)

    def _write_bytes(self, data: bytes) -> None:
        self.digest.update(data)
        super()._write_bytes(data)


@contextmanager
def open_sample_writer(
    path: Path,
    sample_format: SampleFormat | None,
    sample_rate_hz: float,
    extension: dict[str, float],
    *,
    inputs: Iterable[Path] = (),
    force: bool = False,
) -> Iterator[SampleWriter]:
    """Open a stream, a SigMF pair or a raw file. A file is put in place when the block ends.

    `sample_format` defaults to the suffix's, or cf32. `extension` has the pcwt fields of SigMF.
    """
    suffix_format = RAW_SUFFIXES.get(path.suffix.lower())
    if sample_format and suffix_format and sample_format != suffix_format:
        raise PcwtError(f"{path}: its suffix contradicts `sample_format={sample_format}`")
    dtype = COMPONENT_DTYPES[sample_format or suffix_format or "cf32"]
    if is_stream(path):
        is_stdout = path == STANDARD_STREAM
        with open(
            sys.stdout.fileno() if is_stdout else path, "wb", 0, closefd=not is_stdout
        ) as pipe:
            if pipe.isatty():
                raise PcwtError(f"{path}: is a terminal; pipe the samples to a program or a file")
            mode = os.fstat(pipe.fileno()).st_mode
            yield SampleWriter(pipe, path, dtype, stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))
    elif path.is_dir():
        raise PcwtError(f"{path}: is a directory; name the recording, such as burst{META_SUFFIX}")
    elif path.suffix in (META_SUFFIX, DATA_SUFFIX, ""):
        meta_path, data_path = get_sigmf_paths(path)
        check_outputs_differ_from_inputs(inputs, [meta_path, data_path])
        with (
            claim_files([meta_path], RECORDING_OUTPUT, force),
            write_pair(path, RECORDING_OUTPUT, force) as (data, meta),
        ):
            yield (writer := _SigmfWriter(data, meta_path, dtype))
            digest = writer.digest.hexdigest()
            meta.write(format_metadata(dtype, sample_rate_hz, extension, digest, writer.bursts))
    elif suffix_format or (sample_format and path.suffix.lower() not in (".wav", ".sigmf")):
        check_outputs_differ_from_inputs(inputs, [path])
        with claim_files([path], RAW_SAMPLES_OUTPUT, force), open_atomic(path) as stream:
            yield SampleWriter(stream, path, dtype)
    else:
        suffixes = ", ".join([META_SUFFIX, *RAW_SUFFIXES])
        raise PcwtError(f"{path}: the name of a recording must end in {suffixes}")

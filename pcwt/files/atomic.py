"""Atomic writes, and the check that no output replaces an input."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from pcwt.errors import PcwtError
from pcwt.files.locking import lock_output
from pcwt.files.ownership import OutputKind, check_regular_file, check_replaceable, get_file_id

_PAIR_LOCK_TIMEOUT_SECONDS = 60


class _CheckedWriter(io.BufferedWriter):
    """A stream that flushes each write, so that a full disk raises in that call."""

    def write(self, data: Any, /) -> int:
        byte_count = super().write(data)
        self.flush()
        return byte_count

    def fileno(self) -> int:
        # Given a descriptor, `numpy.save` writes through C and misses a failure of the last block.
        raise io.UnsupportedOperation("fileno")


@contextmanager
def open_atomic(path: str | Path) -> Iterator[BinaryIO]:
    """Yield a stream whose bytes replace `path` only if the block ends without an error.

    They go to a hidden file beside the target, so a kill or a full disk leaves an earlier
    output intact. Missing directories are created, and a symbolic link is written through.
    In nested blocks, no file is renamed unless all writes so far succeeded.
    """
    target = Path(os.path.realpath(path))
    partial_path = target.parent / f".pcwt-{os.urandom(6).hex()}.partial"
    try:
        check_regular_file(Path(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        with _CheckedWriter(io.FileIO(partial_path, "x")) as stream:
            yield stream
        partial_path.replace(target)
    except OSError as error:
        raise PcwtError(f"{path}: cannot be written ({error.strerror or error})") from error
    finally:
        with suppress(OSError):
            partial_path.unlink()


@contextmanager
def write_pair(path: Path, kind: OutputKind, force: bool) -> Iterator[tuple[BinaryIO, BinaryIO]]:
    """Yield streams for the data file and the metadata file that `kind.list_members` names.

    Neither a kill nor a concurrent writer can leave the data without its own metadata: writers
    are serialized, and the data is removed before the metadata is replaced, and renamed last.
    """
    data_path, metadata_path = kind.list_members(path)
    with lock_output(data_path, "pair", _PAIR_LOCK_TIMEOUT_SECONDS):
        check_replaceable(path, kind, force)
        with open_atomic(data_path) as data, open_atomic(metadata_path) as metadata:
            yield data, metadata
            Path(os.path.realpath(data_path)).unlink(missing_ok=True)


def check_outputs_differ_from_inputs(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """Raise if an output is one of the inputs, under any spelling or link."""
    sources = {get_file_id(path): path for path in inputs if path.exists()}
    for output in outputs:
        target = Path(os.path.realpath(output))
        if target.exists() and (source := sources.get(get_file_id(target))):
            raise PcwtError(f"{output}: would replace the input {source}; choose another output")

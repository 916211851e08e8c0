"""Recursive listing of the files with given suffixes."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from pcwt.errors import PcwtError

# Metadata files of archivers, file managers and data sets.
_IGNORED_NAME_PATTERN = re.compile(
    r"\..*|~\$.*|__MACOSX|__pycache__|\$RECYCLE\.BIN|@eaDir"
    r"|(readme|licen[cs]e|filelist|(train|test)_files|.*shape_names"
    r"|modelnet\d+_(train|test))\.txt",
    re.IGNORECASE,
)


def list_files(
    root: Path, suffixes: Collection[str], *, skip_unreadable: bool = False
) -> list[Path]:
    """The sorted files below `root` with one of `suffixes`, except those with ignored names."""

    def handle_error(error: OSError) -> None:
        if not skip_unreadable:
            raise PcwtError(f"{error.filename}: cannot be listed ({error.strerror})")

    paths, visited = [], set()
    for parent, subdirectories, names in os.walk(root, onerror=handle_error, followlinks=True):
        directory = Path(parent)
        if (real_path := directory.resolve()) in visited:  # a cycle of symbolic links
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(
            name for name in subdirectories if not _IGNORED_NAME_PATTERN.fullmatch(name)
        )
        paths += [
            directory / name
            for name in sorted(names)
            if name.lower().endswith(tuple(suffixes)) and not _IGNORED_NAME_PATTERN.fullmatch(name)
        ]
    return paths

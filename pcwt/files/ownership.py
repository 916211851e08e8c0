"""Which existing files a run may replace or remove. docs/outputs.md states the rules.

A format declares an `OutputKind`, and its writer calls `check_replaceable`. A command enters
`claim_files` or `claim_directory` before its long work, and calls `remove_stale` on the claim
once it has written its first result.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pcwt.errors import PcwtError
from pcwt.files.listing import list_files
from pcwt.files.locking import lock_output


@dataclass(frozen=True)
class Provenance:
    """What a file records about the pcwt run that wrote it."""

    directory_depth: int | None = None
    """Its depth below that run's output directory, from 0. None if the output was a file."""


@dataclass(frozen=True)
class OutputKind:
    """A kind of output, and how to recognize one that pcwt wrote."""

    description: str
    """Completes "is not ...", such as "a symbol file that pcwt wrote"."""
    read_provenance: Callable[[Path], Provenance | None]
    """For a foreign file, returns None or raises what a parser raises."""
    list_members: Callable[[Path], Sequence[Path]] = lambda path: [path]
    """The files that make up one output, in the order in which they are removed."""

    def get_provenance(self, path: Path) -> Provenance | None:
        """None unless `path` is an unmodified output of this kind."""
        try:
            return self.read_provenance(path)
        except Exception:  # Parsers raise many types on a file that is not theirs.
            return None

    def remove_output(self, path: Path) -> None:
        for member in self.list_members(path):
            member.unlink(missing_ok=True)


def match_header(description: str, header: bytes) -> OutputKind:
    """The kind of output that is recognized by containing `header` in its first 4,096 bytes."""

    def read_provenance(path: Path) -> Provenance | None:
        with path.open("rb") as stream:
            return Provenance() if header in stream.read(4096) else None

    return OutputKind(description, read_provenance)


def check_replaceable(path: Path, kind: OutputKind, force: bool = False) -> None:
    """Raise unless `path` is unused, is an earlier output of this `kind`, or `force` is set."""
    members = [
        member for member in kind.list_members(path) if Path(os.path.realpath(member)).exists()
    ]
    for member in members:
        check_regular_file(member)
    if members and not force and kind.get_provenance(path) is None:
        raise PcwtError(
            f"{members[0]}: exists, and is not {kind.description}; choose another output, "
            "or pass `force=True` to replace it"
        )


def check_regular_file(path: Path) -> None:
    """Raise if `path` exists as a directory, a device or a pipe."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        file_type = "a directory" if target.is_dir() else "not a regular file"
        raise PcwtError(f"{path}: cannot be written, because it is {file_type}")


def get_file_id(path: Path) -> tuple[int, int]:
    """The device and inode, which are equal for every name of one file."""
    status = path.stat()
    return status.st_dev, status.st_ino


@dataclass
class Claim:
    """One run's exclusive right to its outputs."""

    kind: OutputKind
    earlier_outputs: list[Path] = field(default_factory=list)
    """Outputs of earlier runs that could be mistaken for this run's."""
    directory: Path | None = None
    """The output directory, if the run fills one."""

    def get_directory_depth(self, path: Path) -> int | None:
        """The `Provenance.directory_depth` to record in the output `path`."""
        return None if self.directory is None else len(path.relative_to(self.directory).parts) - 1

    def remove_stale(self, written: Sequence[Path]) -> None:
        """Remove the earlier outputs except `written`. A run that wrote nothing removes nothing."""
        if not written or not self.earlier_outputs:
            return
        # Compared by inode, because the file system may ignore case.
        written_ids = set(map(get_file_id, written))
        for path in self.earlier_outputs:
            is_rewritten = path.exists() and get_file_id(path) in written_ids
            if not is_rewritten and self.kind.get_provenance(path):
                self.kind.remove_output(path)
        self.earlier_outputs.clear()


@contextmanager
def claim_files(paths: Iterable[Path], kind: OutputKind, force: bool = False) -> Iterator[Claim]:
    """Lock each path against other runs, and check that it may be replaced."""
    with ExitStack() as locks:
        for path in paths:
            locks.enter_context(lock_output(path))
            check_replaceable(path, kind, force)
        yield Claim(kind)


@contextmanager
def claim_directory(
    directory: Path,
    outputs: Sequence[Path],
    kind: OutputKind,
    inputs: Iterable[Path] = (),
    force: bool = False,
) -> Iterator[Claim]:
    """Lock `directory`, check that `outputs` may be replaced, and find the stale outputs in it.

    Files that an earlier run wrote into this same directory are stale. Any other output of this
    `kind` could be mistaken for this run's, but was written separately: it is rejected. With
    `force`, it is stale if it is beside an output, and ignored otherwise. `inputs` are never stale.
    """
    with lock_output(directory, is_directory=True):
        root, claim = directory.resolve(), Claim(kind, directory=directory)
        planned = {path.resolve() for path in outputs}
        input_paths = {path.resolve() for path in inputs}
        output_directories = {root, *(path.parent for path in planned)}
        for path in outputs:
            check_replaceable(path, kind, force)
        suffixes = {path.suffix.lower() for path in outputs}
        for path in list_files(directory, suffixes, skip_unreadable=True):
            target = path.resolve()
            if target in input_paths or not target.is_file():
                continue
            if (provenance := kind.get_provenance(path)) is None:
                continue
            depth = provenance.directory_depth
            if target in planned:
                if not path.is_symlink():  # A link is written through, so it must stay.
                    claim.earlier_outputs.append(path)
            elif (depth is not None and target.parents[depth : depth + 1] == (root,)) or (
                force and target.parent in output_directories
            ):
                claim.earlier_outputs.append(path)
            elif not force:
                raise PcwtError(
                    f"{path}: is the output of another run, and could be mistaken for this run's; "
                    f"move or delete it, or choose an output directory other than {directory}"
                )
        yield claim

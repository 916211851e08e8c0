"""Job planning and error collection for commands that take a file or a directory."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TypeVar

from pcwt.cli.terminal import print_diagnostic, substitute_flags
from pcwt.errors import PcwtError, prefix_message
from pcwt.files.atomic import check_outputs_differ_from_inputs
from pcwt.files.listing import list_files
from pcwt.files.ownership import Claim, OutputKind, claim_directory, claim_files

Input = TypeVar("Input")
Job = tuple[Path, Path]
"""An input and its output."""


def find_files(source: Path, suffixes: Collection[str]) -> list[Path]:
    """The file `source`, or the sorted files below that directory with lower-case `suffixes`."""
    if not source.exists():
        raise PcwtError(f"{source}: no such file or directory")
    if not source.is_dir():
        return [source]
    files = list_files(source, suffixes)
    if not files:
        raise PcwtError(f"{source}: the directory has no {', '.join(sorted(suffixes))} files")
    return files


def plan_jobs(source: Path, output: Path, suffixes: Collection[str], new_suffix: str) -> list[Job]:
    """Pair each input with its output, rejecting any output that would replace an input.

    A directory's outputs keep their relative paths and stems. Inputs that would share an output
    keep their suffixes too: `a.ply` and `a.off` give `a.ply.npy` and `a.off.npy`.
    """
    inputs = find_files(source, suffixes)
    if not source.is_dir():
        outputs = [output / (source.stem + new_suffix) if output.is_dir() else output]
    elif output.is_file():
        raise PcwtError(f"{output}: is a file, but the output of a directory must be a directory")
    else:
        resolved_output = output.resolve()
        if source.resolve() in resolved_output.parents:  # an earlier run's outputs are not inputs
            inputs = [
                path for path in inputs if resolved_output not in path.resolve().parents
            ] or inputs
        stems = _get_distinct_stems([path.relative_to(source) for path in inputs])
        outputs = [output / (stem + new_suffix) for stem in stems]
    check_outputs_differ_from_inputs(inputs, outputs)
    return list(zip(inputs, outputs, strict=True))


def claim_jobs(
    source: Path, output: Path, jobs: list[Job], kind: OutputKind, force: bool
) -> AbstractContextManager[Claim]:
    """Claim the outputs that `plan_jobs` chose: the directory `output` if `source` is one."""
    inputs, outputs = zip(*jobs, strict=True)
    if source.is_dir():
        return claim_directory(output, outputs, kind, inputs, force)
    return claim_files(outputs, kind, force)


def split_into_batches(jobs: list[Job], batch_size: int) -> list[list[Job]]:
    return [jobs[start : start + batch_size] for start in range(0, len(jobs), batch_size)]


def check_sidecar_option(source: Path, meta: Path | None) -> None:
    """Reject `--meta` with a directory, whose files would all get one cloud's placement."""
    if meta is not None and source.is_dir():
        raise PcwtError(f"{source}: is a directory, but --meta describes one file")


@contextmanager
def prefix_errors_with_path(path: Path) -> Iterator[None]:
    """Make any error that a user can cause inside the block name this file."""
    try:
        yield
    except (PcwtError, OSError) as error:
        raise PcwtError(prefix_message(path, error)) from error


class ErrorCollector:
    """Lets a command continue with the other files after an invalid one.

    Wrap each step on each file in `with errors.catch(path)`, then call `raise_if_failed`.
    """

    def __init__(self, file_count: int) -> None:
        self._file_count = file_count
        self._failed_paths: set[Path] = set()

    @contextmanager
    def catch(self, *paths: Path) -> Iterator[None]:
        """Report an error in the block for `paths`, and continue. With one file, raise it."""
        try:
            yield
        except (PcwtError, OSError) as error:
            if self._file_count == 1:
                raise PcwtError(prefix_message(paths[0], error)) from error
            for path in paths:
                print_diagnostic(substitute_flags(f"error: {prefix_message(path, error)}"))
            self._failed_paths.update(paths)

    def read_inputs(
        self, jobs: Iterable[Job], read: Callable[[Path], Input]
    ) -> Iterator[tuple[Job, Input]]:
        """Lazily pair each job with its input, reporting and skipping those that fail to read."""
        for job in jobs:
            with self.catch(job[0]):
                content = read(job[0])
            if job[0] not in self._failed_paths:
                yield job, content

    def raise_if_failed(self) -> None:
        """Raise if any file failed, so that the exit status is not 0."""
        if self._failed_paths:
            raise PcwtError(f"{len(self._failed_paths)} of {self._file_count} files failed")


def _get_distinct_stems(paths: list[Path]) -> list[str]:
    """Drop each path's suffix, unless that makes two equal when case is ignored."""
    stems = [str(path.with_suffix("")) for path in paths]
    while True:
        stem_counts = Counter(stem.casefold() for stem in stems)
        distinct_stems = [
            str(path) if stem_counts[stem.casefold()] > 1 else stem
            for path, stem in zip(paths, stems, strict=True)
        ]
        if distinct_stems == stems:
            return stems
        stems = distinct_stems

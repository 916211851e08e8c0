"""Concurrent writing of a batch of outputs."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from pcwt.cli.batch_jobs import ErrorCollector
from pcwt.cli.terminal import print_result
from pcwt.files.ownership import Claim

# Replacing a file can wait milliseconds for the disk, which is longer than coding its cloud.
_THREAD_COUNT = 4


class PendingOutput(NamedTuple):
    """An output's input path, own path, writer, and the line to print once it is written."""

    source: Path
    path: Path
    write: Callable[..., None]
    """Takes the keywords `force` and `directory_depth`."""
    line: str


def write_outputs(
    outputs: Sequence[PendingOutput], errors: ErrorCollector, claim: Claim, force: bool
) -> None:
    """Write `outputs`, print each one's line or error in order, and remove stale outputs."""
    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        futures = [
            pool.submit(
                output.write, force=force, directory_depth=claim.get_directory_depth(output.path)
            )
            for output in outputs
        ]
    results = list(zip(outputs, futures, strict=True))
    claim.remove_stale([output.path for output, future in results if not future.exception()])
    for output, future in results:
        with errors.catch(output.source):
            future.result()
            print_result(output.line)

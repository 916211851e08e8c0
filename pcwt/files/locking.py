"""Exclusive locks on output paths. The operating system releases them when a process dies."""

import errno
import hashlib
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from pcwt.errors import PcwtError

_POLL_INTERVAL_SECONDS = 0.005


@contextmanager
def lock_output(
    path: Path, scope: str = "run", timeout_seconds: float = 0, *, is_directory: bool = False
) -> Iterator[None]:
    """Hold an exclusive lock on `path`. Locks with different `scope` are independent.

    The lock is a hidden file beside `path`, or inside it if `is_directory`. It is removed on
    exit, with any directory that was created for it and is still empty.
    """
    target = Path(os.path.realpath(path), "*" if is_directory else "")
    name_digest = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]
    lock_path = target.parent / f".pcwt-{name_digest}.{scope}.lock"
    new_directories = list(takewhile(lambda parent: not os.path.lexists(parent), target.parents))
    deadline = time.monotonic() + timeout_seconds
    try:
        while (descriptor := _try_acquire(lock_path)) is None:
            if time.monotonic() >= deadline:
                raise PcwtError(
                    f"{path}: another pcwt run is writing it; wait for that run, "
                    "or choose another output"
                )
            time.sleep(_POLL_INTERVAL_SECONDS)
    except OSError as error:
        raise PcwtError(f"{path}: cannot be written ({error.strerror})") from error
    try:
        yield
    finally:
        with suppress(OSError):
            lock_path.unlink()
        os.close(descriptor)
        with suppress(OSError):
            for directory in new_directories:
                directory.rmdir()


def _try_acquire(lock_path: Path) -> int | None:
    """The descriptor that holds the lock, or None if another descriptor holds it."""
    while True:
        lock_path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(lock_path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            _lock_descriptor(descriptor)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                os.close(descriptor)
                return None
            return descriptor  # The file system has no locks, which must not prevent writing.
        # The previous holder unlinks the file on release, and a lock on that inode is void.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), lock_path.stat()):
                return descriptor
        os.close(descriptor)


def _lock_descriptor(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

"""A progress bar that appears only if an encoding takes long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pcwt.cli.notes import print_note

_DELAY_SECONDS = 2.0
_LOG_INTERVAL_SECONDS = 10.0


@contextmanager
def show_progress(description: str) -> Iterator[Callable[[float], None]]:
    """Yield a callback for the fraction done. If stderr is no terminal, it prints a few lines."""
    from rich.console import Console
    from rich.progress import Progress

    progress = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = progress.add_task(description, total=1)
    is_terminal = sys.stderr.isatty()
    due = time.monotonic() + (_DELAY_SECONDS if is_terminal else _LOG_INTERVAL_SECONDS)

    def report_progress(fraction: float) -> None:
        nonlocal due
        progress.update(task, completed=fraction)
        if fraction >= 1:
            stop_bar()
        elif time.monotonic() >= due and is_terminal:
            progress.start()
        elif time.monotonic() >= due:
            due = time.monotonic() + _LOG_INTERVAL_SECONDS
            print_note(f"{description}: {fraction:.0%}")

    def stop_bar() -> None:
        if progress.live.is_started:
            progress.stop()

    try:
        yield report_progress
    finally:
        stop_bar()

"""A line of progress on stderr."""

import shutil
import sys
import time

_LOG_INTERVAL_SECONDS = 10


class StatusLine:
    """On a terminal it is rewritten in place. Elsewhere a changed line is printed periodically."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._text = ""
        self._logged_at = time.monotonic()

    def show(self, text: str) -> None:
        if text == self._text:
            return
        if self._is_terminal:
            self.clear()
            self._text = text
            self._write(text[: shutil.get_terminal_size().columns - 1])
        elif time.monotonic() - self._logged_at >= _LOG_INTERVAL_SECONDS:
            self._text, self._logged_at = text, time.monotonic()
            self._write(text + "\n")

    def clear(self) -> None:
        """Call this before printing anything else."""
        if self._is_terminal and self._text:
            self._write("\r\x1b[K")
            self._text = ""

    def _write(self, text: str) -> None:
        print(text, end="", file=sys.stderr, flush=True)

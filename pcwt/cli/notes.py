"""Messages that are neither results nor errors."""

from pcwt.cli.terminal import print_diagnostic


def print_note(message: str) -> None:
    print_diagnostic(f"note: {message}")

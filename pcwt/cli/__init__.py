"""The command line: one module per command, each with a `run_command`. Only it prints."""

import functools
import gc
import inspect
import io
import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any

import typer

from pcwt.cli.terminal import escape_controls, substitute_flags
from pcwt.errors import PcwtError

COMMANDS = (
    "encode",
    "channel",
    "decode",
    "simulate",
    "compare",
    "info",
    "bench",
    "train",
    "modulate",
    "demodulate",
    "transmit",
    "receive",
)

app = typer.Typer(
    help="Send a 3D point cloud over a noisy radio channel in a handful of complex symbols.",
    epilog="Example: pcwt simulate chair.ply -n 16 --snr 5 -o out.ply",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _translate_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Make the errors of `command` name flags where the library names parameters."""

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        try:
            command(**arguments)
        except PcwtError as error:
            error.args = (substitute_flags(str(error)),)
            raise

    return run_command


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"pcwt {version('pcwt')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version and exit."
        ),
    ] = False,
) -> None:
    pass


def _register_command(name: str) -> None:
    command = import_module(f"pcwt.cli.{name}").run_command
    # An explicit summary is wrapped, whereas one derived from the docstring is truncated.
    summary = inspect.cleandoc(command.__doc__).partition("\n\n")[0]
    app.command(name, short_help=summary)(_translate_errors(command))


for name in COMMANDS:
    _register_command(name)


def main() -> None:
    # Idle threads of torch and NumPy spin for milliseconds. On a busy machine they occupy the
    # cores of working threads, and a command takes ten times as long. NumPy's matrices are small
    # here, so it needs no threads. Both libraries read these settings as they load.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # torch and Numba create about 400,000 long-lived objects. Garbage collection of them, during
    # import and at exit, would be a third of a short command.
    gc.set_threshold(1_000_000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a file name's characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="pcwt")
    except (PcwtError, OSError) as error:
        sys.exit(escape_controls(f"error: {error}"))
    finally:
        gc.freeze()

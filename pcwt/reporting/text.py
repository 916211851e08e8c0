"""Escaping of user-supplied names of shapes, classes and models."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO


def escape_surrogates(text: str) -> str:
    """Backslash-escape the bytes of a file name that are not valid UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def write_csv(file: BinaryIO, columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> None:
    """Write CSV, prefixing an apostrophe to text that a spreadsheet would parse as a formula."""
    stream = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
    writer = csv.writer(stream)
    writer.writerow(columns)
    writer.writerows([_format_cell(row[column]) for column in columns] for row in rows)
    stream.detach()


def _format_cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.7g}"
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value

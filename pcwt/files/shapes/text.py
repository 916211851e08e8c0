"""Rows of numbers in text, parsed by NumPy, with errors that name the line."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pcwt.files.shapes.checks import FormatError
from pcwt.files.shapes.colors import normalize_colors
from pcwt.files.shapes.faces import PolygonGroup

# A "#" that starts no comment: non-finite numbers from Visual C++, and spreadsheet errors.
_WINDOWS_NAN = re.compile(r"#(?<=1\.#)(QNAN|SNAN|IND|INF)\d*")
_CELL_ERROR = re.compile(r"#(N/A\b|(DIV/0|VALUE|REF|NUM|NULL|NAME)[!?])")


def decode_text(data: bytes) -> str:
    """A file's text. Bytes that are not UTF-8 are tolerated in comments and headers."""
    if b"\0" in data:
        raise FormatError("is not a shape in UTF-8 text; if it is UTF-16, save it as UTF-8")
    return data.decode("utf-8-sig", errors="replace").replace("\N{MINUS SIGN}", "-")


def is_number(token: str) -> bool:
    try:
        float(token)
    except ValueError:
        return False
    return token.isascii() and "_" not in token  # Python reads these forms and NumPy does not


class TextTable:
    """The `lines` of a text and, as `rows`, those that are neither blank nor `#` comments."""

    def __init__(self, text: str, first_line: int = 1) -> None:
        if "#" in text:
            text = _CELL_ERROR.sub(r"\1", _WINDOWS_NAN.sub("e999", text))  # 1.e999 is infinite
        self.first_line = first_line
        self.lines = text.splitlines()
        self.rows = list(filter(str.strip, self.lines))
        if "#" in text:
            self.rows = [row for row in self.rows if "#" not in row or row.lstrip()[0] != "#"]

    def build_error(self, row: str, cause: str) -> FormatError:
        return FormatError(f"line {self.lines.index(row) + self.first_line}: {cause}")

    def parse_numbers(
        self,
        rows: Sequence[str],
        columns: Sequence[int],
        width: int | None = None,
        delimiter: str | None = None,
    ) -> np.ndarray:
        """The ascending `columns` of `rows` in float64. `width` is the required row length."""
        if not rows or not columns:
            return np.empty((len(rows), len(columns)))
        try:
            return _load_columns(rows, columns, width, delimiter=delimiter).reshape(
                len(rows), len(columns)
            )
        except ValueError:
            for row in rows:
                if cause := _describe_row_error(
                    row.partition("#")[0].split(delimiter), columns, width
                ):
                    suffix = ", so the file may be truncated" if row is self.rows[-1] else ""
                    raise self.build_error(row, cause + suffix) from None
            raise

    def parse_polygons(self, rows: Sequence[str], column: int = 0) -> list[PolygonGroup]:
        """Polygons from rows that give a vertex count in `column`, then the indices."""
        sizes = np.nan_to_num(self.parse_numbers(rows, [column])[:, 0], nan=-1)
        groups = []
        for size in np.unique(sizes):
            row_indices = np.flatnonzero(sizes == size)
            group = (
                rows if len(row_indices) == len(rows) else [rows[i] for i in row_indices.tolist()]
            )
            if not 0 <= size <= len(group[0]) or size % 1:
                raise self.build_error(group[0], "does not begin with the face's vertex count")
            polygons = self.parse_numbers(group, range(column + 1, column + 1 + int(size)))
            groups.append(PolygonGroup(polygons, row_indices))
        return groups


def parse_trailing_colors(rows: Sequence[str], column: int) -> np.ndarray | None:
    """The optional RGB values (N, 3) from `column` on, in 0..1. A row without them is white.

    None if no row has them, judging by at most about 1,000 evenly spaced rows.
    """

    def has_color(row: str) -> bool:
        tokens = row.partition("#")[0].split()[column : column + 3]
        return len(tokens) == 3 and all(map(is_number, tokens))

    if not any(map(has_color, rows[:: max(len(rows) // 1000, 1)])):
        return None
    columns = range(column, column + 3)
    try:
        return normalize_colors(_load_columns(rows, columns, None))
    except ValueError:
        indices = [index for index, row in enumerate(rows) if has_color(row)]
        colors = np.ones((len(rows), 3), np.float32)
        colors[indices] = normalize_colors(_load_columns([rows[i] for i in indices], columns, None))
        return colors


def load_numeric_table(
    path: Path,
    skip_line_count: int,
    columns: Sequence[int],
    width: int | None,
    delimiter: str | None = None,
) -> np.ndarray | None:
    """As `TextTable.parse_numbers` in half the time, for a file after `skip_line_count` lines.

    None if any line is not a row of numbers; `TextTable` then parses the file or reports the cause.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # about a file without rows
            return _load_columns(
                path,
                columns,
                width,
                delimiter=delimiter,
                skiprows=skip_line_count,
                comments=None,
                encoding="utf-8-sig",
            )
    except ValueError:
        return None


def _load_columns(
    source: Path | Sequence[str], columns: Sequence[int], width: int | None, **options: Any
) -> np.ndarray:
    if width is None:
        return np.loadtxt(source, usecols=columns, ndmin=2, **options)
    # Zero-length fields make NumPy count the other columns without parsing them.
    fields = [(str(i), "f8" if i in columns else "U0") for i in range(width)]
    return np.loadtxt(source, fields, ndmin=1, **options).view(np.float64).reshape(-1, len(columns))


def _describe_row_error(tokens: list[str], columns: Sequence[int], width: int | None) -> str | None:
    for column in columns:
        if column < len(tokens) and not is_number(token := tokens[column].strip()):
            return f"{token[:30]!r} is not a number" if token else f"value {column + 1} is empty"
    if len(tokens) <= columns[-1] or width not in (None, len(tokens)):
        return f"has {len(tokens)} values where {width or columns[-1] + 1} are expected"
    return None

"""Points as text columns (XYZ, PTS, TXT, CSV), as programs and spreadsheets save them."""

import re
from contextlib import suppress
from pathlib import Path

from pcwt.files.shapes.checks import FormatError, check_declared_count
from pcwt.files.shapes.dialect import check_decimal_commas, find_delimiter, remove_quotes
from pcwt.files.shapes.header import find_column_layout
from pcwt.files.shapes.text import TextTable, decode_text, is_number, load_numeric_table
from pcwt.geometry.shape import Shape

_HEAD_LENGTH = 20_000
_TOKEN = re.compile(r'[^\s,;|"]+')
_EMPTY_ROW_CHARACTERS = ' \t,;|"'


def read_file(path: Path) -> Shape:
    source = decode_text(path.read_bytes())
    with suppress(FormatError):
        if shape := _read_numeric_table(path, source):
            return shape
    return _read_general_table(source)


def _read_numeric_table(path: Path, source: str) -> Shape | None:
    """The fast path for a large numeric table, with the layout inferred from its first rows."""
    if not (head := source[: source.find("\n", _HEAD_LENGTH) + 1]):
        return None
    text = TextTable(head)
    header_lines, rows = _split_header(text, _find_first_data_line(text))
    delimiter = find_delimiter(rows)
    layout = find_column_layout(text, header_lines, rows, delimiter)
    start = head.find(layout.rows[0])
    if any(character != delimiter and source.find(character, start) >= 0 for character in '#",'):
        return None
    table = load_numeric_table(
        path, head.count("\n", 0, start), layout.columns, layout.width, delimiter
    )
    if table is None or _parse_count_line(header_lines) not in (None, len(table)):
        return None
    return layout.build_shape(table)


def _read_general_table(source: str) -> Shape:
    text = TextTable(source)
    start = _find_first_data_line(text)
    header_lines, rows = _split_header(text, start)
    delimiter = find_delimiter(rows)
    uses_semicolons = delimiter == ";"
    if '"' in source:
        text, delimiter = remove_quotes(text, delimiter), ";"
        header_lines, rows = _split_header(text, start)
    if delimiter != "," and "," in source:
        check_decimal_commas(text, rows, uses_semicolons)
        data_lines = "\n".join(text.lines[start:]).replace(",", ".")
        text = TextTable("\n".join([*text.lines[:start], data_lines]))
        header_lines, rows = _split_header(text, start)
    if (count := _parse_count_line(header_lines)) is not None:
        rows = _remove_count_lines(count, rows)
    return find_column_layout(text, header_lines, rows, delimiter).read_shape(text, delimiter)


def _split_header(text: TextTable, start: int) -> tuple[list[str], list[str]]:
    """The lines above line `start`, comments included, and the rows from there on."""
    header_lines = [line for line in text.lines[:start] if line.strip(_EMPTY_ROW_CHARACTERS)]
    rows = text.rows[text.rows.index(text.lines[start]) :]
    return header_lines, [row for row in rows if row.strip(_EMPTY_ROW_CHARACTERS)]


def _find_first_data_line(text: TextTable) -> int:
    for index, line in enumerate(text.lines):
        if _is_data_row(line):
            return index
    raise FormatError("is not a point cloud: no line holds x, y and z as numbers")


def _is_data_row(row: str) -> bool:
    """A row with a mistyped value is data too, so that it is reported and not skipped."""
    if row.lstrip().startswith(("//", "%")):
        return False
    tokens = _TOKEN.findall(row.partition("#")[0])
    token_types = "".join("n" if is_number(token) else "-" for token in tokens)
    return "nnn" in token_types or (
        token_types.count("n") >= 2 and 2 * token_types.count("n") > len(token_types)
    )


def _parse_count_line(header_lines: list[str]) -> int | None:
    """The number of points, if the last header line is one integer, as in PTS."""
    last = header_lines[-1].strip(_EMPTY_ROW_CHARACTERS) if header_lines else ""
    return int(last) if last.isdecimal() else None


def _remove_count_lines(first_count: int, rows: list[str]) -> list[str]:
    """Validate the count line above each scan of a PTS file, and remove those lines."""
    points = [row for row in rows if not row.strip().isdecimal()]
    declared_count = first_count + sum(int(row) for row in rows if row.strip().isdecimal())
    check_declared_count(declared_count, len(points), "points")
    if declared_count < len(points):
        raise FormatError(
            f"holds {len(points):,} points, but its count line says {declared_count:,}"
        )
    return points

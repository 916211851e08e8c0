"""Selection of a text table's coordinate columns, by header or else by position."""

import re
from dataclasses import dataclass

import numpy as np

from pcwt.files.shapes.checks import FormatError
from pcwt.files.shapes.dialect import SAMPLE_ROW_COUNT
from pcwt.files.shapes.fields import (
    COLOR_CHANNELS,
    COORDINATES,
    NORMALS,
    build_shape_from_columns,
    build_shape_from_fields,
    resolve_field_names,
)
from pcwt.files.shapes.text import TextTable, is_number
from pcwt.geometry.shape import Shape

_UNIT = re.compile(r"\s*(\(.*?\)|\[.*?\])")
_LEADING_ZERO = re.compile(r",0\d|(?<![^,])-0,")
_NAME_SEPARATOR = re.compile(r"[\s,;|]+")
_ID_NAME = re.compile(r"(\w+_|point|pt|node|vertex)?(id|idx|index|no|nr|number)", re.IGNORECASE)
# ID, position, color, reprojection error, and pairs of an image ID and a keypoint index.
_COLMAP_ROW = re.compile(r"\s*\d+(\s+\S+){3}(\s+\d{1,3}){3}\s+\S+(\s+\d+\s+\d+)*\s*")
_MIN_ID_COUNT = 8
_GEOMETRY = (*COORDINATES, *NORMALS)


@dataclass(frozen=True)
class ColumnLayout:
    """Rows of `width` values, the ascending `columns` to read, and their `field_names` if known.

    `width` is None if the rows end in a list of varying length.
    """

    rows: list[str]
    width: int | None
    columns: list[int]
    field_names: list[str] | None = None

    def build_shape(self, table: np.ndarray) -> Shape:
        """The cloud in the values (N, columns) that were read."""
        if self.field_names is None:
            return build_shape_from_columns(table)
        return build_shape_from_fields(dict(zip(self.field_names, table.T, strict=True)))

    def read_shape(self, text: TextTable, delimiter: str | None) -> Shape:
        """Parse `rows`. A named attribute that is not a number, such as an empty cell, is 0."""
        try:
            table = text.parse_numbers(self.rows, self.columns, self.width, delimiter)
        except FormatError:
            if self.field_names is None:
                raise
            columns = dict(zip(self.field_names, self.columns, strict=True))
            required = {field: columns.pop(field) for field in list(columns) if field in _GEOMETRY}
            table = text.parse_numbers(self.rows, list(required.values()), self.width, delimiter)
            fields = dict(zip(required, table.T, strict=True))
            for field, column in columns.items():
                values = np.genfromtxt(self.rows, delimiter=delimiter, usecols=[column], ndmin=1)
                if len(values) == len(table) and not np.isnan(values).all():
                    fields[field] = np.nan_to_num(values)
            return build_shape_from_fields(fields)
        return self.build_shape(table)


def find_column_layout(
    text: TextTable, header_lines: list[str], rows: list[str], delimiter: str | None
) -> ColumnLayout:
    """The layout of `rows`, given the lines above them. Rejects an ambiguous layout."""
    if delimiter and _has_numeric_header(rows, delimiter):
        header_lines, rows = (
            [rows[0].replace(delimiter.join("012"), delimiter.join("xyz"), 1)],
            rows[1:],
        )
    sample = [row.partition("#")[0].split(delimiter) for row in rows[:SAMPLE_ROW_COUNT]]
    width = len(sample[0])
    if delimiter is None and _is_colmap(header_lines, rows, sample):
        field_names = [*COORDINATES, *(COLOR_CHANNELS if width >= 7 else ())]
        return ColumnLayout(rows, None, list(range(1, 1 + len(field_names))), field_names)
    if named := _find_named_columns(text, header_lines, delimiter, sample):
        field_names = sorted(named, key=named.__getitem__)
        return ColumnLayout(rows, width, [named[field] for field in field_names], field_names)
    numeric_columns = [
        column
        for column in range(width)
        if any(column < len(cells) and is_number(cells[column].strip()) for cells in sample)
    ]
    if len(numeric_columns) < 3:
        raise text.build_error(
            rows[0], f"has {len(numeric_columns)} numbers, where x, y and z are needed"
        )
    # Labels may come before the coordinates or after them, but not between.
    run_length = sum(column == numeric_columns[0] + i for i, column in enumerate(numeric_columns))
    layout = ColumnLayout(rows, width, [numeric_columns[0] + i for i in range(max(run_length, 3))])
    if run_length > 3:
        _reject_ambiguous_columns(text, layout, delimiter)
    return layout


def _is_colmap(header_lines: list[str], rows: list[str], sample: list[list[str]]) -> bool:
    """Whether `rows` are COLMAP's points3D.txt, by its header comment or else by their layout."""
    if any(
        _split_names(header_line)[:4] == ["POINT3D_ID", "X", "Y", "Z"]
        for header_line in header_lines
    ):
        return True
    has_header = any(
        "x" in resolve_field_names(_split_names(header_line)) for header_line in header_lines
    )
    return (
        not has_header
        and all(map(_COLMAP_ROW.fullmatch, rows[:SAMPLE_ROW_COUNT]))
        and _has_id_column(sample, 0)
    )


def _has_id_column(sample: list[list[str]], column: int) -> bool:
    """Whether `column` has distinct unsigned integers, and each of the next three has decimals."""
    cells = [[cell.strip() for cell in row[column : column + 4]] for row in sample]
    if len(cells) < _MIN_ID_COUNT or any(len(row) < 4 for row in cells):
        return False
    ids, *coordinates = zip(*cells, strict=True)
    return (
        all(map(str.isdecimal, ids))
        and len(set(ids)) == len(ids)
        and all("." in "".join(axis) for axis in coordinates)
    )


def _split_names(header_line: str) -> list[str]:
    """The names in a header line, split at any separator, without units or a comment marker."""
    return _NAME_SEPARATOR.split(_UNIT.sub("", header_line).lstrip("#/% \t").rstrip())


def _has_numeric_header(rows: list[str], delimiter: str) -> bool:
    """Whether the first row is 0,1,2 above decimals, pandas' default column names."""
    if len(rows) < 2 or "." not in rows[1]:
        return False
    names = rows[0].removeprefix(delimiter).split(delimiter)
    return len(names) >= 3 and names == [str(number) for number in range(len(names))]


def _find_named_columns(
    text: TextTable, header_lines: list[str], delimiter: str | None, sample: list[list[str]]
) -> dict[str, int]:
    """The column of each field, if a line above the data names x, y and z."""
    width = len(sample[0])
    trimmed_width = max(map(_get_trimmed_width, sample))
    header_error = None
    for header_line in reversed(header_lines):
        names = [
            name.strip() for name in _UNIT.sub("", header_line).lstrip("#/% ").split(delimiter)
        ]
        field_names = resolve_field_names(names)
        named = all(axis in field_names for axis in COORDINATES)
        matches_width = len(names) == width or trimmed_width <= _get_trimmed_width(names) <= width
        if named and matches_width:
            return {field: names.index(name) for field, name in field_names.items()}
        is_comment = header_line.lstrip().startswith(("#", "//", "%"))
        if columns := _match_loose_header(_split_names(header_line), width, is_comment):
            return columns
        if is_comment:
            continue
        # Names such as "b" or "intensity" are too common to show that a line is a header.
        known_names = [name for field, name in field_names.items() if field in (*_GEOMETRY, "red")]
        if named and (delimiter or all(len(n) <= 2 or n in known_names for n in names)):
            header_error = text.build_error(
                header_line, f"names {len(names)} columns, but the rows have {width}"
            )
        # Three columns under other names can only be the coordinates; of more, any could be.
        elif (
            matches_width
            and all(names[1:])
            and (len(known_names) > 1 or (delimiter and (known_names or names[3:])))
        ):
            header_error = text.build_error(
                header_line, "does not name columns x, y and z; rename the coordinate columns"
            )
    if header_error:
        raise header_error
    return {}


def _match_loose_header(names: list[str], width: int, is_comment: bool) -> dict[str, int]:
    """The column of each field, from a header whose separator or length differs from the rows'.

    It must name every column or, in a comment, begin with an ID and the coordinates.
    """
    columns = {field: names.index(name) for field, name in resolve_field_names(names).items()}
    axes = {columns.get(axis) for axis in COORDINATES}
    starts_with_id = _ID_NAME.fullmatch(names[0]) and axes == {1, 2, 3} and width >= 4
    if is_comment and starts_with_id and len(names) != width:
        return {axis: columns[axis] for axis in COORDINATES}
    return columns if None not in axes and len(names) == width else {}


def _get_trimmed_width(cells: list[str]) -> int:
    """The number of cells, without the empty ones at the end."""
    return max((i for i, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _reject_ambiguous_columns(text: TextTable, layout: ColumnLayout, delimiter: str | None) -> None:
    """Reject unnamed columns whose first three may not be the coordinates."""
    rows = layout.rows[: 10 * SAMPLE_ROW_COUNT]
    first = text.parse_numbers(rows, layout.columns[:1], layout.width, delimiter)[:, 0]
    sample = [row.partition("#")[0].split(delimiter) for row in rows]
    if (len(first) > 3 and (np.diff(first) == 1).all()) or _has_id_column(
        sample, layout.columns[0]
    ):
        raise text.build_error(
            rows[0],
            "the first column could be x, an ID or a row number; "
            "add a header line that names x, y and z",
        )
    if delimiter == "," and "." not in rows[0].partition(",")[0]:
        ambiguous_row = next(filter(_LEADING_ZERO.search, rows), None)
        if ambiguous_row is not None:
            raise text.build_error(
                ambiguous_row,
                "commas seem to be inside numbers too; separate columns with semicolons",
            )

"""Detection of a text table's delimiter and decimal separator."""

import csv
import re

from pcwt.files.shapes.text import TextTable, is_number

SAMPLE_ROW_COUNT = 20

_NUMBER = r"[-+]?\d+(?:,\d+)?(?:[eE][-+]?\d+)?"
_SPACED_DECIMAL_COMMAS = re.compile(rf"\s*{_NUMBER}\s+{_NUMBER}\s+{_NUMBER}(\s|$)")
_COMMA_NUMBER = re.compile(r"(?<![\w.,])\d+,\d+(?![\d.,])")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_POINT_THOUSANDS = re.compile(r"(?<![\w.,])[1-9]\d{0,2}\.\d{3}(?![\d.,])")
_POINT_NUMBER = re.compile(r"\d\.\d")


def find_delimiter(rows: list[str]) -> str | None:
    """The delimiter of rows of data, where None means any run of white space."""
    sample = rows[:SAMPLE_ROW_COUNT]
    for separator in ";|":
        if 2 * sum(separator in row for row in sample) > len(sample):
            return separator
    # Tabs delimit empty cells and labels with spaces, unless they only align columns.
    tab_counts = {row.count("\t") for row in sample}
    if (
        len(tab_counts) == 1
        and min(tab_counts) >= 2
        and not any(_has_joined_numbers(r, "\t") for r in sample)
    ):
        return "\t"
    if any(_SPACED_DECIMAL_COMMAS.match(row) or _has_joined_numbers(row, ",") for row in sample):
        return None
    return "," if 2 * sum("," in row for row in sample) > len(sample) else None


def remove_quotes(text: TextTable, delimiter: str | None) -> TextTable:
    """The same lines without quotes, with semicolons as the delimiter."""
    lines = text.lines if delimiter else [" ".join(line.split()) for line in text.lines]
    cells = (next(csv.reader([line], delimiter=delimiter or " ")) for line in lines)
    return TextTable("\n".join(";".join(cell.replace(";", " ") for cell in row) for row in cells))


def check_decimal_commas(text: TextTable, rows: list[str], uses_semicolons: bool) -> None:
    """Reject rows whose commas or points could also be thousands separators.

    Spreadsheets separate with semicolons exactly where the comma is the decimal separator.
    """
    body = "\n".join(rows)
    commas = (match[0] for match in _COMMA_NUMBER.finditer(body))
    if not (first := next(commas, None)):
        return
    only_thousands = _THOUSANDS.fullmatch(first) and all(map(_THOUSANDS.fullmatch, commas))
    if only_thousands and (not uses_semicolons or _POINT_NUMBER.search(body)):
        ambiguous_token = first
    elif grouped := _POINT_THOUSANDS.search(body):
        ambiguous_token = grouped[0]
    else:
        return
    raise text.build_error(
        next(row for row in rows if ambiguous_token in row),
        f"the separator in {ambiguous_token!r} could mark decimals or thousands; "
        "save the file with decimal points and without thousands separators",
    )


def _has_joined_numbers(row: str, delimiter: str) -> bool:
    cells = (cell.split() for cell in row.partition("#")[0].split(delimiter))
    return any(sum(is_number(token.strip(",")) for token in cell) > 1 for cell in cells)

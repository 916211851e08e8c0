"""The results as one HTML page that needs no other file."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Template

from pcwt.reporting import table
from pcwt.reporting.results import Results

_TEMPLATE = Path(__file__).with_name("report.html.jinja")


def render_report(results: Results, images: Sequence[tuple[str, bytes]]) -> bytes:
    """`images` are captions with their PNG files."""
    page = Template(_TEMPLATE.read_text("utf-8"), autoescape=True, trim_blocks=True).render(
        results=results,
        title=table.format_title(results),
        summary=table.format_summary(results),
        labels=results.get("labels", {}),
        headings=table.format_headers(results),
        cells=table.format_rows(results),
        notes=table.format_notes(results),
        images=[(caption, b64encode(png).decode()) for caption, png in images],
    )
    return page.encode(errors="backslashreplace")

"""The figures that a run's results support, with their captions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from pcwt.files.images import serialize_figure
from pcwt.reporting.figures import curves, shapes
from pcwt.reporting.figures.style import STYLE
from pcwt.reporting.results import FigureArrays, Results, get_method_label

FIGURE_SIGNATURE_KIND = "bench-figure"
_CURVE_LEGEND = (
    "Bands are 95% confidence intervals. Dashed lines are bounds that no real code reaches. "
    "A method that is missing from a panel cannot run there, or is always in outage."
)


@dataclass(frozen=True)
class FigureSpec:
    """`draw` takes the arrays of exhibits.npz if `needs_arrays`, and no argument otherwise."""

    name: str
    caption: str
    draw: Callable[..., Figure]
    needs_arrays: bool = False


def plan_figures(results: Results) -> Iterator[FigureSpec]:
    results = _apply_display_options(results)
    figure_data = results["exhibits"]
    caption = f"Quality against SNR, as in the paper's Fig. 3. {_CURVE_LEGEND}"
    yield FigureSpec("quality-snr", caption, partial(curves.plot_quality, results, "snr_db"))
    if len({row["n"] for row in results["rows"]}) > 1:
        caption = f"Rate-distortion curves: quality against n. {_CURVE_LEGEND}"
        yield FigureSpec("quality-n", caption, partial(curves.plot_quality, results, "n"))
    for n in sorted({int(figure_entry["n"]) for figure_entry in figure_data["gallery"]}):
        yield _plan_gallery(results, n)
    if figure_data["folding"]:
        caption = "A grid before and after folding, as in the paper's Fig. 2."
        yield FigureSpec(
            "folding", caption, partial(shapes.plot_folding, figure_data["folding"][-1]), True
        )
    if figure_data["gram"]:
        caption = "The feature pool's Gram matrix, in magnitude, as in the paper's Fig. 4."
        yield FigureSpec(
            "gram", caption, partial(curves.plot_gram_matrices, figure_data["gram"]), True
        )
    if points := figure_data["orthogonality"]:
        caption = "The pool's orthogonality against the training SNR, as in the paper's Fig. 5."
        yield FigureSpec("orthogonality", caption, partial(curves.plot_orthogonality, points))


def _apply_display_options(results: Results) -> Results:
    """`results` without its hidden methods, and with a `label` beside each method's name."""
    hidden_names = results.get("hidden_methods", ())

    def label_entries(entries: list[dict[str, Any]], key: str = "method") -> list[dict[str, Any]]:
        visible = (entry for entry in entries if entry[key] not in hidden_names)
        return [entry | {"label": get_method_label(results, entry[key])} for entry in visible]

    kinds = ("gallery", "gram", "folding", "orthogonality")
    return results | {
        "methods": label_entries(results["methods"], "name"),
        "rows": label_entries(results["rows"]),
        "exhibits": {kind: label_entries(results["exhibits"][kind]) for kind in kinds},
    }


def _plan_gallery(results: Results, n: int) -> FigureSpec:
    """A method that is always in outage is named in the caption and gets no column."""
    columns = [
        figure_entry for figure_entry in results["exhibits"]["gallery"] if figure_entry["n"] == n
    ]
    snr_db = columns[0]["snr_db"]
    rows = [row for row in results["rows"] if (row["n"], row["snr_db"]) == (n, snr_db)]
    outage_methods = {row["method"]: row["label"] for row in rows if row["lost"] == 1}
    caption = f"Inputs and reconstructions at n={n} and {snr_db:g} dB."
    if outage_methods:
        caption += f" Always in outage: {', '.join(outage_methods.values())}."
    visible_columns = [column for column in columns if column["method"] not in outage_methods]
    return FigureSpec(f"gallery-n{n}", caption, partial(shapes.plot_gallery, visible_columns), True)


def render_figure(
    spec: FigureSpec, arrays: FigureArrays, suffixes: Sequence[str]
) -> dict[str, bytes]:
    """The serialized figure for each suffix."""
    files = {}
    with rc_context(STYLE):
        figure = spec.draw(arrays) if spec.needs_arrays else spec.draw()
        for suffix in suffixes:
            files[suffix] = serialize_figure(figure, suffix, FIGURE_SIGNATURE_KIND)
            figure.set_layout_engine("none")  # The next format reuses this layout.
    return files

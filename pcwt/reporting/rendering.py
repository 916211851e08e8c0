"""Rendering the figures and the report from a results directory."""

import filecmp
import hashlib
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from jinja2 import TemplateError

from pcwt.errors import PcwtError
from pcwt.files.atomic import open_atomic
from pcwt.files.ownership import check_replaceable
from pcwt.reporting.figures import plan_figures, render_figure
from pcwt.reporting.latex import render_latex_table
from pcwt.reporting.ownership import FIGURE_OUTPUT, OUTPUT_KINDS, list_figures
from pcwt.reporting.report import render_report
from pcwt.reporting.results import (
    FIGURE_DATA_FILE_NAME,
    LATEX_FILE_NAME,
    REPORT_FILE_NAME,
    RESULTS_FILE_NAME,
    Results,
    check_display_options,
    read_results,
)

_SUFFIXES = ("png", "pdf")


def render_results(
    source: Path,
    output: Path,
    force: bool = False,
    labels: Mapping[str, str] | None = None,
    hidden_methods: Sequence[str] = (),
) -> Results:
    """Write the figures, the report and the LaTeX table for the results in `source`.

    Without exhibits.npz, only the figures that need no arrays are drawn. `labels` and
    `hidden_methods`, if given, replace the saved ones.
    """
    results = read_results(source / RESULTS_FILE_NAME)
    try:
        results["labels"] = labels or results.get("labels", {})
        results["hidden_methods"] = hidden_methods or results.get("hidden_methods", [])
        names = [method["name"] for method in results["methods"]]
        skipped_names = [skipped["method"] for skipped in results["unavailable"]]
        check_display_options(names, skipped_names, results["labels"], results["hidden_methods"])
        contents = _render_files(source, results)
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        TemplateError,
        TypeError,
        ValueError,
    ) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)[:160]
        raise PcwtError(
            f"{source / RESULTS_FILE_NAME}: is damaged or was edited ({cause})"
        ) from error
    other_results = output / RESULTS_FILE_NAME
    if OUTPUT_KINDS[RESULTS_FILE_NAME].get_provenance(other_results) and not filecmp.cmp(
        source / RESULTS_FILE_NAME, other_results, shallow=False
    ):
        raise PcwtError(f"{output}: holds the results of another run; choose another output")
    for name in contents:
        check_replaceable(output / name, OUTPUT_KINDS.get(name, FIGURE_OUTPUT), force)
    for name, content in contents.items():
        with open_atomic(output / name) as file:
            file.write(content)
    for path in list_figures(output):
        if path.name not in list_figure_names(results):
            path.unlink()
    return results


def list_figure_names(results: Results) -> list[str]:
    return [f"{figure.name}.{suffix}" for figure in plan_figures(results) for suffix in _SUFFIXES]


def _render_files(source: Path, results: Results) -> dict[str, bytes]:
    """The figures and the report by file name, in memory, so that an error writes nothing."""
    contents: dict[str, bytes] = {}
    arrays, images = {}, []
    if (source / FIGURE_DATA_FILE_NAME).exists():
        archive = (source / FIGURE_DATA_FILE_NAME).read_bytes()
        if hashlib.sha256(archive).hexdigest() != results["exhibits"]["hash"]:
            raise PcwtError(
                f"{source / FIGURE_DATA_FILE_NAME}: is damaged, "
                f"or from another run than {RESULTS_FILE_NAME}"
            )
        arrays = dict(np.load(io.BytesIO(archive)))
    for figure in plan_figures(results):
        if arrays or not figure.needs_arrays:
            files = render_figure(figure, arrays, _SUFFIXES)
            contents |= {f"{figure.name}.{suffix}": content for suffix, content in files.items()}
            images.append((figure.caption, files["png"]))
    contents[LATEX_FILE_NAME] = render_latex_table(results)
    return contents | {REPORT_FILE_NAME: render_report(results, images)}

"""The files in a results directory, and how each shows that `pcwt bench` wrote it."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from pcwt.files.locking import lock_output
from pcwt.files.ownership import OutputKind, Provenance, check_replaceable, match_header
from pcwt.files.signature import read_signature
from pcwt.reporting.figures import FIGURE_SIGNATURE_KIND, plan_figures
from pcwt.reporting.latex import LATEX_SIGNATURE_KIND
from pcwt.reporting.results import (
    CLASS_COLUMNS,
    CLOUD_COLUMNS,
    FIGURE_DATA_FILE_NAME,
    LATEX_FILE_NAME,
    REPORT_FILE_NAME,
    RESULTS_FILE_NAME,
    SCORE_CACHE_FILE_NAME,
    read_results,
)

_DESCRIPTION = "a file that pcwt bench wrote"
_FIGURE_NAME = re.compile(r"(quality-(snr|n)|gallery-n\d+|folding|gram|orthogonality)\.(png|pdf)")
_SCORE_CACHE_SCHEMA = match_header(_DESCRIPTION, b"scores(shape, trial, scores,")


def _read_results_provenance(path: Path) -> Provenance | None:
    return Provenance() if "pcwt" in read_results(path)["versions"] else None


def _read_figure_data_provenance(path: Path) -> Provenance | None:
    try:
        with zipfile.ZipFile(path) as archive:
            return (
                Provenance() if {"inputs.npy", "gallery_0.npy"} <= {*archive.namelist()} else None
            )
    except zipfile.BadZipFile:
        return None


def _read_score_cache_provenance(path: Path) -> Provenance | None:
    """SQLite leaves an empty file if it is killed, or the disk is full, before the first commit."""
    return _SCORE_CACHE_SCHEMA.read_provenance(path) if path.stat().st_size else Provenance()


def _read_figure_provenance(path: Path) -> Provenance | None:
    """Figures from pcwt 0.1.0 name Matplotlib as their creator, and results.json lists them."""
    if provenance := read_signature(path, FIGURE_SIGNATURE_KIND):
        return provenance
    names = [
        figure.name for figure in plan_figures(read_results(path.with_name(RESULTS_FILE_NAME)))
    ]
    is_listed = path.stem in names and b"https://matplotlib.org" in path.read_bytes()
    return Provenance() if is_listed else None


FIGURE_OUTPUT = OutputKind(_DESCRIPTION, _read_figure_provenance)
OUTPUT_KINDS = {
    RESULTS_FILE_NAME: OutputKind(_DESCRIPTION, _read_results_provenance),
    FIGURE_DATA_FILE_NAME: OutputKind(_DESCRIPTION, _read_figure_data_provenance),
    SCORE_CACHE_FILE_NAME: OutputKind(_DESCRIPTION, _read_score_cache_provenance),
    REPORT_FILE_NAME: match_header(_DESCRIPTION, b"<title>pcwt bench: "),
    LATEX_FILE_NAME: OutputKind(
        "an unmodified table that pcwt bench wrote",
        partial(read_signature, kind=LATEX_SIGNATURE_KIND),
    ),
    "clouds.csv": match_header(_DESCRIPTION, ",".join(CLOUD_COLUMNS).encode()),
    "classes.csv": match_header(_DESCRIPTION, ",".join(CLASS_COLUMNS).encode()),
}


def list_rendered_files(directory: Path) -> list[Path]:
    """The report, the LaTeX table and the figures in `directory` that `pcwt bench` wrote."""
    documents = (directory / name for name in (REPORT_FILE_NAME, LATEX_FILE_NAME))
    return [
        *(path for path in documents if OUTPUT_KINDS[path.name].get_provenance(path)),
        *list_figures(directory),
    ]


def list_figures(directory: Path) -> list[Path]:
    """The figures in `directory` that `pcwt bench` wrote."""
    paths = (path for path in directory.glob("*") if _FIGURE_NAME.fullmatch(path.name))
    return [path for path in paths if path.is_file() and FIGURE_OUTPUT.get_provenance(path)]


@contextmanager
def claim_results(directory: Path, force: bool) -> Iterator[None]:
    """Lock `directory`, and check the files that every run writes. Figures are checked later."""
    with lock_output(directory, is_directory=True):
        for name, kind in OUTPUT_KINDS.items():
            check_replaceable(directory / name, kind, force)
        cache_path = directory / SCORE_CACHE_FILE_NAME
        if OUTPUT_KINDS[SCORE_CACHE_FILE_NAME].get_provenance(cache_path) is None:
            cache_path.unlink(missing_ok=True)  # SQLite would add a table to a foreign database.
        yield

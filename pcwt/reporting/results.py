"""The files of a results directory, and the schema of results.json."""

import json
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from pcwt.errors import PcwtError

RESULTS_FILE_NAME = "results.json"
FIGURE_DATA_FILE_NAME = "exhibits.npz"
SCORE_CACHE_FILE_NAME = "scores.sqlite"
REPORT_FILE_NAME = "report.html"
LATEX_FILE_NAME = "results.tex"

METRICS = ("cd", "d1_db", "d2_db", "lost")
DISTORTION_METRICS = METRICS[:3]
COLOR_METRICS = ("y_psnr_db", "cb_psnr_db", "cr_psnr_db")
_TRIAL_COLUMNS = ("method", "n", "snr_db")
CLOUD_COLUMNS = ("shape", "class", *_TRIAL_COLUMNS, *METRICS)
CLASS_COLUMNS = (
    "class",
    *_TRIAL_COLUMNS,
    "clouds",
    *METRICS,
    *(f"{s}_ci95" for s in DISTORTION_METRICS),
)

FORMAT_VERSION = 1
Results = dict[str, Any]
"""What results.json holds; docs/bench.md describes it."""
FigureArrays = dict[str, np.ndarray]


def read_results(path: Path) -> Results:
    try:
        results = json.loads(path.read_bytes())
        format_version, _ = results["format_version"], results["rows"]
    except FileNotFoundError:
        raise PcwtError(
            f"{path}: no such file; expected the output directory of a benchmark run"
        ) from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise PcwtError(f"{path}: not the results of pcwt bench, or damaged ones") from None
    if format_version != FORMAT_VERSION:
        raise PcwtError(f"{path}: results format {format_version} needs a newer pcwt")
    return results


def get_method_label(results: Results, name: str) -> str:
    """The text that tables and figures show for the method `name`."""
    return str(results.get("labels", {}).get(name, name))


def get_cd_scale(results: Results) -> int:
    """The factor by which tables and figures multiply CD."""
    return 10**6 if results.get("whole_scans") else 1000


def check_display_options(
    names: Collection[str],
    skipped_names: Collection[str],
    labeled_names: Iterable[str],
    hidden_names: Collection[str],
) -> None:
    """Reject labels and hidden methods that match no method, and hiding every method."""
    if unknown := {*labeled_names, *hidden_names} - {*names, *skipped_names}:
        raise PcwtError(f"{min(unknown)}: no such method in this run; it has {', '.join(names)}")
    if hidden_names and set(names) <= set(hidden_names):
        raise PcwtError("`hidden_methods` leaves no method for the figures")


def describe_skipped_method(skipped: dict[str, Any]) -> str:
    qualifier = "" if skipped["n"] is None else f" at n={skipped['n']}"
    return f"{skipped['method']}{qualifier}: {skipped['reason']}"

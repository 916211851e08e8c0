"""Saving a run's results, figure data and CSV tables to the results directory."""

import hashlib
import io
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pcwt.bench import summary
from pcwt.bench.sweep import SweepResult, Trial
from pcwt.files.atomic import open_atomic
from pcwt.files.ownership import check_replaceable
from pcwt.reporting.ownership import FIGURE_OUTPUT, list_rendered_files
from pcwt.reporting.rendering import list_figure_names
from pcwt.reporting.results import (
    CLASS_COLUMNS,
    CLOUD_COLUMNS,
    FIGURE_DATA_FILE_NAME,
    RESULTS_FILE_NAME,
    FigureArrays,
    Results,
)
from pcwt.reporting.text import write_csv


def save_results(
    directory: Path,
    results: Results,
    arrays: FigureArrays,
    trials: Sequence[Trial],
    sweep_result: SweepResult,
    force: bool = False,
) -> None:
    """Replace an earlier run's files and delete its figures, which may not apply to this run."""
    for name in list_figure_names(results):
        check_replaceable(directory / name, FIGURE_OUTPUT, force)
    extra_metrics = trials[0].scorer.extra_metrics
    cloud_columns = (*CLOUD_COLUMNS, *extra_metrics)
    class_columns = (*CLASS_COLUMNS, *extra_metrics, *(f"{name}_ci95" for name in extra_metrics))
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, **arrays)
    results["exhibits"]["hash"] = hashlib.sha256(archive.getvalue()).hexdigest()
    with (
        open_atomic(directory / RESULTS_FILE_NAME) as results_file,
        open_atomic(directory / FIGURE_DATA_FILE_NAME) as figure_data_file,
        open_atomic(directory / "clouds.csv") as clouds_file,
        open_atomic(directory / "classes.csv") as classes_file,
    ):
        results_file.write(json.dumps(results, indent=1, default=repr).encode() + b"\n")
        figure_data_file.write(archive.getvalue())
        write_csv(clouds_file, cloud_columns, summary.build_cloud_rows(trials, sweep_result))
        write_csv(classes_file, class_columns, summary.build_class_rows(trials, sweep_result))
        for path in list_rendered_files(directory):
            path.unlink(missing_ok=True)

"""Aggregation of per-cloud scores into results.json and the CSV tables."""

import math
import os
import platform
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np
from scipy.special import stdtrit
from scipy.stats import gmean

from pcwt.bench.config import BenchmarkConfig
from pcwt.bench.method_set import MethodSet
from pcwt.bench.sweep import Sweep, SweepResult, Trial
from pcwt.model_store import DEFAULT_MODEL
from pcwt.process_group import ProcessGroup
from pcwt.reporting.results import (
    FORMAT_VERSION,
    METRICS,
    Results,
)
from pcwt.reporting.text import escape_surrogates

_LIBRARIES = ("pcwt", "torch", "numpy", "scipy", "numba", "constriction")
_CONVENTIONS = {
    "n": "Real values sent, which make n / 2 complex symbols of unit mean power",
    "snr_db": "Es/N0 per complex symbol, so the noise variance is 10^(-SNR / 10)",
    "frame": "Each reference has its centroid at the origin and its farthest point at radius 1",
    "points": "At most 2,048 are sent, and 2,048 are reconstructed",
    "cd": "The sum of both directions' mean squared distances, with exact neighbors",
    "d1_db, d2_db": "As MPEG's pc_error with peak 1, per cloud in dB and then averaged",
    "ci95": "Half the width of Student's 95% interval for the mean over clouds",
    "lost": "The fraction of clouds in outage, which are scored as no-signal",
}
_SCAN_CONVENTIONS = {
    "points": "Every input point is scored; outliers do not affect the frame",
    "y_psnr_db, cb_psnr_db, cr_psnr_db": "As pc_error, over the scans that have colors",
}


def summarize_sweep(
    config: BenchmarkConfig,
    process_group: ProcessGroup,
    method_set: MethodSet,
    sweep: Sweep,
    sweep_result: SweepResult,
) -> Results:
    channel = config.operating_points[0].channel
    scores = np.stack(list(sweep_result.scores.values()), axis=1)
    reference_name = _select_reference_method(config, method_set)
    reference_scores = {
        trial.operating_point: trial_scores
        for trial, trial_scores in zip(sweep.trials, scores, strict=True)
        if trial.method.name == reference_name
    }
    rows = []
    for trial, trial_scores in zip(sweep.trials, scores, strict=True):
        row = _summarize_trial(trial, trial_scores)
        if config.whole_scans:
            row["cd_geometric_mean"] = float(gmean(trial_scores[:, METRICS.index("cd")]))
        if trial.method.name != reference_name and trial.operating_point in reference_scores:
            differences = trial_scores - reference_scores[trial.operating_point]
            for metric, values in zip(trial.scorer.metrics, differences.T, strict=True):
                if metric != "lost":
                    row |= _estimate_mean(f"{metric}_difference", values)
        pilot_count = channel.count_pilot_symbols(trial.operating_point.n // 2)
        rows.append(row | {"pilots": pilot_count, "settings": trial.settings})
    unreadable = [
        {
            "shape": escape_surrogates(entry.name),
            "error": escape_surrogates(error.removeprefix(f"{entry.path}: ")),
        }
        for entry, error in sweep_result.unreadable.items()
    ]
    return {
        "format_version": FORMAT_VERSION,
        "data": {
            "folder": escape_surrogates(config.input_directory.resolve().name),
            "clouds": len(sweep_result.scores),
            "limit": config.limit,
            "unreadable": unreadable,
        },
        **asdict(sweep.sample_loader),
        "whole_scans": config.whole_scans,
        "scoring": sweep.trials[0].scorer.get_settings(),
        "reference_method": reference_name,
        "labels": dict(config.labels),
        "hidden_methods": list(config.hidden_methods),
        "channel": {key: value for key, value in channel.get_settings().items() if key != "snr_db"}
        | {"description": channel.describe()},
        "methods": [method.describe() for method in method_set.methods],
        "unavailable": method_set.skipped_methods,
        "rows": rows,
        "versions": {"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
        "machine": {
            "architecture": platform.machine(),
            "cpus": os.cpu_count(),
            "device": process_group.device.type,
            "processes": process_group.world_size,
        },
        "conventions": _CONVENTIONS | (_SCAN_CONVENTIONS if config.whole_scans else {}),
    }


def build_cloud_rows(
    trials: Sequence[Trial], sweep_result: SweepResult
) -> Iterator[dict[str, Any]]:
    for entry, scores in sweep_result.scores.items():
        for trial, values in zip(trials, scores.tolist(), strict=True):
            metrics = {
                name: None if math.isnan(value) else value
                for name, value in zip(trial.scorer.metrics, values, strict=True)
            }
            yield {"shape": entry.name, "class": entry.label} | _describe_trial(trial) | metrics


def build_class_rows(
    trials: Sequence[Trial], sweep_result: SweepResult
) -> Iterator[dict[str, Any]]:
    classes = defaultdict(list)
    for entry, scores in sweep_result.scores.items():
        classes[entry.label].append(scores)
    for label in sorted(classes):
        for trial, scores in zip(trials, np.stack(classes[label], axis=1), strict=True):
            yield {"class": label} | _summarize_trial(trial, scores)


def _describe_trial(trial: Trial) -> dict[str, Any]:
    return {
        "method": trial.method.name,
        "n": trial.operating_point.n,
        "snr_db": trial.operating_point.channel.snr_db,
    }


def _select_reference_method(config: BenchmarkConfig, method_set: MethodSet) -> str:
    """The first of `config.models` that ran, or else the first method."""
    learned_names = [method.name for method in method_set.methods if method.kind == "learned"]
    user_names = [name for name in learned_names if name != DEFAULT_MODEL and config.models]
    return (user_names or [method.name for method in method_set.methods])[0]


def _summarize_trial(trial: Trial, scores: np.ndarray) -> dict[str, Any]:
    """The means of `scores` (clouds, metrics), with their confidence intervals."""
    row = _describe_trial(trial)
    for metric, values in zip(trial.scorer.metrics, scores.T, strict=True):
        row |= (
            {metric: float(values.mean())} if metric == "lost" else _estimate_mean(metric, values)
        )
    return row | {"clouds": len(scores)}


def _estimate_mean(name: str, values: np.ndarray) -> dict[str, float | None]:
    """The mean of the values that are not NaN, and half its 95% interval if there are several."""
    values = values[~np.isnan(values)]
    count, interval = len(values), None
    if count > 1:
        interval = float(stdtrit(count - 1, 0.975) * values.std(ddof=1) / math.sqrt(count))
    return {name: float(values.mean()) if count else None, f"{name}_ci95": interval}

"""Plots of scores and of the feature pool."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pcwt.reporting.figures.style import get_line_style, get_method_styles, set_plain_log_ticks
from pcwt.reporting.results import FigureArrays, Results, get_cd_scale

_AXIS_LABELS = {"snr_db": "SNR (dB)", "n": "n (real values sent)"}
_PANEL_TITLES = {"snr_db": "SNR = {:g} dB", "n": "n = {}"}
_LEGEND_COLUMNS = 4
_MAX_TICK_COUNT = 8
_GRAM_LIMIT = 0.25
_ORTHOGONALITY = "‖OOᵀ \N{MINUS SIGN} I‖"


def plot_quality(results: Results, x_key: str) -> Figure:
    """Each metric against `snr_db` or `n`, with a row of panels for each value of the other."""
    panel_key = "n" if x_key == "snr_db" else "snr_db"
    rows, methods = results["rows"], results["methods"]
    panel_values, ticks = (sorted({row[key] for row in rows}) for key in (panel_key, x_key))
    metric_axes = _list_metric_axes(results)
    legend_height = 0.2 * math.ceil(len(methods) / _LEGEND_COLUMNS) + 0.1
    figure = Figure(figsize=(2.8 * len(metric_axes), 2.6 * len(panel_values) + legend_height))
    grid = figure.subplots(len(panel_values), len(metric_axes), squeeze=False)
    styles = get_method_styles(methods)
    # A curve in outage everywhere would hide the floor. For scans, either would flatten the rest.
    omits_outage = results.get("whole_scans") or any(m["kind"] == "floor" for m in methods)
    for value, panels in zip(panel_values, grid, strict=True):
        panel_rows = [row for row in rows if row[panel_key] == value]
        for (metric, label, scale), axes in zip(metric_axes, panels, strict=True):
            for method, style in zip(methods, styles, strict=True):
                selected = [row for row in panel_rows if row["method"] == method["name"]]
                is_outage = all(row["lost"] == 1 for row in selected)
                if method["kind"] == "floor" or not (is_outage and omits_outage):
                    _plot_curve(axes, selected, x_key, metric, scale, style)
            axes.set_title(_PANEL_TITLES[panel_key].format(value))
            axes.set(xlabel=_AXIS_LABELS[x_key], ylabel=label)
            _format_axes(axes, ticks, x_key == "n", metric.startswith("cd"))
    names = [m["label"] + (f" ({m['effort']})" if "effort" in m else "") for m in methods]
    handles = [Line2D([], [], **style) for style in styles]
    figure.legend(handles, names, loc="outside lower center", ncols=_LEGEND_COLUMNS)
    return figure


def _list_metric_axes(results: Results) -> list[tuple[str, str, float]]:
    """The metric, axis label and scale of each column of panels."""
    cd_scale = get_cd_scale(results)
    cd_label = f"CD \N{MULTIPLICATION SIGN} {cd_scale}"
    candidates: list[tuple[str, str, float]] = [
        ("d1_db", "D1 (dB)", 1),
        ("d2_db", "D2 (dB)", 1),
        ("cd_geometric_mean", f"{cd_label}, geometric mean", cd_scale)
        if results.get("whole_scans")
        else ("cd", cd_label, cd_scale),
    ]
    for metric, label, scale in (
        ("y_psnr_db", "Y PSNR (dB)", 1),
        ("accuracy", "Accuracy (%)", 100),
    ):
        if any(row.get(metric) is not None for row in results["rows"]):
            candidates.append((metric, label, scale))
    return candidates


def _format_axes(axes: Axes, ticks: list[float], is_log_x: bool, is_log_y: bool) -> None:
    if is_log_y:
        axes.set_yscale("log")
        set_plain_log_ticks(axes.yaxis)
    else:
        axes.locator_params("y", nbins=9, steps=[1, 2, 5, 10])
    if is_log_x:
        axes.set_xscale("log")
    labeled_ticks = ticks[:: math.ceil(len(ticks) / _MAX_TICK_COUNT)]
    axes.set_xticks(labeled_ticks, [f"{tick:.7g}" for tick in labeled_ticks])
    axes.minorticks_off()
    axes.grid()


def plot_gram_matrices(figure_data: list[dict[str, Any]], arrays: FigureArrays) -> Figure:
    """A row for each n and a column for each method, on one clipped scale."""
    n_values, methods = (
        list(dict.fromkeys(e[key] for e in figure_data)) for key in ("n", "method")
    )
    figure = Figure(figsize=(2.9 * len(methods) + 0.9, 2.9 * len(n_values)))
    for figure_entry in figure_data:
        index = n_values.index(figure_entry["n"]) * len(methods) + methods.index(
            figure_entry["method"]
        )
        axes = figure.add_subplot(len(n_values), len(methods), index + 1)
        magnitude = np.abs(arrays[figure_entry["array"]])
        image = axes.imshow(magnitude, "magma", vmin=0, vmax=_GRAM_LIMIT, interpolation="none")
        error = f"{_ORTHOGONALITY} = {figure_entry['error']:.3g}"
        axes.set_title(f"{figure_entry['label']}, n = {figure_entry['n']}\n{error}")
        axes.locator_params(integer=True, nbins=4)
    figure.colorbar(image, ax=figure.axes, extend="max", shrink=0.7, label="|OOᵀ|")
    return figure


def plot_orthogonality(points: list[dict[str, Any]]) -> Figure:
    """Eq. 14 against the training SNR, with a line for each beta and n."""
    figure = Figure(figsize=(4.2, 3.2))
    axes = figure.subplots()
    for index, (beta, n) in enumerate(sorted({(p["beta"], p["n"]) for p in points}, reverse=True)):
        selected = [
            (p["training_snr_db"], p["error"]) for p in points if (p["beta"], p["n"]) == (beta, n)
        ]
        axes.plot(
            *np.transpose(sorted(selected)),
            label=f"β = {beta:g}, n = {n}",
            **get_line_style(index),
        )
    axes.set(xlabel="Training SNR (dB)", ylabel=f"{_ORTHOGONALITY} (Frobenius)", yscale="log")
    axes.set_xticks(sorted({point["training_snr_db"] for point in points}))
    set_plain_log_ticks(axes.yaxis)
    axes.grid()
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def _plot_curve(
    axes: Axes,
    rows: list[dict[str, Any]],
    x_key: str,
    metric: str,
    scale: float,
    style: dict[str, Any],
) -> None:
    xs = [row[x_key] for row in rows]
    means = scale * np.array([row[metric] for row in rows], float)
    margins = scale * np.array([row.get(f"{metric}_ci95") or 0 for row in rows])
    axes.plot(xs, means, **style)
    # With few clouds the lower bound can be negative, which a logarithmic axis cannot show.
    low = np.maximum(means - margins, means / 4) if metric == "cd" else means - margins
    axes.fill_between(xs, low, means + margins, color=style["color"], alpha=0.12, linewidth=0)

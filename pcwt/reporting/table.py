"""The results as text, shared by the terminal, the report and the LaTeX table."""

from collections.abc import Callable
from typing import Any

from pcwt.reporting.results import (
    Results,
    describe_skipped_method,
    get_cd_scale,
    get_method_label,
)

TEXT_COLUMN_COUNT = 2
EMPTY_CELL = "-"
_Row = dict[str, Any]
_COLOR_HEADERS = {"y_psnr_db": "Y (dB)", "cb_psnr_db": "Cb (dB)", "cr_psnr_db": "Cr (dB)"}


def format_title(results: Results) -> str:
    data = results["data"]
    noun = "whole scan" if results.get("whole_scans") else "cloud"
    orientation = "randomly rotated" if results["rotate"] else f"{results['up']} up"
    return (
        f"{data['clouds']} {noun}{'' if data['clouds'] == 1 else 's'} from {data['folder']}, "
        f"{orientation}; {results['channel']['description']}; seed {results['seed']}"
    )


def format_headers(results: Results) -> list[str]:
    return list(_plan_columns(results))


def format_rows(results: Results) -> list[list[str]]:
    formatters = _plan_columns(results).values()
    return [[format_cell(row) for format_cell in formatters] for row in results["rows"]]


def format_notes(results: Results) -> list[str]:
    """The reference method, skipped methods, unreadable shapes and pilots, one line each."""
    unreadable, lines = results["data"]["unreadable"], []
    if _has_metric(results, "cd_difference"):
        reference = get_method_label(results, results["reference_method"])
        lines.append(f"CD difference: from {reference}, paired by cloud, in the units of CD")
    lines += [f"Not run: {describe_skipped_method(skipped)}" for skipped in results["unavailable"]]
    lines += [f"Unreadable: {shape['shape']}: {shape['error']}" for shape in unreadable]
    if unreadable:
        total = len(unreadable) + results["data"]["clouds"]
        lines.append(f"{len(unreadable)} of {total} shapes could not be read and are in no score")
    for method in results["methods"]:
        lines += [f"Unreadable, so not in the codebook: {n}" for n in method.get("unreadable", [])]
    pilots = {row["n"]: row["pilots"] for row in results["rows"] if row["pilots"]}
    lines += [
        f"Pilots: {count} beside the {n // 2} symbols of n={n}" for n, count in pilots.items()
    ]
    return lines


def format_summary(results: Results) -> list[str]:
    """For each n and SNR, the method of lowest mean CD and its margin over the second."""
    lines = []
    for n, snr_db in sorted({(row["n"], row["snr_db"]) for row in results["rows"]}):
        rows = [row for row in results["rows"] if (row["n"], row["snr_db"]) == (n, snr_db)]
        best, *others = sorted(rows, key=lambda row: row["cd"])
        label = get_method_label(results, best["method"])
        line = f"At n={n} and {snr_db:g} dB, the lowest CD is {best['cd']:.3g}, by {label}"
        if others and others[0]["cd"]:
            second = get_method_label(results, others[0]["method"])
            line += f", {1 - best['cd'] / others[0]['cd']:.0%} below {second}"
        lines.append(f"{line}.")
    return lines


def _plan_columns(results: Results) -> dict[str, Callable[[_Row], str]]:
    """Each column's header and formatter. A metric that no row has gets no column."""
    cd_scale = get_cd_scale(results)
    columns: dict[str, Callable[[_Row], str]] = {
        "Method": lambda row: get_method_label(results, row["method"]),
        "Effort": lambda row: str(row["settings"].get("effort", EMPTY_CELL)),
        "n": lambda row: str(row["n"]),
        "SNR (dB)": lambda row: f"{row['snr_db']:g}",
    }

    def add_metric(header: str, metric: str, scale: float = 1) -> None:
        columns[header] = lambda row: _format_metric(row, metric, scale)

    add_metric(f"CD x {cd_scale}", "cd", cd_scale)
    if _has_metric(results, "cd_geometric_mean"):
        add_metric("Geometric mean", "cd_geometric_mean", cd_scale)
    add_metric("D1 (dB)", "d1_db")
    add_metric("D2 (dB)", "d2_db")
    columns["Lost"] = lambda row: f"{row['lost']:.1%}" if row["lost"] else EMPTY_CELL
    for metric, header, scale in (
        *((metric, header, 1) for metric, header in _COLOR_HEADERS.items()),
        ("accuracy", "Accuracy (%)", 100),
        ("cd_difference", "CD difference", cd_scale),
    ):
        if _has_metric(results, metric):
            add_metric(header, metric, scale)
    return columns


def _has_metric(results: Results, metric: str) -> bool:
    return any(row.get(metric) is not None for row in results["rows"])


def _format_metric(row: _Row, metric: str, scale: float) -> str:
    if row.get(metric) is None:
        return EMPTY_CELL
    text, interval = f"{scale * row[metric]:.2f}", row.get(f"{metric}_ci95")
    return text if interval is None else f"{text} +/- {scale * interval:.2f}"

"""Measure the scene codec on a directory of scans. Each part prints a Markdown table.

python benchmarks/measure_scenes.py scans/ quality
python benchmarks/measure_scenes.py scans/sweep.ply speed
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
from markdown_table import print_header, print_row

import pcwt
from pcwt.codec.scene.framing import LayoutLostError, SceneFraming
from pcwt.geometry.metrics import compute_point_errors

SNR_DB = 5


def read_scans(path: Path) -> dict[str, pcwt.Shape]:
    paths = sorted(path.glob("*.ply")) if path.is_dir() else [path]
    scans = {each.stem: pcwt.read_shape(each) for each in paths}
    if meshes := [name for name, scan in scans.items() if scan.area]:
        raise SystemExit(f"{meshes[0]} is a mesh, but the scores need a point cloud")
    return scans


def measure_cd(scan: pcwt.Shape, points: np.ndarray) -> float:
    """CD x 1,000,000, with the longest side of the scan's bounding box as the unit."""
    longest_side = np.ptp(scan.points, axis=0).max()
    return 1e6 * compute_point_errors(scan.points, points).cd / longest_side**2


def measure_mean_cd(scan: pcwt.Shape, sent: pcwt.SymbolFile, channel, trial_count: int) -> float:
    outputs = (pcwt.decode(pcwt.send(sent, channel, seed)) for seed in range(trial_count))
    return float(np.mean([measure_cd(scan, points) for points in outputs]))


def measure_quality(scans: dict[str, pcwt.Shape], effort: str) -> None:
    symbol_counts, rows = (1000, 4000, 16_000), []
    print_header("Scan", *(f"{count:,} symbols" for count in symbol_counts))
    for name, scan in scans.items():
        frames = (pcwt.encode(scan, 2 * s, effort=effort, attributes="none") for s in symbol_counts)
        rows.append([measure_mean_cd(scan, frame, pcwt.Channel(SNR_DB), 2) for frame in frames])
        print_row(name, *(f"{cd:.3g}" for cd in rows[-1]))
    print_row("Geometric mean", *(f"{cd:.3g}" for cd in np.exp(np.log(rows).mean(axis=0))))


def measure_color(scans: dict[str, pcwt.Shape], effort: str) -> None:
    print_header("Scan", "CD", "Y PSNR", "Cb PSNR", "Cr PSNR")
    for name, scan in scans.items():
        if scan.has_colors:
            sent = pcwt.encode(scan, 32_000, effort=effort)
            decoded = pcwt.decode_shape(pcwt.send(sent, pcwt.Channel(SNR_DB), 0))
            scores = pcwt.compare(scan, decoded)
            psnrs = scores.y_psnr_db, scores.cb_psnr_db, scores.cr_psnr_db
            print_row(name, f"{measure_cd(scan, decoded.points):.3g}", *(f"{x:.1f}" for x in psnrs))


def measure_growth(scans: dict[str, pcwt.Shape], effort: str) -> None:
    n_values = (1024, 1026, 1200, 1500, 2000, 3000, 4096, 4098, 6000)
    print_header("Scan", *(f"n={n:,}" for n in n_values))
    for name, scan in scans.items():
        frames = (pcwt.encode(scan, n, effort=effort, attributes="none") for n in n_values)
        channel = pcwt.Channel(SNR_DB)
        print_row(name, *(f"{measure_mean_cd(scan, frame, channel, 4):.3g}" for frame in frames))


def measure_channels(scans: dict[str, pcwt.Shape], effort: str, trial_count: int = 4000) -> None:
    channels = {f"{snr_db} dB": pcwt.Channel(snr_db) for snr_db in (0, 2.5, 5, 10, 20)}
    channels["10 dB, Rayleigh"] = pcwt.Channel(10, fading="rayleigh")
    channels["10 dB, a quarter erased"] = pcwt.Channel(10, erasure=0.25)
    sent = {
        name: pcwt.encode(s, 8000, effort=effort, attributes="none") for name, s in scans.items()
    }
    print_header("Channel", "CD, geometric mean", f"Layouts lost in {trial_count:,}")
    for label, channel in channels.items():
        distortions = [measure_mean_cd(scans[name], sent[name], channel, 1) for name in scans]
        frames, lost_count = list(sent.values()), 0
        for seed in range(trial_count):
            received = pcwt.send(frames[seed % len(frames)], channel, seed)
            framing = SceneFraming(len(received.symbols), received.model.hash)
            try:
                framing.read_header(received.symbols, received.noise_variance)
            except LayoutLostError:
                lost_count += 1
        print_row(label, f"{np.exp(np.log(distortions).mean()):.3g}", lost_count)


def time_call(function, repeat_count: int):
    durations = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start)
    return float(np.median(durations)), result


def measure_speed(scans: dict[str, pcwt.Shape], effort: str) -> None:
    print_header("Scan", "n", "Effort", "Attributes", "Encode, s", "Decode, s", "CD")
    cases = [
        (8000, "fast", "none"),
        (8000, "best", "none"),
        (8000, "fast", "auto"),
        (80_000, "fast", "none"),
    ]
    for name, scan in scans.items():
        pcwt.decode(pcwt.encode(scan, 5000, effort="fast"))  # Loads the model and the kernels.
        for n, effort, attributes in cases:
            if attributes == "none" or scan.has_colors:
                print_row(
                    name, f"{n:,}", effort, attributes, *time_codec(scan, n, effort, attributes)
                )


def time_codec(scan: pcwt.Shape, n: int, effort: str, attributes: str) -> tuple[str, str, str]:
    repeat_count = 5 if n <= 8000 and effort == "fast" else 1
    encode_seconds, sent = time_call(
        lambda: pcwt.encode(scan, n, effort=effort, attributes=attributes), repeat_count
    )
    received = pcwt.send(sent, pcwt.Channel(SNR_DB), 0)
    decode_seconds, points = time_call(lambda: pcwt.decode(received), repeat_count)
    return f"{encode_seconds:.2f}", f"{decode_seconds:.2f}", f"{measure_cd(scan, points):.3g}"


def measure_large_scan(scans: dict[str, pcwt.Shape], effort: str) -> None:
    """Ten million points, as jittered copies of the first scan side by side."""
    points, rng = next(iter(scans.values())).points, np.random.default_rng(0)
    large, extent = np.resize(points, (10_000_000, 3)), np.ptp(points, axis=0)
    for index, start in enumerate(range(0, len(large), len(points))):
        part = large[start : start + len(points)]
        part += extent * (index % 4, index // 4 % 4, 0) + rng.normal(
            0, 2e-4 * extent.max(), part.shape
        )
    encode_seconds, sent = time_call(lambda: pcwt.encode(large, 200_000, effort=effort), 1)
    decode_seconds, _ = time_call(lambda: pcwt.decode(sent), 1)
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print_header("Effort", "Encode, s", "Decode, s", "Peak memory, GB")
    print_row(effort, f"{encode_seconds:.1f}", f"{decode_seconds:.1f}", f"{peak_gb:.2f}")


PARTS = {
    "quality": measure_quality,
    "color": measure_color,
    "growth": measure_growth,
    "channels": measure_channels,
    "speed": measure_speed,
    "large": measure_large_scan,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path, help="a point cloud, or a directory of PLY files")
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--effort", choices=["best", "fast"], default="best")
    arguments = parser.parse_args()
    PARTS[arguments.part](read_scans(arguments.scans), arguments.effort)

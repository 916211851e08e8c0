"""Times the commands and their Python calls beside baselines, and prints a Markdown table.

python benchmarks/measure_speed.py modelnet40/ [--only commands calls ...]

docs/speed.md gives the method. The `bench` section reads /proc, so it needs Linux.
"""

import argparse
import math
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, suppress
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import numpy as np
import torch
import trimesh
from scipy.spatial import KDTree
from torch.utils.flop_counter import FlopCounterMode

import pcwt
from pcwt import datasets, model_store
from pcwt.codec import Receiver, Transmitter
from pcwt.geometry.neighbors import find_nearest
from pcwt.nn.models.base import System
from pcwt.nn.ops.precision import autocast_bfloat16
from pcwt.training.recipe import load_recipes

DIRECTORY_CLOUD_COUNT = 600
SCAN_POINT_COUNT = 1_000_000
FAST_OPTIONS = "--effort fast --up z"
NUMPY_BASELINE, TORCH_BASELINE = "python -c 'import numpy, typer'", "python -c 'import torch'"
COLUMN_HEADERS = ("What", "Measured", "Baseline", "Measured", "Ratio", "Target")


def format_row(label, value, baseline="", base_value=None, target="", unit="s"):
    def format_value(number):
        number, name = (1000 * number, "ms") if unit == "s" and number < 1 else (number, unit)
        return f"{number:,.0f} {name}" if number >= 100 else f"{number:.3g} {name}"

    if base_value is None:
        return label, format_value(value), "", "", "", ""
    ratio = value / base_value
    ratio = f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.2f}"
    return label, format_value(value), baseline, format_value(base_value), ratio, target


def measure_seconds(repeats, *calls):
    """Each call's median wall time. The calls are interleaved, after one warm-up round."""
    times = [[] for _ in calls]
    for _ in range(1 + repeats):
        for call, call_times in zip(calls, times, strict=True):
            start_time = time.perf_counter()
            call()
            call_times.append(time.perf_counter() - start_time)
    return [median(call_times[1:]) for call_times in times]


def build_command(line):
    program, *arguments = shlex.split(line)
    return [sys.executable, *(["-m", "pcwt"] if program == "pcwt" else []), *arguments]


def run_command(line):
    process = subprocess.run(build_command(line), capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"{line} failed:\n{process.stderr}")
    return process.stdout


def time_commands(baseline, targets, repeats):
    """A row for each command line in `targets`."""
    base, *times = measure_seconds(
        repeats, *(partial(run_command, line) for line in (baseline, *targets))
    )
    for (line, target), elapsed in zip(targets.items(), times, strict=True):
        yield format_row(f"`{line}`", elapsed, f"`{baseline}`", base, target)


def load_clouds(directory, count):
    entries = datasets.find_shapes(directory, "test")
    strided_entries = entries[:: max(len(entries) // count, 1)]
    return list(islice(cycle(map(datasets.load_entry, strided_entries)), count))


def write_inputs(directory):
    """cloud.ply, scan.ply, one/ and many/, with tx.npy, rx.npy and burst.sigmf-meta."""
    clouds = [cloud.points for cloud in load_clouds(directory, DIRECTORY_CLOUD_COUNT)]
    for index, points in enumerate(clouds):
        pcwt.write_cloud(f"many/{index}.ply", points)
    for path in ("cloud.ply", "one/0.ply"):
        pcwt.write_cloud(path, clouds[0])
    scan = np.resize(clouds[0], (SCAN_POINT_COUNT, 3))
    pcwt.write_cloud("scan.ply", np.random.default_rng(0).normal(scan, 0.02))
    run_command(f"pcwt encode cloud.ply {FAST_OPTIONS}")
    run_command("pcwt channel tx.npy --snr 5")
    run_command("pcwt modulate tx.npy")


def measure_commands(options):
    write_inputs(options.directory)
    numpy_commands = {
        "pcwt --help": "≤ 1.8",
        "pcwt channel tx.npy --snr 5": "≤ 1.8",
        "pcwt info cloud.ply": "",
        "pcwt modulate tx.npy": "",
        "pcwt demodulate burst.sigmf-meta -o demodulated.npy": "",
        "pcwt compare cloud.ply one/0.ply": "",
    }
    torch_commands = {
        "pcwt decode rx.npy": "≤ 1.3",
        "pcwt encode cloud.ply": "≤ 2.0",
        "pcwt encode cloud.ply -n 1024": "",
        "pcwt simulate cloud.ply --snr 5": "",
    }
    yield from time_commands(NUMPY_BASELINE, numpy_commands, 3 * options.repeats)
    yield from time_commands(TORCH_BASELINE, torch_commands, options.repeats)


def measure_large(options):
    write_inputs(options.directory)
    directory_commands = {f"pcwt encode many -o sent {FAST_OPTIONS}": "≤ 2.0"}
    numpy_commands = [
        "pcwt channel sent --snr 5 -o noisy",
        "pcwt modulate sent -o many.sigmf-meta",
        "pcwt demodulate many.sigmf-meta -o demodulated/rx.npy",
        "pcwt info scan.ply",
        "pcwt compare scan.ply cloud.ply",
    ]
    torch_commands = [
        "pcwt decode noisy",
        f"pcwt decode rx.npy --points {SCAN_POINT_COUNT}",
        "pcwt encode scan.ply",
        "pcwt simulate scan.ply --snr 5",
    ]
    yield from time_commands(
        f"pcwt encode one -o alone {FAST_OPTIONS}", directory_commands, options.repeats
    )
    yield from time_commands(NUMPY_BASELINE, dict.fromkeys(numpy_commands, ""), options.repeats)
    yield from time_commands(TORCH_BASELINE, dict.fromkeys(torch_commands, ""), options.repeats)


def measure_calls(options):
    write_inputs(options.directory)
    cloud, scan = (pcwt.read_shape(name).points for name in ("cloud.ply", "scan.ply"))
    sent = pcwt.read_symbols(Path("tx.npy"))
    frames = [sent] * DIRECTORY_CLOUD_COUNT
    burst, bursts = (pcwt.modulate(files).samples for files in ([sent], frames))
    calls_by_label = {
        "encode(cloud)": partial(pcwt.encode, cloud),
        "encode(cloud, effort='fast', up='z')": partial(pcwt.encode, cloud, effort="fast", up="z"),
        "encode(scan)": partial(pcwt.encode, scan),
        "send(sent, channel)": partial(pcwt.send, sent, pcwt.Channel(5)),
        "decode(sent)": partial(pcwt.decode, sent),
        f"decode(sent, points={SCAN_POINT_COUNT})": partial(
            pcwt.decode, sent, points=SCAN_POINT_COUNT
        ),
        "compare(cloud, cloud)": partial(pcwt.compare, cloud, cloud),
        "compare(scan, cloud)": partial(pcwt.compare, scan, cloud),
        "read_shape('cloud.ply')": partial(pcwt.read_shape, "cloud.ply"),
        "read_shape('scan.ply')": partial(pcwt.read_shape, "scan.ply"),
        "modulate([sent])": partial(pcwt.modulate, [sent]),
        "modulate(many)": partial(pcwt.modulate, frames),
        "demodulate(burst)": lambda: list(pcwt.demodulate(burst)),
        "demodulate(bursts)": lambda: list(pcwt.demodulate(bursts)),
    }
    for text, call in calls_by_label.items():
        yield format_row(f"`pcwt.{text}`", *measure_seconds(options.repeats, call))


def measure_files(options):
    """Each format's reader, on a million points or on a sphere of 327,680 triangles."""
    points = np.random.default_rng(0).normal(size=(SCAN_POINT_COUNT, 3)).astype(np.float32)
    pcwt.write_cloud("scan.xyz", points)
    sphere = trimesh.creation.icosphere(7)
    cases = [("scan.xyz", "numpy.loadtxt", np.loadtxt)]
    for name in ("mesh.ply", "mesh.stl", "mesh.off", "mesh.obj"):
        sphere.export(name)
        cases.append((name, "trimesh.load", trimesh.load))
    for name, baseline, load in cases:
        measured, base = measure_seconds(
            options.repeats, partial(pcwt.read_shape, name), partial(load, name)
        )
        yield format_row(f"`pcwt.read_shape('{name}')`", measured, f"`{baseline}`", base)


def measure_neighbors(options):
    clouds = np.stack([cloud.points for cloud in load_clouds(options.directory, 100)])
    noisy = np.random.default_rng(0).normal(clouds, 0.025).astype(np.float32)

    def match_both_directions(match):
        for first, second in zip(clouds, noisy, strict=True):
            match(first, second)
            match(second, first)

    measured, tree = measure_seconds(
        options.repeats,
        partial(
            match_both_directions,
            lambda queries, targets: find_nearest(queries[None], targets[None]),
        ),
        partial(match_both_directions, lambda queries, targets: KDTree(targets).query(queries)),
    )
    label = "Matching a cloud and a noisy copy, both ways"
    yield format_row(label, measured / len(clouds), "SciPy's KD-tree", tree / len(clouds))


def measure_rate(options):
    clouds = load_clouds(options.directory, DIRECTORY_CLOUD_COUNT)
    transmitter, receiver = Transmitter(device="cpu"), Receiver(device="cpu")
    baseline_points = torch.from_numpy(np.stack([cloud.points for cloud in clouds[:8]]))

    def run_default(n):
        symbols = np.stack([frame.symbols for frame in transmitter.encode(clouds, n, "fast")])
        receiver.reconstruct(symbols, np.zeros(symbols.shape))

    @torch.no_grad()
    def run_baseline(sept, n, batch):
        for points in baseline_points.split(batch):
            sept.receiver(sept.transmitter(points, n), torch.zeros(batch, n // 2), n)

    (recipe,) = load_recipes("sept")
    for n in (16, 200):
        sept = System(replace(recipe.model, n_min=n, n_max=n)).eval()
        baseline_runs = [partial(run_baseline, sept, n, batch) for batch in (1, 2, 8)]
        elapsed, *baseline_times = measure_seconds(
            options.repeats, partial(run_default, n), *baseline_runs
        )
        speeds = len(clouds) / elapsed, len(baseline_points) / min(baseline_times)
        label = f"Fast encode and decode, n={n}"
        yield format_row(label, speeds[0], "Full-size `sept`", speeds[1], "≥ 100", "clouds/s")


def get_resident_bytes(pid):
    """The memory of a process and all its descendants, with shared pages counted in each."""
    with suppress(OSError):  # The process has exited.
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [child for path in lists for child in path.read_text().split()]
        return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(get_resident_bytes, children))
    return 0


def measure_time_and_memory(line):
    start_time, peak = time.perf_counter(), 0
    with subprocess.Popen(build_command(line), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, get_resident_bytes(process.pid))
            time.sleep(0.1)
    if process.returncode:
        sys.exit(f"{line} failed")
    return time.perf_counter() - start_time, peak / 1e6


def measure_bench(options):
    count = len(datasets.find_shapes(options.directory, "test"))
    line, subset_count = (
        f"pcwt bench {shlex.quote(str(options.directory))} --effort fast",
        math.ceil(count / 4),
    )
    run_command(f"{line} --limit 1")
    _, subset_megabytes = measure_time_and_memory(f"{line} --limit {subset_count}")
    elapsed, megabytes = measure_time_and_memory(line)
    label = f"`pcwt bench --effort fast`, {count:,} clouds"
    yield format_row(label, elapsed, "The limit", 120, "≤ 1")
    yield format_row("Its peak memory", megabytes, "The limit", 2000, "≤ 1", "MB")
    yield format_row(
        "Its peak memory",
        megabytes,
        f"With `--limit {subset_count}`",
        subset_megabytes,
        "≈ 1",
        "MB",
    )


def measure_peak_flops(repeats):
    """The best rate of a square matrix product, in the precision that training uses."""
    rates = []
    for side in (1024, 2048, 4096):
        matrix = torch.randn(side, side)
        with autocast_bfloat16(matrix.device):
            matrix = (matrix @ matrix).normal_()
        (elapsed,) = measure_seconds(3 * repeats, partial(torch.mm, matrix, matrix))
        rates.append(2 * side**3 / elapsed)
    return max(rates)


def count_flops_per_cloud(system, points):
    """The networks' matrix products and convolutions, forward and backward."""
    n = system.architecture.n_max
    with FlopCounterMode(display=False) as counter:
        sent, variance = system.transmitter(points, n), torch.full((len(points), n // 2), 0.3)
        distances, auxiliary_loss = system.receiver.losses(sent, variance, n, points)
        (distances + auxiliary_loss).sum().backward()
    return counter.get_total_flops() / len(points)


def measure_train(options):
    points = torch.from_numpy(
        np.stack([cloud.points for cloud in load_clouds(options.directory, 32)])
    )
    directory, peak = shlex.quote(str(options.directory)), measure_peak_flops(options.repeats)
    before = os.times()
    report = run_command(
        f"pcwt train {directory} --minutes {options.minutes} --device cpu -o model"
    )
    cpu_times = np.subtract(os.times(), before)
    busy_core_count = (cpu_times[2] + cpu_times[3]) / cpu_times[4]
    yield format_row(
        "`pcwt train`, cores busy", busy_core_count, "All", torch.get_num_threads(), "≈ 1", "cores"
    )
    for path, speed in re.findall(
        r"^(\S+): .*?(\d+) clouds (?:a|per) second", report, re.MULTILINE
    ):
        n = model_store.open_model(path).object_n[-1]
        flops = int(speed) * count_flops_per_cloud(pcwt.load_system(path, n).train(), points)
        label = f"Training `{Path(path).stem}` at {int(speed):,} clouds/s"
        yield format_row(label, flops / 1e9, "Matrix-multiply peak", peak / 1e9, unit="GFLOP/s")


SECTIONS = {
    "commands": measure_commands,
    "large": measure_large,
    "calls": measure_calls,
    "files": measure_files,
    "neighbors": measure_neighbors,
    "rate": measure_rate,
    "bench": measure_bench,
    "train": measure_train,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=lambda name: Path(name).absolute(), help="ModelNet40")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--repeats", type=int, default=5, help="timings in each median")
    parser.add_argument("--minutes", type=float, default=2, help="how long to train")
    options = parser.parse_args()
    print("|", " | ".join(COLUMN_HEADERS), "|\n" + "|---" * len(COLUMN_HEADERS) + "|")
    for name in options.only:
        with tempfile.TemporaryDirectory() as temporary_directory, chdir(temporary_directory):
            for cells in SECTIONS[name](options):
                print("|", " | ".join(cells), "|", flush=True)

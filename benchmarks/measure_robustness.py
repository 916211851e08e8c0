"""Measure the default model's CD under channel impairments and with the wrong up axis.

python benchmarks/measure_robustness.py modelnet40/ --limit 400
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
from markdown_table import print_header, print_row
from measure_radio import demodulate_files, simulate_link

import pcwt
from pcwt.bench.samples import sample_stratified
from pcwt.datasets import find_shapes, load_entry
from pcwt.geometry.metrics import compute_point_to_point_metrics
from pcwt.geometry.normalization import rotate_from_z_up, rotate_to_z_up

SETTINGS = [(n, snr_db) for n in (16, 200) for snr_db in (0, 5, 10)]


def apply_channel(frame, snr_db, seed, **impairments):
    channel = pcwt.Channel(snr_db, **impairments)
    symbols, variance = channel.apply(frame.symbols, np.random.default_rng(seed))
    return replace(frame, symbols=symbols, noise_variance=variance)


def run_trials(points, effort, seed):
    """Yields (case, n, SNR, decoded points). A shape gets the same noise in every AWGN case."""
    sent = {n: pcwt.encode(points, n, effort=effort, up="z") for n in (16, 200)}
    y_up = {n: pcwt.encode(rotate_from_z_up(points, "y"), n, effort=effort) for n in (16, 200)}
    for n, snr_db in SETTINGS:
        transmit = partial(apply_channel, snr_db=snr_db, seed=seed)
        ideal = transmit(sent[n])
        received = {
            "AWGN": ideal,
            "SNR unknown": replace(ideal, noise_variance=None),
            "Rayleigh fading, per symbol": transmit(sent[n], fading="rayleigh"),
            "A quarter erased": transmit(sent[n], erasure=0.25),
        }
        capture = simulate_link(sent[n], snr_db, 0.2, np.random.default_rng(seed))
        for frame in demodulate_files(capture):
            received["A burst, with offsets and a 0.2 echo"] = frame
        for case, frame in received.items():
            yield case, n, snr_db, pcwt.decode(frame)
        yield (
            "A y-up copy, `--up auto`",
            n,
            snr_db,
            rotate_to_z_up(pcwt.decode(transmit(y_up[n])), "y"),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("input_directory")
    parser.add_argument("--limit", type=int, default=400)
    parser.add_argument("--effort", default="fast")
    options = parser.parse_args()
    scores = defaultdict(lambda: defaultdict(list))
    entries = sample_stratified(find_shapes(options.input_directory, "test"), options.limit)
    for seed, entry in enumerate(entries):
        points = load_entry(entry).points
        for case, n, snr_db, cloud in run_trials(points, options.effort, seed):
            scores[case][n, snr_db].append(
                compute_point_to_point_metrics(points, cloud.astype(np.float32))[0]
            )
    ideal = scores.pop("AWGN")
    print_header("Case", *(f"n={n}, {snr_db} dB" for n, snr_db in SETTINGS))
    print_row("AWGN, CD x 1000", *(f"{1000 * np.mean(ideal[key]):.2f}" for key in SETTINGS))
    for case, case_scores in scores.items():
        print_row(
            case,
            *(f"{np.mean(case_scores[key]) / np.mean(ideal[key]) - 1:+.1%}" for key in SETTINGS),
        )
    counts = [
        len(distances) for case_scores in scores.values() for distances in case_scores.values()
    ]
    print(f"\nBursts lost: {sum(len(entries) - count for count in counts)}")


if __name__ == "__main__":
    main()

"""Measure what dropouts and interference inside a burst cost, and whether they are reported.

python benchmarks/measure_damage.py --bursts 100
"""

import argparse
from dataclasses import replace

import numpy as np
from markdown_table import print_header, print_row
from measure_radio import SAMPLES_PER_SYMBOL, demodulate_files, sample_channel

import pcwt
from pcwt.geometry.metrics import compute_point_to_point_metrics
from pcwt.radio.pulse import HALF_SPAN_SYMBOLS
from pcwt.symbols import compute_mean_power, sample_complex_noise
from pcwt.training.synthetic_shapes import generate_shapes

DAMAGE_KINDS = ("none", "dropout", "interference")
MAX_DAMAGED_SYMBOLS = 24


def simulate_capture(
    sent: pcwt.SymbolFile, damage: str, snr_db: float, rng: np.random.Generator
) -> np.ndarray:
    """One burst with 2 to 24 consecutive symbols damaged, one of them from the payload."""
    (burst,) = pcwt.modulate([sent]).bursts
    samples = burst.samples
    signal_power = compute_mean_power(samples)
    length = rng.integers(2, MAX_DAMAGED_SYMBOLS + 1)
    first = rng.choice(burst.layout.payload_indices) - rng.integers(length)
    edges = np.array([first, first + length]) + HALF_SPAN_SYMBOLS - 0.5
    start, stop = (edges * SAMPLES_PER_SYMBOL).astype(int)
    if damage == "dropout":
        samples[start:stop] = 0
    elif damage == "interference":  # White, and 0 to 20 dB above the signal within its band.
        power = SAMPLES_PER_SYMBOL * signal_power * 10 ** rng.uniform(0, 2)
        samples[start:stop] += np.sqrt(power) * sample_complex_noise(stop - start, rng)
    # The channel sets the noise and the DC offset against the power with the damage.
    power_ratio = compute_mean_power(samples) / signal_power
    channel = sample_channel(snr_db + 10 * np.log10(power_ratio), 0, rng)
    channel = replace(channel, dc_offset=channel.dc_offset / np.sqrt(power_ratio))
    return channel.apply(samples, SAMPLES_PER_SYMBOL, rng)


def erase_run(file: pcwt.SymbolFile, snr_db: float, rng: np.random.Generator) -> pcwt.SymbolFile:
    """An ideal channel that erases as many payload symbols, at known indices, without spreading."""
    received = pcwt.send(file, pcwt.Channel(snr_db), seed=int(rng.integers(2**31)))
    length = min(rng.integers(2, MAX_DAMAGED_SYMBOLS + 1), len(file.symbols) - 2)
    first = rng.integers(len(file.symbols) - length + 1)
    variance = received.noise_variance.copy()
    variance[first : first + length] = np.inf
    return replace(received, noise_variance=variance)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--bursts", type=int, default=100, help="trials for each cell")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    shapes = generate_shapes(min(options.bursts, 20), rng)

    def compute_cd(index: int, received: pcwt.SymbolFile) -> float:
        decoded = pcwt.decode(received).astype(np.float32)
        return compute_point_to_point_metrics(shapes[index], decoded)[0]

    print_header("n", "Es/N0", "No damage", "Dropout", "Interference", "Erasures, not spread")
    for n in (16, 200, 1024):
        files = [pcwt.encode(shape, n, effort="fast", up="z") for shape in shapes]
        indices = [trial % len(files) for trial in range(options.bursts)]
        for snr_db in (0, 10, 20):
            cells = []
            for damage in DAMAGE_KINDS:
                scores, understated_count = [], 0
                for index in indices:
                    capture = simulate_capture(files[index], damage, snr_db, rng)
                    for received in demodulate_files(capture):
                        scores.append(compute_cd(index, received))
                        error = compute_mean_power(received.symbols - files[index].symbols)
                        understated_count += error > 4 * received.noise_variance.mean()
                lost_count = len(indices) - len(scores)
                cells.append(f"{1000 * np.mean(scores):.2f} ({lost_count}, {understated_count})")
            scores = [compute_cd(index, erase_run(files[index], snr_db, rng)) for index in indices]
            print_row(f"{n:,}", f"{snr_db} dB", *cells, f"{1000 * np.mean(scores):.2f}")


if __name__ == "__main__":
    main()

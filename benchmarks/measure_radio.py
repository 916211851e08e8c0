"""Measure the modem over simulated links: overhead, PAPR, recovery, false clouds and speed.

python benchmarks/measure_radio.py --bursts 500
"""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from markdown_table import print_header, print_row

import pcwt
from pcwt import ReceivedBurst, SymbolFile, demodulate, modulate
from pcwt.channels.waveform import WaveformChannel
from pcwt.files.recordings import open_recording
from pcwt.files.sample_formats import COMPONENT_DTYPES, encode_samples
from pcwt.geometry.normalization import NormalizationTransform
from pcwt.radio.pulse import apply_pulse_shaping
from pcwt.radio.spectrum import compute_occupied_bandwidth, compute_papr_db
from pcwt.symbols import ModelId, compute_mean_power, sample_complex_noise

SAMPLES_PER_SYMBOL = 4
SAMPLE_RATE_HZ, STREAM_SAMPLES_PER_SYMBOL = 2.4e6, 4.8
ORIGIN, UTM = (0.0, 0.0, 0.0), (500_000.0, 5_400_000.0, 300.0)
PROFILES = {"robust": None, "light": 10}  # the `snr_db` that selects each


def make_gaussian_file(n: int, rng: np.random.Generator, origin=ORIGIN) -> SymbolFile:
    """Gaussian symbols of unit power, placed within one radius of `origin`."""
    symbols = sample_complex_noise(n // 2, rng)
    placement = NormalizationTransform(tuple(origin + rng.uniform(-0.5, 0.5, 3)), 1.0)
    return SymbolFile(
        symbols / np.sqrt(compute_mean_power(symbols)), ModelId(None, "0" * 64), placement
    )


def sample_channel(snr_db: float, echo: float, rng: np.random.Generator) -> WaveformChannel:
    """Every impairment at its limit, with a random sign. The rest is drawn at random."""
    phase, echo_phase, dc_phase = np.exp(2j * np.pi * rng.random(3))
    signs = rng.choice([-1, 1], 6)
    return WaveformChannel(
        snr_db,
        delay=rng.uniform(0, 500),
        gain=phase * 10 ** rng.uniform(-3, 3),
        multipath_taps=((rng.uniform(0.25, 2), echo * echo_phase),),
        frequency_offset=0.1 * signs[0],
        clock_offset_ppm=100 * signs[1],
        gain_drift_db=3 * signs[2],
        dc_offset=10**0.5 * dc_phase,
        iq_gain_db=1 * signs[3],
        iq_phase_degrees=5 * signs[4],
        is_inverted=signs[5] > 0,
    )


def simulate_link(
    file: SymbolFile, snr_db: float, echo: float, rng: np.random.Generator
) -> np.ndarray:
    """The capture of one robust burst through `sample_channel`."""
    return sample_channel(snr_db, echo, rng).apply(
        modulate([file]).samples, SAMPLES_PER_SYMBOL, rng
    )


def demodulate_files(
    capture: np.ndarray | Iterable[np.ndarray], samples_per_symbol: float = SAMPLES_PER_SYMBOL
) -> Iterator[SymbolFile]:
    try:
        for burst in demodulate(capture, samples_per_symbol):
            yield from burst.files if isinstance(burst, ReceivedBurst) else ()
    except pcwt.PcwtError:
        return


def measure_overhead(trial_count: int, rng: np.random.Generator) -> None:
    print_header("n", "Clouds", "Placed", "Payload", "Total, robust", "Total, light")
    for n, cloud_count, origin in [
        (16, 1, ORIGIN), (16, 1, UTM), (16, 32, ORIGIN), (200, 1, ORIGIN), (200, 32, ORIGIN),
        (1024, 1, ORIGIN), (8000, 1, UTM), (200_000, 1, UTM),
    ]:  # fmt: skip
        files = [make_gaussian_file(n, rng, origin) for _ in range(cloud_count)]
        totals = [
            sum(modulate(files, snr_db=snr_db).count_symbols().values())
            for snr_db in PROFILES.values()
        ]
        location = "at UTM" if origin == UTM else "near the origin"
        print_row(
            f"{n:,}", cloud_count, location, *(f"{c:,}" for c in (cloud_count * n // 2, *totals))
        )


def measure_papr(trial_count: int, rng: np.random.Generator) -> None:
    from pcwt.training.synthetic_shapes import generate_shapes

    shapes = generate_shapes(max(trial_count // 5, 1), rng)
    print_header(
        "n", "Codewords, not spread", "Burst of codewords", "Burst of Gaussian symbols", "Bandwidth"
    )
    for n in (16, 200, 1024):
        files = [pcwt.encode(shape, n, effort="fast", up="z") for shape in shapes]
        bursts = [modulate([file]).samples for file in files]
        waveforms = (
            [apply_pulse_shaping(file.symbols, SAMPLES_PER_SYMBOL) for file in files],
            bursts,
            [modulate([make_gaussian_file(n, rng)]).samples for _ in files],
        )
        cells = []
        for group in waveforms:
            papr_db = list(map(compute_papr_db, group))
            cells.append(f"{np.mean(papr_db):.1f} / {max(papr_db):.1f} dB")
        bandwidth = compute_occupied_bandwidth(np.concatenate(bursts), SAMPLES_PER_SYMBOL)
        print_row(f"{n:,}", *cells, f"{bandwidth:.2f}")


def measure_recovery(trial_count: int, rng: np.random.Generator) -> None:
    print_header("Profile", "n", "Es/N0", "Echo", "Recovered", "Loss", "Noise estimate")
    for profile, n, snr_db, echo, count_divisor in [
        ("robust", 16, -1, 0, 1), ("robust", 16, 0, 0, 1), ("robust", 16, 0, 0.2, 1),
        ("robust", 16, 10, 0, 1), ("robust", 200, 0, 0, 1), ("robust", 200, 10, 0, 1),
        ("robust", 200, 10, 0.2, 1), ("robust", 200, 25, 0, 1), ("robust", 1024, 0, 0, 1),
        ("robust", 8000, 0, 0, 1), ("robust", 8000, 10, 0, 5), ("light", 16, 7, 0, 1),
        ("light", 16, 10, 0, 1), ("light", 200, 10, 0, 1), ("light", 8000, 10, 0, 5),
    ]:  # fmt: skip
        errors, estimates, count = [], [], max(trial_count // count_divisor, 1)
        for _ in range(count):
            sent = make_gaussian_file(n, rng)
            rate = rng.choice([2, 2.5, 4, 4.096, 4.8, 7.3])
            samples = modulate([sent], rate, snr_db=PROFILES[profile]).samples
            capture = sample_channel(snr_db, echo, rng).apply(samples, rate, rng)
            for received in demodulate_files(capture, rate):
                errors.append(compute_mean_power(received.symbols - sent.symbols))
                estimates.append(received.noise_variance.mean())
        losses_db = 10 * np.log10([np.mean(errors), np.mean(estimates)]) + snr_db
        cells = (f"{loss_db:.2f} dB" for loss_db in losses_db)
        print_row(
            profile, f"{n:,}", f"{snr_db} dB", echo or "none", f"{len(errors)} of {count}", *cells
        )


def measure_false_clouds(trial_count: int, rng: np.random.Generator) -> None:
    """A cloud is false if none was sent, or its error is over twice its stated variance."""
    sent = make_gaussian_file(200, rng)
    samples = modulate([sent]).samples

    def make_noise() -> np.ndarray:
        return sample_complex_noise(20_000, rng)

    def make_tone() -> np.ndarray:
        tone = np.exp(1j * rng.uniform(-1, 1) * np.arange(20_000))
        return make_noise() + 10 ** rng.uniform(-1, 3) * tone

    def make_truncated(silence_length: int) -> np.ndarray:
        kept = samples[: int(len(samples) * rng.uniform(0.05, 0.97))]
        capture = np.pad(kept, (500, silence_length))
        noise_power = SAMPLES_PER_SYMBOL * compute_mean_power(samples) / 10 ** rng.uniform(0, 2)
        return capture + np.sqrt(noise_power) * sample_complex_noise(len(capture), rng)

    def is_false(file: SymbolFile) -> bool:
        if file.symbols.shape != sent.symbols.shape:
            return True
        return compute_mean_power(file.symbols - sent.symbols) > 2 * file.noise_variance.mean()

    print_header("Capture", "Trials", "Clouds", "False clouds")
    for name, make_capture in {
        "Noise": make_noise,
        "A tone in noise": make_tone,
        "The capture ends in the burst": lambda: make_truncated(0),
        "The transmitter stops in the burst": lambda: make_truncated(len(samples)),
    }.items():
        files = [file for _ in range(trial_count) for file in demodulate_files(make_capture())]
        print_row(name, trial_count, len(files), sum(map(is_false, files)))


def measure_speed(trial_count: int, rng: np.random.Generator) -> None:
    """A cu8 file that is half bursts, read and demodulated in one thread."""
    print_header("Bursts", "Frames", "Recovered", "Times real time", "Peak allocation")
    for name, n, cloud_count, profile in [
        ("n=16, light", 16, 1, "light"), ("n=16", 16, 1, "robust"), ("n=200", 200, 1, "robust"),
        ("n=1,024", 1024, 1, "robust"), ("32 of n=200", 200, 32, "robust"),
        ("n=8,000", 8000, 1, "robust"), ("n=100,000", 100_000, 1, "robust"),
    ]:  # fmt: skip
        files = [make_gaussian_file(n, rng) for _ in range(cloud_count)]
        burst = modulate(files, STREAM_SAMPLES_PER_SYMBOL, snr_db=PROFILES[profile]).samples
        period = np.pad(burst, (0, len(burst)))
        period_count = max(round(trial_count / 250 * SAMPLE_RATE_HZ / len(period)), 1)
        # The SNR is set against the mean power, which the silence halves, so the bursts have 10 dB.
        channel = replace(sample_channel(7, 0, rng), gain=0.25, delay=0, gain_drift_db=0)
        variants = [channel.apply(period, STREAM_SAMPLES_PER_SYMBOL, rng) for _ in range(2)]
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "stream.cu8")
            with path.open("wb") as stream:
                for samples in islice(cycle(variants), period_count):
                    stream.write(encode_samples(samples[: len(period)], COMPONENT_DTYPES["cu8"]))

            def count_frames(path: Path = path) -> int:
                chunks = open_recording(path).read_chunks()
                return sum(1 for _ in demodulate_files(chunks, STREAM_SAMPLES_PER_SYMBOL))

            count_frames()
            cpu_seconds = []
            for _ in range(3):
                started = time.process_time()
                frame_count = count_frames()
                cpu_seconds.append(time.process_time() - started)
            tracemalloc.start()
            count_frames()
            peak_bytes = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        speed = period_count * len(period) / SAMPLE_RATE_HZ / np.median(cpu_seconds)
        print_row(
            name,
            period_count * cloud_count,
            frame_count,
            f"{speed:.1f}",
            f"{peak_bytes / 1e6:.0f} MB",
        )


SECTIONS = {
    "overhead": measure_overhead,
    "papr": measure_papr,
    "recovery": measure_recovery,
    "false-clouds": measure_false_clouds,
    "speed": measure_speed,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=SECTIONS, action="append", help="a section to run")
    parser.add_argument("--bursts", type=int, default=500, help="trials for each row")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.only or SECTIONS:
        SECTIONS[name](options.bursts, np.random.default_rng(options.seed))


if __name__ == "__main__":
    main()
